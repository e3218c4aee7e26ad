//! Applies the hunks of one file's patch to its contents.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::ops::Range;

use super::locate::{Locator, NO_MATCH, PAST_ANCHOR};
use super::loose;
use super::model::{Hunk, Side};
use crate::adapters::files::line_ends::uses_crlf;
use crate::adapters::files::line_ends::with_lf;
use crate::adapters::files::nearest;

const BOM: &[u8] = "\u{feff}".as_bytes();

/// Replaces a text that the file has in just one place, but for what [`loose`] forgives. Returns
/// `None` if there is no such place.
pub(in crate::adapters::files) fn replace_loosely(
    before: &[u8],
    old: &str,
    new: &str,
) -> Option<Vec<u8>> {
    let file = with_lf(str::from_utf8(before.strip_prefix(BOM).unwrap_or(before)).ok()?);
    let hunk = loose::hunk_of_replacement(&file, old, new)?;
    let lines: Vec<_> = file.lines().collect();
    let simple_lines = simplified_lines(lines.iter().copied());
    let (start, mut hunk) = place_loosely(&lines, &simple_lines, &hunk).ok()?;
    hunk.old_start = Some(start);
    apply(before, &[hunk]).ok()
}

/// Returns the contents with the hunks applied, or says why they do not fit.
///
/// A hunk's text must match but for line ends, and its line number only chooses among matches.
/// Failing that, it must match in just one place but for what [`loose`] forgives.
pub(super) fn apply(before: &[u8], hunks: &[Hunk]) -> Result<Vec<u8>, Misfit> {
    let body = before.strip_prefix(BOM).unwrap_or(before);
    let has_bom = body.len() < before.len();
    let lacks_final_line_end = !body.is_empty() && !body.ends_with(b"\n");
    let lines: Vec<&[u8]> = body.split_inclusive(|&byte| byte == b'\n').collect();

    let mut output = Output {
        bytes: Vec::new(),
        line_end: if uses_crlf(body) { b"\r\n" } else { b"\n" },
    };
    let mut next_line = 0;
    for PlacedHunk { hunk, old_range } in place(&lines, hunks)? {
        let untouched = lines.get(next_line..old_range.start);
        output.copy_lines(untouched.ok_or(Misfit::from("two hunks overlap"))?);
        next_line = old_range.start;

        // A patch that does not mention a missing final line end leaves it missing.
        let omits_final_line_end = lacks_final_line_end
            && old_range.end == lines.len()
            && hunk.lines.iter().all(|line| line.has_line_end);
        for line in &hunk.lines {
            match line.side {
                Side::Both => {
                    output.push_line(lines[next_line]);
                    next_line += 1;
                }
                Side::Old => next_line += 1,
                Side::New => {
                    let text = line.text.as_bytes();
                    output.push_line(if has_bom { bare(text) } else { text });
                    if line.has_line_end && !omits_final_line_end {
                        output.bytes.extend(output.line_end);
                    }
                }
            }
        }
    }
    output.copy_lines(&lines[next_line..]);

    if has_bom {
        return Ok([BOM, &output.bytes].concat());
    }
    Ok(output.bytes)
}

/// Why a patch does not fit a file.
#[derive(Debug)]
pub(super) struct Misfit {
    pub why: String,
    pub remedy: String,
}

impl From<&str> for Misfit {
    fn from(why: &str) -> Self {
        Self {
            why: why.into(),
            remedy: "read the file, and make the patch from its present text".into(),
        }
    }
}

struct PlacedHunk<'a> {
    hunk: Cow<'a, Hunk>,
    /// The lines of the file that it replaces.
    old_range: Range<usize>,
}

/// Finds where each hunk belongs, and returns them in the file's order.
fn place<'a>(lines: &[&[u8]], hunks: &'a [Hunk]) -> Result<Vec<PlacedHunk<'a>>, Misfit> {
    let bare_lines: Vec<_> = lines.iter().map(|line| bare(line)).collect();
    let old_lines: Vec<_> = hunks.iter().map(old_lines).collect();
    let locator = Locator::new(&bare_lines, &old_lines);
    // Only a hunk that does not match exactly needs these.
    let texts = LazyCell::new(|| {
        bare_lines
            .iter()
            .map(|line| str::from_utf8(line).unwrap_or("\0"))
            .collect::<Vec<_>>()
    });
    let simple_lines = LazyCell::new(|| simplified_lines(texts.iter().copied()));

    let is_miscopied_elsewhere = |start: usize, hunk: &Hunk| match hunk.old_start {
        Some(claimed) if claimed == start => false,
        Some(claimed) => {
            let there = texts.iter().skip(claimed).take(hunk.old_lines().count());
            there
                .map(|line| loose::simplified(line))
                .eq(hunk.old_lines().map(loose::simplified))
        }
        None if hunk.is_at_end || !hunk.anchors.is_empty() => {
            find_loosely(&simple_lines, hunk).is_ok_and(|other| other != start)
        }
        None => false,
    };

    let mut placed = Vec::new();
    let mut previous_end = 0;
    for (index, hunk) in hunks.iter().enumerate() {
        let located = match locator.locate(index, hunk, previous_end) {
            // An exact match must not win over a miscopied one that is just where the hunk says.
            Ok(start) if is_miscopied_elsewhere(start, hunk) => {
                Err("matches in several places, but for indentation")
            }
            Ok(start) => Ok((start, Cow::Borrowed(hunk))),
            Err(NO_MATCH | PAST_ANCHOR) => place_loosely(&texts, &simple_lines, hunk)
                .map(|(start, fitted)| (start, Cow::Owned(fitted))),
            Err(why) => Err(why),
        };
        let (start, hunk) = located.map_err(|why| Misfit {
            why: format!("hunk {} {why}", index + 1),
            remedy: match why {
                NO_MATCH => nearest::remedy(
                    &lines.concat(),
                    &hunk.old_lines().collect::<Vec<_>>().join("\n"),
                ),
                _ => "give it more lines of context".into(),
            },
        })?;
        previous_end = start + old_lines[index].len();
        placed.push(PlacedHunk {
            hunk,
            old_range: start..previous_end,
        });
    }
    placed.sort_by_key(|placed| (placed.old_range.start, placed.old_range.end));
    Ok(placed)
}

/// Finds the one place where a hunk matches the simplified lines, and fits it to the real ones.
fn place_loosely(
    lines: &[&str],
    simple_lines: &[String],
    hunk: &Hunk,
) -> Result<(usize, Hunk), &'static str> {
    let start = find_loosely(simple_lines, hunk).map_err(|_| NO_MATCH)?;
    let fitted =
        loose::fitted(hunk, &lines[start..start + hunk.old_lines().count()]).ok_or(NO_MATCH)?;
    Ok((start, fitted))
}

fn find_loosely(simple_lines: &[String], hunk: &Hunk) -> Result<usize, &'static str> {
    let simple_old = simplified_lines(hunk.old_lines());
    let wanted = [simple_old.iter().map(String::as_bytes).collect()];
    let searched: Vec<_> = simple_lines.iter().map(String::as_bytes).collect();
    let unnumbered = Hunk {
        anchors: hunk.anchors.clone(),
        is_at_end: hunk.is_at_end,
        ..Hunk::default()
    };
    Locator::new(&searched, &wanted).locate(0, &unnumbered, 0)
}

fn simplified_lines<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    lines.map(loose::simplified).collect()
}

/// The new contents so far, without a byte order mark.
struct Output {
    bytes: Vec<u8>,
    line_end: &'static [u8],
}

impl Output {
    /// Adds a line as it is given, after ending the one before it.
    fn push_line(&mut self, line: &[u8]) {
        // What was the last line may have had no line end.
        if !self.bytes.is_empty() && !self.bytes.ends_with(b"\n") {
            self.bytes.extend(self.line_end);
        }
        self.bytes.extend(line);
    }

    fn copy_lines(&mut self, lines: &[&[u8]]) {
        for line in lines {
            self.push_line(line);
        }
    }
}

/// Returns the lines that a hunk expects to find in the file.
fn old_lines(hunk: &Hunk) -> Vec<&[u8]> {
    hunk.old_lines().map(|line| bare(line.as_bytes())).collect()
}

/// Returns a line without a byte order mark and without its line end.
fn bare(line: &[u8]) -> &[u8] {
    let line = line.strip_prefix(BOM).unwrap_or(line);
    let without_end = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n"));
    without_end.unwrap_or(line)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::{ProptestConfig, proptest};
    use proptest::test_runner::RngSeed;

    use super::apply;
    use crate::adapters::files::patch::parse::parse;

    const TEXT: &str = "([ab+-]{0,2}\n){0,14}[ab]?";

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn any_real_diff_applies_and_reverses(before in TEXT, after in TEXT) {
            if before != after {
                let patch = diffy::create_patch(&before, &after).to_string();
                let mut file = parse(&patch).unwrap().remove(0);
                assert_eq!(apply(before.as_bytes(), &file.hunks).unwrap(), after.as_bytes());
                file.reverse();
                assert_eq!(apply(after.as_bytes(), &file.hunks).unwrap(), before.as_bytes());
            }
        }
    }
}
