//! Why a command has failed, as the page shows it.

use std::fmt::Display;

use serde::Serialize;

pub type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    /// A word by which the page offers a way on. A sidecar's failure keeps its own.
    pub kind: String,
    /// The cause, and then the remedy.
    pub message: String,
}

impl Problem {
    pub fn new(kind: &str, cause: impl Display, remedy: &str) -> Self {
        Self {
            kind: kind.into(),
            message: format!("{cause}; {remedy}"),
        }
    }

    pub fn invalid(cause: impl Display, remedy: &str) -> Self {
        Self::new("invalid_input", cause, remedy)
    }

    /// The person has closed a dialog, or has said no.
    pub fn declined() -> Self {
        Self::new("declined", "that was not confirmed", "nothing has changed")
    }
}

impl From<colossus_client::Error> for Problem {
    fn from(error: colossus_client::Error) -> Self {
        let kind = error.failure().map_or("sidecar", |failure| &failure.kind);
        Self {
            kind: kind.into(),
            message: error.to_string(),
        }
    }
}

impl From<git2::Error> for Problem {
    fn from(error: git2::Error) -> Self {
        let cause = format!("the repository cannot be read: {}", error.message());
        Self::new("git", cause, "check it with `git status`")
    }
}

impl From<serde_json::Error> for Problem {
    fn from(error: serde_json::Error) -> Self {
        let cause = format!("a message cannot be read: {error}");
        Self::invalid(cause, "use the same release of Desktop and of `colossus`")
    }
}
