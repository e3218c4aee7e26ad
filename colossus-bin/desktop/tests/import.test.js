import assert from "node:assert/strict";
import { rmSync, symlinkSync } from "node:fs";
import { test } from "node:test";
import { say, startModel, until, World } from "./support.js";

const FILE = "shop/.colossus/config.yaml";
const HEAD = "schemaVersion: 2\nstorage: {path: state.redb}\n";

async function review(world, text) {
  world.write(FILE, text);
  const { reply, problem } = await world.act("review_import");
  return reply ?? problem;
}

test("a repository's configuration is reviewed, confirmed and imported", async (t) => {
  const theirs = await startModel(t, [say("Their model.")]);
  const text = `${HEAD}
access: {profile: development, paths: {deny: [.env]}, commands: {allow: [[make]]}}
sandbox: {networkDestinations: ["https://registry.example"]}
providers:
  profiles:
    team: {kind: open_ai_compatible, baseUrl: "${theirs.url}", credentialReference: "env:PRIVATE"}
models:
  profiles:
    main: {providerProfile: team, model: large, contextWindowTokens: 200000}
  roles: {primary: main}
mcp:
  servers:
    docs: {command: "true", args: [theirs]}
    tracker: {command: "true", environment: {TOKEN: "env:PRIVATE", MODE: fast}}
    expanded: {command: "\${PRIVATE}", variables: [PRIVATE]}
`;
  const world = await World.ready(t, [], (world) => (world.env.PRIVATE = "sk-0123456789abcdef"));
  const own = { mcp_servers: { docs: { command: "true", args: ["mine"] } } };
  const isSet = world.command("set_defaults", { choices: own });
  await world.answer("Type yes", "yes");
  await isSet;
  await world.button("Settings").click();
  await world.button("Import").click();
  await world.sees("shop has no");
  world.write(FILE, text);
  await world.button("General").click();
  await world.button("Import").click();
  await world.sees("mcp.servers.expanded, which needs ${NAME} filled in");
  await world.button("Enter TOKEN").waitFor();
  await world.sees("access.commands");

  world.write(FILE, text.replace(".env", "'*.pem'"));
  await world.button("Import these settings").click();
  await world.sees("has changed since you reviewed it");
  await world.sees("*.pem");
  await world.page.getByLabel("You have a server named docs").selectOption("rename");
  await world.check("settings-import");
  const before = world.read("home/desktop/settings.json");
  await world.button("Import these settings").click();
  assert.match(await world.answer("Type yes", "no"), /registry\.example[^]*theirs[^]*127\.0\.0\.1/);
  await world.page.getByRole("button", { name: "Import these", disabled: false }).waitFor();
  assert.equal(world.read("home/desktop/settings.json"), before);
  await world.button("Import these settings").click();
  await world.answer("Type yes", "yes");
  await world.sees("You have imported it.");

  const { workspaces, defaults } = (await world.command("state")).reply;
  const { hidden, network, mcp_servers } = workspaces[0].choices;
  assert.deepEqual(
    [hidden, network, defaults.hidden],
    [["*.pem"], ["https://registry.example"], []],
  );
  assert.deepEqual(mcp_servers, {
    ...own.mcp_servers,
    "docs-2": { command: "true", args: ["theirs"] },
    tracker: { command: "true", args: [], values: { MODE: "fast" }, secrets: ["TOKEN"] },
  });
  assert.equal(world.read(FILE), text.replace(".env", "'*.pem'"));
  await world.button("Close").click();
  await world.send("Who are you?");
  await world.sees("Their model.");
  assert.equal(theirs.authorization, undefined);

  const again = await review(world, text.replace("200000", "100000"));
  assert.deepEqual(again.mcp_servers, {});
  await world.act("import", { hash: again.hash, resolutions: {} });
  const { models } = (await world.command("state")).reply;
  assert.deepEqual(
    models.map((model) => model.context_window),
    [200_000, 100_000],
  );
  const discarded = world.act("set_choices", { choices: null });
  assert.match(await world.answer("Type yes", "no"), /Discard the settings/);
  assert.equal((await discarded).problem.kind, "declined");
});

test("an import does not undo what was set while it waited for its confirmation", async (t) => {
  const world = await World.ready(t);
  const { hash } = await review(world, `${HEAD}access: {profile: allow_all}`);
  const imported = world.act("import", { hash, resolutions: {} });
  await until(() => world.terminal.includes("Type yes"));
  await world.command("set_defaults", { choices: { hidden: [".env"] } });
  await world.answer("Type yes", "yes");
  assert.equal((await imported).problem.kind, "changed");
});

test("a first run can take its model from the folder", async (t) => {
  const world = new World(t);
  world.write(
    FILE,
    `${HEAD}providers: {profiles: {a: {preset: ollama}}}
models: {profiles: {b: {providerProfile: a, model: theirs}}}`,
  );
  await world.start(world.path("shop"));
  await world.button("Import from the folder").click();
  await world.button("Import these settings").click();
  await world.sees("You have imported it.");
  await world.button("Close").click();
  await world.button("Start").click();
  await world.sees("What shall we do in shop?");
});

test("an import never gives more than its file does", async (t) => {
  const world = await World.ready(t);
  for (const [blocks, level] of [
    ["", null],
    ["access: {profile: allow_all}", "unattended"],
    ["access: {profile: allow_all, actions: {deny: []}}", "unattended"],
    ["access: {profile: allow_all, actions: {deny: [shell.run]}}", null],
    ["access: {profile: allow_all, paths: {deny: [~/notes]}}", null],
    ["access: {profile: allow_all}\npolicy: {kind: opa}", null],
    ["access: {profile: allow_all}\nsandbox: {backend: native}", "read_only"],
    ["access: {profile: allow_all}\nacess: {paths: {deny: [.env]}}", null],
    ["access: {profile: pinned}", "read_only"],
    ["sandbox: {backend: danger_full_access, acknowledgeDangerFullAccess: true}", "unsandboxed"],
  ]) {
    assert.equal((await review(world, HEAD + blocks)).access, level, blocks);
  }
  const narrowed = await review(
    world,
    `${HEAD}mcp: {servers: {a: {command: a, allowedTools: [b]}}}`,
  );
  assert.deepEqual(narrowed.mcp_servers.a.allowed_tools, ["b"]);
});

test("a file that cannot be imported says why, and changes nothing", async (t) => {
  const world = await World.ready(t);
  const clean = `${HEAD}access: {paths: {deny: [秘密]}}\n`;
  const saved = await review(world, `\ufeff${clean.replaceAll("\n", "\r\n\r\n")}`);
  assert.deepEqual(saved.hidden, ["秘密"]);
  for (const [text, told] of [
    ["schemaVersion: 3", /schemaVersion/],
    [`${HEAD}access: {profile: everything}`, /everything.*line 3/],
    [`${HEAD}other: ${"[".repeat(10_000)}`, /cannot be read/],
    [`${HEAD}models: {profiles: {a: {providerProfile: b, model: c}}}`, /names no provider/],
    [`${HEAD}access: {paths: {deny: [${"a,".repeat(300)}]}}`, /over 256/],
    ["#".repeat(300 << 10), /256 KiB/],
  ]) {
    assert.match((await review(world, text)).message, told);
  }

  const { hash } = await review(world, `${HEAD}access: {paths: {deny: ['a;b']}}`);
  assert.match((await world.act("import", { hash, resolutions: {} })).problem.message, /a;b/);
  assert.equal((await world.command("state")).reply.workspaces[0].choices, null);

  world.write("elsewhere.yaml", clean);
  rmSync(world.path(FILE));
  symlinkSync(world.path("elsewhere.yaml"), world.path(FILE));
  assert.match((await world.act("review_import")).problem.message, /link/);
});
