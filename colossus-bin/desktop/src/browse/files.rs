//! Lists, reads and finds files. No link is followed.

use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::{Folder, MAX_FILE_BYTES, with_slashes};
use crate::problem::{Problem, Result};

const MAX_LISTED: usize = 2000;
const MAX_LINES: usize = 6000;
const MAX_HITS: usize = 200;
const MAX_SEARCHED: usize = 50_000;
const SEARCH_TIME: Duration = Duration::from_secs(3);

#[derive(Default, Serialize)]
pub struct Listing {
    entries: Vec<Entry>,
    is_cut: bool,
}

#[derive(Serialize)]
struct Entry {
    path: String,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Folder,
    File,
    /// A link, a socket or a device, which is not opened.
    Other,
}

#[derive(Serialize)]
pub struct Document {
    /// `None` for a binary file.
    text: Option<String>,
    is_cut: bool,
}

impl Folder {
    pub(super) fn list(&self, path: &str) -> Result<Listing> {
        let folder = self.visible(path)?;
        let list = || {
            self.refuse_links(folder)?;
            let mut listing = Listing::default();
            for entry in self.dir.read_dir(Path::new(".").join(folder))? {
                let entry = entry?;
                let path = folder.join(entry.file_name());
                if listing.entries.len() == MAX_LISTED {
                    listing.is_cut = true;
                    break;
                }
                if !self.is_hidden(&path) {
                    let kind = entry.file_type()?;
                    listing.add(&path, kind.is_dir(), kind.is_file());
                }
            }
            listing
                .entries
                .sort_by_cached_key(|entry| (entry.kind, entry.path.to_lowercase()));
            Ok(listing)
        };
        list().map_err(|cause| unreadable(path, &cause))
    }

    pub(super) fn read(&self, path: &str) -> Result<Document> {
        let mut bytes = self
            .read_start(self.visible(path)?)
            .map_err(|cause| unreadable(path, &cause))?;
        if bytes.contains(&0) {
            return Ok(Document {
                text: None,
                is_cut: false,
            });
        }
        let lines = bytes.split_inclusive(|byte| *byte == b'\n').take(MAX_LINES);
        let shown = lines.map(<[u8]>::len).sum::<usize>().min(MAX_FILE_BYTES);
        let is_cut = shown < bytes.len();
        bytes.truncate(shown);
        Ok(Document {
            text: Some(String::from_utf8_lossy(&bytes).into()),
            is_cut,
        })
    }

    /// Finds the files whose paths have a text, in any case. It skips what Git ignores.
    pub(super) fn search(&self, text: &str) -> Listing {
        let wanted = text.to_lowercase();
        let began = Instant::now();
        let (top, hidden) = (self.path.clone(), self.hidden.clone());
        let walk = ignore::WalkBuilder::new(&self.path)
            .hidden(false)
            .parents(false)
            .filter_entry(move |entry| {
                let path = entry.path().strip_prefix(&top);
                path.is_ok_and(|path| !hidden.matched(path, true).is_ignore())
            })
            .build();

        let mut listing = Listing::default();
        for (searched, entry) in walk.flatten().enumerate() {
            if listing.entries.len() == MAX_HITS
                || searched == MAX_SEARCHED
                || began.elapsed() > SEARCH_TIME
            {
                listing.is_cut = true;
                break;
            }
            if let Ok(path) = entry.path().strip_prefix(&self.path)
                && entry.file_type().is_some_and(|kind| kind.is_file())
                && with_slashes(path).to_lowercase().contains(&wanted)
            {
                listing.add(path, false, true);
            }
        }
        listing.entries.sort_by_key(|entry| entry.path.len());
        listing
    }

    /// Reads a file for the host itself, even a hidden one. Returns `None` if there is none.
    pub fn read_whole(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let cause = match self.read_start(Path::new(path)) {
            Ok(bytes) if bytes.len() <= MAX_FILE_BYTES => return Ok(Some(bytes)),
            Ok(_) => io::Error::other("it is over 256 KiB"),
            Err(absent) if absent.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(cause) => cause,
        };
        let cause = format!("{path} cannot be read: {cause}");
        Err(Problem::new(
            "unreadable",
            cause,
            "replace it with a small, regular file",
        ))
    }

    /// Reads a regular file, up to one byte more than is shown.
    pub(super) fn read_start(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.refuse_links(path)?;
        if !self.dir.metadata(path)?.is_file() {
            return Err(io::Error::other("it is no regular file"));
        }
        let mut bytes = Vec::new();
        self.dir
            .open(path)?
            .take(MAX_FILE_BYTES as u64 + 1)
            .read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// A link that appears after this check can still not lead out of the folder.
    fn refuse_links(&self, path: &Path) -> io::Result<()> {
        for part in path.ancestors().filter(|part| !part.as_os_str().is_empty()) {
            if self.dir.symlink_metadata(part)?.is_symlink() {
                return Err(io::Error::other("it is a link, which is not followed"));
            }
        }
        Ok(())
    }
}

impl Listing {
    fn add(&mut self, path: &Path, is_folder: bool, is_file: bool) {
        let kind = match (is_folder, is_file) {
            (true, _) => Kind::Folder,
            (_, true) => Kind::File,
            _ => Kind::Other,
        };
        self.entries.push(Entry {
            path: with_slashes(path),
            kind,
        });
    }
}

pub(super) fn unreadable(path: &str, cause: &io::Error) -> Problem {
    Problem::new(
        "unreadable",
        format!("{path} cannot be shown: {cause}"),
        "choose another",
    )
}
