//! The tool `filesystem.replace`. It works on bytes, so that whatever an edit does not touch stays
//! as it was, in any encoding.

use std::sync::Arc;

use colossus_core::contracts::Result;
use colossus_core::domain::{ActionClass, MARKER};
use memchr::memmem;
use schemars::JsonSchema;
use serde::Deserialize;

use super::boundary::Boundary;
use super::change::Change;
use super::edit::{self, Plan};
use super::failure::tool_error;
use super::line_ends::{uses_crlf, with_crlf, with_lf};
use super::target::Target;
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
    let prepare = move |arguments: Arguments| {
        blocking(move || {
            let target = boundary.resolve(&arguments.path, Mode::Write)?;
            Ok(edit::operation(vec![target], move |targets| {
                plan(&targets[0], &arguments)
            }))
        })
    };
    Tool::staged(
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

    // Matching ignores the style of line ends.
    let text = LfText::of(before);
    let old = with_lf(&arguments.old);
    let matches = find_matches(
        &text.bytes,
        &old,
        arguments.replace_all == Some(true),
        &name,
    )?;
    if matches.len().saturating_mul(arguments.new.len()) > MAX_RESULT_BYTES {
        return Err(tool_error(format!("{name} would grow past 64 MiB")));
    }

    let file_uses_crlf = uses_crlf(before);
    let mut after = Vec::new();
    let mut copied_to = 0;
    for &offset in &matches {
        let start = text.original_offset(offset);
        let end = text.original_offset(offset + old.len());
        let needs_crlf = if old.contains('\n') {
            uses_crlf(&before[start..end])
        } else {
            file_uses_crlf
        };
        let new = if needs_crlf {
            with_crlf(&arguments.new)
        } else {
            with_lf(&arguments.new)
        };
        after.extend(&before[copied_to..start]);
        after.extend(new.as_bytes());
        copied_to = end;
    }
    after.extend(&before[copied_to..]);
    change.after = Some(after);

    let count = matches.len();
    let plural = if count == 1 { "" } else { "s" };
    Ok(Plan {
        changes: vec![change],
        summary: format!("replaced {count} occurrence{plural} in {name}"),
    })
}

/// Finds the offsets of `old` in the text of the file `name`.
///
/// It fails if there is none or, unless `replaces_all`, more than one.
fn find_matches(text: &[u8], old: &str, replaces_all: bool, name: &str) -> Result<Vec<usize>> {
    let refuse = |cause: String, remedy: &str| Err(tool_error(cause).with_remedy(remedy));
    let matches: Vec<_> = memmem::find_iter(text, old).collect();
    match matches[..] {
        [] if old.contains(MARKER) => refuse(
            format!("{MARKER} stands for a secret, so the old text is not in {name}"),
            "match only the text beside it, or change the whole line with a command such as sed",
        ),
        [] => refuse(
            format!("the old text is not in {name}"),
            "read the file, and copy the text exactly",
        ),
        _ if replaces_all => Ok(matches),
        [only] if memmem::rfind(text, old.as_bytes()) != Some(only) => refuse(
            format!("the old text overlaps another occurrence in {name}"),
            "include more of its surroundings",
        ),
        [_] => Ok(matches),
        _ => refuse(
            format!("the old text occurs {} times in {name}", matches.len()),
            "include more of its surroundings, or set replace_all",
        ),
    }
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
