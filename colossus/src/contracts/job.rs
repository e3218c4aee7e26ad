use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{
    Budget, Error, Grant, Instructions, JobId, Probe, QUEUE, Remit, Result, RunId, RunStatus, SessionId, Timestamp,
    Usage, Work,
};
use crate::domain::{clip, named};

named! {
    /// Where a child agent's job stands.
    pub enum JobStatus {
        /// It waits for a slot.
        Queued = "queued",
        /// A live process is driving its run.
        Running = "running",
        /// Its run is parked for an approval.
        Waiting = "waiting",
        /// It has its result.
        Completed = "completed",
        /// It ended with an error.
        Failed = "failed",
        /// It was cancelled.
        Cancelled = "cancelled",
        /// Its process or its parent stopped first. It goes on from there when its parent is resumed, or it is drained.
        Interrupted = "interrupted",
        /// It stopped at an effect that may or may not have happened.
        OutcomeUnknown = "outcome_unknown",
    }
}

impl JobStatus {
    /// Whether nothing more will come of the job by itself.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled | Self::OutcomeUnknown)
    }
}

/// A task for a child agent, and what came of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobInfo {
    /// The job.
    pub id: JobId,
    /// The child's prompt.
    pub task: String,
    /// The named agent that does it.
    pub agent: Option<String>,
    /// Where it stands.
    pub status: JobStatus,
    /// The run that delegated it, unless the host queued it.
    pub parent_run_id: Option<RunId>,
    /// That run's session.
    pub parent_session_id: Option<SessionId>,
    /// The child's run, once it has started.
    pub run_id: Option<RunId>,
    /// The child's own session.
    pub session_id: Option<SessionId>,
    /// The sessions of the attempts before it was queued again.
    pub earlier_session_ids: Vec<SessionId>,
    /// The child's last reply.
    pub output: String,
    /// What the child's model calls used.
    pub usage: Usage,
    /// Why it is not completed.
    pub error: Option<Error>,
    /// When it was queued.
    pub created_at: Timestamp,
    /// When it last changed.
    pub updated_at: Timestamp,
}

impl JobInfo {
    /// As JSON for a model, with at most so many bytes of the output.
    #[doc(hidden)]
    pub fn result(&self, most: usize) -> String {
        #[derive(Serialize)]
        struct Shown<'a> {
            id: JobId,
            status: JobStatus,
            task: Cow<'a, str>,
            #[serde(skip_serializing_if = "str::is_empty")]
            output: Cow<'a, str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            error: Option<&'a str>,
        }
        let (task, output, error) =
            (clip(&self.task, 160), clip(&self.output, most), self.error.as_ref().map(Error::message));
        serde_json::to_string(&Shown { id: self.id, status: self.status, task, output, error }).unwrap_or_default()
    }
}

/// All that any process needs to run a job as its parent meant it.
#[derive(Clone, Serialize, Deserialize)]
pub struct JobTerms {
    pub grant: Grant,
    pub role: String,
    /// A process that lacks one of these tools leaves the job alone.
    pub needs: Vec<String>,
    pub budget: Budget,
    /// The version of the parent's instructions in its session.
    pub inherited: Option<u64>,
    /// What follows those.
    pub instructions: Instructions,
    pub remit: Remit,
}

impl Work for JobInfo {
    const KIND: &'static str = "job";
    type Id = JobId;
    type Terms = JobTerms;

    fn id(&self) -> JobId {
        self.id
    }

    fn scope(&self) -> Option<String> {
        self.parent_session_id.map(|id| id.to_string())
    }

    fn queue(&self) -> Option<String> {
        (!self.status.has_ended()).then(|| QUEUE.into())
    }

    /// The run is the truth, also one that someone resumed by itself.
    fn look(&mut self, _: &JobTerms, probe: &dyn Probe) -> Result<()> {
        let Some(run) = self.run_id.map(|id| probe.run(id)).transpose()? else { return Ok(()) };
        let Some(run) = run else {
            self.status = if self.status.has_ended() { self.status } else { JobStatus::Cancelled };
            return Ok(());
        };
        if self.status != JobStatus::Cancelled {
            self.status = match run.status {
                RunStatus::Running | RunStatus::Queued => JobStatus::Running,
                RunStatus::Waiting => JobStatus::Waiting,
                RunStatus::Completed => JobStatus::Completed,
                RunStatus::Cancelled => JobStatus::Cancelled,
                RunStatus::OutcomeUnknown if self.status.has_ended() || !run.unknown_effects.is_empty() => {
                    JobStatus::OutcomeUnknown
                }
                RunStatus::OutcomeUnknown => JobStatus::Interrupted,
                _ if run.is_interrupted() && !self.status.has_ended() => JobStatus::Interrupted,
                RunStatus::Failed => JobStatus::Failed,
            };
            self.error = self.error.take().or(run.error);
        }
        (self.output, self.usage) = (run.output, run.usage);
        Ok(())
    }
}
