// The way to the server. A request can be repeated, and a stream resumes, whichever replica answers.

import { useRef } from "preact/hooks";
import { Problem, requestText, useReading, type Query } from "../../ui/hooks.js";

const RETRY_MS = 1500;
/** The most that the server lists at once. */
const MAX_PAGE = 200;

const listeners = new Set<() => void>();

async function request<Reply>(path: string, options?: RequestInit): Promise<Reply> {
  const unreachable = (): never => {
    throw new Problem("unavailable", "the server cannot be reached; try again");
  };
  const response = await fetch(`/api${path}`, options).catch(unreachable);
  const reply = (await response.json().catch(unreachable)) as Reply & { error?: Problem };
  if (response.ok) return reply;
  throw reply.error ? new Problem(reply.error.kind, reply.error.message) : unreachable();
}

export function read<Reply>(path: string, query: object = {}): Promise<Reply> {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  return request(`${path}?${new URLSearchParams(given)}`);
}

/** Reads up to `count` records of a list, page by page. `key` is the field that pages it. */
export async function readList<Item>(
  path: string,
  count: number,
  key: keyof Item,
  query: object = {},
): Promise<Item[]> {
  const items: Item[] = [];
  while (items.length < count) {
    const limit = Math.min(MAX_PAGE, count - items.length);
    const page = await read<Item[]>(path, { ...query, limit, before: items.at(-1)?.[key] });
    items.push(...page);
    if (page.length < limit) break;
  }
  return items;
}

export function change<Reply = { id: string }>(
  method: string,
  path: string,
  fields: object = {},
  key: string = crypto.randomUUID(),
): Promise<Reply> {
  const headers = { "content-type": "application/json", "idempotency-key": key };
  return request<Reply>(path, { method, headers, body: requestText(fields) }).finally(readAllAgain);
}

export function readAllAgain(): void {
  for (const listener of [...listeners]) listener();
}

/** Reads a value, and again at each change. While the server is unavailable, the last one stays. */
export function useQuery<Value>(read: () => Promise<Value>, inputs: unknown[]): Query<Value> {
  const query = useReading(read, inputs, (reload) => {
    listeners.add(reload);
    return () => listeners.delete(reload);
  });
  const key = JSON.stringify(inputs);
  const last = useRef<{ key: string; value: Value }>(undefined);
  if (query.value !== undefined) last.current = { key, value: query.value };
  const isTemporary = ["unavailable", "rate_limited"].includes(query.problem?.kind ?? "");
  if (isTemporary && last.current?.key === key) {
    return { value: last.current.value, reload: query.reload };
  }
  return query;
}

/** Follows a stream until the returned function is called. The handler `error` hears of each break. */
export function follow(
  path: string,
  handlers: Record<string, (event: MessageEvent<string>) => void>,
): () => void {
  let source: EventSource | undefined;
  let timer: number | undefined;
  function close(): void {
    clearTimeout(timer);
    source?.close();
  }
  function open(): void {
    close();
    // Over HTTP/1.1, all of a browser's tabs share six connections.
    if (document.hidden) return;
    source = new EventSource(`/api${path}`);
    for (const [type, handler] of Object.entries(handlers)) source.addEventListener(type, handler);
    // A browser resumes a broken stream by itself, but gives up after a refusal.
    source.addEventListener("error", () => {
      if (source?.readyState === EventSource.CLOSED) timer = setTimeout(open, RETRY_MS);
    });
  }
  open();
  document.addEventListener("visibilitychange", open);
  return () => {
    document.removeEventListener("visibilitychange", open);
    close();
  };
}
