//! A tool call in a few lines.

use colossus_sdk::{CommandOutput, ToolCall, ToolResult, ToolStatus};
use ratatui::style::Stylize;
use ratatui::text::Span;
use serde::Deserialize;

use super::highlight::diff_line;
use super::menu::Choice;
use super::text::{Para, Row, counted};
use crate::output::brief;

const OUTPUT_LINES: usize = 5;
const DIFF_LINES: usize = 40;
const MAX_LINE_CHARS: usize = 400;
const MAX_PROGRESS_BYTES: usize = 4 << 10;
/// Comparing takes quadratic time at worst.
const MAX_COMPARED_BYTES: usize = 64 << 10;

pub struct Card {
    pub call_id: String,
    /// An approval has shown what it does.
    pub was_previewed: bool,
    name: String,
    subject: String,
    diff: Option<String>,
    progress: String,
}

/// What the built-in tools are given.
#[derive(Default, Deserialize)]
struct Arguments {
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

impl Card {
    pub fn new(call: ToolCall) -> Self {
        let given: Arguments = serde_json::from_str(&call.arguments).unwrap_or_default();
        let diff = match &*call.name {
            "patch.apply" => given.patch,
            "filesystem.write" => given.content.map(|content| marked('+', &content)),
            "filesystem.replace" => given.old.zip(given.new).map(|(old, new)| compare(&old, &new)),
            _ => None,
        };
        let argv = given.argv.map(|words| words.join(" "));
        let subjects =
            [given.command, argv, given.pattern, given.path, given.url, given.query, given.task, given.question];
        let whole = (diff.is_none() && call.arguments != "{}").then_some(call.arguments);
        let subject = brief(&subjects.into_iter().chain([whole]).flatten().next().unwrap_or_default(), MAX_LINE_CHARS);
        Self {
            call_id: call.id,
            was_previewed: false,
            name: brief(&call.name, 64),
            subject,
            diff,
            progress: String::new(),
        }
    }

    pub fn progress(&mut self, text: &str) {
        self.progress += text;
        self.progress.drain(..self.progress.ceil_char_boundary(self.progress.len().saturating_sub(MAX_PROGRESS_BYTES)));
    }

    pub fn live(&self, width: usize) -> Vec<Row> {
        let lines: Vec<_> = self.progress.lines().collect();
        let tail = lines[lines.len().saturating_sub(OUTPUT_LINES)..].iter().map(|line| Para::quoted(short(line).dim()));
        [self.head("○ ".dim())].into_iter().chain(tail).map(|line| line.clipped(width)).collect()
    }

    pub fn finished(&self, result: &ToolResult, width: usize) -> Vec<Row> {
        let command = self.command(result);
        let is_done = result.status == ToolStatus::Completed;
        let is_good = is_done && command.as_ref().is_none_or(|output| output.exit_code == Some(0));
        let (lines, summary): (Vec<_>, Span) = match (&command, &self.diff) {
            (Some(output), _) => (printed(output), ending(output).red()),
            _ if !is_done => {
                (Vec::new(), format!("{}: {}", result.status, brief(&result.content, MAX_LINE_CHARS)).red())
            }
            (_, Some(diff)) if !self.was_previewed => {
                let more = diff.lines().count().saturating_sub(DIFF_LINES);
                let lines = diff.lines().take(DIFF_LINES).map(|line| diff_line(&short(line)));
                (
                    lines.chain((more > 0).then(|| format!("… {} more", counted(more, "line")).dim())).collect(),
                    "".into(),
                )
            }
            _ => match result.content.lines().count() {
                0 | 1 => (Vec::new(), brief(&result.content, width.saturating_sub(6)).dim()),
                count => (Vec::new(), counted(count, "line").dim()),
            },
        };
        let head = self.head(if is_good { "● ".green() } else { "✗ ".red() });
        let mut rows: Vec<_> =
            [head].into_iter().chain(lines.into_iter().map(Para::quoted)).map(|line| line.clipped(width)).collect();
        if !summary.content.is_empty() {
            rows.extend(Para::new("  └ ".dim(), [summary]).rows(width));
        }
        rows
    }

    pub fn choice(&self) -> Choice {
        Choice::new(&self.name, &self.subject)
    }

    /// With nothing folded or clipped.
    pub fn whole(&self, result: &ToolResult) -> Vec<Para> {
        let text = match self.command(result) {
            Some(output) => [&output.stdout, &output.stderr, &ending(&output)].map(|part| part.trim_end()).join("\n"),
            None => result.content.clone(),
        };
        let lines = text.trim_matches('\n').lines().map(|line| Para::quoted(line.to_owned().into()));
        [self.head("● ".dim())].into_iter().chain(lines).collect()
    }

    fn command(&self, result: &ToolResult) -> Option<CommandOutput> {
        (self.name == "shell.run").then(|| serde_json::from_str(&result.content).ok())?
    }

    fn head(&self, mark: Span<'static>) -> Para {
        Para::new(mark, [self.name.clone().bold(), " ".into(), self.subject.clone().into()])
    }
}

fn printed(output: &CommandOutput) -> Vec<Span<'static>> {
    let lines = || output.stdout.lines().chain(output.stderr.lines()).filter(|line| !line.trim().is_empty());
    let earlier = lines().count().saturating_sub(OUTPUT_LINES);
    let skipped = (earlier > 0).then(|| format!("… {} before", counted(earlier, "line")));
    skipped.into_iter().chain(lines().skip(earlier).map(short)).map(Stylize::dim).collect()
}

fn ending(output: &CommandOutput) -> String {
    let status = match output.exit_code {
        Some(0) => None,
        Some(code) => Some(format!("exit {code}")),
        None => Some("stopped".into()),
    };
    status.into_iter().chain(output.notes.iter().cloned()).collect::<Vec<_>>().join("; ")
}

fn short(line: &str) -> String {
    line.chars().take(MAX_LINE_CHARS).collect()
}

fn marked(mark: char, text: &str) -> String {
    text.lines().map(|line| format!("{mark}{line}\n")).collect()
}

fn compare(old: &str, new: &str) -> String {
    if old.len() + new.len() > MAX_COMPARED_BYTES {
        return marked('-', old) + &marked('+', new);
    }
    let line = |line: &diffy::Line<'_, str>| match line {
        diffy::Line::Context(text) => marked(' ', text),
        diffy::Line::Delete(text) => marked('-', text),
        diffy::Line::Insert(text) => marked('+', text),
    };
    diffy::create_patch(old, new).hunks().iter().flat_map(|hunk| hunk.lines()).map(line).collect()
}
