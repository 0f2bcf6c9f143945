// Draws the thieves' messages, wait-for edges and tokens in a circular layout, so that no node lies between two others.

import { createElement, getElement, getPointerPosition, getTypedElement, resetCanvas, updateChildren } from "./dom.js";
import { listInFlightMessages } from "./in_flight_messages.js";
import { drawArrows, drawText, getColor, getPhase } from "./palette.js";

/**
 * @typedef {import("./palette.js").Context2D} Context2D
 * @typedef {import("./palette.js").Point} Point
 * @typedef {(fraction: number) => Point} Curve A curve from one node's boundary to another's.
 */

/**
 * Up to this thief count, the "awaits" and "points" edges of all ranks are drawn; above it, only the selected rank's.
 */
const MAX_DETAILED_THIEF_COUNT = 16;
const MAX_EDGE_COUNT = 64;
const MAX_LABEL_COUNT = 4;
/** A thief with more tokens has a count in place of the last diamond. */
const MAX_DIAMOND_COUNT = 4;
const LEGEND_LABELS = { awaits: "waits for", defers: "deferred", holds: "holds", points: "points to" };

/** @type {(a: Point, b: Point) => number} */
const getDistance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

export class Ring {
  #canvas = getTypedElement("ring", HTMLCanvasElement);
  #centre = { x: 0, y: 0 };
  #radius = 0;
  /** The radius of a thief's node, in canvas units. */
  #nodeRadius = 0;
  /** @type {(Point & import("./in_flight_messages.js").InFlightMessage)[]} */
  #arrowheads = [];

  /** @param {import("./player.js").Player} player */
  constructor(player) {
    this.player = player;
    this.#canvas.addEventListener("click", (event) => this.#handleClick(getPointerPosition(event)));
    new ResizeObserver(() => player.scheduleRedraw()).observe(this.#canvas);
    player.onRunLoaded(() => {
      const meanings = new Set(player.run.knowledge?.fields.map(({ meaning }) => `${meaning}`));
      const legendEntries = Object.entries(LEGEND_LABELS).filter(([meaning]) => meanings.has(meaning));
      updateChildren(getElement("ring-legend"), legendEntries, () =>
        legendEntries.map(([meaning, text]) => createElement("span", "", createElement("i", meaning), text)),
      );
    });
    player.addPanel(() => this.#draw());
  }

  /** @param {Point} point */
  #handleClick(point) {
    const { run, onMessageClick } = this.player;
    const rank = run.eventsByRank.findIndex(
      (_, rank) => getDistance(this.#getNodePosition(rank), point) <= this.#nodeRadius + 1,
    );
    const [arrowhead] = this.#arrowheads.toSorted((a, b) => getDistance(a, point) - getDistance(b, point));
    if (rank >= 0) this.player.selectRank(rank);
    else if (!arrowhead || getDistance(arrowhead, point) > 16) return;
    else if (onMessageClick) onMessageClick(arrowhead.from, arrowhead.to, run.getEventName(arrowhead.send));
    else if (arrowhead.send >= run.firstEvent) this.player.selectEvent(arrowhead.send);
  }

  /**
   * @param {number} rank A fraction is between two ranks.
   * @param {number} radialOffset The distance outside the ring, in canvas units.
   */
  #getNodePosition(rank, radialOffset = 0) {
    const angle = (2 * Math.PI * (rank - 0.5)) / this.player.run.overview.thiefCount;
    const radius = this.#radius + radialOffset;
    return { x: this.#centre.x + radius * Math.sin(angle), y: this.#centre.y - radius * Math.cos(angle) };
  }

  /**
   * Creates a Bézier curve that bends inward to avoid adjacent nodes, and to the right so that a reply does not overlap
   * it.
   * @param {number} from
   * @param {number} to
   * @param {number} curvature
   * @returns {Curve}
   */
  #createCurve(from, to, curvature) {
    const [a, b, centre] = [this.#getNodePosition(from), this.#getNodePosition(to), this.#centre];
    const length = getDistance(a, b);
    if (length === 0)
      return (fraction) => this.#getNodePosition(from, -this.#nodeRadius - 26 * Math.sin(fraction * 2.6));
    const controlPoint = {
      x: (a.x + b.x) * 0.35 + centre.x * 0.3 - ((b.y - a.y) / length) * curvature,
      y: (a.y + b.y) * 0.35 + centre.y * 0.3 + ((b.x - a.x) / length) * curvature,
    };
    const endMargin = Math.min(
      0.4,
      (this.#nodeRadius + 1) / (getDistance(a, controlPoint) + getDistance(controlPoint, b)),
    );
    return (fraction) => {
      const t = endMargin + fraction * (1 - 2 * endMargin);
      const [u, v, w] = [(1 - t) ** 2, 2 * t * (1 - t), t ** 2];
      return { x: u * a.x + v * controlPoint.x + w * b.x, y: u * a.y + v * controlPoint.y + w * b.y };
    };
  }

  #draw() {
    const { context, width, height } = resetCanvas(this.#canvas);
    if (height === 0) return;
    const { thiefCount } = this.player.run.overview;
    const outerRadius = Math.min(width, height) / 2 - 2;
    this.#nodeRadius = Math.min(15, outerRadius / 6.5, ((outerRadius - 16) * 2.8) / (thiefCount + 2.8));
    this.#radius = outerRadius - this.#nodeRadius - 16;
    this.#centre = { x: width / 2, y: height / 2 };
    this.#drawKnowledge(context);
    this.#drawMessages(context);
    // More than 512 nodes would overlap completely.
    const stride = Math.ceil(thiefCount / 512);
    for (let rank = 0; rank < thiefCount; rank += stride) this.#drawThief(context, rank);
    this.#drawThief(context, this.player.selectedRank);
    this.#drawTokens(context);
  }

  /** @param {Context2D} context */
  #drawKnowledge(context) {
    const { run, cursor, selectedRank } = this.player;
    const allRanks = [...run.eventsByRank.keys()];
    const detailedRanks = allRanks.length <= MAX_DETAILED_THIEF_COUNT ? allRanks : [selectedRank];
    /**
     * The ranks to draw for each meaning, in back-to-front order.
     * @type {[import("./knowledge.js").Meaning, number[]][]}
     */
    const layers = [
      ["points", detailedRanks],
      ["awaits", detailedRanks],
      ["defers", allRanks],
    ];
    for (const [meaning, layerRanks] of layers) {
      for (const rank of layerRanks) {
        const items = run.knowledge?.getLists(rank, cursor, [meaning]).flatMap(({ items }) => items) ?? [];
        // Skip long "awaits" lists: edges to every other rank would obscure the rest of the graph.
        const maxAwaitedCount = rank === selectedRank ? MAX_DETAILED_THIEF_COUNT : 1;
        if (meaning === "awaits" && items.filter(({ thief }) => thief >= 0).length > maxAwaitedCount) continue;
        const targetRanks = items
          .map((item) => item.thief)
          .filter((targetRank) => targetRank >= 0 && targetRank !== rank);
        for (const targetRank of targetRanks.slice(0, MAX_EDGE_COUNT))
          this.#drawEdge(context, meaning, rank, targetRank);
      }
    }
  }

  /** Draws one diamond per token, outside its holder or on its message. @param {Context2D} context */
  #drawTokens(context) {
    const { run, cursor, tokens: tokenIndex } = this.player;
    const tokens = tokenIndex.listTokens(cursor);
    const size = run.overview.thiefCount <= MAX_DETAILED_THIEF_COUNT ? 9 : 4;
    for (const { name, transfer } of tokens) {
      if (!transfer || transfer.isLost) continue;
      const arrowhead = this.#arrowheads.find(({ send }) => send === transfer.send);
      const curve = this.#createCurve(transfer.from, transfer.to, 16);
      if (!arrowhead) strokeCurve(context, curve, 1, { colorName: "token", width: 1 });
      drawDiamond(context, arrowhead ?? curve(transfer.send > cursor ? 0.1 : 0.5), size, abbreviateToken(name));
    }
    const holdings = tokens.flatMap(({ name, holders }) => holders.map((rank) => ({ name, rank })));
    const offset = this.#nodeRadius + (size > 4 ? 7 : -this.#nodeRadius * 2 - 5);
    // The distance between two diamonds, as a fraction of the distance between two ranks.
    const spacing = (1.9 * size * run.overview.thiefCount) / (2 * Math.PI * (this.#radius + offset));
    const maxCount = Math.max(1, Math.min(MAX_DIAMOND_COUNT, Math.floor(0.75 / spacing)));
    for (const [rank, rankHoldings] of Map.groupBy(holdings, ({ rank }) => rank)) {
      const labels = rankHoldings.map(({ name }) => abbreviateToken(name));
      if (labels.length > maxCount) labels.splice(maxCount - 1, Infinity, `+${labels.length - maxCount + 1}`);
      for (const [index, label] of labels.entries()) {
        const position = this.#getNodePosition(rank + (index - (labels.length - 1) / 2) * spacing, offset);
        drawDiamond(context, position, size, label);
      }
    }
  }

  /**
   * @param {Context2D} context
   * @param {string} meaning
   * @param {number} rank
   * @param {number} targetRank
   */
  #drawEdge(context, meaning, rank, targetRank) {
    if (meaning === "defers") {
      // A deferred request has been delivered, so draw the full curve with a pause icon next to the receiver.
      const curve = this.#createCurve(targetRank, rank, 4);
      const { run, selectedRank } = this.player;
      const isDetailed =
        run.overview.thiefCount <= MAX_DETAILED_THIEF_COUNT || rank === selectedRank || targetRank === selectedRank;
      strokeCurve(context, curve, 1, { colorName: "deferral", width: isDetailed ? 2.5 : 0.4 });
      if (!isDetailed) return;
      const { x, y } = curve(0.88);
      context.fillStyle = getColor("deferral");
      context.fillRect(x - 6, y - 6, 12, 12);
      context.fillStyle = getColor("panel");
      for (const left of [-3.5, 1]) context.fillRect(x + left, y - 3.5, 2.5, 7);
      return;
    }
    const curve = this.#createCurve(rank, targetRank, meaning === "awaits" ? -6 : 0);
    const colorName = meaning === "awaits" ? "text-muted" : "rest";
    strokeCurve(context, curve, 1, {
      colorName,
      width: meaning === "awaits" ? 1.6 : 1,
      dashes: meaning === "awaits" ? [1.5, 4] : [],
    });
    drawArrows(context, { color: colorName, dashes: [], head: "arrow" }, [[curve(0.99), curve(1)]], 3.5);
  }

  /** @param {Context2D} context */
  #drawMessages(context) {
    const { run, messageStyles, selectedRank, onMessageClick } = this.player;
    const { messages, isFiltered } = listInFlightMessages(this.player);
    const isDense = messages.length > 16;
    this.#arrowheads = messages.map((message) => {
      const [curve, messageStyle] = [
        this.#createCurve(message.from, message.to, 16),
        messageStyles.get(run.getEventName(message.send)),
      ];
      const fraction = 0.1 + 0.88 * message.progress;
      if (messageStyle) {
        context.globalAlpha = 0.5;
        if (message.isDelayed) strokeCurve(context, curve, 1, { colorName: "office", width: 6 });
        context.globalAlpha = isDense ? 0 : 0.25;
        strokeCurve(context, curve, 1, { colorName: messageStyle.color, width: 1 });
        context.globalAlpha = isDense ? 0.45 : 1;
        strokeCurve(context, curve, fraction, {
          colorName: messageStyle.color,
          width: isDense ? 0.7 : 1.8,
          dashes: messageStyle.dashes,
        });
        context.globalAlpha = 1;
        drawArrows(
          context,
          messageStyle,
          [[curve(fraction - 0.01), curve(fraction)]],
          isDense ? 3 : onMessageClick ? 7 : 5.5,
        );
      }
      return { ...message, ...curve(fraction) };
    });
    let lastLabelled = { x: -99, y: -99 };
    for (const arrowhead of messages.length <= MAX_LABEL_COUNT ? this.#arrowheads.toSorted((a, b) => a.y - b.y) : []) {
      if (arrowhead.y - lastLabelled.y < 13) continue;
      lastLabelled = arrowhead;
      const position = {
        x: arrowhead.x * 0.8 + this.#centre.x * 0.2,
        y: arrowhead.y + (arrowhead.y > this.#centre.y ? -13 : 13),
      };
      drawText(context, run.getEventName(arrowhead.send), position, {
        size: 12,
        hasOutline: true,
        maxWidth: this.#radius * 1.2,
      });
    }
    if (isFiltered) drawText(context, `only those of ${selectedRank}`, this.#centre, { size: 12, hasOutline: true });
  }

  /** @param {Context2D} context @param {number} rank */
  #drawThief(context, rank) {
    const { locations, cursor, selectedRank } = this.player;
    const [position, change, isSelected] = [
      this.#getNodePosition(rank),
      locations.getLocation(rank, cursor),
      rank === selectedRank,
    ];
    const radius = Math.max(this.#nodeRadius, isSelected ? 3.5 : 1.5);
    context.beginPath();
    context.arc(position.x, position.y, radius, 0, 2 * Math.PI);
    context.fillStyle = getColor(isSelected ? "text" : radius < 7 ? getPhase(change).color : "panel");
    context.fill();
    const isTruncated = locations.run.getTruncationEvent(rank) <= cursor;
    context.strokeStyle = getColor(isTruncated ? "error" : getPhase(change).color);
    context.lineWidth = Math.min(3, radius / 4);
    context.setLineDash(isTruncated ? [4, 3] : []);
    context.stroke();
    context.setLineDash([]);
    const label = `${rank}`;
    const labelStride = 2 ** Math.ceil(Math.log2(locations.changesByRank.length / 16));
    const isFarFromSelected =
      Math.abs(rank - selectedRank) > labelStride / 2 &&
      locations.changesByRank.length - Math.abs(rank - selectedRank) > labelStride / 2;
    if (radius >= 8)
      drawText(
        context,
        label,
        { x: position.x, y: position.y + 1 },
        { size: Math.min(18, radius * 1.3), isBold: true, colorName: isSelected ? "panel" : "text" },
      );
    else if (isSelected || (rank % labelStride === 0 && isFarFromSelected))
      drawText(context, label, this.#getNodePosition(rank, radius + 7), { size: 11, isBold: isSelected });
  }
}

/** Returns a house's number, or else the initial of the last word of `name`. @param {string} name */
const abbreviateToken = (name) => name.match(/\d+$/)?.[0] ?? name.split(" ").at(-1)?.charAt(0).toUpperCase() ?? "";

/**
 * @param {Context2D} context
 * @param {Point} position
 * @param {number} size The distance from the centre to a corner. A small diamond has no label.
 * @param {string} label
 */
function drawDiamond(context, { x, y }, size, label) {
  context.fillStyle = getColor("token");
  context.fill(new Path2D(`M${x} ${y - size}l${size} ${size}l${-size} ${size}l${-size} ${-size}z`));
  if (size > 6)
    drawText(context, label, { x, y: y + 0.5 }, { size: label.length > 2 ? 8 : 10, colorName: "panel", isBold: true });
}

/**
 * Strokes `curve` from 0 to `fraction`.
 * @param {Context2D} context
 * @param {Curve} curve
 * @param {number} fraction
 * @param {{colorName: string, width: number, dashes?: number[]}} style
 */
function strokeCurve(context, curve, fraction, { colorName, width, dashes = [] }) {
  context.strokeStyle = getColor(colorName);
  context.lineWidth = width;
  context.setLineDash(dashes);
  context.beginPath();
  for (let segment = 0; segment <= 12; segment++) {
    const { x, y } = curve((fraction * segment) / 12);
    context.lineTo(x, y);
  }
  context.stroke();
  context.setLineDash([]);
}
