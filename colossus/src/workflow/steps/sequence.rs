//! Takes a workflow's steps in order, and its compensation if they fail.
//!
//! A step with others inside it is always walked again, to bring their results back.

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::place::{Place, Results};
use super::stop::{Outcome, Stop};
use super::walk::Walk;
use crate::contracts::{Error, ErrorKind, Result, StepState};
use crate::workflow::definitions::{Action, Node, Program};
use crate::workflow::engine::ValueKey;
use crate::workflow::values::{Data, NOT_STORED, Stored, check_against, invalid};

/// How a step has ended.
struct StepEnding {
    output: Data,
    error: Option<Error>,
}

impl Walk {
    /// Takes a run as far as it goes, and returns its outputs.
    pub async fn run(&self, program: &Program, inputs: Data) -> Outcome {
        if self.log.steps.is_empty() {
            program.check_startable()?;
        }
        self.workflow(inputs, Place::root(program)).await
    }

    /// Takes the steps of the run's own workflow or of a called one, and returns its outputs.
    async fn workflow(&self, inputs: Data, place: Place<'_>) -> Outcome {
        let mut results = Results::default();
        results.variables.set("inputs", inputs);
        let taken = self
            .sequence(&place.program.steps, &mut results, &place)
            .await;
        let outcome = taken.and_then(|_| Ok(take_outputs(place.program, &mut results)?));
        match outcome {
            Err(Stop::Failed(error, _)) => {
                let error = self.compensate(error, &mut results, &place).await?;
                Err(Stop::failed(error))
            }
            Err(Stop::Skipped) => {
                let error = Error::new(ErrorKind::Cancelled, "another branch has failed");
                self.compensate(error, &mut results, &place).await?;
                Err(Stop::Skipped)
            }
            outcome => outcome,
        }
    }

    /// Takes the compensation steps, last first. Returns `error` with their failures added.
    async fn compensate(
        &self,
        mut error: Error,
        results: &mut Results,
        place: &Place<'_>,
    ) -> Result<Error, Stop> {
        results.variables.set("error", Value::from(error.message()));
        let place = place.for_compensation();
        for node in place.program.compensation.iter().rev() {
            if !has_something_to_undo(node, results) {
                continue;
            }
            match self.step(node, results, &place).await {
                Ok(()) => {}
                Err(Stop::Failed(further, _)) => {
                    let first = error.message();
                    let both = format!("{first}; then in compensation, {}", further.message());
                    error = Error::new(error.kind(), both);
                }
                Err(stop) => return Err(stop),
            }
        }
        Ok(error)
    }

    /// Takes steps one after another, and returns the last one's output.
    pub(super) async fn sequence(
        &self,
        nodes: &[Node],
        results: &mut Results,
        place: &Place<'_>,
    ) -> Outcome {
        for node in nodes {
            self.step(node, results, place).await?;
        }
        let last_result = nodes
            .last()
            .and_then(|last| results.variables.get(&last.variable));
        Ok(last_result
            .map(|result| result.part("output"))
            .unwrap_or_default())
    }

    /// Takes one step, or reads its ending from the log, and adds its result to `results`.
    fn step<'a>(
        &'a self,
        node: &'a Node,
        results: &'a mut Results,
        place: &'a Place<'a>,
    ) -> BoxFuture<'a, Result<(), Stop>> {
        Box::pin(async move {
            let path = format!("{}{}", place.prefix, node.id);
            let record = self.log.steps.get(&path);
            if record.is_none() && place.is_stopping() {
                return Err(Stop::Skipped);
            }
            let count = self.count_step().await?;

            let ended = record.filter(|record| record.has_ended());
            let outcome = if let Some(record) = ended
                && (node.action.is_external() || record.began.is_none())
            {
                self.recorded_outcome(node, &path, record, &results.variables)
                    .await
            } else if record.is_none()
                && !place.is_compensation
                && let Err(over_budget) = self.check_step_budget(count)
            {
                Err(over_budget.into())
            } else {
                let shielded = node.continues_on_error.then(|| place.shielded());
                self.perform(node, &path, results, shielded.as_ref().unwrap_or(place))
                    .await
            };
            let mut ending = match outcome {
                Ok(output) => StepEnding {
                    output,
                    error: None,
                },
                Err(Stop::Failed(error, output)) => StepEnding {
                    output,
                    error: Some(error),
                },
                Err(stop) => return Err(stop),
            };

            let reserved = self.reserve(&ending.output.json);
            if ended.is_none() {
                if let Err(full) = reserved {
                    ending.drop_output(node, full);
                }
                self.record_ending(node, &path, &mut ending);
            }
            self.apply_ending(node, ending, results, place)
        })
    }

    /// Does what a step of its kind does.
    ///
    /// Steps nest deeply. This is no `async fn`, so that no level's frame holds every kind's future.
    fn perform<'a>(
        &'a self,
        node: &'a Node,
        path: &'a str,
        results: &'a mut Results,
        place: &'a Place<'a>,
    ) -> BoxFuture<'a, Outcome> {
        match &node.action {
            Action::Agent(step) => {
                Box::pin(self.agent(node, path, place, step, &results.variables))
            }
            Action::Tool(step) => Box::pin(self.tool(node, path, place, step, &results.variables)),
            Action::Wait(step) => Box::pin(self.wait(node, path, place, step, &results.variables)),
            Action::Emit { value } => {
                Box::pin(async { Ok(self.fill(value, &results.variables).await?.into()) })
            }
            Action::Condition {
                test,
                then,
                otherwise,
            } => Box::pin(async move {
                let decision = self
                    .begin_with(path, test, &results.variables, require_boolean)
                    .await?;
                let is_true = decision.json == true;
                let taken = if is_true { then } else { otherwise };
                self.sequence(taken, results, place).await?;
                Ok(Value::Bool(is_true).into())
            }),
            Action::Call { program, inputs } => Box::pin(async move {
                let complete = |inputs| program.definition.complete_inputs(inputs);
                let inputs = self
                    .begin_with(path, inputs, &results.variables, complete)
                    .await?;
                let inside = Place {
                    program,
                    prefix: format!("{path}/"),
                    ..place.clone()
                };
                self.workflow(inputs, inside).await
            }),
            Action::Parallel { branches } => {
                Box::pin(self.parallel(path, place, branches, results))
            }
            Action::Foreach(step) => Box::pin(self.foreach(path, place, step, &results.variables)),
        }
    }

    /// Names the step in its error, and records its ending.
    fn record_ending(&self, node: &Node, path: &str, ending: &mut StepEnding) {
        ending.error = ending
            .error
            .take()
            .map(|error| self.error_of_step(path, error));
        // The output of any other step is made again from those of the steps inside it.
        let output = if node.action.is_external() || matches!(node.action, Action::Emit { .. }) {
            let key = ValueKey::Output(path.into());
            self.engine.store(self.run, key, &ending.output)
        } else {
            Stored::default()
        };
        let state = match ending.error {
            Some(_) => StepState::Failed,
            None => StepState::Completed,
        };
        self.record_step(path, state, output, ending.error.clone());
    }

    /// Returns a redacted error that names the step, unless it names one inside that already.
    fn error_of_step(&self, path: &str, error: Error) -> Error {
        let named = if error.message().starts_with("step ") {
            error
        } else {
            Error::new(error.kind(), format!("step {path}: {error}"))
        };
        self.engine.redactor().redact_error(named)
    }

    /// Adds a step's result to `results`. Fails, and stops the other branches, if the step has.
    fn apply_ending(
        &self,
        node: &Node,
        ending: StepEnding,
        results: &mut Results,
        place: &Place<'_>,
    ) -> Result<(), Stop> {
        let StepEnding { output, error } = ending;
        if let Action::Emit { value } = &node.action
            && error.is_none()
        {
            results.outputs_lack_secrets |= !output.gaps.is_empty();
            match output.json.clone() {
                Value::Object(fields) if value.is_mapping() => results.outputs.extend(fields),
                other => {
                    results.outputs.insert(node.id.clone(), other);
                }
            }
        }
        let result = Data::step_result(output, error.as_ref());
        results.variables.set(node.variable.clone(), result);

        match error {
            Some(error) if !node.continues_on_error => {
                self.stop_groups(place);
                Err(Stop::failed(error))
            }
            _ => Ok(()),
        }
    }
}

impl StepEnding {
    /// Drops an output for which the run has no room.
    fn drop_output(&mut self, node: &Node, full: Error) {
        if node.action.is_external() {
            // What a tool or a person has done stands, and is compensated.
            self.output = Data::missing(full.message());
        } else {
            self.output = Data::default();
            self.error.get_or_insert(full);
        }
    }
}

/// Takes a workflow's outputs from its results. Fails if they do not fit their schema.
fn take_outputs(program: &Program, results: &mut Results) -> Result<Data> {
    let outputs = Value::from(std::mem::take(&mut results.outputs));
    let what = format!("the output of {}", program.definition.name());
    let checked = check_against(&what, program.definition.outputs.as_ref(), &outputs);
    if !results.outputs_lack_secrets {
        return checked.map(|()| outputs.into());
    }
    match checked {
        Ok(()) => Ok(Data::from(outputs).without_markers(NOT_STORED)),
        // What does not fit may be only a marker.
        Err(_) => Err(invalid(
            format!("{what} cannot be checked: {NOT_STORED}"),
            "start a new run",
        )),
    }
}

/// Returns whether the step that a compensation step names, or an iteration of it, has completed.
/// One that names no step is always taken.
fn has_something_to_undo(compensation: &Node, results: &Results) -> bool {
    let Some(variable) = &compensation.compensates else {
        return true;
    };
    let Some(result) = results.variables.get(variable) else {
        return false;
    };
    let iterations = result.json["output"].as_array();
    result.json["error"].is_null() || iterations.is_some_and(|outputs| !outputs.is_empty())
}

fn require_boolean(value: Value) -> Result<Value> {
    if value.is_boolean() {
        return Ok(value);
    }
    Err(invalid(
        "its expression is neither true nor false",
        "compare something",
    ))
}
