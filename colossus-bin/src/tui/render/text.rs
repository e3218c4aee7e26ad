//! Styled text, and the one way that it becomes rows of a terminal.

use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::terminal::escape_controls;

/// One row of the terminal, which is safe to print.
pub type Row = Line<'static>;

/// Styled pieces of text that follow one another on a line.
pub type Spans = Vec<Span<'static>>;

/// One line before it is wrapped. Its text is untrusted until then.
#[derive(Clone, Default)]
pub struct Paragraph {
    /// What the first row starts with.
    pub first_prefix: Spans,
    /// What the other rows start with.
    pub later_prefix: Spans,
    pub body: Spans,
}

impl Paragraph {
    /// Makes a paragraph whose later rows are indented by the width of `prefix`.
    pub fn new(prefix: Span<'static>, body: impl IntoIterator<Item = Span<'static>>) -> Self {
        Self {
            later_prefix: vec![" ".repeat(prefix.width()).into()],
            first_prefix: vec![prefix],
            body: body.into_iter().collect(),
        }
    }

    pub fn blank() -> Self {
        Self::default()
    }

    /// Makes a line that is quoted exactly. Its bar tells a real line break from a wrapped one,
    /// and both from the interface's own words.
    pub fn quoted(line: Span<'static>) -> Self {
        Self {
            first_prefix: vec!["  │ ".dim()],
            later_prefix: vec!["  ┊ ".dim()],
            body: vec![line],
        }
    }

    /// Makes a line of the interface's own words, with a mark that no model's reply can start with.
    pub fn notice(text: Span<'static>) -> Self {
        Self::new(Span::styled("■ ", text.style), [text])
    }

    /// Makes the line that says how the thing above it ended.
    pub fn outcome(text: Span<'static>) -> Self {
        Self::new("  └ ".dim(), [text])
    }

    /// Wraps the paragraph. It drops no character, and escapes those that a terminal would obey.
    pub fn rows(&self, width: usize) -> Vec<Row> {
        let escaped: Vec<_> = self
            .body
            .iter()
            .map(|span| {
                Span::styled(
                    escape_controls(&span.content).replace('\t', "    "),
                    span.style,
                )
            })
            .collect();
        let mut cells = Vec::new();
        for span in &escaped {
            let style = span.style;
            let symbols = span.content.graphemes(true);
            cells.extend(symbols.map(|symbol| Cell { symbol, style }));
        }

        let mut rows = Vec::new();
        for mut rest in cells.split(|cell| cell.symbol == "\n") {
            loop {
                let prefix = self.prefix(rows.is_empty(), width);
                let room = width - total_width(prefix);
                let (row, after) = rest.split_at(cells_in_next_row(rest, room));
                rows.push(prefix.iter().cloned().chain(join_cells(row)).collect());
                rest = after;
                if rest.is_empty() {
                    break;
                }
            }
        }
        rows
    }

    /// Returns only the first row, with an ellipsis if there is more.
    pub fn clipped(&self, width: usize) -> Row {
        let mut rows = self.rows(width.saturating_sub(1)).into_iter();
        let first = rows.next().unwrap_or_default();
        if rows.next().is_some() {
            first + "…".dim()
        } else {
            first
        }
    }

    /// Returns a row's prefix, or nothing if that would leave no room for a wide character.
    fn prefix(&self, is_first_row: bool, width: usize) -> &[Span<'static>] {
        let prefix = if is_first_row {
            &self.first_prefix
        } else {
            &self.later_prefix
        };
        if total_width(prefix) + 2 <= width {
            prefix
        } else {
            &[]
        }
    }
}

/// One character as a reader sees it, with its style.
#[derive(PartialEq)]
pub struct Cell<'a> {
    pub symbol: &'a str,
    pub style: Style,
}

/// Counts the cells that go in the next row: whole words where there are any, and at least one.
fn cells_in_next_row(cells: &[Cell<'_>], room: usize) -> usize {
    let mut used = 0;
    let first_beyond = cells.iter().position(|cell| {
        used += cell.symbol.width();
        used > room
    });
    let Some(fitting) = first_beyond else {
        return cells.len();
    };
    match cells[..fitting].iter().rposition(|cell| cell.symbol == " ") {
        // A break in the first half would leave the row too empty.
        Some(space) if 2 * space >= fitting => space + 1,
        _ => fitting.max(1),
    }
}

/// Joins neighbouring cells of the same style into spans.
pub fn join_cells(cells: &[Cell<'_>]) -> Spans {
    let groups = cells.chunk_by(|cell, next| cell.style == next.style);
    groups
        .map(|group| {
            let text: String = group.iter().map(|cell| cell.symbol).collect();
            Span::styled(text, group[0].style)
        })
        .collect()
}

/// Counts the columns that these spans take together.
pub fn total_width(spans: &[Span<'_>]) -> usize {
    spans.iter().map(Span::width).sum()
}

/// Wraps several paragraphs, one after another.
pub fn wrap(paragraphs: &[Paragraph], width: usize) -> Vec<Row> {
    paragraphs
        .iter()
        .flat_map(|paragraph| paragraph.rows(width))
        .collect()
}

/// Writes a count with its noun, such as `1 line` or `2 lines`.
pub fn count_of(count: usize, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{plural}")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn rows_fit_hold_no_control_and_lose_nothing(
            text in "[a 日é👍\u{1b}\u{7}\u{9b}\r\u{202e}]{0,120}",
            width in 6..40usize,
        ) {
            let rows = Paragraph::new("> ".into(), [text.clone().into()]).rows(width);
            prop_assert!(rows.iter().all(|row| row.width() <= width));
            let shown: String = rows.iter().map(|row| row.to_string()[2..].to_owned()).collect();
            let is_obeyed = |character: char| character.is_control() || character == '\u{202e}';
            prop_assert!(!shown.contains(is_obeyed), "{:?}", shown);
            prop_assert_eq!(shown, escape_controls(&text));
        }
    }
}
