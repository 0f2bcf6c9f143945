// Draws the message arrows of the space-time diagram.

import { drawArrows, drawText, getColor } from "./palette.js";
import { findLastIndexAtMost } from "./run.js";

/**
 * @typedef {import("./palette.js").Context2D} Context2D
 * @typedef {import("./palette.js").Point} Point
 * @typedef {import("./player.js").Player} Player
 * @typedef {import("./viewport.js").Viewport} Viewport
 * @typedef {[send: number, receive: number]} Message
 */

const MAX_ARROW_COUNT = 1500;
const DENSE_ARROW_THRESHOLD = 300;
const MAX_LABEL_COUNT = 8;

/**
 * Returns a notice if some messages were omitted, and otherwise "".
 * @param {Context2D} context
 * @param {Player} player
 * @param {Viewport} viewport
 */
export function drawMessages(context, player, viewport) {
  const { run, causalPast } = player;
  // At a high event rate the arrows expire before they can be read, and drawing them takes a CPU core from the run.
  if (player.isLive && run.isOngoing && run.isHighRate) return "Pause to see the messages";
  const { messages, notice } = listVisibleMessages(player, viewport);
  const isDense = messages.length > DENSE_ARROW_THRESHOLD;
  /** @param {Message} message */
  const getArrow = ([send, receive]) =>
    viewport.clipArrow(viewport.getEventPoint(send), viewport.getEventPoint(receive));
  highlightDelayed(
    context,
    messages.filter(([, receive]) => run.getDescriptor(receive).isDelayed).map(getArrow),
    isDense,
  );

  context.lineWidth = isDense ? 0.6 : 1.3;
  const isHighlighted = (/** @type {Message} */ [, receive]) => !causalPast || receive <= causalPast[run.rank[receive]];
  for (const [isOpaque, group] of Map.groupBy(messages, isHighlighted)) {
    context.globalAlpha = (isOpaque ? 1 : 0.35) * (isDense ? 0.3 : 1);
    for (const [kind, kindMessages] of Map.groupBy(group, ([send]) => run.getEventName(send))) {
      const messageStyle = player.messageStyles.get(kind);
      if (messageStyle) drawArrows(context, messageStyle, kindMessages.map(getArrow), isDense ? 1.5 : 4);
    }
  }
  context.globalAlpha = 1;
  context.lineWidth = 2.2;
  for (const message of causalPast ? listEventMessages(player, [player.cursor]) : []) {
    const messageStyle = player.messageStyles.get(run.getEventName(message[0]));
    if (messageStyle) drawArrows(context, messageStyle, [getArrow(message)], 4.5);
  }
  drawUndelivered(context, player, viewport);
  return notice;
}

/**
 * Lists the messages that intersect `viewport`. Above MAX_ARROW_COUNT, lists only the selected rank's messages that are
 * sent or received inside it.
 * @param {Player} player
 * @param {Viewport} viewport
 */
function listVisibleMessages(player, viewport) {
  const { run, selectedRank } = player;
  const [firstEvent, lastEvent] = [Math.max(viewport.firstEvent, run.firstEvent - 1), viewport.lastEvent];
  /** @type {Message[]} */
  const messages = [];
  run.forEachMessage(firstEvent + 1, lastEvent, (send, receive) => {
    if (!player.isHidden(send)) messages.push([send, receive]);
    return messages.length <= MAX_ARROW_COUNT;
  });
  if (messages.length <= MAX_ARROW_COUNT) return { messages, notice: "" };
  const rankEvents = run.eventsByRank[selectedRank];
  const [startIndex, endIndex] = [firstEvent, lastEvent].map((event) => findLastIndexAtMost(rankEvents, event) + 1);
  const rankMessages =
    endIndex - startIndex <= MAX_ARROW_COUNT ? listEventMessages(player, rankEvents.slice(startIndex, endIndex)) : null;
  if (!rankMessages || rankMessages.length > MAX_ARROW_COUNT)
    return { messages: [], notice: "Zoom in to see the messages" };
  return { messages: rankMessages, notice: `Only the messages of ${run.rankNoun.toLowerCase()} ${selectedRank}` };
}

/**
 * @param {Player} player
 * @param {number[]} events
 * @returns {Message[]}
 */
function listEventMessages(player, events) {
  const { run } = player;
  return events
    .filter((event) => !player.isHidden(event))
    .flatMap((event) =>
      run.send[event] >= 0 ? [[run.send[event], event]] : run.listReceives(event).map((receive) => [event, receive]),
    );
}

/**
 * Draws each undelivered message as a short segment that ends in a hollow circle between two lanes. If the messages are
 * few, one that can no longer arrive is drawn up to its recipient, with a label.
 * @param {Context2D} context
 * @param {Player} player
 * @param {Viewport} viewport
 */
function drawUndelivered(context, player, viewport) {
  const [firstEvent, lastEvent] = [viewport.firstEvent, viewport.lastEvent];
  const visibleMessages = player.run.undelivered.filter(
    ({ send }) => send > firstEvent && send <= lastEvent && !player.isHidden(send),
  );
  const isLabelled = (/** @type {{lossEvent: number}} */ { lossEvent }) =>
    visibleMessages.length <= MAX_LABEL_COUNT && (!player.run.isOngoing || lossEvent < Infinity);
  context.lineWidth = 1.3;
  const unlabelledMessages = visibleMessages.slice(-MAX_ARROW_COUNT).filter((message) => !isLabelled(message));
  for (const [send, deliveries] of Map.groupBy(unlabelledMessages, ({ send }) => send)) {
    const from = viewport.getEventPoint(send);
    context.strokeStyle = getColor(player.messageStyles.get(player.run.getEventName(send))?.color ?? "text");
    for (const direction of new Set(deliveries.map(({ to }) => (viewport.getLaneY(to) < from.y ? -1 : 1)))) {
      const [x, y] = [from.x + 16, from.y + direction * Math.min(viewport.laneHeight * 0.42, 14)];
      context.stroke(new Path2D(`M${from.x} ${from.y}L${x} ${y}a3 3 0 1 1 6 0a3 3 0 1 1 -6 0`));
    }
  }
  const colorName = player.run.findings.verdict === "pass" ? "text-muted" : "error";
  const labelledRanks = new Set();
  for (const { send, to, lossEvent } of visibleMessages.filter(isLabelled).reverse()) {
    const from = viewport.getEventPoint(send);
    const end = { x: from.x + 24, y: viewport.getLaneY(to) + (viewport.getLaneY(to) < from.y ? 9 : -9) };
    context.lineWidth = 1.5;
    drawArrows(context, { color: colorName, dashes: [3, 3], head: "arrow" }, [[from, end]], 0);
    context.stroke(new Path2D(`M${end.x} ${end.y}a3 3 0 1 1 6 0a3 3 0 1 1 -6 0`));
    const label = lossEvent < Infinity ? "lost" : "never received";
    const style = { size: 11, colorName, hasOutline: true };
    if (!labelledRanks.has(to)) drawText(context, label, { x: end.x + 9, y: end.y }, { ...style, align: "left" });
    labelledRanks.add(to);
  }
}

/**
 * Draws a wide stroke under the arrow of each delayed message.
 * @param {Context2D} context
 * @param {[Point, Point][]} arrows
 * @param {boolean} isDense
 */
function highlightDelayed(context, arrows, isDense) {
  context.strokeStyle = getColor("office");
  context.lineWidth = isDense ? 2 : 6;
  context.globalAlpha = 0.6;
  for (const [from, to] of arrows) context.stroke(new Path2D(`M${from.x} ${from.y}L${to.x} ${to.y}`));
  context.globalAlpha = 1;
  for (const [from, to] of arrows.length > MAX_LABEL_COUNT ? [] : arrows) {
    const midpoint = { x: (from.x + to.x) / 2, y: (from.y + to.y) / 2 };
    drawText(context, "held back", midpoint, { size: 11, hasOutline: true, maxWidth: to.x - from.x });
  }
}
