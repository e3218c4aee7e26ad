//! Whole blocks of Markdown, as styled lines.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use ratatui::style::{Style, Stylize};
use ratatui::text::Span;

use super::highlight::Highlighter;
use super::text::{Para, Spans};

/// Deeper lists and quotations are not indented further.
const MAX_DEPTH: usize = 8;

pub fn parser(source: &str) -> Parser<'_> {
    Parser::new_ext(source, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS)
}

/// `number` replaces that of a first list item, for a list that began earlier.
pub fn render(source: &str, number: Option<u64>, width: usize) -> Vec<Para> {
    let mut page = Page { number, width, ..Page::default() };
    parser(source).for_each(|event| page.take(event));
    page.end_line();
    page.lines
}

pub fn code_line(spans: Spans) -> Para {
    Para { lead: vec!["    ".into()], hang: vec!["    ".into()], body: spans }
}

#[derive(Default)]
struct Page {
    width: usize,
    number: Option<u64>,
    lines: Vec<Para>,
    line: Spans,
    styles: Vec<Style>,
    /// For each open item or quotation: its mark, until that is written, and the indent under it.
    margins: Vec<(Option<Span<'static>>, Span<'static>)>,
    /// The next number of each open list.
    lists: Vec<Option<u64>>,
    links: Vec<String>,
    code: Option<(Highlighter, String)>,
    table: Vec<Vec<Spans>>,
}

impl Page {
    fn take(&mut self, event: Event<'_>) {
        match event {
            Event::Start(tag) => self.open(tag),
            Event::End(tag) => self.close(tag),
            Event::Text(text) | Event::InlineHtml(text) => match &mut self.code {
                Some((_, code)) => *code += &text,
                None => self.write(text.to_string().into()),
            },
            Event::Html(text) => {
                self.write(text.trim_end().to_owned().into());
                self.end_line();
            }
            Event::Code(text) => self.write(text.to_string().cyan()),
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::TaskListMarker(is_done) => self.write(if is_done { "[x] " } else { "[ ] " }.into()),
            Event::Rule => {
                self.begin_block();
                self.write("─".repeat(self.width.min(40) / 2).dim());
            }
            _ => {}
        }
    }

    fn open(&mut self, tag: Tag<'_>) {
        let inline = [TagEnd::Emphasis, TagEnd::Strong, TagEnd::Strikethrough, TagEnd::Link, TagEnd::Image];
        let of_table = [TagEnd::TableHead, TagEnd::TableRow, TagEnd::TableCell];
        if !inline.contains(&tag.to_end()) && !of_table.contains(&tag.to_end()) {
            self.begin_block();
        }
        let style = self.styles.last().copied().unwrap_or_default();
        self.styles.push(match &tag {
            Tag::Emphasis => style.italic(),
            Tag::Strong | Tag::Heading { .. } | Tag::TableHead => style.bold(),
            Tag::Strikethrough => style.crossed_out(),
            Tag::Link { .. } => style.underlined(),
            _ => style,
        });
        match tag {
            Tag::BlockQuote(_) => self.margins.push((None, "▎ ".dim())),
            Tag::List(first) => self.lists.push(first.map(|first| self.number.take().unwrap_or(first))),
            Tag::Item => {
                let number = self.lists.last_mut().and_then(Option::as_mut);
                let mark = number.map_or("• ".into(), |next| format!("{}. ", std::mem::replace(next, *next + 1)));
                self.margins.push((Some(mark.clone().dim()), " ".repeat(mark.chars().count()).into()));
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => self.links.push(dest_url.to_string()),
            Tag::CodeBlock(kind) => {
                let info = if let CodeBlockKind::Fenced(info) = &kind { info } else { "" };
                self.code = Some((Highlighter::new(info), String::new()));
            }
            Tag::TableHead | Tag::TableRow => self.table.push(Vec::new()),
            _ => {}
        }
    }

    fn close(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                if self.line.is_empty() && self.margins.last().is_some_and(|(mark, _)| mark.is_some()) {
                    self.write("".into());
                }
                self.end_line();
                self.margins.pop();
            }
            TagEnd::List(_) => drop(self.lists.pop()),
            // A link's text can lie about where it leads.
            TagEnd::Link | TagEnd::Image => {
                let address = self.links.pop().filter(|to| self.line.last().is_none_or(|text| text.content != *to));
                self.line.extend(address.map(|to| format!(" ({to})").dim()));
            }
            TagEnd::CodeBlock => {
                let Some((mut highlighter, code)) = self.code.take() else { return };
                for line in code.lines() {
                    self.line = [vec!["  ".into()], highlighter.line(line)].concat();
                    self.end_line();
                }
            }
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.line);
                self.table.last_mut().into_iter().for_each(|row| row.push(cell.clone()));
            }
            TagEnd::Table => self.lay_out_table(),
            _ => {}
        }
    }

    /// One that is too wide becomes a record for each row.
    fn lay_out_table(&mut self) {
        let (rows, width) = (std::mem::take(&mut self.table), |cell: &Spans| cell.iter().map(Span::width).sum());
        let Some(heads) = rows.first() else { return };
        let widest = |column| rows.iter().filter_map(|row| row.get(column)).map(width).max().unwrap_or(0);
        let widths: Vec<usize> = (0..heads.len()).map(widest).collect();
        if widths.iter().map(|width| width + 2).sum::<usize>() <= self.width || rows.len() == 1 {
            let rule = widths.iter().map(|&width| vec!["─".repeat(width).dim()]).collect();
            for row in [heads, &rule].into_iter().chain(&rows[1..]) {
                for (cell, room) in row.iter().zip(&widths) {
                    self.line.extend(cell.iter().cloned().chain([" ".repeat(room + 2 - width(cell)).into()]));
                }
                self.line.pop();
                self.end_line();
            }
            return;
        }
        for (index, row) in rows[1..].iter().enumerate() {
            self.lines.extend((index > 0).then(Para::blank));
            for (head, cell) in heads.iter().zip(row) {
                self.line = [&head[..], &[": ".into()], cell].concat();
                self.end_line();
            }
        }
    }

    fn write(&mut self, span: Span<'static>) {
        self.line.push(span.patch_style(self.styles.last().copied().unwrap_or_default()));
    }

    fn begin_block(&mut self) {
        self.end_line();
        self.lines.extend((self.styles.is_empty() && !self.lines.is_empty()).then(Para::blank));
    }

    fn end_line(&mut self) {
        if !self.line.is_empty() {
            let mut line = Para::new("  ".into(), std::mem::take(&mut self.line));
            for (mark, indent) in self.margins.iter_mut().take(MAX_DEPTH) {
                line.lead.push(mark.take().unwrap_or(indent.clone()));
                line.hang.push(indent.clone());
            }
            self.lines.push(line);
        }
    }
}
