//! Removes secrets from text and JSON, whether that is whole or arrives in pieces.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::{PoisonError, RwLock};

use serde_json::Value;
use zeroize::{Zeroize, Zeroizing};

use crate::contracts::{Attachment, Error};
use crate::domain::{
    KnownSecret, KnownSecrets, MARKER, Scan, env_file_secrets, has_scheme, is_distinctive,
    is_env_file, looks_random, scan_for_secrets,
};

/// A shorter part of a secret gives too little of it away, and could be ordinary text.
const MIN_PART_BYTES: usize = 6;

/// Removes secrets from whatever is shown or stored.
#[derive(Default)]
pub struct Redactor {
    known: RwLock<KnownSecrets>,
}

impl Redactor {
    /// Adds a credential's value, unless it is an ordinary word or number such as `ollama`.
    pub fn learn(&self, credential: &str) {
        let credential = credential.trim();
        if is_distinctive(credential) {
            self.insert(KnownSecret::Anywhere(credential.into()));
        }
    }

    /// Adds the values in the text of a `.env` file.
    pub fn learn_env_file(&self, text: &str) {
        for secret in env_file_secrets(text) {
            self.insert(secret);
        }
    }

    /// Adds the values in those attachments that are `.env` files.
    pub(crate) fn learn_attached(&self, attachments: &[Attachment]) {
        for file in attachments.iter().filter(|file| is_env_file(file.name())) {
            self.learn_env_file(file.data());
        }
    }

    /// Adds a secret as it is, and as it looks inside a JSON string.
    fn insert(&self, secret: KnownSecret) {
        let escaped = secret.with_spelling(json_escaped);
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        known.insert(secret);
        known.insert(escaped);
    }

    /// Replaces each secret in a text with the marker.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        masked(text, &self.scan(text, false))
    }

    /// Redacts an owned text, without copying it if there is nothing to remove.
    pub fn redact_owned(&self, text: String) -> String {
        match self.redact(&text) {
            Cow::Owned(clean) => clean,
            Cow::Borrowed(_) => text,
        }
    }

    /// Redacts an error's texts, and drops a source that holds a secret.
    pub fn redact_error(&self, error: Error) -> Error {
        error.rewritten(|text| self.redact_owned(text))
    }

    /// Redacts each string of a JSON value, whatever escapes spelt it. Returns whether any changed.
    pub(crate) fn redact_json(&self, value: &mut Value) -> bool {
        let mut has_changed = false;
        match value {
            Value::String(text) => {
                if let Cow::Owned(clean) = self.redact(text) {
                    has_changed = clean != *text;
                    *text = clean;
                }
            }
            Value::Array(items) => {
                for item in items {
                    has_changed |= self.redact_json(item);
                }
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    if field
                        .as_str()
                        .is_some_and(|text| is_authorization_header(name, text))
                    {
                        has_changed |= *field != MARKER;
                        *field = MARKER.into();
                    } else {
                        has_changed |= self.redact_json(field);
                    }
                }
            }
            _ => {}
        }
        has_changed
    }

    /// Whether the text holds the value of a credential, as against something that only looks like
    /// a secret.
    pub(crate) fn holds_credential(&self, text: &str) -> bool {
        let known = self.known.read().unwrap_or_else(PoisonError::into_inner);
        known.occur_in(text)
    }

    /// Whether changing `before` to `after` breaks a secret up, so that a part of it would no
    /// longer be redacted.
    pub fn would_expose_secret(&self, before: &str, after: &str) -> bool {
        let scan = self.scan(before, false);
        if scan.secrets.is_empty() {
            return false;
        }
        let shown_before = masked(before, &scan);
        let shown_after = self.redact(after);
        let is_exposed = |part: &str| shown_after.contains(part) && !shown_before.contains(part);

        // Only the first lines of the first secrets are looked for, to bound the work.
        let secrets = scan.secrets.iter().take(64);
        let mut lines = secrets.flat_map(|secret| before[secret.clone()].lines().take(4));
        lines.any(|line| {
            let is_key_heading = line.starts_with("-----");
            if is_key_heading || line.len() < 2 * MIN_PART_BYTES {
                return false;
            }
            let (first_half, second_half) = line.split_at(line.floor_char_boundary(line.len() / 2));
            is_exposed(first_half) || is_exposed(second_half)
        })
    }

    /// Whether changing `before` to `after` trades a secret for the marker that a model saw in its
    /// place.
    pub fn would_overwrite_secret(&self, before: &str, after: &str) -> bool {
        let secrets = |text| self.scan(text, false).secrets.len();
        after.matches(MARKER).count() > before.matches(MARKER).count()
            && secrets(after) < secrets(before)
    }

    /// Whether `before` holds a secret that none of the texts in `after` does.
    pub(crate) fn would_remove_secret<'a>(
        &self,
        before: &str,
        after: impl Iterator<Item = Cow<'a, str>>,
    ) -> bool {
        let secrets = self.scan(before, false).secrets;
        let mut missing: HashSet<&str> = secrets.into_iter().map(|range| &before[range]).collect();
        for text in after {
            for range in self.scan(&text, false).secrets {
                missing.remove(&text[range]);
            }
        }
        !missing.is_empty()
    }

    fn scan(&self, text: &str, more_follows: bool) -> Scan {
        let known = self.known.read().unwrap_or_else(PoisonError::into_inner);
        scan_for_secrets(text, &known, more_follows)
    }
}

impl Drop for Redactor {
    fn drop(&mut self) {
        let known = self.known.get_mut().unwrap_or_else(PoisonError::into_inner);
        for mut value in known.take_values() {
            value.zeroize();
        }
    }
}

fn json_escaped(text: &str) -> String {
    let quoted = Zeroizing::new(Value::from(text).to_string());
    quoted[1..quoted.len() - 1].to_owned()
}

/// Whether a JSON field is a header with a credential, as against data such as
/// `"prior_authorization": "granted"`.
fn is_authorization_header(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let is_header_name = name == "authorization" || name.ends_with("-authorization");
    (is_header_name && looks_random(value))
        || (name.ends_with("authorization") && has_scheme(value))
}

/// Returns the part of `text` that no later text could change, with markers for its secrets.
fn masked<'a>(text: &'a str, scan: &Scan) -> Cow<'a, str> {
    if scan.secrets.is_empty() {
        return text[..scan.settled].into();
    }
    let mut clean = String::with_capacity(scan.settled);
    let mut from = 0;
    for secret in &scan.secrets {
        clean.extend([&text[from..secret.start], MARKER]);
        from = secret.end;
    }
    (clean + &text[from..scan.settled]).into()
}

/// Redacts text that arrives in pieces, holding back only a tail that could begin a secret.
#[derive(Default)]
pub struct TextFilter {
    /// The tail that has not been released.
    pending: String,
}

impl TextFilter {
    /// Takes the next piece, and returns the text that can now be released.
    pub fn push(&mut self, redactor: &Redactor, piece: &str) -> String {
        self.pending.push_str(piece);
        let scan = redactor.scan(&self.pending, true);
        let released = masked(&self.pending, &scan).into_owned();
        self.pending.drain(..scan.settled);
        released
    }

    /// Returns the rest of a text that broke off, perhaps within a secret.
    pub fn cut_short(self) -> String {
        if self.pending.len() < MIN_PART_BYTES {
            self.pending
        } else {
            MARKER.into()
        }
    }

    /// Returns the rest of a text that reached its end.
    pub fn finish(self, redactor: &Redactor) -> String {
        redactor.redact_owned(self.pending)
    }
}

#[cfg(test)]
mod tests;
