// Settings, for all Workspaces or for the selected one. It opens without a sidecar.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Dialog, Failure, Tabs } from "../../../ui/controls.js";
import { useAttempt } from "../../../ui/hooks.js";
import { act, saveChoices } from "../host.js";
import type { Choices, State, Workspace } from "../protocol.js";
import { AccessSettings } from "./access.js";
import { Cloud } from "./cloud.js";
import { General } from "./general.js";
import { Import } from "./import.js";
import { McpServers } from "./mcp.js";
import { Models } from "./models.js";
import { Packages } from "./packages.js";

const PAGES = [
  "Models",
  "Access",
  "MCP servers",
  "Import",
  "Packages",
  "Cloud",
  "General",
] as const;

export type SettingsPage = (typeof PAGES)[number];

export interface ChoicesProps {
  choices: Choices;
  /** Resolves with whether the change was made. */
  onChange: (changes: Partial<Choices>) => Promise<boolean>;
}

export function Settings({
  state,
  workspace,
  firstPage,
  onClose,
}: {
  state: State;
  workspace: Workspace | undefined;
  firstPage: SettingsPage;
  onClose: () => void;
}): VNode {
  const [page, setPage] = useState(firstPage);
  const attempt = useAttempt();
  const own = workspace?.choices ? workspace : undefined;
  const choices = own?.choices ?? state.defaults;

  async function onChange(changes: Partial<Choices>): Promise<boolean> {
    let isMade = false;
    await attempt.run(async () => {
      await saveChoices(workspace, { ...choices, ...changes });
      isMade = true;
    });
    return isMade;
  }

  return (
    <Dialog title="Settings" kind="wide" onClose={onClose}>
      <div class="settings">
        <Tabs label="Settings" names={PAGES} selected={page} onSelect={setPage} />
        <div class="dialog-body">
          {workspace && (page === "Access" || page === "MCP servers") && (
            <label class="field">
              Applies to
              <select
                value={own ? "own" : "all"}
                disabled={attempt.isBusy}
                onChange={() =>
                  attempt.run(() =>
                    act(workspace, "set_choices", { choices: own ? null : choices }),
                  )
                }
              >
                <option value="all">Every Workspace that has no settings of its own</option>
                <option value="own">Only {workspace.name}</option>
              </select>
            </label>
          )}
          {attempt.failure && <Failure message={attempt.failure} />}
          {page === "Models" && <Models state={state} />}
          {page === "Access" && <AccessSettings choices={choices} onChange={onChange} />}
          {page === "MCP servers" && (
            <McpServers workspace={workspace} choices={choices} onChange={onChange} />
          )}
          {page === "Import" && workspace && <Import state={state} workspace={workspace} />}
          {page === "Cloud" && workspace && <Cloud workspace={workspace} />}
          {(page === "Import" || page === "Cloud") && !workspace && (
            <p class="muted">Add a Workspace first.</p>
          )}
          {page === "Packages" && <Packages state={state} />}
          {page === "General" && <General state={state} workspace={workspace} />}
          {page !== "General" && workspace?.running.length ? (
            <p class="muted">Changes take effect when the runs under way have ended.</p>
          ) : null}
        </div>
      </div>
    </Dialog>
  );
}
