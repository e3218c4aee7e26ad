//! Finds secrets in text that may still be arriving, which a regular expression cannot do.

use std::ops::Range;

use super::cursor::Cursor;
use super::known_secrets::KnownSecrets;
use super::matchers::{known_secret, matcher_for};

/// What replaces a secret.
pub const MARKER: &str = "[REDACTED]";

/// The secrets in a text.
#[derive(Debug, PartialEq)]
pub struct Scan {
    /// Where the secrets are, in order and not overlapping.
    pub secrets: Vec<Range<usize>>,
    /// No text that follows can change the answer for the bytes before this offset.
    pub settled: usize,
}

/// Finds the known secrets, and those that their surroundings give away.
///
/// Those are the credentials of authorization headers, the passwords of URLs, random values of
/// variables such as `API_KEY`, and PEM private keys. If `more_follows`, the scan stops at the
/// first match that the rest of the text could change.
pub fn scan_for_secrets(text: &str, known: &KnownSecrets, more_follows: bool) -> Scan {
    let mut secrets: Vec<Range<usize>> = Vec::new();
    // Where the match of the last secret began: a header's name comes before its credential.
    let mut last_match_start = 0;
    for (offset, byte) in text.bytes().enumerate() {
        if matcher_for(byte).is_none() && known.starting_with(byte).is_empty() {
            continue;
        }
        let matches = Matches::at(text, offset, known);
        let overlapped = secrets.last_mut().filter(|last| offset < last.end);

        if matches.needs_more && more_follows {
            let settled = if overlapped.is_some() {
                last_match_start
            } else {
                offset
            };
            secrets.retain(|secret| secret.end <= settled);
            return Scan { secrets, settled };
        }
        let Some(secret) = matches.secret else {
            continue;
        };
        if let Some(last) = overlapped {
            *last = union(last, &secret);
        } else {
            last_match_start = offset;
            secrets.push(secret);
        }
    }
    Scan {
        secrets,
        settled: text.len(),
    }
}

/// What all the patterns that begin at one offset have matched.
#[derive(Default)]
struct Matches {
    /// The range that covers every secret which they found.
    secret: Option<Range<usize>>,
    /// Whether the text ended before one of them was decided.
    needs_more: bool,
}

impl Matches {
    fn at(text: &str, offset: usize, known: &KnownSecrets) -> Self {
        let start = Cursor::new(text, offset);
        let first_byte = text.as_bytes()[offset];
        let mut matches = Self::default();
        for secret in known.starting_with(first_byte) {
            matches.attempt(start, |cursor| known_secret(cursor, secret));
        }
        if let Some(matcher) = matcher_for(first_byte) {
            matches.attempt(start, matcher);
        }
        matches
    }

    fn attempt(
        &mut self,
        mut cursor: Cursor<'_>,
        matcher: impl FnOnce(&mut Cursor<'_>) -> Option<usize>,
    ) {
        if let Some(start) = matcher(&mut cursor) {
            let secret = start..cursor.offset;
            self.secret = Some(match &self.secret {
                Some(earlier) => union(earlier, &secret),
                None => secret,
            });
        }
        self.needs_more |= cursor.needs_more;
    }
}

/// The shortest range that covers both.
fn union(first: &Range<usize>, second: &Range<usize>) -> Range<usize> {
    first.start.min(second.start)..first.end.max(second.end)
}
