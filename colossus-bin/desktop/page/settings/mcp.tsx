// The MCP servers whose tools an agent can use.

import { Trash2 } from "lucide-preact";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Failure, IconButton } from "../../../ui/controls.js";
import { counted } from "../../../ui/text.js";
import type { McpTool } from "../../../ui/types.js";
import { useAttempt } from "../hooks.js";
import { call } from "../host.js";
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

export function describeServer(server: McpServer): string {
  return "url" in server ? server.url : [server.command, ...server.args].join(" ");
}

export function McpServers({
  workspace,
  choices,
  onChange,
}: ChoicesProps & { workspace: Workspace | undefined }): VNode {
  const [name, setName] = useState("");
  const [text, setText] = useState("");
  const servers = Object.entries(choices.mcp_servers);
  async function add(event: Event): Promise<void> {
    event.preventDefault();
    if (
      await onChange({
        mcp_servers: { ...choices.mcp_servers, [name.trim()]: serverOf(text.trim()) },
      })
    ) {
      setName("");
      setText("");
    }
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
        <div class="buttons whole">
          <button disabled={!name.trim() || !text.trim()}>Add the server</button>
        </div>
      </form>
    </>
  );
}

function Server({
  workspace,
  name,
  server,
  onRemove,
}: {
  workspace: Workspace | undefined;
  name: string;
  server: McpServer;
  onRemove: () => unknown;
}): VNode {
  const [tools, setTools] = useState<McpTool[]>();
  const attempt = useAttempt();
  const tryIt = async (): Promise<void> =>
    setTools(workspace && (await call<McpTool[]>(workspace, "mcp.tools", { server: name })));
  return (
    <>
      <div class="entry">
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
        <IconButton icon={Trash2} label={`Remove ${name}`} onClick={onRemove} />
      </div>
      {attempt.failure && <Failure message={attempt.failure} />}
    </>
  );
}
