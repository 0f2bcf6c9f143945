// Prints the benchmark tables of `watch` and `play`. Arguments: the gildia executable, then optional section names
// (default: all). Writes its files to the current directory.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { launchChromium } from "../tests/chromium.mjs";

const GILDIA = process.argv[2];
const SHORT_DURATION_OPTIONS = "--paperwork-time 3ms --robbery-time 7ms --quarantine-time 3ms";
const ZERO_DURATION_OPTIONS = "--paperwork-time 0 --robbery-time 0 --quarantine-time 0";
const browser = await launchChromium();

const splitArguments = (text) => text.split(" ");
const runGildia = (command) => execFileSync(GILDIA, splitArguments(command));
const computeMedian = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const printRow = (...cells) => console.log(`| ${cells.join(" | ")} |`);

function printTableHeader(title, ...columns) {
  console.log(`\n## ${title}\n`);
  printRow(...columns);
  console.log(`|${"---|".repeat(columns.length)}`);
}

async function measureMs(callback) {
  const startTime = performance.now();
  await callback();
  return performance.now() - startTime;
}

/** Calls `callback` while the `watch` or `play` server started by `command` is running. */
async function withServer(command, callback) {
  const child = spawn(GILDIA, splitArguments(command), { stdio: ["ignore", "pipe", "inherit"] });
  const url = `${(await once(child.stdout, "data"))[0]}`.trim();
  const readMemoryMib = (key) => readFileSync(`/proc/${child.pid}/status`, "utf8").match(`${key}:\\s*(\\d+)`)[1] / 1024;
  const result = await callback({ url, readMemoryMib });
  child.kill();
  await once(child, "exit");
  return result;
}

async function withPage(url, callback) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 720 } });
  await page.goto(url);
  const result = await callback(page);
  await page.close();
  return result;
}

/** Runs gildia under MPI for `seconds`, and returns the throughput in robberies per second. */
async function measureThroughput(thiefCount, options, seconds) {
  const args = splitArguments(
    `-np ${thiefCount} ${GILDIA} ${options} --time-limit ${seconds}s --trace t --force --summary -`,
  );
  const env = { ...process.env, MPIEXEC_TIMEOUT: `${seconds + 60}` };
  const job = spawn(process.env.MPIRUN ?? "mpirun", args, { env, stdio: ["ignore", "pipe", "inherit"] });
  return JSON.parse(Buffer.concat(await job.stdout.toArray())).robberies / seconds;
}

function runAfterRemovingTrace(callback) {
  rmSync("t", { recursive: true, force: true });
  return callback();
}

const formatLineRecord = (timestamp, text) => `${JSON.stringify({ rank: 0, t: timestamp, ev: "line", text })}\n`;

/**
 * Watches a trace to which `writeLines` appends timestamped lines. Returns the write time and display time of each
 * displayed line.
 */
function measureDisplayTimes(initialLines, writeLines) {
  writeFileSync("lag.jsonl", `{"gildia_trace":2,"thieves":1}\n${initialLines.join("")}`);
  const observePage = async (page) => {
    await page.evaluate(() => {
      window.observations = [];
      const caption = document.getElementById("event");
      const recordObservation = () => {
        const [, writeTime] = caption.textContent.match(/now (\d+)/) ?? [];
        if (writeTime && writeTime !== window.observations.at(-1)?.writeTime)
          window.observations.push({ writeTime, displayTime: Date.now() });
      };
      new MutationObserver(recordObservation).observe(caption, { childList: true });
    });
    await writeLines((timestamp, copyCount = 1) =>
      appendFileSync("lag.jsonl", formatLineRecord(timestamp, `now ${Date.now()}`).repeat(copyCount)),
    );
    return page.evaluate(() => window.observations);
  };
  return withServer("watch lag.jsonl", ({ url }) => withPage(url, observePage));
}

async function benchmarkLag() {
  printTableHeader("From a line's writing to its place on the page", "events before it", "median", "longest");
  for (const initialEventCount of [0, 100_000]) {
    const initialLines = Array.from({ length: initialEventCount }, (_, timestamp) =>
      formatLineRecord(timestamp, `line ${timestamp}`),
    );
    const observations = await measureDisplayTimes(initialLines, async (appendLines) => {
      await sleep(1500);
      for (let lineIndex = 0, startTime = Date.now(); lineIndex < 40; lineIndex++) {
        appendLines(1e9 + (Date.now() - startTime) * 1e6);
        await sleep(610);
      }
    });
    const lags = observations.map(({ writeTime, displayTime }) => displayTime - writeTime);
    printRow(initialEventCount, `${computeMedian(lags)} ms`, `${Math.max(...lags)} ms`);
  }
}

async function benchmarkHighRateLag() {
  printTableHeader("The age of a fast run's picture, as the next replaces it", "the run writes", "median", "longest");
  for (const linesPerMs of [10, 50, 250]) {
    const observations = await measureDisplayTimes([], async (appendLines) => {
      for (let startTime = Date.now(), lastWriteTime = startTime; lastWriteTime < startTime + 20_000; await sleep(10)) {
        const now = Date.now();
        appendLines((now - startTime) * 1e6, (now - lastWriteTime) * linesPerMs);
        lastWriteTime = now;
      }
    });
    const ages = observations
      .slice(1)
      .map(({ displayTime }, previousIndex) => displayTime - observations[previousIndex].writeTime);
    printRow(`${linesPerMs},000 events/s`, `${computeMedian(ages)} ms`, `${Math.max(...ages)} ms`);
  }
}

async function benchmarkOverhead() {
  printTableHeader("A run's speed beside watch", "run", "alone, robberies/s", "with watch", "with its page too");
  for (const [name, thiefCount, durationOptions] of [
    ["Z=10, 3/7/3 ms", 10, SHORT_DURATION_OPTIONS],
    ["Z=10, zero times", 10, ZERO_DURATION_OPTIONS],
    ["Z=2, zero times", 2, ZERO_DURATION_OPTIONS],
  ]) {
    const rounds = [];
    for (let round = 0; round < 3; round++) {
      const measureRun = () => measureThroughput(thiefCount, durationOptions, 3);
      const baselineThroughput = await runAfterRemovingTrace(measureRun);
      const throughputWithWatch = await runAfterRemovingTrace(() => withServer("watch t", measureRun));
      const throughputWithPage = await runAfterRemovingTrace(() =>
        withServer("watch t", ({ url }) => withPage(url, measureRun)),
      );
      rounds.push([
        baselineThroughput,
        throughputWithWatch / baselineThroughput,
        throughputWithPage / baselineThroughput,
      ]);
    }
    const [baselineThroughput, ...ratios] = [0, 1, 2].map((column) =>
      computeMedian(rounds.map((round) => round[column])),
    );
    printRow(name, baselineThroughput.toFixed(0), ...ratios.map((ratio) => `${ratio.toFixed(2)}x`));
  }
}

async function benchmarkMemory() {
  printTableHeader("Memory while watching Z=10 at 30/70/30 ms", "after", "watch", "the page's heap");
  rmSync("t", { recursive: true, force: true });
  await withServer("watch t", ({ url, readMemoryMib }) =>
    withPage(url, async (page) => {
      const [throughputPromise, cdpSession] = [
        measureThroughput(10, SHORT_DURATION_OPTIONS.replaceAll("ms", "0ms"), 152),
        await page.context().newCDPSession(page),
      ];
      for (const [seconds, sleepSeconds] of [
        [15, 15],
        [60, 45],
        [150, 90],
      ]) {
        await sleep(sleepSeconds * 1000);
        await cdpSession.send("HeapProfiler.collectGarbage");
        const { usedSize } = await cdpSession.send("Runtime.getHeapUsage");
        printRow(`${seconds} s`, `${readMemoryMib("VmRSS").toFixed(0)} MiB`, `${(usedSize / 2 ** 20).toFixed(1)} MiB`);
      }
      await throughputPromise;
    }),
  );
}

async function benchmarkFinishedRun() {
  printTableHeader("Watching a run that has ended", "run", "first frame", "verdict", "memory", "audit's time");
  for (const runOptions of [
    "-Z 6 -N 20",
    "-Z 6 -N 10500",
    "-Z 6 -N 105000",
    "-Z 64 -N 1450",
    "-Z 1000 -N 20000 --protocol relay",
  ]) {
    runGildia(`sim -q --seed 1 ${runOptions} --trace t --force`);
    const auditMs = await measureMs(() => runGildia("audit t"));
    await withServer("watch t", async ({ url, readMemoryMib }) => {
      const fetchFrame = async () => (await (await fetch(`${url}api/frame/-1`)).json())[1];
      const firstFrameMs = await measureMs(fetchFrame);
      const remainingMs = await measureMs(async () => {
        for (let lastFrame = await fetchFrame(); !lastFrame.hasEnded; lastFrame = await fetchFrame()) await sleep(50);
      });
      const formattedTimes = [firstFrameMs, firstFrameMs + remainingMs, auditMs].map(
        (time) => `${(time / 1000).toFixed(2)} s`,
      );
      printRow(
        `\`${runOptions}\``,
        formattedTimes[0],
        formattedTimes[1],
        `${readMemoryMib("VmHWM").toFixed(0)} MiB`,
        formattedTimes[2],
      );
    });
  }
}

/** Appends the last 30 s of a simulated two-hour run in real time, to a trace that has all the rest. */
async function benchmarkLecture() {
  printTableHeader("The end of a two-hour lecture", "run", "events", "oldest verdict", "slowest frame", "memory");
  for (const runOptions of ["-Z 6", "-Z 16"]) {
    runGildia(`sim -q --seed 1 ${runOptions} --time-limit 2h --trace t --force`);
    const lines = execFileSync("tail", ["-n", "100000", "t/trace.jsonl"], {
      encoding: "utf8",
      maxBuffer: 1 << 30,
    }).split(/(?<=\n)/);
    const startSeconds = 7170;
    const getSeconds = (line) => JSON.parse(line).t / 1e9;
    const pendingLines = lines.slice(lines.findIndex((line) => getSeconds(line) > startSeconds));
    const eventCount = Number.parseInt(execFileSync("wc", ["-l", "t/trace.jsonl"]), 10);
    truncateSync("t/trace.jsonl", statSync("t/trace.jsonl").size - Buffer.byteLength(pendingLines.join("")));
    await withServer("watch t", async ({ url, readMemoryMib }) => {
      const fetchRun = async () => (await (await fetch(`${url}api/frame/-1`)).json())[1].run;
      while ((await fetchRun()).overview.isSample) await sleep(200);
      let [maxAgeSeconds, maxFrameMs] = [0, 0];
      for (const startTime = Date.now(); Date.now() < startTime + 29_000; await sleep(200)) {
        const seconds = startSeconds + (Date.now() - startTime) / 1000;
        appendFileSync(
          "t/trace.jsonl",
          pendingLines
            .splice(
              0,
              pendingLines.findIndex((line) => getSeconds(line) > seconds),
            )
            .join(""),
        );
        const frameMs = await measureMs(async () => {
          maxAgeSeconds = Math.max(
            maxAgeSeconds,
            seconds - ((await fetchRun()).findings.auditedUntil ?? Infinity) / 1e9,
          );
        });
        maxFrameMs = Math.max(maxFrameMs, frameMs);
      }
      const figures = [
        `${maxAgeSeconds.toFixed(0)} s`,
        `${maxFrameMs.toFixed(0)} ms`,
        `${readMemoryMib("VmHWM").toFixed(0)} MiB`,
      ];
      printRow(`\`${runOptions}\``, `${(eventCount / 1e6).toFixed(1)} M`, ...figures);
    });
  }
}

async function benchmarkPlay() {
  printTableHeader("Playing", "game", "moves", "a move", "asking the checker", "its answer");
  for (const [options, moveCount] of [
    ["-Z 3", 10],
    ["-Z 4 -D 1", 30],
    ["-Z 4 -D 1 --protocol token", 10],
    ["-Z 2 -N 1 --fault per-tag-fifo", 1],
    ["-Z 4 -P 2 --fault skip-queue-confirms --rule office", 2],
    ["-Z 4 -D 1 --fault skip-house-confirms", 30],
    ["-Z 3 --fault no-tie-break", 12],
    ["-Z 16 -N 200", 2000],
  ]) {
    await withServer(`play ${options}`, async ({ url }) => {
      const headers = { "content-type": "application/json" };
      const postRequest = async (path, body) =>
        (await fetch(`${url}api/${path}`, { method: "POST", headers, body })).text();
      const durationsMs = [];
      for (let move = 0; move < moveCount; move++)
        durationsMs.push(await measureMs(() => postRequest("command", '{"command":"step"}')));
      let answer;
      const adviceMs = await measureMs(async () => {
        answer = JSON.parse(await postRequest("check")).text.match(/^(Yes|No|Cannot tell)/)[0];
      });
      printRow(
        `\`${options}\``,
        moveCount,
        `${computeMedian(durationsMs.slice(-9)).toFixed(0)} ms`,
        `${(adviceMs / 1000).toFixed(2)} s`,
        answer,
      );
    });
  }
}

const sections = {
  lag: benchmarkLag,
  highRateLag: benchmarkHighRateLag,
  overhead: benchmarkOverhead,
  memory: benchmarkMemory,
  finishedRun: benchmarkFinishedRun,
  lecture: benchmarkLecture,
  play: benchmarkPlay,
};
for (const name of process.argv.length > 3 ? process.argv.slice(3) : Object.keys(sections)) await sections[name]();
await browser.close();
