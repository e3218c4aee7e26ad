// What a task asks of a person, and what has become of what was sent to it.

import type { VNode } from "preact";
import { ApprovalCard, QuestionCard } from "../../ui/approval-card.js";
import { Failure } from "../../ui/controls.js";
import { useAttempt, useReading } from "../../ui/hooks.js";
import { Shown } from "../../ui/shown.js";
import type { Answer, Approval } from "../../ui/types.js";
import { agentOf, command, may, type Place } from "./place.js";
import type { Command, Task } from "./protocol.js";
import { read } from "./server.js";

const NOUNS: Record<Command["operation"], string> = {
  "runs.steer": "message",
  "runs.cancel": "cancellation",
  "approvals.answer": "answer",
  "questions.answer": "answer",
};

export function Asks({ place, task }: { place: Place; task: Task }): VNode {
  const attempt = useAttempt();
  const send = (operation: string, fields: object): unknown =>
    attempt.run(() => command(place, operation, { task_id: task.id, ...fields }));
  const isAnswered = (id: string): boolean =>
    task.commands.some(({ answers, state }) => answers === id && state === "queued");
  function obstacle(what: "approve" | "operate", scope: string): string | undefined {
    if (!agentOf(place, task.agent_id)?.scopes.includes(scope)) {
      return "The machine's owner answers this on the machine.";
    }
    if (may(place, what)) return undefined;
    return `This waits for an ${what === "approve" ? "Approver" : "Operator"}.`;
  }
  const next = task.approvals.find(({ id }) => !isAnswered(id));
  const { question } = task;
  return (
    <>
      {attempt.failure && <Failure message={attempt.failure} />}
      {next && (
        <WholeApproval
          key={`${next.id} ${next.request_hash}`}
          path={`${place.api}/tasks/${task.id}/approvals`}
          id={next.id}
          obstacle={obstacle("approve", "approvals:respond")}
          onAnswer={({ id, request_hash }, answer) =>
            send("approvals.answer", { approval_id: id, request_hash, answer })
          }
        />
      )}
      {question && !isAnswered(question.id) && (
        <QuestionCard
          key={question.id}
          question={question.text}
          obstacle={obstacle("operate", "prompts:respond")}
          onAnswer={(answer) => send("questions.answer", { question_id: question.id, answer })}
        />
      )}
    </>
  );
}

/** Reads an approval once, since it can be large and never changes. */
function WholeApproval(props: {
  path: string;
  id: string;
  obstacle: string | undefined;
  onAnswer: (shown: Approval, answer: Answer) => void;
}): VNode {
  const query = useReading(
    () => read<Approval[]>(props.path),
    [],
    () => () => {},
  );
  function draw(approvals: Approval[]): VNode | undefined {
    const shown = approvals.find(({ id }) => id === props.id);
    return (
      shown && (
        <ApprovalCard
          approval={shown}
          obstacle={props.obstacle}
          onAnswer={(answer) => props.onAnswer(shown, answer)}
        />
      )
    );
  }
  return <Shown query={query}>{draw}</Shown>;
}

export function Commands({ task }: { task: Task }): VNode {
  return (
    <>
      {task.commands.map(({ id, operation, state, problem }) =>
        state === "queued" ? (
          <p key={id} class="note" role="status">
            The {NOUNS[operation]} is queued, and has not reached the agent yet.
          </p>
        ) : (
          <Failure
            key={id}
            message={`the ${NOUNS[operation]} ${state === "refused" ? "was refused" : "has no receipt"}: ${problem}`}
          />
        ),
      )}
    </>
  );
}
