//! What a client and the runtime send each other during a call, on any transport.

use std::sync::Arc;

use colossus_core::contracts::{
    Answer, Approval, Attachment, Error, ErrorKind, GoalInfo, HookPoint, Message, ModelSettings,
    Result, RunEvent, RunId, SessionId, ToolResult,
};
use colossus_core::domain::ActionClass;
use colossus_core::gateway::ToolUse;
use schemars::JsonSchema;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::attachment::SentAttachment;
use super::follower::RunIds;
use super::row::{reply_schema, request_schema};
use crate::base::Cx;

/// The largest message from a client: enough for the largest prompt with its attachments.
pub(crate) const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// What the runtime sends during a call.
pub(crate) enum ToClient {
    /// The call was accepted, and has started this run, if any.
    Began(Option<RunIds>),
    /// Something has happened. A stored event has a cursor, from which a watch can go on.
    Event {
        cursor: Option<String>,
        event: RunEvent,
    },
    /// The runtime waits for the client's answer to this.
    Request { id: u64, request: ClientRequest },
    /// The runtime no longer wants the request with this id to be carried out.
    Withdrawn(u64),
    /// The last message of the call.
    Reply(Result<Value>),
}

/// What a client sends during a call.
#[cfg(feature = "worker")]
pub(crate) enum FromClient {
    /// The answer to a request, or why the client has none.
    Answer { id: u64, answer: Result<Value> },
    /// The tool or hook of an open request has something to show to whoever follows the run.
    Progress { id: u64, text: String },
    /// A message for the model of the call's run.
    Steer(String),
    /// Cancels the call's run, or stops its work.
    Cancel,
}

/// Declares the second table: what the runtime can ask of its client, with the answer's type.
macro_rules! client_requests {
    ($($(#[doc = $doc:literal])+ $name:literal: $variant:ident($params:ty) -> $answer:ty,)+) => {
        /// Something that the runtime asks of its client.
        #[derive(Deserialize)]
        #[serde(tag = "method", content = "params")]
        pub(crate) enum ClientRequest {
            $($(#[doc = $doc])+ #[serde(rename = $name)] $variant($params),)+
        }

        impl ClientRequest {
            /// The request's name, and its parameters.
            pub fn to_json(&self) -> (&'static str, Value) {
                match self {
                    $(Self::$variant(params) => ($name, serde_json::json!(params)),)+
                }
            }
        }

        /// The name of each request, with its description and the schemas of it and its answer.
        pub(crate) fn client_request_schemas() -> serde_json::Map<String, Value> {
            let entries = [$(($name, serde_json::json!({
                "description": concat!($($doc),+).trim(),
                "request": reply_schema::<$params>(),
                "reply": request_schema::<$answer>(),
            })),)+];
            entries.into_iter().map(|(name, entry)| (name.into(), entry)).collect()
        }
    };
}

client_requests! {
    /// Runs one of the tools that the client declared. The call is allowed, and recorded.
    "tool.call": Tool(ToolCallRequest) -> ToolOutput,
    /// Runs one of the hooks that the client declared. Without an answer, the hook refuses.
    "hook.call": Hook(Box<HookCallRequest>) -> HookAnswer,
    /// Asks whether an effect may happen. Without an answer, the run waits.
    "approval.ask": Approval(Box<Approval>) -> ApprovalAnswer,
    /// Puts a question of the model's to the user.
    "question.ask": Question(Question) -> QuestionAnswer,
    /// Asks whether a goal is complete, after one of its iterations.
    "goal.check": GoalCheck(Box<GoalInfo>) -> GoalVerdict,
    /// Asks for the next turn of a model that the client scripts.
    "model.turn": ScriptedTurn(Box<ScriptedRequest>) -> ScriptedTurn,
    /// Runs a task that a tool or a hook left with `cx.on-run-end`. The run waits for the answer.
    "run.end": RunEnd(RunEndTask) -> (),
}

/// A tool whose code is in the client.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClientTool {
    /// Its name, such as `orders.find`, which is also that of its action.
    pub name: String,
    /// When and how to use it, for the model.
    pub description: String,
    /// What it can do, which decides whether it needs an approval.
    pub class: ActionClass,
    /// The JSON Schema of its arguments.
    pub input_schema: Value,
    /// Whether a second call with the same idempotency key does no harm.
    #[serde(default)]
    pub idempotent: bool,
}

/// A hook whose code is in the client.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClientHook {
    /// What the journal and the model are told of it.
    pub name: String,
    /// When it runs.
    pub point: HookPoint,
    /// For a hook around tools, those that it runs for. Without this, it runs for all.
    pub only_for: Option<Vec<String>>,
}

/// A call of a client's tool.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct ToolCallRequest {
    /// The tool.
    pub name: String,
    /// The arguments, which fit the tool's schema.
    pub arguments: Value,
    #[serde(flatten)]
    pub details: CallDetails,
}

/// A call of a client's hook.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct HookCallRequest {
    /// The hook.
    pub name: String,
    #[serde(flatten)]
    pub subject: HookSubject,
    #[serde(flatten)]
    pub details: CallDetails,
}

/// What a hook is asked about.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "point", rename_all = "snake_case")]
pub(crate) enum HookSubject {
    /// A prompt, an attached text or a steering message.
    BeforePrompt { text: String },
    /// A tool call that has not been decided on.
    BeforeTool { tool_use: ToolUse },
    /// A tool call, and what came of it.
    AfterTool {
        tool_use: ToolUse,
        result: ToolResult,
        /// The result's attachments with their content, which the result itself only names.
        attachments: Vec<Attachment>,
    },
    /// What a model has said.
    OnAnswer { text: String },
    /// The JSON of a run that has ended. The hook decides nothing.
    AfterRun { text: String },
    /// Why a run waits for a person. The hook decides nothing.
    OnWaiting { text: String },
}

// What a client's tool or hook is told beside its input.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct CallDetails {
    /// Names this call. It stays the same when the call is made again after a crash.
    pub idempotency_key: String,
    /// On whose behalf the tool runs.
    pub caller: String,
    /// The run, unless the tool was called directly.
    pub run_id: Option<RunId>,
    /// The run's session.
    pub session_id: Option<SessionId>,
    /// The run's context, if it has one.
    pub context: Option<Value>,
    /// The `local_context` in the options of the call that started the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub local_context: Option<u64>,
}

/// A run's local context, if that is a value which its client keeps under this number.
pub(crate) struct ClientValue(pub u64);

impl CallDetails {
    /// The details of the call that `cx` belongs to.
    pub fn of(cx: &Cx) -> Self {
        Self {
            idempotency_key: cx.idempotency_key().into(),
            caller: cx.caller().id().into(),
            run_id: cx.run_id(),
            session_id: cx.session_id(),
            context: cx.0.context(),
            local_context: cx
                .local_context()
                .ok()
                .map(|value: Arc<ClientValue>| value.0),
        }
    }
}

/// What a tool returned.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct ToolOutput {
    /// A string, which the model gets as it is, or any other JSON.
    pub output: Value,
    /// Texts and images for the model: at most 16, and 20 MiB as sent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<SentAttachment>,
}

/// What a hook says of a prompt, a tool's arguments, its output or an answer.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "decision", rename_all = "snake_case")]
pub(crate) enum HookAnswer<T = Value> {
    /// Leave it as it is.
    Allow,
    /// Stop it. A tool is not run or, if it has run, its output is withheld.
    Refuse {
        /// What the model is told.
        reason: String,
    },
    /// Use something else in its place.
    Rewrite {
        /// Before a tool, its arguments. Otherwise, the text.
        value: T,
    },
}

/// A client's answer to an approval.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct ApprovalAnswer {
    pub answer: Answer,
}

/// A question of the model's.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Question {
    pub question: String,
}

/// The user's answer to a question.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct QuestionAnswer {
    /// Without one, the model is told to go on by itself.
    pub answer: Option<String>,
}

/// Whether a goal is complete.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct GoalVerdict {
    pub complete: bool,
    /// What is still missing, for the model.
    #[serde(default)]
    pub reason: String,
}

/// What a scripted model is sent for one turn.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct ScriptedRequest {
    /// The role that the model has.
    pub role: String,
    /// The system text.
    pub instructions: String,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    /// The conversation, with tool results as the model sees them.
    pub messages: Vec<Message>,
    /// The settings that the run chose.
    pub settings: ModelSettings,
}

/// What a scripted model does in one turn. Its parts are streamed in this order.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ScriptedTurn {
    /// A summary of reasoning, which only a run that asks for summaries shows.
    pub reasoning: String,
    pub text: String,
    pub calls: Vec<ScriptedCall>,
    /// How long to wait before each piece of the stream.
    pub delay_ms: u64,
    /// The tokens that the reply reports. Without them, they are estimated.
    pub input_tokens: u64,
    pub output_tokens: u64,
}

/// A scripted model's call of a tool.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ScriptedCall {
    pub tool: String,
    pub arguments: Value,
}

/// A task of the client's, for when a run stops.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RunEndTask {
    /// The client's number for it.
    pub task: u64,
}

/// Writes a request, a reply or an answer as JSON.
pub(crate) fn to_value(value: impl Serialize) -> Result<Value> {
    serde_json::to_value(value).map_err(|cause| {
        let message = format!("a value cannot be written as JSON: {cause}");
        Error::new(ErrorKind::InvalidInput, message)
    })
}

/// Reads what the other side sent.
#[cfg(feature = "worker")]
pub(crate) fn from_value<T: serde::de::DeserializeOwned>(value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(misunderstanding)
}

/// The error for a message from the other side that does not have the expected form.
#[cfg(feature = "worker")]
pub(crate) fn misunderstanding(cause: serde_json::Error) -> Error {
    let message = "the worker and this program do not understand each other";
    Error::new(ErrorKind::UnexpectedResponse, message)
        .with_source(cause)
        .with_remedy("use the same release for both")
}
