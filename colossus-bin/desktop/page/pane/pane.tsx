// The side pane.

import type { VNode } from "preact";
import { Tabs } from "../../../ui/controls.js";
import type { State, Workspace } from "../protocol.js";
import { Asides } from "./asides.js";
import { Files } from "./files.js";
import { Changes, History } from "./git.js";
import { Preview } from "./preview.js";
import { RunDetails } from "./run.js";

export const PANE_TABS = ["Files", "Changes", "History", "Asides", "Run", "Preview"] as const;

export interface PaneView {
  tab: (typeof PANE_TABS)[number];
  /** The run to describe. The default is the thread's latest. */
  run?: string;
  /** The Aside that is open. */
  aside?: string;
}

export interface PaneProps {
  state: State;
  workspace: Workspace;
  session: string | null;
  view: PaneView;
  onView: (view: PaneView) => void;
}

const CONTENTS = { Files, Changes, History, Asides, Run: RunDetails, Preview };

export function Pane(props: PaneProps): VNode {
  const Content = CONTENTS[props.view.tab];
  return (
    <aside class="pane" aria-label="Side pane">
      <header class="bar">
        <Tabs
          label="Side pane"
          names={PANE_TABS}
          selected={props.view.tab}
          onSelect={(tab) => props.onView({ tab })}
        />
      </header>
      <Content {...props} />
    </aside>
  );
}
