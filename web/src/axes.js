// Draws the axes of the space-time diagram: the lane labels, the time axis and the cursor.

import { formatTime, truncateMiddle } from "./format.js";
import { drawText, getColor } from "./palette.js";

/**
 * @param {import("./palette.js").Context2D} context
 * @param {import("./player.js").Player} player
 * @param {import("./viewport.js").Viewport} viewport
 * @param {{ranks: number[], notice: string}} content The visible ranks, and the notice at the right end of the time
 *   axis.
 */
export function drawAxes(context, player, viewport, { ranks, notice }) {
  context.fillStyle = getColor("panel");
  context.fillRect(0, 0, viewport.laneStartX, viewport.height);
  const stride = Math.ceil(12 / viewport.laneHeight);
  for (const rank of ranks.filter((rank) => rank % stride === 0)) {
    const position = { x: 2, y: viewport.getLaneY(rank) };
    drawText(context, `${player.run.rankNoun.toLowerCase()} ${rank}`, position, {
      size: 12.5,
      align: "left",
      isBold: rank === player.selectedRank,
    });
    let previousY = position.y;
    for (const thread of player.run.threadsByRank[rank].slice(1)) {
      const y = viewport.getThreadY(rank, thread);
      if (y - previousY < 10) continue;
      drawText(context, `thread ${thread}`, { x: 10, y }, { size: 11, align: "left", colorName: "text-muted" });
      previousY = y;
    }
  }
  for (const [index, { label, isOverCapacity }] of viewport.tracks.entries()) {
    const [position, name] = [{ x: 2, y: viewport.getTrackY(index) }, truncateMiddle(label, 15)];
    if (viewport.isRowVisible(position.y))
      drawText(context, isOverCapacity ? `${name}!` : name, position, {
        size: 12,
        align: "left",
        colorName: isOverCapacity ? "error" : "text-muted",
      });
  }

  context.fillStyle = getColor("panel");
  context.fillRect(0, 0, viewport.width, viewport.top);
  const availableWidth = viewport.width - (notice ? notice.length * 7.5 : 0);
  const minTickInterval = (viewport.span * 110) / (viewport.width - viewport.left);
  const magnitude = 10 ** Math.floor(Math.log10(minTickInterval));
  const tickInterval = magnitude * ([1, 2, 5].find((factor) => factor * magnitude >= minTickInterval) ?? 10);
  const firstTick = Math.ceil(Math.max(viewport.from, 0) / tickInterval);
  for (let tick = 0; tick <= viewport.span / tickInterval; tick++) {
    const time = (firstTick + tick) * tickInterval;
    const x = viewport.timeToX(time);
    const style = { size: 12, colorName: "text-muted", maxWidth: availableWidth - x - 6 };
    if (drawText(context, formatTime(player.axis, time, tickInterval), { x: x + 4, y: 8 }, { ...style, align: "left" }))
      context.fillRect(x, 2, 1, viewport.top - 2);
  }
  drawText(context, notice, { x: viewport.width - 4, y: 8 }, { size: 12, align: "right", isBold: true });

  context.fillStyle = getColor("text");
  if (viewport.timeToX(player.time) >= viewport.left)
    context.fillRect(viewport.timeToX(player.time) - 0.5, viewport.top - 4, 1, viewport.height);
}
