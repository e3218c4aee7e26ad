// A Chat Completions server whose replies a test writes piece by piece.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

export class Model {
  /** The bodies of the requests so far. */
  requests = [];
  #turns = [];

  static async start(test) {
    const model = new Model();
    const server = createServer((request, response) => model.#serve(request, response));
    await once(server.listen(0, "127.0.0.1"), "listening");
    test.after(() => server.close().closeAllConnections());
    const url = `http://127.0.0.1:${server.address().port}/v1`;
    model.environment = { SERVICE_MODEL: "scripted", SERVICE_BASE_URL: url };
    return model;
  }

  /** Adds turns. Each is a function of a `Reply`, which ends when the function does. */
  play(...turns) {
    this.#turns.push(...turns);
  }

  async #serve(request, response) {
    if (request.method !== "POST") return response.writeHead(404).end();
    this.requests.push(await json(request));
    const reply = new Reply(response);
    await (this.#turns.shift() ?? (() => reply.refuse("the test has no turn left")))(reply);
    reply.finish();
  }
}

class Reply {
  #response;
  #hasCall = false;

  constructor(response) {
    this.#response = response;
  }

  reasoning(piece) {
    this.#send({ reasoning_content: piece });
  }

  text(piece) {
    this.#send({ content: piece });
  }

  /** Begins a call. Its id is always the same, as some servers' are. */
  call(tool, piece) {
    this.#hasCall = true;
    const call = { name: tool.replace(".", "_"), arguments: piece };
    this.#send({ tool_calls: [{ index: 0, id: "call_0", type: "function", function: call }] });
  }

  arguments(piece) {
    this.#send({ tool_calls: [{ index: 0, function: { arguments: piece } }] });
  }

  /** Answers with an error that no retry can mend. */
  refuse(message) {
    this.#response.writeHead(401, { "content-type": "application/json" });
    this.#response.end(JSON.stringify({ error: { message } }));
  }

  breakOff() {
    this.#response.destroy();
  }

  /** Says no more, until the service hangs up. */
  stall() {
    return once(this.#response, "close");
  }

  finish() {
    if (this.#response.writableEnded || this.#response.destroyed) return;
    this.#send({}, this.#hasCall ? "tool_calls" : "stop");
    this.#response.end("data: [DONE]\n\n");
  }

  #send(delta, finish_reason = null) {
    if (!this.#response.headersSent) {
      this.#response.writeHead(200, { "content-type": "text/event-stream" });
    }
    const chunk = { choices: [{ index: 0, delta, finish_reason }] };
    this.#response.write(`data: ${JSON.stringify(chunk)}\n\n`);
  }
}
