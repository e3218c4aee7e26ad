// Colossus's TypeScript package, durable and streaming. Usage: own_peer.mjs CONVERSATIONS

import { readFile } from "node:fs/promises";
import { Colossus, Model, tool } from "colossus-runtime";
import { z } from "zod";

const read = tool({
  name: "read_file",
  description: "Read a text file.",
  read: true,
  input: z.object({ path: z.string() }),
  run: ({ path }) => readFile(path, "utf8"),
});
const model = Model.openaiCompatible(process.env.OPENAI_BASE_URL, "scripted", {
  contextWindow: 1_000_000,
});
const colossus = await Colossus.openWorkspace(".", {
  app: "peer",
  model,
  tools: [read],
  maxTurns: 10000,
});

async function converse() {
  const run = colossus.stream("go");
  for await (const event of run) void event;
  console.log((await run).text);
}

await Promise.all(Array.from({ length: Number(process.argv[2]) }, converse));
await colossus.close();
