//! Repeatable automation that can wait for a person and survive any restart. `docs/workflows.md` is
//! the guide.

mod triggers;
mod webhooks;
mod workflows;

pub use crate::adapters::workflow_source::{WorkflowFile, WorkflowSource};
pub use colossus_core::contracts::{
    StepKind, StepNode, TriggerId, Wait, WaitKind, WorkflowId, WorkflowInfo, WorkflowRunInfo,
    WorkflowStatus,
};
pub use colossus_core::workflow::{
    Missed, Schedule, Subscription, TriggerInfo, Webhook, WebhookFormat, Workflow, WorkflowStep,
    parse_json,
};
pub use workflows::Workflows;
