// Renders the diagram's legend, whose checkboxes filter messages by kind.

import { createElement, getCanvasScale, getElement, resetCanvas, updateChildren } from "./dom.js";
import { drawArrows, getColor, PHASES } from "./palette.js";
import { EventType } from "./run.js";

const MAX_KIND_COUNT = 40;

/** @param {import("./player.js").Player} player */
export function addLegend(player) {
  player.onRunLoaded(() => renderPhaseLegend(player.run));
  player.addPanel(() => {
    const kinds = [...player.messageStyles].sort(([, a], [, b]) => a.order - b.order).slice(0, MAX_KIND_COUNT);
    const swatches = kinds.map(() => createElement("canvas", ""));
    const createLabels = () =>
      kinds.map(([kind], index) =>
        createElement("label", "", createFilterCheckbox(player, kind), swatches[index], kind.slice(0, 40)),
      );
    if (
      !updateChildren(
        getElement("kinds"),
        [
          kinds,
          player.hiddenKinds.size === 0,
          getColor("text"),
          getCanvasScale(),
          getElement("kinds").checkVisibility(),
        ],
        createLabels,
      )
    )
      return;
    for (const [index, [, messageStyle]] of kinds.entries()) {
      const { context, width, height } = resetCanvas(swatches[index]);
      context.lineWidth = 1.6;
      const [from, to] = [0, width].map((x) => ({ x, y: height / 2 }));
      drawArrows(context, messageStyle, [[from, to]], 4);
    }
  });
}

/** @param {import("./run.js").Run} run */
function renderPhaseLegend(run) {
  const { rest, queue, paired, office, awaitingHouse, house, outside, waiting, holding } = PHASES;
  const resourcePhases = run.type.includes(EventType.request) ? [outside, waiting, holding] : [outside, holding];
  const phases = run.overview.hasGuild ? [rest, queue, paired, office, awaitingHouse, house] : resourcePhases;
  /** @type {[string, string, string][]} The CSS class, colour name and label of each entry. */
  const entries = (document.body.dataset.mode === "play" ? [] : phases).map((phase) => [
    phase.isWorking ? "working" : "",
    phase.color,
    phase.label,
  ]);
  if (run.knowledge?.fields.some(({ meaning }) => meaning === "defers")) entries.push(["", "deferral", "defers"]);
  if (run.undelivered.length > 0 || document.body.dataset.mode !== "replay")
    entries.push(["undelivered", "text-muted", "not arrived"]);
  if (run.descriptors.some(({ isDelayed }) => isDelayed)) entries.push(["", "office", "late message"]);
  if (run.descriptors.some(({ isDropped }) => isDropped)) entries.push(["dropped", "error", "dropped"]);
  updateChildren(getElement("phases"), entries, () =>
    entries.map(([className, colorName, text]) => {
      const swatch = createElement("i", className);
      swatch.style.setProperty("--phase", `var(--${colorName})`);
      return createElement("span", "", swatch, text);
    }),
  );
}

/**
 * @param {import("./player.js").Player} player
 * @param {string} kind
 */
function createFilterCheckbox(player, kind) {
  const checkbox = Object.assign(createElement("input", ""), {
    type: "checkbox",
    checked: !player.hiddenKinds.has(kind),
  });
  checkbox.addEventListener("change", () => {
    if (checkbox.checked) player.hiddenKinds.delete(kind);
    else player.hiddenKinds.add(kind);
    player.scheduleRedraw();
  });
  return checkbox;
}
