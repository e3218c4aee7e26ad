//! Lets redb open a file without changing it or locking it.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use colossus_core::domain::lock;
use redb::{BackendError, StorageBackend};

use super::backend::{BLOCK_BYTES, StateFile, blocks_of};

/// Storage that begins as a file's contents, or empty, and keeps all changes in memory. Clones
/// share it.
#[derive(Clone, Debug, Default)]
pub(super) struct Overlay(Arc<Mutex<Contents>>);

#[derive(Debug, Default)]
struct Contents {
    file: Option<StateFile>,
    length: u64,
    /// The blocks that have been written, by their number.
    changed: HashMap<u64, Vec<u8>>,
    /// For each block of the file, whether it has been read.
    was_read: Vec<bool>,
}

impl Overlay {
    /// An overlay that begins as this file's contents.
    pub fn over(file: &StateFile) -> Result<Self, BackendError> {
        let length = file.len()?;
        let was_read = vec![false; (length / BLOCK_BYTES as u64) as usize];
        let contents = Contents {
            file: Some(file.clone()),
            length,
            changed: HashMap::new(),
            was_read,
        };
        Ok(Self(Arc::new(Mutex::new(contents))))
    }

    /// The blocks of the file that have not been read through this overlay.
    pub fn unread_blocks(&self) -> Vec<u64> {
        let contents = lock(&self.0);
        let blocks = 0..contents.was_read.len() as u64;
        blocks
            .filter(|block| !contents.was_read[*block as usize])
            .collect()
    }
}

impl Contents {
    /// The block's present bytes, from the changes or else from the file.
    fn block(&mut self, block: u64) -> Result<Vec<u8>, BackendError> {
        if let Some(changed) = self.changed.get(&block) {
            return Ok(changed.clone());
        }
        let mut bytes = vec![0; BLOCK_BYTES];
        if let (Some(file), Some(was_read)) = (&self.file, self.was_read.get_mut(block as usize)) {
            file.read(block * BLOCK_BYTES as u64, &mut bytes)?;
            *was_read = true;
        }
        Ok(bytes)
    }
}

/// Where a block and a buffer of `length` bytes at `offset` overlap: as places in the block, and in
/// the buffer.
fn overlap(block: u64, offset: u64, length: usize) -> (Range<usize>, Range<usize>) {
    let block_start = block * BLOCK_BYTES as u64;
    let start = offset.max(block_start);
    let end = (offset + length as u64).min(block_start + BLOCK_BYTES as u64);
    let relative_to = |origin: u64| (start - origin) as usize..(end - origin) as usize;
    (relative_to(block_start), relative_to(offset))
}

impl StorageBackend for Overlay {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(lock(&self.0).length)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let mut contents = lock(&self.0);
        if offset + out.len() as u64 > contents.length {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        for block in blocks_of(offset, out.len()) {
            let (in_block, in_buffer) = overlap(block, offset, out.len());
            out[in_buffer].copy_from_slice(&contents.block(block)?[in_block]);
        }
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let mut contents = lock(&self.0);
        for block in blocks_of(offset, data.len()) {
            let (in_block, in_buffer) = overlap(block, offset, data.len());
            let mut bytes = if in_block.len() == BLOCK_BYTES {
                vec![0; BLOCK_BYTES]
            } else {
                contents.block(block)?
            };
            bytes[in_block].copy_from_slice(&data[in_buffer]);
            contents.changed.insert(block, bytes);
        }
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        let mut contents = lock(&self.0);
        contents.length = length;
        contents
            .changed
            .retain(|block, _| block * (BLOCK_BYTES as u64) < length);
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }
}
