//! Reads the body of a provider's response.

use bytes::Bytes;
use colossus_core::contracts::{Error, Result};
use colossus_core::gateway::Redactor;
use reqwest::Response;
use tokio::time::Instant;

use super::failure::{incomplete, nothing, unreachable};
use super::limits::Limits;
use crate::base::ProviderResponse;

/// How much of a body an error or a doctor is given.
const MAX_SHOWN_BYTES: usize = 16 * 1024;
/// How much is read for that. It is more, so that no secret is cut before it is redacted.
const MAX_START_BYTES: usize = 2 * MAX_SHOWN_BYTES;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// A response that is being read, within its provider's limits.
pub(crate) struct Body<'a> {
    limits: &'a Limits,
    redactor: &'a Redactor,
    pub(super) response: Response,
    deadline: Instant,
    bytes_read: usize,
    /// What [`shape`](Self::shape) has read ahead.
    peeked: Option<Bytes>,
    transcript: Option<Box<Transcript>>,
}

/// The exchange so far, which is kept only for a doctor.
struct Transcript {
    exchange: ProviderResponse,
    body_start: Vec<u8>,
}

/// The format of a body.
#[derive(PartialEq)]
pub(crate) enum Shape {
    Events,
    /// AWS's binary event stream.
    #[cfg(feature = "aws")]
    Frames,
    Json,
    Other,
}

impl<'a> Body<'a> {
    /// Wraps a response. With the request that was `sent`, errors can carry the whole exchange.
    pub(super) fn new(
        limits: &'a Limits,
        redactor: &'a Redactor,
        response: Response,
        deadline: Instant,
        sent: Option<ProviderResponse>,
    ) -> Self {
        let transcript = sent.map(|exchange| Transcript {
            exchange,
            body_start: Vec::new(),
        });
        Self {
            limits,
            redactor,
            response,
            deadline,
            bytes_read: 0,
            peeked: None,
            transcript: transcript.map(Box::new),
        }
    }

    /// Tells the format by the first byte that is not blank. It fails if there is none.
    ///
    /// Servers stream when asked not to, do not when asked to, and label neither.
    pub async fn shape(&mut self) -> Result<Shape> {
        let is_content = |byte: &u8| !byte.is_ascii_whitespace() && !BOM.contains(byte);
        while let Some(chunk) = self.chunk().await? {
            let Some(start) = chunk.iter().position(is_content) else {
                continue;
            };
            self.peeked = Some(chunk.slice(start..));
            return Ok(match chunk[start] {
                b'{' | b'[' => Shape::Json,
                // A comment, or one of the fields data, event, id and retry.
                b':' | b'd' | b'e' | b'i' | b'r' => Shape::Events,
                // A frame begins with its length, which is far below 16 MiB.
                #[cfg(feature = "aws")]
                0 => Shape::Frames,
                _ => Shape::Other,
            });
        }
        Err(nothing())
    }

    /// Reads the next part of the body, or returns `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        if self.peeked.is_some() {
            return Ok(self.peeked.take());
        }
        let has_begun = self.bytes_read > 0;
        let reading = self.response.chunk();
        let chunk = match self.limits.wait(self.deadline, has_begun, reading).await? {
            Ok(chunk) => chunk,
            Err(cause) if has_begun => return Err(incomplete().with_source(cause.without_url())),
            Err(cause) => return Err(unreachable(&self.limits.origin, cause)),
        };

        let bytes = chunk.as_deref().unwrap_or_default();
        if let Some(transcript) = &mut self.transcript
            && transcript.body_start.len() <= MAX_START_BYTES
        {
            transcript.body_start.extend(bytes);
        }
        self.bytes_read += bytes.len();
        self.limits.check_size(self.bytes_read)?;
        Ok(chunk)
    }

    /// Reads the rest of the body.
    pub async fn whole(&mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            bytes.extend(chunk);
        }
        Ok(bytes)
    }

    /// Reads enough of the body to say what it is, or as much as arrives.
    pub async fn start(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        while bytes.len() <= MAX_START_BYTES
            && let Ok(Some(chunk)) = self.chunk().await
        {
            bytes.extend(chunk);
        }
        bytes
    }

    /// Attaches the exchange that led to `error`, if it was kept for a doctor.
    pub fn explain(&mut self, error: Error) -> Error {
        let Some(transcript) = self.transcript.take() else {
            return error;
        };
        let header = |name| {
            let value = self.response.headers().get(name)?;
            Some(String::from_utf8_lossy(value.as_bytes()).into_owned())
        };
        let Transcript {
            mut exchange,
            body_start,
        } = *transcript;
        exchange.status = Some(self.response.status().as_u16());
        exchange.content_type = header("content-type");
        exchange.content_encoding = header("content-encoding");
        // Bytes that are invalid only at the end are a character that the read has cut.
        let is_lossy = body_start.utf8_chunks().count() > 1;
        exchange.body_encoding = if is_lossy { "utf-8-lossy" } else { "utf-8" }.into();

        // Redacted before the cut, which could leave half of a secret.
        let text = String::from_utf8_lossy(&body_start).into_owned();
        let text = self.redactor.redact_owned(text);
        exchange.body = text[..text.floor_char_boundary(MAX_SHOWN_BYTES)].into();
        exchange.truncated = text.len() > MAX_SHOWN_BYTES;
        exchange.explaining(error)
    }
}
