//! The tools `git.status`, `git.diff` and `git.show`.
//!
//! They count as reads, so nothing that a repository configures may run.

mod client;
mod names;

mod tools;

pub(super) use tools::{diff, show, status};
