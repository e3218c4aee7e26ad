//! What the page draws everything but threads and files from.

use std::collections::BTreeSet;

use serde::Serialize;

use super::questions::Question;
use super::workspaces::Permission;
use super::{Host, lock};
use crate::problem::Problem;
use crate::settings::{Choices, Model, Theme};

#[derive(Serialize)]
pub struct State {
    workspaces: Vec<WorkspaceState>,
    selected: Option<String>,
    /// Those of the selected Workspace.
    questions: Vec<Question>,
    models: Vec<Model>,
    keys: BTreeSet<String>,
    defaults: Choices,
    theme: Theme,
    allows_previews: bool,
    /// Why the settings cannot be read.
    damage: Option<Problem>,
    /// Whether a dialog waits in the terminal.
    asks_in_terminal: bool,
}

#[derive(Serialize)]
struct WorkspaceState {
    id: String,
    name: String,
    /// For the person to read. No command takes it.
    path: String,
    choices: Option<Choices>,
    imported_hash: Option<String>,
    permission: Permission,
    /// The sessions that have a run under way.
    running: Vec<String>,
    question_count: usize,
}

impl Host {
    pub(super) fn state(&self) -> State {
        let settings = self.settings();
        let questions_of = |workspace: &str| lock(&self.questions).of(workspace);
        let workspaces = settings
            .workspaces
            .into_iter()
            .map(|workspace| WorkspaceState {
                name: workspace.name(),
                path: workspace.path.display().to_string(),
                choices: workspace.choices,
                imported_hash: workspace.imported_hash,
                permission: self.permission(&workspace.id),
                question_count: questions_of(&workspace.id).len(),
                running: lock(&self.threads).running_in(&workspace.id),
                id: workspace.id,
            });
        let damage = lock(&self.settings).damage.clone();
        State {
            workspaces: workspaces.collect(),
            questions: settings
                .selected
                .as_deref()
                .map(questions_of)
                .unwrap_or_default(),
            selected: settings.selected,
            models: settings.models,
            keys: settings.keys,
            defaults: settings.defaults,
            theme: settings.theme,
            allows_previews: settings.allows_previews,
            damage,
            asks_in_terminal: self.dialogs.is_terminal() && self.dialog_turn.try_lock().is_err(),
        }
    }
}
