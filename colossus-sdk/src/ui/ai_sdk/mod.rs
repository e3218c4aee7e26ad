//! The Vercel AI SDK's UI message stream, which `useChat` reads. It needs version 7 of `ai`.
//!
//! A run is one assistant message, whose id is the run's. Each turn is a step of that message.

mod chunks;
mod messages;
mod request;

use colossus_core::contracts::{RunId, SessionId};
pub use messages::UiMessage;
pub use request::Request;

use super::common::error::PageError;
use super::common::frames::Frames;
use super::common::history;
use super::common::position::Seen;
use crate::api::colossus::Colossus;

/// Follows a run for a page that reconnects: from the run's start, or from after the frame whose id
/// is `last_event_id`.
///
/// It fails if the caller has no such run, or the id is not one of that run's.
pub async fn reconnect(
    colossus: &Colossus,
    run: RunId,
    last_event_id: Option<&str>,
) -> Result<Frames, PageError> {
    let seen = Seen::until(run, last_event_id)?;
    Frames::open(colossus, run, seen, chunks::Encoder).await
}

/// Reads a session's messages, oldest first, for a page that has just loaded. The message of a run
/// that is going on is empty, and [`reconnect`] fills it.
///
/// It fails if the caller has no such session.
pub async fn messages(
    colossus: &Colossus,
    session: SessionId,
) -> Result<Vec<UiMessage>, PageError> {
    let entries = history::read(colossus, session, None).await?;
    Ok(entries.into_iter().map(UiMessage::new).collect())
}
