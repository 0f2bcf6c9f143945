// Runs gildia in a temporary directory. GILDIA is the path of the executable, and MPIRUN that of the MPI launcher.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { fileURLToPath } from "node:url";

export const testDirectory = mkdtempSync(join(tmpdir(), "gildia-"));
const childProcesses = [];
after(async () => {
  await Promise.all(childProcesses.map(stopProcess));
  rmSync(testDirectory, { recursive: true });
});

export const getFixturePath = (name) => fileURLToPath(new URL(`../../tests/traces/${name}`, import.meta.url));
export const runGildia = (...args) => spawnSync(process.env.GILDIA, args, { cwd: testDirectory, encoding: "utf8" });

/** Runs a `sim` or `check` command, and returns the parsed trace records. */
export function recordTrace(command) {
  const { status, stderr } = runGildia(...command.split(" "), "--trace", "t", "--force");
  assert.ok(status <= 1, stderr);
  return readFileSync(join(testDirectory, "t/trace.jsonl"), "utf8").trim().split("\n").map(JSON.parse);
}

function spawnProcess(program, args) {
  const env = { ...process.env, MPIEXEC_TIMEOUT: "120" };
  const child = spawn(program, args, { cwd: testDirectory, env, stdio: ["ignore", "pipe", "ignore"] });
  child.exited = once(child, "exit");
  childProcesses.push(child);
  return child;
}

export function stopProcess(child) {
  child.kill();
  return child.exited;
}

/** Starts a `watch` or `play` server, and returns the child process with its `url`. */
export async function startServer(command) {
  const child = spawnProcess(process.env.GILDIA, command.split(" "));
  const [url] = await once(child.stdout, "data");
  return Object.assign(child, { url: `${url}`.trim() });
}

export const startMpiRun = (thiefCount, options) =>
  spawnProcess(process.env.MPIRUN ?? "mpirun", [
    "-np",
    `${thiefCount}`,
    process.env.GILDIA,
    "-q",
    ...options.split(" "),
  ]);
