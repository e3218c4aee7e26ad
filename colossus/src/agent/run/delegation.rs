//! Records jobs for child agents, and gets their results.

use std::sync::Arc;

use super::children::unless_parked;
use super::request::PRIMARY_ROLE;
use super::routing::{offered_tools, route};
use super::runner::Runner;
use crate::agent::records::RecordStore;
use crate::contracts::{
    Error, ErrorKind, Event, Instructions, JobId, JobInfo, JobStatus, JobTerms, ModelSettings,
    Result, Rules, RunEvent, RunOrigin, Scope, Timestamp, check_text,
};
use crate::gateway::{Call, ChildTerms, EffectContext, Gateway, LocalTerms};

const TASK_KIB: usize = 256;
/// The most children of one run whose results its model has not been given.
const MAX_UNREPORTED: usize = 1000;
const CHILD_ROLE: &str = "subagent_default";

/// A task for a child agent, and what kind of agent is to do it.
#[derive(Default)]
pub struct NewJob {
    pub task: String,
    /// The name of the agent that the other fields describe.
    pub agent: Option<String>,
    pub role: Option<String>,
    pub tools: Option<Vec<String>>,
    /// Instructions that follow the parent's.
    pub instructions: Instructions,
    /// The rules that a worker which takes the job up must keep to, instead of the parent's.
    pub rules: Option<Arc<Rules>>,
}

impl Runner {
    /// Records a job that has no parent. It starts when jobs are next drained.
    pub async fn queue_job(&self, new: NewJob) -> Result<JobInfo> {
        let inherited = ChildTerms {
            instructions_at: None,
            budget: self.runtime.limits.budget,
        };
        let (job, terms) =
            describe_job(&self.runtime.gateway, &self.records, None, inherited, new)?;
        self.records.create(job, terms).await
    }
}

/// Lets a built-in tool start child agents of its run, and wait for them.
pub struct Delegator {
    records: RecordStore,
    context: Arc<EffectContext>,
}

impl Delegator {
    pub fn for_call(call: &Call) -> Self {
        Self {
            records: RecordStore::for_call(call),
            context: call.context.clone(),
        }
    }

    /// Records a job. Within a run it is a child of that run, and starts as soon as it has a slot.
    pub async fn delegate(&self, new: NewJob) -> Result<JobInfo> {
        let context = &*self.context;
        let parent = context.run.is_some().then_some(context);
        let inherited = {
            let ledger = context.ledger();
            context
                .children
                .next_child_terms(ledger.spent, ledger.delegations)
        };
        let (job, terms) = describe_job(&context.gateway, &self.records, parent, inherited, new)?;
        self.check_unreported()?;

        let job = self.records.create(job, terms).await?;
        if parent.is_some() {
            context.emit(|| RunEvent::Child(Box::new(job.clone())));
            context.children.schedule(job.id, inherited.budget);
        }
        Ok(job)
    }

    /// Describes a job. With `wait`, a child of the calling run is waited for first.
    pub async fn result(&self, id: JobId, wait: bool) -> Result<JobInfo> {
        let job = match self.context.children.stopped(id) {
            Some(stopped) if wait => unless_parked(stopped.await?)?,
            _ => self.records.describe::<JobInfo>(&id).await?,
        };
        let is_unreported_child = self.context.ledger().children.get(&id) == Some(&false);
        if job.status.has_ended() && is_unreported_child {
            self.context.record(&Event::Reported {
                jobs: vec![id],
                text: None,
            });
        }
        Ok(job)
    }

    fn check_unreported(&self) -> Result<()> {
        let ledger = self.context.ledger();
        let unreported = ledger
            .children
            .values()
            .filter(|is_reported| !**is_reported);
        if unreported.count() >= MAX_UNREPORTED {
            let cause = format!("{MAX_UNREPORTED} children have results outstanding");
            return Err(Error::new(ErrorKind::Tool, cause).with_remedy("collect some first"));
        }
        Ok(())
    }
}

/// Checks a new job, and returns its record and the terms that are stored with it.
fn describe_job(
    gateway: &Gateway,
    records: &RecordStore,
    parent: Option<&EffectContext>,
    inherited: ChildTerms,
    new: NewJob,
) -> Result<(JobInfo, JobTerms)> {
    records.require(Scope::RunsExecute)?;
    let caller = records.caller();
    let id = JobId::generate();
    let task = check_text("task", &new.task, TASK_KIB)?;
    let parent_run_id = parent.and_then(|parent| parent.run);

    let parent_role = parent
        .and_then(|parent| parent.role.get())
        .map_or(PRIMARY_ROLE, String::as_str);
    let default_role = gateway
        .helper_role(CHILD_ROLE, caller)
        .unwrap_or(parent_role);
    let role = new.role.unwrap_or_else(|| default_role.into());

    // The list goes into the child's run, so that it holds even if that is resumed by itself.
    let mut tools = new.tools.or_else(|| caller.origin.tools.clone());
    let agents_tools = parent.and_then(|parent| parent.agent()?.1.tools.clone());
    tools = tools.or(agents_tools);
    if let Some(tools) = &mut tools {
        tools.retain(|tool| {
            caller.has_tool(tool) && parent.is_none_or(|parent| parent.agent_has(tool))
        });
    }
    let mut origin = RunOrigin {
        job: Some(id),
        parent: parent_run_id,
        tools,
        goal: None,
        plan: None,
        branch_of: None,
        max_turns: None,
        is_served: false,
        rules: new.rules.or_else(|| caller.origin.rules.clone()),
        ..(*caller.origin).clone()
    };
    // A child may have another model, which the parent's settings need not suit.
    origin.terms.model_settings = ModelSettings::default();
    origin.forget_unusable_tools(caller);
    let child = caller.within(origin.clone());
    let no_terms = LocalTerms::default();
    let own_terms = parent.map_or(&no_terms, |parent| &parent.terms);
    let route = route(gateway, own_terms, caller, &role)?;
    let needs = offered_tools(gateway.tools_with(own_terms), &child, &route);

    let now = Timestamp::now();
    let job = JobInfo {
        id,
        task,
        agent: new.agent,
        status: JobStatus::Queued,
        parent_run_id,
        parent_session_id: parent.and_then(|parent| parent.session),
        run_id: None,
        session_id: None,
        earlier_session_ids: Vec::new(),
        output: String::new(),
        usage: Default::default(),
        error: None,
        created_at: now,
        updated_at: now,
    };
    let terms = JobTerms {
        grant: caller.grant(),
        role,
        needs,
        budget: inherited.budget,
        inherited: inherited.instructions_at,
        instructions: new.instructions,
        origin,
    };
    Ok((job, terms))
}
