//! The lines of the protocol, which is JSON-RPC 2.0.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{Error, Failure, Result};
use crate::tool::ToolError;

/// The notification by which either side takes a request back.
const CANCEL: &str = "$/cancel";
/// The sidecar skips a longer line, and cannot say which call it was.
const MAX_LINE_BYTES: usize = 32 << 20;
/// The same goes for JSON that is nested more deeply.
const MAX_DEPTH: usize = 127;

/// Something that has happened during a call.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// The event itself: an object with a `type`.
    #[serde(rename = "event")]
    pub data: Value,
    /// The place from which `runs.watch` can go on. Only that operation's events have one.
    pub cursor: Option<String>,
}

impl Event {
    /// The event's `type`, such as `started`, `text`, `tool_call` or `finished`.
    pub fn kind(&self) -> &str {
        self.data["type"].as_str().unwrap_or_default()
    }

    /// The next piece of the model's reply, if this is a `text` event.
    pub fn text(&self) -> Option<&str> {
        match self.kind() {
            "text" => self.data["text"].as_str(),
            _ => None,
        }
    }
}

/// A message from the sidecar.
pub(crate) enum Incoming {
    Reply {
        call: u64,
        reply: Result<Value>,
    },
    Event {
        call: u64,
        event: Event,
    },
    /// The sidecar waits for an answer to this.
    Request {
        id: Value,
        method: String,
        params: Value,
    },
    /// The sidecar no longer wants the request with this id to be carried out.
    Withdrawn(Value),
    /// A notification that this release does not know.
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    params: Value,
    result: Value,
    error: Option<RpcError>,
}

#[derive(Deserialize)]
struct RpcError {
    code: i64,
    message: String,
    #[serde(default)]
    data: Failure,
}

/// What can be read of any message, even of one that is nested too deeply to read whole.
#[derive(Deserialize)]
struct Envelope {
    #[serde(rename = "jsonrpc")]
    _version: String,
    #[serde(default)]
    id: Value,
    method: Option<String>,
}

impl Incoming {
    /// Reads a line. It fails if the line is no message of JSON-RPC.
    pub fn parse(line: &[u8]) -> Result<Self> {
        let Ok(envelope) = serde_json::from_slice::<Envelope>(line) else {
            let start = String::from_utf8_lossy(line).chars().take(200).collect();
            return Err(Error::Protocol(start));
        };
        let message = serde_json::from_slice::<Message>(line);

        let Some(method) = envelope.method else {
            let Some(call) = envelope.id.as_u64() else {
                return Ok(Self::Other);
            };
            let message = message.map_err(|cause| Error::Reply(Arc::new(cause)));
            let reply = message.and_then(Message::into_reply);
            return Ok(Self::Reply { call, reply });
        };
        // Parameters that cannot be read are null, which no handler accepts.
        let params = message.unwrap_or_default().params;
        if envelope.id.is_null() {
            return Ok(Self::notification(&method, params).unwrap_or(Self::Other));
        }
        let id = envelope.id;
        Ok(Self::Request { id, method, params })
    }

    fn notification(method: &str, params: Value) -> Option<Self> {
        match method {
            "event" => Some(Self::Event {
                call: params["request"].as_u64()?,
                event: serde_json::from_value(params).ok()?,
            }),
            CANCEL => Some(Self::Withdrawn(params["id"].clone())),
            _ => None,
        }
    }
}

impl Message {
    fn into_reply(self) -> Result<Value> {
        match self.error {
            None => Ok(self.result),
            Some(error) => Err(Error::Failed(Box::new(Failure {
                code: error.code,
                message: error.message,
                ..error.data
            }))),
        }
    }
}

/// The line that starts a call. It fails if the sidecar could not read it.
pub(crate) fn request(call: u64, method: &str, params: Value) -> Result<String> {
    let mut message = json!({"jsonrpc": "2.0", "id": call, "method": method});
    message["params"] = params;
    readable_line(&message)
}

/// The line that cancels a call.
pub(crate) fn cancel(call: u64) -> String {
    json!({"jsonrpc": "2.0", "method": CANCEL, "params": {"id": call}}).to_string()
}

/// The line that answers the sidecar's request `id`.
pub(crate) fn answer(id: &Value, outcome: Result<Value, ToolError>) -> String {
    let line = outcome.and_then(|result| {
        let mut message = json!({"jsonrpc": "2.0", "id": id});
        message["result"] = result;
        readable_line(&message).map_err(ToolError::lost_output)
    });
    line.unwrap_or_else(|error| {
        let message = &error.message[..error.message.floor_char_boundary(64 << 10)];
        let error = json!({"code": -32000, "message": message, "data": {"kind": error.kind}});
        json!({"jsonrpc": "2.0", "id": id, "error": error}).to_string()
    })
}

fn readable_line(message: &Value) -> Result<String> {
    if depth(message) > MAX_DEPTH {
        let cause = format!("it is nested more than {MAX_DEPTH} levels deep; flatten it");
        return Err(Error::Unsendable(cause));
    }
    let line = message.to_string();
    if line.len() > MAX_LINE_BYTES {
        let cause = "it is over the limit of 32 MiB; send less at once";
        return Err(Error::Unsendable(cause.into()));
    }
    Ok(line)
}

/// How many arrays and objects lie inside each other.
fn depth(value: &Value) -> usize {
    let deepest_inside = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(fields) => fields.values().map(depth).max(),
        _ => return 0,
    };
    1 + deepest_inside.unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nested(levels: usize) -> Value {
        (0..levels).fold(Value::Null, |inner, _| json!([inner]))
    }

    #[test]
    fn a_request_is_sent_only_if_a_json_parser_can_read_it() {
        let line = request(1, "echo", nested(MAX_DEPTH - 1)).unwrap();
        assert!(serde_json::from_str::<Value>(&line).is_ok());
        let too_deep = request(1, "echo", nested(MAX_DEPTH));
        assert!(matches!(too_deep, Err(Error::Unsendable(_))));
    }

    #[test]
    fn a_reply_that_is_too_deep_fails_only_its_call() {
        let line = json!({"jsonrpc": "2.0", "id": 7, "result": nested(200)}).to_string();
        assert!(matches!(
            Incoming::parse(line.as_bytes()),
            Ok(Incoming::Reply {
                call: 7,
                reply: Err(Error::Reply(_))
            })
        ));
    }
}
