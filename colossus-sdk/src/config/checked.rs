//! The public type for a document that has been read and checked.

use colossus_core::contracts::{Error, Result};
use colossus_core::domain::AccessProfile;
use colossus_core::gateway::ActionLists;

use super::document::Document;
use super::sandbox::SandboxProfile;
use super::storage::Location;
use super::{provider_checks, validate, yaml};
use crate::base::within;

/// A valid configuration document. `docs/configuration.md` lists its fields.
///
/// ```
/// let yaml = "{schemaVersion: 2, storage: {path: state.redb}, agent: {maxTurns: 20}}";
/// let config = colossus_sdk::Config::from_yaml(yaml)?;
/// assert!(config.to_yaml()?.contains("maxTurns: 20"));
/// # Ok::<(), colossus_sdk::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Config(pub(crate) Document);

impl Config {
    /// Parses and checks a document. JSON is YAML too.
    ///
    /// It fails with the first fault, such as an unknown field or a value out of range.
    pub fn from_yaml(text: &str) -> Result<Self> {
        Self::parse(text, "the configuration")
    }

    /// Writes the document as YAML, with every default filled in. It holds references to
    /// credentials, never their values.
    pub fn to_yaml(&self) -> Result<String> {
        yaml::write(&self.0)
    }

    /// Returns the JSON Schema of a document, for editors. [`from_yaml`](Self::from_yaml) also
    /// checks ranges and names, which the schema does not.
    pub fn json_schema() -> serde_json::Value {
        let mut schema = schemars::schema_for!(Document);
        schema.insert("title".into(), "Colossus configuration".into());
        schema.to_value()
    }

    /// Parses and checks a document. Its errors call the document `name`.
    pub(crate) fn parse(text: &str, name: &str) -> Result<Self> {
        let mut document: Document = yaml::read(text, name, yaml::Size::Small)?;
        let located = |fault: Error| within(&format!("{name}:"), &fault);
        document.sandbox.fill_defaults().map_err(located)?;
        for profile in document.providers.profiles.values_mut() {
            provider_checks::fill_defaults(profile);
        }
        document.models.fill_defaults(&document.providers);
        validate::document(&document).map_err(located)?;
        Ok(Self(document))
    }

    /// Makes the document that an app gets when it passes none.
    pub(crate) fn embedded() -> Self {
        let mut document = Document::new(Location::HomeWorkspace, "state.redb");
        document.access.profile = AccessProfile::Development;
        document
            .sandbox
            .isolate(SandboxProfile::WorkspaceDevelopment);
        Self(document)
    }

    /// Adds what the host chose on the builder.
    pub(crate) fn amend(&mut self, actions: ActionLists, max_turns: Option<u32>) -> Result<()> {
        self.0.access.actions.allow.extend(actions.allow);
        self.0.access.actions.deny.extend(actions.deny);
        self.0.agent.max_turns = max_turns.unwrap_or(self.0.agent.max_turns);
        validate::document(&self.0)
    }
}
