// Drives the browser mode in Chromium, with real sidecars. Only the model is scripted.
// With SCREENSHOTS=FOLDER, each screen that is checked is saved there in both themes.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import axe from "axe-core";
import { chromium } from "playwright-core";

const HERE = import.meta.dirname;
const DESKTOP = process.env.COLOSSUS_DESKTOP ?? resolve(HERE, "../target/debug/colossus-desktop");
export const PROGRAM = process.env.COLOSSUS_BIN ?? resolve(HERE, "../../../target/debug/colossus");

const WAIT_MS = Number(process.env.WAIT_MS ?? 60_000);

let browser;
after(async () => (await browser)?.close());

export async function until(probe) {
  for (const deadline = Date.now() + WAIT_MS; !(await probe()); await sleep(20)) {
    assert.ok(Date.now() < deadline, `never: ${probe}`);
  }
}

export const say = (content) => ({ content });
export const use = (name, input) => ({
  tool_calls: [
    { index: 0, function: { name: name.replace(".", "_"), arguments: JSON.stringify(input) } },
  ],
});

/** A model on loopback that plays `turns`. A turn can be a promise. `tls` is its key and certificate. */
export async function startModel(t, turns, tls) {
  const model = { turns, requests: [] };
  const answer = async (request, response) => {
    model.authorization = request.headers.authorization;
    if (request.method === "GET") {
      return response.end(
        JSON.stringify({ data: [{ id: "scripted", context_length: 200_000 }, { id: "other" }] }),
      );
    }
    const id = `call_${model.requests.push(await json(request))}`;
    const delta = await turns.shift();
    if (!delta) return response.writeHead(402).end('{"error": {"message": "no turn is left"}}');
    for (const call of delta.tool_calls ?? []) call.id = id;
    const choices = [{ delta, finish_reason: delta.tool_calls ? "tool_calls" : "stop" }];
    const usage = { prompt_tokens: 1200, completion_tokens: 40 };
    response.setHeader("content-type", "text/event-stream");
    response.end(`data: ${JSON.stringify({ choices, usage })}\n\ndata: [DONE]\n\n`);
  };
  const server = tls ? createTlsServer(tls, answer) : createServer(answer);
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return Object.assign(model, {
    url: `${tls ? "https" : "http"}://127.0.0.1:${server.address().port}/v1`,
  });
}

/** Starts an unlocked keyring, and returns the address of its bus. */
export async function startKeyring(t, world) {
  const unlock = "printf password | gnome-keyring-daemon --unlock --components=secrets >/dev/null";
  const env = { PATH: process.env.PATH, HOME: world.top, XDG_RUNTIME_DIR: world.top };
  const script = `${unlock}; echo "$DBUS_SESSION_BUS_ADDRESS"; cat`;
  const bus = spawn("dbus-run-session", ["--", "sh", "-ec", script], {
    env,
    stdio: ["pipe", "pipe", "ignore"],
  });
  t.after(() => bus.stdin.end());
  const [address] = await once(createInterface(bus.stdout), "line");
  return address;
}

/** A home, some folders, and a Desktop with its terminal and its page. */
export class World {
  terminal = "";
  env = {};

  constructor(t) {
    this.top = mkdtempSync(join(tmpdir(), "desktop-"));
    this.write("shop/README.md", "# Shop\n");
    t.after(async () => {
      await this.stop();
      rmSync(this.top, { recursive: true, force: true, maxRetries: 10 });
    });
  }

  /** Returns a world whose first run is done, with the Workspace `shop`. */
  static async ready(t, turns = [], prepare = () => {}) {
    const world = new World(t);
    await prepare(world);
    world.model = await startModel(t, turns);
    await world.start(world.path("shop"));
    const address = { preset: "llamacpp", base_url: world.model.url };
    const added = world.command("add_model", {
      address,
      name: "scripted",
      context_window: 200_000,
    });
    await world.answer("Type yes", "yes");
    assert.equal((await added).problem, undefined);
    await world.page.reload();
    return world;
  }

  path = (name) => join(this.top, name);
  read = (name) => readFileSync(this.path(name), "utf8");
  button = (name) => this.page.getByRole("button", { name, exact: true });
  sees = (text) => this.page.getByText(text).first().waitFor();

  write(name, content) {
    mkdirSync(dirname(this.path(name)), { recursive: true, mode: 0o700 });
    writeFileSync(this.path(name), content);
  }

  git(folder, ...args) {
    const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
    execFileSync("git", [...identity, ...args], { cwd: this.path(folder), stdio: "ignore" });
  }

  async start(...args) {
    const env = {
      ...process.env,
      COLOSSUS_HOME: this.path("home"),
      COLOSSUS_BIN: PROGRAM,
      ...this.env,
    };
    this.child = spawn(DESKTOP, ["--web", ...args], { env });
    this.exit = once(this.child, "exit");
    this.child.stderr.on("data", (piece) => (this.terminal += piece));
    [this.address] = await once(createInterface(this.child.stdout), "line");
    browser ??= chromium.launch({ executablePath: "/usr/bin/chromium" });
    this.page = await (await browser).newPage({ viewport: { width: 1280, height: 820 } });
    this.page.setDefaultTimeout(WAIT_MS);
    this.faults = [];
    this.page.on("pageerror", (error) => this.faults.push(error.message));
    await this.page.goto(this.address);
    await this.page.waitForURL((url) => url.pathname === "/");
  }

  /** Kills Desktop, and waits until its sidecars have noticed. */
  async stop() {
    const sidecars = this.child?.exitCode === null && !this.child.killed ? this.sidecars() : [];
    this.child?.kill("SIGKILL");
    await this.exit;
    await this.page?.close();
    await until(() => sidecars.every(hasEnded));
    assert.deepEqual(this.faults ?? [], []);
  }

  sidecars() {
    const tasks = `/proc/${this.child.pid}/task`;
    const children = readdirSync(tasks).flatMap((task) =>
      textAt(`${tasks}/${task}/children`).split(" "),
    );
    return children
      .filter(Boolean)
      .map(Number)
      .filter((pid) => !hasEnded(pid));
  }

  /** Waits for a prompt in the terminal, and types a line. Returns all that was printed. */
  async answer(prompt, line) {
    const notice = this.page.getByRole("dialog", { name: "Answer in the terminal" });
    await until(() => this.terminal.includes(prompt));
    await notice.waitFor();
    const printed = this.terminal;
    this.terminal = "";
    this.child.stdin.write(`${line}\n`);
    // Behind the notice the page is inert, and text that is filled in there is silently lost.
    await until(async () => this.terminal !== "" || (await notice.count()) === 0);
    return printed;
  }

  /** Sends a command as the page would, and gives its `reply` or its `problem`. */
  command(command, fields = {}) {
    return this.page.evaluate(
      async (request) => {
        const headers = {
          authorization: `Bearer ${localStorage.token}`,
          "content-type": "application/json",
        };
        return (
          await fetch("/command", { method: "POST", headers, body: JSON.stringify(request) })
        ).json();
      },
      { command, ...fields },
    );
  }

  async act(action, fields = {}) {
    const { selected } = (await this.command("state")).reply;
    return this.command("in", { workspace: selected, action: { action, ...fields } });
  }

  async send(text, key = "Enter", label = "Message") {
    const composer = this.page.getByLabel(label, { exact: true });
    await composer.fill(text);
    await composer.press(key);
    await until(async () => (await composer.inputValue()) === "");
  }

  async isIdle() {
    await until(async () =>
      (await this.command("state")).reply.workspaces.every(({ running }) => !running.length),
    );
    await this.button("Stop").waitFor({ state: "detached" });
  }

  /** Checks the screen with axe, in both themes. */
  async check(name) {
    await this.page.evaluate(axe.source);
    for (const colorScheme of ["dark", "light"]) {
      await this.page.emulateMedia({ colorScheme });
      await this.page.locator(`html[data-theme=${colorScheme}]`).waitFor();
      if (process.env.SCREENSHOTS) {
        await this.page.screenshot({
          path: join(process.env.SCREENSHOTS, `${name}-${colorScheme}.png`),
        });
      }
      const { violations } = await this.page.evaluate(() => globalThis.axe.run());
      const serious = violations.filter(
        ({ impact }) => impact === "serious" || impact === "critical",
      );
      assert.deepEqual(
        serious.map(({ id, nodes }) => `${name}: ${id} in ${nodes[0].html}`),
        [],
      );
    }
  }
}

/** Reads a file of a process or a thread, which may just have ended. */
function textAt(path) {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

export function hasEnded(pid) {
  return !/\) [^Z]/.test(textAt(`/proc/${pid}/stat`));
}
