// What the server replies with. Its side is in `src/api`, and `/api/openapi.json` describes it.

export type Role = "viewer" | "operator" | "approver" | "administrator";

export type TaskStatus =
  | "queued"
  | "accepted"
  | "running"
  | "waiting"
  | "completed"
  | "failed"
  | "cancelled"
  | "withdrawn"
  | "outcome_unknown";

export interface User {
  id: string;
  subject: string;
  name: string;
}

export interface Me extends User {
  may_create_projects: boolean;
}

export interface Member extends User {
  roles: Role[];
}

export interface Project {
  id: string;
  name: string;
  retention_days: number | null;
  roles: Role[];
}

export interface Agent {
  id: string;
  name: string;
  host: string;
  workspace: string;
  scopes: string[];
  tools: string[];
  problem: string | null;
  is_revoked: boolean;
  is_online: boolean;
}

export interface Invitation {
  text: string | null;
  agent_id: string | null;
}

export interface Thread {
  id: string;
  agent_id: string;
  title: string;
  is_archived: boolean;
  last_task_id: string;
  updated_at: string;
  status: TaskStatus;
  needs_answer: boolean;
}

export interface Command {
  id: string;
  operation: "runs.steer" | "runs.cancel" | "approvals.answer" | "questions.answer";
  answers: string | null;
  state: "queued" | "refused" | "unknown";
  problem: string | null;
}

export interface Task {
  id: string;
  agent_id: string;
  thread_id: string;
  position: number;
  author: string;
  prompt: string;
  status: TaskStatus;
  problem: string | null;
  run_id: string | null;
  approvals: { id: string; request_hash: string }[];
  question: { id: string; text: string } | null;
  is_cut: boolean;
  created_at: string;
  commands: Command[];
}

export interface Queued {
  thread_id: string;
}

export interface AuditRecord {
  id: number;
  time: string;
  actor: string;
  action: string;
  target_id: string;
  detail: string;
}
