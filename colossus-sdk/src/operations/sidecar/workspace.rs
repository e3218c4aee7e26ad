//! The workspace that a sidecar has open, and the options with which a call uses it.

use std::sync::Arc;

use colossus_core::contracts::{Budget, Caller, Error, ErrorKind, Result, Scope};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::base::Cx;
use crate::call::Target;
use crate::call::messages::{ClientHook, ClientTool};
use crate::call::row::{Effect, Row, parse_request};
use crate::operations::rpc::request_number;
use crate::serve::{ClientLink, ClientOffer, PendingAnswers, ServedCall};

/// The member of a request that has its [`CallOptions`].
pub(super) const OPTIONS: &str = "$options";

/// A workspace or a worker, with the client that uses it.
#[derive(Clone)]
pub(super) struct Workspace {
    pub target: Target,
    pub offer: ClientOffer,
    pub answers: Arc<PendingAnswers>,
    /// For the requests that belong to no one call.
    pub link: ClientLink,
    /// The tool or hook from within which the call is made.
    pub cx: Option<Cx>,
}

/// How a call is made. Any request can have these, as its member `$options`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct CallOptions {
    /// The narrower callers that the call is made for, outermost first.
    callers: Vec<NarrowerCaller>,
    /// The own tools of the run that the call starts or resumes.
    tools: Vec<ClientTool>,
    /// That run's own hooks.
    hooks: Vec<ClientHook>,
    /// The client's number for a value that it keeps for that run. The run's tools and hooks get it.
    local_context: Option<u64>,
    /// For a request `cx.*`: the id of the `tool.call` or `hook.call` that is being answered.
    within: Option<String>,
}

/// One of an app's users or tenants. It has only what it and all the callers around it have.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NarrowerCaller {
    /// Any name.
    user: String,
    /// The parts of the API that it can use.
    scopes: Option<Vec<Scope>>,
    /// The model roles that its runs can use.
    roles: Option<Vec<String>>,
    /// The tools that its runs can call.
    tools: Option<Vec<String>>,
    /// What it and the callers within it may spend.
    budget: Option<Budget>,
}

impl Workspace {
    /// Takes the options out of a request, and returns the workspace as they have it.
    pub fn for_request(&self, request: &mut Value) -> Result<Self> {
        let given = request
            .as_object_mut()
            .and_then(|fields| fields.remove(OPTIONS));
        let options: CallOptions = given.map(parse_request).transpose()?.unwrap_or_default();

        let mut workspace = self.clone();
        for caller in options.callers {
            workspace.target = workspace.target.for_caller(&caller.into_caller());
        }
        workspace.offer.tools.extend(options.tools);
        workspace.offer.hooks.extend(options.hooks);
        workspace.offer.local_context = options.local_context;
        let within = options.within.as_deref().and_then(request_number);
        workspace.cx = within.and_then(|request| self.answers.cx_of(request));
        Ok(workspace)
    }

    /// Starts an operation. It fails only if the request does not fit.
    pub fn start(&self, row: &'static Row, request: Value) -> Result<ServedCall> {
        let mut offer = self.offer.clone();
        // A connected client's tools are for the runs that it follows.
        if self.target.is_remote() && !(row.is_stream && row.effect == Effect::Act) {
            offer.tools.clear();
        }
        ServedCall::start(
            self.target.clone(),
            row,
            request,
            offer,
            self.answers.clone(),
        )
    }

    /// Fails unless the call is made from within a tool or a hook that is still running.
    pub fn cx(&self) -> Result<Cx> {
        self.cx.clone().ok_or_else(|| {
            let cause = "the tool or hook that makes this call is no longer running";
            Error::new(ErrorKind::InvalidInput, cause)
                .with_remedy("use its context only before it returns")
        })
    }
}

impl NarrowerCaller {
    fn into_caller(self) -> Caller {
        let mut caller = Caller::user(&self.user);
        if let Some(scopes) = self.scopes {
            caller = caller.scopes(scopes);
        }
        if let Some(roles) = self.roles {
            caller = caller.roles(roles);
        }
        if let Some(tools) = self.tools {
            caller = caller.tools(tools);
        }
        if let Some(budget) = self.budget {
            caller = caller.budget(budget);
        }
        caller
    }
}
