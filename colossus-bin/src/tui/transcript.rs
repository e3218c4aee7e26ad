//! Turns what happens into rows. It keeps only what is still going on, so a frame's cost is the same at any length.

use colossus_sdk::{JobInfo, JobStatus, Message, RunEvent, RunId};
use ratatui::style::Stylize;
use ratatui::text::Span;

use super::cards::Card;
use super::reply::Reply;
use super::text::{Para, Row, counted, wrapped};
use crate::output::brief;

/// More children than this are only counted.
const MAX_CHILDREN: usize = 6;

#[derive(Default)]
pub struct Transcript {
    pub width: usize,
    finished: Vec<Row>,
    reply: Reply,
    cards: Vec<Card>,
    children: Vec<JobInfo>,
}

impl Transcript {
    /// The rows that have become final since the last call.
    pub fn take_finished(&mut self) -> Vec<Row> {
        std::mem::take(&mut self.finished)
    }

    /// While a question is open, the call that it has just shown needs no card.
    pub fn live(&self, is_asking: bool) -> Vec<Row> {
        let mut rows = wrapped(&self.reply.live(self.width), self.width);
        let cards: Vec<_> = self.cards.iter().filter(|card| !(is_asking && card.was_previewed)).collect();
        rows.extend((!cards.is_empty() || !self.children.is_empty()).then(Row::default));
        rows.extend(cards.iter().flat_map(|card| card.live(self.width)));
        rows.extend(self.children.iter().take(MAX_CHILDREN).map(|job| child("○ ".dim(), job).clipped(self.width)));
        let more = self.children.len().saturating_sub(MAX_CHILDREN);
        rows.extend((more > 0).then(|| Para::new("  ".into(), [format!("and {more} more").dim()]).clipped(self.width)));
        rows
    }

    pub fn show(&mut self, event: RunEvent) {
        match event {
            RunEvent::Text(text) => self.finished.extend(wrapped(&self.reply.push(&text, self.width), self.width)),
            RunEvent::Usage(_) => self.end_reply(),
            RunEvent::ToolCall(call) => {
                self.end_reply();
                self.cards.push(Card::new(call));
            }
            RunEvent::ToolProgress { call_id, text, .. } => {
                self.cards.iter_mut().filter(|card| card.call_id == call_id).for_each(|card| card.progress(&text))
            }
            RunEvent::ToolResult(result) => {
                if let Some(at) = self.cards.iter().position(|card| card.call_id == result.call_id) {
                    let rows = self.cards.remove(at).finished(&result, self.width);
                    self.finished.extend([Row::default()].into_iter().chain(rows));
                }
            }
            RunEvent::Child(job) => self.child(*job),
            RunEvent::Steered(text) => self.prompt(&text),
            RunEvent::Notice(notice) => self.say([remark(notice.yellow())]),
            RunEvent::Retry { error, model, delay, .. } => {
                let text = format!("{}; trying {model} in {:.1} s", error.message(), delay.as_secs_f64());
                self.say([remark(text.yellow())])
            }
            RunEvent::Compacted(snapshot) => {
                let count = counted(snapshot.replaced_messages as usize, "earlier message");
                self.say([remark(format!("Compacted: a summary now stands for {count}.").dim())])
            }
            RunEvent::Finished(_) => self.end_work(),
            _ => {}
        }
    }

    /// Shows a stored message as it looked when it was new.
    pub fn recall(&mut self, message: Message) {
        match message {
            Message::User { content, .. } => self.prompt(&content),
            Message::Assistant { content, tool_calls, .. } => {
                self.markdown(content);
                self.cards = tool_calls.into_iter().map(Card::new).collect();
            }
            Message::Tool(result) => self.show(RunEvent::ToolResult(result)),
            _ => {}
        }
    }

    pub fn markdown(&mut self, text: String) {
        self.show(RunEvent::Text(text));
        self.end_reply();
    }

    pub fn prompt(&mut self, text: &str) {
        self.say([Para::new("› ".cyan().bold(), [text.to_owned().bold()])]);
    }

    /// Adds lines after a gap, and above what is unsettled of a reply.
    pub fn say(&mut self, lines: impl IntoIterator<Item = Para>) {
        self.reply.interrupt();
        self.append([Para::blank()].into_iter().chain(lines));
    }

    pub fn append(&mut self, lines: impl IntoIterator<Item = Para>) {
        self.finished.extend(lines.into_iter().flat_map(|line| line.rows(self.width)));
    }

    /// Shows what a question is about, and says so if a child agent asks it.
    pub fn ask(&mut self, lines: Vec<Para>, asker: Option<(RunId, String)>) {
        let (run, call_id) = asker.unzip();
        let job = self.children.iter().find(|job| job.run_id.is_some() && job.run_id == run);
        let job = job.map(|job| child("○ ".dim(), job));
        for card in self.cards.iter_mut().filter(|card| job.is_none() && Some(&card.call_id) == call_id.as_ref()) {
            card.was_previewed = true;
        }
        if !lines.is_empty() {
            self.say(job.into_iter().chain(lines));
        }
    }

    pub fn end_work(&mut self) {
        self.end_reply();
        self.cards.clear();
        self.children.clear();
    }

    fn end_reply(&mut self) {
        self.finished.extend(wrapped(&self.reply.finish(self.width), self.width));
    }

    fn child(&mut self, job: JobInfo) {
        let known = self.children.iter().position(|known| known.id == job.id);
        if !job.status.has_ended() {
            return match known {
                Some(at) => self.children[at] = job,
                None => self.children.push(job),
            };
        }
        self.children.retain(|known| known.id != job.id);
        let mark = if job.status == JobStatus::Completed { "● ".green() } else { "✗ ".red() };
        let outcome = brief(job.error.as_ref().map_or(&job.output, |error| error.message()), 200);
        let lines = [child(mark, &job), Para::new("  └ ".dim(), [outcome.dim()])];
        self.finished.extend([Row::default()].into_iter().chain(lines.map(|line| line.clipped(self.width))));
    }
}

fn child(mark: Span<'static>, job: &JobInfo) -> Para {
    let name = job.agent.clone().unwrap_or("agent".into());
    Para::new(mark, [name.bold(), format!(" {} ", job.status).dim(), brief(&job.task, 200).into()])
}

/// The interface's own words, which a model's reply cannot begin like.
pub fn remark(text: Span<'static>) -> Para {
    Para::new(Span::styled("■ ", text.style), [text])
}
