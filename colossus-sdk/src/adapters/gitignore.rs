//! Keeps a state file, and all that lies beside it under its name, out of `git add`.

use std::io;
use std::io::{Read, Write};
use std::path::Path;

use colossus_core::contracts::{Error, ErrorKind, Result};

use crate::home::create_private_dir;
use crate::platform::RealPath;
use crate::platform::private_file;

/// Lists the state in the `.gitignore` of its folder, if that is within a repository or within the
/// workspace, which may become one. This call blocks.
pub(crate) fn keep_out_of_git(state: &Path, workspace: Option<&Path>) -> Result<()> {
    let (Some(folder), Some(name)) = (state.parent(), state.file_name()) else {
        return Ok(());
    };
    let is_root = |path: &Path| Some(path) == workspace || path.join(".git").exists();
    let nearest_existing = folder.ancestors().find_map(|path| path.real_path().ok());
    if !nearest_existing.is_some_and(|path| path.ancestors().any(is_root)) {
        return Ok(());
    }

    let name = escaped(&name.to_string_lossy());
    let patterns = [format!("/{name}"), format!("/{name}.*")];
    // A new `.gitignore` ignores itself, so that `git clean` and `git stash` leave it. One at the
    // top is the project's own.
    let ignores_itself = !folder.real_path().is_ok_and(|path| is_root(&path));
    let gitignore = folder.join(".gitignore");
    let added = create_private_dir(folder)
        .and_then(|()| add_patterns(&gitignore, &patterns, ignores_itself));
    added.map_err(|cause| {
        let path = gitignore.display();
        let lines = patterns.join(" and ");
        Error::new(
            ErrorKind::Storage,
            format!("cannot keep the state out of Git with {path}"),
        )
        .with_source(cause)
        .with_remedy(format!("make it a regular file with the lines {lines}"))
    })
}

/// Appends the patterns to a `.gitignore`, unless it has them all.
fn add_patterns(gitignore: &Path, patterns: &[String], ignores_itself: bool) -> io::Result<()> {
    let mut bytes = Vec::new();
    match private_file().write(false).open(gitignore) {
        Err(absent) if absent.kind() == io::ErrorKind::NotFound => {}
        opened => {
            opened?.read_to_end(&mut bytes)?;
        }
    }
    let text = String::from_utf8_lossy(&bytes);
    let is_listed = |pattern: &String| text.lines().any(|line| line == pattern);
    if patterns.iter().all(is_listed) {
        return Ok(());
    }

    let mut lines = Vec::new();
    if !text.is_empty() {
        // This ends the last line, if nothing does.
        lines.push("");
    }
    lines.push("# The state of Colossus, which holds whole conversations.");
    lines.extend(patterns.iter().map(String::as_str));
    if text.is_empty() && ignores_itself {
        lines.push("/.gitignore");
    }
    let mut file = private_file().create(true).append(true).open(gitignore)?;
    file.write_all((lines.join("\n") + "\n").as_bytes())?;
    file.sync_data()
}

/// A pattern that matches the name as it is written.
fn escaped(name: &str) -> String {
    let mut pattern = String::new();
    for character in name.chars() {
        match character {
            '\\' | '*' | '?' | '[' | ' ' => pattern.extend(['\\', character]),
            '\n' | '\r' => pattern.push('?'),
            _ => pattern.push(character),
        }
    }
    pattern
}
