//! Colours code and diffs with the terminal's own palette, which suits a light background as well as a dark one.

use std::sync::LazyLock;

use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Span;
use syntect::easy::ScopeRangeIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use super::text::Spans;

/// A longer line could keep a grammar's patterns busy.
const MAX_LINE_BYTES: usize = 500;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_nonewlines);

static PALETTE: LazyLock<Vec<(Scope, Style)>> = LazyLock::new(|| {
    let colour = |colour| Style::new().fg(colour);
    let styles = [
        ("comment", Style::new().dim()),
        ("string", colour(Color::Green)),
        ("constant", colour(Color::Yellow)),
        ("keyword.operator", Style::new()),
        ("keyword", colour(Color::Magenta)),
        ("storage", colour(Color::Magenta)),
        ("entity.name", colour(Color::Blue)),
        ("support", colour(Color::Cyan)),
        ("markup.inserted", colour(Color::Green)),
        ("markup.deleted", colour(Color::Red)),
    ];
    styles.into_iter().filter_map(|(name, style)| Some((Scope::new(name).ok()?, style))).collect()
});

/// Takes one block of code, a line at a time.
pub struct Highlighter(Option<(ParseState, ScopeStack)>);

impl Highlighter {
    /// `info` is what follows the fence, such as `rust,no_run`.
    pub fn new(info: &str) -> Self {
        let syntax = match info.trim().split([' ', ',']).next().unwrap_or_default() {
            "" => None,
            "ts" | "tsx" | "jsx" | "typescript" => SYNTAXES.find_syntax_by_token("js"),
            "shell" | "console" => SYNTAXES.find_syntax_by_token("sh"),
            name => SYNTAXES.find_syntax_by_token(name),
        };
        Self(syntax.map(|syntax| (ParseState::new(syntax), ScopeStack::new())))
    }

    pub fn line(&mut self, line: &str) -> Spans {
        self.coloured(line).unwrap_or_else(|| vec![line.to_owned().into()])
    }

    fn coloured(&mut self, line: &str) -> Option<Spans> {
        let (parser, stack) = self.0.as_mut().filter(|_| line.len() <= MAX_LINE_BYTES)?;
        let changes = parser.parse_line(line, &SYNTAXES).ok()?;
        let span = |(range, change)| {
            stack.apply(change).ok()?;
            let style = |scope: &Scope| PALETTE.iter().find(|(kind, _)| kind.is_prefix_of(*scope)).map(|found| found.1);
            let style = stack.as_slice().iter().rev().find_map(style).unwrap_or_default();
            Some(Span::styled(str::get(line, range).map(str::to_owned)?, style))
        };
        ScopeRangeIterator::new(&changes, line).map(span).collect()
    }
}

pub fn diff_line(line: &str) -> Span<'static> {
    let text = line.to_owned();
    match line.as_bytes() {
        [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..] => text.bold(),
        [b'+', ..] => text.green(),
        [b'-', ..] => text.red(),
        [b'@', b'@', ..] => text.cyan(),
        _ => text.into(),
    }
}
