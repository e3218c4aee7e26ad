//! Effects whose outcome is unknown, until a person says what it was.

use super::queries::Page;
use super::recovery::Tail;
use super::{Agent, request};
use crate::contracts::{EffectId, Ending, Event, Result, Scope, UnknownEffect};
use crate::domain::clip;
use crate::journal::{Kind, View, misplaced};

impl Agent {
    /// Includes those of dead runs that nobody has closed yet.
    pub async fn unknown_effects(&self, page: Page) -> Result<Vec<UnknownEffect>> {
        let listed = self.list(Kind::Effect, page.clone(), |view, located, ended| {
            describe(view, &located.stream, located.first, ended.id(Kind::Effect).ok_or_else(misplaced)?)
        });
        let mut all = listed.await?;
        let (activity, hash, actor) =
            (self.runtime.activity.clone(), self.runtime.file_hash, self.caller.id().to_owned());
        let unclosed = self.runtime.journal.read(move |view| {
            let mut found = Vec::new();
            for position in view.leased_streams()? {
                let Some(lease) = position.lease.filter(|_| activity.is_abandoned(view, &position).unwrap_or(false))
                else {
                    continue;
                };
                let tail = Tail::left_behind(view, &position, lease.since, hash)?;
                for ending in tail.ledger.abandon_effects().into_iter().filter(|_| tail.actor == actor) {
                    if let Event::EffectEnded { id, ending: Ending::OutcomeUnknown, .. } = ending {
                        found.push(describe(view, &position.stream, position.version, id)?);
                    }
                }
            }
            Ok(found)
        });
        all.extend(
            unclosed
                .await?
                .into_iter()
                .filter(|effect| page.before.as_ref().is_none_or(|before| effect.id.to_string() < *before)),
        );
        all.sort_by_key(|effect| std::cmp::Reverse(effect.id));
        all.truncate(page.limit);
        Ok(all)
    }

    /// Records what really happened, and has the session's model told.
    pub async fn settle(&self, id: EffectId, happened: bool, note: String) -> Result<UnknownEffect> {
        self.caller.require(Scope::RunsControl)?;
        self.runtime.recover().await?;
        let find = || {
            self.find(Kind::Effect, id, move |view, at, _| Ok((describe(view, &at.stream, at.first, id)?, at.stream)))
        };
        let settled = |error: crate::contracts::Error| {
            error.with_remedy("it may have been settled already; list the effects to see those that have not")
        };
        let (_claim, position) = self.take_stream(&find().await.map_err(settled)?.1, None).await?;
        // Again, because someone else may have settled it before the stream was ours.
        let (effect, _) = find().await?;
        let (what, verb) = (clip(&effect.arguments, 400), if happened { "did" } else { "did not" });
        let text = format!("[A person checked {} {what}: it {verb} take effect.] {note}", effect.action);
        request::check_prompt(&text)?;
        let text = self.runtime.gateway.redactor.redact_owned(text.trim().into());
        let events = [Event::EffectSettled { id, action: effect.action.clone(), happened }, Event::Noted { text }];
        self.append(position, effect.session_id, events, self.waking(effect.workflow_run_id).await?)
            .await
            .map(|()| effect)
    }
}

/// Finds an effect's intent, and the call that led to it, at or before `version`.
fn describe(view: &View<'_>, stream: &str, version: u64, id: EffectId) -> Result<UnknownEffect> {
    let started = view.rfind(stream, version, |record| match &record.event {
        Event::EffectStarted(intent) if intent.id == id => Some((intent.clone(), record)),
        _ => None,
    });
    let (intent, record) = started?.ok_or_else(misplaced)?;
    let of_call = || {
        view.rfind(stream, record.version, |record| match record.event {
            Event::Reply { calls, .. } => {
                calls.into_iter().find(|call| Some(&call.id) == intent.attempt.call_id.as_ref())
            }
            _ => None,
        })
    };
    let arguments = match intent.attempt.arguments.clone() {
        Some(own) => own,
        None => of_call()?.map(|call| call.arguments).unwrap_or_default(),
    };
    Ok(UnknownEffect {
        id,
        action: intent.attempt.action,
        session_id: record.id(Kind::Session),
        run_id: record.id(Kind::Run),
        workflow_run_id: record.workflow_run(),
        started_at: record.timestamp,
        arguments,
        resources: intent.attempt.resources,
        idempotency_key: intent.key,
    })
}
