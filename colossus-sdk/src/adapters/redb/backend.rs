//! The open state file, as redb and the store share it.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::ops::Bound;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use colossus_core::domain::lock;
use redb::backends::FileBackend;
use redb::{BackendError, StorageBackend};

use crate::base::lock_wait::retry_while_busy;
use crate::config::Sharing;
use crate::platform::{FileId, examine, file_id};

/// The unit in which the file is copied and overwritten. It is the size of redb's smallest page.
pub(super) const BLOCK_BYTES: usize = 4096;
/// The start of redb's header, which never changes.
const MAGIC_BYTES: usize = 9;

/// An open state file. Every wait for one of its locks has a deadline. Clones share the descriptor.
#[derive(Clone, Debug)]
pub(super) struct StateFile(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    backend: FileBackend,
    sharing: Sharing,
    identity: FileId,
    /// Set for good once the file is known to be deleted or replaced. Nothing more is then written.
    is_lost: AtomicBool,
    writes: Mutex<Writes>,
}

/// What a state file remembers of this process's own writes.
#[derive(Debug, Default)]
struct Writes {
    /// What the file must begin with: the header that was last written or, if others write it too,
    /// its magic number.
    header: Vec<u8>,
    /// The blocks written since the current purge began, if there is one.
    blocks: Option<HashSet<u64>>,
}

impl StateFile {
    pub fn new(file: File, sharing: Sharing) -> io::Result<Self> {
        let identity = file_id(&file)?;
        let backend = FileBackend::new(file);
        Ok(Self(Arc::new(Inner {
            backend,
            sharing,
            identity,
            is_lost: AtomicBool::new(false),
            writes: Mutex::default(),
        })))
    }

    /// Whether other processes can have the file open too.
    pub fn is_shared(&self) -> bool {
        self.0.sharing == Sharing::Shared
    }

    /// Whether `path` no longer leads to this file, or the file was emptied or copied over.
    pub fn is_lost(&self, path: &Path) -> Result<bool, BackendError> {
        let is_there = match self.is_at(path) {
            Ok(is_there) => is_there,
            Err(absent) if absent.kind() == io::ErrorKind::NotFound => false,
            Err(cause) => return Err(cause.into()),
        };
        if is_there {
            self.check_header(&lock(&self.0.writes))?;
        } else {
            self.0.is_lost.store(true, Ordering::Relaxed);
        }
        Ok(self.0.is_lost.load(Ordering::Relaxed))
    }

    fn is_at(&self, path: &Path) -> io::Result<bool> {
        let (identity, metadata) = examine(path)?;
        Ok(identity == self.0.identity && metadata.len() > 0)
    }

    /// Notes the file as lost if its header is gone.
    ///
    /// redb does not read the header again within a transaction, nor ever in an exclusive file, and
    /// would write its pages into whatever is there now.
    fn check_header(&self, writes: &Writes) -> io::Result<()> {
        let mut stored = vec![0; writes.header.len()];
        match self.0.backend.read(0, &mut stored).map_err(io::Error::from) {
            Ok(()) if stored == writes.header => {}
            Err(cause) if cause.kind() != io::ErrorKind::UnexpectedEof => return Err(cause),
            _ => self.0.is_lost.store(true, Ordering::Relaxed),
        }
        Ok(())
    }

    /// Runs `work`, during which [`zero_block`](Self::zero_block) spares every block that redb
    /// writes.
    pub fn sparing_new_blocks<T>(&self, work: impl FnOnce() -> T) -> T {
        lock(&self.0.writes).blocks = Some(HashSet::new());
        let outcome = work();
        lock(&self.0.writes).blocks = None;
        outcome
    }

    /// Overwrites a block with zeros, unless it is spared or is all zeros already.
    pub fn zero_block(&self, block: u64) -> Result<(), BackendError> {
        const ZEROS: [u8; BLOCK_BYTES] = [0; BLOCK_BYTES];
        let writes = lock(&self.0.writes);
        if let Some(spared) = &writes.blocks
            && spared.contains(&block)
        {
            return Ok(());
        }
        let offset = block * BLOCK_BYTES as u64;
        let mut stored = ZEROS;
        self.0.backend.read(offset, &mut stored)?;
        if stored == ZEROS {
            Ok(())
        } else {
            self.writable()?.write(offset, &ZEROS)
        }
    }

    /// The file for a write. Fails once the file is lost.
    fn writable(&self) -> io::Result<&FileBackend> {
        if self.0.is_lost.load(Ordering::Relaxed) {
            return Err(io::Error::other("the file was deleted or replaced"));
        }
        Ok(&self.0.backend)
    }
}

/// The blocks that `length` bytes from `offset` touch.
pub(super) fn blocks_of(offset: u64, length: usize) -> std::ops::Range<u64> {
    offset / BLOCK_BYTES as u64..(offset + length as u64).div_ceil(BLOCK_BYTES as u64)
}

/// Repeats an attempt to lock a range, and fails with `TimedOut` at the deadline.
fn wait_for(mut try_lock: impl FnMut() -> Result<bool, BackendError>) -> Result<(), BackendError> {
    match retry_while_busy(|| try_lock().map(|is_locked| is_locked.then_some(())))? {
        Some(()) => Ok(()),
        None => Err(io::Error::from(io::ErrorKind::TimedOut).into()),
    }
}

impl StorageBackend for StateFile {
    fn lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<(), BackendError> {
        wait_for(|| self.try_lock_range(start, end))
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<(), BackendError> {
        wait_for(|| self.try_lock_shared_range(start, end))
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool, BackendError> {
        self.0.backend.try_lock_range(start, end)
    }

    fn try_lock_shared_range(
        &self,
        start: Bound<u64>,
        end: Bound<u64>,
    ) -> Result<bool, BackendError> {
        self.0.backend.try_lock_shared_range(start, end)
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<(), BackendError> {
        self.0.backend.unlock_range(start, end)
    }

    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool, BackendError> {
        self.0.backend.query_lock_range(start, end)
    }

    fn len(&self) -> Result<u64, BackendError> {
        self.0.backend.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.0.backend.read(offset, out)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.writable()?.set_len(len)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.0.backend.sync_data()
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let mut writes = lock(&self.0.writes);
        if let Some(spared) = &mut writes.blocks {
            spared.extend(blocks_of(offset, data.len()));
        }
        if offset > 0 {
            return self.writable()?.write(offset, data);
        }

        // This write replaces the header.
        self.check_header(&writes)?;
        self.writable()?.write(offset, data)?;
        let own_bytes = if self.is_shared() {
            MAGIC_BYTES
        } else {
            data.len()
        };
        writes.header = data.iter().copied().take(own_bytes).collect();
        Ok(())
    }

    fn close(&self) -> Result<(), BackendError> {
        self.0.backend.close()
    }
}
