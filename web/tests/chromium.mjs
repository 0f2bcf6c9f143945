// Launches the system's Chromium for the browser tests and the benchmarks.

import { execSync } from "node:child_process";
import { chromium } from "playwright-core";

export function launchChromium() {
  const executablePath =
    process.env.CHROMIUM ?? execSync("command -v chromium || command -v chromium-browser").toString().trim();
  const args = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"];
  return chromium.launch({ executablePath, args });
}

/** Waits two animation frames, so that `page` has completed any pending redraw. */
export const waitForRender = (page) =>
  page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))));

export const waitForRunLoaded = (page) => page.waitForFunction(() => document.getElementById("event").textContent);
