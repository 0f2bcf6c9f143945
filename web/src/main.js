// The entry point. The page has three modes: replay of the embedded run, `watch` and `play`.

import { findStepEvent } from "./cause.js";
import { getElement } from "./dom.js";
import { createPanels } from "./panels.js";
import { startPlayMode } from "./play.js";
import { Run } from "./run.js";
import { renderVerdict } from "./verdict.js";
import { startWatchMode } from "./watch.js";

async function startReplayMode() {
  const player = createPanels(await Run.fromBase64(getElement("run").textContent ?? ""));
  const { run } = player;
  renderVerdict(run.findings, player, run.isOngoing);
  const isOnPage = (/** @type {number} */ event) => event >= run.firstEvent;
  const citedEvents = run.findCitedEvents(run.findings.violations.slice(0, 1)).filter(isOnPage);
  const stepEvents = (run.cause?.steps ?? []).map((step) => findStepEvent(run, step)).filter(isOnPage);
  const enterEvents = run.visits.map(({ enter }) => enter).filter((event) => citedEvents.includes(event));
  // A hang cites the last event of each rank, which may be long after its cause.
  const candidates = [enterEvents, stepEvents, citedEvents].find((events) => events.length > 0);
  if (candidates) {
    player.selectEvent(Math.max(...candidates));
    player.eventsToShow = [...stepEvents, ...candidates].filter((event) => event <= player.cursor);
  } else if (run.savedGame || run.truncatedRanks.size > 0) {
    player.seek(Infinity);
  }
}

const { mode } = document.body.dataset;
await (mode === "watch" ? startWatchMode() : mode === "play" ? startPlayMode() : startReplayMode());
