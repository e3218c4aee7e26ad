//! The loop: answer the pending calls, or ask the model, until it answers or something stops the run.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::oneshot;

use super::children::Post;
use super::output::Output;
use super::progress::OpenRun;
use super::queries::run_info;
use super::recovery::{close, interrupted, outcome_unknown};
use super::session::Session;
use super::{Halt, Runtime, Steering};
use crate::contracts::{Budget, Error, ErrorKind, Event, Message, PlanInfo, Result, RunEvent, RunInfo, Timestamp};
use crate::domain::lock;
use crate::gateway::{Frame, cancelled};
use crate::journal::Held;
use crate::ports::Route;

/// How many times in a row a model may fix an invalid call or answer.
const CORRECTIONS: u32 = 2;

pub(super) struct Driver {
    pub runtime: Arc<Runtime>,
    pub frame: Arc<Frame>,
    pub route: Route,
    pub session: Session,
    pub budget: Budget,
    pub output: Option<Output>,
    pub steering: Steering,
    pub halt: Halt,
    /// Tasks and decisions may have changed since the window got them, or have been compacted away.
    pub lacks_background: bool,
    /// The weight of the instructions and tools, once it has been worked out for this route.
    pub fixed_weight: Option<u64>,
    /// The found tools that the last request offered.
    pub found: Arc<Vec<crate::contracts::FoundTool>>,
    /// Told once the run holds its session, or has failed to.
    pub started: Option<oneshot::Sender<Result<()>>>,
}

impl Driver {
    pub async fn drive(&mut self, opening: Vec<Event>) -> RunInfo {
        let clock = Instant::now();
        opening.into_iter().for_each(|event| self.record(event));
        let earlier = (Timestamp::now().millis() - self.run().started_at.millis()).max(0) as f64 / 1000.0;
        let (runtime, post) = (self.runtime.clone(), Post::of(&self.frame));
        let _ = post.heritage.set((self.session.progress.instructions_at, self.budget));
        let cause = tokio::select! {
            biased;
            ended = self.work_until_deadline() => ended.err(),
            never = runtime.listen() => match never {},
        };
        let cause = cause.map(|cause| {
            if cause.kind() == ErrorKind::Cancelled && self.halt.is_suspended() { interrupted() } else { cause }
        });
        post.dismiss_children(cause.as_ref()).await;

        let frame = self.frame.clone();
        let error = close(&mut self.session.progress, &mut frame.ledger(), cause, |event| {
            if let Event::ToolResult(result) = event {
                frame.emit(|| RunEvent::ToolResult(result.clone()));
            }
            frame.stream.record(event)
        });
        self.steer(self.steering.close());
        let error = error.or_else(|| self.leave_draft().err());
        let mut end = self.run().end(error, &frame.ledger());
        let last = frame.record(&Event::RunStopped(end.clone()));
        self.run().goes_on_after(end.error.as_ref()).then(|| frame.record(&Event::RunQueued));
        let finished = frame.stream.finish().await;
        if let Some(started) = self.started.take() {
            let _ = started.send(finished.clone());
        }
        if let Err(failure) = finished {
            // Recovery will not find the change's ending, and trying the run again could repeat it.
            let unknown = |action: String| outcome_unknown(&action).with_source(failure.clone());
            end.error = Some(lock(&frame.unsettled).take().map_or_else(|| failure.clone(), unknown));
        }
        let (run, session) = (self.run(), frame.session.expect("a driver's frame names its session"));
        let mut info = run_info(run.id, session, &run.start, run.started_at, Some(end), run.output.clone());
        (info.event_count, info.elapsed_seconds) = (last + 1 - run.since, earlier + clock.elapsed().as_secs_f64());
        info
    }

    /// In Plan Mode, the answer is committed as a plan with the run's end.
    fn leave_draft(&self) -> Result<()> {
        let Some((id, session)) = self.run().start.remit.plan.zip(self.frame.session) else { return Ok(()) };
        let mut draft =
            Held::new(PlanInfo::draft(id, session, self.run().output.trim().into()), (), self.frame.caller.id());
        self.runtime.revise(&mut draft, "created").map(|rider| self.frame.stream.carry(vec![rider]))
    }

    async fn work_until_deadline(&mut self) -> Result<()> {
        let budgets = self.frame.caller.budgets.iter().map(|(_, budget)| budget).chain([&self.budget]);
        let Some(limit) = budgets.filter_map(|budget| budget.deadline).min() else { return self.work().await };
        let (cancel, mut working) = (self.frame.cancel.clone(), std::pin::pin!(self.work()));
        if let Ok(ended) = tokio::time::timeout(limit, &mut working).await {
            return ended;
        }
        let was_cancelled = cancel.is_cancelled();
        cancel.cancel();
        working.await.map_err(|error| match error.kind() {
            ErrorKind::Cancelled if !was_cancelled => {
                Error::new(ErrorKind::Deadline, format!("the run reached its deadline of {} ms", limit.as_millis()))
                    .with_remedy("resume the run, or allow it more time")
            }
            _ => error,
        })
    }

    async fn work(&mut self) -> Result<()> {
        let outcome = self.converse().await;
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Waiting) {
            // A parked run holds nothing, so its children end or park first.
            self.wait_for_children().await?;
        }
        outcome
    }

    async fn converse(&mut self) -> Result<()> {
        self.adopt_children().await?;
        // A new run's first model call has a barrier anyway. A resumed one may begin with something slow.
        if !self.session.progress.pending.is_empty() {
            self.announce().await?;
        }
        loop {
            if let Some(action) = &self.frame.ledger().unknown {
                return Err(outcome_unknown(action));
            }
            if self.session.progress.pending.is_empty() {
                self.check_answer();
                if self.run().answered {
                    self.account_for_children().await?;
                }
                self.steer(self.steering.take(self.run().answered));
                if self.run().answered {
                    return Ok(());
                }
            }
            let (run, max_turns) = (self.run(), self.runtime.limits.max_turns);
            if self.frame.cancel.is_cancelled() {
                return Err(cancelled());
            } else if !self.session.progress.pending.is_empty() {
                self.answer_calls().await?;
            } else if let Some(mistakes) = run.mistakes.as_ref().filter(|mistakes| mistakes.count > CORRECTIONS) {
                let fault = mistakes.last.rsplit_once("; c").map_or(&*mistakes.last, |(fault, _advice)| fault);
                let what = if mistakes.kind == ErrorKind::InvalidOutput {
                    "gave an invalid answer"
                } else {
                    "made an invalid tool call"
                };
                return Err(Error::new(mistakes.kind, format!("the model {what} three times in a row: {fault}"))
                    .with_remedy("describe the schema more clearly, or use a stronger model"));
            } else if run.turns >= max_turns {
                return Err(Error::new(ErrorKind::MaxTurns, format!("the run used all its {max_turns} turns"))
                    .with_remedy("resume the run, or raise agent.maxTurns"));
            } else {
                // Providers take a last message of the model's as a prefill, which most refuse.
                if matches!(self.session.window.messages.last(), Some(Message::Assistant { .. })) {
                    self.record(Event::Steered {
                        text: "[Your reply was cut off. Go on from where it stopped.]".into(),
                    });
                }
                self.take_turn().await?;
            }
        }
    }

    /// Holds an answer in words to the type that was asked for.
    fn check_answer(&mut self) {
        let run = self.run();
        if let Some(output) = self.output.as_ref().filter(|_| run.answered && !run.accepted) {
            self.record(match output.accept(&run.output) {
                Ok(json) => Event::OutputAccepted { json },
                Err(fault) => Event::OutputRejected {
                    text: format!(
                        "the answer does not fit: {fault}; correct it and answer again, as JSON for this schema: {}",
                        output.tool.schema
                    ),
                },
            });
        }
    }

    fn steer(&mut self, messages: Vec<String>) {
        for message in messages {
            let text = self.frame.gateway.redactor.redact_owned(message);
            self.frame.emit(|| RunEvent::Steered(text.clone()));
            self.record(Event::Steered { text });
        }
    }

    /// Lets whoever started the run go on, before something that may be slow.
    pub async fn announce(&mut self) -> Result<()> {
        if self.started.is_some() {
            self.frame.barrier().await?;
            self.started.take().map(|started| started.send(Ok(())));
        }
        Ok(())
    }

    pub fn record(&mut self, event: Event) {
        let version = self.frame.record(&event);
        self.session.apply(version, self.frame.run, Timestamp::now(), event);
    }

    pub fn run(&self) -> &OpenRun {
        self.session.progress.run.as_ref().expect("a driver records its run's start first")
    }
}
