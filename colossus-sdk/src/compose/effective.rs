//! What a workspace's configuration comes to.

use std::collections::BTreeMap;

use colossus_core::contracts::{Caller, ToolSpec};
use colossus_core::domain::{AccessProfile, ActionClass, ApprovalMode, Verdict};
use colossus_core::gateway::{Gateway, MODEL_ACTION};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::setup::{Resolution, Setup};
use crate::config::Config;

/// The authority in force for one caller. It holds no credential.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Effective {
    /// Which files were chosen.
    pub resolution: Resolution,
    /// The document with every default filled in. A worker does not send its own, so a connected
    /// handle has the one that it was opened with.
    #[serde(skip, default = "Config::embedded")]
    pub config: Config,
    /// The default verdict for each class of action.
    pub access_profile: AccessProfile,
    /// How approvals are obtained.
    pub approval_mode: ApprovalMode,
    /// What confines tools, such as `native`.
    pub sandbox_backend: String,
    /// The verdict for each action, before any policy.
    pub actions: BTreeMap<String, Verdict>,
    /// Every tool, hidden ones too.
    pub tools: Vec<ToolAccess>,
    /// What a person should know before running this, such as that the sandbox is off.
    pub warnings: Vec<String>,
}

/// Whether a model sees a tool, and whether it may use it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolAccess {
    /// The tool's name.
    pub id: String,
    /// The tool.
    #[serde(flatten)]
    pub spec: ToolSpec,
    /// Whether models are offered it.
    pub visible: bool,
    /// What the access rules say of it and its action.
    pub decision: Verdict,
    /// Why it is hidden, denied or in need of approval.
    pub reason: Option<String>,
}

impl Effective {
    pub(crate) fn new(setup: &Setup, gateway: &Gateway, caller: &Caller) -> Self {
        let access = &gateway.access;
        let describe = |(spec, hidden): (&ToolSpec, Option<&str>)| {
            let decision = access.decide_call(Some(&spec.name), &spec.action, spec.class);
            let reason = match hidden {
                Some(why_hidden) => Some(why_hidden.to_owned()),
                None if decision.reason.is_empty() => None,
                None => Some(decision.reason),
            };
            ToolAccess {
                id: spec.name.clone(),
                spec: spec.clone(),
                visible: hidden.is_none(),
                decision: decision.verdict,
                reason,
            }
        };
        let tools: Vec<_> = gateway
            .catalog
            .survey(access, caller)
            .into_iter()
            .map(describe)
            .collect();

        let tool_actions = tools
            .iter()
            .map(|tool| (&*tool.spec.action, tool.spec.class));
        let actions = tool_actions
            .chain([(MODEL_ACTION, ActionClass::Provider)])
            .map(|(action, class)| (action.to_owned(), access.decide(action, class).verdict))
            .collect();

        Self {
            resolution: setup.resolution.clone(),
            config: setup.config.clone(),
            access_profile: access.profile,
            approval_mode: gateway.approval_mode,
            sandbox_backend: setup.config.0.sandbox.backend().name().into(),
            actions,
            tools,
            warnings: setup.warnings.clone(),
        }
    }
}
