// Creates the elements of the guild panel: thieves, pairs, desks, houses, instances and tokens.

import { createElement } from "./dom.js";
import { formatAllocation } from "./resources.js";

/**
 * @typedef {import("./snapshot.js").Group} Group
 * @typedef {import("./tokens.js").Token} Token
 */

const MAX_LIST_LENGTH = 64;
const MAX_DEFERRED_COUNT = 8;
const HOUSE_STATUS_LABELS = {
  free: "free",
  robbery: "robbery",
  quarantine: "closed",
  clash: "clash!",
  unknown: "unknown",
};

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => Node} createItem
 */
export function createList(items, createItem) {
  const hiddenCount = items.length - MAX_LIST_LENGTH;
  const suffix = hiddenCount > 0 ? `and ${hiddenCount} more` : "";
  return createElement("div", "item-list", ...items.slice(0, MAX_LIST_LENGTH).map(createItem), suffix);
}

/** @param {number} rank */
export function createThief(rank) {
  const thiefElement = createElement("span", "thief", `${rank}`);
  thiefElement.dataset.rank = `${rank}`;
  return thiefElement;
}

/** @type {(group: Group, ...suffix: (Node | string)[]) => HTMLElement} */
export const createPair = (group, ...suffix) => createElement("span", "pair", ...group.map(createThief), ...suffix);

/** @param {Group[]} groups */
const createPairs = (groups) => createList(groups, (group) => createPair(group));

/** @param {import("./snapshot.js").OfficeSlot} slot */
export function createOfficeSlot({ isOverCapacity, groups }) {
  const deskIcons = createElement("div", "desk-icons", createElement("i", ""), createElement("i", ""));
  const modifierClass = isOverCapacity ? "over-capacity" : groups.length > 0 ? "used" : "";
  return createElement(
    "div",
    `desks ${modifierClass}`,
    createPairs(groups),
    deskIcons,
    isOverCapacity ? "no room!" : "",
  );
}

/**
 * @param {import("./snapshot.js").HouseSnapshot} house
 * @param {Token | undefined} token
 * @param {boolean} isCompact A compact tile has no status line and no waiting pairs.
 */
export function createHouse({ house, status, number, occupants, waitingGroups }, token, isCompact) {
  const tokenElement = token ? createToken(token, "") : "";
  const name = createElement("b", "", `${house}${isCompact && status === "clash" ? "!" : ""}`);
  const statusLabel = status === "robbery" && number ? `#${number}` : HOUSE_STATUS_LABELS[status];
  const children = isCompact
    ? [
        createElement(
          "div",
          "house-icon",
          createElement("div", "house-line", name, tokenElement),
          createPairs(occupants),
        ),
      ]
    : [
        createElement("div", "house-icon", name, createPairs(occupants)),
        createElement("div", "house-line", createElement("small", "", statusLabel), tokenElement),
        createPairs(waitingGroups),
      ];
  const tile = createElement("div", `house ${status}`, ...children);
  tile.title = `House ${house}: ${status}${number ? `, robbery ${number}` : ""}`;
  return tile;
}

/**
 * @param {Token} token
 * @param {string} label Empty inside a house's tile, where only the recipient of a message fits.
 */
export function createToken({ name, holders, transfer }, label) {
  const route = transfer && `${label ? transfer.from : ""}→${transfer.to}`;
  const holderElements = label ? holders.map(createThief) : [holders.join(",")];
  const transferLabel = transfer?.isLost ? "lost" : (route ?? "");
  const element = createElement("span", "token", label && `${label}: `, ...holderElements, transferLabel);
  const transferText =
    transfer && `${transfer.isLost ? "lost on its way" : "in flight"} from ${transfer.from} to ${transfer.to}`;
  element.title = `${name}: ${[holders.length > 0 && `held by ${holders.join(", ")}`, transferText].filter(Boolean).join("; ")}`;
  return element;
}

/** @param {import("./snapshot.js").InstanceSnapshot} instance */
export function createInstance({ label, capacity, occupants, cooldownUnits, isViolated }) {
  const heldUnits = occupants.reduce((sum, { units }) => sum + units, 0);
  const gauge = createElement("div", "gauge", createElement("i", "held"), createElement("i", "cooldown"));
  gauge.style.gridTemplateColumns = `${heldUnits}fr ${cooldownUnits}fr ${Math.max(0, capacity - heldUnits - cooldownUnits)}fr`;
  const usageLabel = `${heldUnits + cooldownUnits} of ${capacity}${cooldownUnits > 0 ? `, ${cooldownUnits} cooling down` : ""}`;
  const holders = createList(occupants, (holder) =>
    createElement("span", "holder", createThief(holder.rank), formatAllocation(holder)),
  );
  const children = [createElement("b", "", label), gauge, createElement("small", "", usageLabel), holders];
  return createElement("div", `instance ${isViolated ? "clash" : ""}`, ...children);
}

/** @param {import("./snapshot.js").Deferral} deferral */
export function createDeferral({ rank, label, items }) {
  const ellipsis = items.length > MAX_DEFERRED_COUNT ? " …" : "";
  const list = createElement("b", "", items.slice(0, MAX_DEFERRED_COUNT).join(" · "), ellipsis);
  const lowercaseLabel = `${label[0].toLowerCase()}${label.slice(1)}`;
  const children = lowercaseLabel.startsWith("defers")
    ? [` ${lowercaseLabel} `, list]
    : [" defers ", list, `: ${lowercaseLabel}`];
  return createElement("span", "deferral", createThief(rank), ...children);
}
