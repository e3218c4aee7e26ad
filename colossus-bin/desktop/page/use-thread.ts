// A thread's rows: its stored pages, and the run that is under way.

import { useLayoutEffect, useMemo, useReducer, useState } from "preact/hooks";
import { LiveRows, rowsOfMessages, type Row } from "../../ui/rows.js";
import type { MessagePage, StreamEvent } from "../../ui/types.js";
import { type Query } from "../../ui/hooks.js";
import { useQuery } from "./hooks.js";
import { act, onUpdate } from "./host.js";
import type { OpenThread, Workspace } from "./protocol.js";

export interface ThreadView {
  query: Query<OpenThread | null>;
  rows: Row[];
  firstKey: number;
  /** The id of the run that is under way, once it has one. */
  runId: string | undefined;
  /** How many steering messages its model has been given. */
  steerCount: number;
  /** Adds the page before the first row, if there is one. */
  showEarlier: (() => Promise<void>) | undefined;
}

export function useThread(workspace: Workspace, session: string | null): ThreadView {
  const query = useQuery(
    async () => (session ? act<OpenThread>(workspace, "thread", { session }) : null),
    [session],
    (update) => update.type === "thread" && update.session === session,
  );
  const thread = query.value;
  const stored = useMemo(() => rowsOfMessages(thread?.page.messages ?? []), [thread]);
  const live = useLiveRows(session, thread);

  // Earlier pages fit only the page before which they were read.
  const start = thread?.page.earlier ?? null;
  const [read, setRead] = useState({ start, before: start, rows: [] as Row[] });
  const earlier = read.start === start ? read : { start, before: start, rows: [] };
  async function showEarlier(): Promise<void> {
    const page = await act<MessagePage>(workspace, "earlier_page", {
      session,
      before: earlier.before,
    });
    setRead({
      start,
      before: page.earlier,
      rows: [...rowsOfMessages(page.messages), ...earlier.rows],
    });
  }

  return {
    query,
    rows: [...earlier.rows, ...stored, ...live.rows],
    firstKey: -earlier.rows.length,
    runId: live.runId,
    steerCount: live.steerCount,
    showEarlier: earlier.before === null ? undefined : showEarlier,
  };
}

function useLiveRows(session: string | null, thread: OpenThread | null | undefined): LiveRows {
  const [, redraw] = useReducer((count: number) => count + 1, 0);
  const live = useMemo(() => {
    const rows = new LiveRows();
    const { prompt, attachments = [], events = [] } = thread?.live ?? {};
    if (prompt) rows.rows.push({ kind: "prompt", text: prompt, attachments });
    for (const event of events) rows.apply(event);
    return rows;
  }, [thread]);
  // The run's events as they were told. A reply that is on its way may lack some of them.
  const recent = useMemo(() => ({ serial: 0, events: new Map<number, StreamEvent>() }), []);

  useLayoutEffect(() => {
    let frame = 0;
    function catchUp(): void {
      if (recent.serial !== thread?.live?.serial) return;
      for (let event; (event = recent.events.get(live.eventCount));) live.apply(event);
      // However many have come, as after the screen was locked, they are drawn in one frame.
      frame ||= requestAnimationFrame(() => ((frame = 0), redraw(undefined)));
    }
    catchUp();
    const stop = onUpdate((update) => {
      if (update.type !== "event" || update.session !== session) return;
      if (update.serial !== recent.serial) recent.events.clear();
      recent.serial = update.serial;
      recent.events.set(update.index, update.event);
      catchUp();
    });
    return () => (stop(), cancelAnimationFrame(frame));
  }, [live]);
  return live;
}
