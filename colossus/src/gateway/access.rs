use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::contracts::PolicyDecision;
use crate::domain::{AccessProfile, ActionClass, Verdict};

/// The action of every model call.
pub const MODEL_ACTION: &str = "provider.generate";

/// The `access` block of the configuration.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Access {
    #[schemars(with = "String", extend("enum" = AccessProfile::NAMES))]
    pub profile: AccessProfile,
    pub tools: ToolLists,
    pub actions: ActionLists,
    pub paths: PathRules,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolLists {
    pub include: BTreeSet<String>,
    pub exclude: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ActionLists {
    pub allow: BTreeSet<String>,
    pub require_approval: BTreeSet<String>,
    pub deny: BTreeSet<String>,
}

/// Enforced by the adapters that resolve paths.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PathRules {
    pub deny: Vec<String>,
}

impl Default for Access {
    fn default() -> Self {
        let (tools, actions, paths) = Default::default();
        Self { profile: AccessProfile::AllowAll, tools, actions, paths }
    }
}

impl Access {
    /// A list beats the profile, and the strictest list beats the others.
    pub fn decide(&self, action: &str, class: ActionClass) -> PolicyDecision {
        let ActionLists { allow, require_approval, deny } = &self.actions;
        if deny.contains(action) {
            return PolicyDecision::deny(format!("access.actions.deny lists {action}"));
        }
        if require_approval.contains(action) {
            return PolicyDecision::require_approval(format!("access.actions.requireApproval lists {action}"));
        }
        match self.profile.verdict(class) {
            _ if allow.contains(action) => PolicyDecision::allow(),
            Verdict::Allow => PolicyDecision::allow(),
            Verdict::RequireApproval => PolicyDecision::require_approval(format!(
                "the {} access profile needs an approval for {action}",
                self.profile
            )),
            Verdict::Deny => PolicyDecision::deny(format!(
                "the {} access profile denies {action}, and access.actions.allow does not list it",
                self.profile
            )),
        }
    }

    /// Why models are not offered this tool, if they are not.
    pub fn hides(&self, tool: &str) -> Option<&'static str> {
        let ToolLists { include, exclude } = &self.tools;
        if exclude.contains(tool) {
            return Some("access.tools.exclude lists it");
        }
        let only_listed = !include.is_empty() || self.profile == AccessProfile::Pinned;
        (only_listed && !include.contains(tool)).then_some("access.tools.include does not list it")
    }
}
