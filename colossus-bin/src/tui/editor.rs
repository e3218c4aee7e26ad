//! Lets the person write a prompt in their own editor.

use std::io::{self, Write};
use std::process::Command;

/// Opens `$VISUAL` or `$EDITOR` on a text, and returns the text as it was saved. It blocks until the
/// editor has exited.
pub fn edit(text: &str) -> io::Result<String> {
    let mut named = ["VISUAL", "EDITOR"]
        .into_iter()
        .filter_map(|name| shlex::split(&std::env::var(name).ok()?));
    let words = named
        .find(|words| !words.is_empty())
        .ok_or_else(|| io::Error::other("neither VISUAL nor EDITOR names one"))?;
    let mut file = tempfile::Builder::new()
        .prefix("colossus-")
        .suffix(".md")
        .tempfile()?;
    file.write_all(text.as_bytes())?;
    let path = file.into_temp_path();

    let status = Command::new(&words[0])
        .args(&words[1..])
        .arg(&path)
        .status()?;
    if !status.success() {
        return Err(io::Error::other(format!("it ended with {status}")));
    }
    let bytes = std::fs::read(&path)?;
    let (saved, _, _) = encoding_rs::UTF_8.decode(&bytes);
    Ok(saved.trim_end().into())
}
