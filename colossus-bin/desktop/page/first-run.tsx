// The choice of a folder, a model and a level of access.

import { Check, FolderOpen } from "lucide-preact";
import type { VNode } from "preact";
import { Failure } from "../../ui/controls.js";
import { useAttempt } from "../../ui/hooks.js";
import { execute, saveChoices } from "./host.js";
import type { State, Workspace } from "./protocol.js";
import { AccessLevels } from "./settings/access.js";
import { ModelForm } from "./settings/models.js";
import type { SettingsPage } from "./settings/settings.js";

interface Props {
  state: State;
  workspace: Workspace | undefined;
  onDone: () => void;
  onSettings: (page: SettingsPage) => void;
}

export function FirstRun({ state, workspace, onDone, onSettings }: Props): VNode {
  const attempt = useAttempt();
  const choices = workspace?.choices ?? state.defaults;
  const model = state.models.find(({ id }) => id === choices.model) ?? state.models[0];
  return (
    <main class="centered">
      <div class="card">
        <header>
          <h1>Welcome to Colossus</h1>
          <p class="muted">
            Give an agent a folder. You see all that it does, and you can undo it.
          </p>
        </header>
        <section>
          <h2>Folder</h2>
          {workspace ? (
            <p class="chosen">
              <Check /> <b>{workspace.name}</b> <span class="muted">{workspace.path}</span>
            </p>
          ) : (
            <div>
              <button type="button" onClick={() => attempt.run(() => execute("add_workspace"))}>
                <FolderOpen /> Choose a folder
              </button>
            </div>
          )}
        </section>
        <section>
          <h2>Model</h2>
          {model ? (
            <p class="chosen">
              <Check /> <b>{model.name}</b> <span class="muted">{model.endpoint.base_url}</span>
            </p>
          ) : (
            <ModelForm state={state} />
          )}
        </section>
        <section>
          <h2>Access</h2>
          <AccessLevels
            access={choices.access}
            onChange={(access) => attempt.run(() => saveChoices(workspace, { ...choices, access }))}
          />
        </section>
        {attempt.failure && <Failure message={attempt.failure} />}
        <div class="buttons">
          <button
            type="button"
            class="quiet"
            disabled={!workspace}
            onClick={() => onSettings("Import")}
          >
            Import from the folder
          </button>
          <button type="button" class="quiet" onClick={() => onSettings("Packages")}>
            Use a setup package
          </button>
          <span class="spacer" />
          <button type="button" class="primary" disabled={!workspace || !model} onClick={onDone}>
            Start
          </button>
        </div>
      </div>
    </main>
  );
}
