//! Classes of action, and the profiles and modes that decide whether one may happen.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::name_methods;

/// What an action can do to the world. Access profiles decide by class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(JsonSchema, strum::Display, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ActionClass {
    /// Touches nothing.
    None,
    /// Calls a model.
    Provider,
    /// Reads, and is safe to repeat.
    Read,
    /// Changes only the agent's own records.
    LocalState,
    /// Changes files or the host's data.
    Mutation,
    /// Runs a program.
    Execution,
    /// Reaches another machine.
    Network,
    /// Changes how the runtime itself is set up.
    Administration,
}

name_methods!(ActionClass);

impl ActionClass {
    /// Whether doing it twice is harmless. Only other actions can end as outcome unknown.
    pub fn is_repeatable(self) -> bool {
        matches!(self, Self::None | Self::Provider | Self::Read)
    }
}

/// The answer to "may this happen?", from the most permissive to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(JsonSchema, strum::Display, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// Go ahead.
    Allow,
    /// Go ahead once someone approves this very request.
    RequireApproval,
    /// Never, with or without an approval.
    Deny,
}

name_methods!(Verdict);

/// A default verdict for each class of action.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(JsonSchema, strum::Display, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum AccessProfile {
    /// Model calls only.
    Minimal,
    /// Reads are free; anything that changes the world needs an approval.
    Development,
    /// Everything is allowed.
    AllowAll,
    /// Only the tools and actions that are listed by name.
    Pinned,
}

name_methods!(AccessProfile);

impl AccessProfile {
    /// The verdict for an action that no list names.
    pub(crate) fn verdict(self, class: ActionClass) -> Verdict {
        let touches_nothing = matches!(class, ActionClass::None | ActionClass::Provider);
        let is_harmless =
            touches_nothing || matches!(class, ActionClass::Read | ActionClass::LocalState);
        match self {
            Self::AllowAll => Verdict::Allow,
            Self::Development if is_harmless => Verdict::Allow,
            Self::Development => Verdict::RequireApproval,
            Self::Minimal if touches_nothing => Verdict::Allow,
            Self::Minimal | Self::Pinned => Verdict::Deny,
        }
    }
}

/// How a required approval is obtained. No mode overturns a denial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[derive(JsonSchema, strum::Display, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum ApprovalMode {
    /// Refuse every request.
    Deny,
    /// Ask the host's approval callback.
    Ask,
    /// Let the `risk_evaluator` model approve a model's low-risk commands and fetches, and ask
    /// about the rest.
    RiskAuto,
    /// Stop the run, durably, until any process answers.
    Defer,
    /// Approve every request.
    FullAccess,
}

name_methods!(ApprovalMode);

impl ApprovalMode {
    /// The mode that approves less without a person. If both leave it to a person, it is `other`.
    #[doc(hidden)]
    pub fn stricter(self, other: Self) -> Self {
        let leniency = |mode| match mode {
            Self::Deny => 0,
            Self::Ask | Self::Defer => 1,
            Self::RiskAuto => 2,
            Self::FullAccess => 3,
        };
        if leniency(self) < leniency(other) {
            self
        } else {
            other
        }
    }
}
