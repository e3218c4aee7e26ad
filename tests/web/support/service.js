// Starts and stops the example service, and calls it as one of its people.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const ROOT = resolve(import.meta.dirname, "../../..");
const BINARY = resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target", "debug/examples/service");

/** Waits until `probe` gives something true, and returns that. */
export async function until(probe) {
  const deadline = Date.now() + 30_000;
  for (;;) {
    const found = await probe();
    if (found) return found;
    assert.ok(Date.now() < deadline, `never true: ${probe}`);
    await sleep(25);
  }
}

export class Service {
  /** Starts a service with empty state, which is removed when the test ends. */
  static async start(test, environment = {}) {
    const service = new Service();
    service.folder = mkdtempSync(join(tmpdir(), "colossus-web-"));
    service.environment = { SERVICE_STATE: service.folder, SERVICE_PORT: "0", ...environment };
    test.after(async () => {
      await service.stop("SIGKILL");
      rmSync(service.folder, { recursive: true });
    });
    await service.start();
    return service;
  }

  /** Starts a process on the same state and port as the one before. */
  async start() {
    this.process = spawn(BINARY, { cwd: this.folder, env: this.environment });
    this.log = "";
    this.process.stderr.on("data", (data) => (this.log += data));
    this.exited = once(this.process, "close");
    for await (const line of createInterface(this.process.stdout)) {
      this.url = line.match(/http:\/\/[\d.:]+/)[0];
      this.environment.SERVICE_PORT = new URL(this.url).port;
      return;
    }
    await this.exited;
    assert.fail(`the service did not start: ${this.log}`);
  }

  /** Signals the process, and returns its exit code. */
  async stop(signal) {
    this.process.kill(signal);
    const [code] = await this.exited;
    return code;
  }

  /** Drains the process and starts another. */
  async deploy() {
    assert.equal(await this.stop("SIGTERM"), 0, this.log);
    await this.start();
  }

  fetch(person, method, path, body, headers = {}) {
    return fetch(`${this.url}/api${path}`, {
      method,
      headers: { "content-type": "application/json", "x-person": person, ...headers },
      body: JSON.stringify(body),
    });
  }

  /** Makes a request that must succeed, and returns its JSON. */
  async call(person, method, path, body) {
    const response = await this.fetch(person, method, path, body);
    const text = await response.text();
    assert.ok(response.ok, `${response.status} ${text}\n${this.log}`);
    return text ? JSON.parse(text) : undefined;
  }

  /** Reads what the bank has paid, from the bank's own file. */
  payments() {
    const file = join(this.folder, "payments.jsonl");
    const lines = existsSync(file) ? readFileSync(file, "utf8").split("\n") : [];
    return lines.filter(Boolean).map((line) => JSON.parse(line));
  }

  /** Whether the state file holds this text. */
  stores(text) {
    return readFileSync(join(this.folder, "state.redb")).includes(text);
  }
}
