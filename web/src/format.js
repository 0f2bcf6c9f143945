// Formats times, counts and labels.

/** @type {[number, string][]} */
const TIME_UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
  [1, "ns"],
];

/**
 * @param {import("./run.js").Axis} axis
 * @param {number} value
 * @param {number} precision The smallest difference that the output must resolve, in the unit of `value`.
 */
export function formatTime(axis, value, precision) {
  if (axis === "logical") return `step ${value.toFixed(precision < 1 ? 1 : 0)}`;
  if (value === 0) return "0";
  const [unitNs, unit] = TIME_UNITS.find(([unitNs]) => Math.max(value, precision) >= unitNs) ?? TIME_UNITS[3];
  return `${(value / unitNs).toFixed(Math.min(9, Math.max(0, Math.ceil(Math.log10(unitNs / precision) - 1e-9))))} ${unit}`;
}

/** Formats `time` for a sentence. @param {number} time In nanoseconds. */
export const formatRealTime = (time) => formatTime("real", time, time < 1e9 ? 1000 : 1e6);

/** @param {number} count @param {string} noun */
export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/**
 * Truncates `text` in the middle, because an instance's label ends with its identifier.
 * @param {string} text
 * @param {number} maxLength In characters.
 */
export function truncateMiddle(text, maxLength) {
  const halfLength = Math.max(1, Math.floor((maxLength - 1) / 2));
  return text.length <= maxLength ? text : `${text.slice(0, halfLength)}…${text.slice(-halfLength)}`;
}
