//! Calls an operation by its name, on any handle.

use std::pin::Pin;

use colossus_core::contracts::{Error, ErrorKind, Result, RunEvent, RunId, SessionId};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::api::colossus::Colossus;
use crate::call::{Follower, RunGuard, RunIds};
use crate::ops::table;
use crate::serve::{Progress, RunningCall};

impl Colossus {
    /// Starts the operation of this name. Await the call for its reply.
    ///
    /// It fails with `InvalidInput` if there is no such operation, or the request does not fit.
    pub fn call_operation(&self, name: &str, request: Value) -> Result<OperationCall> {
        let call = RunningCall::start(
            &self.target,
            table::find(name)?,
            request,
            Follower::default(),
        )?;
        Ok(OperationCall {
            call,
            run: None,
            reply: None,
        })
    }
}

/// An operation that has been called. Dropping it cancels it.
#[must_use = "dropping it cancels it"]
pub struct OperationCall {
    call: RunningCall,
    run: Option<RunGuard>,
    reply: Option<Result<Value>>,
}

/// An event of an operation that streams. Its JSON is `{"cursor": ..., "event": {"type": ...}}`.
#[derive(Debug, Serialize)]
pub struct OperationEvent {
    cursor: Option<String>,
    event: StreamEvent,
}

/// What an operation streams: an object with a `type`.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum StreamEvent {
    Start(StartEvent),
    Run(RunEvent),
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum StartEvent {
    /// The first event of an operation that starts or resumes a run.
    Started {
        run_id: RunId,
        session_id: SessionId,
    },
}

impl OperationEvent {
    pub(super) fn started(ids: RunIds) -> Self {
        let started = StartEvent::Started {
            run_id: ids.run,
            session_id: ids.session,
        };
        Self {
            cursor: None,
            event: StreamEvent::Start(started),
        }
    }

    pub(super) fn new(cursor: Option<String>, event: RunEvent) -> Self {
        Self {
            cursor,
            event: StreamEvent::Run(event),
        }
    }
}

impl OperationCall {
    /// The next event, or `None` once the call has ended. No event is lost if the future is
    /// dropped.
    #[allow(
        clippy::should_implement_trait,
        reason = "saves apps from importing a stream extension trait"
    )]
    pub async fn next(&mut self) -> Option<OperationEvent> {
        loop {
            match self.call.next().await? {
                Progress::Began(None) => {}
                Progress::Began(Some(run)) => {
                    if self.call.halt.check().is_err() {
                        run.control.cancel();
                    }
                    return Some(OperationEvent::started(self.run.insert(run).ids));
                }
                Progress::Event { cursor, event } => {
                    return Some(OperationEvent::new(cursor, event));
                }
                Progress::Ended(reply) => self.reply = Some(reply),
            }
        }
    }

    /// Cancels its run, or stops its other work. Its events go on until that is done.
    pub fn cancel(&self) {
        self.call.halt.suspend();
        if let Some(run) = &self.run {
            run.control.cancel();
        }
    }
}

impl IntoFuture for OperationCall {
    type Output = Result<Value>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            while self.next().await.is_some() {}
            let no_reply = || Error::new(ErrorKind::Interrupted, "the call ended without a reply");
            self.reply.take().ok_or_else(no_reply)?
        })
    }
}

impl std::fmt::Debug for OperationCall {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("OperationCall").finish_non_exhaustive()
    }
}
