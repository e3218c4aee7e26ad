//! The roles, the closed set of operations, and what each of those needs.

use crate::db::records::text_enum;
use crate::problem::{Kind, Problem, Result};

text_enum! {
    /// Roles add up.
    pub enum Role {
        /// Reads.
        Viewer,
        /// Also starts, steers, cancels and answers questions.
        Operator,
        /// Reads, cancels and answers approvals.
        Approver,
        /// Operates, and manages members and agents. Does not approve.
        Administrator,
    }
}

text_enum! {
    pub enum Operation {
        #[serde(rename = "runs.start")]
        Start,
        #[serde(rename = "runs.get")]
        GetRun,
        #[serde(rename = "runs.list")]
        ListRuns,
        #[serde(rename = "runs.steer")]
        Steer,
        #[serde(rename = "runs.cancel")]
        Cancel,
        #[serde(rename = "sessions.list")]
        ListSessions,
        #[serde(rename = "sessions.messages")]
        ListMessages,
        #[serde(rename = "approvals.list")]
        ListApprovals,
        #[serde(rename = "approvals.answer")]
        Approve,
        #[serde(rename = "questions.answer")]
        Reply,
    }
}

/// What a request needs of a member.
#[derive(Clone, Copy)]
pub enum Permission {
    Read,
    Operate,
    Cancel,
    Approve,
    Administer,
}

impl Permission {
    /// The roles of which any one gives it.
    pub fn roles(self) -> &'static [Role] {
        match self {
            Self::Read => &[
                Role::Viewer,
                Role::Operator,
                Role::Approver,
                Role::Administrator,
            ],
            Self::Operate => &[Role::Operator, Role::Administrator],
            Self::Cancel => &[Role::Operator, Role::Approver, Role::Administrator],
            Self::Approve => &[Role::Approver],
            Self::Administer => &[Role::Administrator],
        }
    }

    pub fn check(self, held: &[Role]) -> Result<()> {
        if self.roles().iter().any(|role| held.contains(role)) {
            return Ok(());
        }
        let names: Vec<_> = self.roles().iter().map(Role::to_string).collect();
        let message = format!(
            "that needs the role {}; ask an administrator for it",
            names.join(" or ")
        );
        Err(Problem::new(Kind::Role, message))
    }
}

impl Operation {
    pub fn only_reads(self) -> bool {
        matches!(self.needs(), (Permission::Read, _))
    }

    /// What it needs of the member, and the scopes that it needs of the machine's owner.
    pub fn needs(self) -> (Permission, &'static [&'static str]) {
        match self {
            Self::Start => (Permission::Operate, &["runs:execute"]),
            Self::Steer => (Permission::Operate, &["runs:execute", "runs:control"]),
            Self::Reply => (Permission::Operate, &["prompts:respond"]),
            Self::Cancel => (Permission::Cancel, &["runs:control"]),
            Self::Approve => (Permission::Approve, &["approvals:respond"]),
            Self::GetRun
            | Self::ListRuns
            | Self::ListSessions
            | Self::ListMessages
            | Self::ListApprovals => (Permission::Read, &["runs:read"]),
        }
    }
}
