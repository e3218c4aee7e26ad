//! The one composition root: from a host's choices and a document to a running gateway and journal.

mod offers;
mod start;

use self::offers::{catalog, routes};
#[cfg(feature = "worker")]
pub(crate) use self::start::connected;
pub(crate) use self::start::open;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use colossus_core::contracts::sha256_hex;
use colossus_core::gateway::{Gateway, RISK_ROLE, Redactor};

use crate::adapters::{self, Connector, Credentials, Place};
use crate::config::{self, Backend, Config, Location, StorageAdapter, invalid};
use crate::extend;
use crate::home::{Home, Partition};
use crate::instructions::InstructionFiles;

use crate::open::{Open, State};
use crate::ports::Store;
use crate::{ApprovalMode, Caller, Resolution, Result, StorageKeys};

/// Built-in tools that are offered together.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Group {
    Basic,
    /// Those that are there only because someone configured them.
    Configured,
    Children,
    Work,
    #[cfg(feature = "files")]
    Files,
    #[cfg(feature = "shell")]
    Shell,
    #[cfg(feature = "network")]
    Network,
}

/// What was settled when the workspace was opened.
pub(crate) struct Setup {
    pub workspace: PathBuf,
    pub config: Config,
    pub resolution: Resolution,
    pub instructions: InstructionFiles,
    /// Where the workspace's worker has its sockets and its key, if there is a place for that.
    #[cfg_attr(not(feature = "worker"), expect(dead_code))]
    pub worker_folder: Option<PathBuf>,
    pub warnings: Vec<String>,
    #[cfg(feature = "worker")]
    pub is_offline: bool,
    pub connector: Connector,
    #[cfg(feature = "memory")]
    pub library: Arc<adapters::recall::Library>,
    #[cfg(feature = "files")]
    pub boundary: Arc<adapters::Boundary>,
    #[cfg(feature = "mcp")]
    pub servers: Arc<adapters::mcp::Servers>,
    #[cfg(any(feature = "plugins", feature = "integrations"))]
    pub home: Home,
    /// The anchor's file, unless it has none or is in the keyring.
    #[cfg(feature = "keys")]
    pub anchor_path: Option<PathBuf>,
}

pub(crate) struct Composed {
    pub setup: Setup,
    pub gateway: Gateway,
    pub caller: Caller,
    store: Option<Arc<dyn Store>>,
    #[cfg(feature = "postgres")]
    database_url: Option<zeroize::Zeroizing<String>>,
    #[cfg(feature = "keys")]
    keys: Option<crate::Keys>,
}

/// Does all but open the store. It blocks, and creates nothing but a note of a repository's document.
pub(crate) fn compose(mut open: Open) -> Result<Composed> {
    let workspace = canonical_workspace(&open.workspace)?;
    let home = Home::locate(open.home.take());
    let selected = config::select(&mut open, &workspace, &home)?;
    let has_document = selected.config.is_some();
    let mut config = selected.config.unwrap_or_else(Config::embedded);
    config.0.sandbox.network_destinations.append(&mut open.destinations);
    config.0.mcp.servers.append(&mut open.servers);
    config.0.subagents.agents.append(&mut open.agents);
    #[cfg(feature = "postgres")]
    if open.database_url.is_some() {
        config.0.storage.adapter = StorageAdapter::Postgres;
    }
    #[cfg(feature = "worker")]
    if open.reach.is_offline {
        config.0.storage.sharing = config::Sharing::Exclusive;
    }
    config.amend(std::mem::take(&mut open.actions), open.max_turns)?;
    let document = &config.0;

    let mut partition = None;
    let (store, state_path) = match open.state.take() {
        Some(State::Store(store)) => (Some(store), None),
        Some(State::Folder(folder)) => {
            let folder = std::path::absolute(&folder)
                .map_err(|cause| invalid("the state folder cannot be used").with_source(cause))?;
            (None, Some(folder.join("state.redb")))
        }
        None if document.storage.adapter != StorageAdapter::Redb => (None, None),
        None => {
            let path = document.storage.path.as_deref().unwrap_or(Path::new("state.redb"));
            let path = match document.storage.location {
                Location::Workspace => workspace.join(path),
                Location::HomeWorkspace => {
                    partition.insert(Partition::of(&home.checked()?, &workspace, &open.caller)?).confine(path)?
                }
            };
            (None, Some(path))
        }
    };
    if open.discover && partition.is_none() {
        partition = Partition::of(&home.checked()?, &workspace, &open.caller).ok();
    }

    let redactor = Arc::new(Redactor::default());
    let ca_bundle = open.ca_bundle.take().or(document.network.ca_bundle_path.clone()).map(|path| workspace.join(path));
    let connector =
        Connector::new(Credentials::new(std::mem::take(&mut open.credentials), &home, redactor.clone()), ca_bundle);
    let mut warnings = Vec::new();
    let has_evaluator = open.models.contains_key(RISK_ROLE) || document.models.roles.contains_key(RISK_ROLE);
    if open.approval_mode == Some(ApprovalMode::RiskAuto) && !has_evaluator {
        warnings.push("no model has the role risk_evaluator, so the primary model reviews its own requests".into());
    }
    let routes = routes(&config, std::mem::take(&mut open.models), has_document, &connector)?;

    // Beside a state file that several workspaces may share, each has a folder of its own.
    let beside_state = |state: &PathBuf| {
        state.with_added_extension(format!("sandbox-{}", &sha256_hex(workspace.as_os_str().as_encoded_bytes())[..12]))
    };
    let scratch = partition
        .as_ref()
        .map(|partition| partition.confine(Path::new("sandbox")))
        .transpose()?
        .or(state_path.as_ref().map(beside_state));
    let beside = |state: &PathBuf| state.with_added_extension("anchor");
    let anchor_path = match (&document.storage.keys.anchor_path, &partition) {
        (Some(path), Some(partition)) if document.storage.location == Location::HomeWorkspace && path.is_relative() => {
            Some(partition.confine(path)?)
        }
        (Some(path), _) => Some(workspace.join(path)),
        (None, _) => state_path.as_ref().filter(|_| document.storage.keys.kind == StorageKeys::Environment).map(beside),
    };
    #[cfg(feature = "keys")]
    let anchor_path = match &open.keys {
        Some(own) => own.anchor.as_ref().map(|path| workspace.join(path)).or(state_path.as_ref().map(beside)),
        None => anchor_path,
    };
    let in_partition = partition.as_ref().map(|partition| partition.confine(Path::new("worker"))).transpose()?;
    let worker_folder = state_path.as_deref().map(adapters::worker_folder).or(in_partition);
    let exports = document.audit.exporter.path.as_ref().map(|path| workspace.join(path));
    let state_files = state_path
        .iter()
        .flat_map(|path| adapters::state_files(path).into_iter().chain([adapters::index_folder(path)]));
    let private: Vec<PathBuf> = [home.path(), scratch.clone(), anchor_path.clone(), exports, worker_folder.clone()]
        .into_iter()
        .flatten()
        .chain(state_files)
        .collect();
    let place = Place {
        workspace: &workspace,
        sandbox: &document.sandbox,
        deny: &document.access.paths.deny,
        private: &private,
        scratch,
    };
    let means = adapters::Means::new(&place)?;
    let extensions =
        extend::gather(document, Some(&home).filter(|_| open.discover || open.uses_installed), &connector, &means)?;
    warnings.extend(extensions.warnings);
    let used_home = home.path().filter(|_| open.discover || partition.is_some());
    let mut offers = adapters::built_in_tools(&place, &means, &connector);
    offers.extend(adapters::work::offers(&document.subagents.agents).into_iter().chain(extensions.offers));
    #[cfg(feature = "memory")]
    let library = {
        let global = used_home.as_ref().and_then(|home| crate::home::global_memories(home, &open.caller));
        Arc::new(adapters::recall::Library::new(document.memory, state_path.as_deref(), global, open.read_only))
    };
    #[cfg(feature = "memory")]
    offers.extend(adapters::work::memory_offers(library.clone()));
    let catalog =
        catalog(&open.tools, offers, extensions.searched, |group| has_document || open.groups.contains(&group))?;
    if document.sandbox.backend() == Backend::DangerFullAccess {
        warnings.push(
            "the sandbox is off (danger_full_access): tools can reach all that this user can, beyond the workspace; \
             sandbox.profile and the grants apply only once sandbox.backend is native"
                .into(),
        );
    }
    let gateway = Gateway {
        access: document.access.clone(),
        policy: extend::policy(document, &workspace, &connector, open.policy)?,
        traces_content: open.traces_content,
        require_post_effect: document.policy.require_post_effect,
        approval_mode: open.approval_mode.unwrap_or(if open.approver.is_some() {
            ApprovalMode::Ask
        } else {
            ApprovalMode::Deny
        }),
        approver: open.approver,
        redactor,
        catalog,
        routes,
    };
    warnings.extend(crate::effective::unmatched_names(&gateway, &open.caller));

    let resolution = Resolution {
        config_source: selected.source,
        config_scope: selected.scope,
        config_path: selected.path,
        colossus_home: used_home,
        workspace_partition_id: partition.map(|partition| partition.id),
        state_path,
    };
    let folders =
        if open.discover { vec![("home", home.checked()?), ("workspace", workspace.clone())] } else { Vec::new() };
    let instructions = InstructionFiles { folders, host: open.instructions };
    Ok(Composed {
        setup: Setup {
            workspace,
            config,
            resolution,
            instructions,
            worker_folder,
            warnings,
            #[cfg(feature = "worker")]
            is_offline: open.reach.is_offline,
            connector,
            #[cfg(feature = "memory")]
            library,
            #[cfg(feature = "files")]
            boundary: means.boundary,
            #[cfg(feature = "mcp")]
            servers: extensions.servers,
            #[cfg(any(feature = "plugins", feature = "integrations"))]
            home,
            #[cfg(feature = "keys")]
            anchor_path,
        },
        gateway,
        caller: open.caller,
        store,
        #[cfg(feature = "postgres")]
        database_url: open.database_url,
        #[cfg(feature = "keys")]
        keys: open.keys,
    })
}

pub(crate) fn canonical_workspace(given: &Path) -> Result<PathBuf> {
    let unusable = || {
        invalid(format!("the workspace {} cannot be opened", given.display())).with_remedy("name a folder that exists")
    };
    let workspace = given.canonicalize().map_err(|cause| unusable().with_source(cause))?;
    if workspace.is_dir() { Ok(workspace) } else { Err(unusable()) }
}
