// What a running tool or hook is given.

import { sentAttachment, type Attachment } from "./attachment.js";
import type { Connection, Request } from "./connection.js";
import type * as inputs from "./generated/inputs.js";
import type * as types from "./generated/types.js";
import { snakeFields, type CamelFields } from "./names.js";

/** What a running tool or hook knows, and its way to act under the run's own rules. */
export class Context {
  /** On whose behalf it runs, such as `app:com.example.support/user:alice`. */
  readonly caller: string;
  /** The name that `forCaller` was given. Within a tenant, that is the innermost one. */
  readonly user: string | undefined;
  /** The run, unless the tool was called directly. */
  readonly runId: string | null;
  readonly sessionId: string | null;
  /** Names this call to a service that drops repeats. It stays the same after a crash. */
  readonly idempotencyKey: string;
  /** The run's `context`, as JSON has it. */
  readonly context: unknown;
  /** The run's `localContext`, which is the very object that it was given. */
  readonly localContext: unknown;
  /** Aborts when the run is cancelled. A change then has 30 seconds, or its outcome is unknown. */
  readonly signal: AbortSignal;
  /** @internal */
  readonly attachments: inputs.SentAttachment[] = [];
  readonly #connection: Connection;
  readonly #options: inputs.CallOptions;
  readonly #keepTask: (task: () => unknown) => number;

  /** @internal */
  constructor(connection: Connection, request: Request, keepTask: (task: () => unknown) => number) {
    const details = request.params as types.ToolCallRequest;
    this.caller = details.caller;
    const escapedUser = /\/user:([^/]*)$/.exec(details.caller)?.[1];
    this.user = escapedUser?.replaceAll("%2F", "/").replaceAll("%25", "%");
    this.runId = details.run_id;
    this.sessionId = details.session_id;
    this.idempotencyKey = details.idempotency_key;
    this.context = details.context;
    this.localContext = connection.calls.get(details.local_context ?? 0)?.terms.code?.localContext;
    this.signal = request.signal;
    this.#connection = connection;
    this.#options = { within: request.id };
    this.#keepTask = keepTask;
  }

  /** Shows a line to whoever follows the run. It is not stored, and the model does not see it. */
  progress(text: string): void {
    this.#connection.notify("cx.progress", { text, $options: this.#options });
  }

  /** Adds a file to the result that the model gets, if the tool succeeds. */
  attach(attachment: Attachment): void {
    this.attachments.push(sentAttachment(attachment));
  }

  /** Has a function called when the run stops, however that is. */
  onRunEnd(task: () => unknown): void {
    const params = { task: this.#keepTask(task), $options: this.#options };
    this.#connection.notify("cx.on-run-end", params);
  }

  /** Reads a whole text file of up to 4 MiB, as the action `filesystem.read`. */
  readFile(path: string): Promise<string> {
    return this.#call("cx.read-file", { path });
  }

  /** Writes a file atomically, as the action `filesystem.write`. */
  async writeFile(path: string, content: string): Promise<void> {
    await this.#call("cx.write-file", { path, content });
  }

  /** Runs a shell line, or a program with its arguments, in the sandbox as `shell.run`. */
  run(
    command: string | readonly string[],
    options: CamelFields<Omit<inputs.Command, "command" | "argv">> = {},
  ): Promise<types.CommandOutput> {
    const field = typeof command === "string" ? "command" : "argv";
    return this.#call("cx.run", { ...snakeFields(options), [field]: command });
  }

  /** Makes a request to a granted destination, as the action `network.http`. */
  http(url: string, options: Omit<inputs.HttpRequest, "url"> = {}): Promise<types.HttpResponse> {
    return this.#call("cx.http", { ...options, url });
  }

  #call<Reply>(method: string, params: object): Promise<Reply> {
    return this.#connection.start<Reply>(method, { ...params, $options: this.#options }).reply();
  }
}
