//! The one path that every effect takes: validate, decide, approve, record, run, release, record.
//!
//! A tool call enters in `dispatch`, and a model call in `model`. Both go on through `perform`.

mod access;
mod agent_ports;
mod approval;
mod arguments;
mod call;
mod catalog;
mod changes;
mod checkpoints;
mod cleanup;
mod command_rules;
mod decide;
mod dispatch;
mod effect_context;
mod embedding;
mod found_tools;
mod handoffs;
mod hooks;
mod ledger;
mod live_reply;
mod markers;
mod model;
mod output;
mod perform;
mod program_result;
mod redactor;
mod retry;
mod risk;
pub(crate) mod schema;
mod seen_files;
pub(crate) mod spans;
mod supervise;
mod terms;
mod text_hooks;
mod tool;
mod unknown;
mod waiting_calls;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

pub use access::{Access, ActionLists, EMBEDDING_ACTION, MODEL_ACTION, PathRules, ToolLists};
pub(crate) use agent_ports::{ChildAgents, ChildTerms, LocalDrivers, Storage};
pub(crate) use arguments::mend;
pub use call::Call;
pub use catalog::{Catalog, Toolset};
pub use changes::FileEdit;

pub use command_rules::{CommandLists, CommandRules, RuleStore};
pub(crate) use dispatch::Asker;
pub use effect_context::{EffectContext, Watcher, notify};
pub(crate) use embedding::{EMBEDDING_ROLE, Purpose};

pub use handoffs::{HandedOff, HandoffAgent, Handoffs};
pub use hooks::{Hook, HookDecision, ToolUse};
pub(crate) use ledger::CallOutcome;
pub use ledger::Ledger;
pub(crate) use live_reply::{Following, LiveReply, PartialCall, PartialReply};

pub(crate) use model::{Generated, Used};
pub use output::ToolOutput;
pub(crate) use perform::Consent;
#[cfg(feature = "workflow")]
pub(crate) use program_result::{Omission, ProgramResult};
pub use redactor::{Redactor, TextFilter};
pub(crate) use retry::Attempts;
pub use risk::RISK_ROLE;
pub use schema::{Validator, compile, faults};
pub(crate) use supervise::cancelled;
pub use terms::{LocalTerms, RunTerms};
pub use tool::{Operation, ToolAdapter, client_is_absent};
pub(crate) use unknown::unknown_effect;

use crate::contracts::{Caller, Rules};
use crate::domain::ApprovalMode;
use crate::ports::{Approver, Policy, Route, SecretSource, UndoStore};

/// The rules, tools and models of a workspace, which are fixed when it is opened.
pub struct Gateway {
    pub access: Access,
    /// The commands that need no approval: those of `access`, and those added since.
    pub command_rules: Arc<CommandRules>,
    pub policy: Option<Arc<dyn Policy>>,
    /// The hooks around the tool calls of every run.
    pub hooks: Vec<Hook>,
    /// True if every reply is held until it is whole, as if the policy reviewed output.
    pub require_post_effect: bool,
    /// True if spans carry prompts, replies, arguments and results.
    pub traces_content: bool,
    pub approval_mode: ApprovalMode,
    pub approver: Option<Arc<dyn Approver>>,
    /// How long an approval may wait for its answer, and that answer for its use.
    pub approval_timeout: Option<Duration>,
    pub redactor: Arc<Redactor>,
    /// They are read again when work starts, and after each command, which may have made a `.env`
    /// file.
    pub secret_sources: Vec<Arc<dyn SecretSource>>,
    pub catalog: Catalog,
    /// A tool that is called before a session's first turn, to offer its model further tools.
    pub opening_tool: Option<&'static str>,
    pub handoffs: Handoffs,
    pub undo_store: Option<Arc<dyn UndoStore>>,
    /// The model of each role.
    pub routes: BTreeMap<String, Route>,
    /// The roles of helpers, such as the summarizer, that were given no model of their own.
    pub unconfigured_roles: BTreeSet<String>,
    /// The rules above and the sandbox's, in a form that can be compared with those that a client
    /// asks for.
    pub rules: Rules,
}

impl Gateway {
    /// Has the redactor learn the current secrets. Call it before any new text is recorded.
    pub async fn refresh_secrets(&self) {
        for source in &self.secret_sources {
            source.refresh().await;
        }
    }

    /// Returns the workspace's tools together with a run's own.
    pub fn tools_with<'a>(&'a self, terms: &'a LocalTerms) -> Toolset<'a> {
        Toolset::new(&self.access, &self.catalog, terms.tools())
    }

    /// Returns a helper's role, if it has a model of its own that this caller may use.
    pub(crate) fn helper_role<'a>(&self, role: &'a str, caller: &Caller) -> Option<&'a str> {
        let is_usable = !self.unconfigured_roles.contains(role) && caller.has_role(role);
        is_usable.then_some(role)
    }

    /// Returns the policy, if there is one and it reviews output.
    fn reviewing_policy(&self) -> Option<&dyn Policy> {
        let policy = self.policy.as_deref()?;
        policy.reviews_output().then_some(policy)
    }

    /// Whether output is shown only once it is whole.
    pub(crate) fn holds_output(&self) -> bool {
        self.require_post_effect || self.reviewing_policy().is_some()
    }
}
