// Measures a replica with 1,000 idle connectors, and lists in a large project.
// Usage: COLOSSUS_CLOUD=cloud/target/release/colossus-cloud node cloud/tests/bench.js

import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { BareConnector, newKey } from "./bare-connector.js";
import { Cloud } from "./support.js";

const IDLE = 1000;
/** They span two heartbeats, at which all leases are renewed. */
const EVENTS = 400;
const PAUSE_MS = 25;

const at = (share, times) => times.toSorted((a, b) => a - b)[Math.floor(times.length * share)];
const ratio = (name, large, small) =>
  console.log(
    `${name}: ${large.toFixed(2)} ms against ${small.toFixed(2)} ms; ratio ${(large / small).toFixed(2)}`,
  );

/** Times each event's way from a connector to a browser's stream. */
async function eventTimes(cloud, connector) {
  const task = await connector.runningTask();
  const stream = cloud.ada.stream(`tasks/${task.task_id}/events`);
  const times = [];
  for (let number = 1; number <= EVENTS; number += 1) {
    const began = performance.now();
    connector.event(task, number);
    assert.equal((await stream.next()).value.id, `${number}`);
    times.push(performance.now() - began);
    await sleep(PAUSE_MS);
  }
  await stream.return();
  return times;
}

/** The idle connectors have a process of their own, so that their timers delay no measurement. */
async function holdIdleConnectors({ top, connectorPort, invitations }) {
  const cloud = { path: (name) => `${top}/${name}`, replicas: [{ connectorPort }] };
  const key = newKey(cloud);
  for (let first = 0; first < invitations.length; first += 10) {
    const joining = invitations.slice(first, first + 10).map(async (invitation) => {
      const connector = new BareConnector(cloud, key);
      await connector.enroll(invitation);
      await connector.link();
    });
    await Promise.all(joining);
  }
  process.send("linked");
}

async function measureConnectors(t) {
  const cloud = await Cloud.start(t);
  const [replica] = cloud.replicas;
  const peakMiB = () =>
    readFileSync(`/proc/${replica.child.pid}/status`, "utf8").match(/VmHWM:\s*(\d+)/)[1] / 1024;
  const connector = await BareConnector.online(cloud);
  await eventTimes(cloud, connector);
  const alone = await eventTimes(cloud, connector);
  const before = peakMiB();

  const invitations = [];
  while (invitations.length < IDLE) invitations.push(await cloud.invite());
  const idle = fork(import.meta.filename);
  t.after(() => idle.kill("SIGKILL"));
  idle.send({ top: cloud.top, connectorPort: replica.connectorPort, invitations });
  await once(idle, "message");
  const crowded = await eventTimes(cloud, connector);
  assert.equal(await replica.metric("connectors"), IDLE + 1);
  console.log(
    `Peak memory: ${peakMiB().toFixed(0)} MiB with ${IDLE} idle connectors, and ${before.toFixed(0)} MiB before`,
  );
  ratio("An event's way, median", at(0.5, crowded), at(0.5, alone));
  ratio("An event's way, 99th percentile", at(0.99, crowded), at(0.99, alone));
}

async function measureLists(t) {
  const cloud = await Cloud.start(t);
  const projects = [];
  for (const count of [100_000, 100]) {
    cloud.project = (await cloud.ada.change("POST", "/api/projects", { name: `${count}` })).id;
    projects.push(cloud.project);
    const { agent_id } = await new BareConnector(cloud).enroll(await cloud.invite());
    await cloud.sql(
      `WITH made AS (
         INSERT INTO threads (id, project_id, agent_id, title, last_task_id)
         SELECT gen_random_uuid(), $1, $2, 'A thread', gen_random_uuid() FROM generate_series(1, $3) RETURNING *
       ) INSERT INTO tasks (id, project_id, agent_id, thread_id, position, author, prompt, status, is_active)
         SELECT last_task_id, $1, $2, id, row_number() OVER (), 'ada', 'A prompt', 'completed', false FROM made`,
      [cloud.project, agent_id, count],
    );
  }
  await cloud.sql("ANALYZE");
  for (const list of ["tasks", "threads", "tasks?needs_answer=true"]) {
    const times = [[], []];
    for (let round = 0; round < 400; round += 1) {
      const began = performance.now();
      await cloud.ada.get(`/api/projects/${projects[round % 2]}/${list}`);
      times[round % 2].push(performance.now() - began);
    }
    ratio(`Listing ${list}, of 100,000 and of 100`, at(0.5, times[0]), at(0.5, times[1]));
  }
}

if (process.send) {
  process.once("message", holdIdleConnectors);
} else {
  test("connectors", measureConnectors);
  test("lists", measureLists);
}
