//! The errors for an exchange that gave no reply of the provider's API.

use colossus_core::contracts::{Error, ErrorKind};

const MAX_MESSAGE_BYTES: usize = 1000;
/// How many words of an HTML page an error quotes.
const MAX_PAGE_WORDS: usize = 40;

/// Makes the error for a request that got no response.
pub(super) fn unreachable(origin: &str, cause: reqwest::Error) -> Error {
    let error = Error::new(ErrorKind::Unreachable, format!("cannot reach {origin}"))
        .with_source(cause.without_url());
    if error.message().contains("certificate") {
        return error
            .with_remedy("for a private authority, set network.caBundlePath")
            .with_retryable(false);
    }
    if [".amazonaws.com", ".api.aws", ".googleapis.com"]
        .iter()
        .any(|domain| origin.ends_with(domain))
    {
        return error.with_remedy("check the region, the network and any proxy");
    }
    error.with_remedy(
        "check that the server is running, and that the base URL and any proxy are right",
    )
}

/// Makes the error for a success with no reply in it, as a proxy gives when its provider has gone.
pub(crate) fn nothing() -> Error {
    let cause = "the provider answered with nothing";
    Error::new(ErrorKind::UnexpectedResponse, cause)
        .with_remedy("try again later, or check the base URL")
        .with_retryable(true)
}

/// Makes the error for a reply that broke off.
pub(crate) fn incomplete() -> Error {
    let cause = "the provider's reply stopped before its end";
    Error::new(ErrorKind::IncompleteReply, cause)
        .with_remedy("resume the run; no tool of that reply ran")
}

/// Makes the error for a body that is not of the API. Its message starts with `lead`.
pub(crate) fn unexpected(lead: &str, body: &str) -> Error {
    let what = if body.trim_start().starts_with('<') {
        format!("an HTML page: {}", shortened(&first_words_of_page(body)))
    } else {
        format!("something that is not a reply: {}", shortened(body))
    };
    Error::new(ErrorKind::UnexpectedResponse, format!("{lead} with {what}")).with_remedy(
        "check the base URL and the provider's kind, and any proxy or sign-in page between",
    )
}

fn first_words_of_page(html: &str) -> String {
    let words: Vec<_> = html
        .split('<')
        .filter_map(|piece| piece.split_once('>'))
        .filter(|(tag, _)| !tag.starts_with("style") && !tag.starts_with("script"))
        .flat_map(|(_, text)| text.split_whitespace())
        .take(MAX_PAGE_WORDS)
        .collect();
    words.join(" ")
}

/// Shortens a message between words, because half of a secret would get past redaction.
pub(super) fn shortened(text: &str) -> String {
    if text.len() <= MAX_MESSAGE_BYTES {
        return text.trim().into();
    }
    let head = &text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)];
    let (whole_words, _) = head.rsplit_once(char::is_whitespace).unwrap_or_default();
    format!("{} [...]", whole_words.trim())
}
