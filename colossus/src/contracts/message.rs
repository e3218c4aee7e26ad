//! The messages of a conversation, with their tool calls and results.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::{Attachment, Citation, ErrorKind, RunId};
use crate::domain::name_methods;

/// One step of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "role", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Message {
    /// A prompt, or a note of the runtime's, which a model gets in the same way.
    #[non_exhaustive]
    User {
        /// What was asked.
        content: String,
        /// What went with it.
        #[serde(
            serialize_with = "super::attachment::names",
            skip_serializing_if = "Vec::is_empty",
            default
        )]
        #[schemars(with = "Vec<super::attachment::AttachmentName>")]
        attachments: Vec<Attachment>,
        /// True if the runtime wrote it, not the user. Examples are a correction, an undo's notice
        /// and the results of child agents.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        from_runtime: bool,
        /// In a session's messages, the run that this prompt started.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        run_id: Option<RunId>,
    },
    /// A model's reply.
    #[non_exhaustive]
    Assistant {
        /// What it said, which may be empty.
        content: String,
        /// The tools that it asked for.
        tool_calls: Vec<ToolCall>,
        /// The sources that its provider named.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        citations: Vec<Citation>,
        /// What its provider attached.
        #[serde(skip)]
        opaque: Option<Opaque>,
    },
    /// The one result of a tool call.
    Tool(ToolResult),
}

impl Message {
    pub(crate) fn user(content: String) -> Self {
        Self::User {
            content,
            attachments: Vec::new(),
            from_runtime: false,
            run_id: None,
        }
    }

    pub(crate) fn note(content: String) -> Self {
        Self::User {
            content,
            attachments: Vec::new(),
            from_runtime: true,
            run_id: None,
        }
    }

    /// The text of the prompt, reply or result.
    pub fn content(&self) -> &str {
        match self {
            Self::User { content, .. } | Self::Assistant { content, .. } => content,
            Self::Tool(result) => &result.content,
        }
    }

    /// The texts and images that go with a prompt or a result.
    pub fn attachments(&self) -> &[Attachment] {
        match self {
            Self::User { attachments, .. } => attachments,
            Self::Assistant { .. } => &[],
            Self::Tool(result) => &result.attachments,
        }
    }

    /// Returns the messages after the last reply, which the model has not seen yet.
    pub(crate) fn since_last_reply(messages: &[Self]) -> &[Self] {
        let is_reply = |message: &Self| matches!(message, Self::Assistant { .. });
        match messages.iter().rposition(is_reply) {
            Some(last_reply) => &messages[last_reply + 1..],
            None => messages,
        }
    }
}

/// A model's request to use a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolCall {
    /// Unique among the calls that a model is sent.
    pub id: String,
    /// The tool's own name, with its dots.
    pub name: String,
    /// JSON text as the model wrote it, so it may not parse.
    pub arguments: String,
    /// True if a secret was removed from the arguments. The call is refused if that was a known
    /// credential, or after a restart.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub redacted: bool,
}

/// How a tool call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(JsonSchema, strum::Display, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ToolStatus {
    /// It ran and succeeded.
    Completed,
    /// It reported an error.
    Failed,
    /// It was not allowed, and did not run.
    Denied,
    /// It named no tool or had bad arguments, and did not run.
    Invalid,
    /// The run ended before it began, or while it was only reading. It changed nothing.
    NotStarted,
    /// It was waiting for an approval when the session moved on. The session is told later what
    /// came of it.
    Waiting,
    /// It may or may not have taken effect.
    OutcomeUnknown,
}

name_methods!(ToolStatus);

impl ToolStatus {
    /// Returns the status of a call that failed with this kind of error. `None` means that the
    /// call gets no result, because the error stops or parks the run.
    pub(crate) fn after(error: ErrorKind) -> Option<Self> {
        match error {
            ErrorKind::Waiting | ErrorKind::Storage | ErrorKind::Busy | ErrorKind::Damaged => None,
            ErrorKind::Denied => Some(Self::Denied),
            ErrorKind::InvalidToolCall => Some(Self::Invalid),
            ErrorKind::OutcomeUnknown => Some(Self::OutcomeUnknown),
            ErrorKind::Cancelled => Some(Self::NotStarted),
            _ => Some(Self::Failed),
        }
    }
}

/// What came of a tool call, after redaction and policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    /// The texts and images that the tool attached. As JSON they are only named.
    #[serde(
        serialize_with = "super::attachment::names",
        skip_serializing_if = "Vec::is_empty",
        default
    )]
    #[schemars(with = "Vec<super::attachment::AttachmentName>")]
    pub attachments: Vec<Attachment>,
}

impl ToolResult {
    /// Whether the call failed, or ran a command that did.
    pub(crate) fn has_failed(&self) -> bool {
        let exit_code = self.content.strip_prefix(r#"{"exit_code":"#);
        let has_command_failed =
            self.name == "shell.run" && exit_code.is_some_and(|rest| !rest.starts_with('0'));
        self.status != ToolStatus::Completed || has_command_failed
    }

    /// Makes the result of a call, without attachments.
    pub(crate) fn new(call: &ToolCall, status: ToolStatus, content: String) -> Self {
        Self {
            call_id: call.id.clone(),
            name: call.name.clone(),
            status,
            content,
            attachments: Vec::new(),
        }
    }

    /// Serializes the result as the journal keeps it, which is with its attachments' data.
    pub(super) fn serialize_whole<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Whole<'a> {
            call_id: &'a str,
            name: &'a str,
            status: ToolStatus,
            content: &'a str,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            attachments: &'a [Attachment],
        }
        let whole = Whole {
            call_id: &self.call_id,
            name: &self.name,
            status: self.status,
            content: &self.content,
            attachments: &self.attachments,
        };
        whole.serialize(serializer)
    }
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
