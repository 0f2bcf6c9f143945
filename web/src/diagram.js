// Handles input on the space-time diagram: panning, zooming and selection.

import { getCanvasScale, getElement, getPointerPosition, getTypedElement, resetCanvas } from "./dom.js";
import { Lanes } from "./lanes.js";
import { findVisitIndex } from "./resources.js";
import { EventType, findLastIndexAtMost } from "./run.js";
import { Viewport } from "./viewport.js";

/** The maximum horizontal distance between a click and the event that it selects. */
const CLICK_TOLERANCE_PX = 8;

export class Diagram {
  #canvas = getTypedElement("diagram", HTMLCanvasElement);
  #scrollContainer = getElement("lanes");
  #lastCursorKey = "";
  #wasHighRate = false;
  /** @type {{x: number, y: number, from: number, scrollTop: number, hasMoved: boolean} | null} */
  #drag = null;

  /** @param {import("./player.js").Player} player */
  constructor(player) {
    this.player = player;
    this.viewport = new Viewport(player);
    this.lanes = new Lanes(player, this.viewport);
    this.#canvas.addEventListener("wheel", (event) => this.#handleWheel(event), { passive: false });
    this.#canvas.addEventListener("pointerdown", (event) => {
      this.#canvas.setPointerCapture(event.pointerId);
      this.#drag = {
        ...getPointerPosition(event),
        from: this.viewport.from,
        scrollTop: this.viewport.scrollTop,
        hasMoved: false,
      };
    });
    this.#canvas.addEventListener("pointermove", (event) => this.#handleDrag(getPointerPosition(event)));
    this.#canvas.addEventListener("pointerup", (event) => {
      if (this.#drag && !this.#drag.hasMoved) this.#handleClick(getPointerPosition(event));
      this.#drag = null;
    });
    this.#canvas.addEventListener("pointercancel", () => {
      this.#drag = null;
    });
    this.#scrollContainer.addEventListener("scroll", () => player.scheduleRedraw());
    new ResizeObserver(() => player.scheduleRedraw()).observe(this.#scrollContainer);
    player.addPanel(() => this.#draw());
  }

  /** Zooms by `factor` around the cursor if it is visible, and otherwise around the centre. @param {number} factor */
  zoom(factor) {
    const { viewport, player } = this;
    const x = viewport.timeToX(player.time);
    viewport.zoom(factor, x >= viewport.left && x <= viewport.width ? x : viewport.width / 2);
  }

  #draw() {
    this.#canvas.style.height = `${this.#scrollContainer.clientHeight}px`;
    const { context, width, height } = resetCanvas(this.#canvas);
    if (height === 0) return;
    getElement("lanes-height").style.height =
      `${Math.floor(Math.max(this.viewport.resize(width, height), height) * getCanvasScale())}px`;
    this.viewport.scrollTop = this.#scrollContainer.scrollTop / getCanvasScale();
    this.#followCursor();
    this.lanes.draw(context);
  }

  /**
   * Scrolls the cursor into the viewport only after it has moved, so that the user can pan away from a stationary
   * cursor.
   */
  #followCursor() {
    const { viewport, player } = this;
    const cursorKey = `${player.cursorVersion} ${player.axis}`;
    if (this.#lastCursorKey === cursorKey) return;
    this.#lastCursorKey = cursorKey;
    if (player.eventsToShow.length > 0) viewport.fitEvents(player.eventsToShow.splice(0));
    const fraction = (player.time - viewport.from) / viewport.span;
    if (player.isLive) this.#scrollToLiveCursor(fraction);
    else if (fraction < 0 || fraction > 0.97)
      viewport.setRange(player.time - viewport.span * (player.isPlaying ? 0.1 : 0.6), viewport.span);
    const y = viewport.getLaneY(player.run.rank[player.cursor]);
    if (player.causalPast && (y < viewport.top || y > viewport.height))
      this.#scrollContainer.scrollTop += (y - viewport.height / 2) * getCanvasScale();
  }

  /**
   * Scrolls with a live run. A high-rate run has only a short time window, which is fitted to the viewport.
   * @param {number} fraction
   */
  #scrollToLiveCursor(fraction) {
    const { viewport, player } = this;
    if (player.run.isHighRate) viewport.fitRun();
    else if (this.#wasHighRate) viewport.reset();
    else if (fraction < 0 || fraction > 0.9)
      viewport.setRange(
        Math.max(player.time - viewport.span * 0.9, player.start - viewport.span * 0.02),
        viewport.span,
      );
    this.#wasHighRate = player.run.isHighRate;
  }

  /** @param {WheelEvent} event */
  #handleWheel(event) {
    event.preventDefault();
    const { viewport } = this;
    const { x } = getPointerPosition(event);
    const horizontalDelta = event.shiftKey ? event.deltaX + event.deltaY : event.deltaX;
    if (x < viewport.left) this.#scrollContainer.scrollTop += event.deltaY;
    else if (Math.abs(horizontalDelta) >= Math.abs(event.deltaY))
      viewport.setRange(viewport.xToTime(viewport.left + horizontalDelta), viewport.span);
    else viewport.zoom(Math.exp(event.deltaY / 300), x);
  }

  /** @param {import("./palette.js").Point} point */
  #handleDrag({ x, y }) {
    const [drag, viewport] = [this.#drag, this.viewport];
    if (!drag) return;
    drag.hasMoved ||= Math.hypot(x - drag.x, y - drag.y) > 4;
    if (!drag.hasMoved) return;
    this.player.isLive = false;
    if (drag.y < viewport.top) return this.player.seek(viewport.xToTime(x));
    viewport.setRange(drag.from + viewport.xToTime(drag.x) - viewport.xToTime(x), viewport.span);
    this.#scrollContainer.scrollTop = (drag.scrollTop + drag.y - y) * getCanvasScale();
  }

  /**
   * Selects, in order of priority, the rank of a lane label, the nearest event or a visit. Otherwise moves the cursor.
   * @param {import("./palette.js").Point} point
   */
  #handleClick({ x, y }) {
    const { viewport, player } = this;
    const rank = viewport.findRankAt(y);
    if (x < viewport.left) return rank === undefined ? undefined : player.selectRank(rank);
    const rankEvents = rank === undefined ? [] : player.run.eventsByRank[rank];
    const [startIndex, endIndex] = [x - CLICK_TOLERANCE_PX, x + CLICK_TOLERANCE_PX].map(
      (edge) => findLastIndexAtMost(rankEvents, viewport.findEventAt(edge)) + 1,
    );
    const isDrawn = (/** @type {number} */ event) =>
      !player.isHidden(event) && player.run.type[event] !== EventType.state;
    const nearbyEvents = rankEvents
      .slice(startIndex, endIndex)
      .filter((event) => event >= player.run.firstEvent && isDrawn(event));
    const getDistance = (/** @type {number} */ event) => Math.abs(viewport.getEventX(event) - x);
    const visit = this.#findVisitAt(viewport.findEventAt(x), y);
    if (nearbyEvents.length > 0)
      player.selectEvent(
        nearbyEvents.reduce((nearest, event) => (getDistance(event) < getDistance(nearest) ? event : nearest)),
      );
    else if (visit) player.selectVisit(visit);
    else player.seek(viewport.xToTime(x));
  }

  /**
   * Returns the visit whose bar is at `y` after `event`, either on its track or on the lane of one of its workers.
   * @param {number} event
   * @param {number} y
   */
  #findVisitAt(event, y) {
    const [track, rank] = [this.viewport.findTrackAt(y), this.viewport.findRankAt(y)];
    const latestVisits = (track ? [track] : this.viewport.tracks).flatMap(
      (candidate) => candidate.visits[findVisitIndex(candidate, event)] ?? [],
    );
    const isOnBar = rank !== undefined && Math.abs(this.viewport.getLaneY(rank) - y) < 8;
    return latestVisits.find(({ leave, reopen, workers }) =>
      track ? reopen > event : isOnBar && leave > event && workers.includes(rank),
    );
  }
}
