// Turns the streams of a thread's tasks into its rows.

import { useEffect, useRef, useState } from "preact/hooks";
import { LiveRows, type Row } from "../../ui/rows.js";
import type { StreamEvent } from "../../ui/types.js";
import type { Task } from "./protocol.js";
import { follow } from "./server.js";

/** Stands for the start of a long reply that was written before the stream was open. */
const MISSED_TEXT = "… ";

/** What one task's stream has brought. */
class Feed {
  #stored = new LiveRows();
  #lastNumber = 0;
  #liveText = "";
  #prompt: Row;
  hasEnded = false;
  stop: (() => void) | undefined;

  constructor(prompt: string) {
    this.#prompt = { kind: "prompt", text: prompt, attachments: [] };
  }

  start(path: string, onChange: () => void): void {
    this.stop ??= follow(path, {
      stored: ({ lastEventId, data }) => {
        // A stream that is opened anew begins at the first event.
        if (Number(lastEventId) <= this.#lastNumber) return;
        this.#lastNumber = Number(lastEventId);
        this.#liveText = "";
        this.#stored.apply(JSON.parse(data) as StreamEvent);
        onChange();
      },
      live: ({ data }) => {
        const { text, is_first } = JSON.parse(data) as { text: string; is_first: boolean };
        this.#liveText = (is_first ? "" : this.#liveText || MISSED_TEXT) + text;
        onChange();
      },
      end: () => {
        this.stop?.();
        this.hasEnded = true;
        onChange();
      },
    });
  }

  get rows(): Row[] {
    const live: Row[] = this.#liveText ? [{ kind: "text", text: this.#liveText }] : [];
    return [this.#prompt, ...this.#stored.rows, ...live];
  }
}

/** Returns the rows of tasks that are in order. Each task's last row has its id. */
export function useRows(api: string, tasks: Task[]): Row[] {
  const feeds = useRef(new Map<string, Feed>()).current;
  const [, setVersion] = useState(0);
  useEffect(() => () => feeds.forEach((feed) => feed.stop?.()), []);
  return tasks.flatMap((task) => {
    const feed = feeds.get(task.id) ?? new Feed(task.prompt);
    feeds.set(task.id, feed);
    // A browser has few connections, so a turn that waits in line gets none.
    if (task.run_id)
      feed.start(`${api}/tasks/${task.id}/events`, () => setVersion((version) => version + 1));
    const rows = feed.hasEnded ? feed.rows.map((row) => withResult(row, task)) : feed.rows;
    return [...rows, { kind: "end", runId: task.id }];
  });
}

/** Gives a call that was left open by a task's end a result, so that it does not seem to go on. */
function withResult(row: Row, task: Task): Row {
  if (row.kind !== "tool" || row.result) return row;
  const status =
    task.status === "outcome_unknown" || task.is_cut ? "outcome_unknown" : "not_started";
  return { ...row, result: { call_id: row.call.id, name: row.call.name, status, content: "" } };
}
