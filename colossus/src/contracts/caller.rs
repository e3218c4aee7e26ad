//! Who is asking, and what they may do.

use std::collections::BTreeSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Budget, Error, ErrorKind, Result, RunOrigin};
use crate::domain::name_methods;

/// Something that a caller may ask of the runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
#[derive(JsonSchema, strum::Display, strum::IntoStaticStr, strum::VariantNames)]
pub enum Scope {
    /// Start and resume runs, create sessions, and call tools directly.
    #[serde(rename = "runs:execute")]
    #[strum(serialize = "runs:execute")]
    RunsExecute,
    /// List and read its own sessions, runs, approvals and other records.
    #[serde(rename = "runs:read")]
    #[strum(serialize = "runs:read")]
    RunsRead,
    /// Cancel its own runs, settle their effects, and erase its sessions.
    #[serde(rename = "runs:control")]
    #[strum(serialize = "runs:control")]
    RunsControl,
    /// Answer the deferred approvals of its own runs, and approve its plans.
    #[serde(rename = "approvals:respond")]
    #[strum(serialize = "approvals:respond")]
    ApprovalsRespond,
    /// Answer the questions that its runs ask through a worker.
    #[serde(rename = "prompts:respond")]
    #[strum(serialize = "prompts:respond")]
    PromptsRespond,
    /// Read the evidence of every caller, and look after the store. Only the handle that opened the
    /// workspace can have it.
    #[serde(rename = "audit:read")]
    #[strum(serialize = "audit:read")]
    AuditRead,
}

name_methods!(Scope);

/// An identity and a grant. It is the actor on every event, and sees only its own sessions and
/// runs.
///
/// A new caller may use all that its host offers. Each method can only take away.
#[derive(Clone, Debug)]
pub struct Caller {
    id: Arc<str>,
    scopes: Limit<Scope>,
    roles: Limit<String>,
    tools: Limit<String>,
    /// The budgets that apply, each with the id of the caller whose spending it limits: this one,
    /// or one above it.
    pub(crate) budgets: Vec<(Arc<str>, Budget)>,
    /// The origin of the run that acts in this caller's name.
    pub(crate) origin: Arc<RunOrigin>,
}

impl Caller {
    /// An application, named like `com.example.support`. Its state has a folder of its own in the
    /// home.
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

    /// The person at Colossus Desktop, which has a state and a vault of its own.
    #[doc(hidden)]
    pub fn desktop() -> Self {
        Self::named("desktop", "local")
    }

    fn named(kind: &str, id: &str) -> Self {
        // A slash joins a narrower caller to its parent, so no name may bring its own.
        let id = format!("{kind}:{}", id.replace('%', "%25").replace('/', "%2F")).into();
        Self {
            id,
            scopes: Limit::NONE,
            roles: Limit::NONE,
            tools: Limit::NONE,
            budgets: Vec::new(),
            origin: Arc::default(),
        }
    }

    /// Keeps only these scopes.
    pub fn scopes(mut self, scopes: impl IntoIterator<Item = Scope>) -> Self {
        self.scopes = self.scopes.intersect(&scopes.into_iter().collect());
        self
    }

    /// Keeps only these model roles.
    pub fn roles(mut self, roles: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.roles = self
            .roles
            .intersect(&roles.into_iter().map(Into::into).collect());
        self
    }

    /// Keeps only these tools, by exact name.
    pub fn tools(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.tools = self
            .tools
            .intersect(&tools.into_iter().map(Into::into).collect());
        self
    }

    /// Limits what this caller and the narrower ones within it spend in the store: ever, or in the
    /// budget's period. A deadline holds for each of their runs.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.budgets.push((self.id.clone(), budget));
        self
    }

    /// The actor as the journal records it, such as `app:com.example.support/user:alice`.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The caller `child` within this one, with only what both are granted.
    ///
    /// The identity nests, so no handle can reach a sibling's records by taking its name.
    pub(crate) fn narrowed(&self, child: &Caller) -> Caller {
        // An app may narrow its own grant. A user always nests, since its name is not trusted.
        let is_same = self.id == child.id && !child.id.starts_with("user:");
        let id: Arc<str> = if is_same {
            self.id.clone()
        } else {
            format!("{}/{}", self.id, child.id).into()
        };
        let child_budgets = child
            .budgets
            .iter()
            .map(|(_, budget)| (id.clone(), *budget));
        Caller {
            budgets: self.budgets.iter().cloned().chain(child_budgets).collect(),
            id,
            scopes: self.scopes.intersect(&child.scopes),
            roles: self.roles.intersect(&child.roles),
            tools: self.tools.intersect(&child.tools),
            origin: self.origin.clone(),
        }
    }

    /// This caller as it acts within one run, with no tool that the run's origin leaves out.
    pub(crate) fn within(&self, origin: RunOrigin) -> Self {
        let ceiling = origin
            .tools
            .as_ref()
            .map_or(Limit::NONE, |tools| tools.iter().cloned().collect());
        Self {
            tools: self.tools.intersect(&ceiling),
            origin: Arc::new(origin),
            ..self.clone()
        }
    }

    /// This caller in the form in which it is stored.
    pub(crate) fn grant(&self) -> Grant {
        Grant {
            id: self.id.clone(),
            scopes: self.scopes.clone(),
            roles: self.roles.clone(),
            tools: self.tools.clone(),
            budgets: self.budgets.clone(),
        }
    }

    /// Whether `actor` is this caller, or one within it.
    pub(crate) fn covers(&self, actor: &str) -> bool {
        Self::id_covers(&self.id, actor)
    }

    /// Whether `actor` is the caller with this id, or one within it.
    #[doc(hidden)]
    pub fn id_covers(id: &str, actor: &str) -> bool {
        actor
            .strip_prefix(id)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// This caller under the id of one that it [covers](Self::covers), to look after that one's
    /// records.
    pub(crate) fn named_as(&self, actor: &str) -> Self {
        Self {
            id: actor.into(),
            origin: Arc::default(),
            ..self.clone()
        }
    }

    /// Whether this is the caller that opened the workspace, and not one within it.
    pub(crate) fn is_outermost(&self) -> bool {
        !self.id.contains('/')
    }

    /// Whether any scope, role, tool or budget limits this caller.
    pub(crate) fn is_limited(&self) -> bool {
        self.scopes.0.is_some()
            || self.roles.0.is_some()
            || self.tools.0.is_some()
            || !self.budgets.is_empty()
    }

    /// The caller that left this grant with some work, with no more than this one has now.
    pub(crate) fn acting_for(&self, grant: &Grant) -> Self {
        // A budget that is stated now replaces the stored one, which is how it is raised.
        let is_stated = |id: &Arc<str>| self.budgets.iter().any(|(stated, _)| stated == id);
        let still_stored = grant.budgets.iter().filter(|(id, _)| !is_stated(id));
        Self {
            id: grant.id.clone(),
            scopes: self.scopes.intersect(&grant.scopes),
            roles: self.roles.intersect(&grant.roles),
            tools: self.tools.intersect(&grant.tools),
            budgets: still_stored.chain(&self.budgets).cloned().collect(),
            origin: Arc::default(),
        }
    }

    /// This caller with every scope, for what the runtime reads on its own behalf.
    pub(crate) fn unscoped(&self) -> Self {
        Self {
            scopes: Limit::NONE,
            ..self.clone()
        }
    }

    /// This caller without its budgets, for a run that spends nothing.
    pub(crate) fn unmetered(&self) -> Self {
        Self {
            budgets: Vec::new(),
            ..self.clone()
        }
    }

    /// Fails with `Denied` unless the caller has this scope.
    #[doc(hidden)]
    pub fn require(&self, scope: Scope) -> Result<()> {
        let is_nested_audit = scope == Scope::AuditRead && !self.is_outermost();
        let is_granted = self.scopes.has(&scope) && !is_nested_audit;
        self.check(is_granted, "scope", scope.as_str())
    }

    /// Fails with `Denied` unless the caller may use this model role.
    #[doc(hidden)]
    pub fn require_role(&self, role: &str) -> Result<()> {
        self.check(self.roles.has(role), "model role", role)
    }

    pub(crate) fn has_role(&self, role: &str) -> bool {
        self.roles.has(role)
    }

    pub(crate) fn has_tool(&self, tool: &str) -> bool {
        self.tools.has(tool)
    }

    fn check(&self, is_granted: bool, what: &str, name: &str) -> Result<()> {
        if is_granted {
            return Ok(());
        }
        let cause = format!("{} was not granted the {what} {name}", self.id);
        Err(Error::new(ErrorKind::Denied, cause).with_remedy("use a handle whose caller has it"))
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

/// The items that a caller may use. `None` allows all.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Limit<T: Ord>(Option<Arc<BTreeSet<T>>>);

impl<T: Ord + Clone> Limit<T> {
    const NONE: Self = Self(None);

    fn has<Q: Ord + ?Sized>(&self, item: &Q) -> bool
    where
        T: std::borrow::Borrow<Q>,
    {
        self.0.as_ref().is_none_or(|items| items.contains(item))
    }

    /// The limit that allows only what both allow.
    fn intersect(&self, other: &Self) -> Self {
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

/// These let a worker and its client tell each other of a caller. Apps cannot name the type.
impl Grant {
    /// The identity of `caller`, and what it is granted.
    pub fn of(caller: &Caller) -> Self {
        caller.grant()
    }

    /// The caller that has this identity and grant.
    pub fn to_caller(&self) -> Caller {
        let Self {
            id,
            scopes,
            roles,
            tools,
            budgets,
        } = self.clone();
        Caller {
            id,
            scopes,
            roles,
            tools,
            budgets,
            origin: Arc::default(),
        }
    }

    /// That caller as a narrower one within `parent`.
    pub fn within(&self, parent: &Caller) -> Caller {
        parent.narrowed(&self.to_caller())
    }

    /// Whether it may use the tool of this name.
    pub fn has_tool(&self, name: &str) -> bool {
        self.tools.has(name)
    }
}
