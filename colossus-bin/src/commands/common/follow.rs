//! Shows runs, and work that is made of runs, as they go on.

use std::io::IsTerminal;

use colossus_sdk::operations::replies::{ErrorReply, RunReply};
use colossus_sdk::{
    Citation, Error, ErrorKind, Result, Run, RunEvent, RunInfo, SnapshotInfo, ToolStatus, Underway,
};
use serde::Serialize;

use crate::interrupts::Interrupts;
use crate::output::json;
use crate::output::{Exit, Output, print, shorten};
use crate::terminal::{escape_controls, note, note_inline};

/// Shows a run to its end, prints its result, and returns the code to exit with. Ctrl-C cancels
/// it. `stream` asks for its text and tool activity even where stdout is no terminal.
pub async fn follow_run(
    starting: impl IntoFuture<Output = Result<Run>>,
    stream: bool,
    output: Output,
) -> Result<Exit> {
    let mut stop = StopRequest::listen();
    let mut run = starting.await?;
    let mut printer = EventPrinter::new(stream, output);
    let ended = loop {
        tokio::select! {
            event = run.next() => match event {
                Some(RunEvent::Finished(ended)) => break *ended,
                Some(event) => printer.print(event),
                None => {
                    let message = "the run stopped without an ending";
                    return Err(Error::new(ErrorKind::Interrupted, message));
                }
            },
            () = stop.wait() => run.cancel(),
        }
    };
    printer.end_line();

    // At a terminal, the text has been printed already.
    let unprinted = if printer.is_text_on_stdout {
        ""
    } else {
        &ended.output
    };
    let exit = output.show(&RunReply::from(ended.clone()), |_| unprinted.into())?;
    explain_ending(&ended);
    Ok(ended.error.as_ref().map_or(exit, Exit::from))
}

/// Prints each of a run's events as a line of JSON, and returns the code to exit with. Ctrl-C cancels
/// the run, and so does a reader that has gone.
pub async fn print_events(starting: impl IntoFuture<Output = Result<Run>>) -> Result<Exit> {
    let mut stop = StopRequest::listen();
    let mut run = starting.await?;
    let print_line =
        |value: serde_json::Value| print(&(json(serde_json::to_string(&value)) + "\n"));
    let _ = print_line(
        serde_json::json!({"type": "started", "run_id": run.id(), "session_id": run.session_id()}),
    );
    loop {
        let event = tokio::select! { event = run.next() => event, () = stop.wait() => { run.cancel(); continue; } };
        let Some(event) = event else {
            return run.await.map(|_| Exit::Done);
        };
        if print_line(serde_json::json!(event)).is_err() {
            run.cancel();
        }
        if let RunEvent::Finished(ended) = event {
            explain_ending(&ended);
            return Ok(ended.error.as_ref().map_or(Exit::Done, Exit::from));
        }
    }
}

/// Says on stderr why a run stopped, and what to do next.
fn explain_ending(run: &RunInfo) {
    if let Some(id) = run.plan_id {
        note(&format!(
            "drafted plan {id}; to go ahead, `colossus plans approve {id}` and \
             `colossus run --execute-plan {id}`"
        ));
    }
    if !run.unknown_effects.is_empty() {
        note(
            "warning: some of this run's effects may or may not have happened; see \
             `colossus effects list`",
        );
    }
    let Some(error) = &run.error else {
        return;
    };
    match error.kind() {
        ErrorKind::Waiting => note(&format!(
            "{}; see `colossus approvals list`, answer it and, unless a worker goes on with it, \
             `colossus runs resume {}`",
            error.message(),
            run.id
        )),
        ErrorKind::Cancelled => note("cancelled"),
        _ => note(&format!("error: {error}")),
    }
}

/// Starts work, shows it to its end, and returns its result. Ctrl-C stops it where it is.
pub async fn follow_work<T: Send + 'static>(
    start: impl FnOnce() -> Underway<T>,
    stream: bool,
    output: Output,
) -> Result<T> {
    // Listening comes first, so that no signal can end the process once the work has begun.
    let mut stop = StopRequest::listen();
    let mut work = start();
    let mut printer = EventPrinter::new(stream, output);
    loop {
        tokio::select! {
            event = work.next() => match event {
                Some(event) => printer.print(event),
                None => break,
            },
            () = stop.wait() => work.stop(),
        }
    }
    printer.end_line();

    match work.await {
        Err(error) if stop.was_made && error.kind() == ErrorKind::Interrupted => {
            Err(Error::new(ErrorKind::Cancelled, "stopped"))
        }
        outcome => outcome,
    }
}

/// Prints a record and the error that stopped its work, as one value.
pub fn show_stopped<T: Serialize>(
    record: &T,
    error: &Error,
    output: Output,
    describe: impl FnOnce(&T) -> String,
) -> Result<Exit> {
    let mut reply = serde_json::to_value(record).unwrap_or_default();
    reply["error"] = serde_json::json!(ErrorReply::from(error));
    note(&format!("error: {error}"));
    output.show(&reply, |_| describe(record))?;
    Ok(error.into())
}

/// Names a source in one line.
pub fn describe_citation(citation: &Citation) -> String {
    let title = shorten(citation.title.as_deref().unwrap_or_default(), 80);
    let url = shorten(citation.url.as_deref().unwrap_or_default(), 300);
    format!("source: {}", format!("{title} {url}").trim())
}

/// Says in one line what a snapshot stands for.
pub fn describe_snapshot(snapshot: &SnapshotInfo) -> String {
    format!(
        "snapshot {} ({}) stands for {} messages",
        snapshot.id, snapshot.method, snapshot.replaced_messages
    )
}

/// Listens for the person's request to stop, such as Ctrl-C.
pub struct StopRequest {
    interrupts: Interrupts,
    was_made: bool,
}

impl StopRequest {
    pub fn listen() -> Self {
        Self {
            interrupts: Interrupts::listen(),
            was_made: false,
        }
    }

    /// Waits for the request. A second one ends the process, and leaves the rest to recovery.
    pub async fn wait(&mut self) {
        self.interrupts.next().await;
        if self.was_made {
            std::process::exit(Exit::Cancelled as i32);
        }
        self.was_made = true;
    }
}

/// Prints a run's events for a person.
struct EventPrinter {
    /// True if the model's text goes to stdout, because that is a person's terminal.
    is_text_on_stdout: bool,
    /// True if text and tool activity are shown, and not only notices.
    is_verbose: bool,
    /// True if what was last written did not end its line.
    is_line_open: bool,
}

impl EventPrinter {
    fn new(stream: bool, output: Output) -> Self {
        let is_text_on_stdout = !output.is_json() && std::io::stdout().is_terminal();
        Self {
            is_text_on_stdout,
            is_verbose: stream || is_text_on_stdout,
            is_line_open: false,
        }
    }

    fn print(&mut self, event: RunEvent) {
        match event {
            RunEvent::Notice(notice) => self.write_note(&notice),
            RunEvent::Retry {
                error,
                model,
                delay,
                ..
            } => {
                let cause = error.message();
                let seconds = delay.as_secs_f64();
                self.write_note(&format!("{cause}; trying {model} in {seconds:.1} s"));
            }
            RunEvent::Compacted(snapshot) => self.write_note(&describe_snapshot(&snapshot)),
            activity if self.is_verbose => self.print_activity(activity),
            _ => {}
        }
    }

    fn print_activity(&mut self, event: RunEvent) {
        match event {
            RunEvent::Text(text) => self.write_text(&text),
            RunEvent::ToolProgress { text, .. } => {
                self.is_line_open = !text.ends_with('\n');
                note_inline(&text);
            }
            RunEvent::ToolCall(call) => {
                let name = shorten(&call.name, 64);
                self.write_note(&format!("> {name} {}", shorten(&call.arguments, 120)));
            }
            RunEvent::ToolResult(result) if result.status != ToolStatus::Completed => {
                let reason = shorten(&result.content, 200);
                self.write_note(&format!("  {}: {reason}", result.status));
            }
            RunEvent::HostedCall(call) => {
                let name = shorten(&call.name, 64);
                self.write_note(&format!(
                    "> {name}, at the provider: {}",
                    shorten(&call.arguments, 120)
                ));
            }
            RunEvent::Citation(citation) => self.write_note(&describe_citation(&citation)),
            RunEvent::Step { path, state, .. } => self.write_note(&format!("{path}: {state}")),
            RunEvent::Child(job) => {
                let task = shorten(&job.task, 60);
                self.write_note(&format!("  child {} is {}: {task}", job.id, job.status));
            }
            _ => self.end_line(),
        }
    }

    fn write_text(&mut self, text: &str) {
        self.is_line_open = !text.ends_with('\n');
        if self.is_text_on_stdout {
            // The run goes on whether or not its text can be shown.
            let _ = print(&escape_controls(text));
        } else {
            note_inline(text);
        }
    }

    fn write_note(&mut self, line: &str) {
        self.end_line();
        note(line);
    }

    fn end_line(&mut self) {
        if self.is_line_open {
            self.write_text("\n");
        }
    }
}
