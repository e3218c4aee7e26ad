// The small parts that several of the cloud's screens use.

import { ChevronLeft } from "lucide-preact";
import type { ComponentChildren, VNode } from "preact";
import { useRef } from "preact/hooks";
import { Dialog, Failure } from "../../ui/controls.js";
import { useAttempt, type Query } from "../../ui/hooks.js";
import type { Agent, TaskStatus } from "./protocol.js";
import { readList, useQuery } from "./server.js";

export const STATUS_WORDS: Record<TaskStatus, string> = {
  queued: "Queued",
  accepted: "Received",
  running: "Running",
  waiting: "Waiting",
  completed: "Done",
  failed: "Failed",
  cancelled: "Cancelled",
  withdrawn: "Withdrawn",
  outcome_unknown: "Outcome unknown",
};

export function isActive(status: TaskStatus): boolean {
  return ["queued", "accepted", "running", "waiting"].includes(status);
}

export function Bar(props: { title: string; back?: string; children?: ComponentChildren }): VNode {
  return (
    <header class="bar">
      {props.back && (
        <a class="back" href={props.back} aria-label="Back">
          <ChevronLeft />
        </a>
      )}
      <h1>{props.title}</h1>
      <span class="spacer" />
      {props.children}
    </header>
  );
}

export function Presence({ agent }: { agent: Agent }): VNode {
  if (agent.is_revoked) return <span class="badge">Revoked</span>;
  if (!agent.is_online) return <span class="badge">Offline</span>;
  return agent.problem ? (
    <span class="badge bad">Not ready</span>
  ) : (
    <span class="badge good">Online</span>
  );
}

/** Asks before something that cannot be undone. */
export function Confirm(props: {
  title: string;
  verb: string;
  onConfirm: () => Promise<unknown>;
  onClose: () => void;
  children: ComponentChildren;
}): VNode {
  const attempt = useAttempt();
  return (
    <Dialog title={props.title} onClose={props.onClose}>
      <div class="dialog-body">
        <p>{props.children}</p>
        {attempt.failure && <Failure message={attempt.failure} />}
        <div class="buttons">
          <button type="button" onClick={props.onClose}>
            Keep it
          </button>
          <button
            type="button"
            class="primary"
            disabled={attempt.isBusy}
            onClick={() => attempt.run(() => props.onConfirm().then(props.onClose))}
          >
            {props.verb}
          </button>
        </div>
      </div>
    </Dialog>
  );
}

/** Reads the newest records of a list, and gives the button that reads earlier ones. */
export function useList<Item>(
  path: string,
  key: keyof Item,
  pageSize: number,
  filter: object = {},
): [Query<Item[]>, VNode | null] {
  const count = useRef(pageSize);
  const query = useQuery(() => readList<Item>(path, count.current, key, filter), [path, filter]);
  function showMore(): void {
    count.current += pageSize;
    query.reload();
  }
  const button = (
    <button type="button" class="quiet earlier" onClick={showMore}>
      Show earlier ones
    </button>
  );
  return [query, (query.value?.length ?? 0) >= count.current ? button : null];
}
