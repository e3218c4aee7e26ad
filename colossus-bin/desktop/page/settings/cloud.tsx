// A Workspace's enrollment with a team's cloud. The invitation is typed into a dialog of the host's.

import type { VNode } from "preact";
import { Failure } from "../../../ui/controls.js";
import { useAttempt } from "../../../ui/hooks.js";
import { Shown } from "../../../ui/shown.js";
import type { CloudStatus } from "../../../ui/types.js";
import { useQuery } from "../hooks.js";
import { act } from "../host.js";
import type { Workspace } from "../protocol.js";

interface CloudState {
  status: CloudStatus;
  failure: { message: string } | null;
}

const STATES: Partial<Record<CloudStatus["state"], string>> = {
  ended: "Ended",
  disconnected: "Disconnected",
  connecting: "Connecting",
  connected: "Connected",
};

export function Cloud({ workspace }: { workspace: Workspace }): VNode {
  const query = useQuery(
    () => act<CloudState>(workspace, "cloud"),
    [workspace.id],
    ({ type }) => type === "state",
  );
  const attempt = useAttempt();
  const button = (label: string, action: string, fields?: object): VNode => (
    <button
      type="button"
      disabled={attempt.isBusy}
      onClick={() => attempt.run(() => act(workspace, action, fields))}
    >
      {label}
    </button>
  );
  function draw({ status: { state, project, server, problem }, failure }: CloudState): VNode {
    const isEnrolled = state !== "not_enrolled" && state !== "ended";
    const message = attempt.failure ?? problem ?? failure?.message;
    return (
      <>
        {state !== "not_enrolled" && (
          <div class="entry">
            <b>{project}</b>
            <span class="name muted">{server}</span>
            <span class={state === "connected" ? "badge good" : "badge"} role="status">
              {STATES[state]}
            </span>
          </div>
        )}
        {message && <Failure message={message} />}
        <div class="buttons">
          {isEnrolled && button("Forget", "disconnect_cloud", { ending: "forget" })}
          {isEnrolled && button("Revoke", "disconnect_cloud", { ending: "revoke" })}
          {!isEnrolled
            ? button("Enter an invitation", "enroll")
            : state === "disconnected"
              ? button("Connect", "connect_cloud")
              : button("Disconnect", "disconnect_cloud", { ending: "keep" })}
        </div>
      </>
    );
  }
  return (
    <section>
      <h3>Your team's cloud</h3>
      <p class="muted">
        While Desktop is open, your team can start, follow and approve runs in {workspace.name}.
        They have its model and its level of access, and do not see your threads.
      </p>
      <Shown query={query}>{draw}</Shown>
    </section>
  );
}
