// The MCP servers whose tools an agent can use.

import { KeyRound, Pencil, Trash2 } from "lucide-preact";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Failure, IconButton } from "../../../ui/controls.js";
import { counted } from "../../../ui/text.js";
import type { McpTool } from "../../../ui/types.js";
import { useAttempt, type Attempt } from "../../../ui/hooks.js";
import { useQuery } from "../hooks.js";
import { call, execute } from "../host.js";
import type { McpServer, Workspace } from "../protocol.js";
import type { ChoicesProps } from "./settings.js";

/** Reads a URL, or a command whose words may be in double quotes. */
function serverOf(text: string): McpServer {
  if (/^https?:\/\//.test(text)) return { url: text };
  const [command = "", ...args] = [...text.matchAll(/"([^"]*)"|\S+/g)].map(
    ([word, quoted]) => quoted ?? word,
  );
  return { command, args };
}

/** Reads lines like `NAME=value`. A name alone is that of a secret. */
function valuesOf(text: string): Pick<McpServer, "values" | "secrets"> {
  const lines = text.split("\n").filter((line) => line.trim());
  const values = new Map<string, string>();
  const secrets = [];
  for (const line of lines) {
    const [name = "", value = ""] = line.split(/[=:](.*)/).map((part) => part.trim());
    if (value) values.set(name, value);
    else secrets.push(name);
  }
  return { values: Object.fromEntries(values), secrets };
}

function locationOf(server: McpServer): string {
  if ("url" in server) return server.url;
  const words = [server.command, ...server.args];
  return words.map((word) => (/^\S+$/.test(word) ? word : `"${word}"`)).join(" ");
}

function linesOf({ values = {}, secrets = [] }: McpServer): string[] {
  return [...Object.entries(values).map((pair) => pair.join("=")), ...secrets];
}

export function describeServer(server: McpServer): string {
  const lines = linesOf(server);
  const given = lines.length > 0 ? `, with ${lines.join(", ")}` : "";
  const tools = server.allowed_tools ? `; only ${server.allowed_tools.join(", ")}` : "";
  return locationOf(server) + given + tools;
}

export function McpServers({
  workspace,
  choices,
  onChange,
}: ChoicesProps & { workspace: Workspace | undefined }): VNode {
  const [name, setName] = useState("");
  const [text, setText] = useState("");
  const [lines, setLines] = useState("");
  const [tools, setTools] = useState("");
  const servers = Object.entries(choices.mcp_servers);
  async function add(event: Event): Promise<void> {
    event.preventDefault();
    const allowed_tools = tools.match(/[^\s,]+/g);
    const server = {
      ...serverOf(text.trim()),
      ...valuesOf(lines),
      ...(allowed_tools && { allowed_tools }),
    };
    if (await onChange({ mcp_servers: { ...choices.mcp_servers, [name.trim()]: server } })) {
      for (const clear of [setName, setText, setLines, setTools]) clear("");
    }
  }
  function edit(name: string, server: McpServer): void {
    setName(name);
    setText(locationOf(server));
    setLines(linesOf(server).join("\n"));
    setTools(server.allowed_tools?.join(" ") ?? "");
  }
  const remove = (name: string) => () =>
    onChange({ mcp_servers: Object.fromEntries(servers.filter(([other]) => other !== name)) });
  return (
    <>
      <section>
        <h3>Servers</h3>
        <p class="muted">
          A server that is a program runs in the sandbox. Each call of its tools needs your
          approval.
        </p>
        {servers.map(([name, server]) => (
          <Server
            key={name}
            workspace={workspace}
            name={name}
            server={server}
            onEdit={() => edit(name, server)}
            onRemove={remove(name)}
          />
        ))}
      </section>
      <form class="model-form" onSubmit={add}>
        <label class="field">
          Name
          <input value={name} onInput={(event) => setName(event.currentTarget.value)} />
        </label>
        <label class="field">
          Command or URL
          <input value={text} onInput={(event) => setText(event.currentTarget.value)} />
        </label>
        <label class="field">
          Tools
          <input
            value={tools}
            placeholder="All, or some like read_*"
            onInput={(event) => setTools(event.currentTarget.value)}
          />
        </label>
        <label class="field">
          Variables or headers
          <textarea
            rows={2}
            value={lines}
            placeholder={"MODE=fast\nTOKEN"}
            onInput={(event) => setLines(event.currentTarget.value)}
          />
        </label>
        <p class="muted whole">
          For a secret, write only its name. You enter its value afterwards.
        </p>
        <div class="buttons whole">
          <button disabled={!name.trim() || !text.trim()}>
            {Object.hasOwn(choices.mcp_servers, name.trim()) ? "Replace" : "Add"} the server
          </button>
        </div>
      </form>
    </>
  );
}

function Server({
  workspace,
  name,
  server,
  onEdit,
  onRemove,
}: {
  workspace: Workspace | undefined;
  name: string;
  server: McpServer;
  onEdit: () => void;
  onRemove: () => unknown;
}): VNode {
  const [tools, setTools] = useState<McpTool[]>();
  const attempt = useAttempt();
  async function tryIt(): Promise<void> {
    const stored = await execute<string[]>("stored_secrets", { server });
    const missing = server.secrets?.find((secret) => !stored.includes(secret));
    if (missing) throw new Error(`the server needs its secret ${missing}; enter that first`);
    setTools(workspace && (await call<McpTool[]>(workspace, "mcp.tools", { server: name })));
  }
  return (
    <>
      <div class="entry wrapped">
        <b>{name}</b>
        <code class="name muted">{describeServer(server)}</code>
        {tools && (
          <span class="badge good" role="status">
            {counted(tools.length, "tool")}
          </span>
        )}
        <button
          type="button"
          disabled={attempt.isBusy || !workspace}
          onClick={() => attempt.run(tryIt)}
        >
          Try it
        </button>
        <IconButton icon={Pencil} label={`Edit ${name}`} onClick={onEdit} />
        <IconButton icon={Trash2} label={`Remove ${name}`} onClick={onRemove} />
      </div>
      {tools && <code class="muted">{tools.map(({ id }) => id).join(" ")}</code>}
      <Secrets server={server} attempt={attempt} />
      {attempt.failure && <Failure message={attempt.failure} />}
    </>
  );
}

/** The buttons for a server's secrets, which are typed into a dialog of the host's. */
export function Secrets({ server, attempt }: { server: McpServer; attempt: Attempt }): VNode {
  const { value: stored = [] } = useQuery(
    () => execute<string[]>("stored_secrets", { server }),
    [server],
    ({ type }) => type === "state",
  );
  const set = (name: string, is_kept: boolean) => () =>
    attempt.run(() => execute("set_secret", { server, name, is_kept }));
  return (
    <>
      {server.secrets?.map((name) => (
        <div key={name} class="row">
          <button type="button" disabled={attempt.isBusy} onClick={set(name, true)}>
            <KeyRound /> {stored.includes(name) ? "Replace" : "Enter"} {name}
          </button>
          {stored.includes(name) ? (
            <button type="button" class="quiet" onClick={set(name, false)}>
              Remove {name}
            </button>
          ) : (
            <span class="muted">The server cannot start without it.</span>
          )}
        </div>
      ))}
    </>
  );
}
