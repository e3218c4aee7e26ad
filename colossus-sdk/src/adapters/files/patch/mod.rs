//! Patches: reading their two forms, placing their hunks, and the tools that apply them.

mod envelope;
mod hunks;
mod indentation;
mod locate;
mod loose;
mod model;
mod parse;
mod plan;
mod tools;

pub(super) use hunks::replace_loosely;
#[cfg(feature = "acp")]
pub(crate) use parse::hunk_texts;
pub(super) use tools::{apply, preview, reverse};
