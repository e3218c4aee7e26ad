//! Finds the skills and the commands that lie in a folder.

use std::path::{Path, PathBuf};

use colossus_core::contracts::Result;

use super::skill::{MAIN_FILE, Seal, Skill, SkillEntry, SkillOrigin, read};
use crate::adapters::prompt_file::PromptFile;
use crate::base::invalid;
use crate::platform::RealPath;

/// Where a project and a user keep them. Of two with one name, the later one counts.
pub(crate) const SKILL_FOLDERS: [&str; 3] =
    [".claude/commands", ".claude/skills", ".agents/skills"];

const MAX_ENTRIES: usize = 2000;

/// The Markdown file of a skill or a command, which has not been read yet.
pub(super) struct Candidate {
    pub name: String,
    /// Its path, with the links to its folder resolved.
    pub path: PathBuf,
}

/// Lists the entries of a folder that may be skills or, in a folder named `commands`, commands.
pub(super) fn candidates(folder: &Path) -> Vec<Candidate> {
    let has_commands = folder.ends_with("commands");
    let Ok(entries) = folder.real_path().and_then(std::fs::read_dir) else {
        return Vec::new();
    };
    let candidate = |entry: std::fs::DirEntry| {
        let name = entry
            .file_name()
            .into_string()
            .ok()
            .filter(|name| !name.starts_with('.'))?;
        let kind = entry.file_type().ok()?;
        if has_commands {
            return Some(Candidate {
                name: name.strip_suffix(".md")?.into(),
                path: entry.path(),
            });
        }
        let folder = if kind.is_symlink() {
            entry.path().real_path().ok()?
        } else {
            entry.path()
        };
        (!kind.is_file()).then(|| Candidate {
            name,
            path: folder.join(MAIN_FILE),
        })
    };
    entries
        .flatten()
        .take(MAX_ENTRIES)
        .filter_map(candidate)
        .collect()
}

impl Candidate {
    /// Reads and describes the file, and returns its text too.
    pub fn describe(self, origin: SkillOrigin) -> Result<(SkillEntry, String)> {
        let skipped = |why: &str| {
            invalid(format!(
                "the skill in {} is skipped: {why}",
                self.path.display()
            ))
        };
        let text = read(&self.path).map_err(|error| skipped(error.message()))?;
        let file = PromptFile::parse(&text);
        let is_command = !self.path.ends_with(MAIN_FILE);
        let description = if is_command {
            file.summary()
        } else {
            file.description().map_err(|why| skipped(&why))?
        };
        let is_manual = is_command || file.is_manual();
        let entry = SkillEntry {
            id: self.name,
            description,
            origin,
            path: self.path,
            is_manual,
            is_trusted: true,
        };
        Ok((entry, text))
    }
}

/// Reads the skills in a folder that the user or the host vouches for. A subfolder without a
/// `SKILL.md` is no skill.
pub(crate) fn find_in(folder: &Path, origin: SkillOrigin) -> Vec<Result<Skill>> {
    let mut skills = Vec::new();
    for candidate in candidates(folder) {
        let path = candidate.path.clone();
        match candidate.describe(origin) {
            Ok((entry, _)) => skills.push(Ok(Skill {
                entry,
                seal: Seal::None,
            })),
            Err(error) if path.exists() => skills.push(Err(error)),
            Err(_) => {}
        }
    }
    skills
}
