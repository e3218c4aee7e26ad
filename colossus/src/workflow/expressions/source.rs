//! Parses the text of an expression, after checking that it is small enough to parse safely.

use std::sync::{Arc, LazyLock};

use cel::{Env, IdedExpr};

use crate::domain::clip;

const MAX_BYTES: usize = 4096;
const MAX_TOKENS: usize = 256;
const MAX_BRACKET_DEPTH: usize = 12;

/// CEL's standard library with its string extensions.
pub(super) static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib().with_optional_support(false);
    environment
        .add_extension(cel::extensions::strings)
        .expect("it declares nothing that the standard library does");
    Arc::new(environment)
});

/// Parses an expression. Fails if it is not CEL, or is over a limit.
pub(super) fn parse_tree(source: &str) -> Result<IdedExpr, String> {
    let not_cel = |why: &str| format!("`{}` is not CEL: {why}", clip(source, 200));
    if extent(source)? < source.len() {
        return Err(not_cel("it has a stray }}"));
    }
    let parser = ENVIRONMENT
        .parser()
        .max_recursion_depth(4 * MAX_BRACKET_DEPTH as u16);
    parser.parse(source).map_err(|faults| {
        let first = faults.errors.first().map_or("", |fault| &fault.msg);
        not_cel(&clip(first, 200))
    })
}

/// Returns the length of the expression at the start of `text`. It ends at a `}}` that closes
/// nothing, or else with the text.
///
/// Fails if the expression is over a limit.
pub(crate) fn extent(text: &str) -> Result<usize, String> {
    let mut scanner = Scanner::default();
    for (offset, character) in text.char_indices() {
        let is_outermost = scanner.quote.is_none() && scanner.depth == 0;
        if is_outermost && text[offset..].starts_with("}}") {
            return Ok(offset);
        }
        scanner.read(character);
        check_limit(scanner.depth, MAX_BRACKET_DEPTH, "nested brackets")?;
        check_limit(scanner.tokens, MAX_TOKENS, "tokens")?;
        check_limit(offset + 1, MAX_BYTES, "bytes")?;
    }
    Ok(text.len())
}

fn check_limit(count: usize, limit: usize, what: &str) -> Result<(), String> {
    if count > limit {
        return Err(format!("an expression is over the limit of {limit} {what}"));
    }
    Ok(())
}

/// Follows the strings, the brackets and the tokens of an expression, one character at a time.
#[derive(Default)]
struct Scanner {
    depth: usize,
    tokens: usize,
    /// The quote that began the string which it is inside.
    quote: Option<char>,
    is_escaped: bool,
    is_in_word: bool,
}

impl Scanner {
    fn read(&mut self, character: char) {
        let is_word = character.is_alphanumeric() || character == '_';
        let continues_word = is_word && self.is_in_word;
        self.is_in_word = is_word;

        if let Some(quote) = self.quote {
            if character == quote && !self.is_escaped {
                self.quote = None;
            }
            self.is_escaped = character == '\\' && !self.is_escaped;
            return;
        }

        if !character.is_whitespace() && !continues_word {
            self.tokens += 1;
        }
        match character {
            '(' | '[' | '{' => self.depth += 1,
            ')' | ']' | '}' => self.depth = self.depth.saturating_sub(1),
            '\'' | '"' => self.quote = Some(character),
            _ => {}
        }
    }
}
