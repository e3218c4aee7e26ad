//! Shows a tool call in a few lines, while it runs and when it has ended.

use colossus_sdk::{CommandOutput, ToolCall, ToolResult, ToolStatus};
use ratatui::style::Stylize;
use ratatui::text::Span;
use serde::Deserialize;

use super::highlight::diff_line;
use super::menu::Choice;
use super::text::{Paragraph, Row, count_of};
use crate::output::shorten;

const OUTPUT_LINES: usize = 5;
const DIFF_LINES: usize = 40;
const MAX_LINE_CHARS: usize = 400;
const MAX_PROGRESS_BYTES: usize = 4 << 10;
/// Longer texts are not compared, because that takes quadratic time at worst.
const MAX_COMPARED_BYTES: usize = 64 << 10;

/// What the screen shows of one tool call.
pub struct ToolCard {
    pub call_id: String,
    /// True if an approval has already shown what the call does.
    pub was_previewed: bool,
    name: String,
    /// The argument that says most about the call, such as its path.
    subject: String,
    diff: Option<String>,
    /// The end of what the call has printed so far.
    progress: String,
}

/// The arguments of the built-in tools that a card can show.
#[derive(Default, Deserialize)]
struct KnownArguments {
    command: Option<String>,
    argv: Option<Vec<String>>,
    pattern: Option<String>,
    path: Option<String>,
    url: Option<String>,
    query: Option<String>,
    task: Option<String>,
    question: Option<String>,
    patch: Option<String>,
    content: Option<String>,
    old: Option<String>,
    new: Option<String>,
}

impl KnownArguments {
    /// Returns the change that an editing tool is asked to make.
    fn diff(&self, tool: &str) -> Option<String> {
        match tool {
            "patch.apply" => self.patch.clone(),
            "filesystem.write" => Some(mark_lines('+', self.content.as_ref()?)),
            "filesystem.replace" => Some(compare(self.old.as_ref()?, self.new.as_ref()?)),
            _ => None,
        }
    }

    fn into_subject(self) -> Option<String> {
        self.command
            .or(self.argv.map(|words| words.join(" ")))
            .or(self.pattern)
            .or(self.path)
            .or(self.url)
            .or(self.query)
            .or(self.task)
            .or(self.question)
    }
}

impl ToolCard {
    pub fn new(call: ToolCall) -> Self {
        let arguments: KnownArguments = serde_json::from_str(&call.arguments).unwrap_or_default();
        let diff = arguments.diff(&call.name);
        let subject = match arguments.into_subject() {
            Some(subject) => subject,
            None if diff.is_none() && call.arguments != "{}" => call.arguments,
            None => String::new(),
        };
        Self {
            call_id: call.id,
            was_previewed: false,
            name: shorten(&call.name, 64),
            subject: shorten(&subject, MAX_LINE_CHARS),
            diff,
            progress: String::new(),
        }
    }

    pub fn add_progress(&mut self, text: &str) {
        self.progress += text;
        let excess = self.progress.len().saturating_sub(MAX_PROGRESS_BYTES);
        let cut = self.progress.ceil_char_boundary(excess);
        self.progress.drain(..cut);
    }

    /// Draws the call while it runs, with the last lines that it printed.
    pub fn running_rows(&self, width: usize) -> Vec<Row> {
        let lines: Vec<_> = self.progress.lines().collect();
        let mut rows = vec![self.heading("○ ".dim()).clipped(width)];
        for line in &lines[lines.len().saturating_sub(OUTPUT_LINES)..] {
            rows.push(Paragraph::quoted(cut_line(line).dim()).clipped(width));
        }
        rows
    }

    /// Draws the call when it has ended, with the end of its output, its diff or a summary.
    pub fn finished_rows(&self, result: &ToolResult, width: usize) -> Vec<Row> {
        let command = self.command_output(result);
        let is_completed = result.status == ToolStatus::Completed;
        let exited_well = command.as_ref().is_none_or(|output| {
            output.exit_code == Some(0)
                || output.background_id.is_some()
                || self.name == "shell.stop"
        });
        let mark = if is_completed && exited_well {
            "● ".green()
        } else {
            "✗ ".red()
        };

        let mut lines = Vec::new();
        let summary;
        if let Some(output) = &command {
            lines = last_output_lines(output);
            let ending = describe_ending(output);
            summary = if exited_well {
                ending.dim()
            } else {
                ending.red()
            };
        } else if !is_completed {
            let reason = shorten(&result.content, MAX_LINE_CHARS);
            summary = format!("{}: {reason}", result.status).red();
        } else if let Some(diff) = &self.diff
            && !self.was_previewed
        {
            lines = first_diff_lines(diff);
            // Notes, and what a hook says, follow the summary in brackets.
            let notes: Vec<_> = result
                .content
                .lines()
                .skip_while(|line| !line.starts_with('['))
                .collect();
            summary = shorten(&notes.join(" "), MAX_LINE_CHARS).yellow();
        } else {
            summary = match result.content.lines().count() {
                0 | 1 => shorten(&result.content, width.saturating_sub(6)).dim(),
                count => count_of(count, "line").dim(),
            };
        }

        let mut rows = vec![self.heading(mark).clipped(width)];
        for line in lines {
            rows.push(Paragraph::quoted(line).clipped(width));
        }
        if !summary.content.is_empty() {
            rows.extend(Paragraph::outcome(summary).rows(width));
        }
        rows
    }

    /// Returns the entry that stands for this call in a menu.
    pub fn choice(&self) -> Choice {
        Choice::new(&self.name, &self.subject)
    }

    /// Shows the call with all of its result, with nothing folded or clipped.
    pub fn in_full(&self, result: &ToolResult) -> Vec<Paragraph> {
        let text = match self.command_output(result) {
            Some(output) => [&output.stdout, &output.stderr, &describe_ending(&output)]
                .map(|part| part.trim_end())
                .join("\n"),
            None => result.content.clone(),
        };
        let mut lines = vec![self.heading("● ".dim())];
        for line in text.trim_matches('\n').lines() {
            lines.push(Paragraph::quoted(line.to_owned().into()));
        }
        lines
    }

    fn command_output(&self, result: &ToolResult) -> Option<CommandOutput> {
        if !self.name.starts_with("shell.") {
            return None;
        }
        let (mut output, from_hooks) = CommandOutput::from_result(&result.content)?;
        if !from_hooks.is_empty() {
            output.stderr += &format!("\n{from_hooks}");
        }
        Some(output)
    }

    fn heading(&self, mark: Span<'static>) -> Paragraph {
        let name = self.name.clone().bold();
        Paragraph::new(mark, [name, " ".into(), self.subject.clone().into()])
    }
}

fn last_output_lines(output: &CommandOutput) -> Vec<Span<'static>> {
    let printed = output.stdout.lines().chain(output.stderr.lines());
    let printed = printed.filter(|line| !line.trim().is_empty());
    let skipped = printed.clone().count().saturating_sub(OUTPUT_LINES);
    let mut lines = Vec::new();
    if skipped > 0 {
        lines.push(format!("… {} before", count_of(skipped, "line")).dim());
    }
    lines.extend(printed.skip(skipped).map(|line| cut_line(line).dim()));
    lines
}

fn first_diff_lines(diff: &str) -> Vec<Span<'static>> {
    let shown = diff.lines().take(DIFF_LINES);
    let mut lines: Vec<_> = shown.map(|line| diff_line(&cut_line(line))).collect();
    let hidden = diff.lines().count().saturating_sub(DIFF_LINES);
    if hidden > 0 {
        lines.push(format!("… {} more", count_of(hidden, "line")).dim());
    }
    lines
}

/// Says how a command ended. It is empty for a plain success.
pub fn describe_ending(output: &CommandOutput) -> String {
    let mut parts = match output.exit_code {
        Some(0) => Vec::new(),
        Some(code) => vec![format!("exit {code}")],
        None if output.background_id.is_some() => vec!["running in the background".into()],
        None => vec!["stopped".into()],
    };
    parts.extend_from_slice(&output.notes);
    parts.join("; ")
}

fn cut_line(line: &str) -> String {
    line.chars().take(MAX_LINE_CHARS).collect()
}

fn mark_lines(mark: char, text: &str) -> String {
    text.lines().map(|line| format!("{mark}{line}\n")).collect()
}

/// Writes the difference between two texts as a diff without headings.
fn compare(old: &str, new: &str) -> String {
    if old.len() + new.len() > MAX_COMPARED_BYTES {
        return mark_lines('-', old) + &mark_lines('+', new);
    }
    let patch = diffy::create_patch(old, new);
    let lines = patch.hunks().iter().flat_map(|hunk| hunk.lines());
    lines
        .map(|line| match line {
            diffy::Line::Context(text) => mark_lines(' ', text),
            diffy::Line::Delete(text) => mark_lines('-', text),
            diffy::Line::Insert(text) => mark_lines('+', text),
        })
        .collect()
}
