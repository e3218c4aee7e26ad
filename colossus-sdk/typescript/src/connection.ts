// JSON-RPC 2.0 with one sidecar.

import { Call, type CallTerms, type Notification } from "./call.js";
import { ColossusError, errorFrom, SidecarError } from "./errors.js";
import type * as inputs from "./generated/inputs.js";
import type * as types from "./generated/types.js";
import { Process } from "./process.js";

const CANCEL = "$/cancel";
/** The sidecar skips a longer line, and cannot say which call it was. */
const MAX_LINE_BYTES = 32 << 20;

export type Params = object & { $options?: inputs.CallOptions };

/** Something that the sidecar asks of this process. */
export interface Request {
  id: string;
  method: string;
  params: { $call?: number };
  /** Aborts when the sidecar no longer wants it done. */
  signal: AbortSignal;
}

type Message =
  | { method: "event"; params: Notification<types.StreamEvent> & { request: number } }
  | { method: typeof CANCEL; params: { id: string } }
  | { method?: undefined; id: number; result?: unknown; error?: { data: types.Error } };

/** The calls and the requests that are under way on one sidecar's pipes. */
export class Connection {
  readonly calls = new Map<number, Call>();
  readonly #process: Process;
  readonly #answer: (connection: Connection, request: Request) => Promise<unknown>;
  readonly #requests = new Map<string, AbortController>();
  #lastId = 0;
  #failure: (() => ColossusError) | undefined;

  constructor(
    args: string[],
    answer: (connection: Connection, request: Request) => Promise<unknown>,
  ) {
    this.#answer = answer;
    this.#process = new Process(args, (line) => this.#receive(line));
    void this.#process.ended.then((failure) => this.#fail(failure));
  }

  /** Sends a request. If that cannot be done, the call has failed already. */
  start<Reply>(method: string, params: Params, terms: CallTerms = {}): Call<Reply> {
    const id = ++this.#lastId;
    const call = new Call<Reply>(terms, () => {
      if (this.calls.has(id)) this.notify(CANCEL, { id });
    });
    try {
      if (terms.signal?.aborted) throw new ColossusError("cancelled", "the call was aborted");
      if (this.#failure) throw this.#failure();
      const $options = { ...params.$options, ...terms.code?.options(id) };
      this.#process.send(encode({ id, method, params: { ...params, ...nonEmpty($options) } }));
      if (this.calls.set(id, call as Call).size === 1) this.#process.setBusy(true);
    } catch (error) {
      if (!(error instanceof ColossusError)) throw error;
      call.fail(error);
    }
    return call;
  }

  notify(method: string, params: object): void {
    this.#process.send(encode({ method, params }));
  }

  /** Has the sidecar end. The calls that are under way still get their replies. */
  async close(): Promise<void> {
    this.#failure ??= () =>
      new SidecarError("interrupted", "the workspace is closed", "open it again");
    this.#process.setBusy(true);
    this.#process.closeInput();
    await this.#process.ended;
  }

  #receive(line: string): void {
    try {
      this.#dispatch(JSON.parse(line) as Message);
    } catch {
      const message = `the program is no sidecar: it wrote ${JSON.stringify(line.slice(0, 200))}`;
      this.#fail(() => new SidecarError("unexpected_response", message, "check COLOSSUS_BIN"));
      this.#process.kill();
    }
  }

  #dispatch(message: Message): void {
    switch (message.method) {
      case "event":
        return this.calls.get(message.params.request)?.addEvent(message.params);
      case CANCEL:
        return this.#requests.get(message.params.id)?.abort();
      case undefined: {
        const call = this.calls.get(message.id);
        if (message.error) call?.fail(errorFrom(message.error.data));
        else call?.succeed(message.result);
        this.calls.delete(message.id);
        if (this.calls.size === 0 && !this.#failure) this.#process.setBusy(false);
        return;
      }
      default:
        void this.#respond(message);
    }
  }

  async #respond(request: Omit<Request, "signal">): Promise<void> {
    const { id } = request;
    const withdrawal = new AbortController();
    this.#requests.set(id, withdrawal);
    try {
      const result = await this.#answer(this, { ...request, signal: withdrawal.signal });
      this.#process.send(encode({ id, result: result ?? null }));
    } catch (cause) {
      const kind = cause instanceof ColossusError ? cause.kind : "tool";
      const message = textOf(cause).slice(0, 64 << 10);
      this.#process.send(encode({ id, error: { code: -32000, message, data: { kind } } }));
    }
    this.#requests.delete(id);
  }

  #fail(failure: () => ColossusError): void {
    this.#failure ??= failure;
    for (const call of this.calls.values()) call.fail(failure());
    this.calls.clear();
    for (const withdrawal of this.#requests.values()) withdrawal.abort();
  }
}

function nonEmpty($options: inputs.CallOptions): Params {
  return Object.keys($options).length > 0 ? { $options } : {};
}

/** Any value can be thrown, also one that has no text. */
function textOf(thrown: unknown): string {
  if (thrown instanceof Error) return String(thrown.message) || thrown.name;
  return typeof thrown === "string" ? thrown : "it threw something that is no Error";
}

/** Writes a message as a line. Throws if the sidecar could not read it. */
export function encode(message: object): string {
  let line: string;
  try {
    line = JSON.stringify({ jsonrpc: "2.0", ...message });
  } catch (cause) {
    const text = `a value cannot be written as JSON: ${textOf(cause)}`;
    throw new ColossusError("invalid_input", text, undefined, { cause });
  }
  // `slice` can leave half of a character, which is no Unicode.
  line = line.replace(/\\(?:\\|ud[89a-f]..)/g, (escape) => (escape === "\\\\" ? escape : "\ufffd"));
  if (Buffer.byteLength(line) >= MAX_LINE_BYTES) {
    const text = "a message is over the limit of 32 MiB";
    throw new ColossusError("invalid_input", text, "send less at once");
  }
  return line + "\n";
}
