//! Cancels a job, or queues it again.

use super::handle::Control;
use crate::contracts::{Error, ErrorKind, JobId, JobInfo, JobStatus, Result, Scope};

impl Control {
    /// Cancels a job and its run. One that has ended stays as it is.
    pub async fn cancel_job(&self, id: JobId) -> Result<JobInfo> {
        self.caller().require(Scope::RunsControl)?;
        self.runner.stop_job(id).await
    }

    /// Has a job that stopped without a result start afresh, in a new session, when jobs are next
    /// drained.
    pub async fn requeue_job(&self, id: JobId) -> Result<JobInfo> {
        self.caller().require(Scope::RunsExecute)?;
        let seen = self.records().describe::<JobInfo>(&id).await?;
        self.check_can_requeue(&seen).await?;

        let requeue = |job: &mut JobInfo| {
            // Someone else has queued it again, and it may have started.
            if job.run_id != seen.run_id {
                return Ok(None);
            }
            job.earlier_session_ids.extend(job.session_id.take());
            job.status = JobStatus::Queued;
            job.run_id = None;
            job.error = None;
            Ok(Some("requeued"))
        };
        let job = self.records().update(&id, requeue).await?;
        if seen.status == JobStatus::Interrupted
            && let Some(run) = seen.run_id
        {
            self.runner.stop_run(run).await?;
        }
        Ok(job)
    }

    async fn check_can_requeue(&self, job: &JobInfo) -> Result<()> {
        let remedy = match job.status {
            JobStatus::Failed | JobStatus::Cancelled | JobStatus::Interrupted => return Ok(()),
            JobStatus::OutcomeUnknown => {
                if let Some(run) = job.run_id {
                    let run = self.records().describe_run(run).await?;
                    if run.unknown_effects.is_empty() {
                        return Ok(());
                    }
                }
                "settle its effect first"
            }
            _ => "only one that failed, was cancelled or was interrupted can be queued again",
        };
        let cause = format!("job {} is {}", job.id, job.status);
        Err(Error::new(ErrorKind::Conflict, cause).with_remedy(remedy))
    }
}
