//! Keeps a model from copying a line that it saw redacted into a file, where the marker would pass
//! for the value.

use std::collections::HashSet;
use std::sync::Mutex;

use crate::domain::{MARKER, lock};

const MAX_LINES: usize = 4096;
const MAX_LINE_BYTES: usize = 1024;

/// The lines of a run's tool results in which redaction put a marker.
#[derive(Default)]
pub(crate) struct RedactedLines(Mutex<HashSet<String>>);

impl RedactedLines {
    /// Remembers the marked lines of a result. `literal` are those that had the marker before
    /// redaction, as code that redacts does.
    pub(super) fn add(&self, shown: &str, literal: &HashSet<String>) {
        let marked = marked_lines(shown).into_iter();
        let redacted = marked.filter(|line| !literal.contains(line));
        let mut lines = lock(&self.0);
        let room = MAX_LINES.saturating_sub(lines.len());
        lines.extend(redacted.take(room));
    }

    /// Returns one of these lines that `after` has and `before` does not.
    pub(super) fn first_added(&self, before: &str, after: &str) -> Option<String> {
        let earlier = marked_lines(before);
        let lines = lock(&self.0);
        marked_lines(after)
            .into_iter()
            .filter(|line| lines.contains(line) && !earlier.contains(line))
            .min()
    }
}

/// Returns the lines that hold the marker, without their indentation.
pub(super) fn marked_lines(text: &str) -> HashSet<String> {
    if !text.contains(MARKER) {
        return HashSet::new();
    }
    let lines = text
        .lines()
        .map(str::trim)
        .filter(|line| line.len() <= MAX_LINE_BYTES && line.contains(MARKER));
    lines.map(Into::into).collect()
}
