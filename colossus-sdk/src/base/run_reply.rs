//! The JSON of a run and of an error, as commands print them and operations reply with them.

use std::borrow::Cow;

use colossus_core::contracts::{Error, ErrorKind, RunId, RunInfo, RunStatus, TimelineEntry};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// A run as JSON. It has the id as both `id` and `run_id`, and its error is an [`ErrorReply`].
#[derive(Clone, Debug)]
pub struct RunReply {
    run: RunInfo,
    timeline: Option<Vec<TimelineEntry>>,
}

/// A run, with its id under both names.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Fields {
    #[serde(flatten)]
    run: RunInfo,
    /// The same as `id`.
    run_id: RunId,
    /// Its effects in order. Only `runs.show` and `runs.cancel` have them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    timeline: Option<Vec<TimelineEntry>>,
}

/// An error as JSON. Its message ends with its remedy, because scripts tend to show only that.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct ErrorReply(Error);

impl From<RunInfo> for RunReply {
    fn from(run: RunInfo) -> Self {
        Self {
            run,
            timeline: None,
        }
    }
}

impl RunReply {
    /// Adds the run's effects.
    #[must_use]
    pub fn with_timeline(self, timeline: Vec<TimelineEntry>) -> Self {
        Self {
            timeline: Some(timeline),
            ..self
        }
    }

    /// The run.
    #[cfg(feature = "operations")]
    pub fn run(&self) -> &RunInfo {
        &self.run
    }

    pub(crate) fn into_run(self) -> RunInfo {
        self.run
    }
}

impl From<&Error> for ErrorReply {
    fn from(error: &Error) -> Self {
        Self(with_message(error, &error.to_string()))
    }
}

/// A copy of `error` with another message.
pub(crate) fn with_message(error: &Error, message: &str) -> Error {
    let mut copy = Error::new(error.kind(), message).with_retryable(error.is_retryable());
    if let Some(remedy) = error.remedy() {
        copy = copy.with_remedy(remedy);
    }
    match error.run_id().zip(error.session_id()) {
        Some((run, session)) => copy.in_run(run, session),
        None => copy,
    }
}

/// The error that an [`ErrorReply`] was made from.
fn without_repeated_remedy(error: Error) -> Error {
    let ending = format!("; {}", error.remedy().unwrap_or_default());
    match error.message().strip_suffix(&ending) {
        Some(message) => with_message(&error, message),
        None => error,
    }
}

impl Serialize for RunReply {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { mut run, timeline } = self.clone();
        run.error = run.error.map(|error| ErrorReply::from(&error).0);
        Fields {
            run_id: run.id,
            run,
            timeline,
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RunReply {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut json = serde_json::Map::deserialize(deserializer)?;
        replace_unknown_names(&mut json);
        let Fields {
            mut run, timeline, ..
        } = serde_json::from_value(json.into()).map_err(serde::de::Error::custom)?;
        run.error = run.error.map(without_repeated_remedy);
        Ok(Self { run, timeline })
    }
}

/// Turns a newer worker's status or kind of error into an error of the run's, so that it fails
/// no whole listing and is never taken for a success.
fn replace_unknown_names(run: &mut serde_json::Map<String, Value>) {
    let status = run
        .get("status")
        .and_then(Value::as_str)
        .unwrap_or_default();
    if status.parse::<RunStatus>().is_err() {
        let cause = format!("this release does not know the run's status, {status:?}");
        let error = Error::new(ErrorKind::UnexpectedResponse, cause);
        if run.get("error").is_none_or(Value::is_null) {
            run.insert("error".into(), serde_json::json!(error));
        }
        run.insert("status".into(), RunStatus::Running.as_str().into());
    }
    if let Some(Value::String(kind)) = run.get_mut("error").and_then(|error| error.get_mut("kind"))
        && kind.parse::<ErrorKind>().is_err()
    {
        *kind = ErrorKind::UnexpectedResponse.to_string();
    }
}

impl JsonSchema for RunReply {
    fn schema_name() -> Cow<'static, str> {
        "Run".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Fields::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(status: &str, error: Value) -> RunInfo {
        let id = "01900000-0000-7000-8000-000000000001";
        let json = json!({
            "id": id, "run_id": id, "session_id": id, "status": status, "error": error,
            "role": "", "profile": "", "model": "", "output": "", "event_count": 0,
            "usage": colossus_core::contracts::Usage::default(), "unknown_effects": [],
            "started_at": "2026-01-01T00:00:00Z", "elapsed_seconds": 0,
        });
        serde_json::from_value::<RunReply>(json).unwrap().into_run()
    }

    #[test]
    fn an_unknown_status_or_kind_is_read_as_an_error() {
        let paused = read("paused", Value::Null);
        assert!(paused.error.unwrap().message().contains("paused"));

        let error = json!({"kind": "quota", "message": "used up", "retryable": false});
        let error = read("failed", error).error.unwrap();
        assert_eq!(error.kind(), ErrorKind::UnexpectedResponse);
        assert_eq!(error.message(), "used up");
    }

    #[test]
    fn the_remedy_ends_the_message_only_in_json() {
        let mut run = read("failed", Value::Null);
        run.error = Some(Error::new(ErrorKind::Busy, "it is in use").with_remedy("wait"));
        let json = json!(RunReply::from(run));
        assert_eq!(json["error"]["message"], "it is in use; wait");

        let run = serde_json::from_value::<RunReply>(json).unwrap().into_run();
        let error = run.error.unwrap();
        assert_eq!(error.to_string(), "it is in use; wait");
        assert_eq!(error.run_id(), Some(run.id));
    }
}
