//! Reads unified diffs as models write them: line counts may be wrong or absent, and a blank line
//! of context may lack its space.

use colossus_core::contracts::{Error, Result};

use super::envelope;
use super::model::{FilePatch, Hunk, Line, Side};
use crate::adapters::files::failure::tool_error;
use crate::adapters::files::names;

const MAX_FILES: usize = 200;
/// The starts of Git's header lines for changes that cannot be made here.
const UNSUPPORTED_HEADERS: [&str; 7] = [
    "old mode ",
    "new file mode 1200",
    "new file mode 16",
    "deleted file mode 1200",
    "copy from ",
    "GIT binary patch",
    "Binary files ",
];

/// Reads a patch in either form. Text before and between its files is ignored.
pub(super) fn parse(patch: &str) -> Result<Vec<FilePatch>> {
    let lines: Vec<_> = patch.trim_start_matches('\u{feff}').lines().collect();
    let files = if envelope::is_one(&lines) {
        envelope::parse(&lines)?
    } else {
        parse_unified(lines)?
    };
    if files.len() > MAX_FILES {
        let cause = format!("the patch has more than {MAX_FILES} files");
        return Err(tool_error(cause).with_remedy("split it"));
    }
    Ok(files)
}

/// Returns each hunk of a diff as its file's path, its old text and its new text. A new file has
/// no old text.
#[cfg(feature = "acp")]
pub(crate) fn hunk_texts(diff: &str) -> Vec<(String, Option<String>, String)> {
    let mut texts = Vec::new();
    for file in parse(diff).unwrap_or_default() {
        let path = file
            .new
            .as_ref()
            .or(file.old.as_ref())
            .cloned()
            .unwrap_or_default();
        for hunk in &file.hunks {
            let old = hunk.old_lines().flat_map(|line| [line, "\n"]).collect();
            let new = hunk.new_lines().flat_map(|line| [line, "\n"]).collect();
            texts.push((path.clone(), file.old.is_some().then_some(old), new));
        }
    }
    texts
}

fn parse_unified(lines: Vec<&str>) -> Result<Vec<FilePatch>> {
    let mut parser = Parser {
        lines,
        index: 0,
        files: Vec::new(),
        is_in_hunk: false,
        pending_blanks: 0,
        pending_diff_header: None,
    };
    while parser.index < parser.lines.len() {
        parser.read_line()?;
        parser.index += 1;
    }
    parser.finish()
}

struct Parser<'a> {
    lines: Vec<&'a str>,
    /// The index of the line being read.
    index: usize,
    files: Vec<FilePatch>,
    is_in_hunk: bool,
    /// How many empty lines were just read. They are context only if more of the hunk follows.
    pending_blanks: usize,
    /// The index of a `diff` line whose file has no hunk yet. Git describes a mode change, an empty
    /// file and a pure rename with no hunk, and skipping one would apply only half of the patch.
    pending_diff_header: Option<usize>,
}

impl Parser<'_> {
    fn read_line(&mut self) -> Result<()> {
        let line = self.lines[self.index];
        let is_unsupported = |header: &&str| line.starts_with(header);
        if self.starts_file(self.index) {
            self.read_file_header()
        } else if line.starts_with("@@") {
            self.read_hunk_header(line)
        } else if UNSUPPORTED_HEADERS.iter().any(is_unsupported) {
            Err(error_at(
                self.index,
                "changes a mode or a link, copies a file or is binary, \
                 which a patch cannot do here",
            ))
        } else if line.starts_with("diff ") {
            self.check_last_file_has_hunk()?;
            self.pending_diff_header = Some(self.index);
            self.is_in_hunk = false;
            Ok(())
        } else if self.is_in_hunk {
            self.read_hunk_line(line)
        } else {
            Ok(())
        }
    }

    /// Reads the `---` line, and the `+++` line after it.
    fn read_file_header(&mut self) -> Result<()> {
        let [old, new] = header_paths(self.lines[self.index], self.lines[self.index + 1]);
        if old.is_none() && new.is_none() {
            return Err(error_at(self.index, "names no file"));
        }
        let first_header = self.pending_diff_header.take().unwrap_or(self.index);
        let is_executable = self.lines[first_header..self.index]
            .iter()
            .any(|line| line.ends_with("file mode 100755"));
        self.files.push(FilePatch {
            old,
            new,
            is_executable,
            ..FilePatch::default()
        });
        self.index += 1;
        self.is_in_hunk = false;
        Ok(())
    }

    fn read_hunk_header(&mut self, line: &str) -> Result<()> {
        let Some(file) = self.files.last_mut() else {
            return Err(error_at(
                self.index,
                "starts a hunk before any file is named",
            ));
        };
        file.hunks.push(Hunk {
            old_start: hunk_start(line, '-'),
            new_start: hunk_start(line, '+'),
            anchors: envelope::anchor(line).into_iter().collect(),
            ..Hunk::default()
        });
        self.is_in_hunk = true;
        self.pending_blanks = 0;
        Ok(())
    }

    fn read_hunk_line(&mut self, line: &str) -> Result<()> {
        // A code fence ends the patch, unless it is a line of context that has lost its space.
        if line.starts_with("```") && !self.has_changes_from(self.index + 1) {
            self.is_in_hunk = false;
            return Ok(());
        }
        let Some(hunk) = self.files.last_mut().and_then(|file| file.hunks.last_mut()) else {
            return Ok(());
        };
        if line.starts_with('\\')
            && let Some(previous) = hunk.lines.last_mut()
        {
            previous.has_line_end = false;
            return Ok(());
        }

        let side = match line.as_bytes().first() {
            Some(b' ') => Side::Both,
            Some(b'-') => Side::Old,
            Some(b'+') => Side::New,
            Some(_) => {
                let what = "is in a hunk but starts with none of a space, - and +";
                return Err(error_at(self.index, what));
            }
            None => {
                self.pending_blanks += 1;
                return Ok(());
            }
        };
        for _ in 0..std::mem::take(&mut self.pending_blanks) {
            hunk.lines.push(Line::new(Side::Both, ""));
        }
        hunk.lines.push(Line::new(side, &line[1..]));
        Ok(())
    }

    fn finish(self) -> Result<Vec<FilePatch>> {
        self.check_last_file_has_hunk()?;
        if self.files.is_empty() {
            return Err(error_at(0, "starts no unified diff, nor does any other"));
        }

        Ok(self.files)
    }

    fn check_last_file_has_hunk(&self) -> Result<()> {
        match self.pending_diff_header {
            Some(index) => Err(error_at(index, "names a file but has no hunk")),
            None => Ok(()),
        }
    }

    /// Whether a line is added or removed between `first` and the next file.
    fn has_changes_from(&self, first: usize) -> bool {
        (first..self.lines.len())
            .take_while(|&index| !self.starts_file(index) && !self.has_prefix(index, "diff "))
            .any(|index| self.lines[index].starts_with(['+', '-']))
    }

    fn starts_file(&self, index: usize) -> bool {
        self.has_prefix(index, "--- ")
            && self.has_prefix(index + 1, "+++ ")
            && self.has_prefix(index + 2, "@@")
    }

    fn has_prefix(&self, index: usize, prefix: &str) -> bool {
        let line = self.lines.get(index);
        line.is_some_and(|line| line.starts_with(prefix))
    }
}

fn error_at(line_index: usize, what: &str) -> Error {
    tool_error(format!("line {} of the patch {what}", line_index + 1)).with_remedy(
        "write a unified diff: `--- a/PATH`, `+++ b/PATH`, then hunks that start with `@@`",
    )
}

/// Reads from a hunk's header how many lines come before it, on the side that has this sign.
fn hunk_start(header: &str, sign: char) -> Option<usize> {
    let mut ranges = header.split("@@").nth(1)?.split_whitespace();
    let range = ranges.find_map(|range| range.strip_prefix(sign))?;
    let (first, count) = range.split_once(',').unwrap_or((range, "1"));
    let first: usize = first.parse().ok()?;
    // An empty range gives the line before it, and any other gives its own first line.
    if count == "0" {
        Some(first)
    } else {
        Some(first.saturating_sub(1))
    }
}

/// Returns the paths of a `---` and a `+++` line as tools take them. `/dev/null` gives `None`.
fn header_paths(old_line: &str, new_line: &str) -> [Option<String>; 2] {
    let [old, new] = [old_line, new_line].map(|line| {
        let name = line["--- ".len()..].split('\t').next().unwrap_or_default();
        let path = names::unquote(name.trim());
        (path != b"/dev/null").then_some(path)
    });
    let has_git_prefixes = old.as_ref().is_none_or(|path| path.starts_with(b"a/"))
        && new.as_ref().is_none_or(|path| path.starts_with(b"b/"));
    let start = if has_git_prefixes { "a/".len() } else { 0 };
    [old, new].map(|path| path.map(|path| names::quote(&path[start..])))
}
