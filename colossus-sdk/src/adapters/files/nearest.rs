//! Finds the part of a file that is most like a text which is not in it, so that an edit can be
//! tried again without another read.

use std::collections::{HashMap, HashSet};

use colossus_core::domain::{KeyLines, MARKER};

const MAX_SHOWN_LINES: usize = 40;
const MAX_LINE_BYTES: usize = 400;
/// How many lines are shown before and after the likeliest ones.
const CONTEXT_LINES: usize = 2;

/// Says how to try an edit again whose `wanted` text is not in the file.
pub(super) fn remedy(file: &[u8], wanted: &str) -> String {
    let text = String::from_utf8_lossy(file);
    let lines: Vec<_> = text.lines().collect();
    // A model may have escaped its line breaks twice.
    let wanted = wanted.replace("\\n", "\n");
    let length = wanted.lines().count().clamp(1, MAX_SHOWN_LINES);
    let Some(start) = likeliest_start(&lines, &wanted, length) else {
        return "nothing in the file is like it, so read the file".into();
    };

    let first = start.saturating_sub(CONTEXT_LINES);
    let end = (start + length + CONTEXT_LINES).min(lines.len());
    let mut shown = format!(
        "copy the text exactly, with no line numbers. The nearest is in lines {} to {end}:",
        first + 1
    );
    let mut key_lines = KeyLines::default();
    for (index, line) in lines[..end].iter().enumerate() {
        let line = match line {
            _ if key_lines.is_secret(line) => MARKER,
            // It is not cut, since a secret that is cut in two is no longer recognised.
            long if long.len() > MAX_LINE_BYTES => "[a long line]",
            line => line,
        };
        if index >= first {
            shown.extend(["\n", line]);
        }
    }
    shown
}

/// Returns where the run of lines starts that shares most with `wanted`. A word counts for less
/// the more lines have it.
fn likeliest_start(lines: &[&str], wanted: &str, length: usize) -> Option<usize> {
    let mut line_counts: HashMap<_, u32> =
        words(wanted).into_iter().map(|word| (word, 0)).collect();
    for word in lines.iter().flat_map(|line| words(line)) {
        if let Some(count) = line_counts.get_mut(word) {
            *count += 1;
        }
    }
    let score = |line: &&str| -> u64 {
        let counts = words(line)
            .into_iter()
            .filter_map(|word| line_counts.get(word));
        counts.map(|count| u64::from(u32::MAX / count)).sum()
    };
    let scores: Vec<u64> = lines.iter().map(score).collect();

    let runs = scores.windows(length.min(scores.len()).max(1));
    let totals = runs.map(|run| run.iter().sum::<u64>()).enumerate();
    let (start, total) = totals.rev().max_by_key(|(_, total)| *total)?;
    (total > 0).then_some(start)
}

fn words(text: &str) -> HashSet<&str> {
    let parts = text.split(|character: char| !character.is_alphanumeric() && character != '_');
    parts.filter(|word| !word.is_empty()).collect()
}
