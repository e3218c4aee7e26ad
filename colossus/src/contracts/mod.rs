//! The values that cross boundaries: between the host and the runtime, and between the runtime and its store.

mod attachment;
mod budget;
mod caller;
mod change;
mod context;
mod effect;
mod error;
mod event;
pub(crate) mod event_types;
mod evidence;
mod fields;
mod hash;
mod history;
mod id;
mod job;
mod message;
mod notes;
mod plan;
mod remit;
mod research;
mod run;
mod tool;
mod work;
mod workflow;

pub use attachment::Attachment;
pub use budget::{Budget, Prices, Spent, Usage};
pub use caller::{Caller, Grant, Scope};
pub use change::{Earlier, FileChange};
pub use context::{Compaction, ContextStatus, SnapshotInfo, SnapshotMethod};
pub use effect::{Answer, Approval, EffectRequest, Obligations, PolicyDecision};
pub use error::{Error, ErrorKind, Result};
pub use event::{
    Attempt, COST_KEY, Ending, Event, Fork, InstructionSource, Instructions, Intent, RunEnd, RunStart, TOKENS_KEY,
};
pub use evidence::{AnchorState, AnchorStatus, AuditRecord, ExportStatus, Verification};
pub(crate) use fields::clip_fields;
pub use hash::{canonical_json, sha256_hex};
pub use history::{
    NotUndone, PolicyDifference, Replay, ReplayDivergence, Simulation, TimelineEntry, Undone, UnknownEffect,
};
pub use id::{
    ApprovalId, DecisionId, EffectId, GoalId, JobId, MemoryId, PlanId, ResearchId, RunId, SessionId, SnapshotId,
    SourceId, TaskId, Timestamp,
};
pub use id::{TriggerId, WorkflowId, WorkflowRunId};
pub use job::{JobInfo, JobStatus, JobTerms};
pub use message::{Message, Opaque, ToolCall, ToolResult, ToolStatus};
pub use notes::{DecisionInfo, Lasting, MemoryInfo, MemoryScope, NoteStatus, TaskInfo, TaskStatus};
pub use plan::{GoalCheck, GoalInfo, GoalStatus, PlanInfo, PlanStatus};
pub use remit::{CAUSE_KEY, DELEGATE_TOOL, GOAL_TOOL, Remit};
pub use research::{ClaimInfo, ResearchDepth, ResearchInfo, ResearchStatus, SourceInfo, SourceKind};
pub use run::{RunEvent, RunInfo, RunStatus, SessionInfo};
pub use tool::{FoundTool, ToolSpec, provider_name};
pub use work::{FEED_KEY, Probe, QUEUE, Work, check_text};
pub use workflow::{
    DUE, StepKind, StepNode, StepState, Wait, WaitKind, WorkflowInfo, WorkflowRunInfo, WorkflowRunTerms,
    WorkflowStatus, due_at,
};

use crate::domain::{AccessProfile, ActionClass, ApprovalMode, Verdict};

macro_rules! serde_by_name {
    ($($type:ty),+) => {$(
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let name = String::deserialize(deserializer)?;
                name.parse().map_err(|_| serde::de::Error::unknown_variant(&name, Self::NAMES))
            }
        }
    )+};
}

#[cfg(feature = "workflow")]
pub(crate) use serde_by_name;

serde_by_name!(
    AccessProfile,
    ActionClass,
    AnchorState,
    Answer,
    ApprovalMode,
    Ending,
    ErrorKind,
    RunStatus,
    SnapshotMethod,
    ToolStatus,
    Verdict,
    Scope,
    JobStatus,
    MemoryScope,
    NoteStatus,
    TaskStatus,
    GoalStatus,
    PlanStatus,
    ResearchDepth,
    ResearchStatus,
    SourceKind,
    StepKind,
    StepState,
    WaitKind,
    WorkflowStatus
);
