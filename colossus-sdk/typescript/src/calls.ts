// Calls of operations, for one caller.

import type { Call, CallTerms } from "./call.js";
import type { Connection } from "./connection.js";
import type * as inputs from "./generated/inputs.js";
import type * as types from "./generated/types.js";

export interface CallOptions {
  /** Cancels the call. If that stops it, it rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
}

/** Gets what a person should know, and what a tool, a hook or a callback has thrown. */
export type Warn = (message: string, cause?: unknown) => void;

/** A sidecar, for one caller. */
export class Client {
  constructor(
    readonly connection: Connection,
    readonly warnings: readonly string[],
    readonly warn: Warn,
    readonly callers: readonly inputs.NarrowerCaller[] = [],
  ) {}

  forCaller(caller: inputs.NarrowerCaller): Client {
    return new Client(this.connection, this.warnings, this.warn, [...this.callers, caller]);
  }

  start<Reply>(method: string, request: object, terms: CallTerms): Call<Reply> {
    if (typeof request !== "object") {
      throw new TypeError(`${method} takes its fields by name, such as { id }`);
    }
    // It replaces any that the request has, so that no request can choose its caller.
    const $options = this.callers.length > 0 ? { callers: this.callers } : {};
    return this.connection.start(method, { ...request, $options }, terms);
  }

  call<Reply>(method: string, request: object, options?: CallOptions): Promise<Reply> {
    return this.start<Reply>(method, request, { signal: options?.signal }).reply();
  }

  stream<Reply>(method: string, request: object, options?: CallOptions): Stream<Reply> {
    const call = this.start<Reply>(method, request, { signal: options?.signal, keepsEvents: true });
    return new Stream(call, () => call.reply());
  }
}

/** The operations whose names start with the same word. */
export class Group {
  constructor(protected readonly client: Client) {}
}

/**
 * An operation that is under way. Iterate over it for its events, and await it for its reply.
 * Leaving the loop early cancels it, and so does leaving the block of its `await using`.
 */
export class Stream<Reply> implements AsyncIterable<types.StreamEvent>, PromiseLike<Reply> {
  /** For `runs.watch`, the place after the latest event, from which another watch can go on. */
  cursor: string | null = null;

  constructor(
    protected readonly call: Call,
    /** Waits for the reply. */
    readonly result: () => Promise<Reply>,
  ) {}

  async *[Symbol.asyncIterator](): AsyncGenerator<types.StreamEvent, void> {
    try {
      for (let next; (next = await this.call.nextEvent());) {
        this.cursor = next.cursor;
        yield next.event;
      }
      await this.result();
    } finally {
      await this[Symbol.asyncDispose]();
    }
  }

  then<Value = Reply, Otherwise = never>(
    onReply?: ((reply: Reply) => Value | PromiseLike<Value>) | null,
    onError?: ((error: unknown) => Otherwise | PromiseLike<Otherwise>) | null,
  ): Promise<Value | Otherwise> {
    return this.result().then(onReply, onError);
  }

  /** Cancels its run, or stops its other work. Its last events and its reply still come. */
  cancel(): void {
    this.call.cancel();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.cancel();
    await this.call.until();
  }
}
