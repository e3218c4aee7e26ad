//! The records of child agents' jobs.

use super::Agent;
use super::children::Post;
use crate::contracts::{
    Error, ErrorKind, Instructions, JobId, JobInfo, JobStatus, JobTerms, Remit, Result, RunEvent, Scope, Timestamp,
    check_text,
};

const TASK_KIB: usize = 256;
const MAX_UNREPORTED: usize = 1000;
const CHILD_ROLE: &str = "subagent_default";

#[derive(Default)]
pub struct NewJob {
    pub task: String,
    /// The name of the agent that the rest describes.
    pub agent: Option<String>,
    pub role: Option<String>,
    pub tools: Option<Vec<String>>,
    /// They follow the parent's.
    pub instructions: Instructions,
}

impl Agent {
    /// Records a job. Within a run it is a child of that run, and starts as soon as it has a slot.
    pub async fn delegate(&self, new: NewJob) -> Result<JobInfo> {
        self.require(Scope::RunsExecute)?;
        let (id, task, role) = (
            JobId::generate(),
            check_text("task", &new.task, TASK_KIB)?,
            new.role.unwrap_or_else(|| CHILD_ROLE.into()),
        );
        let parent = self.call.as_ref().map(|call| &call.frame).filter(|frame| frame.run.is_some());
        let (parent_run_id, parent_session_id) =
            (parent.and_then(|frame| frame.run), parent.and_then(|frame| frame.session));

        // The ceiling goes into the child's run, so that it holds even if someone resumes that by itself.
        let mut tools = new.tools.or_else(|| self.caller.remit.tools.clone());
        tools.iter_mut().for_each(|tools| tools.retain(|tool| self.caller.has_tool(tool)));
        let remit = Remit {
            job: Some(id),
            parent: parent_run_id,
            tools,
            goal: None,
            plan: None,
            is_served: false,
            ..(*self.caller.remit).clone()
        };
        let needs = self.within(remit.clone()).offered_tools(&self.route(&role)?);
        let (inherited, budget) = match parent {
            Some(frame)
                if frame.ledger().children.values().filter(|reported| !**reported).count() >= MAX_UNREPORTED =>
            {
                return Err(Error::new(ErrorKind::Tool, format!("{MAX_UNREPORTED} children have results outstanding"))
                    .with_remedy("collect some first"));
            }
            Some(frame) => Post::of(frame).bequest(frame),
            None => (None, self.runtime.limits.budget),
        };

        let (run_id, session_id, earlier_session_ids, output, usage, error) = Default::default();
        let (now, agent, status) = (Timestamp::now(), new.agent, JobStatus::Queued);
        let job = JobInfo {
            id,
            task,
            agent,
            status,
            parent_run_id,
            parent_session_id,
            run_id,
            session_id,
            earlier_session_ids,
            output,
            usage,
            error,
            created_at: now,
            updated_at: now,
        };
        let terms = JobTerms {
            grant: self.caller.grant(),
            role,
            needs,
            budget,
            inherited,
            instructions: new.instructions,
            remit,
        };
        let job = self.add(job, terms).await?;
        if let Some(frame) = parent {
            frame.emit(|| RunEvent::Child(Box::new(job.clone())));
            Post::of(frame).schedule(frame, id, budget);
        }
        Ok(job)
    }

    /// One that has ended stays as it is.
    pub async fn cancel_job(&self, id: JobId) -> Result<JobInfo> {
        self.caller.require(Scope::RunsControl)?;
        self.stop_job(id).await
    }

    pub(super) async fn stop_job(&self, id: JobId) -> Result<JobInfo> {
        let job = self.describe::<JobInfo>(&id).await?;
        if job.status.has_ended() {
            return Ok(job);
        }
        // First the record, so that nobody starts or resumes it meanwhile.
        if let Some(run) = self.end_job(id, JobStatus::Cancelled, None).await?.run_id {
            self.stop_run(run).await?;
        }
        self.describe(&id).await
    }

    /// Takes it out of the queue.
    pub(super) async fn end_job(&self, id: JobId, status: JobStatus, error: Option<Error>) -> Result<JobInfo> {
        let end = |job: &mut JobInfo| {
            Ok((!job.status.has_ended()).then(|| {
                (job.status, job.error) = (status, error.clone());
                status.as_str()
            }))
        };
        self.change(&id, end).await
    }

    /// Has a job that stopped without a result start afresh, in a new session, when it is next drained.
    pub async fn requeue_job(&self, id: JobId) -> Result<JobInfo> {
        self.caller.require(Scope::RunsExecute)?;
        let seen = self.describe::<JobInfo>(&id).await?;
        let refuse =
            |remedy| Err(Error::new(ErrorKind::Conflict, format!("job {id} is {}", seen.status)).with_remedy(remedy));
        match (seen.status, seen.run_id) {
            (JobStatus::Failed | JobStatus::Cancelled | JobStatus::Interrupted, _) => {}
            (JobStatus::OutcomeUnknown, Some(run)) if self.describe_run(run).await?.unknown_effects.is_empty() => {}
            (JobStatus::OutcomeUnknown, _) => return refuse("settle its effect first"),
            _ => return refuse("only one that failed, was cancelled or was interrupted can be queued again"),
        }
        let requeue = |job: &mut JobInfo| {
            Ok((job.run_id == seen.run_id).then(|| {
                job.earlier_session_ids.extend(job.session_id.take());
                (job.status, job.run_id, job.error) = (JobStatus::Queued, None, None);
                "requeued"
            }))
        };
        let job = self.change(&id, requeue).await?;
        if let Some(run) = seen.run_id.filter(|_| seen.status == JobStatus::Interrupted) {
            self.stop_run(run).await?;
        }
        Ok(job)
    }
}
