//! As much of an error as a browser may see.

use std::fmt;

use colossus_core::contracts::{Error, ErrorKind};
use serde::Serialize;

/// An error that is safe to send to a browser. As JSON it has a `code` and a `message`.
///
/// One that is made from an [`Error`] keeps none of that error's text, which may name providers,
/// paths and rules. Log the original first.
#[derive(Clone, Debug, Serialize)]
pub struct PageError {
    #[serde(skip)]
    status: u16,
    code: &'static str,
    message: String,
}

impl PageError {
    /// Reports a fault in the browser's own request.
    pub(crate) fn bad_request(message: impl Into<String>) -> Self {
        Self {
            status: 400,
            code: "invalid_input",
            message: message.into(),
        }
    }

    /// Returns the HTTP status to respond with.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// Returns a word for a page's code to act on, such as `not_found` or `over_budget`.
    pub fn code(&self) -> &str {
        self.code
    }

    /// Returns a sentence for the person at the page.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl From<ErrorKind> for PageError {
    fn from(kind: ErrorKind) -> Self {
        use ErrorKind as Kind;
        let (status, code, message) = match kind {
            Kind::InvalidInput => (400, "invalid_input", "That request cannot be used."),
            Kind::Denied | Kind::Refusal => (403, "denied", "That is not allowed."),
            Kind::NotFound => (404, "not_found", "That was not found."),
            Kind::Busy => (409, "busy", "The assistant is busy. Try again shortly."),
            Kind::Conflict => (409, "conflict", "That has changed. Reload the page."),
            Kind::Waiting => (409, "waiting", "The assistant is waiting to go on."),
            Kind::Expired => (410, "expired", "It is too late to answer that."),
            Kind::TokenBudget | Kind::CostBudget => {
                (429, "over_budget", "The usage limit has been reached.")
            }
            Kind::OutcomeUnknown => (
                500,
                "outcome_unknown",
                "An action may or may not have happened. Someone must check it.",
            ),
            Kind::Interrupted => (503, "interrupted", "The assistant is restarting."),
            Kind::Unreachable | Kind::Timeout | Kind::RateLimited | Kind::IncompleteReply => (
                503,
                "unavailable",
                "The assistant is not available. Try again shortly.",
            ),
            _ => (500, "failed", "Something went wrong."),
        };
        Self {
            status,
            code,
            message: message.into(),
        }
    }
}

impl From<Error> for PageError {
    fn from(error: Error) -> Self {
        error.kind().into()
    }
}

impl fmt::Display for PageError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for PageError {}
