//! What the formats share in sending images and PDFs.

use std::borrow::Cow;

use colossus_core::contracts::{Attachment, Error, ErrorKind, Message};
use colossus_core::ports::ModelRequest;

use super::format::Profile;

/// Words by which providers refuse a PDF, or the part of a message that holds it.
const DOCUMENT_WORDS: [&str; 6] = ["pdf", "pdfs", "document", "documents", "file", "files"];
/// What servers that know no such part say, without naming it.
const UNKNOWN_PART: [&str; 4] = [
    "content must be a string",
    "content[].type",
    "invalid message format",
    "part type",
];

/// A prompt or a tool's result, as a model is shown it.
pub(super) struct Shown<'a> {
    /// The images and PDFs, as far as the model takes them.
    pub media: Vec<&'a Attachment>,
    /// The text, which names every attachment.
    pub text: Cow<'a, str>,
}

impl<'a> Shown<'a> {
    pub fn new(content: &'a str, attachments: &'a [Attachment], profile: &Profile) -> Self {
        let mut media = Vec::new();
        let mut text = Cow::from(content);
        for attachment in attachments {
            let inside = if attachment.is_text() {
                attachment.data()
            } else if attachment.is_document() && !profile.takes_documents {
                "[a PDF, which this model cannot read]"
            } else if attachment.is_image() && !profile.model.capabilities.images {
                "[an image, which this model cannot see]"
            } else {
                media.push(attachment);
                &format!("[the {}]", attachment.kind())
            };
            text.to_mut().push_str(&attachment.tagged(inside));
        }
        Self { media, text }
    }

    /// Says whose result this is, for a request that can hold a result only as text.
    #[cfg(feature = "anthropic")]
    pub fn name_tool_of(&mut self, message: &Message) {
        if let Message::Tool(result) = message {
            self.text = format!("[{} returned]\n{}", result.name, self.text).into();
        }
    }
}

#[cfg(feature = "openai")]
pub(super) fn data_url(media: &Attachment) -> String {
    format!("data:{};base64,{}", media.media_type(), media.data())
}

/// Returns a PDF's name with its extension, by which some providers tell what a file is.
pub(super) fn file_name(document: &Attachment) -> String {
    match document.name() {
        "" => "document.pdf".into(),
        name if name.ends_with(".pdf") => name.into(),
        name => format!("{name}.pdf"),
    }
}

/// Marks an error by which a provider refuses one of the request's PDFs, so that the session goes
/// on without them. The words for that are common ones, so they count only if a PDF was sent.
pub(super) fn blame_documents(
    error: Error,
    request: &ModelRequest<'_>,
    profile: &Profile,
) -> Error {
    let mut attachments = request.messages().iter().flat_map(Message::attachments);
    let has_sent_one = profile.takes_documents && attachments.any(Attachment::is_document);
    if !has_sent_one || !is_about_documents(&error) {
        return error;
    }
    let remedy = "the session's PDFs and images are now left out, so resume the run to go on \
        without them; if the model reads no PDFs, set its capabilities.documents to false";
    let rejection = Error::new(ErrorKind::RejectedImage, error.message()).with_remedy(remedy);
    match error.exchange() {
        Some(exchange) => rejection.with_exchange(exchange.into()),
        None => rejection,
    }
}

fn is_about_documents(error: &Error) -> bool {
    if !matches!(error.kind(), ErrorKind::Provider | ErrorKind::RejectedImage) {
        return false;
    }
    let message = error.message().to_lowercase();
    let mut words = message.split(|character: char| !character.is_alphanumeric());
    let names_one = words.any(|word| DOCUMENT_WORDS.contains(&word));
    // A server that has broken down may well mention a file of its own.
    (names_one && !error.is_retryable()) || UNKNOWN_PART.iter().any(|part| message.contains(part))
}
