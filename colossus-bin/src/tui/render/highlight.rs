//! Colours code and diffs with the terminal's own palette, which suits a light background as well
//! as a dark one.

use std::sync::LazyLock;

use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Span;
use syntect::easy::ScopeRangeIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use super::text::Spans;

/// A longer line is left plain, because it could keep a grammar's patterns busy.
const MAX_LINE_BYTES: usize = 500;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_nonewlines);

/// The style of each kind of token. The first kind that matches is used.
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
    styles
        .into_iter()
        .filter_map(|(name, style)| Some((Scope::new(name).ok()?, style)))
        .collect()
});

/// Colours one block of code, a line at a time.
pub struct Highlighter {
    /// This is `None` for a language that is not known.
    parser: Option<ParseState>,
    scopes: ScopeStack,
}

impl Highlighter {
    /// Starts a block. `info` is what follows its fence, such as `rust,no_run`.
    pub fn new(info: &str) -> Self {
        let language = info.trim().split([' ', ',']).next().unwrap_or_default();
        let syntax = match language {
            "" => None,
            "ts" | "tsx" | "jsx" | "typescript" => SYNTAXES.find_syntax_by_token("js"),
            "shell" | "console" => SYNTAXES.find_syntax_by_token("sh"),
            name => SYNTAXES.find_syntax_by_token(name),
        };
        Self {
            parser: syntax.map(ParseState::new),
            scopes: ScopeStack::new(),
        }
    }

    /// Colours the block's next line, or leaves it plain if it cannot be parsed.
    pub fn highlight(&mut self, line: &str) -> Spans {
        self.try_highlight(line)
            .unwrap_or_else(|| vec![line.to_owned().into()])
    }

    fn try_highlight(&mut self, line: &str) -> Option<Spans> {
        if line.len() > MAX_LINE_BYTES {
            return None;
        }
        let changes = self.parser.as_mut()?.parse_line(line, &SYNTAXES).ok()?;
        let mut spans = Vec::new();
        for (range, change) in ScopeRangeIterator::new(&changes, line) {
            self.scopes.apply(change).ok()?;
            let mut innermost_first = self.scopes.as_slice().iter().rev();
            let style = innermost_first.find_map(style_of).unwrap_or_default();
            spans.push(Span::styled(line.get(range)?.to_owned(), style));
        }
        Some(spans)
    }
}

fn style_of(scope: &Scope) -> Option<Style> {
    let (_, style) = PALETTE.iter().find(|(kind, _)| kind.is_prefix_of(*scope))?;
    Some(*style)
}

/// Colours one line of a unified diff.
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
