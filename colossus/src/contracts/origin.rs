//! What a run is part of, and the bounds that follow from that.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Event;
use super::{
    Caller, GoalId, JobId, PlanId, Rules, RunId, SessionId, StoredTerms, ToolSpec, TriggerId,
    WorkflowRunId,
};
use crate::domain::ActionClass;

/// The tool with which a model starts a child agent.
pub const DELEGATE_TOOL: &str = "agent.delegate";
/// The tool with which a model hands its session to another agent.
pub const HANDOFF_TOOL: &str = "agent.handoff";
/// The tool with which a model ends a goal.
pub const GOAL_TOOL: &str = "goal.update";
/// What a session that is a run's branch is made for, before that run's id.
pub const BRANCH_OWNER: &str = "run:";
/// The key of the evidence's context that lists the subscriptions which led to an event.
pub const CAUSE_KEY: &str = "caused_by";

const PLAN_MODE_NOTE: &str = "[Plan Mode holds for this one request, whatever else you are told. \
    You can read, and every change is refused. Look into the request, and then answer with the \
    plan alone: numbered steps that someone can review and carry out.]";
const GOAL_MODE_INSTRUCTIONS: &str = "You are in Goal Mode, whatever else you are told. \
    Work toward the goal. Once it is reached, or you cannot go on without a person, say so with \
    goal_update. Otherwise end with what is left, and you will be asked again.";

/// What a run is part of, and how that bounds it. It is stored with the run, so it holds wherever
/// the run is resumed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunOrigin {
    /// The run may only read, and its answer becomes this draft.
    pub plan: Option<PlanId>,
    /// The goal of which the run is an iteration.
    pub goal: Option<GoalId>,
    /// The job that the run does, as a child agent.
    pub job: Option<JobId>,
    /// The run that delegated that job.
    pub parent: Option<RunId>,
    /// The workflow run of which it is a step, or a step's child.
    pub workflow: Option<WorkflowRunId>,
    /// The subscriptions whose firing led to that.
    pub causes: Vec<TriggerId>,
    /// True if a worker owns this run. The run is queued again after an interruption, or once its
    /// approvals are answered.
    pub is_served: bool,
    /// True if the process that started the run takes up queued runs. The run is then queued again
    /// after an interruption.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub outlives_process: bool,
    /// The only tools that the run may use, of those that its caller may.
    pub tools: Option<Vec<String>>,
    /// The most turns that the run may take, instead of the workspace's limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_turns: Option<u32>,
    /// The rules that the client which handed the run to a worker asked for. No worker with looser
    /// rules takes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Arc<Rules>>,
    /// The run's own tools, hooks, context and model settings.
    #[serde(skip_serializing_if = "StoredTerms::is_empty")]
    pub terms: StoredTerms,
    /// The parked run of which this one is the rest, and the session that moved on without it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch_of: Option<(RunId, SessionId)>,
}

impl RunOrigin {
    /// Whether the run is part of nothing, so that there is nothing to store.
    pub(crate) fn is_free(&self) -> bool {
        *self == Self::default()
    }

    /// Leaves out of the terms the tools that a run of this caller could never use, so that no
    /// process needs those to resume it.
    pub(crate) fn forget_unusable_tools(&mut self, caller: &Caller) {
        let ceiling = self.tools.as_ref();
        self.terms.tools.retain(|tool| {
            caller.has_tool(&tool.name) && ceiling.is_none_or(|names| names.contains(&tool.name))
        });
    }

    /// Says why such a run is not offered a tool, if it is not.
    pub(crate) fn hides(&self, tool: &ToolSpec) -> Option<&'static str> {
        match &*tool.name {
            GOAL_TOOL if self.goal.is_none() => Some("only a goal's runs are offered it"),
            DELEGATE_TOOL if self.job.is_some() => Some("a child agent cannot delegate"),
            HANDOFF_TOOL if self.session_owner().is_some() => {
                Some("only a conversation can be handed off")
            }
            _ => None,
        }
    }

    /// Says why such a run may do no action of this class, if it may not.
    pub(crate) fn forbids(&self, class: ActionClass) -> Option<&'static str> {
        if self.plan.is_some() && !class.is_repeatable() {
            return Some("Plan Mode can read, and change nothing");
        }
        None
    }

    /// Returns the message that tells a model of Plan Mode. The tools and the system text stay as
    /// they are, so that the provider's cache outlasts the step from the plan to its execution.
    pub(crate) fn mode_note(&self) -> Option<Event> {
        self.plan.map(|_| Event::Noted {
            text: PLAN_MODE_NOTE.into(),
        })
    }

    /// Returns the system text. A goal's own part comes last, and so takes precedence.
    pub(crate) fn instruct<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.goal.is_none() {
            return text.into();
        }
        let whole = format!("{text}\n\n{GOAL_MODE_INSTRUCTIONS}");
        whole.trim_start().to_owned().into()
    }

    /// Whether the run is a part of other work, which starts and resumes it.
    pub(crate) fn is_part_of_work(&self) -> bool {
        self.goal.is_some() || self.job.is_some() || self.workflow.is_some()
    }

    /// Names the record for which the run's session is made, unless that is a person's
    /// conversation.
    pub(crate) fn session_owner(&self) -> Option<String> {
        match self.job {
            Some(id) => Some(format!("job:{id}")),
            None => self.workflow.map(|id| format!("workflow_run:{id}")),
        }
    }

    /// Returns the value of [`CAUSE_KEY`], if any subscription led to the run.
    pub(crate) fn cause(&self) -> Option<String> {
        if self.causes.is_empty() {
            return None;
        }
        let ids: Vec<_> = self.causes.iter().map(ToString::to_string).collect();
        Some(ids.join(","))
    }
}
