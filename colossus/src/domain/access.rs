use super::named;

named! {
    /// What an action can do to the world. Access profiles decide by class.
    pub enum ActionClass {
        /// Touches nothing.
        None = "none",
        /// Calls a model.
        Provider = "provider",
        /// Reads, and is safe to repeat.
        Read = "read",
        /// Changes only the agent's own records.
        LocalState = "local_state",
        /// Changes files or the host's data.
        Mutation = "mutation",
        /// Runs a program.
        Execution = "execution",
        /// Reaches another machine.
        Network = "network",
        /// Changes how the runtime itself is set up.
        Administration = "administration",
    }
}

impl ActionClass {
    /// Whether doing it twice is harmless. Only other actions can end as outcome unknown.
    pub fn is_repeatable(self) -> bool {
        matches!(self, Self::None | Self::Provider | Self::Read)
    }
}

named! {
    /// The answer to "may this happen?", from the most permissive to the least.
    pub enum Verdict {
        /// Go ahead.
        Allow = "allow",
        /// Go ahead once someone approves this very request.
        RequireApproval = "require_approval",
        /// Never, with or without an approval.
        Deny = "deny",
    }
}

named! {
    /// A default verdict for each class of action.
    pub enum AccessProfile {
        /// Model calls only.
        Minimal = "minimal",
        /// Reads are free; anything that changes the world needs an approval.
        Development = "development",
        /// Everything is allowed.
        AllowAll = "allow_all",
        /// Only the tools and actions that are listed by name.
        Pinned = "pinned",
    }
}

impl AccessProfile {
    /// The verdict for an action that no list names.
    pub(crate) fn verdict(self, class: ActionClass) -> Verdict {
        use ActionClass::{LocalState, None, Provider, Read};
        match (self, class) {
            (Self::Pinned, _) => Verdict::Deny,
            (Self::AllowAll, _) | (_, None | Provider) | (Self::Development, Read | LocalState) => Verdict::Allow,
            (Self::Development, _) => Verdict::RequireApproval,
            (Self::Minimal, _) => Verdict::Deny,
        }
    }
}

named! {
    /// How a required approval is obtained. No mode overturns a denial.
    pub enum ApprovalMode {
        /// Refuse every request.
        Deny = "deny",
        /// Ask the host's approval callback.
        Ask = "ask",
        /// Let the `risk_evaluator` model approve a model's low-risk commands and fetches, and ask about the rest.
        RiskAuto = "risk-auto",
        /// Park the run durably until any process answers.
        Defer = "defer",
        /// Approve every request.
        FullAccess = "full-access",
    }
}
