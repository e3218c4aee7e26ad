//! The bounds on a plugin's size and names.

/// The most that a plugin's files may hold together.
pub(super) const MAX_BYTES: usize = 128 << 20;
pub(super) const MAX_FILES: usize = 20_000;
const MAX_NAME_BYTES: usize = 64;

/// Whether a name has only lower-case letters and digits, with single `separators` between them.
pub(super) fn is_valid_name(name: &str, separators: &[char]) -> bool {
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    let is_allowed = |letter: char| is_plain(letter) || separators.contains(&letter);
    name.starts_with(is_plain)
        && name.ends_with(is_plain)
        && name.len() <= MAX_NAME_BYTES
        && name.chars().all(is_allowed)
        && !name.contains("--")
        && !name.contains("..")
}
