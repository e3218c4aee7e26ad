// The rows of a conversation, which stay scrolled to their end while that is in view.

import { Bot, Paperclip } from "lucide-preact";
import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { Markdown } from "./markdown.js";
import type { Row } from "./rows.js";
import { ToolCard } from "./tool-card.js";

const NEAR_END_PIXELS = 48;

interface ThreadProps {
  label: string;
  rows: Row[];
  /** The number of the first row. It goes down when earlier rows are added, so keys stay. */
  firstKey: number;
  /** Draws what can be done with a run that has stopped. */
  runActions: (runId: string) => ComponentChildren;
  before?: ComponentChildren;
  after?: ComponentChildren;
}

export function Thread({ label, rows, firstKey, runActions, before, after }: ThreadProps): VNode {
  const scroller = useRef<HTMLDivElement>(null);
  const place = useRef({ fromEnd: 0, firstKey });
  const notePlace = (): void => {
    const { scrollHeight = 0, scrollTop = 0, clientHeight = 0 } = scroller.current ?? {};
    place.current.fromEnd = scrollHeight - scrollTop - clientHeight;
  };
  const keepPlace = (): void => {
    const element = scroller.current;
    const isAtEnd = place.current.fromEnd < NEAR_END_PIXELS;
    if (element && (isAtEnd || place.current.firstKey !== firstKey)) {
      element.scrollTop =
        element.scrollHeight - element.clientHeight - (isAtEnd ? 0 : place.current.fromEnd);
    }
    place.current.firstKey = firstKey;
  };
  useLayoutEffect(() => {
    keepPlace();
    // An approval that appears below makes it shorter.
    const observer = new ResizeObserver(keepPlace);
    if (scroller.current) observer.observe(scroller.current);
    return () => observer.disconnect();
  });

  return (
    <div
      ref={scroller}
      class="thread"
      role="region"
      aria-label={label}
      tabIndex={0}
      onScroll={notePlace}
    >
      <div class="column">
        {before}
        {rows.map((row, index) =>
          row.kind === "end" ? (
            <div key={firstKey + index} class="run-actions">
              {runActions(row.runId)}
            </div>
          ) : (
            <DrawnOnce key={firstKey + index} row={row} />
          ),
        )}
        {after}
      </div>
    </div>
  );
}

function DrawnOnce({ row }: { row: Exclude<Row, { kind: "end" }> }): VNode {
  return useMemo(() => draw(row), [row]);
}

function draw(row: Exclude<Row, { kind: "end" }>): VNode {
  switch (row.kind) {
    case "prompt":
      return (
        <div class="prompt">
          <span class="unseen">You: </span>
          {row.text}
          {row.attachments.map((name, index) => (
            <span key={index} class="chip">
              <Paperclip />
              {name}
            </span>
          ))}
        </div>
      );
    case "text":
      return <Markdown text={row.text} />;
    case "reasoning":
    case "note":
      return <p class="note">{row.text}</p>;
    case "tool":
      return <ToolCard row={row} />;
    case "child":
      return (
        <div class="child">
          <Bot />
          <b>{row.job.agent ?? "Child agent"}</b>
          <span>{row.job.task}</span>
          <span class="badge">{row.job.status.replace("_", " ")}</span>
        </div>
      );
  }
}
