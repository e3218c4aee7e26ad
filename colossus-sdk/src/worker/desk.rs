//! The questions that runs have put to the clients who follow them.

use colossus_core::agent::new_id;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use colossus_core::domain::lock;
use colossus_core::ports::Attendant;
use tokio::sync::{mpsc, oneshot};

use super::pb::{self, live_event::Kind};
use super::wire::convert;
use crate::ports::async_trait;
use crate::{Answer, Approval};

/// By the caller who may answer, and the question's id.
#[derive(Default)]
pub(super) struct Desk {
    approvals: Open<(Approval, oneshot::Sender<Answer>)>,
    prompts: Open<oneshot::Sender<String>>,
}

type Open<T> = Mutex<HashMap<(String, String), T>>;

/// One client's live stream. With none, a run's approvals park it.
pub(super) struct Attached {
    pub desk: Arc<Desk>,
    pub caller: String,
    pub attendance: pb::Attendance,
    pub events: mpsc::UnboundedSender<Kind>,
}

impl Desk {
    /// Returns the approval, if a run was waiting for it here.
    pub fn approve(&self, caller: &str, id: &str, answer: Answer) -> Option<Approval> {
        let (approval, reply) = lock(&self.approvals).remove(&(caller.into(), id.into()))?;
        reply.send(answer).ok().map(|()| approval)
    }

    pub fn answer(&self, caller: &str, id: &str, text: String) -> Option<()> {
        lock(&self.prompts).remove(&(caller.into(), id.into()))?.send(text).ok()
    }
}

impl Attached {
    pub fn nobody() -> Arc<dyn Attendant> {
        Arc::new(Self {
            desk: Arc::default(),
            caller: String::new(),
            attendance: Default::default(),
            events: mpsc::unbounded_channel().0,
        })
    }

    async fn put<T, A>(
        &self,
        open: &Open<T>,
        (id, entry): (String, T),
        question: Kind,
        answer: oneshot::Receiver<A>,
    ) -> Option<A> {
        /// Takes the question back, also if the run is cancelled meanwhile.
        struct Put<'a, T>(&'a Open<T>, (String, String));
        impl<T> Drop for Put<'_, T> {
            fn drop(&mut self) {
                lock(self.0).remove(&self.1);
            }
        }
        let put = Put(open, (self.caller.clone(), id));
        lock(open).insert(put.1.clone(), entry);
        self.events.send(question).ok()?;
        tokio::select! {
            biased;
            answer = answer => answer.ok(),
            () = self.events.closed() => None,
        }
    }
}

#[async_trait]
impl Attendant for Attached {
    async fn approve(&self, approval: Approval) -> Option<Answer> {
        let (question, (reply, answer)) =
            (self.attendance.approvals.then(|| convert(&approval).ok()).flatten()?, oneshot::channel());
        self.put(&self.desk.approvals, (approval.id.to_string(), (approval, reply)), Kind::Asked(question), answer)
            .await
    }

    async fn ask(&self, text: String) -> Option<String> {
        let (id, (reply, answer)) = (self.attendance.prompts.then(new_id)?, oneshot::channel());
        self.put(&self.desk.prompts, (id.clone(), reply), Kind::Question(pb::TextFor { id, text }), answer)
            .await
            .filter(|text| !text.is_empty())
    }
}
