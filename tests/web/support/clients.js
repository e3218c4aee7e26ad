// The two official clients behind one interface, so that a test can run with either.

import assert from "node:assert/strict";

import { HttpAgent } from "@ag-ui/client";
import {
  AbstractChat,
  DefaultChatTransport,
  isToolUIPart,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  validateUIMessages,
} from "ai";

import { until } from "./service.js";

const asJson = (value) => JSON.parse(JSON.stringify(value));
const eventStream = (body) =>
  new Response(body, { headers: { "content-type": "text/event-stream" } });

class Client {
  /** The body of the latest response, as far as it has come. */
  received = "";

  /** Opens a chat as a page does that has just loaded. Without an id, the chat is a new one. */
  static async open(service, person = "ada", id = undefined) {
    const client = new this();
    id ??= await service.call(person, "POST", "/chats");
    Object.assign(client, { service, person, id, api: `${service.url}/api${this.path}` });
    client.begin(await client.history());
    return client;
  }

  reload() {
    return this.constructor.open(this.service, this.person, this.id);
  }

  history() {
    return this.service.call(this.person, "GET", `${this.constructor.path}/${this.id}/messages`);
  }

  /** The whole frames of the latest response. */
  frames() {
    return this.received.match(/[^]*?\n\n/g);
  }

  /** Asks for the latest run's stream, and returns the response. */
  stream(lastEventId) {
    const path = `${this.constructor.path}/${this.id}/stream`;
    const headers = lastEventId ? { "last-event-id": lastEventId } : {};
    return this.service.fetch(this.person, "GET", path, undefined, headers);
  }

  /** Follows the latest run from its start. */
  async reconnect() {
    await this.read(await this.stream());
  }

  sees(text) {
    return until(() => this.received.includes(text));
  }

  /** The `fetch` of the official client. */
  fetch = async (url, init) => {
    const headers = { ...init.headers, "x-person": this.person };
    const response = this.nextResponse ?? (await fetch(url, { ...init, headers }));
    this.nextResponse = undefined;
    return this.record(response);
  };

  /** Returns a response whose body is added to `received` as it is read. */
  record(response) {
    this.received = "";
    const decoder = new TextDecoder();
    const transform = (bytes, output) => {
      this.received += decoder.decode(bytes, { stream: true });
      output.enqueue(bytes);
    };
    return new Response(response.body?.pipeThrough(new TransformStream({ transform })), response);
  }
}

class Chat extends AbstractChat {}

export class AiSdk extends Client {
  static path = "/ai-sdk";

  begin(messages) {
    const state = {
      status: "ready",
      messages,
      snapshot: (value) => structuredClone(value),
      pushMessage: (message) => state.messages.push(structuredClone(message)),
      popMessage: () => state.messages.pop(),
      replaceMessage: (index, message) => (state.messages[index] = structuredClone(message)),
    };
    this.chat = new Chat({
      id: this.id,
      state,
      transport: new DefaultChatTransport({ api: this.api, fetch: this.fetch }),
      sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
      onFinish: () => (this.responses += 1),
    });
    this.responses = 0;
  }

  say(text, files = []) {
    const part = ({ name, type, base64 }) => ({
      type: "file",
      filename: name,
      mediaType: type,
      url: `data:${type};base64,${base64}`,
    });
    return this.chat.sendMessage({ text, files: files.map(part) });
  }

  forge(role, text) {
    this.chat.messages.push({ id: text, role, parts: [{ type: "text", text }] });
  }

  async answer(answer) {
    const before = this.responses;
    await this.chat.addToolApprovalResponse({ id: this.approvals()[0], ...answer });
    await until(() => this.responses > before);
  }

  read(response) {
    this.nextResponse = response;
    return this.chat.resumeStream();
  }

  /** Reads a response that was cut, and the one that goes on from it. */
  readBoth(first, second) {
    return this.read(eventStream(first + second));
  }

  #parts() {
    const replies = this.chat.messages.filter((message) => message.role === "assistant");
    return replies.flatMap((message) => message.parts);
  }

  approvals() {
    const waiting = this.#parts().filter((part) => part.state === "approval-requested");
    return waiting.map((part) => part.approval.id);
  }

  /** All the assistant's text, or all its reasoning. */
  said(type = "text") {
    const parts = this.#parts().filter((part) => part.type === type);
    return parts.map((part) => part.text).join("");
  }

  /** The arguments of each tool call. */
  calls() {
    return this.#parts()
      .filter(isToolUIPart)
      .map((part) => part.input);
  }

  error() {
    return this.chat.error?.message;
  }

  ending() {
    return this.chat.lastMessage.metadata.status;
  }

  /** Asserts that the replies which were streamed are those that a reload gives. */
  async agreesWithHistory() {
    const history = await this.history();
    await validateUIMessages({ messages: history });
    const replies = (messages) => messages.filter((message) => message.role === "assistant");
    assert.deepEqual(replies(asJson(this.chat.messages)), replies(history));
  }
}

export class AgUi extends Client {
  static path = "/ag-ui";

  begin(initialMessages) {
    const { api: url, id: threadId, fetch } = this;
    this.agent = new HttpAgent({ url, threadId, initialMessages, fetch });
  }

  async #run(parameters) {
    this.last = undefined;
    await this.agent.runAgent(parameters, { onEvent: ({ event }) => void (this.last = event) });
  }

  say(text, files = []) {
    const part = ({ name, type, base64 }) => ({
      type: "document",
      source: { type: "data", value: base64, mimeType: type },
      metadata: { filename: name },
    });
    const content = files.length ? [{ type: "text", text }, ...files.map(part)] : text;
    this.agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
    // Only staff can answer some interrupts, and the customer talks on.
    this.agent.pendingInterrupts = [];
    return this.#run();
  }

  forge(role, content) {
    this.agent.addMessage({ id: content, role, content });
  }

  answer(payload) {
    const [interruptId] = this.approvals();
    return this.#run({ resume: [{ interruptId, status: "resolved", payload }] });
  }

  read(response) {
    this.nextResponse = response;
    this.agent.pendingInterrupts = [];
    return this.#run();
  }

  async readBoth(first, second) {
    await this.read(eventStream(first));
    await this.read(eventStream(second));
  }

  approvals() {
    return this.agent.pendingInterrupts.map((interrupt) => interrupt.id);
  }

  said(type = "text") {
    const role = type === "text" ? "assistant" : type;
    const messages = this.agent.messages.filter((message) => message.role === role);
    return messages.map((message) => message.content ?? "").join("");
  }

  calls() {
    const calls = this.agent.messages.flatMap((message) => message.toolCalls ?? []);
    return calls.map((call) => JSON.parse(call.function.arguments));
  }

  error() {
    return this.last.type === "RUN_ERROR" && this.last.code !== "interrupted"
      ? this.last.message
      : undefined;
  }

  ending() {
    if (this.last.type === "RUN_ERROR") return this.error() ? "failed" : "interrupted";
    const endings = { success: "completed", interrupt: "waiting", cancelled: "cancelled" };
    return endings[this.last.outcome.type];
  }

  async agreesWithHistory() {
    const history = await this.history();
    // Reasoning that was withdrawn is left behind empty.
    const isShown = (message) => message.role !== "reasoning" || message.content !== "";
    assert.deepEqual(asJson(this.agent.messages).filter(isShown), history);
  }
}
