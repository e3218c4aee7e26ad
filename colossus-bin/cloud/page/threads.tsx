// The list of a project's threads, and the start of a new one.

import { Archive, MessagesSquare, Plus, Server } from "lucide-preact";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Composer, type Prompt } from "../../ui/composer.js";
import { Empty, IconButton } from "../../ui/controls.js";
import { Shown } from "../../ui/shown.js";
import { age } from "../../ui/text.js";
import { Bar, STATUS_WORDS, useList } from "./parts.js";
import { addressOf, agentOf, describeAgent, may, type Place } from "./place.js";
import type { Thread } from "./protocol.js";
import { useDraft } from "./use-draft.js";

export function Threads({ place }: { place: Place }): VNode {
  const [is_archived, setIsArchived] = useState(false);
  const [threads, earlier] = useList<Thread>(`${place.api}/threads`, "last_task_id", 50, {
    is_archived,
  });
  function draw(threads: Thread[]): VNode {
    if (threads.length === 0 && is_archived)
      return <Empty icon={Archive} title="No archived threads" />;
    if (threads.length === 0 && place.agents.length === 0) return <NoAgent place={place} />;
    if (threads.length === 0) {
      return (
        <Empty icon={MessagesSquare} title="No threads yet">
          <p>A thread is a conversation with one agent. Everyone in the project can read it.</p>
        </Empty>
      );
    }
    return (
      <div class="page">
        <ul class="column rows">
          {threads.map((thread) => (
            <li key={thread.id}>
              <a href={addressOf(place, "threads", thread.id)}>
                <span class="lines">
                  <b>{thread.title}</b>
                  <small>{describeAgent(agentOf(place, thread.agent_id))}</small>
                </span>
                <Status thread={thread} />
                <small>{age(thread.updated_at)}</small>
              </a>
            </li>
          ))}
        </ul>
        {earlier}
      </div>
    );
  }
  return (
    <>
      <Bar title={is_archived ? "Archived threads" : "Threads"}>
        <IconButton
          icon={Archive}
          label="Show archived threads"
          isPressed={is_archived}
          onClick={() => setIsArchived(!is_archived)}
        />
        {may(place, "operate") && (
          <a class="button primary" href={addressOf(place, "threads", "new")}>
            <Plus /> New thread
          </a>
        )}
      </Bar>
      <Shown query={threads}>{draw}</Shown>
    </>
  );
}

function Status({ thread: { status, needs_answer } }: { thread: Thread }): VNode | null {
  if (needs_answer) return <span class="badge urgent">Needs an answer</span>;
  if (status === "completed") return null;
  const isBad = status === "failed" || status === "outcome_unknown";
  return <span class={isBad ? "badge bad" : "badge"}>{STATUS_WORDS[status]}</span>;
}

function NoAgent({ place }: { place: Place }): VNode {
  return (
    <Empty icon={Server} title="Connect a machine first">
      <p>An agent works in a folder on one of your machines, and only as its owner allows.</p>
      <div class="buttons">
        <a class="button" href={addressOf(place, "agents")}>
          Go to the agents
        </a>
      </div>
    </Empty>
  );
}

export function NewThread({ place }: { place: Place }): VNode {
  const { text, setText, send } = useDraft(place, place.project.id);
  const [chosen, setChosen] = useState<string>();
  const agents = place.agents.filter(({ is_revoked }) => !is_revoked);
  const agent =
    agents.find(({ id }) => id === chosen) ??
    agents.find(({ is_online }) => is_online) ??
    agents[0];
  // The choice must not move to another machine while the person is typing.
  if (agent && agent.id !== chosen) setChosen(agent.id);

  async function start({ prompt }: Prompt): Promise<void> {
    const { thread_id } = await send("runs.start", { agent_id: agent?.id, prompt });
    location.replace(addressOf(place, "threads", thread_id));
  }
  return (
    <>
      <Bar title="New thread" back={addressOf(place, "threads")} />
      {agent ? (
        <>
          <Empty icon={MessagesSquare} title={`What shall ${agent.name} do?`}>
            <p>
              <code>{agent.workspace}</code>
            </p>
            {!agent.is_online && <p>It is offline. Your prompt waits until it is back.</p>}
          </Empty>
          <div class="column dock">
            <Composer
              label="Message"
              text={text}
              onText={setText}
              isPlain
              isRunning={false}
              onSend={start}
              onStop={() => {}}
            >
              <select
                aria-label="Agent"
                value={agent.id}
                onChange={(event) => setChosen(event.currentTarget.value)}
              >
                {agents.map((agent) => (
                  <option key={agent.id} value={agent.id}>
                    {describeAgent(agent)}
                    {agent.is_online ? "" : " (offline)"}
                  </option>
                ))}
              </select>
            </Composer>
          </div>
        </>
      ) : (
        <NoAgent place={place} />
      )}
    </>
  );
}
