//! Shows a Jupyter notebook as its cells, without the plots that make up most of its bytes.

use std::collections::BTreeMap;

use colossus_core::contracts::Result;
use colossus_core::domain::clip;
use colossus_core::gateway::Redactor;
use serde::Deserialize;
use serde_json::Value;

use super::failure::tool_error;
use super::target::Target;

const MAX_OUTPUT_BYTES: usize = 2000;
const HEADING: &str = "[A notebook, shown as its cells. The file is JSON, with each line of a cell \
    as one string. So replace text within one line at a time, with JSON's escapes.]\n";

#[derive(Deserialize)]
struct Notebook {
    cells: Vec<Cell>,
}

#[derive(Deserialize)]
struct Cell {
    cell_type: String,
    source: Text,
    #[serde(default)]
    outputs: Vec<Output>,
}

/// One output, of any of the four kinds in nbformat 4.
#[derive(Deserialize)]
struct Output {
    text: Option<Text>,
    /// The forms of a result, by their media type.
    #[serde(default)]
    data: BTreeMap<String, Value>,
    ename: Option<String>,
    evalue: Option<String>,
}

/// A text, which a notebook may split into its lines.
#[derive(Deserialize)]
#[serde(untagged)]
enum Text {
    Whole(String),
    Lines(Vec<String>),
}

impl Text {
    fn joined(self) -> String {
        match self {
            Self::Whole(text) => text,
            Self::Lines(lines) => lines.concat(),
        }
    }
}

impl Output {
    fn into_text(mut self) -> String {
        if let Some(name) = self.ename {
            return format!("{name}: {}", self.evalue.unwrap_or_default());
        }
        let plain = self
            .data
            .remove("text/plain")
            .and_then(|text| Text::deserialize(text).ok());
        let mut text = self.text.or(plain).map(Text::joined).unwrap_or_default();
        for media_type in self.data.keys() {
            text += &format!(" [{media_type} is left out]");
        }
        text
    }
}

/// Returns a notebook's cells as text, or `None` if the file is no notebook.
pub(super) fn render(target: &Target, bytes: &[u8], redactor: &Redactor) -> Option<String> {
    let mut text = HEADING.to_owned();
    for (number, cell) in (1..).zip(parse(target, bytes)?.cells) {
        let source = cell.source.joined();
        text += &format!(
            "[cell {number}: {}]\n{}\n",
            cell.cell_type,
            source.trim_end()
        );
        for output in cell.outputs {
            // Redacted first, since a secret that is cut in two is no longer recognised.
            let shown = redactor.redact_owned(output.into_text());
            text += &format!("[output]\n{}\n", clip(shown.trim(), MAX_OUTPUT_BYTES));
        }
    }
    Some(text)
}

/// Fails if a notebook would be overwritten with what is none, such as the text of its cells.
pub(super) fn check_stays_one(target: &Target, before: &[u8], after: &str) -> Result<()> {
    if parse(target, before).is_some() && parse(target, after.as_bytes()).is_none() {
        let error = tool_error(format!(
            "{} is a notebook, and the content is not",
            target.display()
        ));
        return Err(
            error.with_remedy("write its JSON, or change single lines with filesystem.replace")
        );
    }
    Ok(())
}

fn parse(target: &Target, bytes: &[u8]) -> Option<Notebook> {
    if target.path.extension()? != "ipynb" {
        return None;
    }
    serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)).ok()
}
