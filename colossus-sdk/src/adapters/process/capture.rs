//! Keeps a command's output in bounded memory, and redacts it.

use std::collections::VecDeque;
use std::sync::Arc;

use colossus_core::domain::clip;
use colossus_core::gateway::{Redactor, TextFilter};

use super::job::Observer;
use super::unread::Unread;

/// How much is kept before the tail, so that a secret across the cut is still recognised.
const MARGIN_BYTES: usize = 32 * 1024;
/// How much is shown while the command runs. Events queue for a slow reader, so this is bounded.
const MAX_LIVE_BYTES: u64 = 1 << 20;

/// One output stream of a command. Past its limit, only the head and the tail are kept.
pub(super) struct Capture {
    /// The limit of the head, and of the tail.
    half_limit: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total_bytes: u64,
    /// The bytes of a character that is not whole yet, and so has not been shown.
    partial_character: Vec<u8>,
    live_filter: TextFilter,
    /// Where the output of a background command waits to be read.
    unread: Option<Arc<Unread>>,
}

impl Capture {
    pub fn new(limit: usize, unread: Option<Arc<Unread>>) -> Self {
        Self {
            unread,
            half_limit: limit / 2,
            head: Vec::new(),
            tail: VecDeque::new(),
            total_bytes: 0,
            partial_character: Vec::new(),
            live_filter: TextFilter::default(),
        }
    }

    /// Adds bytes that the command wrote, and shows them to `live_observer` as progress.
    pub fn push(&mut self, bytes: &[u8], live_observer: Option<&Observer>) {
        if let Some(observer) = live_observer
            && (self.unread.is_some()
                || (observer.call.is_some() && self.total_bytes < MAX_LIVE_BYTES))
        {
            self.show(bytes, observer);
        }
        self.total_bytes += bytes.len() as u64;

        let room_in_head = self.half_limit - self.head.len();
        let (for_head, for_tail) = bytes.split_at(room_in_head.min(bytes.len()));
        self.head.extend(for_head);
        self.tail.extend(for_tail);
        let excess = self
            .tail
            .len()
            .saturating_sub(self.half_limit + MARGIN_BYTES);
        self.tail.drain(..excess);
    }

    /// Returns the redacted text, which states any cut.
    pub fn finish(mut self, observer: &Observer) -> String {
        let held_back = std::mem::take(&mut self.live_filter).finish(&observer.redactor);
        self.pass_on(&held_back, observer);
        let cut_bytes = self.total_bytes.saturating_sub(2 * self.half_limit as u64);
        if cut_bytes > 0 {
            let reason = "the command's output is over sandbox.maxOutputBytes; \
                          have it write to a file";
            report_incomplete(observer, reason);
        }
        let has_every_byte = self.total_bytes == (self.head.len() + self.tail.len()) as u64;
        if has_every_byte {
            self.redact_whole(observer, cut_bytes)
        } else {
            self.redact_ends(&observer.redactor, cut_bytes)
        }
    }

    fn show(&mut self, bytes: &[u8], observer: &Observer) {
        let pending = &mut self.partial_character;
        pending.extend(bytes);
        let last_chunk = pending.utf8_chunks().last();
        let unfinished = last_chunk.map_or(0, |chunk| chunk.invalid().len());
        let whole: Vec<u8> = pending.drain(..pending.len() - unfinished).collect();
        let text = String::from_utf8_lossy(&whole);
        let redacted = self.live_filter.push(&observer.redactor, &text);
        self.pass_on(&redacted, observer);
    }

    fn pass_on(&self, text: &str, observer: &Observer) {
        if let Some(unread) = &self.unread {
            unread.push(text);
        }
        if let Some(call) = &observer.call {
            call.progress(text);
        }
    }

    /// Redacts output of which no byte was dropped. It can be over the limit by up to the margin.
    fn redact_whole(mut self, observer: &Observer, cut_bytes: u64) -> String {
        self.head.extend(self.tail);
        let text = String::from_utf8_lossy(&self.head);
        if text.as_bytes() != self.head {
            let reason = "the command's output is not UTF-8; have it write to a file";
            report_incomplete(observer, reason);
        }
        if cut_bytes > 0 {
            return clip(&observer.redactor.redact(&text), 2 * self.half_limit).into_owned();
        }
        match &observer.call {
            Some(call) => call.redact_for_model(&text).into_owned(),
            None => observer.redactor.redact(&text).into_owned(),
        }
    }

    /// Redacts the two ends of output whose middle was dropped.
    fn redact_ends(mut self, redactor: &Redactor, cut_bytes: u64) -> String {
        // The filter holds back, and so drops, an end of the head that could begin a secret.
        let head = TextFilter::default().push(redactor, &String::from_utf8_lossy(&self.head));
        let head = head.trim_end_matches(char::REPLACEMENT_CHARACTER);

        let tail = String::from_utf8_lossy(self.tail.make_contiguous()).into_owned();
        let tail = redactor.redact_owned(tail);
        let after_margin = tail.ceil_char_boundary(tail.len().saturating_sub(self.half_limit));
        format!(
            "{head}[... {cut_bytes} bytes cut ...]{}",
            &tail[after_margin..]
        )
    }
}

/// Marks both streams as unfit for a workflow to compute with. It can still use the exit code.
fn report_incomplete(observer: &Observer, reason: &str) {
    if let Some(call) = &observer.call {
        call.report_incomplete(Some("stdout"), reason);
        call.report_incomplete(Some("stderr"), reason);
    }
}
