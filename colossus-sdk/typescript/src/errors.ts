// The ways in which a call can fail.

import type * as types from "./generated/types.js";

/** A failure. Its message says what went wrong, and ends with the remedy. */
export class ColossusError extends Error {
  override name = "ColossusError";
  /** What kind of failure it is. Match on this, and not on the message. */
  readonly kind: types.ErrorKind;
  readonly remedy: string | undefined;
  /** Whether the same call may succeed later. */
  retryable = false;
  /** The run in which it happened, if one had started. */
  runId: string | undefined;
  sessionId: string | undefined;
  /** That run as it stopped, with its usage and its unknown effects. */
  run: types.Run | undefined;

  constructor(kind: types.ErrorKind, message: string, remedy?: string, options?: ErrorOptions) {
    super(remedy && !message.endsWith(remedy) ? `${message}; ${remedy}` : message, options);
    this.kind = kind;
    this.remedy = remedy;
  }
}

/** A change may or may not have happened. A tool throws this if it cannot tell. */
export class OutcomeUnknownError extends ColossusError {
  override name = "OutcomeUnknownError";

  constructor(message: string, remedy?: string, options?: ErrorOptions) {
    super("outcome_unknown", message, remedy, options);
  }
}

/**
 * The `colossus` program cannot be started, is of another release, or has ended. A call that was
 * under way may or may not have taken effect. It is not sent again.
 */
export class SidecarError extends ColossusError {
  override name = "SidecarError";
  /** The end of what the program wrote there. */
  stderr = "";
}

/** Converts an error as the sidecar writes it. */
export function errorFrom(fields: types.Error): ColossusError {
  const remedy = fields.remedy ?? undefined;
  const error =
    fields.kind === "outcome_unknown"
      ? new OutcomeUnknownError(fields.message, remedy)
      : new ColossusError(fields.kind, fields.message, remedy);
  error.retryable = fields.retryable;
  error.runId = fields.run_id ?? undefined;
  error.sessionId = fields.session_id ?? undefined;
  return error;
}
