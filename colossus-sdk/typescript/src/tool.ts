// Functions that a model can call.

import type { Context } from "./context.js";
import { ColossusError, OutcomeUnknownError } from "./errors.js";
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
  const { name, description, input, read, actionClass, idempotent, run, ...others } = options;
  // Another library's option, such as `needsApproval`, must not seem to be in force.
  const [unknown] = Object.keys(others);
  if (unknown || typeof run !== "function") {
    const fault = unknown ? `the unknown option \`${unknown}\`` : "no function `run`";
    const remedy = "a tool has name, description, input, read, actionClass, idempotent and run";
    throw new ColossusError("invalid_input", `${name} has ${fault}`, remedy);
  }
  if (read && actionClass) {
    const message = `${name} has both \`read\` and \`actionClass\``;
    throw new ColossusError("invalid_input", message, "give one of them");
  }
  const isRead = read || actionClass === "read";
  return {
    declaration: {
      name,
      description,
      idempotent,
      class: actionClass ?? (read ? "read" : "mutation"),
      input_schema: input
        ? jsonSchemaOf(input, `the input of ${name}`)
        : { type: "object", properties: {} },
    },
    async call(given, context) {
      const fault = "the arguments are wrong";
      const parsed = input ? await parse(input, given, "invalid_input", fault) : (given as Input);
      try {
        return await run(parsed, context);
      } catch (cause) {
        // A request that is aborted may have been carried out.
        const isAbort = cause instanceof Error && cause.name === "AbortError";
        if (isRead || !isAbort) throw cause;
        throw new OutcomeUnknownError(`${name} was aborted part-way`, undefined, { cause });
      }
    },
  };
}
