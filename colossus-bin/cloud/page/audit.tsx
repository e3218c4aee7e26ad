// Who changed what in a project, newest first.

import type { VNode } from "preact";
import { Shown } from "../../ui/shown.js";
import { withInvisiblesShown } from "../../ui/text.js";
import { Bar, useList } from "./parts.js";
import type { Place } from "./place.js";
import type { AuditRecord } from "./protocol.js";

const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "short", timeStyle: "medium" });

export function Audit({ place }: { place: Place }): VNode {
  const [records, earlier] = useList<AuditRecord>(`${place.api}/audit`, "id", 50);
  return (
    <>
      <Bar title="Audit log" />
      <Shown query={records}>
        {(records) => (
          <div class="page" role="group" aria-label="Records" tabIndex={0}>
            <ol class="column rows audit">
              {records.map(({ id, time, actor, action, detail }) => (
                <li key={id}>
                  <div class="row">
                    <code class="name">{action}</code>
                    <small>{TIME.format(new Date(time))}</small>
                  </div>
                  <p class="muted">
                    {withInvisiblesShown([`By ${actor}`, detail].filter(Boolean).join(" · "))}
                  </p>
                </li>
              ))}
            </ol>
            {earlier}
          </div>
        )}
      </Shown>
    </>
  );
}
