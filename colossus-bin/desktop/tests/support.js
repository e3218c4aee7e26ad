// Drives the browser mode in Chromium, with real sidecars. Only the model is scripted.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { checkScreen, newPage, startModel, until } from "../../ui/testing.js";

export { say, startModel, until, use } from "../../ui/testing.js";

const HERE = import.meta.dirname;
const DESKTOP = process.env.COLOSSUS_DESKTOP ?? resolve(HERE, "../target/debug/colossus-desktop");
export const PROGRAM = process.env.COLOSSUS_BIN ?? resolve(HERE, "../../../target/debug/colossus");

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
  check = (name) => checkScreen(this.page, name);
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
    this.page = await newPage({ width: 1280, height: 820 });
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
