//! Standing rules, by which a command that starts with certain words needs no approval.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::contracts::{Caller, Result};
use crate::domain::lock;

/// Programs that run whatever their arguments say, or whose further arguments can do any harm. No
/// rule is proposed for them.
const OPEN_ENDED: &str = "awk bash chmod chown command cp curl dash dd doas env eval exec find \
    fish ln mv nice nohup rm rsync scp sed setsid sh ssh stdbuf su sudo tar tee time timeout \
    watch wget xargs zsh";

/// Programs whose second word is a subcommand.
const WITH_SUBCOMMANDS: &str = "bun bundle cargo composer deno dotnet git go gradle gradlew just \
    make mix mvn mvnw npm pip pnpm poetry rake swift uv yarn";

/// Git's subcommands that discard no work and run nothing, whatever their options.
const HARMLESS_IN_GIT: &str = "add blame commit diff log ls-files rev-parse show status";
/// Subcommands whose own next word says what is run.
const RUNNERS: [&str; 5] = ["dlx", "exec", "run", "tool", "x"];

/// The `access.commands` block.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CommandLists {
    /// The first words of commands that need no approval, such as `[cargo, test]`.
    pub allow: Vec<Vec<String>>,
}

/// Where the rules that a person adds or removes are saved.
#[async_trait]
pub trait RuleStore: Send + Sync {
    /// Removes some rules from those that are saved, and adds others. Returns where they are.
    async fn change(&self, removed: Vec<Vec<String>>, added: Vec<Vec<String>>) -> Result<String>;
}

/// The rules in force in this process.
#[derive(Default)]
pub struct CommandRules {
    prefixes: Mutex<Vec<Vec<String>>>,
    /// Without a store, they cannot be changed.
    store: Option<Arc<dyn RuleStore>>,
}

impl CommandRules {
    pub fn new(lists: &CommandLists, store: Option<Arc<dyn RuleStore>>) -> Self {
        Self {
            prefixes: Mutex::new(lists.allow.clone()),
            store,
        }
    }

    /// Returns the rules, oldest first.
    pub fn list(&self) -> Vec<Vec<String>> {
        lock(&self.prefixes).clone()
    }

    /// Removes a rule here, and from where the rules are saved.
    pub async fn remove(&self, prefix: Vec<String>) -> Result<()> {
        lock(&self.prefixes).retain(|other| *other != prefix);
        if let Some(store) = &self.store {
            store.change(vec![prefix], Vec::new()).await?;
        }
        Ok(())
    }

    /// Saves rules and puts them in force. Returns where they are saved, if they can be.
    pub(super) async fn add(&self, added: Vec<Vec<String>>) -> Result<Option<String>> {
        let Some(store) = &self.store else {
            return Ok(None);
        };
        let place = store.change(Vec::new(), added.clone()).await?;
        let mut prefixes = lock(&self.prefixes);
        prefixes.retain(|prefix| !added.contains(prefix));
        prefixes.extend(added);
        Ok(Some(place))
    }

    /// Whether there are commands, and each has a rule.
    pub(super) fn cover(&self, commands: &[Vec<String>]) -> bool {
        !commands.is_empty() && commands.iter().all(|command| self.covers(command))
    }

    /// Returns the rules that would cover these commands too, or none if that cannot be offered.
    /// The rules are the owner's, so a narrower caller's request never leads to one.
    pub(super) fn propose(&self, caller: &Caller, commands: &[Vec<String>]) -> Vec<Vec<String>> {
        if self.store.is_none() || !caller.is_outermost() {
            return Vec::new();
        }
        let mut proposed = Vec::new();
        for command in commands.iter().filter(|command| !self.covers(command)) {
            let Some(prefix) = prefix_for(command) else {
                return Vec::new();
            };
            if !proposed.iter().any(|earlier| earlier == prefix) {
                proposed.push(prefix.to_vec());
            }
        }
        proposed
    }

    fn covers(&self, command: &[String]) -> bool {
        lock(&self.prefixes)
            .iter()
            .any(|prefix| !prefix.is_empty() && command.starts_with(prefix))
    }
}

/// Returns the words of a command that say what it does: a known program with its subcommand, and
/// otherwise all of them.
fn prefix_for(command: &[String]) -> Option<&[String]> {
    let (program, arguments) = command.split_first()?;
    let name = program.rsplit('/').next()?;
    let is_among = |names: &str| names.split_whitespace().any(|listed| listed == name);
    let is_operand = |word: &String| !word.starts_with('-');
    let is_harmless = |word: &String| HARMLESS_IN_GIT.split(' ').any(|listed| listed == word);
    if is_among(OPEN_ENDED) || (name == "git" && !arguments.first().is_some_and(is_harmless)) {
        return None;
    }

    let is_interpreter = ["node", "npx", "perl", "php", "python", "ruby", "uvx"]
        .iter()
        .any(|start| name.starts_with(start));
    let has_subcommands = is_among(WITH_SUBCOMMANDS);
    let length = match arguments {
        [option, module, ..] if is_interpreter && option == "-m" && is_operand(module) => 3,
        [script, ..] if is_interpreter && is_operand(script) => 2,
        [runner, target, ..]
            if has_subcommands && RUNNERS.contains(&runner.as_str()) && is_operand(target) =>
        {
            return Some(&command[..2 + prefix_for(&command[2..])?.len()]);
        }
        [runner, ..] if has_subcommands && RUNNERS.contains(&runner.as_str()) => return None,
        [subcommand, ..] if has_subcommands && is_operand(subcommand) => 2,
        // A rule without the operand would cover every script or subcommand.
        _ if is_interpreter || has_subcommands => return None,
        _ => command.len(),
    };
    Some(&command[..length])
}

#[test]
fn a_proposed_rule_is_no_wider_than_what_the_command_does() {
    for (line, rule) in [
        ("cargo test --workspace", Some("cargo test")),
        ("npm run lint", Some("npm run lint")),
        (
            "uv run python -m pytest -x",
            Some("uv run python -m pytest"),
        ),
        ("python3 check.py --all", Some("python3 check.py")),
        ("./gradlew build -q", Some("./gradlew build")),
        ("touch a", Some("touch a")),
        ("uv run python", None),
        ("python3 -c pass", None),
        ("git -c a=b status", None),
        ("/usr/bin/env make", None),
        ("rm build", None),
        ("git clean -n", None),
        ("git status -s", Some("git status")),
    ] {
        let command: Vec<String> = line.split(' ').map(Into::into).collect();
        assert_eq!(
            prefix_for(&command).map(|words| words.join(" ")).as_deref(),
            rule
        );
    }
}
