//! The texts, images and PDFs that go with a prompt or with a tool's result.

mod pdf;

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::{Error, ErrorKind, Result};

const TEXT: &str = "text/plain";
const PDF: &str = "application/pdf";
const MAX_TEXT_BYTES: usize = 1 << 20;
/// 5 MiB as base64, which is the least that a major provider takes.
const MAX_IMAGE_BYTES: usize = (5 << 20) / 4 * 3;
/// Two of these, as base64, fit in the 32 MB that Anthropic takes in one request.
const MAX_PDF_BYTES: usize = 10 << 20;

/// A text, an image or a PDF that goes with a prompt or with a tool's result.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attachment {
    name: String,
    media_type: String,
    #[serde(default)]
    data: Arc<str>,
    /// About how many pages it has, if it is a PDF.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pages: Option<u32>,
}

impl Attachment {
    /// The most attachments that one message may have.
    pub(crate) const MAX_PER_MESSAGE: usize = 16;
    /// The most bytes that one message's attachments may have as they are sent, which for an image
    /// or a PDF is as base64.
    pub(crate) const MAX_BYTES_PER_MESSAGE: usize = 20 << 20;

    /// Takes a PDF of up to 10 MiB, a PNG, JPEG or WebP image of up to 3.75 MiB, or UTF-8 text of
    /// up to 1 MiB. The bytes say which it is, but a name that ends in `.pdf` must be a PDF's.
    ///
    /// Fails with `InvalidInput` for anything else, and for a PDF that is cut off or encrypted.
    pub fn new(name: &str, bytes: impl AsRef<[u8]>) -> Result<Self> {
        let bytes = bytes.as_ref();
        let name: String = name.chars().filter(|c| !c.is_control()).take(255).collect();
        let mut pages = None;
        let (media_type, data) = if pdf::is_meant(&name, bytes) {
            pages = Some(check_pdf(&name, bytes)?);
            (PDF, BASE64_STANDARD.encode(bytes))
        } else if let Some(media_type) = image_type(bytes) {
            (media_type, encode_image(&name, bytes)?)
        } else {
            (TEXT, decode_text(&name, bytes)?)
        };
        Ok(Self {
            name,
            media_type: media_type.into(),
            data: data.into(),
            pages,
        })
    }

    /// Whether the bytes start as those of an image or a PDF do.
    #[doc(hidden)]
    pub fn is_media(bytes: &[u8]) -> bool {
        image_type(bytes).is_some() || bytes.starts_with(b"%PDF-")
    }

    /// Fails if these are more than one message may have.
    #[doc(hidden)]
    pub fn check_limits<'a>(attachments: impl IntoIterator<Item = &'a Self>) -> Result<()> {
        let sizes: Vec<usize> = attachments
            .into_iter()
            .map(|file| file.data.len())
            .collect();
        let bytes: usize = sizes.iter().sum();
        if sizes.len() > Self::MAX_PER_MESSAGE || bytes > Self::MAX_BYTES_PER_MESSAGE {
            let cause = "the attachments are over the limit of 16, or of 20 MiB as sent";
            return Err(Error::new(ErrorKind::InvalidInput, cause).with_remedy("attach fewer"));
        }
        Ok(())
    }

    /// What the model is told that it is called.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// `text/plain`, `application/pdf`, `image/png`, `image/jpeg` or `image/webp`.
    pub fn media_type(&self) -> &str {
        &self.media_type
    }

    /// Whether it is a text. Otherwise [`data`](Self::data) is base64.
    pub fn is_text(&self) -> bool {
        self.media_type == TEXT
    }

    /// Whether it is an image.
    pub fn is_image(&self) -> bool {
        self.media_type.starts_with("image/")
    }

    /// Whether it is a PDF.
    pub fn is_document(&self) -> bool {
        self.media_type == PDF
    }

    /// About how many pages it has, if it is a PDF.
    pub(crate) fn pages(&self) -> Option<u32> {
        self.pages
    }

    /// Returns the word that a model is told for its kind: `text`, `image` or `document`.
    #[doc(hidden)]
    pub fn kind(&self) -> &'static str {
        match self.media_type.as_str() {
            TEXT => "text",
            PDF => "document",
            _ => "image",
        }
    }

    /// The text, or the image or the PDF as base64.
    pub fn data(&self) -> &str {
        &self.data
    }

    /// Returns what stands for the attachment in a message's text. `inside` is its own text, or a
    /// note about an image or a PDF.
    #[doc(hidden)]
    pub fn tagged(&self, inside: &str) -> String {
        let name = serde_json::Value::from(self.name());
        format!("\n\n<attachment name={name}>\n{inside}\n</attachment>")
    }

    /// Returns what a policy is shown of the attachment: a text, or else its name.
    pub(crate) fn text_or_name(&self) -> &str {
        if self.is_text() {
            self.data()
        } else {
            self.name()
        }
    }

    /// Returns the text's bytes, or the decoded image or PDF.
    #[doc(hidden)]
    pub fn bytes(&self) -> Vec<u8> {
        if self.is_text() {
            self.data.as_bytes().into()
        } else {
            BASE64_STANDARD.decode(&*self.data).unwrap_or_default()
        }
    }

    /// Rewrites the name and, if this is one, the text.
    pub(crate) fn rewritten(self, rewrite: impl Fn(String) -> String) -> Self {
        let data = if self.is_text() {
            rewrite(self.data.to_string()).into()
        } else {
            self.data
        };
        Self {
            name: rewrite(self.name),
            data,
            ..self
        }
    }

    /// Returns the text of an attachment that is one.
    pub(crate) fn text(&self) -> Option<&str> {
        self.is_text().then(|| self.data())
    }

    /// Returns a text attachment with another text.
    pub(crate) fn with_text(&self, text: String) -> Self {
        Self {
            data: text.into(),
            ..self.clone()
        }
    }
}

/// Returns the media type of an image, going by its first bytes.
fn image_type(bytes: &[u8]) -> Option<&'static str> {
    if bytes.starts_with(b"\x89PNG") {
        Some("image/png")
    } else if bytes.starts_with(b"\xff\xd8\xff") {
        Some("image/jpeg")
    } else if bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WEBP") {
        Some("image/webp")
    } else {
        None
    }
}

fn encode_image(name: &str, bytes: &[u8]) -> Result<String> {
    if bytes.len() > MAX_IMAGE_BYTES {
        let cause = "is over the limit of 3.75 MiB for an image";
        return Err(refusal(name, cause, "scale it down"));
    }
    Ok(BASE64_STANDARD.encode(bytes))
}

/// Returns about how many pages a PDF has. Fails if no provider could read it.
fn check_pdf(name: &str, bytes: &[u8]) -> Result<u32> {
    if bytes.len() > MAX_PDF_BYTES {
        let cause = "is over the limit of 10 MiB for a PDF";
        return Err(refusal(name, cause, "compress it, or attach fewer pages"));
    }
    pdf::inspect(bytes).map_err(|fault| match fault {
        pdf::Fault::NotPdf => refusal(name, "is not a PDF", "save it as one, or correct its name"),
        pdf::Fault::CutOff => refusal(name, "is a PDF that is cut off", "get the whole file"),
        pdf::Fault::Encrypted => refusal(
            name,
            "is an encrypted PDF",
            "save a copy without its protection",
        ),
    })
}

fn decode_text(name: &str, bytes: &[u8]) -> Result<String> {
    if bytes.len() > MAX_TEXT_BYTES {
        let cause = "is no image or PDF, and is over the limit of 1 MiB for text";
        return Err(refusal(name, cause, "let the agent read the file"));
    }
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => {
            Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
        }
        _ => {
            let cause = "is not UTF-8 text, PDF, PNG, JPEG or WebP";
            Err(refusal(name, cause, "save it as one of those"))
        }
    }
}

fn refusal(name: &str, cause: &str, remedy: &str) -> Error {
    let cause = format!("the attachment {name} {cause}");
    Error::new(ErrorKind::InvalidInput, cause).with_remedy(remedy)
}

impl std::fmt::Debug for Attachment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Attachment({:?}, {})", self.name, self.media_type)
    }
}

/// An attachment without its data, as a listing of messages shows it.
#[derive(Serialize, JsonSchema)]
pub(super) struct AttachmentName {
    name: String,
    media_type: String,
}

/// Serializes attachments without their data.
pub(super) fn names<S: Serializer>(
    attachments: &[Attachment],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(attachments.iter().map(|attachment| AttachmentName {
        name: attachment.name.clone(),
        media_type: attachment.media_type.clone(),
    }))
}
