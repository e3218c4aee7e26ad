//! Hashes, and the one spelling of JSON that is hashed.

use std::io::{self, Write};

use serde_json::Value;
use sha2::{Digest, Sha256};

/// The SHA-256 of the bytes, in lower-case hex.
pub fn sha256_hex(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Writes JSON with sorted keys, no spaces, and every float in exponent form.
///
/// The result is the same whether or not a host switches on serde_json's `preserve_order` and
/// `arbitrary_precision`. Stored hashes depend on this exact spelling.
pub fn canonical_json(value: &Value) -> String {
    let mut json = Vec::new();
    // Writing to a vector cannot fail, and all that is written is UTF-8.
    let _ = write_canonical(&mut json, value);
    String::from_utf8(json).unwrap_or_default()
}

fn write_canonical(json: &mut Vec<u8>, value: &Value) -> io::Result<()> {
    match value {
        Value::Array(items) => {
            json.push(b'[');
            for (index, item) in items.iter().enumerate() {
                if index > 0 {
                    json.push(b',');
                }
                write_canonical(json, item)?;
            }
            json.push(b']');
        }
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|(key, _)| *key);
            json.push(b'{');
            for (index, (key, field)) in fields.into_iter().enumerate() {
                if index > 0 {
                    json.push(b',');
                }
                serde_json::to_writer(&mut *json, key)?;
                json.push(b':');
                write_canonical(json, field)?;
            }
            json.push(b'}');
        }
        Value::Number(number) if !number.is_i64() && !number.is_u64() => match number.as_f64() {
            Some(float) => write!(json, "{float:e}")?,
            None => write!(json, "{number}")?,
        },
        other => serde_json::to_writer(json, other)?,
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn canonical(text: &str) -> String {
        canonical_json(&serde_json::from_str(text).unwrap())
    }

    #[test]
    fn spelling_does_not_change_canonical_json() {
        let expected = r#"{"a":"é","b":[1.5e0,-2]}"#;
        assert_eq!(canonical(r#"{"b": [1.50, -2], "a": "\u00e9"}"#), expected);
        assert_eq!(canonical(r#"{"a": "é", "b": [15e-1, -2]}"#), expected);
    }

    /// `.ci/release` also runs this with serde_json's `preserve_order` and `arbitrary_precision`.
    #[test]
    fn pinned_hash_of_json() {
        let json = canonical(
            r#"{
                "n": [1.50, -2, 1E2, 0.1, 1.0],
                "huge": 1000000000000000000000000000000,
                "big": 18446744073709551615,
                "a": {"y": [true, "\u00e9\n"], "x": null}
            }"#,
        );
        assert_eq!(
            sha256_hex(&json),
            "456ad0f2b30bba3c19232951f504992a04d881661063e85cd962b9244207f7a5",
            "{json}"
        );
    }
}
