// The tools and hooks that a workspace or one run has in this process.

import { ColossusError } from "./errors.js";
import type * as inputs from "./generated/inputs.js";
import type { Hook } from "./hook.js";
import type { Tool } from "./tool.js";

/** Tools and hooks, as the sidecar names them in its requests. */
export class Code {
  readonly tools: Map<string, Tool>;
  readonly hooks: Map<string, Hook>;

  constructor(tools: readonly Tool[] = [], hooks: readonly Hook[] = []) {
    this.tools = byName("tool", tools);
    this.hooks = byName("hook", hooks);
  }

  declarations(): inputs.CallOptions {
    const tools = [...this.tools.values()].map((tool) => tool.declaration);
    const hooks = [...this.hooks.values()].map((hook) => hook.declaration);
    return { ...(tools.length > 0 && { tools }), ...(hooks.length > 0 && { hooks }) };
  }
}

/** What one run has of its own. */
export class RunCode extends Code {
  constructor(
    tools: readonly Tool[] | undefined,
    hooks: readonly Hook[] | undefined,
    readonly localContext: unknown,
  ) {
    super(tools, hooks);
  }

  options(callId: number): inputs.CallOptions {
    const hasContext = this.localContext !== undefined;
    return { ...this.declarations(), ...(hasContext && { local_context: callId }) };
  }
}

function byName<Item extends Tool | Hook>(kind: string, items: readonly Item[]): Map<string, Item> {
  if (!(Symbol.iterator in Object(items))) {
    throw new ColossusError("invalid_input", `the ${kind}s are no array`, "put them in one");
  }
  const named = new Map<string, Item>();
  for (const item of items) {
    if (!item?.declaration) {
      const remedy = kind === "tool" ? "make it with tool()" : "make it with a method of Hook";
      throw new ColossusError("invalid_input", `one of the ${kind}s is no ${kind}`, remedy);
    }
    const { name } = item.declaration;
    if (named.has(name)) {
      throw new ColossusError("invalid_input", `two ${kind}s are called ${name}`, "rename one");
    }
    named.set(name, item);
  }
  return named;
}
