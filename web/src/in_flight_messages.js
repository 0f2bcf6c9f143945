// Computes which messages are in flight at the cursor, and the progress of each.

import { findLastIndexAtMost } from "./run.js";

/**
 * @typedef {{send: number, from: number, to: number, progress: number, isDelayed: boolean}} InFlightMessage `progress`
 *   ranges from 0 to 1.
 */

const MAX_MESSAGE_COUNT = 200;
/** More messages than this make the ring illegible. */
const MAX_UNFILTERED_COUNT = 64;
/** During playback, a message is animated for at least this long, even if its latency is microseconds. */
const MIN_ANIMATION_SECONDS = 0.3;

/**
 * Above MAX_UNFILTERED_COUNT, returns only the selected rank's messages and sets `isFiltered`.
 * @param {import("./player.js").Player} player
 */
export function listInFlightMessages(player) {
  const allMessages = collectMessages(player, () => true);
  if (allMessages.length <= MAX_UNFILTERED_COUNT) return { messages: allMessages, isFiltered: false };
  return {
    messages: collectMessages(player, (from, to) => from === player.selectedRank || to === player.selectedRank),
    isFiltered: true,
  };
}

/**
 * @param {import("./player.js").Player} player
 * @param {(from: number, to: number) => boolean} predicate
 */
function collectMessages(player, predicate) {
  const { run, cursor, eventTimes, time, axis, isPlaying, isLive, rate } = player;
  const isAnimating = isPlaying || (isLive && axis === "real" && run.isOngoing && !run.isHighRate);
  const minDuration = isAnimating ? MIN_ANIMATION_SECONDS * (isLive ? 1e9 : rate) : 0;
  /** @type {InFlightMessage[]} */
  const messages = [];
  /** @type {(send: number, to: number, progress: number, isDelayed: boolean) => boolean} */
  const addMessage = (send, to, progress, isDelayed) => {
    const from = run.rank[send];
    if (progress <= 1 && predicate(from, to) && !player.isHidden(send))
      messages.push({ send, from, to, progress, isDelayed });
    return messages.length <= MAX_MESSAGE_COUNT;
  };
  run.forEachMessage(
    Math.min(cursor, findLastIndexAtMost(eventTimes, time - minDuration)) + 1,
    cursor,
    (send, receive) =>
      addMessage(
        send,
        run.rank[receive],
        (time - eventTimes[send]) / Math.max(eventTimes[receive] - eventTimes[send], minDuration),
        run.getDescriptor(receive).isDelayed,
      ),
  );
  /** @type {Map<string, number>} */
  const queueLengths = new Map();
  for (const { send, to, lossEvent } of run.undelivered) {
    if (send > cursor) break;
    if (lossEvent <= cursor) continue;
    // The receive time is unknown. A live run estimates progress from `meanLatency`; otherwise messages queue at fixed
    // positions on their channel.
    const channel = `${run.rank[send]} ${to}`;
    const queueIndex = queueLengths.get(channel) ?? 0;
    queueLengths.set(channel, queueIndex + 1);
    const estimatedProgress =
      player.resumeLive && axis === "real" ? (time - eventTimes[send]) / Math.max(run.meanLatency, minDuration) : 0.7;
    if (!addMessage(send, to, Math.min(estimatedProgress, 0.9) * 0.65 ** queueIndex, false)) break;
  }
  return messages;
}
