//! The messages of JSON-RPC 2.0.

use colossus_core::contracts::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::base::run_reply::ErrorReply;
use crate::call::messages::ToClient;
use crate::operations::call::OperationEvent;

/// The notification by which either side takes a request back.
pub(super) const CANCEL: &str = "$/cancel";
/// Starts the ids of the runtime's requests, so that they look like none of the client's.
const REQUEST_ID_PREFIX: &str = "colossus-";

/// The code of an error.
#[derive(Clone, Copy)]
pub(super) enum Code {
    ParseError = -32700,
    InvalidRequest = -32600,
    MethodNotFound = -32601,
    InvalidParams = -32602,
    #[cfg(feature = "acp")]
    InternalError = -32603,
    /// The operation was called, and failed. The error's `data.kind` says how.
    OperationFailed = -32000,
}

/// An error response.
pub(super) struct Failure {
    pub code: Code,
    pub error: Error,
}

impl Code {
    pub fn with(self, error: Error) -> Failure {
        Failure { code: self, error }
    }

    /// A failure that is the client's mistake.
    pub fn because(self, cause: impl Into<String>, remedy: &str) -> Failure {
        self.with(Error::new(ErrorKind::InvalidInput, cause).with_remedy(remedy))
    }
}

/// A message from the client.
pub(super) enum Incoming {
    /// A request or, without an id, a notification.
    Call {
        id: Option<Value>,
        method: String,
        params: Value,
    },
    /// The answer to one of the runtime's requests. `None` is an id that is not the runtime's.
    Answer {
        id: Option<u64>,
        answer: Result<Value>,
    },
    /// Something else. It is answered with this failure.
    Invalid { id: Value, failure: Failure },
}

impl Incoming {
    /// Reads a line. Returns `None` for a blank one.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let line = line
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(line)
            .trim_ascii();
        if line.is_empty() {
            return None;
        }
        let invalid = |failure| Self::Invalid {
            id: Value::Null,
            failure,
        };
        Some(match serde_json::from_slice(line) {
            Ok(Value::Object(message)) => Self::from_object(message),
            Ok(_) => invalid(Code::InvalidRequest.because(
                "a message is not an object",
                "send one object on each line, and no batch",
            )),
            Err(cause) => Self::Invalid {
                id: call_named_in(line).unwrap_or_default(),
                failure: Code::ParseError.because(
                    format!("a line is not JSON: {cause}"),
                    "send one message on each line, in UTF-8",
                ),
            },
        })
    }

    fn from_object(mut message: Map<String, Value>) -> Self {
        let id = message.remove("id");
        let invalid = |id: Option<Value>, cause: &str| Self::Invalid {
            id: id.unwrap_or_default(),
            failure: Code::InvalidRequest.because(cause, "send a message of JSON-RPC 2.0"),
        };
        if id
            .as_ref()
            .is_some_and(|id| !(id.is_string() || id.is_number() || id.is_null()))
        {
            return invalid(None, "`id` is neither a string nor a number");
        }
        if message
            .get("jsonrpc")
            .is_none_or(|version| version != "2.0")
        {
            return invalid(id, "`jsonrpc` is not \"2.0\"");
        }
        if let Some(Value::String(method)) = message.remove("method") {
            let params = message.remove("params").filter(|params| !params.is_null());
            return Self::Call {
                id,
                method,
                params: params.unwrap_or_else(|| json!({})),
            };
        }

        let answer = match (message.remove("error"), message.remove("result")) {
            (Some(error), _) if !error.is_null() => Err(read_error(&error)),
            (_, Some(result)) => Ok(result),
            _ => return invalid(id, "the message has no `method`, `result` or `error`"),
        };
        Self::Answer {
            id: id.as_ref().and_then(Value::as_str).and_then(request_number),
            answer,
        }
    }
}

/// The id of a call whose parameters alone cannot be read, as when they are nested too deeply.
pub(super) fn call_named_in(line: &[u8]) -> Option<Value> {
    #[derive(Deserialize)]
    struct Envelope {
        id: Value,
        #[serde(rename = "method")]
        _method: String,
    }
    let Envelope { id, .. } = serde_json::from_slice(line).ok()?;
    Some(id).filter(|id| id.is_string() || id.is_number())
}

/// The id of the runtime's request that a line which cannot be read seems to answer.
pub(super) fn request_named_in(line: &[u8]) -> Option<u64> {
    let text = String::from_utf8_lossy(line);
    let (_, rest) = text.split_once(&format!("\"{REQUEST_ID_PREFIX}"))?;
    rest.split_once('"')?.0.parse().ok()
}

/// Reads a client's error. Its `data.kind` can say that the outcome is unknown.
fn read_error(error: &Value) -> Error {
    let kind = error["data"]["kind"]
        .as_str()
        .and_then(|kind| kind.parse().ok());
    let message = error["message"]
        .as_str()
        .or(error.as_str())
        .unwrap_or("the client gave no reason");
    Error::new(kind.unwrap_or(ErrorKind::Tool), message)
}

/// The line that answers the client's request `id`.
pub(super) fn response(id: &Value, outcome: Result<Value, Failure>) -> String {
    let mut message = json!({"jsonrpc": "2.0", "id": id});
    match outcome {
        Ok(result) => message["result"] = result,
        Err(Failure { code, error }) => {
            let data = ErrorReply::from(&error);
            message["error"] =
                json!({"code": code as i32, "message": error.to_string(), "data": data});
        }
    }
    message.to_string()
}

/// The line for a message of the call `call_id`, if it needs one.
pub(super) fn line_for(message: ToClient, call_id: &Value) -> Option<String> {
    let line = match message {
        ToClient::Began(ids) => event(call_id, OperationEvent::started(ids?)),
        ToClient::Event {
            cursor,
            event: happened,
        } => event(call_id, OperationEvent::new(cursor, happened)),
        ToClient::Request { id, request: asked } => {
            let (method, mut params) = asked.to_json();
            if !call_id.is_null() {
                params["$call"] = call_id.clone();
            }
            request(id, method, params)
        }
        ToClient::Withdrawn(id) => notification(CANCEL, json!({"id": request_id(id)})),
        ToClient::Reply(reply) => response(
            call_id,
            reply.map_err(|error| Code::OperationFailed.with(error)),
        ),
    };
    Some(line)
}

/// The line for an event of a call. `event` has the fields `cursor` and `event`.
pub(super) fn event(call_id: &Value, event: impl Serialize) -> String {
    #[derive(Serialize)]
    struct Params<'a, E> {
        request: &'a Value,
        #[serde(flatten)]
        event: E,
    }
    notification(
        "event",
        Params {
            request: call_id,
            event,
        },
    )
}

/// The number in the id of one of the runtime's requests.
pub(super) fn request_number(id: &str) -> Option<u64> {
    id.strip_prefix(REQUEST_ID_PREFIX)?.parse().ok()
}

fn request_id(number: u64) -> String {
    format!("{REQUEST_ID_PREFIX}{number}")
}

/// The line for one of the runtime's requests.
pub(super) fn request(number: u64, method: &str, params: impl Serialize) -> String {
    json!({"jsonrpc": "2.0", "id": request_id(number), "method": method, "params": params})
        .to_string()
}

pub(super) fn notification(method: &str, params: impl Serialize) -> String {
    #[derive(Serialize)]
    struct Notification<'a, P> {
        jsonrpc: &'a str,
        method: &'a str,
        params: P,
    }
    let message = Notification {
        jsonrpc: "2.0",
        method,
        params,
    };
    serde_json::to_string(&message).unwrap_or_default()
}
