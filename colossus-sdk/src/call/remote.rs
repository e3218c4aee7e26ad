//! A worker, as a connected handle knows it.

use std::sync::Arc;

use colossus_core::contracts::{Caller, Grant, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::connection::Connection;
use super::messages::from_value;
use super::own_code::OwnCode;
use super::row::Effect;
use crate::compose::{Effective, Profiles};
use crate::config::Config;

/// The operation whose reply is a [`Greeting`].
pub(crate) const GREET: &str = "worker.greet";

/// A worker that has accepted this process, for one caller.
#[derive(Clone)]
pub(crate) struct Remote {
    pub connection: Connection,
    pub caller: Caller,
    pub greeting: Arc<Greeting>,
}

/// What does not change while a worker runs.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Greeting {
    /// The caller's id, and what it is granted.
    #[schemars(with = "serde_json::Value")]
    pub caller: Grant,
    pub effective: Effective,
    pub profiles: Profiles,
}

impl Remote {
    /// Has the worker say who this process is to it. `config` is this process's own document.
    pub async fn greet(connection: Connection, config: Config) -> Result<Self> {
        let reply = connection
            .call(GREET, Effect::Read, serde_json::json!({}), None)
            .await?;
        let mut greeting: Greeting = from_value(reply)?;
        greeting.effective.config = config;
        Ok(Self {
            connection,
            caller: greeting.caller.to_caller(),
            greeting: Arc::new(greeting),
        })
    }

    /// Calls an operation, and returns its reply. Dropping the future cancels the call.
    pub async fn call(
        &self,
        operation: &'static str,
        effect: Effect,
        request: Value,
    ) -> Result<Value> {
        let own_code = OwnCode::new(&self.caller, &self.connection.follower);
        self.connection
            .call(operation, effect, request, Some(own_code))
            .await
    }

    /// The same worker for a narrower caller.
    pub fn for_caller(&self, caller: &Caller) -> Self {
        let grant = Grant::of(caller);
        let mut narrower = self.clone();
        narrower.caller = grant.within(&self.caller);
        narrower.connection.options.callers.push(grant);
        narrower
    }

    /// The authority that the worker gives the caller.
    pub fn effective(&self) -> Effective {
        let mut effective = self.greeting.effective.clone();
        let grant = Grant::of(&self.caller);
        for tool in &mut effective.tools {
            if tool.visible && !grant.has_tool(&tool.id) {
                tool.visible = false;
                tool.reason = Some("the caller was not granted it".into());
            }
        }
        effective
    }
}
