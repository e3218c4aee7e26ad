// A run's cost and timeline, and the check of the journal that records them.

import { Activity, ShieldCheck } from "lucide-preact";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Empty, Failure } from "../../../ui/controls.js";
import { counted, duration } from "../../../ui/text.js";
import type { Run, SessionInfo, Verification } from "../../../ui/types.js";
import { useAttempt } from "../../../ui/hooks.js";
import { isThreadUpdate, useQuery } from "../hooks.js";
import { call } from "../host.js";
import type { Workspace } from "../protocol.js";
import { Shown } from "../../../ui/shown.js";
import type { PaneProps } from "./pane.js";

export function RunDetails({ workspace, session, view }: PaneProps): VNode {
  const query = useQuery(
    async () => {
      const id =
        view.run ??
        (session &&
          (await call<SessionInfo>(workspace, "sessions.show", { id: session })).last_run_id);
      return id ? call<Run>(workspace, "runs.show", { id }) : null;
    },
    [session, view.run],
    isThreadUpdate,
  );
  return (
    <Shown query={query}>
      {(run) =>
        run ? (
          <Details key={run.id} workspace={workspace} run={run} />
        ) : (
          <Empty icon={Activity} title="No run yet" />
        )
      }
    </Shown>
  );
}

function Details({ workspace, run }: { workspace: Workspace; run: Run }): VNode {
  const { usage } = run;
  const facts = {
    Status: run.status.replace("_", " "),
    Model: run.model,
    Time: duration(run.elapsed_seconds * 1000),
    Tokens: `${usage.input_tokens.toLocaleString()} in, ${usage.output_tokens.toLocaleString()} out${usage.estimated ? " (estimated)" : ""}`,
    Cost:
      usage.cost_usd === null
        ? "Unknown, as the model has no prices"
        : `$${usage.cost_usd.toFixed(4)}`,
  };
  return (
    <div class="pane-body" role="group" aria-label="Run" tabIndex={0}>
      <dl class="facts">
        {Object.entries(facts).map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      <section>
        <h2>Timeline</h2>
        <ol class="timeline">
          {run.timeline?.map((entry, index) => (
            <li key={index}>
              <code>{entry.action}</code>
              <span class="name muted" title={entry.resources.join("\n")}>
                {entry.resources.map((path) => path.replace(`${workspace.path}/`, "")).join(", ")}
              </span>
              {entry.outcome !== "completed" && (
                <span class="badge">{entry.outcome.replace("_", " ")}</span>
              )}
              {entry.duration_ms !== null && <small>{duration(entry.duration_ms)}</small>}
            </li>
          ))}
        </ol>
      </section>
      <Evidence workspace={workspace} />
    </div>
  );
}

function Evidence({ workspace }: { workspace: Workspace }): VNode {
  const [checked, setChecked] = useState<Verification>();
  const attempt = useAttempt();
  const verify = async (): Promise<void> =>
    setChecked(await call<Verification>(workspace, "audit.verify"));
  const failure =
    attempt.failure ??
    (checked?.ok === false ? `the journal is damaged: ${checked.fault}` : undefined);
  return (
    <section>
      <h2>Evidence</h2>
      <div class="stack inset">
        <p class="muted">
          Each step is in this Workspace's journal, in which each record has the hash of the one
          before.
        </p>
        <div>
          <button type="button" disabled={attempt.isBusy} onClick={() => attempt.run(verify)}>
            <ShieldCheck /> Verify the journal
          </button>
        </div>
        {failure && <Failure message={failure} />}
        <div role="status">
          {checked?.ok && (
            <>
              <p>
                <span class="badge good">Intact</span> {counted(checked.event_count, "record")},
                which end in
              </p>
              <pre class="muted">{checked.head_hash}</pre>
            </>
          )}
        </div>
      </div>
    </section>
  );
}
