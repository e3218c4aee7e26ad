//! What a doctor finds.

use colossus_core::contracts::{ErrorKind, InstructionSource, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::provider_response::ProviderResponse;

/// The findings of a doctor.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Report {
    /// Whether what was examined can be used.
    pub ready: bool,
    /// What was tried.
    pub checks: Vec<Check>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    instruction_sources: Option<InstructionSources>,
}

/// One thing that a doctor tried.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Check {
    /// What it is.
    pub name: String,
    /// Whether it works.
    pub ok: bool,
    /// What was found.
    pub detail: String,
    /// What would make it work.
    pub remedy: Option<String>,
    /// The kind of error that it met.
    pub error_kind: Option<ErrorKind>,
    /// The exchange that failed, where that was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider_response: Option<ProviderResponse>,
}

/// Where the instructions of a run would come from, in the report on the state.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct InstructionSources {
    load_order: Vec<String>,
    snapshot_refresh: String,
    sources: Vec<InstructionSource>,
}

impl Report {
    pub(crate) fn new(checks: Vec<Check>) -> Self {
        Self {
            ready: checks.iter().all(|check| check.ok),
            checks,
            instruction_sources: None,
        }
    }

    pub(crate) fn with_instruction_sources(mut self, sources: Vec<InstructionSource>) -> Self {
        self.instruction_sources = Some(InstructionSources {
            load_order: ["home", "workspace", "invocation"].map(String::from).into(),
            snapshot_refresh: "top_level_run".into(),
            sources,
        });
        self
    }
}

impl Check {
    /// A check that passed with a detail, or failed with an error.
    pub(crate) fn new(name: impl Into<String>, outcome: Result<String>) -> Self {
        let name = name.into();
        match outcome {
            Ok(detail) => Self {
                name,
                ok: true,
                detail,
                remedy: None,
                error_kind: None,
                provider_response: None,
            },
            Err(error) => Self {
                name,
                ok: false,
                detail: error.message().into(),
                remedy: error.remedy().map(Into::into),
                error_kind: Some(error.kind()),
                provider_response: error
                    .exchange()
                    .and_then(|json| serde_json::from_str(json).ok()),
            },
        }
    }
}
