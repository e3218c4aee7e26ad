// A model that plays a script, for an app's own tests. Everything else is real.

import { ColossusError } from "./errors.js";
import type * as inputs from "./generated/inputs.js";
import type * as types from "./generated/types.js";

type Answer = (
  request: types.ScriptedRequest,
) => inputs.ScriptedTurn | Promise<inputs.ScriptedTurn>;

/** Plays its turns in order. After them it answers by a function, or fails if it has none. */
export class ScriptedModel {
  /** What it has been sent so far. */
  readonly requests: types.ScriptedRequest[] = [];
  readonly #turns: Answer[] = [];
  #answer: Answer = () => {
    const message = "the scripted model has no turn left";
    throw new ColossusError("provider", message, "add one to its script");
  };

  /** Adds a turn that answers. */
  say(text: string): this {
    return this.reply({ text });
  }

  /** Adds a turn that calls one tool. */
  call(tool: string, input: unknown = {}): this {
    return this.reply({ calls: [{ tool, arguments: input }] });
  }

  /** Adds any turn, such as a slow one, or one with several calls. */
  reply(turn: inputs.ScriptedTurn): this {
    this.#turns.push(() => turn);
    return this;
  }

  /** Adds a turn that fails, as a provider might. */
  fail(message: string, kind: types.ErrorKind = "provider"): this {
    this.#turns.push(() => Promise.reject(new ColossusError(kind, message)));
    return this;
  }

  /** Has a function give every turn that the script does not. Runs that go on at once need this. */
  answer(answer: Answer): this {
    this.#answer = answer;
    return this;
  }

  /** @internal */
  nextTurn(request: types.ScriptedRequest): ReturnType<Answer> {
    this.requests.push(request);
    return (this.#turns.shift() ?? this.#answer)(request);
  }
}
