/**
 * An agent that acts only under explicit authority, survives a crash, and leaves evidence.
 * Start with `Colossus.openWorkspace`.
 */

export type { Attachment } from "./attachment.js";
export type { CallOptions, Stream } from "./calls.js";
export { Colossus } from "./colossus.js";
export type { Context } from "./context.js";
export { ColossusError, OutcomeUnknownError, SidecarError } from "./errors.js";
export type * as inputs from "./generated/inputs.js";
export type * as types from "./generated/types.js";
export { VERSION } from "./generated/version.js";
export { Hook, type Decision } from "./hook.js";
export { Model, type ModelOptions } from "./model.js";
export type { CallerOptions, ConnectOptions, OpenOptions, RunOptions } from "./options.js";
export type { Pages, PostOptions } from "./pages.js";
export type { Finished, Run } from "./run.js";
export type { Schema } from "./schema.js";
export { tool, type Tool, type ToolOptions } from "./tool.js";
