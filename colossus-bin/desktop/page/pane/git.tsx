// What has changed since the last commit, and the commits before. Nothing here polls.

import {
  ArrowLeft,
  Check,
  ChevronRight,
  GitBranch,
  GitCommitHorizontal,
  RefreshCw,
} from "lucide-preact";
import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { Empty, IconButton } from "../../../ui/controls.js";
import { Diff } from "../../../ui/diff.js";
import { age, sentence } from "../../../ui/text.js";
import { useAttempt, type Query } from "../../../ui/hooks.js";
import { isThreadUpdate, useQuery } from "../hooks.js";
import { act, browse } from "../host.js";
import type { Workspace } from "../protocol.js";
import { Shown } from "../../../ui/shown.js";
import type { PaneProps } from "./pane.js";

const LISTS = {
  conflicted: "Conflicted",
  staged: "Staged",
  unstaged: "Not staged",
  untracked: "Untracked",
};
const MARKS = { added: "good", modified: "", deleted: "bad" };

interface ChangedFile {
  path: string;
  source: keyof typeof LISTS | { commit: string };
  change: keyof typeof MARKS;
}

interface ChangeList {
  branch: string | null;
  files: ChangedFile[];
  is_cut: boolean;
}

interface Commit {
  id: string;
  summary: string;
  author: string;
  time: number;
}

type FileDiff =
  { kind: "text"; text: string; is_cut: boolean } | { kind: "binary" } | { kind: "too_large" };

/** Draws a query of the repository, or says why there is none to read. */
function InRepository<Value>(props: {
  workspace: Workspace;
  query: Query<Value>;
  children: (value: Value) => ComponentChildren;
}): VNode {
  const { workspace, query } = props;
  const attempt = useAttempt();
  const allow = (): Promise<void> =>
    attempt.run(() => act(workspace, "allow_outer_repository").then(query.reload));
  const { kind, message = "" } = query.problem ?? {};
  if (kind !== "no_repository" && kind !== "outer_repository")
    return <Shown query={query}>{props.children}</Shown>;
  return (
    <Empty
      icon={GitBranch}
      title={kind === "no_repository" ? "No repository" : "The repository is outside this folder"}
    >
      <p>{sentence(attempt.failure ?? message)}</p>
      {kind === "outer_repository" && (
        <button type="button" onClick={allow}>
          Read it
        </button>
      )}
    </Empty>
  );
}

export function Changes({ workspace }: PaneProps): VNode {
  const query = useQuery(() => browse<ChangeList>(workspace, "changes"), [], isThreadUpdate);
  return (
    <InRepository workspace={workspace} query={query}>
      {(changes) => (
        <>
          <div class="pane-bar">
            <GitBranch />
            <span class="name">{changes.branch}</span>
            <IconButton icon={RefreshCw} label="Look again" onClick={query.reload} />
          </div>
          <div class="pane-body">
            {changes.files.length === 0 && (
              <Empty icon={Check} title="Nothing has changed since the last commit" />
            )}
            {Object.entries(LISTS).map(([source, title]) => {
              const files = changes.files.filter((file) => file.source === source);
              return (
                files.length > 0 && (
                  <section key={source}>
                    <h2>{title}</h2>
                    <FileList workspace={workspace} files={files} />
                  </section>
                )
              );
            })}
            {changes.is_cut && <p class="hint">Only the first 1,000 files are listed.</p>}
          </div>
        </>
      )}
    </InRepository>
  );
}

export function History({ workspace }: PaneProps): VNode {
  const [shown, setShown] = useState<Commit>();
  const query = useQuery(
    () => browse<{ commits: Commit[]; is_cut: boolean }>(workspace, "history"),
    [],
    isThreadUpdate,
  );
  if (shown)
    return <CommitFiles workspace={workspace} commit={shown} onBack={() => setShown(undefined)} />;
  return (
    <InRepository workspace={workspace} query={query}>
      {({ commits, is_cut }) => (
        <div class="pane-body">
          {commits.length === 0 && <Empty icon={GitCommitHorizontal} title="No commits yet" />}
          <ul class="list">
            {commits.map((commit) => (
              <li key={commit.id}>
                <button type="button" onClick={() => setShown(commit)}>
                  <GitCommitHorizontal />
                  <span class="name">{commit.summary}</span>
                  <small>
                    {commit.author} · {age(commit.time * 1000)}
                  </small>
                </button>
              </li>
            ))}
          </ul>
          {is_cut && <p class="hint">Only the latest 400 commits are listed.</p>}
        </div>
      )}
    </InRepository>
  );
}

function CommitFiles({
  workspace,
  commit,
  onBack,
}: {
  workspace: Workspace;
  commit: Commit;
  onBack: () => void;
}): VNode {
  const query = useQuery(
    () => browse<ChangeList>(workspace, "commit", { id: commit.id }),
    [commit.id],
  );
  return (
    <>
      <div class="pane-bar">
        <IconButton icon={ArrowLeft} label="Back" onClick={onBack} />
        <span class="name">{commit.summary}</span>
        <code class="muted">{commit.id.slice(0, 7)}</code>
      </div>
      <div class="pane-body">
        <Shown query={query}>
          {({ files, is_cut }) => (
            <>
              <FileList workspace={workspace} files={files} />
              {files.length === 0 && <p class="hint">It changed nothing that is shown here.</p>}
              {is_cut && <p class="hint">Only the first 1,000 files are listed.</p>}
            </>
          )}
        </Shown>
      </div>
    </>
  );
}

function FileList({ workspace, files }: { workspace: Workspace; files: ChangedFile[] }): VNode {
  const [open, setOpen] = useState<string>();
  return (
    <ul class="list">
      {files.map((file) => (
        <li key={file.path}>
          <button
            type="button"
            aria-expanded={file.path === open}
            onClick={() => setOpen(file.path === open ? undefined : file.path)}
          >
            <ChevronRight class="chevron" />
            <span class="name">{file.path}</span>
            <span class={`badge ${MARKS[file.change]}`}>{file.change}</span>
          </button>
          {file.path === open && <ShownDiff workspace={workspace} file={file} />}
        </li>
      ))}
    </ul>
  );
}

function ShownDiff({ workspace, file }: { workspace: Workspace; file: ChangedFile }): VNode {
  const { path, source } = file;
  const query = useQuery(
    () => browse<FileDiff>(workspace, "diff", { path, source }),
    [path, source],
    isThreadUpdate,
  );
  return (
    <Shown query={query}>
      {(diff) => {
        if (diff.kind === "binary") return <p class="hint">This file is binary.</p>;
        if (diff.kind === "too_large")
          return <p class="hint">This file is over 256 KiB, and is not compared.</p>;
        return (
          <>
            {diff.text ? <Diff text={diff.text} /> : <p class="hint">Its text is the same.</p>}
            {diff.is_cut && <p class="hint">Only the first 2,000 rows are shown.</p>}
          </>
        );
      }}
    </Shown>
  );
}
