//! The tool `filesystem.replace`. It works on bytes, so that whatever an edit does not touch stays
//! as it was, in any encoding.

use std::sync::Arc;

use colossus_core::contracts::Error;
use colossus_core::contracts::Result;
use colossus_core::domain::{ActionClass, MARKER};
use memchr::memmem;
use schemars::JsonSchema;
use serde::Deserialize;

use super::boundary::Boundary;
use super::change::Change;
use super::diff;
use super::edit::{self, Plan};
use super::failure::tool_error;
use super::line_ends::{uses_crlf, with_crlf, with_lf};
use super::patch::replace_loosely;
use super::target::Target;
use super::{encoding, nearest};
use crate::base::{Tool, blocking};
use crate::config::Mode;

const MAX_RESULT_BYTES: usize = 64 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    path: String,
    /// The exact text to find. It must occur once, unless replace_all.
    #[schemars(length(min = 1))]
    old: String,
    new: String,
    replace_all: Option<bool>,
}

pub(super) fn tool(boundary: Arc<Boundary>) -> Tool {
    let prepare = move |caller: String, arguments: Arguments| {
        blocking(move || {
            let target = boundary.resolve_for(&caller, &arguments.path, Mode::Write)?;
            Ok(edit::operation(vec![target], move |targets| {
                plan(&targets[0], &arguments)
            }))
        })
    };
    Tool::staged_for_caller(
        ActionClass::Mutation,
        "filesystem.replace",
        "filesystem.write",
        "Replace text in a file.",
        prepare,
    )
}

fn plan(target: &Target, arguments: &Arguments) -> Result<Plan> {
    let name = target.display();
    let mut change = Change::starting_from(target)?;
    let Some(before) = &change.before else {
        return Err(tool_error(format!("{name} does not exist")));
    };

    encoding::check_is_editable(&name, before)?;

    // Matching ignores the style of line ends.
    let text = LfText::of(before);
    let old = with_lf(&arguments.old);
    if memmem::find(&text.bytes, old.as_bytes()).is_none() {
        let new = with_lf(&arguments.new);
        let after = replace_loosely(before, &old, &new);
        change.after = Some(after.ok_or_else(|| not_found(&text.bytes, &old, &new, &name))?);
        let summary = format!(
            "replaced 1 occurrence in {name}, which differed in white space or quotes; the file's own were kept:\n{}",
            diff::changed_lines(&change)
        );
        return Ok(Plan {
            changes: vec![change],
            summary,
        });
    }
    let matches = find_matches(
        &text.bytes,
        &old,
        arguments.replace_all == Some(true),
        &name,
    )?;
    if let [offset] = matches[..]
        && hides_indentation(&text.bytes[..offset], &old, &arguments.new)
    {
        let cause = format!(
            "the old text has only a part of its line's indentation in {name}, so the depth of the new lines is not clear"
        );
        return Err(tool_error(cause).with_remedy(nearest::remedy(&text.bytes, &old)));
    }
    if matches.len().saturating_mul(arguments.new.len()) > MAX_RESULT_BYTES {
        return Err(tool_error(format!("{name} would grow past 64 MiB")));
    }

    let file_uses_crlf = uses_crlf(before);
    let mut after = Vec::new();
    let mut copied_to = 0;
    // The lines that both texts begin or end with stay as they are, with their own line ends.
    let new = with_lf(&arguments.new);
    let (kept_before, kept_after) = common_lines(&old, &new);
    let changed = &new[kept_before..new.len() - kept_after];
    for &offset in &matches {
        let matched =
            &before[text.original_offset(offset)..text.original_offset(offset + old.len())];
        let needs_crlf = if old.contains('\n') {
            uses_crlf(matched)
        } else {
            file_uses_crlf
        };
        after.extend(&before[copied_to..text.original_offset(offset + kept_before)]);
        after.extend(
            if needs_crlf {
                with_crlf(changed)
            } else {
                with_lf(changed)
            }
            .as_bytes(),
        );
        copied_to = text.original_offset(offset + old.len() - kept_after);
    }
    after.extend(&before[copied_to..]);
    change.after = Some(after);

    let count = matches.len();
    let plural = if count == 1 { "" } else { "s" };
    let mut summary = format!("replaced {count} occurrence{plural} in {name}");
    // The model has not said where these are.
    if arguments.replace_all == Some(true) {
        summary += &format!(":\n{}", diff::changed_lines(&change));
    }
    Ok(Plan {
        changes: vec![change],
        summary,
    })
}

/// Returns how many bytes of whole lines two texts have in common at their start, and at their end.
fn common_lines(old: &str, new: &str) -> (usize, usize) {
    let same_length = |(old, new): (&str, &str)| (old == new).then_some(old.len());
    let at_start: usize = old
        .split_inclusive('\n')
        .zip(new.split_inclusive('\n'))
        .map_while(same_length)
        .sum();
    let from_end = old[at_start..]
        .split_inclusive('\n')
        .rev()
        .zip(new[at_start..].split_inclusive('\n').rev());
    (at_start, from_end.map_while(same_length).sum())
}

/// Whether a match of one line starts within that line's indentation, and lines are added after it.
/// Those would not get the rest of the indentation.
fn hides_indentation(before_match: &[u8], old: &str, new: &str) -> bool {
    let line_start = before_match
        .rsplit(|byte| *byte == b'\n')
        .next()
        .unwrap_or_default();
    let is_within = !line_start.is_empty()
        && line_start.trim_ascii().is_empty()
        && old.starts_with([' ', '\t']);
    is_within && !old.trim_end().contains('\n') && new.trim_end().contains('\n')
}

/// Says that the text of the file `name` lacks `old`, and what to do about that.
fn not_found(text: &[u8], old: &str, new: &str, name: &str) -> Error {
    if old.contains(MARKER) {
        let cause = format!("{MARKER} stands for a secret, so the old text is not in {name}");
        return tool_error(cause).with_remedy(
            "match only the text beside it, or change the whole line with a command such as sed",
        );
    }
    let mut cause = format!("the old text is not in {name}");
    if new.trim().contains(char::is_whitespace) && memmem::find(text, new.as_bytes()).is_some() {
        cause += ", but the new text is, so the change may have been made already";
    }
    tool_error(cause).with_remedy(nearest::remedy(text, old))
}

/// Finds the offsets of `old` in the text of the file `name`, which has it.
///
/// It fails if there are several, unless `replaces_all`.
fn find_matches(text: &[u8], old: &str, replaces_all: bool, name: &str) -> Result<Vec<usize>> {
    let refuse = |cause: String, remedy: &str| Err(tool_error(cause).with_remedy(remedy));
    let matches: Vec<_> = memmem::find_iter(text, old).collect();
    match matches[..] {
        _ if replaces_all => Ok(matches),
        [only] if memmem::rfind(text, old.as_bytes()) != Some(only) => refuse(
            format!("the old text overlaps another occurrence in {name}"),
            "include more of its surroundings",
        ),
        [_] => Ok(matches),
        _ => refuse(
            format!(
                "the old text occurs {} times in {name}, first in lines {}",
                matches.len(),
                line_numbers(text, &matches)
            ),
            "include more of its surroundings, or set replace_all",
        ),
    }
}

/// Lists the lines of the first few offsets.
fn line_numbers(text: &[u8], offsets: &[usize]) -> String {
    let line_of =
        |&offset: &usize| (memchr::memchr_iter(b'\n', &text[..offset]).count() + 1).to_string();
    offsets
        .iter()
        .take(5)
        .map(line_of)
        .collect::<Vec<_>>()
        .join(", ")
}

/// A file's bytes with each CRLF turned into LF.
struct LfText {
    bytes: Vec<u8>,
    /// The offsets in `bytes` before which a CR was removed, in order.
    removed_at: Vec<usize>,
}

impl LfText {
    fn of(original: &[u8]) -> Self {
        let mut bytes = Vec::with_capacity(original.len());
        let mut removed_at = Vec::new();
        for (offset, &byte) in original.iter().enumerate() {
            if byte == b'\r' && original.get(offset + 1) == Some(&b'\n') {
                removed_at.push(bytes.len());
            } else {
                bytes.push(byte);
            }
        }
        Self { bytes, removed_at }
    }

    /// Maps an offset in this text back to the file.
    fn original_offset(&self, offset: usize) -> usize {
        offset + self.removed_at.partition_point(|&removed| removed < offset)
    }
}
