import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Dialog, Failure } from "../../ui/controls.js";
import { counted } from "../../ui/text.js";
import type { Undone } from "../../ui/types.js";
import { useAttempt } from "../../ui/hooks.js";
import { announce, call } from "./host.js";
import type { Workspace } from "./protocol.js";

interface Props {
  workspace: Workspace;
  session: string;
  run: string;
  onClose: () => void;
}

/** Puts back the files that a run has changed, and says what it could not put back. */
export function UndoDialog({ workspace, session, run, onClose }: Props): VNode {
  const [undone, setUndone] = useState<Undone>();
  const attempt = useAttempt();
  async function undo(): Promise<void> {
    setUndone(await call<Undone>(workspace, "runs.undo", { id: run }));
    announce({ type: "thread", session });
  }
  return (
    <Dialog title="Undo this run" onClose={onClose}>
      <div class="dialog-body">
        {undone ? (
          <div role="status" class="stack">
            <p>
              {undone.restored.length > 0
                ? `${counted(undone.restored.length, "file")} put back.`
                : "No file was put back."}
            </p>
            <pre>{undone.restored.join("\n")}</pre>
            {undone.not_undone.map(({ what, why }, index) => (
              <p key={index}>
                Not undone: {what}: {why}
              </p>
            ))}
            {undone.replaced_files && (
              <p class="muted">What they had is kept in {undone.replaced_files}</p>
            )}
          </div>
        ) : (
          <p>
            The files that it changed go back to how they were before it. A copy of what they have
            now is kept.
          </p>
        )}
        {attempt.failure && <Failure message={attempt.failure} />}
        <div class="buttons">
          <button
            type="button"
            class="primary"
            disabled={attempt.isBusy}
            onClick={undone ? onClose : () => attempt.run(undo)}
          >
            {undone ? "Done" : "Undo"}
          </button>
        </div>
      </div>
    </Dialog>
  );
}
