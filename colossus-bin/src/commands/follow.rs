//! Shows runs, and work that is made of runs, as they go on.

use crate::output::print;
use colossus_sdk::{Error, ErrorKind, Result, RunEvent, ToolStatus, Underway};
use serde::Serialize;
use std::io::IsTerminal;

use crate::interrupts::Interrupts;
use crate::output::{ErrorJson, Exit, Output, brief};
use crate::terminal::{inert, note, note_piece};

pub struct Screen {
    /// Text goes to stdout, because that is a person's terminal.
    pub on_stdout: bool,
    is_verbose: bool,
    line_open: bool,
}

impl Screen {
    pub fn new(stream: bool, output: Output) -> Self {
        let on_stdout = !output.is_json() && std::io::stdout().is_terminal();
        Self { on_stdout, is_verbose: stream || on_stdout, line_open: false }
    }

    pub fn show(&mut self, event: RunEvent) {
        match event {
            RunEvent::Notice(notice) => self.remark(&notice),
            RunEvent::Retry { error, model, delay, .. } => {
                self.remark(&format!("{}; trying {model} in {:.1} s", error.message(), delay.as_secs_f64()))
            }
            RunEvent::Compacted(snapshot) => self.remark(&super::context::describe(&snapshot)),
            _ if !self.is_verbose => {}
            RunEvent::Text(text) => self.write(&text, self.on_stdout),
            RunEvent::ToolProgress { text, .. } => self.write(&text, false),
            RunEvent::ToolCall(call) => {
                self.remark(&format!("> {} {}", brief(&call.name, 64), brief(&call.arguments, 120)))
            }
            RunEvent::ToolResult(result) if result.status != ToolStatus::Completed => {
                self.remark(&format!("  {}: {}", result.status, brief(&result.content, 200)))
            }
            RunEvent::Step { path, state, .. } => self.remark(&format!("{path}: {state}")),
            RunEvent::Child(job) => {
                self.remark(&format!("  child {} is {}: {}", job.id, job.status, brief(&job.task, 60)))
            }
            _ => self.end_line(),
        }
    }

    fn write(&mut self, text: &str, on_stdout: bool) {
        self.line_open = !text.ends_with('\n');
        if on_stdout { print(&inert(text)).unwrap_or(()) } else { note_piece(text) }
    }

    fn remark(&mut self, line: &str) {
        self.end_line();
        note(line);
    }

    pub fn end_line(&mut self) {
        if self.line_open {
            self.write("\n", self.on_stdout);
        }
    }
}

/// Shows work to its end. Ctrl-C stops it where it is, and a second one leaves the rest to recovery.
pub async fn underway<T: Send + 'static>(
    start: impl FnOnce() -> Underway<T>,
    stream: bool,
    output: Output,
) -> Result<T> {
    let mut interrupts = Interrupts::listen();
    let (mut work, mut screen, mut stopped) = (start(), Screen::new(stream, output), false);
    loop {
        tokio::select! {
            event = work.next() => match event {
                Some(event) => screen.show(event),
                None => break,
            },
            () = interrupts.next() => {
                if std::mem::replace(&mut stopped, true) {
                    std::process::exit(Exit::Cancelled as i32);
                }
                work.stop();
            }
        }
    }
    screen.end_line();
    work.await.map_err(|error| {
        if stopped && error.kind() == ErrorKind::Interrupted {
            Error::new(ErrorKind::Cancelled, "stopped")
        } else {
            error
        }
    })
}

/// Shows a record with the error that stopped its work, as one value.
pub fn show_stopped<T: Serialize>(
    record: &T,
    error: &Error,
    output: Output,
    human: impl FnOnce(&T) -> String,
) -> Result<Exit> {
    let mut json = serde_json::to_value(record).unwrap_or_default();
    json["error"] = serde_json::json!(ErrorJson::from(error));
    note(&format!("error: {error}"));
    output.show(&json, |_| human(record)).map(|_| error.into())
}
