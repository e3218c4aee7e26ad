//! One skill, and reading its files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use colossus_core::contracts::{Error, ErrorKind, Result, sha256_hex};
use ignore::WalkBuilder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::adapters::Boundary;
use crate::adapters::plugins::{Placement, PluginInfo, SkillInfo};
use crate::adapters::prompt_file::PromptFile;
use crate::adapters::secret_names::is_secret_name;
use crate::config::variables::expand_known;
use crate::home::{Links, read_text};
use crate::platform::RealPath;

pub(super) const MAIN_FILE: &str = "SKILL.md";
const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_LISTED_FILES: usize = 200;

/// The skills that a workspace has, by name.
pub(crate) type Skills = BTreeMap<String, Skill>;

/// A skill or a command, as a list shows it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SkillEntry {
    /// Its name, which for a plugin's is `PLUGIN:SKILL`.
    pub id: String,
    /// When to use it.
    pub description: String,
    /// Where it comes from.
    pub origin: SkillOrigin,
    /// Its Markdown file.
    pub path: PathBuf,
    /// Whether only a person may start it, so that a model is not told of it.
    pub is_manual: bool,
    /// Whether it can be used. A project's cannot until it is trusted as it now is.
    pub is_trusted: bool,
}

/// Where a skill comes from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SkillOrigin {
    /// The workspace.
    Project,
    /// The user's own folder.
    User,
    /// A folder that the host named.
    Host,
    /// An enabled plugin.
    Plugin,
}

#[derive(Clone)]
pub(crate) struct Skill {
    pub entry: SkillEntry,
    pub(super) seal: Seal,
}

/// What a skill is checked against before it is read.
#[derive(Clone)]
pub(super) enum Seal {
    None,
    /// The hash that its Markdown file had when it was trusted.
    Text(String),
    Plugin(Placement),
}

impl Skill {
    /// Makes the skills and the commands of an installed plugin.
    pub fn all_of(plugin: &PluginInfo, placement: &Placement) -> Vec<Self> {
        let new = |info: &SkillInfo, path: String| Self {
            entry: SkillEntry {
                id: format!("{}:{}", plugin.id, info.name.replace('/', ":")),
                description: info.description.clone(),
                origin: SkillOrigin::Plugin,
                path: placement.root().join(path),
                is_manual: info.is_manual,
                is_trusted: true,
            },
            seal: Seal::Plugin(placement.clone()),
        };
        let commands = plugin
            .commands
            .iter()
            .map(|info| new(info, format!("commands/{}.md", info.name)));
        let skills = plugin
            .skills
            .iter()
            .map(|info| new(info, format!("skills/{}/{MAIN_FILE}", info.name)));
        commands.chain(skills).collect()
    }

    pub(super) fn folder(&self) -> &Path {
        self.entry.path.parent().unwrap_or(&self.entry.path)
    }

    /// Returns the folder that its scripts need, unless that is in the workspace.
    pub fn outside_folder(&self) -> Option<PathBuf> {
        match &self.seal {
            Seal::None => Some(self.folder().into()),
            Seal::Text(_) => None,
            Seal::Plugin(placement) => Some(placement.root()),
        }
    }

    /// Returns the variables by which its text names its folders.
    pub fn variables(&self) -> BTreeMap<&'static str, String> {
        let mut variables = BTreeMap::from([(
            "CLAUDE_SKILL_DIR",
            self.folder().to_string_lossy().into_owned(),
        )]);
        if let Seal::Plugin(placement) = &self.seal {
            variables.insert(
                "CLAUDE_PLUGIN_ROOT",
                placement.root().to_string_lossy().into_owned(),
            );
        }
        variables
    }

    pub fn fill_in_folders(&self, text: &str) -> String {
        let variables = self.variables();
        expand_known(text, |variable| variables.get(variable.name).cloned())
    }

    /// Returns its instructions. It fails if they are not those that were installed or trusted.
    pub fn instructions(&self, boundary: &Boundary) -> Result<String> {
        if let Seal::Plugin(placement) = &self.seal {
            placement.package()?;
        }
        let name = &self.entry.id;
        let path = &self.entry.path;
        let leads_to_denied = path.real_path().is_ok_and(|real| boundary.is_denied(&real));
        if leads_to_denied || boundary.is_denied(path) {
            return Err(Error::new(
                ErrorKind::Denied,
                format!("access.paths.deny covers the skill {name}"),
            ));
        }
        let text = read(path)?;
        if matches!(&self.seal, Seal::Text(trusted) if *trusted != sha256_hex(&text)) {
            let error = Error::new(
                ErrorKind::Denied,
                format!("the skill {name} has changed since it was trusted"),
            );
            return Err(error.with_remedy("read it, and run `colossus skills trust`"));
        }
        Ok(PromptFile::parse(&text).body.into())
    }

    /// Reads one of the files in its folder.
    pub(super) fn read_file(&self, file: &str, boundary: &Boundary) -> Result<String> {
        let named = self.folder().join(file);
        match named.real_path() {
            Ok(real) if self.offers(&named, boundary) && self.offers(&real, boundary) => {
                read(&real)
            }
            _ => Err(Error::new(
                ErrorKind::Tool,
                format!("the skill offers no file {file:?}"),
            )),
        }
    }

    /// Tells a model where the skill's other files are, if it has any.
    pub fn note_on_files(&self, boundary: &Boundary) -> String {
        let files = self.other_files(boundary).join(", ");
        if files.is_empty() {
            return String::new();
        }
        let folder = self.folder().display();
        format!(
            "\n\n[its folder is {folder} ; name it in full to run a script. Its other files, which `file` of skill.load reads: {files}]"
        )
    }

    /// Lists the other files in its folder. A command has no folder of its own.
    fn other_files(&self, boundary: &Boundary) -> Vec<String> {
        if !self.entry.path.ends_with(MAIN_FILE) {
            return Vec::new();
        }
        let mut walker = WalkBuilder::new(self.folder());
        walker
            .standard_filters(false)
            .sort_by_file_name(Ord::cmp)
            .filter_entry(|entry| {
                !matches!(
                    entry.file_name().to_str(),
                    Some(".git" | ".venv" | "node_modules" | "__pycache__")
                )
            });
        let paths = walker.build().flatten().map(ignore::DirEntry::into_path);
        paths
            .filter(|path| {
                path.is_file() && *path != self.entry.path && self.offers(path, boundary)
            })
            .filter_map(|path| Some(path.strip_prefix(self.folder()).ok()?.to_str()?.to_owned()))
            .take(MAX_LISTED_FILES)
            .collect()
    }

    fn offers(&self, path: &Path, boundary: &Boundary) -> bool {
        let Ok(inside) = path.strip_prefix(self.folder()) else {
            return false;
        };
        // A plugin's files lie in the home, all of which is private.
        let is_private = self.entry.origin != SkillOrigin::Plugin && boundary.is_private(path);
        !is_private
            && !boundary.is_denied(path)
            && !inside
                .iter()
                .any(|name| name == ".git" || is_secret_name(name))
    }
}

pub(super) fn read(path: &Path) -> Result<String> {
    let absent = || {
        Error::new(
            ErrorKind::NotFound,
            format!("there is no {}", path.display()),
        )
    };
    read_text(path, MAX_FILE_BYTES, Links::Follow)?.ok_or_else(absent)
}
