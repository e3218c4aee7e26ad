//! Fills a person's arguments into a skill or a command.
//!
//! The snippets are found before any argument is filled in, and get the arguments as variables. So
//! no argument can become a command.

/// A part of a skill's instructions.
#[derive(Debug, PartialEq)]
pub(crate) enum Piece<'a> {
    Text(&'a str),
    /// A shell command, whose output takes its place.
    Snippet(&'a str),
}

/// The marks that open and close a snippet: in a line, and as a block.
const SNIPPET_MARKS: [(&str, &str); 2] = [("!`", "`"), ("```!", "```")];

/// What a person typed after the name.
pub(crate) struct Arguments<'a> {
    pub text: &'a str,
    pub words: Vec<String>,
}

/// Divides instructions into text and snippets.
pub(crate) fn pieces(instructions: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let mut text_start = 0;
    for (at, _) in instructions.match_indices(['!', '`']) {
        let starts_a_word = instructions[..at]
            .chars()
            .next_back()
            .is_none_or(char::is_whitespace);
        if at < text_start || !starts_a_word {
            continue;
        }
        let snippet = SNIPPET_MARKS
            .iter()
            .find_map(|(open, close)| instructions[at..].strip_prefix(open)?.split_once(close));
        if let Some((snippet, rest)) = snippet {
            pieces.extend([
                Piece::Text(&instructions[text_start..at]),
                Piece::Snippet(snippet.trim()),
            ]);
            text_start = instructions.len() - rest.len();
        }
    }
    pieces.push(Piece::Text(&instructions[text_start..]));
    pieces
}

impl<'a> Arguments<'a> {
    pub fn new(text: &'a str) -> Self {
        // A sentence may well have a lone apostrophe.
        let words =
            shlex::split(text).unwrap_or_else(|| text.split_whitespace().map(Into::into).collect());
        Self { text, words }
    }

    /// Replaces `$ARGUMENTS` and `$ARGUMENTS[0]`. A word that was not given stays.
    ///
    /// `$1` and so on are replaced only in a command. In a skill they are prices or shell code.
    pub fn fill_in(&self, text: &str, is_command: bool) -> String {
        let mut parts = text.split('$');
        let mut filled = String::from(parts.next().unwrap_or_default());
        for part in parts {
            let is_placeholder = is_command || part.starts_with("ARGUMENTS");
            match self.value_at_start(part).filter(|_| is_placeholder) {
                Some((value, rest)) => filled.extend([value, rest]),
                None => filled.extend(["$", part]),
            }
        }
        filled
    }

    /// Returns the value that the text after a `$` names, and the rest of that text.
    fn value_at_start<'b>(&self, text: &'b str) -> Option<(&str, &'b str)> {
        if let Some(indexed) = text.strip_prefix("ARGUMENTS[") {
            let (index, rest) = indexed.split_once(']')?;
            return Some((self.words.get(index.parse::<usize>().ok()?)?, rest));
        }
        if let Some(rest) = text.strip_prefix("ARGUMENTS") {
            return Some((self.text, rest));
        }
        let rest = text.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let position: usize = text[..text.len() - rest.len()].parse().ok()?;
        Some((self.words.get(position.checked_sub(1)?)?, rest))
    }

    /// Makes the shell's line for a snippet, which gives it the words as `$1` and so on.
    pub fn shell_line(&self, snippet: &str) -> String {
        let uses_words = snippet.split('$').skip(1).any(|part| {
            part.trim_start_matches('{')
                .starts_with(|letter: char| letter.is_ascii_digit() || "@*".contains(letter))
        });
        match shlex::try_join(self.words.iter().map(String::as_str)) {
            Ok(words) if uses_words => format!("set -- {words}\n{snippet}"),
            _ => snippet.into(),
        }
    }
}

#[test]
fn snippets_are_found_and_arguments_are_filled_in_once() {
    use Piece::{Snippet, Text};
    assert_eq!(
        pieces("Wow!`a` is !`b c`.\n```!\nd\n```!`"),
        [
            Text("Wow!`a` is "),
            Snippet("b c"),
            Text(".\n"),
            Snippet("d"),
            Text("!`")
        ]
    );
    let arguments = Arguments::new("'$2 x' y");
    assert_eq!(
        arguments.fill_in("$1|$ARGUMENTS[1]|$ARGUMENTS|$3|$10|$", true),
        "$2 x|y|'$2 x' y|$3|$10|$"
    );
    assert_eq!(arguments.fill_in("$1|$ARGUMENTS[1]", false), "$1|y");
}
