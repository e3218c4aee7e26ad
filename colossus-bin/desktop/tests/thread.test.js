import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { say, startModel, until, use, World } from "./support.js";

const edit = use("filesystem.write", { path: "README.md", content: "# Shop\n\nOpen daily.\n" });
const lastSaid = (world) => world.model.requests.at(-1).messages.at(-1).content;

test("the first run leads to an edit that is approved by its diff, and undone", async (t) => {
  const world = new World(t);
  const answer =
    "I added the **opening hours**:\n\n- The shop is open daily.\n- `README.md` is the only file changed.";
  const model = await startModel(t, [
    use("filesystem.read", { path: "README.md" }),
    edit,
    say(answer),
  ]);
  await world.start();
  const { page } = world;
  await page.getByLabel("Provider").selectOption("llamacpp");
  await world.check("first-run");
  await world.button("Choose a folder").click();
  await world.sees("Answer in the terminal");
  await world.answer("The path of the folder", world.path("shop"));
  await page.getByLabel("Address").fill(model.url);
  await world.button("List models").click();
  assert.ok((await world.answer("Type yes", "yes")).includes(model.url));
  await world.sees("2 models found");
  await page.getByLabel("Model", { exact: true }).fill("other");
  await world.sees("The window of other is unknown");
  await page.getByLabel("Model", { exact: true }).fill("scripted");
  await world.button("Add the model").click();
  await world.button("Start").click();
  await world.check("new-thread");

  await world.send("Add the opening hours");
  await page.getByRole("group", { name: "Diff" }).getByText("+Open daily.").waitFor();
  await page.locator(":focus").and(page.getByLabel("Message")).waitFor();
  await until(async () => (await page.title()) === "(1) Colossus");
  // The question outlasts the page.
  await page.reload();
  await until(() => world.button("Allow once").isEnabled());
  await world.check("approval");
  await world.button("Allow once").click();
  await page.locator("strong", { hasText: "opening hours" }).waitFor();
  await world.isIdle();
  assert.match(world.read("shop/README.md"), /Open daily/);

  await world.button("Run details").click();
  await world.sees("3,600 in, 120 out");
  await world.button("Verify the journal").click();
  await world.sees("Intact");
  await world.check("run");
  await world.button("Undo this run").click();
  await world.button("Undo").click();
  await world.sees("1 file put back");
  await world.check("undo");
  assert.equal(world.read("shop/README.md"), "# Shop\n");
});

test("a command's output is live, and its run is steered, queued behind and stopped", async (t) => {
  const waits = "echo building; until [ -e go ]; do sleep 0.05; done; exit 3";
  const world = await World.ready(t, [
    use("shell.run", { command: waits }),
    say("First."),
    new Promise(() => {}),
    say("Third."),
  ]);
  await world.send("Build it");
  await world.button("Allow once").click();
  await world.page.getByRole("group", { name: "Output" }).getByText("building").waitFor();
  assert.ok(await world.page.getByLabel("Permission").isDisabled());
  assert.equal((await world.act("set_permission", { permission: "deny" })).problem.kind, "busy");
  await world.send("Be brief");
  await world.send("Then test it", "Alt+Enter");
  await world.send("Then ship it", "Alt+Enter");
  await world.sees("At its next step");
  await world.check("running");

  world.write("shop/go", "");
  await until(() => world.model.requests.length === 3);
  assert.match(world.model.requests[1].messages.at(-1).content, /Be brief/);
  assert.equal(lastSaid(world), "Then test it");
  await world.sees("Exit code 3");
  await world.button("Stop").click();
  await world.sees("You stopped this run");
  assert.equal(world.model.requests.length, 3);
  await world.button("Send the queued prompt").click();
  await world.sees("Third.");
});

test("a plan is carried out, with a question and a child agent", async (t) => {
  const { promise: childsTurn, resolve } = Promise.withResolvers();
  const ask = use("user.ask", { question: "Which days?" });
  const world = await World.ready(t, [
    say("1. Ask\n2. Delegate"),
    ask,
    use("agent.delegate", { task: "Count the files" }),
    childsTurn,
    childsTurn,
    say("All done."),
  ]);
  await world.button("Plan first").click();
  await world.send("Plan the hours");
  await world.sees("Carry out this plan?");
  await world.check("plan");
  await world.button("Carry it out").click();
  await world.page.getByLabel("Your answer").fill("Weekdays");
  await world.button("Answer").click();
  await world.page.locator(".child", { hasText: "Count the files" }).waitFor();
  assert.match(JSON.stringify(world.model.requests[2].messages), /Weekdays/);
  resolve(say("All done."));
  await world.isIdle();
  await world.sees("All done.");
  assert.equal(await world.page.locator(".threads li").count(), 1);
});

test("text from a model, a tool and a title stays text", async (t) => {
  const markup = '<img src="/x" onerror="document.title=1"><script>document.title=1</script>';
  const answer = `${markup}\n\n![leak](https://example.invalid/a.png) [run](javascript:alert(1))\n\n| a |\n|--:|\n| b |`;
  const world = await World.ready(t, [
    use("shell.run", { command: `echo '${markup}' # \u202e` }),
    say(answer),
  ]);
  await world.page
    .locator("input[type=file]")
    .setInputFiles({ name: "<b>.txt", mimeType: "text/plain", buffer: Buffer.from("a note") });
  await world.send(markup);
  await world.sees("# \\u{202e}");
  await world.button("Allow once").click();
  await world.page.getByRole("cell", { name: "b" }).waitFor();
  await world.isIdle();
  await world.page.locator(".tool-card > button").click();
  assert.equal(await world.page.locator("body :is(img, script, a[href^=javascript])").count(), 0);
  assert.equal(await world.page.title(), "Colossus");
  assert.match(JSON.stringify(world.model.requests[0].messages), /a note/);
});

test("a failed run goes on, and an Aside leaves its thread as it is", async (t) => {
  const world = await World.ready(t, [use("filesystem.read", { path: "README.md" })]);
  await world.send("Read it");
  await world.sees("no turn is left");
  await world.check("failure");
  world.model.turns.push(say("It is a shop."), say("A place that sells."));
  await world.button("Continue").click();
  await world.sees("It is a shop.");
  await world.isIdle();

  await world.button("Ask in an Aside").click();
  await world.send("What is a shop?", "Enter", "Message in the Aside");
  await world.page
    .getByRole("region", { name: "Aside", exact: true })
    .getByText("A place that sells.")
    .waitFor();
  await world.isIdle();
  await world.check("aside");
  const roles = world.model.requests.at(-1).messages.map(({ role }) => role);
  assert.ok(!roles.includes("tool"));
  assert.equal(
    await world.page
      .getByRole("region", { name: "Thread", exact: true })
      .getByText("What is a shop?")
      .count(),
    0,
  );
  assert.equal(await world.page.locator(".threads li").count(), 1);
});

test("threads are paged, renamed, pinned, archived and searched, and drafts outlast Desktop", async (t) => {
  const world = await World.ready(t);
  const messages = Array.from({ length: 50 }, (_, index) => ({
    role: index % 2 ? "assistant" : "user",
    content: `line ${index}.`,
  }));
  for (const request of [{ title: "Long", messages }, { title: "Apples" }, { title: "Pears" }]) {
    await world.act("call", { operation: "sessions.new", request });
  }
  let { page } = world;
  await page.reload();
  const titles = async (expected) =>
    until(
      async () => `${await world.page.locator(".threads .name").allTextContents()}` === expected,
    );
  await page.getByRole("button", { name: /^Long/ }).click();
  await world.sees("line 49.");
  assert.equal(await page.getByText("line 29.").count(), 0);
  await world.button("Show earlier messages").click();
  await world.sees("line 10.");
  await world.button("Show earlier messages").click();
  await world.sees("line 0.");

  const composer = page.getByLabel("Message");
  await composer.fill("half a thought");
  await composer.dispatchEvent("keydown", { key: "Enter", isComposing: true });
  await world.button("Pin Long").click();
  await world.button("Archive Pears").click();
  await world.button("Rename Apples").click();
  await page.getByLabel("Title").fill("Plums");
  await page.keyboard.press("Enter");
  await titles("Long,Plums");
  await page.getByLabel("Search threads").fill("plums");
  await titles("Plums");
  await page.keyboard.press("Control+k");
  await world.check("palette");
  await page.keyboard.type("new");
  await page.keyboard.press("Enter");
  await world.sees("What shall we do in shop?");

  await until(() => existsSync(world.path("home/desktop/drafts.json")));
  await world.stop();
  await world.start();
  ({ page } = world);
  await page.getByRole("button", { name: /^Long/ }).click();
  await until(async () => (await page.getByLabel("Message").inputValue()) === "half a thought");
  assert.equal(world.model.requests.length, 0);
});

test("a prompt that follows a change of model at once goes to the new one", async (t) => {
  const world = await World.ready(t, [say("Hello.")]);
  const address = { preset: "llamacpp", base_url: world.model.url };
  await world.command("add_model", { address, name: "other" });
  await world.page.route("**/command", async (route) => {
    if (route.request().postDataJSON().command === "set_defaults") await sleep(500);
    await route.continue();
  });
  await world.page.getByLabel("Model").selectOption({ label: "other" });
  await world.send("Hi");
  await world.sees("Hello.");
  assert.equal(world.model.requests[0].model, "other");
});

test("a kill of Desktop loses no approval", async (t) => {
  const world = await World.ready(t, [
    use("filesystem.write", { path: "new.txt", content: "new" }),
    say("Written."),
  ]);
  await world.send("Write it");
  await world.sees("Make this edit?");
  await world.stop();
  await world.start();
  await world.page.getByRole("button", { name: /^Write it.*Needs you/ }).click();
  await world.button("Allow once").click();
  await world.sees("Written.");
  assert.equal(world.read("shop/new.txt"), "new");
});

test("a queued prompt has the settings of its own time, and comes back whole", async (t) => {
  const { promise: firstTurn, resolve } = Promise.withResolvers();
  const world = await World.ready(t, [
    firstTurn,
    use("filesystem.read", { path: "README.md" }),
    say("Second."),
  ]);
  await world.send("One");
  await world.button("Stop").waitFor();
  await world.button("Plan first").click();
  await world.send("Two");
  await world.button("Edit the queued prompt").click();
  await world.page.getByRole("button", { name: "Plan first", pressed: true }).waitFor();
  await world.send("Two");
  await world.act("set_choices", { choices: { hidden: ["README.md"] } });
  resolve(say("First."));
  await world.sees("Carry out this plan?");
  assert.doesNotMatch(lastSaid(world), /# Shop/);
});
