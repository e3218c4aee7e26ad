//! The messages of a session, in the form in which a model is sent them.
//!
//! An observation is a tool's result as the model sees it, cut to the budgets. A batch is the
//! results of one reply's calls.

use std::collections::HashSet;

use super::meter::{Meter, weight};
use super::observation::{OBSERVATION_BYTES, budget_bytes, keep_media, observe, stub};
use super::summary::summary_message;
use crate::contracts::{Attachment, Compaction, Event, Message, ToolResult};
use crate::gateway::Redactor;
use crate::ports::EncodedHistory;

/// The messages of a session as they are sent. Replaying a stream gives the same bytes again.
#[derive(Default)]
pub(crate) struct Window {
    /// If there is a summary, it is the first.
    pub messages: Vec<Message>,
    /// One for each message.
    pub(super) marks: Vec<Mark>,
    /// The weight of all the messages.
    pub weight: u64,
    pub meter: Meter,
    pub encoded: EncodedHistory,
    /// The snapshot in force.
    pub snapshot: Option<Compaction>,
    /// The latest run's prompt, once only the summary holds it.
    pub(super) pinned: Option<Message>,
    /// The version of the latest run's prompt.
    pub task: Option<u64>,
    /// The ids of all calls. Some providers refuse a history in which one appears twice.
    pub call_ids: HashSet<String>,
    /// The observations from this index on count against the budget.
    counted_from: usize,
    counted_bytes: usize,
    /// The newest batch. It holds each result that differs from its observation, in case that must
    /// be cut further.
    pub(super) batch: Vec<Option<ToolResult>>,
}

/// Where a message comes from, and how large it is.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    /// The version at which the message begins.
    pub version: u64,
    pub weight: u64,
}

impl Window {
    /// Adds the message that begins at `version`, unless the snapshot stands for it.
    pub fn push(&mut self, version: u64, mut message: Message) {
        let keep_from = self
            .snapshot
            .as_ref()
            .map_or(0, |snapshot| snapshot.keep_from);
        if version < keep_from {
            return;
        }
        match &mut message {
            Message::User { .. } => self.begin_prompt(),
            Message::Assistant {
                content,
                tool_calls,
                ..
            } => {
                self.join_to_last_reply(content);
                self.batch.clear();
                // A restored history can bring back an id that was used again after it had been
                // compacted away.
                for call in tool_calls {
                    if !self.call_ids.insert(call.id.clone()) {
                        call.id = format!("{}_{version}", call.id);
                    }
                }
            }
            Message::Tool(result) => self.add_to_batch(result),
        }
        let weight = weight(&message);
        self.marks.push(Mark { version, weight });
        self.weight += weight;
        self.messages.push(message);
    }

    /// Starts the budget for observations afresh.
    fn begin_prompt(&mut self) {
        // A format may send a prompt as one message with the prompt, or with the media of the
        // results, that come just before it.
        if let Some(Message::User { .. } | Message::Tool(_)) = self.messages.last() {
            self.encoded.forget_from(self.messages.len() - 1);
        }
        self.counted_from = self.messages.len();
        self.counted_bytes = 0;
        self.batch.clear();
    }

    /// Moves the last message into a new reply's text, if it is a reply too. Replies follow each
    /// other only where the calls between them were left out, and not every provider takes that.
    fn join_to_last_reply(&mut self, text: &mut String) {
        let is_reply = |message: &mut Message| matches!(message, Message::Assistant { .. });
        if let Some(earlier) = self.messages.pop_if(is_reply) {
            *text = format!("{}\n\n{text}", earlier.content());
            self.weight -= self.marks.pop().map_or(0, |mark| mark.weight);
            self.encoded.forget_from(self.messages.len());
        }
    }

    /// Turns a result into its observation, and counts that against the budget.
    fn add_to_batch(&mut self, result: &mut ToolResult) {
        // The call may have been given another id.
        let reply_index = self.messages.len().checked_sub(self.batch.len() + 1);
        if let Some(Message::Assistant { tool_calls, .. }) =
            reply_index.map(|at| &self.messages[at])
            && let Some(call) = tool_calls.get(self.batch.len())
        {
            result.call_id.clone_from(&call.id);
        }
        // Attached texts become content, so that they are cut like any other.
        for text in result.attachments.extract_if(.., |file| file.is_text()) {
            result.content += &text.tagged(text.data());
        }

        let whole = observe(result, OBSERVATION_BYTES).map(|observation| {
            let content = std::mem::replace(&mut result.content, observation);
            ToolResult {
                content,
                ..result.clone()
            }
        });
        self.batch.push(whole);
        self.counted_bytes += budget_bytes(result);
    }

    /// Replaces the messages that a snapshot stands for with its summary. `task` is the prompt that
    /// it keeps whole, if the window does not hold that.
    pub fn compact(&mut self, snapshot: Compaction, task: Option<Message>) {
        let dropped = self
            .marks
            .partition_point(|mark| mark.version < snapshot.keep_from);
        self.pinned = match task {
            None if snapshot.task == self.task => self.task_message().cloned(),
            given => given,
        };
        self.task = snapshot.task.or(self.task);

        let has_summary = snapshot.replaced_messages > 0;
        let summary = has_summary.then(|| summary_message(&snapshot, self.pinned.as_ref()));
        let summary_mark = summary.as_ref().map(|summary| Mark {
            version: 0,
            weight: weight(summary),
        });
        self.counted_from = self.counted_from.saturating_sub(dropped) + usize::from(has_summary);
        self.batch.truncate(self.messages.len() - dropped);
        self.marks.splice(..dropped, summary_mark);
        self.messages.splice(..dropped, summary);

        self.call_ids.clear();
        for message in &self.messages {
            if let Message::Assistant { tool_calls, .. } = message {
                self.call_ids
                    .extend(tool_calls.iter().map(|call| call.id.clone()));
            }
        }
        self.snapshot = Some(snapshot);
        self.encoded = EncodedHistory::default();
        self.recount();
    }

    /// Returns the latest run's prompt.
    pub(super) fn task_message(&self) -> Option<&Message> {
        let task = self.task?;
        let pinned_version = self.snapshot.as_ref().and_then(|snapshot| snapshot.task);
        if pinned_version == Some(task) && self.pinned.is_some() {
            return self.pinned.as_ref();
        }
        let index = self.marks.iter().position(|mark| mark.version == task)?;
        Some(&self.messages[index])
    }

    /// Returns the index of the first message that is no summary.
    pub(super) fn first(&self) -> usize {
        match &self.snapshot {
            Some(snapshot) if snapshot.replaced_messages > 0 => 1,
            _ => 0,
        }
    }

    /// Returns the event that brings the observations back within budget, if they are over it.
    ///
    /// It frees half the budget at once, because every change to an old message costs the
    /// provider's prompt cache.
    pub fn needed_shrink(&self, budget: usize) -> Option<Event> {
        if self.counted_bytes <= budget {
            return None;
        }
        let mut bytes = self.counted_bytes;
        let mut before = 0;
        for index in self.counted_from..self.messages.len() - self.batch.len() {
            if bytes <= budget / 2 {
                break;
            }
            bytes -= self.observed_bytes(index);
            before = self.marks[index].version + 1;
        }
        let share = (bytes > budget).then(|| budget / self.batch.len());
        Some(Event::ObservationsShrunk { before, share })
    }

    /// Makes stubs of the counted observations before a version, and cuts each of the newest batch
    /// to `share` bytes.
    pub fn shrink(&mut self, before: u64, share: Option<usize>) {
        let is_old = |mark: &Mark| mark.version < before;
        while self.marks.get(self.counted_from).is_some_and(is_old) {
            self.shorten(self.counted_from, 0, |observed| Some(stub(observed)));
            self.counted_from += 1;
        }
        if let Some(share) = share {
            let mut batch = std::mem::take(&mut self.batch);
            let first_index = self.messages.len() - batch.len();
            for (index, whole) in (first_index..).zip(&mut batch) {
                self.shorten(index, share, |observed| {
                    observe(whole.get_or_insert_with(|| observed.clone()), share)
                });
            }
            self.batch = batch;
        }
        self.recount();
    }

    /// Removes what providers attached to the replies.
    pub fn drop_reasoning(&mut self) {
        self.edit_all(|message| {
            if let Message::Assistant { opaque, .. } = message {
                *opaque = None;
            }
        });
    }

    /// Replaces every image and PDF with a note.
    pub fn drop_images(&mut self) {
        self.edit_all(|message| {
            if let Some((content, attachments)) = text_and_attachments(message) {
                keep_media(content, attachments, 0);
            }
        });
    }

    /// Removes secrets that were not known as such when the messages were stored.
    pub fn redact(&mut self, redactor: &Redactor) {
        let redact = |text: &mut String| *text = redactor.redact_owned(std::mem::take(text));
        for whole in self.batch.iter_mut().flatten() {
            redact(&mut whole.content);
        }
        if let Some(snapshot) = &mut self.snapshot {
            redact(&mut snapshot.summary);
        }
        self.edit_all(|message| {
            if let Message::Assistant {
                content,
                tool_calls,
                ..
            } = message
            {
                redact(content);
                for call in tool_calls {
                    redact(&mut call.arguments);
                }
            } else if let Some((content, attachments)) = text_and_attachments(message) {
                redact(content);
                for file in attachments {
                    *file = file.clone().rewritten(|text| redactor.redact_owned(text));
                }
            }
        });
    }

    fn edit_all(&mut self, edit: impl Fn(&mut Message)) {
        if let Some(pinned) = &mut self.pinned {
            edit(pinned);
        }
        for (message, mark) in self.messages.iter_mut().zip(&mut self.marks) {
            edit(message);
            mark.weight = weight(message);
        }
        self.encoded = EncodedHistory::default();
        self.recount();
    }

    /// Gives the observation at `index` the text that `cut` returns, if that is shorter, and leaves
    /// it only the images and PDFs that fit in `media_bytes` of the budget.
    fn shorten(
        &mut self,
        index: usize,
        media_bytes: usize,
        cut: impl FnOnce(&ToolResult) -> Option<String>,
    ) {
        let Message::Tool(observed) = &mut self.messages[index] else {
            return;
        };
        let bytes_before = budget_bytes(observed);
        if let Some(content) = cut(observed)
            && content.len() < observed.content.len()
        {
            observed.content = content;
        }
        keep_media(
            &mut observed.content,
            &mut observed.attachments,
            media_bytes,
        );
        if budget_bytes(observed) != bytes_before {
            self.marks[index].weight = weight(&self.messages[index]);
            self.encoded.forget_from(index);
        }
    }

    /// Returns how much the message at `index` counts against the budget for observations.
    fn observed_bytes(&self, index: usize) -> usize {
        match &self.messages[index] {
            Message::Tool(result) => budget_bytes(result),
            _ => 0,
        }
    }

    fn recount(&mut self) {
        let counted = self.counted_from..self.messages.len();
        self.counted_bytes = counted.map(|index| self.observed_bytes(index)).sum();
        self.weight = self.marks.iter().map(|mark| mark.weight).sum();
    }
}

/// Returns the parts of a prompt or a result for editing, or `None` for a reply.
fn text_and_attachments(message: &mut Message) -> Option<(&mut String, &mut Vec<Attachment>)> {
    match message {
        Message::User {
            content,
            attachments,
            ..
        } => Some((content, attachments)),
        Message::Tool(result) => Some((&mut result.content, &mut result.attachments)),
        Message::Assistant { .. } => None,
    }
}
