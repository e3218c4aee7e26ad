// One thread: its turns, what it asks, and the composer.

import { Archive, ArchiveRestore, Trash2 } from "lucide-preact";
import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { Composer, type Prompt } from "../../ui/composer.js";
import { Failure, IconButton } from "../../ui/controls.js";
import { useAttempt } from "../../ui/hooks.js";
import { Shown } from "../../ui/shown.js";
import { age, sentence } from "../../ui/text.js";
import { Thread as Rows } from "../../ui/thread.js";
import { Asks, Commands } from "./asks.js";
import { Bar, Confirm, isActive, Presence, STATUS_WORDS, useList } from "./parts.js";
import { addressOf, agentOf, command, describeAgent, may, type Place } from "./place.js";
import type { Task, Thread } from "./protocol.js";
import { change, read, useQuery } from "./server.js";
import { useDraft } from "./use-draft.js";
import { useRows } from "./use-events.js";

/** More than an agent can have active, so the turn that runs is always among the first page. */
const PAGE_TASKS = 20;

export function Conversation({ place, id }: { place: Place; id: string }): VNode {
  const path = `${place.api}/threads/${id}`;
  const thread = useQuery(() => read<Thread>(path), []);
  const [tasks, earlier] = useList<Task>(`${place.api}/tasks`, "id", PAGE_TASKS, { thread_id: id });
  const [isDeleting, setIsDeleting] = useState(false);
  const attempt = useAttempt();
  const back = addressOf(place, "threads");
  const willArchive = !thread.value?.is_archived;
  return (
    <>
      <Bar title={thread.value?.title ?? "Thread"} back={back}>
        {thread.value && may(place, "operate") && (
          <IconButton
            icon={willArchive ? Archive : ArchiveRestore}
            label={willArchive ? "Archive" : "Bring back"}
            onClick={() => attempt.run(() => change("PUT", path, { is_archived: willArchive }))}
          />
        )}
        {thread.value && may(place, "administer") && (
          <IconButton icon={Trash2} label="Delete" onClick={() => setIsDeleting(true)} />
        )}
      </Bar>
      {attempt.failure && <Failure message={attempt.failure} />}
      <Shown query={tasks}>
        {(tasks) => (
          <Turns
            place={place}
            id={id}
            tasks={tasks.toSorted((a, b) => a.position - b.position)}
            earlier={earlier}
          />
        )}
      </Shown>
      {isDeleting && (
        <Confirm
          title="Delete this thread?"
          verb="Delete it"
          onConfirm={() => change("DELETE", path).then(() => location.replace(back))}
          onClose={() => setIsDeleting(false)}
        >
          The server forgets all that was said in it. The audit log and the machine's own journal
          stay.
        </Confirm>
      )}
    </>
  );
}

function Turns(props: { place: Place; id: string; tasks: Task[]; earlier: VNode | null }): VNode {
  const { place, id, tasks } = props;
  const rows = useRows(place.api, tasks);
  const draft = useDraft(place, id);
  const attempt = useAttempt();
  const agent = agentOf(place, tasks[0]?.agent_id ?? "");
  const current = tasks.find(({ status }) => isActive(status));
  // Rows are numbered from the end of the task that was the first at the start, so keys stay.
  const anchor = useRef(tasks[0]?.id).current;
  const firstKey = -rows.findIndex((row) => row.kind === "end" && row.runId === anchor);

  const cancel = (task: Task): unknown =>
    attempt.run(() => command(place, "runs.cancel", { task_id: task.id }));
  async function send({ prompt }: Prompt, isQueued: boolean): Promise<void> {
    if (current?.status === "running" && !isQueued) {
      await draft.send("runs.steer", { task_id: current.id, message: prompt });
    } else {
      await draft.send("runs.start", { thread_id: id, prompt });
    }
  }
  function ending(taskId: string): VNode | undefined {
    const task = tasks.find(({ id }) => id === taskId);
    return task && <Ending place={place} task={task} onCancel={() => cancel(task)} />;
  }
  return (
    <>
      <Rows
        label="Thread"
        rows={rows}
        firstKey={firstKey}
        before={props.earlier}
        runActions={ending}
      />
      <div class="column dock">
        {attempt.failure && <Failure message={attempt.failure} />}
        {current && <Asks place={place} task={current} />}
        {agent?.is_revoked ? (
          <p class="note">This thread's agent has been revoked.</p>
        ) : (
          may(place, "operate") && (
            <Composer
              label="Message"
              text={draft.text}
              onText={draft.setText}
              isPlain
              isRunning={current?.status === "running"}
              onSend={send}
              onStop={() => current && cancel(current)}
            >
              <small class="name">{describeAgent(agent)}</small>
              {agent && <Presence agent={agent} />}
            </Composer>
          )
        )}
      </div>
    </>
  );
}

function Ending({
  place,
  task,
  onCancel,
}: {
  place: Place;
  task: Task;
  onCancel: () => void;
}): VNode {
  const { status, problem } = task;
  const isOffline = isActive(status) && !agentOf(place, task.agent_id)?.is_online;
  const isBad = status === "failed" || status === "outcome_unknown";
  return (
    <div class="ending">
      {task.is_cut && (
        <p class="note">
          This turn is too long to be kept here. The machine's journal has the rest.
        </p>
      )}
      <Commands task={task} />
      {isBad && <Failure message={problem ?? STATUS_WORDS[status]} />}
      {isActive(status) && problem && <p class="note">{sentence(problem)}</p>}
      <div class="row">
        {status === "running" && !isOffline && !task.question && <span class="spinner" />}
        <small class="name" role="status">
          {STATUS_WORDS[task.question ? "waiting" : status]}
          {isOffline && ", and the agent is offline"} · {task.author} · {age(task.created_at)}
        </small>
        {isActive(status) && may(place, "cancel") && (
          <button type="button" class="quiet" onClick={onCancel}>
            {status === "queued" ? "Withdraw" : "Cancel"}
          </button>
        )}
      </div>
    </div>
  );
}
