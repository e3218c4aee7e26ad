import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { test } from "node:test";
import { inspect } from "node:util";
import { Colossus, Model, SidecarError, tool } from "colossus-runtime";
import { ScriptedModel } from "colossus-runtime/testing";
import {
  childrenOf,
  closedAfterwards,
  hasEnded,
  modelServer,
  open,
  ROOT,
  start,
  startApp,
  until,
} from "./support.js";

const IMPORTS = `
  import { appendFileSync } from "node:fs";
  import { Colossus, tool } from "colossus-runtime";
  import { ScriptedModel } from "colossus-runtime/testing";`;

test("a kill inside a change ends the sidecar, and the next start reports it", async () => {
  const app = startApp(`${IMPORTS}
    const pay = tool({ name: "pay", description: "Pay", run() {
      appendFileSync("payments", "paid");
      console.log("inside");
      return new Promise(() => {});
    } });
    const options = { app: "test", model: new ScriptedModel().call("pay"), tools: [pay], allow: ["pay"] };
    await (await Colossus.openWorkspace(".", options)).run("Pay");`);
  await app.line();
  const [sidecar] = childrenOf(app.child.pid);
  app.child.kill("SIGKILL");
  await until(() => hasEnded(sidecar));

  const colossus = await open(new ScriptedModel());
  assert.match(colossus.warnings[0], /the outcome of pay is unknown/);
  assert.equal((await colossus.runs.list())[0].status, "outcome_unknown");
  assert.equal(readFileSync("payments", "utf8"), "paid");
});

test("a program that never closes its handle still ends", async () => {
  const app = startApp(`${IMPORTS}
    const colossus = await Colossus.openWorkspace(".", { app: "test", model: new ScriptedModel().say("Hi.") });
    console.log((await colossus.run("Hi")).text);`);
  assert.equal(await app.line(), "Hi.");
  assert.deepEqual(await app.exit, [0, null]);
});

test("closing lets a change end", async () => {
  const { promise: begun, resolve } = Promise.withResolvers();
  const change = tool({
    name: "change",
    description: "Change",
    run: (_, { signal }) => (resolve(), once(signal, "abort")),
  });
  const colossus = await open(new ScriptedModel().call("change"), {
    tools: [change],
    allow: ["change"],
  });
  const run = colossus.stream("Go");
  await begun;
  await colossus.close();
  await assert.rejects(run.result(), { kind: "interrupted" });
  await assert.rejects(colossus.sessions.list(), /closed/);
  assert.deepEqual(await (await open(new ScriptedModel())).effects.list(), []);
});

test("a sidecar that dies fails its calls, and nothing is sent again", async () => {
  writeFileSync(
    "program",
    `#!/bin/sh\necho last words >&2\nexec "${process.env.COLOSSUS_BIN}" "$@"`,
    { mode: 0o755 },
  );
  process.env.COLOSSUS_BIN = resolve("program");
  let calls = 0;
  const crash = tool({
    name: "crash",
    description: "Crash",
    read: true,
    run() {
      calls += 1;
      process.kill(childrenOf(process.pid)[0], "SIGKILL");
    },
  });
  const colossus = await open(new ScriptedModel().call("crash"), { tools: [crash] });
  await assert.rejects(colossus.run("Go"), {
    name: "SidecarError",
    message: /SIGKILL/,
    stderr: "last words",
    runId: /./,
  });
  await assert.rejects(colossus.sessions.list(), /last words/);
  assert.equal(calls, 1);
});

test("another program is named", async () => {
  process.env.COLOSSUS_BIN = resolve("program");
  await assert.rejects(open(new ScriptedModel()), /cannot be started/);
  const scripts = {
    "echo unexpected argument >&2; exit 2": /exit code 2.*unexpected argument/s,
    "echo hello; exec cat >/dev/null": /no sidecar: it wrote "hello"/,
    [`read _; echo '{"id": 1, "result": {"version": "9.9.9"}}'; cat`]: /its program is 9\.9\.9/,
  };
  for (const [script, told] of Object.entries(scripts)) {
    writeFileSync("program", `#!/bin/sh\n${script}\n`, { mode: 0o755 });
    await assert.rejects(
      open(new ScriptedModel()),
      (error) => error instanceof SidecarError && told.test(error.message),
    );
  }
});

test("secrets travel on the pipe alone", async () => {
  const apiKey = "sk-0123456789abcdef";
  const model = Model.openaiCompatible(await modelServer("leak", {}), "scripted", { apiKey });
  const leak = tool({ name: "leak", description: "Leak", read: true, run: () => apiKey });
  const colossus = await open(model, { tools: [leak], stateDir: resolve("../state") });
  assert.equal((await colossus.run("Hi")).text, "done");
  const [sidecar] = childrenOf(process.pid);
  for (const place of [
    `/proc/${sidecar}/cmdline`,
    `/proc/${sidecar}/environ`,
    "../state/state.redb",
  ]) {
    assert.ok(!readFileSync(place).includes(apiKey), place);
  }
  assert.ok(!inspect([model, colossus], { depth: null }).includes(apiKey));
});

const skip =
  !existsSync("/usr/bin/gnome-keyring-daemon") && "enrolling needs the keyring of .ci/services";

test("the same code connects to a pinned worker", { skip }, async () => {
  mkdirSync("../worker");
  const worker = start("python3", [`${ROOT}/tests/sdks/enrolled_worker.py`, "../worker"]);
  const enrolled = JSON.parse(await worker.line());
  const pin = {
    instanceId: enrolled.instance_id,
    certificateSha256: enrolled.certificate_sha256,
    bearer: enrolled.bearer,
  };
  const wrong = { ...pin, certificateSha256: "0".repeat(64) };
  await assert.rejects(Colossus.connect(enrolled.directory, wrong), { kind: "authentication" });

  const paid = [];
  const refund = tool({
    name: "refund",
    description: "Pay back",
    run: ({ cents }) => paid.push(cents),
  });
  const colossus = closedAfterwards(
    await Colossus.connect(enrolled.directory, { ...pin, tools: [refund], onApproval: () => true }),
  );
  assert.equal((await colossus.run("Refund")).text, "done");
  const { id } = await colossus.sessions.new();
  const messages = [{ role: "user", parts: [{ type: "text", text: "Refund" }] }];
  assert.match(
    await (await colossus.aiSdk.post(JSON.stringify({ id, messages }))).text(),
    /"finishReason":"stop"/,
  );
  assert.deepEqual(paid, [5, 5]);
});
