import assert from "node:assert/strict";
import { once } from "node:events";
import { chmodSync, mkdirSync, readdirSync, renameSync, rmSync, statSync } from "node:fs";
import { get } from "node:http";
import { test } from "node:test";
import { hasEnded, PROGRAM, say, startKeyring, startModel, until, use, World } from "./support.js";

test("only the browser that opened the address can drive the host", async (t) => {
  const world = await World.ready(t);
  const { origin, port } = new URL(world.address);
  const token = await world.page.evaluate(() => localStorage.token);
  const status = async (path, headers) => {
    const [response] = await once(get({ host: "127.0.0.1", port, path, headers }), "response");
    response.destroy();
    return response.statusCode;
  };
  const authorization = `Bearer ${token}`;
  assert.equal(await status(new URL(world.address).pathname), 403);
  assert.equal(await status("/updates", {}), 401);
  assert.equal(await status("/updates", { authorization: "Bearer guess" }), 401);
  assert.equal(await status("/updates", { authorization, origin: "http://127.0.0.1:1" }), 403);
  assert.equal(await status("/updates", { authorization, host: `rebound.example:${port}` }), 403);
  assert.equal(await status("/updates", { authorization, origin }), 200);
  assert.ok(!(await (await fetch(origin)).text()).includes(token));

  for (const [operation, request] of [
    ["process.run", { argv: ["id"] }],
    ["sessions.list", { $options: {} }],
  ]) {
    assert.equal((await world.act("call", { operation, request })).problem.kind, "denied");
  }
  const work = { prompt: "Hi", model: { model: "x", base_url: origin } };
  assert.equal((await world.act("start", { session: "x", work })).problem.kind, "invalid_input");
});

test("wider access and a looser permission need the host's confirmation", async (t) => {
  const world = await World.ready(t, [
    use("filesystem.write", { path: "a.txt", content: "a" }),
    say("Written."),
  ]);
  const { page } = world;
  await world.button("Settings").click();
  await world.sees("Add the model");
  await world.check("settings-models");
  await world.button("Access").click();
  await page.getByLabel("Unattended").click();
  assert.match(await world.answer("Type yes", ""), /without asking/);
  await until(() => page.getByLabel("Development").isChecked());
  await page.getByLabel("Hidden files").fill("a\\b");
  await page.keyboard.press("Enter");
  await page.getByRole("alert").waitFor();
  await page.getByLabel("Hidden files").fill(".env");
  await page.keyboard.press("Enter");
  await world.button("Remove .env").waitFor();
  await world.check("settings-access");
  await world.button("Remove .env").click();
  assert.match(await world.answer("Type yes", "no"), /read and change ".env"/);

  await world.button("MCP servers").click();
  const server = `${process.env.COLOSSUS_TEST_PARTS}/node_modules/@modelcontextprotocol/server-everything/dist/index.js`;
  await page.getByLabel("Name").fill("all");
  await page.getByLabel("Command or URL").fill(`node "${server}"`);
  await world.button("Add the server").click();
  assert.match(await world.answer("Type yes", "yes"), /use the MCP server "all": "node"/);
  await world.button("Try it").click();
  await world.sees(process.env.COLOSSUS_TEST_PARTS ? /^\d+ tools$/ : /MCP server/);
  await world.check("settings-mcp");
  await world.button("Remove all").click();
  await world.button("General").click();
  await world.button("Run the self-test").click();
  await until(async () => (await page.getByText("Passed").count()) === 3);
  await world.check("settings-general");
  await page.keyboard.press("Escape");

  await page.getByLabel("Permission").selectOption("full_access");
  await world.answer("Type yes", "yes");
  await until(
    async () => (await world.command("state")).reply.workspaces[0].permission === "full_access",
  );
  await page.getByRole("dialog").waitFor({ state: "detached" });
  await world.send("Write it");
  await world.sees("Written.");
  assert.equal(world.read("shop/a.txt"), "a");
  await world.stop();
  await world.start();
  const { workspaces, defaults } = (await world.command("state")).reply;
  assert.deepEqual(
    [workspaces[0].permission, defaults.access, defaults.hidden],
    ["ask", "development", [".env"]],
  );
  assert.equal(statSync(world.path("home/desktop/settings.json")).mode & 0o777, 0o600);
  assert.deepEqual(readdirSync(world.path("home/desktop/self-test")), []);
});

test("a key goes from the terminal to its endpoint, and never to the page", async (t) => {
  const key = "sk-0123456789abcdef";
  const world = await World.ready(t, [say(`Your key is ${key}.`)], async (world) => {
    world.env.DBUS_SESSION_BUS_ADDRESS = await startKeyring(t, world);
  });
  const replies = [];
  world.page.on(
    "response",
    (response) =>
      response.url().endsWith("/command") && replies.push(response.text().catch(() => "")),
  );
  await world.button("Settings").click();
  await world.button("Enter a key").first().click();
  await world.answer(`The API key for ${world.model.url}`, "x".repeat(65 << 10));
  await world.sees("too long");
  await world.button("Enter a key").first().click();
  await world.answer("The API key", key);
  await world.button("Replace the key").waitFor();
  await world.button("Close").click();
  await world.send("What is my key?");
  await world.sees("Your key is");
  await world.isIdle();
  assert.equal(world.model.authorization, `Bearer ${key}`);
  const seen = [...(await Promise.all(replies)), await world.page.content(), world.terminal];
  const stored = ["settings.json", "credentials-v1.redb"].map((name) =>
    world.read(`home/desktop/${name}`),
  );
  assert.ok(![...seen, ...stored].join().includes(key));

  const address = { preset: "llamacpp", base_url: world.model.url.replace("/v1", "/other") };
  const listed = world.command("discover", { address });
  await world.answer("Type yes", "yes");
  assert.equal((await listed).problem, undefined);
  assert.equal(world.model.authorization, undefined);
});

test("an MCP server gets its own secret, and no other credential", async (t) => {
  const world = await World.ready(t, [], async (world) => {
    world.env.DBUS_SESSION_BUS_ADDRESS = await startKeyring(t, world);
  });
  const remote = await startModel(t, []);
  await world.button("Settings").click();
  await world.button("MCP servers").click();
  async function add(name, location, lines) {
    await world.page.getByLabel("Name").fill(name);
    await world.page.getByLabel("Command or URL").fill(location);
    await world.page.getByLabel("Variables or headers").fill(lines);
    await world.page.getByRole("button", { name: /^(Add|Replace) the server$/ }).click();
  }
  async function tryIt() {
    await world.button("Try it").click();
    await world.page.getByRole("alert").waitFor();
  }

  await add("a", `sh -c "echo $MODE $TOKEN > seen"`, "TOKEN=env:OPENAI_API_KEY");
  await world.sees("refers to a credential");
  await add("a", `sh -c "echo $MODE $TOKEN > seen"`, "MODE = a=b\n\nTOKEN");
  assert.match(await world.answer("Type yes", "yes"), /"MODE":"a=b"[^]*secret "TOKEN"/);
  await world.button("Enter TOKEN").click();
  await world.answer('"TOKEN" of "sh"', "token-0123456789");
  await world.button("Replace TOKEN").waitFor();
  await world.check("settings-mcp-secret");
  await tryIt();
  assert.equal(world.read("shop/seen"), "a=b token-0123456789\n");
  assert.ok(!world.read("home/desktop/settings.json").includes("token-0123456789"));

  await add("a", `sh -c "echo $TOKEN > other"`, "TOKEN");
  await world.answer("Type yes", "yes");
  await world.button("Enter TOKEN").waitFor();

  await until(async () => (await world.command("state")).reply.keys.length === 0);
  await world.button("Try it").click();
  await world.sees("needs its secret TOKEN");
  await world.button("Edit a").click();
  await until(
    async () => (await world.page.getByLabel("Variables or headers").inputValue()) === "TOKEN",
  );

  await world.button("Remove a").click();
  await world.button("Remove a").waitFor({ state: "detached" });
  await add("b", remote.url, "Authorization");
  await world.answer("Type yes", "yes");
  await world.button("Enter Authorization").click();
  await world.answer(remote.url, "bearer-0123456789");
  await tryIt();
  assert.equal(remote.authorization, "Bearer bearer-0123456789");
});

test("without a keyring, a key is refused with the cause", async (t) => {
  const world = await World.ready(
    t,
    [],
    (world) => (world.env.DBUS_SESSION_BUS_ADDRESS = `unix:path=${world.path("none")}`),
  );
  const stored = world.command("set_key", { base_url: world.model.url });
  await world.answer("The API key", "sk-0123456789abcdef");
  assert.match((await stored).problem.message, /keyring/);
  assert.deepEqual((await world.command("state")).reply.keys, []);
});

test("a fifth sidecar evicts an idle one, and is refused while four are at work", async (t) => {
  const world = await World.ready(
    t,
    Array.from({ length: 4 }, () => use("shell.run", { command: "true" })),
  );
  async function add(name) {
    mkdirSync(world.path(name), { recursive: true });
    const added = world.command("add_workspace");
    await world.answer("The path of the folder", world.path(name));
    return (await added).problem;
  }
  const [first] = world.sidecars();
  const { selected: shop } = (await world.command("state")).reply;
  for (const name of ["a", "b", "c", "d"]) {
    assert.equal(await add(name), undefined);
    await world.sees(`What shall we do in ${name}?`);
    await world.page.getByRole("dialog").waitFor({ state: "detached" });
    await world.send("Go");
    await world.sees("Run this command?");
  }
  assert.ok(hasEnded(first));
  assert.equal(await world.page.locator(".workspaces").getByText("Needs you").count(), 4);
  assert.match((await add("e")).message, /four Workspaces are at work: a, b, c, d/);
  const inBackground = await world.command("in", { workspace: shop, action: { action: "open" } });
  assert.equal(inBackground.problem.kind, "not_selected");
});

test("a sidecar is restarted three times, and then the cause is shown", async (t) => {
  const world = await World.ready(t, [new Promise(() => {}), say("Back again.")], (world) => {
    world.write(
      "program",
      `#!/bin/sh\n[ "$1" = worker ] && echo last words >&2\nexec "${PROGRAM}" "$@"`,
    );
    chmodSync(world.path("program"), 0o755);
    world.env.COLOSSUS_BIN = world.path("program");
  });
  await world.send("Hello");
  await until(() => world.model.requests.length === 1);
  await world.page.getByLabel("Message").fill("a draft");
  for (let crash = 1; crash <= 4; crash += 1) {
    const [sidecar] = world.sidecars();
    process.kill(sidecar, "SIGKILL");
    await until(() => hasEnded(sidecar));
    await until(async () => {
      const { problem } = await world.act("open");
      return crash === 4 ? problem : !problem && world.sidecars().length === 1;
    });
    if (crash === 1) await world.button("Continue").waitFor();
  }
  await until(() => readdirSync(world.path("home/desktop")).includes("drafts.json"));
  await world.page.reload();
  await world.sees(/signal: 9.*last words/);
  await world.check("crashed");
  assert.equal(world.model.requests.length, 1);
  await world.button("Try again").click();
  await world.button("Continue").click();
  await world.sees("Back again.");
  assert.equal(await world.page.getByLabel("Message").inputValue(), "a draft");
});

test("a missing or replaced folder must be picked again, and starts empty", async (t) => {
  const world = await World.ready(t, [say("Hi.")]);
  await world.send("Hello");
  await world.sees("Hi.");
  renameSync(world.path("shop"), world.path("moved"));
  mkdirSync(world.path("shop"));
  const listed = await world.act("browse", { query: { kind: "list", path: "" } });
  assert.equal(listed.problem.kind, "folder");
  await world.stop();
  rmSync(world.path("shop"), { recursive: true });
  await world.start();
  await world.sees("is missing");
  mkdirSync(world.path("shop"));
  await world.button("Try again").click();
  await world.sees("is not the folder that was picked");
  await world.button("Choose the folder").click();
  await world.answer("The path of the folder", world.path("shop"));
  await world.sees("None yet.");
});

test("settings that are damaged or newer are reported, and kept", async (t) => {
  const world = new World(t);
  for (const [text, told] of [
    ['{"version": 8}', "a newer Desktop"],
    ["{", "EOF"],
    [" ".repeat(2 << 20), "1 MiB"],
  ]) {
    world.write("home/desktop/settings.json", text);
    await world.start();
    await world.sees(told);
    assert.equal((await world.command("set_theme", { theme: "dark" })).problem.kind, "settings");
    if (text === "{") await world.check("damaged");
    await world.button("Start with new settings").click();
    await world.sees("Welcome to Colossus");
    const kept = readdirSync(world.path("home/desktop")).filter((name) =>
      name.startsWith("settings."),
    );
    assert.ok(kept.some((name) => world.read(`home/desktop/${name}`) === text));
    await world.stop();
  }
  world.write("home/desktop/settings.json", '\ufeff{\r\n"version": 7, "theme": "dark"}\r\n');
  await world.start();
  await world.page.locator("html[data-theme=dark]").waitFor();
});
