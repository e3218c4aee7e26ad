//! The threads that have a run under way or prompts in their queue.
//!
//! They are kept here, so that a run goes on, and is shown whole, whatever the page does meanwhile.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use colossus_client::{Call, Sidecar};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{Host, Update, lock};
use crate::problem::{Problem, Result};
use crate::settings::Workspace;

/// How many prompts a page of a thread has.
const PAGE_TURNS: usize = 10;
const MAX_QUEUED: usize = 8;

#[derive(Default)]
pub struct Threads {
    last_serial: u64,
    /// By the id of a session.
    active: HashMap<String, Thread>,
}

#[derive(Default)]
struct Thread {
    workspace: String,
    run: Option<LiveRun>,
    queue: VecDeque<Work>,
    /// A run has completed, and the first prompt of the queue is being started.
    is_between_runs: bool,
}

struct LiveRun {
    shown: ShownRun,
    /// The thread's latest page as it was before the run.
    page: Value,
    call_id: u64,
    stop: Arc<Notify>,
}

#[derive(Clone, Serialize)]
struct ShownRun {
    /// Tells its events from those of the thread's other runs.
    serial: u64,
    prompt: Option<String>,
    attachments: Vec<String>,
    events: Vec<Value>,
}

/// What a run is to do.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum Work {
    Prompt {
        prompt: String,
        #[serde(default)]
        attachments: Vec<Attachment>,
        /// The run only reads, and its answer becomes a plan.
        #[serde(default)]
        plan: bool,
    },
    Plan {
        execute_plan_id: String,
    },
    Resume {
        resume: String,
    },
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Attachment {
    name: String,
    base64: String,
}

/// A thread as the page opens it.
#[derive(Serialize)]
pub struct OpenThread {
    session: Value,
    page: Value,
    live: Option<ShownRun>,
    queue: Vec<String>,
}

impl Threads {
    /// The sessions of a Workspace that have a run under way.
    pub fn running_in(&self, workspace: &str) -> Vec<String> {
        let running = self
            .active
            .iter()
            .filter(|(_, thread)| thread.workspace == workspace && thread.run.is_some());
        running.map(|(session, _)| session.clone()).collect()
    }

    pub fn session_of_call(&self, workspace: &str, call_id: Option<u64>) -> Option<String> {
        let (session, _) = self.active.iter().find(|(_, thread)| {
            thread.workspace == workspace
                && thread
                    .run
                    .as_ref()
                    .is_some_and(|run| Some(run.call_id) == call_id)
        })?;
        Some(session.clone())
    }

    fn of(&mut self, workspace: &str, session: &str) -> Option<&mut Thread> {
        self.active
            .get_mut(session)
            .filter(|thread| thread.workspace == workspace)
    }
}

impl Work {
    fn prompt(&self) -> Option<String> {
        match self {
            Self::Prompt { prompt, .. } => Some(prompt.clone()),
            _ => None,
        }
    }

    fn attachment_names(&self) -> Vec<String> {
        match self {
            Self::Prompt { attachments, .. } => {
                attachments.iter().map(|file| file.name.clone()).collect()
            }
            _ => Vec::new(),
        }
    }

    fn start(&self, sidecar: &Sidecar, session: &str) -> Result<Call> {
        if let Self::Resume { resume } = self {
            return Ok(sidecar.stream("runs.resume", json!({"id": resume}))?);
        }
        let mut request = json!(self);
        request["session_id"] = session.into();
        Ok(sidecar.stream("runs.start", request)?)
    }
}

/// Reads the page of a thread that ends before a place, or its latest one.
pub async fn read_page(sidecar: &Sidecar, session: &str, before: Option<u64>) -> Result<Value> {
    let request = json!({"id": session, "limit": PAGE_TURNS, "before": before});
    Ok(sidecar.call("sessions.latest-messages", request).await?)
}

impl Host {
    pub(super) async fn open_thread(
        self: &Arc<Self>,
        workspace: &Workspace,
        session: &str,
    ) -> Result<OpenThread> {
        let sidecar = self.sidecar(workspace).await?;
        let mut opened = OpenThread {
            session: sidecar
                .call("sessions.show", json!({"id": session}))
                .await?,
            page: read_page(&sidecar, session, None).await?,
            live: None,
            queue: Vec::new(),
        };
        if let Some(thread) = lock(&self.threads).of(&workspace.id, session) {
            opened.queue = thread.queue.iter().filter_map(Work::prompt).collect();
            if let Some(run) = &thread.run {
                opened.page = run.page.clone();
                opened.live = Some(run.shown.clone());
            }
        }
        Ok(opened)
    }

    /// Starts a run, and returns once the sidecar has accepted it. After it has completed, the
    /// thread's queue goes on.
    pub(super) async fn start_run(
        self: &Arc<Self>,
        workspace: &Workspace,
        session: &str,
        work: Work,
    ) -> Result<()> {
        let mut run = self.begin(workspace, session, &work).await?;
        let (host, workspace, session) = (self.clone(), workspace.clone(), session.to_owned());
        tokio::spawn(async move {
            while let Some(next) = host.follow(&session, run).await {
                match host.begin(&workspace, &session, &next).await {
                    Ok(begun) => run = begun,
                    // It waits for the person, who sees the cause on sending it.
                    Err(_) => return host.put_back(&workspace.id, &session, next),
                }
            }
        });
        Ok(())
    }

    /// Holds a prompt until the thread's run has completed.
    pub(super) async fn queue(
        self: &Arc<Self>,
        workspace: &Workspace,
        session: &str,
        work: Work,
    ) -> Result<()> {
        if let Some(thread) = lock(&self.threads)
            .of(&workspace.id, session)
            .filter(|thread| thread.run.is_some() || thread.is_between_runs)
        {
            if thread.queue.len() >= MAX_QUEUED {
                return Err(Problem::new(
                    "busy",
                    "eight prompts are waiting",
                    "let one go first",
                ));
            }
            thread.queue.push_back(work);
            self.tell(Update::Thread {
                session: session.into(),
            });
            return Ok(());
        }
        self.start_run(workspace, session, work).await
    }

    /// Removes a prompt from a thread's queue.
    pub(super) fn take_queued(&self, workspace: &str, session: &str, index: usize) -> Option<Work> {
        let work = lock(&self.threads)
            .of(workspace, session)?
            .queue
            .remove(index)?;
        self.tell(Update::Thread {
            session: session.into(),
        });
        Some(work)
    }

    pub(super) fn stop(&self, workspace: &str, session: &str) {
        if let Some(run) = lock(&self.threads)
            .of(workspace, session)
            .and_then(|thread| thread.run.as_ref())
        {
            run.stop.notify_one();
        }
    }

    fn put_back(&self, workspace: &str, session: &str, work: Work) {
        let mut threads = lock(&self.threads);
        let thread = threads.active.entry(session.into()).or_default();
        thread.workspace = workspace.into();
        thread.queue.push_front(work);
        thread.is_between_runs = false;
        self.tell(Update::Thread {
            session: session.into(),
        });
    }

    async fn begin(
        self: &Arc<Self>,
        workspace: &Workspace,
        session: &str,
        work: &Work,
    ) -> Result<Begun> {
        let sidecar = self.sidecar(workspace).await?;
        let page = read_page(&sidecar, session, None).await?;
        let stop = Arc::new(Notify::new());
        // The call is listed before the sidecar can ask anything about it.
        let mut call = {
            let mut threads = lock(&self.threads);
            threads.last_serial += 1;
            let serial = threads.last_serial;
            let thread = threads.active.entry(session.into()).or_default();
            if thread.run.is_some() {
                return Err(Problem::new(
                    "busy",
                    "this thread has a run",
                    "queue the prompt",
                ));
            }
            let call = work.start(&sidecar, session)?;
            let shown = ShownRun {
                serial,
                prompt: work.prompt(),
                attachments: work.attachment_names(),
                events: Vec::new(),
            };
            thread.workspace.clone_from(&workspace.id);
            thread.is_between_runs = false;
            thread.run = Some(LiveRun {
                shown,
                page,
                call_id: call.id(),
                stop: stop.clone(),
            });
            call
        };
        self.tell_of_run(session);
        match call.next().await {
            Some(started) => self.record(session, started.data),
            None => {
                self.end(session, false);
                call.reply::<Value>().await?;
                return Err(Problem::invalid("the run did not start", "try again"));
            }
        }
        Ok(Begun {
            sidecar,
            call,
            stop,
        })
    }

    /// Passes a run's events on until it stops. If it has completed, returns what is queued next.
    async fn follow(&self, session: &str, mut run: Begun) -> Option<Work> {
        loop {
            tokio::select! {
                event = run.call.next() => match event {
                    Some(event) => self.record(session, event.data),
                    None => break,
                },
                () = run.stop.notified() => run.call.cancel(),
            }
        }
        let reply = run.call.reply::<Value>().await;
        // With its sidecar idle, the page's next call starts one with any new settings.
        drop(run.sidecar);
        self.end(session, reply.is_ok_and(|run| run["status"] == "completed"))
    }

    fn record(&self, session: &str, event: Value) {
        let mut threads = lock(&self.threads);
        if let Some(run) = threads
            .active
            .get_mut(session)
            .and_then(|thread| thread.run.as_mut())
        {
            let (serial, index) = (run.shown.serial, run.shown.events.len());
            run.shown.events.push(event.clone());
            self.tell(Update::Event {
                session: session.into(),
                serial,
                index,
                event,
            });
        }
    }

    /// Notes that a thread's run has stopped and, with `goes_on`, takes what is queued next.
    fn end(&self, session: &str, goes_on: bool) -> Option<Work> {
        let mut threads = lock(&self.threads);
        let thread = threads.active.get_mut(session)?;
        let next = goes_on.then(|| thread.queue.pop_front()).flatten();
        thread.run = None;
        thread.is_between_runs = next.is_some();
        if thread.queue.is_empty() && next.is_none() {
            threads.active.remove(session);
        }
        self.tell_of_run(session);
        next
    }

    fn tell_of_run(&self, session: &str) {
        self.tell(Update::Thread {
            session: session.into(),
        });
        self.tell(Update::State);
    }
}

/// A run that the sidecar has accepted.
struct Begun {
    /// Keeps the sidecar from counting as idle.
    sidecar: Arc<Sidecar>,
    call: Call,
    stop: Arc<Notify>,
}
