//! Asks things of a client, and waits for its answers.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use colossus_core::contracts::{Error, ErrorKind, HookPoint, Result, ToolResult, ToolSpec};
use colossus_core::domain::{ActionClass, lock};
use colossus_core::gateway::HookDecision;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use crate::base::{Cx, Hook, Tool, ToolError};
use crate::call::messages::{
    CallDetails, ClientHook, ClientRequest, ClientTool, HookAnswer, HookCallRequest, HookSubject,
    ToClient, ToolCallRequest, ToolOutput,
};

/// The requests that one client has not answered yet.
#[derive(Default)]
pub(crate) struct PendingAnswers(Mutex<Pending>);

#[derive(Default)]
struct Pending {
    last_id: u64,
    waiting: HashMap<u64, Waiter>,
    /// The client can no longer answer.
    is_closed: bool,
}

/// What waits for the answer to one request.
struct Waiter {
    answer: oneshot::Sender<Result<Value>>,
    /// The call of a tool or a hook that the request is for, if any.
    cx: Option<Cx>,
}

impl PendingAnswers {
    /// Delivers an answer. Returns false if nothing waits for it.
    pub fn answer(&self, id: u64, answer: Result<Value>) -> bool {
        let waiter = lock(&self.0).waiting.remove(&id);
        waiter.is_some_and(|waiter| waiter.answer.send(answer).is_ok())
    }

    /// The call of a tool or a hook that an open request is for.
    pub fn cx_of(&self, id: u64) -> Option<Cx> {
        lock(&self.0).waiting.get(&id)?.cx.clone()
    }

    /// Says that the client will answer nothing more.
    pub fn close(&self) {
        let mut pending = lock(&self.0);
        pending.is_closed = true;
        pending.waiting.clear();
    }

    fn expect_answer(&self, cx: Option<Cx>) -> Option<(u64, oneshot::Receiver<Result<Value>>)> {
        let mut pending = lock(&self.0);
        if pending.is_closed {
            return None;
        }
        pending.last_id += 1;
        let id = pending.last_id;
        let (answer, receiver) = oneshot::channel();
        pending.waiting.insert(id, Waiter { answer, cx });
        Some((id, receiver))
    }
}

/// Why a request has no answer.
pub(crate) enum NoAnswer {
    /// The client had gone before the request was sent.
    NotSent,
    /// The client went away, and may have acted on the request.
    Gone,
    /// The client answered with this error.
    Failed(Error),
    /// The client acted on the request, and its answer does not have the right form.
    Unreadable(serde_json::Error),
}

/// The way to one client.
#[derive(Clone)]
pub(crate) struct ClientLink {
    pending: Arc<PendingAnswers>,
    outgoing: mpsc::UnboundedSender<ToClient>,
}

impl ClientLink {
    /// Also returns the messages to pass on to the client. Dropping those ends the link.
    pub fn new(pending: Arc<PendingAnswers>) -> (Self, mpsc::UnboundedReceiver<ToClient>) {
        let (outgoing, messages) = mpsc::unbounded_channel();
        (Self { pending, outgoing }, messages)
    }

    /// Whether the client can still be asked.
    pub fn is_open(&self) -> bool {
        !self.outgoing.is_closed() && !lock(&self.pending.0).is_closed
    }

    /// Passes on a message of another link's.
    #[cfg(all(feature = "ai-sdk", feature = "ag-ui"))]
    pub fn forward(&self, message: ToClient) {
        let _ = self.outgoing.send(message);
    }

    /// Sends a request and waits for its answer. Dropping the future withdraws the request.
    pub async fn ask<A: DeserializeOwned>(&self, request: ClientRequest) -> Result<A, NoAnswer> {
        self.ask_for(request, None).await
    }

    /// Sends a request for the call `cx`, if any. Once that is cancelled, it tells the client, and
    /// goes on waiting.
    async fn ask_for<A: DeserializeOwned>(
        &self,
        request: ClientRequest,
        cx: Option<&Cx>,
    ) -> Result<A, NoAnswer> {
        let (id, answer) = self
            .pending
            .expect_answer(cx.cloned())
            .ok_or(NoAnswer::NotSent)?;
        let mut open_request = OpenRequest {
            link: self,
            id,
            is_withdrawn: false,
        };
        let sent = self.outgoing.send(ToClient::Request { id, request });
        sent.map_err(|_| NoAnswer::NotSent)?;

        let cancelled = async {
            match cx {
                Some(cx) => cx.cancelled().await,
                None => std::future::pending().await,
            }
        };
        let until_closed = async {
            tokio::select! {
                () = cancelled => open_request.withdraw(),
                () = self.outgoing.closed() => {}
            }
            self.outgoing.closed().await;
        };
        let answer = tokio::select! {
            biased;
            answer = answer => answer.map_err(|_| NoAnswer::Gone)?,
            () = until_closed => return Err(NoAnswer::Gone),
        };
        serde_json::from_value(answer.map_err(NoAnswer::Failed)?).map_err(NoAnswer::Unreadable)
    }

    /// Makes a tool that the gateway treats as any other, and whose body is in the client.
    pub fn tool(&self, declared: ClientTool) -> Tool {
        let spec = ToolSpec::new(
            &declared.name,
            &declared.description,
            declared.class,
            declared.input_schema,
        );
        let is_open = {
            let link = self.clone();
            move || link.is_open()
        };
        let link = self.clone();
        let name = declared.name;
        let class = declared.class;
        let tool = Tool::of_client(spec, is_open, async move |arguments, cx| {
            link.call_tool(name, class, arguments, cx).await
        });
        if declared.idempotent {
            tool.idempotent()
        } else {
            tool
        }
    }

    /// Has the client run one of its tools. Returns `None` if it goes away without an answer.
    async fn call_tool(
        &self,
        name: String,
        class: ActionClass,
        arguments: Value,
        cx: Cx,
    ) -> Option<Result<Value, ToolError>> {
        let request = ClientRequest::Tool(ToolCallRequest {
            name: name.clone(),
            arguments,
            details: CallDetails::of(&cx),
        });
        let error = match self.ask_for(request, Some(&cx)).await {
            Ok(ToolOutput {
                output,
                attachments,
            }) => {
                let attached = attachments
                    .into_iter()
                    .try_for_each(|sent| cx.attach(sent.0));
                let Err(excess) = attached else {
                    return Some(Ok(output));
                };
                Error::new(
                    ErrorKind::Tool,
                    format!("the client ran {name}, but {excess}"),
                )
            }
            Err(NoAnswer::Gone) => return None,
            Err(NoAnswer::NotSent) => Error::new(
                ErrorKind::Tool,
                format!("the client went away before it was asked to run {name}"),
            ),
            Err(NoAnswer::Failed(error)) => error,
            Err(NoAnswer::Unreadable(cause)) => {
                // A change may have happened unless the client says that it has not.
                let kind = if class.is_repeatable() {
                    ErrorKind::Tool
                } else {
                    ErrorKind::OutcomeUnknown
                };
                let message = format!("the client ran {name}, and its answer is wrong: {cause}");
                Error::new(kind, message).with_remedy("answer with an object that has `output`")
            }
        };
        Some(Err(error.into()))
    }

    /// Makes a hook whose code is in the client.
    pub fn hook(&self, declared: ClientHook) -> Hook {
        let link = self.clone();
        let name = declared.name.clone();
        let hook = match declared.point {
            HookPoint::BeforePrompt => {
                Hook::before_prompt(&declared.name, async move |text, cx| {
                    link.call_hook(name, HookSubject::BeforePrompt { text }, cx)
                        .await
                })
            }
            HookPoint::BeforeTool => {
                Hook::before_tool(&declared.name, async move |tool_use, cx| {
                    link.call_hook(name, HookSubject::BeforeTool { tool_use }, cx)
                        .await
                })
            }
            HookPoint::AfterTool => Hook::after_tool(
                &declared.name,
                async move |tool_use, result: ToolResult, cx| {
                    let subject = HookSubject::AfterTool {
                        tool_use,
                        attachments: result.attachments.clone(),
                        result,
                    };
                    link.call_hook(name, subject, cx).await
                },
            ),
            HookPoint::OnAnswer => Hook::on_answer(&declared.name, async move |text, cx| {
                link.call_hook(name, HookSubject::OnAnswer { text }, cx)
                    .await
            }),
            HookPoint::AfterRun => {
                Hook::on_text(&declared.name, declared.point, async move |text, cx| {
                    link.call_hook(name, HookSubject::AfterRun { text }, cx)
                        .await
                })
            }
            HookPoint::OnWaiting => {
                Hook::on_text(&declared.name, declared.point, async move |text, cx| {
                    link.call_hook(name, HookSubject::OnWaiting { text }, cx)
                        .await
                })
            }
        };
        match declared.only_for {
            Some(tools) => hook.only_for(tools),
            None => hook,
        }
    }

    /// Has the client run one of its hooks. Without an answer it fails, which counts as refusing.
    async fn call_hook<T: DeserializeOwned>(
        &self,
        name: String,
        subject: HookSubject,
        cx: Cx,
    ) -> Result<HookDecision<T>, ToolError> {
        let request = ClientRequest::Hook(Box::new(HookCallRequest {
            name,
            subject,
            details: CallDetails::of(&cx),
        }));
        match self.ask_for(request, Some(&cx)).await {
            Ok(HookAnswer::Allow) => Ok(HookDecision::Allow),
            Ok(HookAnswer::Refuse { reason }) => Ok(HookDecision::Refuse(reason)),
            Ok(HookAnswer::Rewrite { value }) => Ok(HookDecision::Rewrite(value)),
            Err(NoAnswer::NotSent | NoAnswer::Gone) => Err("its client has gone".into()),
            Err(NoAnswer::Failed(error)) => Err(error.into()),
            Err(NoAnswer::Unreadable(cause)) => Err(format!("its answer is wrong: {cause}").into()),
        }
    }
}

/// A request that has been sent. Dropping it takes the request back, unless that has its answer.
struct OpenRequest<'a> {
    link: &'a ClientLink,
    id: u64,
    is_withdrawn: bool,
}

impl OpenRequest<'_> {
    /// Tells the client, at most once, that the request need not be carried out.
    fn withdraw(&mut self) {
        if !self.is_withdrawn {
            self.is_withdrawn = true;
            let _ = self.link.outgoing.send(ToClient::Withdrawn(self.id));
        }
    }
}

impl Drop for OpenRequest<'_> {
    fn drop(&mut self) {
        let waiter = lock(&self.link.pending.0).waiting.remove(&self.id);
        if waiter.is_some() {
            self.withdraw();
        }
    }
}
