// Renders the audit's verdict and the run's summary.

import { clearCause, createEventLinks, createEvidence, renderCause } from "./cause.js";
import { createDefinitions, createElement, getElement, updateChildren } from "./dom.js";
import { formatTime } from "./format.js";

/**
 * @typedef {{text: string, rank: number, line: number, location: string}} EventReference An event that the audit cites.
 * @typedef {object} Violation
 * @property {string} rule
 * @property {string} title
 * @property {string} description
 * @property {number[]} ranks
 * @property {string[]} waitDescriptions
 * @property {EventReference[]} events
 * @property {number[]} times The time of each of `events`, in nanoseconds.
 *
 * @typedef {object} Findings Mirrors the JSON of the audit's findings.
 * @property {"pass" | "broken" | "blocked" | "incomplete" | "inconclusive"} verdict
 * @property {string} headline
 * @property {string | null} disclaimer
 * @property {Violation[]} violations
 * @property {string[]} inconclusiveReasons
 * @property {{text: string, count: number, events: EventReference[]}[]} notes
 * @property {string[]} unfinishedRanks
 * @property {string[]} truncations
 * @property {[string, string][]} summary
 * @property {number | null} auditedUntil
 */

const BADGE_LABELS = {
  pass: "✓ All five rules held",
  broken: "✕ Broken",
  blocked: "■ No rule broken",
  incomplete: "? Incomplete",
  inconclusive: "? Inconclusive",
};

/**
 * @param {Findings} findings May cover more events than `player.run`.
 * @param {import("./player.js").Player} player
 * @param {boolean} isOngoing Whether the run will record more events.
 */
export function renderVerdict(findings, player, isOngoing = false) {
  const { verdict, headline, disclaimer, violations, notes, unfinishedRanks, truncations, summary, auditedUntil } =
    findings;
  const { hasGuild, hasResources } = player.run.overview;
  const isProvisional = isOngoing || auditedUntil !== null;
  // A pass of a prefix says nothing about the lines that follow it.
  const isUndecided = (verdict === "incomplete" && isProvisional) || (verdict === "pass" && auditedUntil !== null);
  const scopeLabel = auditedUntil === null ? "so far" : `up to ${formatTime("real", auditedUntil, 1e8)}`;
  let badge = verdict === "pass" && hasResources ? "✓ The rules held" : BADGE_LABELS[verdict];
  if (isUndecided) badge = `No rule broken ${scopeLabel}`;
  const rules = violations.map(({ rule }) => rule).join(", ");
  if (!hasGuild) document.title = "gildia: a recorded run";
  getElement("run-description").textContent = summary[0][1];
  renderBadge(`${badge}${rules && `: ${rules}`}`, isUndecided ? "" : verdict);

  const isCitedVisible = player.run.findCitedEvents(violations).map((event) => event >= player.run.firstEvent);
  renderCause(findings, player, isCitedVisible);
  updateChildren(getElement("summary-body"), [findings, isCitedVisible, isProvisional], () => [
    isUndecided ? createElement("h2", "", badge) : createElement("h2", verdict, headline),
    createElement("p", "", isUndecided ? "" : (disclaimer ?? "")),
    ...createEvidence(findings, player),
    createElement("dl", "", ...createDefinitions(summary)),
    ...(isProvisional ? [] : truncations).map((location) =>
      createElement("p", "", `Cut off in the middle of a line, or before its header: ${location}`),
    ),
    ...(isProvisional ? [] : unfinishedRanks).map((status) => createElement("p", "", `Unfinished: ${status}`)),
    ...notes.map(({ text, count, events }) =>
      createElement(
        "p",
        "",
        `Note: ${text}${count > 1 ? ` (${count} times)` : ""}.`,
        ...createEventLinks(events, player),
      ),
    ),
  ]);
}

/**
 * @param {string} text
 * @param {string} verdict
 */
function renderBadge(text, verdict) {
  updateChildren(getElement("verdict"), text, () => [`${text} · Summary`]);
  getElement("verdict").className = verdict;
}

/** Removes the verdict and all that supports it. @param {string} badge @param {string} reason */
export function clearVerdict(badge, reason) {
  renderBadge(badge, "");
  clearCause();
  getElement("run-description").textContent = "";
  updateChildren(getElement("summary-body"), reason, () => [
    createElement("h2", "", "No verdict"),
    createElement("p", "", reason),
  ]);
}
