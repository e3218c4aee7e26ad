//! Splits documents into chunks, and searches those by their words and their vectors.
//!
//! The indexes are only in memory. A caller's are built from the journal when a search first needs
//! them, so a search costs what the documents that it may see cost, whatever else is stored.

mod base;
mod chunks;
mod index;
#[cfg(feature = "openai")]
mod openai;
mod owners;
mod ranking;
mod tool;
mod vector_index;
mod word_index;

pub(crate) use base::{DEFAULT_LIMIT, KnowledgeBase};
#[cfg(feature = "openai")]
pub(crate) use openai::OpenAiEmbedder;
pub(crate) use tool::offer;
