//! A position in a text that may still be arriving.

/// Moves through a text, and notes when the text ran out before a match was decided.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub text: &'a str,
    pub offset: usize,
    /// Whether the text ended where more of it might have matched.
    pub needs_more: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str, offset: usize) -> Self {
        Self {
            text,
            offset,
            needs_more: false,
        }
    }

    /// The text from here on.
    pub fn rest(&self) -> &'a str {
        &self.text[self.offset..]
    }

    /// Moves past `word`, or returns `None` and stays if something else follows.
    pub fn expect(&mut self, word: &str) -> Option<()> {
        self.expect_by(word, |seen, wanted| seen == wanted)
    }

    /// Moves past `word` in any ASCII case, or returns `None` and stays if something else follows.
    pub fn expect_any_case(&mut self, word: &str) -> Option<()> {
        self.expect_by(word, <[u8]>::eq_ignore_ascii_case)
    }

    /// Moves past one byte, if `accept` accepts it. Returns whether it moved.
    pub fn skip_one(&mut self, accept: impl Fn(u8) -> bool) -> bool {
        !self.take_while(1, accept).is_empty()
    }

    /// Moves past up to `limit` bytes that `accept` accepts, which must be ASCII, and returns them.
    pub fn take_while(&mut self, limit: usize, accept: impl Fn(u8) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest
            .bytes()
            .take(limit)
            .take_while(|&byte| accept(byte))
            .count();
        self.needs_more |= length == rest.len() && length < limit;
        self.offset += length;
        &rest[..length]
    }

    fn expect_by(&mut self, word: &str, is_same: impl Fn(&[u8], &[u8]) -> bool) -> Option<()> {
        let rest = &self.text.as_bytes()[self.offset..];
        let length = word.len().min(rest.len());
        if !is_same(&rest[..length], &word.as_bytes()[..length]) {
            return None;
        }
        if length < word.len() {
            self.needs_more = true;
            return None;
        }
        self.offset += length;
        Some(())
    }
}
