//! Gives commands a store of pnpm's packages at the path where the user has theirs.
//!
//! pnpm refuses to change a `node_modules` that was filled from a store at another path. The
//! user's own store is not shared, because all their projects run what is in it.

use std::path::{Component, Path, PathBuf};

use super::paths::Layout;
use crate::adapters::files::Boundary;
use crate::adapters::scratch::SANDBOX_HOME;
use crate::home::{Links, create_private_dir, read_text};

/// Where pnpm records which store it used.
const RECORD: &str = "node_modules/.modules.yaml";
const MAX_RECORD_BYTES: u64 = 8 << 20;
const PROJECT_MARKS: [&str; 3] = [RECORD, "pnpm-lock.yaml", "pnpm-workspace.yaml"];

/// A caller's private store.
pub(in crate::adapters::process) struct PnpmStore {
    pub folder: PathBuf,
    /// Where a command finds it.
    pub seen_at: PathBuf,
}

impl PnpmStore {
    /// Returns the store, if the project uses pnpm and the path of the user's is free in `layout`.
    pub(super) fn for_project(boundary: &Boundary, layout: &Layout) -> Option<Self> {
        let folders = boundary
            .options
            .repository
            .iter()
            .chain([&boundary.workspace]);
        let project = folders
            .into_iter()
            .find(|folder| PROJECT_MARKS.iter().any(|mark| folder.join(mark).exists()))?;
        let seen_at = recorded_store(project).or_else(default_store)?;

        // A command can write the record, so its path may be any.
        let is_plain = seen_at.is_absolute()
            && seen_at
                .components()
                .all(|part| part != Component::ParentDir);
        let overlaps = |path: &Path| path.starts_with(&seen_at) || seen_at.starts_with(path);
        let fixed = ["/proc", "/dev", SANDBOX_HOME].map(Path::new);
        let mut taken = layout.paths.keys().map(PathBuf::as_path).chain(fixed);
        if !is_plain || !seen_at.ends_with("store") || taken.any(overlaps) {
            return None;
        }
        // It is beside the home, where no command can put a link in its place.
        let folder = layout.scratch.home.with_file_name("pnpm-store");
        create_private_dir(&folder).ok()?;
        Some(Self { folder, seen_at })
    }
}

/// Reads `storeDir` from the record, which is YAML or JSON, and drops the store's version from it.
fn recorded_store(project: &Path) -> Option<PathBuf> {
    let record = read_text(&project.join(RECORD), MAX_RECORD_BYTES, Links::Refuse).ok()??;
    let is_padding = |letter: char| letter.is_whitespace() || "\"',".contains(letter);
    let mut fields = record.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = fields.find(|(name, _)| name.trim_matches(is_padding) == "storeDir")?;
    Path::new(value.trim_matches(is_padding))
        .parent()
        .map(Into::into)
}

fn default_store() -> Option<PathBuf> {
    let data = match std::env::var_os("PNPM_HOME") {
        Some(folder) => folder.into(),
        None => std::env::home_dir()?.join(".local/share/pnpm"),
    };
    Some(data.join("store"))
}
