//! Drives the cloud's runs, and holds the questions that their models ask.
//!
//! A run is queued under its task's id, so a repeated start finds it. It is queued again after a
//! crash, and after each answer to an approval. Its driver takes it from the queue each time.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use colossus_core::agent::{Halt, new_id};
use colossus_core::contracts::{
    Answer, Approval, Error, ErrorKind, LocalContext, Result, RunId, RunInfo, RunStatus, Scope,
    SessionId,
};
use colossus_core::domain::lock;
use colossus_core::ports::Client;
use tokio::sync::{oneshot, watch};

use super::pb;
use crate::base::task_stopped;
use crate::call::{Follower, Local};
use crate::ops::run_request::RunRequest;

/// How often a run that waits is looked at. The machine's owner may have answered or cancelled it.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// Twice what a server lets an agent have. One that asks for more is not trusted with them.
const MAX_RUNS: usize = 32;

/// The local context of the cloud's runs. A worker lacks it, so it leaves them to the connector,
/// which alone can pass their questions on.
struct DrivenByConnector;

pub(super) struct Drivers {
    /// The workspace, for the connector's own caller.
    pub local: Local,
    runs: Mutex<HashMap<RunId, Driven>>,
    /// Marks that something about a run may have changed.
    changes: watch::Sender<()>,
    closing: Halt,
}

#[derive(Default)]
struct Driven {
    /// Why it cannot be taken from the queue.
    problem: Option<String>,
    question: Option<(pb::Question, oneshot::Sender<Option<String>>)>,
}

/// What one run asks its approvals and questions of.
struct RemoteClient {
    drivers: Arc<Drivers>,
    run: RunId,
}

impl Drivers {
    pub fn new(mut local: Local) -> Arc<Self> {
        local.agent.client = None;
        local.follower = Follower {
            local_context: LocalContext::new(DrivenByConnector),
            ..Follower::default()
        };
        Arc::new(Self {
            local,
            runs: Mutex::default(),
            changes: watch::Sender::new(()),
            closing: Halt::default(),
        })
    }

    /// Starts a task's run, or returns the one that it has.
    pub async fn start(
        self: &Arc<Self>,
        task_id: String,
        prompt: String,
        session_id: Option<SessionId>,
    ) -> Result<RunInfo> {
        self.check_room()?;
        let request = RunRequest {
            prompt,
            session_id,
            ..RunRequest::default()
        };
        let mut new = request.into_new_run(&self.local).await?;
        // The user's own instructions are private, and a model would repeat them if it were asked.
        new.instructions = self
            .local
            .setup
            .instructions
            .without_home()
            .snapshot(None)
            .await?;
        new.origin.rules = self.local.asked_rules.clone();
        let run = self.local.agent.runner().queue(new, Some(task_id)).await?;
        self.drive(run.id)?;
        Ok(run)
    }

    /// Drives a run to its end, unless that is being done.
    pub fn drive(self: &Arc<Self>, id: RunId) -> Result<()> {
        if lock(&self.runs).contains_key(&id) {
            return Ok(());
        }
        self.check_room()?;
        match lock(&self.runs).entry(id) {
            Entry::Occupied(_) => return Ok(()),
            Entry::Vacant(place) => place.insert(Driven::default()),
        };
        let drivers = self.clone();
        tokio::spawn(async move {
            drivers.drive_to_end(id).await;
            lock(&drivers.runs).remove(&id);
            drivers.wake();
        });
        Ok(())
    }

    fn check_room(&self) -> Result<()> {
        if lock(&self.runs).len() < MAX_RUNS {
            return Ok(());
        }
        let cause = format!("the connector has {MAX_RUNS} runs that have not ended");
        Err(Error::new(ErrorKind::RateLimited, cause).with_remedy("cancel some"))
    }

    /// Takes no more runs from the queue. One that is running goes on, until it asks a question.
    pub fn close(&self) {
        self.closing.suspend();
    }

    pub fn wake(&self) {
        self.changes.send_replace(());
    }

    pub fn changes(&self) -> Changes {
        Changes(self.changes.subscribe())
    }

    pub fn problem_of(&self, id: RunId) -> Option<String> {
        lock(&self.runs).get(&id)?.problem.clone()
    }

    pub fn question_of(&self, id: RunId) -> Option<pb::Question> {
        Some(lock(&self.runs).get(&id)?.question.as_ref()?.0.clone())
    }

    pub fn answer_question(&self, id: &str, answer: Option<String>) -> Result<()> {
        let asked = lock(&self.runs)
            .values_mut()
            .find_map(|run| run.question.take_if(|(question, _)| question.id == id));
        self.wake();
        let sent = asked.and_then(|(_, sender)| sender.send(answer).ok());
        sent.ok_or_else(|| Error::new(ErrorKind::NotFound, "that question is no longer asked"))
    }

    /// Returns the approvals for which a run is parked, oldest first.
    pub async fn approvals_of(&self, id: RunId) -> Result<Vec<Approval>> {
        let page = self
            .local
            .page(Some(crate::call::MAX_PAGE), None::<RunId>)?;
        let mut approvals = self.local.agent.records().approvals(page).await?;
        approvals.retain(|approval| approval.request.run_id == Some(id));
        approvals.reverse();
        Ok(approvals)
    }

    async fn drive_to_end(self: &Arc<Self>, id: RunId) {
        let mut changes = self.changes();
        while self.closing.check().is_ok() {
            let problem = match self.advance(id).await {
                Ok(RunStatus::Queued | RunStatus::Running | RunStatus::Waiting) => None,
                Ok(_) => return,
                Err(error) => match error.kind() {
                    ErrorKind::NotFound => return,
                    // Someone else has just done something with it.
                    ErrorKind::Busy | ErrorKind::Conflict | ErrorKind::Waiting => None,
                    _ => Some(error.to_string()),
                },
            };
            if let Some(run) = lock(&self.runs).get_mut(&id) {
                run.problem = problem;
            }
            changes.next().await;
        }
    }

    /// Resumes a run if it can go on, and returns its status once it has stopped.
    async fn advance(self: &Arc<Self>, id: RunId) -> Result<RunStatus> {
        let agent = &self.local.agent;
        let status = agent.records().run(id).await?.status;
        match status {
            RunStatus::Queued => self.resume(id).await,
            // Its approvals have expired.
            RunStatus::Waiting if self.approvals_of(id).await?.is_empty() => self.resume(id).await,
            // The process that drives it may have died.
            RunStatus::Running => agent.recover().await.map(|()| status),
            _ => Ok(status),
        }
    }

    async fn resume(self: &Arc<Self>, id: RunId) -> Result<RunStatus> {
        let mut agent = self.local.agent.with_rules(self.local.asked_rules.clone());
        agent.client = Some(Arc::new(RemoteClient {
            drivers: self.clone(),
            run: id,
        }));
        let runner = agent.runner().with_terms(self.local.local_terms(None)?)?;
        let mut started = runner.resume(id, None).await?;
        self.change(id, |run| run.problem = None);

        // After the connector has closed, nobody can answer a question, so the run goes back to the queue.
        // Once the next connector has resumed it, its model can ask again.
        let asks_after_closing = async {
            let mut changes = self.changes();
            self.closing.stopped().await;
            while self.question_of(id).is_none() {
                changes.next().await;
            }
        };
        let ended = tokio::select! {
            ended = &mut started.task => ended,
            () = asks_after_closing => {
                started.halt.suspend();
                started.task.await
            }
        };
        self.change(id, |run| *run = Driven::default());
        Ok(ended.map_err(task_stopped)?.status)
    }

    fn change(&self, id: RunId, change: impl FnOnce(&mut Driven)) {
        if let Some(run) = lock(&self.runs).get_mut(&id) {
            change(run);
        }
        self.wake();
    }
}

/// Tells when to look at a run again.
pub(super) struct Changes(watch::Receiver<()>);

impl Changes {
    /// Returns at once if something has changed since the last call.
    pub async fn next(&mut self) {
        let _ = tokio::time::timeout(POLL_INTERVAL, self.0.changed()).await;
    }
}

#[async_trait]
impl Client for RemoteClient {
    async fn approve(&self, _: Approval) -> Option<Answer> {
        None
    }

    /// So an approval outlasts any link and any process.
    fn parks_approvals(&self) -> bool {
        true
    }

    async fn ask(&self, text: String) -> Option<String> {
        self.drivers
            .local
            .agent
            .caller
            .require(Scope::PromptsRespond)
            .ok()?;
        let (sender, answer) = oneshot::channel();
        let question = pb::Question { id: new_id(), text };
        self.drivers
            .change(self.run, |run| run.question = Some((question, sender)));
        answer.await.ok()?.filter(|text| !text.is_empty())
    }
}
