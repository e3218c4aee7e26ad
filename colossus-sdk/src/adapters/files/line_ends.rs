//! Keeps a file's style of line ends, LF or CRLF, when text is added to it.

/// Whether most of the lines end in CRLF.
pub(super) fn uses_crlf(bytes: &[u8]) -> bool {
    let crlf_count = bytes.windows(2).filter(|pair| pair == b"\r\n").count();
    let line_count = bytes.iter().filter(|&&byte| byte == b'\n').count();
    2 * crlf_count > line_count
}

/// Returns `text` with every line ending in LF.
pub(super) fn with_lf(text: &str) -> String {
    text.replace("\r\n", "\n")
}

/// Returns `text` with every line ending in CRLF.
pub(super) fn with_crlf(text: &str) -> String {
    with_lf(text).replace('\n', "\r\n")
}
