//! The approvals and questions for which runs wait.

use std::collections::BTreeMap;

use colossus_client::ToolError;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{Host, Update, lock};
use crate::problem::{Problem, Result};
use crate::settings::Workspace;

#[derive(Default)]
pub struct Questions {
    last_id: u64,
    open: BTreeMap<u64, (Question, oneshot::Sender<Option<String>>)>,
}

#[derive(Clone, Serialize)]
pub struct Question {
    id: u64,
    #[serde(skip)]
    workspace: String,
    /// The thread whose run asks, also for one of its child agents.
    session: Option<String>,
    /// `approval.ask` or `question.ask`.
    method: String,
    params: Value,
}

/// Takes a question away when its run no longer waits for it.
struct Asked<'a> {
    host: &'a Host,
    id: u64,
}

impl Questions {
    pub fn of(&self, workspace: &str) -> Vec<Question> {
        let all = self.open.values().map(|(question, _)| question);
        all.filter(|question| question.workspace == workspace)
            .cloned()
            .collect()
    }
}

impl Host {
    /// Shows one of a sidecar's requests, and waits for the person's answer.
    pub(super) async fn ask_person(
        &self,
        workspace: &Workspace,
        method: String,
        params: Value,
    ) -> Result<Value, ToolError> {
        let need = match method.as_str() {
            "approval.ask" => "an approval",
            "question.ask" => "an answer",
            _ => return Err("Desktop cannot answer that".into()),
        };
        let session = lock(&self.threads).session_of_call(&workspace.id, params["$call"].as_u64());
        let (sender, answer) = oneshot::channel();
        let _asked = {
            let mut questions = lock(&self.questions);
            questions.last_id += 1;
            let id = questions.last_id;
            let question = Question {
                id,
                workspace: workspace.id.clone(),
                session,
                method,
                params,
            };
            questions.open.insert(id, (question, sender));
            Asked { host: self, id }
        };
        self.tell(Update::State);
        self.dialogs
            .notify(&format!("{} needs {need}", workspace.name()));
        Ok(json!({"answer": answer.await?}))
    }

    pub(super) fn answer(&self, workspace: &str, id: u64, answer: Option<String>) -> Result<()> {
        let mut questions = lock(&self.questions);
        let is_own = questions
            .open
            .get(&id)
            .is_some_and(|(asked, _)| asked.workspace == workspace);
        let sender = is_own.then(|| questions.open.remove(&id)).flatten();
        let sent = sender.and_then(|(_, sender)| sender.send(answer).ok());
        sent.ok_or_else(|| Problem::new("expired", "that is no longer asked", "look at the thread"))
    }
}

impl Drop for Asked<'_> {
    fn drop(&mut self) {
        lock(&self.host.questions).open.remove(&self.id);
        self.host.tell(Update::State);
    }
}
