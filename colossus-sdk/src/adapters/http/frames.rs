//! Reads AWS's event stream, whose frames are binary and checksummed.

use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder};
use aws_smithy_eventstream::smithy::parse_response_headers;
use bytes::Bytes;
use colossus_core::contracts::Result;
use futures_util::{Stream, StreamExt, stream};
use serde_json::{Value, json};

use super::failure::incomplete;

/// Turns the chunks of a body into JSON: `{KIND: PAYLOAD}` for an event, and `{"error": ...}` for an
/// exception.
pub(crate) fn frames(
    body: impl Stream<Item = Result<Bytes>>,
) -> impl Stream<Item = Result<String>> {
    let mut decoder = MessageFrameDecoder::new_with_size_limits();
    let mut unread = bytes::BytesMut::new();
    body.flat_map(move |chunk| {
        let mut events = Vec::new();
        match chunk {
            Ok(chunk) => unread.extend_from_slice(&chunk),
            Err(error) => return stream::iter(vec![Err(error)]),
        }
        while let Some(event) = next_event(&mut decoder, &mut unread).transpose() {
            let is_damaged = event.is_err();
            events.push(event);
            if is_damaged {
                break;
            }
        }
        stream::iter(events)
    })
}

/// Takes one frame from the start of `unread`, if it is whole.
fn next_event(
    decoder: &mut MessageFrameDecoder,
    unread: &mut bytes::BytesMut,
) -> Result<Option<String>> {
    let damaged = |cause| incomplete().with_source(cause);
    let DecodedFrame::Complete(frame) = decoder.decode_frame(unread).map_err(damaged)? else {
        return Ok(None);
    };
    let headers = parse_response_headers(&frame).map_err(damaged)?;
    let kind = headers.smithy_type.as_str();
    let payload: Value = serde_json::from_slice(frame.payload()).map_err(|_| incomplete())?;
    let event = match headers.message_type.as_str() {
        "event" => json!({kind: payload}),
        _ => json!({"error": {"type": kind, "message": payload["message"]}}),
    };
    Ok(Some(event.to_string()))
}
