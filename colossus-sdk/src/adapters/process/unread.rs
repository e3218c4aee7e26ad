//! The output of a background command that nobody has read yet.

use std::sync::Mutex;

use colossus_core::domain::lock;

/// How much of the end is kept.
const MAX_BYTES: usize = 32 << 10;

/// One stream's unread text, which is redacted already.
#[derive(Default)]
pub(super) struct Unread(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    text: String,
    cut_bytes: usize,
}

impl Unread {
    pub fn push(&self, text: &str) {
        let mut kept = lock(&self.0);
        kept.text.push_str(text);
        // Cutting only now and then keeps the cost in step with the output.
        if kept.text.len() > 2 * MAX_BYTES {
            kept.cut();
        }
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.0).text.is_empty()
    }

    /// Returns the text, which states any cut, and forgets it.
    pub fn take(&self) -> String {
        let mut kept = std::mem::take(&mut *lock(&self.0));
        kept.cut();
        match kept.cut_bytes {
            0 => kept.text,
            count => format!("[... {count} bytes cut ...]{}", kept.text),
        }
    }
}

impl Kept {
    fn cut(&mut self) {
        let start = self
            .text
            .ceil_char_boundary(self.text.len().saturating_sub(MAX_BYTES));
        self.text.drain(..start);
        self.cut_bytes += start;
    }
}
