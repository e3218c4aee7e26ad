//! Keeps a call from being made again while the outcome of one just like it is unknown.

use serde_json::Value;

use super::tool::Properties;
use super::{EffectContext, Ledger};
use crate::contracts::{EffectId, EffectRequest, Error, ErrorKind, Event, Result, UnknownEffect};
use crate::journal::{Kind, View, misplaced};

/// An effect whose outcome is unknown, with what tells whether another call is the same.
struct UnknownCall {
    effect: UnknownEffect,
    tool: Option<String>,
    arguments: Value,
    /// The arguments as the model wrote them, which a hook or an approver may have changed.
    models_arguments: Option<Value>,
    identity: Option<String>,
}

impl UnknownCall {
    fn is_same_as(&self, request: &EffectRequest, identity: Option<&str>) -> bool {
        let has_same_identity = identity.is_some() && self.identity.as_deref() == identity;
        let mut spellings = [&self.arguments].into_iter().chain(&self.models_arguments);
        self.tool == request.tool
            && self.effect.action == request.action
            && (has_same_identity
                || spellings.any(|earlier| have_same_meaning(earlier, &request.arguments)))
    }
}

impl EffectContext {
    /// Looks for an unsettled effect of the caller's, in any session and process, that was the same
    /// call as this request. Returns it if the request may repeat it, and fails if it may not.
    pub(super) fn check_repeat<'a>(
        &'a self,
        request: &'a EffectRequest,
        properties: &Properties,
    ) -> impl Future<Output = Result<Option<UnknownEffect>>> + use<'a> {
        // They are copied, because the closures in `properties` cannot be shared with a future.
        let is_harmless = request.class.is_repeatable() || properties.is_atomic;
        let may_be_repeated = properties.may_be_repeated();
        let identity = properties.identity.clone();
        async move {
            if is_harmless {
                return Ok(None);
            }
            let actor = self.caller.id().to_owned();
            let journal = self.stream.journal();
            let calls = journal
                .read(move |view| unknown_calls(view, &actor))
                .await?;
            let is_same = |call: &UnknownCall| call.is_same_as(request, identity.as_deref());
            match calls.into_iter().find(is_same) {
                None => Ok(None),
                Some(earlier) if may_be_repeated => Ok(Some(earlier.effect)),
                Some(earlier) => Err(self.refuse_repeat(request, earlier.effect.id)),
            }
        }
    }

    /// Records that a call was refused because of an earlier one, and returns that as an error.
    fn refuse_repeat(&self, request: &EffectRequest, earlier: EffectId) -> Error {
        let reason = format!(
            "the same call was made before, as the effect {earlier}, and may have taken effect"
        );
        self.record(&Event::EffectDenied {
            attempt: request.attempt(Some(request.arguments.to_string())),
            verdict: None,
            reason: reason.clone(),
            approval: None,
        });
        Error::new(ErrorKind::Denied, reason)
            .with_remedy("a person must check what it did, and settle that effect")
    }
}

/// Returns all of an actor's effects whose outcome is unknown and has not been settled.
fn unknown_calls(view: &View<'_>, actor: &str) -> Result<Vec<UnknownCall>> {
    let mut calls = Vec::new();
    for listed in view.list(Kind::Effect, actor, None, usize::MAX)? {
        let (located, ended) = listed?;
        let id = ended.id(Kind::Effect).ok_or_else(misplaced)?;
        calls.push(unknown_call(view, &located.stream, located.first, id)?);
    }
    // What a dead process was doing is not listed until some process has closed its runs.
    for position in view.streams_of_dead_owners()? {
        let mut ledger = Ledger::default();
        let mut is_callers = false;
        let since = position.lease.map_or(1, |lease| lease.since);
        view.each(&position.stream, since..=position.version, |record| {
            is_callers = record.actor == actor;
            ledger.apply(&record.event);
        })?;
        if !is_callers {
            continue;
        }
        for id in ledger.open_without_trace() {
            calls.push(unknown_call(view, &position.stream, position.version, id)?);
        }
    }
    Ok(calls)
}

/// Describes an effect by its intent, which is at or before `version`.
pub(crate) fn unknown_effect(
    view: &View<'_>,
    stream: &str,
    version: u64,
    id: EffectId,
) -> Result<UnknownEffect> {
    unknown_call(view, stream, version, id).map(|call| call.effect)
}

fn unknown_call(view: &View<'_>, stream: &str, version: u64, id: EffectId) -> Result<UnknownCall> {
    let started = view.rfind(stream, version, |record| match &record.event {
        Event::EffectStarted(intent) if intent.id == id => Some((intent.clone(), record)),
        _ => None,
    });
    let (intent, record) = started?.ok_or_else(misplaced)?;
    let models_call = || {
        view.rfind(stream, record.version, |record| match record.event {
            Event::Reply { calls, .. } => calls
                .into_iter()
                .find(|call| Some(&call.id) == intent.attempt.call_id.as_ref()),
            _ => None,
        })
    };
    let is_models_own = intent.attempt.call_id.is_some() && !intent.attempt.nested;
    let asked = if is_models_own {
        models_call()?.map(|call| call.arguments)
    } else {
        None
    };
    let arguments = intent
        .attempt
        .arguments
        .clone()
        .or(asked.clone())
        .unwrap_or_default();
    Ok(UnknownCall {
        tool: intent.attempt.tool,
        identity: intent.identity,
        models_arguments: asked.and_then(|json| serde_json::from_str(&json).ok()),
        arguments: serde_json::from_str(&arguments).unwrap_or_default(),
        effect: UnknownEffect {
            id,
            caller: record.actor.clone(),
            action: intent.attempt.action,
            session_id: record.id(Kind::Session),
            run_id: record.id(Kind::Run),
            workflow_run_id: record.workflow_run(),
            started_at: record.timestamp,
            arguments,
            resources: intent.attempt.resources,
            idempotency_key: intent.key,
        },
    })
}

/// Whether two values are equal but for what a model varies freely: a null field against an absent
/// one, and `500` against `500.0`.
pub(super) fn have_same_meaning(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Object(fields), Value::Object(other_fields)) => {
            let further_names = other_fields
                .keys()
                .filter(|name| !fields.contains_key(*name));
            let mut names = fields.keys().chain(further_names);
            names.all(|name| have_same_meaning(&one[name], &other[name]))
        }
        (Value::Array(items), Value::Array(other_items)) => {
            let mut pairs = items.iter().zip(other_items);
            items.len() == other_items.len()
                && pairs.all(|(item, other_item)| have_same_meaning(item, other_item))
        }
        (Value::Number(number), Value::Number(other_number))
            if number.is_f64() != other_number.is_f64() =>
        {
            number.as_f64() == other_number.as_f64()
        }
        _ => one == other,
    }
}
