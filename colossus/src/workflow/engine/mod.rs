//! The workflow engine's type, and what it keeps in memory.

mod handle;
mod originals;

pub use handle::{Brief, Engine, NoticeSecret, Shared};

pub(super) use originals::ValueKey;
