//! One tool call, and what a running tool can learn and do through it.

use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::program_result::ProgramResult;
use super::supervise::cancelled;
use super::{EffectContext, Redactor};
use crate::contracts::FileVersion;
use crate::contracts::{
    Attachment, Caller, EffectId, EffectRequest, Event, LocalContext, Result, RunEvent, RunId,
    SessionId, canonical_json, sha256_hex,
};
use crate::domain::lock;
use crate::journal::RecordChange;
use crate::ports::Client;

/// One tool call in progress.
#[derive(Clone)]
pub struct Call {
    pub(crate) context: Arc<EffectContext>,
    /// The id that the model gave the call, or that of a workflow's step.
    pub(crate) id: Option<String>,
    /// The version of the reply that made the call.
    reply_version: u64,
    /// The effect that the call has become, once it runs.
    effect: Option<Arc<RunningEffect>>,
    /// Fires when the run is cancelled, or the call has ended.
    pub(crate) cancel: CancellationToken,
    /// Where the result is gathered, if a program takes it.
    pub(super) program_result: Option<Arc<Mutex<ProgramResult>>>,
    /// True if a model made the call, and not a tool, a workflow or the host.
    pub(super) is_models: bool,
    /// What the model is to be told after the call's result.
    notes: Arc<Mutex<Vec<String>>>,
}

struct RunningEffect {
    id: EffectId,
    idempotency_key: String,
    attachments: Mutex<Vec<Attachment>>,
    shown_file: Mutex<Option<FileVersion>>,
}

impl Call {
    /// Begins a call. `made` is its id, and the version of the reply that made it.
    pub(crate) fn new(context: &Arc<EffectContext>, made: Option<(String, u64)>) -> Self {
        let (id, reply_version) = made.unzip();
        Self {
            context: context.clone(),
            id,
            reply_version: reply_version.unwrap_or(0),
            effect: None,
            cancel: context.cancel.clone(),
            program_result: None,
            is_models: false,
            notes: Arc::default(),
        }
    }

    /// Returns the call as the tool gets it. It has a token of its own, which is fired when the
    /// tool returns, so that a copy which the tool keeps can start nothing more.
    pub(super) fn running_as(&self, id: EffectId, idempotency_key: String) -> Self {
        let effect = RunningEffect {
            id,
            idempotency_key,
            attachments: Mutex::default(),
            shown_file: Mutex::default(),
        };
        Self {
            cancel: self.cancel.child_token(),
            effect: Some(Arc::new(effect)),
            ..self.clone()
        }
    }

    /// Returns the id of the effect. Fails for a call that is not running.
    pub(super) fn effect_id(&self) -> Result<EffectId> {
        let effect = self.effect.as_ref().ok_or_else(cancelled)?;
        Ok(effect.id)
    }

    pub fn caller(&self) -> &Caller {
        &self.context.caller
    }

    /// The run and its session, unless the host made the call directly.
    pub fn run(&self) -> Option<(RunId, SessionId)> {
        self.context.run.zip(self.context.session)
    }

    /// The run and its session as the host knows them, also while it goes on in a branch.
    pub fn known_run(&self) -> Option<(RunId, SessionId)> {
        self.caller().origin.branch_of.or(self.run())
    }

    /// The session as the host knows it, if the call is made in one.
    pub fn session(&self) -> Option<SessionId> {
        self.known_run()
            .map(|(_, session)| session)
            .or(self.context.session)
    }

    /// Whether the call is made in a child agent's run.
    pub fn is_childs(&self) -> bool {
        self.caller().origin.parent.is_some()
    }

    /// Whether anyone would see the call's [progress](Self::progress).
    pub fn is_followed(&self) -> bool {
        self.context.watcher.is_some()
    }

    /// Reads the context that the run was given. Fails if it has none, or one of another type.
    pub fn run_context<T: DeserializeOwned>(&self) -> Result<T> {
        self.caller().origin.terms.context()
    }

    pub fn local_context(&self) -> &LocalContext {
        &self.context.terms.context
    }

    /// The key that stays the same when this call is made again after a crash.
    pub fn idempotency_key(&self) -> &str {
        self.effect
            .as_ref()
            .map_or("", |effect| &effect.idempotency_key)
    }

    /// Makes an idempotency key. Its first half says what is asked, and its second half which
    /// asking this is. A call whose outcome is unknown passes its key on to the next one like it.
    pub(super) fn key_for(&self, request: &EffectRequest) -> String {
        let stream = self.context.stream.name();
        let arguments = canonical_json(&request.arguments);
        let asked = sha256_hex(format!("{stream}\n{:?}\n{arguments}", request.tool));
        let first_half = &asked[..16];
        if let Some(key) = self.context.ledger().unknown_key_starting(first_half) {
            return key.into();
        }
        let occasion = sha256_hex(format!("{asked}\n{}\n{:?}", self.reply_version, self.id));
        format!("{first_half}{}", &occasion[..16])
    }

    /// The run's client, if it is followed from another process.
    pub fn client(&self) -> Option<&Arc<dyn Client>> {
        self.context.terms.client.as_ref()
    }

    pub fn cancellation(&self) -> &CancellationToken {
        &self.cancel
    }

    pub fn redactor(&self) -> &Arc<Redactor> {
        &self.context.gateway.redactor
    }

    /// Shows a text to whoever follows the run, unless a policy must review the whole output first.
    pub fn progress(&self, text: &str) {
        if text.is_empty() || self.cancel.is_cancelled() || self.context.gateway.holds_output() {
            return;
        }
        self.context.emit(|| RunEvent::ToolProgress {
            call_id: self.id.clone().unwrap_or_default(),
            text: self.redactor().redact(text).into_owned(),
        });
    }

    /// Adds a text or an image to the tool's output. Fails if that is more than a message may have.
    pub fn attach(&self, attachment: Attachment) -> Result<()> {
        let effect = self.effect.as_ref().ok_or_else(cancelled)?;
        let mut attached = lock(&effect.attachments);
        Attachment::check_limits(attached.iter().chain([&attachment]))?;
        attached.push(attachment);
        Ok(())
    }

    pub(super) fn take_attachments(&self) -> Vec<Attachment> {
        match &self.effect {
            Some(effect) => std::mem::take(&mut *lock(&effect.attachments)),
            None => Vec::new(),
        }
    }

    /// Whether the result goes to a model that asked for it.
    pub fn is_models(&self) -> bool {
        self.is_models
    }

    /// Says that the result shows all or a part of a file which holds these bytes.
    pub fn shows_file(&self, path: String, contents: &[u8], is_partial: bool) {
        if let Some(effect) = self.effect.as_ref().filter(|_| self.is_models) {
            let sha256 = sha256_hex(contents);
            *lock(&effect.shown_file) = Some(FileVersion {
                path,
                sha256,
                is_partial,
            });
        }
    }

    pub(super) fn take_shown_file(&self) -> Option<FileVersion> {
        lock(&self.effect.as_ref()?.shown_file).take()
    }

    /// Tells the model something after the result, unless its window has that note already. Unlike
    /// a result, a note is never shrunk.
    pub fn tell(&self, note: String) {
        lock(&self.notes).push(self.redactor().redact_owned(note));
    }

    pub(crate) fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut *lock(&self.notes))
    }

    /// Has `task` done when the run stops, for whatever reason.
    pub fn on_run_end(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.context.terms.cleanup.add(Box::pin(task));
    }

    /// Waits until no other question is before the person, and returns the guard that keeps others
    /// back. What has happened so far is made durable first, since a person may be slow.
    pub async fn wait_to_ask(&self, question: &str) -> Result<tokio::sync::MutexGuard<'_, ()>> {
        let guard = self.context.asking.lock().await;
        self.context.checkpoint_after_commands().await;
        self.context.barrier().await?;
        self.announce_waiting(question).await;
        Ok(guard)
    }

    /// Makes changes to records durable, together with the fact that this effect made them.
    pub(crate) async fn commit(&self, changes: Vec<RecordChange>) -> Result<()> {
        let event = Event::RecordsChanged {
            id: self.effect_id()?,
            records: changes
                .iter()
                .map(|change| change.stream().into())
                .collect(),
        };
        let _only_writer = self.context.side_writes.lock().await;
        self.context.stream.barrier_with(&event, changes).await?;
        self.context.ledger().apply(&event);
        Ok(())
    }
}
