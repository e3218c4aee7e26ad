// The options for opening a workspace and for starting a run.

import type { Attachment } from "./attachment.js";
import type { CallOptions, Warn } from "./calls.js";
import type * as inputs from "./generated/inputs.js";
import type * as types from "./generated/types.js";
import type { Hook } from "./hook.js";
import type { Model } from "./model.js";
import type { CamelFields } from "./names.js";
import type { Schema } from "./schema.js";
import type { ScriptedModel } from "./testing.js";
import type { Tool } from "./tool.js";

/** Its `signal` aborts when the answer is no longer wanted. */
type Callback<Given, Answer> = (
  given: Given,
  options: { signal: AbortSignal },
) => Answer | Promise<Answer>;

export interface Callbacks {
  /** Answers approvals. Without it they are denied, and so they are if it throws. */
  onApproval?: Callback<types.Approval, boolean | inputs.Answer> | undefined;
  /** Offers the model the tool `user.ask`, and answers its questions. */
  onQuestion?: Callback<string, string | null | undefined> | undefined;
  /** Says whether a goal whose check is `host` is complete. */
  onGoalCheck?: Callback<types.GoalInfo, inputs.GoalVerdict> | undefined;
}

export interface SidecarOptions extends Callbacks {
  tools?: readonly Tool[] | undefined;
  /** The default is `console.warn`. */
  onWarning?: Warn | undefined;
}

/** The fields of a first message that this package fills in. */
type Filled = "version" | "tools" | "hooks" | "models" | "scripted_roles" | `answers_${string}`;

export interface OpenOptions
  extends SidecarOptions, CamelFields<Omit<inputs.Initialize, Filled | "app" | "desktop">> {
  /**
   * Your app's id, such as `com.example.support`, under which its state is kept. With `null`, the
   * configuration and the state are those of the `colossus` command.
   */
  app: string | null;
  /** The model of the role `primary`, which runs use unless they name another. */
  model?: Model | ScriptedModel | undefined;
  /** The models of other roles. */
  models?: Record<string, Model | ScriptedModel> | undefined;
  hooks?: readonly Hook[] | undefined;
}

export interface ConnectOptions
  extends SidecarOptions, CamelFields<Omit<inputs.Connect, Filled | "directory">> {}

export type CallerOptions = Omit<inputs.NarrowerCaller, "user">;

/** What a run has in this process, and so needs again when it is resumed. */
export interface ResumeOptions<Output> extends CallOptions {
  /** The schema that the answer must fit. */
  output?: Schema<Output> | undefined;
  /** A model for this run, instead of any role's. */
  model?: Model | undefined;
  /** Tools that only this run has. */
  tools?: readonly Tool[] | undefined;
  hooks?: readonly Hook[] | undefined;
  /** Any object for the run's tools and hooks. It never leaves this process. */
  localContext?: unknown;
}

export type Terms = CamelFields<
  Pick<
    inputs.RunRequest,
    "role" | "instructions" | "context" | "budget" | "max_turns" | "model_settings"
  >
>;

export interface RunOptions<Output = string>
  extends
    ResumeOptions<Output>,
    Terms,
    CamelFields<Pick<inputs.RunRequest, "session_id" | "replaces" | "plan" | "execute_plan_id">> {
  attachments?: readonly Attachment[] | undefined;
}
