//! Reads server-sent events.
//!
//! The parser panics on a byte order mark, stalls on invalid UTF-8, is quadratic on a line that
//! arrives in pieces, and drops a last event that is not terminated. So it is fed only whole, valid
//! lines.

use colossus_core::contracts::{Error, ErrorKind, Result};
use eventsource_stream::{EventStreamError, Eventsource};
use futures_util::{Stream, StreamExt, stream};

/// Ends the last line and the last event, even after a CR that swallows the first line feed.
const TERMINATOR: &[u8] = b"\n\n\n";

/// Turns the chunks of a body into the `data` of each event.
pub(crate) fn events<B: AsRef<[u8]>>(
    body: impl Stream<Item = Result<B>>,
) -> impl Stream<Item = Result<String>> {
    let mut splitter = LineSplitter::default();
    let chunks_then_end = body.map(Some).chain(stream::iter([None]));
    let lines = chunks_then_end.flat_map(move |chunk| {
        let lines = match chunk {
            Some(Ok(bytes)) => splitter.push(bytes.as_ref()),
            Some(Err(error)) => return stream::iter(vec![Err(error)]),
            None => splitter.push(TERMINATOR),
        };
        stream::iter(lines.into_iter().map(Ok).collect::<Vec<_>>())
    });
    lines.eventsource().map(|event| match event {
        Ok(event) => Ok(event.data),
        Err(EventStreamError::Transport(error)) => Err(error),
        Err(_) => Err(Error::new(
            ErrorKind::IncompleteReply,
            "the stream of events is malformed",
        )),
    })
}

/// Joins chunks into lines, which may end in LF, CR or CRLF.
#[derive(Default)]
struct LineSplitter {
    partial_line: Vec<u8>,
    is_after_cr: bool,
}

impl LineSplitter {
    /// Returns the lines that these bytes complete, each ending in LF.
    fn push(&mut self, bytes: &[u8]) -> Vec<String> {
        let mut lines = Vec::new();
        for part in bytes.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')) {
            match part.split_last() {
                Some((b'\n', [])) if self.is_after_cr => {}
                Some((b'\r' | b'\n', text)) => {
                    self.partial_line.extend(text);
                    let line = String::from_utf8_lossy(&self.partial_line);
                    lines.push(format!("{}\n", line.trim_start_matches('\u{feff}')));
                    self.partial_line.clear();
                }
                _ => self.partial_line.extend(part),
            }
            self.is_after_cr = part.ends_with(b"\r");
        }
        lines
    }
}
