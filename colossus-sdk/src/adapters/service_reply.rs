//! Reads the reply of a service such as a registry, a search engine or a policy server.

use colossus_core::contracts::{Error, ErrorKind, Result};
use reqwest::Response;

/// Reads a whole body. It fails if that is over `limit` bytes or breaks off.
pub(crate) async fn read_body(mut response: Response, limit: usize) -> Result<Vec<u8>> {
    let origin = response.url().origin().ascii_serialization();
    let failure = |how: &str| Error::new(ErrorKind::Tool, format!("the answer of {origin} {how}"));
    let broke_off = |cause: reqwest::Error| failure("broke off").with_source(cause.without_url());
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(broke_off)? {
        bytes.extend(chunk);
        if bytes.len() > limit {
            let kibibytes = limit >> 10;
            return Err(failure(&format!("is over the limit of {kibibytes} KiB")));
        }
    }
    Ok(bytes)
}

/// Makes the error for a request that got no response.
///
/// It names only the origin, because the rest of the URL may hold a credential.
#[allow(
    dead_code,
    reason = "with only the feature `network`, nothing calls it"
)]
pub(crate) fn no_answer(cause: reqwest::Error) -> Error {
    let origin = match cause.url() {
        Some(url) => url.origin().ascii_serialization(),
        None => "the server".into(),
    };
    Error::new(ErrorKind::Unreachable, format!("no answer from {origin}"))
        .with_source(cause.without_url())
        .with_remedy("check that it is running, and its address")
}
