// Side conversations that begin with what was said in a thread, and leave that thread as it is.

import { ArrowLeft, MessagesSquare } from "lucide-preact";
import type { VNode } from "preact";
import { Empty, IconButton } from "../../../ui/controls.js";
import { age } from "../../../ui/text.js";
import type { SessionInfo } from "../../../ui/types.js";
import { Conversation } from "../conversation.js";
import { isThreadUpdate, useQuery } from "../hooks.js";
import { call } from "../host.js";
import { Shown } from "../../../ui/shown.js";
import type { PaneProps } from "./pane.js";

export function Asides({ state, workspace, session, view, onView }: PaneProps): VNode {
  const query = useQuery(
    async () =>
      session
        ? call<SessionInfo[]>(workspace, "sessions.list", { metadata: { aside_of: session } })
        : [],
    [session, view.aside],
    isThreadUpdate,
  );
  if (view.aside) {
    return (
      <>
        <div class="pane-bar">
          <IconButton
            icon={ArrowLeft}
            label="All Asides"
            onClick={() => onView({ tab: "Asides" })}
          />
          <span class="name muted">The thread does not see this.</span>
        </div>
        <Conversation key={view.aside} state={state} workspace={workspace} session={view.aside} />
      </>
    );
  }
  return (
    <Shown query={query}>
      {(asides) =>
        asides.length === 0 ? (
          <Empty icon={MessagesSquare} title="No Asides">
            <p>Start one below any answer, to ask something without adding it to the thread.</p>
          </Empty>
        ) : (
          <ul class="list pane-body">
            {asides.map(({ id, updated_at }, index) => (
              <li key={id}>
                <button type="button" onClick={() => onView({ tab: "Asides", aside: id })}>
                  <MessagesSquare />
                  <span class="name">Aside {asides.length - index}</span>
                  {state.questions.some((asked) => asked.session === id) && (
                    <span class="badge urgent">Needs you</span>
                  )}
                  <small>{age(updated_at)}</small>
                </button>
              </li>
            ))}
          </ul>
        )
      }
    </Shown>
  );
}
