// Colours and drawing primitives. No information is encoded by colour alone: working phases are thick bars, waiting
// phases are thin bars, and each message kind has its own dash pattern and arrowhead.

import { createElement } from "./dom.js";

/**
 * @typedef {{label: string, color: string, isWorking: boolean}} Phase
 * @typedef {{color: string, dashes: number[], head: "arrow" | "dot" | "square"}} StrokeStyle
 * @typedef {StrokeStyle & {order: number}} MessageStyle
 * @typedef {{x: number, y: number}} Point
 * @typedef {CanvasRenderingContext2D} Context2D
 */

const IDLE_PHASE = { label: "idle", color: "rest", isWorking: false };
/** @type {Record<import("./location_index.js").Location, Phase>} */
export const PHASES = {
  unknown: IDLE_PHASE,
  rest: IDLE_PHASE,
  queue: { label: "pairing", color: "pairing", isWorking: false },
  paired: { label: "awaits papers", color: "office", isWorking: false },
  office: { label: "paperwork", color: "office", isWorking: true },
  awaitingHouse: { label: "awaits robbery", color: "house", isWorking: false },
  house: { label: "robbery", color: "house", isWorking: true },
  retired: IDLE_PHASE,
  outside: { label: "outside", color: "rest", isWorking: false },
  waiting: { label: "waits", color: "pairing", isWorking: false },
  holding: { label: "inside", color: "house", isWorking: true },
};

/**
 * Returns the phase of `change`. In a pair, only the ranks with `isWorking` get a working phase.
 * @param {import("./location_index.js").LocationChange} change
 */
export function getPhase({ location, isWorking }) {
  if (location === "office" && !isWorking) return PHASES.paired;
  return location === "house" && !isWorking ? PHASES.awaitingHouse : PHASES[location];
}

const DASH_PATTERNS = [[], [6, 3], [2, 3], [9, 3, 2, 3]];
/** @type {MessageStyle["head"][]} */
const ARROWHEADS = ["arrow", "dot", "square"];

/**
 * Returns the style of the message kind with index `order`.
 * @param {number} order
 * @returns {MessageStyle}
 */
export function createMessageStyle(order) {
  return {
    order,
    color: `kind${order % 6}`,
    dashes: DASH_PATTERNS[order % 4],
    head: ARROWHEADS[Math.floor(order / 3) % 3],
  };
}

/** @type {Map<string, string>} */
const colorCache = new Map();

/**
 * Resolves the custom property `--name` of page.css in the current theme.
 * @param {string} name
 */
export function getColor(name) {
  if (!colorCache.has(name)) {
    const probe = document.body.appendChild(createElement("i", ""));
    probe.style.color = `var(--${name})`;
    colorCache.set(name, getComputedStyle(probe).color);
    probe.remove();
  }
  return colorCache.get(name) ?? "";
}

export const clearColorCache = () => colorCache.clear();

/**
 * @param {Context2D} context
 * @param {string} text
 * @param {Point} position
 * @param {{size?: number, colorName?: string, align?: CanvasTextAlign, isBold?: boolean, maxWidth?: number, hasOutline?: boolean}} style
 *   Text wider than `maxWidth` is not drawn. `hasOutline` masks the lines behind the text.
 */
export function drawText(context, text, position, style) {
  const {
    size: fontSize = 13,
    colorName = "text",
    align = "center",
    isBold = false,
    maxWidth = Infinity,
    hasOutline = false,
  } = style;
  if (maxWidth < text.length * fontSize * 0.4) return false;
  context.font = `${isBold ? 700 : 400} ${fontSize}px system-ui, sans-serif`;
  if (maxWidth < Infinity && context.measureText(text).width > maxWidth) return false;
  context.fillStyle = getColor(colorName);
  context.textAlign = align;
  if (hasOutline) {
    Object.assign(context, { strokeStyle: getColor("panel"), lineWidth: 3, lineJoin: "round" });
    context.strokeText(text, position.x, position.y);
  }
  context.fillText(text, position.x, position.y);
  return true;
}

/**
 * Draws `arrows` of one message kind as a single path.
 * @param {Context2D} context
 * @param {StrokeStyle} messageStyle
 * @param {[Point, Point][]} arrows
 * @param {number} headSize In canvas units.
 */
export function drawArrows(context, messageStyle, arrows, headSize) {
  context.strokeStyle = context.fillStyle = getColor(messageStyle.color);
  context.setLineDash(messageStyle.dashes);
  context.beginPath();
  for (const [from, to] of arrows) {
    context.moveTo(from.x, from.y);
    context.lineTo(to.x, to.y);
  }
  context.stroke();
  context.setLineDash([]);
  context.beginPath();
  for (const [from, to] of arrows) {
    const angle = Math.atan2(to.y - from.y, to.x - from.x);
    const [dx, dy] = [Math.cos(angle) * headSize, Math.sin(angle) * headSize];
    const [x, y] = [to.x - dx, to.y - dy];
    if (messageStyle.head === "square") {
      context.rect(x - headSize * 0.7, y - headSize * 0.7, headSize * 1.4, headSize * 1.4);
    } else if (messageStyle.head === "dot") {
      context.moveTo(x + headSize * 0.8, y);
      context.arc(x, y, headSize * 0.8, 0, 2 * Math.PI);
    } else {
      context.moveTo(to.x, to.y);
      context.lineTo(x - dx + dy * 0.8, y - dy - dx * 0.8);
      context.lineTo(x - dx - dy * 0.8, y - dy + dx * 0.8);
    }
  }
  context.fill();
}

/**
 * Creates the fill pattern for a quarantine or a cooldown.
 * @param {Context2D} context
 */
export function createStripePattern(context) {
  const tile = new OffscreenCanvas(8, 8);
  const tileContext = tile.getContext("2d");
  if (tileContext) {
    tileContext.strokeStyle = getColor("house");
    tileContext.lineWidth = 2;
    tileContext.stroke(new Path2D("M-2 2L2-2M0 8L8 0M6 10L10 6"));
  }
  return context.createPattern(tile, "repeat") ?? getColor("house");
}
