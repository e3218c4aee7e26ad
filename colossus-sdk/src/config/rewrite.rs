//! Writes new blocks into a document's text, and keeps the rest as it is.

use colossus_core::contracts::Result;
use serde_json::{Value, json};

use super::yaml;
use crate::base::invalid;

/// Reads a document as it is written, with no defaults filled in.
pub(super) fn parse(text: &str) -> Option<Value> {
    yaml::read(text, "the configuration", yaml::Size::Small).ok()
}

/// Gives the text of `document`, by replacing only these `blocks` in `old_text`.
///
/// If the old text is written so that this would not give `document`, as JSON is, the whole
/// document is written afresh.
pub(super) fn rewrite(old_text: &str, document: &Value, blocks: &[&str]) -> Result<String> {
    let mut text = without_replaced_blocks(old_text, blocks);
    for &name in blocks {
        if let Some(block) = document.get(name) {
            text += &to_yaml(&json!({name: block}))?;
        }
    }
    if parse(&text).as_ref() != Some(document) {
        text = to_yaml(document)?;
    }
    if old_text.contains("\r\n") {
        text = text.replace('\n', "\r\n");
    }
    Ok(text)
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

fn to_yaml(value: &Value) -> Result<String> {
    serde_saphyr::to_string(value)
        .map_err(|cause| invalid("the configuration cannot be written").with_source(cause))
}
