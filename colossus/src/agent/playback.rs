//! A model, tools and an approver that answer as a run's records say that they did.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::Value;

use super::Steering;
use crate::contracts::{
    Answer, Approval, Error, ErrorKind, Event, Result, ToolCall, ToolResult, ToolSpec, ToolStatus, Usage,
};
use crate::domain::lock;
use crate::gateway::{MODEL_ACTION, Operation, ToolAdapter};
use crate::ports::{Approver, ModelRequest, Permit, Provider, Reply};

#[derive(Default)]
pub(super) struct Playback {
    turns: VecDeque<Turn>,
    summaries: VecDeque<String>,
    /// The calls of the turn that was played last.
    calls: Vec<Played>,
    pub steering: Option<Steering>,
}

#[derive(Default)]
struct Turn {
    text: String,
    calls: Vec<Played>,
    usage: Usage,
    failure: Option<Error>,
    /// What a person said before the next turn.
    steered: Vec<String>,
}

struct Played {
    call: ToolCall,
    /// The tool in the catalogue that it came to, and with which arguments.
    target: (String, String),
    resources: Vec<String>,
    result: Option<ToolResult>,
    approved: bool,
    is_taken: bool,
}

impl Playback {
    pub fn of(events: &[Event], ledger: &crate::gateway::Ledger) -> Self {
        let (mut playback, mut text, mut failure) = (Self::default(), String::new(), None);
        let (mut resources, mut approved) = (HashMap::new(), HashSet::new());
        for event in events.iter().cloned() {
            match event {
                Event::ReplyText { text: more } => text += &more,
                Event::EffectStarted(intent) if !intent.attempt.nested => {
                    approved.extend(intent.attempt.call_id.clone().filter(|_| intent.approval.is_some()));
                    resources.extend(intent.attempt.call_id.map(|id| (id, intent.attempt.resources)));
                }
                Event::EffectEnded { action, error, .. } if action == MODEL_ACTION => match error {
                    // Only these change what the loop sends. Others are retried, or end the run.
                    Some(error) if matches!(error.kind(), ErrorKind::ContextOverflow | ErrorKind::StaleReasoning) => {
                        playback.turns.push_back(Turn { failure: Some(error), ..Turn::default() });
                    }
                    error => failure = error,
                },
                Event::Reply { text: rest, calls, usage, cut, .. } => {
                    let text = std::mem::take(&mut text) + &rest;
                    let failure = cut.then(|| failure.take().unwrap_or_else(super::recovery::interrupted));
                    let target = |ToolCall { name, arguments, .. }: &ToolCall| match ledger.found_tool(name) {
                        Some(found) => (found.target().into(), found.arguments(arguments)),
                        None => (name.clone(), arguments.clone()),
                    };
                    let played = |call| Played {
                        target: target(&call),
                        call,
                        resources: Vec::new(),
                        result: None,
                        approved: false,
                        is_taken: false,
                    };
                    let calls = calls.into_iter().map(played).collect();
                    playback.turns.extend((!cut || !text.is_empty()).then_some(Turn {
                        text,
                        calls,
                        usage,
                        failure,
                        steered: Vec::new(),
                    }));
                }
                Event::ToolResult(result) => {
                    let mut calls = playback.turns.back_mut().into_iter().flat_map(|turn| &mut turn.calls);
                    if let Some(played) = calls.find(|played| played.call.id == result.call_id) {
                        played.resources = resources.remove(&result.call_id).unwrap_or_default();
                        (played.approved, played.result) = (approved.remove(&result.call_id), Some(result));
                    }
                }
                Event::Steered { text } | Event::Noted { text } | Event::Reported { text: Some(text), .. } => {
                    playback.turns.back_mut().into_iter().for_each(|turn| turn.steered.push(text.clone()));
                }
                Event::Compacted(snapshot) => playback.summaries.push_back(snapshot.summary),
                _ => {}
            }
        }
        playback
    }
}

#[derive(Clone)]
pub(super) struct Player(pub Arc<Mutex<Playback>>);

fn unrecorded() -> Error {
    Error::new(ErrorKind::Interrupted, "it goes ahead, where the recording has nothing for it")
}

#[async_trait]
impl Provider for Player {
    async fn generate(&self, permit: Permit<ModelRequest<'_>>, reply: &mut Reply<'_>) -> Result<()> {
        let playback = &mut *lock(&self.0);
        if permit.into_request().session_id().is_none() {
            return playback.summaries.pop_front().map(|summary| reply.text(&summary)).ok_or_else(unrecorded);
        }
        let Turn { text, calls, usage, failure, steered } = playback.turns.pop_front().ok_or_else(unrecorded)?;
        reply.text(&text);
        reply.usage(if usage.estimated { Usage::default() } else { usage });
        calls.iter().for_each(|Played { call, .. }| reply.call(&call.id, &call.name, &call.arguments));
        playback.calls = calls;
        steered
            .into_iter()
            .try_for_each(|text| playback.steering.as_ref().map_or(Ok(()), |steering| steering.send(text)))?;
        failure.map_or(Ok(()), Err)
    }
}

#[async_trait]
impl Approver for Player {
    async fn answer(&self, approval: Approval) -> Answer {
        let (playback, id) = (lock(&self.0), approval.request.call_id);
        let approved =
            id.is_none() || playback.calls.iter().any(|played| played.approved && Some(&played.call.id) == id.as_ref());
        if approved { Answer::Approve } else { Answer::Deny }
    }
}

/// Keeps a tool's schema and its refusals, and never runs it.
pub(super) struct PlayedTool(pub Arc<dyn ToolAdapter>, pub Player);

#[async_trait]
impl ToolAdapter for PlayedTool {
    fn spec(&self) -> &ToolSpec {
        self.0.spec()
    }

    async fn prepare(&self, arguments: &Value) -> Result<Operation> {
        let is_next = |played: &&mut Played| {
            let is_same = serde_json::from_str::<Value>(&played.target.1).is_ok_and(|own| own == *arguments);
            is_same && played.target.0 == self.spec().name && !played.is_taken
        };
        let (resources, result, redacted) =
            lock(&self.1.0).calls.iter_mut().find(is_next).map_or_else(Default::default, |played| {
                played.is_taken = true;
                (played.resources.clone(), played.result.clone(), played.call.redacted)
            });
        let is_expendable = match self.0.prepare(arguments).await {
            Err(refusal) if matches!(refusal.kind(), ErrorKind::Denied | ErrorKind::InvalidToolCall) => {
                return Err(refusal);
            }
            prepared => prepared.is_ok_and(|operation| operation.expendable),
        };
        let outcome = result.ok_or_else(unrecorded).and_then(|ToolResult { status, content, .. }| {
            let kind = match status {
                ToolStatus::Completed => return Ok(content),
                ToolStatus::Failed => ErrorKind::Tool,
                ToolStatus::OutcomeUnknown => ErrorKind::OutcomeUnknown,
                ToolStatus::NotStarted => ErrorKind::Cancelled,
                ToolStatus::Invalid if redacted => ErrorKind::InvalidToolCall,
                _ => return Ok(unrecorded().to_string()),
            };
            Err(Error::new(kind, content))
        });
        let operation = Operation::new(outcome, async |permit, _| permit.into_request()).touching(resources);
        Ok(if is_expendable { operation.expendable() } else { operation })
    }
}
