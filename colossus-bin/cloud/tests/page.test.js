// The web app in Chromium, at the size of a phone and of a desk.

import assert from "node:assert/strict";
import { test } from "node:test";
import { checkScreen, newPage } from "../../ui/testing.js";
import { BareConnector } from "./bare-connector.js";
import { Cloud, held, say, until, use } from "./support.js";

const PHONE = { width: 375, height: 720 };
const DESK = { width: 1280, height: 820 };

/** Opens the page, and returns it with a few ways to use it. */
async function open(t, cloud) {
  const page = await newPage(PHONE);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  t.after(() => page.close().then(() => assert.deepEqual(faults, [])));
  // The provider's own form names a remote font.
  await page.route(
    (url) => url.hostname !== "127.0.0.1",
    (route) => route.abort(),
  );
  await page.goto(cloud.origin);
  const button = (name) => page.getByRole("button", { name, exact: true });
  const link = (name) => page.getByRole("link", { name });
  return {
    page,
    button,
    link,
    sees: (text) => page.getByText(text).first().waitFor(),
    async signIn(subject) {
      await link("Sign in").click();
      await page.locator("[name=login]").fill(subject);
      await page.locator("[name=password]").fill("any");
      await button("Sign-in").click();
      await button("Continue").click();
    },
    async send(text) {
      await page.getByLabel("Message").fill(text);
      await page.getByLabel("Message").press("Enter");
    },
    async check(name) {
      for (const [size, viewport] of Object.entries({ desk: DESK, phone: PHONE })) {
        await page.setViewportSize(viewport);
        await checkScreen(page, `cloud-${name}-${size}`);
        assert.equal(
          await page.evaluate(() => document.documentElement.scrollWidth),
          viewport.width,
        );
      }
    },
  };
}

test("an edit is approved from a phone, while a replica dies and PostgreSQL restarts", async (t) => {
  const cloud = await Cloud.start(t, { replicas: 2 });
  const edit = use("filesystem.write", { path: "README.md", content: "# Shop\n\nOpen daily.\n" });
  const duringOutage = held({
    content: "I will check it.",
    ...use("filesystem.list", { path: "." }),
  });
  const turns = [
    use("filesystem.read", { path: "README.md" }),
    edit,
    duringOutage,
    say("I added the **opening hours**."),
    say("You are welcome."),
  ];
  const machine = await cloud.newMachine(turns, "shop");
  await machine.startWorker();

  const phone = await open(t, cloud);
  const { page, button, link, sees } = phone;
  await link("Sign in").waitFor();
  await phone.check("sign-in");
  await phone.signIn("ada");
  await sees("Connect a machine first");
  await phone.check("empty");
  await link("Go to the agents").click();
  await button("Add an agent").click();
  const invitation = await page.locator(".secret").textContent();
  await phone.check("invitation");
  await machine.enroll(invitation);
  await sees("has joined");
  await button("Close").click();
  await sees("Online");
  await phone.check("agents");

  await link("Threads").click();
  await link("New thread").click();
  await sees("What shall shop do?");
  await phone.check("new-thread");
  cloud.connectors.dropUploads();
  await phone.send("Add the opening hours");
  await sees("Queued");
  await until(() => machine.model.requests.length > 0);
  assert.equal(await cloud.replicas[0].metric("connectors"), 1);
  await cloud.replicas[0].kill();

  await page.getByRole("group", { name: "Diff" }).getByText("+Open daily.").waitFor();
  await until(() => button("Allow once").isEnabled());
  await phone.check("approval");
  await button("Allow once").click();
  await until(() => machine.model.requests.length === 3);

  const [, replica] = cloud.replicas;
  await cloud.postgres.stop();
  assert.deepEqual(
    [(await replica.fetch("/health/ready")).status, (await replica.fetch("/health/live")).status],
    [503, 200],
  );
  duringOutage.release();
  await until(async () => (await machine.runs())[0].status === "completed");
  await sees("Connecting to the server again");
  await cloud.postgres.start();
  await page.locator("strong", { hasText: "opening hours" }).waitFor();
  await sees("Done ·");
  assert.equal((await replica.fetch("/health/ready")).status, 200);
  assert.equal((await machine.runs()).length, 1);
  assert.match(machine.read("README.md"), /Open daily/);
  const rows = () => page.locator(".thread .markdown, .thread .tool-card b").allTextContents();
  const expected = ["Read", "Edit", "I will check it.", "Search", "I added the opening hours."];
  assert.deepEqual(
    (await rows()).map((text) => text.trim()),
    expected,
  );

  // Another device goes on in the same session.
  const desk = await open(t, cloud);
  await desk.signIn("ada");
  await desk.link("Add the opening hours").click();
  // The first try is queued, and its reply is lost.
  await desk.page.route(
    "**/commands",
    (route) =>
      route
        .fetch({
          headers: { ...route.request().headers(), origin: cloud.origin, cookie: cloud.ada.cookie },
        })
        .then(() => route.abort()),
    { times: 1 },
  );
  await desk.send("Thanks");
  await desk.sees("cannot be reached");
  await desk.page.reload();
  await desk.button("Send").click();
  await until(async () => (await desk.page.getByLabel("Message").inputValue()) === "");
  assert.equal((await cloud.ada.get("tasks")).length, 2);
  await sees("You are welcome.");
  assert.match(JSON.stringify(machine.model.requests.at(-1).messages), /Add the opening hours/);
  await page.locator(".offline").waitFor({ state: "detached" });
  await phone.check("thread");
});

test("a team shares an inbox, each member sees what their roles allow, and text stays text", async (t) => {
  const cloud = await Cloud.start(t);
  const markup = '<img src="x" onerror="document.title=1">';
  const builder = await cloud.machine(
    [use("shell.run", { command: "cargo publish" }), say(`Denied. ${markup}`)],
    "--name=builder",
  );
  const writer = await cloud.machine(
    [use("user.ask", { question: "Which release are the notes for?" }), say("Written.")],
    "--name=notes",
  );
  const publishing = await builder.start(`Publish ${markup}`);
  const writing = await writer.start("Write the release notes");
  const offline = new BareConnector(cloud);
  await offline.enroll(await cloud.invite());
  const waiting = await cloud.ada.command("runs.start", {
    agent_id: offline.agent_id,
    prompt: "Run the nightly tests",
  });

  const bob = await open(t, cloud);
  await bob.signIn("bob");
  await bob.sees("You are in no project yet");
  await bob.check("no-project");
  const ada = await open(t, cloud);
  await ada.signIn("ada");
  await until(async () => (await ada.page.title()) === "(2) Colossus cloud");
  await ada.check("threads");
  await ada.link("Members").click();
  await ada.page.getByLabel("A new member's subject").fill("bob");
  await ada.button("Add as a Viewer").click();
  const card = ada.page.getByRole("group", { name: "bob" });
  await card.waitFor();
  await ada.check("members");

  await bob.button("Check again").click();
  await bob.link("Inbox").click();
  await bob.sees("This waits for an Approver.");
  await card.getByRole("button", { name: "Approver" }).click();
  await bob.sees("This waits for an Operator.");
  await until(() => bob.button("Deny").isEnabled());
  await ada.link("Inbox").click();
  await ada.page.getByLabel("Your answer").fill("Version 2");
  await ada.check("inbox");
  await ada.button("Answer").click();
  await cloud.ada.task(writing, "completed");
  await bob.button("Deny").click();
  await cloud.ada.task(publishing, "completed");
  await bob.sees("Nothing waits for an answer");

  await ada.link("Audit").click();
  await ada.sees(/By bob · .*"deny"/);
  await ada.check("audit");
  await ada.link("Threads").click();
  await ada.link("Run the nightly tests").click();
  await ada.sees("Queued, and the agent is offline");
  await ada.check("offline");
  await ada.button("Withdraw").click();
  await cloud.ada.task(waiting, "withdrawn");
  await ada.button("Delete").click();
  await ada.button("Delete it").click();
  await ada.link("Publish").click();
  await ada.sees(`Denied. ${markup}`);
  assert.equal(await ada.page.locator("img").count(), 0);
  await ada.page.getByLabel("Message").fill("A draft");
  await ada.page.reload();
  assert.equal(await ada.page.getByLabel("Message").inputValue(), "A draft");

  await ada.link("Back").click();
  await ada.link("Agents").click();
  await ada.button("Revoke builder").click();
  await ada.button("Revoke it").click();
  await ada.sees("Revoked");
  await cloud.setRoles("bob", []);
  await bob.sees("You are in no project yet");
  await ada.button("Sign out").click();
  await ada.link("Sign in").waitFor();
});
