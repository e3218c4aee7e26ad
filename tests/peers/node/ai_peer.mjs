// The Vercel AI SDK, in memory, streaming. Usage: ai_peer.mjs CONVERSATIONS

import { readFile } from "node:fs/promises";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const read = tool({
  description: "Read a text file.",
  inputSchema: z.object({ path: z.string() }),
  execute: ({ path }) => readFile(path, "utf8"),
});
const model = createOpenAICompatible({ name: "peer", baseURL: process.env.OPENAI_BASE_URL })(
  "scripted",
);

async function converse() {
  const result = streamText({
    model,
    prompt: "go",
    tools: { read_file: read },
    stopWhen: stepCountIs(10000),
  });
  for await (const part of result.fullStream) void part;
  console.log(await result.text);
}

await Promise.all(Array.from({ length: Number(process.argv[2]) }, converse));
