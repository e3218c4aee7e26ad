//! A message of a history that was kept elsewhere, in the form of the Chat Completions API.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One message of a history to import. Its JSON is that of the Chat Completions API, so a stored
/// history can be deserialized as a `Vec<ChatMessage>`, with its tool calls and images.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ChatMessage {
    pub(crate) role: ChatRole,
    #[serde(default)]
    pub(crate) content: Option<ChatContent>,
    /// What an assistant said in place of an answer.
    #[serde(default)]
    pub(crate) refusal: Option<String>,
    /// The calls that an assistant made.
    #[serde(default)]
    pub(crate) tool_calls: Option<Vec<ChatCall>>,
    /// The call that a tool's message answers.
    #[serde(default)]
    pub(crate) tool_call_id: Option<String>,
}

impl ChatMessage {
    /// Makes a message that the user sent.
    pub fn user(text: impl Into<String>) -> Self {
        Self::new(ChatRole::User, text.into())
    }

    /// Makes a message that the assistant sent.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::new(ChatRole::Assistant, text.into())
    }

    fn new(role: ChatRole, text: String) -> Self {
        Self {
            role,
            content: Some(ChatContent::Text(text)),
            refusal: None,
            tool_calls: None,
            tool_call_id: None,
        }
    }
}

/// Who sent a message.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ChatRole {
    System,
    Developer,
    User,
    Assistant,
    Tool,
}

/// What a message says.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "a text, or a list of text, refusal, image_url and file parts"
)]
pub(crate) enum ChatContent {
    Text(String),
    Parts(Vec<ChatPart>),
}

/// One part of a message.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum ChatPart {
    Text { text: String },
    Refusal { refusal: String },
    ImageUrl { image_url: ChatImage },
    File { file: ChatFile },
}

/// An image of a message.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ChatImage {
    /// A `data:` URL.
    pub url: String,
}

/// A document of a message.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ChatFile {
    pub filename: Option<String>,
    /// A `data:` URL.
    pub file_data: Option<String>,
}

/// A tool call that an assistant made.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ChatCall {
    pub id: String,
    pub function: ChatFunction,
}

/// The tool and the arguments of a call.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ChatFunction {
    pub name: String,
    /// JSON, as text.
    pub arguments: String,
}
