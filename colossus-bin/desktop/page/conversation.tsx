// One thread, with what its run asks, its queue and its composer.

import {
  Activity,
  CornerDownRight,
  ListEnd,
  MessageSquare,
  MessagesSquare,
  Pencil,
  Send,
  Undo2,
} from "lucide-preact";
import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { ApprovalCard, QuestionCard } from "../../ui/approval-card.js";
import { Composer, type Prompt } from "../../ui/composer.js";
import { Empty, Failure, IconButton } from "../../ui/controls.js";
import { Thread } from "../../ui/thread.js";
import type { SessionInfo } from "../../ui/types.js";
import { AfterRun } from "./after-run.js";
import { useAttempt, type Problem } from "../../ui/hooks.js";
import { act, choicesSaved, call } from "./host.js";
import type { PaneView } from "./pane/pane.js";
import type { State, Workspace } from "./protocol.js";
import { Selectors } from "./selectors.js";
import { Shown } from "../../ui/shown.js";
import { UndoDialog } from "./undo.js";
import { useDraft } from "./use-draft.js";
import { useThread } from "./use-thread.js";

const TITLE_LETTERS = 60;

interface Props {
  state: State;
  workspace: Workspace;
  /** `null` for a new thread, which is created by its first prompt. */
  session: string | null;
  onCreated?: (session: string) => void;
  /** An Aside has none, since it is in the pane itself. */
  onPane?: (view: PaneView) => void;
}

export function Conversation({ state, workspace, session, onCreated, onPane }: Props): VNode {
  const { query, rows, firstKey, runId, steerCount, showEarlier } = useThread(workspace, session);
  const [draft, setDraft, draftFailure] = useDraft(workspace, session);
  const [restored, setRestored] = useState<Prompt>();
  const [runToUndo, setRunToUndo] = useState<string>();
  const [steers, setSteers] = useState<{ runId: string; text: string; number: number }[]>([]);
  const attempt = useAttempt();
  const created = useRef<string>(undefined);
  const thread = query.value;
  const isRunning = Boolean(thread?.live);
  const waitingSteers = steers.filter(
    (steer) => steer.runId === runId && steer.number > steerCount,
  );
  // One that belongs to no thread, such as a background agent's, is shown in any.
  const questions = state.questions.filter(
    (asked) => asked.session === session || (onPane && !asked.session),
  );

  async function send(work: Prompt, isQueued: boolean): Promise<void> {
    await choicesSaved();
    if (!session) {
      const title = [...(work.prompt.trim().split("\n")[0] ?? "")].slice(0, TITLE_LETTERS).join("");
      created.current ??= (await call<SessionInfo>(workspace, "sessions.new", { title })).id;
      await act(workspace, "start", { session: created.current, work });
      return onCreated?.(created.current);
    }
    if (!runId || isQueued) return act(workspace, "queue", { session, work });
    try {
      await call(workspace, "runs.steer", { id: runId, message: work.prompt });
      const number = steerCount + waitingSteers.length + 1;
      setSteers([...waitingSteers, { runId, text: work.prompt, number }]);
    } catch (problem) {
      if ((problem as Problem).kind !== "invalid_input") throw problem;
      // The run has ended meanwhile, so this is the next prompt.
      await act(workspace, "queue", { session, work });
    }
  }

  const answer = (id: number) => (answer: string | null) =>
    attempt.run(() => act(workspace, "answer", { id, answer }));
  const unqueue = (index: number, isSent: boolean) => () =>
    attempt.run(async () => {
      const work = await act<Prompt | null>(workspace, "unqueue", { session, index });
      if (!work) return;
      function edit(): void {
        setDraft([work?.prompt, draft].filter(Boolean).join("\n"));
        setRestored(work ?? undefined);
      }
      if (!isSent) return edit();
      await act(workspace, "start", { session, work }).catch(
        (problem) => (edit(), Promise.reject(problem)),
      );
    });
  const startAside = (run: string): Promise<void> =>
    attempt.run(async () =>
      onPane?.({ tab: "Asides", aside: (await act<SessionInfo>(workspace, "aside", { run })).id }),
    );
  const runActions = (run: string): VNode | undefined =>
    onPane && (
      <>
        <IconButton
          icon={Activity}
          label="Run details"
          onClick={() => onPane({ tab: "Run", run })}
        />
        <IconButton icon={MessagesSquare} label="Ask in an Aside" onClick={() => startAside(run)} />
        <IconButton
          icon={Undo2}
          label="Undo this run"
          disabled={isRunning}
          onClick={() => setRunToUndo(run)}
        />
      </>
    );

  return (
    <div class="conversation">
      {session ? (
        <Thread
          label={onPane ? "Thread" : "Aside"}
          rows={rows}
          firstKey={firstKey}
          runActions={runActions}
          before={
            showEarlier && (
              <button type="button" class="quiet earlier" onClick={() => attempt.run(showEarlier)}>
                Show earlier messages
              </button>
            )
          }
          after={
            <Shown query={query}>
              {() => (
                <p class="note" role="status">
                  {isRunning && questions.length === 0 && (
                    <>
                      <span class="spinner" /> Working
                    </>
                  )}
                </p>
              )}
            </Shown>
          }
        />
      ) : (
        <Empty icon={MessageSquare} title={`What shall we do in ${workspace.name}?`}>
          <p>Ask about the files, or describe a change.</p>
        </Empty>
      )}
      <div class="column dock">
        {thread?.session.last_run_id && !isRunning && (
          <AfterRun workspace={workspace} session={thread.session} />
        )}
        {attempt.failure && <Failure message={attempt.failure} />}
        {draftFailure && <Failure message={draftFailure} />}
        {questions
          .slice(0, 1)
          .map((asked) =>
            asked.method === "approval.ask" ? (
              <ApprovalCard key={asked.id} approval={asked.params} onAnswer={answer(asked.id)} />
            ) : (
              <QuestionCard
                key={asked.id}
                question={asked.params.question}
                onAnswer={answer(asked.id)}
              />
            ),
          )}
        {waitingSteers.map(({ text, number }) => (
          <div key={`steer ${number}`} class="queued">
            <CornerDownRight />
            <span class="name">{text}</span>
            <small>At its next step</small>
          </div>
        ))}
        {thread?.queue.map((prompt, index) => (
          <div key={index} class="queued">
            <ListEnd />
            <span class="name">{prompt}</span>
            {!isRunning && (
              <IconButton
                icon={Send}
                label="Send the queued prompt"
                onClick={unqueue(index, true)}
              />
            )}
            <IconButton
              icon={Pencil}
              label="Edit the queued prompt"
              onClick={unqueue(index, false)}
            />
          </div>
        ))}
        <Composer
          label={onPane ? "Message" : "Message in the Aside"}
          text={draft}
          onText={setDraft}
          restored={restored}
          isRunning={isRunning}
          onSend={send}
          onStop={() => attempt.run(() => act(workspace, "stop", { session }))}
        >
          {onPane && <Selectors state={state} workspace={workspace} attempt={attempt} />}
        </Composer>
      </div>
      {runToUndo && session && (
        <UndoDialog
          workspace={workspace}
          session={session}
          run={runToUndo}
          onClose={() => setRunToUndo(undefined)}
        />
      )}
    </div>
  );
}
