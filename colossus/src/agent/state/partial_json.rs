//! Reads as much of a JSON value as has been written.

use serde_json::Value;

/// Returns the value that the start of a JSON text stands for. An open string, array or object is
/// closed, and a key without a value or a number that may go on is left out.
pub(super) fn parse_start(text: &str) -> Option<Value> {
    if let Ok(whole) = serde_json::from_str(text) {
        return Some(whole);
    }
    let scan = Scan::of(text);
    let closers: String = scan.closers.iter().rev().collect();
    if let Some(end) = scan.open_string_end {
        let closed = format!("{}\"{closers}", &text[..end]);
        if let Ok(value) = serde_json::from_str(&closed) {
            return Some(value);
        }
    }
    serde_json::from_str(&format!("{}{closers}", &text[..scan.complete_end])).ok()
}

/// Where an unfinished JSON text can be cut.
#[derive(Default)]
struct Scan {
    /// What closes each open array and object, outermost first.
    closers: Vec<char>,
    /// The end of the last complete value, or of the last opening bracket.
    complete_end: usize,
    /// If the text ends within a string that is a value, the end of its last whole character.
    open_string_end: Option<usize>,
}

impl Scan {
    fn of(text: &str) -> Self {
        let mut scan = Self::default();
        let mut expects_key = false;
        let mut position = 0;
        while let Some(&byte) = text.as_bytes().get(position) {
            position += 1;
            match byte {
                b'{' | b'[' => {
                    expects_key = byte == b'{';
                    scan.closers.push(if expects_key { '}' } else { ']' });
                    scan.complete_end = position;
                }
                b'}' | b']' => {
                    scan.closers.pop();
                    scan.complete_end = position;
                }
                b',' => {
                    expects_key = scan.closers.last() == Some(&'}');
                    scan.complete_end = position - 1;
                }
                b':' => expects_key = false,
                b'"' => match string_end(text, position) {
                    Ok(end) => {
                        position = end;
                        if !expects_key {
                            scan.complete_end = end;
                        }
                    }
                    Err(usable_end) => {
                        scan.open_string_end = (!expects_key).then_some(usable_end);
                        break;
                    }
                },
                _ => {}
            }
        }
        scan
    }
}

/// Returns the position after the quote that closes a string. If the text ends first, the error is
/// the position before any unfinished escape.
fn string_end(text: &str, mut position: usize) -> Result<usize, usize> {
    let bytes = text.as_bytes();
    loop {
        let length = match &bytes[position..] {
            [] => return Err(position),
            [b'"', ..] => return Ok(position + 1),
            // The first half of a surrogate pair needs its second.
            [
                b'\\',
                b'u',
                b'd' | b'D',
                b'8' | b'9' | b'a' | b'b' | b'A' | b'B',
                ..,
            ] => 12,
            [b'\\', b'u', ..] => 6,
            [b'\\', ..] => 2,
            _ => 1,
        };
        if position + length > bytes.len() {
            return Err(text.floor_char_boundary(position));
        }
        position += length;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_open_is_closed_and_what_may_change_is_left_out() {
        let cases = [
            (r#"{"a": "hel"#, json!({"a": "hel"})),
            (r#"{"a": "x\"#, json!({"a": "x"})),
            (r#"{"a": "x\ud83d\ude"#, json!({"a": "x"})),
            (r#"{"a": 1, "b"#, json!({"a": 1})),
            (r#"{"a": 1, "b":"#, json!({"a": 1})),
            (r#"{"a": [1, 2"#, json!({"a": [1]})),
            (r#"{"a": [{"b": "},", "c": tr"#, json!({"a": [{"b": "},"}]})),
        ];
        for (text, value) in cases {
            assert_eq!(parse_start(text), Some(value), "{text}");
        }
        assert_eq!(parse_start("Sure, here it is"), None);
    }

    #[test]
    fn every_start_of_an_object_is_a_value() {
        let text = r#"{"é": ["a\"\u00e9\ud83d\ude00", {"n": -1.5e3, "t": true}, []], "z": null}"#;
        for (end, _) in text.char_indices().skip(1) {
            let start = &text[..end];
            assert!(parse_start(start).is_some(), "{start}");
        }
    }
}
