//! The values of unfinished runs that hold secrets. The journal has only their redacted forms.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use serde_json::Value;

use crate::contracts::WorkflowRunId;
use crate::domain::lock;
use crate::gateway::schema::size;

/// Past this, the oldest run's values are dropped, as if that run had moved to another process.
const MAX_BYTES: u64 = 64 << 20;

/// Keeps values in memory, so that a run which goes on in the same process has its real data.
#[derive(Default)]
pub(super) struct Originals(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    runs: BTreeMap<WorkflowRunId, HashMap<ValueKey, Value>>,
    bytes: u64,
}

/// Names one of a run's stored values.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum ValueKey {
    Inputs,
    /// What the step with this path began with.
    Start(String),
    /// The output of the step with this path.
    Output(String),
}

impl Originals {
    pub fn keep(&self, run: WorkflowRunId, key: ValueKey, value: Value) {
        let mut contents = lock(&self.0);
        contents.bytes += size(&value);
        let replaced = contents.runs.entry(run).or_default().insert(key, value);
        contents.bytes -= replaced.as_ref().map_or(0, size);
        while contents.bytes > MAX_BYTES
            && let Some(&oldest) = contents.runs.keys().next()
        {
            contents.forget(oldest);
        }
    }

    pub fn get(&self, run: WorkflowRunId, key: &ValueKey) -> Option<Value> {
        lock(&self.0).runs.get(&run)?.get(key).cloned()
    }

    pub fn forget(&self, run: WorkflowRunId) {
        lock(&self.0).forget(run);
    }
}

impl Contents {
    fn forget(&mut self, run: WorkflowRunId) {
        let values = self.runs.remove(&run).unwrap_or_default();
        self.bytes -= values.values().map(size).sum::<u64>();
    }
}
