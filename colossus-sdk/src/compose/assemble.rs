//! Takes a host's choices and a document through the steps that make a workspace ready to open.

use std::mem::take;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use colossus_core::contracts::{Budget, Caller, Result};
use colossus_core::domain::ApprovalMode;
use colossus_core::gateway::{CommandRules, Gateway, RISK_ROLE, Redactor};
use colossus_core::ports::Store;

use super::built_in_prompt::built_in_prompt;
use super::instructions::InstructionFiles;
use super::locations::{Locations, StateLocation};
use super::options::Options;
use super::routes::{routes, unconfigured_roles};
use super::setup::{Resolution, Setup};
use super::tools::Tools;
use super::{access_names, extensions, rules};
use crate::adapters::{Connector, Credentials};
use crate::config;
use crate::config::{Backend, Config, Document};
use crate::home::{Home, canonical_workspace};

const SELF_REVIEW_WARNING: &str =
    "no model has the role risk_evaluator, so each run's model reviews its own requests";
const NO_SANDBOX_WARNING: &str = "the sandbox is off (danger_full_access): tools can reach all \
    that this user can, beyond the workspace; sandbox.profile and the grants apply only once \
    sandbox.backend is native";

/// A workspace that is ready but for its store.
pub(crate) struct Composed {
    pub is_read_only: bool,
    pub budget: Option<Budget>,
    pub setup: Setup,
    pub gateway: Gateway,
    pub caller: Caller,
    /// The host's own store, if it gave one.
    pub(super) store: Option<Arc<dyn Store>>,
    #[cfg(feature = "postgres")]
    pub(super) database_url: Option<zeroize::Zeroizing<String>>,
    #[cfg(feature = "keys")]
    pub(super) keys: Option<crate::adapters::keys::Keys>,
}

/// Prepares everything but the store.
///
/// It blocks the thread. The only files that it may write are the home's records of a repository's
/// document and of the workspace's path.
pub(crate) fn compose(mut options: Options) -> Result<Composed> {
    // The configuration, and where the state is.
    let workspace = canonical_workspace(&options.workspace)?;
    let home = Home::locate(options.home.take());
    let selected = config::select(&mut options.choice, &workspace, &home)?;
    // Only a person's own document is theirs to add to from a prompt.
    let saved_rules = options
        .choice
        .discover
        .then(|| config::SavedRules::of(&selected, &workspace, home.path()))
        .flatten();
    let has_document = selected.config.is_some();
    let mut config = selected.config.unwrap_or_else(Config::embedded);
    add_host_choices(&mut config, &mut options)?;
    let document = &config.0;
    let state = StateLocation::find(&mut options, document, &workspace, &home)?;

    // The models.
    let redactor = Arc::new(Redactor::default());
    let connector = connector(&mut options, document, &workspace, &home, &redactor);
    let unconfigured_roles = unconfigured_roles(&config, &options.models);
    let routes = routes(&config, take(&mut options.models), has_document, &connector)?;

    // The tools, which must keep out of the state's folders.
    let locations = Locations::new(state, &options, document, workspace, home)?;
    let tools = Tools::new(
        &options,
        document,
        has_document,
        &locations,
        &connector,
        &redactor,
    )?;

    let mut warnings = Vec::new();
    if options.approval_mode == Some(ApprovalMode::RiskAuto)
        && unconfigured_roles.contains(RISK_ROLE)
    {
        warnings.push(SELF_REVIEW_WARNING.into());
    }
    warnings.extend(tools.warnings);
    let renamed_from = locations.state.renamed_from.clone();
    warnings.extend(renamed_from.as_deref().map(crate::home::renamed_notice));
    if document.sandbox.backend() == Backend::DangerFullAccess {
        warnings.push(NO_SANDBOX_WARNING.into());
    }

    // The gateway. A worker would run neither a host's policy nor its hooks, so they count alike.
    let has_own_rules = options.policy.is_some() || !options.hooks.is_empty();
    let asked_rules = rules::asked(
        document,
        &routes,
        has_document,
        has_own_rules,
        options.approval_mode,
    );
    let gateway = Gateway {
        access: document.access.clone(),
        policy: extensions::policy(
            document,
            &locations.workspace,
            &connector,
            options.policy.take(),
        )?,
        traces_content: options.traces_content,
        hooks: tools
            .hooks
            .into_iter()
            .chain(options.hooks.iter().map(|hook| hook.for_gateway()))
            .collect(),
        command_rules: Arc::new(CommandRules::new(
            &document.access.commands,
            saved_rules.map(|rules| Arc::new(rules) as _),
        )),
        opening_tool: tools.opening_tool,
        require_post_effect: document.policy.require_post_effect,
        approval_mode: approval_mode(&options),
        approver: options.approver.take(),
        approval_timeout: document
            .agent
            .approval_timeout_ms
            .map(Duration::from_millis),
        handoffs: document.handoffs.for_gateway(),
        redactor,
        secret_sources: tools.secret_sources,
        catalog: tools.catalog,
        #[cfg(feature = "files")]
        undo_store: match &tools.caller_folders {
            Some(folders) => Some(Arc::new(folders.clone())),
            None => tools.copies.clone().map(|copies| Arc::new(copies) as _),
        },
        #[cfg(not(feature = "files"))]
        undo_store: None,
        rules: rules::enforced(document, &routes, has_own_rules),
        routes,
        unconfigured_roles,
    };
    check_handoffs(&gateway)?;
    access_names::check(
        &gateway,
        document,
        &options.caller,
        locations.extensions_home(),
    )?;

    let instructions = instruction_files(&mut options, document, &locations)?;
    #[cfg(feature = "session-search")]
    let session_indexes = {
        let indexes = locations
            .state
            .path
            .as_deref()
            .map(crate::adapters::index_folder);
        let folder = indexes.map(|folder| folder.join("sessions"));
        crate::adapters::session_index::SessionIndexes::new(folder, options.read_only)
    };
    let setup = Setup {
        #[cfg(feature = "session-search")]
        session_indexes,
        workspace: locations.workspace,
        config,
        resolution: Resolution {
            config_source: selected.source.into(),
            config_scope: selected.scope.into(),
            config_path: selected.path,
            colossus_home: locations.used_home,
            workspace_partition_id: locations.state.partition.map(|partition| partition.id),
            state_path: locations.state.path,
            renamed_from,
        },
        instructions: Arc::new(instructions),
        worker_folder: locations.worker_folder,
        warnings,
        asked_rules,
        #[cfg(feature = "worker")]
        is_offline: options.is_offline,
        connector,
        #[cfg(feature = "workflows")]
        workflows: Arc::default(),
        #[cfg(feature = "knowledge")]
        knowledge: tools.knowledge,
        #[cfg(feature = "memory")]
        memory_journals: tools.memory_journals,
        #[cfg(feature = "files")]
        boundary: tools.boundary,
        #[cfg(feature = "shell")]
        runner: tools.runner,
        #[cfg(feature = "files")]
        copies: tools.copies,
        #[cfg(feature = "files")]
        caller_folders: tools.caller_folders,
        #[cfg(feature = "mcp")]
        servers: tools.servers,
        agents: tools.agents,
        #[cfg(feature = "plugins")]
        skills: tools.skills,
        #[cfg(any(feature = "plugins", feature = "integrations"))]
        home: locations.home,
        #[cfg(feature = "keys")]
        anchor_path: locations.anchor_path,
    };
    Ok(Composed {
        setup,
        gateway,
        caller: options.caller,
        is_read_only: options.read_only,
        budget: options.budget,
        store: locations.state.own_store,
        #[cfg(feature = "postgres")]
        database_url: options.database_url,
        #[cfg(feature = "keys")]
        keys: options.keys,
    })
}

/// Moves what the host chose on the builder into the document, and checks the document again.
fn add_host_choices(config: &mut Config, options: &mut Options) -> Result<()> {
    let document = &mut config.0;
    let destinations = &mut document.sandbox.network_destinations;
    destinations.append(&mut options.destinations);
    document.mcp.servers.append(&mut options.servers);
    document.subagents.agents.append(&mut options.agents);
    document
        .handoffs
        .agents
        .append(&mut options.handoffs.agents);
    if let Some(name) = options.handoffs.first.take() {
        document.handoffs.first = Some(name);
    }
    if let Some(timeout) = options.approval_timeout {
        let millis = timeout.as_millis().try_into().unwrap_or(u64::MAX);
        document.agent.approval_timeout_ms = Some(millis);
    }
    document
        .access
        .other_tools
        .extend(take(&mut options.run_tools));
    #[cfg(feature = "knowledge")]
    if options.offers_knowledge {
        document.knowledge.get_or_insert_default();
    }
    #[cfg(not(feature = "knowledge"))]
    if document.knowledge.is_some() {
        return Err(crate::base::not_built("knowledge", "knowledge"));
    }
    #[cfg(feature = "files")]
    if let Some(folder) = options.caller_folders.take() {
        document.sandbox.caller_folders = Some(folder);
    }
    #[cfg(feature = "postgres")]
    if options.database_url.is_some() {
        document.storage.adapter = config::StorageAdapter::Postgres;
    }
    #[cfg(feature = "worker")]
    if options.is_offline {
        document.storage.sharing = config::Sharing::Exclusive;
    }
    config.amend(take(&mut options.actions), options.max_turns)
}

/// Makes the connector, with the host's credentials and the certificate authorities to trust.
fn connector(
    options: &mut Options,
    document: &Document,
    workspace: &Path,
    home: &Home,
    redactor: &Arc<Redactor>,
) -> Connector {
    let configured_bundle = document.network.ca_bundle_path.clone();
    let ca_bundle = options.ca_bundle.take().or(configured_bundle);
    let vault_home = home.for_vault_of(&options.caller);
    let credentials = Credentials::new(
        take(&mut options.credentials),
        &vault_home,
        redactor.clone(),
    )
    .with_sources(take(&mut options.token_sources));
    Connector::new(credentials, ca_bundle.map(|path| workspace.join(path)))
}

/// The mode that the host chose, or else `Ask` if there is anyone to ask.
fn approval_mode(options: &Options) -> ApprovalMode {
    match options.approval_mode.or(options.default_approval_mode) {
        Some(chosen) => chosen,
        None if options.approver.is_some() => ApprovalMode::Ask,
        None => ApprovalMode::Deny,
    }
}

/// The sources of each run's instructions. Only discovery reads `AGENTS.md` files.
fn instruction_files(
    options: &mut Options,
    document: &Document,
    locations: &Locations,
) -> Result<InstructionFiles> {
    let mut folders = Vec::new();
    if options.choice.discover {
        folders.push(("home", locations.home.checked()?));
        folders.extend(
            locations
                .folders_above()
                .into_iter()
                .map(|folder| ("repository", folder.to_owned())),
        );
        folders.push(("workspace", locations.workspace.clone()));
    }
    let has_built_in = options.choice.discover && document.instructions.built_in;
    Ok(InstructionFiles {
        built_in: has_built_in.then(|| built_in_prompt(document, locations)),
        links: document.instructions.links(),
        folders,
        host: take(&mut options.instructions),
    })
}

/// Fails if an agent that can have a session names a role that has no model.
fn check_handoffs(gateway: &Gateway) -> Result<()> {
    for (name, agent) in &gateway.handoffs.agents {
        if let Some(role) = agent
            .role
            .as_ref()
            .filter(|role| !gateway.routes.contains_key(*role))
        {
            let cause = format!("the agent {name} has the role {role:?}, which has no model");
            return Err(crate::base::invalid(cause).with_remedy("give the role a model"));
        }
    }
    Ok(())
}
