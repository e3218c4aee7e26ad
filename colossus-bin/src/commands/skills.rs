//! `colossus skills`: lists skills and commands, and trusts a project's.

use colossus_sdk::{Result, SkillEntry, SkillOrigin};

use crate::args::Global;
use crate::output::{Exit, Output, shorten};
use crate::terminal::note;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the skills and commands, with those of the project that are not trusted
    List,
    /// Use the project's skills and commands, as they now are
    Trust,
    /// Stop using the project's skills and commands
    Distrust,
}

const HEADINGS: [&str; 4] = ["skill", "from", "used by", "description"];

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    let entries = match command {
        Command::List => global.open_settings().await?.skills().list().await?,
        Command::Trust => {
            let trusted = global.open_for_admin().await?.skills().trust().await?;
            for warning in &trusted.warnings {
                note(&format!("warning: {warning}"));
            }
            trusted.skills
        }
        Command::Distrust => {
            global.open_for_admin().await?.skills().distrust().await?;
            Vec::new()
        }
    };
    output.table(&entries, HEADINGS, skill_row)
}

fn skill_row(skill: &SkillEntry) -> [String; 4] {
    let origin = match skill.origin {
        SkillOrigin::Project => "project",
        SkillOrigin::User => "user",
        SkillOrigin::Plugin => "plugin",
        _ => "host",
    };
    let users = match (skill.is_trusted, skill.is_manual) {
        (false, _) => "nobody: not trusted",
        (true, true) => "you",
        (true, false) => "you, models",
    };
    [
        skill.id.clone(),
        origin.into(),
        users.into(),
        shorten(&skill.description, 70),
    ]
}
