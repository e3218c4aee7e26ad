//! Finds the differences between two saved states of the workspace.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::objects::Objects;
use super::tree::{Content, Entry, Hash};

/// A path at which two states differ. `None` means that the state has no entry there.
pub(super) struct Difference {
    pub path: PathBuf,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

/// Lists the differences in and below two saved folders at `path`. `None` is an absent folder.
///
/// A folder is listed after what is in it.
pub(super) fn compare(
    objects: &Objects,
    path: &Path,
    before: Option<Hash>,
    after: Option<Hash>,
) -> io::Result<Vec<Difference>> {
    let mut differences = Vec::new();
    if before == after {
        return Ok(differences);
    }
    let mut by_name = BTreeMap::<OsString, Versions>::new();
    for entry in entries_of(objects, before)? {
        let versions = by_name.entry(entry.name.clone()).or_default();
        versions.before = Some(entry);
    }
    for entry in entries_of(objects, after)? {
        let versions = by_name.entry(entry.name.clone()).or_default();
        versions.after = Some(entry);
    }

    for (name, Versions { before, after }) in by_name {
        let was_left_out = before.as_ref().is_some_and(Entry::is_left_out);
        let is_left_out = after.as_ref().is_some_and(Entry::is_left_out);
        // What is no longer ignored was not created, and what is new and ignored does not count.
        if (was_left_out && after.is_some()) || (before.is_none() && is_left_out) {
            continue;
        }
        let path = path.join(name);
        let mut both = before.iter().chain(&after);
        if !is_left_out && both.all(|entry| entry.content != Content::NotCopied) {
            let folder_before = before.as_ref().and_then(Entry::folder_hash);
            let folder_after = after.as_ref().and_then(Entry::folder_hash);
            differences.extend(compare(objects, &path, folder_before, folder_after)?);
        }
        if !have_same_content(before.as_ref(), after.as_ref()) {
            differences.push(Difference {
                path,
                before,
                after,
            });
        }
    }
    Ok(differences)
}

/// The entries that have one name in the two folders.
#[derive(Default)]
struct Versions {
    before: Option<Entry>,
    after: Option<Entry>,
}

fn entries_of(objects: &Objects, folder: Option<Hash>) -> io::Result<Vec<Entry>> {
    match folder {
        Some(hash) => Ok(objects.read_folder(hash)?.entries),
        None => Ok(Vec::new()),
    }
}

/// Whether two entries are the same, apart from what is inside them if they are folders.
fn have_same_content(before: Option<&Entry>, after: Option<&Entry>) -> bool {
    let (Some(before), Some(after)) = (before, after) else {
        return false;
    };
    match (before.content, after.content) {
        (Content::Folder(_), Content::Folder(_)) => true,
        (Content::NotCopied, Content::NotCopied) => before.stamp.changed == after.stamp.changed,
        (earlier, later) => earlier == later && before.stamp.mode == after.stamp.mode,
    }
}
