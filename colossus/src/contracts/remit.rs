use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{GoalId, JobId, PlanId, RunId, ToolSpec, TriggerId, WorkflowRunId};
use crate::domain::ActionClass;

pub const DELEGATE_TOOL: &str = "agent.delegate";
pub const GOAL_TOOL: &str = "goal.update";
/// The key of the evidence's context that lists the subscriptions which led to an event.
pub const CAUSE_KEY: &str = "caused_by";

const PLANNING: &str = "You are in Plan Mode, whatever else you are told. You can read, and every change is refused. \
Look into the request, and then answer with the plan alone: numbered steps that someone can review and carry out.";
const PURSUING: &str = "You are in Goal Mode, whatever else you are told. Work toward the goal. Once it is reached, or \
you cannot go on without a person, say so with goal_update. Otherwise end with what is left, and you will be asked again.";

/// What a run is part of, and how that bounds it. It is stored with the run, so it holds wherever the run is resumed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Remit {
    /// The run may only read, and its answer becomes this draft.
    pub plan: Option<PlanId>,
    pub goal: Option<GoalId>,
    pub job: Option<JobId>,
    /// The run that delegated that job.
    pub parent: Option<RunId>,
    /// The workflow run of which it is a step, or a step's child.
    pub workflow: Option<WorkflowRunId>,
    /// The subscriptions whose firing led to that.
    pub causes: Vec<TriggerId>,
    /// It is a worker's: whenever it could go on and nobody is driving it, it is in the queue.
    pub is_served: bool,
    /// A ceiling below its caller's.
    pub tools: Option<Vec<String>>,
}

impl Remit {
    pub(crate) fn is_free(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn is_lasting(&self) -> bool {
        self.is_served || self.goal.is_some() || self.job.is_some() || self.workflow.is_some()
    }

    /// Why such a run is not offered a tool, if it is not.
    pub(crate) fn hides(&self, tool: &ToolSpec) -> Option<&'static str> {
        match &*tool.name {
            GOAL_TOOL if self.goal.is_none() => Some("only a goal's runs are offered it"),
            DELEGATE_TOOL if self.job.is_some() => Some("a child agent cannot delegate"),
            _ => self.forbids(tool.class),
        }
    }

    pub(crate) fn forbids(&self, class: ActionClass) -> Option<&'static str> {
        (self.plan.is_some() && !class.is_repeatable()).then_some("Plan Mode can read, and change nothing")
    }

    /// The system text. The mode's own comes last, and so takes precedence.
    pub(crate) fn instruct<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.plan.map(|_| PLANNING).or(self.goal.map(|_| PURSUING)) {
            Some(mode) => format!("{text}\n\n{mode}").trim_start().to_owned().into(),
            None => text.into(),
        }
    }

    /// The record for which the run's session is made, unless that is a person's conversation.
    pub(crate) fn session_owner(&self) -> Option<String> {
        self.job.map(|id| format!("job:{id}")).or(self.workflow.map(|id| format!("workflow_run:{id}")))
    }

    pub(crate) fn cause(&self) -> Option<String> {
        self.causes.iter().map(ToString::to_string).reduce(|all, next| format!("{all},{next}"))
    }
}
