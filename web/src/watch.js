// Watch mode: polls the server for a run that is being recorded. While playback is paused, the loaded run is not
// replaced.

import { isConnected, requestUntilAnswered, sleep } from "./connection.js";
import { getElement } from "./dom.js";
import { formatTime } from "./format.js";
import { createPanels } from "./panels.js";
import { Run } from "./run.js";
import { clearVerdict, renderVerdict } from "./verdict.js";

/**
 * @typedef {object} Frame Mirrors the JSON that the server sends at `api/frame`.
 * @property {import("./run.js").PageData | null} run
 * @property {number} replacedRunCount
 * @property {string | null} error
 * @property {boolean} hasEnded
 * @property {boolean} isAuditDeferred
 * @property {number} idleMs
 * @property {number} idleTimeoutMs After this long without a write, the run is rendered as killed.
 */

/** The delay between frame requests, for a normal run and for a high-rate run. */
const POLL_INTERVAL_MS = 200;
const HIGH_RATE_POLL_INTERVAL_MS = 400;
/** The cursor lags the run by this much, so that each event is loaded before the cursor reaches it. */
const CURSOR_LAG_MS = 220;
const REDRAW_INTERVAL_MS = 40;
/** @type {Frame} */
const EMPTY_FRAME = {
  run: null,
  replacedRunCount: -1,
  error: null,
  hasEnded: false,
  isAuditDeferred: false,
  idleMs: 0,
  idleTimeoutMs: 0,
};

class Watcher {
  /** @type {import("./player.js").Player | null} */
  #player = null;
  /** @type {Frame | null} */
  #frame = null;
  /** The data that the player has loaded, and whether it was loaded as an ongoing run. */
  #loaded = { data: /** @type {unknown} */ (null), isOngoing: false };
  /** The times of the last trace write and of the run's start, on the `performance.now()` clock. */
  #lastWriteTime = 0;
  #runStartTime = Infinity;
  #lastResponseTime = 0;

  async pollFrames() {
    for (let version = -1; ; ) {
      const requestTime = performance.now();
      const { status, text } = await requestUntilAnswered(`frame/${version}`);
      this.#lastResponseTime = performance.now();
      if (status === 200) {
        const [newVersion, frame] = JSON.parse(text);
        version = newVersion;
        this.#storeFrame(frame);
      } else if (status !== 204) {
        version = -1;
        this.#storeFrame({ ...EMPTY_FRAME, error: text });
      }
      this.#render();
      await sleep(requestTime + this.#pollIntervalMs - performance.now());
    }
  }

  /** Advances the cursor to the current wall-clock time minus CURSOR_LAG_MS. */
  advanceCursor() {
    const player = this.#player;
    if (!player?.isLive || !this.#loaded.isOngoing || player.axis !== "real" || player.run.isHighRate) return;
    if (!isConnected()) return;
    const lastEventTime = player.run.axes.real.at(-1) ?? 0;
    const time = (performance.now() - this.#runStartTime - CURSOR_LAG_MS) * 1e6;
    player.trailingTime = Math.max(0, time - lastEventTime);
    player.moveCursorTo(Math.max(time, player.start + 1));
  }

  /** A high-rate run is polled less often, to leave it CPU time. */
  get #pollIntervalMs() {
    return this.#player?.run.isHighRate ? HIGH_RATE_POLL_INTERVAL_MS : POLL_INTERVAL_MS;
  }

  /** Without a response, nothing is known about later writes. */
  get #idleMs() {
    return this.#lastResponseTime - this.#lastWriteTime;
  }

  /** @param {Frame} frame */
  #storeFrame(frame) {
    // The trace was replaced, so resume: a paused view would show a different run than the verdict.
    if (this.#player && frame.replacedRunCount !== this.#frame?.replacedRunCount) {
      this.#player.isLive = true;
      this.#player.resetMessageKinds();
    }
    this.#frame = frame;
    this.#lastWriteTime = performance.now() - frame.idleMs;
    const durationMs = (frame.run?.events.timeDelta.reduce((sum, timeDelta) => sum + timeDelta, 0) ?? 0) / 1e6;
    const latestStartTime = this.#lastWriteTime - durationMs;
    // Each frame gives an upper bound on the start time. A bound more than 1 s later indicates a new run or a slow
    // clock.
    this.#runStartTime =
      latestStartTime > this.#runStartTime + 1000 ? latestStartTime : Math.min(this.#runStartTime, latestStartTime);
  }

  #render() {
    const frame = this.#frame;
    getElement("status").textContent = this.#formatStatus();
    getElement("status").classList.toggle("broken", !!frame?.error);
    if (!frame?.run) {
      // Hide the panels: the displayed run was deleted, or its trace is invalid.
      document.body.classList.add("empty");
      clearVerdict(frame?.error ? "? Unreadable" : "No run yet", this.#formatStatus());
      return;
    }
    document.body.classList.remove("empty");
    const isOngoing = !frame.hasEnded && this.#idleMs < frame.idleTimeoutMs;
    const player = this.#player ?? this.#createPlayer(frame.run);
    const hasChanged = this.#loaded.data !== frame.run || this.#loaded.isOngoing !== isOngoing;
    if (player.isLive && hasChanged) {
      this.#loaded = { data: frame.run, isOngoing };
      player.loadRun(new Run(frame.run, isOngoing));
      this.advanceCursor();
    }
    // After the final frame has been loaded, the page behaves as a replay.
    const isReplay = frame.hasEnded && !frame.run.overview.isSample && !hasChanged;
    if (isReplay && player.isLive) player.togglePlay();
    player.resumeLive = isReplay ? null : () => this.#resumeLive();
    renderVerdict(frame.run.findings, player, isOngoing);
  }

  /** @param {import("./run.js").PageData} data */
  #createPlayer(data) {
    const liveCommand = {
      description: "Back to the live run",
      keys: ["End"],
      buttonId: "live",
      action: () => this.#resumeLive(),
    };
    this.#player = createPanels(new Run(data, true), [liveCommand]);
    this.#player.setAxis("real");
    this.#player.isLive = true;
    return this.#player;
  }

  #resumeLive() {
    if (!this.#player) return;
    this.#player.isPlaying = false;
    this.#player.isLive = true;
    this.#player.moveCursorTo(Infinity);
    this.#render();
  }

  #formatStatus() {
    const frame = this.#frame;
    if (frame?.error) return `The trace cannot be read: ${frame.error}`;
    if (!frame?.run) return "Waiting for the run to begin…";
    const { overview, findings } = frame.run;
    const isTimedOut = !frame.hasEnded && this.#idleMs >= frame.idleTimeoutMs;
    const auditedDuration = formatTime("real", findings.auditedUntil ?? 0, 1e8);
    const sentences = [
      frame.hasEnded && "The run has ended.",
      isTimedOut && `Nothing has been written for ${Math.floor(this.#idleMs / 1000)} s.`,
      !frame.hasEnded && !isTimedOut && (this.#player?.isLive === false ? "Paused, while the run goes on." : "Live."),
      overview.isSample && "Too fast to follow: this is a sample of the latest events, without what began before them.",
      overview.timeRange && "Only the latest events are kept here; gildia view has them all.",
      findings.auditedUntil !== null && `The verdict is of the first ${auditedDuration}.`,
      findings.auditedUntil !== null &&
        frame.isAuditDeferred &&
        "The run is too fast or too long to audit live: it gets its verdict when it ends.",
    ];
    return sentences.filter(Boolean).join(" ");
  }
}

export function startWatchMode() {
  const watcher = new Watcher();
  setInterval(() => watcher.advanceCursor(), REDRAW_INTERVAL_MS);
  watcher.pollFrames();
}
