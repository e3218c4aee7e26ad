//! Cuts texts to fit a limit, and picks the words of a query.

use std::borrow::Cow;

/// The size of a token that is assumed until a provider has reported its own count.
pub const BYTES_PER_TOKEN: u64 = 4;

/// Words that say nothing of what a query is about.
const COMMON_WORDS: [&str; 26] = [
    "about", "and", "are", "can", "did", "does", "for", "from", "has", "have", "how", "into",
    "its", "that", "the", "their", "this", "was", "were", "what", "when", "where", "which", "who",
    "why", "with",
];

/// The longest start of `text` whose characters cost at most `budget`.
pub fn head_within(text: &str, budget: usize, cost: impl Fn(char) -> usize) -> &str {
    let mut spent = 0;
    let first_over = text.char_indices().find(|&(_, c)| {
        spent += cost(c);
        spent > budget
    });
    first_over.map_or(text, |(at, _)| &text[..at])
}

/// The longest end of `text` whose characters cost at most `budget`.
pub fn tail_within(text: &str, budget: usize, cost: impl Fn(char) -> usize) -> &str {
    let mut spent = 0;
    let last_over = text.char_indices().rfind(|&(_, c)| {
        spent += cost(c);
        spent > budget
    });
    last_over.map_or(text, |(at, c)| &text[at + c.len_utf8()..])
}

/// Cuts the middle out of `text` so that it fits `limit` bytes, and says how much was cut.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        text.into()
    } else {
        cut_middle(text, limit, char::len_utf8).into()
    }
}

/// Cuts the middle out of a text whose characters cost more than `limit`, and says how much was
/// cut.
pub fn cut_middle(text: &str, limit: usize, cost: fn(char) -> usize) -> String {
    const NOTE_BYTES: usize = 48;
    let half = limit.saturating_sub(NOTE_BYTES) / 2;
    let head = head_within(text, half, cost);
    let tail = tail_within(text, half, cost);
    let cut_bytes = text.len() - head.len() - tail.len();
    format!("{head}[... {cut_bytes} bytes cut ...]{tail}")
}

/// A character's size within a JSON string.
pub fn escaped_bytes(c: char) -> usize {
    match c {
        '"' | '\\' | '\n' | '\r' | '\t' => 2,
        '\0'..' ' => 6,
        _ => c.len_utf8(),
    }
}

/// The size to which the longest of some texts must be cut, so that all of them fit into `room`.
///
/// Short texts leave their share to long ones. Returns `None` if they fit as they are.
pub fn fair_share(mut sizes: Vec<usize>, mut room: usize) -> Option<usize> {
    sizes.sort_unstable();
    for (index, &size) in sizes.iter().enumerate() {
        let share = room / (sizes.len() - index);
        if size > share {
            return Some(share);
        }
        room -= size;
    }
    None
}

/// The words of a query that are worth searching for, in lower case and without a plural `s`.
pub fn keywords(query: &str) -> Vec<String> {
    let mut stems = Vec::new();
    let query = query.to_lowercase();
    for word in query.split(|c: char| !c.is_alphanumeric() && c != '_') {
        if word.len() <= 2 || COMMON_WORDS.contains(&word) {
            continue;
        }
        let stem = match word.strip_suffix('s') {
            Some(singular) if singular.len() > 3 => singular.to_owned(),
            _ => word.to_owned(),
        };
        if !stems.contains(&stem) {
            stems.push(stem);
        }
    }
    stems
}

#[test]
fn clipping_keeps_both_ends_and_whole_characters() {
    let text = format!("start{}ERROR", "é語".repeat(1000));
    for limit in 100..110 {
        let clipped = clip(&text, limit);
        assert!(
            clipped.len() <= limit && clipped.starts_with("start") && clipped.ends_with("ERROR")
        );
        assert!(clipped.contains("bytes cut"));
    }
}
