//! The one path that every effect takes: validate, decide, approve, record, run, release, record.

mod access;
mod approval;
mod catalog;

mod changes;
mod finding;
mod foresee;
mod frame;
mod ledger;
mod model;
mod perform;
mod redactor;
mod retry;
mod risk;
pub(crate) mod spans;
mod tool;

use std::sync::Arc;

pub use access::{Access, ActionLists, MODEL_ACTION, PathRules, ToolLists};
pub use catalog::{Catalog, compile, faults};
pub use changes::FileEdit;
pub(crate) use frame::Asker;
pub use frame::{Call, Frame, Watcher, notify};
pub use jsonschema::Validator;
pub(crate) use ledger::Fate;
pub use ledger::Ledger;
pub(crate) use model::Generated;
pub(crate) use perform::{Consent, Effect, Output, cancelled};
pub use redactor::{Redactor, TextFilter};
pub(crate) use retry::Attempts;
pub use risk::RISK_ROLE;
pub use tool::{Operation, ToolAdapter};

use crate::domain::ApprovalMode;
use crate::ports::{Approver, Policy, Route};

/// The rules and the tools, fixed when a workspace is opened.
pub struct Gateway {
    pub access: Access,
    pub policy: Option<Arc<dyn Policy>>,
    /// Hold every reply until it is whole, as if the policy reviewed output.
    pub require_post_effect: bool,
    /// Spans carry prompts, replies, arguments and results.
    pub traces_content: bool,
    pub approval_mode: ApprovalMode,
    pub approver: Option<Arc<dyn Approver>>,
    pub redactor: Arc<Redactor>,
    pub catalog: Catalog,
    /// By role.
    pub routes: std::collections::BTreeMap<String, Route>,
}

impl Gateway {
    pub(crate) fn holds_output(&self) -> bool {
        self.require_post_effect || self.policy.as_ref().is_some_and(|policy| policy.reviews_output())
    }
}
