// Answers a chat page's HTTP requests.

import type { Call } from "./call.js";
import type { Client } from "./calls.js";
import { SidecarError } from "./errors.js";
import type * as inputs from "./generated/inputs.js";
import type * as types from "./generated/types.js";
import { snakeFields } from "./names.js";
import type { Terms } from "./options.js";

export interface PostOptions extends Terms {
  /** The actions whose approvals this user may answer. An answer to any other is refused. */
  mayAnswer?: readonly string[] | undefined;
}

/**
 * Answers a chat page in one protocol. The id of its chat is that of a session.
 *
 * An error is a response too, with only what a browser may see. A run goes on when its page hangs
 * up.
 */
export class Pages {
  /** @internal */
  constructor(
    private readonly client: Client,
    private readonly protocol: inputs.PageProtocol,
  ) {}

  /** Starts a run with the page's message, or resumes one with its answers, and streams it. */
  async post(request: Request | string, options: PostOptions = {}): Promise<Response> {
    const { mayAnswer, ...terms } = options;
    const body = typeof request === "string" ? request : await request.text();
    return this.#respond("page.post", { body, may_answer: mayAnswer, run: snakeFields(terms) });
  }

  /** Streams the session's latest run, from its start or from the header `Last-Event-ID`. */
  reconnect(sessionId: string, lastEventId?: string | null): Promise<Response> {
    return this.#respond("page.reconnect", { session_id: sessionId, last_event_id: lastEventId });
  }

  /** Gives the session's messages as JSON, for a page that has just loaded. */
  messages(sessionId: string): Promise<Response> {
    return this.#respond("page.messages", { session_id: sessionId });
  }

  async #respond(method: string, request: object): Promise<Response> {
    const params = { ...request, protocol: this.protocol };
    const started: Call<unknown, { type: string }> = this.client.start(method, params, {
      keepsEvents: true,
    });
    const call = started as Call<unknown, types.ResponsePart>;
    const head = (await call.nextEvent())?.event;
    if (head?.type !== "head") {
      await call.reply();
      throw new SidecarError("unexpected_response", "the response has no head");
    }
    const brokeOff = call.reply().then(
      () => undefined,
      (error: unknown) => {
        this.client.warn("a page's request failed", error);
        return error instanceof SidecarError ? error : undefined;
      },
    );

    const body = new ReadableStream<Uint8Array>({
      async pull(controller) {
        const part = (await call.nextEvent())?.event;
        if (part?.type === "body") return controller.enqueue(new TextEncoder().encode(part.text));
        const error = await brokeOff;
        if (error) controller.error(error);
        else controller.close();
      },
      cancel: call.cancel,
    });
    return new Response(head.status === 204 ? null : body, head);
  }
}
