// Tests `gildia play` in Chromium.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { startServer, testDirectory } from "./commands.mjs";
import { assertFitsAllViewports, withUrl } from "./pages.mjs";

/** Clicks the button of each of `moves` in order, and waits for the move counter after each. */
async function clickMoves({ page, waitForText, getText }, ...moves) {
  for (const move of moves) {
    const playedCount = Number((await getText("move-counter")).match(/\d+/));
    await page.click(`#move-options button[title="${move}"]`);
    await waitForText("move-counter", new RegExp(`^move ${playedCount + 1}\\b`));
  }
}

test("manual moves trigger a fault's deadlock, and can be undone, redone and saved", async () => {
  const { url } = await startServer("play -Z 2 -N 1 --fault no-tie-break");
  await withUrl(url, async (driver) => {
    const { page, pressKeys, waitForText, getText } = driver;
    await waitForText("move-counter", "move 0");
    await clickMoves(driver, "0 ends rest", "1 ends rest", "0 -> 1 request");
    assert.equal(await page.locator("#channels button:disabled").textContent(), "CONFIRM");
    await clickMoves(driver, "1 -> 0 request", "0 -> 1 confirm", "1 -> 0 confirm");
    assert.match(await getText("violations"), /^Deadlock: .*thief 0 waits/);
    assert.match(await getText("event"), /^Thief 0 /);
    await pressKeys("u");
    await waitForText("verdict", "No rule broken so far");
    const measureButtons = () =>
      page.$$eval("#move-panel .row button", (buttons) => buttons.map((button) => button.offsetTop));
    const buttonPositions = await measureButtons();
    await page.click("#redo");
    await waitForText("verdict", "Broken: deadlock");
    assert.deepEqual(await measureButtons(), buttonPositions);
    await assertFitsAllViewports(page);

    for (const link of ["script", "page"]) {
      const [download] = await Promise.all([page.waitForEvent("download"), page.click(`#save >> text="${link}"`)]);
      await download.saveAs(join(testDirectory, download.suggestedFilename()));
    }
  });
  assert.match(readFileSync(join(testDirectory, "moves.txt"), "utf8"), /^guild Z=2 .*\n#.*\n0 ends rest\n(.*\n){5}$/);
  for (const savedUrl of [
    pathToFileURL(join(testDirectory, "game.html")).href,
    (await startServer("play --script moves.txt")).url,
  ]) {
    await withUrl(savedUrl, ({ waitForText }) => waitForText("verdict", "Broken: deadlock"));
  }
});

test("autoplay skips a held channel and a frozen thief", async () => {
  const { url } = await startServer("play -Z 3 -N 1");
  await withUrl(url, async ({ page, pressKeys, waitForText, getText }) => {
    await page.click("#hold");
    await page.getByLabel("Freeze thief 2").click();
    await page.locator('[aria-label="Freeze thief 2"][aria-pressed=true]').waitFor();
    await pressKeys(" ");
    await page.locator("#autoplay.unavailable").waitFor();
    assert.match(
      await getText("channels"),
      /^0 → 1REQUEST\(stamp 1\)CONFIRMhold0 → 2REQUEST.*1 → 2REQUEST\(stamp 1\)hold$/,
    );
    await page.getByLabel("Hold 0 → 1").click();
    await page.locator("#autoplay:not(.unavailable)").waitFor();
    await page.getByLabel("Freeze thief 2").click();
    await page.click("#autoplay");
    await waitForText("verdict", "All five rules held");
    assert.equal(await getText("channels"), "Nothing more can happen.");
  });
});

test("clicking a message in the ring delivers it, and the checker's hint leads to a violation", async () => {
  const { url } = await startServer("play -Z 2 -D 1 -N 1 --fault early-reopen --time-limit 1m");
  await withUrl(url, async (driver) => {
    const { page, pressKeys, waitForText, getText } = driver;
    await waitForText("move-counter", "move 0");
    await clickMoves(driver, "0 ends rest");
    const ringBounds = await page.locator("#ring").boundingBox();
    for (let x = ringBounds.width * 0.4; (await getText("move-counter")) === "move 1"; x += 12) {
      assert.ok(x < ringBounds.width, "no click across the ring hit a message");
      await page.mouse.click(ringBounds.x + x, ringBounds.y + ringBounds.height / 2 + 5, { delay: 50 });
    }
    assert.match(await getText("channels"), /^1 → 0CONFIRM/);

    await page.click("#request-advice");
    await waitForText("advice", /^Yes, in \d+ moves: the quarantine rule is broken/);
    const moveCount = Number((await getText("advice")).match(/\d+/));
    await page.click(".hinted");
    await pressKeys(...Array(moveCount - 1).fill("n"));
    await waitForText("verdict", "Broken: quarantine");
  });
});

test("quick clicks each count once, and the move panel never shows another moment than the diagram", async () => {
  const { url } = await startServer("play -Z 4 -D 1");
  await withUrl(url, async ({ page, pressKeys, waitForText, getText }) => {
    await waitForText("move-counter", "move 0");
    await page.route("**/api/command", (route) => setTimeout(() => route.continue(), 100));
    await page.evaluate(() => {
      const timerButton = document.querySelector("#timers button");
      const otherButtons = ["next-move", "next-move", "undo", "next-move"].map((id) => document.getElementById(id));
      for (const button of [timerButton, timerButton, ...otherButtons]) button.click();
    });
    await pressKeys("g");
    await page.keyboard.type("49\n");
    await waitForText("move-counter", /^move 49$/);
    assert.equal(await getText("status"), "");
    assert.match(await getText("timers"), /end robbery/);

    await page.click("#back");
    await waitForText("move-counter", "move 48 of 49");
    assert.doesNotMatch(await getText("timers"), /end robbery/);
    await page.locator("#scrubber").fill("0.3");
    await page.locator("#move-options").waitFor({ state: "hidden" });
    await page.click("#resume");
    await page.locator("#move-options").waitFor();
  });
});

test("autoplay stops at a violation that only the audit sees, and the checker agrees", async () => {
  const moves =
    "1 -> 0, 0 ends rest, 0 -> 1, 0 -> 2, 1 -> 0, 2 -> 0, 0 -> 2, 2 ends paperwork, 2 -> 0, 1 ends quarantine 0";
  const { url } = await startServer("play -Z 3 -D 1 -N 2 --fault skip-house-confirms");
  const sendCommand = async (command) => {
    const request = {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ command }),
    };
    return (await (await fetch(`${url}api/command`, request)).json())[1];
  };
  while ((await sendCommand("step")).lastMove !== "1 ends robbery");
  for (const move of moves.split(", ")) await sendCommand({ move });
  await sendCommand({ freeze: [1, true] });
  await withUrl(url, async ({ pressKeys, waitForText, getText }) => {
    await waitForText("verdict", "No rule broken so far");
    await pressKeys(" ");
    await waitForText("verdict", "Broken: quarantine");
    await waitForText("autoplay", "Let the rest run");
    assert.match(await getText("timers"), /end robbery/);
    assert.doesNotMatch(await getText("knowledge"), /Awaits CONFIRM/);
    await pressKeys("c");
    await waitForText("advice", "Yes, already: the quarantine rule is broken");
  });
});
