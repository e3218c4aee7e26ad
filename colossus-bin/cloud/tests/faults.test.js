// Links, replicas, machines and the database fail, and no work is lost or repeated.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { describe, test } from "node:test";
import { BareConnector } from "./bare-connector.js";
import { Cloud, held, say, textOf, until, use, User } from "./support.js";

const edit = () => use("filesystem.write", { path: "hours.txt", content: "Open daily.\n" });

// Most of their time is spent waiting for heartbeats to be missed.
describe("faults", { concurrency: 3 }, () => {
  test("both ends notice a link that dies silently, and connect again", async (t) => {
    const cloud = await Cloud.start(t);
    const machine = await cloud.machine([say("Back.")]);
    cloud.connectors.silence();
    const task = await machine.start();
    await machine.connector.says(/gone silent/);
    assert.equal(textOf(await cloud.ada.events(task)), "Back.");
    await until(async () => (await cloud.replicas[0].metric("connectors")) === 1);
  });

  test("an agent that goes silent is offline after three missed heartbeats", async (t) => {
    const cloud = await Cloud.start(t);
    const machine = await cloud.machine();
    machine.connector.child.kill("SIGSTOP");
    await cloud.ada.when(`agents/${machine.agent_id}`, (agent) => !agent.is_online);
    machine.connector.child.kill("SIGCONT");
    await cloud.ada.when(`agents/${machine.agent_id}`, (agent) => agent.is_online);
  });

  test("a paused replica wakes, and its old generation commits nothing", async (t) => {
    const cloud = await Cloud.start(t, { replicas: 2 });
    const [paused, other] = cloud.replicas;
    const old = await BareConnector.online(cloud);
    const task = await old.runningTask();
    paused.isPaused = paused.child.kill("SIGSTOP");
    old.event(task, 1, "stale");
    old.state(task, "failed");
    const current = await Object.assign(new BareConnector(cloud, old), {
      certificate: old.certificate,
    }).link(other);
    paused.child.kill("SIGCONT");
    await until(() => old.ending);
    assert.match(old.ending, /taken this agent over/);
    current.event(task, 1, "fresh");
    current.state(task, "completed");
    assert.equal(textOf(await cloud.ada.events(task)), "fresh");
    assert.equal((await cloud.ada.get(`agents/${old.agent_id}`)).is_online, true);
  });

  test("a restarted connector resumes every unfinished task, and repeats no unknown outcome", async (t) => {
    const cloud = await Cloud.start(t);
    const { ada } = cloud;
    const command = use("shell.run", { command: "echo once >> log; sleep 600" });
    const machine = await cloud.machine([edit(), command, held(), say("Resumed."), say("Edited.")]);
    const parked = await machine.start();
    const yes = await ada.approvalOf(parked);
    const acting = await machine.start();
    await ada.command("approvals.answer", await ada.approvalOf(acting));
    await until(() => existsSync(`${machine.folder}/log`));
    const thinking = await machine.start();
    await until(() => machine.model.requests.length === 3);

    await machine.connector.kill();
    await machine.connect();
    assert.equal(textOf(await ada.events(thinking)), "Resumed.");
    await ada.task(acting, "outcome_unknown");
    await ada.command("approvals.answer", yes);
    assert.equal(textOf(await ada.events(parked)), "Edited.");
    assert.equal(machine.read("log"), "once\n");
  });

  test("an answer is sent again until it has a receipt, and a steering message is not", async (t) => {
    const cloud = await Cloud.start(t);
    const { ada } = cloud;
    const slow = held(say("Edited."));
    const machine = await cloud.machine([edit(), slow, say("Steered.")]);
    const task = await machine.start();
    const yes = await ada.approvalOf(task);
    // Any new page finds it.
    const [waiting] = await (await cloud.member("bob", ["viewer"])).get("tasks?needs_answer=true");
    assert.deepEqual([waiting.status, waiting.approvals[0].id], ["waiting", yes.approval_id]);

    cloud.connectors.silence();
    const answer = await ada.command("approvals.answer", yes);
    await until(async () => (await cloud.replicas[0].metric("sent_commands_total")) === 2);
    cloud.connectors.cut();
    assert.equal((await ada.receipt(answer)).state, "done");
    await until(() => machine.model.requests.length === 2);

    cloud.connectors.dropUploads();
    const steer = await ada.command("runs.steer", { task_id: task.task_id, message: "Be brief" });
    await until(() => machine.commandsDone().includes(steer.id));
    cloud.connectors.cut();
    assert.equal((await ada.receipt(steer)).state, "unknown");
    slow.release();
    assert.equal((await ada.events(task)).filter(({ type }) => type === "steered").length, 1);
  });

  test("a start that was sent on a dead link, and then cancelled, never runs", async (t) => {
    const cloud = await Cloud.start(t);
    const machine = await cloud.machine();
    cloud.connectors.silence();
    const task = await machine.start();
    await until(async () => (await cloud.replicas[0].metric("sent_commands_total")) === 1);
    await cloud.ada.command("runs.cancel", { task_id: task.task_id });
    cloud.connectors.cut();
    await cloud.ada.task(task, "withdrawn");
    assert.deepEqual(await machine.runs(), []);
  });

  test("an answer whose receipt is lost succeeds once", async (t) => {
    const cloud = await Cloud.start(t);
    const machine = await cloud.machine([edit(), say("Edited.")]);
    const task = await machine.start();
    const yes = await cloud.ada.approvalOf(task);
    cloud.connectors.dropUploads();
    const answer = await cloud.ada.command("approvals.answer", yes);
    await until(() => machine.model.requests.length === 2);
    cloud.connectors.cut();
    assert.equal((await cloud.ada.receipt(answer)).state, "done");
    assert.equal(textOf(await cloud.ada.events(task)), "Edited.");
  });

  test("a start whose receipt is lost with its machine's process makes one run", async (t) => {
    const cloud = await Cloud.start(t);
    const machine = await cloud.machine([held(), say("Once.")]);
    cloud.connectors.dropUploads();
    const task = await machine.start();
    await until(() => machine.model.requests.length === 1);
    await machine.connector.kill();
    // As if it had died before it could note the reply.
    machine.forgetCommands();
    await machine.connect();
    assert.equal(textOf(await cloud.ada.events(task)), "Once.");
    assert.equal((await machine.runs()).length, 1);
  });

  test("while the provider is down, users go on, and its new key works at once", async (t) => {
    const cloud = await Cloud.start(t);
    cloud.answerOidc = undefined;
    await (await cloud.addReplica()).says(/sign-in provider is unavailable/);
    await cloud.replicas[0].kill();
    assert.equal((await cloud.ada.get("/api/me")).subject, "ada");
    const refused = await new User(cloud).visit("/sign-in");
    assert.equal(refused.status, 503);
    assert.match(await refused.text(), /sign-in provider is unavailable/);
    for (const subject of ["bob", "eve"]) {
      cloud.changeProviderKey();
      const { name } = await (await cloud.signIn(subject)).get("/api/me");
      assert.equal(name, subject === "eve" ? "Eve" : subject);
    }
  });

  test("a browser that reads slowly is dropped, and resumes from its cursor", async (t) => {
    const cloud = await Cloud.start(t);
    const [replica] = cloud.replicas;
    const connector = await BareConnector.online(cloud);
    const task = await connector.runningTask();
    const count = 64;
    for (let number = 1; number <= count; number += 1)
      connector.event(task, number, "x".repeat(250_000));
    connector.state(task, "completed");
    await cloud.ada.task(task, "completed");

    const path = `http://127.0.0.1:${replica.port}/api/projects/${cloud.project}/tasks/${task.task_id}/events`;
    const slow = cloud.ada.stream(path);
    const seen = [(await slow.next()).value];
    await until(async () => (await replica.metric("dropped_streams_total")) === 1);
    seen.push(...(await Array.fromAsync(slow)));
    assert.ok(seen.length < count);
    seen.push(
      ...(await Array.fromAsync(cloud.ada.stream(path, { "last-event-id": seen.at(-1).id }))),
    );
    assert.deepEqual(
      seen.map(({ id }) => id),
      [...Array.from({ length: count }, (_, index) => `${index + 1}`), undefined],
    );
  });

  test("without any notification, commands and events still arrive", async (t) => {
    const cloud = await Cloud.start(t);
    await cloud.sql(
      "CREATE OR REPLACE FUNCTION pg_catalog.pg_notify(text, text) RETURNS void LANGUAGE sql AS ''",
    );
    await cloud.replicas[0].kill();
    await cloud.addReplica();
    const machine = await cloud.machine([say("Polled.")]);
    assert.equal(textOf(await cloud.ada.events(await machine.start())), "Polled.");
  });

  test("a replica drains on SIGTERM, and its connector moves to another", async (t) => {
    const cloud = await Cloud.start(t, { replicas: 2 });
    const machine = await cloud.machine([say("Moved.")]);
    const [first] = cloud.replicas;
    const changes = cloud.ada.stream(
      `http://127.0.0.1:${first.port}/api/projects/${cloud.project}/changes`,
    );
    await changes.next();
    assert.equal(await first.kill("SIGTERM"), 0);
    await Array.fromAsync(changes);
    assert.equal(textOf(await cloud.ada.events(await machine.start())), "Moved.");
  });
});
