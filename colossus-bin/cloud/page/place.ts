// What every screen of a project is given, and the addresses of those screens.

import type { Agent, Me, Project, Queued, Role } from "./protocol.js";
import { change } from "./server.js";

export interface Place {
  me: Me;
  project: Project;
  /** The start of its routes in the API. */
  api: string;
  agents: Agent[];
}

const ROLES_THAT_MAY = {
  operate: ["operator", "administrator"],
  cancel: ["operator", "approver", "administrator"],
  approve: ["approver"],
  administer: ["administrator"],
} satisfies Record<string, Role[]>;

/** Says which controls to show. The server decides. */
export function may({ project }: Place, what: keyof typeof ROLES_THAT_MAY): boolean {
  return ROLES_THAT_MAY[what].some((role) => project.roles.includes(role));
}

export function addressOf({ project }: Place, ...parts: string[]): string {
  return `#/${[project.id, ...parts].join("/")}`;
}

export function agentOf({ agents }: Place, id: string): Agent | undefined {
  return agents.find((agent) => agent.id === id);
}

export function describeAgent(agent: Agent | undefined): string {
  return agent ? `${agent.name} on ${agent.host}` : "";
}

export function command({ api }: Place, operation: string, fields: object): Promise<Queued> {
  return change("POST", `${api}/commands`, { operation, ...fields });
}
