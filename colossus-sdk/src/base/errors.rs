//! Builds the errors that report a mistake in the configuration.

use colossus_core::contracts::{Error, ErrorKind};

/// An error of the kind `Config`.
pub(crate) fn invalid(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, cause)
}

/// Repeats `fault` with the place where it was found at its start.
pub(crate) fn within(place: &str, fault: &Error) -> Error {
    let located = invalid(format!("{place} {}", fault.message()));
    match fault.remedy() {
        Some(remedy) => located.with_remedy(remedy),
        None => located,
    }
}

/// The error for a setting that needs a Cargo feature which this build lacks.
#[allow(dead_code, reason = "a build with every feature lacks nothing")]
pub(crate) fn not_built(what: &str, feature: &str) -> Error {
    invalid(format!("this build has no {what}"))
        .with_remedy(format!("enable the `{feature}` feature"))
}

/// The valid name that is spelled most like `name`, to suggest in a remedy.
pub(crate) fn nearest<'a>(name: &str, valid: &[&'a str]) -> Option<&'a str> {
    let name: String = name.to_lowercase().chars().take(128).collect();
    let distance = |candidate: &&str| strsim::damerau_levenshtein(&name, &candidate.to_lowercase());
    valid.iter().copied().min_by_key(distance)
}
