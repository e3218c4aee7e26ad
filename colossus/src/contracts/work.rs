//! What the records of work that outlasts a prompt have in common.

use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Error, ErrorKind, Result, RunId, RunInfo};

/// The queue of a kind whose open records any process may take up.
pub const QUEUE: &str = "queue";
/// In the evidence's context, it marks a change that followers of its kind are to see.
pub const FEED_KEY: &str = "feed";

/// A kind of record. Its fields are a stored format: add to them, and rename nothing.
///
/// Fields named `created_at` and `updated_at` are filled in from the journal.
pub trait Work: Serialize + DeserializeOwned + Clone + Send + Sync + 'static {
    /// The start of its event types and stream names.
    const KIND: &'static str;
    /// Whether its changes are listed in the order of the journal, for an index to follow.
    const HAS_FEED: bool = false;
    type Id: Display + Clone + Send + Sync + 'static;
    /// Stored once with the record, and never shown.
    type Terms: Serialize + DeserializeOwned + Clone + Send + Sync + 'static;

    fn id(&self) -> Self::Id;

    /// A name that no other record of its kind and caller can have. A second one is a `Conflict`.
    fn unique_name(&self) -> Option<String> {
        None
    }

    /// The session, or other record, that it is listed under and erased with.
    fn scope(&self) -> Option<String> {
        None
    }

    /// The list that it is in while it is open. What follows a `/` orders that list.
    fn queue(&self) -> Option<String> {
        None
    }

    /// Fills in what is read from elsewhere, and not stored twice.
    fn look(&mut self, _terms: &Self::Terms, _probe: &dyn Probe) -> Result<()> {
        Ok(())
    }
}

/// What a record can find out about the rest of its owner's journal.
pub trait Probe {
    /// `None` if its session was erased.
    fn run(&self, id: RunId) -> Result<Option<RunInfo>>;
    /// Whether a live process holds the stream.
    fn is_driven(&self, stream: &str) -> Result<bool>;
}

/// A record's text, without the marks that an editor leaves.
pub fn check_text(kind: &str, text: &str, most_kib: usize) -> Result<String> {
    let text = text.trim_start_matches('\u{feff}').trim();
    let refuse = |fault: String, remedy| Err(Error::new(ErrorKind::InvalidInput, fault).with_remedy(remedy));
    match text.len() {
        0 => refuse(format!("the {kind} is blank"), "give it a text"),
        size if size > most_kib * 1024 => {
            refuse(format!("the {kind} is over the limit of {most_kib} KiB"), "shorten it")
        }
        _ => Ok(text.replace("\r\n", "\n")),
    }
}
