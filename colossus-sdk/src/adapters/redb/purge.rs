//! Overwrites the file's free pages, in which redb leaves old values until it needs the space.
//!
//! Only blocks that the newest commit does not use are written, so a kill at any point leaves that
//! commit whole.

use std::time::{Duration, Instant};

use colossus_core::contracts::Result;
use colossus_core::ports::Transaction;
use redb::{Builder, StorageBackend, WriteTransaction};

use super::backend::StateFile;
use super::errors;
use super::handle::{CACHE_BYTES, Handle};
use super::overlay::Overlay;
use super::transaction::Writer;
use crate::base::lock_wait::retry_while_busy;

/// While there are readers, a purge keeps the write lock this long, and then frees it this long.
const TIME_SLICE: Duration = Duration::from_millis(100);
const READER_POLL: Duration = Duration::from_micros(200);

/// Overwrites all that the newest commit does not use, with the write lock held throughout.
///
/// Fails with `Busy` if there is no moment without readers before the deadline.
pub(super) fn zero_free_pages(handle: &Handle) -> Result<()> {
    // After a commit to an exclusive file, redb goes on to write pages that no header names yet.
    // The empty commit here settles those of earlier commits, and those of later ones are spared.
    handle.file.sparing_new_blocks(|| {
        Writer::begin(handle)?.commit(Vec::new())?;
        let Some(_write_lock) = retry_while_busy(|| lock_without_readers(handle))? else {
            return Err(errors::used_without_pause(&handle.path));
        };
        zero_unused_blocks(&handle.file).map_err(|cause| handle.failure(cause))
    })
}

/// Takes the write lock, and returns it once nobody reads an older commit. Whoever begins to read
/// from then on sees the newest. If the readers stay, it lets other writers in, and returns `None`.
fn lock_without_readers(handle: &Handle) -> Result<Option<WriteTransaction>> {
    handle.check_in_place()?;
    let write_lock = handle.begin_write()?;
    let start = Instant::now();
    while start.elapsed() < TIME_SLICE {
        if !handle
            .users
            .has_readers()
            .map_err(|cause| handle.failure(cause))?
        {
            return Ok(Some(write_lock));
        }
        std::thread::sleep(READER_POLL);
    }
    drop(write_lock);
    std::thread::sleep(TIME_SLICE);
    Ok(None)
}

/// Overwrites the blocks that the newest commit does not use.
///
/// redb's check of integrity verifies every page of the newest commit, so a block that it does not
/// read is unused.
fn zero_unused_blocks(file: &StateFile) -> Result<(), redb::Error> {
    let overlay = Overlay::over(file)?;
    let checked = Builder::new()
        .set_cache_size(CACHE_BYTES)
        .set_check_integrity_on_open(true)
        .create_with_backend(overlay.clone())?;
    drop(checked);
    for block in overlay.unread_blocks() {
        file.zero_block(block)?;
    }
    Ok(file.sync_data()?)
}
