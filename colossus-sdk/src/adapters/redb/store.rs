//! The [`Store`] on a state file, which is opened or created when it is first needed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use colossus_core::contracts::{Reclaimed, Result};
use colossus_core::domain::lock;
use colossus_core::ports::{Presence, Snapshot, Store, Transaction};

use super::handle::Handle;
use super::purge::zero_free_pages;
use super::transaction::{Reader, Writer};
use super::{create, errors};
use crate::config::Sharing;

/// Opens the store in the file at `path`. A file that does not exist yet reads as empty.
pub(crate) fn file_store(path: &Path, sharing: Sharing, read_only: bool) -> Result<Arc<dyn Store>> {
    let store = RedbStore {
        path: path.into(),
        sharing,
        read_only,
        handle: OnceLock::new(),
        opening: Mutex::new(()),
        purging: Mutex::new(()),
    };
    // A shared file is created by its first commit, so a program that fails before then leaves
    // nothing behind.
    let creates_now = sharing == Sharing::Exclusive && !read_only;
    store.handle(creates_now)?;
    Ok(Arc::new(store))
}

struct RedbStore {
    path: PathBuf,
    sharing: Sharing,
    read_only: bool,
    handle: OnceLock<Handle>,
    /// Admits one thread at a time to open the file.
    opening: Mutex<()>,
    /// Admits one thread at a time to purge or compact it.
    purging: Mutex<()>,
}

impl RedbStore {
    /// The open file, or `None` while there is no file and none may be created.
    fn handle(&self, may_create: bool) -> Result<Option<&Handle>> {
        if self.handle.get().is_none() {
            self.open(may_create)?;
        }
        let Some(handle) = self.handle.get() else {
            return Ok(None);
        };
        handle.check_in_place()?;
        Ok(Some(handle))
    }

    /// The open file, which is created if there is none. Fails if it cannot be written.
    fn writable_handle(&self) -> Result<&Handle> {
        match self.handle(!self.read_only)? {
            Some(handle) if handle.is_writable() => Ok(handle),
            _ => Err(errors::read_only()),
        }
    }

    fn open(&self, may_create: bool) -> Result<()> {
        let _only_opener = lock(&self.opening);
        let exists = create::exists(&self.path);
        if self.handle.get().is_some() || !(exists || may_create) {
            return Ok(());
        }
        // redb panics on some kinds of damage.
        let open = || Handle::open(&self.path, self.sharing, self.read_only, exists);
        let Ok(opened) = catch_unwind(AssertUnwindSafe(open)) else {
            return Err(errors::corrupted(&self.path, "it cannot be opened"));
        };
        let _ = self.handle.set(opened?);
        Ok(())
    }
}

impl Store for RedbStore {
    fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>> {
        let reader = match self.handle(false)? {
            Some(handle) => Reader::begin(handle).map_err(|cause| handle.failure(cause))?,
            None => Reader::Empty,
        };
        Ok(Box::new(reader))
    }

    fn begin(&self) -> Result<Box<dyn Transaction + '_>> {
        Ok(Writer::begin(self.writable_handle()?)?)
    }

    fn announce(&self, owner: u64) -> Result<Presence> {
        let handle = self.writable_handle()?;
        let exclusion = handle.exclude_first_release()?;
        let presence = handle
            .users
            .announce(owner)
            .map_err(|cause| handle.failure(cause))?;
        Ok(Box::new((presence, exclusion)))
    }

    fn is_present(&self, owner: u64) -> Result<bool> {
        let Some(handle) = self.handle(false)? else {
            return Ok(false);
        };
        handle
            .users
            .is_present(owner)
            .map_err(|cause| handle.failure(cause))
    }

    fn purge(&self) -> Result<()> {
        let handle = self.writable_handle()?;
        let _only_purge = lock(&self.purging);
        zero_free_pages(handle)
    }

    fn compact(&self) -> Result<Reclaimed> {
        let handle = self.writable_handle()?;
        let _no_purge = lock(&self.purging);
        handle.compact()
    }
}

impl Drop for RedbStore {
    /// redb writes as it closes, which must not happen to a file that was copied over this one. The
    /// check notes such a file as lost, and then nothing is written.
    fn drop(&mut self) {
        if let Some(handle) = self.handle.get() {
            let _ = handle.check_in_place();
        }
    }
}
