//! Which files of a folder belong to a plugin.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use colossus_core::contracts::Result;
use ignore::WalkBuilder;

use super::failure::{cannot_read, invalid_input, too_large};
use super::limits::MAX_FILES;
use crate::adapters::secret_names::is_secret_name;
use crate::platform::RealPath;

/// A file of rules for what a package leaves out. It has the syntax of `.gitignore`, and
/// overrides it.
const IGNORE_FILE: &str = ".pluginignore";

/// Whom a folder is read for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Audience {
    /// This user, who may need what Git ignores, such as a build's output.
    Local,
    /// Anyone who gets the package. What Git ignores is left out, and so are credentials.
    Public,
}

/// Lists a plugin's files, as paths from `root`, which must be canonical.
///
/// A link is followed. It fails if one leads out of the plugin.
pub(super) fn files(root: &Path, audience: Audience) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for (count, entry) in walker(root, audience).build().enumerate() {
        // Folders count here too, so this only bounds the walk. The package counts its files.
        if count == 10 * MAX_FILES {
            return Err(too_large(&format!("{MAX_FILES} files")));
        }
        let entry = entry.map_err(|cause| cannot_read(root, io::Error::other(cause)))?;
        let name = entry.path().strip_prefix(root).unwrap_or(entry.path());
        let real_path = entry.path().real_path();
        let real_path = real_path.map_err(|cause| cannot_read(root, cause))?;
        let Ok(real_name) = real_path.strip_prefix(root) else {
            let cause = format!("{} leads out of the plugin", name.display());
            return Err(invalid_input(cause).with_remedy("copy what it points to instead"));
        };
        if entry.file_type().is_some_and(|kind| kind.is_file()) {
            files.push((name.to_owned(), real_name.to_owned()));
        }
    }

    // A link does not bring back a file that was left out under its own name.
    let included: HashSet<_> = files.iter().map(|(name, _)| name).collect();
    Ok(files
        .iter()
        .filter(|(_, real_name)| included.contains(real_name))
        .map(|(name, _)| name.clone())
        .collect())
}

fn walker(root: &Path, audience: Audience) -> WalkBuilder {
    let mut walker = WalkBuilder::new(root);
    walker
        .standard_filters(false)
        .follow_links(true)
        .filter_entry(move |entry| {
            let is_withheld = audience == Audience::Public && is_secret_name(entry.file_name());
            !is_withheld && !is_local_only(entry.file_name())
        });
    if audience == Audience::Public {
        // The rules of the folders above apply only within a repository.
        let is_in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
        walker
            .git_ignore(true)
            .git_exclude(true)
            .git_global(true)
            .current_dir(root);
        walker
            .parents(is_in_repository)
            .require_git(is_in_repository)
            .add_custom_ignore_filename(IGNORE_FILE);
    }
    walker
}

/// Whether a name is one that holds an author's history or secrets. Such an entry is never a part
/// of a plugin, even in an archive.
pub(super) fn is_local_only(name: &OsStr) -> bool {
    name == ".git" || name == ".env" || name == ".env.local"
}

/// Whether contents are a private key in PEM form, as TLS, SSH and PGP keys are.
pub(super) fn is_private_key(contents: &[u8]) -> bool {
    contents.trim_ascii_start().starts_with(b"-----BEGIN ")
        && memchr::memmem::find(contents, b" PRIVATE KEY").is_some()
}
