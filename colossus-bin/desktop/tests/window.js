// Drives the real window of the installed package, under Xvfb. `.ci/release` runs this.
// WebDriver reaches the page, and xdotool the system's dialogs.

import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { createServer } from "node:http";
import { test } from "node:test";
import { say, startKeyring, startModel, until, use, World } from "./support.js";

const PROGRAM = "/usr/bin/colossus-desktop";

async function freePort() {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** Serves a page with a script, and returns its address and its requests. */
async function servePreview(t, script = "") {
  const requests = [];
  const server = createServer((request, response) => {
    requests.push(request.url);
    if (request.url === "/download") {
      response.setHeader("content-disposition", "attachment; filename=saved.bin");
      response.setHeader("content-type", "application/octet-stream");
      return response.end("data");
    }
    response.setHeader("content-type", "text/html");
    response.end(request.url === "/" ? `<script type="module">${script}</script>` : "");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}/`, requests };
}

/** Returns a function that starts a program, which ends with the test, as do its children. */
function launcher(t) {
  const programs = [];
  t.after(() => {
    for (const program of programs) process.kill(-program.pid, "SIGKILL");
  });
  return (name, args, env) =>
    programs.push(spawn(name, args, { env, stdio: "inherit", detached: true }));
}

/** Starts the window, and returns the function that runs a script in its page. */
async function openWindow(launch, env, args) {
  const port = await freePort();
  launch("WebKitWebDriver", [`--port=${port}`], env);
  async function post(path, body) {
    const response = await fetch(`http://127.0.0.1:${port}${path}`, {
      method: "POST",
      body: JSON.stringify(body),
    });
    const { value } = await response.json();
    assert.ok(response.ok, value?.message);
    return value;
  }
  await until(() => fetch(`http://127.0.0.1:${port}/status`).catch(() => false));
  const options = { "webkitgtk:browserOptions": { binary: PROGRAM, args } };
  const { sessionId } = await post("/session", { capabilities: { alwaysMatch: options } });
  return (script, ...args) =>
    post(`/session/${sessionId}/execute/sync`, {
      script: `return (${script})(...arguments)`,
      args,
    });
}

/** Waits for a dialog of the system's, and gives it xdotool's commands. */
function typeInto(title, ...commands) {
  const find = ["search", "--sync", "--onlyvisible", "--name", `^${title}$`];
  const id = execFileSync("xdotool", find, { encoding: "utf8", timeout: 60_000 }).trim();
  execFileSync("xdotool", ["windowfocus", "--sync", id, "sleep", "0.5"]);
  for (const command of commands) execFileSync("xdotool", command);
}

/** Returns the ids of the visible windows whose whole title matches a pattern. */
function windowsNamed(title) {
  const find = ["search", "--onlyvisible", "--name", `^${title}$`];
  return spawnSync("xdotool", find, { encoding: "utf8" }).stdout.split("\n").filter(Boolean);
}

/** Starts Desktop with a folder or with none, and returns the means to use its page. */
async function startDesktop(t, ...folder) {
  // This comes first, so that nothing writes to the world while it is removed.
  const launch = launcher(t);
  const world = new World(t);
  world.write(".config/user-dirs.dirs", 'XDG_DOWNLOAD_DIR="$HOME/Downloads"\n');
  world.write("Downloads/earlier.txt", "");
  const env = {
    ...process.env,
    COLOSSUS_HOME: world.path("home"),
    HOME: world.top,
    XDG_CONFIG_HOME: world.path(".config"),
    TAURI_WEBVIEW_AUTOMATION: "true",
  };
  env.DBUS_SESSION_BUS_ADDRESS = await startKeyring(t, world);
  delete env.COLOSSUS_BIN;
  const run = await openWindow(launch, env, folder.map(world.path));

  const sees = (text) => until(() => run((text) => document.body?.innerText.includes(text), text));
  const click = (name) =>
    until(() =>
      run((name) => {
        const buttons = [...document.querySelectorAll("button:enabled, label")];
        const button = buttons.find((button) =>
          (button.ariaLabel ?? button.innerText).trim().startsWith(name),
        );
        return button && (button.click(), true);
      }, name),
    );
  const fill = (selector, value) =>
    until(() =>
      run(
        (selector, value) => {
          const field = document.querySelector(selector);
          if (field) field.value = value;
          return ["input", "change"].every((type) => field?.dispatchEvent(new Event(type)));
        },
        selector,
        value,
      ),
    );

  await sees("Welcome to Colossus");
  return { world, env, launch, run, sees, click, fill };
}

test("the installed window takes a key and a confirmation natively, approves an edit, and confines a preview", async (t) => {
  const key = "sk-0123456789abcdef";
  const model = await startModel(t, [
    use("filesystem.write", { path: "a.txt", content: "a" }),
    say("Written."),
  ]);
  const { world, run, sees, click, fill } = await startDesktop(t, "shop");

  await fill(".model-form select", "llamacpp");
  await fill(".model-form .field input", model.url);
  await fill("[aria-label=Model]", "scripted");
  await click("Enter a key");
  typeInto("Secret", ["type", key], ["key", "Return"]);
  await sees("Replace the key");
  await click("Add the model");
  await click("No sandbox");
  typeInto("Confirm", ["key", "Escape"]);
  await click("Start");

  await fill("textarea", "Write it");
  await click("Send");
  await sees("Make this edit?");
  await click("Allow once");
  await sees("Written.");
  assert.equal(world.read("shop/a.txt"), "a");
  assert.equal(model.authorization, `Bearer ${key}`);
  assert.equal(JSON.parse(world.read("home/desktop/settings.json")).defaults.access, "development");
  assert.ok(!(await run(() => document.documentElement.outerHTML)).includes(key));

  const unopened = await servePreview(t);
  const preview = await servePreview(
    t,
    `
    const call = __TAURI_INTERNALS__.invoke("execute", { command: { command: "state" } });
    await fetch(await call.then(() => "/answered", () => "/refused"));
    await fetch(open("/popup") ? "/opened" : "/not-opened");
    location = "${unopened.url}";
    setTimeout(() => fetch("/stayed"), 1000);
  `,
  );
  await click("Side pane");
  await click("Preview");
  await click("Turn previews on");
  typeInto("Confirm", ["key", "alt+o"]);
  await fill("[aria-label='Address of the page']", preview.url);
  await click("Open the page");
  typeInto("Confirm", ["key", "alt+o"]);
  await until(() => preview.requests.includes("/stayed"));
  const reports = preview.requests.filter((path) => path !== "/favicon.ico");
  assert.deepEqual(reports, ["/", "/refused", "/not-opened", "/stayed"]);
  assert.deepEqual(unopened.requests, []);

  // A download that was allowed would be in the user's folder before the page reports.
  const downloading = await servePreview(
    t,
    `location = "/download"; setTimeout(() => fetch("/waited"), 2000);`,
  );
  await fill("[aria-label='Address of the page']", downloading.url);
  await click("Open the page");
  typeInto("Confirm", ["key", "alt+o"]);
  await until(() => downloading.requests.includes("/waited"));
  assert.ok(downloading.requests.includes("/download"));
  assert.deepEqual(readdirSync(world.path("Downloads")), ["earlier.txt"]);

  await fill("[aria-label='Address of the page']", `${preview.url}empty`);
  for (let count = 3; count <= 8; count++) {
    await click("Open the page");
    await until(() => windowsNamed("Preview of .*").length === count);
  }
  await click("Open the page");
  await sees("Eight previews are open");
  assert.equal(windowsNamed("Preview of .*").length, 8);
  await click("Turn previews off");
  await until(() => windowsNamed("Preview of .*").length === 0);
});

test("the system's picker adds a folder, and a second start focuses the window and adds another", async (t) => {
  // A window asks the window manager for the focus.
  const manager = spawn("openbox", { stdio: "ignore" });
  t.after(() => manager.kill());
  const { world, env, launch, run, sees, click } = await startDesktop(t);
  const folders = () =>
    JSON.parse(world.read("home/desktop/settings.json")).workspaces.map(({ path }) => path);
  world.write("blog/README.md", "# Blog\n");
  world.write("wiki/README.md", "# Wiki\n");

  await click("Choose a folder");
  typeInto(
    "Choose a folder",
    ["key", "alt+Home", "sleep", "0.5", "key", "ctrl+l", "sleep", "0.5"],
    ["type", world.path("wiki")],
    ["sleep", "1", "key", "Return"],
  );
  await sees(world.path("wiki"));

  await until(() => run(() => document.hasFocus()));
  const options = { env, cwd: world.top, encoding: "utf8", timeout: 60_000 };
  // Another home has a Desktop of its own, which takes the focus away.
  const otherHome = { ...env, COLOSSUS_HOME: world.path("other"), TAURI_WEBVIEW_AUTOMATION: "" };
  launch(PROGRAM, [], otherHome);
  await until(() => windowsNamed("Colossus").length === 2);
  await until(() => run(() => !document.hasFocus()));

  assert.equal(spawnSync(PROGRAM, ["blog"], options).status, 0);
  await until(() => folders().length === 2);
  assert.deepEqual(folders(), ["wiki", "blog"].map(world.path));
  await until(() => run(() => document.hasFocus()));

  execFileSync("xdotool", ["getactivewindow", "windowminimize", "--sync"]);
  await until(() => run(() => !document.hasFocus()));
  assert.equal(spawnSync(PROGRAM, options).status, 0);
  await until(() => run(() => document.hasFocus()));

  // Without D-Bus, the lock still keeps it out.
  const noBus = { ...env, DBUS_SESSION_BUS_ADDRESS: `unix:path=${world.path("no-bus")}` };
  const refused = spawnSync(PROGRAM, { ...options, env: noBus });
  assert.equal(refused.status, 1);
  assert.match(refused.stderr, /running already/);
});
