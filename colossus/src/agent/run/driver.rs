//! The loop: run the tool calls that have no result yet, or else call the model, until the model
//! gives its final answer or the run is stopped.
//!
//! A call that needs an approval which nobody is there to give stops the run with the error kind
//! `Waiting`. The run is then *parked*: that call stays pending, and a later driver makes it.
//!
//! A *version* is an event's position in its session's stream. The *ledger* is what the gateway
//! has noted of the run's effects, such as their cost and any unknown outcome.

use std::sync::Arc;
use std::time::Instant;

use super::children::Children;
use super::output::Output;
use super::runner::Runner;
use crate::agent::leases::{Halt, Steering};
use crate::agent::records::run_info;
use crate::agent::state::{
    CONTINUE_NOTE, OpenRun, OutputState, Session, close, interrupted, outcome_unknown,
};
use crate::contracts::{
    Budget, Error, ErrorKind, Event, FoundTool, Message, PlanInfo, Result, RunEnd, RunEvent,
    RunInfo, Timestamp,
};
use crate::domain::lock;
use crate::gateway::{ChildTerms, EffectContext, LiveReply, cancelled};
use crate::journal::Versioned;
use crate::ports::Route;

/// What a run may spend, and the type that its answer must have.
pub(crate) struct AnswerTerms {
    pub budget: Budget,
    pub output: Option<Output>,
}

/// Drives one run from its start, or from where it stopped, to its next stop.
pub(crate) struct Driver {
    pub runner: Runner,
    pub(super) children: Arc<Children>,
    pub context: Arc<EffectContext>,
    /// The model in use, with its fallbacks.
    pub route: Route,
    pub session: Session,
    pub budget: Budget,
    /// The type that the final answer must have, if one was asked for.
    pub output: Option<Output>,
    /// The messages that a person sends while the run goes on.
    pub steering: Steering,
    /// The reply that is arriving, for those who watch the run.
    pub(super) live: Arc<LiveReply>,
    /// Cancels the run, or suspends it so that it can be resumed.
    pub halt: Halt,
    /// True if the model must be shown the session's open tasks and decisions again, because they
    /// may have changed or have been compacted away.
    pub lacks_background: bool,
    /// The size of the instructions and tools, in the unit from which tokens are estimated, once it
    /// has been worked out for this route.
    pub fixed_weight: Option<u64>,
    /// The named agent for which `route` was chosen.
    pub(super) agent: Option<String>,
    /// The tools that the model has found by searching, as the last request offered them.
    pub found_tools: Arc<Vec<FoundTool>>,
}

impl Driver {
    /// Records the events that start or resume the run, works until it stops, and returns once its
    /// ending is durable.
    pub async fn drive(&mut self, opening: Vec<Event>) -> RunInfo {
        let clock = Instant::now();
        for event in opening {
            self.record(event);
        }
        let earlier_millis = Timestamp::now().millis() - self.run().started_at.millis();
        self.children.parent_terms.get_or_init(|| ChildTerms {
            instructions_at: self.session.progress.instructions_at,
            budget: self.budget,
        });

        let cause = self.work_until_stopped().await;
        self.context.checkpoint_after_commands().await;
        self.children.stop_all(cause.as_ref()).await;
        let (mut end, last_version) = self.record_end(cause);
        if let Err(failure) = self.commit_end().await {
            end.error = Some(failure);
        }

        let run = self.run();
        let session = self
            .context
            .session
            .expect("a run's context names its session");
        let output = run.output.clone();
        let mut info = run_info(
            run.id,
            session,
            self.context.caller.id(),
            &run.start,
            run.started_at,
            Some(end),
            output,
        );
        info.event_count = last_version + 1 - run.since;
        info.elapsed_seconds =
            earlier_millis.max(0) as f64 / 1000.0 + clock.elapsed().as_secs_f64();
        info
    }

    /// Works, and meanwhile stores steering messages and looks for signals. Returns what stopped
    /// the run, or `None` if it has its answer.
    async fn work_until_stopped(&mut self) -> Option<Error> {
        let runtime = self.runner.runtime.clone();
        let context = self.context.clone();
        let steering = self.steering.clone();
        let route = self.route.clone();
        let live = self.live.clone();
        let role = context.role.get_or_init(|| self.run().start.role.clone());
        let mut cause = tokio::select! {
            biased;
            ended = self.work_until_deadline() => ended.err(),
            never = steering.store_as_they_arrive(&context, role, &route) => match never {},
            never = live.commit_for_followers(&context) => match never {},
            never = runtime.leases.listen() => match never {},
        };
        let is_cancelled = cause.as_ref().map(Error::kind) == Some(ErrorKind::Cancelled);
        if is_cancelled && self.halt.is_suspended() {
            cause = Some(interrupted());
        }
        // A database that restarts is no fault of the run's, which can go on from its journal.
        if let Some(outage) =
            cause.take_if(|error| error.kind() == ErrorKind::Storage && error.is_retryable())
        {
            cause = Some(interrupted().with_source(outage));
        }
        steering.close();
        steering.store_new(&context, role, &route).await;
        cause
    }

    /// Gives each unfinished call its result, unless the run is parked, and records the run's end.
    /// Returns that end and its version.
    fn record_end(&mut self, cause: Option<Error>) -> (RunEnd, u64) {
        let context = self.context.clone();
        let record = |event: &Event| {
            if let Event::ToolResult(result) = event {
                context.emit(|| RunEvent::ToolResult(result.clone()));
            }
            context.stream.record(event)
        };
        let error = close(
            &mut self.session.progress,
            &mut context.ledger(),
            cause,
            record,
        );
        self.deliver_steering();
        let error = error.or_else(|| self.save_plan_draft().err());

        let mut end = self.run().end(error, &context.ledger());
        end.agent = context.agent().map(|(name, _)| name.clone());
        if let Err(failure) = self.wake_up_at_expiry(&end) {
            end.error = Some(failure);
        }
        let version = context.record(&Event::RunStopped(end.clone()));
        // A run that was only interrupted is queued if a worker owns it, or if it is handed over.
        // One that is a part of other work goes on with that work.
        let origin = &self.run().start.origin;
        let is_handed_over = self.halt.is_handed_over()
            && !origin.is_part_of_work()
            && end
                .error
                .as_ref()
                .is_some_and(|error| error.kind() == ErrorKind::Interrupted);
        if is_handed_over || self.run().goes_on_after(end.error.as_ref()) {
            context.record(&Event::RunQueued);
        }
        (end, version)
    }

    /// Has a parked run, or its parent, queued when the first of its approvals expires.
    fn wake_up_at_expiry(&self, end: &RunEnd) -> Result<()> {
        let ledger = self.context.ledger();
        let expiries = ledger.deferred().iter().filter_map(|open| open.expires_at);
        let origin = &self.run().start.origin;
        if let Some(expiry) = expiries.min()
            && end.is_parked()
        {
            let wakeup = match origin.parent {
                Some(parent) => self.runner.wakeup_for_child_at(parent, expiry)?,
                None if origin.is_part_of_work() => return Ok(()),
                None => self.runner.wakeup_at(self.run().id, expiry)?,
            };
            self.context.stream.add_changes(vec![wakeup]);
        }
        Ok(())
    }

    /// Commits what is left and gives up the lease. A failure here becomes the run's error.
    async fn commit_end(&mut self) -> Result<()> {
        let finished = self.context.finish().await;
        finished.map_err(|failure| match lock(&self.context.unsettled).take() {
            // Recovery will not find the change's ending, and trying the run again could repeat it.
            Some(action) => outcome_unknown(&action).with_source(failure),
            None => failure,
        })
    }

    /// In Plan Mode, has the answer committed as a draft plan together with the run's end.
    fn save_plan_draft(&self) -> Result<()> {
        let Some((id, session)) = self.run().start.origin.plan.zip(self.context.session) else {
            return Ok(());
        };
        let plan = PlanInfo::draft(id, session, self.run().output.trim().into());
        let mut draft = Versioned::new(plan, (), self.context.caller.id());
        let created = self.runner.records.revise(&mut draft, "created")?;
        self.context.stream.add_changes(vec![created]);
        Ok(())
    }

    /// Works, and cancels that work at the earliest deadline of the run and its callers.
    async fn work_until_deadline(&mut self) -> Result<()> {
        let caller_budgets = self.context.caller.budgets.iter().map(|(_, budget)| budget);
        let deadlines = caller_budgets
            .chain([&self.budget])
            .filter_map(|budget| budget.deadline);
        let Some(limit) = deadlines.min() else {
            return self.work().await;
        };
        let cancel = self.context.cancel.clone();
        let mut working = std::pin::pin!(self.work());
        if let Ok(ended) = tokio::time::timeout(limit, &mut working).await {
            return ended;
        }

        let was_cancelled = cancel.is_cancelled();
        cancel.cancel();
        match working.await {
            Err(error) if error.kind() == ErrorKind::Cancelled && !was_cancelled => {
                let cause = format!("the run reached its deadline of {} ms", limit.as_millis());
                Err(Error::new(ErrorKind::Deadline, cause)
                    .with_remedy("resume the run, or allow it more time"))
            }
            ended => ended,
        }
    }

    async fn work(&mut self) -> Result<()> {
        let outcome = self.converse().await;
        if outcome
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::Waiting)
        {
            // A parked run has no task and no lease, so its child agents end or park first.
            self.wait_for_children().await?;
        }
        outcome
    }

    /// Runs tool calls and takes turns until the model has given its final answer, or something
    /// fails.
    async fn converse(&mut self) -> Result<()> {
        self.adopt_children().await?;
        self.call_opening_tool().await?;
        // The caller waits for the first commit. A new run makes it before its first model call,
        // but a resumed one may begin with a slow tool.
        if self.has_pending_calls() {
            self.context.commit_start().await?;
        }
        loop {
            if let Some(action) = &self.context.ledger().unknown {
                return Err(outcome_unknown(action));
            }
            if !self.has_pending_calls() {
                self.collect_input().await?;
                if self.run().answered {
                    if self.steering.close_if_empty() {
                        return Ok(());
                    }
                    continue;
                }
            }
            if self.context.cancel.is_cancelled() {
                return Err(cancelled());
            }
            if self.has_pending_calls() {
                self.run_pending_calls().await?;
            } else {
                self.check_may_take_turn()?;
                self.ask_to_continue_if_cut_off();
                self.take_turn().await?;
            }
        }
    }

    fn has_pending_calls(&self) -> bool {
        !self.session.progress.pending.is_empty()
    }

    /// Adds to the conversation what has come since the model's reply: the verdict on a typed
    /// answer, child agents' results and steering messages. Any of them costs an answered run
    /// another turn.
    async fn collect_input(&mut self) -> Result<()> {
        self.check_answer();
        if self.run().answered {
            self.report_children().await?;
        }
        let role = &self.run().start.role;
        self.steering
            .store_new(&self.context, role, &self.route)
            .await;
        self.deliver_steering();
        Ok(())
    }

    /// Fails if the model has made too many mistakes in a row, or has used all its turns.
    fn check_may_take_turn(&self) -> Result<()> {
        let run = self.run();
        if let Some(error) = run.mistakes.error() {
            return Err(error);
        }
        let own_limit = run.start.origin.max_turns;
        let max_turns = own_limit.unwrap_or(self.runner.runtime.limits.max_turns);
        if run.turns >= max_turns {
            let cause = format!("the run used all its {max_turns} turns");
            return Err(Error::new(ErrorKind::MaxTurns, cause)
                .with_remedy("resume the run, or raise agent.maxTurns"));
        }
        Ok(())
    }

    fn ask_to_continue_if_cut_off(&mut self) {
        // Most providers refuse a request whose last message is the model's own.
        let last_message = self.session.window.messages.last();
        let ends_with_reply = matches!(last_message, Some(Message::Assistant { .. }));
        if ends_with_reply || self.run().output_state == OutputState::CutOff {
            self.record(Event::Noted {
                text: CONTINUE_NOTE.into(),
            });
        }
    }

    /// Checks an answer that was given in words against the type that was asked for.
    fn check_answer(&mut self) {
        let run = self.run();
        let Some(output) = &self.output else { return };
        if !run.answered || run.accepted {
            return;
        }
        let verdict = match output.accept(&run.output) {
            Ok(json) => Event::OutputAccepted { json },
            Err(fault) => Event::OutputRejected {
                text: format!(
                    "the answer does not fit: {fault}; correct it and answer again, \
                     as JSON for this schema: {schema}",
                    schema = output.tool.schema
                ),
            },
        };
        if matches!(verdict, Event::OutputRejected { .. }) {
            self.context.emit(|| RunEvent::Discarded);
        }
        self.record(verdict);
    }

    /// Adds the stored steering messages to the conversation.
    fn deliver_steering(&mut self) {
        for text in self.steering.take_stored() {
            self.context.emit(|| RunEvent::Steered(text.clone()));
            self.record(Event::Steered { text });
        }
    }

    /// Records an event, and folds it into the session.
    pub fn record(&mut self, event: Event) {
        let version = self.context.record(&event);
        self.session
            .apply(version, self.context.run, Timestamp::now(), event);
        self.live.note_step();
    }

    pub fn run(&self) -> &OpenRun {
        self.session
            .progress
            .run
            .as_ref()
            .expect("a driver records its run's start first")
    }
}
