//! Shows a definition's steps as a tree, with their states in one run.

use serde_json::Value;

use crate::contracts::{
    Result, Scope, StepKind, StepNode, StepState, WorkflowRunId, WorkflowRunInfo,
};
use crate::journal::View;
use crate::workflow::definitions::{Workflow, WorkflowStep, registered};
use crate::workflow::engine::Engine;
use crate::workflow::steps::{Log, StepRecord};

/// How many of a foreach's completed iterations are shown, and how many of its others.
const SHOWN_ITERATIONS: usize = 10;

impl Engine {
    /// Returns a registered definition's steps as a tree.
    pub async fn outline(&self, name: &str, version: &str) -> Result<Vec<StepNode>> {
        self.agent.caller.require(Scope::RunsRead)?;
        let (_, definition) = self.definition(name, version).await?;
        self.tree(definition, None).await
    }

    /// Returns a run's steps as a tree, each with its state.
    pub async fn steps(&self, id: WorkflowRunId) -> Result<Vec<StepNode>> {
        let run = self.agent.records().get::<WorkflowRunInfo>(&id).await?;
        let (_, definition) = self.definition(&run.name, &run.version).await?;
        self.tree(definition, Some(run)).await
    }

    async fn tree(
        &self,
        definition: Workflow,
        run: Option<WorkflowRunInfo>,
    ) -> Result<Vec<StepNode>> {
        let records = self.agent.records();
        let tree = records.read(move |reader| {
            let log = match &run {
                Some(run) => Log::read(reader.view, &run.log())?.0,
                None => Log::default(),
            };
            let builder = TreeBuilder {
                view: reader.view,
                actor: reader.actor,
                run,
                log,
            };
            builder.workflow(&definition, "")
        });
        tree.await
    }
}

/// Builds the tree of one definition. In its methods, `prefix` comes before a step's id in its
/// path, and `is_bypassed` says that a condition has chosen the other list of steps.
struct TreeBuilder<'a> {
    view: &'a View<'a>,
    actor: &'a str,
    /// The run whose states are shown, if any.
    run: Option<WorkflowRunInfo>,
    log: Log,
}

impl TreeBuilder<'_> {
    fn workflow(&self, definition: &Workflow, prefix: &str) -> Result<Vec<StepNode>> {
        let mut nodes = self.list(&definition.steps, prefix, false)?;
        let compensation = self.list(&definition.compensation, prefix, false)?;
        if !compensation.is_empty() {
            nodes.push(heading("compensation", compensation));
        }
        Ok(nodes)
    }

    fn list(
        &self,
        steps: &[WorkflowStep],
        prefix: &str,
        is_bypassed: bool,
    ) -> Result<Vec<StepNode>> {
        steps
            .iter()
            .map(|step| self.step(step, prefix, is_bypassed))
            .collect()
    }

    fn step(&self, step: &WorkflowStep, prefix: &str, is_bypassed: bool) -> Result<StepNode> {
        let path = format!("{prefix}{}", step.id);
        let record = self.log.steps.get(&path);
        let called = callee(step).map(|(name, version)| format!("{name} {version}"));
        let run_id = match step.kind {
            StepKind::Agent => record.and_then(StepRecord::agent_run),
            _ => None,
        };
        Ok(StepNode {
            id: step.id.clone(),
            kind: Some(step.kind),
            state: self.state(&path, is_bypassed),
            calls: step.tool.clone().or(called),
            run_id,
            error: record.and_then(|record| record.error.clone()),
            steps: self.children(step, prefix, is_bypassed)?,
        })
    }

    fn state(&self, path: &str, is_bypassed: bool) -> Option<StepState> {
        let run = self.run.as_ref()?;
        Some(match self.log.steps.get(path) {
            Some(record) if record.has_ended() => record.state,
            _ if is_bypassed || run.status.has_ended() => StepState::Skipped,
            _ if run.waiting.iter().any(|wait| wait.step == path) => StepState::Waiting,
            Some(record) => record.state,
            None => StepState::Pending,
        })
    }

    /// Returns the nodes for the steps inside a step.
    fn children(
        &self,
        step: &WorkflowStep,
        prefix: &str,
        is_bypassed: bool,
    ) -> Result<Vec<StepNode>> {
        let path = format!("{prefix}{}", step.id);
        let record = self.log.steps.get(&path);
        let began = record.and_then(|record| Some(&record.began.as_ref()?.json));

        if let Some((name, version)) = callee(step)
            && began.is_some()
        {
            let (_, definition) = registered(self.view, self.actor, name, version)?;
            return self.workflow(&definition, &format!("{path}/"));
        }
        if let Some(body) = &step.steps {
            return match began.and_then(Value::as_array) {
                Some(items) => self.iterations(body, &path, items.len()),
                None => self.list(body, prefix, is_bypassed),
            };
        }

        let mut nodes = Vec::new();
        for (name, steps) in [("then", &step.then), ("otherwise", &step.otherwise)] {
            if let Some(steps) = steps {
                let chose_other = began.is_some_and(|decision| *decision != (name == "then"));
                let steps = self.list(steps, prefix, is_bypassed || chose_other)?;
                nodes.push(heading(name, steps));
            }
        }
        for (number, steps) in (1..).zip(step.branches.iter().flatten()) {
            let steps = self.list(steps, prefix, is_bypassed)?;
            nodes.push(heading(format!("branch {number}"), steps));
        }
        Ok(nodes)
    }

    /// Returns the nodes for some of a foreach's iterations, and a count if others are left out.
    fn iterations(&self, body: &[WorkflowStep], path: &str, count: usize) -> Result<Vec<StepNode>> {
        let mut nodes = Vec::new();
        let mut completed = 0;
        let mut others = 0;
        for index in 0..count {
            let prefix = format!("{path}[{index}].");
            let of_its_kind = if self.is_completed(body, &prefix) {
                &mut completed
            } else {
                &mut others
            };
            *of_its_kind += 1;
            if *of_its_kind <= SHOWN_ITERATIONS {
                let steps = self.list(body, &prefix, false)?;
                nodes.push(heading(format!("[{index}]"), steps));
            }
        }
        if nodes.len() < count {
            nodes.push(heading(
                format!("{completed} of {count} completed"),
                Vec::new(),
            ));
        }
        Ok(nodes)
    }

    /// Returns whether the last of these steps has completed.
    fn is_completed(&self, steps: &[WorkflowStep], prefix: &str) -> bool {
        let Some(last) = steps.last() else {
            return false;
        };
        let record = self.log.steps.get(&format!("{prefix}{}", last.id));
        record.is_some_and(|record| record.state == StepState::Completed)
    }
}

/// Returns the name and the version of the workflow that a step calls.
fn callee(step: &WorkflowStep) -> Option<(&str, &str)> {
    step.workflow.as_deref().zip(step.version.as_deref())
}

/// Returns a node that only groups steps.
fn heading(title: impl Into<String>, steps: Vec<StepNode>) -> StepNode {
    StepNode {
        id: title.into(),
        kind: None,
        state: None,
        calls: None,
        run_id: None,
        error: None,
        steps,
    }
}
