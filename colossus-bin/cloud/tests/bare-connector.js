// A connector that is made from the proto file alone, and sends whatever a test tells it to.

import { execFileSync } from "node:child_process";
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import { until } from "./support.js";

const PROTO = resolve(
  import.meta.dirname,
  "../../../colossus-sdk/proto/colossus/cloud/v1/connector.proto",
);
const { ConnectorService, EnrollmentService } = grpc.loadPackageDefinition(
  loadSync(PROTO, { keepCase: true, longs: Number, defaults: true }),
).colossus.cloud.v1;

/** Returns a new key, and a request for its certificate. */
export function newKey(cloud) {
  const key = generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({
    type: "pkcs8",
    format: "pem",
  });
  writeFileSync(cloud.path("key.pem"), key);
  const request = execFileSync("openssl", [
    "req",
    "-new",
    "-subj",
    "/CN=any",
    "-key",
    cloud.path("key.pem"),
  ]);
  return { key, request: String(request) };
}

export class BareConnector {
  received = [];

  constructor(cloud, { key, request } = newKey(cloud)) {
    Object.assign(this, { cloud, key, request });
  }

  /** Returns one that has enrolled, and has a link. */
  static async online(cloud, key) {
    const connector = new BareConnector(cloud, key);
    await connector.enroll(await cloud.invite());
    return connector.link();
  }

  dial(replica = this.cloud.replicas[0], Service = ConnectorService) {
    const { server_certificate } = JSON.parse(readFileSync(this.cloud.path("keys/keys.json")));
    const own = this.certificate ? [this.key, this.certificate] : [];
    const tls = grpc.credentials.createSsl(
      ...[server_certificate, ...own].map((pem) => Buffer.from(pem)),
    );
    return new Service(`127.0.0.1:${replica.connectorPort}`, tls, {
      "grpc.ssl_target_name_override": "colossus-cloud",
      "grpc.use_local_subchannel_pool": 1,
      "grpc.enable_http_proxy": 0,
    });
  }

  call(method, request) {
    const client = this.dial(undefined, method === "enroll" ? EnrollmentService : ConnectorService);
    return promisify(client[method].bind(client))(request).finally(() => client.close());
  }

  async enroll(
    invitation,
    scopes = ["runs:read", "runs:execute", "runs:control", "approvals:respond", "prompts:respond"],
  ) {
    const secret = invitation.split("/").at(-1);
    const enrolled = await this.call("enroll", {
      secret,
      request: this.request,
      name: "bare",
      host: "lab",
      scopes,
    });
    Object.assign(this, { agent_id: enrolled.agent_id, certificate: enrolled.certificate.pem });
    return enrolled;
  }

  /** Opens a link. Once that has ended, `ending` says why. */
  async link(replica, command_ids = []) {
    const client = this.dial(replica);
    const stream = (this.stream = client.link());
    const received = (this.received = []);
    const heartbeats = setInterval(() => stream.write({ heartbeat: {} }), 5000).unref();
    this.ending = undefined;
    stream.on("data", (message) => received.push(message));
    stream.on("error", ({ details }) => {
      if (this.stream === stream) this.ending = details;
      clearInterval(heartbeats);
      client.close();
    });
    stream.write({ hello: { command_ids } });
    await until(() => received.length > 0 || this.ending);
    return this;
  }

  send = (message) => this.stream.write(message);

  /** Takes the first message of a kind, such as `command`. */
  async next(kind) {
    await until(() => this.received.some((message) => message[kind]));
    return this.received.splice(
      this.received.findIndex((message) => message[kind]),
      1,
    )[0][kind];
  }

  accept({ id }) {
    this.send({
      receipt: {
        command_id: id,
        reply: JSON.stringify({ run_id: randomUUID(), session_id: randomUUID() }),
      },
    });
  }

  /** Has the administrator start a task, and accepts it. */
  async runningTask(prompt = "Go") {
    const queued = await this.cloud.ada.command("runs.start", { agent_id: this.agent_id, prompt });
    this.accept(await this.next("command"));
    await this.next("follow");
    return queued;
  }

  event({ task_id }, number, text = `${number}`) {
    this.send({
      event: {
        task_id,
        number,
        cursor: `at ${number}`,
        event: JSON.stringify({ type: "text", text }),
      },
    });
  }

  state = ({ task_id }, status, fields) => this.send({ state: { task_id, status, ...fields } });
}
