//! Checks that a PDF is whole and open, and estimates its pages, without decompressing anything.

const HEADER: &[u8] = b"%PDF-";
const END_MARKER: &[u8] = b"%%EOF";
/// Readers look for the header and the end marker this far from a file's two ends.
const SLACK_BYTES: usize = 1024;
/// A stream that is shorter than this is more likely a glyph or a pattern than a page.
const MIN_PAGE_BYTES: usize = 512;

/// Why no provider could read a file.
#[derive(Debug, PartialEq)]
pub(super) enum Fault {
    NotPdf,
    CutOff,
    Encrypted,
}

/// Whether a file is meant to be a PDF, going by its first bytes or its name.
pub(super) fn is_meant(name: &str, bytes: &[u8]) -> bool {
    let start = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    start.trim_ascii_start().starts_with(HEADER) || name.to_ascii_lowercase().ends_with(".pdf")
}

/// Checks a PDF, and returns about how many pages it has.
pub(super) fn inspect(bytes: &[u8]) -> Result<u32, Fault> {
    if find(&bytes[..bytes.len().min(SLACK_BYTES)], HEADER).is_none() {
        return Err(Fault::NotPdf);
    }
    if !has_ending(bytes) {
        return Err(Fault::CutOff);
    }

    let mut page_objects: u32 = 0;
    let mut page_streams: u32 = 0;
    let mut rest = bytes;
    while !rest.is_empty() {
        let section = Section::take(&mut rest);
        if values_of(section.objects, b"/Encrypt").any(is_dictionary_or_reference) {
            return Err(Fault::Encrypted);
        }
        let types = values_of(section.objects, b"/Type");
        page_objects += types.filter(|value| is_name(value, b"/Page")).count() as u32;
        page_streams += u32::from(section.may_draw_page());
    }
    // Newer files compress their page objects. The stream that draws each page stays in view.
    let pages = if page_objects > 0 {
        page_objects
    } else {
        page_streams
    };
    Ok(pages.max(1))
}

/// Whether a file ends with the place of its index, which lies within it, and the end marker.
fn has_ending(bytes: &[u8]) -> bool {
    let is_padding = |byte: &u8| *byte == 0 || byte.is_ascii_whitespace();
    let padding = bytes
        .iter()
        .rev()
        .take_while(|byte| is_padding(byte))
        .count();
    let end = bytes.len() - padding;
    let tail = &bytes[end.saturating_sub(SLACK_BYTES)..end];
    let Some((before_marker, after_marker)) = split_at_last(tail, END_MARKER) else {
        return false;
    };
    let Some((_, digits)) = split_at_last(before_marker, b"startxref") else {
        return false;
    };
    let index_at = String::from_utf8_lossy(digits).trim().parse::<usize>();
    // A file that was added to, or is laid out for the web, has earlier markers too.
    let is_last_marker = find(after_marker, b" obj").is_none();
    is_last_marker && index_at.is_ok_and(|at| (1..end).contains(&at))
}

/// Some of a file's objects, and the stream of data that follows them, if any does.
struct Section<'a> {
    objects: &'a [u8],
    stream: &'a [u8],
}

impl<'a> Section<'a> {
    /// Takes the next section off the start of `rest`.
    fn take(rest: &mut &'a [u8]) -> Self {
        let (section, later) = split_at_first(rest, b"endstream");
        *rest = later;
        let is_keyword = |word: &[u8]| word == b"stream\n" || word == b"stream\r";
        let stream_at = section.windows(7).position(is_keyword);
        let (objects, stream) = section.split_at(stream_at.unwrap_or(section.len()));
        Self { objects, stream }
    }

    /// Whether the stream could be a page's. Fonts, images and indexes say what they are.
    fn may_draw_page(&self) -> bool {
        let Some((_, dictionary)) = split_at_last(self.objects, b"obj") else {
            return false;
        };
        let has_key = |key: &str| values_of(dictionary, key.as_bytes()).next().is_some();
        let is_other = has_key("/Type") || has_key("/Subtype") || has_key("/Length1");
        !is_other && self.stream.len() >= MIN_PAGE_BYTES
    }
}

/// Returns what follows each use of a dictionary's key.
fn values_of<'a>(objects: &'a [u8], key: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    let tails = (0..objects.len()).map(|at| &objects[at..]);
    let uses = tails.filter(move |tail| is_name(tail, key));
    uses.map(move |tail| tail[key.len()..].trim_ascii_start())
}

/// Whether `bytes` start with this name, and not with a longer one.
fn is_name(bytes: &[u8], name: &[u8]) -> bool {
    bytes.starts_with(name) && !bytes.get(name.len()).is_some_and(u8::is_ascii_alphanumeric)
}

fn is_dictionary_or_reference(value: &[u8]) -> bool {
    value.starts_with(b"<<") || value.first().is_some_and(u8::is_ascii_digit)
}

fn find(bytes: &[u8], word: &[u8]) -> Option<usize> {
    bytes.windows(word.len()).position(|part| part == word)
}

/// Returns what comes before and after a word. Without the word, everything comes before.
fn split_at_first<'a>(bytes: &'a [u8], word: &[u8]) -> (&'a [u8], &'a [u8]) {
    match find(bytes, word) {
        Some(at) => (&bytes[..at], &bytes[at + word.len()..]),
        None => (bytes, &[]),
    }
}

/// Returns what comes before and after the last use of a word.
fn split_at_last<'a>(bytes: &'a [u8], word: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let at = bytes.windows(word.len()).rposition(|part| part == word)?;
    Some((&bytes[..at], &bytes[at + word.len()..]))
}

#[cfg(test)]
mod tests {
    use super::{Fault, inspect};

    fn file(objects: &str) -> String {
        format!("%PDF-1.7\n{objects}\nstartxref\n9\n%%EOF\n")
    }

    fn stream(keys: &str, data: &str) -> String {
        format!("1 0 obj\n<<{keys}>>\nstream\n{data}\nendstream\nendobj\n")
    }

    #[test]
    fn pages_are_counted_by_their_objects_or_else_by_their_streams() {
        let objects = "<</Type /Pages>> <</Type /Page>> <</Type/Page/Parent 1 0 R>>";
        assert_eq!(inspect(file(objects).as_bytes()), Ok(2));

        let data = "x".repeat(600);
        let mut streams = stream("/Length 600", &data).repeat(3);
        streams += &stream("/Type/ObjStm", &data);
        streams += &stream("/Length1 900", &data);
        streams += &stream("/Length 1", "x");
        assert_eq!(inspect(file(&streams).as_bytes()), Ok(3));
    }

    #[test]
    fn only_a_key_outside_streams_means_encryption() {
        let quoting = stream("", "/Encrypt 5 0 R") + "<</EncryptMetadata false>>";
        assert_eq!(inspect(file(&quoting).as_bytes()), Ok(1));
        let index = stream("/Type/XRef/Encrypt 5 0 R", "x");
        assert_eq!(inspect(file(&index).as_bytes()), Err(Fault::Encrypted));
    }

    #[test]
    fn a_file_may_be_padded_but_not_cut_anywhere() {
        let whole = file(&stream("", "x"));
        let padded = whole.replace('\n', "\r\n") + &"\0".repeat(4000);
        assert_eq!(inspect(padded.as_bytes()), Ok(1));
        for length in 0..whole.trim_end().len() {
            assert!(inspect(&whole.as_bytes()[..length]).is_err(), "{length}");
        }
        let cut_addition = whole + "2 0 obj\n<<";
        assert_eq!(inspect(cut_addition.as_bytes()), Err(Fault::CutOff));
    }
}
