//! Finds the integers that do not fit 64 bits, which a JSON parser silently rounds.

use serde_json::Value;

/// Why such an integer cannot be used.
pub(crate) const ROUNDED: &str =
    "it is an integer of more than 64 bits, which would be rounded; pass it as a string";

/// A decimal of up to this many significant digits is always read and written back unchanged.
const EXACT_DIGITS: usize = 15;

/// Returns whether a decimal looks like a rounded integer. `6.02e23` does not.
pub(crate) fn is_rounded(value: &Value) -> bool {
    let Some(number) = value.as_f64() else {
        return false;
    };
    if !value.is_f64() || number.abs() < i64::MAX as f64 {
        return false;
    }
    let scientific = format!("{number:e}");
    let mantissa = scientific.bytes().take_while(|&byte| byte != b'e');
    mantissa.filter(u8::is_ascii_digit).count() > EXACT_DIGITS
}

/// Returns the decimal that each oversized integer in a JSON text is parsed to.
pub(super) fn oversized_integers(json: &str) -> impl Iterator<Item = f64> {
    let mut is_in_string = false;
    let mut is_escaped = false;
    let words_outside_strings = json.split(move |character: char| {
        let was_in_string = is_in_string;
        is_in_string ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        was_in_string || !(character.is_ascii_alphanumeric() || "+-.".contains(character))
    });
    words_outside_strings
        .filter(|word| is_oversized_integer(word))
        .filter_map(|word| word.parse().ok())
}

fn is_oversized_integer(word: &str) -> bool {
    let digits = word.trim_start_matches('-');
    digits.bytes().all(|byte| byte.is_ascii_digit())
        && word.parse::<i64>().is_err()
        && word.parse::<u64>().is_err()
}
