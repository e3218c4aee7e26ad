//! Shows a change as a unified diff, for an approval or `patch.preview`. Nothing is left out.

use similar::TextDiff;

use super::change::Change;
use super::names;

/// The permission bit by which a file's owner may run it.
const EXECUTABLE: u32 = 0o100;

/// Writes a change as a unified diff.
///
/// The same change must always give the same text, since an approval is bound to it, so the search
/// has no deadline. It uses Git's bounded form of Myers's algorithm, which gives up on a shortest
/// diff where finding one would be slow.
pub(super) fn unified(change: &Change) -> String {
    // Bytes are compared, so that a change between two that are not UTF-8 is shown too.
    let before = lines(&change.before);
    let after = lines(&change.after);
    let diff = TextDiff::configure()
        .newline_terminated(true)
        .diff_slices(&before, &after);
    header(change) + &diff.unified_diff().to_string()
}

/// Writes only the lines that a change removes and adds, and only the first of them.
pub(super) fn changed_lines(change: &Change) -> String {
    const MAX_LINES: usize = 20;
    const MAX_LINE_BYTES: usize = 200;
    let whole = unified(change);
    let changed: Vec<_> = whole
        .lines()
        .skip_while(|line| !line.starts_with("@@"))
        .filter(|line| line.starts_with(['-', '+']))
        .collect();
    let mut shown: Vec<_> = changed
        .iter()
        .take(MAX_LINES)
        .map(|line| {
            if line.len() > MAX_LINE_BYTES {
                "[a long line]"
            } else {
                line
            }
        })
        .collect();
    if changed.len() > MAX_LINES {
        shown.push("[and more]");
    }
    shown.join("\n")
}

fn header(change: &Change) -> String {
    let path = change.target.boundary.relative(&change.target.path);
    let path = path.as_os_str().as_encoded_bytes();
    let name = |prefix: &str, contents: &Option<Vec<u8>>| match contents {
        Some(_) => names::quote(&[prefix.as_bytes(), path].concat()),
        None => "/dev/null".into(),
    };
    let old_name = name("a/", &change.before);
    let new_name = name("b/", &change.after);

    let is_executable = change.mode.is_some_and(|mode| mode & EXECUTABLE != 0);
    let mode_line = if change.before.is_none() && is_executable {
        "new file mode 100755\n"
    } else {
        ""
    };
    format!("{mode_line}--- {old_name}\n+++ {new_name}\n")
}

fn lines(contents: &Option<Vec<u8>>) -> Vec<&[u8]> {
    let bytes = contents.as_deref().unwrap_or_default();
    bytes.split_inclusive(|&byte| byte == b'\n').collect()
}
