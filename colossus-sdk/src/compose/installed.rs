//! Finds the skills, and what the enabled plugins bring. Nothing is started here.

use std::collections::BTreeMap;
use std::path::Path;

use colossus_core::contracts::Result;

use super::locations::Locations;
use super::options::Options;
use crate::adapters::plugins::PluginHook;
use crate::adapters::plugins::{Installation, Placement};
use crate::adapters::skills::{Project, SKILL_FOLDERS, Skill, SkillOrigin, Skills, find_in};
use crate::base::invalid;
use crate::config::Backend;
use crate::config::{Document, NamedAgent, ServerSettings};
use crate::home::{Home, InstalledRecords};
use crate::platform::RealPath;

#[derive(Default)]
pub(super) struct Installed {
    pub skills: Skills,
    pub agents: BTreeMap<String, NamedAgent>,
    pub servers: BTreeMap<String, (ServerSettings, Placement)>,
    /// The plugins' hooks, each with its name.
    pub hooks: Vec<(String, PluginHook)>,
    /// Why a skill or a plugin was left out, for each that was.
    pub warnings: Vec<String>,
}

impl Installed {
    /// Of two skills with one name, the host's counts first, then the project's, then the user's.
    pub fn find(options: &Options, document: &Document, locations: &Locations) -> Result<Self> {
        let mut installed = Self::default();
        let workspace = &locations.workspace;
        if let Some(home) = locations.extensions_home() {
            let plugins = installed_plugins(home)?;
            for loaded in plugins.all() {
                let added =
                    loaded.and_then(|plugin| installed.add_plugin(plugin, &plugins, document));
                installed.warn_of(added);
            }
            if options.choice.discover
                && let Some(user_folder) = std::env::home_dir()
            {
                installed.add_user_skills(&user_folder, workspace);
            }
            let added = installed.add_project_skills(home, workspace);
            installed.warn_of(added);
        }
        for folder in &options.skill_folders {
            let folder = workspace.join(folder);
            if !folder.is_dir() {
                return Err(invalid(format!(
                    "there is no folder of skills {}",
                    folder.display()
                )));
            }
            installed.add_skills(find_in(&folder, SkillOrigin::Host));
        }
        Ok(installed)
    }

    fn add_plugin(
        &mut self,
        plugin: Installation,
        plugins: &InstalledRecords<Installation>,
        document: &Document,
    ) -> Result<()> {
        let info = &plugin.info;
        if !info.enabled {
            return Ok(());
        }
        info.check_signer(&document.plugins)?;
        let mut placement = Placement::of(plugins, info)?;
        placement.variables = document
            .plugins
            .variables
            .get(&info.id)
            .cloned()
            .unwrap_or_default();
        self.add_skills(Skill::all_of(info, &placement).into_iter().map(Ok));
        let root = placement.root().to_string_lossy().into_owned();
        for (name, agent) in plugin.agents {
            let instructions = agent.instructions.replace("${CLAUDE_PLUGIN_ROOT}", &root);
            self.agents.insert(name, agent.instructions(instructions));
        }
        if document.sandbox.backend() == Backend::Oci && !plugin.hooks.is_empty() {
            self.warnings.push(format!(
                "the oci back end cannot run the hooks of the plugin {}",
                info.id
            ));
        } else {
            for (index, declared) in plugin.hooks.into_iter().enumerate() {
                let placement = placement.clone();
                self.hooks.push((
                    format!("{}[{index}]", info.id),
                    PluginHook {
                        declared,
                        placement,
                    },
                ));
            }
        }
        for (name, server) in plugin.declared {
            let mut placement = placement.clone();
            placement.cwd = server.cwd;
            self.servers.insert(name, (server.settings, placement));
        }
        Ok(())
    }

    fn add_user_skills(&mut self, user_folder: &Path, workspace: &Path) {
        // If the workspace is the user's folder, its skills are the project's.
        if user_folder.real_path().is_ok_and(|real| real == workspace) {
            return;
        }
        for folder in SKILL_FOLDERS {
            let found = find_in(&user_folder.join(folder), SkillOrigin::User);
            self.add_skills(found.into_iter().map(|skill| outside(workspace, skill?)));
        }
    }

    fn add_project_skills(&mut self, home: &Home, workspace: &Path) -> Result<()> {
        let (skills, warning) = Project::new(home, workspace)?.trusted()?;
        self.add_skills(skills.into_iter().map(Ok));
        self.warnings.extend(warning);
        Ok(())
    }

    fn add_skills(&mut self, found: impl IntoIterator<Item = Result<Skill>>) {
        for skill in found {
            match skill {
                Ok(skill) => {
                    self.skills.insert(skill.entry.id.clone(), skill);
                }
                Err(error) => self.warnings.push(error.to_string()),
            }
        }
    }

    /// Turns an error into a warning, so that one broken part does not stop the others.
    fn warn_of(&mut self, outcome: Result<()>) {
        self.warnings
            .extend(outcome.err().map(|error| error.to_string()));
    }
}

/// Refuses a user's skill that lies in the workspace, where an agent could have written it.
fn outside(workspace: &Path, skill: Skill) -> Result<Skill> {
    let path = &skill.entry.path;
    // Only the file itself can still be a link.
    let target = path.is_symlink().then(|| path.real_path().ok()).flatten();
    if [Some(path), target.as_ref()]
        .into_iter()
        .flatten()
        .any(|path| path.starts_with(workspace))
    {
        return Err(invalid(format!(
            "your skill {} is skipped: it lies in the workspace, where an agent can change it",
            skill.entry.id
        )));
    }
    Ok(skill)
}

/// The plugins that the home's user has installed.
pub(crate) fn installed_plugins(home: &Home) -> Result<InstalledRecords<Installation>> {
    InstalledRecords::new(home, "plugin")
}
