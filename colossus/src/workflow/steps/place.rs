//! Where in a run a step is taken, and what the steps before it have given.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Map, Value};

use crate::workflow::definitions::Program;
use crate::workflow::expressions::Variables;

/// The place of a list of steps within a run.
#[derive(Clone)]
pub(super) struct Place<'a> {
    /// The workflow that the steps belong to.
    pub program: &'a Program,
    /// What comes before a step's id in its path, such as `each[3].`.
    pub prefix: String,
    /// Each parallel or foreach that the steps are inside, outermost first.
    pub groups: Vec<Arc<BranchGroup>>,
    /// How many of those a failure here does not stop, because a step between continues on error.
    pub shielded_groups: usize,
    pub is_compensation: bool,
}

/// The branches of a parallel, or the iterations of a foreach. They stop together.
pub(super) struct BranchGroup {
    /// The path under which the log records that the group is stopping.
    pub stop_path: String,
    is_stopping: AtomicBool,
}

/// The results of the steps that have been taken.
#[derive(Clone, Default)]
pub(super) struct Results {
    pub variables: Variables,
    /// The workflow's outputs so far.
    pub outputs: Map<String, Value>,
    /// Some outputs were read back from the journal, with markers for their secrets.
    pub outputs_lack_secrets: bool,
}

impl<'a> Place<'a> {
    /// Returns the place of a run's own top-level steps.
    pub fn root(program: &'a Program) -> Self {
        Self {
            program,
            prefix: String::new(),
            groups: Vec::new(),
            shielded_groups: 0,
            is_compensation: false,
        }
    }

    /// Returns this place for a step whose failure stops none of the groups around it.
    pub fn shielded(&self) -> Self {
        Self {
            shielded_groups: self.groups.len(),
            ..self.clone()
        }
    }

    /// Returns this place for compensation, which goes on although the groups around it stop.
    pub fn for_compensation(&self) -> Self {
        Self {
            prefix: self.prefix.clone(),
            is_compensation: true,
            ..Self::root(self.program)
        }
    }

    /// Returns whether other branches may be in progress.
    pub fn has_siblings(&self) -> bool {
        !self.groups.is_empty()
    }

    /// Returns whether a group around it is stopping, so that no more steps may start.
    pub fn is_stopping(&self) -> bool {
        self.groups.iter().any(|group| group.is_stopping())
    }
}

impl BranchGroup {
    pub fn new(stop_path: String, is_stopping: bool) -> Self {
        Self {
            stop_path,
            is_stopping: is_stopping.into(),
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Relaxed)
    }

    /// Has the group start no more steps. Returns whether it was not stopping already.
    pub fn stop(&self) -> bool {
        !self.is_stopping.swap(true, Relaxed)
    }
}

impl Results {
    /// Returns results with these variables, and no outputs yet.
    pub fn with_variables(variables: Variables) -> Self {
        Self {
            variables,
            ..Self::default()
        }
    }

    /// Adds the results of a branch.
    pub fn merge(&mut self, branch: Self) {
        self.variables.extend(branch.variables);
        self.outputs.extend(branch.outputs);
        self.outputs_lack_secrets |= branch.outputs_lack_secrets;
    }
}
