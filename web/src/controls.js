// Binds the buttons, the keyboard shortcuts and the scrubber.

import { createDefinitions, getElement, getTypedElement, updateChildren } from "./dom.js";
import { formatTime } from "./format.js";
import { clearColorCache } from "./palette.js";

/**
 * @typedef {import("./player.js").Player} Player
 * @typedef {{description: string, keys: string[], buttonId?: string, action: (hasShift: boolean) => void}} Command
 */

/** @type {Record<string, string>} */
const KEY_NAMES = { " ": "Space", ArrowRight: "→", ArrowLeft: "←", ArrowUp: "↑", ArrowDown: "↓" };
const TEXT_INPUT_SELECTOR = "input[type=text]";

/**
 * @param {Player} player
 * @param {import("./diagram.js").Diagram} diagram
 * @returns {Command[]}
 */
function createDefaultCommands(player, diagram) {
  const createDialogOpener = (/** @type {string} */ id) => () => {
    getTypedElement(id, HTMLDialogElement).showModal();
    // `showModal` focuses the Close button, and the keys scroll the dialog only if the dialog itself has the focus.
    getElement(id).focus();
  };
  const switchAxis = () => player.setAxis(player.axis === "real" ? "logical" : "real");
  return [
    { description: "Play or pause", keys: [" "], buttonId: "play", action: () => player.togglePlay() },
    {
      description: "Next event; with Shift, next fact",
      keys: ["ArrowRight", "PageDown"],
      buttonId: "forward",
      action: (hasShift) => player.step(1, hasShift),
    },
    {
      description: "Previous event; with Shift, previous fact",
      keys: ["ArrowLeft", "PageUp"],
      buttonId: "back",
      action: (hasShift) => player.step(-1, hasShift),
    },
    { description: "The start", keys: ["Home"], action: () => player.seek(-Infinity) },
    { description: "The end", keys: ["End"], action: () => player.seek(Infinity) },
    { description: "Slower", keys: ["["], buttonId: "slower", action: () => player.changeSpeed(-1) },
    { description: "Faster", keys: ["]"], buttonId: "faster", action: () => player.changeSpeed(1) },
    { description: "Previous thief", keys: ["ArrowUp"], action: () => player.selectRank(player.selectedRank - 1) },
    { description: "Next thief", keys: ["ArrowDown"], action: () => player.selectRank(player.selectedRank + 1) },
    {
      description: "Show the thief of each event",
      keys: ["f"],
      action: () => player.setFollowEvents(!player.followsEvents),
    },
    {
      description: "Go to a robbery, a time or a line",
      keys: ["g"],
      action: () => getTypedElement("goto-input", HTMLInputElement).select(),
    },
    { description: "Zoom in", keys: ["+", "="], buttonId: "zoom-in", action: () => diagram.zoom(0.5) },
    { description: "Zoom out", keys: ["-"], buttonId: "zoom-out", action: () => diagram.zoom(2) },
    { description: "The whole run", keys: ["0"], buttonId: "fit", action: () => diagram.viewport.fitRun() },
    { description: "Real or logical time", keys: ["l"], action: switchAxis },
    {
      description: "Enlarge the diagram",
      keys: ["d"],
      buttonId: "enlarge",
      action: () => document.body.classList.toggle("enlarged"),
    },
    { description: "Light or dark", keys: ["t"], buttonId: "theme", action: () => switchTheme(player) },
    { description: "The summary", keys: ["s"], buttonId: "verdict", action: createDialogOpener("summary") },
    { description: "These keys", keys: ["?"], buttonId: "show-keys", action: createDialogOpener("keys") },
  ];
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/** @param {Player} player */
function switchTheme(player) {
  const { style } = document.documentElement;
  style.colorScheme = (style.colorScheme ? style.colorScheme === "dark" : prefersDark.matches) ? "light" : "dark";
  repaintCanvases(player);
}

/** @param {Player} player */
function repaintCanvases(player) {
  clearColorCache();
  player.scheduleRedraw();
}

/**
 * @param {Player} player
 * @param {import("./diagram.js").Diagram} diagram
 * @param {Command[]} modeCommands Mode-specific commands, which override default commands with the same key.
 */
export function addControls(player, diagram, modeCommands) {
  const isKeyUnbound = (/** @type {Command} */ { keys }) => !modeCommands.some((other) => other.keys.includes(keys[0]));
  const commands = [...modeCommands, ...createDefaultCommands(player, diagram).filter(isKeyUnbound)];
  for (const { description, keys, buttonId, action } of commands) {
    if (buttonId) getElement(buttonId).addEventListener("click", (clickEvent) => action(clickEvent.shiftKey));
    getElement("key-list").append(
      ...createDefinitions([[keys.map((key) => KEY_NAMES[key] ?? key).join("  or  "), description]]),
    );
  }
  // Blur a control after use, so that Space and the arrow keys still trigger the page's shortcuts.
  const blurActiveControl = () => {
    const focused = document.activeElement;
    if (focused instanceof HTMLElement && !focused.matches(`${TEXT_INPUT_SELECTOR}, dialog *`)) focused.blur();
  };
  addEventListener(
    "click",
    ({ detail, target }) => detail > 0 && !(target instanceof HTMLSelectElement) && blurActiveControl(),
  );
  addEventListener("change", ({ target }) => target instanceof HTMLSelectElement && blurActiveControl());
  addEventListener("close", blurActiveControl, { capture: true });
  addEventListener("keydown", (keyEvent) => {
    const key = keyEvent.key.length === 1 ? keyEvent.key.toLowerCase() : keyEvent.key;
    const command = commands.find(({ keys }) => keys.includes(key));
    if (!command || isNeededByControl(keyEvent) || isBrowserShortcut(keyEvent)) return;
    if (document.querySelector("dialog[open]")) return;
    keyEvent.preventDefault();
    const { target } = keyEvent;
    if (target instanceof HTMLElement && (key === " " || target.matches("select, input"))) target.blur();
    command.action(keyEvent.shiftKey);
  });
  getElement("axis-real").addEventListener("click", () => player.setAxis("real"));
  getElement("axis-logical").addEventListener("click", () => player.setAxis("logical"));
  const scrubber = getTypedElement("scrubber", HTMLInputElement);
  scrubber.addEventListener("input", () =>
    player.seek(player.start + scrubber.valueAsNumber * (player.end - player.start)),
  );
  prefersDark.addEventListener("change", () => repaintCanvases(player));
  player.addPanel(() => renderControls(player, scrubber));
}

/** Whether the focused control has no other key for its function. Enter activates a button. @param {KeyboardEvent} event */
function isNeededByControl({ target, key }) {
  if (!(target instanceof HTMLInputElement)) return false;
  if (!target.matches(TEXT_INPUT_SELECTOR)) return target.type === "checkbox" && key === " ";
  // No query begins with another key.
  return target.value === "" ? /^[\p{L}\d]$/u.test(key) : !/^(Page|Arrow)(Up|Down)$/.test(key);
}

/** Many keyboards type brackets with AltGr, which Windows reports as Ctrl and Alt, or with Option. @param {KeyboardEvent} event */
function isBrowserShortcut({ key, ctrlKey, altKey, metaKey }) {
  const isTypedSymbol = altKey && /^[[\]?+=-]$/.test(key);
  const isUndoOrRedo = /^[zy]$/i.test(key);
  return (ctrlKey || altKey || metaKey) && !isTypedSymbol && !isUndoOrRedo;
}

/**
 * @param {Player} player
 * @param {HTMLInputElement} scrubber
 */
function renderControls({ axis, time, start, end, speed, isPlaying, isLive }, scrubber) {
  scrubber.valueAsNumber = (time - start) / (end - start) || 0;
  const playLabel = isPlaying || isLive ? "Pause" : "Play";
  updateChildren(getElement("play"), playLabel, () => [playLabel]);
  getElement("live").setAttribute("aria-pressed", `${isLive}`);
  getElement("time").textContent = formatTime(
    axis,
    time,
    axis === "real" ? Math.max(isLive ? 1e8 : 1, (end - start) / 5000) : 1,
  );
  getElement("speed").textContent = `${Number(speed.toPrecision(1))}${axis === "real" ? "×" : " steps/s"}`;
  getElement("axis-real").setAttribute("aria-pressed", `${axis === "real"}`);
  getElement("axis-logical").setAttribute("aria-pressed", `${axis === "logical"}`);
}
