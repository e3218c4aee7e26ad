//! Turns a web page into readable text.

use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::gateway::Call;

use super::response::Fetched;

/// The parser takes quadratic time in the depth of a page, so it gets no more than this.
const MAX_HTML_BYTES: usize = 2 << 20;
const MAX_HTML_DEPTH: usize = 2000;
const LINE_WIDTH: usize = 120;
/// The tags that need not be closed, and so do not count towards a page's depth.
const UNCLOSED_TAGS: [&str; 19] = [
    "area", "br", "circle", "col", "dd", "dt", "hr", "img", "input", "li", "link", "meta",
    "option", "p", "path", "source", "td", "tr", "wbr",
];

/// Makes the result of `web.fetch`: the status and address, and then the page's text.
pub(super) fn readable_text(fetched: Fetched, call: &Call) -> Result<String> {
    let response = fetched.response;
    let mut is_cut = response.truncated;
    let mut text = response.body;
    if fetched.is_html {
        let length = shallow_length(&text[..text.floor_char_boundary(MAX_HTML_BYTES)]);
        if length < text.len() {
            is_cut = true;
            let why = "the page is over 2 MiB or nests too deeply; use network.http for its source";
            call.report_incomplete(None, why);
        }
        let laid_out = lay_out(&text[..length])?;
        // A program's page has not been redacted yet.
        if call.redactor().would_expose_secret(&text, &laid_out) {
            return Err(unreadable("laying it out would break up a secret"));
        }
        text = laid_out;
    }

    if is_cut {
        text += "\n[the rest of the page was cut]";
    }
    let status = response.status;
    Ok(format!("HTTP {status} {}\n\n{text}", response.url))
}

fn lay_out(html: &str) -> Result<String> {
    html2text::config::plain()
        .raw_mode(true)
        .allow_width_overflow()
        .no_link_wrapping()
        .string_from_read(html.as_bytes(), LINE_WIDTH)
        .map_err(unreadable)
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Tool, format!("cannot read the page: {cause}"))
        .with_remedy("use network.http for its source")
}

/// Returns how many bytes of a page come before it nests too deeply.
fn shallow_length(html: &str) -> usize {
    let mut depth = 0_usize;
    for (start, _) in html.match_indices('<') {
        let tag = &html[start + 1..];
        let closed_tag = tag.strip_prefix('/');
        let name = tag_name(closed_tag.unwrap_or(tag));
        let is_this_tag = |unclosed: &&str| unclosed.eq_ignore_ascii_case(name);
        if name.is_empty() || UNCLOSED_TAGS.iter().any(is_this_tag) {
            continue;
        }
        match closed_tag {
            Some(_) => depth = depth.saturating_sub(1),
            None => depth += 1,
        }
        if depth > MAX_HTML_DEPTH {
            return start;
        }
    }
    html.len()
}

fn tag_name(tag: &str) -> &str {
    let mut words = tag.split(|letter: char| !letter.is_ascii_alphanumeric());
    words.next().unwrap_or_default()
}
