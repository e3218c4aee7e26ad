use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{Consent, Effect, Gateway, Ledger, Operation, Redactor, spans};
use crate::contracts::{
    Caller, EffectId, EffectRequest, Error, ErrorKind, Event, PolicyDecision, Result, RunEvent, RunId, SessionId,
    Timestamp, canonical_json, sha256_hex,
};
use crate::domain::{ActionClass, Verdict, lock};
use crate::journal::{Rider, StreamWriter};
use crate::ports::Attendant;

/// Receives a run's events. It never holds the run up.
pub type Watcher = mpsc::UnboundedSender<RunEvent>;

/// Tells whoever is watching, if anyone still is.
pub fn notify(watcher: Option<&Watcher>, notice: String) {
    if let Some(watcher) = watcher {
        let _ = watcher.send(RunEvent::Notice(notice));
    }
}

/// On whose behalf effects happen, and where they are recorded: one run, or one direct call by the host.
pub struct Frame {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) caller: Caller,
    pub(crate) run: Option<RunId>,
    pub(crate) session: Option<SessionId>,
    pub(crate) stream: StreamWriter,
    pub(crate) ledger: Mutex<Ledger>,
    pub(crate) cancel: CancellationToken,
    pub(crate) watcher: Option<Watcher>,
    /// An approver gets one question at a time, and an answer goes to one effect.
    pub(crate) asking: Arc<tokio::sync::Mutex<()>>,
    pub(crate) attendant: Option<Arc<dyn Attendant>>,
    /// What the agent keeps for the run, for its own tools. The gateway does not know its type.
    pub(crate) post: Arc<dyn std::any::Any + Send + Sync>,
    /// The action of a change whose ending is not durable yet.
    pub(crate) unsettled: Mutex<Option<String>>,
}

impl Frame {
    /// Returns the event's version.
    pub(crate) fn record(&self, event: &Event) -> u64 {
        self.record_at(event, Timestamp::now())
    }

    pub(crate) fn record_at(&self, event: &Event, at: Timestamp) -> u64 {
        let mut ledger = self.ledger();
        ledger.apply(event);
        self.stream.record_at(event, at)
    }

    /// Returns once all that was recorded is durable.
    pub(crate) async fn barrier(&self) -> Result<()> {
        let unsettled = lock(&self.unsettled).take();
        self.stream.barrier().await.inspect_err(|_| {
            if unsettled.is_some() {
                *lock(&self.unsettled) = unsettled;
            }
        })
    }

    pub(crate) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.ledger)
    }

    pub(crate) fn emit(&self, event: impl FnOnce() -> RunEvent) {
        if let Some(watcher) = &self.watcher {
            let _ = watcher.send(event());
        }
    }

    pub(crate) fn request(&self, action: &str, class: ActionClass, arguments: Value) -> EffectRequest {
        EffectRequest {
            action: action.into(),
            class,
            tool: None,
            caller: self.caller.id().into(),
            session_id: self.session,
            run_id: self.run,
            workflow_run_id: self.caller.remit.workflow,
            call_id: None,
            arguments,
            resources: Vec::new(),
            nested: false,
        }
    }
}

/// Who asks for a tool.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Asker {
    /// The journal has the arguments already, and the run can be parked and repeat the call later.
    Model,
    /// A model likewise, under the name of a tool that it found, so the journal lacks the arguments as they now are.
    ModelByAlias,
    /// A workflow's step or a goal's check, which can be parked too.
    Step,
    Host,
    /// A running tool, which may use tools that no model sees.
    Tool,
}

/// One tool call in progress.
#[derive(Clone)]
pub struct Call {
    pub(crate) frame: Arc<Frame>,
    pub(crate) id: Option<String>,
    /// The version of the reply that made the call.
    made_at: u64,
    /// The effect that it is, once it runs, and its idempotency key.
    pub(super) effect: Option<(EffectId, Arc<str>)>,
    /// Fires when the run is cancelled, or the call has ended.
    pub(crate) cancel: CancellationToken,
}

impl Call {
    /// `made` is the id of a model's call, and the version of its reply.
    pub(crate) fn new(frame: &Arc<Frame>, made: Option<(String, u64)>) -> Self {
        let (id, made_at) = made.unzip();
        Self { frame: frame.clone(), id, made_at: made_at.unwrap_or(0), effect: None, cancel: frame.cancel.clone() }
    }

    pub fn caller(&self) -> &Caller {
        &self.frame.caller
    }

    pub fn run(&self) -> Option<(RunId, SessionId)> {
        self.frame.run.zip(self.frame.session)
    }

    pub fn idempotency_key(&self) -> &str {
        self.effect.as_ref().map_or("", |(_, key)| key)
    }

    /// What is asked, and then which asking this is. One whose outcome is unknown lends its key to the next like it.
    fn key_for(&self, request: &EffectRequest) -> Arc<str> {
        let what = sha256_hex(format!(
            "{}\n{:?}\n{}",
            self.frame.stream.name(),
            request.tool,
            canonical_json(&request.arguments)
        ));
        let doubtful = self
            .frame
            .ledger()
            .doubtful_keys
            .iter()
            .map(|(_, key)| key)
            .find(|key| key.starts_with(&what[..16]))
            .cloned();
        let fresh =
            || format!("{}{}", &what[..16], &sha256_hex(format!("{what}\n{}\n{:?}", self.made_at, self.id))[..16]);
        doubtful.unwrap_or_else(fresh).into()
    }

    pub fn attendant(&self) -> Option<&Arc<dyn Attendant>> {
        self.frame.attendant.as_ref()
    }

    pub fn cancellation(&self) -> &CancellationToken {
        &self.cancel
    }

    pub fn redactor(&self) -> &Arc<Redactor> {
        &self.frame.gateway.redactor
    }

    /// Under post-effect policy nothing is shown before the whole output has been reviewed.
    pub fn progress(&self, text: &str) {
        if !text.is_empty() && !self.cancel.is_cancelled() && !self.frame.gateway.holds_output() {
            let call_id = self.id.clone().unwrap_or_default();
            self.frame.emit(|| RunEvent::ToolProgress { call_id, text: self.redactor().redact(text).into_owned() });
        }
    }

    /// Waits until no other question is before the person. What has happened is made durable first, as they may be slow.
    pub async fn persons_attention(&self) -> Result<tokio::sync::MutexGuard<'_, ()>> {
        let turn = self.frame.asking.lock().await;
        self.frame.barrier().await.map(|()| turn)
    }

    /// Makes changes to records durable, together with the fact that this effect made them.
    pub(crate) async fn commit(&self, riders: Vec<Rider>) -> Result<()> {
        let id = self.effect.as_ref().ok_or_else(super::cancelled)?.0;
        let changed = Event::RecordsChanged { id, records: riders.iter().map(|rider| rider.stream().into()).collect() };
        self.frame.stream.barrier_with(&changed, riders).await?;
        self.frame.ledger().apply(&changed);
        Ok(())
    }

    /// Uses another tool from within this one, as an effect of its own.
    pub async fn nested(&self, tool: &str, arguments: &str) -> Result<String> {
        self.dispatch(Asker::Tool, tool, arguments).await
    }

    pub(crate) async fn by_model(&self, tool: &str, arguments: &str) -> Result<String> {
        let found = self.frame.ledger().found_tool(tool).filter(|found| found.via.is_some()).cloned();
        match found {
            Some(found) => self.dispatch(Asker::ModelByAlias, found.target(), &found.arguments(arguments)).await,
            None => self.dispatch(Asker::Model, tool, arguments).await,
        }
    }

    /// Uses a tool that is on offer, outside any run.
    pub async fn by_host(&self, tool: &str, arguments: &str) -> Result<String> {
        self.dispatch(Asker::Host, tool, arguments).await
    }

    pub(crate) async fn dispatch(&self, asker: Asker, tool: &str, arguments: &str) -> Result<String> {
        self.try_dispatch(asker, tool, arguments).await.map_err(|error| self.redactor().redact_error(error))
    }

    async fn try_dispatch(&self, asker: Asker, tool: &str, arguments: &str) -> Result<String> {
        let (frame, gateway) = (&self.frame, &self.frame.gateway);
        let Some(entry) = gateway.catalog.find(tool) else {
            return Err(Error::new(ErrorKind::InvalidToolCall, format!("there is no tool named {tool:?}"))
                .with_remedy("use one of the tools on offer"));
        };
        let spec = entry.adapter.spec();
        let arguments = entry.validate(arguments);
        let mut request = frame.request(&spec.action, spec.class, Value::Null);
        (request.tool, request.call_id, request.nested) =
            (Some(spec.name.clone()), self.id.clone(), asker == Asker::Tool);
        if let Some(why) = entry.hidden(&gateway.access, &frame.caller).filter(|_| !request.nested) {
            request.arguments = arguments.unwrap_or_default();
            return Err(frame.deny(
                &request,
                PolicyDecision::deny(format!("{} is not on offer: {why}", spec.name)),
                None,
            ));
        }
        request.arguments = arguments?;
        // Preparing may look at the disk, which a denied action must not get to do.
        if let denied @ PolicyDecision { verdict: Verdict::Deny, .. } = gateway.access.decide(&spec.action, spec.class)
        {
            return Err(frame.deny(&request, denied, None));
        }
        let operation = match super::perform::guarded(entry.adapter.prepare(&request.arguments)).await {
            Err(refusal) if refusal.kind() == ErrorKind::Denied => {
                return Err(frame.deny(&request, PolicyDecision::deny(refusal.to_string()), None));
            }
            prepared => prepared?,
        };
        self.operate(asker, request, operation).await
    }

    pub(crate) async fn operate(
        &self,
        asker: Asker,
        mut request: EffectRequest,
        operation: Operation,
    ) -> Result<String> {
        let Operation { resources, preview, changes, warm_up, reviewable, expendable, atomic, body } = operation;
        request.resources = resources;
        self.redactor().redact_json(&mut request.arguments);
        request.resources.iter_mut().for_each(|text| *text = self.redactor().redact_owned(std::mem::take(text)));
        let (id, key) = (EffectId::generate(), self.key_for(&request));
        // A context that a tool keeps after it returns can start nothing more.
        let running = Self { cancel: self.cancel.child_token(), effect: Some((id, key.clone())), ..self.clone() };
        let effect = Effect {
            id,
            key: (!request.class.is_repeatable()).then(|| key.to_string()),
            changes: changes.map(|foresee| foresee(running.clone())),
            warm_up: warm_up.map(|begin| (begin, running.clone())),
            recorded_arguments: (asker != Asker::Model).then(|| request.arguments.to_string()),
            expendable,
            atomic,
            consent: match asker {
                Asker::Host | Asker::Tool => Consent::AtOnce,
                Asker::Step => Consent::Any { reviewable: false },
                _ => Consent::Any { reviewable: reviewable && self.caller().remit.workflow.is_none() },
            },
            request,
            preview,
            cancel: running.cancel.clone(),
        };
        let _ended = running.cancel.clone().drop_guard();
        let span = spans::tool_call(&self.frame, &effect.request);
        let outcome = self.frame.perform(effect, (), |permit| body(permit, running)).instrument(span.clone()).await;
        outcome
            .iter()
            .for_each(|output| spans::content(&self.frame, &span, "gen_ai.tool.call.result", || output.clone()));
        spans::end(&span, None, outcome.as_ref().err());
        outcome
    }
}
