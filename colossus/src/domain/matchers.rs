//! The patterns by which a secret is recognized.
//!
//! Each matcher starts where its pattern would begin. If it matches, it returns the offset at which
//! the secret starts, and leaves the cursor at the secret's end.

use super::cursor::Cursor;
use super::known_secrets::KnownSecret;
use super::ordinary::{is_placeholder, looks_random};

const KEY_BEGIN: &str = "-----BEGIN ";
const KEY_DASHES: &str = "-----";
/// This is longer than a 16,384-bit RSA key.
const MAX_KEY_BYTES: usize = 16 * 1024;
const MAX_LABEL_BYTES: usize = 48;
/// The longest authority of a URL, or value of a variable, that is examined.
const MAX_VALUE_BYTES: usize = 2048;
/// A shorter run of base64's characters may be a word.
const MIN_BASE64_BYTES: usize = 16;
const SCHEMES: [&str; 6] = ["bearer", "basic", "token", "bot", "apikey", "negotiate"];

pub(super) type Matcher = fn(&mut Cursor<'_>) -> Option<usize>;

/// The matcher whose pattern can begin with this byte, for secrets that nobody has named.
pub(super) fn matcher_for(first_byte: u8) -> Option<Matcher> {
    match first_byte {
        b'a' | b'A' => Some(authorization),
        b'-' => Some(private_key),
        b':' => Some(url_password),
        b'K' | b'T' | b'S' | b'P' => Some(random_variable),
        _ => None,
    }
}

/// Matches a known secret, in the places where that secret is to be redacted.
pub(super) fn known_secret(cursor: &mut Cursor<'_>, secret: &KnownSecret) -> Option<usize> {
    let match_start = cursor.offset;
    match secret {
        KnownSecret::Anywhere(value) => {
            cursor.expect(value)?;
            Some(match_start)
        }
        KnownSecret::AfterName { name, value } => assignment(cursor, name, value),
        KnownSecret::InEnvLine { name, value } => {
            let start = assignment(cursor, name, value)?;
            let is_spaced = cursor.text[match_start..start].contains([' ', ':']);
            (!is_spaced).then_some(start)
        }
    }
}

/// Matches `NAME=value`, also spaced or quoted as in YAML, JSON or a command.
fn assignment(cursor: &mut Cursor<'_>, name: &str, value: &str) -> Option<usize> {
    cursor.expect(name)?;
    cursor.take_while(64, is_padding);
    if !cursor.skip_one(|byte| matches!(byte, b':' | b'=')) {
        return None;
    }
    cursor.take_while(64, is_padding);

    let start = cursor.offset;
    cursor.expect(value)?;
    let goes_on = cursor.skip_one(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    (!goes_on).then_some(start)
}

/// Matches the token of `Authorization: Bearer TOKEN`, also quoted as in JSON or a command.
fn authorization(cursor: &mut Cursor<'_>) -> Option<usize> {
    cursor.expect_any_case("authorization")?;
    cursor.take_while(8, is_padding);
    if !cursor.skip_one(|byte| matches!(byte, b':' | b'=' | b',')) {
        return None;
    }
    cursor.take_while(8, is_padding);

    let after_name = cursor.offset;
    let word = cursor.take_while(16, |byte| byte.is_ascii_alphabetic());
    let has_scheme = is_scheme(word) && !cursor.take_while(8, |byte| byte == b' ').is_empty();
    if !has_scheme {
        cursor.offset = after_name;
    }

    let start = cursor.offset;
    let token = cursor.take_while(MAX_KEY_BYTES, |byte| {
        is_base64(byte) || matches!(byte, b'.' | b'_' | b'~' | b'-')
    });
    let is_function_call = cursor.rest().starts_with('(');
    (looks_like_token(token, has_scheme) && !is_function_call).then_some(start)
}

/// Whether what follows an authorization header's name is a credential. Prose and source code name
/// the header far more often than they hold one.
fn looks_like_token(token: &str, has_scheme: bool) -> bool {
    let is_constant = token.contains('_') && !token.bytes().any(|byte| byte.is_ascii_lowercase());
    if is_constant || token.contains(".env") {
        return false;
    }
    if !has_scheme {
        return token.len() >= 20 && has_digit(token);
    }
    let is_word = token
        .trim_end_matches('.')
        .bytes()
        .all(|byte| byte.is_ascii_lowercase());
    let min_length = if is_word { 16 } else { 8 };
    token.len() >= min_length
}

/// Whether a header's value begins with an authorization scheme, such as `Bearer`.
pub fn has_scheme(value: &str) -> bool {
    value
        .trim_start()
        .split_once(' ')
        .is_some_and(|(word, _)| is_scheme(word))
}

fn is_scheme(word: &str) -> bool {
    SCHEMES
        .iter()
        .any(|scheme| word.eq_ignore_ascii_case(scheme))
}

/// Matches the password of `://user:PASSWORD@`.
fn url_password(cursor: &mut Cursor<'_>) -> Option<usize> {
    cursor.expect("://")?;
    let authority_start = cursor.offset;
    let authority = cursor.take_while(MAX_VALUE_BYTES, |byte| {
        byte.is_ascii_graphic() && !b"/?#\"'`\\,()".contains(&byte)
    });
    let (user_and_password, host) = authority.rsplit_once('@')?;
    let (user, password) = user_and_password.split_once(':')?;
    cursor.offset = authority_start + user_and_password.len();

    // A password that repeats the user's name is in plain view anyway.
    let is_public = password == user || is_placeholder(password);
    // `image:tag@sha256:...` has no password.
    let is_image = host.starts_with("sha256:");
    (!is_public && !is_image).then_some(cursor.offset - password.len())
}

/// The passwords of the URLs in a text.
pub(super) fn url_passwords(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices("://").filter_map(|(offset, _)| {
        let mut cursor = Cursor::new(text, offset);
        let start = url_password(&mut cursor)?;
        Some(&text[start..cursor.offset])
    })
}

/// Matches the value of `..._KEY=value` as a `.env` file has it, if that looks random.
///
/// This finds the values of files that cannot be read, such as an earlier version in a diff.
fn random_variable(cursor: &mut Cursor<'_>) -> Option<usize> {
    const MIN_VALUE_BYTES: usize = 12;
    const NAME_ENDINGS: [&str; 4] = ["KEY=", "TOKEN=", "SECRET=", "PASSWORD="];
    NAME_ENDINGS
        .iter()
        .find_map(|ending| cursor.expect(ending))?;
    cursor.take_while(2, |byte| matches!(byte, b'"' | b'\'' | b'\\'));

    let start = cursor.offset;
    let value = cursor.take_while(MAX_VALUE_BYTES, |byte| {
        is_base64(byte) || matches!(byte, b'_' | b'-' | b'.')
    });
    let is_code = cursor.skip_one(|byte| matches!(byte, b'(' | b'['));
    let is_random = value.len() >= MIN_VALUE_BYTES && has_digit(value) && looks_random(value);
    (is_random && !is_code).then_some(start)
}

/// Matches a PEM private key up to its end line or, if that is missing, to the end of its base64.
fn private_key(cursor: &mut Cursor<'_>) -> Option<usize> {
    let start = cursor.offset;
    expect_key_line(cursor, KEY_BEGIN)?;

    let rest = cursor.rest();
    let window = &rest[..rest.floor_char_boundary(MAX_KEY_BYTES)];
    let dashes = window.find(KEY_DASHES);
    cursor.needs_more |= dashes.is_none() && window.len() == rest.len();
    let body = &window[..dashes.unwrap_or(window.len())];
    let base64_end = cursor.offset + end_of_base64(body)?;

    cursor.offset += body.len();
    cursor.take_while(8, |byte| byte == b'-');
    if expect_key_line(cursor, "END ").is_none() {
        cursor.offset = base64_end;
    }
    Some(start)
}

/// Moves past `opening`, a label such as `RSA PRIVATE KEY`, and the dashes that close the line.
fn expect_key_line(cursor: &mut Cursor<'_>, opening: &str) -> Option<()> {
    cursor.expect(opening)?;
    let label = cursor.take_while(MAX_LABEL_BYTES, |byte| {
        byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b' '
    });
    if !label.contains("PRIVATE KEY") {
        return None;
    }
    cursor.expect(KEY_DASHES)
}

/// Where the last long run of base64 in a text ends, if there is one.
fn end_of_base64(text: &str) -> Option<usize> {
    let mut run_start = 0;
    let mut end = None;
    for run in base64_runs(text) {
        if run.len() >= MIN_BASE64_BYTES {
            end = Some(run_start + run.len());
        }
        run_start += run.len() + 1;
    }
    end
}

/// Splits a text at each byte that base64 does not have.
fn base64_runs(text: &str) -> impl Iterator<Item = &[u8]> {
    text.as_bytes().split(|&byte| !is_base64(byte))
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

/// Whether a byte can stand between a name, its separator and its value.
fn is_padding(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'"' | b'\'' | b'`' | b'\\')
}

fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

/// Finds the lines of a private key while a file is read line by line.
///
/// It is for tools that show some lines without the ones that mark them as a key.
#[derive(Default)]
pub struct KeyLines {
    /// How many more bytes can belong to the key that has begun.
    bytes_left: usize,
}

impl KeyLines {
    /// Takes the file's next line, and returns whether it is key material.
    pub fn is_secret(&mut self, line: &str) -> bool {
        if line.contains(KEY_DASHES) {
            let begins_key = line.contains(KEY_BEGIN)
                && line.contains("PRIVATE KEY")
                && !line.contains("-----END");
            self.bytes_left = if begins_key { MAX_KEY_BYTES } else { 0 };
            return false;
        }
        self.bytes_left = self.bytes_left.saturating_sub(line.len());
        let line = line.trim();
        if self.bytes_left == 0 || line.is_empty() {
            return false;
        }
        // In source code, each line of a key is wrapped in quotes and escapes.
        line.bytes().all(is_base64) || base64_runs(line).any(is_key_material)
    }
}

/// Whether a run of base64's characters is too long, or too mixed, to be a name in source code.
fn is_key_material(run: &[u8]) -> bool {
    let is_letters = run.iter().all(u8::is_ascii_alphabetic);
    run.len() >= if is_letters { 40 } else { MIN_BASE64_BYTES }
}
