//! Serves one client: reads its messages, starts its calls, and ends when it does.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use colossus_core::agent::Halt;
use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::domain::lock;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::initialize::{Initialize, Initialized, check_version};
use super::requests::{self, SidecarCall};
use super::workspace::Workspace;
use crate::api::open::Open;
use crate::api::underway::Underway;

use crate::call::messages::{ToClient, to_value};
use crate::call::row::{Row, parse_request};
use crate::operations::lines::{Line, read_lines, write_lines};
use crate::operations::rpc::{
    CANCEL, Code, Failure, Incoming, call_named_in, line_for, request_named_in, response,
};
use crate::ops::table;
use crate::serve::{ClientLink, PendingAnswers};

/// The most calls that can be under way at once.
const MAX_CALLS: usize = 1024;
/// How long another call waits for one of those to end, before it is refused.
const WAIT_FOR_SLOT: Duration = Duration::from_secs(1);
/// How long the calls under way may go on after the input has ended.
const GRACE: Duration = Duration::from_secs(2);

/// Serves the table of operations as JSON-RPC 2.0, until `input` ends or the work is stopped.
/// `colossus worker --stdio` is this function on its standard streams.
///
/// `open` makes the builder for the app that the client's `initialize` names, if it names one.
/// The rest of that request is added to the builder.
pub fn serve_stdio(
    open: impl FnMut(Option<&str>) -> Open + Send + 'static,
    input: impl Read + Send + 'static,
    output: impl Write + Send + 'static,
) -> Underway<()> {
    Underway::spawn(async move |follower| {
        let no_thread = |cause| {
            Error::new(ErrorKind::Config, "the sidecar cannot start a thread").with_source(cause)
        };
        let lines = read_lines(input).map_err(no_thread)?;
        let (output, all_written) = write_lines(output).map_err(no_thread)?;

        let mut server = Server::new(Box::new(open), output);
        server.serve(lines, &follower.halt).await;
        server.finish().await;
        // A client that no longer reads must not keep the process alive.
        let _ = timeout(GRACE, all_written).await;
        Ok(())
    })
}

type OpenFor = Box<dyn FnMut(Option<&str>) -> Open + Send>;
/// Cancels a call.
type Control = Arc<dyn Fn() -> Result<()> + Send + Sync>;
/// The calls under way, by the JSON of their id.
type Controls = Arc<Mutex<HashMap<String, Control>>>;

/// What a method's name stands for.
enum Called {
    Operation(&'static Row),
    Request(requests::Start),
}

struct Server {
    open: OpenFor,
    /// `None` until `initialize` or `connect` has succeeded.
    workspace: Option<Workspace>,
    output: mpsc::Sender<String>,
    answers: Arc<PendingAnswers>,
    /// For the tools that the client declares, which belong to no one call.
    link: ClientLink,
    /// The task that writes the requests of `link`.
    _link_writer: JoinSet<()>,
    /// A task for each call, which writes its messages.
    calls: JoinSet<()>,
    controls: Controls,
    /// A wait for a slot has failed, and half of the calls have yet to end. No call waits
    /// meanwhile, because no answer or cancellation is read during a wait.
    is_overloaded: bool,
}

impl Server {
    fn new(open: OpenFor, output: mpsc::Sender<String>) -> Self {
        let answers = Arc::<PendingAnswers>::default();
        let (link, mut requests) = ClientLink::new(answers.clone());
        let requests = stream::poll_fn(move |context| requests.poll_recv(context));
        let mut link_writer = JoinSet::new();
        link_writer.spawn(write_messages(requests.boxed(), None, output.clone(), None));
        Self {
            open,
            workspace: None,
            output,
            answers,
            link,
            _link_writer: link_writer,
            calls: JoinSet::new(),
            controls: Controls::default(),
            is_overloaded: false,
        }
    }

    /// Handles lines until the client has gone or `halt` stops it.
    async fn serve(&mut self, mut lines: mpsc::Receiver<Line>, halt: &Halt) {
        let output = self.output.clone();
        let reading = async {
            while let Some(line) = lines.recv().await {
                self.handle(line).await;
            }
        };
        tokio::select! {
            () = reading => {}
            () = output.closed() => {}
            () = halt.stopped() => {}
        }
    }

    /// Lets short calls reply, and interrupts the rest so that they can be resumed.
    async fn finish(mut self) {
        let target = self.workspace.take().map(|workspace| workspace.target);
        let local = match target.as_ref().map(|target| target.local("be shut down")) {
            // A worker must see at once that its client has gone. It goes on with the runs.
            Some(Err(_)) => return,
            opened => opened.and_then(Result::ok),
        };
        self.answers.close();
        self.wait_for_calls().await;
        if let Some(local) = local {
            local.agent.shut_down().await;
        }
        // What is left is no run, such as a watch.
        let controls: Vec<_> = lock(&self.controls).values().cloned().collect();
        for cancel in controls {
            let _ = cancel();
        }
        self.wait_for_calls().await;
    }

    async fn wait_for_calls(&mut self) {
        let all_ended = async { while self.calls.join_next().await.is_some() {} };
        tokio::select! {
            _ = timeout(GRACE, all_ended) => {}
            () = self.output.closed() => {}
        }
    }

    async fn handle(&mut self, line: Line) {
        let reply = match line.parse() {
            None => None,
            Some(Incoming::Invalid { id, failure }) => {
                // If it was meant as an answer, its run must not wait for another. No request
                // takes null for one.
                let (Line::Whole(bytes) | Line::TooLong(bytes)) = &line;
                if let Some(request) = request_named_in(bytes)
                    && call_named_in(bytes).is_none()
                {
                    self.answers.answer(request, Ok(Value::Null));
                }
                Some(response(&id, Err(failure)))
            }
            Some(Incoming::Answer { id, answer }) => {
                // An answer that nothing waits for is late, which is no fault.
                if let Some(id) = id {
                    self.answers.answer(id, answer);
                }
                None
            }
            Some(Incoming::Call { id, method, params }) => {
                let outcome = self.call(id.as_ref(), &method, params).await.transpose();
                id.zip(outcome).map(|(id, outcome)| response(&id, outcome))
            }
        };
        if let Some(line) = reply {
            let _ = self.output.send(line).await;
        }
    }

    /// Returns the reply, unless an operation was started, which replies by itself.
    async fn call(
        &mut self,
        id: Option<&Value>,
        method: &str,
        params: Value,
    ) -> Result<Option<Value>, Failure> {
        match method {
            "initialize" | "connect" => self.initialize(method, params).await.map(Some),
            CANCEL => self.cancel(params).map(|()| Some(Value::Null)),
            _ => self.start_call(id, method, params).await.map(|()| None),
        }
    }

    async fn initialize(&mut self, method: &str, params: Value) -> Result<Value, Failure> {
        if self.workspace.is_some() {
            return Err(Code::InvalidRequest
                .because("the workspace is open already", "start another sidecar"));
        }
        let wrong_request = |error| Code::InvalidParams.with(error);
        let failed = |error| Code::OperationFailed.with(error);
        check_version(&params).map_err(failed)?;
        let opened = match method {
            #[cfg(feature = "worker")]
            "connect" => {
                let request: super::connect::Connect =
                    parse_request(params).map_err(wrong_request)?;
                request.connect(&self.link).await
            }
            _ => {
                let request: Initialize = parse_request(params).map_err(wrong_request)?;
                let builder = (self.open)(request.app.as_deref());
                request.open(builder, &self.link).await
            }
        };
        let (target, offer) = opened.map_err(failed)?;
        let reply = to_value(Initialized::of(&target).await).map_err(failed)?;
        self.workspace = Some(Workspace {
            target,
            offer,
            answers: self.answers.clone(),
            link: self.link.clone(),
            cx: None,
        });
        Ok(reply)
    }

    fn cancel(&self, params: Value) -> Result<(), Failure> {
        #[derive(Deserialize)]
        struct Cancel {
            id: Value,
        }
        let Cancel { id } =
            parse_request(params).map_err(|error| Code::InvalidParams.with(error))?;
        let control = lock(&self.controls).get(&id.to_string()).cloned();
        // A call that has ended meanwhile needs nothing.
        let cancelled = control.map_or(Ok(()), |cancel| cancel());
        cancelled.map_err(|error| Code::OperationFailed.with(error))
    }

    async fn start_call(
        &mut self,
        id: Option<&Value>,
        method: &str,
        mut params: Value,
    ) -> Result<(), Failure> {
        let wrong_request = |error| Code::InvalidParams.with(error);
        let called = match requests::find(method) {
            Some(start) => Called::Request(start),
            None => Called::Operation(
                table::find(method).map_err(|error| Code::MethodNotFound.with(error))?,
            ),
        };
        let Some(workspace) = &self.workspace else {
            return Err(Code::InvalidRequest
                .because("the workspace is not open", "send `initialize` first"));
        };
        let workspace = workspace.for_request(&mut params).map_err(wrong_request)?;
        let key = id.map(Value::to_string);
        if key
            .as_ref()
            .is_some_and(|key| lock(&self.controls).contains_key(key))
        {
            return Err(Code::InvalidRequest.because(
                "a call with this id is still under way",
                "give each call an id of its own",
            ));
        }
        // The calls under way may all be waiting for tools, so a tool's own calls need no slot.
        if workspace.cx.is_none() {
            self.wait_for_slot().await?;
        }
        while self.calls.try_join_next().is_some() {}

        let id = id.cloned();
        let output = self.output.clone();
        let (messages, cancel): (_, Control) = match called {
            Called::Operation(row) => {
                let call = workspace.start(row, params).map_err(wrong_request)?;
                (call.messages, Arc::new(move || call.control.cancel()))
            }
            Called::Request(start) => {
                let halt = Halt::default();
                let call = SidecarCall {
                    workspace,
                    id: id.clone().unwrap_or_default(),
                    output: output.clone(),
                    halt: halt.clone(),
                };
                let reply = start(call, params).map_err(wrong_request)?;
                let cancel = move || {
                    halt.suspend();
                    Ok(())
                };
                (
                    stream::once(reply).map(ToClient::Reply).boxed(),
                    Arc::new(cancel),
                )
            }
        };
        let listed = key.map(|key| ListedCall::new(&self.controls, key, cancel));
        self.calls
            .spawn(write_messages(messages, id, output, listed));
        Ok(())
    }

    async fn wait_for_slot(&mut self) -> Result<(), Failure> {
        while self.calls.try_join_next().is_some() {}
        self.is_overloaded &= self.calls.len() > MAX_CALLS / 2;
        if self.calls.len() < MAX_CALLS {
            return Ok(());
        }
        if !self.is_overloaded && timeout(WAIT_FOR_SLOT, self.calls.join_next()).await.is_ok() {
            return Ok(());
        }
        self.is_overloaded = true;
        let cause = format!("the sidecar has its limit of {MAX_CALLS} calls under way");
        let error = Error::new(ErrorKind::RateLimited, cause).with_remedy("wait for one to end");
        Err(Code::OperationFailed.with(error))
    }
}

/// Keeps a call among those under way, for as long as it lives.
struct ListedCall {
    controls: Controls,
    key: String,
}

impl ListedCall {
    fn new(controls: &Controls, key: String, control: Control) -> Self {
        lock(controls).insert(key.clone(), control);
        Self {
            controls: controls.clone(),
            key,
        }
    }
}

impl Drop for ListedCall {
    fn drop(&mut self) {
        lock(&self.controls).remove(&self.key);
    }
}

/// Writes a call's messages. A call without an id is a notification, and gets only requests.
async fn write_messages(
    mut messages: BoxStream<'static, ToClient>,
    call_id: Option<Value>,
    output: mpsc::Sender<String>,
    mut listed: Option<ListedCall>,
) {
    while let Some(message) = messages.next().await {
        let line = match (&message, &call_id) {
            (ToClient::Request { .. } | ToClient::Withdrawn(_), _) => {
                line_for(message, call_id.as_ref().unwrap_or(&Value::Null))
            }
            (_, None) => None,
            (ToClient::Reply(_), Some(id)) => {
                // The client may use the id again as soon as it has the reply.
                drop(listed.take());
                line_for(message, id)
            }
            (_, Some(id)) => line_for(message, id),
        };
        if let Some(line) = line
            && output.send(line).await.is_err()
        {
            return;
        }
    }
}
