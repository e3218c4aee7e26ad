//! Splits a text into chunks.

use std::ops::Range;

use text_splitter::{ChunkConfig, ChunkSizer, MarkdownSplitter};

/// Measures a chunk in bytes, which follow a model's tokens in any script better than characters.
struct Bytes;

impl ChunkSizer for Bytes {
    fn size(&self, chunk: &str) -> usize {
        chunk.len()
    }
}

/// Returns where the chunks of a text are. Each has at most `max_bytes`, and ends at the strongest
/// boundary that allows: a heading, a paragraph, a line, a sentence or a word.
///
/// Plain text is split as Markdown too, since it has the same paragraphs.
pub(super) fn split(text: &str, max_bytes: usize) -> Vec<Range<usize>> {
    let config = ChunkConfig::new(max_bytes / 2..=max_bytes).with_sizer(Bytes);
    let splitter = MarkdownSplitter::new(config);
    let chunks = splitter.chunk_indices(text);
    chunks
        .filter(|(_, chunk)| !chunk.trim().is_empty())
        .map(|(start, chunk)| start..start + chunk.len())
        .collect()
}
