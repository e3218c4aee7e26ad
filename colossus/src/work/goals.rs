//! Goals: objectives that are worked toward in one run after another.

use super::goal_check::HostCheck;
use super::plans::Plans;
use super::pursuit::{Pursuit, pursuit_stream, summary_of};
use crate::agent::{Agent, Halt, PRIMARY_ROLE, RecordStore, Runner, session_stream, title_of};
use crate::contracts::{
    Error, ErrorKind, Event, GoalCheck, GoalId, GoalInfo, GoalStatus, Instructions, PlanId, Result,
    Scope, SessionId, Timestamp, check_text,
};
use crate::gateway::Watcher;
use crate::journal::{Position, Versioned};

/// Room for the largest plan, with the words that introduce it.
const OBJECTIVE_KIB: usize = 257;
const CHECK_KIB: usize = 16;
const DEFAULT_ITERATIONS: u32 = 5;
const MAX_ITERATIONS: u32 = 50;

/// All that is asked of a goal that has not been recorded yet.
#[derive(Default)]
pub struct NewGoal {
    pub objective: String,
    /// An approved plan to carry out, instead of an objective.
    pub plan: Option<PlanId>,
    /// `None` takes the plan's session, or else makes a new one.
    pub session: Option<SessionId>,
    pub role: Option<String>,
    pub max_iterations: Option<u32>,
    pub check: Option<GoalCheck>,
    pub instructions: Instructions,
}

/// Sets, pursues and cancels one caller's goals.
#[derive(Clone)]
pub struct Goals {
    records: RecordStore,
    runner: Runner,
}

impl Goals {
    pub fn new(agent: &Agent) -> Self {
        Self {
            records: agent.records(),
            runner: agent.runner(),
        }
    }

    /// Records a goal. The same commit makes its session, or marks its plan as executed.
    pub async fn create(&self, new: NewGoal) -> Result<GoalInfo> {
        self.records.check_can_add_to(new.session).await?;
        let role = new.role.unwrap_or_else(|| PRIMARY_ROLE.into());
        self.runner.route(&role)?;
        let max_iterations = new.max_iterations.unwrap_or(DEFAULT_ITERATIONS);
        if !(1..=MAX_ITERATIONS).contains(&max_iterations) {
            let cause = format!("a goal cannot have {max_iterations} iterations");
            return Err(Error::new(ErrorKind::InvalidInput, cause).with_remedy("use 1 to 50"));
        }
        if let Some(GoalCheck::Command(line)) = &new.check {
            check_text("check", line, CHECK_KIB)?;
        }

        let id = GoalId::generate();
        let mut changes = Vec::new();
        let mut objective = new.objective;
        let mut existing_session = new.session;
        if let Some(plan) = new.plan {
            let mut plan = Plans::new(self.records.clone()).mark_executed(plan).await?;
            plan.info.goal_id = Some(id);
            existing_session.get_or_insert(plan.info.session_id);
            objective = plan.info.prompt();
            changes.push(self.records.revise(&mut plan, "executed")?);
        }

        let session_id = existing_session.unwrap_or_else(SessionId::generate);
        let now = Timestamp::now();
        let goal = GoalInfo {
            id,
            session_id,
            objective: check_text("objective", &objective, OBJECTIVE_KIB)?,
            plan_id: new.plan,
            role,
            status: GoalStatus::Active,
            iterations: 0,
            max_iterations,
            run_id: None,
            check: new.check,
            claimed: None,
            summary: None,
            created_at: now,
            updated_at: now,
        };
        let mut goal = Versioned::new(goal, new.instructions, self.records.caller().id());
        changes.push(self.records.revise(&mut goal, "created")?);

        if existing_session.is_some() {
            self.records.commit(changes).await?;
        } else {
            let position = Position::new_stream(session_stream(session_id));
            let created = Event::SessionCreated {
                title: Some(title_of(&goal.info.objective)),
                fork: None,
                made_for: None,
            };
            self.records
                .append(position, Some(session_id), [created], changes)
                .await?;
        }
        Ok(goal.info)
    }

    /// Iterates until the goal is no longer active. After an error it still is, and can be pursued
    /// again. Fails with `Busy` while it is being pursued.
    pub async fn pursue(
        &self,
        id: GoalId,
        check: Option<HostCheck>,
        halt: Halt,
        watcher: Option<Watcher>,
    ) -> Result<GoalInfo> {
        self.records.caller().require(Scope::RunsExecute)?;
        let pursuit = Pursuit::begin(self.runner.clone(), id, check, watcher).await?;
        pursuit.run(&halt).await
    }

    /// Records what the model of one of a goal's runs says of that goal. `records` is the store of
    /// its tool call. The claim is judged when the run ends.
    pub async fn claim(
        records: &RecordStore,
        claimed: GoalStatus,
        summary: &str,
    ) -> Result<GoalInfo> {
        let Some(id) = records.caller().origin.goal else {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "this run is no part of a goal",
            ));
        };
        let claim = |goal: &mut GoalInfo| {
            if goal.status != GoalStatus::Active {
                return Ok(None);
            }
            goal.claimed = Some(claimed);
            goal.summary = Some(summary_of(summary));
            Ok(Some("claimed"))
        };
        records.update(&id, claim).await
    }

    /// Gives a goal up, and cancels its run. One that has ended stays as it is.
    pub async fn cancel(&self, id: GoalId) -> Result<GoalInfo> {
        self.records.caller().require(Scope::RunsControl)?;
        let cancel = |goal: &mut GoalInfo| {
            if !matches!(goal.status, GoalStatus::Active | GoalStatus::Blocked) {
                return Ok(None);
            }
            goal.status = GoalStatus::Cancelled;
            Ok(Some("cancelled"))
        };
        let goal = self.records.update(&id, cancel).await?;

        let stream = pursuit_stream(id);
        if self.records.is_driven(&stream).await? {
            self.records.send_signal(&stream, None, None).await?;
        }
        if let Some(run) = goal.run_id {
            self.runner.stop_with_children(run).await?;
        }
        Ok(goal)
    }
}
