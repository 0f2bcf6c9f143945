// Renders the selected thief's current state in the state diagram, and its knowledge.

import { createDefinitions, createElement, getElement, getTypedElement, updateChildren } from "./dom.js";
import { getPhase } from "./palette.js";
import { findVisitIndex, formatInstance } from "./resources.js";
import { EventType, findLastIndexAtMost } from "./run.js";

const MAX_UNDECLARED_STATE_COUNT = 40;
const MAX_CHIP_COUNT = 10;
const MAX_OUTPUT_LINE_COUNT = 6;

/** @type {Record<import("./location_index.js").Location, string>} */
const LOCATION_LABELS = {
  unknown: "is not in this sample",
  rest: "rests",
  queue: "looks for a partner",
  paired: "waits for a desk",
  office: "is in the office",
  awaitingHouse: "waits for a house",
  house: "robs a house",
  retired: "has retired",
  outside: "holds nothing",
  waiting: "waits",
  holding: "is inside",
};

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => HTMLElement} createChip
 * @param {number} requiredIndex The index of an item that is displayed even if the list is truncated.
 * @returns {(Node | string)[]}
 */
function createChips(items, createChip, requiredIndex = -1) {
  if (items.length === 0) return [createElement("span", "muted", "none")];
  if (items.length <= MAX_CHIP_COUNT + 2) return items.map(createChip);
  const createOmittedLabel = (/** @type {number} */ count) =>
    count > 0 ? createElement("span", "muted", ` ${count} more `) : "";
  const leadingChips = items.slice(0, MAX_CHIP_COUNT).map(createChip);
  if (requiredIndex < MAX_CHIP_COUNT) return [...leadingChips, createOmittedLabel(items.length - MAX_CHIP_COUNT)];
  return [
    ...leadingChips,
    createOmittedLabel(requiredIndex - MAX_CHIP_COUNT),
    createChip(items[requiredIndex]),
    createOmittedLabel(items.length - requiredIndex - 1),
  ];
}

export class ThiefPanel {
  #rankSelect = getTypedElement("thief", HTMLSelectElement);
  #followCheckbox = getTypedElement("follow", HTMLInputElement);
  /** @type {Map<string, HTMLElement>} */
  #stateElements = new Map();
  #renderedKey = "";
  /** @type {number[][]} The events that have an output line, cached per rank when it is first selected. */
  #outputEvents = [];

  /** @param {import("./player.js").Player} player */
  constructor(player) {
    this.player = player;
    this.#rankSelect.addEventListener("change", () => player.selectRank(this.#rankSelect.selectedIndex));
    this.#rankSelect.addEventListener("keyup", ({ key }) => key === "Escape" && this.#rankSelect.blur());
    this.#followCheckbox.addEventListener("change", () => player.setFollowEvents(this.#followCheckbox.checked));
    player.onRunLoaded(() => this.#buildStateDiagram());
    player.addPanel(() => this.#draw());
  }

  #buildStateDiagram() {
    const { run, locations } = this.player;
    const { thiefCount, states, hasGuild } = run.overview;
    this.#outputEvents = [];
    this.#stateElements.clear();
    this.#renderedKey = "";
    updateChildren(this.#rankSelect, [run.rankNoun, thiefCount], () =>
      run.eventsByRank.map((_, rank) => new Option(`${run.rankNoun} ${rank}`)),
    );
    const names =
      states.length > 0 ? [] : [...new Set(locations.stateEvents.flat().map((event) => run.getEventName(event)))];
    const stateElements = names
      .slice(0, MAX_UNDECLARED_STATE_COUNT)
      .map((name) => this.#createStateElement(name, name));
    const paths = states.map(([role, names]) => {
      const pathChildren = names
        .flatMap((name) => ["→", this.#createStateElement(name, formatStateName(name))])
        .slice(1);
      return createElement("div", "state-path", createElement("span", "role", role), ...pathChildren);
    });
    if (stateElements.length > 0) paths.push(createElement("div", "state-path unordered", ...stateElements));
    getElement("states").replaceChildren(...(paths.length > 0 || !hasGuild ? paths : ["This trace names no states."]));
  }

  /**
   * @param {string} name
   * @param {string} label
   */
  #createStateElement(name, label) {
    const stateElement = createElement("span", "state", label);
    stateElement.title = name;
    stateElement.style.setProperty("--phase", `var(--${this.#getStateColor(name)})`);
    this.#stateElements.set(name, stateElement);
    return stateElement;
  }

  /** Returns the colour of the phase in which any thief first enters `state`. @param {string} state */
  #getStateColor(state) {
    const { run, locations } = this.player;
    const nameIndex = run.names.indexOf(state);
    const firstEntry =
      nameIndex < 0
        ? -1
        : run.nameIndex.findIndex(
            (candidate, event) =>
              candidate === nameIndex && run.type[event] === EventType.state && event >= run.firstEvent,
          );
    return firstEntry < 0 ? "border" : getPhase(locations.getLocation(run.rank[firstEntry], firstEntry)).color;
  }

  #draw() {
    const { run, locations, selectedRank, cursor, followsEvents } = this.player;
    this.#followCheckbox.checked = followsEvents;
    // During playback, an open dropdown would change under the pointer.
    const isChoosing = document.activeElement === this.#rankSelect && (this.player.isPlaying || this.player.isLive);
    if (!isChoosing) this.#rankSelect.selectedIndex = selectedRank;
    if (this.#renderedKey === `${selectedRank} ${cursor}`) return;
    this.#renderedKey = `${selectedRank} ${cursor}`;
    const state = run.getEventName(
      locations.stateEvents[selectedRank][findLastIndexAtMost(locations.stateEvents[selectedRank], cursor)],
    );
    const { location, partner } = locations.getLocation(selectedRank, cursor);
    const isFinished = location === "retired" && !run.overview.hasGuild;
    const isTruncated = run.getTruncationEvent(selectedRank) <= cursor;
    const status = state || (isFinished ? "has finished" : LOCATION_LABELS[location]);
    const ending = run.hasCrashed(selectedRank) ? "and has crashed" : "as its record ends";
    const segments = (isTruncated ? `${status}, ${ending}` : status).split(/(?<=_)/);
    getElement("state").replaceChildren(...segments.flatMap((segment) => [segment, createElement("wbr", "")]));
    const nextEvent = run.eventsByRank[selectedRank][findLastIndexAtMost(run.eventsByRank[selectedRank], cursor) + 1];
    const isMidTransition = nextEvent !== undefined && run.knowledge?.turnStartFlags[nextEvent] === 0;
    getElement("transition-notice").textContent = isMidTransition ? "In the middle of a turn. At its end:" : "";
    for (const [name, stateElement] of this.#stateElements)
      stateElement.setAttribute("aria-current", `${name === state}`);
    getElement("knowledge").replaceChildren(
      ...createDefinitions(
        run.knowledge ? this.#createKnowledgeRows(run.knowledge) : this.#createResourceRows(partner),
      ),
      ...createDefinitions(this.#createOutputRows()),
    );
  }

  /**
   * @param {import("./knowledge.js").Knowledge} knowledge
   * @returns {[string, ...(Node | string)[]][]}
   */
  #createKnowledgeRows(knowledge) {
    const { selectedRank, cursor } = this.player;
    /** @param {import("./knowledge.js").Item} item */
    const createChip = (item) => createElement("span", item.thief === selectedRank ? "chip own" : "chip", item.text);
    const lists = knowledge
      .getLists(selectedRank, cursor)
      .filter(({ meaning, items }) => meaning === "queue" || items.length > 0);
    return lists.map(({ label, items }) => [
      label,
      ...createChips(
        items,
        createChip,
        items.findLastIndex((item) => item.thief === selectedRank),
      ),
    ]);
  }

  /**
   * Creates rows from the trace's facts alone, for a protocol whose implementation is unavailable.
   * @param {number} partner
   * @returns {[string, ...(Node | string)[]][]}
   */
  #createResourceRows(partner) {
    const { run, locations, selectedRank, cursor } = this.player;
    const heldTracks = [...locations.resources.houseTracks.values()].flat().filter((track) => {
      const visit = track.visits[findVisitIndex(track, cursor)];
      return visit?.reopen > cursor && visit.workers.includes(selectedRank);
    });
    const { divergenceLocation, isSample } = run.overview;
    if (isSample) return [["Knows", "not shown in a sample"]];
    /** @type {[string, string][]} */
    const divergenceRows = divergenceLocation
      ? [["Knows", `not shown: at ${divergenceLocation}, the trace is not what its protocol does`]]
      : [];
    const namedVisits = locations.resources
      .listActiveVisits(cursor)
      .filter(({ visitors, leave }) => visitors[0] === selectedRank && leave > cursor);
    const labels = [...heldTracks.map(({ label }) => label), ...namedVisits.map(formatInstance)];
    /** @type {[string, ...(Node | string)[]][]} */
    const rows = [
      ["Holds", ...createChips(labels, (label) => createElement("span", "chip", label))],
      ...divergenceRows,
    ];
    if (run.overview.hasGuild)
      rows.unshift([
        "Partner",
        ...createChips(partner < 0 ? [] : [partner], (rank) => createElement("span", "chip", `thief ${rank}`)),
      ]);
    return rows;
  }

  /**
   * Creates a row with the last MAX_OUTPUT_LINE_COUNT output lines of the selected rank.
   * @returns {[string, ...(Node | string)[]][]}
   */
  #createOutputRows() {
    const { run, selectedRank, cursor } = this.player;
    this.#outputEvents[selectedRank] ??= run.eventsByRank[selectedRank].filter(
      (event) => run.getDescriptor(event).outputLine !== undefined,
    );
    const lineCount = findLastIndexAtMost(this.#outputEvents[selectedRank], cursor) + 1;
    const events = this.#outputEvents[selectedRank].slice(Math.max(0, lineCount - MAX_OUTPUT_LINE_COUNT), lineCount);
    return lineCount > 0
      ? [["Printed", ...events.map((event) => createElement("samp", "", run.getDescriptor(event).outputLine ?? ""))]]
      : [];
  }
}

/** Strips the phase prefix from the state `name`, and replaces underscores with spaces. @param {string} name */
const formatStateName = (name) => name.replace(/^[A-Z][a-z]+_/, "").replaceAll("_", " ");
