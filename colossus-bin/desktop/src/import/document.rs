//! The fields of a configuration document for which Desktop has a setting.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::FILE;
use crate::problem::{Problem, Result};

pub const SCHEMA_VERSION: u32 = 2;

/// The other fields of a block.
#[derive(Default, Deserialize)]
pub struct Others(BTreeMap<String, Value>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Document {
    schema_version: u32,
    #[serde(default)]
    pub access: AccessBlock,
    #[serde(default)]
    pub sandbox: Sandbox,
    #[serde(default)]
    pub providers: Providers,
    #[serde(default)]
    pub models: Models,
    #[serde(default)]
    pub mcp: Mcp,
    #[serde(flatten)]
    pub others: Others,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AccessBlock {
    pub profile: Option<AccessProfile>,
    pub paths: Paths,
    #[serde(flatten)]
    pub others: Others,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AccessProfile {
    Minimal,
    Development,
    AllowAll,
    Pinned,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Paths {
    pub deny: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sandbox {
    pub backend: Option<String>,
    pub profile: Option<String>,
    pub acknowledge_danger_full_access: bool,
    pub network_destinations: Vec<String>,
    #[serde(flatten)]
    pub others: Others,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Providers {
    pub profiles: BTreeMap<String, Provider>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Provider {
    pub kind: Option<String>,
    pub preset: Option<String>,
    pub base_url: Option<String>,
    pub credential_reference: Option<String>,
    #[serde(flatten)]
    pub others: Others,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Models {
    pub profiles: BTreeMap<String, ModelProfile>,
    pub roles: Roles,
    #[serde(flatten)]
    pub others: Others,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelProfile {
    pub provider_profile: String,
    pub model: String,
    pub context_window_tokens: Option<u32>,
    #[serde(flatten)]
    pub others: Others,
}

#[derive(Default, Deserialize)]
pub struct Roles {
    pub primary: Option<String>,
    #[serde(flatten)]
    pub others: Others,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Mcp {
    pub servers: BTreeMap<String, Server>,
    #[serde(flatten)]
    pub others: Others,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Server {
    pub transport: Option<String>,
    pub command: Option<String>,
    pub args: Vec<String>,
    pub url: Option<String>,
    pub environment: BTreeMap<String, String>,
    pub headers: BTreeMap<String, String>,
    pub credential_headers: BTreeMap<String, String>,
    pub allowed_tools: Option<Vec<String>>,
    pub timeout_ms: Option<u64>,
    #[serde(flatten)]
    pub others: Others,
}

impl Document {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let unreadable = |cause: String| {
            let cause = format!("{FILE} cannot be read: {cause}");
            Problem::invalid(cause, "correct it, and review it again")
        };
        let document: Self = serde_saphyr::from_slice(bytes)
            .map_err(|cause| unreadable(cause.without_snippet().to_string()))?;
        if document.schema_version != SCHEMA_VERSION {
            return Err(unreadable(format!(
                "its schemaVersion is not {SCHEMA_VERSION}"
            )));
        }
        Ok(document)
    }
}

impl Others {
    /// Names those that are not empty, each after `prefix`.
    pub fn names(&self, prefix: &str) -> Vec<String> {
        let set = self.0.iter().filter(|(_, value)| !is_empty(value));
        set.map(|(name, _)| format!("{prefix}{name}")).collect()
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_empty),
        _ => false,
    }
}
