//! Pure rules about access, secrets and text, which use no other part of the crate.

mod access;
mod cursor;
mod env_file;
mod env_syntax;
mod known_secrets;
mod matchers;
mod mutex;
mod names;
mod ordinary;
mod secrets;
mod text;

pub use access::{AccessProfile, ActionClass, ApprovalMode, Verdict};
pub(crate) use env_file::env_file_secrets;
pub use env_file::is_env_file;
pub(crate) use known_secrets::{KnownSecret, KnownSecrets};
pub use matchers::KeyLines;
pub(crate) use matchers::has_scheme;
pub use mutex::lock;
pub(crate) use names::name_methods;
pub(crate) use ordinary::{is_distinctive, looks_random};
pub use secrets::MARKER;
pub(crate) use secrets::{Scan, scan_for_secrets};
pub use text::{
    BYTES_PER_TOKEN, clip, cut_middle, escaped_bytes, fair_share, head_within, keywords,
    tail_within,
};
