use std::path::Path;
use std::sync::Arc;

use colossus_core::agent::Agent;
use serde::Serialize;

use crate::compose::Setup;
use crate::{
    Approvals, Audit, Caller, DecisionInfo, Effective, Error, ErrorKind, GoalInfo, JobInfo, Open, PlanInfo, Records,
    Report, ResearchInfo, Result, RunBuilder, Runs, Sessions, TaskInfo,
};

/// An open workspace, as one [`Caller`] may use it. Clones share everything, and the last one to drop closes the store.
///
/// ```
/// # use colossus_sdk::{Caller, Colossus, Model};
/// # #[tokio::main] async fn main() -> colossus_sdk::Result<()> {
/// let colossus = Colossus::open_workspace(".", Caller::app("com.example.notes")).model(Model::echo()).in_memory().await?;
/// assert_eq!(colossus.run("Hello").await?.text(), "Hello");
/// colossus.shutdown().await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Colossus {
    pub(crate) agent: Agent,
    pub(crate) setup: Arc<Setup>,
    #[cfg(feature = "worker")]
    pub(crate) remote: Option<crate::worker::Remote>,
}

/// Returns from a method with the worker's answer, if the handle is on one.
macro_rules! via_worker {
    ($colossus:expr, $($call:tt)+) => {
        #[cfg(feature = "worker")]
        if let Some(remote) = &$colossus.remote {
            return remote.$($call)+.await;
        }
    };
}

pub(crate) use via_worker;

impl Colossus {
    pub(crate) fn new(agent: Agent, setup: Setup) -> Self {
        Self {
            agent,
            setup: Arc::new(setup),
            #[cfg(feature = "worker")]
            remote: None,
        }
    }

    /// Starts to open the folder `workspace`. Choose a model, tools and state on the builder, then await it.
    pub fn open_workspace(workspace: impl AsRef<Path>, caller: Caller) -> Open {
        Open::new(workspace.as_ref().into(), caller)
    }

    /// A narrower handle on the same store, for one user or tenant.
    ///
    /// It has only what both callers are granted, and sees only what was made through a handle of the same name.
    ///
    /// ```
    /// # async fn example(colossus: colossus_sdk::Colossus) -> colossus_sdk::Result<()> {
    /// use colossus_sdk::{Budget, Caller};
    ///
    /// let alice = Caller::user("alice").tools(["orders.find"]).budget(Budget::new().tokens(1_000_000));
    /// colossus.for_caller(alice).run("Where is my order?").await?;
    /// # Ok(()) }
    /// ```
    pub fn for_caller(&self, caller: Caller) -> Self {
        Self {
            agent: self.agent.for_caller(&caller),
            setup: self.setup.clone(),
            // A worker knows only the enrolled caller, so a narrower one gets nothing.
            #[cfg(feature = "worker")]
            remote: None,
        }
    }

    /// Whose handle this is.
    pub fn caller(&self) -> &Caller {
        &self.agent.caller
    }

    /// Prepares a run. Await it for the answer, or [`start`](RunBuilder::start) it to follow its events.
    pub fn run(&self, prompt: impl Into<String>) -> RunBuilder {
        RunBuilder::new(self.clone(), prompt.into())
    }

    /// Calls one of the tools on offer without a model. It is checked, approved and journaled like a model's call.
    pub fn call_tool<A: Serialize>(
        &self,
        name: &str,
        arguments: A,
    ) -> impl Future<Output = Result<String>> + Send + use<A> {
        let (Self { agent, setup, .. }, name, arguments) =
            (self.clone(), name.to_owned(), serde_json::to_string(&arguments));
        async move {
            let unusable = |cause| Error::new(ErrorKind::InvalidInput, "the arguments are not JSON").with_source(cause);
            setup.connector.credentials.read_vault().await;
            agent.call_tool(name, arguments.map_err(unusable)?).await
        }
    }

    /// Cancels all that any handle of this workspace is doing, and returns once each ending is in the journal.
    ///
    /// Call it before the process exits. Without it, the next open closes those runs as if after a crash.
    pub async fn shutdown(self) {
        self.agent.runtime.cancel_all().await;
    }

    /// The caller's conversations.
    pub fn sessions(&self) -> Sessions {
        Sessions(self.clone())
    }

    /// The caller's runs.
    pub fn runs(&self) -> Runs {
        Runs(self.clone())
    }

    /// The approvals that the caller's runs are parked for.
    pub fn approvals(&self) -> Approvals {
        Approvals(self.clone())
    }

    /// The jobs of the caller's child agents.
    pub fn agents(&self) -> Records<JobInfo> {
        Records::new(self)
    }

    /// The caller's plans.
    pub fn plans(&self) -> Records<PlanInfo> {
        Records::new(self)
    }

    /// The caller's goals.
    pub fn goals(&self) -> Records<GoalInfo> {
        Records::new(self)
    }

    /// The tasks of the caller's sessions.
    pub fn tasks(&self) -> Records<TaskInfo> {
        Records::new(self)
    }

    /// The decisions of the caller's sessions.
    pub fn decisions(&self) -> Records<DecisionInfo> {
        Records::new(self)
    }

    /// The caller's memories.
    #[cfg(feature = "memory")]
    pub fn memories(&self) -> crate::Memories {
        crate::Memories(self.clone())
    }

    /// The caller's workflows, with their runs and triggers.
    #[cfg(feature = "workflows")]
    pub fn workflows(&self) -> crate::workflow::Workflows {
        crate::workflow::Workflows(self.clone())
    }

    /// The caller's research.
    pub fn research(&self) -> Records<ResearchInfo> {
        Records::new(self)
    }

    /// All that the caller, and the narrower ones within it, have ever spent in this store.
    pub async fn spent(&self) -> Result<crate::Spent> {
        self.agent.spent().await
    }

    /// The providers and models.
    pub fn providers(&self) -> crate::Providers {
        crate::Providers { colossus: self.clone(), explains: false }
    }

    /// The MCP servers.
    #[cfg(feature = "mcp")]
    pub fn mcp(&self) -> crate::Mcp {
        crate::Mcp(self.clone())
    }

    /// The plugins in the home.
    #[cfg(feature = "plugins")]
    pub fn plugins(&self) -> crate::Plugins {
        crate::Plugins(self.clone())
    }

    /// The imported APIs in the home.
    #[cfg(feature = "integrations")]
    pub fn integrations(&self) -> crate::Integrations {
        crate::Integrations(self.clone())
    }

    /// The evidence of everything in this store.
    pub fn audit(&self) -> Audit {
        Audit(self.clone())
    }

    /// The caller's effects whose outcome is not known.
    pub fn effects(&self) -> crate::Effects {
        crate::Effects(self.clone())
    }

    /// Why the state can only be inspected, if opening found it damaged. Whatever would append to it gives this error.
    pub fn damage(&self) -> Option<Error> {
        self.agent.runtime.journal.damage()
    }

    /// The configuration in force, and what this caller's models may see and do.
    pub fn effective(&self) -> Effective {
        Effective::new(&self.setup, &self.agent.runtime.gateway, self.caller())
    }

    /// Finds out which of the sandbox's protections work on this machine, by trying each in a temporary folder.
    #[cfg(feature = "shell")]
    pub async fn check_sandbox(&self) -> Result<Report> {
        crate::adapters::process::examine(&self.setup.config.0.sandbox).await
    }

    /// Checks that the access rules name real tools and actions, and let a model be called, and that any policy
    /// gives a decision.
    pub async fn check_policy(&self) -> Report {
        Report::of_policy(self).await
    }

    /// Checks the journal, the open runs and the instruction files. It changes nothing.
    pub async fn check_state(&self) -> Result<Report> {
        Report::of_state(self).await
    }
}

impl std::fmt::Debug for Colossus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Colossus").field("workspace", &self.setup.workspace).field("caller", self.caller()).finish()
    }
}
