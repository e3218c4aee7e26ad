// The choice of a model and of a permission, in the composer.

import type { VNode } from "preact";
import { type Attempt } from "../../ui/hooks.js";
import { act, saveChoices } from "./host.js";
import type { Permission, State, Workspace } from "./protocol.js";

const PERMISSIONS: Record<Permission, string> = {
  deny: "Deny",
  ask: "Ask",
  risk_auto: "Risk auto",
  full_access: "Full access",
};

export function Selectors({
  state,
  workspace,
  attempt,
}: {
  state: State;
  workspace: Workspace;
  attempt: Attempt;
}): VNode {
  const choices = workspace.choices ?? state.defaults;
  const model = state.models.find(({ id }) => id === choices.model) ?? state.models[0];
  const isLocked = workspace.running.length > 0 || attempt.isBusy;
  const chooseModel = (model: string): Promise<void> =>
    saveChoices(workspace, { ...choices, model });
  return (
    <>
      <select
        aria-label="Permission"
        value={workspace.permission}
        disabled={isLocked}
        onChange={({ currentTarget: { value: permission } }) =>
          attempt.run(() => act(workspace, "set_permission", { permission }))
        }
      >
        {Object.entries(PERMISSIONS).map(([value, name]) => (
          <option key={value} value={value}>
            {name}
          </option>
        ))}
      </select>
      <select
        aria-label="Model"
        value={model?.id}
        disabled={isLocked || !model}
        onChange={({ currentTarget: { value } }) => attempt.run(() => chooseModel(value))}
      >
        {state.models.map(({ id, name }) => (
          <option key={id} value={id}>
            {name}
          </option>
        ))}
        {!model && <option>No model</option>}
      </select>
    </>
  );
}
