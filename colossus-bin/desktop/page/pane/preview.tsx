// Opens a web page, such as that of a server which the person has started.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Failure } from "../../../ui/controls.js";
import { useAttempt } from "../../../ui/hooks.js";
import { act, execute } from "../host.js";
import type { PaneProps } from "./pane.js";

function withScheme(address: string): string {
  return /^(localhost|127\.0\.0\.1)(:|\/|$)/.test(address) ? `http://${address}` : address;
}

export function Preview({ state, workspace }: PaneProps): VNode {
  const [address, setAddress] = useState("");
  const attempt = useAttempt();
  const is_allowed = !state.allows_previews;
  async function open(): Promise<void> {
    const url = await act<string | null>(workspace, "preview", {
      address: withScheme(address.trim()),
    });
    if (url) window.open(url, "_blank", "noopener,noreferrer");
  }
  function submit(event: Event): void {
    event.preventDefault();
    void attempt.run(open);
  }
  return (
    <div class="dialog-body">
      <p class="muted">
        Open a web page in a window or a tab of its own. The agent cannot see or use it.
      </p>
      {state.allows_previews && (
        <form class="row" onSubmit={submit}>
          <input
            aria-label="Address of the page"
            placeholder="http://localhost:3000"
            value={address}
            onInput={(event) => setAddress(event.currentTarget.value)}
          />
          <button disabled={!address.trim()}>Open the page</button>
        </form>
      )}
      {attempt.failure && <Failure message={attempt.failure} />}
      <div>
        <button
          type="button"
          onClick={() => attempt.run(() => execute("allow_previews", { is_allowed }))}
        >
          {is_allowed ? "Turn previews on" : "Turn previews off"}
        </button>
      </div>
    </div>
  );
}
