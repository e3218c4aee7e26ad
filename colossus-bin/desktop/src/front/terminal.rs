//! The dialogs of the browser mode, in the terminal that started it.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use async_trait::async_trait;

use zeroize::Zeroizing;

use crate::host::{Dialogs, PreviewWindows};

pub struct Terminal;

#[async_trait]
impl Dialogs for Terminal {
    fn is_terminal(&self) -> bool {
        true
    }

    async fn pick_folder(&self) -> Option<PathBuf> {
        ask_path("The path of the folder:").await
    }

    async fn pick_package(&self) -> Option<PathBuf> {
        ask_path("The path of the package:").await
    }

    async fn confirm(&self, question: &str, details: &[String]) -> bool {
        for line in [question]
            .into_iter()
            .chain(details.iter().map(String::as_str))
        {
            eprintln!("{}", printable(line));
        }
        let answer = ask("Type yes to confirm:".into(), read_line).await;
        answer.is_some_and(|answer| answer.eq_ignore_ascii_case("yes"))
    }

    async fn ask_secret(&self, question: &str) -> Option<Zeroizing<String>> {
        let read = if io::stdin().is_terminal() {
            rpassword::read_password
        } else {
            read_line
        };
        ask(format!("{question}:"), read).await
    }

    /// The page's title has the count.
    fn notify(&self, _: &str) {}

    fn preview_windows(&self) -> Option<&dyn PreviewWindows> {
        None
    }
}

/// Escapes the characters by which a text could control the terminal.
pub fn printable(text: &str) -> String {
    let escaped = text.chars().map(|letter| match letter.is_control() {
        true => letter.escape_default().to_string(),
        false => letter.to_string(),
    });
    escaped.collect()
}

/// Returns the answer to a prompt, unless it is empty.
async fn ask(prompt: String, read: fn() -> io::Result<String>) -> Option<Zeroizing<String>> {
    eprintln!("{}", printable(&prompt));
    let line = Zeroizing::new(tokio::task::spawn_blocking(read).await.ok()?.ok()?);
    Some(Zeroizing::new(line.trim().to_owned())).filter(|answer| !answer.is_empty())
}

async fn ask_path(prompt: &str) -> Option<PathBuf> {
    let typed = ask(prompt.into(), read_line).await?;
    // A terminal puts quotes around a file that is dragged into it.
    let path = typed.trim_matches(['\'', '"']);
    match path.strip_prefix("~/") {
        Some(inside) => Some(std::env::home_dir()?.join(inside)),
        None => Some(path.into()),
    }
}

fn read_line() -> io::Result<String> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    Ok(line)
}
