// Functions that check prompts, tool calls and answers.

import type { Context } from "./context.js";
import type * as inputs from "./generated/inputs.js";
import type * as types from "./generated/types.js";

/** Nothing allows it. `refuse` stops it with a reason, and `rewrite` puts a value in its place. */
export type Decision<Value> = void | { refuse: string } | { rewrite: Value };

type Check<Given extends unknown[], Value> = (
  ...given: [...Given, context: Context]
) => Decision<Value> | Promise<Decision<Value>>;

/** A function that decides on a prompt, a tool call or an answer. If it throws, it refuses. */
export class Hook {
  private constructor(
    readonly declaration: inputs.ClientHook,
    private readonly check: (...given: never[]) => unknown,
  ) {}

  /** Sees a prompt, an attached text or a steering message before it is stored. */
  static beforePrompt(name: string, check: Check<[text: string], string>): Hook {
    return new Hook({ name, point: "before_prompt" }, check);
  }

  /** Sees a call's arguments before any rule or approver does. */
  static beforeTool(name: string, check: Check<[use: types.ToolUse], unknown>): Hook {
    return new Hook({ name, point: "before_tool" }, check);
  }

  /** Sees a call's result before the model does. */
  static afterTool(
    name: string,
    check: Check<[use: types.ToolUse, result: types.ToolResult], string>,
  ): Hook {
    return new Hook({ name, point: "after_tool" }, check);
  }

  /** Sees what a model has said before anyone else does. */
  static onAnswer(name: string, check: Check<[text: string], string>): Hook {
    return new Hook({ name, point: "on_answer" }, check);
  }

  /** Returns the same hook, for only these tools. */
  onlyFor(...tools: string[]): Hook {
    return new Hook({ ...this.declaration, only_for: tools }, this.check);
  }

  /** @internal */
  async call(request: types.HookCallRequest, context: Context): Promise<inputs.HookAnswer> {
    const given: unknown[] = ["text" in request ? request.text : request.tool_use];
    if ("result" in request) given.push(request.result);
    const decision = await this.check(...([...given, context] as never[]));
    if (decision === undefined) return { decision: "allow" };
    if (decision && typeof decision === "object") {
      if ("refuse" in decision && typeof decision.refuse === "string") {
        return { decision: "refuse", reason: decision.refuse };
      }
      if ("rewrite" in decision) return { decision: "rewrite", value: decision.rewrite };
    }
    throw new TypeError("a hook must return nothing, { refuse } or { rewrite }");
  }
}
