//! Makes ids and the names of streams.

use crate::contracts::SessionId;

/// Returns a new id for a record that has no id type of its own. Ids sort by time.
pub fn new_id() -> String {
    uuid::Uuid::now_v7().to_string()
}

/// Returns the name of the stream that holds a session's events.
pub(crate) fn session_stream(id: SessionId) -> String {
    format!("session:{id}")
}

/// Returns a new name for the stream of work that belongs to no session.
pub(crate) fn call_stream() -> String {
    format!("call:{}", new_id())
}

/// Returns the session whose stream has this name, if it is a session's.
pub(crate) fn session_of(stream: &str) -> Option<SessionId> {
    stream.strip_prefix("session:")?.parse().ok()
}
