// Runs from start to end, on machines with real connectors.

import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { Cloud, held, PROGRAM, say, textOf, until, use } from "./support.js";

const edit = () => use("filesystem.write", { path: "hours.txt", content: "Open daily.\n" });

test("a thread keeps its session through an approval, a question and a second turn", async (t) => {
  const cloud = await Cloud.start(t);
  const { ada } = cloud;
  const turns = [
    say("Private."),
    edit(),
    use("user.ask", { question: "Weekends too?" }),
    say("Done."),
    say("Again."),
  ];
  const machine = await cloud.newMachine(turns);
  await machine.cli("run", "A private prompt");
  await machine.startWorker();
  await machine.enroll(await cloud.invite());
  const first = await machine.start("Add the hours");
  const second = await ada.command("runs.start", {
    thread_id: first.thread_id,
    prompt: "And then?",
  });

  const yes = await ada.approvalOf(first);
  assert.equal((await ada.get(`tasks/${second.task_id}`)).status, "queued");
  assert.equal(
    (await ada.ask("approvals.answer", { ...yes, request_hash: "other" })).kind,
    "conflict",
  );
  assert.equal(
    (await ada.ask("approvals.answer", { ...yes, answer: "approve_always" })).kind,
    "invalid_input",
  );
  const answers = await Promise.all(
    [yes, yes].map((answer) => ada.ask("approvals.answer", answer)),
  );
  assert.deepEqual(answers.map(({ status }) => status).sort(), [202, 409]);

  const { question } = await ada.when(`tasks/${first.task_id}`, (task) => task.question);
  await ada.command("questions.answer", {
    task_id: first.task_id,
    question_id: question.id,
    answer: "Yes",
  });
  const events = await ada.events(first);
  assert.equal(textOf(events), "Done.");
  assert.match(events.find(({ type }) => type === "answered").by, /ada/);
  assert.equal(machine.read("hours.txt"), "Open daily.\n");
  await ada.task(second, "completed");
  const said = JSON.stringify(machine.model.requests.at(-1).messages);
  assert.match(said, /Add the hours.*Yes.*Done.*And then/);

  const { agent_id } = machine;
  const reply = async (operation, fields) =>
    (await ada.receipt(await ada.command(operation, fields))).reply;
  assert.equal((await reply("runs.list", { agent_id })).length, 2);
  assert.equal((await reply("sessions.list", { agent_id })).length, 1);
  assert.deepEqual(await reply("approvals.list", { agent_id }), []);
  assert.equal((await reply("runs.get", { task_id: first.task_id })).output, "Done.");
  assert.equal(
    (await reply("sessions.messages", { thread_id: first.thread_id })).messages.at(-1).content,
    "Again.",
  );
  assert.equal((await machine.runs()).length, 3);
  assert.equal((await machine.cli("audit", "verify")).ok, true);
});

test("a run is steered and cancelled, and an offline agent's turns wait in order", async (t) => {
  const cloud = await Cloud.start(t);
  const { ada } = cloud;
  const slow = held(say("First."));
  const machine = await cloud.machine([slow, say("Steered."), held(), say("One."), say("Three.")]);
  const steered = await machine.start();
  await until(() => machine.model.requests.length === 1);
  assert.equal(
    (
      await ada.receipt(
        await ada.command("runs.steer", { task_id: steered.task_id, message: "Be brief" }),
      )
    ).state,
    "done",
  );
  slow.release();
  assert.equal(textOf(await ada.events(steered)), "First.Steered.");

  const cancelled = await machine.start();
  await until(() => machine.model.requests.length === 3);
  await ada.command("runs.cancel", { task_id: cancelled.task_id });
  await ada.task(cancelled, "cancelled");

  assert.equal((await machine.cli("cloud", "disconnect")).state, "disconnected");
  assert.equal(await machine.connector.exit, 0);
  await ada.when(`agents/${machine.agent_id}`, (agent) => !agent.is_online);
  assert.equal(textOf(await ada.events(steered)), "First.Steered.");
  const turns = [];
  for (let turn = 1; turn <= 16; turn += 1) {
    turns.push(
      await ada.command("runs.start", { thread_id: steered.thread_id, prompt: `Turn ${turn}` }),
    );
  }
  assert.match(
    (await ada.ask("runs.start", { agent_id: machine.agent_id, prompt: "More" })).message,
    /16 active tasks/,
  );
  for (const { task_id } of [turns[1], ...turns.slice(3)])
    await ada.command("runs.cancel", { task_id });
  await machine.connect();
  assert.equal(textOf(await ada.events(turns[2])), "Three.");
  await ada.task(turns[1], "withdrawn");
  assert.deepEqual(
    machine.model.requests.slice(3).map(({ messages }) => messages.at(-1).content),
    ["Turn 1", "Turn 3"],
  );
});

test("the server can do no more than the owner's grant and rules allow", async (t) => {
  const cloud = await Cloud.start(t);
  const { ada } = cloud;
  const turns = [
    use("shell.run", { command: "touch ran" }),
    use("filesystem.read", { path: "README.md" }),
    edit(),
    say("Done."),
  ];
  const machine = await cloud.newMachine(turns);
  machine.configure({ access: { profile: "development", paths: { deny: ["README.md"] } } });
  await machine.enroll(
    await cloud.invite(),
    "--scope=runs:execute",
    "--tool=filesystem.read",
    "--tool=filesystem.write",
  );
  const task = await machine.start();
  const yes = await ada.approvalOf(task);
  assert.equal((await ada.ask("approvals.answer", yes)).kind, "grant");

  // A server that has been taken over checks nothing.
  await cloud.sql("UPDATE agents SET scopes = scopes || '{approvals:respond,runs:control}'");
  for (const [operation, fields] of [
    ["approvals.answer", yes],
    ["runs.cancel", { task_id: task.task_id }],
  ]) {
    assert.equal((await ada.receipt(await ada.command(operation, fields))).problem_kind, "grant");
  }
  assert.equal(existsSync(`${machine.folder}/hours.txt`), false);

  await machine.cli("approvals", "approve", yes.approval_id);
  const results = (await ada.events(task)).filter(({ type }) => type === "tool_result");
  assert.doesNotMatch(JSON.stringify(results), /# Shop/);
  assert.equal(results.at(-1).status, "completed");
  assert.equal(existsSync(`${machine.folder}/ran`), false);
});

test("an enrollment at a terminal leaves approvals to the cloud, and the owner's things private", async (t) => {
  const cloud = await Cloud.start(t);
  const machine = await cloud.newMachine([edit(), say("Done.")]);
  const mcp = { servers: { mail: { command: "true" } } };
  machine.configure({ mcp });
  writeFileSync(`${machine.home}/AGENTS.md`, "My private notes", { mode: 0o600 });
  writeFileSync(`${machine.folder}/AGENTS.md`, "The team's notes");
  const terminal = cloud.spawn(
    "script",
    ["-qec", `exec ${PROGRAM} cloud connect`, "/dev/null"],
    machine.options,
    null,
  );
  for (const [prompt, line] of [
    ["Paste the invitation", await cloud.invite()],
    ["Enroll?", "y"],
  ]) {
    await until(() => terminal.stdout.includes(prompt));
    terminal.child.stdin.write(`${line}\n`);
  }
  const [agent] = await cloud.ada.when("agents", ([agent]) => agent?.is_online);
  assert.match(terminal.stdout, /can approve its own/);
  assert.deepEqual(
    agent.tools.filter((name) => /^(mcp|knowledge|agent.delegate)/.test(name)),
    [],
  );

  const task = await cloud.ada.command("runs.start", { agent_id: agent.id, prompt: "Go" });
  await cloud.ada.command("approvals.answer", await cloud.ada.approvalOf(task));
  await cloud.ada.task(task, "completed");
  const sent = JSON.stringify(machine.model.requests);
  assert.deepEqual(
    [sent.includes("The team's notes"), sent.includes("My private notes")],
    [true, false],
  );

  await machine.cli("cloud", "disconnect");
  machine.configure({
    sandbox: { backend: "danger_full_access", acknowledgeDangerFullAccess: true },
  });
  assert.match(
    (await machine.cli("cloud", "connect")).error.message,
    /with a sandbox, and it has none now/,
  );
});

test("a connector takes only so many runs, whatever its server allows", async (t) => {
  const cloud = await Cloud.start(t);
  const machine = await cloud.machine(Array.from({ length: 32 }, () => held()));
  for (let count = 0; count < 32; count += 1) {
    assert.equal((await cloud.ada.receipt(await machine.start())).state, "done");
    await cloud.sql("UPDATE tasks SET is_active = false");
  }
  assert.match((await cloud.ada.receipt(await machine.start())).problem, /32 runs/);
});

test("an answer counts only for the request that was shown", async (t) => {
  const cloud = await Cloud.start(t);
  const machine = await cloud.machine([edit(), say("Denied.")]);
  const task = await machine.start();
  const yes = await cloud.ada.approvalOf(task);
  await cloud.sql("UPDATE tasks SET approvals = replace(approvals::text, $1, 'other')::json", [
    yes.request_hash,
  ]);
  const receipt = await cloud.ada.receipt(
    await cloud.ada.command("approvals.answer", { ...yes, request_hash: "other" }),
  );
  assert.match(receipt.problem, /not the one that was shown/);
  assert.equal((await machine.runs())[0].status, "waiting");
});

test("an enrollment is confirmed, renewed, and revoked from either side", async (t) => {
  const cloud = await Cloud.start(t, { replicas: 2 });
  const { ada } = cloud;
  const machine = await cloud.newMachine([held()]);
  const invitation = await cloud.invite();
  const refusal = async (flags, input) => {
    const command = machine.spawn(["cloud", "connect", ...flags], input);
    assert.notEqual(await command.exit, 0);
    return command.stdout + command.stderr;
  };
  assert.match(await refusal([], invitation), /pass --yes/);
  assert.match(await refusal(["--yes"], invitation.slice(0, -1)), /no invitation/);
  assert.match(await refusal(["--yes", "--tool=shel.run"], invitation), /did you mean `shell.run`/);
  assert.match(
    await refusal(["--yes"], invitation.replace(/\/\w{64}\//, `/${"0".repeat(64)}/`)),
    /another server/,
  );
  await machine.enroll(invitation);
  assert.match(await refusal([]), /running already/);

  await machine.cli("cloud", "disconnect");
  const stored = () => JSON.parse(readFileSync(machine.enrollmentPath));
  const old = stored();
  writeFileSync(
    machine.enrollmentPath,
    JSON.stringify({ ...old, expires_at: new Date(Date.now() + 6 * 86_400_000) }),
  );
  await machine.connect();
  assert.notEqual(stored().key, old.key);
  assert.deepEqual(await cloud.sql("SELECT pem FROM certificates"), [
    { pem: stored().certificate },
  ]);

  const running = await machine.start();
  await ada.task(running, "running");
  const waiting = await ada.command("runs.start", { thread_id: running.thread_id, prompt: "Next" });
  await ada.change("DELETE", `agents/${machine.agent_id}`);
  await ada.task(waiting, "failed");
  await ada.task(running, "outcome_unknown");
  assert.equal(await machine.connector.exit, 1);
  const { state, problem } = await machine.cli("cloud", "status");
  assert.deepEqual([state, problem], ["ended", "the agent has been revoked"]);
  assert.match(await refusal(["--yes"], invitation), /has been spent/);

  await machine.enroll(await cloud.invite());
  assert.equal((await machine.cli("cloud", "disconnect", "--revoke")).state, "not_enrolled");
  assert.equal((await ada.get(`agents/${machine.agent_id}`)).is_revoked, true);
  await machine.enroll(await cloud.invite());
  assert.equal((await machine.cli("cloud", "disconnect", "--forget")).state, "not_enrolled");
  assert.equal((await ada.get(`agents/${machine.agent_id}`)).is_revoked, false);
});

test("a connector outlives its worker, and a model whose question was cut short can ask again", async (t) => {
  const cloud = await Cloud.start(t);
  const { ada } = cloud;
  const asks = [1, 2, 3].map(() => use("user.ask", { question: "Which?" }));
  const machine = await cloud.newMachine([...asks, say("Done.")]);
  await machine.startWorker();
  await machine.enroll(await cloud.invite());
  const task = await machine.start();
  const asked = async (earlier) =>
    (await ada.when(`tasks/${task.task_id}`, ({ question }) => question && question.id !== earlier))
      .question.id;
  const first = await asked();
  await machine.cli("cloud", "disconnect");
  await machine.connect();
  const second = await asked(first);
  assert.match(machine.model.requests[1].messages.at(-1).content, /not_started/);
  await machine.cli("worker", "--shutdown");
  await ada.command("questions.answer", {
    task_id: task.task_id,
    question_id: await asked(second),
    answer: "That",
  });
  assert.equal(textOf(await ada.events(task)), "Done.");
  assert.equal(machine.model.requests.at(-1).messages.at(-1).content, "That");
});
