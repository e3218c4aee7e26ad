//! The id of a frame, which says how much of a run a page has seen.

use std::fmt;

use colossus_core::contracts::{ApprovalId, RunEvent, RunId};

use super::error::PageError;

/// A place in a run's stream.
///
/// A stored reply comes in larger pieces than a live one, so a place within a reply is counted in
/// bytes.
#[derive(Clone)]
pub(crate) struct Position {
    run: RunId,
    /// The cursor of the latest event that every watch has. It is empty before the first.
    pub cursor: String,
    /// What has come since that event.
    pub pieces: Pieces,
    /// How many of the next event's updates have been sent.
    pub updates: usize,
    /// What that event is a piece of, as [`kind_of`] gives it.
    pub next_kind: usize,
}

/// How much has come of a turn's reasoning, text and arguments.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Pieces {
    pub bytes: [usize; 3],
    /// The index of the kind that came last.
    last_kind: usize,
}

/// What a page has seen of a run.
pub(crate) enum Seen {
    /// Nothing that is still to be read.
    Nothing,
    /// All up to the requests for these approvals.
    Approvals(Vec<ApprovalId>),
    /// All up to this position, whose cursor is still to be read.
    UpTo(Position),
    /// The pieces of this position, whose cursor has been read.
    Pieces(Position),
}

impl Pieces {
    pub fn has_reasoning(&self) -> bool {
        self.bytes[0] > 0
    }
}

impl Position {
    pub fn start(run: RunId) -> Self {
        Self {
            run,
            cursor: String::new(),
            pieces: Pieces::default(),
            updates: 0,
            next_kind: 0,
        }
    }

    /// Moves past an event.
    pub fn advance(&mut self, cursor: &str, event: &mut RunEvent) {
        if let Some((kind, piece)) = piece_of(event) {
            self.pieces.bytes[kind] += piece.len();
            self.pieces.last_kind = kind;
        } else if is_in_every_watch(event) {
            self.cursor = cursor.into();
            self.pieces = Pieces::default();
        } else if matches!(event, RunEvent::Discarded) {
            self.pieces = Pieces::default();
        }
    }

    /// Reads the form that `Display` writes.
    fn parse(text: &str) -> Option<Self> {
        let mut fields = text.trim().splitn(8, ':');
        let run = fields.next()?.parse().ok()?;
        let mut number = || fields.next()?.parse().ok();
        let pieces = Pieces {
            bytes: [number()?, number()?, number()?],
            last_kind: number()?,
        };
        let updates = number()?;
        let next_kind = number()?;
        Some(Self {
            run,
            cursor: fields.next()?.into(),
            pieces,
            updates,
            next_kind,
        })
    }
}

impl fmt::Display for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:", self.run)?;
        for bytes in self.pieces.bytes {
            write!(formatter, "{bytes}:")?;
        }
        let last_kind = self.pieces.last_kind;
        let Self {
            updates,
            next_kind,
            cursor,
            ..
        } = self;
        write!(formatter, "{last_kind}:{updates}:{next_kind}:{cursor}")
    }
}

impl Seen {
    /// Reads the header `Last-Event-ID`. Fails if that is no id of this run's frames.
    pub fn until(run: RunId, last_event_id: Option<&str>) -> Result<Self, PageError> {
        let Some(id) = last_event_id.filter(|id| !id.is_empty()) else {
            return Ok(Self::Nothing);
        };
        match Position::parse(id).filter(|position| position.run == run) {
            Some(position) if position.cursor.is_empty() => Ok(Self::Pieces(position)),
            Some(position) => Ok(Self::UpTo(position)),
            None => Err(PageError::bad_request(
                "that is no event id of this run; send one that came with it, or none",
            )),
        }
    }

    /// Describes a page that has just answered these approvals, if any.
    pub fn answering(approvals: Vec<ApprovalId>) -> Self {
        if approvals.is_empty() {
            Self::Nothing
        } else {
            Self::Approvals(approvals)
        }
    }

    /// Returns the run's own cursor that the page has named.
    pub fn cursor(&self) -> Option<&str> {
        match self {
            Self::UpTo(position) => Some(&position.cursor),
            _ => None,
        }
    }

    /// Moves past an event, and returns whether it is no later than the one that the page named.
    pub fn passes(&mut self, cursor: &str, event: &RunEvent) -> bool {
        match self {
            Self::Nothing | Self::Pieces(_) => return false,
            Self::UpTo(position) => {
                if position.cursor == cursor && is_in_every_watch(event) {
                    *self = Self::Pieces(position.clone());
                }
            }
            Self::Approvals(ids) => {
                if let RunEvent::Approval(approval) = event {
                    ids.retain(|id| *id != approval.id);
                }
                if ids.is_empty() {
                    *self = Self::Nothing;
                }
            }
        }
        true
    }
}

/// Returns the text of an event that is a piece of a reply, with its index in [`Pieces::bytes`].
pub(crate) fn piece_of(event: &mut RunEvent) -> Option<(usize, &mut String)> {
    match event {
        RunEvent::Reasoning(text) => Some((0, text)),
        RunEvent::Text(text) => Some((1, text)),
        RunEvent::ToolCallDelta { arguments, .. } => Some((2, arguments)),
        _ => None,
    }
}

/// Returns a number for the kind of piece that an event is, or 0 if it is none.
pub(crate) fn kind_of(event: &mut RunEvent) -> usize {
    piece_of(event).map_or(0, |(index, _)| index + 1)
}

/// Whether every watch of the run has this same event, with the same cursor. That is not so of
/// `Discarded`, which only a watch that has shown the text gets.
pub(crate) fn is_in_every_watch(event: &RunEvent) -> bool {
    matches!(
        event,
        RunEvent::TurnStarted { .. }
            | RunEvent::Usage(_)
            | RunEvent::ToolCall(_)
            | RunEvent::ToolResult(_)
            | RunEvent::Approval(_)
            | RunEvent::Answered(_)
            | RunEvent::Steered(_)
    )
}
