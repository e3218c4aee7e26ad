//! The access rules: which tools a model is offered, and which actions are allowed.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::command_rules::CommandLists;
use crate::contracts::PolicyDecision;
use crate::domain::{AccessProfile, ActionClass, Verdict};

/// The action of every model call.
pub const MODEL_ACTION: &str = "provider.generate";
/// The action of every call to an embedding model.
pub const EMBEDDING_ACTION: &str = "provider.embed";

/// The `access` block of the configuration.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Access {
    #[schemars(with = "String", extend("enum" = AccessProfile::NAMES))]
    pub profile: AccessProfile,
    pub tools: ToolLists,
    pub actions: ActionLists,
    pub commands: CommandLists,
    pub paths: PathRules,
    /// Tools that only another program with this document has. The lists may name them too.
    pub other_tools: BTreeSet<String>,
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
        Self {
            profile: AccessProfile::AllowAll,
            tools: ToolLists::default(),
            actions: ActionLists::default(),
            commands: CommandLists::default(),
            paths: PathRules::default(),
            other_tools: BTreeSet::new(),
        }
    }
}

impl Access {
    /// Returns the verdict on an action, whichever tool does it.
    pub fn decide(&self, action: &str, class: ActionClass) -> PolicyDecision {
        self.decide_call(None, action, class)
    }

    /// Returns the verdict on an action that `tool` does. A list applies if it has either name.
    ///
    /// A list beats the profile, and the strictest list beats the others.
    pub fn decide_call(
        &self,
        tool: Option<&str>,
        action: &str,
        class: ActionClass,
    ) -> PolicyDecision {
        let listed_in = |list: &BTreeSet<String>| {
            let mut names = [action].into_iter().chain(tool);
            names.find(|name| list.contains(*name))
        };
        if let Some(name) = listed_in(&self.actions.deny) {
            return PolicyDecision::deny(format!("access.actions.deny lists {name}"));
        }
        if let Some(name) = listed_in(&self.actions.require_approval) {
            let reason = format!("access.actions.requireApproval lists {name}");
            return PolicyDecision::require_approval(reason);
        }
        if listed_in(&self.actions.allow).is_some() {
            return PolicyDecision::allow();
        }

        let profile = self.profile;
        match profile.verdict(class) {
            Verdict::Allow => PolicyDecision::allow(),
            Verdict::RequireApproval => PolicyDecision::require_approval(format!(
                "the {profile} access profile needs an approval for {action}"
            )),
            Verdict::Deny => PolicyDecision::deny(format!(
                "the {profile} access profile denies {action}, \
                 and access.actions.allow does not list it"
            )),
        }
    }

    /// Says why models are not offered this tool, if they are not.
    pub fn hides(&self, tool: &str) -> Option<&'static str> {
        let ToolLists { include, exclude } = &self.tools;
        if exclude.contains(tool) {
            return Some("access.tools.exclude lists it");
        }
        let offers_only_listed = !include.is_empty() || self.profile == AccessProfile::Pinned;
        if offers_only_listed && !include.contains(tool) {
            return Some("access.tools.include does not list it");
        }
        None
    }
}
