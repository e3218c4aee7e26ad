//! A goal's loop: run the model, judge the result, and repeat.
//!
//! It acts only on the goal's record and its latest run, so it goes on from any point after a
//! crash.

use std::sync::Arc;

use super::goal_check::{CheckOutcome, HostCheck, run_command};
use crate::agent::{Claim, Halt, NewRun, OpenStream, Runner, Started};
use crate::contracts::{
    Error, ErrorKind, GoalCheck, GoalId, GoalInfo, GoalStatus, Result, RunEvent, RunId, RunInfo,
    RunOrigin, RunStatus,
};
use crate::domain::clip;
use crate::gateway::{EffectContext, Ledger, Watcher, cancelled, notify};
use crate::journal::Versioned;

const SUMMARY_BYTES: usize = 4096;

/// Returns the name of the stream whose lease admits one pursuer, and that holds the effects of the
/// goal's checks.
pub(super) fn pursuit_stream(id: GoalId) -> String {
    format!("pursuit:{id}")
}

/// Cuts a text to the size of a goal's summary.
pub(super) fn summary_of(text: &str) -> String {
    clip(text.trim(), SUMMARY_BYTES).into()
}

/// One process's work toward a goal, for as long as it holds the goal's stream.
pub(super) struct Pursuit {
    runner: Runner,
    id: GoalId,
    host_check: Option<HostCheck>,
    claim: Claim,
    context: Arc<EffectContext>,
}

impl Pursuit {
    /// Takes the goal's stream. Fails with `Busy` if someone else has it.
    pub async fn begin(
        runner: Runner,
        id: GoalId,
        host_check: Option<HostCheck>,
        watcher: Option<Watcher>,
    ) -> Result<Self> {
        // This fails for another caller's goal, before anything is claimed.
        runner.records.versioned::<GoalInfo>(&id).await?;
        let stream = pursuit_stream(id);
        if runner.records.is_driven(&stream).await? {
            let cause = format!("goal {id} is being pursued");
            return Err(
                Error::new(ErrorKind::Busy, cause).with_remedy("wait for that, or cancel it")
            );
        }

        let (claim, position) = runner.take_stream(&stream).await?;
        let last = position.version;
        let read_ledger = runner.records.read(move |reader| {
            let mut ledger = Ledger::default();
            reader
                .view
                .each(&stream, 1..=last, |record| ledger.apply(&record.event))?;
            Ok(ledger)
        });
        let stream = OpenStream {
            claim,
            position,
            ledger: read_ledger.await?,
        };
        let (claim, context) = runner.effect_context(stream, None, watcher);
        // This commit takes the lease.
        context.barrier().await?;
        Ok(Self {
            runner,
            id,
            host_check,
            claim,
            context,
        })
    }

    /// Iterates until the goal is no longer active or `halt` is stopped, and gives up the lease.
    pub async fn run(self, halt: &Halt) -> Result<GoalInfo> {
        let pass_on_stop = async {
            halt.stopped().await;
            halt.pass_on(self.halt());
            std::future::pending().await
        };
        let outcome = tokio::select! {
            biased;
            never = pass_on_stop => never,
            outcome = self.iterate_until_ended() => outcome,
            never = self.runner.runtime.leases.listen() => match never {},
        };
        let committed = self.context.stream.finish().await;
        self.context.clean_up().await;
        committed?;

        // To be stopped because the goal was given up is no failure.
        let goal = self.read_goal().await?.info;
        let was_given_up = goal.status == GoalStatus::Cancelled && self.halt().check().is_err();
        if outcome.is_err() && was_given_up {
            Ok(goal)
        } else {
            outcome
        }
    }

    async fn iterate_until_ended(&self) -> Result<GoalInfo> {
        let mut goal = self.read_goal().await?;
        self.check_can_pursue(&goal.info)?;
        // A blocked goal gets another iteration at once: whoever resumes it has presumably cleared
        // the way.
        if goal.info.status == GoalStatus::Active
            && let Some(run) = goal.info.run_id
        {
            self.halt().check()?;
            let run = self.finish_earlier_run(run).await?;
            goal = self.judge(run).await?;
            if goal.info.status != GoalStatus::Active {
                return Ok(goal.info);
            }
        }

        loop {
            self.halt().check()?;
            let run = self.start_iteration(goal).await?.wait(self.halt()).await?;
            let after_run = self.read_goal().await?.info;
            if after_run.status != GoalStatus::Active {
                return Ok(after_run);
            }
            check_not_cancelled(&run)?;
            self.halt().check()?;
            goal = self.judge(run).await?;
            if goal.info.status != GoalStatus::Active {
                return Ok(goal.info);
            }
        }
    }

    fn check_can_pursue(&self, goal: &GoalInfo) -> Result<()> {
        let id = self.id;
        let can_be_unblocked =
            goal.status == GoalStatus::Blocked && goal.iterations < goal.max_iterations;
        if goal.status != GoalStatus::Active && !can_be_unblocked {
            let cause = format!("goal {id} has ended as {}", goal.status);
            return Err(
                Error::new(ErrorKind::Conflict, cause).with_remedy("set a new goal in its session")
            );
        }
        if goal.check == Some(GoalCheck::Host) && self.host_check.is_none() {
            let cause =
                format!("goal {id} needs the host's check, which this process does not have");
            return Err(Error::new(ErrorKind::Config, cause)
                .with_remedy("resume it from the program that set it, with the check"));
        }
        Ok(())
    }

    /// Continues a run that an earlier pursuit left, unless it has ended for good.
    async fn finish_earlier_run(&self, id: RunId) -> Result<RunInfo> {
        let records = &self.runner.records;
        let run = records.describe_run(id).await?;
        let is_latest = records.describe_session(run.session_id).await?.last_run_id == Some(id);
        if run.status == RunStatus::OutcomeUnknown && !run.unknown_effects.is_empty() {
            return Ok(run);
        }
        if run.status == RunStatus::Completed || !is_latest {
            return Ok(RunInfo { error: None, ..run });
        }
        if run.error.as_ref().is_some_and(counts_as_iteration) {
            return Ok(run);
        }
        let started = self.runner.resume(id, self.context.watcher.clone()).await?;
        let run = started.wait(self.halt()).await?;
        check_not_cancelled(&run)?;
        Ok(run)
    }

    /// Starts the next run. The commit that starts it also counts the iteration.
    async fn start_iteration(&self, mut goal: Versioned<GoalInfo>) -> Result<Started> {
        let watcher = self.context.watcher.clone();
        let iteration = format!(
            "iteration {} of {}",
            goal.info.iterations + 1,
            goal.info.max_iterations
        );
        notify(watcher.as_ref(), format!("Goal {}: {iteration}", self.id));

        let mut new = NewRun {
            prompt: prompt_for(&goal.info, &iteration),
            session: Some(goal.info.session_id),
            role: Some(goal.info.role.clone()),
            instructions: goal.terms.clone(),
            origin: RunOrigin {
                goal: Some(self.id),
                ..RunOrigin::default()
            },
            ..NewRun::default()
        };
        let records = self.runner.records.clone();
        new.record_changes = Some(Box::new(move |run, _session| {
            goal.info.status = GoalStatus::Active;
            goal.info.iterations += 1;
            goal.info.run_id = Some(run);
            goal.info.claimed = None;
            goal.info.summary = None;
            Ok(vec![records.revise(&mut goal, "iterated")?])
        }));
        self.runner.start(new, watcher).await
    }

    /// Decides how the goal stands after a run, and records its end if that has come. Otherwise
    /// what the check said is only in the returned record, and is stored with the next iteration.
    async fn judge(&self, run: RunInfo) -> Result<Versioned<GoalInfo>> {
        if let Some(error) = run.error
            && !counts_as_iteration(&error)
        {
            return Err(error);
        }
        let mut record = self.read_goal().await?;
        let goal = &mut record.info;
        if goal.status != GoalStatus::Active {
            return Ok(record);
        }

        let checked = self.run_check(goal).await;
        self.halt().check()?;
        let checked = checked?;
        goal.status = match (&checked, goal.claimed) {
            (Some(Ok(())), _) | (None, Some(GoalStatus::Complete)) => GoalStatus::Complete,
            (_, Some(GoalStatus::Blocked)) => GoalStatus::Blocked,
            _ if goal.iterations >= goal.max_iterations => GoalStatus::OutOfBudget,
            _ => GoalStatus::Active,
        };
        // A blocked goal keeps the model's own account of what is in the way.
        if let Some(Err(reason)) = checked
            && goal.status != GoalStatus::Blocked
        {
            let summary = format!("The check failed: {}", summary_of(&reason));
            let summary = self.context.gateway.redactor.redact_owned(summary);
            self.context
                .emit(|| RunEvent::Notice(clip(&summary, 400).into()));
            goal.summary = Some(summary);
        }

        if goal.status != GoalStatus::Active {
            let records = &self.runner.records;
            let verb = goal.status.as_str();
            records
                .commit(vec![records.revise(&mut record, verb)?])
                .await?;
        }
        Ok(record)
    }

    /// Runs the goal's command or else the host's check. Returns `None` if there is neither.
    async fn run_check(&self, goal: &GoalInfo) -> Result<Option<CheckOutcome>> {
        if let Some(GoalCheck::Command(line)) = &goal.check {
            return run_command(&self.context, self.id, line).await.map(Some);
        }
        let Some(host_check) = &self.host_check else {
            return Ok(None);
        };
        let checking = async { Ok(Some(host_check(goal.clone()).await)) };
        self.halt().unless_stopped(checking).await
    }

    async fn read_goal(&self) -> Result<Versioned<GoalInfo>> {
        self.runner.records.versioned(&self.id).await
    }

    fn halt(&self) -> &Halt {
        &self.claim.halt
    }
}

/// Returns whether a run that ended with this error is judged like one that completed: it got as
/// far as its turns allowed, or was cancelled on an earlier occasion.
fn counts_as_iteration(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::MaxTurns | ErrorKind::Cancelled)
}

fn check_not_cancelled(run: &RunInfo) -> Result<()> {
    if run.status == RunStatus::Cancelled {
        return Err(cancelled().in_run(run.id, run.session_id));
    }
    Ok(())
}

fn prompt_for(goal: &GoalInfo, iteration: &str) -> String {
    let reminder = if goal.iterations > 0 {
        " It is not reached yet."
    } else {
        ""
    };
    let mut prompt = format!("[Goal, {iteration}.{reminder}]\n{}", goal.objective);
    if let Some(summary) = &goal.summary {
        prompt += &format!("\n\nHow it stood: {summary}");
    }
    prompt
}
