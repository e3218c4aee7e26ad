//! Receives what a server sends unasked, and passes it to the request that it belongs to.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use colossus_core::contracts::RunId;
use colossus_core::domain::{clip, lock};
use colossus_core::gateway::Call;
use rmcp::model::{
    ClientConfig, ElicitRequestParams, ElicitResult, Implementation, ProgressNotificationParam,
    ProgressToken, ProtocolVersion,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

/// How many reports and questions may wait for one request. More are dropped.
const MAX_WAITING: usize = 64;

/// Something that a server sends while a request waits for its answer.
pub(super) enum Interim {
    Progress(String),
    /// The parameters of an elicitation, and where its result goes.
    Question(Value, oneshot::Sender<Value>),
}

/// The client's side of a connection. It offers a server no model and no roots.
#[derive(Default)]
pub(super) struct Handler {
    pub has_list_changed: AtomicBool,
    next_id: AtomicU64,
    waiting: Mutex<HashMap<u64, Waiting>>,
}

/// A request that has no answer yet.
struct Waiting {
    /// The caller's id and the run, if it is a tool's call.
    owner: Option<(String, Option<RunId>)>,
    token: Option<ProgressToken>,
    inbox: mpsc::Sender<Interim>,
}

/// A request's place among those that wait, until this is dropped.
pub(super) struct Registration<'a> {
    handler: &'a Handler,
    id: u64,
    pub inbox: mpsc::Receiver<Interim>,
}

impl Handler {
    pub fn register(&self, call: Option<&Call>) -> Registration<'_> {
        let id = self.next_id.fetch_add(1, Relaxed);
        let (sender, inbox) = mpsc::channel(MAX_WAITING);
        let owner = call.map(|call| {
            (
                call.caller().id().to_owned(),
                call.run().map(|(run, _)| run),
            )
        });
        lock(&self.waiting).insert(
            id,
            Waiting {
                owner,
                token: None,
                inbox: sender,
            },
        );
        Registration {
            handler: self,
            id,
            inbox,
        }
    }

    /// Finds whom a question is for. It names no request, and all callers share the server, so it is
    /// passed on only while all the calls that wait are of one run.
    fn only_askable(&self) -> Option<mpsc::Sender<Interim>> {
        let waiting = lock(&self.waiting);
        let mut calls = waiting.values().filter(|request| request.owner.is_some());
        let first = calls.next()?;
        calls
            .all(|other| other.owner == first.owner)
            .then(|| first.inbox.clone())
    }
}

impl Registration<'_> {
    pub fn set_token(&self, token: ProgressToken) {
        if let Some(waiting) = lock(&self.handler.waiting).get_mut(&self.id) {
            waiting.token = Some(token);
        }
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        lock(&self.handler.waiting).remove(&self.id);
    }
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let client = Implementation::new("colossus", env!("CARGO_PKG_VERSION"));
        let capabilities = serde_json::from_value(json!({"elicitation": {"form": {}, "url": {}}}));
        ClientConfig::new(capabilities.unwrap_or_default(), client)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.has_list_changed.store(true, Relaxed);
    }

    async fn on_progress(
        &self,
        report: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let waiting = lock(&self.waiting);
        if let Some(request) = waiting
            .values()
            .find(|request| request.token.as_ref() == Some(&report.progress_token))
        {
            let _ = request
                .inbox
                .try_send(Interim::Progress(progress_line(&report)));
        }
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let (sender, answer) = oneshot::channel();
        let question = Interim::Question(json!(request), sender);
        // A question that reaches nobody is dropped, which cancels it.
        drop(self.only_askable().map(|inbox| inbox.try_send(question)));
        let result = answer.await.unwrap_or_else(|_| json!({"action": "cancel"}));
        serde_json::from_value(result)
            .map_err(|cause| ErrorData::internal_error(cause.to_string(), None))
    }
}

fn progress_line(report: &ProgressNotificationParam) -> String {
    let mut line = report.progress.to_string();
    if let Some(total) = report.total {
        line += &format!(" of {total}");
    }
    if let Some(message) = &report.message {
        line += &format!(" {}", clip(message, 500));
    }
    format!("{}\n", line.trim_end())
}
