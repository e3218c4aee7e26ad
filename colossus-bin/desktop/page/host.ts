// The way to the host: Tauri's commands in the window, and HTTP in a browser.

import { Channel, invoke, isTauri } from "@tauri-apps/api/core";
import { Problem, requestText } from "../../ui/hooks.js";
import type { Choices, Update, Workspace } from "./protocol.js";

const RECONNECT_MS = 2000;

const listeners = new Set<(update: Update) => void>();

/** Takes the token from the page at the address that works once, and keeps it for reloads. */
function authorization(): Record<string, string> {
  const { dataset } = document.documentElement;
  if (dataset["token"]) {
    localStorage.setItem("token", dataset["token"]);
    delete dataset["token"];
    history.replaceState(null, "", "/");
  }
  return { authorization: `Bearer ${localStorage.getItem("token")}` };
}

export async function execute<Reply = void>(command: string, fields: object = {}): Promise<Reply> {
  const request = { command, ...fields };
  if (isTauri()) {
    return invoke<Reply>("execute", { command: request }).catch((problem: Problem) => {
      throw new Problem(problem.kind, problem.message ?? String(problem));
    });
  }
  const headers = { ...authorization(), "content-type": "application/json" };
  const body = requestText(request);
  const response = await fetch("/command", { method: "POST", headers, body }).catch(() => {
    throw new Problem(
      "disconnected",
      "Desktop is not running; start it again, and open its new address",
    );
  });
  if (response.status === 401) {
    throw new Problem(
      "disconnected",
      "this tab is not signed in; open the address that Desktop printed",
    );
  }
  if (!response.ok) throw new Problem("invalid_input", await response.text());
  const { reply, problem } = (await response.json()) as { reply: Reply; problem?: Problem };
  if (problem) throw new Problem(problem.kind, problem.message);
  return reply;
}

/** Does something in a Workspace, which must be the selected one. */
export function act<Reply = void>(
  workspace: Workspace,
  action: string,
  fields: object = {},
): Promise<Reply> {
  return execute("in", { workspace: workspace.id, action: { action, ...fields } });
}

let savingChoices: Promise<unknown> | undefined;

/** Replaces the choices that hold in a Workspace: its own, or else the shared ones. */
export function saveChoices(workspace: Workspace | undefined, choices: Choices): Promise<void> {
  const saving = workspace?.choices
    ? act(workspace, "set_choices", { choices })
    : execute("set_defaults", { choices });
  savingChoices = saving;
  return saving.finally(() => savingChoices === saving && (savingChoices = undefined));
}

/** Waits for a change that is being saved, so that a prompt goes to the model which is shown. */
export async function choicesSaved(): Promise<void> {
  await savingChoices;
}

/** Calls one of the operations that the host lets the page call. */
export function call<Reply = void>(
  workspace: Workspace,
  operation: string,
  request: object = {},
): Promise<Reply> {
  return act(workspace, "call", { operation, request });
}

export function browse<Reply>(
  workspace: Workspace,
  kind: string,
  fields: object = {},
): Promise<Reply> {
  return act(workspace, "browse", { query: { kind, ...fields } });
}

/** Returns the function that stops listening. */
export function onUpdate(listener: (update: Update) => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

/** Tells the whole page of something, as the host would. */
export function announce(update: Update): void {
  for (const listener of [...listeners]) listener(update);
}

export async function followUpdates(): Promise<void> {
  if (isTauri()) return invoke("send_updates", { channel: new Channel(announce) });
  for (;;) {
    await readUpdates().catch(() => {});
    announce({ type: "disconnected" });
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}

async function readUpdates(): Promise<void> {
  const response = await fetch("/updates", { headers: authorization() });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let piece; (piece = (await reader?.read())?.value);) {
    const lines = (unfinished + piece).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines) announce(JSON.parse(line) as Update);
  }
}
