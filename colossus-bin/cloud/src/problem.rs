//! Why a request is refused, as a browser, a connector and an operator are told.

use std::fmt::Display;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;
use tonic::{Code, Status};

pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// A refusal. A request that gets one has changed nothing, unless its kind is `unavailable`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Problem {
    pub kind: Kind,
    /// The cause, and what to do about it.
    pub message: String,
    /// What only the operator is told.
    #[serde(skip)]
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    InvalidInput,
    UnknownOperation,
    /// There is no valid session, invitation or certificate.
    Unauthenticated,
    ForeignOrigin,
    /// The user lacks a role.
    Role,
    /// The machine's owner has not granted it.
    Grant,
    NotFound,
    Conflict,
    TooLarge,
    RateLimited,
    /// Send it again with the same idempotency key.
    Unavailable,
}

/// The body of a refusal.
#[derive(Serialize, JsonSchema)]
pub struct Refusal {
    error: Problem,
}

impl Problem {
    pub fn new(kind: Kind, message: impl Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
            detail: None,
        }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(Kind::InvalidInput, message)
    }

    /// A reason why the server cannot start.
    pub fn setup(message: impl Display) -> Self {
        Self::new(Kind::Unavailable, message)
    }

    pub fn conflict(message: impl Display) -> Self {
        Self::new(Kind::Conflict, message)
    }

    pub fn not_found(what: &str) -> Self {
        Self::new(
            Kind::NotFound,
            format!("there is no such {what}; check its id"),
        )
    }

    /// Something that the server needs has failed.
    pub fn unavailable(what: &str, cause: impl Display) -> Self {
        Self {
            detail: Some(cause.to_string()),
            ..Self::new(
                Kind::Unavailable,
                format!("{what} is unavailable; try again"),
            )
        }
    }

    pub fn database(cause: impl Display) -> Self {
        Self::unavailable("the database", cause)
    }

    /// Tells the operator, if it is their concern.
    pub fn log(&self) {
        if let Some(detail) = &self.detail {
            eprintln!("warning: {}: {}", self.message, detail.escape_debug());
        }
    }

    pub fn status(&self) -> StatusCode {
        match self.kind {
            Kind::InvalidInput | Kind::UnknownOperation => StatusCode::BAD_REQUEST,
            Kind::Unauthenticated => StatusCode::UNAUTHORIZED,
            Kind::ForeignOrigin | Kind::Role | Kind::Grant => StatusCode::FORBIDDEN,
            Kind::NotFound => StatusCode::NOT_FOUND,
            Kind::Conflict => StatusCode::CONFLICT,
            Kind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Kind::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            Kind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl From<diesel::result::Error> for Problem {
    fn from(cause: diesel::result::Error) -> Self {
        Self::database(cause)
    }
}

impl From<serde_json::Error> for Problem {
    fn from(cause: serde_json::Error) -> Self {
        Self::invalid(format!("the JSON is wrong: {cause}"))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        self.log();
        let is_temporary = matches!(self.kind, Kind::RateLimited | Kind::Unavailable);
        let mut response = (self.status(), Json(Refusal { error: self })).into_response();
        if is_temporary {
            response
                .headers_mut()
                .insert(header::RETRY_AFTER, HeaderValue::from(5));
        }
        response
    }
}

impl From<Problem> for Status {
    fn from(problem: Problem) -> Self {
        problem.log();
        let code = match problem.kind {
            Kind::Unauthenticated => Code::Unauthenticated,
            Kind::InvalidInput => Code::InvalidArgument,
            Kind::RateLimited => Code::ResourceExhausted,
            _ => Code::Unavailable,
        };
        Self::new(code, problem.message)
    }
}
