// Chooses the screen, and applies the theme.

import { SquareTerminal } from "lucide-preact";
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Dialog, Failure } from "../../ui/controls.js";
import { FirstRun } from "./first-run.js";
import { useAttempt, useTheme } from "../../ui/hooks.js";
import { useQuery } from "./hooks.js";
import { execute } from "./host.js";
import type { State } from "./protocol.js";
import { Settings, type SettingsPage } from "./settings/settings.js";
import { Shown } from "../../ui/shown.js";
import { WorkspaceScreen } from "./workspace.js";

export function App(): VNode {
  const query = useQuery(
    () => execute<State>("state"),
    [],
    ({ type }) => type === "state" || type === "disconnected",
  );
  useTheme(query.value?.theme ?? "system");
  const asking = query.value?.workspaces.reduce(
    (sum, { question_count }) => sum + question_count,
    0,
  );
  useEffect(() => void (document.title = asking ? `(${asking}) Colossus` : "Colossus"), [asking]);

  if (query.value) return <Screens state={query.value} />;
  return (
    <main class="centered">
      <Shown query={query}>{() => null}</Shown>
    </main>
  );
}

function Screens({ state }: { state: State }): VNode {
  const workspace = state.workspaces.find(({ id }) => id === state.selected);
  const [isSettingUp, setIsSettingUp] = useState(!workspace || state.models.length === 0);
  const [settingsPage, setSettingsPage] = useState<SettingsPage>();
  if (state.damage) return <DamagedSettings message={state.damage.message} />;
  return (
    <>
      {isSettingUp || !workspace ? (
        <FirstRun
          state={state}
          workspace={workspace}
          onDone={() => setIsSettingUp(false)}
          onSettings={setSettingsPage}
        />
      ) : (
        <WorkspaceScreen
          key={workspace.id}
          state={state}
          workspace={workspace}
          onSettings={() => setSettingsPage("Models")}
        />
      )}
      {settingsPage && (
        <Settings
          state={state}
          workspace={workspace}
          firstPage={settingsPage}
          onClose={() => setSettingsPage(undefined)}
        />
      )}
      {state.asks_in_terminal && (
        <Dialog title="Answer in the terminal" onClose={() => {}}>
          <p class="dialog-body note">
            <SquareTerminal /> Desktop is asking in the terminal where you started it. An empty
            answer cancels.
          </p>
        </Dialog>
      )}
    </>
  );
}

function DamagedSettings({ message }: { message: string }): VNode {
  const attempt = useAttempt();
  return (
    <main class="centered">
      <div class="card">
        <h1>Your settings cannot be read</h1>
        <Failure message={attempt.failure ?? message} />
        <p class="muted">
          The file is kept under another name. Add your folders again, and their threads are there.
        </p>
        <div class="buttons">
          <button
            type="button"
            class="primary"
            onClick={() => attempt.run(() => execute("set_aside_settings"))}
          >
            Start with new settings
          </button>
        </div>
      </div>
    </main>
  );
}
