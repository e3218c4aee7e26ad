//! Takes a run's steps in order. A step with others inside it is always walked again, to bring their results back.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use serde_json::{Map, Value};
use tokio::sync::Semaphore;

use super::expression::{Datum, Names};
use super::log::{Log, Noted};
use super::program::{Action, Node, Program};
use super::template::Template;
use super::{Engine, Workflow, check_against, invalid};
use crate::agent::Halt;
use crate::contracts::{Error, ErrorKind, Event, Result, RunEvent, RunId, StepState, Wait};
use crate::gateway::Frame;

const STEP_BUDGET: usize = 100_000;
const CONCURRENCY: usize = 8;
/// Steps that reach no barrier are committed in batches of this many.
const FLUSH_EVERY: usize = 20_000;

pub(super) struct Walk {
    pub engine: Engine,
    pub frame: Arc<Frame>,
    /// As it was when the walk began. No step is visited twice.
    pub log: Log,
    /// Stops it between steps, and stops its agents. A tool that is changing something is left to finish.
    pub halt: Halt,
    pub slots: Semaphore,
    pub waits: Mutex<Vec<Wait>>,
    /// The agents' runs that it has left unfinished.
    pub parked_runs: Mutex<Vec<RunId>>,
    budget: usize,
    visited: AtomicUsize,
}

/// Why steps did not complete. Of several, the last of these counts.
pub(super) enum Stop {
    /// Another branch has failed.
    Skipped,
    Parked,
    /// With what output there is.
    Failed(Error, Value),
    /// A branch has failed while others were parked. Another walk winds those up.
    Unfinished,
    Doubtful(Error),
    /// Nothing is recorded, and the run can go on later.
    Halted(Error),
}

pub(super) type Outcome = Result<Value, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Storage
            | ErrorKind::Busy
            | ErrorKind::Damaged
            | ErrorKind::Interrupted
            | ErrorKind::Cancelled => Self::Halted(error),
            ErrorKind::OutcomeUnknown => Self::Doubtful(error),
            _ => Self::Failed(error, Value::Null),
        }
    }
}

impl Stop {
    fn rank(&self) -> u8 {
        match self {
            Self::Skipped => 0,
            Self::Parked => 1,
            Self::Failed(..) => 2,
            Self::Unfinished => 3,
            Self::Doubtful(_) => 4,
            Self::Halted(_) => 5,
        }
    }
}

#[derive(Clone, Default)]
struct Scope {
    names: Names,
    emitted: Map<String, Value>,
}

#[derive(Clone)]
pub(super) struct Place<'a> {
    pub program: &'a Program,
    prefix: String,
    /// Each parallel or foreach that it is inside: its mark in the log, and whether it is stopping, and so starts no more steps.
    stopping: Vec<Arc<(String, AtomicBool)>>,
    /// How many of those a failure here does not reach, because a step between goes on after one.
    shielded: usize,
    is_compensation: bool,
}

impl Place<'_> {
    pub fn has_siblings(&self) -> bool {
        !self.stopping.is_empty()
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.iter().any(|fan| fan.1.load(Relaxed))
    }
}

impl Walk {
    pub fn new(engine: Engine, frame: Arc<Frame>, log: Log, halt: Halt, definition: &Workflow) -> Self {
        let (slots, budget) = (
            Semaphore::new(definition.max_concurrency.unwrap_or(CONCURRENCY)),
            definition.step_budget.unwrap_or(STEP_BUDGET),
        );
        Self {
            engine,
            frame,
            log,
            halt,
            slots,
            waits: Mutex::default(),
            parked_runs: Mutex::default(),
            budget,
            visited: AtomicUsize::new(0),
        }
    }

    pub async fn run(&self, program: &Program, inputs: Value) -> Outcome {
        self.workflow(
            inputs,
            Place { program, prefix: String::new(), stopping: Vec::new(), shielded: 0, is_compensation: false },
        )
        .await
    }

    async fn workflow(&self, inputs: Value, place: Place<'_>) -> Outcome {
        let (mut scope, program) = (Scope::default(), place.program);
        scope.names.0.insert("inputs".into(), Datum::new(inputs));
        let outcome = self.sequence(&program.steps, &mut scope, &place).await.and_then(|_| {
            let outputs = std::mem::take(&mut scope.emitted).into();
            check_against(
                &format!("the output of {}", program.definition.name()),
                program.definition.outputs.as_ref(),
                &outputs,
            )?;
            Ok(outputs)
        });
        let (mut error, is_own) = match outcome {
            Err(Stop::Failed(error, _)) => (error, true),
            Err(Stop::Skipped) => (Error::new(ErrorKind::Cancelled, "another branch has failed"), false),
            outcome => return outcome,
        };

        scope.names.0.insert("error".into(), Datum::new(error.message().into()));
        let place = Place { stopping: Vec::new(), shielded: 0, is_compensation: true, ..place };
        for node in program.compensation.iter().rev() {
            let did_something = |result: &Value| {
                result["error"].is_null() || result["output"].as_array().is_some_and(|items| !items.is_empty())
            };
            if node
                .compensates
                .as_ref()
                .is_none_or(|step| scope.names.0.get(&**step).is_some_and(|result| did_something(result.json())))
            {
                match self.step(node, &mut scope, &place).await {
                    Err(Stop::Failed(more, _)) => {
                        error = Error::new(
                            error.kind(),
                            format!("{}; then in compensation, {}", error.message(), more.message()),
                        )
                    }
                    other => drop(other?),
                }
            }
        }
        Err(if is_own { Stop::Failed(error, Value::Null) } else { Stop::Skipped })
    }

    /// Returns the last step's output.
    async fn sequence(&self, nodes: &[Node], scope: &mut Scope, place: &Place<'_>) -> Outcome {
        for node in nodes {
            self.step(node, scope, place).await?;
        }
        Ok(nodes
            .last()
            .and_then(|last| scope.names.0.get(&last.name))
            .map_or(Value::Null, |result| result.json()["output"].clone()))
    }

    fn step<'a>(
        &'a self,
        node: &'a Node,
        scope: &'a mut Scope,
        place: &'a Place<'a>,
    ) -> BoxFuture<'a, Result<(), Stop>> {
        Box::pin(async move {
            let path = format!("{}{}", place.prefix, node.id);
            let noted = self.log.steps.get(&path);
            if noted.is_none() && place.is_stopping() {
                return Err(Stop::Skipped);
            }
            let count = self.pace().await?;
            let is_leaf = matches!(node.action, Action::Agent { .. } | Action::Tool { .. } | Action::Wait { .. });
            let ended = noted.filter(|noted| noted.has_ended());
            let outcome = match ended {
                Some(Noted { output, error, began, .. }) if is_leaf || began.is_none() => {
                    error.clone().map_or(Ok(output.clone()), |error| Err(Stop::Failed(error, output.clone())))
                }
                None if noted.is_none() && count > self.budget && !place.is_compensation => {
                    Err(self.over_budget().into())
                }
                _ if node.is_optional => {
                    self.perform(node, &path, scope, &Place { shielded: place.stopping.len(), ..place.clone() }).await
                }
                _ => self.perform(node, &path, scope, place).await,
            };
            let (output, mut error) = match outcome {
                Ok(output) => (output, None),
                Err(Stop::Failed(error, output)) => (output, Some(error)),
                Err(stop) => return Err(stop),
            };
            if ended.is_none() {
                let own = |error: Error| Error::new(error.kind(), format!("step {path}: {error}"));
                error = error.map(|error| if error.message().starts_with("step ") { error } else { own(error) });
                let kept =
                    if is_leaf || matches!(node.action, Action::Emit { .. }) { output.clone() } else { Value::Null };
                self.note(
                    &path,
                    if error.is_some() { StepState::Failed } else { StepState::Completed },
                    kept,
                    error.clone(),
                );
            }
            for fan in place.stopping[place.shielded..]
                .iter()
                .filter(|fan| error.is_some() && !node.is_optional && !fan.1.swap(true, Relaxed))
            {
                self.frame.record(&Event::Step {
                    path: fan.0.clone(),
                    state: StepState::Skipped,
                    value: Value::Null,
                    error: None,
                });
            }
            match (&node.action, &output) {
                _ if error.is_some() => {}
                (Action::Emit { value: Template::Object(_) }, Value::Object(fields)) => {
                    scope.emitted.extend(fields.clone())
                }
                (Action::Emit { .. }, _) => drop(scope.emitted.insert(node.id.clone(), output.clone())),
                _ => {}
            }
            let result = [("output".into(), output), ("error".into(), error.as_ref().map(Error::message).into())];
            scope.names.0.insert(node.name.clone(), Datum::new(Map::from_iter(result).into()));
            error.filter(|_| !node.is_optional).map_or(Ok(()), |error| Err(Stop::Failed(error, Value::Null)))
        })
    }

    /// Lets other tasks in now and then. Returns how many steps have been visited.
    async fn pace(&self) -> Result<usize> {
        let count = self.visited.fetch_add(1, Relaxed) + 1;
        if count.is_multiple_of(64) {
            tokio::task::yield_now().await;
        }
        if count.is_multiple_of(FLUSH_EVERY) {
            self.frame.barrier().await?;
        }
        self.halt.check().map(|()| count)
    }

    fn over_budget(&self) -> Error {
        invalid(format!("the run would pass its stepBudget of {}", self.budget), "raise it in a new version")
    }

    async fn perform(&self, node: &Node, path: &str, scope: &mut Scope, place: &Place<'_>) -> Outcome {
        let names = &scope.names;
        match &node.action {
            Action::Agent { prompt, role, schema } => {
                Box::pin(self.agent(node, path, place, prompt.fill_text(names)?, role, schema)).await
            }
            Action::Tool { tool, arguments } => {
                Box::pin(self.tool(node, path, place, tool, arguments.fill(names)?)).await
            }
            Action::Wait { kind, prompt, schema } => {
                self.wait(node, path, place, *kind, prompt.fill_text(names)?, schema)
            }
            Action::Emit { value } => Ok(self.clean(value.fill(names)?)),
            Action::Condition { test, then, otherwise } => {
                let decide = || {
                    test.fill(names).and_then(|value| {
                        if value.is_boolean() {
                            Ok(value)
                        } else {
                            Err(invalid("its expression is neither true nor false", "compare something"))
                        }
                    })
                };
                let holds = self.begin(path, StepState::Started, decide)? == true;
                self.sequence(if holds { then } else { otherwise }, scope, place).await.map(|_| holds.into())
            }
            Action::Call { program, inputs } => {
                let inputs = self.begin(path, StepState::Started, || program.definition.admit(inputs.fill(names)?))?;
                self.workflow(inputs, Place { program, prefix: format!("{path}/"), ..place.clone() }).await
            }
            Action::Parallel { branches } => {
                self.begin(path, StepState::Started, || Ok(Value::Null))?;
                let (shared, mut ended) = (Scope { names: names.clone(), emitted: Map::new() }, Vec::new());
                let lanes = branches.iter().map(|steps| (&steps[..], shared.clone(), place.prefix.clone()));
                let outcome =
                    self.fan_out(path, place, lanes, usize::MAX, |lane, scope| ended.push((lane, scope))).await;
                ended.sort_by_key(|(lane, _)| *lane);
                for (_, Scope { names, emitted }) in ended {
                    scope.names.0.extend(names.0);
                    scope.emitted.extend(emitted);
                }
                // Its branches are compensated one by one, not as a whole.
                outcome.map_err(
                    |stop| if let Stop::Failed(error, _) = stop { Stop::Failed(error, Value::Null) } else { stop },
                )
            }
            Action::Foreach { items, most, alias, steps } => {
                let listed =
                    self.begin(path, StepState::Started, || self.items(items.fill(names)?, *most, steps.len()))?;
                let items = if let Value::Array(items) = listed { items } else { Vec::new() };
                let lanes = items.into_iter().map(Datum::new).enumerate().map(|(index, item)| {
                    let mut names = names.clone();
                    names.0.extend(alias.clone().map(|alias| (alias, item.clone())));
                    names.0.extend([("item".into(), item), ("index".into(), Datum::new(index.into()))]);
                    (&steps[..], Scope { names, emitted: Map::new() }, format!("{path}[{index}]."))
                });
                self.fan_out(path, place, lanes, place.program.definition.max_concurrency.unwrap_or(1), |_, _| {}).await
            }
        }
    }

    fn items(&self, value: Value, most: usize, steps: usize) -> Result<Value> {
        match value.as_array().map(Vec::len) {
            None => Err(invalid("its items are not a list", "correct `items`")),
            Some(count) if count > most => {
                Err(invalid(format!("it has {count} items, and max_items is {most}"), "give it fewer, or raise that"))
            }
            Some(count) if self.visited.load(Relaxed) + count * steps > self.budget => Err(self.over_budget()),
            _ => Ok(value),
        }
    }

    /// Takes lists of steps, `width` at a time, and returns their outputs in order. One that parks keeps its place.
    /// After a failure, the steps in progress finish and no other starts.
    async fn fan_out<'a>(
        &'a self,
        path: &str,
        place: &Place<'a>,
        lanes: impl Iterator<Item = (&'a [Node], Scope, String)>,
        width: usize,
        mut ended: impl FnMut(usize, Scope),
    ) -> Outcome {
        let mark = format!("{path}!");
        let was_stopping = self.log.steps.contains_key(&mark);
        let fan = Arc::new((mark, AtomicBool::new(was_stopping)));
        let stopping = &fan.1;
        let (mut lanes, mut running, mut parked) = (lanes.enumerate(), FuturesUnordered::new(), 0);
        let (mut outputs, mut worst) = (BTreeMap::new(), None::<Stop>);
        loop {
            while (running.len() + parked < width || (stopping.load(Relaxed) && running.is_empty()))
                && let Some((lane, (steps, mut scope, prefix))) = lanes.next()
            {
                let mut place = Place { prefix, ..place.clone() };
                place.stopping.push(fan.clone());
                running.push(async move { (lane, self.sequence(steps, &mut scope, &place).await, scope) });
            }
            let Some((lane, outcome, scope)) = running.next().await else { break };
            ended(lane, scope);
            match outcome {
                Ok(output) => drop(outputs.insert(lane, output)),
                Err(stop) => {
                    parked += usize::from(matches!(stop, Stop::Parked));
                    stopping.fetch_or(stop.rank() > Stop::Parked.rank(), Relaxed);
                    worst = Some(worst.filter(|worst| worst.rank() >= stop.rank()).unwrap_or(stop));
                }
            }
        }

        match worst {
            None => Ok(outputs.into_values().collect()),
            Some(Stop::Failed(..)) if parked > 0 => Err(if was_stopping { Stop::Parked } else { Stop::Unfinished }),
            Some(Stop::Failed(error, _)) => Err(Stop::Failed(error, outputs.into_values().collect())),
            Some(stop) => Err(stop),
        }
    }

    /// Records that a step begins, with what it must keep to, unless it has begun before. Returns that.
    pub fn begin(&self, path: &str, state: StepState, decide: impl FnOnce() -> Result<Value>) -> Result<Value> {
        if let Some(began) = self.log.steps.get(path).and_then(|noted| noted.began.clone()) {
            return Ok(began);
        }
        let value = self.clean(decide()?);
        self.note(path, state, value.clone(), None);
        Ok(value)
    }

    fn note(&self, path: &str, state: StepState, value: Value, error: Option<Error>) {
        self.frame.record(&Event::Step {
            path: path.into(),
            state,
            value,
            error: error.map(|error| self.frame.gateway.redactor.redact_error(error)),
        });
        self.frame.emit(|| RunEvent::Step { path: path.into(), state });
    }

    fn clean(&self, mut value: Value) -> Value {
        self.frame.gateway.redactor.redact_json(&mut value);
        value
    }
}
