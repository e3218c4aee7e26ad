//! The jobs of child agents.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{
    Budget, Error, Grant, Instructions, JobId, Probe, QUEUE, Result, RunId, RunInfo, RunOrigin,
    RunStatus, SessionId, Timestamp, Usage, Work,
};
use crate::domain::{clip, name_methods};

/// Where a child agent's job stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(JsonSchema, strum::Display, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum JobStatus {
    /// It waits for its turn to run.
    Queued,
    /// A live process is driving its run.
    Running,
    /// Its run has stopped to wait for an approval.
    Waiting,
    /// It has its result.
    Completed,
    /// It ended with an error.
    Failed,
    /// It was cancelled.
    Cancelled,
    /// Its process or its parent stopped first. It goes on from there when its parent is resumed,
    /// or it is drained.
    Interrupted,
    /// It stopped at an effect that may or may not have happened.
    OutcomeUnknown,
}

name_methods!(JobStatus);

impl JobStatus {
    /// Whether nothing more will come of the job by itself.
    pub fn has_ended(self) -> bool {
        matches!(
            self,
            Self::Completed | Self::Failed | Self::Cancelled | Self::OutcomeUnknown
        )
    }

    /// The true status of a job that is stored with this one, and whose child has this run.
    fn given_run(self, run: &RunInfo) -> Self {
        match run.status {
            RunStatus::Running | RunStatus::Queued => Self::Running,
            RunStatus::Waiting => Self::Waiting,
            RunStatus::Completed => Self::Completed,
            RunStatus::Cancelled => Self::Cancelled,
            RunStatus::OutcomeUnknown if self.has_ended() || !run.unknown_effects.is_empty() => {
                Self::OutcomeUnknown
            }
            RunStatus::OutcomeUnknown => Self::Interrupted,
            RunStatus::Failed if run.is_interrupted() && !self.has_ended() => Self::Interrupted,
            RunStatus::Failed => Self::Failed,
        }
    }
}

/// A task for a child agent, and what came of it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "JobInfo")] // Derives inherent functions, which the trait impls below wrap.
#[non_exhaustive]
pub struct JobInfo {
    /// The job's id.
    pub id: JobId,
    /// The child's prompt.
    pub task: String,
    /// The named agent that does it.
    pub agent: Option<String>,
    /// Where it stands.
    pub status: JobStatus,
    /// The run that delegated it, unless the host queued it.
    pub parent_run_id: Option<RunId>,
    /// The session of the run that delegated it.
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
    #[serde(serialize_with = "super::stored_error")]
    pub error: Option<Error>,
    /// When it was queued.
    pub created_at: Timestamp,
    /// When it last changed.
    pub updated_at: Timestamp,
}

impl Serialize for JobInfo {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

/// The JSON names the run once, so the error gets its run back from the other fields.
impl<'de> Deserialize<'de> for JobInfo {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut job = Self::deserialize(deserializer)?;
        if let (Some(run), Some(session)) = (job.run_id, job.session_id) {
            job.error = job.error.map(|error| error.in_run(run, session));
        }
        Ok(job)
    }
}

impl JobInfo {
    /// The job as JSON for a model, with at most `max_output_bytes` of the child's output.
    #[doc(hidden)]
    pub fn result(&self, max_output_bytes: usize) -> String {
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
        let shown = Shown {
            id: self.id,
            status: self.status,
            task: clip(&self.task, 160),
            output: clip(&self.output, max_output_bytes),
            error: self.error.as_ref().map(Error::message),
        };
        serde_json::to_string(&shown).unwrap_or_default()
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
    /// The child's own instructions, which follow the parent's.
    pub instructions: Instructions,
    #[serde(rename = "remit")]
    pub origin: RunOrigin,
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

    /// Takes the status, the output and the usage from the child's run, even if someone has resumed
    /// that run directly.
    fn fill_in(&mut self, _: &JobTerms, probe: &dyn Probe) -> Result<()> {
        let Some(run_id) = self.run_id else {
            return Ok(());
        };
        let Some(run) = probe.run(run_id)? else {
            // The child's session was erased.
            if !self.status.has_ended() {
                self.status = JobStatus::Cancelled;
            }
            return Ok(());
        };
        if self.status != JobStatus::Cancelled {
            self.status = self.status.given_run(&run);
            self.error = self.error.take().or(run.error);
        }
        self.output = run.output;
        self.usage = run.usage;
        Ok(())
    }
}
