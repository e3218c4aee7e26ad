//! The system calls that no safe crate offers. This is the project's one `unsafe` module.

#[cfg(feature = "shell")]
mod errno;
mod handle;
#[cfg(feature = "shell")]
pub(super) mod notify;
#[cfg(feature = "shell")]
pub(super) mod socket;
#[cfg(feature = "shell")]
pub(super) mod spawn;

pub(crate) use handle::file_handle;
