//! Reads and writes lines on threads of their own, so that a blocked pipe blocks no executor.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use tokio::sync::{mpsc, oneshot};

use super::rpc::{Code, Incoming};
use crate::call::messages::MAX_MESSAGE_BYTES;

/// How many lines may wait to be written. Whoever has another waits.
const MAX_WAITING_LINES: usize = 16;

/// A line from the client.
pub(super) enum Line {
    /// Its bytes, with its line break.
    Whole(Vec<u8>),
    /// Its first bytes. It was over the limit, and the rest has been skipped.
    TooLong(Vec<u8>),
}

impl Line {
    /// Reads it as a message. Returns `None` for a blank line.
    pub fn parse(&self) -> Option<Incoming> {
        match self {
            Self::Whole(bytes) => Incoming::parse(bytes),
            Self::TooLong(_) => Some(Incoming::Invalid {
                id: serde_json::Value::Null,
                failure: Code::InvalidRequest
                    .because("a message is over the limit of 32 MiB", "send less at once"),
            }),
        }
    }
}

/// Starts to read `input`. The channel closes at its end.
pub(super) fn read_lines(input: impl Read + Send + 'static) -> io::Result<mpsc::Receiver<Line>> {
    let (sender, lines) = mpsc::channel(1);
    let mut input = BufReader::with_capacity(64 << 10, input);
    std::thread::Builder::new()
        .name("colossus-stdin".into())
        .spawn(move || {
            while let Ok(Some(line)) = read_line(&mut input) {
                if sender.blocking_send(line).is_err() {
                    break;
                }
            }
        })?;
    Ok(lines)
}

fn read_line(input: &mut impl BufRead) -> io::Result<Option<Line>> {
    let mut bytes = Vec::new();
    input
        .take(MAX_MESSAGE_BYTES as u64 + 1)
        .read_until(b'\n', &mut bytes)?;
    if bytes.is_empty() {
        return Ok(None);
    }
    if bytes.len() > MAX_MESSAGE_BYTES && !bytes.ends_with(b"\n") {
        input.skip_until(b'\n')?;
        return Ok(Some(Line::TooLong(bytes)));
    }
    Ok(Some(Line::Whole(bytes)))
}

/// Starts to write lines to `output`. The channel closes if that fails. The second value
/// completes once every sender has been dropped and all is written.
pub(super) fn write_lines(
    output: impl Write + Send + 'static,
) -> io::Result<(mpsc::Sender<String>, oneshot::Receiver<()>)> {
    let (sender, lines) = mpsc::channel(MAX_WAITING_LINES);
    let (report_end, ended) = oneshot::channel();
    std::thread::Builder::new()
        .name("colossus-stdout".into())
        .spawn(move || {
            // A client that has closed its pipe cannot be told so.
            let _ = write_all(lines, BufWriter::with_capacity(64 << 10, output));
            let _ = report_end.send(());
        })?;
    Ok((sender, ended))
}

fn write_all(mut lines: mpsc::Receiver<String>, mut output: impl Write) -> io::Result<()> {
    while let Some(line) = lines.blocking_recv() {
        writeln!(output, "{line}")?;
        if lines.is_empty() {
            output.flush()?;
        }
    }
    Ok(())
}
