//! A stopped process can hold a lock for ever, so no wait for one is without a deadline.

use std::time::{Duration, Instant};

pub(super) const BUSY_DEADLINE: Duration = Duration::from_secs(10);

/// Repeats `attempt` until it yields something. `None` means that the deadline passed.
pub(crate) fn patiently<T, E>(mut attempt: impl FnMut() -> Result<Option<T>, E>) -> Result<Option<T>, E> {
    let start = Instant::now();
    loop {
        match (attempt()?, start.elapsed()) {
            (None, waited) if waited < BUSY_DEADLINE => {
                std::thread::sleep((waited / 8).clamp(Duration::from_micros(50), Duration::from_millis(2)));
            }
            (outcome, _) => return Ok(outcome),
        }
    }
}

/// Locks an open file or folder against other processes. False means that the deadline passed. A file system without
/// such locks counts as granting them.
pub(super) fn lock_patiently(file: &std::fs::File) -> bool {
    let attempt = || Ok::<_, ()>((!matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock))).then_some(()));
    patiently(attempt) == Ok(Some(()))
}
