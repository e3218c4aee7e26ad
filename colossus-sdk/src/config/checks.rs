//! The small checks that several blocks of the document share.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;

use colossus_core::contracts::Result;
use serde_json::{Map, Value};

use crate::base::{Reference, invalid, nearest};

/// The longest timeout that a document may set: one week.
pub(super) const MAX_TIMEOUT_MS: u64 = 7 * 86_400_000;

/// Fails with a configuration error unless `is_valid`.
pub(super) fn ensure(is_valid: bool, cause: impl Into<String>, remedy: &str) -> Result<()> {
    if is_valid {
        Ok(())
    } else {
        Err(invalid(cause).with_remedy(remedy))
    }
}

/// Fails unless the value of `field` is in `range`.
pub(super) fn ensure_in_range<T: PartialOrd + Display>(
    field: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<()> {
    let remedy = format!("use {} to {}", range.start(), range.end());
    ensure(
        range.contains(&value),
        format!("{field} is {value}"),
        &remedy,
    )
}

/// Fails unless `name`, which is the value of `field`, is one of those that `block` defines.
pub(crate) fn ensure_defined<T>(
    field: &str,
    name: &str,
    block: &str,
    defined: &BTreeMap<String, T>,
) -> Result<()> {
    if defined.contains_key(name) {
        return Ok(());
    }
    let names: Vec<_> = defined.keys().map(String::as_str).collect();
    let remedy = match nearest(name, &names) {
        Some(best) => format!("did you mean `{best}`?"),
        None => format!("add it to {block}"),
    };
    Err(invalid(format!("{field} is `{name}`, which is not in {block}")).with_remedy(remedy))
}

/// Fails unless each entry of `field` is an Ed25519 public key in hex.
pub(super) fn ensure_public_keys(field: &str, entries: &[String]) -> Result<()> {
    let is_key = |entry: &String| hex::decode(entry).is_ok_and(|key| key.len() == 32);
    ensure(
        entries.iter().all(is_key),
        format!("an entry of {field} is not a public key"),
        "write its 64 hex digits",
    )
}

/// Fails unless each text is a well-formed credential reference.
pub(super) fn check_references<'a>(references: impl IntoIterator<Item = &'a String>) -> Result<()> {
    for reference in references {
        Reference::parse(reference)?;
    }
    Ok(())
}

/// Fails if the extra fields for a model's requests would replace the conversation.
pub(super) fn check_body(body: &Map<String, Value>) -> Result<()> {
    ensure(
        !body.contains_key("messages") && !body.contains_key("input"),
        "`body` would replace the conversation",
        "remove `messages` and `input` from it",
    )
}
