// Draws the wait-for graph of a hang, in SVG.

import { createElement } from "./dom.js";

/**
 * @typedef {object} Wait A thread at the end of the run. Mirrors `ThreadWait` of explanation.rs.
 * @property {number} rank
 * @property {number} thread
 * @property {string} call
 * @property {string | null} location
 * @property {string[]} source
 * @property {number[]} awaitedRanks Several ranks that include its own mean any rank.
 * @property {number | null} awaitedThread
 *
 * @typedef {import("./palette.js").Point} Point
 */

const MAX_NODE_COUNT = 16;
const NODE_RADIUS = 16;
const SIZE = { width: 380, height: 200 };
const CENTRE = { x: SIZE.width / 2, y: SIZE.height / 2 };
const HANG_RULES = ["stuck", "deadlock", "livelock", "blocked"];

/**
 * Lists the threads of the ranks in `violation`, followed by those of the ranks that they wait for.
 * @param {import("./run.js").Run} run
 * @param {import("./verdict.js").Violation} violation
 * @returns {Wait[]}
 */
export function listWaits(run, { rule, ranks }) {
  if (!HANG_RULES.includes(rule)) return [];
  /** @type {(rank: number) => Wait[]} */
  const listThreads = (rank) => {
    const threads = run.cause?.waits.filter((wait) => wait.rank === rank) ?? [];
    return threads.length > 0 ? threads : [describeThief(run, rank)];
  };
  const waits = ranks.slice(0, MAX_NODE_COUNT + 1).flatMap(listThreads);
  const awaitedRanks = new Set(waits.filter((wait) => !awaitsAnyRank(wait)).flatMap((wait) => wait.awaitedRanks));
  const { timeRange } = run.overview;
  const hasFinalState = run.cause || (run.knowledge && (!timeRange || timeRange.to === timeRange.runDuration));
  return hasFinalState
    ? [...waits, ...[...awaitedRanks].filter((rank) => !ranks.includes(rank)).flatMap(listThreads)]
    : [];
}

/** @type {(run: import("./run.js").Run, rank: number) => Wait} */
function describeThief(run, rank) {
  const items = run.knowledge?.getLists(rank, run.eventCount - 1, ["awaits"]).flatMap(({ items }) => items) ?? [];
  const awaitedObject = items.find(({ thief }) => thief < 0);
  const call = run.hasCrashed(rank) ? "crashed" : awaitedObject ? `for ${awaitedObject.text}` : "";
  const awaitedRanks = run.hasCrashed(rank)
    ? []
    : items.map(({ thief }) => thief).filter((thief) => thief >= 0 && thief !== rank);
  return { rank, thread: 0, call, location: null, source: [], awaitedRanks, awaitedThread: null };
}

/** @param {Wait} wait */
const awaitsAnyRank = ({ rank, awaitedRanks }) => awaitedRanks.length > 1 && awaitedRanks.includes(rank);

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: (Node | string)[]) => SVGElement} */
function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}

/** @param {Wait} wait */
const formatNode = ({ rank, thread }) => (thread === 0 ? `${rank}` : `${rank}·${thread}`);

/** @param {Wait[]} allWaits */
export function createWaitGraph(allWaits) {
  if (allWaits.length === 0) return "";
  const waits = allWaits.slice(0, MAX_NODE_COUNT).sort((a, b) => a.rank - b.rank || a.thread - b.thread);
  const positions = waits.map((_, index) => {
    const angle = (2 * Math.PI * (index - 0.5)) / waits.length;
    return { x: CENTRE.x + 135 * Math.sin(angle), y: CENTRE.y - 66 * Math.cos(angle) };
  });
  const edges = waits.flatMap((wait, index) => {
    if (awaitsAnyRank(wait))
      return createEdge(positions[index], CENTRE, `${formatNode(wait)} waits for any rank`, "any");
    const targets = [...new Set(wait.awaitedRanks)].map((rank) => waits.findIndex((other) => other.rank === rank));
    targets.push(waits.findIndex(({ rank, thread }) => rank === wait.rank && thread === wait.awaitedThread));
    return targets
      .filter((target) => target >= 0)
      .map((target) =>
        createEdge(
          positions[index],
          positions[target],
          `${formatNode(wait)} waits for ${formatNode(waits[target])}`,
          "",
        ),
      );
  });
  const nodes = waits.map((wait, index) => createNode(positions[index], formatNode(wait), wait.call));
  if (waits.some(awaitsAnyRank)) nodes.push(createNode(CENTRE, "any", ""));
  const arrowhead = createSvgElement("path", { d: "M0 0L8 4L0 8z" });
  const markerAttributes = {
    id: "arrowhead",
    viewBox: "0 0 8 8",
    refX: 7,
    refY: 4,
    markerWidth: 6,
    markerHeight: 6,
    orient: "auto",
  };
  const marker = createSvgElement("marker", markerAttributes, arrowhead);
  const margin = waits.length <= 2 ? 60 : 0;
  const viewBox = `0 ${margin} ${SIZE.width} ${SIZE.height - 2 * margin}`;
  const caption = [
    "An arrow leads to whom it waits for.",
    waits.some(({ thread }) => thread > 0) && "0·1 is thread 1 of rank 0.",
    allWaits.length > waits.length && `Only ${MAX_NODE_COUNT} are drawn.`,
  ];
  return createElement(
    "figure",
    "wait-graph",
    createSvgElement("svg", { viewBox, role: "img", "aria-label": "The wait-for graph" }, marker, ...edges, ...nodes),
    createElement("figcaption", "muted", caption.filter(Boolean).join(" ")),
  );
}

/** @type {(position: Point, label: string, call: string) => SVGElement} */
function createNode({ x, y }, label, call) {
  const callY = y + (y < CENTRE.y - 1 ? -1 : 1) * (NODE_RADIUS + 9);
  return createSvgElement(
    "g",
    { class: "node" },
    createSvgElement("circle", { cx: x, cy: y, r: NODE_RADIUS }),
    createSvgElement("text", { x, y, class: "name" }, label),
    createSvgElement("text", { x, y: callY }, call.replace(/^pthread_/, "")),
  );
}

/** Bends to the right, so that two opposite edges do not overlap. @type {(from: Point, to: Point, title: string, className: string) => SVGElement} */
function createEdge(from, to, title, className) {
  const length = Math.hypot(to.x - from.x, to.y - from.y);
  const [dx, dy] = [to.x - from.x, to.y - from.y].map((difference) => (difference / length) * NODE_RADIUS);
  const [start, end] = [
    `${from.x + dx - dy * 0.3} ${from.y + dy + dx * 0.3}`,
    `${to.x - dx - dy * 0.3} ${to.y - dy + dx * 0.3}`,
  ];
  const path =
    length === 0
      ? `M${from.x + 12} ${from.y - 11}c34 -18 34 40 0 22`
      : `M${start}Q${(from.x + to.x) / 2 - dy} ${(from.y + to.y) / 2 + dx} ${end}`;
  return createSvgElement(
    "path",
    { d: path, class: `edge ${className}`, "marker-end": "url(#arrowhead)" },
    createSvgElement("title", {}, title),
  );
}
