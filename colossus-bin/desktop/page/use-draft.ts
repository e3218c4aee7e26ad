// What has been typed in a thread. The host keeps it, so that it outlasts the page.

import { useEffect, useRef, useState } from "preact/hooks";
import { act, execute } from "./host.js";
import type { Workspace } from "./protocol.js";

const SAVE_AFTER_MS = 300;

export function useDraft(
  workspace: Workspace,
  session: string | null,
): [text: string, change: (text: string) => void, failure: string | undefined] {
  const [text, setText] = useState("");
  const [failure, setFailure] = useState<string>();
  const timer = useRef<ReturnType<typeof setTimeout>>(undefined);
  useEffect(() => {
    const stored = act<string>(workspace, "draft", { session });
    stored.then(
      (draft) => setText((typed) => draft + typed),
      () => {},
    );
  }, []);

  function change(text: string): void {
    setText(text);
    clearTimeout(timer.current);
    // The timer outlasts the thread's screen.
    const save = (): unknown =>
      execute("save_draft", { workspace: workspace.id, session, text }).then(
        () => setFailure(undefined),
        (problem: Error) => setFailure(`this draft is not saved: ${problem.message}`),
      );
    timer.current = setTimeout(save, text ? SAVE_AFTER_MS : 0);
  }
  return [text, change, failure];
}
