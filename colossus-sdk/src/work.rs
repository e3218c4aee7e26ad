//! A caller's records of work. `docs/work.md` describes each kind.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use colossus_core::agent::{Agent, NewJob, Shift};
use colossus_core::contracts::{InstructionSource, Instructions, Work, sha256_hex};
use serde::{Deserialize, Serialize};

use crate::{
    Colossus, DecisionId, DecisionInfo, JobId, JobInfo, List, PlanId, PlanInfo, Result, RunBuilder, SessionId, TaskId,
    TaskInfo, TaskStatus, Underway,
};

/// One caller's records of one kind. Another caller's are not found.
///
/// ```
/// # async fn example(colossus: colossus_sdk::Colossus) -> colossus_sdk::Result<()> {
/// let goal = colossus.goals().create("Make the tests pass").max_iterations(10).await?;
/// println!("{}", colossus.goals().pursue(goal.id).await?.status);
/// let tasks = colossus.tasks().in_session(goal.session_id).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Records<T> {
    pub(crate) colossus: Colossus,
    kind: PhantomData<fn() -> T>,
}

impl<T: Work> Records<T> {
    pub(crate) fn new(colossus: &Colossus) -> Self {
        Self { colossus: colossus.clone(), kind: PhantomData }
    }

    /// Lists them.
    pub fn list(&self) -> List<T, T::Id> {
        self.within(None)
    }

    /// Describes one.
    pub async fn get(&self, id: T::Id) -> Result<T> {
        self.agent().get(&id).await
    }

    pub(crate) fn within(&self, scope: Option<String>) -> List<T, T::Id> {
        List::new(self.agent(), |agent, page| async move { agent.all(scope, page).await })
    }

    pub(crate) fn agent(&self) -> &Agent {
        &self.colossus.agent
    }
}

/// The kinds that belong to a session. No app can name it.
pub trait OfSession: Work {}

impl OfSession for DecisionInfo {}
impl OfSession for crate::GoalInfo {}
impl OfSession for JobInfo {}
impl OfSession for PlanInfo {}
impl OfSession for TaskInfo {}

impl<T: OfSession> Records<T> {
    /// Lists the tasks, decisions, plans, goals or jobs of one session.
    pub fn in_session(&self, id: SessionId) -> List<T, T::Id> {
        List::new(self.agent(), move |agent, page| async move {
            agent.session(id).await?;
            agent.all(Some(id.to_string()), page).await
        })
    }
}

impl Records<TaskInfo> {
    /// Adds a pending one to a session. Its text is at most 4 KiB.
    pub async fn create(&self, session: SessionId, text: &str) -> Result<TaskInfo> {
        self.agent().create_task(session, text).await
    }

    /// Changes one's status, its text, or both.
    pub async fn update(&self, id: TaskId, status: Option<TaskStatus>, text: Option<&str>) -> Result<TaskInfo> {
        self.agent().update_task(id, status, text).await
    }
}

impl Records<DecisionInfo> {
    /// Adds one to a session. Its text is at most 4 KiB.
    pub async fn create(&self, session: SessionId, text: &str) -> Result<DecisionInfo> {
        self.agent().create_decision(session, text).await
    }

    /// Puts a new one in an active one's place, and returns the new one.
    pub async fn supersede(&self, id: DecisionId, text: &str) -> Result<DecisionInfo> {
        self.agent().supersede(&id, text).await
    }

    /// Withdraws an active one.
    pub async fn archive(&self, id: DecisionId) -> Result<DecisionInfo> {
        self.agent().archive(&id).await
    }
}

/// [`RunBuilder::plan`] has a model draft one.
impl Records<PlanInfo> {
    /// Adds a draft of the host's own to a session. Its text is at most 256 KiB.
    pub async fn create(&self, session: SessionId, text: &str) -> Result<PlanInfo> {
        self.agent().create_plan(session, text).await
    }

    /// Makes the next revision, which is a draft again.
    pub async fn edit(&self, id: PlanId, text: &str) -> Result<PlanInfo> {
        self.agent().edit_plan(id, text).await
    }

    /// Approves the revision that the approver has read. If there is a later one, the error is a `Conflict`.
    pub async fn approve(&self, id: PlanId, revision: u32) -> Result<PlanInfo> {
        self.agent().approve_plan(id, revision).await
    }

    /// Keeps one from ever being executed.
    pub async fn discard(&self, id: PlanId) -> Result<PlanInfo> {
        self.agent().discard_plan(id).await
    }

    /// Prepares a run that carries an approved one out. Starting it uses the plan up, and grants nothing more.
    pub fn execute(&self, id: PlanId) -> RunBuilder {
        let mut run = self.colossus.run("");
        run.executes = Some(id);
        run
    }
}

impl Records<JobInfo> {
    /// Records a job with no parent, for [`drain`](Self::drain) to run: by a named agent, or else by a plain one.
    pub async fn queue(&self, task: &str, agent: Option<&str>) -> Result<JobInfo> {
        let setup = &self.colossus.setup;
        let mut job = new_job(&setup.config.0.subagents.agents, task.into(), agent.map(Into::into))?;
        job.instructions = crate::instructions::snapshot(setup, Some(job.instructions.text)).await?;
        self.agent().delegate(job).await
    }

    /// Runs those that are queued or interrupted and have no live or parked parent, also those of narrower callers.
    /// It ends with the ones that it took up.
    pub fn drain(&self) -> Underway<Vec<JobInfo>> {
        Underway::spawn(&self.colossus, async |agent, halt, watcher| {
            agent.drain_jobs(&Shift::new(false, halt, watcher)).await
        })
    }

    /// Cancels one, in whichever process.
    pub async fn cancel(&self, id: JobId) -> Result<JobInfo> {
        self.agent().cancel_job(id).await
    }

    /// Has one that stopped without a result start afresh at the next drain. It may do again what it had done.
    pub async fn requeue(&self, id: JobId) -> Result<JobInfo> {
        self.agent().requeue_job(id).await
    }
}

/// A kind of child agent that a model can delegate to by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NamedAgent {
    pub(crate) description: String,
    instructions: String,
    pub(crate) role: Option<String>,
    tools: Option<Vec<String>>,
}

impl NamedAgent {
    /// `description` tells the parent's model what it is for.
    pub fn new(description: impl Into<String>) -> Self {
        Self { description: description.into(), ..Self::default() }
    }

    /// Its own instructions, which follow its parent's.
    pub fn instructions(self, text: impl Into<String>) -> Self {
        Self { instructions: text.into(), ..self }
    }

    /// Its model role, instead of `subagent_default`.
    pub fn role(self, role: impl Into<String>) -> Self {
        Self { role: Some(role.into()), ..self }
    }

    /// Keeps only these of its parent's tools.
    pub fn tools(self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { tools: Some(tools.into_iter().map(Into::into).collect()), ..self }
    }
}

pub(crate) fn new_job(named: &BTreeMap<String, NamedAgent>, task: String, agent: Option<String>) -> Result<NewJob> {
    let Some(name) = &agent else { return Ok(NewJob { task, ..NewJob::default() }) };
    crate::config::names_one("the agent", name, "subagents.agents", named)?;
    let NamedAgent { instructions: text, role, tools, .. } = named[name].clone();
    let sources =
        vec![InstructionSource { source: colossus_core::agent::OWN_INSTRUCTIONS.into(), sha256: sha256_hex(&text) }];
    Ok(NewJob { task, agent, role, tools, instructions: Instructions { text, sources } })
}
