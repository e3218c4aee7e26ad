// Answers the sidecar's requests with the app's functions.

import type { Warn } from "./calls.js";
import type { Code } from "./code.js";
import { encode, type Connection, type Request } from "./connection.js";
import { Context } from "./context.js";
import type * as inputs from "./generated/inputs.js";
import type * as types from "./generated/types.js";
import type { Callbacks } from "./options.js";
import type { ScriptedModel } from "./testing.js";
import type { Tool } from "./tool.js";

const ANSWERS: readonly inputs.Answer[] = [
  "approve",
  "approve_for_session",
  "approve_always",
  "deny",
];

export class Answerer {
  readonly #runEndTasks = new Map<number, () => unknown>();
  #lastTask = 0;

  constructor(
    private readonly code: Code,
    private readonly callbacks: Callbacks,
    private readonly scripts: ReadonlyMap<string, ScriptedModel>,
    private readonly warn: Warn,
  ) {}

  /** Gives the answer to a request, or throws what the app's function threw. */
  async answer(connection: Connection, request: Request): Promise<unknown> {
    try {
      return await this.#work(connection, request);
    } catch (error) {
      if (!request.signal.aborted && request.method !== "model.turn") {
        const { name = "the callback" } = request.params as { name?: string };
        this.warn(`${name} failed in ${request.method}`, error);
      }
      if (request.method === "approval.ask") return { answer: "deny" };
      throw error;
    }
  }

  async #work(connection: Connection, request: Request): Promise<unknown> {
    const { $call = 0, ...params } = request.params;
    const own = connection.calls.get($call)?.terms.code;
    const options = { signal: request.signal };
    const newContext = (): Context => new Context(connection, request, (task) => this.#keep(task));

    switch (request.method) {
      case "tool.call": {
        const { name, arguments: input } = params as types.ToolCallRequest;
        const tool = found(own?.tools.get(name) ?? this.code.tools.get(name), name);
        const context = newContext();
        const output = (await tool.call(input, context)) ?? null;
        return this.#sendable(tool, { output, attachments: context.attachments });
      }
      case "hook.call": {
        const { name } = params as types.HookCallRequest;
        const hook = found(own?.hooks.get(name) ?? this.code.hooks.get(name), name);
        return hook.call(params as types.HookCallRequest, newContext());
      }
      case "approval.ask": {
        const ask = found(this.callbacks.onApproval, "onApproval");
        return { answer: approvalAnswer(await ask(params as types.Approval, options)) };
      }
      case "question.ask": {
        const ask = found(this.callbacks.onQuestion, "onQuestion");
        return { answer: await ask((params as types.Question).question, options) };
      }
      case "goal.check":
        return found(this.callbacks.onGoalCheck, "onGoalCheck")(params as types.GoalInfo, options);
      case "model.turn": {
        const seen = params as types.ScriptedRequest;
        return found(this.scripts.get(seen.role), seen.role).nextTurn(seen);
      }
      case "run.end": {
        const number = (params as types.RunEndTask).task;
        const task = found(this.#runEndTasks.get(number), "such task");
        this.#runEndTasks.delete(number);
        await task();
        return null;
      }
      default:
        throw new Error(`the app cannot answer ${request.method}`);
    }
  }

  /** Returns a tool's result or, if that cannot be sent, what is to be said in its place. */
  #sendable(tool: Tool, result: inputs.ToolOutput): inputs.ToolOutput {
    try {
      encode({ result });
      return result;
    } catch (cause) {
      const lost = `${tool.declaration.name} did its work, but its result is lost: ${String(cause)}`;
      if (tool.declaration.class === "read") throw new Error(lost, { cause });
      // A model would repeat a change that seems to have failed.
      this.warn(lost);
      return { output: lost };
    }
  }

  #keep(task: () => unknown): number {
    this.#runEndTasks.set(++this.#lastTask, task);
    return this.#lastTask;
  }
}

function found<Item>(item: Item | undefined, name: string): Item {
  if (item === undefined) throw new Error(`the app has no ${name}`);
  return item;
}

function approvalAnswer(answer: boolean | inputs.Answer): inputs.Answer {
  if (typeof answer === "boolean") return answer ? "approve" : "deny";
  if (ANSWERS.includes(answer)) return answer;
  throw new TypeError(`onApproval must return a boolean, or one of ${ANSWERS.join(", ")}`);
}
