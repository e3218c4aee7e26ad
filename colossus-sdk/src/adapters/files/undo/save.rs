//! Copies what a scan found to be new, and so makes the next [`Tree`].

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;

use super::contents::{is_unreadable_entry, read_file, read_link};
use super::objects::{Batch, Objects};
use super::scan::{NamedEntries, ScannedEntry, ScannedFolder, check_not_abandoned};
use super::tree::{Content, Entry, Folder, Hash, Stamp, Tree};

/// Adds the new files and folders of a scanned workspace to `objects`, and returns its tree.
pub(super) fn save(
    workspace: &Dir,
    scanned: ScannedFolder,
    objects: &Objects,
    is_abandoned: &AtomicBool,
) -> io::Result<Arc<Tree>> {
    let mut saver = Saver {
        batch: objects.batch(),
        is_abandoned,
    };
    let tree = saver.save_folder(workspace, scanned)?;
    saver.batch.commit()?;
    Ok(tree)
}

struct Saver<'a> {
    batch: Batch<'a>,
    is_abandoned: &'a AtomicBool,
}

impl Saver<'_> {
    fn save_folder(&mut self, dir: &Dir, scanned: ScannedFolder) -> io::Result<Arc<Tree>> {
        match scanned {
            ScannedFolder::Unchanged(tree) => Ok(tree),
            ScannedFolder::Changed {
                stamp,
                ignore_file,
                entries,
            } => {
                let folder = Folder {
                    stamp,
                    ignore_file,
                    entries: Vec::with_capacity(entries.len()),
                };
                self.save_entries(dir, folder, entries)
            }
        }
    }

    /// Fills an empty `folder` with its entries, and stores it.
    fn save_entries(
        &mut self,
        dir: &Dir,
        mut folder: Folder,
        entries: NamedEntries,
    ) -> io::Result<Arc<Tree>> {
        let mut subtrees = BTreeMap::new();
        for (name, entry) in entries {
            check_not_abandoned(self.is_abandoned)?;
            let (stamp, content) = match entry {
                ScannedEntry::Known(stamp, content) => (stamp, content),
                ScannedEntry::NewFile(stamp) => {
                    (stamp, self.copy(read_file(dir, &name), Content::File)?)
                }
                ScannedEntry::NewLink(stamp) => {
                    (stamp, self.copy(read_link(dir, &name), Content::Link)?)
                }
                ScannedEntry::Folder(scanned) => match self.save_subfolder(dir, &name, scanned)? {
                    Some(tree) => {
                        subtrees.insert(name.clone(), tree.clone());
                        (tree.folder.stamp, Content::Folder(tree.hash))
                    }
                    None => (Stamp::default(), Content::NotCopied),
                },
            };
            folder.entries.push(Entry {
                name,
                stamp,
                content,
            });
        }

        let encoded = postcard::to_allocvec(&folder).map_err(io::Error::other)?;
        Ok(Arc::new(Tree {
            hash: self.batch.add(&encoded)?,
            folder,
            subtrees,
        }))
    }

    /// Saves a subfolder. It returns `None` if that can no longer be opened.
    fn save_subfolder(
        &mut self,
        parent: &Dir,
        name: &OsStr,
        scanned: ScannedFolder,
    ) -> io::Result<Option<Arc<Tree>>> {
        if let ScannedFolder::Unchanged(tree) = scanned {
            return Ok(Some(tree));
        }
        match parent.open_dir_nofollow(name) {
            Ok(dir) => self.save_folder(&dir, scanned).map(Some),
            Err(cause) if is_unreadable_entry(&cause) => Ok(None),
            Err(cause) => Err(cause),
        }
    }

    /// Stores the bytes of a file or a link, if they could be read.
    fn copy(
        &mut self,
        read: io::Result<Vec<u8>>,
        kind: fn(Hash) -> Content,
    ) -> io::Result<Content> {
        match read {
            Ok(bytes) => self.batch.add(&bytes).map(kind),
            Err(cause) if is_unreadable_entry(&cause) => Ok(Content::NotCopied),
            Err(cause) => Err(cause),
        }
    }
}
