//! The ids of records.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Error, ErrorKind};

/// Defines id types. Each is given with the noun that its error message uses.
macro_rules! ids {
    ($($(#[$doc:meta])* $type:ident = $noun:literal,)+) => {$(
        $(#[$doc])*
        ///
        /// A version 7 UUID, so a later id sorts after an earlier one.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $type(Uuid);

        impl $type {
            #[cfg_attr(not(feature = "workflow"), allow(dead_code))]
            pub(crate) fn generate() -> Self {
                Self(Uuid::now_v7())
            }
        }

        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": "string", "format": "uuid"})
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $type {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                text.trim().parse().map(Self).map_err(|_| {
                    let cause = format!("{text:?} is not {} id", $noun);
                    Error::new(ErrorKind::InvalidInput, cause)
                        .with_remedy("use a whole id, as a listing shows it")
                })
            }
        }
    )+};
}

ids! {
    /// Names a conversation.
    SessionId = "a session",
    /// Names one prompt and all that the agent did about it.
    RunId = "a run",
    /// Names one request for approval.
    ApprovalId = "an approval",
    /// Names one effect: a model call, or anything that a tool does.
    EffectId = "an effect",
    /// Names one compaction of a session.
    SnapshotId = "a snapshot",
    /// Names a task of a session.
    TaskId = "a task",
    /// Names a decision of a session.
    DecisionId = "a decision",
    /// Names a plan.
    PlanId = "a plan",
    /// Names a goal.
    GoalId = "a goal",
    /// Names the job of one child agent.
    JobId = "a job",
    /// Names a memory.
    MemoryId = "a memory",
    /// Names a document in a caller's knowledge.
    DocumentId = "a document",
    /// Names one piece of research.
    ResearchId = "a research",
    /// Names a source that research stored.
    SourceId = "a source",
    /// Names one registered version of a workflow.
    WorkflowId = "a workflow",
    /// Names one run of a workflow.
    WorkflowRunId = "a workflow run",
    /// Names a schedule, a webhook or a subscription.
    TriggerId = "a trigger",
}

/// These let an index sort sessions by time.
#[doc(hidden)]
impl SessionId {
    pub fn halves(self) -> (u64, u64) {
        self.0.as_u64_pair()
    }

    pub fn from_halves(high: u64, low: u64) -> Self {
        Self(uuid::Uuid::from_u64_pair(high, low))
    }
}
