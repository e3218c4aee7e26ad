//! Runs Git so that it starts no other program, and leaves denied files out of what it prints.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::domain::MARKER;
use colossus_core::gateway::Call;

use super::names::Name;
use crate::adapters::process::command::CommandOutput;
use crate::adapters::process::job::{Job, JobKind, Observer};
use crate::adapters::process::runner::Runner;
use crate::base::blocking;
use crate::platform::with_slashes;

/// A setting that Git lists only if it obeys the overrides, which it does from version 2.31.
const OVERRIDES_MARK: &str = "colossus.overrides";
/// The settings through which these commands could start a program, each with a harmless value.
const OVERRIDES: [(&str, &str); 7] = [
    (OVERRIDES_MARK, "true"),
    ("core.fsmonitor", "false"),
    ("core.hooksPath", "/dev/null"),
    ("diff.autoRefreshIndex", "false"),
    ("diff.submodule", "short"),
    ("log.showSignature", "false"),
    ("status.submoduleSummary", "false"),
];
/// The settings that switch off a filter. They are added for each that the repository names.
const FILTER_OVERRIDES: [(&str, &str); 4] = [
    ("clean", ""),
    ("smudge", ""),
    ("process", ""),
    ("required", "false"),
];
const VARIABLES: [(&str, &str); 5] = [
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_ALLOW_PROTOCOL", "none"),
];
/// Git would examine a submodule's work tree under the submodule's own configuration. With this
/// option it compares only the commit.
const SKIP_SUBMODULES: &str = "--ignore-submodules=dirty";
const STATUS: [&str; 5] = [
    "status",
    "--porcelain",
    "--branch",
    "--no-renames",
    SKIP_SUBMODULES,
];
const DIFF_OPTIONS: [&str; 5] = [
    "--no-ext-diff",
    "--no-textconv",
    "--no-color",
    "--no-renames",
    SKIP_SUBMODULES,
];

/// Git, as one tool call uses it.
pub(super) struct Git {
    runner: Arc<Runner>,
    call: Call,
    /// The top of the repository: the workspace, or a folder above it.
    top: PathBuf,
    /// The path that the call is limited to.
    path: PathBuf,
    /// The settings that take the place of the repository's, as keys and values.
    overrides: Vec<(String, String)>,
}

/// What Git's output is for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// A decision rests on it. So it must be whole, its names are quoted, and it is not redacted.
    Listing,
    /// It is the tool's result.
    Shown,
}

impl Git {
    /// Reads the repository's configuration, to switch off each filter in it. Fails if Git is too
    /// old for that.
    pub async fn new(runner: Arc<Runner>, call: Call, path: PathBuf) -> Result<Self> {
        let overrides = OVERRIDES
            .map(|(key, value)| (key.into(), value.into()))
            .into();
        let boundary = &runner.bounds.boundary;
        let top = boundary
            .options
            .repository
            .as_ref()
            .unwrap_or(&boundary.workspace)
            .clone();
        let mut git = Self {
            top,
            runner,
            call,
            path,
            overrides,
        };

        let list_keys = to_strings(&["config", "--list", "--name-only", "-z"]);
        let keys = git.run(list_keys, Purpose::Listing).await?;
        if !keys.split('\0').any(|key| key == OVERRIDES_MARK) {
            let cause = "this Git is too old to be kept from running what a repository configures";
            return Err(failed(cause).with_remedy("install Git 2.31 or later"));
        }
        if keys.contains(char::REPLACEMENT_CHARACTER) {
            return Err(failed(
                "the repository's configuration has a name that is not UTF-8, so its filters \
                 cannot be switched off",
            ));
        }

        for key in keys.split('\0').filter(|key| key.starts_with("filter.")) {
            if let Some((filter, _)) = key.rsplit_once('.') {
                for (name, value) in FILTER_OVERRIDES {
                    git.overrides
                        .push((format!("{filter}.{name}"), value.into()));
                }
            }
        }
        let bounds = git.runner.bounds.clone();
        let mut users =
            blocking(move || Ok(bounds.git_settings().for_status(bounds.is_confining()))).await?;
        users.retain(|(users_key, _)| !keys.split('\0').any(|key| key == users_key));
        git.overrides.extend(users);
        Ok(git)
    }

    /// The branch and the changed files, one on each line.
    pub async fn status(&self) -> Result<String> {
        let arguments = self.with_pathspecs(to_strings(&STATUS), &[]);
        let entries = self.run(arguments, Purpose::Listing).await?;
        Ok(entries
            .lines()
            .filter_map(|entry| self.status_line(entry))
            .collect())
    }

    /// Runs `git diff` or `git show`. The changed files are listed first, to leave out those that
    /// tools may not read. `format` is added only for the output that is shown.
    pub async fn changes(
        &self,
        mut arguments: Vec<String>,
        format: Option<&str>,
    ) -> Result<String> {
        arguments.extend(to_strings(&DIFF_OPTIONS));
        let mut list_names = arguments.clone();
        list_names.push("--name-only".into());
        let names = self
            .run(self.with_pathspecs(list_names, &[]), Purpose::Listing)
            .await?;
        let mut hidden: Vec<_> = names.lines().map(Name::parse).collect();
        hidden.retain(|name| self.is_hidden(name));

        arguments.extend(format.map(Into::into));
        // The file tools take paths from the workspace.
        let workspace = self.runner.bounds.workspace();
        if workspace != self.top && self.path.starts_with(workspace) {
            arguments.push(format!("--relative={}/", self.path_from_top(workspace)));
        }
        let text = self
            .run(self.with_pathspecs(arguments, &hidden), Purpose::Shown)
            .await?;
        Ok(match hidden.len() {
            0 if text.is_empty() => "[no changes]".into(),
            0 => text,
            count => format!("{text}[{count} files that access.paths.deny covers are left out]"),
        })
    }

    /// One line of `git status --porcelain` as the model sees it, unless its file is hidden.
    fn status_line(&self, entry: &str) -> Option<String> {
        let (state, listed_name) = entry.split_at_checked(3)?;
        if state == "## " {
            // Git does not quote a branch's name, which can hold Unicode's line separators.
            return Some(format!("{}\n", entry.replace(char::is_whitespace, " ")));
        }
        let name = Name::parse(listed_name);
        if self.is_hidden(&name) {
            return None;
        }
        let boundary = &self.runner.bounds.boundary;
        let suffix = if name.is_folder() { "/" } else { "" };
        let shown_name = boundary.listed(&self.top.join(name.path()), suffix);
        Some(format!("{state}{shown_name}\n"))
    }

    fn is_hidden(&self, name: &Name) -> bool {
        let boundary = &self.runner.bounds.boundary;
        let path = self.top.join(name.path());
        boundary.is_denied(&path) || boundary.is_private(&path)
    }

    /// Limits a Git command to the call's path, without the `excluded` files.
    fn with_pathspecs(&self, mut arguments: Vec<String>, excluded: &[Name]) -> Vec<String> {
        arguments.push("--".into());
        if self.path != self.top {
            arguments.push(format!(":(literal){}", self.path_from_top(&self.path)));
        }
        arguments.extend(excluded.iter().map(Name::exclusion));
        arguments
    }

    fn path_from_top(&self, path: &Path) -> String {
        let relative = path.strip_prefix(&self.top).unwrap_or(path);
        with_slashes(relative.into()).to_string_lossy().into()
    }

    /// Runs Git in the sandbox, and returns what it printed.
    async fn run(&self, arguments: Vec<String>, purpose: Purpose) -> Result<String> {
        let observer = match purpose {
            // A name that was redacted would match neither a denied path nor a file.
            Purpose::Listing => Observer::none(),
            Purpose::Shown => Observer::of(&self.call),
        };
        let running = self
            .runner
            .run(self.job(arguments, purpose), &self.call, observer);
        let Some(output) = self.call.cancellation().run_until_cancelled(running).await else {
            let cause = "the run was cancelled while git ran";
            return Err(Error::new(ErrorKind::Cancelled, cause));
        };
        let stdout = require_success(output?)?;
        if purpose == Purpose::Listing {
            require_whole(&stdout)?;
        }
        Ok(stdout)
    }

    fn job(&self, arguments: Vec<String>, purpose: Purpose) -> Job {
        let quoting = match purpose {
            Purpose::Listing => "core.quotePath=true",
            Purpose::Shown => "core.quotePath=false",
        };
        let mut argv = to_strings(&["git", "--no-pager", "-c", quoting]);
        argv.extend(to_strings(&["--git-dir=.git", "--work-tree=."]));
        argv.extend(arguments);

        let mut env = BTreeMap::from(VARIABLES.map(|(name, value)| (name.into(), value.into())));
        env.insert("GIT_CONFIG_COUNT".into(), self.overrides.len().to_string());
        for (index, (key, value)) in self.overrides.iter().enumerate() {
            env.insert(format!("GIT_CONFIG_KEY_{index}"), key.clone());
            env.insert(format!("GIT_CONFIG_VALUE_{index}"), value.clone());
        }

        let bounds = &self.runner.bounds;
        Job {
            argv,
            cwd: self.top.clone(),
            env,
            timeout: bounds.timeout(),
            kind: JobKind::Inspection,
            network: None,
        }
    }
}

/// Returns Git's output, or its complaint as an error.
fn require_success(output: CommandOutput) -> Result<String> {
    if output.exit_code == Some(0) {
        return Ok(output.stdout);
    }
    if output
        .stderr
        .to_lowercase()
        .contains("not a git repository")
    {
        return Err(failed("the workspace is not the top of a Git repository"));
    }
    let notes = output.notes.join("; ");
    Err(failed(&format!(
        "git failed: {} {notes}",
        output.stderr.trim()
    )))
}

/// Fails if part of a listing was cut or redacted, since a denied file could be in that part.
fn require_whole(listing: &str) -> Result<()> {
    if listing.contains(" bytes cut ...]") {
        return Err(failed(
            "git listed more than sandbox.maxOutputBytes allows; name a path",
        ));
    }
    if listing.contains(MARKER) {
        return Err(failed(
            "git listed a name that looks like a credential, so it cannot be checked; name a path",
        ));
    }
    Ok(())
}

fn failed(cause: &str) -> Error {
    Error::new(ErrorKind::Tool, cause)
}

fn to_strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.into()).collect()
}
