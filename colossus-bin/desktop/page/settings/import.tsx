// What a repository's configuration would change, and the button that imports it.

import { Fragment, type VNode } from "preact";
import { useState } from "preact/hooks";
import { Failure } from "../../../ui/controls.js";
import { counted } from "../../../ui/text.js";
import { useAttempt, type Attempt } from "../../../ui/hooks.js";
import { useQuery } from "../hooks.js";
import { act } from "../host.js";
import type { Access, McpServer, OfferedModel, State, Workspace } from "../protocol.js";
import { Shown } from "../../../ui/shown.js";
import { LEVELS } from "./access.js";
import { describeServer, Secrets } from "./mcp.js";
import { KeyButtons } from "./models.js";

const FILE = ".colossus/config.yaml";

interface Offer {
  hash: string;
  access: Access | null;
  hidden: string[];
  network: string[];
  mcp_servers: Record<string, McpServer>;
  models: OfferedModel[];
  left_out: string[];
}

type Resolution = "skip" | "replace" | { rename: string };

interface Props {
  state: State;
  workspace: Workspace;
}

export function Import({ state, workspace }: Props): VNode {
  const review = useQuery(() => act<Offer | null>(workspace, "review_import"), [workspace.id]);
  const attempt = useAttempt();
  const submit = (request: object): Promise<void> =>
    attempt.run(() => act(workspace, "import", request).finally(review.reload));
  return (
    <Shown query={review}>
      {(offer) =>
        offer ? (
          <Review key={offer.hash} {...{ state, workspace, offer, attempt }} onImport={submit} />
        ) : (
          <p class="muted">
            {workspace.name} has no <code>{FILE}</code> to import.
          </p>
        )
      }
    </Shown>
  );
}

function Review({
  state,
  workspace,
  offer,
  attempt,
  onImport,
}: Props & { offer: Offer; attempt: Attempt; onImport: (request: object) => unknown }): VNode {
  const [chosen, setChosen] = useState<Record<string, Resolution>>({});
  const ownServers = (workspace.choices ?? state.defaults).mcp_servers;
  const servers = Object.entries(offer.mcp_servers);
  const clashes = servers.map(([name]) => name).filter((name) => Object.hasOwn(ownServers, name));
  const resolutions = Object.fromEntries(clashes.map((name) => [name, chosen[name] ?? "skip"]));
  const level = LEVELS.find(([level]) => level === offer.access);
  const isCurrent = workspace.imported_hash === offer.hash;
  return (
    <>
      <section>
        <h3>
          <code>{FILE}</code>
        </h3>
        <p class="muted" role="status">
          {workspace.imported_hash &&
            (isCurrent ? "You have imported it. " : "It has changed since you imported it. ")}
          An import gives {workspace.name} settings of its own, and leaves the file as it is.
        </p>
      </section>
      {level && (
        <section>
          <h3>New level</h3>
          <p>
            <b>{level[1]}</b> <span class="muted">{level[2]}</span>
          </p>
        </section>
      )}
      <Names title="More hidden files" names={offer.hidden} />
      <Names title="More origins" names={offer.network} />
      {offer.models.length > 0 && (
        <section>
          <h3>Models</h3>
          {offer.models.map((model, index) => (
            <Model key={index} state={state} model={model} attempt={attempt} />
          ))}
        </section>
      )}
      {servers.length > 0 && (
        <section>
          <h3>More MCP servers</h3>
          {servers.map(([name, server]) => (
            <Fragment key={name}>
              <div class="entry wrapped">
                <b>{name}</b>
                <code class="name muted">{describeServer(server)}</code>
                {clashes.includes(name) && (
                  <Clash
                    name={name}
                    resolution={resolutions[name] ?? "skip"}
                    onChange={(resolution) => setChosen({ ...chosen, [name]: resolution })}
                  />
                )}
              </div>
              {resolutions[name] !== "skip" && <Secrets server={server} attempt={attempt} />}
            </Fragment>
          ))}
        </section>
      )}
      <Names title="Left out: misspelled, or not offered in Desktop" names={offer.left_out} />
      {attempt.failure && <Failure message={attempt.failure} />}
      <div class="buttons">
        <button
          type="button"
          disabled={attempt.isBusy}
          onClick={() => onImport({ hash: offer.hash, resolutions })}
        >
          Import these settings
        </button>
      </div>
    </>
  );
}

function Names({ title, names }: { title: string; names: string[] }): VNode | null {
  if (names.length === 0) return null;
  return (
    <section>
      <h3>{title}</h3>
      <ul class="names">
        {names.map((name) => (
          <li key={name}>
            <code>{name}</code>
          </li>
        ))}
      </ul>
    </section>
  );
}

function Model({
  state,
  model: { name, endpoint, context_window, is_primary, credential_reference },
  attempt,
}: {
  state: State;
  model: OfferedModel;
  attempt: Attempt;
}): VNode {
  const needsKey = credential_reference !== null && endpoint.preset !== "codex";
  return (
    <>
      <div class="entry">
        <b>{name}</b>
        <span class="name muted">{endpoint.base_url}</span>
        {context_window && <span class="muted">{counted(context_window, "token")}</span>}
        {is_primary && <span class="badge">Primary</span>}
        {needsKey && <KeyButtons state={state} base_url={endpoint.base_url} attempt={attempt} />}
      </div>
      {needsKey && (
        <p class="muted">
          The key that you enter takes the place of <code>{credential_reference}</code>.
        </p>
      )}
    </>
  );
}

function Clash({
  name,
  resolution,
  onChange,
}: {
  name: string;
  resolution: Resolution;
  onChange: (resolution: Resolution) => void;
}): VNode {
  const isRenamed = typeof resolution === "object";
  return (
    <>
      <select
        aria-label={`You have a server named ${name}`}
        value={isRenamed ? "rename" : resolution}
        onChange={({ currentTarget: { value } }) =>
          onChange(value === "skip" || value === "replace" ? value : { rename: `${name}-2` })
        }
      >
        <option value="skip">Keep mine</option>
        <option value="replace">Replace mine</option>
        <option value="rename">Keep both</option>
      </select>
      {isRenamed && (
        <input
          aria-label={`New name of ${name}`}
          size={10}
          value={resolution.rename}
          onInput={(event) => onChange({ rename: event.currentTarget.value })}
        />
      )}
    </>
  );
}
