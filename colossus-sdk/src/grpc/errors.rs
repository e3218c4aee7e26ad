//! Turns errors into gRPC statuses, and back.

use colossus_core::contracts::{Error, ErrorKind};
use colossus_core::domain::clip;
use tonic::metadata::MetadataValue;
use tonic::{Code, Status};

use crate::base::run_reply::with_message;

/// Clients take about 8 KiB of metadata, which holds the error twice: in base64, and as
/// percent-encoded text.
const MAX_ERROR_BYTES: usize = 3000;
const MAX_TEXT_BYTES: usize = 1000;
const ERROR_KEY: &str = "colossus-error-bin";

pub(crate) fn status(error: Error) -> Status {
    let code = match error.kind() {
        ErrorKind::Authentication => Code::Unauthenticated,
        ErrorKind::Denied => Code::PermissionDenied,
        ErrorKind::NotFound => Code::NotFound,
        ErrorKind::InvalidInput => Code::InvalidArgument,
        ErrorKind::Busy => Code::Aborted,
        ErrorKind::RateLimited => Code::ResourceExhausted,
        ErrorKind::Storage | ErrorKind::Interrupted => Code::Unavailable,
        ErrorKind::Damaged => Code::DataLoss,
        _ => Code::FailedPrecondition,
    };
    // Those messages name the worker's own files and servers.
    let error = match error.kind() {
        ErrorKind::Storage => Error::new(ErrorKind::Storage, "the worker's store has failed")
            .with_remedy("try again once the worker has reopened it")
            .with_retryable(true),
        ErrorKind::Damaged => Error::new(ErrorKind::Damaged, "the worker's store has failed"),
        _ => error,
    };
    let mut status = Status::new(code, clip(&error.to_string(), MAX_TEXT_BYTES));
    status.metadata_mut().insert_bin(
        ERROR_KEY,
        MetadataValue::from_bytes(&shortened_json(&error)),
    );
    status
}

/// The error's JSON, with its texts shortened until it fits. An escape can make six bytes of one.
fn shortened_json(error: &Error) -> Vec<u8> {
    let clipped_to = |most: usize| {
        let mut short = with_message(error, &clip(error.message(), most));
        if let Some(remedy) = error.remedy() {
            short = short.with_remedy(clip(remedy, most));
        }
        serde_json::to_vec(&short)
            .ok()
            .filter(|json| json.len() <= MAX_ERROR_BYTES)
    };
    [MAX_ERROR_BYTES, MAX_TEXT_BYTES, MAX_ERROR_BYTES / 16]
        .into_iter()
        .find_map(clipped_to)
        .unwrap_or_default()
}

pub(crate) fn error(status: Status) -> Error {
    let json = status.metadata().get_bin(ERROR_KEY);
    if let Some(error) = json.and_then(|json| serde_json::from_slice(&json.to_bytes().ok()?).ok()) {
        return error;
    }
    // The worker's error is of a kind that this release does not know, or gRPC itself refused.
    let kind = match status.code() {
        Code::Unauthenticated => ErrorKind::Authentication,
        Code::PermissionDenied => ErrorKind::Denied,
        Code::NotFound => ErrorKind::NotFound,
        Code::OutOfRange | Code::InvalidArgument => ErrorKind::InvalidInput,
        Code::Aborted => ErrorKind::Busy,
        Code::ResourceExhausted => ErrorKind::RateLimited,
        Code::DataLoss => ErrorKind::Damaged,
        Code::FailedPrecondition | Code::Unimplemented => ErrorKind::UnexpectedResponse,
        _ if json.is_some() => ErrorKind::UnexpectedResponse,
        _ => return absent(status),
    };
    let said = if status.message().is_empty() {
        status.code().description()
    } else {
        status.message()
    };
    Error::new(kind, said)
}

pub(crate) fn absent(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::new(ErrorKind::Unreachable, "the worker cannot be reached")
        .with_source(cause)
        .with_remedy("check that it is running")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_error_keeps_its_kind_its_start_and_its_remedy() {
        for filler in ["word ", "\u{1}", "語"] {
            let long = Error::new(
                ErrorKind::Config,
                format!("the start {}", filler.repeat(9000)),
            )
            .with_remedy("mend it");
            let received = error(status(long));
            assert_eq!(received.kind(), ErrorKind::Config);
            assert_eq!(received.remedy(), Some("mend it"));
            assert!(received.message().starts_with("the start") && !received.is_retryable());
        }
    }

    #[test]
    fn an_error_of_an_unknown_kind_is_read_by_its_code() {
        let of_a_later_release = |code| {
            let mut status = Status::new(code, "the reason");
            status.metadata_mut().insert_bin(
                ERROR_KEY,
                MetadataValue::from_bytes(br#"{"kind": "quota"}"#),
            );
            error(status)
        };
        assert_eq!(
            of_a_later_release(Code::PermissionDenied).kind(),
            ErrorKind::Denied
        );
        let other = of_a_later_release(Code::FailedPrecondition);
        assert!(other.message() == "the reason" && !other.is_retryable());
        assert_eq!(
            error(Status::unavailable("connection refused")).kind(),
            ErrorKind::Unreachable
        );
    }
}
