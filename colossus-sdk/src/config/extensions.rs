//! The `plugins`, `search` and `policy` blocks.

use std::collections::BTreeMap;
use std::path::PathBuf;

use colossus_core::contracts::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::checks::{
    check_references, ensure, ensure_defined, ensure_in_range, ensure_public_keys,
};
use super::urls::{UNSAFE_URL_REMEDY, is_safe_endpoint};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct PluginSettings {
    /// If there are any, one of them must have signed each plugin.
    pub trusted_keys: Vec<String>,
    /// By plugin, the host's variables that its servers may be given.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, Vec<String>>,
}

impl PluginSettings {
    pub(super) fn check(&self) -> Result<()> {
        ensure_public_keys("plugins.trustedKeys", &self.trusted_keys)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SearchSettings {
    pub profiles: BTreeMap<String, SearchProfile>,
    pub roles: SearchRoles,
}

impl SearchSettings {
    pub(super) fn check(&self, listed_origins: &[String]) -> Result<()> {
        for (name, profile) in &self.profiles {
            let is_complete = match profile.kind {
                SearchKind::Searxng => profile.endpoint.is_some(),
                SearchKind::SerpApi => profile.credential_reference.is_some(),
            };
            ensure(
                is_complete,
                format!("search.profiles.{name} is incomplete"),
                "searxng needs an endpoint, and serp_api a credentialReference",
            )?;
            let endpoint = profile.endpoint.as_ref();
            ensure(
                endpoint.is_none_or(|url| is_safe_endpoint(url, listed_origins)),
                format!("search.profiles.{name}.endpoint is not a plain HTTPS URL"),
                UNSAFE_URL_REMEDY,
            )?;
            check_references(&profile.credential_reference)?;
        }

        for name in self.roles.agent.iter().chain(&self.roles.research) {
            ensure_defined(
                "a role of search.roles",
                name,
                "search.profiles",
                &self.profiles,
            )?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SearchRoles {
    pub agent: Option<String>,
    pub research: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct SearchProfile {
    pub kind: SearchKind,
    pub endpoint: Option<String>,
    pub credential_reference: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SearchKind {
    Searxng,
    SerpApi,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PolicyBlock {
    pub kind: PolicyKind,
    pub require_post_effect: bool,
    pub base_url: Option<String>,
    pub decision_path: String,
    pub ca_pem_path: Option<PathBuf>,
    /// The bearer token of a server that asks for one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credential_reference: Option<String>,
    pub timeout_ms: u64,
}

impl PolicyBlock {
    pub(super) fn check(&self, listed_origins: &[String]) -> Result<()> {
        let base_url = self.base_url.as_ref();
        ensure(
            base_url.is_some() == (self.kind == PolicyKind::Opa),
            "policy.kind and policy.base_url do not agree",
            "set kind to opa and give its base_url, or neither",
        )?;
        ensure(
            base_url.is_none_or(|url| is_safe_endpoint(url, listed_origins)),
            "policy.base_url is not a plain HTTPS URL",
            UNSAFE_URL_REMEDY,
        )?;
        check_references(&self.credential_reference)?;
        ensure_in_range("policy.timeout_ms", self.timeout_ms, 1..=60_000)
    }
}

impl Default for PolicyBlock {
    fn default() -> Self {
        Self {
            kind: PolicyKind::default(),
            require_post_effect: false,
            base_url: None,
            decision_path: "colossus/decision".into(),
            ca_pem_path: None,
            credential_reference: None,
            timeout_ms: 2000,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PolicyKind {
    #[default]
    BuiltIn,
    Opa,
}
