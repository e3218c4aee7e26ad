//! Turns the value that a host's tool returns into the text that a model sees.

use std::io::{self, Write};

use serde::Serialize;
use serde::ser::Error as _;
use serde_json::ser::{CharEscape, CompactFormatter, Formatter};

/// Returns a value that serializes as a string as that string, and any other as compact JSON.
///
/// It does not go through a `Value`, which would sort a struct's fields and widen an `f32`.
pub(super) fn to_text(value: &impl Serialize) -> serde_json::Result<String> {
    let mut bytes = Vec::new();
    let formatter = BareString { is_nested: false };
    value.serialize(&mut serde_json::Serializer::with_formatter(
        &mut bytes, formatter,
    ))?;
    String::from_utf8(bytes).map_err(serde_json::Error::custom)
}

/// Writes compact JSON, but neither quotes nor escapes a string that is the whole value.
struct BareString {
    /// True once an array or an object has begun.
    is_nested: bool,
}

impl BareString {
    fn quote<W: Write + ?Sized>(&self, writer: &mut W) -> io::Result<()> {
        if self.is_nested {
            writer.write_all(b"\"")?;
        }
        Ok(())
    }
}

impl Formatter for BareString {
    fn begin_array<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.is_nested = true;
        CompactFormatter.begin_array(writer)
    }

    fn begin_object<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.is_nested = true;
        CompactFormatter.begin_object(writer)
    }

    fn begin_string<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.quote(writer)
    }

    fn end_string<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.quote(writer)
    }

    fn write_char_escape<W>(&mut self, writer: &mut W, escape: CharEscape) -> io::Result<()>
    where
        W: Write + ?Sized,
    {
        if self.is_nested {
            return CompactFormatter.write_char_escape(writer, escape);
        }
        let byte = match escape {
            CharEscape::Quote => b'"',
            CharEscape::ReverseSolidus => b'\\',
            CharEscape::Solidus => b'/',
            CharEscape::Backspace => 0x08,
            CharEscape::FormFeed => 0x0c,
            CharEscape::LineFeed => b'\n',
            CharEscape::CarriageReturn => b'\r',
            CharEscape::Tab => b'\t',
            CharEscape::AsciiControl(byte) => byte,
        };
        writer.write_all(&[byte])
    }

    /// A `RawValue` arrives as JSON, and may be a string too.
    fn write_raw_fragment<W>(&mut self, writer: &mut W, json: &str) -> io::Result<()>
    where
        W: Write + ?Sized,
    {
        if !self.is_nested
            && let Ok(text) = serde_json::from_str::<String>(json)
        {
            return writer.write_all(text.as_bytes());
        }
        writer.write_all(json.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use serde::Serialize;

    use super::to_text;

    #[derive(Serialize)]
    enum Status {
        Shipped,
        Late { weeks: f32, because: &'static str },
    }

    #[test]
    fn a_string_is_returned_as_it_is() {
        let every_ascii: String = (0..128_u8).map(char::from).chain("é語".chars()).collect();
        assert_eq!(to_text(&every_ascii).unwrap(), every_ascii);
        assert_eq!(to_text(&Some("\"quoted\"")).unwrap(), "\"quoted\"");
        assert_eq!(to_text(&Status::Shipped).unwrap(), "Shipped");
    }

    #[test]
    fn any_other_value_is_json_with_its_fields_in_order() {
        let late = Status::Late {
            weeks: 0.1,
            because: "a \"storm\"\n",
        };
        let json = r#"{"Late":{"weeks":0.1,"because":"a \"storm\"\n"}}"#;
        assert_eq!(to_text(&late).unwrap(), json);
        assert_eq!(to_text(&["a"]).unwrap(), r#"["a"]"#);
        assert_eq!(to_text(&()).unwrap(), "null");
    }
}
