//! Passes a server's messages to rmcp one on each line, and mends those that it could not read.

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};

/// rmcp's limit on a message. It reports one that is larger.
pub(super) const MAX_MESSAGE_BYTES: usize = 16 << 20;
pub(super) const PIPE_BYTES: usize = 64 << 10;

/// Returns a server's output with each line mended.
pub(super) fn mended(
    output: impl AsyncRead + Send + Unpin + 'static,
) -> impl AsyncRead + Send + Unpin {
    let (reader, mut writer) = tokio::io::duplex(PIPE_BYTES);
    tokio::spawn(async move {
        let mut output = BufReader::new(output);
        loop {
            let mut line = Vec::new();
            if (&mut output)
                .take(MAX_MESSAGE_BYTES as u64 + 1)
                .read_until(b'\n', &mut line)
                .await?
                == 0
            {
                return std::io::Result::Ok(());
            }
            replace_lone_surrogates(&mut line);
            writer.write_all(&line).await?;
        }
    });
    reader
}

/// Replaces each escape of half a character with that of U+FFFD. A server that cuts a text in
/// JavaScript writes one, and no Rust string can hold it.
pub(super) fn replace_lone_surrogates(json: &mut [u8]) {
    let unit_at = |json: &[u8], start: usize| {
        let digits = json.get(start..start + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut start = 0;
    while let Some(offset) = json
        .get(start..)
        .and_then(|rest| memchr::memchr(b'\\', rest))
    {
        start += offset;
        match (unit_at(json, start), unit_at(json, start + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => start += 6,
            (Some(0xd800..0xe000), _) => json[start..start + 6].copy_from_slice(b"\\ufffd"),
            _ => {}
        }
        start += 2;
    }
}

#[test]
fn only_half_a_character_is_replaced() {
    let mut json = *br#""\ud83d\ude00 \ud83d \\ud83d \ude00\ud83d"\"#;
    replace_lone_surrogates(&mut json);
    assert_eq!(&json, br#""\ud83d\ude00 \ufffd \\ud83d \ufffd\ufffd"\"#);
}
