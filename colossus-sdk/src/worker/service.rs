//! What the worker's services share: they find out who calls, and start calls for them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use colossus_core::contracts::{Caller, Error, ErrorKind, Result, Rules, Scope, sha256_hex};
use colossus_core::domain::lock;
use futures_util::stream::{self, BoxStream, StreamExt};
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::Status;
use tonic::metadata::MetadataMap;

use super::bearer::authenticate;
use super::questions::PendingQuestions;
use crate::call::messages::ToClient;
use crate::call::row::{Access, Row};
use crate::call::{Local, ServingWorker, Target};
use crate::grpc::metadata::{INSTANCE_KEY, WORKSPACE_KEY, workspace_mark};
use crate::serve::{ClientOffer, PendingAnswers, ServedCall};

/// What a streaming method returns.
pub(super) type Messages<T> = BoxStream<'static, Result<T, Status>>;

/// The API, as one of the worker's sockets serves it.
#[derive(Clone)]
pub(super) struct Service {
    pub audience: Audience,
    pub shared: Arc<Shared>,
}

/// Whom a socket serves.
#[derive(Clone)]
pub(super) enum Audience {
    /// The workspace's own programs.
    Owner { token_hash: String },
    /// Enrolled applications.
    Applications { instance_id: String },
}

/// The state of all of a worker's sockets.
pub(super) struct Shared {
    /// The worker's own workspace, with `worker` set.
    root: Local,
    worker: Arc<ServingWorker>,
    max_streams: usize,
    /// The streams that each caller may still open.
    stream_slots: Mutex<HashMap<String, Arc<Semaphore>>>,
    pub questions: Arc<PendingQuestions>,
}

impl Shared {
    pub fn new(mut root: Local, worker: ServingWorker, max_streams: usize) -> Self {
        let worker = Arc::new(worker);
        root.worker = Some(worker.clone());
        // Each client says for itself which rules it asks for, and what it follows.
        root.asked_rules = None;
        root.follower = Default::default();
        Self {
            root,
            worker,
            max_streams,
            stream_slots: Mutex::default(),
            questions: Arc::default(),
        }
    }
}

impl Service {
    /// The workspace, for the caller that `metadata` proves.
    pub async fn authenticate(&self, metadata: &MetadataMap) -> Result<Local> {
        let root = &self.shared.root;
        let text = |key| metadata.get(key).and_then(|value| value.to_str().ok());
        let bearer = text("authorization")
            .and_then(|value| {
                value
                    .strip_prefix("Bearer ")
                    .or(value.strip_prefix("bearer "))
            })
            .unwrap_or_default();
        match &self.audience {
            Audience::Owner { token_hash } => {
                if *token_hash != sha256_hex(bearer) {
                    return Err(unknown_bearer());
                }
                check_workspace(root, metadata)?;
                Ok(root.clone())
            }
            Audience::Applications { instance_id } => {
                if text(INSTANCE_KEY).is_some_and(|expected| expected != instance_id) {
                    return Err(unknown_bearer());
                }
                let credential = authenticate(&root.agent, instance_id, bearer).await?;
                let credential = credential.ok_or_else(unknown_bearer)?;
                let application = Caller::app(&credential.application)
                    .scopes(credential.scopes)
                    .roles(credential.roles)
                    .tools(credential.tools);
                Ok(root.for_caller(&application))
            }
        }
    }

    /// Fails on the applications' socket. `what` says what only the owner may do.
    pub fn require_owner(&self, what: &str) -> Result<()> {
        if matches!(self.audience, Audience::Owner { .. }) {
            return Ok(());
        }
        Err(
            Error::new(ErrorKind::Denied, format!("an application cannot {what}"))
                .with_remedy("do it in one of the workspace's own programs"),
        )
    }

    /// Checks that the client may make a call, and starts it.
    pub fn start(
        &self,
        mut local: Local,
        row: &'static Row,
        request: Value,
        offer: ClientOffer,
        answers: Arc<PendingAnswers>,
    ) -> Result<ServedCall> {
        if row.access == Access::Owner {
            self.require_owner(&format!("call {}", row.name))?;
        }
        // A run's own hook sees a result before the workspace's hooks can withhold it.
        if !offer.hooks.is_empty() {
            self.require_owner("give a run hooks")?;
        }
        if offer.consent {
            self.require_owner("consent to a change")?;
        }
        if row.effect.reaches_outside() {
            // The owner answers for its narrower callers, whatever their own scopes are.
            if matches!(self.audience, Audience::Applications { .. }) {
                check_scopes(&local.agent.caller, &offer)?;
            }
            if let Some(asked) = &local.asked_rules {
                local
                    .agent
                    .runtime
                    .gateway
                    .rules
                    .check_as_strict_as(asked)?;
            }
            local.agent = local.agent.with_rules(local.asked_rules.clone());
        }

        let slot = if row.is_stream {
            Some(self.take_stream_slot(&local.agent.caller)?)
        } else {
            None
        };
        let mut call = ServedCall::start(Target::Local(local), row, request, offer, answers)?;
        let keep_slot = move |_: &ToClient| {
            let _held = &slot;
        };
        call.messages = call.messages.inspect(keep_slot).boxed();
        Ok(call)
    }

    fn take_stream_slot(&self, caller: &Caller) -> Result<OwnedSemaphorePermit> {
        if self.shared.worker.closing.check().is_err() {
            return Err(
                Error::new(ErrorKind::Interrupted, "the worker is stopping").with_retryable(true)
            );
        }
        let most = self.shared.max_streams;
        let slots = lock(&self.shared.stream_slots)
            .entry(caller.id().into())
            .or_insert_with(|| Arc::new(Semaphore::new(most)))
            .clone();
        slots.try_acquire_owned().map_err(|_| {
            let cause = format!("the application has its limit of {most} streams open");
            Error::new(ErrorKind::RateLimited, cause).with_remedy("close one")
        })
    }
}

/// Waits for a call's first message, so that a refusal fails the method and not its stream.
pub(super) async fn once_accepted(
    mut messages: BoxStream<'static, ToClient>,
) -> Result<BoxStream<'static, ToClient>> {
    match messages.next().await {
        Some(ToClient::Reply(Err(refusal))) => Err(refusal),
        first => Ok(stream::iter(first).chain(messages).boxed()),
    }
}

/// Reads the rules that a client asks for.
pub(super) fn parse_rules(json: Option<&str>) -> Result<Option<Arc<Rules>>> {
    let unreadable =
        |cause| Error::new(ErrorKind::InvalidInput, "the rules cannot be read").with_source(cause);
    json.map(|json| serde_json::from_str(json).map_err(unreadable))
        .transpose()
}

/// Fails if the client offers answers that it may not give.
fn check_scopes(caller: &Caller, offer: &ClientOffer) -> Result<()> {
    if offer.approvals {
        caller.require(Scope::ApprovalsRespond)?;
    }
    if offer.questions {
        caller.require(Scope::PromptsRespond)?;
    }
    Ok(())
}

/// Fails if the client has the worker's state, but another workspace or caller.
fn check_workspace(root: &Local, metadata: &MetadataMap) -> Result<()> {
    let workspace = &root.setup.workspace;
    let caller = &root.agent.caller;
    let named = metadata
        .get_bin(WORKSPACE_KEY)
        .and_then(|value| value.to_bytes().ok());
    if named.is_some_and(|named| named == workspace_mark(workspace, caller)) {
        return Ok(());
    }
    let cause = format!(
        "the worker of this state serves {}, as {}",
        workspace.display(),
        caller.id()
    );
    Err(Error::new(ErrorKind::Config, cause)
        .with_remedy("select that workspace, or stop the worker"))
}

fn unknown_bearer() -> Error {
    Error::new(
        ErrorKind::Authentication,
        "the worker does not accept that bearer",
    )
    .with_remedy("have the application enrolled with this worker")
}
