//! Decides which values of a `.env` file are secrets, and where each is redacted.

use super::env_syntax::{assignments, unspaced_names};
use super::known_secrets::KnownSecret;
use super::matchers::url_passwords;
use super::ordinary::{is_distinctive, is_number, is_placeholder, is_word, looks_random};

/// Words in the name of a variable that holds something which a person chose to be secret.
const PASSWORD_WORDS: [&str; 9] = [
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "PASS",
    "PWD",
    "PW",
    "PIN",
    "SECRET",
    "SALT",
];
/// Words in the name of a variable that holds a key, or else something harmless such as a key's
/// name.
const KEY_WORDS: [&str; 4] = ["KEY", "TOKEN", "AUTH", "CREDENTIALS"];
/// A name that ends in one of these says something about a secret, such as where it is.
const DESCRIBING_WORDS: [&str; 16] = [
    "URL", "URI", "PATH", "FILE", "DIR", "HOST", "PORT", "NAME", "TYPE", "HEADER", "PROVIDER",
    "LENGTH", "LIMIT", "TTL", "EXPIRY", "TIMEOUT",
];
/// A key of only words, such as `access_token`, must be this long to be redacted wherever it
/// occurs.
const LONG_KEY_BYTES: usize = 16;
/// Files with these endings are made to be shared, or are source code such as `.env.d.ts`.
const PUBLIC_ENDINGS: [&str; 7] = [
    ".example",
    ".sample",
    ".template",
    ".dist",
    ".schema",
    ".js",
    ".ts",
];

/// Whether a file's name is `.env`, or a variant such as `.env.local`, `prod.env` or `.envrc`.
pub fn is_env_file(file_name: &str) -> bool {
    let name = file_name.to_ascii_lowercase();
    let is_variant = [".env.", ".env-", ".env_"]
        .iter()
        .any(|start| name.starts_with(start));
    let is_public = PUBLIC_ENDINGS.iter().any(|ending| name.ends_with(ending));
    name.ends_with(".env") || name == ".envrc" || name == ".dev.vars" || (is_variant && !is_public)
}

/// Returns what to redact of a `.env` file's values.
///
/// A value that looks like a secret is redacted everywhere. One that could be ordinary text, such
/// as the password `postgres` or a host's name, is redacted only after its variable's name. Plain
/// settings such as `PORT=3000` stay.
pub fn env_file_secrets(text: &str) -> Vec<KnownSecret> {
    let unspaced_names = unspaced_names(text);
    let mut secrets = Vec::new();
    for (name, value) in assignments(text) {
        let kind = NameKind::of(name);
        if is_placeholder(value) || (kind == NameKind::Other && is_plain_setting(value)) {
            continue;
        }
        let parts = distinctive_parts(value, kind);
        secrets.extend(parts.into_iter().map(KnownSecret::Anywhere));
        if kind.is_secret(value) {
            continue;
        }

        // A setting such as a model's name is often in the code too, which must stay readable.
        let is_setting = kind == NameKind::Other && unspaced_names.contains(name);
        let name = name.to_owned();
        let value = value.to_owned();
        secrets.push(if is_setting {
            KnownSecret::InEnvLine { name, value }
        } else {
            KnownSecret::AfterName { name, value }
        });
    }
    secrets
}

/// The spellings and parts of a value that are to be redacted wherever they occur.
fn distinctive_parts(value: &str, kind: NameKind) -> Vec<String> {
    let unescaped = value
        .replace("\\n", "\n")
        .replace("\\\"", "\"")
        .replace("\\\\", "\\");
    let mut parts = Vec::new();
    for spelling in [value, &unescaped] {
        if kind.is_secret(spelling) {
            parts.push(spelling.into());
        }
    }

    // A search or a partial read shows one line of a value that has several.
    for line in unescaped.lines().map(str::trim) {
        if !line.starts_with("-----") && looks_random(line) {
            parts.push(line.into());
        }
    }

    for password in url_passwords(value).filter(|password| is_distinctive(password)) {
        parts.push(password.into());
        let decoded = percent_decoded(password);
        if is_distinctive(&decoded) {
            parts.push(decoded);
        }
    }
    parts
}

/// Decodes the `%XX` escapes of a URL's password, as a program that parses the URL does.
fn percent_decoded(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        if let Some((digits, rest)) = piece.split_at_checked(2)
            && let Ok(byte) = u8::from_str_radix(digits, 16)
        {
            bytes.push(byte);
            bytes.extend(rest.bytes());
        } else {
            bytes.push(b'%');
            bytes.extend(piece.bytes());
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// What a variable's name says of its value.
#[derive(Clone, Copy, PartialEq)]
enum NameKind {
    Password,
    Key,
    Other,
}

impl NameKind {
    fn of(name: &str) -> Self {
        let name = name.to_ascii_uppercase();
        let words: Vec<&str> = name
            .split(|c: char| !c.is_ascii_alphabetic())
            .filter(|word| !word.is_empty())
            .collect();
        // Words are compared by their ends, for names such as `PGPASSWORD` and `APIKEY`.
        let has = |known: &[&str]| {
            words
                .iter()
                .any(|word| known.iter().any(|known| word.ends_with(known)))
        };
        let describes_a_secret = words
            .last()
            .is_some_and(|last| DESCRIBING_WORDS.contains(last));
        if describes_a_secret {
            Self::Other
        } else if has(&PASSWORD_WORDS) {
            Self::Password
        } else if has(&KEY_WORDS) {
            Self::Key
        } else {
            Self::Other
        }
    }

    /// Whether a value under such a name is to be redacted wherever it occurs.
    fn is_secret(self, value: &str) -> bool {
        if looks_random(value) {
            return true;
        }
        let is_long_key = value.len() >= LONG_KEY_BYTES && !value.contains(['/', '.']);
        let has_digit = value.contains(|c: char| c.is_ascii_digit());
        match self {
            Self::Password => is_distinctive(value),
            Self::Key => is_distinctive(value) && (is_long_key || has_digit),
            Self::Other => false,
        }
    }
}

/// Whether a value is a number, a short name such as `production` or `us-east-1`, or an address on
/// this machine.
fn is_plain_setting(value: &str) -> bool {
    const SHORT_NAME_BYTES: usize = 12;
    let address = value
        .split_once("://")
        .map_or(value, |(_, address)| address);
    let host = address.split([':', '/']).next().unwrap_or_default();
    let is_local =
        ["localhost", "127.0.0.1", "0.0.0.0"].contains(&host) && !address.contains(['@', '?']);
    let is_short_name = value.len() <= SHORT_NAME_BYTES
        && value
            .chars()
            .all(|c| c.is_alphanumeric() || "-_./:".contains(c));
    (is_number(value) || is_word(value) || is_short_name || is_local) && !looks_random(value)
}

#[cfg(test)]
mod tests {
    use super::is_env_file;

    #[test]
    fn examples_are_no_env_files() {
        for name in [
            ".env",
            ".env.local",
            ".env.production.local",
            "prod.env",
            ".envrc",
            ".ENV",
        ] {
            assert!(is_env_file(name), "{name}");
        }
        for name in [
            ".env.example",
            ".env.d.ts",
            "env",
            "environment.yml",
            ".environment",
        ] {
            assert!(!is_env_file(name), "{name}");
        }
    }
}
