// Tests that the replay page displays correct data, and that all content is reachable and legible.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { waitForRender } from "./chromium.mjs";
import { getFixturePath, recordTrace, testDirectory } from "./commands.mjs";
import { assertFitsAllViewports, stepUntilEvent, withReplayPage } from "./pages.mjs";

/** Runs in the browser. Returns the state that the page would display at each of `times`. */
async function captureStatesAt(times) {
  const modules = await Promise.all(
    ["run", "player", "snapshot", "in_flight_messages"].map((name) => import(`gildia/${name}.js`)),
  );
  const { Run, Player, buildSnapshot, listInFlightMessages, findLastIndexAtMost } = Object.assign({}, ...modules);
  const player = new Player(await Run.fromBase64(document.getElementById("run").textContent));
  const { run, locations } = player;
  return times.map((time) => {
    const cursor = findLastIndexAtMost(run.axes.real, time);
    Object.assign(player, { axis: "real", time, cursor });
    const thieves = run.eventsByRank.map((rankEvents, rank) => ({
      state: run.getEventName(locations.stateEvents[rank][findLastIndexAtMost(locations.stateEvents[rank], cursor)]),
      knowledge: run.knowledge?.getLists(rank, cursor).filter(({ items }) => items.length > 0),
      lines: rankEvents
        .filter((event) => event <= cursor && run.getDescriptor(event).outputLine !== undefined)
        .slice(-6)
        .map((event) => run.getDescriptor(event).outputLine),
    }));
    const messages = listInFlightMessages(player).messages.map(
      ({ send, from, to }) => `${from} ${run.describeEvent(send)} ${to}`,
    );
    const tokens = player.tokens.listTokens(cursor).map(({ name, holders, transfer }) => [name, holders, transfer?.to]);
    return { snapshot: buildSnapshot(locations, cursor, time), tokens, thieves, messages: messages.sort() };
  });
}

async function assertPartsEqualWhole(trace, parts) {
  const listSampleTimes = ([from, to]) => [0, 0.01, 0.1, 0.3, 0.6, 1].map((fraction) => from + (to - from) * fraction);
  const expectedStates = [];
  await withReplayPage(trace, async ({ page }) => {
    for (const part of parts) expectedStates.push(await page.evaluate(captureStatesAt, listSampleTimes(part)));
  });
  for (const [index, part] of parts.entries()) {
    const assertPartMatches = async ({ page, getText }) => {
      assert.deepEqual(
        await page.evaluate(captureStatesAt, listSampleTimes(part)),
        expectedStates[index],
        `${trace} ${part}`,
      );
      assert.match(await getText("part-notice"), /^A part of the run/);
    };
    await withReplayPage(trace, assertPartMatches, ["--from", `${part[0]}ns`, "--to", `${part[1]}ns`]);
  }
}

test("a partial replay has the same state as the full replay", async () => {
  const randomizedOptions = "--robbery-time exp:700ms --rest-time exp:1s --latency exp:80ms -N 60";
  for (const options of [
    "-Z 4 -D 12 --quarantine-time 5s -N 40",
    `-Z 9 -D 2 ${randomizedOptions}`,
    `-Z 7 -D 3 --protocol token --assign random ${randomizedOptions}`,
    `-Z 8 -P 2 -D 2 --protocol relay ${randomizedOptions}`,
    `-Z 5 -D 60 --slow 1:30 --quarantine-time 9s ${randomizedOptions}`,
  ]) {
    recordTrace(`sim -q --seed 1 ${options}`);
    await assertPartsEqualWhole("t", [
      [10.5e9, 14e9],
      [3.3e9, 6e9],
      [17e9, 19.5e9],
    ]);
  }
  for (const name of ["boats.jsonl", "lasting-pair.jsonl", "killed.jsonl", "partner-reopens.jsonl"]) {
    let duration;
    await withReplayPage(getFixturePath(name), async ({ page }) => {
      duration = await page.evaluate(async () => {
        const { Run } = await import("gildia/run.js");
        return (await Run.fromBase64(document.getElementById("run").textContent)).axes.real.at(-1);
      });
    });
    await assertPartsEqualWhole(
      getFixturePath(name),
      [0.3, 0.7].map((fraction) => [Math.round(duration * fraction), duration]),
    );
  }
});

test("the guild panel renders tokens, waits and deferrals, and a forwarded request names its requester", async () => {
  recordTrace("sim -q --seed 1 -Z 8 --protocol token");
  await withReplayPage("t", async (driver) => {
    await driver.goToTarget("event 50");
    assert.match(await driver.getText("locations"), /bench.*: 7.*door.*: 0.*4 defers 1: next in line/);
    assert.match(await driver.getText("ring-legend"), /waits for.*deferred.*holds.*points to/);
    await driver.pressKeys("Home");
    await stepUntilEvent(driver, /^Thief 0 sends ASK\(bench, for thief [1-7]\)/);
  });
  recordTrace("sim -q --seed 1 -Z 6 -D 2");
  await withReplayPage("t", async ({ page, goToTarget, getText }) => {
    await goToTarget("0.9s");
    assert.match(await getText("locations"), /1 defers CONFIRM to 5 \(house 0\)/);
    for (const canvas of ["ring", "diagram"])
      assert.ok((await findPixels(page, canvas, "deferral")).length > 30, canvas);
  });
});

/** Returns the coordinates of the pixels of canvas `id` that have the colour `colorName`. */
function findPixels(page, id, colorName) {
  const scanCanvas = async ([id, colorName]) => {
    const { getColor } = await import("gildia/palette.js");
    const canvas = document.getElementById(id);
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d", { willReadFrequently: true });
    copy.drawImage(canvas, 0, 0);
    const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
    const [expectedRgb, matches] = [getColor(colorName).match(/\d+/g).map(Number), []];
    for (let offset = 0; offset < data.length; offset += 4) {
      const isMatch =
        data[offset + 3] > 200 && expectedRgb.every((value, channel) => Math.abs(data[offset + channel] - value) < 6);
      if (isMatch) matches.push({ x: (offset / 4) % canvas.width, y: Math.floor(offset / 4 / canvas.width) });
    }
    return matches;
  };
  return waitForRender(page).then(() => page.evaluate(scanCanvas, [id, colorName]));
}

test("at minimum zoom, every lane has both paperwork and robbery bars", async () => {
  recordTrace("sim -q --seed 1 -Z 6 -N 11000");
  await withReplayPage("t", async ({ page, pressKeys }) => {
    await pressKeys("d", "0");
    for (const [phase, trackCount] of [
      ["office", 2],
      ["house", 5],
    ]) {
      const pixelCountByRow = new Map();
      for (const { x, y } of await findPixels(page, "diagram", phase))
        if (x > 400 && x < 800) pixelCountByRow.set(y, (pixelCountByRow.get(y) ?? 0) + 1);
      const isFull = (y) => pixelCountByRow.get(y) > 300;
      const bars = [...pixelCountByRow.keys()].filter(
        (y) => !isFull(y - 1) && [0, 1, 2, 3, 4].every((rowOffset) => isFull(y + rowOffset)),
      );
      assert.equal(bars.length, trackCount + 6, phase);
    }
  });
});

test("the guild panel renders the queue in key order, every desk, and every house or a hidden count", async () => {
  const requests = recordTrace("sim -q -Z 4 -N 2 --seed 1").filter(({ kind }) => kind === "request");
  // The last four requests retire their thieves, so no RELEASE removes them.
  const finalQueue = requests.slice(-4).sort((left, right) => left.stamp - right.stamp || left.rank - right.rank);
  const expectedRanks = finalQueue.map(({ rank }) => `${rank}`);
  await withReplayPage("t", async ({ page, goToTarget }) => {
    await goToTarget("event 175");
    assert.deepEqual(await page.locator(".queue .thief").allTextContents(), expectedRanks);
    assert.equal(await page.locator(".desks i").count(), 4);
  });
  recordTrace("sim -q -Z 7 -D 40");
  await withReplayPage("t", async ({ page }) => assert.equal(await page.locator(".house").count(), 40));
  recordTrace("sim -q -Z 7 -D 400");
  await withReplayPage("t", async ({ goToTarget, getText }) => {
    await goToTarget("0.5s");
    assert.match(await getText("locations"), /398 houses not drawn, all free/);
  });
});

test("a killed rank is marked as truncated, and the summary reports the partial line and the omitted count", async () => {
  const lines = recordTrace("sim -q -Z 70 --protocol token --seed 1");
  const retainedLines = lines.slice(
    0,
    lines.findIndex(({ ev }) => ev === "house_leave"),
  );
  writeFileSync(
    join(testDirectory, "killed.jsonl"),
    `${retainedLines.map((line) => JSON.stringify(line)).join("\n")}\n{"rank":`,
  );
  await withReplayPage("killed.jsonl", async ({ page, pressKeys, getText }) => {
    assert.match(await getText("part-notice"), /^The run did not finish.* 70 of 70 ranks/);
    await pressKeys("End");
    assert.ok((await page.locator(".house.unknown .thief.truncated").count()) >= 2);
    assert.match(await getText("state"), /as its record ends$/);
    assert.match(
      await getText("summary"),
      new RegExp(`middle of a line.*killed.jsonl:${retainedLines.length + 1}.*and 6 more`),
    );
  });
});

test("a dropped message is labelled, and a pair is at its desks before the partner records the pairing", async () => {
  recordTrace("sim -q --seed 1 -Z 2 -N 2 --fault skip-queue-confirms");
  await withReplayPage("t", async (driver) => {
    await driver.pressKeys("Home");
    await stepUntilEvent(driver, /receives CONFIRM from thief \d, and drops it/);
    assert.match(await driver.getText("phases"), /dropped/);
  });
  const latePairingTrace = [
    { gildia_trace: 1, thieves: 2, desks: 2, houses: 1, quarantine_ns: 0 },
    { rank: 0, t: 0, ev: "paired", partner: 1 },
    { rank: 0, t: 10, ev: "office_enter" },
    { rank: 0, t: 20, ev: "office_leave" },
    { rank: 0, t: 30, ev: "send", id: 0, to: 1, kind: "papers" },
    { rank: 1, t: 40, ev: "recv", id: 0, from: 0 },
    { rank: 1, t: 50, ev: "paired", partner: 0 },
  ];
  writeFileSync(join(testDirectory, "late.jsonl"), latePairingTrace.map((line) => JSON.stringify(line)).join("\n"));
  await withReplayPage("late.jsonl", async ({ page, goToTarget }) => {
    await goToTarget("line 3");
    assert.deepEqual(await page.locator(".desks .pair").allTextContents(), ["01"]);
  });
});

test("the goto input selects a robbery, time or line, and clicking a bar selects its visit", async () => {
  const lines = recordTrace("sim -q --seed 1 -N 30");
  await withReplayPage("t", async ({ page, goToTarget, pressKeys, getText }) => {
    await goToTarget("robbery 27");
    assert.match(await getText("event"), /^Robbery 27: thieves \d and \d in house 1/);
    await goToTarget("2.5s");
    assert.equal(await getText("time"), "2.500 s");
    await goToTarget("1s 500ms");
    assert.equal(await getText("time"), "1.500 s");
    await goToTarget("paperwork 3");
    assert.match(await getText("event"), /^Paperwork 3:/);
    const line = lines.findLastIndex(({ ev }) => ev === "house_leave") + 1;
    await goToTarget(`trace.jsonl:${line}`);
    assert.match(await getText("event"), new RegExp(`leaves house 4robbery 30 .*:${line}$`));
    await goToTarget("99");
    assert.equal(
      await page.$eval("#goto-input", (element) => element.validationMessage),
      "This page has no robbery 99.",
    );

    await pressKeys("Escape", "Home");
    const [bar] = (await findPixels(page, "diagram", "house")).filter(({ x }) => x > 300);
    await page.locator("#diagram").click({ position: { x: bar.x + 1, y: bar.y + 4 } });
    assert.match(await getText("event"), /^Robbery \d+: .* in house 0/);
  });
});

test("with 64 thieves, the selected rank's messages are drawn and its queue entry is not truncated", async () => {
  recordTrace("sim -q --seed 1 -Z 64 -N 40");
  await withReplayPage("t", async ({ page, goToTarget, pressKeys, getText }) => {
    await goToTarget("event 3000");
    await pressKeys(...Array(30).fill("+"));
    assert.ok(
      (await findPixels(page, "diagram", "kind0")).length + (await findPixels(page, "diagram", "kind1")).length > 20,
    );
    await goToTarget("0.1s");
    await page.selectOption("#thief", "Thief 50");
    assert.match(await getText("knowledge"), /\(1,9\) 40 more \(1,50\) 13 more/);
  });
});

test("shortcuts work after using a dialog or the rank dropdown, and follow mode selects the event's rank", async () => {
  recordTrace("sim -q --seed 1 -Z 70 --protocol token");
  await withReplayPage("t", async ({ page, pressKeys, getText }) => {
    await page.setViewportSize({ width: 1000, height: 250 });
    await page.locator("#verdict").press("Enter");
    await pressKeys("PageDown");
    await page.waitForFunction(() => document.getElementById("summary").scrollTop > 0);
    await pressKeys("Escape");
    await pressKeys(" ");
    assert.equal(await getText("play"), "Pause");
    await page.locator("#thief").focus();
    await page.selectOption("#thief", "Thief 2");
    await pressKeys(" ");
    assert.equal(await getText("play"), "Play");

    await page.locator("#thief").focus();
    await pressKeys("Escape", "ArrowDown");
    assert.equal(await page.inputValue("#thief"), "Thief 3");
    const speed = await getText("speed");
    await pressKeys("g", "Control+Alt+]");
    assert.notEqual(await getText("speed"), speed);
    await page.locator("#fit").focus();
    await pressKeys(" ");
    assert.equal(await getText("play"), "Pause");

    await pressKeys(" ", "f");
    for (const moveCursor of [() => pressKeys("End"), () => page.locator("#scrubber").fill("0.4")]) {
      await moveCursor();
      assert.ok((await getText("event")).startsWith(`${await page.inputValue("#thief")} `));
    }
  });
});

test("the layout fits every viewport size", async () => {
  for (const options of ["-Z 8 -D 30", "-Z 6 -D 12 -P 7 --protocol token", "-Z 64 -P 40 -D 100 --protocol relay"]) {
    recordTrace(`sim -q --seed 1 ${options}`);
    await withReplayPage("t", ({ page, goToTarget }) => goToTarget("0.8s").then(() => assertFitsAllViewports(page)));
  }
  for (const name of ["boats.jsonl", "lucky-house.jsonl"])
    await withReplayPage(getFixturePath(name), ({ page }) => assertFitsAllViewports(page));
});
