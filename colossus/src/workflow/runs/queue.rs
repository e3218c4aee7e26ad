//! Records a new run, for any process to take up.

use serde_json::Value;

use crate::contracts::{
    Result, RunOrigin, Scope, Timestamp, TriggerId, WorkflowInfo, WorkflowRunId, WorkflowRunInfo,
    WorkflowRunTerms, WorkflowStatus,
};
use crate::journal::Versioned;
use crate::workflow::engine::{Engine, ValueKey};
use crate::workflow::values::Data;

impl Engine {
    /// Records a run. Fails if this process could not take it, or if the inputs do not fit.
    pub async fn queue(&self, name: &str, version: &str, inputs: Value) -> Result<WorkflowRunInfo> {
        self.agent.caller.require(Scope::RunsExecute)?;
        let (workflow, program) = self.program(name, version).await?;
        program.check_startable()?;
        self.refresh_secrets().await;
        let inputs = program.definition.complete_inputs(inputs)?;
        let inputs = Data::received(inputs).refuse_rounded()?;

        let mut run = self.new_run(&workflow, &inputs.into(), None, Vec::new());
        let records = self.agent.records();
        let queued = records.revise(&mut run, "queued")?;
        records.commit(vec![queued]).await?;
        Ok(run.info)
    }

    /// Makes the record of a queued run, which is not stored yet.
    ///
    /// For a trigger's run, `occasion` is its unique name, and `causes` are the subscriptions that
    /// led to it.
    pub(crate) fn new_run(
        &self,
        workflow: &WorkflowInfo,
        inputs: &Data,
        occasion: Option<String>,
        causes: Vec<TriggerId>,
    ) -> Versioned<WorkflowRunInfo> {
        let id = WorkflowRunId::generate();
        let now = Timestamp::now();
        let inputs = self.store(id, ValueKey::Inputs, inputs);
        let info = WorkflowRunInfo {
            id,
            name: workflow.name.clone(),
            version: workflow.version.clone(),
            sha256: workflow.sha256.clone(),
            status: WorkflowStatus::Queued,
            inputs: inputs.json,
            outputs: None,
            waiting: Vec::new(),
            occasion,
            error: None,
            created_at: now,
            updated_at: now,
        };
        let caller = &self.agent.caller;
        let terms = WorkflowRunTerms {
            grant: caller.grant(),
            origin: RunOrigin {
                workflow: Some(id),
                causes,
                rules: caller.origin.rules.clone(),
                ..RunOrigin::default()
            },
            input_notes: inputs.notes,
        };
        Versioned::new(info, terms, caller.id())
    }
}
