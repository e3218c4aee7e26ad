//! Searches a caller's memories: those in the workspace's journal, and the global ones in the home.

mod global;
mod index;
mod journals;

pub(crate) use journals::{MemoryJournal, MemoryJournals};
