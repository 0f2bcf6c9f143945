// Runs one test in both Chromium and Firefox. Playwright cannot control the system's Firefox, so Puppeteer does.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import puppeteer from "puppeteer-core";
import { launchChromium, waitForRender } from "./chromium.mjs";
import { testDirectory } from "./commands.mjs";

const executablePath =
  process.env.FIREFOX ?? execSync("command -v firefox-esr || command -v firefox").toString().trim();
const browsers = {
  Chromium: await launchChromium(),
  Firefox: await puppeteer.launch({ browser: "firefox", executablePath, timeout: 120_000 }),
};
after(() => Promise.all(Object.values(browsers).map((browser) => browser.close())));

export const getFileUrl = (path) => pathToFileURL(join(testDirectory, path)).href;

async function openTab(browser, url, errors) {
  const page = await browser.newPage();
  page.on("pageerror", (error) => errors.push(error.message));
  const resize = async (width, height) => {
    await (page.setViewportSize ?? page.setViewport).call(page, { width, height });
    await page.bringToFront();
    await waitForRender(page);
  };
  await resize(1280, 720);
  await page.goto(url);
  const listTexts = async (selector) => {
    // Firefox draws only the tab in front.
    await page.bringToFront();
    await waitForRender(page);
    return page.$$eval(selector, (elements) => elements.map((element) => element.textContent));
  };
  const getText = async (id) => (await listTexts(`#${id}`))[0];
  const waitForText = async (id, pattern) => {
    for (const startTime = Date.now(); !(await getText(id)).match(pattern); await sleep(50))
      assert.ok(Date.now() < startTime + 60_000, `#${id} does not match ${pattern}: ${await getText(id)}`);
  };
  const goToTarget = async (target) => {
    await page.type("#goto-input", target);
    await page.keyboard.press("Enter");
    await waitForRender(page);
  };
  return { page, resize, listTexts, getText, waitForText, goToTarget };
}

/** Calls `callback` with a function that opens a URL in a new tab, and with a name for files. */
export function testInBrowsers(title, callback) {
  for (const [name, browser] of Object.entries(browsers)) {
    test(`${name}: ${title}`, async () => {
      const [tabs, errors] = [[], []];
      try {
        await callback(async (url) => tabs[tabs.push(await openTab(browser, url, errors)) - 1], name);
      } finally {
        for (const { page } of tabs) await page.close();
      }
      assert.deepEqual(errors, []);
    });
  }
}
