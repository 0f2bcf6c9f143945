// The "Go to" input, which accepts the number of a visit, a time, a trace line or an event number.

import { getTypedElement } from "./dom.js";
import { formatTime } from "./format.js";

/** @type {Record<string, number>} */
const NS_PER_UNIT = { ns: 1, us: 1e3, µs: 1e3, ms: 1e6, s: 1e9, m: 60e9, min: 60e9, h: 3600e9 };
/** @type {Record<string, string>} */
const VISIT_NOUNS = { office: "paperwork", house: "robbery" };
const SYNTAX_HINT =
  "Write robbery 7, paperwork 7, a resource's name and #7, 1m30s, line 40, rank-1.jsonl:40 or event 50.";

/** @param {import("./player.js").Player} player */
export function addGotoDialog(player) {
  const input = getTypedElement("goto-input", HTMLInputElement);
  player.onRunLoaded(() => {
    input.placeholder = `Go to ${player.run.overview.hasGuild ? "robbery" : "visit"} 7, 2.5s, line 40`;
  });
  input.addEventListener("input", () => input.setCustomValidity(""));
  input.addEventListener("keydown", ({ key }) => {
    if (key === "Escape") input.blur();
    if (key !== "Enter") return;
    input.setCustomValidity(goToTarget(player, input.value.trim()) ?? "");
    if (!input.reportValidity()) return;
    input.value = "";
    input.blur();
  });
}

/**
 * Moves the cursor to the target of `query`. Returns an error message if `query` is invalid or out of range.
 * @param {import("./player.js").Player} player
 * @param {string} query
 * @returns {string | undefined}
 */
function goToTarget(player, query) {
  const { run } = player;
  const [, resource, visitNumber] = query.match(/^(.*?)\s*#?(\d+)$/) ?? [];
  const time = parseTime(query);
  const [, file, line] = query.match(/^(?:line\s*|(.+):)(\d+):?$/i) ?? [];
  const [, eventNumber] = query.match(/^(?:event|e)\s*(\d+)$/i) ?? [];
  if (time !== undefined) {
    const { from, to } = run.overview.timeRange ?? { from: 0, to: run.axes.real.at(-1) ?? 0 };
    if (time < from || time > to)
      return `This page runs from ${formatTime("real", from, 1e6)} to ${formatTime("real", to, 1e6)}.`;
    player.setAxis("real");
    player.seek(time);
  } else if (line || eventNumber) {
    // The file defaults to the selected rank's trace file.
    const fileName = file?.split("/").at(-1) ?? run.overview.files[player.selectedRank];
    const ranks = line ? [...run.eventsByRank.keys()].filter((rank) => run.overview.files[rank] === fileName) : [];
    const event = eventNumber
      ? run.firstEvent + Number(eventNumber) - 1
      : Math.max(...ranks.map((rank) => run.findEventOnLine(rank, Number(line))));
    if (event < run.firstEvent || event >= run.eventCount)
      return `This page has no event ${eventNumber ?? `at ${fileName}:${line}`}.`;
    player.selectEvent(event);
  } else if (visitNumber) {
    return goToVisit(player, resource.toLowerCase(), Number(visitNumber));
  } else {
    return SYNTAX_HINT;
  }
}

/** Parses a sum of durations, such as `2.5s` or `1m 30s`, into nanoseconds. @param {string} text */
function parseTime(text) {
  const termPattern = /(\d*[.,]?\d+)\s*(ns|us|µs|ms|s|min|m|h)\s*/gy;
  const terms = [...text.toLowerCase().matchAll(termPattern)];
  if (terms.length === 0 || terms.map(([term]) => term).join("").length < text.length) return undefined;
  return terms.reduce((sum, [, amount, unit]) => sum + Number(amount.replace(",", ".")) * NS_PER_UNIT[unit], 0);
}

/**
 * Selects a visit by its ordinal among the visits to `resource`. Returns an error message if there is none.
 * @param {import("./player.js").Player} player
 * @param {string} resource In lower case. It may be omitted in a guild, or if there is only one.
 * @param {number} ordinal
 */
function goToVisit(player, resource, ordinal) {
  const { run } = player;
  const getResource = (/** @type {import("./run.js").Visit} */ { instance }) =>
    VISIT_NOUNS[instance.kind] ?? instance.resource.toLowerCase();
  const resources = [...new Set(run.visits.map(getResource))];
  const isOmitted = !resources.includes(resource) && ["", "r", "visit"].includes(resource);
  if (isOmitted && !run.overview.hasGuild && resources.length > 1)
    return `Name the resource: ${resources.map((name) => `${name} #${ordinal}`).join(" or ")}.`;
  const name = !isOmitted ? resource : run.overview.hasGuild ? "robbery" : (resources[0] ?? "visit");
  const visit = run.visits.find(
    (visit) => visit.ordinal === ordinal && visit.leave >= run.firstEvent && getResource(visit) === name,
  );
  if (!visit) return isOmitted || resources.includes(name) ? `This page has no ${name} ${ordinal}.` : SYNTAX_HINT;
  player.selectVisit(visit);
}
