//! Parses a `.env` file, in the dialects of the shell, of dotenv libraries and of Docker.

use std::collections::BTreeSet;

const LINE_ENDS: [char; 2] = ['\n', '\r'];
const BLANKS: [char; 2] = [' ', '\t'];

/// Each name with its value, without quotes.
///
/// A line that is commented out counts too, because it often holds an older key.
pub(super) fn assignments(text: &str) -> Vec<(&str, &str)> {
    let mut assignments = Vec::new();
    let mut rest = text.trim_start_matches('\u{feff}');
    while !rest.is_empty() {
        let line = first_line(rest);
        let mut consumed = line.len();
        if let Some(separator) = line.find(['=', ':'])
            && let Some(name) = variable_name(&line[..separator])
        {
            let is_comment = line.trim_start().starts_with('#');
            let source = if is_comment { line } else { rest };
            let value = parse_value(&source[separator + 1..]);
            // `# Note: some words` is prose.
            if !is_comment || line[separator..].starts_with('=') {
                assignments.push((name, value.text));
            }
            consumed = consumed.max(separator + 1 + value.source_length);
        }
        rest = rest[consumed..].trim_start_matches(LINE_ENDS);
    }
    assignments
}

/// The names that are assigned as in `NAME=value`, with no space around the `=`.
pub(super) fn unspaced_names(text: &str) -> BTreeSet<&str> {
    text.lines()
        .filter_map(|line| line.split_once('='))
        .filter(|(name, value)| !name.ends_with(BLANKS) && !value.starts_with(BLANKS))
        .filter_map(|(name, _)| variable_name(name))
        .collect()
}

/// The name in the part of a line before its separator, unless that part is something else.
fn variable_name(before_separator: &str) -> Option<&str> {
    let name = before_separator.trim().trim_start_matches('#').trim_start();
    let name = name.strip_prefix("export ").unwrap_or(name).trim_start();
    let is_allowed = |c: char| c.is_alphanumeric() || matches!(c, '_' | '.' | '-');
    (!name.is_empty() && name.chars().all(is_allowed)).then_some(name)
}

struct Value<'a> {
    /// The value, without quotes or a comment.
    text: &'a str,
    /// How many bytes of the file it takes up.
    source_length: usize,
}

/// Parses the value that `source` begins with. Only a quoted one goes on past its line.
fn parse_value(source: &str) -> Value<'_> {
    let trimmed = source.trim_start_matches(BLANKS);
    let mut value = match trimmed.chars().next() {
        Some(quote @ ('"' | '\'' | '`')) => parse_quoted(&trimmed[1..], quote),
        _ => parse_unquoted(first_line(trimmed)),
    };
    value.source_length += source.len() - trimmed.len();
    value
}

fn parse_unquoted(line: &str) -> Value<'_> {
    let comment = [" #", "\t#"]
        .iter()
        .filter_map(|mark| line.find(mark))
        .min();
    Value {
        text: line[..comment.unwrap_or(line.len())].trim_end(),
        source_length: line.len(),
    }
}

/// Parses what follows an opening quote. A value that is never closed ends with its line.
fn parse_quoted(inside: &str, quote: char) -> Value<'_> {
    let ends_its_line = |offset: &usize| {
        let after = inside[offset + 1..].trim_start_matches([' ', '\t', ';']);
        after.is_empty() || after.starts_with(['\n', '\r', '#'])
    };
    let line = first_line(inside);
    let on_first_line = offsets_of(quote, line).find(ends_its_line);
    // If the next quote does not end its line, it opens another value.
    let on_later_line = || {
        let is_unescaped = |offset: &usize| !inside[..*offset].ends_with('\\');
        offsets_of(quote, inside)
            .find(is_unescaped)
            .filter(ends_its_line)
    };
    match on_first_line.or_else(on_later_line) {
        Some(end) => Value {
            text: &inside[..end],
            source_length: end + 2,
        },
        None => Value {
            text: line.trim_end(),
            source_length: line.len() + 1,
        },
    }
}

fn offsets_of(quote: char, text: &str) -> impl Iterator<Item = usize> {
    text.match_indices(quote).map(|(offset, _)| offset)
}

fn first_line(text: &str) -> &str {
    text.split(LINE_ENDS).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::assignments;

    #[test]
    fn reads_every_dialect() {
        let text = "\u{feff}A=one\r\n\r\nexport B = \"two words\" # why\n\
            # C=old\n# Note: prose\nD: four # why\n\
            E='first\nsecond'\nF=\"never closed\nG=\"a \\\" b\"\nH=a#b\nI=\n名=語";
        let expected = [
            ("A", "one"),
            ("B", "two words"),
            ("C", "old"),
            ("D", "four"),
            ("E", "first\nsecond"),
            ("F", "never closed"),
            ("G", "a \\\" b"),
            ("H", "a#b"),
            ("I", ""),
            ("名", "語"),
        ];
        assert_eq!(assignments(text), expected);
    }
}
