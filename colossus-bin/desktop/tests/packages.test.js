import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { say, startModel, until, World } from "./support.js";

const ICON = readFileSync(new URL("../icons/icon.png", import.meta.url));
const MANIFEST = "schemaVersion: 1\nname: Team\n";
const PACK = `
import base64, json, sys, warnings, zipfile
warnings.simplefilter("ignore")
with zipfile.ZipFile(sys.argv[1], "w") as archive:
    for path, content, mode in json.load(sys.stdin):
        entry = zipfile.ZipInfo(path)
        entry.external_attr = mode << 16
        archive.writestr(entry, base64.b64decode(content), zipfile.ZIP_DEFLATED)
`;

const config = (url, more = "") => `schemaVersion: 2
providers: {profiles: {team: {kind: open_ai_compatible, baseUrl: "${url}", ${more}}}}
models: {profiles: {main: {providerProfile: team, model: large, contextWindowTokens: 200000}}}
`;

/** Packs with Python's zipfile, which also writes what a careful library would not. */
function pack(world, files) {
  const entries = files.map(([path, content, mode = 0o100644]) => [
    path,
    Buffer.from(content).toString("base64"),
    mode,
  ]);
  const path = world.path("team.colossus-setup");
  execFileSync("python3", ["-c", PACK, path], { input: JSON.stringify(entries) });
  return path;
}

async function open(world, path) {
  const opened = world.command("open_package");
  await world.answer("The path of the package", path);
  const { reply, problem } = await opened;
  return reply ?? problem;
}

/** Makes an authority, and a certificate from it for loopback. */
function issue(world) {
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc";
  const leaf = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
  for (const line of [
    `${request} -subj /CN=Authority -keyout ca.key -out ca.pem`,
    `${request} -subj /CN=Server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key ${leaf}`,
  ]) {
    execFileSync("openssl", line.split(" "), { cwd: world.top, stdio: "ignore" });
  }
  return { key: world.read("server.key"), cert: world.read("server.pem") };
}

test("a package turns nothing on until its model and its authority are chosen", async (t) => {
  const world = await World.ready(t);
  const theirs = await startModel(t, [say("Their model.")], issue(world));
  const manifest = `${MANIFEST}description: <b>Ours</b>\nicons: {team: icons/team.png}\ncaBundle: ca.pem`;
  const files = (url) => [
    ["manifest.yaml", `\ufeff${manifest.replaceAll("\n", "\r\n")}`],
    ["config.yaml", config(url, "credentialReference: env:TEAM_KEY")],
    ["icons/", "", 0o40755],
    ["icons/team.png", ICON],
    ["ca.pem", world.read("ca.pem")],
  ];
  const settings = () => JSON.parse(world.read("home/desktop/settings.json"));
  await world.button("Settings").click();
  await world.button("Packages").click();
  await world.button("Open a package").click();
  await world.answer("The path of the package", pack(world, files(theirs.url)));
  await world.sees("<b>Ours</b>");
  await world.check("package-review");
  await world.button("Save the package").click();
  await world.button("Add large").waitFor();
  assert.deepEqual([settings().models.length, settings().ca_bundle], [1, null]);

  await world.button("Add large").click();
  assert.match(await world.answer("Type yes", "yes"), /Use models at https:/);
  await world.sees("Added");
  await world.check("package-saved");
  const address = { preset: "vllm", base_url: theirs.url };
  const discover = () => world.command("discover", { address });
  assert.match((await discover()).problem.message, /certificate/i);
  const trust = world.page.getByLabel("Trust its CA bundle");
  await trust.click();
  assert.match(await world.answer("Type yes", "no"), /SHA-256 [0-9a-f]{64}/);
  await until(async () => !(await trust.isChecked()));
  await trust.click();
  await world.answer("Type yes", "yes");
  await until(() => settings().ca_bundle);
  assert.equal((await discover()).problem, undefined);
  await world.button("Close").click();
  await world.page.getByLabel("Model").selectOption({ label: "large" });
  await until(() => world.read("home/desktop/settings.json").includes('"model": "'));
  await world.send("Who are you?");
  await world.sees("Their model.");

  const { hash } = await open(world, pack(world, files("https://moved.example/v1")));
  await world.command("save_package", { hash });
  assert.deepEqual([settings().packages, settings().ca_bundle], [[{ name: "Team", hash }], null]);
  await world.command("remove_package", { hash });
  assert.deepEqual(readdirSync(world.path("home/desktop/packages")), []);
});

test("a bad package is refused whole, with the cause", async (t) => {
  const world = await World.ready(t);
  issue(world);
  const url = "https://models.example/v1";
  const packageOf = ({ manifest = "", text = config(url), files = [] }) =>
    pack(world, [["manifest.yaml", MANIFEST + manifest], ["config.yaml", text], ...files]);
  const withIcon = (icon) => ({ manifest: "icons: {team: a.png}", files: [["a.png", icon]] });
  const filler = [1, 2, 3, 4, 5].map((name) => [`${name}`, "x".repeat(250 << 10)]);
  for (const [parts, told] of [
    [{ files: [["notes.txt", ""]] }, /does not name "notes.txt"/],
    [{ files: [["config.yaml", config(url)]] }, /a path twice/],
    [{ files: [["../a.png", ""]] }, /not a plain, relative path/],
    [{ files: [["a.png", "config.yaml", 0o120777]] }, /is a link/],
    [{ files: [["a.png", "x".repeat(300 << 10)]] }, /256 KiB/],
    [{ files: filler }, /1 MiB/],
    [{ manifest: "script: a" }, /unknown field `script`/],
    [{ manifest: "caBundle: ca.pem" }, /"ca.pem" is not at the top/],
    [{ manifest: "caBundle: a", files: [["a", world.read("ca.key")]] }, /no key/],
    [withIcon("GIF89a"), /no PNG/],
    [withIcon(Buffer.concat([ICON, Buffer.alloc(64 << 10)])), /64 KiB/],
    [{ text: `${config(url)}access: {profile: allow_all}` }, /unknown field `access`/],
    [{ text: config(url, "headers: {Authorization: sk-secret}") }, /cannot have .*headers/],
    [{ text: config(url, "credentialReference: sk-secret") }, /may be a secret/],
    [{ text: config("https://a:sk-secret@models.example") }, /cannot have/],
    [{ text: config(`${url}?key=sk-secret`) }, /cannot have/],
    [{ text: config(url).replace("open_ai_compatible", "open_ai_codex") }, /cannot have/],
    [{ text: config("http://models.example/v1") }, /https/i],
  ]) {
    const { message } = await open(world, packageOf(parts));
    assert.match(message, told);
    assert.doesNotMatch(message, /sk-secret/);
  }
  world.write("large", "x".repeat(3 << 20));
  assert.match((await open(world, world.path("large"))).message, /2 MiB/);
  assert.match((await open(world, world.path("ca.pem"))).message, /cannot be unpacked/);
  assert.deepEqual((await world.command("packages")).reply, []);

  for (const name of ["a", "b", "c", "d", "e"]) {
    const manifest = ["manifest.yaml", `schemaVersion: 1\nname: ${name}`];
    const { hash } = await open(world, pack(world, [manifest, ["config.yaml", config(url)]]));
    const { problem } = await world.command("save_package", { hash });
    assert.match(problem?.message ?? "saved", name === "e" ? /four packages/ : /^saved$/);
  }
});
