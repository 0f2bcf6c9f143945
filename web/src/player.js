// The shared UI state that every panel renders: the current run, the single time cursor and the user's selections.

import { LocationIndex } from "./location_index.js";
import { createMessageStyle } from "./palette.js";
import { EventType, findLastIndexAtMost } from "./run.js";
import { TokenIndex } from "./tokens.js";

/** @typedef {import("./run.js").Run} Run */

/** Maps `speedLevel` to the sequence 1, 2, 5, 10, 20… @param {number} speedLevel */
const getSpeedAtLevel = (speedLevel) => [1, 2, 5][((speedLevel % 3) + 3) % 3] * 10 ** Math.floor(speedLevel / 3);

export class Player {
  /** @type {(() => void)[]} */
  #drawCallbacks = [];
  /** @type {(() => void)[]} */
  #runListeners = [];
  #isDrawPending = false;
  #lastFrameTime = 0;
  /** @type {Map<string, import("./palette.js").MessageStyle>} Keyed by message kind. */
  messageStyles = new Map();
  /** @type {Set<string>} */
  hiddenKinds = new Set();
  isPlaying = false;
  /** Whether the cursor tracks an ongoing run. Any other cursor movement resets it. */
  isLive = false;
  /** @type {(() => void) | null} Returns the cursor to the live position. Null if the run cannot continue. */
  resumeLive = null;
  /** The time elapsed since the last event of an ongoing run, in nanoseconds. */
  trailingTime = 0;
  /** @type {((from: number, to: number, kind: string) => void) | null} The click handler for an in-flight message. */
  onMessageClick = null;
  /** @type {Int32Array | null} The causal past of the selected event, or null if none is selected. */
  causalPast = null;
  /** @type {import("./run.js").Visit | null} */
  selectedVisit = null;
  selectedRank = 0;
  followsEvents = true;
  /** Incremented on each cursor movement, so that the diagram can scroll to the cursor. */
  cursorVersion = 0;

  /** @type {number[]} The events that the diagram should fit into its next drawing. */
  eventsToShow = [];

  /** @param {Run} run */
  constructor(run) {
    this.run = run;
    this.locations = new LocationIndex(run);
    this.tokens = new TokenIndex(run);
    /**
     * Short runs and runs with a violation default to logical time, which shows message order.
     * @type {import("./run.js").Axis}
     */
    this.axis = run.findings.violations.length > 0 || run.eventCount < 500 ? "logical" : "real";
    /** The index of the last event at or before `time`. */
    this.cursor = run.firstEvent - 1;
    /** The cursor's coordinate on the current axis. */
    this.time = this.start;
    // The initial real-time speed is about three robberies per second, or 1× if that is within two speed levels.
    const { real } = run.axes;
    const durationSeconds = ((real[run.eventCount - 1] ?? 0) - (real[run.firstEvent] ?? 0)) / 1e9;
    const speedLevel = Math.round(
      3 * Math.log10(Math.max(durationSeconds / Math.max(5, run.primaryVisits.length / 3), 1e-7)),
    );
    this.speedLevels = {
      real: Math.abs(speedLevel) <= 2 || document.body.dataset.mode === "watch" ? 0 : speedLevel,
      logical: 2,
    };
    this.#assignMessageStyles();
  }

  /** Replaces the run with a later version and moves the cursor to its end. @param {Run} run */
  loadRun(run) {
    this.run = run;
    this.locations = new LocationIndex(run);
    this.tokens = new TokenIndex(run);
    this.selectedRank = Math.min(this.selectedRank, run.overview.thiefCount - 1);
    this.trailingTime = 0;
    this.#assignMessageStyles();
    for (const listener of this.#runListeners) listener();
    this.moveCursorTo(Infinity);
  }

  /** Forgets the message kinds, before another run is loaded. */
  resetMessageKinds() {
    this.messageStyles.clear();
    this.hiddenKinds.clear();
  }

  /** Each event's coordinate on the current axis. */
  get eventTimes() {
    return this.run.axes[this.axis];
  }

  get start() {
    return this.eventTimes[this.run.firstEvent] ?? 0;
  }

  get end() {
    return (this.eventTimes[this.run.eventCount - 1] ?? 0) + (this.axis === "real" ? this.trailingTime : 0);
  }

  /** A multiple of real time on the real axis, or steps per second on the logical axis. */
  get speed() {
    return getSpeedAtLevel(this.speedLevels[this.axis]);
  }

  /** Axis units per second. */
  get rate() {
    return this.speed * (this.axis === "real" ? 1e9 : 1);
  }

  /** Calls `listener` immediately, and again after each `loadRun`. @param {() => void} listener */
  onRunLoaded(listener) {
    this.#runListeners.push(listener);
    listener();
  }

  /** @param {() => void} draw */
  addPanel(draw) {
    this.#drawCallbacks.push(draw);
    this.scheduleRedraw();
  }

  scheduleRedraw() {
    if (this.#isDrawPending) return;
    this.#isDrawPending = true;
    requestAnimationFrame((now) => {
      this.#isDrawPending = false;
      if (this.isPlaying) this.#advancePlayback(Math.min(now - this.#lastFrameTime, 100) / 1000);
      this.#lastFrameTime = now;
      for (const draw of this.#drawCallbacks) draw();
    });
  }

  /** @param {number} time */
  moveCursorTo(time) {
    this.time = Math.min(Math.max(time, this.start), this.end);
    this.causalPast = this.selectedVisit = null;
    this.#setCursor(time <= this.start ? this.run.firstEvent - 1 : findLastIndexAtMost(this.eventTimes, this.time));
    this.cursorVersion++;
    this.scheduleRedraw();
  }

  /** Moves the cursor to `time` on user input, which stops live tracking. @param {number} time */
  seek(time) {
    this.isLive = false;
    this.isPlaying &&= time < this.end;
    this.moveCursorTo(time);
  }

  /** @param {number} event */
  selectEvent(event) {
    this.isPlaying = false;
    this.seek(this.eventTimes[event]);
    this.#setCursor(event);
    this.causalPast = this.run.computeCausalPast(event);
  }

  /** @param {import("./run.js").Visit} visit */
  selectVisit(visit) {
    if (visit.enter >= this.run.firstEvent) this.selectEvent(visit.enter);
    else this.seek(this.start);
    this.selectedVisit = visit;
  }

  /**
   * Selects the next or previous event that is not filtered out.
   * @param {1 | -1} direction
   * @param {boolean} factsOnly
   */
  step(direction, factsOnly = false) {
    const { firstEvent, eventCount, type } = this.run;
    let event = this.cursor + direction;
    const isSkipped = () => this.isHidden(event) || (factsOnly && type[event] <= EventType.state);
    while (event >= firstEvent && event < eventCount && isSkipped()) event += direction;
    this.isPlaying = this.isLive = false;
    if (event < firstEvent) this.seek(this.start);
    else if (event < eventCount) this.selectEvent(event);
    this.scheduleRedraw();
  }

  togglePlay() {
    const isAtEnd = this.time >= this.end;
    if (this.isLive || this.isPlaying) {
      this.isLive = this.isPlaying = false;
    } else {
      if (isAtEnd && !this.resumeLive) this.seek(this.start);
      this.isPlaying = true;
      this.#lastFrameTime = performance.now() - 16;
    }
    this.scheduleRedraw();
  }

  /** @param {1 | -1} direction */
  changeSpeed(direction) {
    this.speedLevels[this.axis] = Math.min(Math.max(this.speedLevels[this.axis] + direction, -21), 21);
    this.scheduleRedraw();
  }

  /** @param {import("./run.js").Axis} axis */
  setAxis(axis) {
    this.axis = axis;
    this.time = Math.max(this.eventTimes[this.cursor] ?? 0, this.start);
    this.scheduleRedraw();
  }

  /** @param {number} rank */
  selectRank(rank) {
    this.selectedRank = (rank + this.run.overview.thiefCount) % this.run.overview.thiefCount;
    this.setFollowEvents(false);
  }

  /** @param {boolean} isEnabled */
  setFollowEvents(isEnabled) {
    this.followsEvents = isEnabled;
    this.#setCursor(this.cursor);
    this.scheduleRedraw();
  }

  /** @param {number} event */
  isHidden(event) {
    return (
      this.hiddenKinds.size > 0 &&
      this.run.type[event] <= EventType.recv &&
      this.hiddenKinds.has(this.run.getEventName(event))
    );
  }

  /** @param {number} event */
  #setCursor(event) {
    this.cursor = event;
    if (this.followsEvents && event >= this.run.firstEvent) this.selectedRank = this.run.rank[event];
  }

  /** @param {number} seconds */
  #advancePlayback(seconds) {
    this.seek(this.time + Math.max(seconds, 0.001) * this.rate);
    if (!this.isPlaying) this.resumeLive?.();
  }

  /** Assigns a style to each new message kind. Assigned styles never change within a run. */
  #assignMessageStyles() {
    const { kinds, names, overview } = this.run;
    for (const name of [...kinds].map((kind) => names[kind]).filter((name) => !this.messageStyles.has(name))) {
      // Indexing by `overview.messageKinds` gives a kind the same style in every run of a protocol.
      const kindIndex = overview.messageKinds.indexOf(name);
      this.messageStyles.set(
        name,
        createMessageStyle(kindIndex >= 0 ? kindIndex : overview.messageKinds.length + this.messageStyles.size),
      );
    }
  }
}
