//! A view of a Workspace's files and repository that only reads.

mod diff;
mod files;
mod git;

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use cap_std::fs::Dir;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::Deserialize;
use serde_json::Value;

use crate::problem::{Problem, Result};

const ALWAYS_HIDDEN: [&str; 2] = [".git", ".colossus"];
const TIME_LIMIT: Duration = Duration::from_secs(5);
/// The most of one file that is shown or compared.
const MAX_FILE_BYTES: usize = 256 << 10;

/// What the page wants to see. Each path starts at the Workspace.
#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Query {
    List { path: String },
    Read { path: String },
    Search { text: String },
    Changes,
    History,
    Commit { id: String },
    Diff { path: String, source: git::Source },
}

/// A Workspace's folder, without what is hidden.
pub struct Folder {
    path: PathBuf,
    dir: Dir,
    hidden: Gitignore,
    /// Whether a repository that is outside the folder may be read.
    may_read_outside: bool,
}

impl Folder {
    pub fn open(path: &Path, hidden: &[String], may_read_outside: bool) -> Result<Self> {
        let wrong_glob = |cause| Problem::invalid(cause, "correct the hidden paths in Settings");
        let mut globs = GitignoreBuilder::new("");
        // Some file systems ignore case, and it does no harm to hide more.
        globs.case_insensitive(true).map_err(wrong_glob)?;
        for glob in ALWAYS_HIDDEN
            .into_iter()
            .chain(hidden.iter().map(String::as_str))
        {
            // A folder whose whole content is hidden is hidden too.
            let folder = glob.strip_suffix("/**").map(|folder| format!("/{folder}"));
            let glob = folder.as_deref().unwrap_or(glob).trim_end_matches('/');
            globs.add_line(None, glob).map_err(wrong_glob)?;
        }
        let dir = Dir::open_ambient_dir(path, cap_std::ambient_authority());
        Ok(Self {
            path: path.into(),
            dir: dir.map_err(|cause| Problem::new("folder", cause, "pick the folder again"))?,
            hidden: globs.build().map_err(wrong_glob)?,
            may_read_outside,
        })
    }

    /// Answers a query off the executor. A scan that takes too long keeps its turn until it ends, so
    /// that scans never pile up.
    pub async fn answer_in_turn(
        self,
        query: Query,
        turn: Arc<tokio::sync::Mutex<()>>,
    ) -> Result<Value> {
        let answering = async {
            let is_scan = !matches!(query, Query::List { .. } | Query::Read { .. });
            let turn = if is_scan {
                Some(turn.lock_owned().await)
            } else {
                None
            };
            tokio::task::spawn_blocking(move || {
                let _turn = turn;
                self.answer(query)
            })
            .await
        };
        let too_slow =
            |_| Problem::new("timeout", "that took over five seconds", "try again later");
        let answered = tokio::time::timeout(TIME_LIMIT, answering)
            .await
            .map_err(too_slow)?;
        answered.map_err(|cause| Problem::new("failed", cause, "try again"))?
    }

    fn answer(&self, query: Query) -> Result<Value> {
        use serde_json::to_value;
        Ok(match query {
            Query::List { path } => to_value(self.list(&path)?),
            Query::Read { path } => to_value(self.read(&path)?),
            Query::Search { text } => to_value(self.search(&text)),
            Query::Changes => to_value(self.repository()?.changes()?),
            Query::History => to_value(self.repository()?.history()?),
            Query::Commit { id } => to_value(self.repository()?.files_of_commit(&id)?),
            Query::Diff { path, source } => to_value(self.repository()?.diff(&path, &source)?),
        }?)
    }

    fn is_hidden(&self, path: &Path) -> bool {
        self.hidden
            .matched_path_or_any_parents(path, true)
            .is_ignore()
    }

    /// Returns a path from the page, unless it leads out of the folder or is hidden.
    fn visible<'a>(&self, path: &'a str) -> Result<&'a Path> {
        let path = Path::new(path);
        let is_inside = path
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        // `components` skips a dot, which a glob does not.
        if is_inside && !self.is_hidden(&path.components().collect::<PathBuf>()) {
            return Ok(path);
        }
        Err(Problem::new(
            "denied",
            "that path is hidden, or outside the Workspace",
            "choose one from the list",
        ))
    }
}

/// Writes a path as the page has it on every system.
fn with_slashes(path: &Path) -> String {
    let names: Vec<_> = path.iter().map(|name| name.to_string_lossy()).collect();
    names.join("/")
}
