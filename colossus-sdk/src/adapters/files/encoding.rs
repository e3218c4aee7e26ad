//! Keeps the tools, whose text is UTF-8, from damaging a file that is in another encoding.

use colossus_core::contracts::Result;
use encoding_rs::{Encoding, UTF_8};

use super::change::Change;
use super::failure::tool_error;

/// Whether the bytes start with the byte order mark of UTF-16.
pub(super) fn is_utf16(bytes: &[u8]) -> bool {
    Encoding::for_bom(bytes).is_some_and(|(encoding, _)| encoding != UTF_8)
}

/// Fails for a file in UTF-16, no part of which can be changed by its text.
pub(super) fn check_is_editable(name: &str, bytes: &[u8]) -> Result<()> {
    if is_utf16(bytes) {
        let error = tool_error(format!("{name} is UTF-16, and only UTF-8 can be edited"));
        return Err(
            error.with_remedy("convert it with a command such as iconv, and back afterwards")
        );
    }
    Ok(())
}

/// Fails if a change would put UTF-8 into a file that stays in another encoding, or would save the
/// marks that a read shows for that encoding's letters.
pub(super) fn check_is_kept(change: &Change) -> Result<()> {
    let (Some(before), Some(after)) = (&change.before, &change.after) else {
        return Ok(());
    };
    if str::from_utf8(before).is_ok() {
        return Ok(());
    }
    let is_damaged = match str::from_utf8(after) {
        Ok(text) => text.contains(char::REPLACEMENT_CHARACTER),
        Err(_) => non_ascii_count(after) > non_ascii_count(before),
    };
    if is_damaged {
        let name = change.target.display();
        let error = tool_error(format!(
            "{name} is not UTF-8, and this would mix two encodings in it"
        ));
        return Err(
            error.with_remedy("change only ASCII text, or convert it with a command such as iconv")
        );
    }
    Ok(())
}

/// Counts the characters beyond ASCII that are valid UTF-8.
fn non_ascii_count(bytes: &[u8]) -> usize {
    let characters = bytes.utf8_chunks().flat_map(|chunk| chunk.valid().chars());
    characters.filter(|character| !character.is_ascii()).count()
}
