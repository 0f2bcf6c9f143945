// Renders the move panel of `play`: one button per deliverable message and per timer that can expire.

import { createElement, getElement, updateChildren } from "./dom.js";

/**
 * @typedef {{label: string, kind?: string, moves: string[], lossMove?: string | null}} MoveOption `moves` has one move
 *   per random outcome, and is empty while the option is blocked.
 * @typedef {object} MovePanelData Mirrors the JSON that the server sends for the enabled moves.
 * @property {number} version Increases with every command of any tab.
 * @property {string} script The applied moves, as `play --script` reads them.
 * @property {number} appliedMoveCount
 * @property {number} totalMoveCount The move count, including undone moves.
 * @property {string | null} lastMove
 * @property {boolean} hasNewViolation
 * @property {boolean} isTerminal
 * @property {boolean} canStep
 * @property {{from: number, to: number, isHeld: boolean, options: MoveOption[]}[]} channels
 * @property {{waitReason: string | null, hasCrashed: boolean, isFrozen: boolean, options: MoveOption[],
 *   crashMove: string | null}[]} thieves
 *
 * @typedef {(command: import("./play.js").Command) => Promise<unknown>} SendCommand
 */

/** A longer option list is truncated, and ends with the count of hidden options. */
const MAX_OPTION_COUNT = 8;

/**
 * @param {MovePanelData} moveData
 * @param {string | undefined} hint The move to highlight.
 * @param {SendCommand} sendCommand
 */
export function renderMovePanel({ channels, thieves: thiefRows, isTerminal, version }, hint, sendCommand) {
  /** @type {(label: string, move: string | null | undefined) => HTMLElement | string} */
  const createFailureButton = (label, move) =>
    move ? createOptionElement({ label, moves: [move] }, hint, sendCommand) : "";
  /** @param {MoveOption[]} options */
  const createButtons = (options) => {
    const visibleOptions = options.filter(({ moves }, index) => index < MAX_OPTION_COUNT || moves.length > 0);
    const hiddenCount = options.length - visibleOptions.length;
    return createElement(
      "span",
      "options",
      ...visibleOptions.flatMap((option) => [
        createOptionElement(option, hint, sendCommand),
        createFailureButton("lose", option.lossMove),
      ]),
      hiddenCount > 0 ? `and ${hiddenCount} more` : "",
    );
  };
  updateChildren(getElement("channels"), [version, hint], () => {
    const rows = channels.map(({ from, to, isHeld, options }) => {
      const holdButton = createToggle("hold", `Hold ${from} → ${to}`, isHeld, () =>
        sendCommand({ hold: [from, to, !isHeld] }),
      );
      return createElement(
        "div",
        "move-row",
        createElement("b", "", `${from} → ${to}`),
        createButtons(options),
        holdButton,
      );
    });
    return rows.length > 0
      ? rows
      : [createElement("span", "muted", isTerminal ? "Nothing more can happen." : "No message is in flight.")];
  });
  updateChildren(getElement("timers"), [version, hint], () =>
    thiefRows.map(({ waitReason, hasCrashed, isFrozen, options, crashMove }, rank) => {
      const freezeButton = createToggle("freeze", `Freeze thief ${rank}`, isFrozen, () =>
        sendCommand({ freeze: [rank, !isFrozen] }),
      );
      const statusLabel = createElement(
        "span",
        "wait-reason",
        waitReason === null ? `has ${hasCrashed ? "crashed" : "finished"}` : `waits for ${waitReason}`,
      );
      return createElement(
        "div",
        "move-row",
        createElement("b", "", `thief ${rank}`),
        options.length > 0 ? createButtons(options) : statusLabel,
        createElement("span", "row-controls", createFailureButton("crash", crashMove), freezeButton),
      );
    }),
  );
  getElement("move-options").querySelector(".hinted")?.scrollIntoView({ block: "nearest" });
}

/**
 * @param {MoveOption} option
 * @param {string | undefined} hint
 * @param {SendCommand} sendCommand
 */
function createOptionElement({ label, moves }, hint, sendCommand) {
  /** @type {(text: string, move: string | undefined) => HTMLElement} */
  const createButton = (text, move) => {
    const button = createElement("button", move && move === hint ? "hinted" : "", text);
    Object.assign(button, { type: "button", disabled: !move, title: move ?? "It is behind another message" });
    button.addEventListener("click", async () => {
      // A second click before the response would deliver the next message of the same kind.
      if (!move || button.ariaBusy) return;
      button.ariaBusy = "true";
      await sendCommand({ move });
      button.ariaBusy = null;
    });
    return button;
  };
  if (moves.length <= 1) return createButton(label, moves[0]);
  // The user also chooses the outcome of the random draw.
  return createElement(
    "span",
    "random-choices",
    `${label}, and draw house`,
    ...moves.map((move) => createButton(move.split(" draws ")[1], move)),
  );
}

/**
 * @param {string} text
 * @param {string} ariaLabel
 * @param {boolean} isPressed
 * @param {() => void} onClick
 */
function createToggle(text, ariaLabel, isPressed, onClick) {
  const button = Object.assign(createElement("button", "toggle", text), {
    type: "button",
    ariaLabel: ariaLabel,
    ariaPressed: `${isPressed}`,
  });
  button.addEventListener("click", onClick);
  return button;
}
