//! A step that runs the agent.

use serde::Deserialize;
use serde_json::{Value, json};

use super::place::Place;
use super::stop::{Outcome, Stop};
use super::walk::Walk;
use crate::agent::{NewRun, TypeCheck};
use crate::contracts::{
    Error, ErrorKind, Probe, Result, RunId, RunInfo, RunOrigin, RunStatus, SessionId, StepState,
};
use crate::domain::{MARKER, lock};
use crate::journal::damaged;
use crate::workflow::definitions::{AgentStep, Node};
use crate::workflow::expressions::Variables;
use crate::workflow::values::{Data, as_text, check_value};

/// One agent step that is being taken.
struct AgentTask<'a> {
    walk: &'a Walk,
    node: &'a Node,
    path: &'a str,
    place: &'a Place<'a>,
    step: &'a AgentStep,
    variables: &'a Variables,
    run_id: RunId,
    session_id: SessionId,
}

impl Walk {
    /// Takes an agent step, which is one run of the agent.
    ///
    /// Trying the step again resumes that run, so none of its effects is repeated.
    pub(super) async fn agent(
        &self,
        node: &Node,
        path: &str,
        place: &Place<'_>,
        step: &AgentStep,
        variables: &Variables,
    ) -> Outcome {
        let new_ids = json!({"run": (RunId::generate(), SessionId::generate())});
        let began = self.begin(path, StepState::Started, new_ids);
        let (run_id, session_id) = Deserialize::deserialize(&began["run"])
            .map_err(|_| damaged("a step has lost its run"))?;
        let task = AgentTask {
            walk: self,
            node,
            path,
            place,
            step,
            variables,
            run_id,
            session_id,
        };
        task.complete().await
    }
}

impl AgentTask<'_> {
    /// Starts or resumes the run, until it has completed or the step has to stop.
    async fn complete(&self) -> Outcome {
        let run_id = self.run_id;
        let records = self.walk.engine.agent.records();
        let mut latest = records.read(move |reader| reader.run(run_id)).await?;
        let mut was_driven_here = false;
        let mut retries = 0;
        loop {
            if let Some(run) = &latest {
                if run.error.is_none() && run.status == RunStatus::Completed {
                    return Ok(self.answer(&run.output).await?);
                }
                self.check_resumable(run, was_driven_here, &mut retries)
                    .await?;
            }
            latest = Some(self.drive(latest.is_some()).await?);
            was_driven_here = true;
        }
    }

    /// Fails with the step's stop, unless a run that has not completed is to be resumed.
    ///
    /// What stopped a run in an earlier walk may have been dealt with since.
    async fn check_resumable(
        &self,
        run: &RunInfo,
        was_driven_here: bool,
        retries: &mut u32,
    ) -> Result<(), Stop> {
        let Some(error) = run.error.clone() else {
            return Ok(());
        };
        match error.kind() {
            ErrorKind::OutcomeUnknown if was_driven_here || !run.unknown_effects.is_empty() => {
                Err(error.into())
            }
            ErrorKind::Waiting if was_driven_here => Err(self.leave_waiting(&error)),
            ErrorKind::Interrupted if was_driven_here => Err(error.into()),
            ErrorKind::OutcomeUnknown | ErrorKind::Waiting | ErrorKind::Interrupted => Ok(()),
            // Cancelling only the agent's run fails its step.
            ErrorKind::Cancelled => match self.walk.halt.check() {
                Ok(()) => Err(Stop::failed(error)),
                Err(halted) => Err(Stop::Halted(halted)),
            },
            _ if self
                .walk
                .pause_for_retry(self.node, retries, &error)
                .await? =>
            {
                Ok(())
            }
            _ => Err(error.into()),
        }
    }

    /// Starts the run, or resumes it if it exists, and waits until it stops.
    async fn drive(&self, exists: bool) -> Result<RunInfo, Stop> {
        let walk = self.walk;
        let runner = walk.engine.agent.runner();
        let slot = walk.take_slot(self.place).await;
        if exists && matches!(slot, Err(Stop::Skipped)) {
            runner.stop_with_children(self.run_id).await?;
        }
        let _slot = slot?;

        let (watcher, events) = tokio::sync::mpsc::unbounded_channel();
        let started = if exists {
            runner.resume(self.run_id, Some(watcher)).await
        } else {
            // The run's id is stored first, so that a later walk finds the run.
            walk.context.barrier().await?;
            runner.start(self.new_run().await?, Some(watcher)).await
        };
        let started = started.map_err(|error| match error.kind() {
            ErrorKind::Waiting => self.leave_waiting(&error),
            // This process lacks something that another may have.
            ErrorKind::Config | ErrorKind::Credential => Stop::Halted(error),
            _ => error.into(),
        })?;
        let watcher = walk.context.watcher.as_ref();
        Ok(started.wait_and_relay(&walk.halt, events, watcher).await?)
    }

    async fn new_run(&self) -> Result<NewRun> {
        let engine = &self.walk.engine;
        let default_budget = &engine.agent.runtime.limits.budget;
        // The schema is all that an answer has to fit.
        let no_type_check: TypeCheck = |_| Ok(());
        let schema = self.step.schema.as_ref();
        Ok(NewRun {
            prompt: self.prompt().await?,
            role: self.step.role.clone(),
            instructions: (engine.brief)().await?,
            budget: self
                .node
                .timeout
                .map(|limit| default_budget.deadline(limit)),
            output: schema.map(|schema| (schema.to_string(), no_type_check)),
            origin: RunOrigin {
                tools: Some(self.place.program.tools.clone()),
                ..(*engine.agent.caller.origin).clone()
            },
            ids: Some((self.run_id, self.session_id)),
            ..NewRun::default()
        })
    }

    async fn prompt(&self) -> Result<String> {
        let prompt = self.walk.fill(&self.step.prompt, self.variables).await?;
        Ok(as_text(prompt))
    }

    /// Returns the step's output for the agent's answer.
    async fn answer(&self, text: &str) -> Result<Data> {
        let parsed = match self.step.schema {
            Some(_) => Data::parse(text).ok(),
            None => None,
        };
        let answer = parsed.unwrap_or_else(|| Value::from(text).into());
        check_value("the answer", &answer.json)?;

        // A model is never shown a secret, so a marker in its answer stands for one.
        if text.contains(MARKER) && !self.was_asked_for_markers().await? {
            let reason = "the agent's answer has a redaction marker in place of a secret";
            return Ok(answer.without_markers(reason));
        }
        Ok(answer)
    }

    /// Returns whether the prompt has the marker as a word of its own, and no secret.
    async fn was_asked_for_markers(&self) -> Result<bool> {
        let prompt = self.prompt().await;
        self.walk.halt.check()?;
        let redactor = self.walk.engine.redactor();
        Ok(
            prompt
                .is_ok_and(|prompt| prompt.contains(MARKER) && redactor.redact(&prompt) == prompt),
        )
    }

    fn leave_waiting(&self, waiting: &Error) -> Stop {
        lock(&self.walk.waiting_runs).push(self.run_id);
        self.walk.wait_for_approval(self.path, waiting.message())
    }
}
