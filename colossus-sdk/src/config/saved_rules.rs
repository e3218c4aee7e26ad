//! Saves standing rules in the document that is in force.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use colossus_core::contracts::Result;
use colossus_core::gateway::RuleStore;
use serde_json::json;

use super::edit::Edit;
use super::init::ConfigInit;
use super::select::Selected;
use crate::base::blocking;

const FIELD: &str = "access.commands";

/// The `access.commands.allow` of one document on disk.
#[derive(Clone)]
pub(crate) struct SavedRules {
    place: ConfigInit,
    workspace: PathBuf,
}

impl SavedRules {
    /// Returns the rules of the selected document, unless that has no file.
    pub fn of(selected: &Selected, workspace: &Path, home: Option<PathBuf>) -> Option<Self> {
        let path = selected.path.clone()?;
        let place = ConfigInit {
            local: selected.source == "workspace",
            path: (selected.source == "explicit").then_some(path),
            home,
            ..ConfigInit::default()
        };
        Some(Self {
            place,
            workspace: workspace.into(),
        })
    }

    fn save(&self, removed: &[Vec<String>], added: Vec<Vec<String>>) -> Result<PathBuf> {
        let mut edit = Edit::begin(&self.place, &self.workspace)?;
        let (_, config) = edit.checked(&[])?;
        let mut rules = config.0.access.commands.allow;
        rules.retain(|rule| !removed.contains(rule) && !added.contains(rule));
        rules.extend(added);
        edit.document["access"]["commands"]["allow"] = json!(rules);
        edit.save(&[FIELD])
    }
}

#[async_trait]
impl RuleStore for SavedRules {
    async fn change(&self, removed: Vec<Vec<String>>, added: Vec<Vec<String>>) -> Result<String> {
        let rules = self.clone();
        let path = blocking(move || rules.save(&removed, added)).await?;
        Ok(path.display().to_string())
    }
}
