// Who may do what, and what is refused by name.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { Validator } from "@seriousme/openapi-schema-validator";
import { BareConnector, newKey } from "./bare-connector.js";
import { Cloud, until, User } from "./support.js";

const ROLES = ["viewer", "operator", "approver", "administrator"];
const ALL = ROLES.join(" ");

/** Each route of a project, the roles that may use it, and a body that has what it needs. */
const ROUTES = [
  ["PUT", "", "administrator", { name: "Main" }],
  ["GET", "/members", ALL],
  ["PUT", "/members", "administrator", { subject: "new", roles: ["viewer"] }],
  ["GET", "/audit", ALL],
  ["POST", "/invitations", "administrator"],
  ["GET", "/invitations/{invitation}", "administrator"],
  ["GET", "/agents", ALL],
  ["GET", "/agents/{agent}", ALL],
  ["GET", "/threads", ALL],
  ["GET", "/threads/{thread}", ALL],
  ["PUT", "/threads/{thread}", "operator administrator", { is_archived: false }],
  ["DELETE", "/threads/{endedThread}", "administrator"],
  ["GET", "/tasks", ALL],
  ["GET", "/tasks/{task}", ALL],
  ["GET", "/tasks/{task}/approvals", ALL],
  ["GET", "/tasks/{task}/events", ALL],
  ["GET", "/changes", ALL],
  ["GET", "/commands/{command}", ALL],
  ...[
    ["runs.start", "operator administrator", { agent_id: "{agent}", prompt: "Go" }],
    ["runs.start", "operator administrator", { thread_id: "{thread}", prompt: "Go" }],
    ["runs.steer", "operator administrator", { task_id: "{task}", message: "Go" }],
    ["runs.cancel", "operator approver administrator", { task_id: "{task}" }],
    [
      "approvals.answer",
      "approver",
      { task_id: "{task}", approval_id: "a", request_hash: "b", answer: "deny" },
    ],
    ["questions.answer", "operator administrator", { task_id: "{task}", question_id: "{role}" }],
    ["runs.get", ALL, { task_id: "{task}" }],
    ["sessions.messages", ALL, { thread_id: "{thread}" }],
    ["runs.list", ALL, { agent_id: "{agent}" }],
    ["sessions.list", ALL, { agent_id: "{agent}" }],
    ["approvals.list", ALL, { agent_id: "{agent}" }],
  ].map(([operation, roles, fields]) => ["POST", "/commands", roles, { operation, ...fields }]),
  ["DELETE", "/agents/{agent}", "administrator"],
];

/** All that a request could change. Leases are left out, since heartbeats renew them. */
async function contents(cloud) {
  const tables =
    "projects users memberships agents invitations certificates threads tasks commands audit idempotency_keys";
  const parts = tables
    .split(" ")
    .map((table) => `(SELECT string_agg(t::text, '' ORDER BY t::text) FROM ${table} t)`);
  return (await cloud.sql(`SELECT concat(${parts.join(", ")}) AS all`))[0].all;
}

test("every route is tried by every role, by a stranger, and from another project", async (t) => {
  const cloud = await Cloud.start(t);
  const { ada } = cloud;
  const connector = await BareConnector.online(cloud);
  const ended = await connector.runningTask();
  connector.state(ended, "completed");
  const task = await connector.runningTask();
  const ids = {
    invitation: (await ada.change("POST", "invitations")).id,
    agent: connector.agent_id,
    thread: task.thread_id,
    endedThread: ended.thread_id,
    task: task.task_id,
    command: task.id,
  };
  const users = {};
  for (const role of ROLES) users[role] = await cloud.member(role, [role]);
  const other = (await ada.change("POST", "/api/projects", { name: "Other" })).id;
  await ada.change("PUT", `/api/projects/${other}/members`, { subject: "outsider", roles: ROLES });
  const outsider = await cloud.signIn("outsider");

  for (const [method, path, allowed, body] of ROUTES) {
    const name = `${method} ${path} ${body?.operation ?? ""}`;
    function send(user, project, { role = "", headers } = {}) {
      const fill = (text) => text.replace(/\{(\w+)\}/g, (_, id) => ({ ...ids, role })[id]);
      return user.send(
        method,
        `/api/projects/${project}${fill(path)}`,
        JSON.parse(fill(JSON.stringify(body ?? {}))),
        headers,
      );
    }
    const before = await contents(cloud);
    assert.equal((await send(new User(cloud), cloud.project)).kind, "unauthenticated", name);
    assert.equal((await send(outsider, cloud.project)).kind, "not_found", name);
    if (/\{\w+\}/.test(path + JSON.stringify(body)))
      assert.equal((await send(outsider, other)).kind, "not_found", name);
    assert.equal(
      (await send(ada, cloud.project, { headers: { origin: "https://other.example" } })).kind,
      "foreign_origin",
      name,
    );
    for (const role of ROLES.filter((role) => !allowed.includes(role))) {
      const { kind, message } = await send(users[role], cloud.project);
      assert.deepEqual(
        [kind, message.includes(allowed.split(" ")[0])],
        ["role", true],
        `${name} as ${role}`,
      );
    }
    assert.equal(await contents(cloud), before, name);

    for (const role of allowed.split(" ")) {
      connector.state(task, "waiting", {
        approvals: ['{"id": "a", "request_hash": "b"}'],
        question: { id: role },
      });
      await ada.when(`tasks/${task.task_id}`, ({ question }) => question?.id === role);
      const { status, message } = await send(users[role], cloud.project, { role });
      assert.ok(status < 300, `${name} as ${role}: ${message}`);
    }
  }
  for (const list of ["agents", "threads", "tasks"])
    assert.deepEqual(await outsider.get(`/api/projects/${other}/${list}`), []);
  assert.equal(
    (await outsider.send("GET", `/api/projects/${other}/tasks?thread_id=${task.thread_id}`)).kind,
    "not_found",
  );
  for (const user of [...Object.values(users), outsider]) {
    assert.equal((await user.get("/api/projects")).length, 1);
    assert.equal((await user.get("/api/me")).may_create_projects, false);
    assert.equal((await user.send("POST", "/api/projects", { name: "Mine" })).kind, "role");
  }

  const document = await ada.get("/api/openapi.json");
  assert.deepEqual(await new Validator().validate(document), { valid: true });
  const described = Object.entries(document.paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `${method.toUpperCase()} ${path}`),
  );
  const tried = ROUTES.map(
    ([method, path]) => `${method} /api/projects/{project}${path.replace(/\{\w+\}/, "{id}")}`,
  );
  assert.deepEqual(
    new Set(described),
    new Set([...tried, "GET /api/me", "GET /api/projects", "POST /api/projects"]),
  );
});

test("a bad request is refused by name, and a repeat gets the first result", async (t) => {
  const cloud = await Cloud.start(t, { replicas: 2 });
  const { ada } = cloud;
  const connector = new BareConnector(cloud);
  const { agent_id } = await connector.enroll(await cloud.invite());
  const start = { operation: "runs.start", agent_id, prompt: "Go" };
  const before = await contents(cloud);
  for (const [kind, told, method, path, body, headers] of [
    ["unknown_operation", /tools\.call/, "POST", "commands", { operation: "tools.call", agent_id }],
    ["unknown_operation", /runs\.start/, "POST", "commands", []],
    ["invalid_input", /model/, "POST", "commands", { ...start, model: "other" }],
    ["invalid_input", /prompt/, "POST", "commands", { ...start, prompt: "a\0b" }],
    ["invalid_input", /either/, "POST", "commands", { ...start, thread_id: randomUUID() }],
    ["too_large", /256 KiB/, "POST", "commands", { ...start, prompt: "x".repeat(300_000) }],
    ["invalid_input", /Idempotency-Key/, "POST", "commands", start, { "idempotency-key": "" }],
    ["invalid_input", /200/, "GET", "tasks?limit=201"],
    ["invalid_input", /limt/, "GET", "tasks?limt=1"],
    ["not_found", /no such/, "GET", "tasks/nonsense"],
    ["not_found", /route/, "GET", "/api/nothing"],
    ["invalid_input", /owner/, "PUT", "members", { subject: "bob", roles: ["owner"] }],
    ["conflict", /needs an administrator/, "PUT", "members", { subject: "ada", roles: [] }],
  ]) {
    const refusal = await ada.send(method, path, body, headers);
    assert.equal(refusal.kind, kind, refusal.message);
    assert.match(refusal.message, told);
  }
  assert.equal((await ada.visit("invitations", { method: "POST" })).status, 403);
  assert.equal(await contents(cloud), before);

  const key = { "idempotency-key": "one" };
  const replies = await Promise.all(
    [1, 2, 3, 4].map(() => ada.send("POST", "commands", start, key)),
  );
  assert.equal(new Set(replies.map(JSON.stringify)).size, 1);
  assert.equal(
    (await ada.send("POST", "commands", { ...start, prompt: "Other" }, key)).kind,
    "conflict",
  );
  const bob = await cloud.member("bob", ["operator"]);
  assert.notEqual((await bob.send("POST", "commands", start, key)).reply.id, replies[0].reply.id);
  const [newest] = await ada.get("tasks?limit=1");
  assert.deepEqual(
    (await ada.get(`tasks?before=${newest.id}`)).map(({ id }) => id),
    [replies[0].reply.task_id],
  );

  // A stream is open only while its user is a member.
  const streams = [bob.stream("changes"), bob.stream(`tasks/${newest.id}/events`)];
  const endings = streams.map((stream) => Array.fromAsync(stream));
  await until(
    async () =>
      (await Promise.all(cloud.replicas.map((one) => one.metric("browser_streams")))).reduce(
        (a, b) => a + b,
      ) === 2,
  );
  await cloud.setRoles("bob", []);
  await Promise.all(endings);
});

test("too many requests are refused, and other users go on", async (t) => {
  const cloud = await Cloud.start(t, { flags: ["--requests-per-minute=20"] });
  const bob = await cloud.member("bob", ["administrator"]);
  const replies = await Promise.all(
    Array.from({ length: 60 }, () => bob.send("POST", "invitations")),
  );
  const refused = replies.filter(({ status }) => status !== 200);
  assert.deepEqual(new Set(refused.map(({ kind }) => kind)), new Set(["rate_limited"]));
  assert.equal(
    (await cloud.sql("SELECT FROM invitations")).length,
    replies.length - refused.length,
  );
  await cloud.ada.get("members");
  await bob.get("members");
});

test("a sign-in works once, in its own browser, and its session ends", async (t) => {
  const cloud = await Cloud.start(t, { replicas: 2 });
  const bob = new User(cloud);
  const callback = await bob.untilCallback("bob");
  const victim = new User(cloud);
  await victim.visit("/sign-in");
  assert.equal((await victim.visit(callback)).status, 401);
  const [cookie] = (await bob.visit(callback)).headers.getSetCookie();
  assert.match(cookie, /^__Host-.*HttpOnly; SameSite=Lax; Secure; Path=\/; Max-Age=28800/);
  assert.match(await (await bob.visit(callback)).text(), /this sign-in is over/);
  const replayer = new User(cloud);
  const forged = await replayer.untilCallback("bob", (url) => url.replace(/nonce=/, "nonce=other"));
  assert.match(await (await replayer.visit(forged)).text(), /was not accepted/);
  assert.deepEqual(await bob.get("/api/projects"), []);

  const stolen = { cookie: bob.cookie };
  await bob.visit("/sign-out", { method: "POST", headers: { origin: cloud.origin } });
  assert.equal((await bob.send("GET", "/api/me", {}, stolen)).status, 401);
  await cloud.sql("UPDATE browser_sessions SET expires_at = now()");
  assert.equal((await cloud.ada.send("GET", "/api/me")).status, 401);
});

test("an invitation and a certificate work only as long as they should", async (t) => {
  const cloud = await Cloud.start(t);
  const invitation = await cloud.invite();
  const connector = new BareConnector(cloud);
  assert.match((await connector.link()).ending, /needs an agent's certificate/);
  await assert.rejects(
    connector.enroll(invitation.replace(/.{8}$/, "00000000")),
    /not one of this server's/,
  );
  const first = await connector.enroll(invitation);
  assert.deepEqual(await connector.enroll(invitation), first);
  await assert.rejects(new BareConnector(cloud).enroll(invitation), /has been spent/);

  const late = await cloud.invite();
  const { stdout: dump } = await cloud.postgres.run("pg_dump", cloud.postgres.url());
  assert.ok(!dump.includes(late.slice(-32)));
  await cloud.sql("UPDATE invitations SET expires_at = now()");
  await assert.rejects(new BareConnector(cloud).enroll(late), /has expired/);
  assert.equal((await cloud.ada.get("agents")).length, 1);

  const renewed = new BareConnector(cloud, newKey(cloud));
  const renew = async () => (await connector.call("renew", { request: renewed.request })).pem;
  renewed.certificate = await renew();
  assert.equal(await renew(), renewed.certificate);
  assert.equal((await connector.link()).ending, undefined);
  assert.equal((await renewed.link()).ending, undefined);
  assert.match((await connector.link()).ending, /no longer knows/);

  const parked = await Object.assign(renewed, { agent_id: first.agent_id }).runningTask();
  renewed.state(parked, "waiting", { approvals: ['{"id": "a", "request_hash": "b"}'] });
  await cloud.ada.approvalOf(parked);
  await cloud.ada.change("DELETE", `agents/${first.agent_id}`);
  await cloud.ada.task(parked, "failed");
  await until(() => renewed.ending);
  assert.match((await renewed.link()).ending, /revoked/);
  await assert.rejects(renewed.call("renew", { request: connector.request }), /revoked/);

  const expired = await BareConnector.online(cloud);
  await cloud.sql("UPDATE certificates SET expires_at = now()");
  assert.match((await expired.link()).ending, /has expired/);
});
