//! An open workspace, as the body of an operation uses it.

use std::sync::Arc;

#[cfg(feature = "worker")]
use colossus_core::agent::Halt;
use colossus_core::agent::{Agent, Page};
use colossus_core::contracts::Scope;
use colossus_core::contracts::{Caller, Error, ErrorKind, Instructions, Result, Rules};
use colossus_core::gateway::LocalTerms;

use super::follower::Follower;
use crate::base::{Hook, Tool};
use crate::compose::{Effective, ModelChoice, Profiles, Setup};

/// The most records in one reply of a worker.
pub(crate) const MAX_PAGE: usize = 1000;
const DEFAULT_PAGE: usize = 100;

/// A workspace that is open in this process, for one caller and one call.
#[derive(Clone)]
pub(crate) struct Local {
    pub agent: Agent,
    pub setup: Arc<Setup>,
    /// The rules that a worker must keep to in the work which this call hands it.
    pub asked_rules: Option<Arc<Rules>>,
    /// The worker that took the call from one of its clients.
    #[cfg(feature = "worker")]
    pub worker: Option<Arc<ServingWorker>>,
    pub follower: Follower,
}

/// A worker that is serving clients.
#[cfg(feature = "worker")]
pub(crate) struct ServingWorker {
    /// The address of its public API.
    pub endpoint: Option<String>,
    /// Has it stop gracefully.
    pub closing: Halt,
}

impl Local {
    pub fn new(agent: Agent, setup: Setup) -> Self {
        Self {
            agent,
            asked_rules: setup.asked_rules.clone(),
            setup: Arc::new(setup),
            #[cfg(feature = "worker")]
            worker: None,
            follower: Follower::default(),
        }
    }

    /// The same workspace for a narrower caller.
    pub fn for_caller(&self, caller: &Caller) -> Self {
        Self {
            agent: self.agent.for_caller(caller),
            ..self.clone()
        }
    }

    /// The same workspace and caller in each chain that holds records of that caller, or of those
    /// within it.
    pub fn in_each_chain(&self) -> Vec<Self> {
        let agents = self.agent.in_each_chain().into_iter();
        agents
            .map(|agent| Self {
                agent,
                ..self.clone()
            })
            .collect()
    }

    /// Whether a worker took the call from one of its clients.
    pub fn is_served(&self) -> bool {
        #[cfg(feature = "worker")]
        return self.worker.is_some();
        #[cfg(not(feature = "worker"))]
        false
    }

    /// Fails if any chain can take no more commits until the workspace is opened again.
    #[cfg(feature = "worker")]
    pub async fn check_stores(&self) -> Result<()> {
        for journal in self.agent.chains().journals() {
            journal.check_store().await?;
        }
        Ok(())
    }

    /// The authority that is in force for the caller.
    pub fn effective(&self) -> Effective {
        Effective::new(&self.setup, &self.agent.runtime.gateway, &self.agent.caller)
    }

    /// The workspace's providers, models, roles and MCP servers.
    pub fn profiles(&self) -> Profiles {
        Profiles::new(&self.setup, &self.agent.runtime.gateway)
    }

    /// The part of a listing that a request asks for. A worker refuses one that is too long.
    pub fn page(&self, limit: Option<usize>, before: Option<impl ToString>) -> Result<Page> {
        let limit = limit.unwrap_or(DEFAULT_PAGE);
        if self.is_served() && limit > MAX_PAGE {
            let cause = format!("a worker lists at most {MAX_PAGE} records at once");
            return Err(Error::new(ErrorKind::InvalidInput, cause)
                .with_remedy("pass the last id of each page as `before`"));
        }
        Ok(Page {
            before: before.map(|id| id.to_string()),
            limit,
            within: false,
        })
    }

    /// Reads the instructions for one run, with `own` after all others.
    pub async fn instructions(&self, own: Option<String>) -> Result<Instructions> {
        self.setup.instructions.clone().snapshot(own).await
    }

    /// Returns the part of a run's terms that the follower has, with `model` if it has none. It
    /// fails if a tool, a hook or the model is unusable.
    pub fn local_terms(&self, model: Option<ModelChoice>) -> Result<LocalTerms> {
        let follower = &self.follower;
        let tools = follower.tools.iter().map(Tool::adapter).collect();
        let hooks = follower.hooks.iter().map(Hook::for_gateway).collect();
        let mut terms = LocalTerms::new(tools, hooks)?;
        terms.context = follower.local_context.clone();

        let model = model.map(|choice| choice.into_model_for(self.is_served()));
        if let Some(model) = follower.model.clone().or(model.transpose()?) {
            let plain_http_origins = &self.setup.config.0.sandbox.network_destinations;
            terms.route = Some(model.route(&self.setup.connector, plain_http_origins, false)?);
        }
        Ok(terms)
    }

    /// Begins work that starts runs of its own, such as a goal, and tells the follower.
    pub async fn begin_work(&self) -> Result<()> {
        self.check_approval_mode()?;
        self.agent
            .runtime
            .leases
            .check_takes_work(&self.agent.caller)?;
        self.agent.runtime.gateway.refresh_secrets().await;
        let _ = self.follower.begin(None);
        Ok(())
    }

    /// Fails if a client asked for a stricter approval mode than this process's, which such work
    /// uses.
    ///
    /// An operation that records the work before it begins calls this first. Otherwise a worker
    /// would take the refused work from its queue.
    pub fn check_approval_mode(&self) -> Result<()> {
        let own = self.agent.runtime.gateway.approval_mode;
        let asked = self
            .asked_rules
            .as_ref()
            .and_then(|rules| rules.approval_mode);
        match asked {
            Some(asked) if own.stricter(asked) != own => {
                let cause =
                    format!("the worker's approval mode is {own}, and {asked} was asked for");
                Err(Error::new(ErrorKind::Config, cause)
                    .with_remedy("restart the worker in that mode, or do the work without it"))
            }
            _ => Ok(()),
        }
    }

    /// Fails for a narrower caller. What is installed in the home is its user's, and no tenant's.
    pub fn require_owner(&self) -> Result<()> {
        self.agent.caller.require(Scope::AuditRead)
    }

    /// Does work that is no tool's through the gateway, as `action` on `resource`.
    ///
    /// If the caller gives up, the work is dropped and recorded as failed.
    #[cfg(any(feature = "cloud", feature = "mcp", feature = "integrations"))]
    pub async fn perform<T>(
        &self,
        action: &'static str,
        class: colossus_core::domain::ActionClass,
        resource: String,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T>
    where
        T: serde::Serialize + serde::de::DeserializeOwned,
    {
        let operation = colossus_core::gateway::Operation::new(work, async |permit, call| {
            let outcome = call
                .cancellation()
                .run_until_cancelled(permit.into_request())
                .await;
            let cancelled = || Error::new(ErrorKind::Tool, "it was cancelled part-way");
            crate::base::to_json(&outcome.ok_or_else(cancelled)??)
        });
        let arguments = serde_json::json!({"target": resource});
        let operation = operation.touching([resource]);
        let json = self
            .agent
            .control()
            .operate(action, class, arguments, operation)
            .await?;
        serde_json::from_str(&json).map_err(|cause| {
            let message = format!("{action} was done, but its result cannot be read");
            Error::new(ErrorKind::Tool, message).with_source(cause)
        })
    }
}
