//! The approvals and questions that `AgentService`'s live streams have put to their clients.
//!
//! Those clients answer by a method of its own, with the id that they were sent.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use colossus_core::contracts::{Answer, Approval};
use colossus_core::domain::lock;
use serde_json::json;

use crate::call::messages::{ApprovalAnswer, QuestionAnswer};
use crate::serve::PendingAnswers;

/// What waits for an answer, by the caller who may give it and the id that was sent.
#[derive(Default)]
pub(super) struct PendingQuestions(Mutex<HashMap<(String, String), Asked>>);

struct Asked {
    answers: Arc<PendingAnswers>,
    request_id: u64,
    /// `None` for a question of the model's.
    approval: Option<Box<Approval>>,
}

impl PendingQuestions {
    /// Answers an approval, and returns it if a run was waiting for it here.
    pub fn approve(&self, caller: &str, id: &str, answer: Answer) -> Option<Approval> {
        let asked = self.take(caller, id, true)?;
        let was_awaited = asked
            .answers
            .answer(asked.request_id, Ok(json!(ApprovalAnswer { answer })));
        if was_awaited {
            asked.approval.map(|approval| *approval)
        } else {
            None
        }
    }

    /// Answers a question. Returns false if no run was waiting for that.
    pub fn answer(&self, caller: &str, id: &str, text: String) -> bool {
        let answer = json!(QuestionAnswer { answer: Some(text) });
        let asked = self.take(caller, id, false);
        asked.is_some_and(|asked| asked.answers.answer(asked.request_id, Ok(answer)))
    }

    fn take(&self, caller: &str, id: &str, is_approval: bool) -> Option<Asked> {
        let key = (caller.to_owned(), id.to_owned());
        let mut pending = lock(&self.0);
        if pending.get(&key)?.approval.is_some() != is_approval {
            return None;
        }
        pending.remove(&key)
    }
}

/// One stream's share of the pending questions. Dropping it takes them back.
pub(super) struct StreamQuestions {
    all: Arc<PendingQuestions>,
    caller: String,
    pub answers: Arc<PendingAnswers>,
    /// The ids that the client was sent.
    ids: Vec<String>,
}

impl StreamQuestions {
    pub fn new(all: Arc<PendingQuestions>, caller: &str) -> Self {
        Self {
            all,
            caller: caller.into(),
            answers: Arc::default(),
            ids: Vec::new(),
        }
    }

    /// Has an answer to `id` go to the request `request_id`.
    pub fn add(&mut self, id: String, request_id: u64, approval: Option<Box<Approval>>) {
        let asked = Asked {
            answers: self.answers.clone(),
            request_id,
            approval,
        };
        lock(&self.all.0).insert((self.caller.clone(), id.clone()), asked);
        self.ids.push(id);
    }
}

impl Drop for StreamQuestions {
    fn drop(&mut self) {
        let mut pending = lock(&self.all.0);
        for id in self.ids.drain(..) {
            pending.remove(&(self.caller.clone(), id));
        }
    }
}
