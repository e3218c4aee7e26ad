//! AG-UI, the Agent User Interaction protocol, in its version 1.0.
//!
//! A session is a thread, and each turn is one assistant message. An approval is an interrupt.

mod events;
mod messages;
mod request;

use colossus_core::contracts::{RunId, SessionId};
pub use messages::Message;
pub use request::Request;

use super::common::error::PageError;
use super::common::frames::Frames;
use super::common::history;
use super::common::position::Seen;
use crate::api::colossus::Colossus;

/// Follows a run for a page that reconnects: from the run's start, or from after the frame whose id
/// is `last_event_id`. From the start, it first sends a snapshot of the thread's earlier messages.
///
/// It fails if the caller has no such run, or the id is not one of that run's.
pub async fn reconnect(
    colossus: &Colossus,
    run: RunId,
    last_event_id: Option<&str>,
) -> Result<Frames, PageError> {
    let seen = Seen::until(run, last_event_id)?;
    let encoder = events::Encoder::new(colossus, run, &seen).await?;
    Frames::open(colossus, run, seen, encoder).await
}

/// Reads a session's messages, oldest first, for a page that has just loaded. Those of a run that
/// is going on are left out, and [`reconnect`] sends them.
///
/// It fails if the caller has no such session.
pub async fn messages(colossus: &Colossus, session: SessionId) -> Result<Vec<Message>, PageError> {
    let entries = history::read(colossus, session, None).await?;
    Ok(entries.iter().flat_map(messages::of_entry).collect())
}
