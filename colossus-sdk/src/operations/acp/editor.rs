//! The way to the editor: updates for it to show, and questions for its user.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use colossus_core::contracts::{Answer, Approval, Result, SessionId};
use colossus_core::domain::lock;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::requests::Permission;
use super::updates::{Card, Update};
use crate::operations::rpc::{notification, request};

/// The editor's end of the connection. What is sent after it has gone is lost.
#[derive(Clone)]
pub(super) struct Editor {
    lines: mpsc::Sender<String>,
    questions: Arc<Questions>,
}

/// The requests that the editor has not answered yet.
#[derive(Default)]
struct Questions {
    last_number: AtomicU64,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Result<Value>>>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PermissionOption {
    option_id: Answer,
    name: String,
    kind: &'static str,
}

impl Editor {
    pub fn new(lines: mpsc::Sender<String>) -> Self {
        Self {
            lines,
            questions: Arc::default(),
        }
    }

    pub async fn send(&self, line: String) {
        let _ = self.lines.send(line).await;
    }

    /// Completes once the editor no longer reads.
    pub async fn gone(&self) {
        self.lines.closed().await;
    }

    pub async fn update(&self, session: SessionId, update: Update) {
        self.send(notification(
            "session/update",
            json!({"sessionId": session, "update": update}),
        ))
        .await;
    }

    /// Asks the person whether to allow a request. Anything but one of its options is a denial.
    pub async fn ask_permission(
        &self,
        session: SessionId,
        approval: &Approval,
        card: Card,
    ) -> Answer {
        let options = options_for(approval);
        let params = json!({"sessionId": session, "toolCall": card, "options": options});
        let number = self.questions.last_number.fetch_add(1, Ordering::Relaxed);
        let (sender, answered) = oneshot::channel();
        {
            let mut waiting = lock(&self.questions.waiting);
            waiting.retain(|_, sender| !sender.is_closed());
            waiting.insert(number, sender);
        }
        self.send(request(number, "session/request_permission", params))
            .await;

        let Ok(Ok(reply)) = answered.await else {
            return Answer::Deny;
        };
        let chosen = serde_json::from_value(reply)
            .ok()
            .and_then(|reply: Permission| reply.outcome.option_id);
        let mut offered = options.iter().map(|option| option.option_id);
        offered
            .find(|answer| Some(answer.as_str()) == chosen.as_deref())
            .unwrap_or(Answer::Deny)
    }

    /// Passes an answer on to whoever still waits for it.
    pub fn receive(&self, number: u64, answer: Result<Value>) {
        if let Some(sender) = lock(&self.questions.waiting).remove(&number) {
            let _ = sender.send(answer);
        }
    }
}

fn options_for(approval: &Approval) -> [PermissionOption; 3] {
    let option = |option_id, name: &str, kind| PermissionOption {
        option_id,
        name: name.into(),
        kind,
    };
    let always = match approval.describe_rules() {
        Some(rules) => option(
            Answer::ApproveAlways,
            &format!("Always allow {rules}"),
            "allow_always",
        ),
        None => option(
            Answer::ApproveForSession,
            "Allow this exact request for the session",
            "allow_always",
        ),
    };
    [
        option(Answer::Approve, "Allow", "allow_once"),
        always,
        option(Answer::Deny, "Deny", "reject_once"),
    ]
}
