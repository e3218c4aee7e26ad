import assert from "node:assert/strict";
import { existsSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { test } from "node:test";
import { World } from "./support.js";

function makeRepository(world) {
  world.git("shop", "init", "-b", "main");
  world.write("shop/.env", "KEY=first");
  world.write("shop/src/prices.ts", "export const tea = 3;\nexport const cake = 4;\n");
  world.write("shop/old.txt", "old\n");
  world.git("shop", "add", ".");
  world.git("shop", "commit", "-m", "Open the <b>shop</b>");
  world.write("shop/.env", "KEY=second");
  world.write("shop/src/prices.ts", "export const tea = 3;\nexport const cake = 5;\n");
  world.write("shop/logo.bin", "\0\x01");
  world.git("shop", "add", "logo.bin");
  rmSync(world.path("shop/old.txt"));
  world.write("outside.txt", "private");
  symlinkSync(world.path("outside.txt"), world.path("shop/link.txt"));
  symlinkSync(".env", world.path("shop/alias"));
  world.git("shop", "config", "core.fsmonitor", `touch ${world.path("ran")}`);
  world.git("shop", "config", "filter.x.clean", `touch ${world.path("ran")}`);
  world.write("shop/.git/info/attributes", "* filter=x");
}

async function hide(world, hidden) {
  const { defaults } = (await world.command("state")).reply;
  assert.equal(
    (await world.command("set_defaults", { choices: { ...defaults, hidden } })).problem,
    undefined,
  );
}

test("files, changes and history are shown, and nothing is written or run", async (t) => {
  const world = await World.ready(t, [], makeRepository);
  const { page } = world;
  const index = readFileSync(world.path("shop/.git/index"));
  await hide(world, [".env"]);
  await world.button("Side pane").click();
  await page.getByRole("button", { name: /^logo.bin/ }).click();
  await world.sees("This file is binary");
  await page.getByRole("button", { name: /^src\/prices.ts/ }).click();
  await world.sees("+export const cake = 5;");
  assert.deepEqual(await page.locator(".pane li .name").allTextContents(), [
    "logo.bin",
    "old.txt",
    "src/prices.ts",
    "alias",
    "link.txt",
  ]);
  await world.check("changes");

  await world.button("History").click();
  await page.getByRole("button", { name: "Open the <b>shop</b>" }).click();
  await page.getByRole("button", { name: /^old.txt/ }).click();
  await world.sees("+old");
  assert.deepEqual(await page.locator(".pane li .name").allTextContents(), [
    "README.md",
    "old.txt",
    "src/prices.ts",
  ]);
  await world.check("history");

  await world.button("Files").click();
  await world.button("link.txt").click();
  await world.sees("it is a link");
  await world.button("Back").click();
  await page.getByLabel("Find a file").fill("PRICE");
  await world.button("src/prices.ts").click();
  await world.sees("export const tea = 3;");
  await world.check("files");
  assert.ok(!existsSync(world.path("ran")));
  assert.deepEqual(readFileSync(world.path("shop/.git/index")), index);
});

test("no query reaches what is hidden or outside, and each keeps its limit", async (t) => {
  const world = await World.ready(t, [], makeRepository);
  world.write("shop/secrets/a.txt", "private");
  await hide(world, [".env", "secrets/**"]);
  const ask = (query) => world.act("browse", { query });
  const [commit] = (await ask({ kind: "history" })).reply.commits;
  const paths = [
    ".env",
    ".ENV",
    "./.env",
    "src/../.env",
    ".env/",
    "alias",
    "link.txt",
    ".git/config",
    "../outside.txt",
    world.path("outside.txt"),
    "secrets/a.txt",
    "secrets//a.txt",
  ];
  for (const path of paths) {
    for (const query of [{ kind: "read" }, { kind: "diff", source: "untracked" }]) {
      assert.ok((await ask({ ...query, path })).problem, path);
    }
  }
  assert.equal(
    (await ask({ kind: "diff", path: ".env", source: { commit: commit.id } })).problem.kind,
    "denied",
  );
  const found = (await ask({ kind: "search", text: "" })).reply.entries.map(({ path }) => path);
  assert.deepEqual(found.sort(), ["README.md", "logo.bin", "src/prices.ts"]);

  world.write("shop/long.txt", "é\n".repeat(7000));
  world.write("shop/large.txt", "x".repeat(300_000));
  for (let number = 0; number < 1001; number += 1) world.write(`shop/many/${number}`, "");
  assert.deepEqual((await ask({ kind: "read", path: "long.txt" })).reply, {
    text: "é\n".repeat(6000),
    is_cut: true,
  });
  assert.equal((await ask({ kind: "read", path: "large.txt" })).reply.text.length, 256 << 10);
  assert.equal(
    (await ask({ kind: "diff", path: "large.txt", source: "untracked" })).reply.kind,
    "too_large",
  );
  assert.ok((await ask({ kind: "diff", path: "long.txt", source: "untracked" })).reply.is_cut);
  const { files, is_cut } = (await ask({ kind: "changes" })).reply;
  assert.deepEqual([files.length, is_cut], [1000, true]);
  assert.equal((await ask({ kind: "search", text: "many" })).reply.entries.length, 200);
});

test("a repository outside the folder is read only once that is confirmed", async (t) => {
  const world = await World.ready(t);
  await world.button("Side pane").click();
  await world.sees("No repository");
  world.git(".", "init");
  world.write("beside.txt", "");
  await world.button("History").click();
  await world.button("Read it").click();
  await world.answer("Type yes", "yes");
  await world.sees("No commits yet");
  const { files } = (await world.act("browse", { query: { kind: "changes" } })).reply;
  assert.deepEqual(
    files.map(({ path }) => path),
    ["README.md"],
  );
});

test("a preview is off until it is confirmed, and then opens as a plain tab", async (t) => {
  const world = await World.ready(t);
  const address = `${world.model.url}/models`;
  assert.equal((await world.act("preview", { address })).problem.kind, "denied");
  await world.button("Side pane").click();
  await world.button("Preview").click();
  await world.button("Turn previews on").click();
  await world.answer("Type yes", "yes");
  await world.page.getByRole("dialog").waitFor({ state: "detached" });
  await world.page.getByLabel("Address of the page").fill("javascript:alert(1)");
  await world.button("Open the page").click();
  await world.sees("not a plain URL");
  await world.check("preview");
  await world.page.getByLabel("Address of the page").fill(address);
  const opened = world.page.context().waitForEvent("page");
  await world.button("Open the page").click();
  const tab = await opened;
  await tab.waitForURL(address);
  assert.equal(await tab.evaluate(() => globalThis.opener), null);
});
