//! The fields of the request `initialize`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use crate::tool::Tool;

/// How the sidecar is to open the workspace.
#[derive(Default, Serialize)]
pub(crate) struct Initialize {
    pub app: Option<String>,
    pub document: Option<String>,
    pub models: BTreeMap<String, Model>,
    pub credentials: BTreeMap<String, String>,
    pub tools: Vec<Tool>,
    pub builtin_tools: Vec<BuiltinTools>,
    pub instructions: Option<String>,
    pub approval_mode: Option<ApprovalMode>,
    pub state_dir: Option<PathBuf>,
    #[serde(flatten)]
    pub others: serde_json::Map<String, serde_json::Value>,
}

/// A model and the way to reach it.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Model {
    /// The provider's name for the model.
    pub model: String,
    /// The preset to start from, such as `openai` or `ollama`.
    pub preset: Option<String>,
    /// The API, such as `anthropic_messages`, instead of the preset's or Chat Completions.
    pub kind: Option<String>,
    /// The address, with its `/v1`, instead of the preset's.
    pub base_url: Option<String>,
    /// Where the key is: `env:VARIABLE`, or `host:ID` for one that the builder was given.
    pub credential: Option<String>,
    /// The model's window, in tokens.
    pub context_window: Option<u32>,
    /// The most tokens in one reply.
    pub max_output_tokens: Option<u32>,
}

impl Model {
    /// A model of a known provider. `colossus provider presets` lists those.
    pub fn preset(preset: impl Into<String>, model: impl Into<String>) -> Self {
        Self {
            model: model.into(),
            preset: Some(preset.into()),
            ..Self::default()
        }
    }

    /// A model of any server that speaks Chat Completions. The address includes its `/v1`.
    pub fn openai_compatible(base_url: impl Into<String>, model: impl Into<String>) -> Self {
        Self {
            model: model.into(),
            base_url: Some(base_url.into()),
            ..Self::default()
        }
    }
}

/// A group of the sidecar's own tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BuiltinTools {
    /// `filesystem.*` and `patch.*`.
    Files,
    /// `shell.run` and `git.*`.
    Shell,
    /// `agent.*`.
    ChildAgents,
    /// `task.*`, `decision.*`, `plan.*` and `memory.*`.
    Work,
}

/// What happens when an effect needs an approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ApprovalMode {
    /// It is refused.
    Deny,
    /// The approval handler is asked. This is the default.
    Ask,
    /// A model approves it if its risk is low. Otherwise the handler is asked.
    RiskAuto,
    /// It is approved.
    FullAccess,
    /// The run waits until some process answers with `approvals.approve` or `approvals.deny`.
    Defer,
}
