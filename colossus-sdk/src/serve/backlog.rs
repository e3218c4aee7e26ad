//! Holds what a client has not read of a call, in bounded memory however slowly it reads.

use std::collections::VecDeque;

use colossus_core::contracts::{Error, ErrorKind, RunEvent};

use crate::call::messages::ToClient;

/// A client that is further behind loses its stream. A run goes on, and the journal has all that
/// matters of it.
const MAX_BYTES: usize = 4 << 20;
/// A client that is further behind gets no more of the tools' progress, which their results make
/// up for.
const MAX_BYTES_FOR_PROGRESS: usize = 1 << 20;
/// Stored events can wait in the journal, so no more of them is read ahead than this.
const MAX_BYTES_READ_AHEAD: usize = 64 << 10;
/// The most that one event counts for, so that a large result alone does not put a client behind.
const MAX_EVENT_BYTES: usize = MAX_BYTES / 4;
/// What a queued message takes beside its text.
const OVERHEAD_BYTES: usize = 512;

/// The messages that wait for a client.
#[derive(Default)]
pub(super) struct Backlog {
    messages: VecDeque<Queued>,
    bytes: usize,
}

struct Queued {
    message: ToClient,
    /// What it counts for.
    bytes: usize,
}

/// The client is too far behind. All that is left for it is the error which says so.
pub(super) struct TooFarBehind;

impl Backlog {
    /// Adds a message. Live text is joined to the text before it.
    pub fn push(&mut self, message: ToClient) -> Result<(), TooFarBehind> {
        if self.is_full() && !matches!(message, ToClient::Reply(_)) {
            let cause = "the client fell 4 MiB behind the run's events";
            // To make the call again would start a second run.
            let error = Error::new(ErrorKind::RateLimited, cause)
                .with_retryable(false)
                .with_remedy("a run still goes on: watch it");
            *self = Self::default();
            self.append(ToClient::Reply(Err(error)));
            return Err(TooFarBehind);
        }
        let is_dealt_with = match &message {
            ToClient::Event {
                cursor: None,
                event,
            } if self.join(event) => true,
            ToClient::Event {
                event: RunEvent::ToolProgress { .. },
                ..
            } => self.bytes > MAX_BYTES_FOR_PROGRESS,
            _ => false,
        };
        if !is_dealt_with {
            self.append(message);
        }
        Ok(())
    }

    pub fn pop(&mut self) -> Option<ToClient> {
        let next = self.messages.pop_front()?;
        self.bytes -= next.bytes;
        Some(next.message)
    }

    /// Whether another event would lose the client its stream.
    pub fn is_full(&self) -> bool {
        self.bytes >= MAX_BYTES
    }

    /// Whether the client has caught up, so that another stored event can be read from the journal.
    pub fn is_nearly_empty(&self) -> bool {
        self.bytes < MAX_BYTES_READ_AHEAD
    }

    fn append(&mut self, message: ToClient) {
        let size = match &message {
            ToClient::Event { event, .. } => size_of_event(event),
            // The runtime waits for each request's answer, and a call has one reply.
            _ => 0,
        };
        let bytes = (size + OVERHEAD_BYTES).min(MAX_EVENT_BYTES);
        self.messages.push_back(Queued { message, bytes });
        self.bytes += bytes;
    }

    /// Adds a live piece of a reply to the last message, if that is the piece before it and has
    /// room.
    fn join(&mut self, next: &RunEvent) -> bool {
        let Some(last) = self.messages.back_mut() else {
            return false;
        };
        let ToClient::Event {
            cursor: None,
            event,
        } = &mut last.message
        else {
            return false;
        };
        let (text, more) = match (event, next) {
            (RunEvent::Text(text), RunEvent::Text(more))
            | (RunEvent::Reasoning(text), RunEvent::Reasoning(more)) => (text, more),
            (
                RunEvent::ToolCallDelta {
                    call_id, arguments, ..
                },
                RunEvent::ToolCallDelta {
                    call_id: next_id,
                    arguments: more,
                    ..
                },
            ) if call_id == next_id => (arguments, more),
            _ => return false,
        };
        if text.len() >= MAX_EVENT_BYTES {
            return false;
        }
        text.push_str(more);
        last.bytes += more.len();
        self.bytes += more.len();
        true
    }
}

/// About how much memory an event holds.
fn size_of_event(event: &RunEvent) -> usize {
    match event {
        RunEvent::Text(text) | RunEvent::ToolProgress { text, .. } => text.len(),
        RunEvent::ToolCall(call) => call.arguments.len(),
        RunEvent::Usage(_) => 0,
        other => serde_json::to_string(other).map_or(0, |json| json.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn live(event: RunEvent) -> ToClient {
        ToClient::Event {
            cursor: None,
            event,
        }
    }

    #[test]
    fn live_text_is_joined_and_stored_text_keeps_its_cursors() {
        let mut backlog = Backlog::default();
        let stored = |cursor: &str| ToClient::Event {
            cursor: Some(cursor.into()),
            event: RunEvent::Text("c".into()),
        };
        let text = |text: &str| live(RunEvent::Text(text.into()));
        for message in [text("a"), text("b"), stored("1"), stored("2")] {
            assert!(backlog.push(message).is_ok());
        }
        let texts: Vec<_> = std::iter::from_fn(|| match backlog.pop()? {
            ToClient::Event {
                event: RunEvent::Text(text),
                ..
            } => Some(text),
            _ => None,
        })
        .collect();
        assert_eq!(texts, ["ab", "c", "c"]);
        assert_eq!(backlog.bytes, 0);
    }

    #[test]
    fn a_client_that_never_reads_is_left_only_an_error() {
        let mut backlog = Backlog::default();
        let notice = || live(RunEvent::Notice("x".repeat(100_000)));
        let accepted = (0..100)
            .take_while(|_| backlog.push(notice()).is_ok())
            .count();
        assert_eq!(accepted, 42);
        let Some(ToClient::Reply(Err(error))) = backlog.pop() else {
            panic!("no error")
        };
        assert_eq!(error.kind(), ErrorKind::RateLimited);
        assert!(backlog.pop().is_none());
    }
}
