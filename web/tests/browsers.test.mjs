// Tests in Chromium and Firefox that the page tells the truth, and leads from a verdict to its cause.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { appendFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { getFileUrl, testInBrowsers } from "./browsers.mjs";
import { recordTrace, runGildia, startMpiRun, startServer, stopProcess, testDirectory } from "./commands.mjs";

const getProjectPath = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const getCasePath = (name) => getProjectPath(`tests/programs/judge/cases/${name}`);

async function openSimulatedRun(openTab, options) {
  recordTrace(`sim -q --seed 1 ${options}`);
  assert.equal(runGildia("view", "t", "-o", "run.html").status, 0);
  const tab = await openTab(getFileUrl("run.html"));
  await tab.waitForText("event", /./);
  return tab;
}

/** Runs in the browser. Makes the next `failureCount` requests to `endpoint` fail after the server has handled them. */
function dropResponses([endpoint, failureCount]) {
  const realFetch = window.fetch;
  window.droppedCount = 0;
  window.fetch = async (url, request) => {
    const response = await realFetch(url, request);
    if (!url.includes(endpoint) || window.droppedCount >= failureCount) return response;
    window.droppedCount++;
    throw new TypeError("the response was dropped");
  };
}

testInBrowsers("watch retries a dropped request, and follows the run to its verdict", async (openTab, name) => {
  const { page, waitForText, getText } = await openTab((await startServer(`watch live-${name}`)).url);
  await waitForText("status", "Waiting for the run");
  const mpiRun = startMpiRun(4, `--forever --robbery-time 100ms --trace live-${name}`);
  await waitForText("locations", "#");
  await page.evaluate(dropResponses, ["frame", 5]);
  await waitForText("connection", "cannot be reached");
  assert.match(await getText("verdict"), /^No rule broken so far/);
  await waitForText("connection", /^$/);
  mpiRun.kill("SIGUSR1");
  await waitForText("verdict", "All five rules held");
  const isPainted = (canvas) =>
    canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean);
  for (const canvas of ["#ring", "#diagram"]) assert.ok(await page.$eval(canvas, isPainted), canvas);
});

testInBrowsers("a trace that turns unreadable or is removed has no verdict", async (openTab) => {
  const server = await startServer("watch t");
  const { waitForText, getText } = await openTab(server.url);
  for (const [damageTrace, badge] of [
    [() => appendFileSync(join(testDirectory, "t/trace.jsonl"), "oops\n"), "Unreadable"],
    [() => rmSync(join(testDirectory, "t"), { recursive: true }), "No run yet"],
  ]) {
    recordTrace(`sim -q -N ${badge.length}`);
    await waitForText("summary", "PASS");
    damageTrace();
    await waitForText("verdict", badge);
    assert.match(await getText("summary-body"), /^No verdict/);
  }
  await stopProcess(server);
});

testInBrowsers("two tabs follow one game, and a stale click erases nothing", async (openTab) => {
  const { url } = await startServer("play -Z 4 -D 1");
  const staleTab = await openTab(url);
  await staleTab.waitForText("move-counter", "move 0");
  await staleTab.page.evaluate(() => {
    window.staleButton = document.querySelector('[title="2 ends rest"]');
  });
  const activeTab = await openTab(url);
  await activeTab.waitForText("move-counter", "move 0");
  await activeTab.page.type("#target-move", "29\n");
  await staleTab.waitForText("move-counter", "move 29");
  await staleTab.page.keyboard.press("u");
  await activeTab.waitForText("move-counter", "move 28 of 29");
  await activeTab.page.keyboard.press("Home");
  await staleTab.waitForText("move-counter", "move 0 of 29");
  await staleTab.page.evaluate(() => window.staleButton.click());
  await staleTab.waitForText("status", "another tab has changed the game");
  assert.equal(await activeTab.getText("move-counter"), "move 0 of 29");
});

testInBrowsers("a move whose response is lost counts once, and the game outlives its server", async (openTab) => {
  const server = await startServer("play --robbery-time 9s");
  const { page, waitForText } = await openTab(server.url);
  await waitForText("move-counter", "move 0");
  await page.evaluate(dropResponses, ["command", 2]);
  for (const key of ["n", "n", "n", "u"]) await page.keyboard.press(key);
  await waitForText("move-counter", "move 2 of 3");

  await stopProcess(server);
  await waitForText("connection", "gildia play has been stopped");
  const saveFile = (id) =>
    new Promise((resolve) => {
      HTMLAnchorElement.prototype.click = () => {};
      URL.createObjectURL = (blob) => resolve(blob.text());
      document.getElementById(id).click();
    });
  assert.match(await page.evaluate(saveFile, "save-script"), /^guild .* robbery-time=9s\n#.*\n.*\n.*\n$/);
  writeFileSync(join(testDirectory, "game.html"), await page.evaluate(saveFile, "save-page"));
  const savedTab = await openTab(getFileUrl("game.html"));
  await savedTab.waitForText("verdict", "No rule broken so far");
  assert.equal(await savedTab.getText("part-notice"), "An unfinished game, saved after 2 moves.");
  assert.deepEqual(await savedTab.listTexts(".truncated"), []);
});

/** Runs in the browser. Steps through the run, and lists the distinct sets of tokens that have exactly one location. */
async function listTokenSets() {
  const tokenSets = new Set();
  const { Run } = await import("gildia/run.js");
  const { TokenIndex } = await import("gildia/tokens.js");
  const run = await Run.fromBase64(document.getElementById("run").textContent);
  const tokenIndex = new TokenIndex(run);
  for (let cursor = -1; cursor < run.eventCount; cursor++) {
    const tokens = tokenIndex.listTokens(cursor).filter(({ holders, transfer }) => holders.length + !!transfer === 1);
    tokenSets.add(`${tokens.map(({ name }) => name).filter((name) => name !== "door")}`);
  }
  return [...tokenSets];
}

testInBrowsers("at every event, each token is either held or in flight", async (openTab) => {
  const houses = "house 0,house 1,house 2";
  for (const [options, expectedTokens] of [
    ["--protocol token", `bench,${houses}`],
    ["--protocol relay", "the duty"],
    ...["suzuki-kasami", "raymond", "naimi-trehel"].map((lock) => [`--house-lock ${lock}`, houses]),
  ]) {
    const { page, goToTarget, listTexts } = await openSimulatedRun(
      openTab,
      `-Z 5 -D 3 -N 40 --latency 20ms..200ms ${options}`,
    );
    assert.deepEqual(await page.evaluate(listTokenSets), [expectedTokens], options);
    for (const time of ["0s", "2.2s", "7.1s"]) {
      await goToTarget(time);
      const tokens = (await listTexts(".token")).filter((text) => !text.startsWith("door"));
      assert.equal(tokens.length, expectedTokens.split(",").length, `${options} at ${time}`);
    }
  }
});

/** Runs in the browser. Returns the position of each house and desk, and whether it is in view without scrolling. */
function measureTiles() {
  const bottom = Math.min(
    document.getElementById("locations").getBoundingClientRect().bottom,
    document.querySelector("footer").getBoundingClientRect().top,
  );
  const rects = [...document.querySelectorAll(".house, .desks")].map((tile) => tile.getBoundingClientRect());
  return rects.map((rect) => ({
    x: rect.x,
    y: rect.y,
    isInView: rect.bottom <= bottom + 1 && rect.right <= innerWidth,
  }));
}

testInBrowsers("the office and every house are in view, and stay in place", async (openTab) => {
  for (const options of ["-Z 20 -P 8 -D 1", "-Z 20 -P 10 -D 12", "-Z 64 -P 20 -D 40"]) {
    const { page, resize, goToTarget, listTexts } = await openSimulatedRun(openTab, `${options} -N 80 --assign random`);
    for (const [width, height] of [
      [1024, 768],
      [1280, 720],
      [390, 844],
    ]) {
      await resize(width, height);
      const layouts = [];
      for (const time of ["0.9s", "2.1s"]) {
        await goToTarget(time);
        await page.evaluate(() => scrollTo(0, 0));
        layouts.push(await page.evaluate(measureTiles));
      }
      assert.ok(
        layouts[0].every(({ isInView }) => isInView),
        `${options} at ${width}×${height}`,
      );
      assert.deepEqual(layouts[0], layouts[1]);
    }
    await goToTarget("robbery 2");
    assert.ok((await listTexts(".house.robbery .house-icon .thief")).length >= 2);
  }
});

/** Judges a program that fails, opens its page, and returns the tab with the JSON report. */
async function openJudgedRun(openTab, rankCount, rules, command) {
  const options = `-n ${rankCount} --seed 5 -o judged --force --summary - --rules`.split(" ");
  const { stdout, stderr } = runGildia("judge", ...options, rules, "--", ...command);
  assert.ok(stdout, stderr);
  const report = JSON.parse(stdout);
  const tab = await openTab(getFileUrl(report.page));
  await tab.waitForText("violations", /./);
  const expectedSteps = report.steps.map(({ time_s, rank }) => `${time_s.toFixed(2)} s: rank ${rank}`);
  assert.deepEqual(
    (await tab.listTexts("#steps li > a")).map((text) => text.match(/^.*?rank \d+/)[0]),
    expectedSteps,
  );
  return { ...tab, report };
}

function compileProgram(path) {
  execFileSync(process.env.MPICC ?? "mpicc", ["-g", path, "-o", "program", "-pthread"], { cwd: testDirectory });
  return "./program";
}

testInBrowsers("a C program's page leads from the late message to the violation", async (openTab) => {
  const command = [compileProgram(getProjectPath("examples/boat.c")), "hasty"];
  const { page, report, listTexts, getText } = await openJudgedRun(
    openTab,
    5,
    getProjectPath("examples/boat.toml"),
    command,
  );
  assert.match(
    (await listTexts("#steps .choice"))[0],
    /sends tag \d \[\d+, \d+\] .* delayed by .*boat\.c:\d+.*MPI_Send\(/,
  );
  assert.match(await getText("violations"), /^The boat rule is broken/);
  await page.click("#steps .choice a");
  const [, seconds] = (await getText("event")).match(/^Rank \d.* sends tag \d \[\d+, \d+\] to rank \d.*?at ([\d.]+) s/);
  assert.ok(Math.abs(seconds - report.steps.find((step) => step.is_choice).time_s) < 1e-3);
  await page.keyboard.press("Home");
  for (let count = 0; !(await getText("event")).includes(", thread 1, receives"); count++) {
    assert.ok(count < 50, "no event names the listener thread");
    await page.keyboard.press("ArrowRight");
  }
});

testInBrowsers("a hang is drawn as a wait-for graph", async (openTab) => {
  const command = [compileProgram(getCasePath("coordinator.c")), "drop_request"];
  const { listTexts } = await openJudgedRun(openTab, 5, getCasePath("two_slots.toml"), command);
  assert.ok((await listTexts("#cause .edge")).some((text) => /^[1-4] waits for 0$/.test(text)));
  assert.ok((await listTexts("#cause code")).length > 0);
});

testInBrowsers("a Python program's page shows its source lines and payloads", async (openTab) => {
  const command = [process.env.MPI_PYTHON, getCasePath("listener.py"), "stale_clock"];
  const { getText } = await openJudgedRun(openTab, 3, getCasePath("section.toml"), command);
  assert.match(await getText("steps"), /listener\.py:\d+.*\d+: .*\(/);
  assert.match(await getText("violations"), /rule is broken/);
});
