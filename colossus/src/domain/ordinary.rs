//! Tells secrets from ordinary values, which would be found all over ordinary text if they were
//! redacted.

/// A shorter value is too likely to occur by chance.
const MIN_SECRET_BYTES: usize = 6;
/// From this length on, a credential is taken for a secret whatever it looks like.
const LONG_VALUE_BYTES: usize = 12;
const MAX_WORD_LETTERS: usize = 14;
const MAX_NUMBER_DIGITS: usize = 6;

/// What people write where a credential is required and there is none.
const PLACEHOLDERS: [&str; 14] = [
    "true", "false", "yes", "no", "on", "off", "none", "null", "empty", "dummy", "ollama", "pass",
    "password", "pwd",
];
/// How a value starts that tells the reader to put a secret there.
const INSTRUCTIONS: [&str; 6] = [
    "your-",
    "your_",
    "your ",
    "changeme",
    "change-me",
    "change_me",
];
/// What stands before and after a name in the common kinds of template.
const BRACKETS: [(&str, &str); 8] = [
    ("${", "}"),
    ("$(", ")"),
    ("{{", "}}"),
    ("{", "}"),
    ("<", ">"),
    ("[", "]"),
    ("%", "%"),
    ("$", ""),
];

/// Whether a credential's value is distinctive enough to be redacted wherever it occurs.
///
/// `sk-9fA3xQ7z` and `hunter2` are. `ollama`, `lm-studio` and `3000` are not.
pub fn is_distinctive(credential: &str) -> bool {
    if credential.len() < MIN_SECRET_BYTES {
        return false;
    }
    let is_words = credential.split(['-', '_', ' ']).all(is_word);
    credential.len() >= LONG_VALUE_BYTES || !(is_words || is_number(credential))
}

/// Whether some part of a value is neither a word, a number, nor a name such as `qwen3` or
/// `TaskFlow`.
pub fn looks_random(value: &str) -> bool {
    // Other symbols than those of paths, addresses and sentences are a password's.
    let has_symbols = !value.contains([' ', '/']) && value.contains(['!', '#', '$', '%', '^', '&']);
    let has_digit = value.contains(|c: char| c.is_ascii_digit());
    let is_readable = value
        .split(|c: char| !c.is_alphanumeric())
        .all(is_readable_part);
    value.len() >= MIN_SECRET_BYTES && ((has_symbols && has_digit) || !is_readable)
}

/// Whether a run of letters and digits is short, a number, a date, or a name with a short version.
fn is_readable_part(part: &str) -> bool {
    let name = part.trim_end_matches(|c: char| c.is_ascii_digit());
    let version = &part[name.len()..];
    let is_date = name.is_empty() && part.len() == 8 && part.starts_with("20");
    if part.chars().count() <= 4 || is_number(part) || is_date {
        return true;
    }
    (is_word(name) || is_camel_case(name)) && version.len() <= 2
}

/// Whether a value only marks the place of a secret, as `none`, `${DB_PASSWORD}`, `<token>` and
/// `your-key-here` do.
pub(super) fn is_placeholder(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    let is_instruction = INSTRUCTIONS.iter().any(|start| lower.starts_with(start));
    let is_mask = lower.bytes().all(|byte| matches!(byte, b'*' | b'.' | b'x'));
    is_reference(value)
        || (is_instruction && !looks_random(value))
        || value == "%s"
        || is_mask
        || PLACEHOLDERS.contains(&lower.as_str())
}

/// Whether a value names a variable or a field in brackets, as `${DB_PASSWORD}` does.
fn is_reference(value: &str) -> bool {
    let is_name = |text: &str| {
        let is_allowed = |c: char| c.is_alphanumeric() || "_-. ".contains(c);
        text.chars().all(is_allowed) && !looks_random(text)
    };
    BRACKETS
        .iter()
        .filter_map(|(open, close)| value.strip_prefix(open)?.strip_suffix(close))
        .any(is_name)
}

/// Whether a text is words that each begin with a capital, as in `TaskFlow`. An abbreviation may
/// come last, as in `PostgreSQL`.
fn is_camel_case(text: &str) -> bool {
    let words = text.trim_end_matches(|c: char| c.is_ascii_uppercase());
    let is_pronounceable = |word: &str| {
        let has_vowel = word.contains(|c: char| "aeiouy".contains(c.to_ascii_lowercase()));
        word.len() >= 3 && is_word(word) && has_vowel
    };
    let mut word_start = 0;
    for (capital, _) in words.match_indices(|c: char| c.is_ascii_uppercase()) {
        if capital > 0 && !is_pronounceable(&words[word_start..capital]) {
            return false;
        }
        word_start = capital;
    }
    is_pronounceable(&words[word_start..])
}

/// Whether a text is a few letters: in lower case, in upper case, or with a capital first.
pub(super) fn is_word(text: &str) -> bool {
    let is_letters =
        text.chars().all(char::is_alphabetic) && text.chars().count() <= MAX_WORD_LETTERS;
    let has_inner_capital = text.chars().skip(1).any(char::is_uppercase);
    is_letters && !(has_inner_capital && text.chars().any(char::is_lowercase))
}

/// Whether a text is a few digits, such as a port's number.
pub(super) fn is_number(text: &str) -> bool {
    text.len() <= MAX_NUMBER_DIGITS && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[test]
fn short_keys_are_distinctive_and_ordinary_values_are_not() {
    for key in [
        "sk-9fA3xQ7z",
        "hunter2",
        "sk-1234",
        "pAsSwOrD",
        "p@ss!w",
        "84120937",
        "correcthorsebattery",
    ] {
        assert!(is_distinctive(key), "{key}");
    }
    for value in [
        "true",
        "3000",
        "ollama",
        "EMPTY",
        "lm-studio",
        "not-needed",
        "postgres",
        "x1",
    ] {
        assert!(!is_distinctive(value), "{value}");
    }
}
