//! The events that a run shows to those who follow it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    AnswerInfo, Approval, Citation, Error, HostedCall, JobInfo, RunInfo, SnapshotInfo, StepState,
    ToolCall, ToolResult, Usage,
};

/// Something that a run has just done. All its text is redacted, and none of it is trusted.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunEvent {
    /// The model is being asked for its next reply.
    #[non_exhaustive]
    TurnStarted {
        /// The turn's number, from 1. A turn that is tried again starts again with the same number.
        turn: u32,
    },
    /// More of the summary of the model's reasoning, if the run's settings ask for that.
    Reasoning(
        #[serde(with = "text_field")]
        #[schemars(with = "text_field::Text<'static>")]
        String,
    ),
    /// More of the model's reply.
    Text(
        #[serde(with = "text_field")]
        #[schemars(with = "text_field::Text<'static>")]
        String,
    ),
    /// More of a tool call that the model is writing. The `ToolCall` with this id follows, unless
    /// the turn is discarded or the run stops first.
    #[non_exhaustive]
    ToolCallDelta {
        /// The id that the call will have.
        call_id: String,
        /// The tool's name.
        name: String,
        /// The next piece of the arguments' JSON.
        arguments: String,
    },
    /// A typed answer as far as the model has written it. It replaces the one before, and has not
    /// been checked against the type.
    #[non_exhaustive]
    PartialOutput {
        /// The fields and items so far.
        value: serde_json::Value,
    },
    /// All that the latest turn has shown is withdrawn: its reasoning, text, deltas and partial
    /// output. Any of it that still counts is then sent again.
    Discarded,
    /// The provider ran one of its own tools for the turn that just ended.
    HostedCall(HostedCall),
    /// A source of the reply that just ended.
    Citation(Citation),
    /// The tokens of the turn that just ended.
    Usage(Usage),
    /// A tool call is about to be checked and run.
    ToolCall(ToolCall),
    /// A running tool has something to show.
    #[non_exhaustive]
    ToolProgress {
        /// The call that is running.
        call_id: String,
        /// The next piece of its output or status.
        text: String,
    },
    /// A tool call has ended.
    ToolResult(ToolResult),
    /// A request is going to the approver, or is about to park the run.
    Approval(Box<Approval>),
    /// An approval has been answered, or has expired.
    Answered(Box<AnswerInfo>),
    /// Another named agent has taken the session over.
    #[non_exhaustive]
    HandedOff {
        /// The agent's name.
        agent: String,
    },
    /// A model call failed before it said anything, and another follows.
    #[non_exhaustive]
    Retry {
        /// Why the call failed.
        error: Error,
        /// The model that is tried next: the same one, or a fallback.
        model: String,
        /// How long the run waits before it tries.
        delay: std::time::Duration,
    },
    /// Older messages were replaced by a summary, to fit the model's window.
    Compacted(SnapshotInfo),
    /// A steering message is on its way to the model.
    Steered(
        #[serde(with = "text_field")]
        #[schemars(with = "text_field::Text<'static>")]
        String,
    ),
    /// Something that the runtime did by itself and a person should know, such as an automatic
    /// approval.
    Notice(
        #[serde(with = "text_field")]
        #[schemars(with = "text_field::Text<'static>")]
        String,
    ),
    /// A child agent's job has been queued, has started or has stopped. It is in the journal.
    Child(Box<JobInfo>),
    /// A workflow's step has come to a state.
    #[non_exhaustive]
    Step {
        /// The step's path, such as `review` or `each[2].review`.
        path: String,
        /// The state that the step has come to.
        state: StepState,
    },
    /// The last event of every run.
    Finished(Box<RunInfo>),
}

/// Writes a string as `{"text": ...}`, because only an object can take the event's `type`.
mod text_field {
    use std::borrow::Cow;

    use schemars::JsonSchema;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Serialize, Deserialize, JsonSchema)]
    #[schemars(inline)]
    pub struct Text<'a> {
        text: Cow<'a, str>,
    }

    pub fn serialize<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
        Text { text: text.into() }.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
        Text::deserialize(deserializer).map(|field| field.text.into_owned())
    }
}
