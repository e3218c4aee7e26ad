// What a task asks of a person, and what has become of what was sent to it.

import type { VNode } from "preact";
import { ApprovalCard, QuestionCard } from "../../ui/approval-card.js";
import { Failure } from "../../ui/controls.js";
import { useAttempt } from "../../ui/hooks.js";
import { agentOf, command, may, type Place } from "./place.js";
import type { Command, Task } from "./protocol.js";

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
  const approval = task.approvals.find(({ id }) => !isAnswered(id));
  const { question } = task;
  return (
    <>
      {attempt.failure && <Failure message={attempt.failure} />}
      {approval && (
        <ApprovalCard
          key={approval.id}
          approval={approval}
          obstacle={obstacle("approve", "approvals:respond")}
          onAnswer={(answer) =>
            send("approvals.answer", {
              approval_id: approval.id,
              request_hash: approval.request_hash,
              answer,
            })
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
