//! Runs and sessions: the loop, its recovery, and the queries over what it recorded.

mod activity;
mod background;
mod backlog;
mod calls;
mod children;
mod claims;
mod compaction;
mod control;
mod credentials;
mod driver;
mod effects;
mod forks;
mod halt;
mod jobs;
mod launch;
mod lineage;
mod output;
mod playback;
mod progress;
mod queries;
mod queue;
mod records;
mod recovery;
mod released;
mod replay;
mod request;
mod scheduler;
mod session;
mod signals;
mod simulation;
mod steering;
mod timeline;
mod turn;
mod undo;
mod watch;

use std::sync::Arc;

use crate::context::ContextSettings;
use crate::contracts::{Budget, Caller, Error, ErrorKind, Grant, Remit, Result, Scope, SessionId};
use crate::gateway::{Call, Gateway};
use crate::journal::Journal;
use crate::ports::{Attendant, FileHash};
use activity::Activity;

pub use background::Recall;
pub use backlog::Shift;
pub use credentials::{Credential, CredentialState, new_id};
pub use halt::Halt;
pub use jobs::NewJob;
pub use launch::Started;
pub use output::TypeCheck;
pub use queries::Page;
pub use replay::OWN_INSTRUCTIONS;
pub(crate) use request::title_of;
pub use request::{NewRun, check_prompt};
pub(crate) use session::session_stream;
pub use steering::Steering;
pub use watch::Watch;
#[cfg(feature = "workflow")]
pub(crate) use {backlog::Backlog, recovery::outcome_unknown};

/// The role of a run that names none.
pub const PRIMARY_ROLE: &str = "primary";

/// All that the handles of one open workspace share.
pub struct Runtime {
    pub journal: Arc<Journal>,
    pub gateway: Arc<Gateway>,
    pub(crate) limits: Limits,
    file_hash: FileHash,
    activity: Arc<Activity>,
    recall: Option<Arc<dyn Recall>>,
    /// Held by the driver that looks for signals, with when one last did.
    listening: tokio::sync::Mutex<tokio::time::Instant>,
}

/// For every run.
#[derive(Clone, Copy)]
pub struct Limits {
    pub max_turns: u32,
    /// How many children of one run, or jobs of one drain, go on at once.
    pub max_children: usize,
    pub budget: Budget,
    pub context: ContextSettings,
}

impl Runtime {
    pub fn new(
        journal: Arc<Journal>,
        gateway: Arc<Gateway>,
        limits: Limits,
        file_hash: FileHash,
        recall: Option<Arc<dyn Recall>>,
    ) -> Self {
        let listening = tokio::sync::Mutex::new(tokio::time::Instant::now());
        Self { journal, gateway, limits, file_hash, activity: Arc::default(), recall, listening }
    }

    /// A budget that someone else asks for, kept within the workspace's.
    pub fn at_most(&self, asked: Budget) -> Budget {
        asked.within(self.limits.budget)
    }

    /// How many streams it is driving.
    pub fn active(&self) -> usize {
        self.activity.count()
    }

    pub async fn cancel_all(&self) {
        self.activity.cancel_all().await;
    }
}

/// The runtime as one caller may use it.
#[derive(Clone)]
pub struct Agent {
    pub runtime: Arc<Runtime>,
    pub caller: Caller,
    /// The tool call on whose behalf it acts, and with which its changes are committed.
    call: Option<Call>,
    /// Shared by a run and its children, so that an approver gets one question at a time.
    pub(crate) asking: Option<Arc<tokio::sync::Mutex<()>>>,
    /// In a worker: who is asked first. If nobody answers, the run is parked.
    pub attendant: Option<Arc<dyn Attendant>>,
}

impl Agent {
    pub fn new(runtime: Arc<Runtime>, caller: Caller) -> Self {
        Self { runtime, caller, call: None, asking: None, attendant: None }
    }

    /// The agent for a built-in tool to act through.
    pub fn of(call: &Call) -> Self {
        Self {
            call: Some(call.clone()),
            ..Self::new(children::Post::of(&call.frame).runtime.clone(), call.caller().clone())
        }
    }

    /// The same caller, with its records in another journal.
    pub fn on(&self, journal: Arc<Journal>) -> Self {
        let Runtime { gateway, limits, file_hash, .. } = &*self.runtime;
        Self::new(Arc::new(Runtime::new(journal, gateway.clone(), *limits, *file_hash, None)), self.caller.clone())
    }

    /// The caller that left this grant with some work. It must be this one, or one within it.
    pub(crate) fn acting_for(&self, grant: &Grant) -> Self {
        Self { caller: self.caller.acting_for(grant), call: None, ..self.clone() }
    }

    pub(crate) fn within(&self, remit: Remit) -> Self {
        Self { caller: self.caller.within(remit), ..self.clone() }
    }

    /// The whole journal, for a caller who may read and look after it.
    pub fn whole_journal(&self) -> Result<&Arc<Journal>> {
        self.caller.require(Scope::AuditRead).map(|()| &self.runtime.journal)
    }

    pub fn for_caller(&self, caller: &Caller) -> Self {
        Self { attendant: self.attendant.clone(), ..Self::new(self.runtime.clone(), self.caller.narrowed(caller)) }
    }
}

fn parked(session: SessionId) -> Error {
    Error::new(ErrorKind::Busy, format!("the latest run of session {session} is waiting for an approval or a worker"))
        .with_remedy("resume or cancel that run first")
}
