// Setup packages: the review of a new one, and what can be taken from the saved ones.

import { Trash2 } from "lucide-preact";
import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { Failure, IconButton } from "../../../ui/controls.js";
import { counted } from "../../../ui/text.js";
import { useAttempt, type Attempt } from "../../../ui/hooks.js";
import { useQuery } from "../hooks.js";
import { execute } from "../host.js";
import type { OfferedModel, State } from "../protocol.js";
import { Shown } from "../../../ui/shown.js";
import { KeyButtons } from "./models.js";

interface Package {
  hash: string;
  name: string;
  description: string;
  models: OfferedModel[];
  icons: Record<string, string>;
  authorities: { fingerprints: string[] } | null;
}

interface Listed {
  hash: string;
  name: string;
  content: { Ok: Package } | { Err: { message: string } };
  is_trusted: boolean;
}

export function Packages({ state }: { state: State }): VNode {
  const [opened, setOpened] = useState<Package>();
  const attempt = useAttempt();
  const saved = useQuery(
    () => execute<Listed[]>("packages"),
    [],
    ({ type }) => type === "state",
  );
  async function open(): Promise<void> {
    setOpened(await execute<Package>("open_package"));
  }
  async function save(hash: string): Promise<void> {
    await execute("save_package", { hash });
    setOpened(undefined);
    saved.reload();
  }
  const isUpdate = saved.value?.some(({ name }) => name === opened?.name);
  return (
    <>
      <section>
        <h3>Setup packages</h3>
        <p class="muted">
          A <code>.colossus-setup</code> file lists a team's models. Saving one turns nothing on.
        </p>
        <div>
          <button type="button" disabled={attempt.isBusy} onClick={() => attempt.run(open)}>
            Open a package
          </button>
        </div>
        {attempt.failure && <Failure message={attempt.failure} />}
      </section>
      {opened && (
        <section>
          <h3>Review {opened.name}</h3>
          <Content content={opened} />
          {opened.authorities && (
            <p class="muted">It has a CA bundle, which is not trusted until you say so.</p>
          )}
          <div class="buttons">
            <button type="button" class="quiet" onClick={() => setOpened(undefined)}>
              Cancel
            </button>
            <button type="button" onClick={() => attempt.run(() => save(opened.hash))}>
              {isUpdate ? "Replace the saved package" : "Save the package"}
            </button>
          </div>
        </section>
      )}
      <Shown query={saved}>
        {(saved) =>
          saved.map((listed) => (
            <Saved key={listed.hash} state={state} listed={listed} attempt={attempt} />
          ))
        }
      </Shown>
    </>
  );
}

function Saved({
  state,
  listed: { hash, name, content, is_trusted },
  attempt,
}: {
  state: State;
  listed: Listed;
  attempt: Attempt;
}): VNode {
  const send = (command: string, fields: object) => () =>
    attempt.run(() => execute(command, fields));
  function buttonsOf(offered: OfferedModel, index: number): VNode {
    const { base_url } = offered.endpoint;
    const isAdded = state.models.some(
      ({ name, endpoint }) => name === offered.name && endpoint.base_url === base_url,
    );
    return (
      <>
        {offered.credential_reference && <KeyButtons {...{ state, base_url, attempt }} />}
        {isAdded ? (
          <span class="badge good">Added</span>
        ) : (
          <button
            type="button"
            aria-label={`Add ${offered.name}`}
            disabled={attempt.isBusy}
            onClick={send("add_package_model", { hash, index })}
          >
            Add
          </button>
        )}
      </>
    );
  }
  const authorities = "Ok" in content && content.Ok.authorities;
  return (
    <section>
      <div class="row">
        <h3>{name}</h3>
        <span class="spacer" />
        <IconButton
          icon={Trash2}
          label={`Remove ${name}`}
          onClick={send("remove_package", { hash })}
        />
      </div>
      {"Ok" in content ? (
        <Content content={content.Ok} buttonsOf={buttonsOf} />
      ) : (
        <Failure message={content.Err.message} />
      )}
      {authorities && (
        <label class="row">
          <input
            type="checkbox"
            checked={is_trusted}
            onChange={send("trust_authorities", { hash: is_trusted ? null : hash })}
          />
          Trust its CA bundle, of {counted(authorities.fingerprints.length, "certificate")}
        </label>
      )}
    </section>
  );
}

function Content({
  content: { description, models, icons },
  buttonsOf,
}: {
  content: Package;
  buttonsOf?: (model: OfferedModel, index: number) => ComponentChildren;
}): VNode {
  return (
    <>
      {description && <p class="muted">{description}</p>}
      {models.map((model, index) => (
        <div key={index} class="entry">
          {Object.hasOwn(icons, model.provider) && (
            <img src={icons[model.provider]} alt="" width={20} height={20} />
          )}
          <b>{model.name}</b>
          <span class="name muted">{model.endpoint.base_url}</span>
          {buttonsOf?.(model, index)}
        </div>
      ))}
    </>
  );
}
