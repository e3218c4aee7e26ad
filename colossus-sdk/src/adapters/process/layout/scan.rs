//! Finds the repositories and the sockets in a workspace, at any depth.
//!
//! The first scan lists every folder. A later one lists only those that have changed. It takes a
//! tree of packages or build output as unchanged while its top folder is. What those trees hold is
//! also saved for the next process.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use colossus_core::domain::lock;
use serde::{Deserialize, Serialize};

use super::file_times::{CLOCK_TICK, change_time};
use crate::adapters::files::Boundary;
use crate::platform;
use crate::platform::RealPath;

/// The names of folders that tools fill with more than a command can afford to look at.
const GENERATED: [&str; 4] = ["node_modules", "target", ".venv", "venv"];
/// How long a listing is relied on. A change deep in a generated folder can go unseen that long.
const MAX_AGE: Duration = Duration::from_secs(3600);
/// The largest step of a file's time, on a file system that keeps only whole seconds.
const WHOLE_SECONDS_STEP: Duration = Duration::from_secs(2);
const SAVED_FILE: &str = "generated-folders.json";

/// The last listing of each folder.
type Listings = HashMap<PathBuf, Listing>;

/// Scans one workspace, and remembers its folders from one scan to the next.
#[derive(Default)]
pub(super) struct Scanner {
    listings: Mutex<Listings>,
}

/// What a scan found.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Findings {
    /// The folders that have a `.git`.
    pub work_trees: BTreeSet<PathBuf>,
    /// The folders that have `objects` and `refs`, and so may be bare repositories.
    pub bare_repositories: Vec<PathBuf>,
    pub sockets: Vec<PathBuf>,
    /// The folders that this user may not list.
    pub unreadable: Vec<PathBuf>,
}

/// What one folder held when it was last listed.
#[derive(Serialize, Deserialize)]
struct Listing {
    stamp: Option<Stamp>,
    listed: SystemTime,
    #[serde(rename = "found")]
    findings: Findings,
    /// This is empty for a generated folder, whose findings cover its whole tree.
    subfolders: Vec<PathBuf>,
}

/// A value that changes whenever a folder's entries or its mode do.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Stamp {
    inode: u64,
    changed: SystemTime,
}

impl Scanner {
    /// Scans the workspace. `save_folder` must be one that no command can reach.
    ///
    /// Fails if a folder cannot be listed for a passing cause, such as a lack of descriptors.
    pub fn scan(&self, boundary: &Boundary, save_folder: &Path) -> io::Result<Findings> {
        let mut listings = lock(&self.listings);
        let mut earlier_listings = if listings.is_empty() {
            load(save_folder)
        } else {
            std::mem::take(&mut *listings)
        };
        listings.reserve(earlier_listings.len());

        let mut findings = Findings::default();
        let mut has_new_generated_listing = false;
        let mut pending = vec![boundary.workspace.clone()];
        while let Some(folder) = pending.pop() {
            let stamp = Stamp::of(&folder);
            let listing = match earlier_listings.remove(&folder) {
                Some(listing) if listing.is_current(stamp) => listing,
                _ => {
                    has_new_generated_listing |= is_generated(&folder, boundary);
                    Listing::read(&folder, stamp, boundary)?
                }
            };
            findings.add_existing(&listing.findings);
            pending.extend(listing.subfolders.iter().cloned());
            listings.insert(folder, listing);
        }

        if has_new_generated_listing {
            // Without the file, the next process only lists them again.
            let _ = save(&listings, boundary, save_folder);
        }
        Ok(findings)
    }
}

fn is_generated(folder: &Path, boundary: &Boundary) -> bool {
    folder != boundary.workspace && GENERATED.iter().any(|name| folder.ends_with(name))
}

fn load(save_folder: &Path) -> Listings {
    let saved = std::fs::read(save_folder.join(SAVED_FILE)).unwrap_or_default();
    serde_json::from_slice(&saved).unwrap_or_default()
}

/// Saves the listings of the generated folders.
fn save(listings: &Listings, boundary: &Boundary, save_folder: &Path) -> io::Result<()> {
    let generated: HashMap<_, _> = listings
        .iter()
        .filter(|(folder, _)| is_generated(folder, boundary))
        .collect();
    let file = tempfile::NamedTempFile::new_in(save_folder)?;
    std::fs::write(&file, serde_json::to_vec(&generated)?)?;
    file.persist(save_folder.join(SAVED_FILE))?;
    Ok(())
}

impl Listing {
    /// Lists a folder. A generated one is listed with all that is below it.
    fn read(folder: &Path, stamp: Option<Stamp>, boundary: &Boundary) -> io::Result<Self> {
        let mut listing = Self {
            stamp,
            listed: SystemTime::now(),
            findings: Findings::default(),
            subfolders: Vec::new(),
        };
        listing.add_entries(folder, boundary)?;
        if is_generated(folder, boundary) {
            while let Some(subfolder) = listing.subfolders.pop() {
                listing.add_entries(&subfolder, boundary)?;
            }
        }
        Ok(listing)
    }

    /// Whether the listing still holds for a folder that now has `stamp`.
    fn is_current(&self, stamp: Option<Stamp>) -> bool {
        let is_recent = self.listed.elapsed().is_ok_and(|age| age < MAX_AGE);
        stamp.is_some() && self.stamp == stamp && is_recent
    }

    fn add_entries(&mut self, folder: &Path, boundary: &Boundary) -> io::Result<()> {
        // Through `.`, so that a folder which can be listed but not entered is unreadable too.
        let entries = match std::fs::read_dir(folder.join(".")) {
            Ok(entries) => entries,
            Err(cause) if is_passing(&cause) => return Err(cause),
            Err(cause) => {
                if cause.kind() == io::ErrorKind::PermissionDenied {
                    self.findings.unreadable.push(folder.into());
                }
                return Ok(());
            }
        };

        let mut has_objects = false;
        let mut has_refs = false;
        for entry in entries.flatten() {
            let Ok(kind) = entry.file_type() else {
                continue;
            };
            let name = entry.file_name();
            has_objects |= name == "objects";
            has_refs |= name == "refs";
            if name == ".git" {
                self.findings.work_trees.insert(folder.into());
            } else if kind.is_dir() {
                let subfolder = folder.join(name);
                if !boundary.is_private(&subfolder) {
                    self.subfolders.push(subfolder);
                }
            } else if platform::is_socket(kind) {
                self.findings.sockets.push(folder.join(name));
            }
        }
        if has_objects && has_refs {
            self.findings.bare_repositories.push(folder.into());
        }
        Ok(())
    }
}

/// Whether an error comes from a lack of descriptors or memory, and says nothing about the folder.
fn is_passing(cause: &io::Error) -> bool {
    platform::lacks_descriptors(cause) || cause.kind() == io::ErrorKind::OutOfMemory
}

impl Findings {
    /// Adds `more`, but for what has gone since it was listed or is now reached through a link.
    fn add_existing(&mut self, more: &Self) {
        self.work_trees.extend(existing(&more.work_trees));
        self.bare_repositories
            .extend(existing(&more.bare_repositories));
        self.sockets.extend(existing(&more.sockets));
        self.unreadable.extend(existing(&more.unreadable));
    }
}

fn existing<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> impl Iterator<Item = PathBuf> {
    paths
        .into_iter()
        .filter(|path| path.real_path().is_ok_and(|real| real == **path))
        .cloned()
}

impl Stamp {
    /// The folder's stamp. There is none if it changed so lately that a further change could get
    /// the same time.
    fn of(folder: &Path) -> Option<Self> {
        let metadata = folder.symlink_metadata().ok()?;
        let changed = change_time(&metadata)?;
        let marks = platform::marks(&metadata)?;
        let step = if marks.changed.subsec_nanos() == 0 {
            WHOLE_SECONDS_STEP
        } else {
            CLOCK_TICK
        };
        let age = changed.elapsed().unwrap_or_else(|ahead| ahead.duration());
        (age > step).then_some(Self {
            inode: marks.inode,
            changed,
        })
    }
}
