// The hosts with their agents, and the invitation that adds one.

import { Copy, Monitor, Plus, Server } from "lucide-preact";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Dialog, Empty, Failure } from "../../ui/controls.js";
import { useAttempt } from "../../ui/hooks.js";
import { Shown } from "../../ui/shown.js";
import { counted } from "../../ui/text.js";
import { Bar, Confirm, Presence } from "./parts.js";
import { agentOf, describeAgent, may, type Place } from "./place.js";
import type { Agent, Invitation } from "./protocol.js";
import { change, read, useQuery } from "./server.js";

export function Agents({ place }: { place: Place }): VNode {
  const [invitation, setInvitation] = useState<string>();
  const attempt = useAttempt();
  const hosts = [...new Set(place.agents.map(({ host }) => host))].sort();
  async function invite(): Promise<void> {
    setInvitation((await change("POST", `${place.api}/invitations`)).id);
  }
  return (
    <>
      <Bar title="Agents">
        {may(place, "administer") && (
          <button
            type="button"
            class="primary"
            disabled={attempt.isBusy}
            onClick={() => attempt.run(invite)}
          >
            <Plus /> Add an agent
          </button>
        )}
      </Bar>
      {attempt.failure && <Failure message={attempt.failure} />}
      {hosts.length === 0 ? (
        <Empty icon={Server} title="No agents yet">
          <p>An administrator makes an invitation, and a machine's owner accepts it in a folder.</p>
        </Empty>
      ) : (
        <div class="page">
          <div class="column sections">
            {hosts.map((host) => (
              <section key={host}>
                <h2 class="row">
                  <Monitor /> <span class="name">{host}</span>
                </h2>
                {place.agents
                  .filter((agent) => agent.host === host)
                  .map((agent) => (
                    <AgentCard key={agent.id} place={place} agent={agent} />
                  ))}
              </section>
            ))}
          </div>
        </div>
      )}
      {invitation && (
        <Inviting place={place} id={invitation} onClose={() => setInvitation(undefined)} />
      )}
    </>
  );
}

function AgentCard({ place, agent }: { place: Place; agent: Agent }): VNode {
  const [isRevoking, setIsRevoking] = useState(false);
  return (
    <div class="box">
      <div class="row">
        <span class="lines">
          <b>{agent.name}</b>
          <code class="muted">{agent.workspace}</code>
        </span>
        <Presence agent={agent} />
        {!agent.is_revoked && may(place, "administer") && (
          <button
            type="button"
            aria-label={`Revoke ${agent.name}`}
            onClick={() => setIsRevoking(true)}
          >
            Revoke
          </button>
        )}
      </div>
      {agent.is_online && agent.problem && <Failure message={agent.problem} />}
      <details>
        <summary>
          Its owner has granted {counted(agent.scopes.length, "scope")} and{" "}
          {counted(agent.tools.length, "tool")}
        </summary>
        {[agent.scopes, agent.tools].map((names, index) => (
          <p key={index}>
            <code>{names.join(", ")}</code>
          </p>
        ))}
      </details>
      {isRevoking && (
        <Confirm
          title={`Revoke ${agent.name}?`}
          verb="Revoke it"
          onConfirm={() => change("DELETE", `${place.api}/agents/${agent.id}`)}
          onClose={() => setIsRevoking(false)}
        >
          Its link closes, and what is queued for it fails. Its threads can still be read. To come
          back, it needs a new invitation.
        </Confirm>
      )}
    </div>
  );
}

function Inviting({
  place,
  id,
  onClose,
}: {
  place: Place;
  id: string;
  onClose: () => void;
}): VNode {
  const invitation = useQuery(() => read<Invitation>(`${place.api}/invitations/${id}`), []);
  const [isCopied, setIsCopied] = useState(false);
  const attempt = useAttempt();
  function draw({ text, agent_id }: Invitation): VNode {
    if (agent_id) return <p role="status">{describeAgent(agentOf(place, agent_id))} has joined.</p>;
    if (!text) return <Failure message="the invitation has expired; make another" />;
    const copy = (): unknown =>
      attempt.run(() => navigator.clipboard.writeText(text).then(() => setIsCopied(true)));
    return (
      <>
        <p>
          In the folder where the agent is to work, run <code>colossus cloud connect</code> and
          paste this. In Desktop, it is under Settings, Cloud.
        </p>
        <code class="secret">{text}</code>
        {attempt.failure && <Failure message={attempt.failure} />}
        <div class="row">
          <small class="name">It works once, for ten minutes.</small>
          <button type="button" class="primary" onClick={copy}>
            <Copy /> {isCopied ? "Copied" : "Copy"}
          </button>
        </div>
      </>
    );
  }
  return (
    <Dialog title="Add an agent" onClose={onClose}>
      <div class="dialog-body">
        <Shown query={invitation}>{draw}</Shown>
      </div>
    </Dialog>
  );
}
