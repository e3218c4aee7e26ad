//! Durable workflows.
//!
//! A run is a walk over its definition, in which a step is not taken again if the run's log has its
//! ending. So one code path starts a run, resumes it, and recovers it.
//!
//! Each module imports only from those listed before it.

mod values;

mod guards;

mod expressions;

mod templates;

mod engine;

mod definitions;

mod steps;

mod runs;

mod triggers;

mod drain;

pub use definitions::{Fault, Workflow, WorkflowStep};
pub use engine::{Brief, Engine, NoticeSecret, Shared};
pub use triggers::{
    Delivered, Delivery, Missed, Rule, Schedule, Subscription, SubscriptionProgress, Switch,
    TriggerInfo, Webhook, WebhookFormat,
};
pub use values::parse_json;
