//! Writes a research report in which every citation resolves, and every sentence without one says
//! so.

use crate::contracts::{ClaimInfo, SourceInfo};
use crate::domain::{head_within, keywords};

pub(super) const MAX_QUOTE_BYTES: usize = 2000;
/// Anything shorter is in almost any text.
const MIN_QUOTE_BYTES: usize = 12;
const UNSUPPORTED: &str = " *(unsupported)*";

/// Returns a text with each run of white space replaced by one space.
pub(super) fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Returns whether a source holds a quotation, which is on one line already.
pub(super) fn is_quoted(quote: &str, source: &str) -> bool {
    (MIN_QUOTE_BYTES..=MAX_QUOTE_BYTES).contains(&quote.len()) && one_line(source).contains(quote)
}

/// Returns the first line that has the most of the question's words, if any line has one.
pub(super) fn excerpt<'a>(question: &str, source: &'a str) -> Option<&'a str> {
    let words = keywords(question);
    let mut best = None;
    let mut best_score = 0;
    for line in source.lines() {
        let line = head_within(line.trim(), 400, char::len_utf8);
        let lowercase = line.to_lowercase();
        let score = words
            .iter()
            .filter(|word| lowercase.contains(*word))
            .count();
        if line.len() >= MIN_QUOTE_BYTES && score > best_score {
            best = Some(line);
            best_score = score;
        }
    }
    best
}

/// Returns the report in Markdown: the model's `body` with its citations checked, then the evidence
/// and the sources.
pub(super) fn compose(
    question: &str,
    body: &str,
    claims: &[ClaimInfo],
    sources: &[SourceInfo],
) -> String {
    // Claims are numbered from 1.
    let is_sound = |number: usize| {
        let claim = number.checked_sub(1).and_then(|index| claims.get(index));
        claim.is_some_and(|claim| claim.supported)
    };
    let mut report = format!("# {}\n\n", escape_markdown(&one_line(question)));
    report += &checked_body(body, &is_sound);
    if !claims.iter().any(|claim| claim.supported) {
        report += "Nothing that was found supports an answer.\n";
    }

    if !claims.is_empty() {
        report += "\n## Evidence\n\n";
    }
    for claim in claims {
        report += &evidence_line(claim, sources);
    }

    if !sources.is_empty() {
        report += "\n## Sources\n\n";
    }
    for (number, source) in (1..).zip(sources) {
        let location = escape_markdown(&source.location);
        report += &format!("- S{number}: {location} ({}, {})\n", source.kind, source.id);
    }
    report
}

/// Returns the model's text with every sentence and code block that cites nothing sound marked.
fn checked_body(body: &str, is_sound: &impl Fn(usize) -> bool) -> String {
    let mut checked = String::new();
    let mut is_in_code = false;
    for line in body.trim().lines() {
        let trimmed = line.trim_start();
        if trimmed.starts_with("```") {
            is_in_code = !is_in_code;
            checked += line;
            if !is_in_code {
                checked += &format!("\n{}", UNSUPPORTED.trim());
            }
        } else if is_in_code {
            checked += line;
        } else if trimmed.starts_with('#') {
            // Its level is lowered, so that it cannot pass for one of the report's own headings.
            let (heading, _) =
                keep_sound_citations(trimmed.trim_start_matches(['#', ' ']), is_sound);
            checked += &format!("### {heading}");
        } else {
            for sentence in sentences(line) {
                checked += &checked_sentence(sentence, is_sound);
            }
        }
        checked += "\n";
    }
    if is_in_code {
        checked += "```\n";
    }
    checked
}

fn checked_sentence(sentence: &str, is_sound: &impl Fn(usize) -> bool) -> String {
    let (words, space) = sentence.split_at(sentence.trim_end().len());
    let (mut checked, is_cited) = keep_sound_citations(words, is_sound);
    if !is_cited && checked.chars().any(char::is_alphabetic) {
        checked += UNSUPPORTED;
    }
    checked + space
}

fn evidence_line(claim: &ClaimInfo, sources: &[SourceInfo]) -> String {
    let index = sources
        .iter()
        .position(|source| source.id == claim.source_id);
    let source = index.map_or(0, |index| index + 1);
    if claim.supported {
        let quote = escape_markdown(&claim.quote);
        format!("- [{}] S{source}: \"{quote}\"\n", claim.id)
    } else {
        let text = escape_markdown(&claim.text);
        format!("- {text}{UNSUPPORTED}: its quotation is not in S{source}\n")
    }
}

/// Escapes text from a source, so that Markdown takes none of it for a link, an image, HTML or a
/// citation.
fn escape_markdown(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if "\\[]<>*`".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// Splits a line into sentences, each with the citations and the space that follow it.
fn sentences(line: &str) -> Vec<&str> {
    let mut sentences = Vec::new();
    let mut start = 0;
    for (mark_at, mark) in line.match_indices(['.', '!', '?', '。', '！', '？']) {
        let mut after = &line[mark_at + mark.len()..];
        while let Some((_, rest)) = citation(after.trim_start()) {
            after = rest;
        }
        let next = after.trim_start();
        // An ASCII mark also occurs in names and abbreviations, such as "lib.rs" and "e.g. this".
        let has_space = next.len() < after.len();
        let ends_sentence =
            !mark.is_ascii() || (has_space && !next.starts_with(char::is_lowercase));
        if ends_sentence && mark_at >= start && line[start..mark_at].contains(char::is_alphabetic) {
            let end = line.len() - next.len();
            sentences.push(&line[start..end]);
            start = end;
        }
    }
    sentences.push(&line[start..]);
    sentences
}

/// Returns the numbers of a `[1]` or `[1, 2]` at the start of a text, and what follows it.
fn citation(text: &str) -> Option<(Vec<usize>, &str)> {
    let inside = text.strip_prefix('[')?;
    let end = inside.find(|character: char| !matches!(character, '0'..='9' | ',' | ' '))?;
    let (list, rest) = inside.split_at(end);
    let numbers = list.split(',').map(|number| number.trim().parse().ok());
    Some((numbers.collect::<Option<_>>()?, rest.strip_prefix(']')?))
}

/// Returns a text without the citations that do not resolve, and whether any is left.
fn keep_sound_citations(mut rest: &str, is_sound: &impl Fn(usize) -> bool) -> (String, bool) {
    let mut text = String::new();
    let mut is_cited = false;
    let mut is_in_code = false;
    while let Some(character) = rest.chars().next() {
        if !is_in_code && let Some((numbers, after)) = citation(rest) {
            for number in numbers.into_iter().filter(|number| is_sound(*number)) {
                text += &format!("[{number}]");
                is_cited = true;
            }
            rest = after;
        } else {
            is_in_code ^= character == '`';
            text.push(character);
            rest = &rest[character.len_utf8()..];
        }
    }
    (text, is_cited)
}

#[test]
fn a_sentence_keeps_the_citations_that_follow_it() {
    assert_eq!(
        sentences("1. It uses redb. [1] See e.g. lib.rs [2, 3]. 語。x"),
        [
            "1. It uses redb. [1] ",
            "See e.g. lib.rs [2, 3]. ",
            "語。",
            "x"
        ]
    );
    assert_eq!(
        keep_sound_citations("`a[7]` is [1, 7][9]", &|number| number == 1),
        ("`a[7]` is [1]".into(), true)
    );
}
