//! Talking to a person: notes on stderr, questions, and text that must not act on the terminal.

use std::io::{self, IsTerminal, Write};

/// Shows control characters, and those that reorder text, instead of letting the terminal obey them.
pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        match c {
            '\n' | '\t' => shown.push(c),
            _ if reorders(c) => shown.extend(c.escape_unicode()),
            _ if c.is_control() => shown.extend(c.escape_default()),
            _ => shown.push(c),
        }
    }
    shown
}

pub fn reorders(c: char) -> bool {
    matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn note(line: &str) {
    note_piece(&format!("{line}\n"));
}

pub fn note_piece(text: &str) {
    let _ = io::stderr().write_all(inert(text).as_bytes());
}

pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Blocks until a line is typed. What was typed before the question is no answer to it.
pub fn ask(question: &str) -> String {
    #[cfg(unix)]
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
    note_piece(question);
    io::stdin().lines().next().and_then(Result::ok).unwrap_or_default().trim().into()
}

/// The same, while a run goes on.
pub async fn ask_during_run(question: String) -> String {
    // Lets the events that led here be printed first.
    tokio::task::yield_now().await;
    let (typed, answer) = tokio::sync::oneshot::channel();
    // Not the runtime's pool, whose shutdown would wait for a line that never comes after Ctrl-C.
    std::thread::spawn(move || typed.send(ask(&question)));
    answer.await.unwrap_or_default()
}

/// At a terminal, shows that slow work which asks nothing is still going on.
pub async fn patiently<T>(doing: &str, work: impl Future<Output = T>) -> T {
    if !io::stderr().is_terminal() {
        return work.await;
    }
    let (mut work, mut seconds) = (std::pin::pin!(work), 0);
    loop {
        match tokio::time::timeout(std::time::Duration::from_secs(1), &mut work).await {
            Ok(outcome) => {
                let _ = write!(io::stderr(), "{}", if seconds > 0 { "\r\x1b[K" } else { "" });
                return outcome;
            }
            Err(_) => seconds += 1,
        }
        let _ = write!(io::stderr(), "\r{doing}… {seconds} s");
    }
}
