import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Hook, OutcomeUnknownError, tool, VERSION } from "colossus-runtime";
import { ScriptedModel } from "colossus-runtime/testing";
import { z } from "zod";
import { modelServer, open, PACKAGE, results, startApp, warnings } from "./support.js";

const findOrder = tool({
  name: "find_order",
  description: "Find an order",
  read: true,
  input: z.object({ id: z.number() }),
  run: () => "shipped",
});
const refund = tool({
  name: "refund",
  description: "Pay back",
  input: z.object({ cents: z.number() }),
  run: async ({ cents }) => `paid ${cents}`,
});
const reader = (name, run) => tool({ name, description: name, read: true, run });
const slow = { text: "a b ".repeat(500), delay_ms: 100 };

test("the README's first program", async () => {
  const [, source] = readFileSync(`${PACKAGE}/README.md`, "utf8").match(/```ts\n(.*?)```/s);
  const url = await modelServer("find_order", { id: 7 });
  const app = startApp(source.replace("http://127.0.0.1:11434/v1", url));
  assert.equal(await app.line(), "done");
  assert.deepEqual(await app.exit, [0, null]);
  assert.equal(JSON.parse(readFileSync(`${PACKAGE}/package.json`)).version, VERSION);
});

test("a session goes on, and a stream has events and text", async () => {
  const model = new ScriptedModel()
    .call("find_order", { id: 7 })
    .say("On its way")
    .say("Yes\u2028indeed");
  const colossus = await open(model, { tools: [findOrder] });
  const run = colossus.stream("Where?", {
    attachments: [{ name: "a.txt", content: Buffer.from("é") }],
  });
  const types = (await Array.fromAsync(run)).map(({ type }) => type);
  assert.deepEqual(
    [types[0], types.includes("tool_result"), types.at(-1)],
    ["started", true, "finished"],
  );

  const { sessionId, text } = await run;
  const pieces = await Array.fromAsync(
    colossus.stream("Sure? 😀".slice(0, -1), { sessionId }).text(),
  );
  assert.deepEqual([text, pieces.join("")], ["On its way", "Yes\u2028indeed"]);
  assert.deepEqual(model.requests[0].tools, ["find_order"]);
  assert.equal(model.requests[0].messages[0].attachments[0].name, "a.txt");
  assert.equal((await colossus.sessions.messages({ id: sessionId }))[4].content, "Sure? \ufffd");
  assert.ok((await colossus.audit.verify()).ok);
});

test("a failure has its kind, its remedy and its run", async () => {
  const colossus = await open(new ScriptedModel().fail("no money", "no_credit"));
  const error = await Array.fromAsync(colossus.stream("Hi").text()).catch((error) => error);
  assert.equal(error.kind, "no_credit");
  assert.equal((await colossus.runs.get({ id: error.runId })).status, "failed");
  await assert.rejects(colossus.run("Hi", { sesionId: "x" }), {
    message: /sesion_id/,
    remedy: /schema/,
  });
  await assert.rejects(colossus.run("Hi", { context: 1n }), { kind: "invalid_input" });
  await assert.rejects(colossus.run("x".repeat(33 << 20)), { message: /32 MiB/ });
});

test("typed output is corrected, and then parsed", async () => {
  const output = z.object({
    level: z.number().refine((level) => level % 2 === 1),
    note: z.string().default(""),
  });
  const model = new ScriptedModel().say('{"level": "x"}').say('{"level": 3}').say('{"level": 2}');
  const colossus = await open(model);
  assert.deepEqual((await colossus.run("Triage", { output })).output, { level: 3, note: "" });
  await assert.rejects(colossus.run("Triage", { output }), {
    kind: "invalid_output",
    message: /level/,
  });
});

test("a signal, a break and a disposal each cancel a run, and free its session", async () => {
  const colossus = await open(
    new ScriptedModel().reply(slow).reply(slow).reply(slow).reply(slow).say("Free."),
  );
  const { id: sessionId } = await colossus.sessions.new();
  const abort = new AbortController();
  const reason = new Error("enough");
  await assert.rejects(async () => {
    for await (const event of colossus.stream("Go", { sessionId, signal: abort.signal })) {
      if (event.type === "text") abort.abort(reason);
    }
  }, reason);
  await assert.rejects(colossus.run("Never", { signal: abort.signal }), reason);
  for await (const event of colossus.stream("Go", { sessionId })) if (event.type === "text") break;
  for await (const piece of colossus.stream("Go", { sessionId }).text()) if (piece) break;
  const run = colossus.stream("Go", { sessionId });
  await run.text().getReader().read();
  await run[Symbol.asyncDispose]();

  assert.deepEqual(
    (await colossus.runs.list()).map(({ status }) => status),
    Array(4).fill("cancelled"),
  );
  assert.equal((await colossus.run("Again", { sessionId })).text, "Free.");
});

test("a run is steered, and a cancelled change is recorded as it really ended", async () => {
  const { promise: steered, resolve } = Promise.withResolvers();
  const change = tool({
    name: "change",
    description: "Change",
    async run(_, cx) {
      cx.progress("begun");
      await once(cx.signal, "abort");
      return "stopped in time";
    },
  });
  const model = new ScriptedModel().call("wait").call("change");
  const colossus = await open(model, {
    tools: [reader("wait", () => steered), change],
    allow: ["change"],
  });
  const run = colossus.stream("Go");
  for await (const event of run) {
    if (event.type === "tool_call" && event.name === "wait") resolve(await run.steer("In French"));
    if (event.type === "tool_progress") break;
  }
  assert.match(model.requests[1].messages.at(-1).content, /In French/);
  assert.equal(await run.steer("Too late"), false);
  const messages = await colossus.sessions.messages({ id: (await run.started()).sessionId });
  assert.equal(messages.at(-1).content, "stopped in time");
});

test("whatever a tool throws fails only its call", async () => {
  const bodies = [
    () => JSON.parse("{"),
    () => Promise.reject("text"),
    () => Promise.reject(Object.create(null)),
    () => 1n,
  ];
  const model = new ScriptedModel();
  const tools = bodies.map((body, index) => model.call(`t${index}`) && reader(`t${index}`, body));
  const unsure = tool({
    name: "pay",
    description: "Pay",
    run: () => Promise.reject(new OutcomeUnknownError("timed out")),
  });
  const colossus = await open(model.say("Sorry.").call("pay").say("Unsure."), {
    tools: [...tools, unsure],
    allow: ["pay"],
  });
  assert.equal((await colossus.run("Try")).text, "Sorry.");
  assert.match(results(model).join("|"), /JSON.*\|.*text.*\|.*no Error.*\|.*result is lost/s);
  assert.match(warnings[0], /t0 failed/);
  await assert.rejects(colossus.run("Pay"), OutcomeUnknownError);
});

test("the context knows the run, and acts under its rules", async () => {
  const localContext = new Map();
  let seen, ended;
  const inspect = reader("inspect", async (_, cx) => {
    seen = cx;
    cx.onRunEnd(() => (ended = true));
    cx.attach({ name: "log.txt", content: "fine" });
    await cx.writeFile("a.txt", "hello");
    await assert.rejects(cx.readFile("../outside"), { kind: "denied" });
    return [
      await cx.readFile("a.txt"),
      (await cx.run(["cat", "a.txt"], { timeoutMs: 60_000 })).stdout,
    ];
  });
  writeFileSync("../outside", "private");
  const model = new ScriptedModel().call("inspect").say("Done.");
  const colossus = await open(model, { allow: ["filesystem.write", "shell.run"] });
  const { runId } = await colossus
    .forCaller("ada")
    .run("Go", { tools: [inspect], context: { shop: 7 }, localContext });

  assert.match(results(model)[0], /^\["hello","hello"\].*log\.txt/s);
  assert.deepEqual(
    [seen.caller, seen.runId, seen.context, ended],
    ["app:test/user:ada", runId, { shop: 7 }, true],
  );
  assert.equal(seen.localContext, localContext);
});

test("a caller sees only its own, whatever its request says", async () => {
  const colossus = await open(new ScriptedModel().say("Hello."));
  const { runId: id } = await colossus.forCaller("alice").run("Hi");
  const bob = colossus.forCaller("bob");
  await assert.rejects(bob.runs.get({ id, $options: { callers: [] } }), { kind: "not_found" });
  await bob.close();
  assert.equal((await colossus.runs.list({ within: true }))[0].id, id);
});

test("only a clear yes approves, and a question is answered", async () => {
  const answers = [
    () => true,
    () => "approve",
    () => false,
    () => "yes",
    () => {},
    () => JSON.parse("{"),
  ];
  const model = new ScriptedModel().call("user.ask", { question: "How much?" });
  answers.forEach((_, cents) => model.call("refund", { cents }));
  const onApproval = ({ request }) => answers[request.arguments.cents]();
  const colossus = await open(model.say("Done."), {
    tools: [refund],
    onApproval,
    onQuestion: async () => "five",
  });
  assert.equal((await colossus.run("Refund")).run.denied_calls, 4);
  assert.deepEqual(results(model).slice(0, 3), ["five", "paid 0", "paid 1"]);
});

test("a deferred approval outlives its process", async () => {
  const options = { tools: [refund], approvalMode: "defer" };
  const first = await open(new ScriptedModel().call("refund", { cents: 40 }), options);
  const parked = await first.run("Refund").catch((error) => error);
  assert.equal(parked.kind, "waiting");
  await first[Symbol.asyncDispose]();

  const model = new ScriptedModel().say("Refunded.");
  const colossus = await open(model, options);
  await colossus.approvals.approve({ id: (await colossus.approvals.list())[0].id });
  assert.equal((await colossus.resume(parked.runId)).text, "Refunded.");
  assert.deepEqual(results(model), ["paid 40"]);
});

test("hooks rewrite and refuse", async () => {
  const hooks = [
    Hook.beforePrompt("mask", (text) => ({ rewrite: text.replace("4242", "****") })),
    Hook.beforeTool("nines", (use) =>
      use.arguments.id === 9 ? { refuse: "not nine" } : undefined,
    ),
    Hook.afterTool("shout", async (_, { content }) => ({ rewrite: content.toUpperCase() })).onlyFor(
      "find_order",
    ),
  ];
  const model = new ScriptedModel()
    .call("find_order", { id: 9 })
    .call("find_order", { id: 7 })
    .say("secret");
  const colossus = await open(model, { tools: [findOrder], hooks });
  const censor = Hook.onAnswer("censor", () => ({ rewrite: "public" }));
  assert.equal((await colossus.run("Card 4242", { hooks: [censor] })).text, "public");
  assert.equal(model.requests[0].messages[0].content, "Card ****");
  assert.match(results(model).join("|"), /not nine.*\|SHIPPED$/s);
  await assert.rejects(colossus.run("Hi", { hooks: [Hook.beforePrompt("unclear", () => false)] }), {
    kind: "denied",
  });
});

test("an edit is undone, and a workflow calls the app's tool", async () => {
  writeFileSync("a.txt", "old");
  const model = new ScriptedModel()
    .call("filesystem.write", { path: "a.txt", content: "new" })
    .say("Done.");
  const colossus = await open(model, {
    tools: [findOrder],
    builtinTools: ["files"],
    allow: ["filesystem.write"],
  });
  const { runId } = await colossus.run("Edit");
  assert.deepEqual((await colossus.runs.undo({ id: runId })).restored, ["a.txt"]);
  assert.equal(readFileSync("a.txt", "utf8"), "old");

  const metadata = { name: "track", version: "1.0.0" };
  const steps = [
    { id: "find", type: "tool", tool: "find_order", arguments: { id: 7 } },
    { id: "tell", type: "emit", value: { state: "${{ steps.find.output }}" } },
  ];
  const definition = {
    apiVersion: "colossus.dev/v1alpha1",
    kind: "Workflow",
    metadata,
    capabilities: ["find_order"],
    steps,
  };
  await colossus.workflow.register({ definition });
  assert.match(JSON.stringify((await colossus.workflow.run(metadata)).outputs), /shipped/);
});

test("a change that is aborted has an unknown outcome, and one whose result is lost has happened", async () => {
  const change = (name, run) => tool({ name, description: name, run });
  const tools = [
    change("big", () => 1n),
    change("slow", (_, cx) => (cx.progress(cx.user), sleep(600_000, null, { signal: cx.signal }))),
  ];
  const model = new ScriptedModel().call("big").call("slow");
  const colossus = await open(model, { tools, allow: ["big", "slow"] });
  const run = colossus.forCaller("a/b%2F", { scopes: ["runs:execute"] }).stream("Go");
  let shown;
  for await (const event of run) if ((shown = event).type === "tool_progress") break;

  assert.equal(shown.text.trim(), "a/b%2F");
  assert.equal(model.requests[1].messages.at(-1).status, "completed");
  assert.deepEqual(
    (await colossus.effects.list({ within: true })).map(({ action }) => action),
    ["slow"],
  );
});

test("a tool that would not do what it says is refused", () => {
  const base = { name: "x", description: "x", run() {} };
  assert.throws(
    () => tool({ ...base, needsApproval: true }),
    /x has the unknown option `needsApproval`/,
  );
  assert.throws(() => tool({ ...base, run: undefined }), /no function `run`/);
  assert.throws(() => tool({ ...base, input: z.object({ at: z.date() }) }), /the input of x/);
});
