//! Turns whole blocks of Markdown into styled lines.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use ratatui::style::{Style, Stylize};
use ratatui::text::Span;

use super::highlight::Highlighter;
use super::text::{Paragraph, Spans, total_width};

/// Deeper lists and quotations are not indented further.
const MAX_DEPTH: usize = 8;
/// The space between a table's columns.
const COLUMN_GAP: usize = 2;

/// Makes a parser with the extensions that models use.
pub fn parser(source: &str) -> Parser<'_> {
    let extensions =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    Parser::new_ext(source, extensions)
}

/// Renders Markdown. `first_number` replaces the number of the first item, for a list that began
/// in an earlier part of the text.
pub fn render(source: &str, first_number: Option<u64>, width: usize) -> Vec<Paragraph> {
    let mut renderer = Renderer {
        first_number,
        width,
        ..Renderer::default()
    };
    for event in parser(source) {
        renderer.handle(event);
    }
    renderer.end_line();
    renderer.lines
}

/// Indents one line of a code block.
pub fn code_line(spans: Spans) -> Paragraph {
    Paragraph::new("    ".into(), spans)
}

/// Collects lines from the parser's events.
#[derive(Default)]
struct Renderer {
    width: usize,
    first_number: Option<u64>,
    /// The lines that are complete.
    lines: Vec<Paragraph>,
    /// The line that is being written.
    line: Spans,
    /// The style inside each open tag.
    styles: Vec<Style>,
    /// One margin for each open item or quotation.
    margins: Vec<Margin>,
    /// The next number of each open list, or `None` for one with bullets.
    list_numbers: Vec<Option<u64>>,
    /// The address of each open link.
    links: Vec<String>,
    code: Option<CodeBlock>,
    /// The rows of the open table, each a list of cells.
    table: Vec<Vec<Spans>>,
}

/// What an item or a quotation puts before its lines.
struct Margin {
    /// The bullet or the number, until it has been written.
    marker: Option<Span<'static>>,
    indent: Span<'static>,
}

struct CodeBlock {
    highlighter: Highlighter,
    text: String,
}

impl Renderer {
    fn handle(&mut self, event: Event<'_>) {
        match event {
            Event::Start(tag) => self.open(tag),
            Event::End(tag) => self.close(tag),
            Event::Text(text) | Event::InlineHtml(text) => match &mut self.code {
                Some(code) => code.text += &text,
                None => self.write(text.to_string().into()),
            },
            Event::Html(text) => {
                self.write(text.trim_end().to_owned().into());
                self.end_line();
            }
            Event::Code(text) => self.write(text.to_string().cyan()),
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::TaskListMarker(true) => self.write("[x] ".into()),
            Event::TaskListMarker(false) => self.write("[ ] ".into()),
            Event::Rule => {
                self.begin_block();
                self.write("─".repeat(self.width.min(40) / 2).dim());
            }
            _ => {}
        }
    }

    fn open(&mut self, tag: Tag<'_>) {
        if starts_block(&tag) {
            self.begin_block();
        }
        let style = self.style();
        self.styles.push(match &tag {
            Tag::Emphasis => style.italic(),
            Tag::Strong | Tag::Heading { .. } | Tag::TableHead => style.bold(),
            Tag::Strikethrough => style.crossed_out(),
            Tag::Link { .. } => style.underlined(),
            _ => style,
        });

        match tag {
            Tag::BlockQuote(_) => self.margins.push(Margin {
                marker: None,
                indent: "▎ ".dim(),
            }),
            Tag::List(written_number) => {
                let number = written_number.map(|own| self.first_number.take().unwrap_or(own));
                self.list_numbers.push(number);
            }
            Tag::Item => self.open_item(),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push(dest_url.to_string());
            }
            Tag::CodeBlock(kind) => {
                let highlighter = match kind {
                    CodeBlockKind::Fenced(info) => Highlighter::new(&info),
                    CodeBlockKind::Indented => Highlighter::new(""),
                };
                self.code = Some(CodeBlock {
                    highlighter,
                    text: String::new(),
                });
            }
            Tag::TableHead | Tag::TableRow => self.table.push(Vec::new()),
            _ => {}
        }
    }

    fn open_item(&mut self) {
        let mut marker = "• ".to_owned();
        if let Some(Some(number)) = self.list_numbers.last_mut() {
            marker = format!("{number}. ");
            *number += 1;
        }
        self.margins.push(Margin {
            indent: " ".repeat(marker.chars().count()).into(),
            marker: Some(marker.dim()),
        });
    }

    fn close(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Item | TagEnd::BlockQuote(_) => self.close_margin(),
            TagEnd::List(_) => {
                self.list_numbers.pop();
            }
            TagEnd::Link | TagEnd::Image => self.close_link(),
            TagEnd::CodeBlock => self.close_code(),
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.line);
                if let Some(row) = self.table.last_mut() {
                    row.push(cell);
                }
            }
            TagEnd::Table => self.close_table(),
            _ => {}
        }
    }

    fn close_margin(&mut self) {
        // An empty item still shows its marker.
        let margin = self.margins.last();
        if self.line.is_empty() && margin.is_some_and(|margin| margin.marker.is_some()) {
            self.write("".into());
        }
        self.end_line();
        self.margins.pop();
    }

    /// Adds the link's address, because its text can lie about where it leads.
    fn close_link(&mut self) {
        if let Some(address) = self.links.pop()
            && self.line.last().is_none_or(|text| text.content != address)
        {
            self.line.push(format!(" ({address})").dim());
        }
    }

    fn close_code(&mut self) {
        let Some(mut code) = self.code.take() else {
            return;
        };
        for line in code.text.lines() {
            self.line = vec!["  ".into()];
            self.line.extend(code.highlighter.highlight(line));
            self.end_line();
        }
    }

    /// Writes a table in columns or, if it is too wide, as one record for each row.
    fn close_table(&mut self) {
        let rows = std::mem::take(&mut self.table);
        let Some((headings, body)) = rows.split_first() else {
            return;
        };
        let widest_cell = |column: usize| {
            let cells = rows.iter().filter_map(|row| row.get(column));
            cells.map(|cell| total_width(cell)).max().unwrap_or(0)
        };
        let widths: Vec<_> = (0..headings.len()).map(widest_cell).collect();
        let table_width: usize = widths.iter().map(|width| width + COLUMN_GAP).sum();
        if table_width > self.width && !body.is_empty() {
            return self.write_records(headings, body);
        }

        let underline = |&width: &usize| vec!["─".repeat(width).dim()];
        let rule: Vec<_> = widths.iter().map(underline).collect();
        self.write_row(headings, &widths);
        self.write_row(&rule, &widths);
        for row in body {
            self.write_row(row, &widths);
        }
    }

    fn write_row(&mut self, cells: &[Spans], widths: &[usize]) {
        for (cell, width) in cells.iter().zip(widths) {
            let padding = " ".repeat(width + COLUMN_GAP - total_width(cell));
            self.line.extend_from_slice(cell);
            self.line.push(padding.into());
        }
        // The last cell needs no padding.
        self.line.pop();
        self.end_line();
    }

    fn write_records(&mut self, headings: &[Spans], rows: &[Vec<Spans>]) {
        for (index, row) in rows.iter().enumerate() {
            if index > 0 {
                self.lines.push(Paragraph::blank());
            }
            for (heading, cell) in headings.iter().zip(row) {
                self.line = [&heading[..], &[": ".into()], cell].concat();
                self.end_line();
            }
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn write(&mut self, span: Span<'static>) {
        self.line.push(span.patch_style(self.style()));
    }

    /// Starts a new line, after a blank one unless the block is the first or is inside another.
    fn begin_block(&mut self) {
        self.end_line();
        let is_outermost = self.styles.is_empty();
        if is_outermost && !self.lines.is_empty() {
            self.lines.push(Paragraph::blank());
        }
    }

    fn end_line(&mut self) {
        if self.line.is_empty() {
            return;
        }
        let mut line = Paragraph::new("  ".into(), std::mem::take(&mut self.line));
        for margin in self.margins.iter_mut().take(MAX_DEPTH) {
            let first = margin.marker.take().unwrap_or(margin.indent.clone());
            line.first_prefix.push(first);
            line.later_prefix.push(margin.indent.clone());
        }
        self.lines.push(line);
    }
}

/// Returns false for the tags that lie within a line or within a table.
fn starts_block(tag: &Tag<'_>) -> bool {
    !matches!(
        tag,
        Tag::Emphasis
            | Tag::Strong
            | Tag::Strikethrough
            | Tag::Link { .. }
            | Tag::Image { .. }
            | Tag::TableHead
            | Tag::TableRow
            | Tag::TableCell
    )
}
