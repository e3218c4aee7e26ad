//! Styled text, and the one way that it becomes rows of a terminal.

use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::terminal::inert;

pub type Row = Line<'static>;
pub type Spans = Vec<Span<'static>>;

/// One line before it is wrapped. Its text is untrusted until then.
#[derive(Clone, Default)]
pub struct Para {
    /// What its first row starts with.
    pub lead: Spans,
    /// What its other rows start with.
    pub hang: Spans,
    pub body: Spans,
}

impl Para {
    pub fn new(lead: Span<'static>, body: impl IntoIterator<Item = Span<'static>>) -> Self {
        Self { hang: vec![" ".repeat(lead.width()).into()], lead: vec![lead], body: body.into_iter().collect() }
    }

    pub fn blank() -> Self {
        Self::default()
    }

    /// A line that is quoted exactly. The bar tells a real line break from a wrapped one, and both from our own words.
    pub fn quoted(line: Span<'static>) -> Self {
        Self { lead: vec!["  │ ".dim()], hang: vec!["  ┊ ".dim()], body: vec![line] }
    }

    /// No character is dropped, and none that a terminal would obey is left.
    pub fn rows(&self, width: usize) -> Vec<Row> {
        let texts: Vec<_> =
            self.body.iter().map(|span| (inert(&span.content).replace('\t', "    "), span.style)).collect();
        let cells: Vec<_> =
            texts.iter().flat_map(|(text, style)| text.graphemes(true).map(|cell| (cell, *style))).collect();
        let mut rows = Vec::new();
        for mut rest in cells.split(|(cell, _)| *cell == "\n") {
            loop {
                let margin = if rows.is_empty() { &self.lead } else { &self.hang };
                let indent: usize = margin.iter().map(Span::width).sum();
                let (margin, room) = if indent + 2 <= width { (&margin[..], width - indent) } else { (&[][..], width) };
                let (row, after) = rest.split_at(fitting(rest, room));
                rows.push(margin.iter().cloned().chain(joined(row)).collect());
                rest = after;
                if rest.is_empty() {
                    break;
                }
            }
        }
        rows
    }

    /// Its first row, which says if there is more.
    pub fn clipped(&self, width: usize) -> Row {
        let mut rows = self.rows(width.saturating_sub(1)).into_iter();
        let first = rows.next().unwrap_or_default();
        if rows.next().is_some() { first + "…".dim() } else { first }
    }
}

/// How many cells go in the next row: whole words where there are any, and at least one cell.
fn fitting(cells: &[(&str, Style)], room: usize) -> usize {
    let mut used = 0;
    let Some(over) = cells.iter().position(|(cell, _)| {
        used += cell.width();
        used > room
    }) else {
        return cells.len();
    };
    let space = cells[..over].iter().rposition(|(cell, _)| *cell == " ").filter(|at| 2 * at >= over);
    space.map_or(over.max(1), |at| at + 1)
}

pub fn joined<'a>(cells: &'a [(&str, Style)]) -> impl Iterator<Item = Span<'static>> + 'a {
    let span = |run: &[(&str, Style)]| Span::styled(run.iter().map(|(cell, _)| *cell).collect::<String>(), run[0].1);
    cells.chunk_by(|one, next| one.1 == next.1).map(span)
}

pub fn wrapped(paras: &[Para], width: usize) -> Vec<Row> {
    paras.iter().flat_map(|para| para.rows(width)).collect()
}

pub fn counted(count: usize, what: &str) -> String {
    format!("{count} {what}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn rows_fit_hold_no_control_and_lose_nothing(text in "[a 日é👍\u{1b}\u{7}\u{9b}\r\u{202e}]{0,120}", width in 6..40usize) {
            let rows = Para::new("> ".into(), [text.clone().into()]).rows(width);
            prop_assert!(rows.iter().all(|row| row.width() <= width));
            let shown: String = rows.iter().map(|row| row.to_string()[2..].to_owned()).collect();
            prop_assert!(!shown.contains(|c: char| c.is_control() || c == '\u{202e}'), "{:?}", shown);
            prop_assert_eq!(shown, inert(&text));
        }
    }
}
