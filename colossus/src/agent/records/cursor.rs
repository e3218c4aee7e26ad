//! The position of an event in a run, from which a watch can go on.

use std::fmt;

use crate::agent::state::Shown;

/// The position just after one event.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Cursor {
    /// The version of the event's record or, within a reply, of the record that began its turn.
    pub version: u64,
    pub place: Place,
}

/// Where in its record an event is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    /// Which of the record's events it is.
    Event(usize),
    /// How much of the turn's reply has been shown with it.
    InReply(Shown),
    /// It is `Finished`, which follows all the events of a run's last record.
    End,
}

impl Cursor {
    pub fn parse(text: &str) -> Option<Self> {
        let (version, place) = text.split_once('.')?;
        let place = match place.parse() {
            Ok(index) => Place::Event(index),
            Err(_) if place == "end" => Place::End,
            Err(_) => Place::InReply(Shown::parse(place)?),
        };
        Some(Self {
            version: version.parse().ok()?,
            place,
        })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let version = self.version;
        match self.place {
            Place::Event(index) => write!(formatter, "{version}.{index}"),
            Place::InReply(shown) => write!(formatter, "{version}.{shown}"),
            Place::End => write!(formatter, "{version}.end"),
        }
    }
}
