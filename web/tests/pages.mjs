// Opens pages in Chromium. Any page error, console message or request to another URL fails the test.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { after } from "node:test";
import { pathToFileURL } from "node:url";
import { launchChromium, waitForRender, waitForRunLoaded } from "./chromium.mjs";
import { testDirectory } from "./commands.mjs";

const browser = await launchChromium();
after(() => browser.close());

/** The width and height of a projector, half a laptop screen, a tablet and a phone. */
export const VIEWPORT_SIZES = [
  [1024, 768],
  [683, 700],
  [768, 1024],
  [360, 740],
];

export async function withUrl(url, callback) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 720 }, reducedMotion: "reduce" });
  const errors = [];
  // Ignore connection errors, which are expected after a test stops its server.
  page.on("console", (message) => /ERR_CONNECTION/.test(message.text()) || errors.push(message.text()));
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("dialog", (dialog) => errors.push(dialog.message()));
  page.on(
    "request",
    (request) => [url, "data:"].some((prefix) => request.url().startsWith(prefix)) || errors.push(request.url()),
  );
  await page.goto(url);
  const pressKeys = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
    await waitForRender(page);
  };
  const getText = (id) => waitForRender(page).then(() => page.textContent(`#${id}`));
  const captureCanvas = (id) =>
    waitForRender(page).then(() => page.evaluate((id) => document.getElementById(id).toDataURL(), id));
  // Polls on every animation frame, to detect text that a live run displays only briefly.
  const waitForText = (id, pattern) => {
    const hasText = ([id, pattern]) => {
      const text = document.getElementById(id).textContent;
      return typeof pattern === "string" ? text.includes(pattern) : pattern.test(text);
    };
    return page.waitForFunction(hasText, [id, pattern], { timeout: 60_000 });
  };
  const goToTarget = async (target) => {
    await pressKeys("g");
    await page.keyboard.type(target);
    await pressKeys("Enter");
  };
  try {
    await callback({ page, pressKeys, getText, captureCanvas, waitForText, goToTarget });
  } finally {
    await page.close();
    assert.deepEqual(errors, []);
  }
}

/** Generates the replay page of `trace`, opens it from a file URL and calls `callback`. */
export function withReplayPage(trace, callback, options = [], program = process.env.GILDIA) {
  assert.equal(spawnSync(program, ["view", trace, "-o", "run.html", ...options], { cwd: testDirectory }).status, 0);
  return withUrl(pathToFileURL(join(testDirectory, "run.html")).href, (driver) =>
    waitForRunLoaded(driver.page).then(() => callback(driver)),
  );
}

/** Steps forward until the event caption matches `pattern`. */
export async function stepUntilEvent({ page, getText }, pattern) {
  for (let stepCount = 0; !pattern.test(await getText("event")); stepCount++) {
    assert.ok(stepCount < 400, `no event caption matches ${pattern} within 400 steps`);
    await page.keyboard.press("ArrowRight");
  }
}

/** Asserts, for each of VIEWPORT_SIZES: no horizontal overflow, every panel is visible, and no font is below 12 px. */
export async function assertFitsAllViewports(page) {
  for (const [width, height] of VIEWPORT_SIZES) {
    await page.setViewportSize({ width, height });
    await waitForRender(page);
    const layoutErrors = await page.evaluate(() => {
      const visibleElements = [...document.querySelectorAll("body *")].filter((element) => element.checkVisibility());
      const overflowsHorizontally = (element) => element.scrollWidth > element.clientWidth + 1;
      const overflowsVertically = (element) => element.scrollHeight > element.clientHeight + 1;
      return [
        ...visibleElements
          .filter((element) => element.matches(".zone, .knowledge-list, .row"))
          .filter(overflowsVertically),
        ...[
          document.documentElement,
          ...visibleElements.filter((element) => element.matches("section, .zone, .row, #locations")),
        ].filter(overflowsHorizontally),
        ...visibleElements.filter((element) => Number.parseFloat(getComputedStyle(element).fontSize) < 12),
        ...[...document.querySelectorAll("#ring, #locations, #thief-panel, #diagram")].filter(
          (element) => element.clientHeight < 100,
        ),
      ].map((element) => `${element.tagName} ${element.id} ${element.className}`);
    });
    assert.deepEqual(layoutErrors, [], `at ${width}×${height}`);
  }
}
