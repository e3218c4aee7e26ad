//! The times that the kernel keeps for a file, and that no command can set.

use rustix::time::{ClockId, clock_gettime};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

/// How far the time that the kernel gives a file can lag behind the clock.
pub(in crate::adapters::process) const CLOCK_TICK: Duration = Duration::from_millis(20);

/// When a file's contents, entries or mode last changed. Unlike the time of modification, this
/// cannot be set back.
pub(super) fn change_time(metadata: &Metadata) -> Option<SystemTime> {
    let seconds = metadata.ctime().try_into().ok()?;
    let nanoseconds = metadata.ctime_nsec().try_into().ok()?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::new(seconds, nanoseconds))
}

/// Reads the clock from which the kernel takes files' times. No file that is created from now on
/// has an earlier time.
pub(super) fn file_clock() -> SystemTime {
    let now = clock_gettime(ClockId::RealtimeCoarse);
    SystemTime::UNIX_EPOCH + Duration::try_from(now).unwrap_or_default()
}
