//! Unified diffs: reading them, placing their hunks, and the tools that apply them.

mod hunks;
mod locate;
mod parse;
mod plan;
mod tools;

pub(super) use tools::{apply, preview, reverse};
