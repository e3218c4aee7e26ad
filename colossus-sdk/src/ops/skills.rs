//! Operations on skills and commands.

use std::collections::BTreeMap;
use std::sync::Arc;

use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::domain::ActionClass;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::mcp::use_prompts;
use super::replies::ToolText;
use super::tools::call_for_json;
use crate::adapters::mcp::Server;
use crate::adapters::process::{Command, CommandOutput};
use crate::adapters::skills::prompt::{Arguments, Piece, pieces};
use crate::adapters::skills::{self, Project, Skill, SkillEntry};
use crate::base::{blocking, nearest};
use crate::call::{Local, operations};

/// The project's skills that are trusted.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TrustedSkills {
    /// Those that the next workspace to open will have.
    pub skills: Vec<SkillEntry>,
    /// What was left out, and why.
    pub warnings: Vec<String>,
}

operations!(
    /// Lists the workspace's skills and commands, and those of the project that are not trusted.
    #[operation("skills.list", Owner, Read)]
    async fn list(local: &Local) -> Result<Vec<SkillEntry>> {
        let setup = local.setup.clone();
        blocking(move || {
            let untrusted =
                Project::new(&setup.home, &setup.workspace)?.untrusted(&setup.boundary)?;
            let mut entries: Vec<_> = setup
                .skills
                .values()
                .map(|skill| skill.entry.clone())
                .collect();
            entries.retain(|entry| {
                !untrusted
                    .iter()
                    .any(|changed| changed.path == entry.path && entry.origin == changed.origin)
            });
            entries.extend(untrusted);
            Ok(entries)
        })
        .await
    }

    /// Trusts the project's skills as they now are, as the action `skill.trust`.
    #[operation("skills.trust", Owner, Administer)]
    async fn trust(local: &Local) -> Result<TrustedSkills> {
        let setup = local.setup.clone();
        change_trust(local, move || {
            let (skills, warnings) =
                Project::new(&setup.home, &setup.workspace)?.trust(&setup.boundary)?;
            Ok(TrustedSkills { skills, warnings })
        })
        .await
    }

    /// Stops trusting the project's skills, as the action `skill.trust`.
    #[operation("skills.distrust", Owner, Administer)]
    async fn distrust(local: &Local) -> Result<TrustedSkills> {
        let setup = local.setup.clone();
        change_trust(local, move || {
            Project::new(&setup.home, &setup.workspace)?.distrust()?;
            Ok(TrustedSkills::default())
        })
        .await
    }

    /// Makes the prompt of a skill, a command or an MCP server's `SERVER:PROMPT`. Each shell snippet
    /// in it is a call of `shell.run`.
    #[operation("skills.prompt", Owner, Act)]
    async fn prompt(
        local: &Local,
        name: String,
        /// What the person typed after the name.
        #[serde(default)]
        arguments: String,
    ) -> Result<ToolText> {
        let arguments = Arguments::new(&arguments);
        let output = match (local.setup.skills.get(&name), name.rsplit_once(':')) {
            (Some(skill), _) => skill_prompt(local, skill, &arguments).await?,
            (None, Some((server, prompt))) if local.setup.servers.get(server).is_ok() => {
                server_prompt(local, server, prompt.into(), arguments.words).await?
            }
            _ => return Err(no_such_skill(local, &name)),
        };
        Ok(output.into())
    }
);

fn no_such_skill(local: &Local, name: &str) -> Error {
    let known: Vec<_> = local.setup.skills.keys().map(String::as_str).collect();
    let of_plugin = known
        .iter()
        .copied()
        .find(|known| known.ends_with(&format!(":{name}")));
    let remedy = match of_plugin.or_else(|| nearest(name, &known)) {
        Some(similar) => format!("did you mean {similar}?"),
        None => "see `colossus skills list`; a project's need `colossus skills trust`".into(),
    };
    let cause = format!("there is no skill {name:?} that can be used");
    Error::new(ErrorKind::NotFound, cause).with_remedy(remedy)
}

async fn change_trust(
    local: &Local,
    change: impl FnOnce() -> Result<TrustedSkills> + Send + 'static,
) -> Result<TrustedSkills> {
    local.require_owner()?;
    let project = local.setup.workspace.display().to_string();
    local
        .perform(
            "skill.trust",
            ActionClass::Administration,
            project,
            blocking(change),
        )
        .await
}

async fn skill_prompt(local: &Local, skill: &Skill, arguments: &Arguments<'_>) -> Result<String> {
    let boundary = local.setup.boundary.clone();
    let loaded = skill.clone();
    let load = blocking(move || {
        Ok((
            loaded.instructions(&boundary)?,
            loaded.note_on_files(&boundary),
        ))
    });
    let resource = format!("skill:{}", skill.entry.id);
    let (instructions, note) = local
        .perform(skills::ACTION, ActionClass::Read, resource, load)
        .await?;

    let mut prompt = String::new();
    for piece in pieces(&instructions) {
        prompt += &match piece {
            Piece::Text(text) => {
                arguments.fill_in(&skill.fill_in_folders(text), skill.entry.is_manual)
            }
            Piece::Snippet(snippet) => run_snippet(local, skill, snippet, arguments).await?,
        };
    }
    prompt += &note;
    if !instructions.contains("$ARGUMENTS") && !arguments.text.is_empty() {
        prompt += &format!("\n\nARGUMENTS: {}", arguments.text);
    }
    Ok(prompt)
}

/// Returns all that a snippet prints. A model can make sense of one that fails.
async fn run_snippet(
    local: &Local,
    skill: &Skill,
    snippet: &str,
    arguments: &Arguments<'_>,
) -> Result<String> {
    let mut variables = skill.variables();
    variables.insert("ARGUMENTS", arguments.text.into());
    let mut command = Command::shell(arguments.shell_line(snippet));
    for (name, value) in variables
        .into_iter()
        .filter(|(name, _)| snippet.contains(name))
    {
        command = command.env(name, value);
    }
    let output: CommandOutput = call_for_json(local, "shell.run", command).await?;
    Ok((output.stdout + &output.stderr).trim_end().into())
}

/// Gives a server's prompt the words in the order of its arguments. The last takes all the rest.
async fn server_prompt(
    local: &Local,
    server: &str,
    name: String,
    mut words: Vec<String>,
) -> Result<String> {
    let fill_in = async move |server: Arc<Server>| {
        let prompt = server
            .prompts()
            .await?
            .into_iter()
            .find(|prompt| prompt.name == name);
        let wanted = prompt.map(|prompt| prompt.arguments).unwrap_or_default();
        if let Some(last) = wanted
            .len()
            .checked_sub(1)
            .filter(|last| *last < words.len())
        {
            let rest = words.split_off(last).join(" ");
            words.push(rest);
        }
        let values: BTreeMap<_, _> = wanted
            .into_iter()
            .map(|argument| argument.name)
            .zip(words)
            .collect();
        server.prompt(&name, values).await
    };
    use_prompts(local, server, fill_in).await
}
