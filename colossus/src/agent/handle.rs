//! The way into a runtime for one caller.

use std::fmt::Display;
use std::sync::Arc;

use super::control::Control;
use super::records::RecordStore;
use super::run::{Runner, Runtime};
use crate::contracts::{Caller, Result, Rules, RunOrigin, Scope};
use crate::gateway::LocalTerms;
use crate::journal::{Journal, Kind};
use crate::ports::Client;

/// A runtime as one caller may use it. It does nothing itself, and hands out the parts that do.
#[derive(Clone)]
pub struct Agent {
    pub runtime: Arc<Runtime>,
    pub caller: Caller,
    /// In a worker, the client that is asked first. If nobody answers, the run is parked.
    pub client: Option<Arc<dyn Client>>,
    /// Shared by all that a workflow run starts, so that an approver gets one question at a time.
    pub(crate) asking: Option<Arc<tokio::sync::Mutex<()>>>,
}

impl Agent {
    pub fn new(runtime: Arc<Runtime>, caller: Caller) -> Self {
        Self {
            runtime,
            caller,
            client: None,
            asking: None,
        }
    }

    /// Returns the part that reads and changes this caller's records.
    pub fn records(&self) -> RecordStore {
        RecordStore::new(self.runtime.leases.storage.clone(), self.caller.clone())
    }

    /// Returns the part that starts, resumes and queues this caller's runs.
    pub fn runner(&self) -> Runner {
        let mut terms = LocalTerms::default();
        terms.client = self.client.clone();
        Runner {
            runtime: self.runtime.clone(),
            records: self.records(),
            asking: self.asking.clone(),
            terms: Arc::new(terms),
        }
    }

    /// Returns the part that does what this caller asks outside a run.
    pub fn control(&self) -> Control {
        Control::new(self.runner())
    }

    /// Returns the whole journal. Fails unless the caller may read and maintain all of it.
    pub fn whole_journal(&self) -> Result<&Arc<Journal>> {
        self.caller.require(Scope::AuditRead)?;
        Ok(&self.runtime.journal)
    }

    /// Returns the agent of a narrower caller within this one.
    pub fn for_caller(&self, caller: &Caller) -> Self {
        Self {
            caller: self.caller.narrowed(caller),
            asking: None,
            ..self.clone()
        }
    }

    /// Returns the agent of the caller that has a run, an approval or an effect: this one, or one
    /// within it. It has this caller's grant.
    pub async fn for_owner_of(&self, kind: Kind, id: impl Display) -> Result<Self> {
        let owner = self.runner().for_owner_of(kind, id).await?;
        Ok(Self {
            caller: owner.caller().clone(),
            ..self.clone()
        })
    }

    /// Returns this agent for resuming work on behalf of a client that asks for these rules.
    pub fn with_rules(&self, rules: Option<Arc<Rules>>) -> Self {
        self.with_origin(RunOrigin {
            rules,
            ..(*self.caller.origin).clone()
        })
    }

    /// Returns this agent for work that is part of `origin`, and bounded by it.
    pub(crate) fn with_origin(&self, origin: RunOrigin) -> Self {
        Self {
            caller: self.caller.within(origin),
            ..self.clone()
        }
    }

    /// Returns the agent of the caller that left `grant` with some work. That must be this
    /// caller, or one within it.
    #[cfg(feature = "workflow")]
    pub(crate) fn acting_for(&self, grant: &crate::contracts::Grant) -> Self {
        Self {
            caller: self.caller.acting_for(grant),
            ..self.clone()
        }
    }
}
