use serde::{Deserialize, Serialize};

use super::{
    Answer, Approval, ApprovalId, Attachment, Budget, Compaction, EffectId, Error, FileChange, Grant, JobId, MemoryId,
    Opaque, Remit, SessionId, StepState, ToolCall, ToolResult, Usage,
};
use crate::domain::{ActionClass, Verdict, named};

/// The keys of the evidence's context that say what a model call used.
pub const TOKENS_KEY: &str = "tokens";
pub const COST_KEY: &str = "cost_nano_usd";

/// The payload of a journal record. This is the stored format: add to it, and rename nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    SessionCreated {
        title: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        fork: Option<Fork>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        made_for: Option<String>,
    },
    /// The commit that stores this removes the payloads of the stream's earlier records.
    SessionErased,
    RunStarted(Box<RunStart>),
    RunResumed,
    /// The run waits for any process to take it up.
    RunQueued,
    /// A fallback model has taken over.
    Rerouted {
        profile: String,
        model: String,
    },
    /// The run has ended or, with a `waiting` error, is parked.
    RunStopped(RunEnd),
    /// Recorded only when they differ from the session's last ones.
    Instructions(Instructions),
    Prompt {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<Attachment>,
    },
    /// A message to the model within a run. One that comes before a reply's last result is sent after it.
    Steered {
        text: String,
    },
    /// Tells the model what a person did between turns. It waits for results likewise.
    Noted {
        text: String,
    },
    /// Tells the model the session's open tasks and active decisions.
    Background {
        text: String,
    },
    /// Tells it memories that bear on the next prompt.
    Recalled {
        memories: Vec<MemoryId>,
        text: String,
    },
    /// The model has the results of these child agents: in a tool result, or else in `text`.
    Reported {
        jobs: Vec<JobId>,
        text: Option<String>,
    },
    /// One step in the life of a record of work. Its fields are those that differ from the record's first event.
    Revised {
        event_type: String,
        fields: serde_json::Map<String, serde_json::Value>,
        #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
        terms: serde_json::Value,
    },
    /// A workflow's step has come to this state. `value` is its output or, at its start, what it must keep to.
    Step {
        path: String,
        state: StepState,
        #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
        value: serde_json::Value,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<Error>,
    },
    /// The same commit holds an open effect's changes to these records, each named by its stream.
    RecordsChanged {
        id: EffectId,
        records: Vec<String>,
    },
    /// The next piece of a slow reply. The `Reply` that follows holds only the rest.
    ReplyText {
        text: String,
    },
    Reply {
        text: String,
        calls: Vec<ToolCall>,
        opaque: Option<Opaque>,
        usage: Usage,
        /// The weight of the request, which with the usage corrects later estimates.
        sent: u64,
        /// It did not reach its end.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        cut: bool,
    },
    /// The answer of a run that asked for a type.
    OutputAccepted {
        json: String,
    },
    /// Tells the model why its answer does not fit the type.
    OutputRejected {
        text: String,
    },
    Compacted(Box<Compaction>),
    /// What providers attached to the replies so far is not sent again.
    ReasoningDropped,
    ImagesDropped,
    ToolResult(ToolResult),
    /// From now on the session's model is offered these too.
    ToolsFound(Vec<super::FoundTool>),
    /// What a model told the runtime itself. It is no part of the conversation.
    Consulted {
        role: String,
        output: String,
        usage: Usage,
    },
    /// The counted observations before this version become stubs, and the newest batch is cut to `share` bytes each.
    ObservationsShrunk {
        before: u64,
        share: Option<usize>,
    },
    EffectDenied {
        attempt: Attempt,
        /// What the rules said, unless the caller's grant had refused it already.
        verdict: Option<Verdict>,
        reason: String,
        approval: Option<ApprovalId>,
    },
    EffectStarted(Intent),
    /// All that an open effect is about to do. It replaces any earlier list.
    FilesChanging {
        id: EffectId,
        files: Vec<FileChange>,
    },
    /// What a person found out about an unknown outcome.
    EffectSettled {
        id: EffectId,
        action: String,
        happened: bool,
    },
    EffectEnded {
        id: EffectId,
        action: String,
        ending: Ending,
        error: Option<Error>,
    },
    ApprovalDeferred(Box<Approval>),
    /// `by` is the caller who answered, or the approval mode that did.
    ApprovalAnswered {
        id: ApprovalId,
        action: String,
        request_hash: String,
        answer: Answer,
        by: String,
    },
    /// Its evidence holds the signature of the record before it.
    Checkpoint,
    /// A person accepted a journal that did not agree with its anchor, which named this record.
    Reanchored {
        sequence: Option<u64>,
    },
}

/// Where a session branched off.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Fork {
    pub session: SessionId,
    /// The last of that session's own records that is inherited.
    pub version: u64,
    /// How many records are inherited in all, from its ancestors too.
    pub inherited: u64,
    pub visible_only: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunStart {
    pub role: String,
    pub profile: String,
    pub model: String,
    /// The tools that were offered. A process that lacks one cannot take the run over.
    pub tools: Vec<String>,
    /// One for each tool's description and schema, so that a replay can tell which has changed.
    pub tool_digests: Vec<u32>,
    pub input_budget: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
    /// The JSON Schema that the answer must fit, as text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<String>,
    #[serde(default, skip_serializing_if = "Remit::is_free")]
    pub remit: Remit,
    /// Its caller, if another process may take it up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<Grant>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunEnd {
    pub error: Option<Error>,
    pub usage: Usage,
    /// The stream version at which the last reply begins, so that the output is not stored twice.
    pub output_from: Option<u64>,
    /// The profile and the model, if a fallback took over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rerouted: Option<(String, String)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_effects: Vec<EffectId>,
}

impl RunEnd {
    pub fn is_parked(&self) -> bool {
        self.error.as_ref().is_some_and(|error| error.kind() == super::ErrorKind::Waiting)
    }
}

/// What the model is told before the conversation, fixed when a run starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Instructions {
    pub text: String,
    pub sources: Vec<InstructionSource>,
}

/// Where a part of the instructions came from, without its text or path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InstructionSource {
    pub source: String,
    pub sha256: String,
}

/// An effect that was authorised.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Intent {
    pub id: EffectId,
    pub attempt: Attempt,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalId>,
    /// Its run goes on even if its tool cannot tell its outcome.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expendable: bool,
    /// It happens only by a `RecordsChanged`, so its outcome is never unknown.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub atomic: bool,
    /// The idempotency key, unless it is safe to repeat.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

/// An effect that was asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub action: String,
    pub class: ActionClass,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
    /// JSON, unless the tool call that `call_id` names holds it already.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub nested: bool,
}

named! {
    /// How an effect ended.
    pub enum Ending {
        Completed = "completed",
        Failed = "failed",
        /// It never began, or was repeatable and was cut short.
        Interrupted = "interrupted",
        OutcomeUnknown = "outcome_unknown",
    }
}

impl Event {
    /// The `event_type` of the evidence.
    pub fn event_type(&self) -> String {
        match self {
            Self::SessionCreated { .. } => "session.created",
            Self::SessionErased => "session.erased",
            Self::Noted { .. } => "message.note",
            Self::Background { .. } => "context.background",
            Self::Recalled { .. } => "context.recalled",
            Self::Reported { .. } => "message.children",
            Self::Revised { event_type, .. } => event_type,
            Self::RecordsChanged { .. } => "effect.records",
            Self::Step { state, .. } => return format!("step.{state}"),
            Self::FilesChanging { .. } => "effect.files",
            Self::EffectSettled { .. } => "effect.settled",
            Self::Checkpoint => "audit.checkpoint",
            Self::Reanchored { .. } => "audit.reanchored",
            Self::RunStarted(_) => "run.started",
            Self::RunResumed => "run.resumed",
            Self::RunQueued => "run.queued",
            Self::RunStopped(end) => return format!("run.{}", super::RunStatus::after(end.error.as_ref())),
            Self::Instructions(_) => "context.instructions",
            Self::Prompt { .. } | Self::Steered { .. } => "message.user",
            Self::Rerouted { .. } => "context.rerouted",
            Self::OutputAccepted { .. } => "message.output",
            Self::OutputRejected { .. } => "message.correction",
            Self::Compacted(_) => "context.compacted",
            Self::ReasoningDropped => "context.reasoning_dropped",
            Self::ToolsFound(_) => "context.tools_found",
            Self::ImagesDropped => "context.images_dropped",
            Self::ReplyText { .. } => "message.partial",
            Self::Reply { .. } => "message.assistant",
            Self::ToolResult(_) => "message.tool",
            Self::Consulted { .. } => "message.internal",
            Self::ObservationsShrunk { .. } => "context.shrunk",
            Self::EffectDenied { .. } => "effect.denied",
            Self::EffectStarted(_) => "effect.started",
            Self::EffectEnded { ending, .. } => return format!("effect.{ending}"),
            Self::ApprovalDeferred(_) => "approval.deferred",
            Self::ApprovalAnswered { answer: Answer::Deny, .. } => "approval.denied",
            Self::ApprovalAnswered { .. } => "approval.granted",
        }
        .into()
    }

    /// What the evidence may say about the event. No text from a user, a model or a tool belongs here.
    pub fn context(&self) -> Vec<(&'static str, String)> {
        match self {
            Self::EffectDenied { attempt, .. } => vec![("action", attempt.action.clone())],
            Self::FilesChanging { id, .. } | Self::RecordsChanged { id, .. } => vec![("effect_id", id.to_string())],
            Self::EffectStarted(Intent { id, attempt: Attempt { action, .. }, .. })
            | Self::EffectSettled { id, action, .. }
            | Self::EffectEnded { id, action, .. } => {
                vec![("action", action.clone()), ("effect_id", id.to_string())]
            }
            Self::ApprovalDeferred(approval) => {
                vec![("action", approval.request.action.clone()), ("approval_id", approval.id.to_string())]
            }
            Self::ApprovalAnswered { id, action, .. } => {
                vec![("action", action.clone()), ("approval_id", id.to_string())]
            }
            Self::Compacted(snapshot) => vec![("snapshot_id", snapshot.id.to_string())],
            Self::Reply { usage, .. } | Self::Consulted { usage, .. } => {
                let cost = usage.cost_usd.map(|dollars| (COST_KEY, ((dollars * 1e9).round() as u64).to_string()));
                [(TOKENS_KEY, usage.spent().tokens.to_string())].into_iter().chain(cost).collect()
            }
            _ => Vec::new(),
        }
    }
}
