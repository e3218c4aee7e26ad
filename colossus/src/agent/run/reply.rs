//! Makes one model call of a turn, and records what came of it.

use std::sync::{Arc, Mutex, PoisonError};

use super::driver::Driver;
use super::handoff::system_text;
use super::offer::Offer;
use super::streamed_reply::{EndedReply, StreamedReply, record_in_batches};
use crate::agent::state::AnswerForm;
use crate::agent::state::CUT_CALL_NOTE;
use crate::contracts::ErrorKind;
use crate::contracts::{
    Error, Event, HookPoint, Opaque, Provenance, Result, RunEvent, Timestamp, Usage,
};
use crate::domain::lock;
use crate::gateway::{Consent, EffectContext, Generated, Used};
use crate::ports::{ModelRequest, Piece};

/// A model call that failed before any of its text was shown, so that another can take its place.
pub(super) struct SilentFailure(pub Error);

/// What came of a model call.
struct CallEnd {
    reply: EndedReply,
    /// What is stored or used without being shown. The error is why the reply broke off.
    hidden: Result<Generated>,
    used: Used,
}

impl Driver {
    /// Makes one model call, and records the reply or the part of it that was shown.
    pub(super) async fn call_model(&mut self) -> Result<Option<SilentFailure>> {
        let sent = self.fixed_weight() + self.session.window.weight;
        let CallEnd {
            reply,
            hidden,
            used: Used {
                usage,
                hosted_calls,
            },
        } = self.stream_reply(sent).await;
        let (generated, failure) = match hidden {
            Ok(generated) => (generated, None),
            Err(error) => (Generated::default(), Some(error)),
        };

        if failure.is_none() && !reply.has_text && reply.calls.is_empty() {
            let notice = || RunEvent::Notice("The model's reply is empty".into());
            self.context.emit(notice);
        }
        let has_batches = !reply.batches.is_empty();
        for (version, batch) in reply.batches {
            self.session.apply(version, None, Timestamp::now(), batch);
        }

        let has_used_any = usage != Usage::default() || !hosted_calls.is_empty();
        if failure.is_none() || reply.has_text || has_batches || has_used_any {
            let provenance = Provenance {
                hosted_calls,
                citations: generated.citations,
            };
            let is_measured = generated.is_one_request;
            let calls = reply.calls;
            let by_id = |(index, arguments): (usize, _)| (calls[index].id.clone(), arguments);
            self.session.unredacted = generated.unredacted.into_iter().map(by_id).collect();
            let opaque = generated.opaque.map(|data| Opaque {
                origin: self.route.origin.clone(),
                data,
            });
            self.record(Event::Reply {
                text: reply.text,
                reasoning: reply.reasoning,
                model: self.route.model.clone(),
                calls,
                opaque,
                usage,
                provenance: provenance.clone(),
                sent: if is_measured { sent } else { 0 },
                cut: failure.is_some(),
            });
            for event in provenance.into_events() {
                self.context.emit(|| event);
            }
            self.context.emit(|| RunEvent::Usage(usage));
        }
        match failure {
            Some(error)
                if error.kind() == ErrorKind::OutputLimit
                    && reply.is_cut_in_call
                    && self.run().mistakes.allows_cut_call() =>
            {
                self.record(Event::Noted {
                    text: CUT_CALL_NOTE.into(),
                });
                Ok(None)
            }
            Some(error) if reply.has_text => Err(error),
            failure => Ok(failure.map(SilentFailure)),
        }
    }

    /// Sends the window, whose request has the weight `sent`, and shows the reply as it arrives.
    async fn stream_reply(&mut self, sent: u64) -> CallEnd {
        let context = &self.context;
        let route = &self.route;
        let progress = &self.session.progress;
        let window = &mut self.session.window;
        let run = progress.run.as_ref();
        let run = run.expect("a driver records its run's start first");
        let start = &run.start;

        let output = self.output.as_ref();
        let offer = Offer::new(context, route, &start.tools, &self.found_tools, output);
        let instructions = system_text(context, start, progress);
        let agents_role = context.agent().and_then(|(_, agent)| agent.role.as_ref());
        let role = agents_role.unwrap_or(&start.role);
        let request = ModelRequest {
            model: &route.model,
            origin: &route.origin,
            instructions: &instructions,
            tools: &offer.tools,
            hosted_tools: context.hosted_tools(route),
            messages: &window.messages,
            output_schema: offer.output_schema,
            settings: offer.settings_for(run),
            session: context.session,
            estimated_tokens: window.meter.tokens(sent),
            encoded: &mut window.encoded,
        };

        let form = output.map_or(AnswerForm::Words, |output| output.form);
        let streamed = StreamedReply::new(context, &self.live, form, &window.call_ids);
        let streamed = Mutex::new(streamed);
        let on_piece = |piece: Piece<'_>| lock(&streamed).push(piece);
        let consent = Consent::Any { reviewable: false };
        let turn = Some(run.turns + 1);
        let (mut hidden, used) = tokio::select! {
            biased;
            ended = context.generate(role, route, request, consent, turn, on_piece) => ended,
            never = record_in_batches(&streamed) => match never {},
        };
        if context.has_answer_hooks()
            && let Ok(generated) = hidden
        {
            hidden = Box::pin(guard_answer(context, generated, form)).await;
        }

        let streamed = streamed
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        let reply = match &mut hidden {
            Ok(generated) => {
                let calls = std::mem::take(&mut generated.calls);
                streamed.finish(&generated.withheld_text, calls)
            }
            Err(_) => streamed.cut_short(),
        };
        CallEnd {
            reply,
            hidden,
            used,
        }
    }
}

/// Has the hooks check all that a reply says to a person: its text, and a typed answer.
async fn guard_answer(
    context: &Arc<EffectContext>,
    mut generated: Generated,
    form: AnswerForm,
) -> Result<Generated> {
    let mut said = vec![&mut generated.withheld_text];
    for call in &mut generated.calls {
        if form.is_given_by(&call.name) {
            said.push(&mut call.arguments);
        }
    }
    for text in said {
        if text.trim().is_empty() {
            continue;
        }
        let checking = context.run_text_hooks(HookPoint::OnAnswer, text.clone());
        let checked = checking.await?;
        if checked != *text {
            *text = checked;
            // What a provider attaches can hold a copy of the text.
            generated.opaque = None;
            generated.citations.clear();
        }
    }
    Ok(generated)
}
