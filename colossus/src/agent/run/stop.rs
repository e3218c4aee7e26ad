//! Cancels runs and jobs, wherever they are driven. No scope is checked here.

use super::runner::Runner;
use crate::agent::state::session_stream;
use crate::contracts::{Error, JobId, JobInfo, JobStatus, Result, RunId, RunInfo, RunStatus};
use crate::gateway::cancelled;
use crate::journal::RecordIndex;
use crate::ports::Order;

impl Runner {
    /// Cancels a run and its children. One that has ended stays as it is.
    pub(crate) async fn stop_with_children(&self, id: RunId) -> Result<RunInfo> {
        let current = self.records.current_id(id).await?;
        let session = self.stop_run(current).await?.session_id.to_string();
        // Ids sort by time, so a run's children come after it.
        let later_jobs = self.records.read(move |reader| {
            reader.view.read_index::<JobInfo>(
                RecordIndex::Within(&session),
                (Some(&current.to_string()), None),
                Order::Ascending,
                usize::MAX,
            )
        });
        for job in later_jobs.await? {
            if job.info.parent_run_id == Some(current) && !job.info.status.has_ended() {
                self.stop_job(job.info.id).await?;
            }
        }
        let info = self.records.describe_run(id).await?;
        if current != id {
            self.report_branches(info.session_id).await;
        }
        Ok(info)
    }

    /// Cancels one run, and returns once its ending is in the journal.
    pub(crate) async fn stop_run(&self, id: RunId) -> Result<RunInfo> {
        let leases = &self.runtime.leases;
        let info = self.records.describe_run(id).await?;
        let stream = session_stream(info.session_id);
        if info.status == RunStatus::Running {
            let was_driven_here = leases.activity.cancel(&stream, id).await;
            if !was_driven_here {
                self.records.send_signal(&stream, Some(id), None).await?;
            }
        }

        if self.can_go_on(id).await? {
            let (_claim, position) = self.take_stream(&stream).await?;
            // It may have ended before the stream was ours.
            if self.can_go_on(id).await? {
                let since = self.records.start_of(id).await?.version;
                leases.end_run(position, since, cancelled()).await?;
            }
        }
        self.records.describe_run(id).await
    }

    /// Returns whether a run is running, parked, queued, or interrupted and still resumable.
    async fn can_go_on(&self, id: RunId) -> Result<bool> {
        let run = self.records.describe_run(id).await?;
        if run.is_interrupted() {
            let session = self.records.describe_session(run.session_id).await?;
            if session.last_run_id == Some(id) {
                return Ok(true);
            }
        }
        Ok(matches!(
            run.status,
            RunStatus::Running | RunStatus::Waiting | RunStatus::Queued
        ))
    }

    /// Cancels a job and its run. One that has ended stays as it is.
    pub(crate) async fn stop_job(&self, id: JobId) -> Result<JobInfo> {
        let job = self.records.describe::<JobInfo>(&id).await?;
        if job.status.has_ended() {
            return Ok(job);
        }
        // The record goes first, so that nobody starts or resumes the job meanwhile.
        let job = self.end_job(id, JobStatus::Cancelled, None).await?;
        if let Some(run) = job.run_id {
            self.stop_run(run).await?;
        }
        self.records.describe(&id).await
    }

    /// Stores a job's final status, which takes it out of the queue, unless it has one already.
    pub(super) async fn end_job(
        &self,
        id: JobId,
        status: JobStatus,
        error: Option<Error>,
    ) -> Result<JobInfo> {
        let end = |job: &mut JobInfo| {
            if job.status.has_ended() {
                return Ok(None);
            }
            job.status = status;
            job.error = error.clone();
            Ok(Some(status.as_str()))
        };
        self.records.update(&id, end).await
    }
}
