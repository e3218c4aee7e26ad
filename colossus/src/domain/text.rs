use std::borrow::Cow;

/// What is assumed until a provider has reported.
pub const BYTES_PER_TOKEN: u64 = 4;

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
    if text.len() <= limit { text.into() } else { cut_middle(text, limit, char::len_utf8).into() }
}

/// The same for a text that is known to cost more than `limit`.
pub fn cut_middle(text: &str, limit: usize, cost: fn(char) -> usize) -> String {
    const NOTE_BYTES: usize = 48;
    let half = limit.saturating_sub(NOTE_BYTES) / 2;
    let (head, tail) = (head_within(text, half, cost), tail_within(text, half, cost));
    format!("{head}[... {} bytes cut ...]{tail}", text.len() - head.len() - tail.len())
}

/// A character's size within a JSON string.
pub fn escaped_bytes(c: char) -> usize {
    match c {
        '"' | '\\' | '\n' | '\r' | '\t' => 2,
        '\0'..' ' => 6,
        _ => c.len_utf8(),
    }
}

/// The size to cut things to so that all fit `room`, where short ones leave their share to long ones. `None` if they fit.
pub fn fair_share(mut sizes: Vec<usize>, mut room: usize) -> Option<usize> {
    sizes.sort_unstable();
    sizes.iter().enumerate().find_map(|(done, &size)| {
        let share = room / (sizes.len() - done);
        room = room.saturating_sub(size);
        (size > share).then_some(share)
    })
}

/// The words of a query that are worth searching for, in lower case and without a plural `s`.
pub fn keywords(query: &str) -> Vec<String> {
    const COMMON: &str = "about and are can did does for from has have how into its that the their this was were what when where which who why with";
    let mut found = Vec::new();
    for word in query.to_lowercase().split(|c: char| !c.is_alphanumeric() && c != '_') {
        let stem = word.strip_suffix('s').filter(|stem| stem.len() > 3).unwrap_or(word).to_owned();
        if word.len() > 2 && !COMMON.split(' ').any(|common| common == word) && !found.contains(&stem) {
            found.push(stem);
        }
    }
    found
}

#[test]
fn clipping_keeps_both_ends_and_whole_characters() {
    let text = format!("start{}ERROR", "é語".repeat(1000));
    for limit in 100..110 {
        let clipped = clip(&text, limit);
        assert!(clipped.len() <= limit && clipped.starts_with("start") && clipped.ends_with("ERROR"));
        assert!(clipped.contains("bytes cut"));
    }
}
