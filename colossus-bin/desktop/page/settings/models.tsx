// Models and their keys. A key is typed into a dialog of the host's, and never comes here.

import { KeyRound, Trash2 } from "lucide-preact";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Failure, IconButton } from "../../../ui/controls.js";
import { counted } from "../../../ui/text.js";
import type { ModelCard } from "../../../ui/types.js";
import { useAttempt, type Attempt } from "../../../ui/hooks.js";
import { useQuery } from "../hooks.js";
import { execute } from "../host.js";
import type { Preset, State } from "../protocol.js";
import { Shown } from "../../../ui/shown.js";

const CODEX_STATES = {
  signed_in: "Signed in",
  signed_out: "Signed out",
  unavailable: "The Codex program is not installed",
};

export function Models({ state }: { state: State }): VNode {
  const attempt = useAttempt();
  return (
    <>
      <section>
        <h3>Your models</h3>
        {state.models.length === 0 && (
          <p class="muted">None yet. Without one, a run only repeats its prompt.</p>
        )}
        {state.models.map(({ id, name, endpoint: { preset, base_url } }) => (
          <div key={id} class="entry">
            <b>{name}</b>
            <span class="name muted">{base_url}</span>
            {preset !== "codex" && (
              <KeyButtons state={state} base_url={base_url} attempt={attempt} />
            )}
            <IconButton
              icon={Trash2}
              label={`Remove ${name}`}
              onClick={() => attempt.run(() => execute("remove_model", { id }))}
            />
          </div>
        ))}
        {attempt.failure && <Failure message={attempt.failure} />}
      </section>
      <section>
        <h3>Add a model</h3>
        <ModelForm state={state} />
      </section>
    </>
  );
}

export function ModelForm({ state }: { state: State }): VNode {
  const presets = useQuery(() => execute<Preset[]>("presets"), []);
  const [chosen, setChosen] = useState<string>();
  return (
    <Shown query={presets}>
      {(presets) => {
        const preset = presets.find(({ id }) => id === chosen) ?? presets[0];
        return (
          <div class="model-form">
            <label class="field">
              Provider
              <select value={preset?.id} onChange={(event) => setChosen(event.currentTarget.value)}>
                {presets.map(({ id, name }) => (
                  <option key={id} value={id}>
                    {name}
                  </option>
                ))}
              </select>
            </label>
            {preset && <ModelFields key={preset.id} state={state} preset={preset} />}
          </div>
        );
      }}
    </Shown>
  );
}

function ModelFields({ state, preset }: { state: State; preset: Preset }): VNode {
  const [url, setUrl] = useState(preset.base_url ?? "");
  const [name, setName] = useState("");
  const [cards, setCards] = useState<ModelCard[]>();
  const attempt = useAttempt();
  const address = { preset: preset.id, base_url: url.trim().replace(/\/+$/, "") };
  const card = cards?.find(({ id }) => id === name);

  async function discover(): Promise<void> {
    const found = await execute<ModelCard[]>("discover", { address });
    setCards(found);
    setName((typed) => typed || (found[0]?.id ?? ""));
  }
  async function add(): Promise<void> {
    await execute("add_model", { address, name, context_window: card?.context_window_tokens });
    setName("");
  }

  return (
    <>
      <label class="field">
        Address
        <input
          value={url}
          placeholder="https://example.com/v1"
          onInput={(event) => setUrl(event.currentTarget.value)}
        />
      </label>
      <div class="row whole">
        <input
          aria-label="Model"
          placeholder="The model's id"
          list="model-ids"
          value={name}
          onInput={(event) => setName(event.currentTarget.value)}
        />
        <datalist id="model-ids">
          {cards?.map(({ id }) => (
            <option key={id} value={id} />
          ))}
        </datalist>
        <button
          type="button"
          disabled={attempt.isBusy || !url}
          onClick={() => attempt.run(discover)}
        >
          List models
        </button>
      </div>
      {cards && (
        <p class="muted whole" role="status">
          {counted(cards.length, "model")} found.
          {card &&
            ` The window of ${card.id} is ${card.context_window_tokens ? counted(card.context_window_tokens, "token") : "unknown"}.`}
        </p>
      )}
      {attempt.failure && (
        <div class="whole">
          <Failure message={attempt.failure} />
        </div>
      )}
      <div class="row whole">
        {preset.id === "codex" ? (
          <CodexSignIn attempt={attempt} />
        ) : (
          <KeyButtons state={state} base_url={address.base_url} attempt={attempt} />
        )}
        <span class="spacer" />
        <button
          type="button"
          disabled={attempt.isBusy || !name.trim()}
          onClick={() => attempt.run(add)}
        >
          Add the model
        </button>
      </div>
    </>
  );
}

export function KeyButtons({
  state,
  base_url,
  attempt,
}: {
  state: State;
  base_url: string;
  attempt: Attempt;
}): VNode {
  const isStored = state.keys.includes(base_url);
  const send = (command: string) => () => attempt.run(() => execute(command, { base_url }));
  return (
    <>
      <button type="button" disabled={attempt.isBusy} onClick={send("set_key")}>
        <KeyRound /> {isStored ? "Replace the key" : "Enter a key"}
      </button>
      {isStored && (
        <button type="button" class="quiet" onClick={send("remove_key")}>
          Remove the key
        </button>
      )}
    </>
  );
}

function CodexSignIn({ attempt }: { attempt: Attempt }): VNode {
  const { value: status, reload } = useQuery(
    () => execute<keyof typeof CODEX_STATES>("codex_status"),
    [],
  );
  const is_in = status === "signed_out";
  return (
    <>
      <span class="muted" role="status">
        {status && CODEX_STATES[status]}
      </span>
      {status && status !== "unavailable" && (
        <button
          type="button"
          disabled={attempt.isBusy}
          onClick={() => attempt.run(() => execute("sign_codex", { is_in }).then(reload))}
        >
          {is_in ? "Sign in" : "Sign out"}
        </button>
      )}
    </>
  );
}
