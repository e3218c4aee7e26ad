//! The ways in which a call can fail.

use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;

use serde::Deserialize;

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call has no reply.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The sidecar refused the call, or the operation failed. The sidecar goes on.
    #[error("{}", .0.message)]
    Failed(Box<Failure>),

    /// The program could not be started.
    #[error(
        "{} cannot be started: {cause}; install the `colossus` command, or set COLOSSUS_BIN to \
         its path",
        program.display()
    )]
    Start {
        /// The program, as it was named.
        program: PathBuf,
        /// What the operating system said.
        cause: Arc<std::io::Error>,
    },

    /// The sidecar's process has ended. A call that was under way may or may not have taken effect.
    #[error(
        "the sidecar has ended ({}); read its standard error, start another, and resume any run \
         that was under way",
        status.map_or("no exit status".into(), |status| status.to_string())
    )]
    Ended {
        /// How it ended, if the operating system could say.
        status: Option<ExitStatus>,
    },

    /// The program wrote a line that is no message of the protocol. This has the line's start.
    #[error(
        "the program is no sidecar: it wrote {0:?}; use a `colossus` that has `worker --stdio`"
    )]
    Protocol(String),

    /// The request was not sent, for this reason.
    #[error("the message cannot be sent: {0}")]
    Unsendable(String),

    /// The operation was done, but its reply is not of the type that was asked for.
    #[error("the reply cannot be read: {0}; compare its type with `colossus api schema`")]
    Reply(Arc<serde_json::Error>),
}

impl Error {
    /// What the sidecar said, if it answered the call with an error.
    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failed(failure) => Some(failure),
            _ => None,
        }
    }
}

/// An error that the sidecar answered a call with.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Failure {
    /// The JSON-RPC code. It is -32000 if the operation was called and failed.
    pub code: i64,
    /// What kind of error it is, such as `not_found` or `denied`. Programs should match on this.
    pub kind: String,
    /// What went wrong, for a person. It ends with the remedy.
    pub message: String,
    /// What to do about it.
    pub remedy: Option<String>,
    /// Whether the same call may succeed later.
    pub retryable: bool,
    /// The run in which it happened, if any.
    pub run_id: Option<String>,
    /// That run's session.
    pub session_id: Option<String>,
}
