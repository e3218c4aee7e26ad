//! Takes several lists of steps at once: the branches of a parallel, or a foreach's iterations.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::Value;

use super::place::{BranchGroup, Place, Results};
use super::stop::{Outcome, Stop};
use super::walk::Walk;
use crate::contracts::{Event, Result, StepState};
use crate::workflow::definitions::{ForeachStep, Node};
use crate::workflow::expressions::{Variable, Variables};
use crate::workflow::values::{Data, invalid};

/// One list of steps that is about to be taken.
struct Branch<'a> {
    steps: &'a [Node],
    results: Results,
    /// What comes before a step's id in its path.
    prefix: String,
}

/// How the branches of one group have ended so far.
#[derive(Default)]
struct Endings {
    /// The outputs of those that completed, by their index.
    outputs: BTreeMap<usize, Data>,
    waiting: usize,
    worst_stop: Option<Stop>,
}

impl Walk {
    /// Takes all the branches of a parallel step, and adds their results in the written order.
    pub(super) async fn parallel(
        &self,
        path: &str,
        place: &Place<'_>,
        branches: &[Vec<Node>],
        results: &mut Results,
    ) -> Outcome {
        self.begin(path, StepState::Started, Value::Null);
        let shared = results.variables.clone();
        let branches = branches.iter().map(|steps| Branch {
            steps,
            results: Results::with_variables(shared.clone()),
            prefix: place.prefix.clone(),
        });
        let mut ended = BTreeMap::new();
        let keep_results = |index, results| {
            ended.insert(index, results);
        };
        let outcome = self
            .take_branches(path, place, branches, usize::MAX, keep_results)
            .await;
        for branch_results in ended.into_values() {
            results.merge(branch_results);
        }
        match outcome {
            // Its branches are compensated one by one, not as a whole.
            Err(Stop::Failed(error, _)) => Err(Stop::failed(error)),
            outcome => outcome,
        }
    }

    /// Takes a foreach's steps once for each item.
    pub(super) async fn foreach(
        &self,
        path: &str,
        place: &Place<'_>,
        step: &ForeachStep,
        variables: &Variables,
    ) -> Outcome {
        let check = |items| self.check_items(step, items);
        let items = self.begin_with(path, &step.items, variables, check).await?;
        let Some(count) = items.json.as_array().map(Vec::len) else {
            let cause = "its items held a secret, which is never stored";
            return Err(invalid(cause, "start a new run").into());
        };

        let iterations = (0..count).map(|index| {
            let item = Variable::new(items.part(&index.to_string()));
            let mut variables = variables.clone();
            if let Some(alias) = &step.alias {
                variables.share(alias.clone(), item.clone());
            }
            variables.share("item".into(), item);
            variables.set("index", Value::from(index));
            Branch {
                steps: &step.steps,
                results: Results::with_variables(variables),
                prefix: format!("{path}[{index}]."),
            }
        });
        let at_once = place.program.definition.max_concurrency.unwrap_or(1);
        self.take_branches(path, place, iterations, at_once, |_, _| {})
            .await
    }

    /// Stops the groups that a failure at this place reaches, and records that for later walks.
    pub(super) fn stop_groups(&self, place: &Place<'_>) {
        for group in &place.groups[place.shielded_groups..] {
            if group.stop() {
                self.context.record(&Event::Step {
                    path: group.stop_path.clone(),
                    state: StepState::Skipped,
                    value: Value::Null,
                    notes: Default::default(),
                    error: None,
                });
            }
        }
    }

    /// Returns a foreach's items, if they are a list within its limit and the run's budget.
    fn check_items(&self, step: &ForeachStep, items: Value) -> Result<Value> {
        let Some(count) = items.as_array().map(Vec::len) else {
            return Err(invalid("its items are not a list", "correct `items`"));
        };
        if count > step.max_items {
            return Err(invalid(
                format!("it has {count} items, and max_items is {}", step.max_items),
                "give it fewer, or raise that",
            ));
        }
        self.check_step_budget(self.visited_steps() + count * step.steps.len())?;
        Ok(items)
    }

    /// Takes branches, `at_once` at a time, and returns their outputs in order.
    ///
    /// A branch that waits still counts as in progress. After a failure, the steps in progress
    /// finish and no other starts. `on_ended` gets each branch's index and results.
    async fn take_branches<'a>(
        &'a self,
        path: &str,
        place: &Place<'a>,
        branches: impl Iterator<Item = Branch<'a>>,
        at_once: usize,
        mut on_ended: impl FnMut(usize, Results),
    ) -> Outcome {
        let stop_path = format!("{path}!");
        let was_stopping = self.log.steps.contains_key(&stop_path);
        let group = Arc::new(BranchGroup::new(stop_path, was_stopping));
        let mut branches = branches.enumerate();
        let mut running = FuturesUnordered::new();
        let mut endings = Endings::default();
        loop {
            // A group that is stopping still walks each branch, to drop the steps that wait in it.
            while (running.len() + endings.waiting < at_once
                || (group.is_stopping() && running.is_empty()))
                && let Some((index, branch)) = branches.next()
            {
                let Branch {
                    steps,
                    mut results,
                    prefix,
                } = branch;
                let mut place = Place {
                    prefix,
                    ..place.clone()
                };
                place.groups.push(group.clone());
                running.push(async move {
                    let outcome = self.sequence(steps, &mut results, &place).await;
                    EndedBranch {
                        index,
                        outcome,
                        results,
                    }
                });
            }
            let Some(ended) = running.next().await else {
                return endings.into_outcome(was_stopping);
            };
            on_ended(ended.index, ended.results);
            if matches!(&ended.outcome, Err(stop) if stop.outranks(&Stop::Waiting)) {
                group.stop();
            }
            endings.add(ended.index, ended.outcome);
        }
    }
}

struct EndedBranch {
    index: usize,
    outcome: Outcome,
    results: Results,
}

impl Endings {
    fn add(&mut self, index: usize, outcome: Outcome) {
        match outcome {
            Ok(output) => {
                self.outputs.insert(index, output);
            }
            Err(stop) => {
                if matches!(stop, Stop::Waiting) {
                    self.waiting += 1;
                }
                if self
                    .worst_stop
                    .as_ref()
                    .is_none_or(|worst| stop.outranks(worst))
                {
                    self.worst_stop = Some(stop);
                }
            }
        }
    }

    /// Returns the group's outcome. `was_stopping` says whether it had failed before this walk.
    fn into_outcome(self, was_stopping: bool) -> Outcome {
        let outputs = Data::list(self.outputs.into_values());
        match self.worst_stop {
            None => Ok(outputs),
            Some(Stop::Failed(error, _)) if self.waiting == 0 => Err(Stop::Failed(error, outputs)),
            // This walk has dropped what could be dropped, so what still waits is compensation.
            Some(Stop::Failed(..)) if was_stopping => Err(Stop::Waiting),
            Some(Stop::Failed(..)) => Err(Stop::NeedsAnotherWalk),
            Some(stop) => Err(stop),
        }
    }
}
