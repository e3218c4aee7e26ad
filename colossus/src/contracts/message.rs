use std::fmt;

use serde::{Deserialize, Serialize};

use super::Attachment;
use crate::domain::named;

/// One step of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Message {
    /// A prompt.
    #[non_exhaustive]
    User {
        /// What was asked.
        content: String,
        /// What went with it.
        #[serde(serialize_with = "super::attachment::names", skip_serializing_if = "Vec::is_empty", default)]
        attachments: Vec<Attachment>,
    },
    /// A model's reply.
    #[non_exhaustive]
    Assistant {
        /// What it said, which may be empty.
        content: String,
        /// The tools that it asked for.
        tool_calls: Vec<ToolCall>,
        /// What its provider attached.
        #[serde(skip)]
        opaque: Option<Opaque>,
    },
    /// The one result of a tool call.
    Tool(ToolResult),
}

impl Message {
    pub(crate) fn user(content: String) -> Self {
        Self::User { content, attachments: Vec::new() }
    }

    /// The text of the prompt, reply or result.
    pub fn content(&self) -> &str {
        match self {
            Self::User { content, .. } | Self::Assistant { content, .. } => content,
            Self::Tool(result) => &result.content,
        }
    }
}

/// A model's request to use a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Unique among the calls that a model is sent.
    pub id: String,
    /// The tool's own name, with its dots.
    pub name: String,
    /// JSON text as the model wrote it, so it may not parse.
    pub arguments: String,
    /// A secret was removed from the arguments. The call is refused if that was a known credential, or after a restart.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub redacted: bool,
}

named! {
    /// How a tool call ended.
    pub enum ToolStatus {
        /// It ran and succeeded.
        Completed = "completed",
        /// It reported an error.
        Failed = "failed",
        /// It was not allowed, and did not run.
        Denied = "denied",
        /// It named no tool or had bad arguments, and did not run.
        Invalid = "invalid",
        /// The run ended before it began, or while it was only reading. It changed nothing.
        NotStarted = "not_started",
        /// It may or may not have taken effect.
        OutcomeUnknown = "outcome_unknown",
    }
}

/// What came of a tool call, after redaction and policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The call that this answers.
    pub call_id: String,
    /// The tool's name.
    pub name: String,
    /// How it ended.
    pub status: ToolStatus,
    /// The output or, for any other status than completed, the reason.
    pub content: String,
}

/// Hidden reasoning and signatures, which only the provider that made them can read back.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Opaque {
    pub(crate) origin: String,
    pub(crate) data: String,
}

impl fmt::Debug for Opaque {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Opaque")
    }
}
