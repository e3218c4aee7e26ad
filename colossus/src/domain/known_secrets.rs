//! The values that are known to be secret, such as credentials and those of `.env` files.

use std::collections::BTreeSet;

/// A text that is to be redacted.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum KnownSecret {
    /// A value that is redacted wherever it occurs.
    Anywhere(String),
    /// A value that is redacted only where it is assigned to this name, as in `NAME=value` or
    /// `"NAME": "value"`.
    AfterName { name: String, value: String },
    /// A value that is redacted only where it is assigned to this name without spaces. A `.env`
    /// file has it so, and source code seldom does.
    InEnvLine { name: String, value: String },
}

impl KnownSecret {
    /// Returns this secret with its value spelt by `spell`, for example with JSON's escapes.
    pub fn with_spelling(&self, spell: impl Fn(&str) -> String) -> Self {
        match self {
            Self::Anywhere(value) => Self::Anywhere(spell(value)),
            Self::AfterName { name, value } => Self::AfterName {
                name: name.clone(),
                value: spell(value),
            },
            Self::InEnvLine { name, value } => Self::InEnvLine {
                name: name.clone(),
                value: spell(value),
            },
        }
    }

    /// The text that a match begins with.
    fn start(&self) -> &str {
        match self {
            Self::Anywhere(value) => value,
            Self::AfterName { name, .. } | Self::InEnvLine { name, .. } => name,
        }
    }

    fn into_value(self) -> String {
        match self {
            Self::Anywhere(value)
            | Self::AfterName { value, .. }
            | Self::InEnvLine { value, .. } => value,
        }
    }
}

/// A set of secrets, grouped by the first byte of a match, so that a scan tries few of them at each
/// place.
pub struct KnownSecrets(Vec<BTreeSet<KnownSecret>>);

impl Default for KnownSecrets {
    fn default() -> Self {
        Self((0..=u8::MAX).map(|_| BTreeSet::new()).collect())
    }
}

impl KnownSecrets {
    pub fn insert(&mut self, secret: KnownSecret) {
        if let Some(first) = secret.start().bytes().next() {
            self.0[usize::from(first)].insert(secret);
        }
    }

    /// Whether the text holds a value that is a secret wherever it occurs.
    pub fn occur_in(&self, text: &str) -> bool {
        self.0
            .iter()
            .flatten()
            .any(|secret| matches!(secret, KnownSecret::Anywhere(value) if text.contains(value)))
    }

    /// Empties the set, and returns its values.
    pub fn take_values(&mut self) -> impl Iterator<Item = String> {
        let secrets = self.0.iter_mut().flat_map(std::mem::take);
        secrets.map(KnownSecret::into_value)
    }

    /// The secrets whose match begins with this byte.
    pub(super) fn starting_with(&self, byte: u8) -> &BTreeSet<KnownSecret> {
        &self.0[usize::from(byte)]
    }
}
