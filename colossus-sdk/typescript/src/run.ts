// A run that is under way, and one that has completed.

import type { Call } from "./call.js";
import { Stream, type Client } from "./calls.js";
import { ColossusError, errorFrom } from "./errors.js";
import type * as types from "./generated/types.js";
import { parse, type Schema } from "./schema.js";

/** A run that has completed. */
export interface Finished<Output = string> {
  /** The model's answer. */
  text: string;
  /** The answer as the type that was asked for. */
  output: Output;
  runId: string;
  sessionId: string;
  usage: types.Usage;
  /** All that is known of the run, such as its citations and how many calls were denied. */
  run: types.Run;
}

/** A run that is under way. Awaiting it, or iterating over it, throws unless it completes. */
export class Run<Output = string> extends Stream<Finished<Output>> {
  readonly #client: Client;

  /** @internal */
  constructor(client: Client, call: Call<types.Run>, schema: Schema<Output> | undefined) {
    super(call as Call, () => finished(call, schema));
    this.#client = client;
  }

  /** Only the pieces of the model's text. Cancelling the stream cancels the run. */
  text(): ReadableStream<string> {
    const events = this[Symbol.asyncIterator]();
    return new ReadableStream({
      pull: async (controller) => {
        for (;;) {
          const { done, value: event } = await events.next();
          if (done) return controller.close();
          if (event.type === "text") return controller.enqueue(event.text);
        }
      },
      cancel: () => this[Symbol.asyncDispose](),
    });
  }

  /** Waits until it has been accepted, and gives its ids. */
  async started(): Promise<{ runId: string; sessionId: string }> {
    await this.call.until(() => this.call.started !== undefined);
    const ids = this.call.started ?? ((await this.call.reply()) as types.Run);
    return { runId: ids.run_id, sessionId: ids.session_id };
  }

  /** Gives its model a message at the next turn. Gives false if the run has ended first. */
  async steer(message: string): Promise<boolean> {
    const { runId } = await this.started();
    try {
      await this.#client.call("runs.steer", { id: runId, message });
      return true;
    } catch (error) {
      const isInvalid = error instanceof ColossusError && error.kind === "invalid_input";
      if (isInvalid && message.trim()) return false;
      throw error;
    }
  }
}

async function finished<Output>(
  call: Call<types.Run>,
  schema: Schema<Output> | undefined,
): Promise<Finished<Output>> {
  const run = await call.reply();
  const ids = { runId: run.id, sessionId: run.session_id };
  try {
    if (run.error) throw errorFrom(run.error);
    if (run.status !== "completed") {
      throw new ColossusError("waiting", `the run is ${run.status}`, "watch or resume it");
    }
    const output = schema ? await typedAnswer(run.output, schema) : (run.output as Output);
    return { text: run.output, output, ...ids, usage: run.usage, run };
  } catch (error) {
    throw error instanceof ColossusError
      ? call.reasonFor(Object.assign(error, ids, { run }))
      : error;
  }
}

function typedAnswer<Output>(text: string, schema: Schema<Output>): Promise<Output> {
  const fault = "the answer is not of the type";
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (cause) {
    throw new ColossusError("invalid_output", `${fault}: it is no JSON`, undefined, { cause });
  }
  return parse(schema, value, "invalid_output", fault);
}
