// Renders the location of each thief, from the queue to the houses. The size of a zone depends only on the run's
// parameters, so that nothing else moves when a thief does.

import { CellAssignment } from "./cell_assignment.js";
import { createElement, getElement, prefersReducedMotion } from "./dom.js";
import { formatCount } from "./format.js";
import { EventType } from "./run.js";
import { buildSnapshot } from "./snapshot.js";
import {
  createDeferral,
  createHouse,
  createInstance,
  createList,
  createOfficeSlot,
  createPair,
  createThief,
  createToken,
} from "./tiles.js";

/**
 * @typedef {import("./snapshot.js").Snapshot} Snapshot
 * @typedef {import("./tokens.js").Token} Token
 */

/** A longer queue is rendered without its (stamp, rank) keys. */
const MAX_KEYED_QUEUE_LENGTH = 8;
/** Above this thief count, thieves are smaller and are not animated. */
const MAX_DETAILED_THIEF_COUNT = 16;
/** Above these counts, tiles are compact. */
const MAX_DETAILED_HOUSE_COUNT = 5;
const MAX_DETAILED_DESK_COUNT = 9;
/** Above this house count, the guild panel is taller. */
const MAX_LOW_PANEL_HOUSE_COUNT = 16;

/** @type {(name: string, title: string, ...content: (Node | string)[]) => HTMLElement} */
const createZone = (name, title, ...content) =>
  createElement("div", `zone ${name}`, createElement("h2", "", title), ...content);

/**
 * @template T
 * @param {string} name
 * @param {string} title
 * @param {T[]} items
 * @param {(item: T) => Node} createItem
 */
const createListZone = (name, title, items, createItem) =>
  createZone(name, items.length > 0 ? `${title}: ${items.length}` : title, createList(items, createItem));

export class GuildPanel {
  #container = getElement("locations");
  /** The run, the cursor key and the serialized snapshot of the last render. */
  #rendered = { run: /** @type {unknown} */ (null), cursorKey: "", snapshot: "" };
  #cells = { office: new CellAssignment(), houses: new CellAssignment(), resources: new CellAssignment() };
  #hasRequests = false;

  /** @param {import("./player.js").Player} player */
  constructor(player) {
    this.player = player;
    // `click` would not fire if the element were replaced between `pointerdown` and `pointerup`.
    this.#container.addEventListener("pointerdown", ({ target }) => {
      if (target instanceof HTMLElement && target.dataset.rank) player.selectRank(Number(target.dataset.rank));
    });
    player.onRunLoaded(() => {
      const { thiefCount, houseCount, deskCount } = player.run.overview;
      this.#hasRequests = player.run.type.includes(EventType.request);
      this.#container.classList.toggle("many-thieves", thiefCount > MAX_DETAILED_THIEF_COUNT);
      this.#container.classList.toggle("compact-houses", houseCount > MAX_DETAILED_HOUSE_COUNT);
      this.#container.classList.toggle("compact-office", deskCount > MAX_DETAILED_DESK_COUNT);
      this.#container.classList.toggle("long-house-numbers", houseCount > 100);
      const isTall = Math.max(houseCount, deskCount) > MAX_LOW_PANEL_HOUSE_COUNT;
      document.body.classList.toggle("many-houses", isTall);
    });
    player.addPanel(() => this.#draw());
  }

  #draw() {
    const { run, locations, tokens, cursor, axis, time, selectedRank } = this.player;
    const realTime = axis === "real" ? time : (run.axes.real[Math.max(cursor, run.firstEvent)] ?? 0);
    const cursorKey = `${cursor} ${realTime}`;
    if (this.#rendered.run !== run || this.#rendered.cursorKey !== cursorKey) {
      const snapshot = buildSnapshot(locations, cursor, realTime);
      const serialized = JSON.stringify([snapshot, tokens.listTokens(cursor)]);
      if (serialized !== this.#rendered.snapshot) this.#renderSnapshot(snapshot, tokens.listTokens(cursor));
      this.#rendered = { run, cursorKey, snapshot: serialized };
    }
    for (const node of this.#queryElements(".thief"))
      node.classList.toggle("selected", node.dataset.rank === `${selectedRank}`);
  }

  /** @param {string} selector */
  #queryElements(selector) {
    return [...this.#container.querySelectorAll(selector)].filter((node) => node instanceof HTMLElement);
  }

  /**
   * @param {Snapshot} snapshot
   * @param {Token[]} tokens
   */
  #renderSnapshot(snapshot, tokens) {
    const { run, isLive } = this.player;
    const isAnimated =
      run.overview.thiefCount <= MAX_DETAILED_THIEF_COUNT && !prefersReducedMotion() && !(isLive && run.isHighRate);
    const listAnimatedElements = () => (isAnimated ? this.#queryElements(".zone .thief") : []);
    const previousRects = new Map(
      listAnimatedElements().map((node) => [node.dataset.rank, node.getBoundingClientRect()]),
    );
    this.#container.replaceChildren(
      ...(run.overview.hasGuild ? this.#createGuildRows(snapshot, tokens) : [this.#createRankRow(snapshot)]),
      ...(run.overview.hasResources ? [this.#createResourceZone(snapshot)] : []),
      createKnowledgeList(snapshot, tokens),
    );
    this.#markEndedRanks(snapshot);
    for (const node of listAnimatedElements()) {
      const [from, to] = [previousRects.get(node.dataset.rank), node.getBoundingClientRect()];
      if (!from || (from.x === to.x && from.y === to.y)) continue;
      const translate = [`${from.x - to.x}px ${from.y - to.y}px`, "0 0"];
      node.animate({ translate }, { duration: 180, easing: "ease-out" });
    }
  }

  /** @param {Snapshot} snapshot */
  #markEndedRanks(snapshot) {
    const [retiredRanks, truncatedRanks] = [new Set(snapshot.retiredRanks), new Set(snapshot.truncatedRanks)];
    for (const node of this.#queryElements(".thief")) {
      const rank = Number(node.dataset.rank);
      if (truncatedRanks.has(rank)) {
        node.classList.add("truncated");
        node.title = this.player.run.hasCrashed(rank) ? "Crashed" : "Its record ends here";
      } else if (retiredRanks.has(rank)) {
        node.classList.add("retired");
        node.title = "Finished";
      }
    }
  }

  /**
   * Creates a zone of tiles. If only the items in use are visible, each keeps its cell.
   * @template T
   * @param {"office" | "houses" | "resources"} name
   * @param {string} title
   * @param {{visible: T[], hiddenCount: number, areHiddenFree: boolean}} selection
   * @param {{getKey: (item: T) => string | number, createTile: (item: T) => Node, hiddenText: string}} format
   */
  #createTileZone(name, title, { visible, hiddenCount, areHiddenFree }, { getKey, createTile, hiddenText }) {
    const items = hiddenCount > 0 ? this.#cells[name].assignCells(visible, getKey) : visible;
    const tiles = items.map((item) => (item ? createTile(item) : createElement("div", "empty-cell")));
    const zone = createZone(name, title, createElement("div", "tile-list", ...tiles));
    const suffix = areHiddenFree && !this.player.run.overview.isSample ? ", all free" : "";
    if (hiddenCount > 0)
      zone.querySelector("h2")?.append(createElement("small", "", ` ${hiddenText} not drawn${suffix}`));
    return zone;
  }

  /**
   * @param {Snapshot} snapshot
   * @param {Token[]} tokens
   */
  #createGuildRows({ idleRanks, queue, pairs, office, houseRequests, houses }, tokens) {
    const { deskCount, houseCount } = this.player.run.overview;
    const isCompact = houseCount > MAX_DETAILED_HOUSE_COUNT;
    const tokensByName = new Map(tokens.map((token) => [token.name, token]));
    const createNote = (/** @type {string} */ text) => createElement("small", "", text);
    const listZones = [
      createListZone("idle", "Hideout", idleRanks, createThief),
      createListZone("queue", "Queue", queue, ({ rank, stamp }) => {
        const key = stamp >= 0 && queue.length <= MAX_KEYED_QUEUE_LENGTH ? createNote(`(${stamp},${rank})`) : "";
        return createElement("span", "queue-entry", createThief(rank), key);
      }),
      createListZone("pairs", "Pairs", pairs, ({ group, awaitedPartner }) =>
        createPair(group, awaitedPartner < 0 ? "" : createNote(`${awaitedPartner}?`)),
      ),
      createListZone(
        "requests",
        "To a house",
        houseRequests.filter(({ house }) => isCompact || house < 0),
        ({ house, group }) => createPair(group, house < 0 ? "" : createNote(`→${house}`)),
      ),
    ];
    const officeZone = this.#createTileZone("office", `Office: ${formatCount(deskCount, "desk")}`, office, {
      getKey: ({ slot }) => slot,
      createTile: createOfficeSlot,
      hiddenText: `${office.hiddenCount * 2}`,
    });
    if (deskCount % 2 === 1) officeZone.append(createNote("1 spare desk"));
    const houseZone = this.#createTileZone("houses", "Houses", houses, {
      getKey: ({ house }) => house,
      createTile: (house) => createHouse(house, tokensByName.get(`house ${house.house}`), isCompact),
      hiddenText: formatCount(houses.hiddenCount, "house"),
    });
    return [
      createElement("div", "list-zones", ...listZones),
      createElement("div", "tile-zones", officeZone, houseZone),
    ];
  }

  /** @param {Snapshot} snapshot */
  #createRankRow({ idleRanks, requesters }) {
    const { overview, instances } = this.player.run;
    const hasOneResource = instances.every(({ resource }) => resource === instances[0].resource);
    const idleZone = createListZone("outside", overview.hasResources ? "Outside" : "Ranks", idleRanks, createThief);
    const waitingZone = createListZone("waiting", "Waiting", requesters, ({ rank, resources }) =>
      createElement("span", "holder", createThief(rank), hasOneResource ? "" : ` ${resources.join(", ")}`),
    );
    return createElement("div", "list-zones", idleZone, ...(this.#hasRequests ? [waitingZone] : []));
  }

  /** @param {Snapshot} snapshot */
  #createResourceZone({ instances }) {
    return this.#createTileZone("resources", "Resources", instances, {
      getKey: ({ label }) => label,
      createTile: createInstance,
      hiddenText: formatCount(instances.hiddenCount, "instance"),
    });
  }
}

/**
 * Lists the tokens that no house's tile shows, and the deferred requests.
 * @param {Snapshot} snapshot
 * @param {Token[]} tokens
 */
function createKnowledgeList({ houses, deferrals }, tokens) {
  const drawnNames = new Set(houses.visible.map(({ house }) => `house ${house}`));
  const otherTokens = tokens.filter(({ name }) => !drawnNames.has(name));
  const { houseTokens = [], roles = [] } = Object.groupBy(otherTokens, ({ name }) =>
    name.startsWith("house ") ? "houseTokens" : "roles",
  );
  return createElement(
    "div",
    "knowledge-list",
    ...roles.map((token) => createToken(token, token.label)),
    ...deferrals.visible.map(createDeferral),
    deferrals.hiddenCount > 0 ? `and ${deferrals.hiddenCount} more` : "",
    ...houseTokens.map((token) => createToken(token, token.label)),
  );
}
