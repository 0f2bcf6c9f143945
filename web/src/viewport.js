// The visible range of the space-time diagram, and conversions between times, ranks and canvas coordinates.

import { findLastIndexAtMost } from "./run.js";

/** @typedef {import("./palette.js").Point} Point */

/** The maximum visit count and step count of the initial range. */
const INITIAL_VISIT_COUNT = 40;
const INITIAL_STEP_COUNT = 75;
const PIXELS_PER_STEP = 16;
/** Events are fitted into at most this multiple of the current range. */
const MAX_FIT_FACTOR = 6;
const MAX_THREAD_SPACING = 20;
const LIVE_SPAN_NS = 8e9;
const MIN_SPAN = { real: 50, logical: 4 };

export class Viewport {
  /** The margins for the lane labels and the time axis. */
  left = 66;
  top = 18;
  width = 1;
  height = 1;
  scrollTop = 0;
  laneHeight = 1;
  trackHeight = 13;
  /** @type {import("./resources.js").Track[]} */
  tracks = [];
  /** Whether the tracks are few enough to be laid out above the rank lanes. */
  #areTracksFirst = true;

  /** @param {import("./player.js").Player} player */
  constructor(player) {
    this.player = player;
    /** The visible range, stored separately per axis. */
    this.ranges = { real: this.#computeInitialRange("real"), logical: this.#computeInitialRange("logical") };
    player.onRunLoaded(() => {
      const { tracks, namedTracks } = player.locations.resources;
      this.tracks = tracks;
      this.left = namedTracks.length > 0 ? 100 : 66;
    });
  }

  /** @param {import("./run.js").Axis} axis */
  #computeInitialRange(axis) {
    const { run } = this.player;
    const visits = run.primaryVisits.filter(({ leave }) => leave >= run.firstEvent);
    const lastEvent = Math.min(visits[INITIAL_VISIT_COUNT - 1]?.leave ?? Infinity, run.eventCount - 1);
    const [from, to] = [run.firstEvent, lastEvent].map((event) => run.axes[axis][event] ?? 0);
    const stepCount = Math.min(INITIAL_STEP_COUNT, innerWidth / PIXELS_PER_STEP);
    let span = Math.max(axis === "real" ? to - from : Math.min(to - from, stepCount), MIN_SPAN[axis]);
    // In `watch` and `play` modes, reserve space for future events.
    if (document.body.dataset.mode !== "replay") span = axis === "real" ? LIVE_SPAN_NS : Math.max(stepCount * 0.4, 16);
    return { from: from - span * 0.02, span: span * 1.06 };
  }

  get from() {
    return this.ranges[this.player.axis].from;
  }

  get span() {
    return this.ranges[this.player.axis].span;
  }

  /**
   * The x coordinate at which the lanes start. The context events before a part are an incomplete history, so they are
   * not drawn.
   */
  get laneStartX() {
    return this.player.run.firstEvent > 0 ? Math.max(this.left, this.timeToX(this.player.start) - 14) : this.left;
  }

  /** The last event before the visible range. */
  get firstEvent() {
    return this.findEventAt(this.left);
  }

  get lastEvent() {
    return this.findEventAt(this.width);
  }

  /**
   * Distributes `height` among the lanes. Returns the total content height, which exceeds `height` if scrolling is
   * needed.
   * @param {number} width
   * @param {number} height
   */
  resize(width, height) {
    [this.width, this.height] = [width, height];
    const thiefCount = this.player.run.overview.thiefCount;
    const [availableHeight, tracksHeight] = [height - this.top - 14, this.tracks.length * this.trackHeight];
    this.#areTracksFirst = tracksHeight < availableHeight * 0.45;
    // If the tracks come last, keep two visible to indicate that the content scrolls.
    const fittedLaneHeight =
      (availableHeight - (this.#areTracksFirst ? tracksHeight : 2 * this.trackHeight)) / thiefCount;
    this.laneHeight = fittedLaneHeight >= 6 ? Math.min(fittedLaneHeight, 72) : 13;
    return this.top + 14 + tracksHeight + thiefCount * this.laneHeight;
  }

  /**
   * Sets the visible range to `span` units starting at `from`, clamped so that it overlaps the run.
   * @param {number} from
   * @param {number} span
   */
  setRange(from, span) {
    const { start, end, axis } = this.player;
    this.ranges[axis] = { from: Math.min(Math.max(from, start - span * 0.5), end - span * 0.5), span };
    this.player.scheduleRedraw();
  }

  /**
   * @param {number} factor A value below 1 zooms in.
   * @param {number} x The fixed point of the zoom.
   */
  zoom(factor, x) {
    const { start, end, axis } = this.player;
    const span = Math.max(Math.min(this.span * factor, (end - start) * 1.2), MIN_SPAN[axis]);
    this.setRange(this.xToTime(x) - ((this.xToTime(x) - this.from) * span) / this.span, span);
  }

  reset() {
    this.ranges = { real: this.#computeInitialRange("real"), logical: this.#computeInitialRange("logical") };
  }

  fitRun() {
    const { start, end, axis } = this.player;
    const span = Math.max(end - start, MIN_SPAN[axis]);
    this.setRange(start - span * 0.02, span * 1.06);
  }

  /** Shows `events`, or as many of the last ones as stay legible. @param {number[]} events */
  fitEvents(events) {
    const duration = this.player.end - this.player.start;
    // The margin leaves room for the label of a last message that never arrives.
    if (duration <= this.span) return this.setRange(this.from, this.span * 1.15);
    const times = events.map((event) => this.player.eventTimes[event]);
    const [end, maxSpan] = [Math.max(...times), this.span * MAX_FIT_FACTOR];
    const start = Math.min(...times.filter((time) => end - time <= maxSpan));
    const span = Math.max((end - start) * 1.3, this.span * 0.7);
    this.setRange((start + end) / 2 - span * 0.46, span);
  }

  /** @param {number} time */
  timeToX(time) {
    return this.left + ((time - this.from) / this.span) * (this.width - this.left);
  }

  /** @param {number} x */
  xToTime(x) {
    return this.from + ((x - this.left) / (this.width - this.left)) * this.span;
  }

  /**
   * Returns the x coordinate of `event`, clamped near the viewport for drawing bars. Infinity means the end of the run.
   * @param {number} event
   */
  getEventX(event) {
    if (event < 0) return -50;
    const margin = this.player.trailingTime > 0 || this.player.isLive ? 0 : 24;
    return this.clampX(
      event === Infinity ? this.timeToX(this.player.end) + margin : this.timeToX(this.player.eventTimes[event]),
    );
  }

  /** @param {number} x */
  clampX(x) {
    return Math.min(Math.max(x, -50), this.width + 50);
  }

  /** Returns the last event at or before `x`. @param {number} x */
  findEventAt(x) {
    return findLastIndexAtMost(this.player.eventTimes, this.xToTime(x));
  }

  /** @param {number} event */
  getEventPoint(event) {
    const { run, eventTimes } = this.player;
    return { x: this.timeToX(eventTimes[event]), y: this.getThreadY(run.rank[event], run.getDescriptor(event).thread) };
  }

  /**
   * A rank's main thread is on the centre line of its lane, and its other threads are below.
   * @param {number} rank
   * @param {number} thread
   */
  getThreadY(rank, thread) {
    if (thread === 0) return this.getLaneY(rank);
    const threads = this.player.run.threadsByRank[rank];
    const spacing = Math.min(MAX_THREAD_SPACING, (this.laneHeight * 0.45) / (threads.length - 1));
    return this.getLaneY(rank) + threads.indexOf(thread) * spacing;
  }

  /**
   * Clips a rightward arrow to the viewport plus a margin. Stroking a dashed line of a million pixels takes seconds.
   * @param {Point} from
   * @param {Point} to
   * @returns {[Point, Point]}
   */
  clipArrow(from, to) {
    const interpolate = (/** @type {number} */ x) => ({
      x,
      y: from.y + ((to.y - from.y) * (x - from.x)) / (to.x - from.x),
    });
    return [from.x < 0 ? interpolate(0) : from, to.x > this.width + 30 ? interpolate(this.width + 30) : to];
  }

  /** @param {number} index */
  getTrackY(index) {
    const lanesHeight = this.#areTracksFirst ? 0 : 12 + this.player.run.overview.thiefCount * this.laneHeight;
    return this.top + lanesHeight + (index + 0.5) * this.trackHeight - this.scrollTop;
  }

  /** @param {number} rank */
  getLaneY(rank) {
    const tracksHeight = this.#areTracksFirst ? this.tracks.length * this.trackHeight : 0;
    return this.top + tracksHeight + 8 + (rank + 0.5) * this.laneHeight - this.scrollTop;
  }

  /** Returns the track at `y`, or undefined. @param {number} y */
  findTrackAt(y) {
    return this.tracks.find((_, index) => y > this.top && Math.abs(this.getTrackY(index) - y) <= this.trackHeight / 2);
  }

  /** Returns the rank whose lane is at `y`, or undefined. @param {number} y */
  findRankAt(y) {
    const rank = Math.round((y - this.getLaneY(0)) / this.laneHeight);
    return y > this.top && rank >= 0 && rank < this.player.run.overview.thiefCount ? Math.abs(rank) : undefined;
  }

  /** @param {number} y */
  isRowVisible(y) {
    return y > 0 && y < this.height + this.laneHeight;
  }
}
