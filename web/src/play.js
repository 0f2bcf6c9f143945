// Play mode: sends the user's moves to the server, which has the one game that every tab follows.

import { requestUntilAnswered, sleep } from "./connection.js";
import { createElement, getElement, getTypedElement } from "./dom.js";
import { renderMovePanel } from "./move_panel.js";
import { createPanels } from "./panels.js";
import { Run } from "./run.js";
import { savePage, saveScript } from "./saved_game.js";
import { renderVerdict } from "./verdict.js";

/**
 * @typedef {import("./move_panel.js").MovePanelData} MovePanelData
 * @typedef {[import("./run.js").PageData, MovePanelData]} Frame
 * @typedef {"step" | "undo" | "redo" | {move: string} | {goTo: number} | {runUntil: number} |
 *   {hold: [number, number, boolean]} | {freeze: [number, boolean]}} Command Mirrors `Command` of game.rs.
 * @typedef {{text: string, counterexample: string[]}} Advice
 */

/** The delay between moves during autoplay. */
const AUTOPLAY_INTERVAL_MS = 250;
/** The delay between requests for the moves of other tabs. */
const POLL_INTERVAL_MS = 250;
/** @type {Advice} */
const NO_ADVICE = { text: "", counterexample: [] };
/** @type {Advice} */
const PENDING_ADVICE = { text: "The checker is searching…", counterexample: [] };

class Game {
  /** @type {Promise<unknown>} Serializes the requests that return a frame. */
  #requestQueue = Promise.resolve();
  /** The number of frames that another tab has caused. */
  #externalChangeCount = 0;
  /** @type {symbol | null} Identifies the running autoplay loop, so that a stopped loop cannot resume. */
  #autoplayId = null;
  /** The model checker's last response, while it is valid. */
  #advice = NO_ADVICE;

  /** @param {Frame} frame */
  constructor([data, moveData]) {
    this.data = data;
    this.moveData = moveData;
    this.player = createPanels(new Run(data, true), this.#createCommands());
    this.player.setAxis("logical");
    this.player.onMessageClick = (from, to, kind) => this.#deliverMessage(from, to, kind);
    this.player.addPanel(() => getElement("move-panel").classList.toggle("past", this.#showsPast));
    this.#bindControls();
    this.#render();
  }

  /** Whether the cursor is before the last event, so that the enabled moves do not belong to what is drawn. */
  get #showsPast() {
    return this.player.cursor < this.player.run.eventCount - 1;
  }

  #bindControls() {
    const [from, to] = ["hold-from", "hold-to"].map((id) => getTypedElement(id, HTMLSelectElement));
    for (const select of [from, to]) select.append(...this.moveData.thieves.map((_, rank) => new Option(`${rank}`)));
    to.selectedIndex = 1;
    const actionsById = {
      hold: () => this.#sendCommand({ hold: [from.selectedIndex, to.selectedIndex, true] }),
      resume: () => this.player.seek(Infinity),
      "save-script": () => saveScript(this.moveData),
      "save-page": () => savePage(this.data, this.moveData),
    };
    for (const [id, action] of Object.entries(actionsById)) getElement(id).addEventListener("click", action);
    getElement("run-until").addEventListener("submit", (submitEvent) => {
      submitEvent.preventDefault();
      const input = getTypedElement("target-move", HTMLInputElement);
      this.#seek({ runUntil: Number(input.value) });
      input.blur();
    });
  }

  /** @returns {import("./controls.js").Command[]} */
  #createCommands() {
    const [undo, redo] = [() => this.#seek("undo"), () => this.#seek("redo")];
    return [
      {
        description: "Let the rest run, or stop it",
        keys: [" "],
        buttonId: "autoplay",
        action: () => this.#toggleAutoplay(),
      },
      {
        description: "One move: the hint's, or else the usual one",
        keys: ["n"],
        buttonId: "next-move",
        action: () => this.#sendCommand(() => this.#getNextCommand()),
      },
      { description: "Undo", keys: ["u", "z"], buttonId: "undo", action: undo },
      { description: "Redo", keys: ["r", "y"], buttonId: "redo", action: redo },
      { description: "Back one move", keys: ["ArrowLeft", "PageUp"], buttonId: "back", action: undo },
      { description: "Forward one undone move", keys: ["ArrowRight", "PageDown"], buttonId: "forward", action: redo },
      { description: "Undo all", keys: ["Home"], buttonId: "restart", action: () => this.#seek({ goTo: 0 }) },
      { description: "Redo all", keys: ["End"], action: () => this.#seek({ goTo: Number.MAX_SAFE_INTEGER }) },
      {
        description: "Run until a move",
        keys: ["g"],
        action: () => getTypedElement("target-move", HTMLInputElement).select(),
      },
      {
        description: "Can it still break from here?",
        keys: ["c"],
        buttonId: "request-advice",
        action: () => this.#requestAdvice(),
      },
    ];
  }

  /** @returns {Command} */
  #getNextCommand() {
    return this.#advice.counterexample.length > 0 ? { move: this.#advice.counterexample[0] } : "step";
  }

  /** @param {Command} command */
  #seek(command) {
    this.#autoplayId = null;
    this.#sendCommand(command);
  }

  /**
   * @param {number} from
   * @param {number} to
   * @param {string} kind
   */
  #deliverMessage(from, to, kind) {
    const options = this.moveData.channels.find((channel) => channel.from === from && channel.to === to)?.options ?? [];
    const { moves } = options.find((option) => option.kind === kind && option.moves.length > 0) ?? { moves: [] };
    if (moves.length > 0 && !this.#showsPast)
      this.#sendCommand({ move: moves[Math.floor(Math.random() * moves.length)] });
  }

  /**
   * Calls `callback` after all earlier requests have completed.
   * @template T
   * @param {() => Promise<T>} callback
   */
  #enqueueRequest(callback) {
    const result = this.#requestQueue.then(callback);
    this.#requestQueue = result;
    return result;
  }

  /**
   * Resolves to whether `command` succeeded.
   * @param {Command | (() => Command)} command A function is evaluated after all earlier commands have completed.
   * @param {number} seenChangeCount The value of `#externalChangeCount` for the state in which the user chose it.
   */
  #sendCommand(command, seenChangeCount = this.#externalChangeCount) {
    return this.#enqueueRequest(async () => {
      const body = {
        command: typeof command === "function" ? command() : command,
        id: crypto.getRandomValues(new Uint32Array(2)).join(" "),
        version: seenChangeCount === this.#externalChangeCount ? this.moveData.version : -1,
      };
      const { status, text } = await requestUntilAnswered("command", { body });
      getElement("status").textContent = status === 200 ? "" : text;
      if (status === 200) this.#loadFrame(JSON.parse(text));
      return status === 200;
    });
  }

  async followOtherTabs() {
    for (;;) {
      await sleep(POLL_INTERVAL_MS);
      await this.#enqueueRequest(async () => {
        const { status, text } = await requestUntilAnswered(`frame/${this.moveData.version}`);
        if (status !== 200) return;
        this.#externalChangeCount++;
        this.#autoplayId = null;
        this.#loadFrame(JSON.parse(text));
      });
    }
  }

  /** @param {Frame} frame */
  #loadFrame([data, moveData]) {
    if (moveData.script !== this.moveData.script) {
      // The hint stays valid only if its first move was made.
      const [hintedMove, ...remainingMoves] = this.#advice.counterexample;
      const isHintFollowed = moveData.script === `${this.moveData.script}${hintedMove}\n` && remainingMoves.length > 0;
      this.#advice = isHintFollowed
        ? { text: `${remainingMoves.length} more to go.`, counterexample: remainingMoves }
        : NO_ADVICE;
    }
    this.data = data;
    this.moveData = moveData;
    this.#render();
  }

  async #toggleAutoplay() {
    const id = Symbol();
    this.#autoplayId = this.#autoplayId ? null : id;
    this.#renderControls();
    // An earlier click may still enable or disable a move.
    await this.#requestQueue;
    while (this.#autoplayId === id && this.moveData.canStep) {
      const violationCount = this.data.findings.violations.length;
      if (!(await this.#sendCommand("step"))) break;
      if (this.moveData.hasNewViolation || this.data.findings.violations.length > violationCount) break;
      await sleep(AUTOPLAY_INTERVAL_MS);
    }
    if (this.#autoplayId === id) this.#autoplayId = null;
    this.#renderControls();
  }

  async #requestAdvice() {
    this.#autoplayId = null;
    await this.#requestQueue;
    if (this.#advice === PENDING_ADVICE) return;
    const { script } = this.moveData;
    this.#advice = PENDING_ADVICE;
    this.#renderControls();
    const { status, text } = await requestUntilAnswered("check", { body: null, hasTimeout: false });
    if (script === this.moveData.script) this.#advice = status === 200 ? JSON.parse(text) : { ...NO_ADVICE, text };
    this.#renderControls();
  }

  #render() {
    const run = new Run(this.data, true);
    // A finished thief consumes a message without recording a receive, so filter by the server's channels.
    const nonEmptyChannels = new Set(
      this.moveData.channels.filter(({ options }) => options.length > 0).map(({ from, to }) => `${from} ${to}`),
    );
    run.undelivered = run.undelivered.filter(
      ({ send, to, lossEvent }) => lossEvent < Infinity || nonEmptyChannels.has(`${run.rank[send]} ${to}`),
    );
    this.player.loadRun(run);
    renderVerdict(run.findings, this.player, !this.moveData.isTerminal);
    this.#renderControls();
  }

  #renderControls() {
    const { appliedMoveCount, totalMoveCount, canStep } = this.moveData;
    const { text, counterexample } = this.#advice;
    const enabledById = {
      undo: appliedMoveCount > 0,
      restart: appliedMoveCount > 0,
      redo: appliedMoveCount < totalMoveCount,
      autoplay: canStep,
      "next-move": canStep || counterexample.length > 0,
    };
    // `disabled` would lose a click that a pending command is about to enable.
    for (const [id, isEnabled] of Object.entries(enabledById))
      getElement(id).classList.toggle("unavailable", !isEnabled);
    getElement("autoplay").textContent = this.#autoplayId ? "Stop" : "Let the rest run";
    getElement("move-counter").textContent =
      `move ${appliedMoveCount}${totalMoveCount > appliedMoveCount ? ` of ${totalMoveCount}` : ""}`;
    getElement("advice").replaceChildren(
      ...(text ? [text] : []),
      ...(counterexample.length > 0 ? [" Next: ", createElement("code", "", counterexample[0])] : []),
    );
    const seenChangeCount = this.#externalChangeCount;
    renderMovePanel(this.moveData, counterexample[0], (command) => this.#sendCommand(command, seenChangeCount));
  }
}

export async function startPlayMode() {
  const { status, text } = await requestUntilAnswered("frame/-1");
  if (status === 200) new Game(JSON.parse(text)).followOtherTabs();
  else getElement("status").textContent = text;
}
