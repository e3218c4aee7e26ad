//! Messages for a run that is being driven. Each is stored as it arrives, and given to the model at
//! its next turn.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, oneshot};

use crate::agent::state::check_prompt;
use crate::contracts::{Error, ErrorKind, Event, HookPoint, Message, Result, RunEvent};
use crate::domain::lock;
use crate::gateway::EffectContext;
use crate::ports::Route;

const MAX_WAITING: usize = 64;

/// The inbox of one run.
#[derive(Clone, Debug, Default)]
pub struct Steering(Arc<Inbox>);

#[derive(Debug, Default)]
struct Inbox {
    messages: Mutex<Messages>,
    arrived: Notify,
}

#[derive(Debug, Default)]
struct Messages {
    /// Messages that are not in the journal yet, each with the way to tell its sender once it is.
    unstored: VecDeque<(String, oneshot::Sender<Result<()>>)>,
    /// Messages that are in the journal, and wait for the model's next turn.
    stored: Vec<String>,
    is_closed: bool,
}

impl Steering {
    /// Accepts a message. The future completes once that is durable; dropping it changes nothing.
    pub fn send(&self, message: String) -> Result<impl Future<Output = Result<()>> + use<>> {
        check_prompt(&message)?;
        let mut messages = lock(&self.0.messages);
        if messages.is_closed {
            return Err(not_running());
        }
        if messages.unstored.len() + messages.stored.len() == MAX_WAITING {
            let cause = format!("{MAX_WAITING} messages are waiting for the run's next turn");
            return Err(Error::new(ErrorKind::Busy, cause).with_remedy("wait for it"));
        }
        let (sender, stored) = oneshot::channel();
        messages.unstored.push_back((message, sender));
        self.0.arrived.notify_one();
        Ok(async { stored.await.unwrap_or_else(|_| Err(not_running())) })
    }

    /// Stores each message as it arrives. It is polled beside the run, so that a message is durable
    /// long before a slow turn ends.
    pub(crate) async fn store_as_they_arrive(
        &self,
        context: &Arc<EffectContext>,
        role: &str,
        route: &Route,
    ) -> Infallible {
        loop {
            self.0.arrived.notified().await;
            self.store_new(context, role, route).await;
        }
    }

    /// Stores the messages that have arrived, but for those that a hook or the policy refuses.
    pub(crate) async fn store_new(&self, context: &Arc<EffectContext>, role: &str, route: &Route) {
        let _only_writer = context.side_writes.lock().await;
        // A message stays in the inbox until it is recorded, so none is lost if this future is
        // dropped.
        while let Some(text) = self.oldest_unstored() {
            let admitted = admit(context, role, route, text).await;
            let Some((_, sender)) = lock(&self.0.messages).unstored.pop_front() else {
                return;
            };
            let outcome = match admitted {
                Ok(text) => {
                    context.record(&Event::SteeringReceived { text: text.clone() });
                    lock(&self.0.messages).stored.push(text);
                    context.stream.barrier().await
                }
                Err(refusal) => {
                    let notice = format!("The message was not sent: {refusal}");
                    context.emit(|| RunEvent::Notice(notice));
                    Err(refusal)
                }
            };
            let _ = sender.send(outcome);
        }
    }

    fn oldest_unstored(&self) -> Option<String> {
        lock(&self.0.messages)
            .unstored
            .front()
            .map(|(text, _)| text.clone())
    }

    /// Removes and returns the messages that wait for the model's next turn.
    pub(crate) fn take_stored(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.0.messages).stored)
    }

    /// Accepts no more messages, unless one is waiting. Returns whether it closed.
    pub(crate) fn close_if_empty(&self) -> bool {
        let mut messages = lock(&self.0.messages);
        messages.is_closed = messages.unstored.is_empty() && messages.stored.is_empty();
        messages.is_closed
    }

    /// Accepts no more messages, and tells the senders of those that were never stored.
    pub(crate) fn abandon(&self) {
        self.close();
        lock(&self.0.messages).unstored.clear();
    }

    /// Accepts no more messages.
    pub(crate) fn close(&self) {
        lock(&self.0.messages).is_closed = true;
    }
}

/// Returns a message as it is to be stored, unless a hook or the policy refuses it.
async fn admit(
    context: &Arc<EffectContext>,
    role: &str,
    route: &Route,
    text: String,
) -> Result<String> {
    let text = context.gateway.redactor.redact_owned(text);
    let text = context
        .run_text_hooks(HookPoint::BeforePrompt, text)
        .await?;
    let request = context.model_request(role, route, &[Message::user(text.clone())]);
    let deciding = context.gateway.decide(&request);
    match context.cancel.run_until_cancelled(deciding).await {
        Some(denial) if context.gateway.policy.is_some() && denial.is_denial() => {
            Err(context.deny(&request, denial, None))
        }
        _ => Ok(text),
    }
}

pub(crate) fn not_running() -> Error {
    Error::new(
        ErrorKind::InvalidInput,
        "the run is not being driven, or has just ended",
    )
    .with_remedy("send the message as the session's next prompt")
}
