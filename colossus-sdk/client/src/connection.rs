//! Owns the sidecar's process, and passes each of its lines to whoever waits for it.
//!
//! One thread writes and another reads, so a full pipe never blocks an executor.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use crate::error::{Error, Result};
use crate::handlers::Handlers;
use crate::rpc::{self, Event, Incoming};
use crate::tool::{CancelOnDrop, Cancellation};

/// What a call gets from the sidecar.
pub(crate) enum Update {
    Event(Event),
    /// The call's last update.
    Reply(Result<Value>),
}

/// The pipes to one sidecar, and all that is under way on them.
pub(crate) struct Connection {
    state: Mutex<State>,
    handlers: Arc<Handlers>,
    /// Where the handlers run.
    runtime: Handle,
}

struct State {
    /// Takes the lines for the sidecar's stdin. Dropping it closes that pipe.
    input: Option<mpsc::UnboundedSender<String>>,
    last_call: u64,
    /// The calls that have no reply yet, by their id.
    calls: HashMap<u64, mpsc::UnboundedSender<Update>>,
    /// The sidecar's requests that have no answer yet, by the JSON of their id.
    requests: HashMap<String, CancelOnDrop>,
    /// Why no call can be made any more.
    failure: Option<Error>,
}

/// A sidecar that has been started.
pub(crate) struct Process {
    pub connection: Arc<Connection>,
    pub id: u32,
    /// Gets its exit status when it ends.
    pub exit: oneshot::Receiver<Option<ExitStatus>>,
}

impl Connection {
    /// Starts the program. It must be called in a Tokio runtime.
    pub fn spawn(command: &mut Command, handlers: Handlers) -> io::Result<Process> {
        let (input, lines) = mpsc::unbounded_channel();
        let state = State {
            input: Some(input),
            last_call: 0,
            calls: HashMap::new(),
            requests: HashMap::new(),
            failure: None,
        };
        let connection = Arc::new(Self {
            state: Mutex::new(state),
            handlers: Arc::new(handlers),
            runtime: Handle::current(),
        });

        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let id = child.id();
        let stdin = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        thread::Builder::new()
            .name("sidecar-writer".into())
            .spawn(move || write_lines(lines, stdin))?;

        let (report_exit, exit) = oneshot::channel();
        let reader = connection.clone();
        thread::Builder::new()
            .name("sidecar-reader".into())
            .spawn(move || report_exit.send(reader.read_until_exit(child)))?;
        Ok(Process {
            connection,
            id,
            exit,
        })
    }

    /// Sends a request, and returns the call's id. What comes of it is sent to `updates`.
    pub fn start_call(
        &self,
        method: &str,
        params: Value,
        updates: mpsc::UnboundedSender<Update>,
    ) -> Result<u64> {
        let id = self.state().next_call_id();
        let line = rpc::request(id, method, params)?;

        let mut state = self.state();
        if let Some(failure) = &state.failure {
            return Err(failure.clone());
        }
        state.calls.insert(id, updates);
        state.send(line);
        Ok(id)
    }

    /// Asks the sidecar to cancel a call, unless that has its reply.
    pub fn cancel(&self, call: u64) {
        let state = self.state();
        if state.calls.contains_key(&call) {
            state.send(rpc::cancel(call));
        }
    }

    /// Why no call can be made any more, if that is so.
    pub fn failure(&self) -> Option<Error> {
        self.state().failure.clone()
    }

    /// Closes the sidecar's stdin after the lines that wait, which ends it.
    pub fn close(&self) {
        self.state().input = None;
    }

    fn read_until_exit(self: Arc<Self>, mut child: Child) -> Option<ExitStatus> {
        let mut stdout = BufReader::with_capacity(64 << 10, child.stdout.take()?);
        while let Some(line) = read_whole_line(&mut stdout) {
            match Incoming::parse(&line) {
                Ok(message) => self.dispatch(message),
                Err(error) => self.fail_all(error),
            }
        }

        self.close();
        let status = child.wait().ok();
        self.fail_all(Error::Ended { status });
        status
    }

    fn dispatch(self: &Arc<Self>, message: Incoming) {
        // A send fails only if the call was dropped, and then nobody wants the update.
        match message {
            Incoming::Event { call, event } => {
                if let Some(updates) = self.state().calls.get(&call) {
                    let _ = updates.send(Update::Event(event));
                }
            }
            Incoming::Reply { call, reply } => {
                if let Some(updates) = self.state().calls.remove(&call) {
                    let _ = updates.send(Update::Reply(reply));
                }
            }
            Incoming::Request { id, method, params } => self.start_answering(id, method, params),
            Incoming::Withdrawn(id) => drop(self.state().requests.remove(&id.to_string())),
            Incoming::Other => {}
        }
    }

    fn start_answering(self: &Arc<Self>, id: Value, method: String, params: Value) {
        let (cancel_on_drop, cancellation) = Cancellation::new();
        self.state().requests.insert(id.to_string(), cancel_on_drop);

        let connection = self.clone();
        self.runtime.spawn(async move {
            let handlers = connection.handlers.clone();
            let line = rpc::answer(&id, handlers.answer(method, params, cancellation).await);
            let mut state = connection.state();
            state.requests.remove(&id.to_string());
            state.send(line);
        });
    }

    /// Ends the connection. Every call, now and later, fails with the first such error.
    fn fail_all(&self, error: Error) {
        let mut state = self.state();
        let error = state.failure.get_or_insert(error).clone();
        state.input = None;
        state.requests.clear();
        for (_, updates) in state.calls.drain() {
            let _ = updates.send(Update::Reply(Err(error.clone())));
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn next_call_id(&mut self) -> u64 {
        self.last_call += 1;
        self.last_call
    }

    /// Queues a line. If the pipe is closed, the reader will report the sidecar's end.
    fn send(&self, line: String) {
        if let Some(input) = &self.input {
            let _ = input.send(line);
        }
    }
}

fn write_lines(
    mut lines: mpsc::UnboundedReceiver<String>,
    mut stdin: ChildStdin,
) -> io::Result<()> {
    while let Some(mut line) = lines.blocking_recv() {
        line.push('\n');
        stdin.write_all(line.as_bytes())?;
    }
    Ok(())
}

/// Returns `None` at the end. Half a line, which a killed process can leave, counts as the end.
fn read_whole_line(stdout: &mut impl BufRead) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    stdout.read_until(b'\n', &mut line).ok()?;
    line.pop_if(|last| *last == b'\n')?;
    Some(line)
}
