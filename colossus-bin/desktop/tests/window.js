// Drives the real window of the installed package, under Xvfb. `.ci/release` runs this.
// WebDriver reaches the page, and xdotool the system's dialogs.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { say, startKeyring, startModel, until, use, World } from "./support.js";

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
    response.setHeader("content-type", "text/html");
    response.end(request.url === "/" ? `<script type="module">${script}</script>` : "");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}/`, requests };
}

/** Starts the window, and returns the function that runs a script in its page. */
async function openWindow(t, env, args) {
  const port = await freePort();
  const driver = spawn("WebKitWebDriver", [`--port=${port}`], {
    env,
    stdio: "inherit",
    detached: true,
  });
  t.after(() => process.kill(-driver.pid));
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
  const options = { "webkitgtk:browserOptions": { binary: "/usr/bin/colossus-desktop", args } };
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

test("the installed window takes a key and a confirmation natively, approves an edit, and confines a preview", async (t) => {
  const key = "sk-0123456789abcdef";
  const world = new World(t);
  const model = await startModel(t, [
    use("filesystem.write", { path: "a.txt", content: "a" }),
    say("Written."),
  ]);
  const env = {
    ...process.env,
    COLOSSUS_HOME: world.path("home"),
    HOME: world.top,
    TAURI_WEBVIEW_AUTOMATION: "true",
  };
  env.DBUS_SESSION_BUS_ADDRESS = await startKeyring(t, world);
  delete env.COLOSSUS_BIN;
  const run = await openWindow(t, env, [world.path("shop")]);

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
  await fill(".model-form select", "llamacpp");
  await fill(".model-form .field input", model.url);
  await fill("[aria-label=Model]", "scripted");
  await click("Enter a key");
  typeInto("API key", ["type", key], ["key", "Return"]);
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
});
