//! Writes new blocks into a document's text, and keeps the rest as it is.

use colossus_core::contracts::Result;
use serde_json::{Value, json};

use super::yaml;

/// Reads a document as it is written, with no defaults filled in.
pub(super) fn parse(text: &str) -> Option<Value> {
    yaml::read(text, "the configuration", yaml::Size::Small).ok()
}

/// Gives the text of `document`, by replacing only these `blocks` in `old_text`. A name such
/// as `access.commands` replaces one field of a block, and keeps the comments on the others.
///
/// If the old text is written so that this would not give `document`, as JSON is, the whole
/// document is written afresh.
pub(super) fn rewrite(old_text: &str, document: &Value, blocks: &[&str]) -> Result<String> {
    if let [name] = blocks
        && let Some((block, field)) = name.split_once('.')
    {
        let text = with_field(old_text, block, field, &document[block][field]);
        return if parse(&text).as_ref() == Some(document) {
            Ok(text)
        } else {
            rewrite(old_text, document, &[block])
        };
    }
    let mut text = without_replaced_blocks(old_text, blocks);
    for &name in blocks {
        if let Some(block) = document.get(name) {
            text += &yaml::write(&json!({name: block}))?;
        }
    }
    if parse(&text).as_ref() != Some(document) {
        text = yaml::write(document)?;
    }
    if old_text.contains("\r\n") {
        text = text.replace('\n', "\r\n");
    }
    Ok(text)
}

/// Makes `value`, on one line, the first field of a block that is written over several lines.
fn with_field(text: &str, block: &str, field: &str, value: &Value) -> String {
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let has_content = |line: &str| !line.trim().is_empty() && !line.trim_start().starts_with('#');
    let mut new_text = String::new();
    let mut is_in_block = false;
    let mut is_in_field = false;
    let mut field_depth = None;
    let mut block_start = 0;
    for line in text.lines() {
        let depth = line.len() - line.trim_start().len();
        let name = line.trim_start().split_once(':').map(|(name, _)| name);
        if has_content(line) && depth == 0 {
            is_in_block = name == Some(block);
            block_start = new_text.len() + line.len() + line_end.len();
            is_in_field = false;
        } else if has_content(line) && is_in_block {
            if field_depth.is_none() {
                new_text.insert_str(
                    block_start,
                    &format!("{}{field}: {value}{line_end}", &line[..depth]),
                );
            }
            if depth == *field_depth.get_or_insert(depth) {
                is_in_field = name == Some(field);
            }
        }
        if !is_in_field || !has_content(line) {
            new_text += line;
            new_text += line_end;
        }
    }
    new_text
}

/// Drops the lines of the replaced blocks, but for comments that start a line.
fn without_replaced_blocks(text: &str, blocks: &[&str]) -> String {
    let mut kept = String::new();
    let mut is_in_replaced_block = false;
    for line in text.lines() {
        if line.starts_with(char::is_alphabetic) {
            let field = line.split_once(':');
            is_in_replaced_block = field.is_some_and(|(name, _)| blocks.contains(&name));
        }
        if !is_in_replaced_block || line.starts_with('#') {
            kept.push_str(line);
            kept.push('\n');
        }
    }
    kept
}
