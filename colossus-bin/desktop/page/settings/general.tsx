// The theme, the self-test, and the removal of a Workspace.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Failure } from "../../../ui/controls.js";
import { useAttempt } from "../../../ui/hooks.js";
import { act, execute } from "../host.js";
import type { State, Workspace } from "../protocol.js";

export function General({
  state,
  workspace,
}: {
  state: State;
  workspace: Workspace | undefined;
}): VNode {
  const [checks, setChecks] = useState<{ name: string; ok: boolean }[]>([]);
  const attempt = useAttempt();
  return (
    <>
      {attempt.failure && <Failure message={attempt.failure} />}
      <label class="field">
        Theme
        <select
          value={state.theme}
          onChange={({ currentTarget: { value: theme } }) =>
            attempt.run(() => execute("set_theme", { theme }))
          }
        >
          <option value="system">As the system</option>
          <option value="light">Light</option>
          <option value="dark">Dark</option>
        </select>
      </label>
      <section>
        <h3>Self-test</h3>
        <p class="muted">
          It makes a run that needs no model, in a folder of its own, and checks the result.
        </p>
        <div>
          <button
            type="button"
            disabled={attempt.isBusy}
            onClick={() => attempt.run(async () => setChecks(await execute("self_test")))}
          >
            Run the self-test
          </button>
        </div>
        <div class="stack" role="status">
          {checks.map(({ name, ok }) => (
            <p key={name}>
              <span class={ok ? "badge good" : "badge bad"}>{ok ? "Passed" : "Failed"}</span> {name}
            </p>
          ))}
        </div>
      </section>
      {workspace && (
        <section>
          <h3>{workspace.name}</h3>
          <p class="muted">Its folder and its threads stay, and are there when you add it again.</p>
          <div>
            <button type="button" onClick={() => attempt.run(() => act(workspace, "remove"))}>
              Remove from the list
            </button>
          </div>
        </section>
      )}
    </>
  );
}
