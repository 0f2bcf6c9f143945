// Draws the lanes of the space-time diagram. It iterates only over visible items, and draws at most one item of each
// type per pixel.

import { drawMessages } from "./arrows.js";
import { drawAxes } from "./axes.js";
import { findStepEvent } from "./cause.js";
import { createStripePattern, drawText, getColor, getPhase } from "./palette.js";
import { findVisitIndex, formatHolder } from "./resources.js";
import { EventType, findLastIndexAtMost, findPartitionPoint } from "./run.js";

/**
 * @typedef {import("./palette.js").Context2D} Context2D
 * @typedef {{starts: number[], ends: number[]}} Spans Event intervals, in ascending order.
 */

/** A lane's events are drawn only if the mean width per event is at least this. */
const MIN_EVENT_WIDTH_PX = 6;
const MIN_BAR_WIDTH_PX = 1.5;
/** The minimum lane heights for a text line above the bar, and for a second one below it. */
const [MIN_HEIGHT_FOR_CLOCKS, MIN_HEIGHT_FOR_STATES] = [23, 36];

export class Lanes {
  /** @type {Map<number, Map<import("./palette.js").Phase, Spans>>} Cached per rank when its lane is first visible. */
  #phaseSpansByRank = new Map();
  /** @type {number[]} */
  #violationEvents = [];

  /**
   * @param {import("./player.js").Player} player
   * @param {import("./viewport.js").Viewport} viewport
   */
  constructor(player, viewport) {
    this.player = player;
    this.viewport = viewport;
    player.onRunLoaded(() => {
      this.#phaseSpansByRank.clear();
      this.#violationEvents = player.run
        .findCitedEvents(player.run.findings.violations)
        .filter((event) => event >= player.run.firstEvent);
    });
  }

  /** @param {Context2D} context */
  draw(context) {
    const { viewport, player } = this;
    const ranks = [...player.run.eventsByRank.keys()].filter((rank) => viewport.isRowVisible(viewport.getLaneY(rank)));
    for (const rank of ranks) this.#drawLane(context, rank);
    const cooldownPattern = createStripePattern(context);
    for (const [index, track] of viewport.tracks.entries()) {
      if (viewport.isRowVisible(viewport.getTrackY(index)))
        this.#drawTrack(context, track, viewport.getTrackY(index), cooldownPattern);
    }
    const notice = drawMessages(context, player, viewport);
    for (const rank of ranks) this.#drawStates(context, rank);
    for (const event of this.#violationEvents) this.#highlightEvent(context, event, "error");
    if (player.causalPast) this.#highlightEvent(context, player.cursor, "text");
    for (const rank of ranks) this.#drawEvents(context, rank);
    for (const rank of ranks) this.#drawDeferrals(context, rank);
    this.#drawStepNumbers(context);
    drawAxes(context, player, viewport, { ranks, notice });
  }

  /** @param {number} rank */
  #getPhaseSpans(rank) {
    const cached = this.#phaseSpansByRank.get(rank);
    if (cached) return cached;
    /** @type {Map<import("./palette.js").Phase, Spans>} */
    const phases = new Map();
    const { locations, run } = this.player;
    const [changes, truncationEvent] = [locations.changesByRank[rank], run.getTruncationEvent(rank)];
    for (const [index, change] of changes.entries()) {
      if (change.event >= truncationEvent || change.location === "unknown") continue;
      const spans = phases.get(getPhase(change)) ?? { starts: [], ends: [] };
      phases.set(getPhase(change), spans);
      spans.starts.push(change.event);
      spans.ends.push(Math.min(changes[index + 1]?.event ?? Infinity, truncationEvent));
    }
    this.#phaseSpansByRank.set(rank, phases);
    return phases;
  }

  /**
   * Calls `callback` with the x bounds of each visible span. Of the spans that start in the same pixel, only the last
   * is used.
   * @param {Spans} spans
   * @param {(left: number, right: number, index: number) => void} callback
   */
  #forEachVisibleSpan({ starts, ends }, callback) {
    const { viewport } = this;
    const [lastEvent, { eventTimes, run }] = [viewport.lastEvent, this.player];
    for (let index = Math.max(0, findLastIndexAtMost(starts, viewport.firstEvent)); starts[index] <= lastEvent; ) {
      const left = viewport.getEventX(starts[index]);
      if (ends[index] >= run.firstEvent) callback(left, viewport.getEventX(ends[index]), index);
      const nextPixelTime = viewport.xToTime(left + 1);
      index = Math.max(
        index + 1,
        findPartitionPoint(starts.length, (candidate) => !(eventTimes[starts[candidate]] > nextPixelTime)) - 1,
      );
    }
  }

  /**
   * Converts the visible spans to bars. Adjacent sub-pixel bars are merged, which makes drawing much faster.
   * @param {Spans} spans
   */
  #computeBars(spans) {
    /** @type {{left: number, right: number, isNarrow: boolean}[]} */
    const bars = [];
    this.#forEachVisibleSpan(spans, (left, right) => {
      const [previousBar, isNarrow] = [bars.at(-1), right - left < 1];
      if (isNarrow && previousBar?.isNarrow && left <= previousBar.right) previousBar.right = left + MIN_BAR_WIDTH_PX;
      else bars.push({ left, right: isNarrow ? left + MIN_BAR_WIDTH_PX : right, isNarrow });
    });
    return bars;
  }

  /** @param {Context2D} context @param {number} rank */
  #drawLane(context, rank) {
    const { viewport } = this;
    const { causalPast, run } = this.player;
    const [y, height] = [viewport.getLaneY(rank), viewport.laneHeight];
    if (causalPast && causalPast[rank] >= 0) {
      context.fillStyle = getColor("causal-past");
      context.fillRect(0, y - height / 2, viewport.getEventX(causalPast[rank]) + 4, height);
    }
    context.fillStyle = getColor("border");
    for (const thread of run.threadsByRank[rank].slice(1))
      context.fillRect(0, viewport.getThreadY(rank, thread) - 0.5, viewport.width, 1);
    const workBarHeight = Math.min(height - 2, height < MIN_HEIGHT_FOR_STATES ? 11 : 15);
    for (const [phase, spans] of [...this.#getPhaseSpans(rank)].sort(
      ([a], [b]) => Number(a.isWorking) - Number(b.isWorking),
    )) {
      context.fillStyle = getColor(phase.color);
      for (const { left, right, isNarrow } of this.#computeBars(spans)) {
        // Paperwork and robbery can map to the same pixel, so each gets half of the bar height there.
        const isHalfHeight = phase.isWorking && isNarrow && run.overview.hasGuild;
        const barHeight = phase.isWorking ? workBarHeight : 4;
        const top = isHalfHeight && phase.color === "house" ? y : y - barHeight / 2;
        context.fillRect(left, top, right - left, isHalfHeight ? barHeight / 2 : barHeight);
      }
    }
    const truncationEvent = run.truncatedRanks.get(rank);
    if (truncationEvent === undefined) return;
    const x = Math.max(
      viewport.getEventX(truncationEvent) + 6,
      truncationEvent < run.firstEvent ? viewport.laneStartX : -Infinity,
    );
    const isLabelDrawn =
      height >= 12 &&
      drawText(
        context,
        run.hasCrashed(rank) ? "✕ crashed" : "✕ record ends",
        { x, y },
        { size: 11, align: "left", colorName: "error", maxWidth: viewport.width - x },
      );
    if (!isLabelDrawn) drawText(context, "✕", { x, y }, { size: 11, align: "left", colorName: "error" });
  }

  /** @param {Context2D} context @param {number} rank */
  #drawStates(context, rank) {
    const { viewport } = this;
    const { run, locations } = this.player;
    if (viewport.laneHeight < MIN_HEIGHT_FOR_STATES) return;
    const starts = locations.stateEvents[rank];
    const ends = locations.getStateEnds(rank);
    this.#forEachVisibleSpan({ starts, ends }, (left, right, index) => {
      const x = Math.max(left, viewport.laneStartX) + 8;
      const style = {
        size: 11,
        maxWidth: Math.min(right, viewport.width) - x - 8,
        colorName: "text-muted",
        hasOutline: true,
      };
      drawText(
        context,
        run.getEventName(starts[index]),
        { x, y: viewport.getLaneY(rank) + 14 },
        { ...style, align: "left" },
      );
    });
  }

  /**
   * Draws each deferral interval as a line on the lane of the deferring `rank`.
   * @param {Context2D} context
   * @param {number} rank
   */
  #drawDeferrals(context, rank) {
    const { viewport } = this;
    const deferrals = this.player.run.knowledge?.deferrals[rank];
    if (!deferrals) return;
    const y =
      viewport.getLaneY(rank) +
      Math.min(viewport.laneHeight / 2 - 1, viewport.laneHeight < MIN_HEIGHT_FOR_STATES ? 7 : 8.5);
    this.#forEachVisibleSpan(deferrals, (left, right, index) => {
      if (right - left < 3) return;
      context.fillStyle = getColor("deferral");
      context.fillRect(left, y - 1.5, right - left, 3);
      const [from, to] = [Math.max(left, viewport.laneStartX), Math.min(right, viewport.width)];
      const requesters = deferrals.requesters[index];
      const text = `defers ${requesters.slice(0, 4).join(", ")}${requesters.length > 4 ? "…" : ""}`;
      const position = { x: from + 7, y: viewport.getLaneY(rank) };
      if (viewport.laneHeight >= 13)
        drawText(context, text, position, {
          size: 11,
          align: "left",
          colorName: "deferral",
          isBold: true,
          hasOutline: true,
          maxWidth: to - from - 8,
        });
    });
  }

  /**
   * @param {Context2D} context
   * @param {import("./resources.js").Track} track
   * @param {number} y
   * @param {CanvasPattern | string} cooldownPattern
   */
  #drawTrack(context, track, y, cooldownPattern) {
    const { viewport, player } = this;
    const [top, height, lastEvent] = [y - viewport.trackHeight / 2 + 1, viewport.trackHeight - 2, viewport.lastEvent];
    context.fillStyle = getColor("surface");
    context.fillRect(0, top, viewport.width, height);
    for (
      let index = Math.max(0, findVisitIndex(track, viewport.firstEvent));
      track.visits[index]?.enter <= lastEvent;
    ) {
      const visit = track.visits[index];
      const lastKnownEvent = player.run.getLastKnownEvent(visit);
      const [left, right, reopenEventX] = [visit.enter, visit.leave, visit.reopen].map((event) =>
        viewport.getEventX(event === Infinity ? lastKnownEvent : event),
      );
      const reopenX =
        player.axis === "real" && visit.cooldownEnd
          ? viewport.clampX(viewport.timeToX(visit.cooldownEnd))
          : reopenEventX;
      if (reopenX - right >= 1) {
        context.fillStyle = cooldownPattern;
        context.fillRect(right, top, reopenX - right, height);
      }
      context.fillStyle = getColor(visit.instance.kind === "office" ? "office" : "house");
      if (visit.leave >= player.run.firstEvent)
        context.fillRect(left, top, Math.max(right - left - 1, MIN_BAR_WIDTH_PX), height);
      if (right - left > MIN_EVENT_WIDTH_PX) this.#labelVisit(context, visit, { left, right, y });
      index = Math.max(index + 1, findVisitIndex(track, viewport.findEventAt(left + 1)));
    }
  }

  /**
   * @param {Context2D} context
   * @param {import("./run.js").Visit} visit
   * @param {{left: number, right: number, y: number}} bar
   */
  #labelVisit(context, visit, { left, right, y }) {
    const { viewport, player } = this;
    context.strokeStyle = getColor("text");
    context.lineWidth = 2;
    if (visit === player.selectedVisit)
      context.strokeRect(left, y - viewport.trackHeight / 2 + 1, right - left, viewport.trackHeight - 2);
    const [from, to] = [Math.max(left, viewport.laneStartX), Math.min(right, viewport.width)];
    const [position, style] = [
      { x: (from + to) / 2, y: y + 0.5 },
      { size: 11, maxWidth: to - from - 2 },
    ];
    const ordinalLabel = visit.ordinal && visit.instance.kind !== "office" ? `#${visit.ordinal}` : "";
    if (!ordinalLabel || !drawText(context, `${ordinalLabel}: ${formatHolder(visit)}`, position, style))
      drawText(context, ordinalLabel || formatHolder(visit), position, style);
  }

  /**
   * Draws dots for message events and diamonds for facts, with Lamport clock labels where they fit.
   * @param {Context2D} context
   * @param {number} rank
   */
  #drawEvents(context, rank) {
    const { viewport, player } = this;
    const { run } = player;
    const rankEvents = run.eventsByRank[rank];
    const [startIndex, endIndex] = [Math.max(viewport.firstEvent, run.firstEvent - 1), viewport.lastEvent].map(
      (limit) => findPartitionPoint(rankEvents.length, (candidate) => rankEvents[candidate] <= limit),
    );
    if (endIndex - startIndex > viewport.width / MIN_EVENT_WIDTH_PX) return;
    const markers = new Path2D();
    let [nextMarkerX, nextLabelX] = [-Infinity, -Infinity];
    for (const event of rankEvents.slice(startIndex, endIndex)) {
      const { x, y } = viewport.getEventPoint(event);
      if (run.type[event] === EventType.state || player.isHidden(event) || x < nextMarkerX) continue;
      nextMarkerX = x + 3;
      if (run.getDescriptor(event).isDropped)
        drawText(context, "✕", { x, y }, { size: 16, colorName: "error", isBold: true, hasOutline: true });
      else if (run.type[event] > EventType.state) markers.addPath(new Path2D(`M${x + 4} ${y}l-4 4l-4 -4l4 -4z`));
      else markers.addPath(new Path2D(`M${x + 2.3} ${y}a2.3 2.3 0 1 0 0 0.01z`));
      const label = `${run.clock[event]}`;
      const halfWidth = label.length * 3.5 + 1;
      if (run.clock[event] < 0 || x - halfWidth < nextLabelX || viewport.laneHeight < MIN_HEIGHT_FOR_CLOCKS) continue;
      drawText(context, label, { x, y: y - 11.5 }, { size: 11, hasOutline: true });
      nextLabelX = x + halfWidth;
    }
    context.fillStyle = getColor("text");
    context.fill(markers);
  }

  /** Draws the number of each of the judge's steps above its event. @param {Context2D} context */
  #drawStepNumbers(context) {
    const { run } = this.player;
    /** The x coordinate of each rank's latest number. */
    const previousXByRank = new Map();
    for (const step of run.cause?.steps ?? []) {
      const event = findStepEvent(run, step);
      if (event < 0) continue;
      const point = this.viewport.getEventPoint(event);
      const x = Math.max(point.x, (previousXByRank.get(step.rank) ?? -Infinity) + 17);
      const y = this.viewport.getLaneY(step.rank) - 14;
      previousXByRank.set(step.rank, x);
      context.fillStyle = context.strokeStyle = getColor(step.isChoice ? "deferral" : "text");
      context.lineWidth = 1;
      context.stroke(new Path2D(`M${x} ${y}L${point.x} ${point.y}`));
      context.fill(new Path2D(`M${x + 8} ${y}a8 8 0 1 0 0 0.01z`));
      drawText(context, `${step.number}`, { x, y: y + 0.5 }, { size: 11, colorName: "panel", isBold: true });
    }
  }

  /**
   * Draws an ellipse around `event`, flat enough not to overlap its clock label.
   * @param {Context2D} context
   * @param {number} event
   * @param {string} colorName
   */
  #highlightEvent(context, event, colorName) {
    const { x, y } = this.viewport.getEventPoint(event);
    context.strokeStyle = getColor(colorName);
    context.lineWidth = colorName === "error" ? 3 : 1.5;
    context.beginPath();
    context.ellipse(x, y, colorName === "error" ? 11 : 7, 5.5, 0, 0, 2 * Math.PI);
    context.stroke();
  }
}
