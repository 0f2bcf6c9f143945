// Sends requests to the server of `watch` or `play`, and announces when it does not answer.

import { getElement } from "./dom.js";

const RETRY_INTERVAL_MS = 400;
const RESPONSE_TIMEOUT_MS = 10_000;
/** Fewer consecutive failures are retried without a notice. */
const MIN_ANNOUNCED_FAILURE_COUNT = 3;
/** The status of another server on the same port, which rejects this page's secret. */
const FORBIDDEN = 403;

/** @param {number} durationMs */
export const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));

export const isConnected = () => !document.body.classList.contains("disconnected");

/** @param {boolean} hasAnswered */
function renderConnection(hasAnswered) {
  const { mode } = document.body.dataset;
  const consequence = mode === "play" ? "You can still save the game." : "This is the last that it sent.";
  document.body.classList.toggle("disconnected", !hasAnswered);
  getElement("connection").textContent = hasAnswered
    ? ""
    : `gildia ${mode} has been stopped, or cannot be reached. ${consequence} The page keeps trying.`;
}

/**
 * Repeats the request until the server answers, so the request must be idempotent.
 * @param {string} endpoint
 * @param {{body?: unknown, hasTimeout?: boolean}} options With `body`, the method is POST.
 */
export async function requestUntilAnswered(endpoint, { body, hasTimeout = true } = {}) {
  const headers = { "content-type": "application/json" };
  const request = body === undefined ? {} : { method: "POST", headers, body: JSON.stringify(body) };
  for (let failureCount = 1; ; failureCount++) {
    const signal = hasTimeout ? AbortSignal.timeout(RESPONSE_TIMEOUT_MS) : null;
    const answer = await fetch(`api/${endpoint}`, { ...request, signal })
      .then(async (response) => ({ status: response.status, text: await response.text() }))
      .catch(() => null);
    if (answer && answer.status !== FORBIDDEN) {
      renderConnection(true);
      return answer;
    }
    if (failureCount >= MIN_ANNOUNCED_FAILURE_COUNT || signal?.aborted) renderConnection(false);
    await sleep(RETRY_INTERVAL_MS);
  }
}
