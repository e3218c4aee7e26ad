// What the host replies with. Its side is in `src/host`.

import type { Theme } from "../../ui/hooks.js";
import type { Approval, MessagePage, SessionInfo, StreamEvent } from "../../ui/types.js";

export type Access = "read_only" | "development" | "unattended" | "unsandboxed";
export type Permission = "deny" | "ask" | "risk_auto" | "full_access";

export type McpServer = ({ command: string; args: string[] } | { url: string }) & {
  values?: Record<string, string>;
  secrets?: string[];
  allowed_tools?: string[];
};

export interface Choices {
  model: string | null;
  access: Access;
  hidden: string[];
  network: string[];
  mcp_servers: Record<string, McpServer>;
}

export interface Address {
  preset: string | null;
  base_url: string;
}

export interface Preset {
  id: string;
  name: string;
  base_url: string | null;
  credential_reference: string | null;
}

export interface Model {
  id: string;
  name: string;
  endpoint: Address;
  context_window: number | null;
}

export interface OfferedModel {
  name: string;
  provider: string;
  endpoint: Address;
  context_window: number | null;
  is_primary: boolean;
  credential_reference: string | null;
}

export interface Workspace {
  id: string;
  name: string;
  path: string;
  choices: Choices | null;
  imported_hash: string | null;
  permission: Permission;
  running: string[];
  question_count: number;
}

export type Question = { id: number; session: string | null } & (
  | { method: "approval.ask"; params: Approval }
  | { method: "question.ask"; params: { question: string } }
);

export interface State {
  workspaces: Workspace[];
  selected: string | null;
  questions: Question[];
  models: Model[];
  keys: string[];
  defaults: Choices;
  theme: Theme;
  allows_previews: boolean;
  damage: { message: string } | null;
  asks_in_terminal: boolean;
}

export interface OpenThread {
  session: SessionInfo;
  page: MessagePage;
  live: {
    serial: number;
    prompt: string | null;
    attachments: string[];
    events: StreamEvent[];
  } | null;
  queue: string[];
}

export type Update =
  | { type: "state" | "everything" | "disconnected" }
  | { type: "thread"; session: string }
  | { type: "event"; session: string; serial: number; index: number; event: StreamEvent };
