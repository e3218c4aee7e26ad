//! One turn: within the budgets and the window, call the model until a reply comes or nothing is left to try.

use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

use super::Runtime;
use super::children::Post;
use super::driver::Driver;
use super::output::Output;
use super::released::{ReleasedText, record_in_batches};
use crate::context::{Pressure, fixed_weight};
use crate::contracts::{Error, ErrorKind, Event, Opaque, Result, RunEvent, Timestamp, ToolCall, ToolSpec, Usage};
use crate::domain::lock;
use crate::gateway::{Attempts, Consent, Frame, Generated};
use crate::ports::{ModelRequest, Route};

/// A call that failed before any of its text was released, so that another can take its place.
struct Unheard(Error);

impl Driver {
    pub(super) async fn take_turn(&mut self) -> Result<()> {
        self.check_budgets().await?;
        let found = self.frame.ledger().found.clone();
        if !Arc::ptr_eq(&found, &self.found) {
            (self.found, self.fixed_weight, self.session.window.encoded) = (found, None, Default::default());
        }
        self.fit_window(Pressure::Turn).await?;
        let (snapshot, heard) = (self.session.window.snapshot.clone(), self.session.progress.reply_from);
        let outcome = self.get_reply().await;
        // What was cut to suit a model that then never answered must not be lost to the next one.
        let is_cut = self.session.window.snapshot.as_ref().map(|now| now.id) != snapshot.as_ref().map(|then| then.id);
        if outcome.is_err() && is_cut && heard == self.session.progress.reply_from {
            self.frame.record(&Event::Compacted(Box::new(self.session.restoring(&self.frame, snapshot))));
        }
        outcome
    }

    async fn get_reply(&mut self) -> Result<()> {
        let (mut attempts, mut mended) = (Attempts::default(), Vec::new());
        while let Some(Unheard(error)) = self.call_model().await? {
            let is_first = !mended.contains(&error.kind());
            mended.push(error.kind());
            match error.kind() {
                ErrorKind::ContextOverflow if is_first && self.runtime.limits.context.auto_compaction => {
                    if !self.fit_window(Pressure::Overflow).await? {
                        return Err(error);
                    }
                }
                ErrorKind::StaleReasoning if is_first => self.record(Event::ReasoningDropped),
                ErrorKind::RejectedImage => {
                    self.record(Event::ImagesDropped);
                    return Err(error);
                }
                _ => {
                    if let Some(fallback) = attempts.after(&self.frame, &self.route, error.clone()).await? {
                        self.fall_back(fallback.clone()).await.map_err(|too_small| too_small.after(&error))?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Moves to the first route of a chain whose window the request can be made to fit.
    async fn fall_back(&mut self, mut route: Route) -> Result<()> {
        loop {
            (self.route, self.fixed_weight) = (route, None);
            self.record(Event::Rerouted { profile: self.route.profile.clone(), model: self.route.model.clone() });
            match (self.fit_window(Pressure::Turn).await, &self.route.fallback) {
                (Err(error), Some(next)) if error.kind() == ErrorKind::ContextOverflow => route = (**next).clone(),
                (fitted, _) => return fitted.map(drop),
            }
        }
    }

    async fn check_budgets(&mut self) -> Result<()> {
        let post = Post::of(&self.frame);
        if self.budget.check("the run", post.spent(&self.frame)).is_err() {
            // They give back what they do not use of their shares.
            self.wait_for_children().await?;
        }
        self.budget
            .check("the run", post.spent(&self.frame))
            .map_err(|spent| spent.with_remedy("resume the run, or raise its budget"))?;
        self.runtime.check_caller_budgets(&self.frame).await
    }

    /// Returns whether it made the request smaller.
    async fn fit_window(&mut self, pressure: Pressure) -> Result<bool> {
        if let Some(shrink) = self.session.window.needed_shrink() {
            self.record(shrink);
        }
        let (fixed, settings) = (self.fixed_weight(), self.runtime.limits.context);
        let fit = self.session.window.fit(fixed, self.route.input_budget, &settings, pressure)?;
        let changes = fit.cut.is_some() || fit.share.is_some();
        if let Some(cut) = fit.cut {
            self.announce().await?;
            self.session.compact(&self.frame, cut, &settings).await?;
            self.lacks_background = true;
        }
        if fit.share.is_some() {
            self.record(Event::ObservationsShrunk { before: 0, share: fit.share });
        }
        if let Some(id) = self.frame.session.filter(|_| std::mem::take(&mut self.lacks_background))
            && let Some(background) = self.runtime.background(id, &self.session, &self.route).await?
        {
            self.record(background);
        }
        Ok(changes)
    }

    fn fixed_weight(&mut self) -> u64 {
        let measure = || {
            let (mut tools, schema) =
                offer(&self.frame, &self.route, &self.run().start.tools, &self.found, self.output.as_ref());
            tools.extend(schema.and(self.output.as_ref()).map(|output| &output.tool));
            fixed_weight(&self.run().start.remit.instruct(&self.session.progress.instructions.text), &tools)
        };
        *self.fixed_weight.insert(self.fixed_weight.unwrap_or_else(measure))
    }

    async fn call_model(&mut self) -> Result<Option<Unheard>> {
        let sent = self.fixed_weight() + self.session.window.weight;
        let Self { frame, route, output, started, session, found, .. } = self;
        let (frame, start) = (frame.clone(), &session.progress.run.as_ref().expect("a driver has a run").start);
        let (tools, output_schema) = offer(&frame, route, &start.tools, found, output.as_ref());
        let estimate = session.window.meter.tokens(sent);
        let instructions = start.remit.instruct(&session.progress.instructions.text);
        let request = ModelRequest {
            model: &route.model,
            origin: &route.origin,
            instructions: &instructions,
            tools: &tools,
            messages: &session.window.messages,
            output_schema,
            session: frame.session,
            encoded: &mut session.window.encoded,
        };
        let text = Mutex::new(ReleasedText::new(&frame));
        let on_text = |piece: &str| {
            started.take().map(|started| started.send(Ok(())));
            lock(&text).push(piece);
        };
        let (outcome, usage) = tokio::select! {
            biased;
            ended = frame.generate((&start.role, route), request, estimate, Consent::Any { reviewable: false }, on_text) => ended,
            never = record_in_batches(&text) => match never {},
        };
        let (generated, failure) =
            outcome.map_or_else(|error| (Generated::default(), Some(error)), |generated| (generated, None));

        let mut text = text.into_inner().unwrap_or_else(PoisonError::into_inner);
        text.push(&generated.held);
        let (batches, rest) = text.finish(failure.is_none());
        let was_heard = !batches.is_empty() || !rest.trim().is_empty();
        if failure.is_none() && !was_heard && generated.calls.is_empty() {
            frame.emit(|| RunEvent::Notice("The model's reply is empty".into()));
        }
        for (version, batch) in batches {
            self.session.apply(version, None, Timestamp::now(), batch);
        }
        if failure.is_none() || was_heard || usage != Usage::default() {
            let calls = self.identify(generated.calls);
            self.session.unredacted =
                generated.unredacted.into_iter().map(|(at, arguments)| (calls[at].id.clone(), arguments)).collect();
            let opaque = generated.opaque.map(|data| Opaque { origin: self.route.origin.clone(), data });
            self.record(Event::Reply { text: rest, calls, opaque, usage, sent, cut: failure.is_some() });
            frame.emit(|| RunEvent::Usage(usage));
        }
        match failure {
            Some(error) if was_heard => Err(error),
            failure => Ok(failure.map(Unheard)),
        }
    }

    /// Gives each call its tool's own name, and an id that nothing else in the window has.
    fn identify(&self, mut calls: Vec<ToolCall>) -> Vec<ToolCall> {
        let mut seen = std::collections::HashSet::new();
        for call in &mut calls {
            if let Some(spec) = self.frame.gateway.catalog.spec(&call.name) {
                call.name.clone_from(&spec.name);
            }
            if call.arguments.trim().is_empty() {
                call.arguments = "{}".into();
            }
            if call.id.trim().is_empty()
                || self.session.window.call_ids.contains(&call.id)
                || !seen.insert(call.id.clone())
            {
                call.id = format!("call_{}", uuid::Uuid::now_v7().simple());
            }
        }
        calls
    }
}

impl Runtime {
    pub(crate) async fn check_caller_budgets(&self, frame: &Frame) -> Result<()> {
        let mut budgets = frame.caller.budgets.clone();
        budgets.retain(|(_, budget)| budget.limits_spending());
        if budgets.is_empty() {
            return Ok(());
        }
        // The totals count only what is committed.
        frame.barrier().await?;
        let over = self.journal.read(move |view| {
            budgets.iter().try_for_each(|(id, budget)| {
                budget
                    .check(id, view.spent(id)?)
                    .map_err(|spent| spent.with_remedy("raise the caller's budget, then resume the run"))
            })
        });
        over.await
    }
}

/// The tools that a route is sent, and the answer's schema if its provider takes that itself.
fn offer<'a>(
    frame: &'a Frame,
    route: &Route,
    names: &[String],
    found: &'a [crate::contracts::FoundTool],
    output: Option<&'a Output>,
) -> (Vec<&'a ToolSpec>, Option<&'a Value>) {
    let mut tools: Vec<_> =
        names.iter().filter(|_| route.takes_tools).filter_map(|name| frame.gateway.catalog.spec(name)).collect();
    let is_new = |found: &&crate::contracts::FoundTool| {
        route.takes_tools && !names.contains(&found.spec.name) && frame.gateway.catalog.spec(found.target()).is_some()
    };
    tools.extend(found.iter().filter(is_new).map(|found| &found.spec));
    let Some(Output { tool, .. }) = output else { return (tools, None) };
    if route.provider.takes_output_schema(&tool.schema, !tools.is_empty()) {
        return (tools, Some(&tool.schema));
    }
    tools.extend(route.takes_tools.then_some(tool));
    (tools, None)
}
