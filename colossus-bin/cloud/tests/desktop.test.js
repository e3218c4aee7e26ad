// Desktop's connector.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { World } from "../../desktop/tests/support.js";
import { Cloud, say, textOf, until, use } from "./support.js";

test("a Workspace joins a project, and keeps its own threads and permission to itself", async (t) => {
  const cloud = await Cloud.start(t);
  const { ada } = cloud;
  const write = (path) => use("filesystem.write", { path, content: "a" });
  const world = await World.ready(t, [
    say("Private."),
    write("a.txt"),
    say("Written."),
    write("b.txt"),
    say("Hidden."),
  ]);
  await world.send("A private prompt");
  await world.sees("Private.");
  await world.isIdle();
  const permitted = world.act("set_permission", { permission: "full_access" });
  await world.answer("Type yes", "yes");
  await permitted;

  await world.button("Settings").click();
  await world.button("Cloud").click();
  await world.button("Enter an invitation").click();
  await world.answer("The invitation", await cloud.invite());
  assert.match(await world.answer("Type yes", "yes"), /cloud at 127\.0\.0\.1[^]*filesystem\.write/);
  await world.sees(/^Connected$/);
  await world.check("settings-cloud");

  const [{ id: agent_id }] = await ada.get("agents");
  assert.deepEqual((await ada.receipt(await ada.command("sessions.list", { agent_id }))).reply, []);
  const task = await ada.command("runs.start", { agent_id, prompt: "Write it" });
  const yes = await ada.approvalOf(task);
  await world.stop();
  await ada.command("approvals.answer", yes);
  await world.start();
  assert.equal(textOf(await ada.events(task)), "Written.");

  const generation = async () =>
    Number((await cloud.sql("SELECT generation FROM leases"))[0].generation);
  const before = await generation();
  await world.command("set_defaults", { choices: { hidden: ["b.txt"] } });
  await until(async () => (await generation()) > before);
  assert.equal(
    textOf(await ada.events(await ada.command("runs.start", { agent_id, prompt: "Again" }))),
    "Hidden.",
  );
  assert.equal(existsSync(world.path("shop/b.txt")), false);

  await world.button("Settings").click();
  await world.button("Cloud").click();
  await world.button("Disconnect").click();
  await ada.when(`agents/${agent_id}`, (agent) => !agent.is_online);
  await world.button("Connect").click();
  await world.answer("Type yes", "yes");
  await world.sees(/^Connected$/);
  await ada.change("DELETE", `agents/${agent_id}`);
  await world.sees("The agent has been revoked");
});
