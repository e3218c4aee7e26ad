//! What tasks, plans, jobs and the other records of work have in common.

use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Error, ErrorKind, Result, RunId, RunInfo};

/// The queue of a kind whose open records any process may take up.
pub const QUEUE: &str = "queue";
/// The key of the evidence's context that puts a change in the feed of its kind.
pub const FEED_KEY: &str = "feed";

/// A kind of record of work. Its fields are a stored format: add to them, and rename nothing.
///
/// Fields named `created_at` and `updated_at` are filled in from the journal.
pub trait Work: Serialize + DeserializeOwned + Clone + Send + Sync + 'static {
    /// The start of its event types and stream names.
    const KIND: &'static str;
    /// Whether its changes are listed in the order of the journal, for an index to follow.
    const HAS_FEED: bool = false;
    type Id: Display + Clone + Send + Sync + 'static;
    /// What is stored once with the record, and never shown.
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

    /// The queue that it is in while it is open. What follows a `/` orders that queue.
    fn queue(&self) -> Option<String> {
        None
    }

    /// Fills in the fields that are read from other records, so that they are not stored twice.
    fn fill_in(&mut self, _terms: &Self::Terms, _probe: &dyn Probe) -> Result<()> {
        Ok(())
    }
}

/// What a record can find out about the rest of its owner's journal.
pub trait Probe {
    /// Reads a run, or returns `None` if its session was erased.
    fn run(&self, id: RunId) -> Result<Option<RunInfo>>;
    /// Whether a live process has the stream's lease.
    fn is_driven(&self, stream: &str) -> Result<bool>;
}

/// Returns a record's text without a byte order mark, outer white space or CRLF line ends.
///
/// Fails if it is blank or longer than `max_kib`.
pub fn check_text(kind: &str, text: &str, max_kib: usize) -> Result<String> {
    let text = text.trim_start_matches('\u{feff}').trim();
    let invalid = |cause: String| Error::new(ErrorKind::InvalidInput, cause);
    if text.is_empty() {
        return Err(invalid(format!("the {kind} is blank")).with_remedy("give it a text"));
    }
    if text.len() > max_kib * 1024 {
        let cause = format!("the {kind} is over the limit of {max_kib} KiB");
        return Err(invalid(cause).with_remedy("shorten it"));
    }
    Ok(text.replace("\r\n", "\n"))
}
