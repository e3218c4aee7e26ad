//! Gives a runner the terms of one run: its own tools, hooks, client, context and model settings.

use std::sync::Arc;

use super::runner::Runner;
use crate::contracts::{Result, RunOrigin};
use crate::gateway::{LocalTerms, RunTerms, Toolset};

impl Runner {
    /// Returns this runner with a run's own tools, hooks and client, such as for resuming that run.
    /// If they name no client, this runner's stays.
    ///
    /// Fails if one of the tools would pass for one of the workspace's.
    pub fn with_terms(&self, mut terms: LocalTerms) -> Result<Self> {
        self.runtime.gateway.check_own_tools(&terms)?;
        if terms.client.is_none() {
            terms.client = self.terms.client.clone();
        }
        Ok(Self {
            terms: Arc::new(terms),
            ..self.clone()
        })
    }

    /// Returns the runner of a new run. Its caller carries the origin, and in that the part of the
    /// terms that is stored.
    pub(super) fn for_new_run(&self, mut origin: RunOrigin, terms: RunTerms) -> Result<Self> {
        terms.model_settings.check()?;
        origin.terms = terms.stored();
        origin.forget_unusable_tools(self.caller());
        self.with_origin(origin).with_terms(terms.local)
    }

    /// Returns the workspace's tools together with the run's own.
    pub(crate) fn tools(&self) -> Toolset<'_> {
        self.runtime.gateway.tools_with(&self.terms)
    }
}
