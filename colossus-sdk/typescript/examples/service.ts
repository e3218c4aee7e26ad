// A support service that streams its replies to a page which uses the AI SDK's `useChat`.
//
//   npm install hono @hono/node-server zod
//   MODEL_URL=http://127.0.0.1:11434/v1 MODEL=qwen3 PORT=8080 node service.ts

import { serve } from "@hono/node-server";
import { Colossus, Model, tool } from "colossus-runtime";
import { Hono } from "hono";
import { z } from "zod";

const findOrder = tool({
  name: "find_order",
  description: "Find one of the customer's orders",
  read: true,
  input: z.object({ id: z.number() }),
  run: ({ id }, { user }) => `Order ${id} of ${user} has shipped.`,
});

const redirectOrder = tool({
  name: "redirect_order",
  description: "Send an order to another address",
  input: z.object({ id: z.number(), address: z.string() }),
  run: ({ id, address }) => `Order ${id} now goes to ${address}.`,
});

const { MODEL_URL = "http://127.0.0.1:11434/v1", MODEL = "qwen3", PORT = "8080" } = process.env;
const colossus = await Colossus.openWorkspace(".", {
  app: "com.example.support",
  model: Model.openaiCompatible(MODEL_URL, MODEL),
  tools: [findOrder, redirectOrder],
  // A run that needs an approval stops, and the page asks its user.
  approvalMode: "defer",
});

const app = new Hono<{ Variables: { user: Colossus } }>();

app.use(async (c, next) => {
  // A real service takes the name from its own sign-in, and never from a header that anyone can set.
  const name = c.req.header("x-user");
  if (!name) return c.text("Sign in first.", 401);
  c.set("user", colossus.forCaller(name));
  return next();
});
app.post("/api/sessions", async (c) => c.json({ id: (await c.var.user.sessions.new()).id }));
app.post("/api/chat", (c) => c.var.user.aiSdk.post(c.req.raw, { mayAnswer: ["redirect_order"] }));
app.get("/api/chat/:id/messages", (c) => c.var.user.aiSdk.messages(c.req.param("id")));
app.get("/api/chat/:id/stream", (c) =>
  c.var.user.aiSdk.reconnect(c.req.param("id"), c.req.header("last-event-id")),
);

const server = serve({ fetch: app.fetch, hostname: "127.0.0.1", port: Number(PORT) }, ({ port }) =>
  console.log(`http://127.0.0.1:${port}`),
);
process.once("SIGTERM", () => {
  server.close();
  void colossus.close();
});
