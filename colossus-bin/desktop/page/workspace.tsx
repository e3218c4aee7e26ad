// The selected Workspace: its sidebar, a thread and the side pane.

import { FolderX, PanelRight, Unplug } from "lucide-preact";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Empty, Failure, IconButton } from "../../ui/controls.js";
import { sentence } from "../../ui/text.js";
import type { SessionInfo } from "../../ui/types.js";
import { Conversation } from "./conversation.js";
import { useAttempt, type Problem } from "../../ui/hooks.js";
import { isThreadUpdate, useQuery } from "./hooks.js";
import { act, announce, call, execute } from "./host.js";
import { Palette, useShortcuts, type Command } from "./palette.js";
import { Pane, PANE_TABS, type PaneView } from "./pane/pane.js";
import type { State, Workspace } from "./protocol.js";
import { Sidebar } from "./sidebar.js";

interface Props {
  state: State;
  workspace: Workspace;
  onSettings: () => void;
}

export function WorkspaceScreen({ state, workspace, onSettings }: Props): VNode {
  const [session, setSession] = useRememberedThread(workspace);
  const [pane, setPane] = useState<PaneView>();
  const [showsPalette, setShowsPalette] = useState(false);
  const opened = useQuery(
    () => act<string[]>(workspace, "open"),
    [workspace.choices, state.defaults],
    isThreadUpdate,
  );
  const title = useQuery(
    async () =>
      session && (await call<SessionInfo>(workspace, "sessions.show", { id: session })).title,
    [session],
    isThreadUpdate,
  );

  function showThread(id: string | null): void {
    setSession(id);
    setPane(pane && { tab: pane.tab });
  }
  const togglePane = (): void => setPane(pane ? undefined : { tab: "Changes" });
  const commands: Command[] = [
    { name: "New thread", key: "Shift+O", run: () => showThread(null) },
    { name: "Show or hide the side pane", key: "\\", run: togglePane },
    { name: "Settings", key: ",", run: onSettings },
    ...PANE_TABS.map((tab) => ({ name: `Show ${tab}`, run: () => setPane({ tab }) })),
    ...state.workspaces
      .filter(({ id }) => id !== workspace.id)
      .map(({ id, name }) => ({
        name: `Switch to ${name}`,
        run: () => execute("select", { workspace: id }),
      })),
  ];
  useShortcuts([...commands, { name: "Commands", key: "K", run: () => setShowsPalette(true) }]);

  return (
    <div class="screen">
      <Sidebar
        state={state}
        workspace={workspace}
        session={session}
        isOpen={!opened.problem}
        onThread={showThread}
        onSettings={onSettings}
        onPalette={() => setShowsPalette(true)}
      />
      <main>
        <header class="bar">
          <h1>{session ? (title.value ?? "Thread") : "New thread"}</h1>
          <span class="muted">{workspace.name}</span>
          <span class="spacer" />
          <IconButton
            icon={PanelRight}
            label="Side pane"
            isPressed={Boolean(pane)}
            onClick={togglePane}
          />
        </header>
        {opened.value?.map((warning) => (
          <Failure key={warning} message={warning} />
        ))}
        {opened.problem ? (
          <Unavailable workspace={workspace} problem={opened.problem} onSettings={onSettings} />
        ) : (
          <Conversation
            key={session}
            state={state}
            workspace={workspace}
            session={session}
            onCreated={setSession}
            onPane={setPane}
          />
        )}
      </main>
      {pane && !opened.problem && (
        <Pane state={state} workspace={workspace} session={session} view={pane} onView={setPane} />
      )}
      {showsPalette && <Palette commands={commands} onClose={() => setShowsPalette(false)} />}
    </div>
  );
}

/** The thread that is shown, which is the same after a reload or a visit to another Workspace. */
function useRememberedThread(workspace: Workspace): [string | null, (id: string | null) => void] {
  const key = `thread of ${workspace.id}`;
  const [session, setSession] = useState(sessionStorage.getItem(key) || null);
  return [session, (id) => (sessionStorage.setItem(key, id ?? ""), setSession(id))];
}

function Unavailable(props: {
  workspace: Workspace;
  problem: Problem;
  onSettings: () => void;
}): VNode {
  const { workspace, problem } = props;
  const attempt = useAttempt();
  const thenReload = (work: () => Promise<unknown>) => () =>
    attempt.run(() => work().then(() => announce({ type: "everything" })));
  const isFolder = problem.kind === "folder";
  return (
    <Empty icon={isFolder ? FolderX : Unplug} title={`${workspace.name} cannot be opened`}>
      <p role="alert">{sentence(attempt.failure ?? problem.message)}</p>
      <div class="buttons">
        <button type="button" class="primary" onClick={thenReload(() => act(workspace, "restart"))}>
          Try again
        </button>
        {isFolder ? (
          <button type="button" onClick={thenReload(() => execute("add_workspace"))}>
            Choose the folder
          </button>
        ) : (
          <button type="button" onClick={props.onSettings}>
            Open Settings
          </button>
        )}
        <button type="button" onClick={() => attempt.run(() => act(workspace, "remove"))}>
          Remove from the list
        </button>
      </div>
    </Empty>
  );
}
