//! A definition's steps as a tree, with their states in one run.

use serde_json::Value;

use super::log::{Log, Noted};
use super::registry::registered;
use super::{Engine, Workflow, WorkflowStep};
use crate::contracts::{Result, Scope, StepKind, StepNode, StepState, WorkflowRunId, WorkflowRunInfo};
use crate::journal::View;

/// How many of a foreach's completed iterations, and how many of its others, are shown.
const SHOWN_ITERATIONS: usize = 10;

struct Drawing<'a> {
    view: &'a View<'a>,
    actor: &'a str,
    run: Option<(Log, WorkflowRunInfo)>,
}

impl Engine {
    pub async fn outline(&self, name: &str, version: &str) -> Result<Vec<StepNode>> {
        self.agent.caller.require(Scope::RunsRead)?;
        let (_, definition) = self.definition(name, version).await?;
        self.agent
            .probing(move |probe| Drawing { view: probe.view, actor: probe.actor, run: None }.workflow(&definition, ""))
            .await
    }

    pub async fn steps(&self, id: WorkflowRunId) -> Result<Vec<StepNode>> {
        let run = self.agent.get::<WorkflowRunInfo>(&id).await?;
        let (_, definition) = self.definition(&run.name, &run.version).await?;
        self.agent
            .probing(move |probe| {
                Drawing { view: probe.view, actor: probe.actor, run: Some((Log::read(probe.view, &run.log())?.0, run)) }
                    .workflow(&definition, "")
            })
            .await
    }
}

fn heading(id: impl Into<String>, steps: Vec<StepNode>) -> StepNode {
    StepNode { id: id.into(), kind: None, state: None, calls: None, run_id: None, error: None, steps }
}

impl Drawing<'_> {
    fn workflow(&self, definition: &Workflow, prefix: &str) -> Result<Vec<StepNode>> {
        let (mut steps, compensation) =
            (self.all(&definition.steps, prefix, false)?, self.all(&definition.compensation, prefix, false)?);
        steps.extend((!compensation.is_empty()).then(|| heading("compensation", compensation)));
        Ok(steps)
    }

    fn all(&self, steps: &[WorkflowStep], prefix: &str, is_passed: bool) -> Result<Vec<StepNode>> {
        steps.iter().map(|step| self.one(step, prefix, is_passed)).collect()
    }

    fn one(&self, step: &WorkflowStep, prefix: &str, is_passed: bool) -> Result<StepNode> {
        let path = format!("{prefix}{}", step.id);
        let noted = self.run.as_ref().and_then(|(log, _)| log.steps.get(&path));
        let began = noted.and_then(|noted| noted.began.as_ref());
        let mut inside = Vec::new();
        for (name, steps, is_taken) in [("then", &step.then, true), ("otherwise", &step.otherwise, false)] {
            let is_passed = is_passed || began.is_some_and(|holds| *holds != is_taken);
            inside.extend(
                steps
                    .as_ref()
                    .map(|steps| self.all(steps, prefix, is_passed))
                    .transpose()?
                    .map(|steps| heading(name, steps)),
            );
        }
        for (number, steps) in (1..).zip(step.branches.iter().flatten()) {
            inside.push(heading(format!("branch {number}"), self.all(steps, prefix, is_passed)?));
        }
        if let Some(steps) = &step.steps {
            inside = match began.and_then(Value::as_array) {
                Some(items) => self.iterations(steps, &path, items.len())?,
                None => self.all(steps, prefix, is_passed)?,
            };
        }
        if let Some((name, version)) = step.workflow.as_ref().zip(step.version.as_ref()).filter(|_| began.is_some()) {
            inside = self.workflow(&registered(self.view, self.actor, name, version)?.1, &format!("{path}/"))?;
        }

        let state = self.run.as_ref().map(|(_, run)| match noted {
            Some(noted) if noted.has_ended() => noted.state,
            _ if is_passed || run.status.has_ended() => StepState::Skipped,
            _ if run.waiting.iter().any(|wait| wait.step == path) => StepState::Waiting,
            _ => noted.map_or(StepState::Pending, |noted| noted.state),
        });
        let calls = step.tool.clone().or(step
            .workflow
            .as_ref()
            .zip(step.version.as_ref())
            .map(|(name, version)| format!("{name} {version}")));
        let run_id = noted.filter(|_| step.kind == StepKind::Agent).and_then(Noted::run).map(|(run, _)| run);
        Ok(StepNode {
            kind: Some(step.kind),
            state,
            calls,
            run_id,
            error: noted.and_then(|noted| noted.error.clone()),
            ..heading(&step.id, inside)
        })
    }

    fn iterations(&self, steps: &[WorkflowStep], path: &str, count: usize) -> Result<Vec<StepNode>> {
        let (mut shown, mut counts) = (Vec::new(), [0, 0]);
        for index in 0..count {
            let prefix = format!("{path}[{index}].");
            let last = self
                .run
                .as_ref()
                .zip(steps.last())
                .and_then(|((log, _), last)| log.steps.get(&format!("{prefix}{}", last.id)));
            let count = &mut counts[usize::from(last.is_some_and(|noted| noted.state == StepState::Completed))];
            *count += 1;
            if *count <= SHOWN_ITERATIONS {
                shown.push(heading(format!("[{index}]"), self.all(steps, &prefix, false)?));
            }
        }
        shown.extend((shown.len() < count).then(|| heading(format!("{} of {count} completed", counts[1]), Vec::new())));
        Ok(shown)
    }
}
