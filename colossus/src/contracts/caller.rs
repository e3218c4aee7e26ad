use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Budget, Error, ErrorKind, Remit, Result};
use crate::domain::named;

named! {
    /// Something that a caller may ask of the runtime.
    pub enum Scope {
        /// Start and resume runs, create sessions, and call tools directly.
        RunsExecute = "runs:execute",
        /// List and read its own sessions, runs, approvals and other records.
        RunsRead = "runs:read",
        /// Cancel its own runs, settle their effects, and erase its sessions.
        RunsControl = "runs:control",
        /// Answer the deferred approvals of its own runs, and approve its plans.
        ApprovalsRespond = "approvals:respond",
        /// Answer the questions that its runs ask through a worker.
        PromptsRespond = "prompts:respond",
        /// Read the evidence of every caller, and look after the store. Only the handle that opened the workspace can have it.
        AuditRead = "audit:read",
    }
}

/// An identity and a grant. It is the actor on every event, and sees only its own sessions and runs.
///
/// A new caller may use all that its host offers. Each method can only take away.
#[derive(Clone, Debug)]
pub struct Caller {
    id: Arc<str>,
    scopes: Limit<Scope>,
    roles: Limit<String>,
    tools: Limit<String>,
    /// Each with the id of the caller, this one or a parent, whose spending it limits.
    pub(crate) budgets: Vec<(Arc<str>, Budget)>,
    /// Of the run that acts in its name.
    pub(crate) remit: Arc<Remit>,
    /// Its handle reaches a worker, and has no records of its own.
    is_remote: bool,
}

impl Caller {
    /// An application, named like `com.example.support`. Its state has a folder of its own in the home.
    pub fn app(id: &str) -> Self {
        Self::named("app", id)
    }

    /// One of a host's users or tenants, under any name.
    pub fn user(id: &str) -> Self {
        Self::named("user", id)
    }

    /// The person at the `colossus` command line, whose sessions and state this caller shares.
    pub fn cli() -> Self {
        Self::named("cli", "local")
    }

    fn named(kind: &str, id: &str) -> Self {
        // A slash joins a narrower caller to its parent, so no name may bring its own.
        let id = format!("{kind}:{}", id.replace('%', "%25").replace('/', "%2F")).into();
        Self {
            id,
            scopes: Limit(None),
            roles: Limit(None),
            tools: Limit(None),
            budgets: Vec::new(),
            remit: Arc::default(),
            is_remote: false,
        }
    }

    /// Keeps only these scopes.
    pub fn scopes(mut self, scopes: impl IntoIterator<Item = Scope>) -> Self {
        self.scopes = self.scopes.and(&scopes.into_iter().collect());
        self
    }

    /// Keeps only these model roles.
    pub fn roles(mut self, roles: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.roles = self.roles.and(&roles.into_iter().map(Into::into).collect());
        self
    }

    /// Keeps only these tools, by exact name.
    pub fn tools(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.tools = self.tools.and(&tools.into_iter().map(Into::into).collect());
        self
    }

    /// Limits all that this caller and the narrower ones within it have ever spent in the store. A deadline holds for
    /// each of their runs.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.budgets.push((self.id.clone(), budget));
        self
    }

    /// The actor as the journal records it, such as `app:com.example.support/user:alice`.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// `child` within this caller. The identity nests, so no handle can reach a sibling's records by taking its name.
    pub(crate) fn narrowed(&self, child: &Caller) -> Caller {
        let same = self.id.rsplit('/').next() == Some(&*child.id);
        let id: Arc<str> = if same { self.id.clone() } else { format!("{}/{}", self.id, child.id).into() };
        let own = child.budgets.iter().map(|(_, budget)| (id.clone(), *budget));
        Caller {
            budgets: self.budgets.iter().cloned().chain(own).collect(),
            id,
            scopes: self.scopes.and(&child.scopes),
            roles: self.roles.and(&child.roles),
            tools: self.tools.and(&child.tools),
            remit: self.remit.clone(),
            is_remote: self.is_remote,
        }
    }

    /// The same caller, for one run.
    pub(crate) fn within(&self, remit: Remit) -> Self {
        let ceiling = remit.tools.as_ref().map_or(Limit(None), |tools| tools.iter().cloned().collect());
        Self { tools: self.tools.and(&ceiling), remit: Arc::new(remit), ..self.clone() }
    }

    pub(crate) fn grant(&self) -> Grant {
        let Self { id, scopes, roles, tools, budgets, .. } = self.clone();
        Grant { id, scopes, roles, tools, budgets }
    }

    /// Whether `actor` is this caller, or one within it.
    pub(crate) fn covers(&self, actor: &str) -> bool {
        actor.strip_prefix(&*self.id).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// The caller that left this grant with some work, with no more than this one has now.
    pub(crate) fn acting_for(&self, grant: &Grant) -> Self {
        Self {
            id: grant.id.clone(),
            scopes: self.scopes.and(&grant.scopes),
            roles: self.roles.and(&grant.roles),
            tools: self.tools.and(&grant.tools),
            // Whoever is here now says what it may spend itself.
            budgets: grant
                .budgets
                .iter()
                .filter(|(id, _)| id.len() > self.id.len())
                .chain(&self.budgets)
                .cloned()
                .collect(),
            remit: Arc::default(),
            is_remote: self.is_remote,
        }
    }

    /// The same caller without its budgets, for a run that spends nothing.
    pub(crate) fn unmetered(&self) -> Self {
        Self { budgets: Vec::new(), ..self.clone() }
    }

    #[doc(hidden)]
    pub fn remote(self) -> Self {
        Self { is_remote: true, ..self }
    }

    #[doc(hidden)]
    pub fn require(&self, scope: Scope) -> Result<()> {
        if self.is_remote {
            return Err(Error::new(ErrorKind::Denied, "a worker's API does not offer that")
                .with_remedy("do it in the program that serves the worker, or open the workspace"));
        }
        let nested_audit = scope == Scope::AuditRead && self.id.contains('/');
        self.check(self.scopes.has(&scope) && !nested_audit, "scope", scope.as_str())
    }

    #[doc(hidden)]
    pub fn require_role(&self, role: &str) -> Result<()> {
        self.check(self.roles.has(role), "model role", role)
    }

    pub(crate) fn has_tool(&self, tool: &str) -> bool {
        self.tools.has(tool)
    }

    fn check(&self, granted: bool, what: &str, name: &str) -> Result<()> {
        granted.then_some(()).ok_or_else(|| {
            Error::new(ErrorKind::Denied, format!("{} was not granted the {what} {name}", self.id))
                .with_remedy("use a handle whose caller has it")
        })
    }
}

/// A caller, as it is stored with work that another process may do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    id: Arc<str>,
    scopes: Limit<Scope>,
    roles: Limit<String>,
    tools: Limit<String>,
    budgets: Vec<(Arc<str>, Budget)>,
}

/// `None` sets no limit.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Limit<T: Ord>(Option<Arc<BTreeSet<T>>>);

impl<T: Ord + Clone> Limit<T> {
    fn has<Q: Ord + ?Sized>(&self, item: &Q) -> bool
    where
        T: std::borrow::Borrow<Q>,
    {
        self.0.as_ref().is_none_or(|items| items.contains(item))
    }

    fn and(&self, other: &Self) -> Self {
        match (&self.0, &other.0) {
            (Some(ours), Some(theirs)) => ours.intersection(theirs).cloned().collect(),
            (ours, theirs) => Self(ours.clone().or_else(|| theirs.clone())),
        }
    }
}

impl<T: Ord> FromIterator<T> for Limit<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self(Some(Arc::new(items.into_iter().collect())))
    }
}
