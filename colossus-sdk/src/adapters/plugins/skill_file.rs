//! Reads a plugin's Agent Skills, each of which is a file `skills/NAME/SKILL.md`.

use super::info::SkillInfo;
use super::limits::is_valid_name;
use super::package::Package;
use crate::adapters::prompt_file::PromptFile;

/// How a skill's name must stand to its folder's.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Naming {
    /// They are the same, as the Agent Plugins specification has it.
    Strict,
    /// The folder's name counts.
    ByFolder,
}

/// Returns a package's valid skills, and adds a warning for each of the others.
pub(super) fn read_skills(
    package: &Package,
    naming: Naming,
    warnings: &mut Vec<String>,
) -> Vec<SkillInfo> {
    let folders = package
        .names()
        .filter_map(|path| path.strip_prefix("skills/")?.strip_suffix("/SKILL.md"))
        .filter(|folder| !folder.contains('/'));
    let mut skills = Vec::new();
    for folder in folders {
        match read_skill(package, folder, naming) {
            Ok(skill) => skills.push(skill),
            Err(why) => warnings.push(format!("the skill {folder} is skipped: {why}")),
        }
    }
    for path in package.names().filter(|path| is_misplaced(package, path)) {
        warnings.push(format!(
            "{path} is skipped: a skill's file must be skills/NAME/SKILL.md, in exactly that case"
        ));
    }
    skills
}

fn read_skill(package: &Package, folder: &str, naming: Naming) -> Result<SkillInfo, String> {
    let Some(Ok(text)) = package.text(&format!("skills/{folder}/SKILL.md")) else {
        return Err("it is not UTF-8 text".into());
    };
    let file = PromptFile::parse(&text);
    let description = file.description()?;
    let is_named_alike = file.text("name").is_some_and(|name| name == folder);
    if naming == Naming::Strict && !(is_named_alike && is_valid_name(folder, &['-'])) {
        let why = "its name must be its folder's, in lower-case letters, digits and single hyphens";
        return Err(why.into());
    }
    Ok(SkillInfo {
        name: folder.into(),
        description,
        is_manual: file.is_manual(),
    })
}

/// Whether a file was meant as a skill, but lacks the name or the place that a skill must have.
fn is_misplaced(package: &Package, path: &str) -> bool {
    let lower_case = path.to_lowercase();
    let file_name = lower_case.rsplit('/').next().unwrap_or_default();
    if !lower_case.starts_with("skills/") || !file_name.starts_with("skill.md") {
        return false;
    }
    // A skill's own folder may hold any files.
    let below_skills = path.strip_prefix("skills/");
    match below_skills.and_then(|path| path.split_once('/')) {
        Some((folder, _)) => !package.has(&format!("skills/{folder}/SKILL.md")),
        None => true,
    }
}
