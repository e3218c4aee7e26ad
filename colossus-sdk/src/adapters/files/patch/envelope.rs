//! Reads the `*** Begin Patch` form, which OpenAI's models are trained to write.

use colossus_core::contracts::{Error, Result};

use super::model::{FilePatch, Hunk, Line, Side};
use crate::adapters::files::failure::tool_error;

const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";
const END_OF_FILE: &str = "*** End of File";
const ADD: &str = "*** Add File:";
const UPDATE: &str = "*** Update File:";
const DELETE: &str = "*** Delete File:";
const MOVE: &str = "*** Move to:";

/// Whether a patch is in this form. In a unified diff, no line of a hunk starts like these.
pub(super) fn is_one(lines: &[&str]) -> bool {
    let starts_file = |line: &&str| {
        [ADD, UPDATE, DELETE]
            .iter()
            .any(|start| line.starts_with(start))
    };
    lines.iter().any(starts_file)
}

/// Reads the files of a patch. Text before it begins, and after it ends, is ignored.
pub(super) fn parse(lines: &[&str]) -> Result<Vec<FilePatch>> {
    let mut files: Vec<FilePatch> = Vec::new();
    let mut is_in_file = false;
    // Empty lines are a part of a hunk only if more of it follows.
    let mut pending_blanks = 0;
    for (index, &line) in lines.iter().enumerate() {
        if let Some(file) = file_header(line) {
            files.push(file);
            is_in_file = true;
        } else if line.trim_end() == BEGIN || line.trim_end() == END {
            is_in_file = false;
        } else if line.is_empty() {
            pending_blanks += 1;
            continue;
        } else if let Some(file) = files.last_mut().filter(|_| is_in_file) {
            read_line(file, line, pending_blanks).map_err(|what| error_at(index, what))?;
        }
        pending_blanks = 0;
    }

    if is_in_file && lines.iter().any(|line| line.trim_end() == BEGIN) {
        return Err(
            tool_error(format!("the patch has no {END}, so it may be cut short"))
                .with_remedy("send the whole patch again"),
        );
    }
    for file in &mut files {
        file.hunks.retain(|hunk| !hunk.lines.is_empty());
        // In this form, lines with nothing to place them by are appended.
        for hunk in &mut file.hunks {
            hunk.is_at_end |= hunk.anchors.is_empty() && hunk.old_lines().next().is_none();
        }
    }
    Ok(files)
}

/// Returns the text after a hunk's `@@`, unless that is nothing or gives line numbers.
pub(super) fn anchor(header: &str) -> Option<String> {
    let text = header.strip_prefix("@@")?;
    let text = text.split_once("@@").map_or(text, |(before, after)| {
        let is_range = before.trim_start().starts_with(['-', '.']) || before.trim().is_empty();
        if is_range { after } else { before }
    });
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

fn file_header(line: &str) -> Option<FilePatch> {
    let path_after = |start: &str| line.strip_prefix(start).map(|path| path.trim().to_owned());
    let updated = path_after(UPDATE);
    let deleted = path_after(DELETE);
    let file = FilePatch {
        deletes_unseen: deleted.is_some(),
        old: deleted.or(updated.clone()),
        new: path_after(ADD).or(updated),
        ..FilePatch::default()
    };
    (file.old.is_some() || file.new.is_some()).then_some(file)
}

/// Adds a line to a file's patch, after the empty lines that came before it.
fn read_line(file: &mut FilePatch, line: &str, blanks: usize) -> Result<(), &'static str> {
    if file.deletes_unseen {
        return Err("follows a file that is deleted");
    }
    if let Some(path) = line.strip_prefix(MOVE) {
        file.new = Some(path.trim().into());
        return Ok(());
    }

    let is_header = line.starts_with("@@");
    let starts_hunk = file
        .hunks
        .last()
        .is_none_or(|hunk| is_header && !hunk.lines.is_empty());
    if starts_hunk {
        file.hunks.push(Hunk::default());
    }
    let is_new_file = file.old.is_none();
    let Some(hunk) = file.hunks.last_mut() else {
        return Ok(());
    };

    let side = match line.as_bytes()[0] {
        _ if is_header => {
            hunk.anchors.extend(anchor(line));
            return Ok(());
        }
        _ if line.trim_end() == END_OF_FILE => {
            hunk.is_at_end = true;
            return Ok(());
        }
        b'+' => Side::New,
        _ if is_new_file => return Err("is in a new file, but does not start with +"),
        b' ' => Side::Both,
        b'-' => Side::Old,
        _ => return Err("is in a hunk but starts with none of a space, - and +"),
    };
    if !hunk.lines.is_empty() {
        let blank = Line::new(if is_new_file { Side::New } else { Side::Both }, "");
        hunk.lines.extend(std::iter::repeat_n(blank, blanks));
    }
    hunk.lines.push(Line::new(side, &line[1..]));
    Ok(())
}

fn error_at(index: usize, what: &str) -> Error {
    tool_error(format!("line {} of the patch {what}", index + 1))
        .with_remedy("correct it, and send the whole patch again")
}
