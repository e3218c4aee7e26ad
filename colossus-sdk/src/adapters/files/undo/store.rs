//! The undo store of one workspace.
//!
//! Its folder holds:
//!
//! - `objects/`: contents and folders, by hash.
//! - `sessions/ID`: the checkpoints and files that a session needs, one on each line.
//! - `replaced/SESSION/RUN/`: the files that an undo replaced or removed.
//! - `replaced/SESSION/RUN.earlier/`: the earlier versions of the files that it left alone.
//! - `latest`: the last checkpoint with its stamps, so that the next reads only what has changed.
//! - `key-check`: nothing, sealed, which shows whether the store was made with the same keys.
//! - `lock`: whoever uses objects shares this lock, and whoever removes some holds it alone. The
//!   file's time is when expired copies were last removed.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use cap_std::fs::Dir;
use colossus_core::contracts::{Error, ErrorKind, Result, RunId, SessionId};
use colossus_core::domain::lock;
use colossus_core::ports::{Checkpoint, UndoStore};
use serde::{Deserialize, Serialize};

use super::ignore_rules::{IgnoreFile, outer_rules};
use super::objects::Objects;
use super::save::save;
use super::scan::{OpenFolder, Scan, ScanError};
use super::tree::{Hash, Tree, hash_of, parse_hash};
use super::unchanged::UnchangedTrees;
use crate::adapters::env_files::has_env_name;
use crate::adapters::files::boundary::Boundary;
use crate::base::blocking;
use crate::base::lock_wait::retry_while_busy;
use crate::home::{create_private_dir, sync_parent};
use crate::platform::private_file;
use crate::platform::sync_folder;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// How long a session's copies are kept after it last added one.
const RETENTION: Duration = DAY.saturating_mul(30);

/// A handle on the copies of a workspace's earlier files.
#[derive(Clone)]
pub(crate) struct WorkspaceCopies(Arc<Shared>);

struct Shared {
    folder: PathBuf,
    boundary: Arc<Boundary>,
    /// The globs of `access.paths.deny`, since what they match is left out.
    denied: Vec<String>,
    makes_checkpoints: bool,
    objects: Objects,
    /// Its lock also admits only one scan at a time.
    latest: Mutex<Option<CachedLatest>>,
}

/// The content of the file `latest`.
#[derive(Serialize, Deserialize)]
struct Latest {
    /// A hash of all that decides what is left out, but for the workspace's `.gitignore` files.
    rules_hash: Hash,
    tree: Arc<Tree>,
}

struct CachedLatest {
    latest: Latest,
    /// The file's time when it was read, which shows if another process has replaced it since.
    modified: SystemTime,
}

/// One line of a session's list: an object that is kept for as long as the session is.
#[derive(Clone, Copy)]
enum Retained {
    Checkpoint(Hash),
    File(Hash),
}

impl WorkspaceCopies {
    /// Names a store in `folder`. Nothing is created before the first copy is made.
    pub fn new(
        folder: PathBuf,
        boundary: Arc<Boundary>,
        denied: &[String],
        makes_checkpoints: bool,
    ) -> Self {
        let objects = Objects {
            folder: folder.join("objects"),
            keys: OnceLock::new(),
        };
        Self(Arc::new(Shared {
            folder,
            boundary,
            denied: denied.into(),
            makes_checkpoints,
            objects,
            latest: Mutex::default(),
        }))
    }

    /// Has the copies encrypted with the journal's keys.
    #[cfg(feature = "keys")]
    pub fn protect_with(&self, keys: Box<dyn colossus_core::ports::Protection>) {
        self.0.objects.keys.get_or_init(|| keys);
    }

    pub(super) fn objects(&self) -> &Objects {
        &self.0.objects
    }

    /// Returns where an undo of this run puts the files that it replaces.
    pub(super) fn replaced_folder(&self, session: SessionId, run: RunId) -> PathBuf {
        let of_session = self.path("replaced").join(session.to_string());
        of_session.join(run.to_string())
    }

    /// Keeps every object from being removed for as long as the result lives.
    ///
    /// It creates the store if there is none, and fails if the store was made with other keys.
    pub(super) fn lock_shared(&self) -> io::Result<File> {
        let key_check = self.path("key-check");
        if !key_check.exists() {
            self.create()?;
        }
        self.0.objects.unseal(fs::read(key_check)?)?;
        self.wait_for_lock(File::try_lock_shared)
    }

    /// Saves the workspace as it is now, and returns the hash of its top folder.
    ///
    /// The caller must hold [`lock_shared`](Self::lock_shared).
    pub(super) fn save_workspace(&self, is_abandoned: &AtomicBool) -> Result<Hash, ScanError> {
        let mut cached = lock(&self.0.latest);
        self.refresh_latest(&mut cached);
        let earlier = cached.as_ref().map(|cached| &cached.latest);

        let workspace = &self.0.boundary.workspace;
        let rules = outer_rules(workspace);
        let rules_hash = self.rules_hash(&rules);
        let have_rules_changed = earlier.is_none_or(|latest| latest.rules_hash != rules_hash);
        let dir = Dir::open_ambient_dir(workspace, cap_std::ambient_authority())?;
        let unchanged = match earlier {
            Some(latest) if !have_rules_changed => {
                UnchangedTrees::find(&dir, &latest.tree, is_abandoned)
            }
            _ => UnchangedTrees::default(),
        };
        let mut scan = Scan::new(&self.0.boundary, rules, unchanged, is_abandoned);
        let scanned = scan.scan_folder(OpenFolder {
            dir: &dir,
            path: workspace,
            earlier: earlier.map(|latest| &latest.tree),
            have_rules_changed,
        })?;
        let tree = save(&dir, scanned, &self.0.objects, is_abandoned)?;

        let hash = tree.hash;
        if have_rules_changed || earlier.is_none_or(|latest| latest.tree.hash != hash) {
            *cached = Some(self.write_latest(Latest { rules_hash, tree })?);
        }
        Ok(hash)
    }

    /// Makes the error for a failure to read or write the store.
    pub(super) fn failure(&self, cause: io::Error) -> Error {
        let folder = self.0.folder.display();
        let message = format!("undo's copies in {folder} cannot be used");
        Error::new(ErrorKind::Tool, message).with_source(cause)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.folder.join(name)
    }

    /// Creates the store's folders. `key-check` comes last, so it shows that the rest exists.
    fn create(&self) -> io::Result<()> {
        create_private_dir(&self.0.objects.folder)?;
        create_private_dir(&self.path("sessions"))?;
        // The state may be inside a repository, which must not take in the copies.
        fs::write(self.path(".gitignore"), "*\n")?;
        self.write_sealed("key-check", b"")?;
        sync_folder(&self.0.folder)?;
        sync_parent(&self.0.folder)
    }

    /// Replaces one of the store's files atomically.
    fn write_sealed(&self, name: &str, bytes: &[u8]) -> io::Result<File> {
        let sealed = self.0.objects.seal(bytes)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.0.folder)?;
        file.write_all(&sealed)?;
        file.as_file().sync_all()?;
        Ok(file.persist(self.path(name))?)
    }

    /// Reads `latest` again, if it is not the file that was last read or written.
    fn refresh_latest(&self, cached: &mut Option<CachedLatest>) {
        let modified = modified_time(&self.path("latest"));
        if cached.as_ref().map(|cached| cached.modified) != modified {
            *cached = modified.and_then(|modified| {
                let latest = self.read_latest()?;
                Some(CachedLatest { latest, modified })
            });
        }
    }

    /// Reads `latest`. If that fails, the next checkpoint only has to read every file again.
    fn read_latest(&self) -> Option<Latest> {
        let sealed = fs::read(self.path("latest")).ok()?;
        let encoded = self.0.objects.unseal(sealed).ok()?;
        postcard::from_bytes(&encoded).ok()
    }

    fn write_latest(&self, latest: Latest) -> io::Result<CachedLatest> {
        let encoded = postcard::to_allocvec(&latest).map_err(io::Error::other)?;
        let file = self.write_sealed("latest", &encoded)?;
        let modified = file.metadata()?.modified()?;
        Ok(CachedLatest { latest, modified })
    }

    fn rules_hash(&self, rules: &[IgnoreFile]) -> Hash {
        let times: Vec<_> = rules
            .iter()
            .map(|file| (&file.path, modified_time(&file.path)))
            .collect();
        let denied = &self.0.denied;
        let private = &self.0.boundary.private;
        hash_of(format!("{times:?}{denied:?}{private:?}").as_bytes())
    }

    fn wait_for_lock(
        &self,
        try_lock: fn(&File) -> Result<(), fs::TryLockError>,
    ) -> io::Result<File> {
        let file = private_file().create(true).open(self.path("lock"))?;
        let locked = retry_while_busy(|| match try_lock(&file) {
            Ok(()) => Ok(Some(())),
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(cause)) => Err(cause),
        })?;
        if locked.is_none() {
            let cause = "another process holds its lock";
            return Err(io::Error::new(io::ErrorKind::TimedOut, cause));
        }
        Ok(file)
    }

    /// Adds an object to a session's list, which also starts the list's retention anew.
    fn retain_for(&self, session: SessionId, retained: Retained) -> io::Result<()> {
        // The line break comes first, so that a line which a crash has cut does not spoil the next.
        let line = match retained {
            Retained::Checkpoint(hash) => format!("\ncheckpoint {}", hex::encode(hash)),
            Retained::File(hash) => format!("\nfile {}", hex::encode(hash)),
        };
        let path = self.path("sessions").join(session.to_string());
        let mut list = private_file().append(true).create(true).open(&path)?;
        let earlier_lines = io::read_to_string(&list)?;
        if earlier_lines.ends_with(&line) {
            return list.set_modified(SystemTime::now());
        }
        list.write_all(line.as_bytes())?;
        list.sync_all()?;
        if earlier_lines.is_empty() {
            sync_parent(&path)?;
        }
        Ok(())
    }

    /// Removes some sessions' lists and replaced files, and every object that no other one needs.
    fn remove_sessions(&self, is_unwanted: impl Fn(&Path) -> bool) -> io::Result<()> {
        let mut needed_files = HashSet::new();
        let mut needed_checkpoints = Vec::new();
        let mut unwanted_lists = Vec::new();
        for entry in fs::read_dir(self.path("sessions"))? {
            let list = entry?.path();
            if is_unwanted(&list) {
                unwanted_lists.push(list);
                continue;
            }
            for line in fs::read_to_string(&list)?.lines() {
                needed_files.extend(line.strip_prefix("file ").and_then(parse_hash));
                needed_checkpoints.extend(line.strip_prefix("checkpoint ").and_then(parse_hash));
            }
        }
        for entry in fs::read_dir(self.path("replaced")).into_iter().flatten() {
            let replaced = entry?.path();
            if is_unwanted(&replaced) {
                fs::remove_dir_all(replaced)?;
            }
        }
        if unwanted_lists.is_empty() {
            return Ok(());
        }

        // `latest` goes first, because it may name objects that are about to go.
        let is_latest_needed = self
            .read_latest()
            .is_some_and(|latest| needed_checkpoints.contains(&latest.tree.hash));
        if self.path("latest").exists() && !is_latest_needed {
            fs::remove_file(self.path("latest"))?;
            sync_folder(&self.0.folder)?;
        }
        self.0.objects.keep_only(needed_files, needed_checkpoints)?;
        // The lists go last, so that an erasure which was cut short is done again in full.
        unwanted_lists.into_iter().try_for_each(fs::remove_file)
    }

    /// Removes the sessions past their retention. It does so once a day, if the store is idle.
    fn remove_expired(&self) -> io::Result<()> {
        let path = self.path("lock");
        if !is_older(&path, DAY) {
            return Ok(());
        }
        let lock = private_file().open(&path)?;
        if lock.try_lock().is_ok() {
            lock.set_modified(SystemTime::now())?;
            self.remove_sessions(|path| is_older(path, RETENTION))?;
        }
        Ok(())
    }

    fn make_checkpoint(
        &self,
        session: SessionId,
        is_abandoned: &AtomicBool,
    ) -> Result<Hash, ScanError> {
        let shared_lock = self.lock_shared()?;
        let hash = self.save_workspace(is_abandoned)?;
        self.retain_for(session, Retained::Checkpoint(hash))?;
        drop(shared_lock);
        self.remove_expired()?;
        Ok(hash)
    }

    fn keep_file(&self, session: SessionId, content: &[u8]) -> io::Result<()> {
        let _shared_lock = self.lock_shared()?;
        let mut batch = self.0.objects.batch();
        let hash = batch.add(content)?;
        batch.commit()?;
        self.retain_for(session, Retained::File(hash))
    }

    fn remove_session(&self, session: SessionId) -> io::Result<()> {
        if !self.path("sessions").exists() {
            return Ok(());
        }
        let _exclusive_lock = self.wait_for_lock(File::try_lock)?;
        self.remove_sessions(|path| path.ends_with(session.to_string()))
    }
}

#[async_trait]
impl UndoStore for WorkspaceCopies {
    async fn checkpoint(&self, _: &str, session: SessionId) -> Result<Checkpoint> {
        if !self.0.makes_checkpoints {
            return Ok(Checkpoint::Off);
        }
        let guard = AbandonOnDrop::default();
        let is_abandoned = guard.0.clone();
        let store = self.clone();
        match blocking(move || Ok(store.make_checkpoint(session, &is_abandoned))).await? {
            Ok(hash) => Ok(Checkpoint::Saved(hex::encode(hash))),
            Err(ScanError::TooLarge(limit)) => Ok(Checkpoint::TooLarge(limit)),
            Err(ScanError::Failed(cause)) => Err(self.failure(cause).with_remedy(
                "nothing was run; mend that, or set checkpoints.enabled to false \
                 to do without undo",
            )),
        }
    }

    fn keep(&self, _: &str, session: SessionId, path: &str, content: &[u8]) -> Result<bool> {
        if has_env_name(Path::new(path)) {
            return Ok(false);
        }
        self.keep_file(session, content)
            .map_err(|cause| self.failure(cause))?;
        Ok(true)
    }

    async fn forget(&self, _: &str, session: SessionId) -> Result<()> {
        let store = self.clone();
        let removed = blocking(move || Ok(store.remove_session(session))).await?;
        removed.map_err(|cause| self.failure(cause))
    }
}

/// Tells a scan on another thread when the future that waits for it is dropped.
#[derive(Default)]
struct AbandonOnDrop(Arc<AtomicBool>);

impl Drop for AbandonOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn modified_time(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

fn is_older(path: &Path, age: Duration) -> bool {
    modified_time(path).is_some_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed > age))
}
