//! Which lists an event puts its record in, or takes it out of. Evidence alone decides, so it can rebuild them.

use serde::{Deserialize, Serialize};

use super::keys;
use super::segment::{Segment, Stored};
use crate::contracts::{FEED_KEY, QUEUE};

/// The keys of the evidence's context for a record of work.
pub(super) const RECORD_KEY: &str = "record_id";
pub(super) const SCOPE_KEY: &str = "scope";
pub(super) const OPEN_KEY: &str = "open";
pub(super) const CLOSED_KEY: &str = "closed";

/// The kinds of record that callers list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Session,
    Run,
    Approval,
    Snapshot,
    /// One whose outcome is unknown.
    Effect,
    Work(&'static str),
}

/// Where a listed record's first and latest own events are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Located {
    pub stream: String,
    pub first: u64,
    pub last: u64,
}

/// One entry of an index, as an event leaves it.
pub(super) struct Listing {
    pub key: Vec<u8>,
    pub is_listed: bool,
    /// A later event may take it out.
    pub is_passing: bool,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Session => "session",
            Self::Run => "run",
            Self::Approval => "approval",
            Self::Snapshot => "snapshot",
            Self::Effect => "effect",
            Self::Work(name) => name,
        }
    }

    /// The key of the evidence's context that holds such a record's id.
    pub fn id_key(self) -> &'static str {
        match self {
            Self::Session => "session_id",
            Self::Run => "run_id",
            Self::Approval => "approval_id",
            Self::Snapshot => "snapshot_id",
            Self::Effect => "effect_id",
            Self::Work(_) => RECORD_KEY,
        }
    }

    /// Whose list a record is in.
    pub(super) fn owner<'a>(self, actor: &'a str, stream: &'a str) -> &'a str {
        if self == Self::Snapshot { stream } else { actor }
    }
}

/// A list of records of one kind of work.
#[derive(Clone, Copy)]
pub enum Roll<'a> {
    /// All of a caller's.
    Of(&'a str),
    /// Those that belong to a session or another record.
    Within(&'a str),
    /// The open ones in a queue.
    Open(&'a str),
    /// Every change, by its sequence.
    Feed,
}

impl Roll<'_> {
    /// No caller's id begins with a newline.
    pub(super) fn key(self, kind: &str, id: &str) -> Vec<u8> {
        match self {
            Self::Of(actor) => keys::index(kind, actor, id),
            Self::Within(scope) => keys::index(kind, &format!("\nwithin {scope}"), id),
            Self::Feed => keys::index(kind, "\nfeed", id),
            Self::Open(queue) => {
                let (queue, order) = queue.split_once('/').unwrap_or((queue, ""));
                keys::index(kind, &format!("\nopen {queue}"), &format!("{order}{id}"))
            }
        }
    }
}

pub(super) fn feed_id(sequence: u64) -> String {
    format!("{sequence:020}")
}

impl Segment {
    pub(super) fn listings(&self, index: usize) -> Vec<Listing> {
        let Stored { event_type, context, .. } = &self.records[index];
        let Some((prefix, verb)) = event_type.split_once('.') else { return Vec::new() };
        if let Some(id) = context.get(RECORD_KEY) {
            let entry = |roll: Roll<'_>, id: &str, is_listed| Listing {
                key: roll.key(prefix, id),
                is_listed,
                is_passing: matches!(roll, Roll::Open(_)),
            };
            let entries = [
                Some(entry(Roll::Of(&self.actor), id, true)),
                context.get(SCOPE_KEY).map(|scope| entry(Roll::Within(scope), id, true)),
                context.get(CLOSED_KEY).map(|queue| entry(Roll::Open(queue), id, false)),
                context.get(OPEN_KEY).map(|queue| entry(Roll::Open(queue), id, true)),
                context.get(FEED_KEY).map(|_| entry(Roll::Feed, &feed_id(self.sequence(index)), true)),
            ];
            return entries.into_iter().flatten().collect();
        }
        let (kind, is_listed) = match (prefix, verb) {
            ("session", _) => (Kind::Session, verb != "erased"),
            ("effect", "outcome_unknown" | "settled") => (Kind::Effect, verb != "settled"),
            ("run", _) => (Kind::Run, true),
            ("approval", _) => (Kind::Approval, verb == "deferred"),
            ("context", "compacted") => (Kind::Snapshot, true),
            _ => return Vec::new(),
        };
        let key =
            context.get(kind.id_key()).map(|id| keys::index(kind.name(), kind.owner(&self.actor, &self.stream), id));
        let own = key.map(|key| Listing { key, is_listed, is_passing: matches!(kind, Kind::Approval | Kind::Effect) });
        let queued = context
            .get(kind.id_key())
            .filter(|_| kind == Kind::Run && ["queued", "resumed", "cancelled"].contains(&verb));
        own.into_iter()
            .chain(queued.map(|id| Listing {
                key: Roll::Open(QUEUE).key(kind.name(), id),
                is_listed: verb == "queued",
                is_passing: true,
            }))
            .collect()
    }
}
