// A project's members with their roles, and its own settings.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Failure } from "../../ui/controls.js";
import { useAttempt } from "../../ui/hooks.js";
import { Shown } from "../../ui/shown.js";
import { Bar, Confirm } from "./parts.js";
import { may, type Place } from "./place.js";
import type { Member, Role } from "./protocol.js";
import { change, read, useQuery } from "./server.js";

const ROLES: [Role, string][] = [
  ["viewer", "Viewer"],
  ["operator", "Operator"],
  ["approver", "Approver"],
  ["administrator", "Administrator"],
];

export function Members({ place }: { place: Place }): VNode {
  const members = useQuery(() => read<Member[]>(`${place.api}/members`), []);
  return (
    <>
      <Bar title="Members" />
      <div class="page" role="group" aria-label="Members and settings" tabIndex={0}>
        <div class="column sections">
          <section>
            <p class="muted">
              A Viewer reads. An Operator also starts and steers runs. An Approver answers
              approvals. An Administrator operates and manages, and does not approve.
            </p>
            <Shown query={members}>
              {(members) => (
                <>
                  {members.map((member) => (
                    <MemberCard key={member.id} place={place} member={member} />
                  ))}
                  {may(place, "administer") && <NewMember place={place} members={members} />}
                </>
              )}
            </Shown>
          </section>
          {may(place, "administer") && <ProjectSettings place={place} />}
          {place.me.may_create_projects && <NewProject />}
        </div>
      </div>
    </>
  );
}

function MemberCard({ place, member }: { place: Place; member: Member }): VNode {
  const [isRemoving, setIsRemoving] = useState(false);
  const attempt = useAttempt();
  const { subject, roles } = member;
  const save = (roles: Role[]): Promise<unknown> =>
    change("PUT", `${place.api}/members`, { subject, roles });
  function toggle(role: Role): void {
    const changed = roles.includes(role)
      ? roles.filter((other) => other !== role)
      : [...roles, role];
    void attempt.run(() => save(changed.length > 0 ? changed : ["viewer"]));
  }
  const isAdministrator = may(place, "administer");
  return (
    <div class="box" role="group" aria-label={member.name}>
      <div class="row">
        <span class="lines">
          <b>
            {member.name}
            {member.id === place.me.id && " (you)"}
          </b>
          {member.name !== subject && <code class="muted">{subject}</code>}
        </span>
        {isAdministrator && (
          <button type="button" class="quiet" onClick={() => setIsRemoving(true)}>
            Remove
          </button>
        )}
      </div>
      <div class="roles">
        {ROLES.map(([role, name]) =>
          isAdministrator ? (
            <button
              key={role}
              type="button"
              aria-pressed={roles.includes(role)}
              disabled={attempt.isBusy}
              onClick={() => toggle(role)}
            >
              {name}
            </button>
          ) : (
            roles.includes(role) && (
              <span key={role} class="badge">
                {name}
              </span>
            )
          ),
        )}
      </div>
      {attempt.failure && <Failure message={attempt.failure} />}
      {isRemoving && (
        <Confirm
          title={`Remove ${member.name}?`}
          verb="Remove them"
          onConfirm={() => save([])}
          onClose={() => setIsRemoving(false)}
        >
          They can no longer read this project. What they have queued stays queued.
        </Confirm>
      )}
    </div>
  );
}

/** A field with a button. It is emptied once `onSubmit` has succeeded. */
function OneField(props: {
  label: string;
  verb: string;
  onSubmit: (text: string) => Promise<unknown>;
}): VNode {
  const [text, setText] = useState("");
  const attempt = useAttempt();
  function submit(event: Event): void {
    event.preventDefault();
    void attempt.run(() => props.onSubmit(text.trim()).then(() => setText("")));
  }
  return (
    <>
      <form class="fields" onSubmit={submit}>
        <label class="field">
          {props.label}
          <input
            value={text}
            autocapitalize="none"
            onInput={(event) => setText(event.currentTarget.value)}
          />
        </label>
        <button disabled={attempt.isBusy || !text.trim()}>{props.verb}</button>
      </form>
      {attempt.failure && <Failure message={attempt.failure} />}
    </>
  );
}

function NewMember({ place, members }: { place: Place; members: Member[] }): VNode {
  async function add(subject: string): Promise<void> {
    if (members.some((member) => member.subject === subject)) {
      throw new Error("that is a member already; change their roles above");
    }
    await change("PUT", `${place.api}/members`, { subject, roles: ["viewer"] });
  }
  return (
    <OneField
      label="A new member's subject, shown to them at sign-in"
      verb="Add as a Viewer"
      onSubmit={add}
    />
  );
}

export function NewProject(): VNode {
  async function create(name: string): Promise<void> {
    location.hash = `#/${(await change("POST", "/projects", { name })).id}`;
  }
  return (
    <section>
      <h2>A new project</h2>
      <OneField label="Its name" verb="Create it" onSubmit={create} />
    </section>
  );
}

function ProjectSettings({ place: { api, project } }: { place: Place }): VNode {
  const [name, setName] = useState(project.name);
  const [days, setDays] = useState(String(project.retention_days ?? ""));
  const [isConfirming, setIsConfirming] = useState(false);
  const attempt = useAttempt();
  const retention_days = days ? Number(days) : null;
  const save = (): Promise<unknown> => change("PUT", api, { name, retention_days });
  function submit(event: Event): void {
    event.preventDefault();
    if ((retention_days ?? Infinity) < (project.retention_days ?? Infinity)) setIsConfirming(true);
    else void attempt.run(save);
  }
  return (
    <section>
      <h2>This project</h2>
      <form class="fields" onSubmit={submit}>
        <label class="field">
          Name
          <input required value={name} onInput={(event) => setName(event.currentTarget.value)} />
        </label>
        <label class="field">
          Days to keep an idle thread
          <input
            type="number"
            min={1}
            placeholder="For ever"
            value={days}
            onInput={(event) => setDays(event.currentTarget.value)}
          />
        </label>
        <button disabled={name === project.name && retention_days === project.retention_days}>
          Save
        </button>
      </form>
      {attempt.failure && <Failure message={attempt.failure} />}
      {isConfirming && (
        <Confirm
          title="Delete old threads?"
          verb="Delete them"
          onConfirm={save}
          onClose={() => setIsConfirming(false)}
        >
          Every thread that has been idle for {days} days is deleted, now and from now on.
        </Confirm>
      )}
    </section>
  );
}
