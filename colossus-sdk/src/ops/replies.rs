//! The replies that are no record's own JSON. The command prints the same values.
//!
//! Their JSON is stable, and these Rust types are not.

use colossus_core::contracts::{Answer, Approval, ApprovalId, Attachment, RunId, SessionId};
use colossus_core::gateway::ToolOutput;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A session has been erased.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Erased {
    id: SessionId,
    erased: bool,
}

impl Erased {
    /// The reply for the session `id`.
    pub fn new(id: SessionId) -> Self {
        Self { id, erased: true }
    }
}

/// An approval has been answered.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Answered {
    id: ApprovalId,
    answer: Answer,
    /// The run that waited for it.
    run_id: Option<RunId>,
}

impl Answered {
    /// The reply for giving `approval` this answer.
    pub fn new(approval: &Approval, answer: Answer) -> Self {
        Self {
            id: approval.id,
            answer,
            run_id: approval.request.run_id,
        }
    }
}

/// What a tool returned.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ToolText {
    /// The text that a model would get.
    pub output: String,
    /// The images, PDFs and texts that came with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
}

impl From<String> for ToolText {
    fn from(output: String) -> Self {
        Self {
            output,
            attachments: Vec::new(),
        }
    }
}

impl From<ToolOutput> for ToolText {
    fn from(ToolOutput { text, attachments }: ToolOutput) -> Self {
        Self {
            output: text,
            attachments,
        }
    }
}

/// A plugin has been uninstalled.
#[cfg(feature = "plugins")]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Uninstalled {
    id: String,
    uninstalled: bool,
}

#[cfg(feature = "plugins")]
impl Uninstalled {
    /// The reply for the plugin named `id`.
    pub fn new(id: &str) -> Self {
        Self {
            id: id.into(),
            uninstalled: true,
        }
    }
}

/// An integration has been removed.
#[cfg(feature = "integrations")]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Removed {
    id: String,
    removed: bool,
}

#[cfg(feature = "integrations")]
impl Removed {
    /// The reply for the integration named `id`.
    pub fn new(id: &str) -> Self {
        Self {
            id: id.into(),
            removed: true,
        }
    }
}

/// Whether an MCP server has been signed in to.
#[cfg(feature = "mcp-oauth")]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SignIn {
    server: String,
    signed_in: bool,
    /// The scopes that it has granted.
    pub scopes: Option<Vec<String>>,
}

#[cfg(feature = "mcp-oauth")]
impl SignIn {
    /// The reply for a server that has granted `scopes`, or that has not been signed in to.
    pub fn new(server: &str, scopes: Option<Vec<String>>) -> Self {
        Self {
            server: server.into(),
            signed_in: scopes.is_some(),
            scopes,
        }
    }
}
