// What an operator does: starting, upgrading, restoring, and keeping no more than is wanted.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { statSync } from "node:fs";
import { createServer } from "node:net";
import { test } from "node:test";
import { BareConnector } from "./bare-connector.js";
import { Cloud, say, textOf, until, User } from "./support.js";

const LOCAL = ["--local", "--listen=127.0.0.1:0"];

async function refusalOf(server) {
  assert.notEqual(await server.exit, 0);
  return server.stderr;
}

test("--local needs only a database, and its connectors outlast a restart", async (t) => {
  const cloud = await Cloud.empty(t);
  assert.match(await refusalOf(cloud.serve(["--local", "--listen=0.0.0.0:0"])), /only loopback/);
  assert.match(await refusalOf(cloud.serve([])), /--public-url/);
  async function start() {
    const replica = await cloud.addReplica(LOCAL);
    await until(() => replica.stdout.includes("\n"));
    const address = replica.stdout.trim();
    cloud.origin = new URL(address).origin;
    cloud.ada = new User(cloud);
    assert.equal((await cloud.ada.send("GET", "/api/projects")).status, 401);
    assert.equal((await cloud.ada.visit(address)).status, 303);
    assert.equal((await new User(cloud).visit(address)).status, 401);
    cloud.project = (await cloud.ada.get("/api/projects"))[0].id;
    return replica;
  }
  const first = await start();
  assert.equal(statSync(cloud.path(".colossus-cloud/keys.json")).mode & 0o777, 0o600);
  const machine = await cloud.machine([say("Hello.")]);
  assert.equal(await first.kill("SIGINT"), 0);
  await start();
  assert.equal(textOf(await cloud.ada.events(await machine.start())), "Hello.");
});

test("other keys, a newer schema and an altered one are refused", async (t) => {
  const cloud = await Cloud.empty(t);
  await Promise.all([1, 2, 3].map(() => cloud.addReplica(LOCAL)));
  assert.equal((await cloud.sql("SELECT FROM projects")).length, 1);

  const otherKeys = [...LOCAL, `--keys=${cloud.path("other")}`];
  assert.match(await refusalOf(cloud.serve(otherKeys)), /does not have this database's keys/);
  await cloud.sql("CREATE DATABASE other");
  await cloud.addReplica(otherKeys, cloud.postgres.url("other"));
  assert.match(await refusalOf(cloud.serve(otherKeys)), /does not have this database's keys/);
  assert.match(
    await refusalOf(cloud.serve(LOCAL, cloud.postgres.url("absent"))),
    /"absent" does not exist/,
  );

  await cloud.sql("ALTER TABLE tasks ADD COLUMN extra text");
  assert.match(await refusalOf(cloud.serve(LOCAL)), /altered/);
  await cloud.sql("ALTER TABLE tasks DROP COLUMN extra");
  await cloud.addReplica(LOCAL);
  await cloud.sql("INSERT INTO __diesel_schema_migrations (version) VALUES ('9999')");
  assert.match(await refusalOf(cloud.serve(LOCAL)), /9999, of a newer release/);
});

test("the database is reached by TLS, with the options that psql takes", async (t) => {
  const cloud = await Cloud.empty(t);
  const { folder, user } = cloud.postgres;
  const openssl = (line) =>
    execFileSync("openssl", line.split(" "), { ...user, cwd: folder, stdio: "ignore" });
  const newKey = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
  openssl(`${newKey} -subj /CN=authority -keyout ca.key -out ca.pem`);
  openssl(
    `${newKey} -subj /CN=database -CA ca.pem -CAkey ca.key -keyout data/server.key -out data/server.crt -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE`,
  );
  await cloud.sql("ALTER SYSTEM SET ssl = on");
  await cloud.postgres.stop();
  // Its port is the system's choice, and is free again only for the instant before it starts.
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  await cloud.postgres.start(`-h 127.0.0.1 -p ${port}`);

  const url = (host, more = "") =>
    `postgres://postgres@${host}:${port}/postgres?sslmode=verify-full${more}`;
  const authority = `&sslrootcert=${folder}/ca.pem`;
  assert.match(await refusalOf(cloud.serve(LOCAL, url("localhost"))), /UnknownIssuer.*sslrootcert/);
  assert.match(
    await refusalOf(cloud.serve(LOCAL, url("127.0.0.1", authority))),
    /not valid for name/,
  );
  const replica = await cloud.addReplica(LOCAL, url("localhost", authority));
  assert.equal((await replica.fetch("/health/ready")).status, 200);
});

test("after a restore, what was run is not repeated, and what was withdrawn is not run", async (t) => {
  const cloud = await Cloud.start(t);
  const machine = await cloud.machine([say("Once.")]);
  await machine.cli("cloud", "disconnect");
  const run = await machine.start();
  const withdrawn = await machine.start();
  await cloud.postgres.run(
    "pg_dump",
    "--format=custom",
    "--file=backup",
    "--schema=colossus_cloud",
    cloud.postgres.url(),
  );

  await cloud.ada.command("runs.cancel", { task_id: withdrawn.task_id });
  await machine.connect();
  await cloud.ada.task(run, "completed");
  await cloud.replicas[0].kill();
  await cloud.sql("DROP SCHEMA colossus_cloud CASCADE");
  await cloud.postgres.run("pg_restore", `--dbname=${cloud.postgres.url()}`, "backup");

  assert.match((await cloud.addReplica()).stderr, /Repeat each revocation/);
  assert.equal((await cloud.ada.send("GET", "/api/me")).status, 401);
  const ada = await cloud.signIn("ada");
  assert.equal(textOf(await ada.events(run)), "Once.");
  assert.match((await ada.task(withdrawn, "failed")).problem, /restored from a backup/);
  assert.equal((await machine.runs()).length, 1);
  assert.doesNotMatch((await cloud.addReplica()).stderr, /restored/);
});

test("repeats are dropped, a gap is asked for, and a long task can still be answered", async (t) => {
  const cloud = await Cloud.start(t, { replicas: 2 });
  const { ada } = cloud;
  const connector = await BareConnector.online(cloud);
  const stranger = await BareConnector.online(cloud);
  const task = await connector.runningTask();
  stranger.event(task, 1, "forged");
  stranger.state(task, "failed");
  await stranger.runningTask();
  for (const number of [1, 1, 2, 4, 5]) connector.event(task, number);
  const { number, cursor } = await connector.next("follow");
  assert.deepEqual([number, cursor], [2, "at 2"]);

  const stream = ada.stream(`tasks/${task.task_id}/events`, { "last-event-id": "1" });
  assert.equal((await stream.next()).value.id, "2");
  connector.send({ text: { task_id: task.task_id, after: 2, text: "live\0" } });
  assert.deepEqual((await stream.next()).value.data, { after: 2, text: "live\0", is_first: false });
  for (const [text, is_first, shown] of [
    ["Do ", true, "Do "],
    ["not", false, "Do not"],
  ]) {
    connector.send({ text: { task_id: task.task_id, after: 2, text, is_first } });
    assert.deepEqual((await stream.next()).value.data, { after: 2, text: shown, is_first: true });
  }
  await stream.return();

  connector.event(task, 3, "\0\n\nevent: end");

  await until(async () => (await cloud.sql("SELECT FROM events")).length === 3);
  await cloud.sql("UPDATE tasks SET last_number = 4095 WHERE id = $1", [task.task_id]);
  for (const number of [4096, 4097]) connector.event(task, number);
  connector.state(task, "waiting", {
    approvals: [JSON.stringify({ id: "a", request_hash: "b", preview: "\0" })],
  });
  await ada.command("approvals.answer", await ada.approvalOf(task));
  assert.equal((await connector.next("command")).operation, "approvals.answer");
  connector.state(task, "completed");
  assert.equal((await ada.task(task, "completed")).is_cut, true);
  assert.equal(textOf(await ada.events(task)), "12\0\n\nevent: end4096");

  const large = await connector.runningTask();
  for (let number = 1; number <= 18; number += 1)
    connector.event(large, number, "x".repeat(1_000_000));
  connector.state(large, "completed");
  assert.equal((await ada.events(large)).length, 16);
});

test("a report that cannot be read ends no link, and few replies to reads are kept", async (t) => {
  const cloud = await Cloud.start(t);
  const { ada } = cloud;
  const connector = await BareConnector.online(cloud);
  const task = await connector.runningTask();
  connector.send({ event: { task_id: task.task_id, number: 1, event: "{" } });
  connector.state(task, "paused", { approvals: ["[]"] });
  await ada.when(`tasks/${task.task_id}`, ({ problem }) => /status, "paused"/.test(problem));
  for (let count = 0; count < 20; count += 1) {
    const read = await ada.command("runs.get", { task_id: task.task_id });
    connector.send({ receipt: { command_id: read.id, reply: count ? "[1]" : "{" } });
    assert.equal((await ada.receipt(read)).state, count ? "done" : "unknown");
  }
  assert.equal((await cloud.sql("SELECT FROM commands WHERE operation = 'runs.get'")).length, 16);
  connector.state(task, "completed");
  assert.match((await ada.events(task))[0].text, /cannot read/);
  assert.equal(connector.ending, undefined);
});

test("a deleted thread leaves no content, and keeps its audit records and its keys", async (t) => {
  const cloud = await Cloud.start(t);
  const { ada } = cloud;
  const connector = await BareConnector.online(cloud);
  const request = { operation: "runs.start", agent_id: connector.agent_id, prompt: "Secret plan" };
  const start = () => ada.send("POST", "commands", request, { "idempotency-key": "one" });
  const { reply: byHand } = await start();
  connector.accept(await connector.next("command"));
  await connector.next("follow");
  assert.equal((await ada.send("DELETE", `threads/${byHand.thread_id}`)).kind, "conflict");
  const [byAge, recent, active] = [
    await connector.runningTask("Secret too"),
    await connector.runningTask(),
    await connector.runningTask(),
  ];
  for (const task of [byHand, byAge, recent]) {
    connector.event(task, 1, task === recent ? "Kept" : "Secret reply");
    connector.state(task, "completed");
    await ada.task(task, "completed");
  }

  await ada.change("PUT", `threads/${byHand.thread_id}`, { is_archived: true });
  assert.deepEqual(
    (await ada.get("threads?is_archived=true")).map(({ id }) => id),
    [byHand.thread_id],
  );
  await ada.change("DELETE", `threads/${byHand.thread_id}`);
  await ada.change("PUT", `/api/projects/${cloud.project}`, { name: "Main", retention_days: 30 });
  await cloud.sql("UPDATE threads SET updated_at = now() - interval '31 days' WHERE id <> $1", [
    recent.thread_id,
  ]);
  await cloud.sql("INSERT INTO sign_ins VALUES ('old', '', now())");
  await cloud.addReplica();
  const left = await ada.when("threads", (threads) => threads.length === 2);
  assert.deepEqual(
    left.map(({ id }) => id),
    [active.thread_id, recent.thread_id],
  );

  const { stdout: dump } = await cloud.postgres.run("pg_dump", cloud.postgres.url());
  assert.doesNotMatch(dump, /Secret/);
  assert.ok(dump.includes("Kept") && !dump.includes(ada.cookies.get("__Host-colossus-session")));
  assert.deepEqual(
    [await cloud.sql("SELECT FROM sign_ins"), await cloud.sql("SELECT FROM outbox")],
    [[], []],
  );
  assert.deepEqual((await start()).reply, byHand);
  assert.equal(
    (await ada.get("audit")).filter(({ action }) => action === "thread.deleted").length,
    2,
  );
});
