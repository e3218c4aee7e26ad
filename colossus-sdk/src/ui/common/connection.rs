//! One page's view of one run: which of its events are new to the page, and their frames.
//!
//! Both protocols have state, such as which text is open. So a connection always folds its run from
//! the start, and a page that has seen some of it is only sent less.

use colossus_core::contracts::{RunEvent, RunId};
use serde::Serialize;

use super::position::{Position, Seen, is_in_every_watch, kind_of, piece_of};
use super::reply::{Reply, Status, Update};

/// Turns a reply's updates into one protocol's events, for one connection.
pub(crate) trait Protocol: Send + 'static {
    type Event: Serialize;

    const HEADERS: &'static [(&'static str, &'static str)];
    /// The frame that follows the last event, if the protocol has one.
    const LAST_FRAME: Option<&'static str>;

    /// Returns the events that begin a response.
    fn start(&mut self, reply: &Reply) -> Vec<Self::Event>;

    /// Returns the events for an update that `reply` has had. A page that is cut off may get all
    /// but the last of them twice, which must do no harm.
    fn update(&mut self, reply: &Reply, update: Update) -> Vec<Self::Event>;

    /// Returns the events that end a response.
    fn end(&mut self, reply: &Reply) -> Vec<Self::Event>;
}

pub(super) struct Connection<P> {
    protocol: P,
    reply: Reply,
    position: Position,
    seen: Seen,
    /// The pieces of the latest turn that were not sent, because the page has them.
    unsent_pieces: Vec<RunEvent>,
    /// The frames that are ready for the page.
    pub frames: Vec<String>,
}

impl<P: Protocol> Connection<P> {
    pub fn new(run: RunId, seen: Seen, mut protocol: P) -> Self {
        let reply = Reply::new(run.to_string());
        Self {
            frames: frames_of(protocol.start(&reply), None),
            protocol,
            reply,
            position: Position::start(run),
            seen,
            unsent_pieces: Vec::new(),
        }
    }

    pub fn has_ended(&self) -> bool {
        !matches!(self.reply.status, Status::Running)
    }

    /// Takes the run's next event.
    pub fn add(&mut self, cursor: &str, event: RunEvent) {
        if self.seen.passes(cursor, &event) {
            self.fold(cursor, event);
        } else if let Some(mut event) = self.without_seen_bytes(event) {
            let sent_updates = self.catch_up(&mut event);
            self.send(cursor, event, sent_updates);
        }
        if self.has_ended() {
            self.end();
        }
    }

    /// Ends the response before the run has stopped, so that the page connects again.
    pub fn interrupt(&mut self) {
        self.reply.status = Status::Interrupted;
        self.end();
    }

    fn end(&mut self) {
        let events = self.protocol.end(&self.reply);
        self.frames.extend(frames_of(events, None));
        self.frames.extend(P::LAST_FRAME.map(String::from));
    }

    fn fold(&mut self, cursor: &str, mut event: RunEvent) -> Vec<Update> {
        self.position.advance(cursor, &mut event);
        self.reply.apply(event)
    }

    /// Folds in an event, and writes the frames of its updates but for the first `sent_updates`.
    fn send(&mut self, cursor: &str, mut event: RunEvent, sent_updates: usize) {
        let before = self.position.clone();
        let kind = kind_of(&mut event);
        let updates = self.fold(cursor, event);
        let count = updates.len();
        for (index, update) in updates.into_iter().enumerate().skip(sent_updates) {
            // A run's end is no place in its stream, because the run may be resumed.
            let position = if index + 1 == count && !self.has_ended() {
                self.position.clone()
            } else {
                let mut within_event = before.clone();
                if !matches!(self.reply.status, Status::Failed(_)) {
                    within_event.updates = index + 1;
                    within_event.next_kind = kind;
                }
                within_event
            };
            let events = self.protocol.update(&self.reply, update);
            self.frames.extend(frames_of(events, Some(position)));
        }
    }

    /// Folds in the start of a piece that the page has, and returns the rest, if there is any.
    fn without_seen_bytes(&mut self, mut event: RunEvent) -> Option<RunEvent> {
        let Seen::Pieces(seen) = &self.seen else {
            return Some(event);
        };
        let mut start = event.clone();
        let Some((kind, seen_part)) = piece_of(&mut start) else {
            let is_stale = self.position.pieces != seen.pieces
                && matches!(event, RunEvent::PartialOutput { .. });
            return (!is_stale).then_some(event);
        };
        let seen_bytes = seen.pieces.bytes[kind].saturating_sub(self.position.pieces.bytes[kind]);
        let new_part = seen_part.split_off(seen_part.floor_char_boundary(seen_bytes));
        if !seen_part.is_empty() {
            self.unsent_pieces.push(start.clone());
            self.fold("", start);
        }
        if new_part.is_empty() {
            return None;
        }
        *piece_of(&mut event)?.1 = new_part;
        Some(event)
    }

    /// Before the first event that is new to the page, makes the page agree with the fold. Returns
    /// how many of that event's updates the page has.
    fn catch_up(&mut self, event: &mut RunEvent) -> usize {
        let Seen::Pieces(seen) = &self.seen else {
            return 0;
        };
        let moves_on = is_in_every_watch(event)
            || matches!(
                event,
                RunEvent::Reasoning(_)
                    | RunEvent::Text(_)
                    | RunEvent::ToolCallDelta { .. }
                    | RunEvent::Discarded
                    | RunEvent::Finished(_)
            );
        if !moves_on {
            return 0;
        }
        // The event that the page has begun may be one that was never stored.
        let is_same_event = seen.updates == 0 || seen.next_kind == kind_of(event);
        let agrees = is_same_event && seen.pieces == self.position.pieces;
        let has_seen_reasoning = seen.pieces.has_reasoning();
        let sent_updates = seen.updates;
        self.seen = Seen::Nothing;
        let pieces = std::mem::take(&mut self.unsent_pieces);
        if agrees {
            return sent_updates;
        }
        // The page has seen more of the turn than was stored, as it can before a crash or a retry.
        self.reply.page_has_reasoning = has_seen_reasoning;
        for event in [RunEvent::Discarded].into_iter().chain(pieces) {
            self.send("", event, 0);
        }
        0
    }
}

/// Writes events as frames. The last one gets `position` as its id.
fn frames_of(events: Vec<impl Serialize>, position: Option<Position>) -> Vec<String> {
    let frame = |event| {
        let json = serde_json::to_string(event).expect("an event has only strings as keys");
        format!("data: {json}\n\n")
    };
    let mut frames: Vec<String> = events.iter().map(frame).collect();
    if let Some((last, position)) = frames.last_mut().zip(position) {
        last.insert_str(0, &format!("id: {position}\n"));
    }
    frames
}
