//! An attachment as JSON, with its content.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use colossus_core::contracts::{Attachment, Error, ErrorKind, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An attachment in a request or an answer. Reading one checks it.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "AttachmentFields", into = "AttachmentFields")]
pub(crate) struct SentAttachment(pub Attachment);

/// A file's name, with either its text or its bytes.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AttachmentFields {
    name: String,
    /// The content of a text file.
    text: Option<String>,
    /// The bytes of a PDF, of a PNG, JPEG or WebP image, or of UTF-8 text.
    base64: Option<String>,
}

impl From<SentAttachment> for AttachmentFields {
    fn from(SentAttachment(attachment): SentAttachment) -> Self {
        let name = attachment.name().into();
        let data = Some(attachment.data().into());
        if attachment.is_text() {
            Self {
                name,
                text: data,
                base64: None,
            }
        } else {
            Self {
                name,
                text: None,
                base64: data,
            }
        }
    }
}

impl TryFrom<AttachmentFields> for SentAttachment {
    type Error = Error;

    fn try_from(fields: AttachmentFields) -> Result<Self> {
        let refuse = |cause: &str| Error::new(ErrorKind::InvalidInput, cause);
        let bytes = match (fields.text, fields.base64) {
            (Some(text), None) => text.into_bytes(),
            (None, Some(encoded)) => BASE64_STANDARD
                .decode(encoded)
                .map_err(|_| refuse("`base64` is not base64"))?,
            _ => return Err(refuse("an attachment has either `text` or `base64`")),
        };
        Attachment::new(&fields.name, bytes).map(Self)
    }
}
