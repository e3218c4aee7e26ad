//! A reply as it streams. Each block is given up once no later text can change it, so only the last is drawn again.

use pulldown_cmark::{CodeBlockKind, Event, Tag};

use super::highlight::Highlighter;
use super::markdown::{code_line, parser, render};
use super::text::Para;

/// A longer block is given up in parts, so that a frame's cost has a bound.
const MAX_BLOCK_BYTES: usize = 8 << 10;

#[derive(Default)]
pub struct Reply {
    unsettled: String,
    /// The marks that opened the code in progress.
    fence: Option<(String, Highlighter)>,
    /// The number of the next item of the list in progress.
    number: Option<u64>,
    has_begun: bool,
    needs_gap: bool,
}

impl Reply {
    /// Returns the lines that are now final.
    pub fn push(&mut self, text: &str, width: usize) -> Vec<Para> {
        let mut lines = Vec::new();
        for mut rest in text.split_inclusive('\n') {
            while !rest.is_empty() {
                let (piece, after) = rest.split_at(rest.floor_char_boundary(MAX_BLOCK_BYTES));
                self.unsettled += piece;
                if self.unsettled.len() > MAX_BLOCK_BYTES {
                    lines.extend(self.settle(self.unsettled.len(), width));
                } else if piece.ends_with('\n') {
                    lines.extend(self.after_line(width));
                }
                rest = after;
            }
        }
        lines
    }

    /// Something else has been printed since its last line.
    pub fn interrupt(&mut self) {
        self.needs_gap = true;
    }

    /// Returns the rest, and is ready for another reply.
    pub fn finish(&mut self, width: usize) -> Vec<Para> {
        let mut ended = std::mem::take(self);
        if ended.unsettled.is_empty() { Vec::new() } else { ended.settle(ended.unsettled.len(), width) }
    }

    /// What is not final yet, as it now looks.
    pub fn live(&self, width: usize) -> Vec<Para> {
        let lines = match &self.fence {
            _ if self.unsettled.is_empty() => Vec::new(),
            Some(_) => vec![code_line(vec![self.unsettled.clone().into()])],
            None => render(&self.unsettled, self.number, width),
        };
        self.after_gap(lines)
    }

    fn after_line(&mut self, width: usize) -> Vec<Para> {
        if self.fence.is_some() {
            return self.settle(self.unsettled.len(), width);
        }
        let (mut depth, mut number, mut last) = (0, None, Last::default());
        for (event, range) in parser(&self.unsettled).into_offset_iter() {
            match event {
                Event::Start(tag) => {
                    depth += 1;
                    match tag {
                        Tag::List(first) if depth == 1 => {
                            number = first.map(|first| self.number.filter(|_| last.at.is_none()).unwrap_or(first));
                            last = Last { at: Some(range.start), number, ..Last::default() };
                        }
                        Tag::Item if depth == 2 => {
                            let is_later_item = last.has_item;
                            last = Last { at: Some(range.start), number, has_item: true, is_later_item, info: None };
                            number = number.map(|number| number + 1);
                        }
                        Tag::CodeBlock(CodeBlockKind::Fenced(info)) if depth == 1 => {
                            last = Last { at: Some(range.start), info: Some(info.to_string()), ..Last::default() }
                        }
                        _ if depth == 1 => last = Last { at: Some(range.start), ..Last::default() },
                        _ => {}
                    }
                }
                Event::End(_) => depth -= 1,
                Event::Rule if depth == 0 => last = Last { at: Some(range.start), ..Last::default() },
                _ => {}
            }
        }
        let line_start = self.unsettled[..last.at.unwrap_or(0)].rfind('\n').map_or(0, |at| at + 1);
        let mut lines = Vec::new();
        if line_start > 0 {
            lines = self.settle(line_start, width);
            (self.number, self.needs_gap) = (last.number, !last.is_later_item);
        }
        if let Some(info) = last.info {
            let opening = std::mem::take(&mut self.unsettled);
            let marks = opening.trim_start().chars().take_while(|c| matches!(c, '`' | '~')).collect();
            self.fence = Some((marks, Highlighter::new(&info)));
        }
        lines
    }

    fn settle(&mut self, end: usize, width: usize) -> Vec<Para> {
        let source: String = self.unsettled.drain(..end).collect();
        let lines = match &mut self.fence {
            Some((marks, _)) if closes(&source, marks) => {
                (self.fence, self.needs_gap) = (None, true);
                return Vec::new();
            }
            Some((_, highlighter)) => vec![code_line(highlighter.line(source.trim_end_matches(['\r', '\n'])))],
            None => render(&source, self.number.take(), width),
        };
        let lines = self.after_gap(lines);
        if !lines.is_empty() {
            (self.has_begun, self.needs_gap) = (true, false);
        }
        lines
    }

    fn after_gap(&self, lines: Vec<Para>) -> Vec<Para> {
        let gap = !lines.is_empty() && (self.needs_gap || !self.has_begun);
        gap.then(Para::blank).into_iter().chain(lines).collect()
    }
}

/// The last block, or the last item of a list that is the last block.
#[derive(Default)]
struct Last {
    at: Option<usize>,
    number: Option<u64>,
    has_item: bool,
    is_later_item: bool,
    /// What follows its fence, if it is code.
    info: Option<String>,
}

fn closes(line: &str, marks: &str) -> bool {
    !line.starts_with("    ") && line.trim().starts_with(marks) && line.trim().chars().all(|c| marks.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tui::text::wrapped;

    fn streamed(source: &str, step: usize) -> String {
        let (mut reply, mut lines) = (Reply::default(), Vec::new());
        for piece in source.chars().collect::<Vec<_>>().chunks(step) {
            lines.extend(reply.push(&String::from_iter(piece), 40));
            assert!(reply.unsettled.len() <= MAX_BLOCK_BYTES);
        }
        lines.extend(reply.finish(40));
        wrapped(&lines, 40).iter().map(|row| row.to_string().trim_end().to_owned() + "\n").collect()
    }

    #[test]
    fn a_reply_looks_the_same_however_it_is_cut() {
        let source = "# Plan\nSee [this](http://x) &#27;[2J and `Vec<T>`.\n\n1. one\n1. two\n   - inner\n1. three\n\n\
            ```rust\nfn a() {}\n\n// b\n```\n> said\n\n| k | 日本 |\n|---|---|\n| long | 1 |\n\nEnd";
        let expected = "\n  Plan\n\n  See this (http://x) \\u{1b}[2J and\n  Vec<T>.\n\n  1. one\n  2. two\n     • inner\n  3. three\n\n    \
            fn a() {}\n\n    // b\n\n  ▎ said\n\n  k     日本\n  ────  ────\n  long  1\n\n  End\n";
        for step in [1, 2, 7, 1000] {
            assert_eq!(streamed(source, step), expected);
            assert_eq!(streamed(&source.replace('\n', "\r\n"), step), expected);
        }
    }

    #[test]
    fn endless_and_deep_blocks_are_given_up_whole() {
        for source in
            ["x".repeat(30_000), format!("```\n{}", "x".repeat(30_000)), ">".repeat(5000) + &"x".repeat(30_000)]
        {
            assert_eq!(streamed(&source, 999).matches('x').count(), 30_000);
        }
    }
}
