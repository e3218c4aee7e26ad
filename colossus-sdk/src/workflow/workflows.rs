//! The handles for workflows and their runs.

use colossus_core::contracts::{
    Result, StepNode, WorkflowId, WorkflowInfo, WorkflowRunId, WorkflowRunInfo,
};
use colossus_core::workflow::{Schedule, Subscription, TriggerInfo, Webhook, Workflow};
use serde_json::Value;

use crate::adapters::workflow_source::{Definition, WorkflowFile, WorkflowSource};
use crate::api::colossus::Colossus;
use crate::api::list::List;
use crate::api::underway::Underway;
use crate::api::work_records::Records;
use crate::base::blocking;
use crate::call::Target;
use crate::ops;
use crate::ops::workflow::replies::to_runs;

/// Registers and runs one caller's workflows. A narrower caller can also run the workflows that the
/// callers above it have registered.
///
/// ```
/// # async fn example(colossus: colossus_sdk::Colossus) -> colossus_sdk::Result<()> {
/// use colossus_sdk::workflow::WorkflowSource;
///
/// let workflows = colossus.workflows();
/// let known = workflows.register(WorkflowSource::file("release-notes.yaml")).await?;
/// let run = workflows.run(&known.name, &known.version, serde_json::json!({"tag": "v1"})).await?;
/// workflows.runs().input(run.id, None, true.into()).await?;
/// println!("{}", workflows.runs().resume(run.id).await?.status);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Workflows(Target);

impl Workflows {
    /// Checks a definition against the caller's tools and models. The workflows that it calls may
    /// be registered, or among the [`files`](Self::files). The error names every fault, with its
    /// line.
    pub async fn validate(&self, source: impl Into<WorkflowSource>) -> Result<Workflow> {
        let definition = load(source.into()).await?;
        let reply = ops::workflow::definitions::validate(&self.0, definition).await?;
        Ok(reply.definition)
    }

    /// Checks a definition, and stores it for good under its name and version. Registering the same
    /// definition again is no error. A different one under that name and version fails with
    /// `Conflict`.
    pub async fn register(&self, source: impl Into<WorkflowSource>) -> Result<WorkflowInfo> {
        ops::workflow::definitions::register(&self.0, load(source.into()).await?).await
    }

    /// Lists the versions that the caller has registered.
    pub fn list(&self) -> List<WorkflowInfo, WorkflowId> {
        List::new(
            &self.0,
            |version| version.id,
            |target, limit, before| async move {
                ops::workflow::definitions::versions(&target, limit, before).await
            },
        )
    }

    /// Returns a registered version of a workflow, with its definition. It fails if that name and
    /// version are not registered.
    pub async fn get(&self, name: &str, version: &str) -> Result<(WorkflowInfo, Workflow)> {
        let registered =
            ops::workflow::definitions::show(&self.0, name.into(), version.into()).await?;
        Ok((registered.info, registered.definition))
    }

    /// Returns the steps of a registered workflow, as a tree.
    pub async fn outline(&self, name: &str, version: &str) -> Result<Vec<StepNode>> {
        let registered =
            ops::workflow::definitions::show(&self.0, name.into(), version.into()).await?;
        Ok(registered.steps)
    }

    /// Lists the YAML files in `workflows.repository` and `workflows.user`, if the workspace was
    /// opened with discovery. None of them runs until it is registered.
    pub async fn files(&self) -> Result<Vec<WorkflowFile>> {
        ops::workflow::definitions::files(&self.0).await
    }

    /// Queues a run of a workflow, and takes it as far as it goes. The run's `status` says whether
    /// it has ended or waits.
    pub async fn run(&self, name: &str, version: &str, inputs: Value) -> Result<WorkflowRunInfo> {
        let queued = self.queue(name, version, inputs).await?;
        self.runs().resume(queued.id).await
    }

    /// Records a run of a workflow, for any process to take up. It fails if the inputs do not fit
    /// the workflow's.
    pub async fn queue(&self, name: &str, version: &str, inputs: Value) -> Result<WorkflowRunInfo> {
        let reply =
            ops::workflow::runs::queue(&self.0, name.into(), version.into(), Some(inputs)).await?;
        Ok(reply.run)
    }

    /// Returns the handle for the caller's workflow runs.
    pub fn runs(&self) -> Records<WorkflowRunInfo> {
        Records::new(&self.0)
    }

    /// Returns the handle for the caller's schedules.
    pub fn schedules(&self) -> Records<TriggerInfo<Schedule>> {
        Records::new(&self.0)
    }

    /// Returns the handle for the caller's webhooks.
    pub fn webhooks(&self) -> Records<TriggerInfo<Webhook>> {
        Records::new(&self.0)
    }

    /// Returns the handle for the caller's subscriptions to the journal's events.
    pub fn subscriptions(&self) -> Records<TriggerInfo<Subscription>> {
        Records::new(&self.0)
    }

    /// Takes up the runs that are queued, interrupted or past a step's time, also those of narrower
    /// callers. Its result is those runs. A run that needs what this process lacks is left alone.
    pub fn drain(&self) -> Underway<Vec<WorkflowRunInfo>> {
        Underway::call(&self.0, async |target| {
            ops::workflow::runs::drain(&target).await.map(to_runs)
        })
    }

    /// Keeps taking up runs as [`drain`](Self::drain) does, and ticks schedules and subscriptions,
    /// until it is stopped or dropped. Any number of processes can do this at once.
    pub fn drive(&self) -> Underway<()> {
        Underway::call(&self.0, async |target| {
            ops::workflow::runs::drive(&target).await
        })
    }
}

impl Records<WorkflowRunInfo> {
    /// Takes a workflow's run that has not ended as far as it goes. It fails only if the run could
    /// not be taken up, or was stopped.
    pub fn resume(&self, id: WorkflowRunId) -> Underway<WorkflowRunInfo> {
        Underway::call(&self.target, async move |target| {
            Ok(ops::workflow::runs::advance(&target, id).await?.run)
        })
    }

    /// Answers a step that waits, and queues the run again. `step` is the step's path, which is not
    /// needed if only one waits. An approval takes `true` or `false`.
    pub async fn input(
        &self,
        id: WorkflowRunId,
        step: Option<&str>,
        value: Value,
    ) -> Result<WorkflowRunInfo> {
        let step = step.map(Into::into);
        let reply = ops::workflow::runs::answer(&self.target, id, step, value).await?;
        Ok(reply.run)
    }

    /// Cancels a workflow's run, whichever process drives it. No compensation runs.
    pub async fn cancel(&self, id: WorkflowRunId) -> Result<WorkflowRunInfo> {
        Ok(ops::workflow::runs::cancel(&self.target, id).await?.run)
    }

    /// Returns the steps of a workflow's run as a tree, each with its state.
    pub async fn steps(&self, id: WorkflowRunId) -> Result<Vec<StepNode>> {
        let status = ops::workflow::runs::status(&self.target, id).await?;
        Ok(status.steps.unwrap_or_default())
    }
}

impl Colossus {
    /// Returns the handle for the caller's workflows, with their runs and triggers.
    pub fn workflows(&self) -> Workflows {
        Workflows(self.target.clone())
    }
}

/// Reads a definition's file in this process, if it has one.
async fn load(source: WorkflowSource) -> Result<Definition> {
    blocking(|| source.load()).await
}
