use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize, Serializer};

use super::{Error, ErrorKind, Result};

const TEXT: &str = "text/plain";
const MAX_TEXT_BYTES: usize = 1 << 20;
/// 5 MiB as base64, which is the least that a major provider takes.
const MAX_IMAGE_BYTES: usize = (5 << 20) / 4 * 3;

/// A text or an image that goes with a prompt.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    name: String,
    media_type: String,
    #[serde(default)]
    data: Arc<str>,
}

impl Attachment {
    /// Takes a PNG, JPEG or WebP image of up to 3.75 MiB, or UTF-8 text of up to 1 MiB. The bytes say which.
    pub fn new(name: &str, bytes: impl AsRef<[u8]>) -> Result<Self> {
        let bytes = bytes.as_ref();
        let name: String = name.chars().filter(|c| !c.is_control()).take(255).collect();
        let refuse = |cause: &str, remedy: &str| {
            Error::new(ErrorKind::InvalidInput, format!("the attachment {name} {cause}")).with_remedy(remedy)
        };
        let media_type = match bytes {
            [0x89, b'P', b'N', b'G', ..] => "image/png",
            [0xff, 0xd8, 0xff, ..] => "image/jpeg",
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
            _ => TEXT,
        };
        let data = if media_type != TEXT {
            if bytes.len() > MAX_IMAGE_BYTES {
                return Err(refuse("is over the limit of 3.75 MiB for an image", "scale it down"));
            }
            BASE64_STANDARD.encode(bytes)
        } else if bytes.len() > MAX_TEXT_BYTES {
            return Err(refuse("is no image, and is over the limit of 1 MiB for text", "let the agent read the file"));
        } else {
            let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0') && !text.starts_with("%PDF-"));
            let text = text.ok_or_else(|| refuse("is not UTF-8 text, PNG, JPEG or WebP", "save it as one of those"))?;
            text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
        };
        Ok(Self { name, media_type: media_type.into(), data: data.into() })
    }

    /// What the model is told that it is called.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// `text/plain`, `image/png`, `image/jpeg` or `image/webp`.
    pub fn media_type(&self) -> &str {
        &self.media_type
    }

    /// Whether [`data`](Self::data) is base64.
    pub fn is_image(&self) -> bool {
        self.media_type != TEXT
    }

    /// The text, or the image as base64.
    pub fn data(&self) -> &str {
        &self.data
    }

    #[doc(hidden)]
    pub fn bytes(&self) -> Vec<u8> {
        if self.is_image() {
            BASE64_STANDARD.decode(&*self.data).unwrap_or_default()
        } else {
            self.data.as_bytes().into()
        }
    }

    pub(crate) fn rewritten(self, rewrite: impl Fn(String) -> String) -> Self {
        let data = if self.is_image() { self.data } else { rewrite(self.data.to_string()).into() };
        Self { name: rewrite(self.name), data, ..self }
    }
}

impl std::fmt::Debug for Attachment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Attachment({:?}, {})", self.name, self.media_type)
    }
}

/// A listing of messages names attachments without their data.
pub(super) fn names<S: Serializer>(attachments: &[Attachment], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Named<'a> {
        name: &'a str,
        media_type: &'a str,
    }
    serializer.collect_seq(attachments.iter().map(|each| Named { name: &each.name, media_type: &each.media_type }))
}
