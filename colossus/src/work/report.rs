//! A research report, in which every citation resolves and every sentence without one says so.

use crate::contracts::{ClaimInfo, SourceInfo};
use crate::domain::{head_within, keywords};

pub(super) const QUOTE_BYTES: usize = 2000;
/// Anything shorter is in almost any text.
const LEAST_QUOTE_BYTES: usize = 12;
const UNSUPPORTED: &str = " *(unsupported)*";

pub(super) fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// `quote` is on one line already.
pub(super) fn is_quoted(quote: &str, source: &str) -> bool {
    (LEAST_QUOTE_BYTES..=QUOTE_BYTES).contains(&quote.len()) && one_line(source).contains(quote)
}

/// The first line that has the most of the question's words, if it has any.
pub(super) fn excerpt<'a>(question: &str, source: &'a str) -> Option<&'a str> {
    let words = keywords(question);
    let lines = source
        .lines()
        .map(|line| head_within(line.trim(), 400, char::len_utf8))
        .filter(|line| line.len() >= LEAST_QUOTE_BYTES);
    let scored = lines.map(|line| (words.iter().filter(|word| line.to_lowercase().contains(*word)).count(), line));
    scored.rev().max_by_key(|(score, _)| *score).filter(|(score, _)| *score > 0).map(|(_, line)| line)
}

pub(super) fn compose(question: &str, body: &str, claims: &[ClaimInfo], sources: &[SourceInfo]) -> String {
    let is_sound = |number: usize| claims.get(number.wrapping_sub(1)).is_some_and(|claim| claim.supported);
    let (mut report, mut in_code) = (format!("# {}\n\n", literal(&one_line(question))), false);
    for line in body.trim().lines() {
        let is_fence = line.trim_start().starts_with("```");
        in_code ^= is_fence;
        match line.trim_start() {
            _ if is_fence && !in_code => report += &format!("{line}\n{}", UNSUPPORTED.trim()),
            _ if in_code => report += line,
            // So that no heading of the model's can pass for one of the report's own.
            heading if heading.starts_with('#') => {
                report += &format!("### {}", marked(heading.trim_start_matches(['#', ' ']), &is_sound).0)
            }
            _ => {
                for sentence in sentences(line) {
                    let (text, is_cited) = marked(sentence.trim_end(), &is_sound);
                    let says_something = text.chars().any(char::is_alphabetic);
                    report += &format!(
                        "{text}{}{}",
                        if says_something && !is_cited { UNSUPPORTED } else { "" },
                        &sentence[sentence.trim_end().len()..]
                    );
                }
            }
        }
        report += "\n";
    }
    report += if in_code { "```\n" } else { "" };
    report +=
        if claims.iter().any(|claim| claim.supported) { "" } else { "Nothing that was found supports an answer.\n" };

    report += if claims.is_empty() { "" } else { "\n## Evidence\n\n" };
    for claim in claims {
        let source = sources.iter().position(|source| source.id == claim.source_id).map_or(0, |at| at + 1);
        report += &match claim.supported {
            true => format!("- [{}] S{source}: \"{}\"\n", claim.id, literal(&claim.quote)),
            false => format!("- {}{UNSUPPORTED}: its quotation is not in S{source}\n", literal(&claim.text)),
        };
    }
    report += if sources.is_empty() { "" } else { "\n## Sources\n\n" };
    for (number, source) in (1..).zip(sources) {
        report += &format!("- S{number}: {} ({}, {})\n", literal(&source.location), source.kind, source.id);
    }
    report
}

/// Text from a source, which Markdown is not to take for a link, an image, HTML or a citation.
fn literal(text: &str) -> String {
    text.chars().flat_map(|c| "\\[]<>*`".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// Each with the citations and the space that follow it.
fn sentences(line: &str) -> Vec<&str> {
    let (mut all, mut start) = (Vec::new(), 0);
    for (at, mark) in line.match_indices(['.', '!', '?', '。', '！', '？']) {
        let mut end = at + mark.len();
        while let Some((_, rest)) = citation(line[end..].trim_start()) {
            end = line.len() - rest.len();
        }
        let rest = line[end..].trim_start();
        let is_end = !mark.is_ascii() || (rest.len() < line.len() - end && !rest.starts_with(char::is_lowercase));
        if at >= start && is_end && line[start..at].contains(char::is_alphabetic) {
            all.push(&line[start..line.len() - rest.len()]);
            start = line.len() - rest.len();
        }
    }
    all.push(&line[start..]);
    all
}

/// The numbers of a `[1]` or `[1, 2]` at the start, and what follows it.
fn citation(text: &str) -> Option<(Vec<usize>, &str)> {
    let inside = text.strip_prefix('[')?;
    let (numbers, rest) = inside.split_at(inside.find(|c: char| !c.is_ascii_digit() && c != ',' && c != ' ')?);
    Some((numbers.split(',').map(|number| number.trim().parse().ok()).collect::<Option<_>>()?, rest.strip_prefix(']')?))
}

/// Drops the citations that do not resolve. Returns whether any does.
fn marked(mut rest: &str, is_sound: &impl Fn(usize) -> bool) -> (String, bool) {
    let (mut text, mut is_cited, mut in_code) = (String::new(), false, false);
    while let Some(c) = rest.chars().next() {
        if let Some((numbers, after)) = citation(rest).filter(|_| !in_code) {
            for number in numbers.into_iter().filter(|number| is_sound(*number)) {
                text += &format!("[{number}]");
                is_cited = true;
            }
            rest = after;
        } else {
            in_code ^= c == '`';
            text.push(c);
            rest = &rest[c.len_utf8()..];
        }
    }
    (text, is_cited)
}

#[test]
fn a_sentence_keeps_the_citations_that_follow_it() {
    assert_eq!(
        sentences("1. It uses redb. [1] See e.g. lib.rs [2, 3]. 語。x"),
        ["1. It uses redb. [1] ", "See e.g. lib.rs [2, 3]. ", "語。", "x"]
    );
    assert_eq!(marked("`a[7]` is [1, 7][9]", &|number| number == 1), ("`a[7]` is [1]".into(), true));
}
