//! The globs of `access.paths.deny`.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use colossus_core::contracts::{Error, Result};
use globset::{GlobBuilder, GlobSet};

use crate::base::invalid;
use crate::platform::{IGNORES_CASE, with_slashes};

/// The compiled globs, which match absolute paths.
#[derive(Clone)]
pub(super) struct DenyGlobs {
    pub set: GlobSet,
    /// The fixed start of each glob that has one, below which all of its matches lie.
    #[cfg_attr(
        not(feature = "shell"),
        expect(dead_code, reason = "only the sandbox looks for the matches")
    )]
    pub fixed_starts: Vec<PathBuf>,
}

impl DenyGlobs {
    /// Compiles the patterns, each as it would be for a workspace in any of these folders. It fails if
    /// one of them is no glob.
    pub fn new(folders: &[&Path], patterns: &[String]) -> Result<Self> {
        let mut builder = GlobSet::builder();
        let mut fixed_starts = Vec::new();
        for pattern in patterns {
            let globs: BTreeSet<_> = folders
                .iter()
                .flat_map(|folder| absolute_globs(folder, pattern))
                .collect();
            for glob in globs {
                fixed_starts.extend(fixed_start(&glob));
                let compiled = GlobBuilder::new(&glob)
                    .literal_separator(true)
                    .backslash_escape(true)
                    .case_insensitive(IGNORES_CASE)
                    .build();
                builder.add(compiled.map_err(bad_glob)?);
            }
        }
        Ok(Self {
            set: builder.build().map_err(bad_glob)?,
            fixed_starts,
        })
    }
}

/// Turns a pattern into globs over absolute paths.
///
/// As in `.gitignore`, a pattern without a slash matches a name at any depth, and any other starts
/// at the workspace.
fn absolute_globs(workspace: &Path, pattern: &str) -> Vec<String> {
    let below = |folder: &Path, rest: &str| {
        let folder = with_slashes(folder.into());
        let folder = globset::escape(folder.to_string_lossy().trim_end_matches('/'));
        format!("{folder}/{rest}")
    };
    let pattern = with_slashes(Path::new(pattern).into());
    let pattern = pattern.to_string_lossy();
    let pattern = pattern.trim_end_matches('/');
    let relative = pattern.trim_start_matches("./").trim_start_matches('/');
    match pattern.split_once('/') {
        None => vec![format!("**/{pattern}")],
        Some(("**", _)) => vec![pattern.into()],
        Some(("~", rest)) => vec![below(&expand_home(Path::new("~")), rest)],
        // Either reading of a leading slash may be meant, and denying both is the safe mistake.
        Some(("", _)) => vec![pattern.into(), below(workspace, relative)],
        Some(_) if Path::new(pattern).is_absolute() => vec![pattern.into()],
        Some(_) => vec![below(workspace, relative)],
    }
}

/// Returns the part of a glob before its first wildcard, unless that is nothing or the root.
fn fixed_start(glob: &str) -> Option<PathBuf> {
    let is_fixed = |part: &Component<'_>| match part {
        Component::Normal(name) => !name.to_string_lossy().contains(['*', '?', '[', '{', '\\']),
        _ => true,
    };
    let start: PathBuf = Path::new(glob).components().take_while(is_fixed).collect();
    start.parent().is_some().then_some(start)
}

fn bad_glob(cause: globset::Error) -> Error {
    invalid("access.paths.deny has a bad glob")
        .with_source(cause)
        .with_remedy("write globs like .env, *.pem or secrets/**")
}

/// Replaces a leading `~` by the user's home, if that is known.
pub(crate) fn expand_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}
