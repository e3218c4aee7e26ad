//! A model, tools and an approver that answer as a run's records say that they did.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::Value;

use crate::agent::leases::Steering;
use crate::agent::state::interrupted;
use crate::contracts::{
    Answer, Approval, Error, ErrorKind, Event, HookPoint, Intervention, Result, ToolCall,
    ToolResult, ToolSpec, ToolStatus, Usage,
};
use crate::domain::lock;
use crate::gateway::{Ledger, MODEL_ACTION, Operation, ToolAdapter};
use crate::ports::{Approver, ModelRequest, Permit, Provider, Reply};

/// The answers of a recorded run that have not been played yet.
#[derive(Default)]
pub(crate) struct Playback {
    turns: VecDeque<Turn>,
    summaries: VecDeque<String>,
    /// The calls of the turn that was played last.
    calls: Vec<PlayedCall>,
    /// The inbox of the run that is being replayed.
    pub steering: Option<Steering>,
}

/// One recorded model call.
#[derive(Default)]
struct Turn {
    text: String,
    calls: Vec<PlayedCall>,
    usage: Usage,
    failure: Option<Error>,
    /// What the model was told before its next turn.
    steered: Vec<String>,
}

/// One recorded tool call.
struct PlayedCall {
    call: ToolCall,
    /// The tool in the catalogue that the call came to.
    tool: String,
    /// The arguments that this tool was given.
    arguments: String,
    resources: Vec<String>,
    result: Option<ToolResult>,
    was_approved: bool,
    is_taken: bool,
}

impl Playback {
    /// Gathers the answers in a run's events. `ledger` knows the tools that the run found.
    pub fn of(events: &[Event], ledger: &Ledger) -> Self {
        let mut builder = PlaybackBuilder::default();
        for event in events {
            builder.apply(event.clone(), ledger);
        }
        builder.playback
    }

    /// Returns the call of the current turn that a tool is being prepared for, and marks it as
    /// taken.
    fn take_call(&mut self, tool: &str, arguments: &Value) -> Option<&PlayedCall> {
        let played = self
            .calls
            .iter_mut()
            .find(|played| !played.is_taken && played.is_call_of(tool, arguments))?;
        played.is_taken = true;
        Some(played)
    }

    /// Returns the call with this id in the turn that was gathered last.
    fn latest_call(&mut self, id: &str) -> Option<&mut PlayedCall> {
        let calls = &mut self.turns.back_mut()?.calls;
        calls.iter_mut().find(|played| played.call.id == id)
    }
}

/// Folds a run's events into a [`Playback`].
#[derive(Default)]
struct PlaybackBuilder {
    playback: Playback,
    /// The text of a reply that has not ended yet.
    text: String,
    /// The error of the latest model call.
    failure: Option<Error>,
    /// What each call without a result has touched, by its id.
    resources: HashMap<String, Vec<String>>,
    /// The ids of those of them that were approved.
    approved: HashSet<String>,
}

impl PlaybackBuilder {
    fn apply(&mut self, event: Event, ledger: &Ledger) {
        match event {
            Event::ReplyText { text, .. } => self.text += &text,
            Event::HookIntervened {
                call_id,
                intervention: Intervention::Rewritten { arguments },
            } => {
                if let Some(played) = self.playback.latest_call(&call_id) {
                    played.arguments = arguments;
                }
            }
            Event::ApprovalAnswered(answered) => {
                if let Some(changed) = answered.changed
                    && let Some(played) = self.playback.latest_call(&changed.call_id)
                {
                    played.arguments = changed.arguments;
                }
            }
            Event::EffectStarted(intent) if !intent.attempt.nested && !intent.attempt.is_hook() => {
                if let Some(id) = intent.attempt.call_id {
                    // Arguments are recorded here if the call was not made as the model wrote it.
                    if let Some(played) = self.playback.latest_call(&id)
                        && let Some((tool, arguments)) =
                            intent.attempt.tool.zip(intent.attempt.arguments)
                    {
                        played.tool = tool;
                        played.arguments = arguments;
                    }
                    if intent.approval.is_some() {
                        self.approved.insert(id.clone());
                    }
                    self.resources.insert(id, intent.attempt.resources);
                }
            }
            Event::EffectDenied {
                attempt, reason, ..
            } if attempt.action == HookPoint::OnAnswer.action() => {
                self.playback.turns.push_back(Turn {
                    failure: Some(Error::new(ErrorKind::Denied, reason)),
                    ..Turn::default()
                });
            }
            Event::EffectEnded { action, error, .. } if action == MODEL_ACTION => {
                self.end_model_call(error)
            }
            Event::Reply {
                text,
                calls,
                usage,
                cut,
                ..
            } => {
                let text = std::mem::take(&mut self.text) + &text;
                let failure = cut.then(|| self.failure.take().unwrap_or_else(interrupted));
                if !cut || !text.is_empty() {
                    let calls = calls
                        .into_iter()
                        .map(|call| PlayedCall::new(call, ledger))
                        .collect();
                    self.playback.turns.push_back(Turn {
                        text,
                        calls,
                        usage,
                        failure,
                        steered: Vec::new(),
                    });
                }
            }
            Event::ToolResult(result) => self.add_result(result),
            Event::Steered { text }
            | Event::Noted { text }
            | Event::Reported {
                text: Some(text), ..
            } => {
                if let Some(turn) = self.playback.turns.back_mut() {
                    turn.steered.push(text);
                }
            }
            Event::Compacted(snapshot) => self.playback.summaries.push_back(snapshot.summary),
            _ => {}
        }
    }

    fn end_model_call(&mut self, error: Option<Error>) {
        // Only these failures change what the loop sends. Others are retried, or end the run.
        let kind = error.as_ref().map(Error::kind);
        if matches!(
            kind,
            Some(ErrorKind::ContextOverflow | ErrorKind::StaleReasoning)
        ) {
            self.playback.turns.push_back(Turn {
                failure: error,
                ..Turn::default()
            });
        } else {
            self.failure = error;
        }
    }

    fn add_result(&mut self, result: ToolResult) {
        let id = &result.call_id;
        if let Some(played) = self.playback.latest_call(id) {
            played.resources = self.resources.remove(id).unwrap_or_default();
            played.was_approved = self.approved.remove(id);
            played.result = Some(result);
        }
    }
}

impl PlayedCall {
    fn new(call: ToolCall, ledger: &Ledger) -> Self {
        let (tool, arguments) = match ledger.found_tool(&call.name) {
            Some(found) => (found.target().into(), found.arguments(&call.arguments)),
            None => (call.name.clone(), call.arguments.clone()),
        };
        Self {
            call,
            tool,
            arguments,
            resources: Vec::new(),
            result: None,
            was_approved: false,
            is_taken: false,
        }
    }

    fn is_call_of(&self, tool: &str, arguments: &Value) -> bool {
        let recorded = serde_json::from_str::<Value>(&self.arguments);
        self.tool == tool && recorded.is_ok_and(|recorded| recorded == *arguments)
    }

    /// Returns an operation that touches, attaches and returns what this call did.
    fn operation(&self) -> Operation {
        let attachments = self
            .result
            .as_ref()
            .map(|result| result.attachments.clone());
        let operation = Operation::new(self.outcome(), async |permit, call| {
            for attachment in attachments.unwrap_or_default() {
                call.attach(attachment)?;
            }
            permit.into_request()
        });
        operation.touching(self.resources.clone())
    }

    /// Returns what the tool has to return for the loop to record this call's result again.
    fn outcome(&self) -> Result<String> {
        let result = self.result.clone().ok_or_else(unrecorded)?;
        let kind = match result.status {
            ToolStatus::Completed => return Ok(result.content),
            ToolStatus::Failed => ErrorKind::Tool,
            ToolStatus::OutcomeUnknown => ErrorKind::OutcomeUnknown,
            ToolStatus::NotStarted => ErrorKind::Cancelled,
            ToolStatus::Invalid if self.call.redacted => ErrorKind::InvalidToolCall,
            // It was refused then and is not now, so it completes, and the replay diverges.
            _ => return Ok(unrecorded().to_string()),
        };
        Err(Error::new(kind, result.content))
    }
}

/// The model and the approver of a replay.
#[derive(Clone)]
pub(crate) struct Player(pub Arc<Mutex<Playback>>);

impl Player {
    /// Returns the recorded fault, if such a call of the current turn was found invalid.
    pub(super) fn why_invalid(&self, tool: &str, arguments: &Value) -> Option<String> {
        let playback = lock(&self.0);
        let played = playback
            .calls
            .iter()
            .find(|played| played.is_call_of(tool, arguments))?;
        let result = played.result.as_ref()?;
        (result.status == ToolStatus::Invalid).then(|| result.content.clone())
    }
}

fn unrecorded() -> Error {
    Error::new(
        ErrorKind::Interrupted,
        "it goes ahead, where the recording has nothing for it",
    )
}

#[async_trait]
impl Provider for Player {
    async fn generate(
        &self,
        permit: Permit<ModelRequest<'_>>,
        reply: &mut Reply<'_>,
    ) -> Result<()> {
        let playback = &mut *lock(&self.0);
        // Only the summarizer is asked outside a session.
        if permit.into_request().session_id().is_none() {
            reply.text(&playback.summaries.pop_front().ok_or_else(unrecorded)?);
            return Ok(());
        }

        let turn = playback.turns.pop_front().ok_or_else(unrecorded)?;
        reply.text(&turn.text);
        if !turn.usage.estimated {
            reply.usage(turn.usage);
        }
        for PlayedCall { call, .. } in &turn.calls {
            reply.call(&call.id, &call.name, &call.arguments);
        }
        playback.calls = turn.calls;
        if let Some(steering) = &playback.steering {
            for text in turn.steered {
                // The loop stores it by itself, so nothing has to wait for that.
                drop(steering.send(text)?);
            }
        }
        turn.failure.map_or(Ok(()), Err)
    }
}

#[async_trait]
impl Approver for Player {
    async fn answer(&self, approval: Approval) -> Answer {
        let Some(id) = approval.request.call_id else {
            return Answer::Approve;
        };
        let calls = &lock(&self.0).calls;
        if calls
            .iter()
            .any(|played| played.was_approved && played.call.id == id)
        {
            Answer::Approve
        } else {
            Answer::Deny
        }
    }
}

/// A tool that keeps its schema and its refusals, and gives recorded results instead of running.
pub(crate) struct PlayedTool {
    pub tool: Arc<dyn ToolAdapter>,
    pub player: Player,
}

#[async_trait]
impl ToolAdapter for PlayedTool {
    fn spec(&self) -> &ToolSpec {
        self.tool.spec()
    }

    fn digest(&self) -> u32 {
        self.tool.digest()
    }

    async fn prepare(&self, caller: &str, arguments: &Value) -> Result<Operation> {
        let mut operation = match lock(&self.player.0).take_call(&self.spec().name, arguments) {
            Some(played) => played.operation(),
            None => Operation::new((), async |_, _| Err(unrecorded())),
        };
        match self.tool.prepare(caller, arguments).await {
            Ok(real) => {
                operation.properties.is_expendable = real.properties.is_expendable;
                operation.properties.is_idempotent = real.properties.is_idempotent;
                operation.properties.widening = real.properties.widening;
                operation.commands = real.commands;
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::Denied | ErrorKind::InvalidToolCall) =>
            {
                return Err(error);
            }
            // The world has changed since, such as by a file that is gone. The recording still
            // holds.
            Err(_) => {}
        }
        Ok(operation)
    }
}
