// Turns a session's messages, and a run's events, into the rows of a thread.

import type { JobInfo, Message, StreamEvent, ToolCall, ToolResult } from "./types.js";

export interface ToolRow {
  kind: "tool";
  call: ToolCall;
  progress: string;
  result?: ToolResult;
}

/** A row is replaced when it changes, so that the others need not be drawn again. */
export type Row =
  | { kind: "prompt"; text: string; attachments: string[] }
  | { kind: "text" | "reasoning" | "note"; text: string }
  | ToolRow
  | { kind: "child"; job: JobInfo }
  | { kind: "end"; runId: string };

/** How much of a running tool's output is kept. Its result has the rest. */
const MAX_PROGRESS = 16_000;

export function rowsOfMessages(messages: Message[]): Row[] {
  const rows: Row[] = [];
  let runId: string | null | undefined;
  const endRun = (): unknown => runId && rows.push({ kind: "end", runId });
  for (const message of messages) {
    if (message.role === "tool") {
      changeTool(rows, message.call_id, () => ({ result: message }));
    } else if (message.role === "assistant") {
      if (message.content) rows.push({ kind: "text", text: message.content });
      for (const call of message.tool_calls) rows.push({ kind: "tool", call, progress: "" });
    } else {
      if (message.run_id) {
        endRun();
        runId = message.run_id;
      }
      const attachments = (message.attachments ?? []).map(({ name }) => name);
      if (!message.from_runtime) rows.push({ kind: "prompt", text: message.content, attachments });
    }
  }
  endRun();
  return rows;
}

/** The rows of a run that is under way. */
export class LiveRows {
  rows: Row[] = [];
  runId: string | undefined;
  eventCount = 0;
  steerCount = 0;
  #turnStart = 0;

  apply(event: StreamEvent): void {
    const { rows } = this;
    this.eventCount += 1;
    switch (event.type) {
      case "started":
        this.runId = event.run_id;
        break;
      case "turn_started":
        this.#turnStart = rows.length;
        break;
      case "discarded":
        rows.length = this.#turnStart;
        break;
      case "text":
      case "reasoning": {
        const last = rows.length > this.#turnStart ? rows.at(-1) : undefined;
        const earlier = last?.kind === event.type ? (rows.pop(), last.text) : "";
        rows.push({ kind: event.type, text: earlier + event.text });
        break;
      }
      case "tool_call":
        rows.push({ kind: "tool", call: event, progress: "" });
        break;
      case "tool_progress":
        changeTool(rows, event.call_id, (row) => ({
          progress: (row.progress + event.text).slice(-MAX_PROGRESS),
        }));
        break;
      case "tool_result":
        changeTool(rows, event.call_id, () => ({ result: event }));
        break;
      case "child": {
        const index = rows.findIndex((row) => row.kind === "child" && row.job.id === event.id);
        rows[index < 0 ? rows.length : index] = { kind: "child", job: event };
        break;
      }
      case "steered":
        this.steerCount += 1;
        rows.push({ kind: "prompt", text: event.text, attachments: [] });
        break;
      case "notice":
        rows.push({ kind: "note", text: event.text });
        break;
      case "retry":
        rows.push({ kind: "note", text: `Trying again: ${event.error.message}` });
        break;
      case "compacted":
        rows.push({ kind: "note", text: "Earlier messages were summarised for the model." });
        break;
    }
  }
}

function changeTool(rows: Row[], id: string, change: (row: ToolRow) => Partial<ToolRow>): void {
  const index = rows.findLastIndex((row) => row.kind === "tool" && row.call.id === id);
  const row = rows[index];
  if (row?.kind === "tool") rows[index] = { ...row, ...change(row) };
}
