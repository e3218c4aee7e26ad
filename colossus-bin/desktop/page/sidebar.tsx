// The Workspaces, and the threads of the selected one.

import {
  Archive,
  ArchiveRestore,
  Command,
  Folder,
  FolderPlus,
  Pencil,
  Pin,
  PinOff,
  Settings,
  SquarePen,
} from "lucide-preact";
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { Failure, IconButton } from "../../ui/controls.js";
import { age } from "../../ui/text.js";
import type { Approval, SessionInfo } from "../../ui/types.js";
import { useAttempt } from "../../ui/hooks.js";
import { isThreadUpdate, useQuery, useSettled } from "./hooks.js";
import { announce, call, execute } from "./host.js";
import type { State, Workspace } from "./protocol.js";
import { Shown } from "../../ui/shown.js";

const PAGE = 50;

interface ThreadsProps {
  state: State;
  workspace: Workspace;
  session: string | null;
  onThread: (id: string | null) => void;
}

interface Props extends ThreadsProps {
  /** Whether the Workspace has a sidecar to ask for its threads. */
  isOpen: boolean;
  onSettings: () => void;
  onPalette: () => void;
}

export function Sidebar(props: Props): VNode {
  const attempt = useAttempt();
  return (
    <nav class="sidebar" aria-label="Workspaces and threads">
      <header>
        <h2>Workspaces</h2>
        <IconButton
          icon={FolderPlus}
          label="Add a Workspace"
          onClick={() => attempt.run(() => execute("add_workspace"))}
        />
      </header>
      <ul class="list workspaces">
        {props.state.workspaces.map(({ id, name, path, running, question_count }) => (
          <li key={id}>
            <button
              type="button"
              title={path}
              aria-current={id === props.workspace.id}
              onClick={() => attempt.run(() => execute("select", { workspace: id }))}
            >
              <Folder />
              <span class="name">{name}</span>
              <Activity isAsking={question_count > 0} isRunning={running.length > 0} />
            </button>
          </li>
        ))}
      </ul>
      {attempt.failure && <Failure message={attempt.failure} />}
      {props.isOpen ? <Threads {...props} /> : <span class="spacer" />}
      <footer>
        <button type="button" class="quiet" onClick={props.onSettings}>
          <Settings /> Settings
        </button>
        <IconButton icon={Command} label="Commands" onClick={props.onPalette} />
      </footer>
    </nav>
  );
}

function Activity({
  isAsking,
  isRunning,
}: {
  isAsking: boolean;
  isRunning: boolean;
}): VNode | null {
  if (isAsking) return <span class="badge urgent">Needs you</span>;
  return isRunning ? <span class="spinner" role="img" aria-label="Running" /> : null;
}

/** Reads the newest pages of a listing, and says whether there may be more. */
async function readPages(
  workspace: Workspace,
  request: object,
  pageCount: number,
): Promise<{ sessions: SessionInfo[]; hasMore: boolean }> {
  const sessions: SessionInfo[] = [];
  for (let page = 1; page <= pageCount; page += 1) {
    const paging = { limit: PAGE, before: sessions.at(-1)?.id };
    sessions.push(
      ...(await call<SessionInfo[]>(workspace, "sessions.list", { ...request, ...paging })),
    );
    if (sessions.length < page * PAGE) return { sessions, hasMore: false };
  }
  return { sessions, hasMore: true };
}

function Threads(props: ThreadsProps): VNode {
  const [typed, setTyped] = useState("");
  const [showsArchive, setShowsArchive] = useState(false);
  const [pageCount, setPageCount] = useState(1);
  const search = useSettled(typed.trim()) || undefined;

  const query = useQuery(
    async () => {
      const metadata = showsArchive ? { archived: "yes" } : {};
      const { sessions, hasMore } = await readPages(
        props.workspace,
        { search, metadata },
        pageCount,
      );
      const pinned = await call<SessionInfo[]>(props.workspace, "sessions.list", {
        search,
        metadata: { pinned: "yes" },
      });
      const threads = [...pinned, ...sessions.filter(({ metadata }) => !metadata["pinned"])].filter(
        ({ made_for, metadata }) =>
          !made_for && !metadata["aside_of"] && Boolean(metadata["archived"]) === showsArchive,
      );
      // Those that were left when Desktop ended. No run waits for them.
      const approvals = await call<Approval[]>(props.workspace, "approvals.list");
      return { threads, hasMore, parked: approvals.map(({ request }) => request.session_id) };
    },
    [search, showsArchive],
    isThreadUpdate,
  );
  useEffect(() => void (pageCount > 1 && query.reload()), [pageCount]);

  return (
    <>
      <header>
        <h2>{showsArchive ? "Archived threads" : "Threads"}</h2>
        <IconButton
          icon={Archive}
          label="Archived threads"
          isPressed={showsArchive}
          onClick={() => setShowsArchive(!showsArchive)}
        />
        <IconButton icon={SquarePen} label="New thread" onClick={() => props.onThread(null)} />
      </header>
      <input
        type="search"
        aria-label="Search threads"
        placeholder="Search"
        value={typed}
        onInput={(event) => setTyped(event.currentTarget.value)}
      />
      <div class="threads">
        <Shown query={query}>
          {({ threads, hasMore, parked }) => (
            <>
              <ul class="list">
                {threads.map((thread) => (
                  <ThreadItem
                    key={thread.id}
                    {...props}
                    thread={thread}
                    isParked={parked.includes(thread.id)}
                  />
                ))}
              </ul>
              {hasMore && (
                <button type="button" class="quiet" onClick={() => setPageCount(pageCount + 1)}>
                  Show older threads
                </button>
              )}
              {!hasMore && threads.length === 0 && (
                <p class="hint">{search ? "No thread has those words." : "None yet."}</p>
              )}
            </>
          )}
        </Shown>
      </div>
    </>
  );
}

function ThreadItem({
  state,
  workspace,
  session,
  onThread,
  thread,
  isParked,
}: ThreadsProps & { thread: SessionInfo; isParked: boolean }): VNode {
  const { id, metadata } = thread;
  const title = thread.title ?? "Untitled";
  const [isRenaming, setIsRenaming] = useState(false);
  const attempt = useAttempt();
  const change = (operation: string, fields: object): Promise<void> =>
    attempt.run(async () => {
      await call(workspace, operation, { id, ...fields });
      announce({ type: "thread", session: id });
    });
  const toggle = (name: string) => () =>
    change("sessions.set-metadata", { metadata: { [name]: metadata[name] ? null : "yes" } });

  if (isRenaming) {
    const finish = (typed: string): void => {
      setIsRenaming(false);
      if (typed.trim() && typed !== title) void change("sessions.rename", { title: typed.trim() });
    };
    return (
      <li>
        <TitleField title={title} onDone={finish} />
      </li>
    );
  }
  const isRunning = workspace.running.includes(id);
  return (
    <li>
      <button type="button" aria-current={id === session} onClick={() => onThread(id)}>
        {metadata["pinned"] && <Pin />}
        <span class="name">{title}</span>
        <Activity
          isAsking={isParked || state.questions.some((asked) => asked.session === id)}
          isRunning={isRunning}
        />
        {!isRunning && <small>{age(thread.updated_at)}</small>}
      </button>
      <span class="item-actions">
        <IconButton icon={Pencil} label={`Rename ${title}`} onClick={() => setIsRenaming(true)} />
        <IconButton
          icon={metadata["pinned"] ? PinOff : Pin}
          label={`${metadata["pinned"] ? "Unpin" : "Pin"} ${title}`}
          onClick={toggle("pinned")}
        />
        <IconButton
          icon={metadata["archived"] ? ArchiveRestore : Archive}
          label={`${metadata["archived"] ? "Restore" : "Archive"} ${title}`}
          onClick={toggle("archived")}
        />
      </span>
      {attempt.failure && <Failure message={attempt.failure} />}
    </li>
  );
}

function TitleField({ title, onDone }: { title: string; onDone: (typed: string) => void }): VNode {
  const field = useRef<HTMLInputElement>(null);
  useEffect(() => (field.current?.focus(), field.current?.select()), []);
  function onKeyDown(event: KeyboardEvent): void {
    if (event.isComposing || !field.current) return;
    if (event.key === "Escape") field.current.value = title;
    if (event.key === "Escape" || event.key === "Enter") field.current.blur();
  }
  return (
    <input
      ref={field}
      aria-label="Title"
      defaultValue={title}
      onKeyDown={onKeyDown}
      onBlur={(event) => onDone(event.currentTarget.value)}
    />
  );
}
