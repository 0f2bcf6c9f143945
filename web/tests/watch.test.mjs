// Tests `gildia watch` in Chromium against real MPI runs.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { getFixturePath, startMpiRun, startServer, stopProcess, testDirectory } from "./commands.mjs";
import { assertFitsAllViewports, withUrl } from "./pages.mjs";

const SHORT_DURATION_OPTIONS = "--paperwork-time 30ms --robbery-time 70ms --quarantine-time 30ms";

test("watch waits for a run, tracks it, pauses, resumes after a reload, and shows the final verdict", async () => {
  const { url } = await startServer("watch live");
  await withUrl(url, async ({ page, pressKeys, getText, waitForText, goToTarget }) => {
    await waitForText("status", "Waiting for the run");
    const mpiRun = startMpiRun(4, `--forever -D 1 --latency 20ms..40ms ${SHORT_DURATION_OPTIONS} --trace live`);
    await waitForText("verdict", "No rule broken so far");
    await waitForText("locations", /#([3-9]|\d\d)/);
    await waitForText("locations", "defers CONFIRM to");

    await pressKeys(" ");
    await waitForText("status", "Paused, while the run goes on");
    await goToTarget("robbery 1");
    const pausedCaption = await getText("event");
    const summary = await getText("summary-body");
    await page.waitForFunction(
      (previousText) => document.getElementById("summary-body").textContent !== previousText,
      summary,
    );
    assert.match(pausedCaption, /^Robbery 1:/);
    assert.equal(await getText("event"), pausedCaption);
    await pressKeys("End");
    await waitForText("status", "Live.");
    assert.notEqual(await getText("event"), pausedCaption);

    await page.reload();
    await waitForText("locations", /#\d/);
    await assertFitsAllViewports(page);
    mpiRun.kill("SIGUSR1");
    await waitForText("verdict", "All five rules held");
    assert.match(await getText("status"), /^The run has ended/);
    assert.match(await getText("event"), /finishes/);
    await waitForText("play", "Play");
  });
});

test("a killed rank gives an incomplete verdict, and the next run in the directory replaces it", async () => {
  const { url } = await startServer("watch killed");
  await withUrl(url, async ({ page, waitForText, getText }) => {
    const mpiRun = startMpiRun(4, `--forever ${SHORT_DURATION_OPTIONS} --trace killed`);
    await waitForText("locations", /#([3-9]|\d\d)/);
    // Open MPI's ranks are children of the launcher, and MPICH's are children of a proxy process.
    const findNewestChild = (parentPid) =>
      execFileSync("pgrep", ["-n", "-P", `${parentPid}`], { encoding: "utf8" }).trim();
    const isRank = (pid) => readFileSync(`/proc/${pid}/comm`, "utf8") === "gildia\n";
    const childPid = findNewestChild(mpiRun.pid);
    process.kill(Number(isRank(childPid) ? childPid : findNewestChild(childPid)), "SIGKILL");
    await waitForText("status", "Nothing has been written for");
    await waitForText("verdict", "Incomplete");
    assert.equal(await page.locator(".zone .thief.truncated").count(), 4);

    await mpiRun.exited;
    startMpiRun(3, `-N 4 --protocol relay ${SHORT_DURATION_OPTIONS} --trace killed --force`);
    await waitForText("run-description", "3 thieves");
    await waitForText("verdict", "All five rules held");
    assert.doesNotMatch(await getText("kinds"), /confirm/);
  });
});

test("a high-rate run is sampled, and fully audited after it ends", async () => {
  const { url } = await startServer("watch fast");
  await withUrl(url, async ({ waitForText }) => {
    await waitForText("status", "Waiting for the run");
    startMpiRun(2, "-N 40000 --paperwork-time 0 --robbery-time 0 --quarantine-time 0 --trace fast");
    await waitForText("status", /Too fast to follow: this is a sample.*gets its verdict when it ends/);
    await waitForText("verdict", "All five rules held");
    await waitForText("status", "The run has ended. Only the latest events");
  });
});

test("a partial line from an external program is buffered, and a violation is reported immediately", async () => {
  const [file, trace] = [
    join(testDirectory, "foreign.jsonl"),
    readFileSync(getFixturePath("lucky-house.jsonl"), "utf8"),
  ];
  const watcher = await startServer("watch foreign.jsonl");
  await withUrl(watcher.url, async ({ page, waitForText, getText }) => {
    const splitOffset = trace.indexOf("house_enter");
    appendFileSync(file, trace.slice(0, splitOffset));
    await waitForText("verdict", "No rule broken so far");
    appendFileSync(file, trace.slice(splitOffset, -30));
    await waitForText("verdict", "Broken: house");
    await page.click("#violations >> text=thief 3 breaks into house 0");
    assert.match(await getText("event"), /^Thief 3 breaks into house 0.*foreign.jsonl:63$/);
    await stopProcess(watcher);
    await waitForText("connection", "gildia watch has been stopped");
    assert.match(await getText("verdict"), /Broken: house/);
  });
});
