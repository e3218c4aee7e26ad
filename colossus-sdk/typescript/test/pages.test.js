// The official clients of both protocols read the responses.

import assert from "node:assert/strict";
import { test } from "node:test";
import { HttpAgent } from "@ag-ui/client";
import { DefaultChatTransport, readUIMessageStream } from "ai";
import { tool } from "colossus-runtime";
import { ScriptedModel } from "colossus-runtime/testing";
import { modelServer, open, PACKAGE, start, warnings } from "./support.js";

const prompt = (text) => ({ id: "1", role: "user", parts: [{ type: "text", text }] });
const refund = tool({ name: "refund", description: "Pay back", run: () => "paid" });

async function lastMessage(stream, message) {
  return (
    await Array.fromAsync(readUIMessageStream({ stream, message, terminateOnError: true }))
  ).at(-1);
}

function approved(message) {
  const answer = (part) => ({
    ...part,
    state: "approval-responded",
    approval: { ...part.approval, approved: true },
  });
  return { ...message, parts: message.parts.map((part) => (part.approval ? answer(part) : part)) };
}

test("the example service streams, asks, and keeps its users apart", async () => {
  const MODEL_URL = await modelServer("redirect_order", { id: 7, address: "Rome" });
  const service = start(process.execPath, ["--no-warnings", `${PACKAGE}/examples/service.ts`], {
    MODEL_URL,
    PORT: "0",
  });
  const url = await service.line();
  const headers = { "x-user": "ada" };
  const { id: chatId } = await (
    await fetch(`${url}/api/sessions`, { method: "POST", headers })
  ).json();
  const transport = new DefaultChatTransport({ api: `${url}/api/chat`, headers });
  assert.equal(await transport.reconnectToStream({ chatId }), null);

  const asked = await lastMessage(
    await transport.sendMessages({ chatId, messages: [prompt("Move it")] }),
  );
  const answer = approved(asked);
  const done = await lastMessage(
    await transport.sendMessages({ chatId, messages: [answer] }),
    answer,
  );
  assert.equal(done.parts.find((part) => part.output).output, "Order 7 now goes to Rome.");
  assert.equal(done.parts.at(-1).text, "done");

  const stranger = await fetch(`${url}/api/chat/${chatId}/messages`, {
    headers: { "x-user": "eve" },
  });
  assert.deepEqual(
    [stranger.status, await stranger.json()],
    [404, { code: "not_found", message: "That was not found." }],
  );
  service.child.kill();
  assert.deepEqual(await service.exit, [0, null]);
});

test("a page cannot answer an approval that is not listed", async () => {
  const colossus = await open(new ScriptedModel().call("refund"), {
    tools: [refund],
    approvalMode: "defer",
  });
  const { id: chatId } = await colossus.sessions.new();
  const transport = new DefaultChatTransport({ fetch: (_, { body }) => colossus.aiSdk.post(body) });
  const asked = await lastMessage(
    await transport.sendMessages({ chatId, messages: [prompt("Refund")] }),
  );
  await assert.rejects(
    transport.sendMessages({ chatId, messages: [approved(asked)] }),
    /not allowed/,
  );
  assert.equal((await colossus.approvals.list()).length, 1);
  assert.deepEqual(warnings, ["a page's request failed"]);
});

test("a run goes on when its page hangs up, and still asks the app", async () => {
  const { promise: hungUp, resolve } = Promise.withResolvers();
  const model = new ScriptedModel().call("refund").say("Refunded.");
  const colossus = await open(model, { tools: [refund], onApproval: () => hungUp });
  const { id } = await colossus.sessions.new();
  const response = await colossus.aiSdk.post(JSON.stringify({ id, messages: [prompt("Refund")] }), {
    instructions: "Be kind.",
  });
  await response.body.cancel();
  resolve(true);

  const transport = new DefaultChatTransport({ fetch: () => colossus.aiSdk.reconnect(id) });
  const message = await lastMessage(await transport.reconnectToStream({ chatId: id }));
  assert.equal(message.parts.at(-1).text, "Refunded.");
  assert.equal(message.parts.find((part) => part.output).output, "paid");
  assert.match(model.requests[0].instructions, /Be kind/);
});

test("AG-UI's client reads a run", async () => {
  const colossus = await open(new ScriptedModel().say("Hello there."));
  const { id: threadId } = await colossus.sessions.new();
  const fetch = (url, options) => colossus.agUi.post(new Request(url, options));
  const agent = new HttpAgent({ url: "http://127.0.0.1/", threadId, fetch });
  agent.addMessage({ id: "1", role: "user", content: "Hi" });
  await agent.runAgent();
  assert.equal(agent.messages.at(-1).content, "Hello there.");
  const stored = await (await colossus.agUi.messages(threadId)).json();
  assert.deepEqual(
    stored.map(({ content }) => content),
    ["Hi", "Hello there."],
  );
});
