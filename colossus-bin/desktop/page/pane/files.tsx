// The Workspace's files, to read.

import { ArrowLeft, Binary, File, Folder, Link, X } from "lucide-preact";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Empty, IconButton } from "../../../ui/controls.js";
import { isThreadUpdate, useQuery, useSettled } from "../hooks.js";
import { browse } from "../host.js";
import type { Workspace } from "../protocol.js";
import { Shown } from "../../../ui/shown.js";
import type { PaneProps } from "./pane.js";

const MAX_DOCUMENTS = 8;
const ICONS = { folder: Folder, file: File, other: Link };

interface Listing {
  entries: { path: string; kind: keyof typeof ICONS }[];
  is_cut: boolean;
}

const nameOf = (path: string): string => path.slice(path.lastIndexOf("/") + 1);

export function Files({ workspace }: PaneProps): VNode {
  const [folder, setFolder] = useState("");
  const [typed, setTyped] = useState("");
  const [documents, setDocuments] = useState<string[]>([]);
  const [shown, setShown] = useState<string>();
  const text = useSettled(typed.trim());
  const listing = useQuery(
    () =>
      text
        ? browse<Listing>(workspace, "search", { text })
        : browse<Listing>(workspace, "list", { path: folder }),
    [text, folder],
    isThreadUpdate,
  );

  function open(path: string): void {
    if (!documents.includes(path)) setDocuments([...documents, path].slice(-MAX_DOCUMENTS));
    setShown(path);
  }
  function close(path: string): void {
    setDocuments(documents.filter((other) => other !== path));
    if (path === shown) setShown(undefined);
  }
  const goBack = (): void =>
    shown ? setShown(undefined) : setFolder(folder.split("/").slice(0, -1).join("/"));

  return (
    <>
      <div class="pane-bar">
        <IconButton icon={ArrowLeft} label="Back" disabled={!shown && !folder} onClick={goBack} />
        {shown ? (
          <code class="name">{shown}</code>
        ) : (
          <input
            type="search"
            aria-label="Find a file"
            placeholder={folder || "Find a file"}
            value={typed}
            onInput={(event) => setTyped(event.currentTarget.value)}
          />
        )}
      </div>
      {documents.length > 0 && (
        <div class="documents">
          {documents.map((path) => (
            <span key={path} class="chip">
              <button
                type="button"
                class="quiet"
                aria-current={path === shown}
                onClick={() => setShown(path)}
              >
                {nameOf(path)}
              </button>
              <IconButton icon={X} label={`Close ${path}`} onClick={() => close(path)} />
            </span>
          ))}
        </div>
      )}
      {shown ? (
        <Document workspace={workspace} path={shown} />
      ) : (
        <div class="pane-body">
          <Shown query={listing}>
            {({ entries, is_cut }) => (
              <>
                <ul class="list">
                  {entries.map(({ path, kind }) => {
                    const Icon = ICONS[kind];
                    return (
                      <li key={path}>
                        <button
                          type="button"
                          onClick={() => (kind === "folder" ? setFolder(path) : open(path))}
                        >
                          <Icon />
                          <span class="name">{text ? path : nameOf(path)}</span>
                        </button>
                      </li>
                    );
                  })}
                </ul>
                {entries.length === 0 && !is_cut && (
                  <p class="hint">{text ? "No path has that text." : "This folder is empty."}</p>
                )}
                {is_cut && <p class="hint">This list is cut. Search for more of a name.</p>}
              </>
            )}
          </Shown>
        </div>
      )}
    </>
  );
}

function Document({ workspace, path }: { workspace: Workspace; path: string }): VNode {
  const query = useQuery(
    () => browse<{ text: string | null; is_cut: boolean }>(workspace, "read", { path }),
    [path],
    isThreadUpdate,
  );
  return (
    <Shown query={query}>
      {({ text, is_cut }) =>
        text === null ? (
          <Empty icon={Binary} title="This file is binary" />
        ) : (
          <>
            <div class="code document" role="group" aria-label={path} tabIndex={0}>
              {text
                .replace(/\r?\n$/, "")
                .split(/\r?\n/)
                .map((line, index) => (
                  <div key={index} data-number={index + 1}>
                    <span>{line}</span>
                  </div>
                ))}
            </div>
            {is_cut && <p class="hint">Only the start of this file is shown.</p>}
          </>
        )
      }
    </Shown>
  );
}
