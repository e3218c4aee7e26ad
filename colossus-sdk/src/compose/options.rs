//! What a host chooses when it opens a workspace.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use colossus_core::contracts::Caller;
use colossus_core::domain::ApprovalMode;
use colossus_core::gateway::ActionLists;
use colossus_core::ports::{Approver, Policy, Store};
use zeroize::Zeroizing;

use super::model::Model;
use crate::adapters::ask::Answerer;
use crate::base::{Group, Hook, TokenSource, Tool};
use crate::config::DocumentChoice;

/// The values of the builder [`Open`](crate::Open), whose methods say what each is.
pub(crate) struct Options {
    pub workspace: PathBuf,
    pub caller: Caller,
    pub home: Option<PathBuf>,
    pub state: Option<State>,
    pub read_only: bool,
    pub models: BTreeMap<String, Model>,
    #[cfg(feature = "knowledge")]
    pub embeddings: Option<super::knowledge::EmbeddingModel>,
    #[cfg(feature = "knowledge")]
    pub offers_knowledge: bool,
    #[cfg(feature = "files")]
    pub caller_folders: Option<PathBuf>,
    pub credentials: BTreeMap<String, Zeroizing<String>>,
    pub token_sources: BTreeMap<String, TokenSource>,
    pub instructions: String,
    pub tools: Vec<Tool>,
    pub hooks: Vec<Hook>,
    pub run_tools: Vec<String>,
    pub groups: Vec<Group>,
    pub actions: ActionLists,
    pub destinations: Vec<String>,
    pub servers: BTreeMap<String, crate::config::ServerSettings>,
    pub uses_installed: bool,
    #[cfg(feature = "postgres")]
    pub database_url: Option<Zeroizing<String>>,
    pub agents: BTreeMap<String, crate::config::NamedAgent>,
    pub handoffs: crate::config::HandoffSettings,
    pub approval_timeout: Option<std::time::Duration>,
    pub traces_content: bool,
    pub policy: Option<Arc<dyn Policy>>,
    pub approval_mode: Option<ApprovalMode>,
    pub default_approval_mode: Option<ApprovalMode>,
    pub approver: Option<Arc<dyn Approver>>,
    pub max_turns: Option<u32>,
    pub budget: Option<colossus_core::contracts::Budget>,
    pub ca_bundle: Option<PathBuf>,
    #[cfg(feature = "keys")]
    pub keys: Option<crate::adapters::keys::Keys>,
    pub choice: DocumentChoice,
    pub answerer: Option<Answerer>,
    #[cfg(feature = "plugins")]
    pub skill_folders: Vec<PathBuf>,
    #[cfg(feature = "worker")]
    pub prefers_worker: bool,
    #[cfg(feature = "worker")]
    pub is_offline: bool,
}

/// Where the host keeps the state, if it is not where the document says.
pub(crate) enum State {
    Folder(PathBuf),
    Store(Arc<dyn Store>),
}

impl Options {
    pub fn new(workspace: PathBuf, caller: Caller) -> Self {
        Self {
            workspace,
            caller,
            home: None,
            state: None,
            read_only: false,
            models: BTreeMap::new(),
            #[cfg(feature = "knowledge")]
            embeddings: None,
            #[cfg(feature = "knowledge")]
            offers_knowledge: false,
            #[cfg(feature = "files")]
            caller_folders: None,
            credentials: BTreeMap::new(),
            token_sources: BTreeMap::new(),
            instructions: String::new(),
            tools: Vec::new(),
            hooks: Vec::new(),
            run_tools: Vec::new(),
            groups: vec![Group::Configured],
            actions: ActionLists::default(),
            destinations: Vec::new(),
            servers: BTreeMap::new(),
            uses_installed: false,
            #[cfg(feature = "postgres")]
            database_url: None,
            agents: BTreeMap::new(),
            handoffs: Default::default(),
            approval_timeout: None,
            traces_content: false,
            policy: None,
            approval_mode: None,
            default_approval_mode: None,
            approver: None,
            max_turns: None,
            budget: None,
            ca_bundle: None,
            #[cfg(feature = "keys")]
            keys: None,
            choice: DocumentChoice::default(),
            answerer: None,
            #[cfg(feature = "plugins")]
            skill_folders: Vec::new(),
            #[cfg(feature = "worker")]
            prefers_worker: false,
            #[cfg(feature = "worker")]
            is_offline: false,
        }
    }
}
