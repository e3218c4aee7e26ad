//! A goal's loop. It acts only on the goal's record and its latest run, so it goes on from any point after a crash.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::json;

use crate::agent::{Agent, Halt, NewRun, PRIMARY_ROLE, Started, session_stream, title_of};
use crate::contracts::{
    Error, ErrorKind, Event, GoalCheck, GoalId, GoalInfo, GoalStatus, Instructions, PlanId, Remit, Result, RunEvent,
    RunId, RunInfo, RunStatus, Scope, SessionId, Timestamp, check_text,
};
use crate::domain::clip;
use crate::gateway::{Asker, Call, Frame, Ledger, Watcher, cancelled, notify};
use crate::journal::{Held, Position};

const OBJECTIVE_KIB: usize = 256;
const MAX_ITERATIONS: u32 = 50;
const SUMMARY_BYTES: usize = 4096;

/// Says why a goal is not reached, if it is not.
pub type HostCheck = Arc<dyn Fn(GoalInfo) -> BoxFuture<'static, Result<(), String>> + Send + Sync>;

#[derive(Default)]
pub struct NewGoal {
    pub objective: String,
    /// Instead of an objective.
    pub plan: Option<PlanId>,
    pub session: Option<SessionId>,
    pub role: Option<String>,
    pub max_iterations: Option<u32>,
    pub check: Option<GoalCheck>,
    pub instructions: Instructions,
}

impl Agent {
    /// The commit that records the goal also makes its session, or uses its plan up.
    pub async fn create_goal(&self, new: NewGoal) -> Result<GoalInfo> {
        self.may_add_to(new.session).await?;
        let (id, role, max_iterations) =
            (GoalId::generate(), new.role.unwrap_or_else(|| PRIMARY_ROLE.into()), new.max_iterations.unwrap_or(5));
        self.route(&role)?;
        if !(1..=MAX_ITERATIONS).contains(&max_iterations) {
            return Err(Error::new(ErrorKind::InvalidInput, format!("a goal cannot have {max_iterations} iterations"))
                .with_remedy("use 1 to 50"));
        }
        if let Some(GoalCheck::Command(line)) = &new.check {
            check_text("check", line, 16)?;
        }
        let (mut riders, mut objective, mut session) = (Vec::new(), new.objective, new.session);
        if let Some(plan) = new.plan {
            let mut plan = self.spend_plan(plan).await?;
            (plan.info.goal_id, session) = (Some(id), session.or(Some(plan.info.session_id)));
            objective = plan.info.prompt();
            riders.push(self.runtime.revise(&mut plan, "executed")?);
        }
        let (objective, session_id, now) = (
            check_text("objective", &objective, OBJECTIVE_KIB + 1)?,
            session.unwrap_or_else(SessionId::generate),
            Timestamp::now(),
        );
        let (iterations, run_id, claimed, summary) = Default::default();
        let (plan_id, check, status) = (new.plan, new.check, GoalStatus::Active);
        let goal = GoalInfo {
            id,
            session_id,
            objective,
            plan_id,
            role,
            status,
            iterations,
            max_iterations,
            run_id,
            check,
            claimed,
            summary,
            created_at: now,
            updated_at: now,
        };
        let mut goal = Held::new(goal, new.instructions, self.caller.id());
        riders.push(self.runtime.revise(&mut goal, "created")?);
        if session.is_some() {
            self.commit(riders).await?;
        } else {
            let created =
                Event::SessionCreated { title: Some(title_of(&goal.info.objective)), fork: None, made_for: None };
            self.append(Position::new_stream(session_stream(session_id)), Some(session_id), [created], riders).await?;
        }
        Ok(goal.info)
    }

    /// Iterates until the goal is no longer active. After an error it still is, and can be pursued again.
    pub async fn pursue(
        &self,
        id: GoalId,
        check: Option<HostCheck>,
        halt: Halt,
        watcher: Option<Watcher>,
    ) -> Result<GoalInfo> {
        self.caller.require(Scope::RunsExecute)?;
        let stream = pursuit(self.hold::<GoalInfo>(&id).await?.info.id);
        if self.is_driven(&stream).await? {
            return Err(Error::new(ErrorKind::Busy, format!("goal {id} is being pursued"))
                .with_remedy("wait for that, or cancel it"));
        }
        let (claim, position) = self.take_stream(&stream, None).await?;
        let (last, mut ledger) = (position.version, Ledger::default());
        let ledger = self
            .probing(move |probe| {
                probe.view.each(&stream, 1..=last, |record| ledger.apply(&record.event)).map(|()| ledger)
            })
            .await?;
        let frame = self.frame((None, None), position, last + 1, ledger, &claim, watcher);
        frame.barrier().await?;
        let stops = async {
            halt.token.cancelled().await;
            halt.pass_on(&claim.halt);
            std::future::pending().await
        };
        let outcome = tokio::select! {
            biased;
            never = stops => never,
            outcome = self.loop_until_ended(id, check, &claim.halt, &frame) => outcome,
            never = self.runtime.listen() => match never {},
        };
        frame.stream.finish().await?;
        let now = self.hold::<GoalInfo>(&id).await?.info;
        outcome.or_else(|error| {
            if now.status == GoalStatus::Cancelled && claim.halt.check().is_err() { Ok(now) } else { Err(error) }
        })
    }

    async fn loop_until_ended(
        &self,
        id: GoalId,
        check: Option<HostCheck>,
        halt: &Halt,
        frame: &Arc<Frame>,
    ) -> Result<GoalInfo> {
        let (mut held, watcher) = (self.hold::<GoalInfo>(&id).await?, &frame.watcher);
        // One that is blocked gets another iteration: whoever resumes it has presumably cleared the way.
        let mut is_judged = held.info.status == GoalStatus::Blocked && held.info.iterations < held.info.max_iterations;
        if held.info.status != GoalStatus::Active && !is_judged {
            return Err(Error::new(ErrorKind::Conflict, format!("goal {id} has ended as {}", held.info.status))
                .with_remedy("set a new goal in its session"));
        } else if held.info.check == Some(GoalCheck::Host) && check.is_none() {
            return Err(Error::new(
                ErrorKind::Config,
                format!("goal {id} needs the host's check, which this process does not have"),
            )
            .with_remedy("resume it from the program that set it, with the check"));
        }
        let mut ended = None;
        while held.info.status == GoalStatus::Active || is_judged {
            halt.check()?;
            if let Some(run) = held.info.run_id.filter(|_| !is_judged) {
                let run = match ended.take() {
                    Some(run) => run,
                    None => self.finish_iteration(run, halt, watcher.clone()).await?,
                };
                match run.error {
                    // It got somewhere, or was stopped on an earlier occasion.
                    Some(error) if !matches!(error.kind(), ErrorKind::MaxTurns | ErrorKind::Cancelled) => {
                        return Err(error);
                    }
                    _ => held = self.judge(id, check.as_ref(), halt, frame).await?,
                }
                is_judged = held.info.status == GoalStatus::Active;
                continue;
            }
            let run = halt.see_through(self.iterate(held, watcher.clone()).await?).await?;
            (held, is_judged) = (self.hold(&id).await?, false);
            if run.status == RunStatus::Cancelled && held.info.status == GoalStatus::Active {
                return Err(cancelled().in_run(run.id, run.session_id));
            }
            ended = Some(run);
        }
        Ok(held.info)
    }

    /// Continues a run that an earlier pursuit left, unless it has ended for good.
    async fn finish_iteration(&self, id: RunId, halt: &Halt, watcher: Option<Watcher>) -> Result<RunInfo> {
        let mut run = self.describe_run(id).await?;
        let is_latest = self.describe_session(run.session_id).await?.last_run_id == Some(id);
        match run.error.as_ref().map(Error::kind) {
            _ if !run.unknown_effects.is_empty() && run.status == RunStatus::OutcomeUnknown => Ok(run),
            _ if run.status == RunStatus::Completed || !is_latest => Ok(RunInfo { error: None, ..run }),
            Some(ErrorKind::Cancelled | ErrorKind::MaxTurns) => Ok(run),
            _ => {
                run = halt.see_through(self.resume(id, watcher).await?).await?;
                if run.status == RunStatus::Cancelled { Err(cancelled().in_run(id, run.session_id)) } else { Ok(run) }
            }
        }
    }

    async fn iterate(&self, mut held: Held<GoalInfo>, watcher: Option<Watcher>) -> Result<Started> {
        let GoalInfo { id, session_id, objective, role, iterations, max_iterations, summary, .. } = held.info.clone();
        let place = format!("iteration {} of {max_iterations}", iterations + 1);
        notify(watcher.as_ref(), format!("Goal {id}: {place}"));
        let standing = summary.map_or_else(String::new, |summary| format!("\n\nHow it stood: {summary}"));
        let prompt = format!(
            "[Goal, {place}.{}]\n{objective}{standing}",
            if iterations > 0 { " It is not reached yet." } else { "" }
        );
        let (instructions, runtime) = (held.terms.clone(), self.runtime.clone());
        let advance = move |run, _| {
            let goal = &mut held.info;
            (goal.status, goal.iterations, goal.run_id, goal.claimed, goal.summary) =
                (GoalStatus::Active, iterations + 1, Some(run), None, None);
            Ok(vec![runtime.revise(&mut held, "iterated")?])
        };
        let remit = Remit { goal: Some(id), ..Remit::default() };
        self.start(
            NewRun {
                prompt,
                session: Some(session_id),
                role: Some(role),
                instructions,
                remit,
                with: Some(Box::new(advance)),
                ..NewRun::default()
            },
            watcher,
        )
        .await
    }

    /// Records the goal's end, if it has come. Otherwise what the check said rides with the next iteration.
    async fn judge(
        &self,
        id: GoalId,
        check: Option<&HostCheck>,
        halt: &Halt,
        frame: &Arc<Frame>,
    ) -> Result<Held<GoalInfo>> {
        let mut held = self.hold::<GoalInfo>(&id).await?;
        let goal = &mut held.info;
        if goal.status != GoalStatus::Active {
            return Ok(held);
        }
        let checked = match (&goal.check, check) {
            (Some(GoalCheck::Command(line)), _) => Some(run_check(frame, id, line).await),
            (_, Some(check)) => Some(halt.unless_stopped(async { Ok(check(goal.clone()).await) }).await),
            _ => None,
        };
        halt.check()?;
        let checked = checked.transpose()?;
        goal.status = match (&checked, goal.claimed) {
            (Some(Ok(())), _) | (None, Some(GoalStatus::Complete)) => GoalStatus::Complete,
            (_, Some(GoalStatus::Blocked)) => GoalStatus::Blocked,
            _ if goal.iterations >= goal.max_iterations => GoalStatus::OutOfBudget,
            _ => GoalStatus::Active,
        };
        if let Some(Err(why)) = checked.filter(|_| goal.status != GoalStatus::Blocked) {
            let why = self
                .runtime
                .gateway
                .redactor
                .redact_owned(format!("The check failed: {}", clip(why.trim(), SUMMARY_BYTES)));
            frame.emit(|| RunEvent::Notice(clip(&why, 400).into()));
            goal.summary = Some(why);
        }
        if goal.status != GoalStatus::Active {
            let verb = goal.status.as_str();
            self.commit(vec![self.runtime.revise(&mut held, verb)?]).await?;
        }
        Ok(held)
    }

    /// What the model of one of the goal's runs says of it.
    pub async fn claim_goal(&self, claimed: GoalStatus, summary: &str) -> Result<GoalInfo> {
        let id = self
            .caller
            .remit
            .goal
            .ok_or_else(|| Error::new(ErrorKind::InvalidInput, "this run is no part of a goal"))?;
        let claim = |goal: &mut GoalInfo| {
            Ok((goal.status == GoalStatus::Active).then(|| {
                (goal.claimed, goal.summary) = (Some(claimed), Some(clip(summary.trim(), SUMMARY_BYTES).into()));
                "claimed"
            }))
        };
        self.change(&id, claim).await
    }

    /// Gives a goal up, and cancels its run. One that has ended stays as it is.
    pub async fn cancel_goal(&self, id: GoalId) -> Result<GoalInfo> {
        self.caller.require(Scope::RunsControl)?;
        let cancel = |goal: &mut GoalInfo| {
            Ok(matches!(goal.status, GoalStatus::Active | GoalStatus::Blocked).then(|| {
                goal.status = GoalStatus::Cancelled;
                "cancelled"
            }))
        };
        let goal = self.change(&id, cancel).await?;
        if self.is_driven(&pursuit(id)).await? {
            self.signal(&pursuit(id), None, None).await?;
        }
        if let Some(run) = goal.run_id {
            self.cancel(run).await?;
        }
        Ok(goal)
    }
}

/// The stream whose lease admits one pursuer, and that holds the effects of the goal's checks.
fn pursuit(id: GoalId) -> String {
    format!("pursuit:{id}")
}

async fn run_check(frame: &Arc<Frame>, goal: GoalId, line: &str) -> Result<Result<(), String>> {
    #[derive(Deserialize)]
    struct Ended {
        exit_code: Option<i32>,
        stdout: String,
        stderr: String,
    }
    if let Some(unanswered) = frame.ledger().deferred().first() {
        return Err(unanswered.waiting());
    }
    let call = Call::new(frame, Some((format!("goal:{goal}"), frame.stream.version())));
    let output =
        call.dispatch(Asker::Step, "shell.run", &json!({"command": line}).to_string()).await.map_err(|error| {
            Error::new(error.kind(), format!("the goal's check could not run: {}", error.message()))
                .with_remedy("allow or approve shell.run, then resume the goal")
        })?;
    Ok(match serde_json::from_str(&output) {
        Ok(Ended { exit_code: Some(0), .. }) => Ok(()),
        Ok(Ended { exit_code, stdout, stderr }) => Err(format!(
            "`{line}` {}\n{stdout}{stderr}",
            exit_code.map_or("was stopped".into(), |code| format!("exited with {code}"))
        )),
        Err(_) => Err(output),
    })
}
