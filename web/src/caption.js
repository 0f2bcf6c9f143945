// Renders the caption of the current event or visit, and the notice that the page lacks a part of the run.

import { createElement, getElement, updateChildren } from "./dom.js";
import { formatCount, formatRealTime, formatTime } from "./format.js";
import { formatInstance } from "./resources.js";

const VISIT_TITLES = { office: "Paperwork", house: "Robbery", named: "Visit" };

/** @param {import("./player.js").Player} player */
export function addCaption(player) {
  player.onRunLoaded(() => {
    if (document.body.dataset.mode === "replay") getElement("part-notice").textContent = describeExtent(player.run);
  });
  player.addPanel(() => {
    const [title, details] = player.selectedVisit
      ? describeVisit(player.run, player.selectedVisit)
      : describeEvent(player);
    updateChildren(getElement("event"), [title, details], () => [
      createElement("strong", "", title),
      createElement("span", "muted", details.filter(Boolean).join(" · ")),
    ]);
  });
}

/** @param {import("./run.js").Run} run */
function describeExtent({ overview: { timeRange, truncatedRanks, thiefCount }, savedGame, findings }) {
  if (savedGame && !savedGame.isOver)
    return `An unfinished game, saved after ${formatCount(savedGame.moveCount, "move")}.`;
  if (timeRange) {
    const [from, to, duration] = [timeRange.from, timeRange.to, timeRange.runDuration].map(formatRealTime);
    return `A part of the run: from ${from} to ${to} of ${duration}. The verdict is the whole run's.`;
  }
  if (truncatedRanks.length > 0)
    return `The run did not finish, as after a kill: the record ends early for ${truncatedRanks.length} of ${formatCount(thiefCount, "rank")}. The summary has their last states.`;
  return findings.truncations.length > 0 ? `The trace is cut off at ${findings.truncations[0]}.` : "";
}

/**
 * @param {import("./player.js").Player} player
 * @returns {[string, (string | false)[]]}
 */
function describeEvent({ run, cursor }) {
  if (run.eventCount === 0) return ["This trace has no events.", []];
  if (cursor < run.firstEvent) return ["Press Space to play, or → to go event by event.", []];
  const { real } = run.axes;
  const robbery = run.robberies.findLast(({ enter, leave }) => enter === cursor || leave === cursor);
  const details = [
    !!robbery?.ordinal && `robbery ${robbery.ordinal}`,
    run.clock[cursor] >= 0 && `clock ${run.clock[cursor]}`,
    `at ${formatTime("real", real[cursor], 1000)}`,
    run.send[cursor] >= 0 && `${formatTime("real", real[cursor] - real[run.send[cursor]], 1000)} in flight`,
    `event ${cursor - run.firstEvent + 1} of ${run.eventCount - run.firstEvent}`,
    !run.overview.isSample && `${run.overview.files[run.rank[cursor]]}:${run.line[cursor]}`,
  ];
  const { thread } = run.getDescriptor(cursor);
  const threadName = thread > 0 ? `, thread ${thread},` : "";
  return [`${run.rankNoun} ${run.rank[cursor]}${threadName} ${run.describeEvent(cursor)}`, details];
}

/**
 * @param {import("./run.js").Run} run
 * @param {import("./run.js").Visit} visit
 * @returns {[string, (string | false)[]]}
 */
function describeVisit(run, visit) {
  const { real } = run.axes;
  const { instance, ordinal, visitors, enter, leave, reopen, cooldownEnd } = visit;
  const visitorNames =
    visitors.length > 1 ? `thieves ${visitors.join(" and ")}` : `${run.rankNoun.toLowerCase()} ${visitors[0]}`;
  const reopenTime = cooldownEnd ?? (reopen > leave ? real[reopen] : undefined);
  const details = [
    `from ${formatRealTime(real[enter])}`,
    leave < Infinity ? `to ${formatRealTime(real[leave])}` : "with no end here",
    reopenTime !== undefined && `closed until ${formatRealTime(reopenTime)}`,
  ];
  return [
    `${VISIT_TITLES[instance.kind]}${ordinal ? ` ${ordinal}` : ""}: ${visitorNames} in ${formatInstance(visit)}`,
    details,
  ];
}
