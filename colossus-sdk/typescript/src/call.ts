// The state of one call.

import type { RunCode } from "./code.js";
import type { ColossusError } from "./errors.js";
import type * as types from "./generated/types.js";

export interface Notification<Event> {
  cursor: string | null;
  event: Event;
}

export interface CallTerms {
  /** Cancels the call. */
  signal?: AbortSignal | undefined;
  keepsEvents?: boolean;
  /** What the run that it starts has of its own. */
  code?: RunCode;
}

/** A call that has been made. Its events wait here, so one that is not read holds up no other. */
export class Call<Reply = unknown, Event extends { type: string } = types.StreamEvent> {
  /** The event with the ids of the run that it has started. */
  started: types.StartedEvent | undefined;
  #outcome: { reply: Reply } | { error: unknown } | undefined;
  #events: Notification<Event>[] = [];
  /** The events that are read next, newest first. */
  #next: Notification<Event>[] = [];
  #wakers: (() => void)[] = [];

  constructor(
    readonly terms: CallTerms,
    readonly cancel: () => void,
  ) {
    terms.signal?.addEventListener("abort", cancel);
  }

  addEvent(notification: Notification<Event>): void {
    const { event } = notification as Notification<unknown> as Notification<types.StreamEvent>;
    if (event.type === "started") this.started ??= event;
    if (this.terms.keepsEvents) this.#events.push(notification);
    this.#wake();
  }

  succeed(reply: Reply): void {
    this.#end({ reply });
  }

  fail(error: ColossusError): void {
    error.runId ??= this.started?.run_id;
    error.sessionId ??= this.started?.session_id;
    this.#end({ error: this.reasonFor(error) });
  }

  /** An abort gives its signal's reason, unless the error has more to say. */
  reasonFor(error: ColossusError): unknown {
    const isStop = error.kind === "cancelled" || error.kind === "interrupted";
    return isStop && this.terms.signal?.aborted ? this.terms.signal.reason : error;
  }

  /** Waits until `isReady` holds, or the call has ended. */
  async until(isReady: () => boolean = () => false): Promise<void> {
    while (!this.#outcome && !isReady()) {
      await new Promise<void>((wake) => this.#wakers.push(wake));
    }
  }

  /** Gives the next event, or nothing once the call has ended. */
  async nextEvent(): Promise<Notification<Event> | undefined> {
    await this.until(() => this.#next.length + this.#events.length > 0);
    if (this.#next.length === 0) this.#next = this.#events.splice(0).reverse();
    return this.#next.pop();
  }

  async reply(): Promise<Reply> {
    await this.until();
    if (this.#outcome && "reply" in this.#outcome) return this.#outcome.reply;
    throw this.#outcome?.error;
  }

  #end(outcome: { reply: Reply } | { error: unknown }): void {
    this.terms.signal?.removeEventListener("abort", this.cancel);
    this.#outcome = outcome;
    this.#wake();
  }

  #wake(): void {
    for (const wake of this.#wakers.splice(0)) wake();
  }
}
