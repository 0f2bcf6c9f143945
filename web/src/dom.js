// DOM helpers. They insert text only as text nodes, never as HTML.

/** A release of the pointer that no `click` event follows within this time was no click. */
const CLICK_TIMEOUT_MS = 100;

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function getTypedElement(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`element #${id} is missing or is not an instance of ${type.name}`);
  return element;
}

/** @param {string} id */
export const getElement = (id) => getTypedElement(id, HTMLElement);

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * Creates the `<dt>` and `<dd>` children of a `<dl>`.
 * @param {[string, ...(Node | string)[]][]} rows
 */
export const createDefinitions = (rows) =>
  rows.flatMap(([term, ...definition]) => [createElement("dt", "", term), createElement("dd", "", ...definition)]);

/**
 * Clears `canvas` and sizes it in device pixels. One canvas unit is 1/14 of the root font size, so drawings scale with
 * the text.
 * @param {HTMLCanvasElement} canvas
 */
export function resetCanvas(canvas) {
  const context = canvas.getContext("2d");
  if (!context) throw new Error("the browser does not support a 2D canvas context");
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  const pixelSize = [Math.round(width * devicePixelRatio), Math.round(height * devicePixelRatio)];
  if (canvas.width !== pixelSize[0] || canvas.height !== pixelSize[1]) [canvas.width, canvas.height] = pixelSize;
  const canvasScale = getCanvasScale();
  context.reset();
  context.scale(devicePixelRatio * canvasScale, devicePixelRatio * canvasScale);
  context.textBaseline = "middle";
  return { context, width: width / canvasScale, height: height / canvasScale };
}

export const getCanvasScale = () => Number.parseFloat(getComputedStyle(document.documentElement).fontSize) / 14;

/**
 * Returns the pointer's position relative to the target canvas, in canvas units.
 * @param {MouseEvent} event
 */
export const getPointerPosition = (event) => ({
  x: event.offsetX / getCanvasScale(),
  y: event.offsetY / getCanvasScale(),
});

/** @type {WeakMap<HTMLElement, string>} */
const renderedKeys = new WeakMap();

/** @type {Element | null} The button or link that is being clicked. */
let pressedControl = null;
/** @type {Map<HTMLElement, () => void>} The updates that wait for the end of that click. */
const postponedUpdates = new Map();
let releaseTimer = 0;

function releaseControl() {
  pressedControl = null;
  for (const update of postponedUpdates.values()) update();
}

addEventListener("pointerdown", ({ target }) => {
  clearTimeout(releaseTimer);
  releaseControl();
  pressedControl = target instanceof Element ? target.closest("button, a") : null;
});
addEventListener("click", releaseControl);
for (const type of ["pointerup", "pointercancel"]) {
  addEventListener(type, () => {
    releaseTimer = setTimeout(releaseControl, CLICK_TIMEOUT_MS);
  });
}

/**
 * Replaces the children of `parent` if `data` has changed, and returns whether it has replaced them. A control that is
 * replaced during a click would lose that click, so the update then waits.
 * @param {HTMLElement} parent
 * @param {unknown} data
 * @param {() => (Node | string)[]} buildChildren
 */
export function updateChildren(parent, data, buildChildren) {
  if (pressedControl !== parent && parent.contains(pressedControl)) {
    postponedUpdates.set(parent, () => updateChildren(parent, data, buildChildren));
    return false;
  }
  postponedUpdates.delete(parent);
  const cacheKey = JSON.stringify(data);
  if (renderedKeys.get(parent) === cacheKey) return false;
  renderedKeys.set(parent, cacheKey);
  parent.replaceChildren(...buildChildren());
  return true;
}

export const prefersReducedMotion = () => matchMedia("(prefers-reduced-motion: reduce)").matches;
