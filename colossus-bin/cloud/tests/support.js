// Starts a whole cloud: PostgreSQL, an OIDC provider, replicas behind a balancer, and machines with
// real connectors. Only the model is scripted.

import assert from "node:assert/strict";
import { execFile, execFileSync, spawn } from "node:child_process";
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import {
  chmodSync,
  chownSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { createServer as createHttpServer } from "node:http";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import Provider from "oidc-provider";
import pg from "pg";
import { startModel, until } from "../../ui/testing.js";

export { say, until, use } from "../../ui/testing.js";

const HERE = import.meta.dirname;
export const SERVER = process.env.COLOSSUS_CLOUD ?? resolve(HERE, "../target/debug/colossus-cloud");
export const PROGRAM = process.env.COLOSSUS_BIN ?? resolve(HERE, "../../../target/debug/colossus");
const POSTGRES = `/usr/lib/postgresql/${readdirSync("/usr/lib/postgresql").sort().at(-1)}/bin`;

/** A child process, with all that it has printed. */
export class Process {
  stdout = "";
  stderr = "";

  constructor(program, args, options, input = "") {
    this.child = spawn(program, args, options);
    this.child.stdout.on("data", (piece) => (this.stdout += piece));
    this.child.stderr.on("data", (piece) => (this.stderr += piece));
    this.child.stdin.on("error", () => {});
    if (input !== null) this.child.stdin.end(input);
    this.exit = once(this.child, "close").then(([code]) => ((this.hasEnded = true), code));
  }

  async says(pattern) {
    await until(() => pattern.test(this.stderr) || this.hasEnded);
    assert.match(this.stderr, pattern);
    return this.stderr.match(pattern);
  }

  kill(signal = "SIGKILL") {
    this.child.kill(signal);
    return this.exit;
  }
}

class Postgres {
  constructor(folder) {
    this.folder = folder;
    // It refuses to run as root.
    const id = (flag) => Number(execFileSync("id", [flag, "postgres"]));
    this.user = process.getuid() === 0 ? { uid: id("-u"), gid: id("-g") } : {};
    mkdirSync(folder);
    chownSync(folder, this.user.uid ?? -1, this.user.gid ?? -1);
  }

  url = (database = "postgres") => `host=${this.folder} user=postgres dbname=${database}`;
  run = (program, ...args) =>
    promisify(execFile)(join(POSTGRES, program), args, { ...this.user, cwd: this.folder });
  create = () => this.run("initdb", "--no-sync", "-Upostgres", "-EUTF8", "--locale=C", "data");
  start = (tcp = "-h ''") =>
    this.run("pg_ctl", "-Ddata", "-llog", "-o", `${tcp} -k ${this.folder}`, "start");
  stop = () => this.run("pg_ctl", "-Ddata", "-mimmediate", "stop");

  async query(text, values) {
    const client = new pg.Client({
      host: this.folder,
      user: "postgres",
      options: "-c search_path=colossus_cloud",
    });
    await client.connect();
    return client
      .query(text, values)
      .then(({ rows }) => rows)
      .finally(() => client.end());
  }
}

/** Passes TCP on to the ports that `targets` gives: each in turn or, with `prefersFirst`, the first. */
class Balancer {
  pairs = new Set();
  #turn = 0;

  async listen(targets, prefersFirst) {
    this.server = createServer({ noDelay: true }, (near) => {
      const ports = targets();
      const port = ports[prefersFirst ? 0 : this.#turn++ % ports.length];
      if (!port) return near.destroy();
      const pair = { near, far: connect({ port, host: "127.0.0.1", noDelay: true }) };
      this.pairs.add(pair);
      for (const [from, to] of [
        [near, pair.far],
        [pair.far, near],
      ]) {
        from.on("error", () => {}).pipe(to, { end: false });
        from.on("close", () => pair.isSilent || (to.destroySoon(), this.pairs.delete(pair)));
      }
    });
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    this.port = this.server.address().port;
    return this;
  }

  /** Loses what the clients of the open connections send. */
  dropUploads() {
    for (const { near, far } of this.pairs) near.unpipe(far).resume();
  }

  /** Loses all that the open connections carry, and their closing too. */
  silence() {
    this.dropUploads();
    for (const pair of this.pairs) {
      pair.isSilent = true;
      pair.far.unpipe(pair.near).resume();
    }
  }

  cut() {
    for (const { near, far } of this.pairs) [near, far].forEach((socket) => socket.destroy());
    this.pairs.clear();
  }
}

export class Cloud {
  replicas = [];
  processes = [];
  flags = [];

  /** Returns a cloud with only its database. */
  static async empty(t) {
    const cloud = Object.assign(new Cloud(), { t, top: mkdtempSync(join(tmpdir(), "cloud-")) });
    chmodSync(cloud.top, 0o755);
    cloud.postgres = new Postgres(cloud.path("postgres"));
    t.after(() => cloud.close());
    await cloud.postgres.create();
    await cloud.postgres.start();
    return cloud;
  }

  /** Returns a cloud whose administrator `ada` has every role in its project. */
  static async start(t, { replicas = 1, flags = [] } = {}) {
    const cloud = await Cloud.empty(t);
    const live = (field) => () =>
      cloud.replicas.filter((one) => !one.hasEnded && !one.isPaused).map((one) => one[field]);
    cloud.browsers = await new Balancer().listen(live("port"));
    cloud.connectors = await new Balancer().listen(live("connectorPort"), true);
    cloud.origin = `http://127.0.0.1:${cloud.browsers.port}`;
    await cloud.startProvider();
    cloud.flags = [
      ...["--listen=127.0.0.1:0", "--connector-listen=127.0.0.1:0", `--keys=${cloud.path("keys")}`],
      ...[`--public-url=${cloud.origin}`, `--connector-address=127.0.0.1:${cloud.connectors.port}`],
      ...[`--oidc-issuer=${cloud.issuer}`, "--oidc-client-id=cloud", "--administrator=ada"],
      ...(flags.length > 0 ? flags : ["--requests-per-minute=1000000"]),
    ];
    await Promise.all(Array.from({ length: replicas }, () => cloud.addReplica()));
    cloud.ada = await cloud.signIn("ada");
    cloud.project = (await cloud.ada.get("/api/projects"))[0].id;
    await cloud.setRoles("ada", ["administrator", "approver"]);
    return cloud;
  }

  path = (name) => join(this.top, name);
  sql = (text, values) => this.postgres.query(text, values);
  setRoles = (subject, roles) => this.ada.change("PUT", "members", { subject, roles });

  spawn(...args) {
    return this.processes[this.processes.push(new Process(...args)) - 1];
  }

  serve(flags = this.flags, url = this.postgres.url()) {
    const env = {
      DATABASE_URL: url,
      OIDC_CLIENT_SECRET: "secret",
      HOME: this.top,
    };
    return this.spawn(SERVER, ["serve", ...flags], { env });
  }

  async addReplica(flags, url) {
    const replica = this.serve(flags, url);
    const [, port, connectorPort] = await replica.says(
      /served at .*:(\d+), and connectors at .*:(\d+)/,
    );
    const fetchOwn = (path, options) => fetch(`http://127.0.0.1:${port}${path}`, options);
    const metric = async (name) =>
      Number(
        (await (await fetchOwn("/metrics")).text()).match(`\ncolossus_cloud_${name} (\\d+)`)[1],
      );
    this.replicas.push(Object.assign(replica, { port, connectorPort, fetch: fetchOwn, metric }));
    return replica;
  }

  async startProvider() {
    this.provider = createHttpServer((request, response) =>
      this.answerOidc ? this.answerOidc(request, response) : response.destroy(),
    );
    await once(this.provider.listen(0, "127.0.0.1"), "listening");
    this.issuer = `http://127.0.0.1:${this.provider.address().port}`;
    this.changeProviderKey();
  }

  changeProviderKey() {
    const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({
      format: "jwk",
    });
    const redirect_uris = [`${this.origin}/sign-in/callback`];
    this.answerOidc = new Provider(this.issuer, {
      clients: [{ client_id: "cloud", client_secret: "secret", redirect_uris }],
      jwks: { keys: [{ ...key, kid: randomUUID() }] },
      cookies: { keys: ["secret"] },
      pkce: { required: () => true },
      ttl: { Interaction: 600, Session: 600, Grant: 600, AccessToken: 600, IdToken: 600 },
      claims: { openid: ["sub"], profile: ["name"] },
      findAccount: (_, sub) => ({
        accountId: sub,
        claims: () => ({ sub, name: sub === "eve" ? "Eve" : undefined }),
      }),
    }).callback();
  }

  async signIn(subject) {
    const user = new User(this);
    assert.equal((await user.visit(await user.untilCallback(subject))).status, 303);
    return user;
  }

  async member(subject, roles) {
    await this.setRoles(subject, roles);
    return this.signIn(subject);
  }

  async invite() {
    const { id } = await this.ada.change("POST", "invitations");
    return (await this.ada.get(`invitations/${id}`)).text;
  }

  /** Returns a machine whose model plays `turns`. It has not enrolled. */
  async newMachine(turns = [], name = `shop${this.processes.length}`) {
    return new Machine(this, name, await startModel(this.t, turns));
  }

  /** Returns a machine whose connector is online. */
  async machine(turns, ...flags) {
    const machine = await this.newMachine(turns);
    await machine.enroll(await this.invite(), ...flags);
    return machine;
  }

  async close() {
    await Promise.all(this.processes.map((one) => one.kill()));
    for (const balancer of [this.browsers, this.connectors]) {
      balancer?.server.close();
      balancer?.cut();
    }
    this.provider?.close().closeAllConnections();
    await this.postgres.stop().catch(() => {});
    rmSync(this.top, { recursive: true, force: true, maxRetries: 10 });
    for (const { stderr } of this.processes) {
      if (process.env.SHOW_LOGS) console.log(stderr);
      assert.doesNotMatch(stderr, /panicked/);
    }
  }
}

/** A browser without a window. A path that does not start with a slash is in the cloud's project. */
export class User {
  cookies = new Map();

  constructor(cloud) {
    this.cloud = cloud;
  }

  get cookie() {
    return [...this.cookies].map((pair) => pair.join("=")).join("; ");
  }

  async visit(path, options = {}) {
    const url = new URL(path, `${this.cloud.origin}/api/projects/${this.cloud.project}/`);
    // Without a kept connection, no request can go to a replica that a test has killed.
    const headers = { cookie: this.cookie, connection: "close", ...options.headers };
    const response = await fetch(url, { ...options, headers, redirect: "manual" });
    for (const line of response.headers.getSetCookie())
      this.cookies.set(...line.split(";")[0].split("="));
    return response;
  }

  /** Fills in the provider's forms, and returns the address to which it sends the browser back. */
  async untilCallback(login, rewrite = (url) => url) {
    let url = `${this.cloud.origin}/sign-in`;
    while (!url.includes("/sign-in/callback?")) {
      let response = await this.visit(url);
      if (response.status === 200) {
        const [, prompt] = (await response.text()).match(/name="prompt" value="(\w+)"/);
        response = await this.visit(url, {
          method: "POST",
          body: new URLSearchParams({ prompt, login, password: "any" }),
        });
      }
      assert.ok(response.headers.has("location"), await response.text());
      url = rewrite(new URL(response.headers.get("location"), url).href);
    }
    return url;
  }

  /** Returns the status with the reply or, for a refusal, with its kind and message. */
  async send(method, path, fields, headers = {}) {
    const response = await this.visit(path, {
      method,
      body: method === "GET" ? undefined : JSON.stringify(fields),
      headers: { origin: this.cloud.origin, "idempotency-key": randomUUID(), ...headers },
    });
    const isStream = response.headers.get("content-type") === "text/event-stream";
    const reply = isStream ? await response.body.cancel() : await response.json();
    return { status: response.status, reply, ...reply?.error };
  }

  async change(method, path, fields) {
    const { status, reply, message } = await this.send(method, path, fields);
    assert.ok(status < 300, message);
    return reply;
  }

  get = (path) => this.change("GET", path);
  ask = (operation, fields) => this.send("POST", "commands", { operation, ...fields });
  command = (operation, fields) => this.change("POST", "commands", { operation, ...fields });

  /** Waits until a record that `path` reads passes a test, and returns it. */
  async when(path, isReady) {
    let latest;
    await until(
      async () => (latest = await this.send("GET", path)).status === 200 && isReady(latest.reply),
    ).catch(() => assert.fail(`${path} never passed ${isReady}: ${JSON.stringify(latest.reply)}`));
    return latest.reply;
  }

  task = ({ task_id }, status) => this.when(`tasks/${task_id}`, (task) => task.status === status);
  receipt = ({ id }) => this.when(`commands/${id}`, ({ state }) => state !== "queued");

  /** Waits for a task's approval, and returns the fields of a yes to it. */
  async approvalOf({ task_id }) {
    const [{ id, request_hash }] = (
      await this.when(`tasks/${task_id}`, (task) => task.approvals.length > 0)
    ).approvals;
    return { task_id, approval_id: id, request_hash, answer: "approve" };
  }

  /** Yields the events of a stream, each with its `event`, `id` and parsed `data`. */
  async *stream(path, headers) {
    const response = await this.visit(path, { headers });
    assert.equal(response.status, 200);
    let rest = "";
    for await (const piece of response.body.pipeThrough(new TextDecoderStream())) {
      const blocks = (rest + piece).split("\n\n");
      rest = blocks.pop();
      for (const block of blocks.filter((block) => !block.startsWith(":"))) {
        const fields = Object.fromEntries(block.split("\n").map((line) => line.split(/: (.*)/s)));
        yield { ...fields, data: JSON.parse(fields.data) };
      }
    }
  }

  /** Returns all the stored events of a task, once it has ended. */
  async events({ task_id }) {
    const all = await Array.fromAsync(this.stream(`tasks/${task_id}/events`));
    assert.equal(all.at(-1).event, "end");
    return all.filter(({ event }) => event === "stored").map(({ data }) => data);
  }
}

/** A home and a workspace, in which an edit needs an approval. */
class Machine {
  constructor(cloud, name, model) {
    Object.assign(this, {
      cloud,
      model,
      folder: cloud.path(name),
      home: cloud.path(`${name}-home`),
    });
    mkdirSync(this.folder);
    mkdirSync(this.home, { mode: 0o700 });
    writeFileSync(join(this.folder, "README.md"), "# Shop\n");
    this.configure();
  }

  configure(changes) {
    const document = {
      schemaVersion: 2,
      storage: { location: "home_workspace", path: "state.redb" },
      access: { profile: "development" },
      sandbox: { profile: "workspace-development" },
      providers: { profiles: { main: { kind: "open_ai_compatible", baseUrl: this.model.url } } },
      models: {
        profiles: {
          main: { providerProfile: "main", model: "scripted", contextWindowTokens: 200_000 },
        },
        roles: { primary: "main" },
      },
      ...changes,
    };
    writeFileSync(join(this.home, "config.yaml"), JSON.stringify(document), { mode: 0o600 });
  }

  read = (name) => readFileSync(join(this.folder, name), "utf8");

  /** Starts `colossus` with these arguments. */
  spawn(args, input) {
    return this.cloud.spawn(PROGRAM, ["--output=json", ...args], this.options, input);
  }

  get options() {
    return {
      env: { PATH: process.env.PATH, HOME: this.home, COLOSSUS_HOME: this.home },
      cwd: this.folder,
    };
  }

  async cli(...args) {
    const command = this.spawn(args);
    await command.exit;
    return JSON.parse(command.stdout);
  }

  async startWorker() {
    this.worker = this.spawn(["worker"]);
    await until(async () => (await this.cli("worker", "--status")).running);
  }

  async enroll(invitation, ...flags) {
    await this.connect(["--yes", ...flags], `\r\n${invitation}\r\n`);
    this.agent_id = (await this.cli("cloud", "status")).agent_id;
  }

  async connect(flags = [], input) {
    this.connector = this.spawn(["cloud", "connect", ...flags], input);
    await this.connector.says(/^connected$/m);
  }

  start = (prompt = "Go") =>
    this.cloud.ada.command("runs.start", { agent_id: this.agent_id, prompt });
  runs = () => this.cli("api", "call", "runs.list", '{"within": true}');

  get commandsPath() {
    return this.enrollmentPath.replace("enrollment.json", "commands.json");
  }

  commandsDone = () =>
    JSON.parse(readFileSync(this.commandsPath))
      .filter(({ reply }) => reply)
      .map(({ id }) => id);
  forgetCommands = () => rmSync(this.commandsPath);

  get enrollmentPath() {
    return join(
      this.home,
      readdirSync(this.home, { recursive: true }).find((path) => path.endsWith("enrollment.json")),
    );
  }
}

/** A model's turn that comes only once it is released. */
export function held(turn) {
  const { promise, resolve } = Promise.withResolvers();
  return Object.assign(promise, { release: () => resolve(turn) });
}

export const textOf = (events) =>
  events
    .filter(({ type }) => type === "text")
    .map(({ text }) => text)
    .join("");
