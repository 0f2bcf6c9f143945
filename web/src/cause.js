// Renders the path from a verdict to its cause: the judge's steps, and each violation with its evidence.

import { createElement, getElement, updateChildren } from "./dom.js";
import { formatRealTime } from "./format.js";
import { createWaitGraph, listWaits } from "./wait_graph.js";

/**
 * @typedef {import("./player.js").Player} Player
 * @typedef {import("./verdict.js").Findings} Findings
 *
 * @typedef {object} Step A choice of the judge's adversary, or an event that shows its effect.
 * @property {number} number
 * @property {string} text
 * @property {string | null} location
 * @property {string[]} source The text of each line of `location`.
 * @property {boolean} isChoice
 * @property {number} rank
 * @property {number | null} line The trace line of its event.
 *
 * @typedef {{steps: Step[], waits: import("./wait_graph.js").Wait[], hasSourceLines: boolean}} Cause
 */

/** Further links are collapsed. */
const MAX_EXPANDED_LINK_COUNT = 12;
const MAX_LINK_COUNT = 1000;

/** Returns −1 if the page lacks the event. @type {(run: import("./run.js").Run, step: Step) => number} */
export const findStepEvent = (run, { rank, line }) => run.findEventOnLine(rank, line ?? -1);

/**
 * @param {Findings} findings
 * @param {Player} player
 * @param {boolean[]} isCitedVisible Whether the page has each event that the violations cite.
 */
export function renderCause(findings, player, isCitedVisible) {
  const { violations, inconclusiveReasons } = findings;
  const { cause } = player.run;
  document.body.classList.toggle("has-cause", violations.length + inconclusiveReasons.length > 0 || !!cause);
  updateChildren(getElement("steps"), cause, () => (cause ? createSteps(cause, findings, player) : []));
  updateChildren(getElement("violations"), [violations, inconclusiveReasons, isCitedVisible], () =>
    createEvidence(findings, player),
  );
}

export function clearCause() {
  document.body.classList.remove("has-cause");
  updateChildren(getElement("violations"), null, () => []);
}

/**
 * @param {Cause} cause
 * @param {Findings} findings
 * @param {Player} player
 */
function createSteps({ steps, hasSourceLines }, { violations }, player) {
  const items = steps.map((step, index) => {
    const isRepeated = steps.slice(0, index).some(({ location }) => location === step.location);
    const event = findStepEvent(player.run, step);
    const text = event < 0 ? step.text : createLink(step.text, player, () => event);
    const item = createElement(
      "li",
      step.isChoice ? "choice" : "",
      text,
      createSource(isRepeated ? { ...step, source: [] } : step),
    );
    item.dataset.number = `${step.number}`;
    return item;
  });
  const introduction = steps.some(({ isChoice }) => isChoice)
    ? "The judge caused the orange steps, as a real network or scheduler may."
    : "It fails even if the judge delays nothing.";
  const skippedCount = (steps[0]?.number ?? 1) - 1;
  return [
    createElement("h2", "broken", violations[0]?.title ?? "The run fails"),
    createElement(
      "p",
      "muted",
      introduction,
      skippedCount > 0 ? ` ${skippedCount} earlier steps are in the schedule.` : "",
    ),
    createElement("ol", "", ...items),
    hasSourceLines ? "" : createElement("p", "muted", "Compile with -g to see source lines."),
  ];
}

/** @param {{location: string | null, source: string[]}} call */
const createSource = ({ location, source }) =>
  createElement("div", "source", location ?? "", ...source.map((line) => createElement("code", "", line)));

/**
 * @param {Findings} findings
 * @param {Player} player
 */
export function createEvidence({ violations, inconclusiveReasons }, player) {
  return [
    ...violations.map((violation) => {
      const { title, description, waitDescriptions, events, times } = violation;
      const heading = createElement("p", "", createElement("strong", "broken", `${title}: `), `${description}.`);
      if (waitDescriptions.length === 0)
        return createElement("div", "violation", heading, ...createEventLinks(events, player, times));
      const waits = listWaits(player.run, violation);
      const callsByLocation = new Map(
        waits.filter(({ source }) => source.length > 0).map((wait) => [wait.location, wait]),
      );
      return createElement(
        "div",
        "violation",
        heading,
        createWaitGraph(waits),
        ...waitDescriptions.map((text) => createWaitLine(text, player)),
        ...[...callsByLocation.values()].map(createSource),
      );
    }),
    ...inconclusiveReasons.map((reason) =>
      createElement("p", "", createElement("strong", "", "This trace cannot pass: "), `${reason}.`),
    ),
  ];
}

/**
 * Links a line about a rank to that rank's last event.
 * @param {string} text
 * @param {Player} player
 */
function createWaitLine(text, player) {
  const [, rank] = text.match(/^(?:thief|rank) (\d+)/) ?? [];
  // A "cut" only marks the end of the run.
  const findEvent = () =>
    player.run.eventsByRank[Number(rank)]?.findLast((event) => player.run.getDescriptor(event).eventType !== "cut") ??
    -1;
  const content = findEvent() < player.run.firstEvent ? text : createLink(text, player, findEvent);
  return createElement("div", rank ? "evidence" : "evidence detail", content);
}

/**
 * @param {import("./verdict.js").EventReference[]} events
 * @param {Player} player
 * @param {number[]} times The time of each event, if it is known.
 */
export function createEventLinks(events, player, times = []) {
  const lines = events.slice(0, MAX_LINK_COUNT).map(({ text, rank, line, location }, index) => {
    const findEvent = () => player.run.findEventOnLine(rank, line);
    const label = index in times ? `${formatRealTime(times[index])}: ${text}` : text;
    const isOnPage = findEvent() >= player.run.firstEvent;
    const content = isOnPage ? createLink(label, player, findEvent) : `${label} (${location}, outside this part).`;
    return createElement("div", "evidence", content);
  });
  if (events.length > MAX_LINK_COUNT)
    lines.push(createElement("div", "muted", `and ${events.length - MAX_LINK_COUNT} more`));
  const summary = createElement("summary", "", `${events.length - MAX_EXPANDED_LINK_COUNT} more events`);
  const collapsedLines = lines.splice(MAX_EXPANDED_LINK_COUNT);
  const isCut =
    times.length > 0 && events.some(({ rank, line }) => player.run.findEventOnLine(rank, line) < player.run.firstEvent);
  return [
    ...lines,
    collapsedLines.length > 0 ? createElement("details", "", summary, ...collapsedLines) : "",
    isCut ? createElement("p", "", "To see them, use ", createElement("code", "", formatRangeOptions(times)), ".") : "",
  ];
}

/** Formats the options of `view` that select `times`, with a margin of one millisecond. @param {number[]} times */
function formatRangeOptions(times) {
  const sortedMs = times.map((time) => Math.floor(time / 1e6)).sort((a, b) => a - b);
  return `gildia view --from ${Math.max(0, sortedMs[0] - 1) / 1000}s --to ${(sortedMs[sortedMs.length - 1] + 2) / 1000}s`;
}

/**
 * @param {string} text
 * @param {Player} player
 * @param {() => number} findEvent Called at the click, because a live run renumbers its events.
 */
function createLink(text, player, findEvent) {
  const link = Object.assign(createElement("a", "", text), { href: "#diagram" });
  link.addEventListener("click", (clickEvent) => {
    clickEvent.preventDefault();
    link.closest("dialog")?.close();
    player.selectEvent(findEvent());
    getElement("diagram-panel").scrollIntoView({ block: "nearest" });
  });
  return link;
}
