// Functions that a model can call.

import type { Context } from "./context.js";
import { ColossusError } from "./errors.js";
import type * as inputs from "./generated/inputs.js";
import { jsonSchemaOf, parse, type Schema } from "./schema.js";

export interface ToolOptions<Input> {
  name: string;
  /** When and how to use it, for the model. */
  description: string;
  /** The schema of its arguments, which is that of an object. Without it, it takes none. */
  input?: Schema<Input>;
  /** It changes nothing. It then needs no approval, and may be called again after a crash. */
  read?: boolean;
  /** What else it can do, such as `network`. The default is `mutation`. */
  actionClass?: inputs.ActionClass;
  /** A second call with the same `idempotencyKey` does no harm. */
  idempotent?: boolean;
  /** The model gets a string as it is, and any other value as JSON. If it throws, it is told. */
  run: (input: Input, context: Context) => unknown;
}

/** A function that a model can call. */
export interface Tool {
  readonly declaration: inputs.ClientTool;
  /** Checks the arguments, and calls the function. */
  readonly call: (input: unknown, context: Context) => Promise<unknown>;
}

/** Makes a tool. Colossus applies the rules, and records the call, before `run` is called. */
export function tool<Input = Record<string, never>>(options: ToolOptions<Input>): Tool {
  const { name, description, input, read, actionClass, idempotent, run } = options;
  if (read && actionClass) {
    const message = `${name} has both \`read\` and \`actionClass\``;
    throw new ColossusError("invalid_input", message, "give one of them");
  }
  return {
    declaration: {
      name,
      description,
      idempotent,
      class: actionClass ?? (read ? "read" : "mutation"),
      input_schema: input ? jsonSchemaOf(input) : { type: "object", properties: {} },
    },
    async call(given, context) {
      if (!input) return run(given as Input, context);
      return run(await parse(input, given, "invalid_input", "the arguments are wrong"), context);
    },
  };
}
