//! Between the SDK's types and the API's messages, which have the same fields.

use colossus_core::domain::clip;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tonic::metadata::MetadataValue;
use tonic::{Code, Status};

use super::pb;
use crate::{Error, ErrorKind, Result, RunEvent, RunInfo};

/// The most records in one answer.
pub(super) const MAX_PAGE: u32 = 1000;
const ERROR_KEY: &str = "colossus-error-bin";
pub(super) const INSTANCE_KEY: &str = "colossus-instance";
pub(super) const WORKSPACE_KEY: &str = "colossus-workspace-bin";

pub(super) fn convert<T: DeserializeOwned>(value: impl Serialize) -> Result<T> {
    serde_json::to_value(value).and_then(|value| T::deserialize(&value)).map_err(|cause| {
        Error::new(ErrorKind::UnexpectedResponse, "the worker and this program do not understand each other")
            .with_source(cause)
            .with_remedy("use the same release for both")
    })
}

/// `None` for a kind that the API does not have.
pub(super) fn event_out(event: RunEvent) -> Option<pb::Event> {
    Some(pb::Event { kind: Some(convert(event).ok()?) })
}

/// `None` for a kind that this release does not know.
pub(super) fn event_in(event: pb::Event) -> Result<Option<RunEvent>> {
    match event.kind {
        Some(pb::event::Kind::Finished(run)) => run_in(run).map(|run| Some(RunEvent::Finished(Box::new(run)))),
        kind => convert(kind),
    }
}

pub(super) fn run_in(run: pb::Run) -> Result<RunInfo> {
    let mut run: RunInfo = convert(run)?;
    run.error = run.error.map(|error| error.in_run(run.id, run.session_id));
    Ok(run)
}

pub(super) fn status(error: Error) -> Status {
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
    let error = if matches!(error.kind(), ErrorKind::Storage | ErrorKind::Damaged) {
        Error::new(error.kind(), "the worker's store has failed")
    } else {
        error
    };
    let mut status = Status::new(code, clip(&error.to_string(), 1000));
    status.metadata_mut().insert_bin(
        ERROR_KEY,
        MetadataValue::from_bytes(
            &serde_json::to_vec(&error).ok().filter(|json| json.len() < 4096).unwrap_or_default(),
        ),
    );
    status
}

pub(super) fn error(status: Status) -> Error {
    let own = status.metadata().get_bin(ERROR_KEY).and_then(|json| serde_json::from_slice(&json.to_bytes().ok()?).ok());
    own.unwrap_or_else(|| match status.code() {
        Code::OutOfRange | Code::InvalidArgument => Error::new(ErrorKind::InvalidInput, status.message()),
        _ => absent(status),
    })
}

pub(super) fn absent(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::new(ErrorKind::Unreachable, "the worker cannot be reached")
        .with_source(cause)
        .with_remedy("check that it is running")
}

/// A field that is JSON in the SDK, and its text in the API.
pub(crate) mod json_text {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use serde_json::Value;

    pub fn serialize<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<Value>(text).unwrap_or_default().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
        Value::deserialize(deserializer).map(|value| value.to_string())
    }
}
