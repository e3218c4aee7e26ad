// What a thread's last run has left for the person: a failure, an approval, a doubt or a plan.

import { CircleHelp, ListChecks } from "lucide-preact";
import { inDesktopTerms } from "./remedies.js";
import type { VNode } from "preact";
import { ApprovalCard } from "../../ui/approval-card.js";
import { Failure } from "../../ui/controls.js";
import { withInvisiblesShown } from "../../ui/text.js";
import type { Approval, PlanInfo, Run, SessionInfo, UnknownEffect } from "../../ui/types.js";
import { useAttempt } from "../../ui/hooks.js";
import { useQuery } from "./hooks.js";
import { act, announce, call } from "./host.js";
import type { Workspace } from "./protocol.js";

interface Left {
  run: Run;
  approval?: Approval | undefined;
  effect?: UnknownEffect | undefined;
  plan?: PlanInfo;
}

async function readLeft(workspace: Workspace, id: string | null): Promise<Left> {
  const run = await call<Run>(workspace, "runs.get", { id });
  if (run.status === "waiting") {
    const approvals = await call<Approval[]>(workspace, "approvals.list");
    return { run, approval: approvals.find(({ request }) => request.run_id === id) };
  }
  if (run.unknown_effects.length > 0) {
    const effects = await call<UnknownEffect[]>(workspace, "effects.list");
    return { run, effect: effects.find(({ run_id }) => run_id === id) };
  }
  return run.plan_id
    ? { run, plan: await call(workspace, "plans.show", { id: run.plan_id }) }
    : { run };
}

export function AfterRun({
  workspace,
  session,
}: {
  workspace: Workspace;
  session: SessionInfo;
}): VNode | null {
  const { value } = useQuery(
    () => readLeft(workspace, session.last_run_id),
    [session.last_run_id, session.updated_at],
    (update) => update.type === "thread" && update.session === session.id,
  );
  const attempt = useAttempt();
  if (!value) return null;
  const { run, approval, effect, plan } = value;
  const start = (work: object): Promise<void> =>
    act(workspace, "start", { session: session.id, work });
  const resume = (): Promise<void> => start({ resume: run.id });
  const doing = (work: () => Promise<unknown>) => () =>
    attempt.run(() => work().finally(() => announce({ type: "thread", session: session.id })));

  function card(): VNode | null {
    if (approval) {
      const answer = (answer: string): Promise<void> =>
        call(workspace, "approvals.answer", { id: approval.id, answer });
      return (
        <ApprovalCard
          key={approval.id}
          approval={approval}
          onAnswer={(given) => doing(() => answer(given).then(resume))()}
        />
      );
    }
    if (effect) {
      const settle = (happened: boolean) =>
        doing(() => call(workspace, "effects.settle", { id: effect.id, happened }));
      return (
        <section class="ask" aria-label="Unknown outcome">
          <header>
            <CircleHelp />
            <h2>Did this happen?</h2>
            <span class="muted">The run stopped part-way through it. It is not repeated.</span>
          </header>
          <pre class="code" tabIndex={0}>
            {withInvisiblesShown(`${effect.action} ${effect.arguments}`)}
          </pre>
          <footer>
            <button type="button" onClick={settle(false)}>
              It did not happen
            </button>
            <button type="button" onClick={settle(true)}>
              It happened
            </button>
          </footer>
        </section>
      );
    }
    if (plan && (plan.status === "draft" || plan.status === "approved")) {
      const carryOut = async (): Promise<void> => {
        if (plan.status === "draft")
          await call(workspace, "plans.approve", { id: plan.id, revision: plan.revision });
        await start({ execute_plan_id: plan.id });
      };
      return (
        <section class="ask" aria-label="Plan">
          <header>
            <ListChecks />
            <h2>Carry out this plan?</h2>
            <span class="spacer" />
            <button
              type="button"
              onClick={doing(() => call(workspace, "plans.discard", { id: plan.id }))}
            >
              Discard
            </button>
            <button type="button" class="primary" onClick={doing(carryOut)}>
              Carry it out
            </button>
          </header>
        </section>
      );
    }
    if (run.status === "cancelled") return <p class="note">You stopped this run.</p>;
    if (run.status === "completed" || run.status === "running") return null;
    return (
      <Failure
        message={
          run.status === "failed" && run.error
            ? inDesktopTerms(run.error.message)
            : "this run has not finished"
        }
      >
        <button type="button" onClick={doing(resume)}>
          Continue
        </button>
      </Failure>
    );
  }

  return (
    <>
      {card()}
      {attempt.failure && <Failure message={attempt.failure} />}
    </>
  );
}
