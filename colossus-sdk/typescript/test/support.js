// Each test has a home and a workspace of its own, and a real sidecar. Only the model is scripted.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { afterEach, beforeEach } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Colossus } from "colossus-runtime";

export const PACKAGE = resolve(import.meta.dirname, "..");
export const ROOT = resolve(PACKAGE, "../..");
const PROGRAM = process.env.COLOSSUS_BIN ?? join(ROOT, "target/debug/colossus");

const cleanups = [];
export const warnings = [];

beforeEach(() => {
  const top = mkdtempSync(join(tmpdir(), "colossus-"));
  mkdirSync(join(top, "work"));
  process.chdir(join(top, "work"));
  Object.assign(process.env, { COLOSSUS_HOME: join(top, "home"), COLOSSUS_BIN: PROGRAM });
  warnings.length = 0;
  cleanups.push(() => rmSync(top, { recursive: true, force: true, maxRetries: 10 }));
});

afterEach(async () => {
  while (cleanups.length > 0) await cleanups.pop()();
});

export function closedAfterwards(colossus) {
  cleanups.push(() => colossus.close());
  return colossus;
}

export async function open(model, options = {}) {
  const onWarning = (message) => warnings.push(message);
  const all = { app: "test", model, onWarning, ...options };
  return closedAfterwards(await Colossus.openWorkspace(".", all));
}

/** Starts a program. `line` gives the next line that it prints. */
export function start(program, args, env = {}) {
  const options = { env: { ...process.env, ...env }, stdio: ["pipe", "pipe", "inherit"] };
  const child = spawn(program, args, options);
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const exit = once(child, "exit");
  cleanups.push(async () => {
    child.stdin.end();
    if (program === process.execPath) child.kill("SIGKILL");
    await exit;
  });
  return { child, exit, line: async () => (await lines.next()).value };
}

/** Runs a module, in which the packages can be imported by their names. */
export function startApp(source) {
  const resolved = source.replace(
    /from "((?:colossus-runtime|zod).*?)"/g,
    (_, name) => `from "${import.meta.resolve(name)}"`,
  );
  return start(process.execPath, ["--input-type=module", "--eval", resolved]);
}

/** Starts a model on loopback that calls one tool after each prompt, and then says "done". */
export async function modelServer(name, input) {
  const server = createServer(async (request, response) => {
    const hasResult = (await json(request)).messages.at(-1).role === "tool";
    const call = { index: 0, id: "call_1", function: { name, arguments: JSON.stringify(input) } };
    const choice = hasResult
      ? { delta: { content: "done" }, finish_reason: "stop" }
      : { delta: { tool_calls: [call] }, finish_reason: "tool_calls" };
    response.setHeader("content-type", "text/event-stream");
    response.end(`data: ${JSON.stringify({ choices: [choice] })}\n\ndata: [DONE]\n\n`);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanups.push(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/v1`;
}

export async function until(probe) {
  for (const deadline = Date.now() + 60_000; !(await probe()); await sleep(10)) {
    assert.ok(Date.now() < deadline);
  }
}

/** The tools' results in the model's last request. */
export function results(model) {
  const { messages } = model.requests.at(-1);
  return messages.filter(({ role }) => role === "tool").map(({ content }) => content);
}

export function childrenOf(pid) {
  return readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").trim().split(" ").map(Number);
}

export function hasEnded(pid) {
  try {
    return /\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return true;
  }
}
