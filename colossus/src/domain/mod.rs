//! Rules that need nothing but the standard library.

mod access;
mod named;
mod secrets;
mod text;

pub use access::{AccessProfile, ActionClass, ApprovalMode, Verdict};
pub(crate) use named::named;
pub use secrets::{KeyLines, MARKER, Scan, scan_for_secrets};
pub use text::{BYTES_PER_TOKEN, clip, cut_middle, escaped_bytes, fair_share, head_within, keywords, tail_within};

/// Locks a mutex whose data stays valid when a holder panics.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
