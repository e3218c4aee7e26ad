//! A run's own terms: what it has besides what its workspace gives every run.

use std::sync::Arc;

use serde_json::Value;

use super::catalog::{Catalog, Entry};
use super::cleanup::Cleanup;
use super::{Gateway, Hook, ToolAdapter};
use crate::contracts::{
    Error, ErrorKind, LocalContext, ModelSettings, Result, StoredTerms, StoredTool, provider_name,
};
use crate::ports::{Client, Route};

/// The context is a part of every request to a policy, so it must stay small.
const MAX_CONTEXT_BYTES: usize = 64 << 10;

/// All that one run has of its own.
#[derive(Default)]
pub struct RunTerms {
    /// A value that the run's tools and hooks, and the policy, can read. The model does not see it.
    pub context: Option<Value>,
    pub model_settings: ModelSettings,
    pub local: LocalTerms,
}

/// The part of a run's terms that cannot leave its process, and so is given again on resuming.
#[derive(Default)]
pub struct LocalTerms {
    tools: Option<Arc<Catalog>>,
    hooks: Vec<Hook>,
    /// Who is asked first about approvals and questions. If nobody answers, the run is parked.
    pub client: Option<Arc<dyn Client>>,
    /// A value that the run's tools and hooks, and the policy, can read.
    pub context: LocalContext,
    /// The model that the run, its helpers and its children use instead of any role's.
    pub route: Option<Route>,
    pub(super) cleanup: Cleanup,
}

impl RunTerms {
    /// Returns what the journal keeps of these terms.
    pub(crate) fn stored(&self) -> StoredTerms {
        // JSON cannot tell a context of null from none.
        let context = self.context.clone().filter(|context| !context.is_null());
        StoredTerms {
            tools: self.local.entries().iter().map(stored_tool).collect(),
            hooks: self
                .local
                .hooks
                .iter()
                .map(|hook| hook.name().into())
                .collect(),
            context: context.map(Arc::new),
            model_settings: self.model_settings.clone(),
            has_local_context: self.local.context.is_given(),
            model: self.local.route.as_ref().map(|route| route.model.clone()),
        }
    }
}

impl LocalTerms {
    /// Gathers a run's own tools and hooks.
    ///
    /// Fails if a tool's name or schema is unusable, or if two tools or two hooks share a name.
    pub fn new(tools: Vec<Arc<dyn ToolAdapter>>, hooks: Vec<Hook>) -> Result<Self> {
        let invalid = |error: Error| {
            Error::new(ErrorKind::InvalidInput, error.message())
                .with_remedy(error.remedy().unwrap_or("correct the schema"))
        };
        let mut catalog = Catalog::default();
        for tool in tools {
            catalog.add_pinned(tool).map_err(invalid)?;
        }
        for entry in catalog.entries() {
            entry.validator().map_err(invalid)?;
        }
        for (index, hook) in hooks.iter().enumerate() {
            if hooks[..index]
                .iter()
                .any(|other| other.name() == hook.name())
            {
                let cause = format!("two of the run's hooks are named {}", hook.name());
                return Err(Error::new(ErrorKind::InvalidInput, cause).with_remedy("rename one"));
            }
        }

        let has_tools = !catalog.entries().is_empty();
        Ok(Self {
            tools: has_tools.then(|| Arc::new(catalog)),
            hooks,
            ..Self::default()
        })
    }

    /// Returns the same terms for another run, which cleans up by itself.
    pub(crate) fn shared(&self) -> Self {
        Self {
            tools: self.tools.clone(),
            hooks: self.hooks.clone(),
            client: self.client.clone(),
            context: self.context.clone(),
            route: self.route.clone(),
            cleanup: Cleanup::default(),
        }
    }

    pub(super) fn tools(&self) -> Option<&Catalog> {
        self.tools.as_deref()
    }

    pub(super) fn hooks(&self) -> &[Hook] {
        &self.hooks
    }

    fn entries(&self) -> &[Entry] {
        self.tools().map_or(&[], Catalog::entries)
    }

    /// Names the parts of `stored` that these terms lack, or have in another form.
    pub(crate) fn missing(&self, stored: &StoredTerms) -> Vec<String> {
        let mut missing = Vec::new();
        for tool in &stored.tools {
            match self.tools().and_then(|own| own.find(&tool.name)) {
                Some(entry) if stored_tool(entry) == *tool => {}
                Some(_) => {
                    let name = &tool.name;
                    missing.push(format!(
                        "its own tool {name} as it was when the run started"
                    ));
                }
                None => missing.push(format!("its own tool {}", tool.name)),
            }
        }
        for name in &stored.hooks {
            if !self.hooks.iter().any(|hook| hook.name() == name) {
                missing.push(format!("its own hook {name}"));
            }
        }
        if stored.has_local_context && !self.context.is_given() {
            missing.push("its local context".into());
        }
        // The workspace's model would get a tenant's text under the wrong key.
        if let Some(model) = &stored.model
            && self.route.is_none()
        {
            missing.push(format!("its own model, {model}"));
        }
        missing
    }
}

fn stored_tool(entry: &Entry) -> StoredTool {
    let spec = entry.adapter.spec();
    StoredTool {
        name: spec.name.clone(),
        action: spec.action.clone(),
        class: spec.class,
        digest: entry.digest(),
    }
}

impl Gateway {
    /// Fails if one of a run's own tools would pass for one of the workspace's.
    pub(crate) fn check_own_tools(&self, terms: &LocalTerms) -> Result<()> {
        for entry in terms.entries() {
            let name = &entry.adapter.spec().name;
            if let Some(other) = self.catalog.spec(&provider_name(name)) {
                let cause = format!(
                    "the run's own tool {name} looks the same to a model as the workspace's {}",
                    other.name
                );
                return Err(Error::new(ErrorKind::InvalidInput, cause).with_remedy("rename it"));
            }
        }
        Ok(())
    }

    /// Fails if a run's context is too large to store, or holds a secret.
    ///
    /// A secret is not simply redacted, because the tools would then take the marker for the value.
    pub(crate) fn check_context(&self, context: &Value) -> Result<()> {
        if context.to_string().len() > MAX_CONTEXT_BYTES {
            let cause = "the run's context is over the limit of 64 KiB";
            return Err(Error::new(ErrorKind::InvalidInput, cause)
                .with_remedy("pass ids, and let the tools look the rest up"));
        }
        if self.redactor.redact_json(&mut context.clone()) {
            let cause = "the run's context holds a secret, and would be stored";
            return Err(Error::new(ErrorKind::InvalidInput, cause)
                .with_remedy("keep the secret in the closure of the tool that needs it"));
        }
        Ok(())
    }
}
