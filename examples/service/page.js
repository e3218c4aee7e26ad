// The page of the support service: a chat for customers, and a desk for staff.
//
// The chat reads the AI SDK's UI message stream by hand, so that the page needs no build step. An
// app with one would use `useChat`. Whatever comes from the server is set as text, never as HTML.

const POLL_MS = 1000;
const byId = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

const people = await (await fetch("/api/people")).json();
const chosen = new URLSearchParams(location.search).get("as");
const me = people.find((person) => person.name === chosen) ?? people[0];

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function button(label, onclick) {
  return Object.assign(element("button", "", label), { type: "button", onclick });
}

function report(problem) {
  byId("problem").textContent = problem;
  byId("problem").hidden = !problem;
}

/** Calls the service. A refusal is thrown, with the sentence that the service gave. */
async function call(method, path, body) {
  const headers = { "content-type": "application/json", "x-person": me.name };
  const response = await fetch(`/api${path}`, {
    method,
    headers,
    body: JSON.stringify(body),
  }).catch(() => Promise.reject(new Error("The service cannot be reached. Try again shortly.")));
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({ message: response.statusText }));
  throw new Error(refusal.message);
}

const get = async (path) => (await call("GET", path)).json();

/** Makes an event handler that shows its failure. */
const reporting = (action) => (event) => {
  event.preventDefault();
  report("");
  action(event).catch((error) => report(error.message));
};

/** Shows `items` in `list`. Only those that have changed are drawn again, which keeps the focus. */
function show(list, items, draw) {
  const drawn = new Map([...list.children].map((child) => [child.drawnFrom, child]));
  const wanted = items.map((item) => {
    const drawnFrom = JSON.stringify(item);
    const kept = drawn.get(drawnFrom);
    drawn.delete(drawnFrom);
    return kept ?? Object.assign(draw(item), { drawnFrom });
  });
  for (const stale of drawn.values()) stale.remove();
  let changed;
  wanted.forEach((child, index) => {
    if (list.children[index] !== child) changed = list.insertBefore(child, list.children[index]);
  });
  return changed;
}

// ---- The customer's chat

let chatId;
let messages = [];
/** The replies that are streaming, by the ids of their runs. */
const streaming = new Map();

/** Yields the chunks of a UI message stream. */
async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    for (const line of lines) {
      if (line.startsWith("data: {")) yield JSON.parse(line.slice("data: ".length));
    }
  }
}

/** Changes a reply as one chunk says. */
function apply(reply, chunk) {
  const { parts } = reply;
  const [kind] = chunk.type.split("-");
  const tool = parts.findLast((part) =>
    chunk.toolCallId
      ? part.toolCallId === chunk.toolCallId
      : part.approval?.id === chunk.approvalId,
  );
  switch (chunk.type) {
    case "start-step":
      return parts.push({ type: "step-start" });
    case "reset-step":
      return parts.splice(parts.findLastIndex((part) => part.type === "step-start") + 1);
    case "text-start":
    case "reasoning-start":
      return parts.push({ type: kind, text: "" });
    case "text-delta":
    case "reasoning-delta":
      return (parts.findLast((part) => part.type === kind).text += chunk.delta);
    case "tool-input-start":
      return parts.push({ type: `tool-${chunk.toolName}`, toolCallId: chunk.toolCallId });
    case "tool-input-available":
      return Object.assign(tool, { state: "input-available", input: chunk.input });
    case "tool-approval-request":
      return Object.assign(tool, {
        state: "approval-requested",
        approval: { id: chunk.approvalId },
      });
    case "tool-approval-response":
      Object.assign(tool.approval, { approved: chunk.approved, reason: chunk.reason });
      return (tool.state = "approval-responded");
    case "tool-output-available":
    case "tool-output-error":
    case "tool-output-denied":
      return (tool.state = chunk.type.slice("tool-".length));
    case "message-metadata":
      return (reply.metadata = chunk.messageMetadata);
  }
}

/** Shows a reply as it streams. A response that goes on from an approval adds to `reply`. */
async function follow(response, reply = { role: "assistant", parts: [] }) {
  try {
    for await (const chunk of chunksOf(response)) {
      if (chunk.type === "start") {
        Object.assign(reply, { id: chunk.messageId, metadata: chunk.messageMetadata });
        streaming.set(reply.id, reply);
        await load();
      }
      apply(reply, chunk);
      drawChat();
    }
  } catch {
    // The connection broke. The run goes on, and `keepUp` finds it again.
  }
  streaming.delete(reply.id);
  messages = messages.map((message) => (message.id === reply.id ? reply : message));
  drawChat();
}

/** Reads the conversation as the server has it. */
async function load() {
  messages = await get(`/ai-sdk/${chatId}/messages`);
  drawChat();
}

/** Follows the replies that go on without this page, as after a reload, a deploy or an approval. */
async function keepUp() {
  const isOpen = (message) =>
    ["running", "waiting", "interrupted"].includes(message.metadata?.status) &&
    !streaming.has(message.id);
  if (!messages.some(isOpen)) return;
  await load();
  for (const { id, metadata } of messages.filter(isOpen)) {
    if (metadata.status === "running") follow(await call("GET", `/runs/${id}/stream`));
  }
}

const post = (message, messageId) =>
  call("POST", "/ai-sdk", { id: chatId, messageId, messages: [message] });

async function send() {
  const response = await post({
    role: "user",
    parts: [{ type: "text", text: byId("prompt").value }],
  });
  byId("prompt").value = "";
  await follow(response);
}

async function answer(shown, toolCallId, approved) {
  const reply = structuredClone(shown);
  const tool = reply.parts.find((part) => part.toolCallId === toolCallId);
  tool.state = "approval-responded";
  tool.approval.approved = approved;
  await follow(await post(reply, reply.id), reply);
}

const TOOL_LABELS = {
  "tool-agent.handoff": (input) => `Hand over to ${input.agent}`,
  "tool-orders.list": () => "Look up your orders",
  "tool-knowledge.search": () => "Search the help pages",
  "tool-orders.refund": (input) =>
    `Refund of ${input.amount} ${me.currency} for order ${input.order}`,
  "tool-orders.redirect": (input) => `Send order ${input.order} to ${input.address}`,
};

const TOOL_STATES = {
  "approval-requested": "waiting for staff",
  "approval-responded": "answered",
  "output-available": "done",
  "output-denied": "denied",
  "output-error": "failed",
};

function drawTool(reply, tool) {
  const label = TOOL_LABELS[tool.type]?.(tool.input) ?? tool.type;
  const drawn = element("p", `tool ${tool.state}`, label);
  if (tool.state === "approval-requested" && tool.type === "tool-orders.redirect") {
    const choice = (text, approved) =>
      button(
        text,
        reporting(() => answer(reply, tool.toolCallId, approved)),
      );
    drawn.append("?", choice("Confirm", true), choice("Cancel", false));
  } else {
    const reason = tool.approval?.reason;
    drawn.append(`: ${TOOL_STATES[tool.state] ?? "working"}`, reason ? ` (${reason})` : "");
  }
  return drawn;
}

const STATUS_LINES = {
  running: "…",
  interrupted: "Interrupted. Waiting to go on…",
  cancelled: "Stopped.",
};

function drawMessage(message) {
  const { status, error } = message.metadata ?? {};
  const drawn = element("li", `${message.role} ${status ?? ""}`);
  for (const part of message.parts) {
    if (part.text?.trim()) drawn.append(element("p", part.type, part.text.trim()));
    if (part.input) drawn.append(drawTool(message, part));
  }
  const statusLine = status === "failed" ? error.message : STATUS_LINES[status];
  if (statusLine) drawn.append(element("p", "status", statusLine));
  return drawn;
}

function drawChat() {
  const latest = messages.map((message) => streaming.get(message.id) ?? message);
  show(byId("messages"), latest, drawMessage)?.scrollIntoView({ block: "nearest" });
  const isAnswering = latest.at(-1)?.metadata?.status === "running";
  byId("send").disabled = isAnswering;
  byId("stop").hidden = !isAnswering;
}

async function openChat() {
  const [latest] = await get("/chats");
  chatId = latest ?? (await (await call("POST", "/chats")).json());
  await load();
  byId("composer").onsubmit = reporting(send);
  byId("stop").onclick = reporting(() => call("POST", `/runs/${messages.at(-1).id}/cancel`));
  byId("chat").hidden = false;
  return keepUp;
}

// ---- The staff's desk

async function act(method, path, body) {
  await call(method, path, body);
  await drawDesk();
}

function drawRequest(request) {
  const card = byId("request").content.firstElementChild.cloneNode(true);
  const [approve, deny] = card.querySelectorAll("form");
  const decide = (decision) => act("POST", `/desk/refunds/${request.id}`, decision);
  card.querySelector(".who").textContent = request.customer;
  card.querySelector(".order").textContent = request.order;
  approve.amount.value = request.amount;
  approve.onsubmit = reporting(() => decide({ approve: { amount: approve.amount.valueAsNumber } }));
  deny.onsubmit = reporting(() => decide({ deny: { reason: deny.reason.value } }));
  return card;
}

const row = (...cells) => element("li", "", ...cells.map((cell) => element("span", "", cell)));

function drawCustomer({ name, tokens }) {
  const erase = async () => {
    if (confirm(`Erase all that ${name} has said, for good?`))
      await act("DELETE", `/desk/customers/${name}`);
  };
  return row(name, `${tokens.toLocaleString()} tokens`, button("Erase", reporting(erase)));
}

async function drawDesk() {
  const { requests, payments, customers, used, budget } = await get("/desk");
  show(byId("inbox"), requests, drawRequest);
  show(byId("payments"), payments, ({ order, amount }) =>
    row(`Order ${order}`, `${amount} ${me.currency}`),
  );
  show(byId("customers"), customers, drawCustomer);
  Object.assign(byId("meter"), { max: budget, value: used });
  byId("budget").textContent = `${used.toLocaleString()} of ${budget.toLocaleString()} tokens`;
}

async function openDesk() {
  byId("desk").hidden = false;
  return drawDesk;
}

// ---- Start

for (const { name, shop, is_staff } of people) {
  byId("person").add(new Option(`${name}, ${is_staff ? "staff" : "customer"} at ${shop}`, name));
}
byId("person").value = me.name;
byId("person").onchange = () =>
  (location.search = new URLSearchParams({ as: byId("person").value }));
byId("title").textContent = `${me.shop} support`;

const refresh = await (me.is_staff ? openDesk() : openChat());
for (;;) {
  // This fails while the service is being deployed, and works again afterwards.
  await refresh().catch(() => {});
  await sleep(POLL_MS);
}
