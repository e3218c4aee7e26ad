//! Renders a model's reply as it streams. A block becomes final once no later text can change it,
//! so only the last block is ever drawn again.

use pulldown_cmark::{CodeBlockKind, Event, Tag};

use super::highlight::Highlighter;
use super::markdown::{code_line, parser, render};
use super::text::Paragraph;

/// A longer block becomes final in parts, so that the cost of a frame has a bound.
const MAX_BLOCK_BYTES: usize = 8 << 10;

/// The part of a streaming reply that is not final yet.
#[derive(Default)]
pub struct Reply {
    /// The Markdown that later text could still change.
    pending: String,
    open_fence: Option<Fence>,
    /// The number of the next item of the list in progress.
    list_number: Option<u64>,
    /// True once some line of the reply is final.
    has_begun: bool,
    /// True if a blank line must come before the next line.
    needs_gap: bool,
}

/// A fenced block of code that has not been closed yet.
struct Fence {
    /// The backticks or tildes that opened it.
    marks: String,
    highlighter: Highlighter,
}

impl Reply {
    /// Adds text, and returns the lines that it made final.
    pub fn push(&mut self, text: &str, width: usize) -> Vec<Paragraph> {
        let mut lines = Vec::new();
        for mut rest in text.split_inclusive('\n') {
            while !rest.is_empty() {
                let (piece, after) = rest.split_at(rest.floor_char_boundary(MAX_BLOCK_BYTES));
                self.pending += piece;
                if self.pending.len() > MAX_BLOCK_BYTES {
                    lines.extend(self.finalise(self.pending.len(), width));
                } else if piece.ends_with('\n') {
                    lines.extend(self.finalise_earlier_blocks(width));
                }
                rest = after;
            }
        }
        lines
    }

    /// Notes that something else has been printed since the reply's last line.
    pub fn interrupt(&mut self) {
        self.needs_gap = true;
    }

    /// Returns the remaining lines, and makes this ready for another reply.
    pub fn finish(&mut self, width: usize) -> Vec<Paragraph> {
        let mut ended = std::mem::take(self);
        if ended.pending.is_empty() {
            return Vec::new();
        }
        ended.finalise(ended.pending.len(), width)
    }

    /// Renders the text that is not final yet, as it looks now.
    pub fn pending_lines(&self, width: usize) -> Vec<Paragraph> {
        if self.pending.is_empty() {
            return Vec::new();
        }
        self.with_gap(if self.open_fence.is_some() {
            vec![code_line(vec![self.pending.clone().into()])]
        } else {
            render(&self.pending, self.list_number, width)
        })
    }

    /// At the end of a line, makes all but the last block final. In code, each line is final.
    fn finalise_earlier_blocks(&mut self, width: usize) -> Vec<Paragraph> {
        if self.open_fence.is_some() {
            return self.finalise(self.pending.len(), width);
        }

        let last = LastBlock::find(&self.pending, self.list_number);
        let mut lines = Vec::new();
        if let Some(newline) = self.pending[..last.start].rfind('\n') {
            lines = self.finalise(newline + 1, width);
            self.list_number = last.number;
            self.needs_gap = !last.follows_an_item;
        }
        if let Some(info) = last.fence_info {
            let opening = std::mem::take(&mut self.pending);
            let marks = opening.trim_start().chars();
            self.open_fence = Some(Fence {
                marks: marks.take_while(|mark| matches!(mark, '`' | '~')).collect(),
                highlighter: Highlighter::new(&info),
            });
        }
        lines
    }

    /// Removes the pending text up to the byte `end`, and returns its lines.
    fn finalise(&mut self, end: usize, width: usize) -> Vec<Paragraph> {
        let source: String = self.pending.drain(..end).collect();
        let lines = match &mut self.open_fence {
            Some(fence) if fence.is_closed_by(&source) => {
                self.open_fence = None;
                self.needs_gap = true;
                return Vec::new();
            }
            Some(fence) => {
                let code = source.trim_end_matches(['\r', '\n']);
                vec![code_line(fence.highlighter.highlight(code))]
            }
            None => render(&source, self.list_number.take(), width),
        };
        let lines = self.with_gap(lines);
        if !lines.is_empty() {
            self.has_begun = true;
            self.needs_gap = false;
        }
        lines
    }

    fn with_gap(&self, mut lines: Vec<Paragraph>) -> Vec<Paragraph> {
        if !lines.is_empty() && (self.needs_gap || !self.has_begun) {
            lines.insert(0, Paragraph::blank());
        }
        lines
    }
}

impl Fence {
    fn is_closed_by(&self, line: &str) -> bool {
        let marks = line.trim();
        !line.starts_with("    ")
            && marks.starts_with(&self.marks)
            && marks.chars().all(|mark| self.marks.contains(mark))
    }
}

/// The last block of some Markdown or, if that is a list, its last item.
#[derive(Default)]
struct LastBlock {
    /// The byte at which it starts.
    start: usize,
    /// Its number, if it is an item of a numbered list.
    number: Option<u64>,
    is_item: bool,
    /// True for every item but the first of its list.
    follows_an_item: bool,
    /// What follows its fence, if it is code.
    fence_info: Option<String>,
}

impl LastBlock {
    /// `first_number` is the number of the first item, if the source goes on with an earlier list.
    fn find(source: &str, mut first_number: Option<u64>) -> Self {
        let mut last = Self::default();
        let mut depth = 0;
        let mut next_number = None;
        for (event, range) in parser(source).into_offset_iter() {
            let block = Self {
                start: range.start,
                ..Self::default()
            };
            match (&event, depth) {
                (Event::Start(Tag::List(written_number)), 0) => {
                    next_number = written_number.map(|own| first_number.unwrap_or(own));
                    last = Self {
                        number: next_number,
                        ..block
                    };
                }
                (Event::Start(Tag::Item), 1) => {
                    last = Self {
                        number: next_number,
                        is_item: true,
                        follows_an_item: last.is_item,
                        ..block
                    };
                    next_number = next_number.map(|number| number + 1);
                }
                (Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))), 0) => {
                    last = Self {
                        fence_info: Some(info.to_string()),
                        ..block
                    };
                }
                (Event::Start(_) | Event::Rule, 0) => last = block,
                _ => {}
            }

            match event {
                Event::Start(_) => depth += 1,
                Event::End(_) => depth -= 1,
                _ => {}
            }
            // Only the very first block can go on with an earlier list.
            first_number = None;
        }
        last
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tui::render::text::wrap;

    /// Streams the source in pieces of `step` characters, and returns what is shown.
    fn streamed(source: &str, step: usize) -> String {
        let mut reply = Reply::default();
        let mut lines = Vec::new();
        for piece in source.chars().collect::<Vec<_>>().chunks(step) {
            lines.extend(reply.push(&String::from_iter(piece), 40));
            assert!(reply.pending.len() <= MAX_BLOCK_BYTES);
        }
        lines.extend(reply.finish(40));
        wrap(&lines, 40)
            .iter()
            .map(|row| row.to_string().trim_end().to_owned() + "\n")
            .collect()
    }

    #[test]
    fn a_reply_looks_the_same_however_it_is_cut() {
        let source = concat!(
            "# Plan\nSee [this](http://x) &#27;[2J and `Vec<T>`.\n\n",
            "1. one\n1. two\n   - inner\n1. three\n\n",
            "```rust\nfn a() {}\n\n// b\n```\n> said\n\n",
            "| k | 日本 |\n|---|---|\n| long | 1 |\n\nEnd",
        );
        let expected = concat!(
            "\n  Plan\n\n  See this (http://x) \\u{1b}[2J and\n  Vec<T>.\n\n",
            "  1. one\n  2. two\n     • inner\n  3. three\n\n",
            "    fn a() {}\n\n    // b\n\n  ▎ said\n\n",
            "  k     日本\n  ────  ────\n  long  1\n\n  End\n",
        );
        for step in [1, 2, 7, 1000] {
            assert_eq!(streamed(source, step), expected);
            assert_eq!(streamed(&source.replace('\n', "\r\n"), step), expected);
        }
    }

    #[test]
    fn endless_and_deep_blocks_are_shown_whole() {
        for source in [
            "x".repeat(30_000),
            format!("```\n{}", "x".repeat(30_000)),
            ">".repeat(5000) + &"x".repeat(30_000),
        ] {
            assert_eq!(streamed(&source, 999).matches('x').count(), 30_000);
        }
    }
}
