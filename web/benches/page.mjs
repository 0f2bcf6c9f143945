// Loads a replay page, measures panning and stepping, and prints the remaining cells of its benchmark table row.

import { statSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { launchChromium, waitForRender, waitForRunLoaded } from "../tests/chromium.mjs";

const FRAME_COUNT = 60;
const pagePath = process.argv[2];
const browser = await launchChromium();
const page = await browser.newPage({ viewport: { width: 1280, height: 720 } });

const startTime = performance.now();
await page.goto(pathToFileURL(pagePath).href);
await waitForRunLoaded(page);
const loadSeconds = (performance.now() - startTime) / 1000;

/**
 * Returns the mean frame interval in milliseconds, with `action` performed once per frame.
 * @param {"pan" | "step"} action
 */
async function measureFrameTime(action) {
  await waitForRender(page);
  const totalMs = await page.evaluate(
    async ([action, frameCount]) => {
      const startTime = performance.now();
      for (let frame = 0; frame < frameCount; frame++) {
        const wheelEvent = new WheelEvent("wheel", { deltaX: 5, clientX: 600, clientY: 500 });
        if (action === "pan") document.getElementById("diagram").dispatchEvent(wheelEvent);
        else dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowLeft" }));
        await new Promise(requestAnimationFrame);
      }
      return performance.now() - startTime;
    },
    [action, FRAME_COUNT],
  );
  return `${(totalMs / FRAME_COUNT).toFixed(0)} ms`;
}

await page.keyboard.press("0");
const fullRunFrameTime = await measureFrameTime("pan");
await page.keyboard.press("l");
await page.locator("#scrubber").fill("0.9");
const [zoomedFrameTime, stepFrameTime] = [await measureFrameTime("pan"), await measureFrameTime("step")];
const eventCount = (await page.textContent("#event")).match(/ of (\d+)/)[1];
console.log(
  `${eventCount} | ${(statSync(pagePath).size / 1e6).toFixed(1)} MB | ${loadSeconds.toFixed(1)} s | ${fullRunFrameTime} | ${zoomedFrameTime} | ${stepFrameTime} |`,
);
await browser.close();
