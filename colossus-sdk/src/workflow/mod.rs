//! Repeatable automation that can wait for a person and survive any restart. `docs/workflows.md` is the guide.

mod source;
mod triggers;
mod webhooks;

use std::path::PathBuf;
use std::sync::Arc;

use colossus_core::agent::Shift;
use colossus_core::workflow::{Brief, Engine};
use serde_json::Value;

use crate::adapters::blocking;
use crate::{Colossus, List, Records, Result, Scope, Underway, WorkflowRunId};

pub use colossus_core::contracts::{
    StepKind, StepNode, TriggerId, Wait, WaitKind, WorkflowId, WorkflowInfo, WorkflowRunInfo, WorkflowStatus,
};
pub use colossus_core::workflow::{
    Missed, Schedule, Subscription, TriggerInfo, Webhook, WebhookFormat, Workflow, WorkflowStep,
};
pub use source::{WorkflowFile, WorkflowSource};

/// One caller's workflows. A narrower caller can also run those that the callers it is within have registered.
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
pub struct Workflows(pub(crate) Colossus);

pub(crate) fn engine(colossus: &Colossus) -> Engine {
    let setup = colossus.setup.clone();
    let brief: Brief = Arc::new(move || {
        let setup = setup.clone();
        Box::pin(async move { crate::instructions::snapshot(&setup, None).await })
    });
    Engine { agent: colossus.agent.clone(), brief }
}

impl Workflows {
    /// Checks a definition against the caller's tools and models. The workflows that it calls may be registered, or
    /// among the [`files`](Self::files). The error names every fault, with its line.
    pub async fn validate(&self, source: impl Into<WorkflowSource>) -> Result<Workflow> {
        let files = self.read_files().await?.into_iter().filter_map(|(_, parsed)| parsed.ok());
        self.check(source.into(), files.collect()).await
    }

    /// Checks a definition, and stores it for good under its name and version. The same one can be registered again,
    /// and another is a `Conflict`.
    pub async fn register(&self, source: impl Into<WorkflowSource>) -> Result<WorkflowInfo> {
        engine(&self.0).register(&self.check(source.into(), Vec::new()).await?).await
    }

    /// Lists the versions that the caller has registered.
    pub fn list(&self) -> List<WorkflowInfo, WorkflowId> {
        Records::<WorkflowInfo>::new(&self.0).list()
    }

    /// One registered version, with its definition.
    pub async fn get(&self, name: &str, version: &str) -> Result<(WorkflowInfo, Workflow)> {
        self.0.caller().require(Scope::RunsRead)?;
        engine(&self.0).definition(name, version).await
    }

    /// Its steps, as a tree.
    pub async fn outline(&self, name: &str, version: &str) -> Result<Vec<StepNode>> {
        engine(&self.0).outline(name, version).await
    }

    /// With discovery, the YAML files in `workflows.repository` and `workflows.user`. None runs until it is registered.
    pub async fn files(&self) -> Result<Vec<WorkflowFile>> {
        Ok(self.read_files().await?.into_iter().map(|(path, parsed)| WorkflowFile::new(path, parsed)).collect())
    }

    /// Queues a run, and takes it as far as it goes. Its `status` says how far that is.
    pub async fn run(&self, name: &str, version: &str, inputs: Value) -> Result<WorkflowRunInfo> {
        self.runs().resume(self.queue(name, version, inputs).await?.id).await
    }

    /// Records a run for any process to take up. Inputs that do not fit are refused.
    pub async fn queue(&self, name: &str, version: &str, inputs: Value) -> Result<WorkflowRunInfo> {
        engine(&self.0).queue(name, version, inputs).await
    }

    /// The caller's runs.
    pub fn runs(&self) -> Records<WorkflowRunInfo> {
        Records::new(&self.0)
    }

    /// The caller's schedules.
    pub fn schedules(&self) -> Records<TriggerInfo<Schedule>> {
        Records::new(&self.0)
    }

    /// The caller's webhooks.
    pub fn webhooks(&self) -> Records<TriggerInfo<Webhook>> {
        Records::new(&self.0)
    }

    /// The caller's subscriptions to the journal's events.
    pub fn subscriptions(&self) -> Records<TriggerInfo<Subscription>> {
        Records::new(&self.0)
    }

    /// Takes up the runs that are queued, interrupted or past a step's time, also those of narrower callers, and ends
    /// with them. One that needs what this process lacks is left.
    pub fn drain(&self) -> Underway<Vec<WorkflowRunInfo>> {
        let engine = engine(&self.0);
        Underway::spawn(&self.0, async move |_, halt, watcher| engine.drain(&Shift::new(false, halt, watcher)).await)
    }

    /// Keeps doing that, and ticks schedules and subscriptions, until it is stopped or dropped. Any number of
    /// processes can at once.
    pub fn drive(&self) -> Underway<()> {
        let engine = engine(&self.0);
        Underway::spawn(&self.0, async move |_, halt, watcher| {
            engine.drain(&Shift::new(true, halt, watcher)).await.map(drop)
        })
    }

    async fn check(&self, source: WorkflowSource, others: Vec<Workflow>) -> Result<Workflow> {
        let parsed = blocking(|| source.parse()).await?;
        let faults = engine(&self.0).faults(parsed.definition.clone(), others).await?;
        if faults.is_empty() { Ok(parsed.definition) } else { Err(parsed.explain(&faults)) }
    }

    async fn read_files(&self) -> Result<Vec<(PathBuf, Result<Workflow>)>> {
        let setup = self.0.setup.clone();
        blocking(move || {
            let settings = &setup.config.0.workflows;
            let folders =
                setup.instructions.folders.iter().rev().map(|(label, base)| {
                    base.join(if *label == "home" { &settings.user } else { &settings.repository })
                });
            Ok(folders.flat_map(|folder| source::read_folder(&folder)).collect())
        })
        .await
    }
}

impl Records<WorkflowRunInfo> {
    /// Takes one that has not ended as far as it goes. It fails only if it could not be taken up, or was stopped.
    pub fn resume(&self, id: WorkflowRunId) -> Underway<WorkflowRunInfo> {
        let engine = engine(&self.colossus);
        Underway::spawn(&self.colossus, async move |_, halt, watcher| engine.advance(id, halt, watcher).await)
    }

    /// Answers a waiting step, which needs no path if it is the only one, and queues the run again. An approval takes
    /// `true` or `false`.
    pub async fn input(&self, id: WorkflowRunId, step: Option<&str>, value: Value) -> Result<WorkflowRunInfo> {
        engine(&self.colossus).input(id, step, value).await
    }

    /// Cancels one, in whichever process, with no compensation.
    pub async fn cancel(&self, id: WorkflowRunId) -> Result<WorkflowRunInfo> {
        engine(&self.colossus).cancel(id).await
    }

    /// One's steps as a tree, each with its state.
    pub async fn steps(&self, id: WorkflowRunId) -> Result<Vec<StepNode>> {
        engine(&self.colossus).steps(id).await
    }
}
