// The handle of an open workspace.

import { Answerer } from "./answering.js";
import { sentAttachment } from "./attachment.js";
import { Client, type Warn } from "./calls.js";
import { Code, RunCode } from "./code.js";
import { Connection } from "./connection.js";
import { ColossusError, SidecarError } from "./errors.js";
import { Operations } from "./generated/operations.js";
import type * as types from "./generated/types.js";
import { VERSION } from "./generated/version.js";
import { Model } from "./model.js";
import { snakeFields } from "./names.js";
import type * as options from "./options.js";
import { Pages } from "./pages.js";
import { Run, type Finished } from "./run.js";
import { jsonSchemaOf } from "./schema.js";
import { ScriptedModel } from "./testing.js";

const warnOnConsole: Warn = (message, ...cause) => console.warn("colossus:", message, ...cause);

/**
 * An open workspace, for one caller. Each operation is a method of a group, such as
 * `colossus.sessions.list()`.
 */
export class Colossus extends Operations {
  private constructor(client: Client) {
    super(client);
  }

  /** Opens a folder for an agent to work in. */
  static async openWorkspace(path: string, options: options.OpenOptions): Promise<Colossus> {
    if (options?.app === undefined) {
      const remedy = 'give one such as { app: "com.example.support" }';
      throw new ColossusError("invalid_input", "the app has no id", remedy);
    }
    const { model: primary, models: others, ...rest } = options;
    const models: Record<string, object> = {};
    const scripts = new Map<string, ScriptedModel>();
    for (const [role, model] of Object.entries({ ...others, ...(primary && { primary }) })) {
      if (model instanceof ScriptedModel) scripts.set(role, model);
      else models[role] = Model.choiceOf(model);
    }
    const approvalMode = options.approvalMode ?? (options.onApproval ? "ask" : "deny");
    const request = { ...rest, models, approvalMode, scriptedRoles: [...scripts.keys()] };
    // In one word, so that a name which starts with a dash is not taken for a flag.
    return Colossus.start("initialize", [`--workspace=${path}`], request, scripts);
  }

  /**
   * Connects to the worker that publishes itself in `directory`, as an enrolled application. Take
   * `instanceId` and `certificateSha256` from the enrollment, and never from that directory.
   */
  static connect(directory: string, options: options.ConnectOptions): Promise<Colossus> {
    const request = { ...options, directory, answersApprovals: Boolean(options.onApproval) };
    return Colossus.start("connect", [], request, new Map());
  }

  private static async start(
    method: string,
    args: string[],
    options: options.SidecarOptions & Pick<options.OpenOptions, "hooks">,
    scripts: Map<string, ScriptedModel>,
  ): Promise<Colossus> {
    const { tools, hooks, onApproval, onQuestion, onGoalCheck, onWarning, ...fields } = options;
    const warn = onWarning ?? warnOnConsole;
    const code = new Code(tools, hooks);
    const answerer = new Answerer(code, { onApproval, onQuestion, onGoalCheck }, scripts, warn);
    const request = {
      ...snakeFields(fields),
      ...code.declarations(),
      version: VERSION,
      answers_questions: Boolean(onQuestion),
    };

    const connection = new Connection(args, answerer.answer.bind(answerer));
    try {
      const opened = await connection.start<types.Initialized>(method, request).reply();
      if (opened.version !== VERSION) {
        const message = `colossus-runtime is ${VERSION}, and its program is ${opened.version}`;
        const remedy = "use the same release for both, and check COLOSSUS_BIN";
        throw new SidecarError("config", message, remedy);
      }
      for (const warning of opened.warnings) warn(warning);
      return new Colossus(new Client(connection, opened.warnings, warn));
    } catch (error) {
      await connection.close();
      throw error;
    }
  }

  /** Makes a run, and throws unless it completes. */
  async run<Output = string>(
    prompt: string,
    options: options.RunOptions<Output> = {},
  ): Promise<Finished<Output>> {
    return this.#startRun(prompt, options, false).result();
  }

  /** Starts a run, and returns at once with the means to follow it. */
  stream<Output = string>(prompt: string, options: options.RunOptions<Output> = {}): Run<Output> {
    return this.#startRun(prompt, options, true);
  }

  /** Continues a run that waits, has failed or was interrupted. */
  resume<Output = string>(runId: string, options: options.ResumeOptions<Output> = {}): Run<Output> {
    return this.#follow("runs.resume", { id: runId }, options, true);
  }

  /** Returns a cheap handle for a user or a tenant, which sees only that caller's records. */
  forCaller(user: string, limits: options.CallerOptions = {}): Colossus {
    return new Colossus(this.client.forCaller({ ...limits, user }));
  }

  /** Answers a page that uses the Vercel AI SDK's `useChat`. */
  get aiSdk(): Pages {
    return new Pages(this.client, "ai-sdk");
  }

  /** Answers a page that speaks AG-UI. */
  get agUi(): Pages {
    return new Pages(this.client, "ag-ui");
  }

  /** What a person should know, such as that the sandbox is off or that an outcome is unknown. */
  get warnings(): readonly string[] {
    return this.client.warnings;
  }

  /**
   * Interrupts what is running so that it can be resumed, and ends the sidecar. A change that has
   * begun gets 30 seconds to end. On a handle from `forCaller`, this does nothing.
   */
  async close(): Promise<void> {
    if (this.client.callers.length > 0) return;
    await this.client.connection.start("shutdown", {}).until();
    await this.client.connection.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #startRun<Output>(
    prompt: string,
    { attachments, ...options }: options.RunOptions<Output>,
    keepsEvents: boolean,
  ): Run<Output> {
    const request = {
      prompt,
      attachments: attachments?.map(sentAttachment),
      output_schema: options.output && jsonSchemaOf(options.output, "the output"),
    };
    return this.#follow("runs.start", request, options, keepsEvents);
  }

  #follow<Output>(
    method: string,
    request: object,
    options: options.ResumeOptions<Output>,
    keepsEvents: boolean,
  ): Run<Output> {
    const { output, model, tools, hooks, localContext, signal, ...fields } = options;
    const params = { ...snakeFields(fields), ...request, model: model && Model.choiceOf(model) };
    const code = new RunCode(tools, hooks, localContext);
    const call = this.client.start<types.Run>(method, params, { signal, keepsEvents, code });
    return new Run(this.client, call, output);
  }
}
