//! One row of the table of operations.

use colossus_core::contracts::{Error, ErrorKind, Result};
use futures_util::future::BoxFuture;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::local::Local;

/// An operation that has its request, and gives its reply as JSON when it is awaited.
pub(crate) type PreparedCall = BoxFuture<'static, Result<Value>>;

/// An operation as a server sees it: with JSON in place of its types.
pub(crate) struct Row {
    /// The name, which is that of its command where it has one, such as `sessions.list`.
    pub name: &'static str,
    pub doc_lines: &'static [&'static str],
    pub access: Access,
    pub effect: Effect,
    /// Whether events come before its reply.
    pub is_stream: bool,
    pub request_schema: fn() -> Schema,
    pub reply_schema: fn() -> Schema,
    /// Reads a request, and does nothing yet. It fails only if the request does not fit.
    pub prepare: fn(Local, Value) -> Result<PreparedCall>,
}

/// Who may call an operation through a worker. The caller's scopes are checked as well.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Access {
    /// An enrolled application, and the owner.
    Application,
    /// Only the workspace's own programs.
    Owner,
}

/// What an operation can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Effect {
    /// It changes nothing, so it also works on a read-only handle.
    Read,
    /// It changes records, and calls no model or tool.
    Write,
    /// It calls models or tools, under the access rules.
    Act,
    /// It makes a change that needs an approval, which the owner gives by asking for it.
    Administer,
}

#[cfg(feature = "worker")]
impl Effect {
    /// Whether it can change anything outside the journal.
    pub(crate) fn reaches_outside(self) -> bool {
        matches!(self, Self::Act | Self::Administer)
    }
}

/// The error of a call that was given up while it may have been changing something.
pub(crate) fn cut_short(how: &str) -> Error {
    Error::new(
        ErrorKind::OutcomeUnknown,
        format!("{how}, and may or may not have had its effect"),
    )
    .with_remedy("look at the unknown effects and at the record before you make it again")
}

/// Reads a request. An error names the field.
pub(crate) fn parse_request<R: DeserializeOwned>(request: Value) -> Result<R> {
    if !request.is_object() {
        let cause = "the request is not an object";
        return Err(
            Error::new(ErrorKind::InvalidInput, cause).with_remedy("give its fields by name")
        );
    }
    serde_path_to_error::deserialize(request).map_err(|cause| wrong_request(&cause))
}

fn wrong_request(cause: &serde_path_to_error::Error<serde_json::Error>) -> Error {
    let mut cause = cause.to_string();
    // A string in the wrong place may be a secret.
    if let Some((place, rest)) = cause.split_once("invalid type: string \"")
        && let Some((_, expected)) = rest.rsplit_once("\", expected")
    {
        cause = format!("{place}invalid type: string, expected{expected}");
    }
    let cause = colossus_core::domain::clip(&cause, 1000);
    Error::new(
        ErrorKind::InvalidInput,
        format!("the request is wrong: {cause}"),
    )
    .with_remedy("compare it with the operation's schema")
}

/// The JSON Schema of what can be read as a `T`. It stands alone, with its own definitions.
pub(crate) fn request_schema<T: JsonSchema>() -> Schema {
    let generator = SchemaSettings::draft2020_12()
        .for_deserialize()
        .into_generator();
    generator.into_root_schema_for::<T>()
}

/// The JSON Schema of what a `T` is written as. It stands alone, with its own definitions.
pub(crate) fn reply_schema<T: JsonSchema>() -> Schema {
    let generator = SchemaSettings::draft2020_12()
        .for_serialize()
        .into_generator();
    generator.into_root_schema_for::<T>()
}
