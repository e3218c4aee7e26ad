//! Tells a model when the sandbox is why its command failed.
//!
//! The kernel does not say so. So this reads the command's error messages, and looks up the paths
//! in them.

use std::collections::BTreeSet;
use std::path::Path;

use colossus_core::domain::tail_within;

use super::bounds::Bounds;
use super::command::CommandOutput;
use super::job::Job;
use super::layout::{Layout, Reach};
use crate::adapters::links::follow_links;
use crate::adapters::scratch::SANDBOX_HOME;
use crate::config::SandboxProfile;
use crate::platform::is_another_users;

const MAX_HINTS: usize = 4;
/// How much of the end of each stream is read.
const MAX_READ_BYTES: usize = 16 * 1024;

const NETWORK_FAULTS: [&str; 9] = [
    "network is unreachable",
    "could not resolve",
    "couldn't resolve",
    "name resolution",
    "eai_again",
    "enetunreach",
    "connection refused",
    "failed to connect",
    "couldn't connect",
];
/// The messages that certainly come from a write to a read-only path.
const READ_ONLY_FAULTS: [&str; 2] = ["read-only file system", "erofs"];
/// The messages that may come from one.
const OTHER_WRITE_FAULTS: [&str; 4] = [
    "device or resource busy",
    "could not write config file",
    "operation not permitted",
    "is denied",
];
/// The messages that may come from a path that is masked or outside the sandbox.
const ACCESS_FAULTS: [&str; 8] = [
    "permission denied",
    "no such file",
    "not found",
    "directory nonexistent",
    "cannot open",
    "can't cd",
    "eacces",
    "enoent",
];
/// What shows that a "not found" is a server's, and not about a file.
const WEB_MARKS: [&str; 2] = ["404", "://"];

const NO_NETWORK: &str = "the sandbox reaches no network, the host's loopback included, but for \
                          the origins in sandbox.networkDestinations";
const READ_ONLY: &str = "the sandbox made that path read-only; sandbox.profile, \
                         sandbox.filesystem and sandbox.gitWrite decide what is writable";
const ONE_USER: &str = "the sandbox knows only this user, so not even root can change another's \
                        files or give any away";
const MASKED_FROM_GIT: &str = "Git cannot handle a file that access.paths.deny masks; name other \
                               paths, or use the git.* tools";

/// A hint for a message that names no path to look up.
struct Rule {
    fault: &'static str,
    hint: &'static str,
    /// Whether the sandbox is the likely cause in this workspace.
    applies: fn(&Bounds) -> bool,
}

const RULES: [Rule; 6] = [
    Rule {
        fault: "cannot change ownership",
        hint: ONE_USER,
        applies: |_| true,
    },
    Rule {
        fault: "permission denied",
        hint: ONE_USER,
        applies: |bounds| is_another_users(bounds.workspace()),
    },
    Rule {
        fault: "not a git repository",
        hint: "the repository's .git is outside the workspace; work at its top, or grant it in \
               sandbox.filesystem",
        applies: is_below_a_repository,
    },
    Rule {
        fault: "unsupported file type",
        hint: MASKED_FROM_GIT,
        applies: |bounds| bounds.boundary.denies_any(),
    },
    Rule {
        fault: "can only add regular files",
        hint: MASKED_FROM_GIT,
        applies: |bounds| bounds.boundary.denies_any(),
    },
    Rule {
        fault: "could not write index",
        hint: "the sandbox keeps .git read-only unless sandbox.gitWrite is true",
        applies: |bounds| !bounds.settings.git_write,
    },
];

/// Explains the error messages of one command.
struct Explainer<'a> {
    bounds: &'a Bounds,
    layout: &'a Layout,
    cwd: &'a Path,
}

/// The notes that say what the sandbox refused a command, and which setting would allow it.
pub(super) fn explain(
    bounds: &Bounds,
    layout: &Layout,
    job: &Job,
    output: &CommandOutput,
) -> Vec<String> {
    let mut hints = BTreeSet::new();

    let mut streams = vec![&output.stderr];
    if output.exit_code != Some(0) {
        streams.push(&output.stdout);
    }
    let explainer = Explainer {
        bounds,
        layout,
        cwd: &job.cwd,
    };
    for stream in streams {
        for line in tail_within(stream, MAX_READ_BYTES, char::len_utf8).lines() {
            explainer.add_hints(line, &mut hints);
        }
    }
    hints.into_iter().take(MAX_HINTS).collect()
}

impl Explainer<'_> {
    fn add_hints(&self, line: &str, hints: &mut BTreeSet<String>) {
        let lowercase = line.to_lowercase();
        let has_any = |faults: &[&str]| faults.iter().any(|fault| lowercase.contains(fault));
        if has_any(&NETWORK_FAULTS) {
            hints.insert(NO_NETWORK.into());
        }
        let fits = |rule: &&Rule| lowercase.contains(rule.fault) && (rule.applies)(self.bounds);
        if let Some(rule) = RULES.iter().find(fits) {
            hints.insert(rule.hint.into());
        }

        let is_read_only = has_any(&READ_ONLY_FAULTS);
        let is_write = is_read_only || has_any(&OTHER_WRITE_FAULTS);
        let is_access = has_any(&ACCESS_FAULTS) && !has_any(&WEB_MARKS);
        if !is_write && !is_access {
            return;
        }
        // The first word names the program that complains.
        let path_hint = words(line)
            .skip(1)
            .find_map(|word| self.explain_path(word, is_write));
        if let Some(hint) = path_hint {
            hints.insert(hint);
        } else if is_read_only {
            hints.insert(READ_ONLY.into());
        }
    }

    /// Says why the path that `word` names is out of reach, if it is. This never looks at whether
    /// something exists outside the sandbox, which the hint would give away.
    fn explain_path(&self, word: &str, is_write: bool) -> Option<String> {
        let path = follow_links(&self.cwd.join(word)).unwrap_or_default();
        let is_sandboxs_own = ["/proc", "/dev", SANDBOX_HOME]
            .iter()
            .any(|folder| path.starts_with(folder));
        let reason = match self.layout.reach(&path) {
            Some(Reach::Masked) => "is masked, by access.paths.deny or as Colossus's own state",
            None if is_write && path.starts_with("/tmp") => {
                "is not the sandbox's temporary folder here; use $TMPDIR"
            }
            None if word.contains('/') && !is_sandboxs_own => {
                "is outside what the sandbox shows of the host; sandbox.filesystem can grant it"
            }
            Some(Reach::Read | Reach::Execute) if is_write && word.contains(['/', '.']) => {
                self.why_read_only(&path)
            }
            _ => return None,
        };
        Some(format!("{word} {reason}"))
    }

    fn why_read_only(&self, path: &Path) -> &'static str {
        let workspace = self.bounds.workspace();
        let is_in = |name: &str| path.iter().any(|part| part == name);
        let git_write_would_not_help =
            self.bounds.settings.git_write || is_in("hooks") || is_in("config");
        if is_in(".colossus") {
            "is in .colossus, which the sandbox always keeps read-only"
        } else if is_in(".git") && git_write_would_not_help {
            "is among Git's hooks and configuration, which the sandbox always keeps read-only"
        } else if is_in(".git") {
            "is in .git, which the sandbox keeps read-only unless sandbox.gitWrite is true"
        } else if !path.starts_with(workspace) {
            "is read-only in the sandbox; sandbox.filesystem can grant it with the mode write"
        } else if self.bounds.settings.profile == SandboxProfile::WorkspaceDevelopment
            || self.layout.is_writable(workspace)
        {
            "is Git's data, or among the hooks and files that its configuration names, which the \
             sandbox keeps read-only"
        } else {
            "is read-only in the sandbox unless sandbox.profile is workspace-development"
        }
    }
}

/// The words of a message, without the quotes and punctuation around a path.
fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|character: char| character.is_whitespace() || "'\"`‘’:,()".contains(character))
        .filter(|word| !word.is_empty())
}

fn is_below_a_repository(bounds: &Bounds) -> bool {
    let mut folders_above = bounds.workspace().ancestors().skip(1);
    folders_above.any(|folder| folder.join(".git").exists())
}
