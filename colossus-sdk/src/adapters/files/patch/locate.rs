//! Finds where each hunk belongs in a file. Its text must match, and its line number only chooses
//! among matches. Line numbers count from 0 here.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;

use super::model::Hunk;

/// How many lines may be compared for each line of the file and the patch. Only lines that repeat
/// endlessly need more.
const COMPARISONS_PER_LINE: usize = 1000;

/// Why a hunk is not placed whose text is nowhere in the file.
pub(super) const NO_MATCH: &str = "does not match the file";

/// Why a hunk is not placed whose text is only in a later part of the file than its anchor names.
pub(super) const PAST_ANCHOR: &str = "does not match the part of the file that its anchor names";

/// A result whose error completes the sentence "hunk N ...".
type Located<T> = Result<T, &'static str>;

/// A file's lines and the old lines of each of its hunks, all without line ends.
pub(super) struct Locator<'a> {
    lines: &'a [&'a [u8]],
    hunks: &'a [Vec<&'a [u8]>],
    /// Where in the file each line of the hunks occurs, in order. It is built the first time that
    /// a line number is wrong.
    occurrences: OnceCell<HashMap<&'a [u8], Vec<usize>>>,
    comparisons_left: Cell<usize>,
}

/// The places where a hunk may start, given by where one of its lines occurs in the file.
#[derive(Clone, Copy)]
struct Candidates<'a> {
    /// Where that line occurs, in order. None is less than `offset`.
    occurrences: &'a [usize],
    /// The index of that line in the hunk.
    offset: usize,
}

impl<'a> Locator<'a> {
    pub fn new(lines: &'a [&'a [u8]], hunks: &'a [Vec<&'a [u8]>]) -> Self {
        let line_count = lines.len() + hunks.iter().map(Vec::len).sum::<usize>();
        Self {
            lines,
            hunks,
            occurrences: OnceCell::new(),
            comparisons_left: Cell::new(line_count.saturating_mul(COMPARISONS_PER_LINE)),
        }
    }

    /// Returns the line at which a hunk starts.
    ///
    /// A match from `previous_end` on is preferred to any before it.
    pub fn locate(&self, hunk_index: usize, hunk: &Hunk, previous_end: usize) -> Located<usize> {
        let old = &self.hunks[hunk_index];
        let claimed = if hunk.is_at_end {
            self.lines.len().checked_sub(old.len())
        } else {
            hunk.old_start
        };
        if old.is_empty() {
            return match claimed {
                Some(start) if start <= self.lines.len() => Ok(start),
                None if self.lines.is_empty() => Ok(0),
                _ => Err("has no context to place it by"),
            };
        }
        if let Some(claimed) = claimed
            && self.matches_at(old, claimed)?
        {
            return Ok(claimed);
        }

        if hunk.old_start.is_none()
            && let Some(anchor) = self.anchored_line(&hunk.anchors)
        {
            return self.match_at_anchor(old, anchor);
        }

        let (earlier, later) = self.candidates(old).split_at(previous_end);
        for candidates in [later, earlier] {
            let start = match hunk.old_start {
                Some(claimed) => self.nearest_match(old, candidates, claimed)?,
                None => self.only_match(old, candidates)?,
            };
            if let Some(start) = start {
                return Ok(start);
            }
        }
        Err(NO_MATCH)
    }

    /// Finds the first match that holds the anchor's line or follows it. A match past the next line
    /// of the anchor's kind, such as the next function, is not the one that was meant.
    fn match_at_anchor(&self, old: &[&'a [u8]], anchor: usize) -> Located<usize> {
        let earliest = (anchor + 1).saturating_sub(old.len());
        let (_, later) = self.candidates(old).split_at(earliest);
        let start = self.nearest_match(old, later, earliest)?.ok_or(NO_MATCH)?;
        let passed = self.lines.get(anchor + 1..start).unwrap_or_default();
        if passed
            .iter()
            .any(|line| opening(line) == opening(self.lines[anchor]))
        {
            return Err(PAST_ANCHOR);
        }
        Ok(start)
    }

    /// Returns the line of the last anchor, if the first is in the file once and each other follows.
    fn anchored_line(&self, anchors: &[String]) -> Option<usize> {
        let lines_like = |anchor: &'_ String, from: usize| {
            let anchor = anchor.as_bytes().to_vec();
            (from..self.lines.len()).filter(move |&number| is_anchor(self.lines[number], &anchor))
        };
        let (first, others) = anchors.split_first()?;
        let mut places = lines_like(first, 0);
        let only = places.next().filter(|_| places.next().is_none())?;
        others
            .iter()
            .try_fold(only, |line, anchor| lines_like(anchor, line + 1).next())
    }

    /// Narrows the search, since a hunk can only be where its rarest line is.
    fn candidates(&self, old: &[&'a [u8]]) -> Candidates<'_> {
        let by_line = self.occurrences.get_or_init(|| self.find_occurrences());
        let (offset, occurrences) = old
            .iter()
            .map(|line| &by_line[line][..])
            .enumerate()
            .min_by_key(|(_, occurrences)| occurrences.len())
            .unwrap_or_default();
        let too_early = occurrences.partition_point(|&number| number < offset);
        Candidates {
            occurrences: &occurrences[too_early..],
            offset,
        }
    }

    fn find_occurrences(&self) -> HashMap<&'a [u8], Vec<usize>> {
        let hunk_lines = self.hunks.iter().flatten();
        let mut by_line: HashMap<_, _> = hunk_lines.map(|&line| (line, Vec::new())).collect();
        for (number, line) in self.lines.iter().enumerate() {
            if let Some(occurrences) = by_line.get_mut(line) {
                occurrences.push(number);
            }
        }
        by_line
    }

    /// Searches outward from `claimed`. Of two matches that are equally near, the upper one wins.
    fn nearest_match(
        &self,
        old: &[&[u8]],
        candidates: Candidates<'_>,
        claimed: usize,
    ) -> Located<Option<usize>> {
        let (above, below) = candidates.split_at(claimed);
        let mut above = above.starts().rev().peekable();
        let mut below = below.starts().peekable();
        loop {
            let is_nearest = |&start: &usize| {
                let next_below = below.peek();
                next_below.is_none_or(|&other| claimed - start <= other - claimed)
            };
            let Some(start) = above.next_if(is_nearest).or_else(|| below.next()) else {
                return Ok(None);
            };
            if self.matches_at(old, start)? {
                return Ok(Some(start));
            }
        }
    }

    /// Finds the hunk without a line number. It fails if there are several matches.
    fn only_match(&self, old: &[&[u8]], candidates: Candidates<'_>) -> Located<Option<usize>> {
        let mut only_start = None;
        for start in candidates.starts() {
            if !self.matches_at(old, start)? {
                continue;
            }
            if only_start.is_some() {
                return Err("matches in several places and gives no line number");
            }
            only_start = Some(start);
        }
        Ok(only_start)
    }

    /// Whether the file has these lines from `start` on. It fails once too many were compared.
    fn matches_at(&self, old: &[&[u8]], start: usize) -> Located<bool> {
        let from_start = self.lines.get(start..).unwrap_or_default();
        let equal_count = from_start
            .iter()
            .zip(old)
            .take_while(|(line, wanted)| line == wanted)
            .count();
        let Some(left) = self.comparisons_left.get().checked_sub(equal_count + 1) else {
            return Err("needs its right line number, because the file's lines repeat so often");
        };
        self.comparisons_left.set(left);
        Ok(equal_count == old.len())
    }
}

impl Candidates<'_> {
    fn starts(self) -> impl DoubleEndedIterator<Item = usize> {
        let offset = self.offset;
        self.occurrences.iter().map(move |number| number - offset)
    }

    /// Divides them into those that start before `line`, and the others.
    fn split_at(self, line: usize) -> (Self, Self) {
        let offset = self.offset;
        let middle = self
            .occurrences
            .partition_point(|&number| number - offset < line);
        let (before, after) = self.occurrences.split_at(middle);
        let part = |occurrences| Self {
            occurrences,
            offset,
        };
        (part(before), part(after))
    }
}

/// Returns a line's indentation and first word.
fn opening(line: &[u8]) -> &[u8] {
    let indent = line.len() - line.trim_ascii_start().len();
    let word = line[indent..]
        .iter()
        .take_while(|byte| !byte.is_ascii_whitespace() && **byte != b'(')
        .count();
    &line[..indent + word]
}

/// Whether a line is an anchor, or starts with it as whole words.
fn is_anchor(line: &[u8], anchor: &[u8]) -> bool {
    let rest = line.trim_ascii().strip_prefix(anchor);
    rest.is_some_and(|rest| {
        rest.first()
            .is_none_or(|next| !next.is_ascii_alphanumeric() && *next != b'_')
    })
}
