//! The response to a request that fails.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use colossus_sdk::ui::PageError;
use colossus_sdk::{Error, ErrorKind};

/// A failure, as far as a browser may know it.
pub struct Refusal(PageError);

impl From<PageError> for Refusal {
    fn from(error: PageError) -> Self {
        Self(error)
    }
}

impl From<ErrorKind> for Refusal {
    fn from(kind: ErrorKind) -> Self {
        Self(kind.into())
    }
}

/// The cause goes to the log, and not to the browser.
impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        eprintln!("refused a request: {error}");
        Self(error.into())
    }
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        eprintln!("refused a request: {error}");
        ErrorKind::Storage.into()
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0.status());
        let status = status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, Json(self.0)).into_response()
    }
}
