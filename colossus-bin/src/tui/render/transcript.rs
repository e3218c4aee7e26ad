//! Turns what happens in a conversation into rows. It keeps only what is still going on, so a
//! frame costs the same however long the conversation is.

use colossus_sdk::{JobInfo, JobStatus, Message, RunEvent, RunId, ToolResult};
use ratatui::style::Stylize;
use ratatui::text::Span;

use super::cards::ToolCard;
use super::reply::Reply;
use super::text::{Paragraph, Row, count_of, wrap};
use crate::commands::common::follow::describe_citation;
use crate::output::shorten;

/// More children than this are only counted.
const MAX_CHILDREN: usize = 6;

/// The rows that wait to be printed, and the reply, tool calls and children still in progress.
#[derive(Default)]
pub struct Transcript {
    pub width: usize,
    finished: Vec<Row>,
    reply: Reply,
    cards: Vec<ToolCard>,
    children: Vec<JobInfo>,
}

/// The tool call that a question is about.
pub struct AskingCall {
    pub run_id: RunId,
    pub call_id: String,
}

impl Transcript {
    /// Returns the rows that have become final since the last call.
    pub fn take_finished(&mut self) -> Vec<Row> {
        std::mem::take(&mut self.finished)
    }

    /// Draws what is in progress. An open question has just shown its call, which gets no card.
    pub fn live_rows(&self, is_question_open: bool) -> Vec<Row> {
        let width = self.width;
        let mut activity = Vec::new();
        for card in &self.cards {
            if !(is_question_open && card.was_previewed) {
                activity.extend(card.running_rows(width));
            }
        }
        for job in self.children.iter().take(MAX_CHILDREN) {
            activity.push(child_heading("○ ".dim(), job).clipped(width));
        }
        let hidden = self.children.len().saturating_sub(MAX_CHILDREN);
        if hidden > 0 {
            let more = format!("and {hidden} more").dim();
            activity.push(Paragraph::new("  ".into(), [more]).clipped(width));
        }

        let mut rows = wrap(&self.reply.pending_lines(width), width);
        if !activity.is_empty() {
            rows.push(Row::default());
            rows.extend(activity);
        }
        rows
    }

    pub fn show_event(&mut self, event: RunEvent) {
        match event {
            RunEvent::Text(text) => {
                let lines = self.reply.push(&text, self.width);
                self.append(lines);
            }
            RunEvent::Usage(_) => self.end_reply(),
            RunEvent::ToolCall(call) => {
                self.end_reply();
                self.cards.push(ToolCard::new(call));
            }
            RunEvent::ToolProgress { call_id, text, .. } => {
                for card in self.cards.iter_mut().filter(|card| card.call_id == call_id) {
                    card.add_progress(&text);
                }
            }
            RunEvent::ToolResult(result) => self.finish_call(&result),
            RunEvent::Child(job) if job.status.has_ended() => self.finish_child(&job),
            RunEvent::Child(job) => self.update_child(*job),
            RunEvent::Steered(text) => self.show_prompt(&text),
            RunEvent::HostedCall(call) => {
                self.show_notice(format!("The provider ran {}.", call.name).dim())
            }
            RunEvent::Citation(citation) => self.show_notice(describe_citation(&citation).dim()),
            RunEvent::Notice(notice) => self.show_notice(notice.yellow()),
            RunEvent::Retry {
                error,
                model,
                delay,
                ..
            } => {
                let seconds = delay.as_secs_f64();
                let text = format!("{}; trying {model} in {seconds:.1} s", error.message());
                self.show_notice(text.yellow());
            }
            RunEvent::Compacted(snapshot) => {
                let replaced = count_of(snapshot.replaced_messages as usize, "earlier message");
                self.show_notice(format!("Compacted: a summary now stands for {replaced}.").dim());
            }
            RunEvent::Finished(_) => self.end_work(),
            _ => {}
        }
    }

    /// Shows a stored message as it looked when it was new.
    pub fn show_stored(&mut self, message: Message) {
        match message {
            Message::User {
                content,
                from_runtime: true,
                ..
            } => self.show_notice(shorten(&content, 300).dim()),
            Message::User { content, .. } => self.show_prompt(&content),
            Message::Assistant {
                content,
                tool_calls,
                ..
            } => {
                self.show_markdown(content);
                self.cards = tool_calls.into_iter().map(ToolCard::new).collect();
            }
            Message::Tool(result) => self.finish_call(&result),
            _ => {}
        }
    }

    pub fn show_markdown(&mut self, text: String) {
        self.show_event(RunEvent::Text(text));
        self.end_reply();
    }

    pub fn show_prompt(&mut self, text: &str) {
        self.show_lines([Paragraph::new("› ".cyan().bold(), [text.to_owned().bold()])]);
    }

    pub fn show_notice(&mut self, text: Span<'static>) {
        self.show_lines([Paragraph::notice(text)]);
    }

    /// Adds lines after a blank one. They go above the part of a reply that is not final yet.
    pub fn show_lines(&mut self, lines: impl IntoIterator<Item = Paragraph>) {
        self.reply.interrupt();
        self.append([Paragraph::blank()]);
        self.append(lines);
    }

    /// Adds lines directly under the last one.
    pub fn append(&mut self, lines: impl IntoIterator<Item = Paragraph>) {
        for line in lines {
            self.finished.extend(line.rows(self.width));
        }
    }

    /// Shows what a question is about, under the name of the child agent that asks it, if one does.
    pub fn show_question(&mut self, lines: Vec<Paragraph>, call: Option<AskingCall>) {
        let mut heading = None;
        if let Some(AskingCall { run_id, call_id }) = call {
            let child = self.children.iter().find(|job| job.run_id == Some(run_id));
            if let Some(job) = child {
                heading = Some(child_heading("○ ".dim(), job));
            } else {
                for card in self.cards.iter_mut().filter(|card| card.call_id == call_id) {
                    card.was_previewed = true;
                }
            }
        }
        if !lines.is_empty() {
            self.show_lines(heading.into_iter().chain(lines));
        }
    }

    /// Makes the reply final, and forgets the calls and children that were in progress.
    pub fn end_work(&mut self) {
        self.end_reply();
        self.cards.clear();
        self.children.clear();
    }

    fn end_reply(&mut self) {
        let lines = self.reply.finish(self.width);
        self.append(lines);
    }

    fn finish_call(&mut self, result: &ToolResult) {
        let is_its_card = |card: &ToolCard| card.call_id == result.call_id;
        if let Some(index) = self.cards.iter().position(is_its_card) {
            let card = self.cards.remove(index);
            self.finished.push(Row::default());
            self.finished.extend(card.finished_rows(result, self.width));
        }
    }

    fn update_child(&mut self, job: JobInfo) {
        match self.children.iter_mut().find(|known| known.id == job.id) {
            Some(known) => *known = job,
            None => self.children.push(job),
        }
    }

    fn finish_child(&mut self, job: &JobInfo) {
        self.children.retain(|known| known.id != job.id);
        let mark = if job.status == JobStatus::Completed {
            "● ".green()
        } else {
            "✗ ".red()
        };
        let outcome = match &job.error {
            Some(error) => error.message(),
            None => &job.output,
        };
        self.finished.extend([
            Row::default(),
            child_heading(mark, job).clipped(self.width),
            Paragraph::outcome(shorten(outcome, 200).dim()).clipped(self.width),
        ]);
    }
}

fn child_heading(mark: Span<'static>, job: &JobInfo) -> Paragraph {
    let name = job.agent.clone().unwrap_or("agent".into());
    let status = format!(" {} ", job.status).dim();
    Paragraph::new(mark, [name.bold(), status, shorten(&job.task, 200).into()])
}
