//! Reads a response as text, within a bound.

use std::collections::BTreeMap;

use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::gateway::{Call, TextFilter};
use encoding_rs::{Encoding, UTF_8};
use reqwest::Response;
use reqwest::header::{CONTENT_TYPE, SET_COOKIE};

use super::message::HttpResponse;

/// A response that has been read.
pub(crate) struct Fetched {
    pub response: HttpResponse,
    pub is_html: bool,
}

/// Reads at most `max_bytes` of a response, and tells `call` if that is not a whole success.
pub(super) async fn read(mut response: Response, max_bytes: usize, call: &Call) -> Result<Fetched> {
    let status = response.status();
    let broke_off = |cause: reqwest::Error| {
        let message = format!("the body of the {status} answer broke off");
        Error::new(ErrorKind::Tool, message).with_source(cause.without_url())
    };
    let mut bytes = Vec::new();
    while bytes.len() <= max_bytes
        && let Some(chunk) = response.chunk().await.map_err(broke_off)?
    {
        bytes.extend(chunk);
    }
    let is_truncated = bytes.len() > max_bytes;
    bytes.truncate(max_bytes);

    let content_type = content_type(&response);
    let encoding = declared_encoding(&content_type).unwrap_or(UTF_8);
    // A byte order mark overrides the header.
    let (text, encoding, is_malformed) = encoding.decode(&bytes);
    let is_binary = text.contains('\0');
    if is_truncated {
        call.report_incomplete(Some("body"), "the body is over sandbox.maxOutputBytes");
    } else if is_malformed || is_binary {
        let why = format!("the body is not text in {}", encoding.name());
        call.report_incomplete(Some("body"), why);
    }
    if !status.is_success() {
        call.report_failure(format!("the server answered {status}"));
    }

    let body = if is_binary {
        format!("[{} bytes that are not text]", bytes.len())
    } else if is_truncated {
        // The filter drops an end that could begin a secret.
        TextFilter::default().push(call.redactor(), &text)
    } else {
        call.redact_for_model(&text).into_owned()
    };
    Ok(Fetched {
        response: HttpResponse {
            status: status.as_u16(),
            url: response.url().to_string(),
            headers: headers_without_cookies(&response),
            truncated: is_truncated,
            body,
        },
        is_html: content_type.contains("html"),
    })
}

/// Returns the `Content-Type` in lower case, or nothing if there is none.
fn content_type(response: &Response) -> String {
    let header = response.headers().get(CONTENT_TYPE);
    let text = header.and_then(|header| header.to_str().ok());
    text.unwrap_or_default().to_ascii_lowercase()
}

fn declared_encoding(content_type: &str) -> Option<&'static Encoding> {
    let (_, parameters) = content_type.split_once("charset=")?;
    let label = parameters.split(';').next()?.trim_matches([' ', '"']);
    Encoding::for_label(label.as_bytes())
}

fn headers_without_cookies(response: &Response) -> BTreeMap<String, String> {
    let mut headers = BTreeMap::new();
    for (name, value) in response.headers() {
        if name != SET_COOKIE {
            let value = String::from_utf8_lossy(value.as_bytes());
            headers.insert(name.to_string(), value.into_owned());
        }
    }
    headers
}
