// Tests the replay page in Chromium.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { waitForRender } from "./chromium.mjs";
import { getFixturePath, recordTrace, runGildia, testDirectory } from "./commands.mjs";
import { stepUntilEvent, withReplayPage } from "./pages.mjs";

test("every trace type loads and fits a 1280×720 viewport", async () => {
  writeFileSync(join(testDirectory, "empty.jsonl"), readFileSync(getFixturePath("clean.jsonl"), "utf8").split("\n")[0]);
  const cases = [
    ["sim -q -Z 2", /All five rules held/],
    ["sim -q -Z 64 -P 20 -D 100 --assign random", /All five rules held/],
    ["sim -q -Z 7 --protocol token", /All five rules held/],
    ["check -Z 2 -N 1 --fault no-tie-break", /Broken: deadlock/],
    [getFixturePath("misspelt-clash.jsonl"), /Inconclusive/],
    [getFixturePath("killed.jsonl"), /Incomplete/],
    [getFixturePath("robs-without-paperwork"), /Broken: paperwork/],
    ["empty.jsonl", /Incomplete/],
  ];
  for (const [source, verdict] of cases) {
    const isCommand = /^(sim|check) /.test(source);
    if (isCommand) recordTrace(source);
    await withReplayPage(isCommand ? "t" : source, async ({ page, pressKeys, getText }) => {
      assert.match(await getText("verdict"), verdict);
      for (const key of ["PageDown", "End", "ArrowLeft", "l", "0", "+", "t", "d", "d", "ArrowUp", "Home"])
        await pressKeys(key);
      assert.deepEqual(await page.evaluate(() => [document.body.scrollWidth, document.body.scrollHeight]), [1280, 720]);
    });
  }
});

test("stepping forward updates every panel, and stepping back restores them", async () => {
  recordTrace("sim -q -Z 4 -D 1 -N 2 --seed 1");
  await withReplayPage("t", async (driver) => {
    const { page, pressKeys, getText, captureCanvas } = driver;
    await stepUntilEvent(driver, /^Thief 0 sends REQUEST\(stamp 1\) to all/);
    assert.match(await getText("knowledge"), /^Queue\(1,0\)Awaits CONFIRM of123$/);
    await stepUntilEvent(driver, /^Thief 0 pairs with thief 1/);
    const capturePanels = async () => [
      await getText("event"),
      await getText("locations"),
      await captureCanvas("diagram"),
    ];
    const initialPanels = await capturePanels();
    await pressKeys("PageDown", "PageDown");
    assert.match(await getText("event"), /^Thief 0 enters the office/);
    for (const [index, panel] of (await capturePanels()).entries()) assert.notEqual(panel, initialPanels[index]);
    await pressKeys("PageUp");
    await page.click("#back");
    assert.deepEqual((await capturePanels()).slice(0, 2), initialPanels.slice(0, 2));
  });
});

test("the thief panel shows the state, the queue and the deferred requests", async () => {
  recordTrace("sim -q -Z 4 -D 1 -N 2 --seed 1 --slow 2:1.5");
  await withReplayPage("t", async ({ page, getText }) => {
    await page.click("#axis-real");
    await page.locator("#scrubber").fill("0.2");
    assert.match(await getText("knowledge"), /^Queue\(1,2\)\(1,3\)(?!\()/);
    await page.locator("#scrubber").fill("0.4");
    await page.selectOption("#thief", "Thief 1");
    assert.equal(await getText("state"), "House_critical_section");
    assert.equal(await page.getAttribute("[aria-current=true]", "title"), "House_critical_section");
    assert.match(await getText("knowledge"), /^QueuenoneDefers CONFIRM to3 \(house 0\)Holdshouse 0$/);
    await page.selectOption("#thief", "Thief 3");
    assert.match(await getText("knowledge"), /Awaits CONFIRM of1$/);
  });
});

test("the state diagram contains every state of each protocol", async () => {
  for (const protocol of ["classic", "token", "relay"]) {
    const states = new Set(recordTrace(`sim -q --protocol ${protocol}`).flatMap((event) => event.name ?? []));
    await withReplayPage("t", async ({ page }) => {
      assert.deepEqual(
        new Set(await page.$$eval(".state", (elements) => elements.map((element) => element.title))),
        states,
      );
    });
  }
});

test("the thief panel matches the protocol's logged knowledge when seeking forward and backward", async () => {
  for (const protocol of ["classic", "token", "relay"]) {
    const options = protocol === "relay" ? "-N 24" : "-N 4 --assign random";
    const command = `sim -Z 4 -P 2 -D 1 --seed 1 --protocol ${protocol} ${options} --rest-time 0..1s`;
    const events = recordTrace(command).slice(1);
    // With -v, the protocol logs its knowledge in each state. The panel shows the last state of each transition.
    const loggedStates = runGildia(...`${command} -v`.split(" ")).stdout.match(/thief \d is in .*/g);
    const states = events.filter(({ ev }) => ev === "state");
    const transitionEnds = states
      .map((state, index) => ({ line: events.indexOf(state) + 2, expectedText: loggedStates[index], state }))
      .filter(({ line, state }) => events.slice(line - 1).find(({ rank }) => rank === state.rank)?.ev === "recv");
    assert.ok(transitionEnds.length > 30);
    await withReplayPage("t", async ({ page }) => {
      const cases = [...transitionEnds, ...transitionEnds.toReversed()].filter((_, index) => index % 3 === 0);
      const actualTexts = await page.evaluate(
        readPanels,
        cases.map(({ line }) => line),
      );
      assert.deepEqual(
        actualTexts,
        cases.map(({ expectedText }) => expectedText),
      );
    });
  }
});

/** Runs in the browser. Seeks to each of `lines`, and returns the thief panel's content in the event log's format. */
async function readPanels(lines) {
  const [panels, getElement] = [[], (id) => document.getElementById(id)];
  for (const line of lines) {
    getElement("goto-input").value = `line ${line}`;
    getElement("goto-input").dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
    await new Promise(requestAnimationFrame);
    const lists = [...getElement("knowledge").querySelectorAll("dt")].map(({ textContent: label, nextSibling }) => {
      const items = [...nextSibling.querySelectorAll(".chip")].map((chip) => chip.textContent);
      return `; ${label[0].toLowerCase()}${label.slice(1)} [${items.join(label === "Queue" ? " " : ", ")}]`;
    });
    panels.push(`${getElement("thief").value.toLowerCase()} is in ${getElement("state").textContent}${lists.join("")}`);
  }
  return panels;
}

test("a released trace shows its queue, and an edited trace reports its divergence", async () => {
  await withReplayPage(getFixturePath("released-counterexample.jsonl"), async ({ page, pressKeys, getText }) => {
    await pressKeys("End");
    await page.selectOption("#thief", "Thief 0");
    assert.match(await getText("knowledge"), /^Queue\(3,2\)\(4,3\)Waits for1$/);
  });
  const editedTrace = readFileSync(getFixturePath("released-counterexample.jsonl"), "utf8").replace(
    "Docs_wait_for_top",
    "Other",
  );
  writeFileSync(join(testDirectory, "edited.jsonl"), editedTrace);
  await withReplayPage("edited.jsonl", async ({ getText }) =>
    assert.match(await getText("knowledge"), /not shown: at edited.jsonl:\d+/),
  );
});

test("an external protocol shows its knowledge, and shows its states without its implementation", async () => {
  const centralExecutable = join(dirname(process.env.GILDIA), "examples/central");
  assert.equal(
    spawnSync(centralExecutable, "sim -q --seed 1 --assign random --trace t --force".split(" "), { cwd: testDirectory })
      .status,
    0,
  );
  const createPanelCheck =
    (pattern) =>
    async ({ page, getText }) => {
      await page.locator("#scrubber").fill("0.5");
      await page.selectOption("#thief", "Thief 0");
      assert.match(await getText("states"), /Resting.*Robbing/);
      assert.match(await getText("knowledge"), pattern);
    };
  await withReplayPage("t", createPanelCheck(/^Unpaired.*Takenhouse/), [], centralExecutable);
  await withReplayPage("t", createPanelCheck(/^Partner/));
});

test("playback, filtering, zooming, panning and clicking update the page", async () => {
  recordTrace("sim -q -Z 3 -N 2 --seed 1");
  await withReplayPage("t", async ({ page, pressKeys, getText, captureCanvas }) => {
    await page.click("#faster");
    await pressKeys(" ");
    await page.waitForFunction(() => document.getElementById("scrubber").valueAsNumber > 0.01);
    assert.equal(await getText("play"), "Pause");
    await pressKeys(" ", "Home");
    assert.equal(await getText("play"), "Play");

    const screenshots = [await captureCanvas("diagram")];
    await page.getByLabel("confirm", { exact: true }).uncheck();
    screenshots.push(await captureCanvas("diagram"));
    const { x, y, height } = await page.locator("#diagram").boundingBox();
    await page.mouse.move(x + 400, y + height / 2);
    await page.mouse.wheel(0, -100);
    await waitForRender(page);
    screenshots.push(await captureCanvas("diagram"));
    await page.mouse.down();
    await page.mouse.move(x + 600, y + height / 2);
    await page.mouse.up();
    screenshots.push(await captureCanvas("diagram"));
    assert.equal(new Set(screenshots).size, 4);
    assert.match(await getText("event"), /^Press Space/);

    await page.mouse.click(x + 500, y + height - 30);
    assert.match(await getText("event"), /^Thief \d/);
  });
});

test("a run with a violation opens at the violation and links to its events", async () => {
  await withReplayPage(getFixturePath("lucky-house.jsonl"), async ({ page, pressKeys, getText }) => {
    assert.match(await getText("violations"), /The house rule is broken/);
    assert.match(await getText("event"), /breaks into house 0/);
    await pressKeys("Home");
    await page.click("#violations >> text=thief 3 breaks into house 0");
    assert.match(await getText("event"), /^Thief 3 breaks into house 0.*lucky-house.jsonl:63$/);
    await pressKeys("s");
    assert.match(await page.innerText("#summary"), /BROKEN: house[\s\S]*robberies/);
  });
});

test("a deadlock is drawn as a wait-for graph, and each wait links to its thief", async () => {
  recordTrace("check -Z 2 -N 1 --fault no-tie-break");
  await withReplayPage("t", async ({ page, getText }) => {
    assert.match(await getText("violations"), /Deadlock: .*thief 0 waits in .* from thief 1/);
    assert.deepEqual(await page.locator("#cause .edge").allTextContents(), ["0 waits for 1"]);
    await page.click("#violations >> text=thief 0 waits in");
    assert.match(await getText("event"), /^Thief 0 /);
  });
});

test("a pairing violation links to the pairings, and a part without them names the range that has them", async () => {
  recordTrace("check -Z 3 -N 1 --fault skip-queue-confirms --rule pairing");
  await withReplayPage("t", async ({ page }) =>
    assert.ok((await page.locator("#violations a", { hasText: "pairs with" }).count()) >= 2),
  );
  let options;
  const readOptions = async ({ page }) => {
    options = (await page.textContent("#violations code")).split(" ").slice(2);
  };
  await withReplayPage(getFixturePath("lucky-house.jsonl"), readOptions, ["--to", "1ms"]);
  const assertAllLinked = async ({ getText }) => assert.doesNotMatch(await getText("violations"), /outside this part/);
  await withReplayPage(getFixturePath("lucky-house.jsonl"), assertAllLinked, options);
});

test("every message has a positive latency, and the causal past matches vector clocks", async () => {
  await withReplayPage(getFixturePath("skewed-clocks.jsonl"), async ({ page }) => {
    const { latencies, mismatches } = await page.evaluate(async () => {
      const { Run } = await import("gildia/run.js");
      const run = await Run.fromBase64(document.getElementById("run").textContent);
      const latencies = Object.values(run.axes).flatMap((eventTimes) =>
        run.receives.map((event) => eventTimes[event] - eventTimes[run.send[event]]),
      );
      const [vectorClocks, latestClocks] = [[], []];
      const mismatches = run.rank.filter((rank, event) => {
        const predecessorClocks = [latestClocks[rank], vectorClocks[run.send[event]]].filter(Boolean);
        vectorClocks[event] = run.eventsByRank.map((_, otherRank) =>
          otherRank === rank ? event : Math.max(-1, ...predecessorClocks.map((clock) => clock[otherRank])),
        );
        latestClocks[rank] = vectorClocks[event];
        return `${vectorClocks[event]}` !== `${run.computeCausalPast(event)}`;
      });
      return { latencies, mismatches };
    });
    assert.equal(latencies.filter((latency) => latency > 0 && latency < 1e6).length, 2 * 72);
    assert.deepEqual(mismatches, []);
  });
});

test("HTML in a trace is rendered as text", async () => {
  const markup = `</script><img src=x onerror="alert(1)"><!--`;
  const lines = readFileSync(getFixturePath("killed.jsonl"), "utf8").split("\n");
  lines.splice(1, 0, JSON.stringify({ rank: 0, t: 0, ev: "state", name: markup }));
  const fileName = "<img src=y onerror=alert(2)>.jsonl";
  writeFileSync(join(testDirectory, fileName), lines.join("\n").replaceAll('"request"', JSON.stringify(markup)));
  await withReplayPage(fileName, async ({ page, pressKeys, getText }) => {
    await pressKeys("Home", "ArrowRight");
    for (const id of ["event", "state", "states", "kinds", "summary"])
      assert.ok((await getText(id)).includes("</script><img"), id);
    assert.equal(await page.locator("img").count(), 0);
  });
});

test("a run with resources shows ranks, held resources and escaped output lines", async () => {
  await withReplayPage(getFixturePath("boats.jsonl"), async (driver) => {
    const { page, getText } = driver;
    assert.match(await getText("verdict"), /The rules held/);
    const initialText = await getText("locations");
    await stepUntilEvent(driver, /Rank 0 enters boat 1 with 2 units: "\[0\] boards boat 1/);
    assert.match(await getText("knowledge"), /Holdsboat 1 ×2Printed\[0\] <b>looks<\/b> for a boat/);
    assert.equal(await page.locator("#knowledge b").count(), 0);
    assert.notEqual(await getText("locations"), initialText);
    await stepUntilEvent(driver, /receives RELEASE from rank 1, held back for 450/);
    assert.doesNotMatch(await page.innerText("body"), /thie|robber|paperwork/i);
  });
});
