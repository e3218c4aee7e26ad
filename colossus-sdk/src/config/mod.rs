//! The one strict YAML document.

mod evidence;
mod extensions;
mod init;
mod models;
mod schema;
mod select;
mod setup;
mod validate;
mod work;

use std::collections::BTreeMap;

use colossus_core::gateway::ActionLists;
pub use evidence::StorageKeys;
pub(crate) use evidence::*;
pub(crate) use extensions::*;
pub use init::ConfigInit;
pub use models::ProviderKind;
pub(crate) use models::{ModelProfile, Models, OutputTokenParameter, ProviderProfile, Providers};
pub use schema::SandboxProfile;
pub(crate) use schema::*;
pub(crate) use select::select;
pub use select::{RepositoryConfig, Trust};
pub use setup::ProviderSetup;
#[allow(unused_imports, reason = "which are used depends on the features")]
pub(crate) use validate::{is_loopback, is_safe_endpoint, is_variable_name, names_one, web_url};
pub(crate) use work::*;

use crate::{AccessProfile, Error, ErrorKind, Model, Result};

/// A valid configuration document. `docs/configuration.md` lists its fields.
///
/// ```
/// let config = colossus_sdk::Config::from_yaml("{schemaVersion: 2, storage: {path: state.redb}, agent: {maxTurns: 20}}")?;
/// assert!(config.to_yaml()?.contains("maxTurns: 20"));
/// # Ok::<(), colossus_sdk::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Config(pub(crate) Document);

impl Config {
    /// Parses and checks a document. JSON is YAML too.
    pub fn from_yaml(text: &str) -> Result<Self> {
        Self::parse(text, "the configuration")
    }

    /// The document with every default written out. It holds references to credentials, never values.
    pub fn to_yaml(&self) -> Result<String> {
        serde_saphyr::to_string(&self.0)
            .map_err(|cause| invalid("the configuration cannot be written").with_source(cause))
    }

    /// The JSON Schema of a document, for editors. [`from_yaml`](Self::from_yaml) also checks ranges and names.
    pub fn json_schema() -> serde_json::Value {
        let mut schema = schemars::schema_for!(Document);
        schema.insert("title".into(), "Colossus configuration".into());
        schema.to_value()
    }

    pub(crate) fn parse(text: &str, name: &str) -> Result<Self> {
        let mut document: Document = serde_saphyr::from_str(text).map_err(|fault| {
            explain(&fault, name, "correct the document; the least that it needs is schemaVersion and storage.path")
        })?;
        document.sandbox.settle();
        document.providers.profiles.values_mut().for_each(ProviderProfile::settle);
        validate::document(&document).map_err(|fault| within(&format!("{name}:"), &fault))?;
        Ok(Self(document))
    }

    /// What an app gets when it passes no document.
    pub(crate) fn embedded() -> Self {
        let mut document = Document::new(Location::HomeWorkspace, "state.redb");
        document.access.profile = AccessProfile::Development;
        document.sandbox.isolate(SandboxProfile::WorkspaceDevelopment);
        Self(document)
    }

    /// Adds what the host chose on the builder.
    pub(crate) fn amend(&mut self, actions: ActionLists, max_turns: Option<u32>) -> Result<()> {
        self.0.access.actions.allow.extend(actions.allow);
        self.0.access.actions.deny.extend(actions.deny);
        self.0.agent.max_turns = max_turns.unwrap_or(self.0.agent.max_turns);
        validate::document(&self.0)
    }

    /// The model of each role. A profile is also a role of its own name, unless another has that.
    pub(crate) fn models(&self) -> BTreeMap<String, Model> {
        let Models { profiles, roles, fallbacks } = &self.0.models;
        let model = |(role, name): (&String, &String)| {
            let others = fallbacks.get(role).into_iter().flatten().filter_map(|name| self.model(name));
            Some((role.clone(), others.fold(self.model(name)?, Model::fallback)))
        };
        profiles.keys().map(|name| (name, name)).chain(roles).filter_map(model).collect()
    }

    pub(crate) fn model(&self, name: &str) -> Option<Model> {
        let profile = self.0.models.profiles.get(name)?.clone();
        let provider = self.0.providers.profiles.get(&profile.provider_profile)?.clone();
        Some(Model::of_profiles(name.into(), profile, provider))
    }
}

pub(crate) fn explain(fault: &serde_saphyr::Error, name: &str, remedy: &str) -> Error {
    use serde_saphyr::Error::{SerdeUnknownField, SerdeUnknownVariant};
    let place = fault.location().map_or_else(|| name.into(), |at| format!("{name}, line {}", at.line()));
    let unknown = |what: &str, found: &str, valid: &[&str]| {
        let remedy = nearest(found, valid)
            .map(|best| format!("did you mean `{best}`? The valid names are {}", valid.join(", ")));
        invalid(format!("{place}: unknown {what} `{found}`")).with_remedy(remedy.unwrap_or_else(|| "remove it".into()))
    };
    match fault.without_snippet() {
        SerdeUnknownField { field, expected, .. } => unknown("field", field, expected),
        SerdeUnknownVariant { variant, expected, .. } => unknown("value", variant, expected),
        other => invalid(format!("{place}: {}", other.render_with_formatter(&serde_saphyr::UserMessageFormatter)))
            .with_remedy(remedy),
    }
}

pub(crate) fn nearest<'a>(name: &str, valid: &[&'a str]) -> Option<&'a str> {
    let name: String = name.to_lowercase().chars().take(128).collect();
    valid.iter().copied().min_by_key(|candidate| strsim::damerau_levenshtein(&name, &candidate.to_lowercase()))
}

/// The same fault, with where it is.
pub(crate) fn within(place: &str, fault: &Error) -> Error {
    fault.remedy().into_iter().fold(invalid(format!("{place} {}", fault.message())), Error::with_remedy)
}

pub(crate) fn invalid(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, cause)
}

#[allow(dead_code, reason = "a build with every feature lacks nothing")]
pub(crate) fn not_built(what: &str, feature: &str) -> Error {
    invalid(format!("this build has no {what}")).with_remedy(format!("enable the `{feature}` feature"))
}
