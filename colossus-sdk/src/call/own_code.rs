//! Runs the tools and hooks that a connected handle has given its run, when the worker asks.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use colossus_core::agent::Halt;
use colossus_core::contracts::{
    Attachment, Caller, Error, ErrorKind, HookPoint, LocalContext, Result, RunEvent, RunId,
    SessionId,
};
use colossus_core::domain::lock;
use colossus_core::gateway::{Call, HookDecision};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::attachment::SentAttachment;
use super::follower::Follower;
use super::messages::{
    CallDetails, ClientHook, ClientTool, FromClient, HookAnswer, HookCallRequest, HookSubject,
    ToolCallRequest, ToolOutput, to_value,
};
use crate::base::cx::RunningCode;
use crate::base::hook::HookFunction;
use crate::base::{Cx, Hook, Tool};

/// How long a change may take once it is cancelled, and how long a clean-up task may take.
const GRACE: Duration = Duration::from_secs(30);

/// The own tools and hooks of the run that one call starts or resumes.
pub(super) struct OwnCode {
    caller: Caller,
    tools: Vec<Tool>,
    hooks: Vec<Hook>,
    local_context: LocalContext,
    /// The clean-up tasks, oldest first. It is `None` once the call has ended.
    cleanup: Mutex<Option<Vec<BoxFuture<'static, ()>>>>,
}

/// A request of the worker's that is being answered.
pub(super) struct OpenRequest {
    pub id: u64,
    /// Stops when the worker withdraws the request, when the call ends, and once it is answered.
    pub withdrawn: Halt,
    /// It is weak, so that a `Cx` which a tool keeps does not hold the stream open.
    pub to_worker: mpsc::WeakUnboundedSender<FromClient>,
}

impl OpenRequest {
    /// Sends the worker a message, unless the call has ended.
    pub fn send(&self, message: FromClient) {
        if let Some(to_worker) = self.to_worker.upgrade() {
            let _ = to_worker.send(message);
        }
    }
}

impl OwnCode {
    /// Takes the tools and hooks that `follower` has.
    pub fn new(caller: &Caller, follower: &Follower) -> Self {
        Self {
            caller: caller.clone(),
            tools: follower.tools.clone(),
            hooks: follower.hooks.clone(),
            local_context: follower.local_context.clone(),
            cleanup: Mutex::new(Some(Vec::new())),
        }
    }

    /// Runs a tool. If the request is withdrawn, a read is dropped and a change gets time to end.
    pub async fn call_tool(
        self: Arc<Self>,
        request: ToolCallRequest,
        open: Arc<OpenRequest>,
    ) -> Result<Value> {
        let name = request.name;
        let tool = self.tools.iter().find(|tool| tool.name() == name);
        let tool = tool.ok_or_else(not_offered)?;
        let function = tool.function.as_ref().ok_or_else(not_offered)?;
        let call = self.begin(request.details, &open);
        let running = function(request.arguments, Cx(call.clone()));

        let text = if tool.spec().class.is_repeatable() {
            open.withdrawn.unless_stopped(running).await?
        } else {
            let out_of_time = async {
                open.withdrawn.stopped().await;
                tokio::time::sleep(GRACE).await;
            };
            tokio::select! {
                outcome = running => outcome?,
                () = out_of_time => {
                    let cause = format!("{name} was cancelled while it was running");
                    return Err(Error::new(ErrorKind::OutcomeUnknown, cause));
                }
            }
        };
        let attachments = std::mem::take(&mut *lock(&call.attachments));
        to_value(ToolOutput {
            output: text.into(),
            attachments: attachments.into_iter().map(SentAttachment).collect(),
        })
    }

    /// Runs a hook, and returns its decision.
    pub async fn call_hook(
        self: Arc<Self>,
        request: HookCallRequest,
        open: &Arc<OpenRequest>,
    ) -> Result<Value> {
        let hook = self.hooks.iter().find(|hook| hook.name == request.name);
        let hook = hook.ok_or_else(not_offered)?;
        let cx = Cx(self.begin(request.details, open));
        match (&hook.function, request.subject) {
            (HookFunction::BeforeTool(function), HookSubject::BeforeTool { tool_use }) => {
                hook_answer(function(tool_use, cx).await?)
            }
            (
                HookFunction::AfterTool(function),
                HookSubject::AfterTool {
                    tool_use,
                    mut result,
                    attachments,
                },
            ) => {
                result.attachments = attachments;
                hook_answer(function(tool_use, result, cx).await?)
            }
            (
                HookFunction::Text(_, function),
                HookSubject::BeforePrompt { text } | HookSubject::OnAnswer { text },
            ) => hook_answer(function(text, cx).await?),
            _ => Err(not_offered()),
        }
    }

    /// Does the clean-up tasks, newest first. `follower` hears of one that fails.
    pub async fn clean_up(&self, follower: &Follower) {
        let tasks = lock(&self.cleanup).take().unwrap_or_default();
        for task in tasks.into_iter().rev() {
            let fault = match timeout(GRACE, AssertUnwindSafe(task).catch_unwind()).await {
                Ok(Ok(())) => continue,
                Ok(Err(_)) => "it panicked".into(),
                Err(_) => format!("it took more than {} seconds", GRACE.as_secs()),
            };
            if let Some(events) = &follower.events {
                let _ = events.send(RunEvent::Notice(format!("A clean-up task failed: {fault}")));
            }
        }
    }

    fn begin(self: &Arc<Self>, details: CallDetails, open: &Arc<OpenRequest>) -> Arc<ClientCall> {
        Arc::new(ClientCall {
            code: self.clone(),
            details,
            request: open.clone(),
            attachments: Mutex::default(),
        })
    }
}

/// Describes a tool to a worker. Fails if the worker would know it by another action.
pub(super) fn declare_tool(tool: &Tool) -> Result<ClientTool> {
    let spec = tool.spec().clone();
    if spec.action != spec.name {
        let cause = format!("the action of {} must have that name too", spec.name);
        return Err(Error::new(ErrorKind::InvalidInput, cause)
            .with_remedy("on a connected handle, leave the action as `ToolSpec::new` sets it"));
    }
    Ok(ClientTool {
        name: spec.name,
        description: spec.description,
        class: spec.class,
        input_schema: spec.schema,
        idempotent: tool.is_idempotent,
    })
}

/// Describes a hook to a worker.
pub(super) fn declare_hook(hook: &Hook) -> ClientHook {
    ClientHook {
        name: hook.name.clone(),
        point: match hook.function {
            HookFunction::BeforeTool(_) => HookPoint::BeforeTool,
            HookFunction::AfterTool(_) => HookPoint::AfterTool,
            HookFunction::Text(point, _) => point,
        },
        only_for: hook.only_for.clone(),
    }
}

/// The answer to a request for something that the call did not declare.
pub(super) fn not_offered() -> Error {
    Error::new(ErrorKind::InvalidInput, "the client did not offer that")
}

fn hook_answer<T: Serialize>(decision: HookDecision<T>) -> Result<Value> {
    to_value(match decision {
        HookDecision::Allow => HookAnswer::Allow,
        HookDecision::Refuse(reason) => HookAnswer::Refuse { reason },
        HookDecision::Rewrite(value) => HookAnswer::Rewrite { value },
        _ => HookAnswer::Refuse {
            reason: "its decision cannot be sent to a worker".into(),
        },
    })
}

/// A tool or a hook that runs here for a worker's run.
struct ClientCall {
    code: Arc<OwnCode>,
    details: CallDetails,
    request: Arc<OpenRequest>,
    attachments: Mutex<Vec<Attachment>>,
}

impl RunningCode for ClientCall {
    fn caller(&self) -> &Caller {
        &self.code.caller
    }

    fn run(&self) -> Option<(RunId, SessionId)> {
        self.details.run_id.zip(self.details.session_id)
    }

    fn context(&self) -> Option<Value> {
        self.details.context.clone()
    }

    fn local_context(&self) -> &LocalContext {
        &self.code.local_context
    }

    fn idempotency_key(&self) -> &str {
        &self.details.idempotency_key
    }

    fn is_cancelled(&self) -> bool {
        self.request.withdrawn.check().is_err()
    }

    fn cancelled(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.request.withdrawn.stopped())
    }

    fn progress(&self, text: &str) {
        self.request.send(FromClient::Progress {
            id: self.request.id,
            text: text.into(),
        });
    }

    fn attach(&self, attachment: Attachment) -> Result<()> {
        let mut attached = lock(&self.attachments);
        Attachment::check_limits(attached.iter().chain([&attachment]))?;
        attached.push(attachment);
        Ok(())
    }

    fn on_run_end(&self, task: BoxFuture<'static, ()>) {
        if let Some(tasks) = &mut *lock(&self.code.cleanup) {
            tasks.push(task);
        } else if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            // The run has stopped already.
            runtime.spawn(timeout(GRACE, task));
        }
    }

    fn gateway_call(&self) -> Result<&Call> {
        let cause = "a connected handle's tool or hook cannot use the worker's files, commands or \
                     network";
        Err(Error::new(ErrorKind::Denied, cause)
            .with_remedy("do the work in this process, or give the tool to the worker"))
    }
}
