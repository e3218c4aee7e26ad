//! Makes a workspace's tools, and the catalog that says which of them a model is offered.

use std::sync::Arc;

use colossus_core::contracts::Result;
use colossus_core::domain::{ActionClass, Verdict};
use colossus_core::gateway::{Catalog, Hook, Redactor};
use colossus_core::ports::SecretSource;

use super::extensions::{self, Searched};
use super::locations::Locations;
use super::options::Options;
use crate::adapters;
#[cfg(feature = "files")]
use crate::adapters::env_files::{EnvFiles, WorkspaceEnvFiles};
#[cfg(feature = "memory")]
use crate::adapters::recall::MemoryJournals;
use crate::adapters::{Connector, Offer, Place, PlaceOptions, ToolResources};
use crate::base::{Group, Tool};
use crate::config::{Backend, Document};

/// A workspace's tools, with the parts of them that the gateway and the operations also use.
pub(super) struct Tools {
    pub catalog: Catalog,
    /// The hooks of the document and of plugins.
    pub hooks: Vec<Hook>,
    /// The tool that offers a new session the tools of small MCP servers, if there are any.
    pub opening_tool: Option<&'static str>,
    /// Where the gateway learns the secrets to redact from what tools return.
    pub secret_sources: Vec<Arc<dyn SecretSource>>,
    /// Why an installed extension was left out, for each that was.
    pub warnings: Vec<String>,
    /// The agents that can be delegated to: the document's and the plugins'.
    pub agents: std::collections::BTreeMap<String, crate::config::NamedAgent>,
    #[cfg(feature = "plugins")]
    pub skills: Arc<adapters::skills::Skills>,
    #[cfg(feature = "knowledge")]
    pub knowledge: Arc<adapters::knowledge::KnowledgeBase>,
    #[cfg(feature = "memory")]
    pub memory_journals: Arc<MemoryJournals>,
    #[cfg(feature = "files")]
    pub boundary: Arc<adapters::Boundary>,
    #[cfg(feature = "shell")]
    pub runner: Arc<adapters::process::Runner>,
    /// The undo store, if the state has a place for one.
    #[cfg(feature = "files")]
    pub copies: Option<adapters::WorkspaceCopies>,
    #[cfg(feature = "files")]
    pub caller_folders: Option<adapters::CallerFolders>,
    #[cfg(feature = "mcp")]
    pub servers: Arc<adapters::mcp::Servers>,
}

impl Tools {
    /// Makes the built-in tools and those of extensions, and catalogs them with the host's own.
    #[cfg_attr(
        not(feature = "files"),
        allow(unused_variables, reason = "only `.env` files need the redactor")
    )]
    pub fn new(
        options: &Options,
        document: &Document,
        has_document: bool,
        locations: &Locations,
        connector: &Connector,
        redactor: &Arc<Redactor>,
    ) -> Result<Self> {
        #[cfg(feature = "files")]
        let all_callers = adapters::CallerFolders::top_of(&document.sandbox, &locations.workspace)?;
        #[cfg(not(feature = "files"))]
        let all_callers: Option<std::path::PathBuf> = None;
        let mut place_options = place_options(options, document, has_document, locations);
        let mut deny = document.access.paths.deny.clone();
        if place_options.repository.is_some() {
            match crate::config::denied_in(&locations.folders_above()) {
                Some(rules) => deny.extend(rules),
                None => place_options.repository = None,
            }
        }
        #[cfg(feature = "files")]
        let env_files = {
            let files = EnvFiles::new(&locations.workspace, all_callers.clone(), redactor.clone());
            Arc::new(files.within(place_options.repository.clone()))
        };
        let mut private_paths = locations.private_paths();
        // A server answers every caller, so the workspace's tools and servers reach none of these.
        private_paths.extend(all_callers.clone());
        let place = Place {
            workspace: &locations.workspace,
            sandbox: &document.sandbox,
            deny: &deny,
            private: &private_paths,
            scratch: locations.scratch_folder.clone(),
            all_callers: None,
            options: place_options,
            #[cfg(feature = "files")]
            env_files: env_files.clone(),
        };
        #[cfg(feature = "plugins")]
        let installed = super::installed::Installed::find(options, document, locations)?;
        #[cfg(feature = "shell")]
        let shared_files = adapters::process::SharedFiles {
            authorities: adapters::process::Authorities::new(connector.ca_bundle.clone()),
            #[cfg(feature = "plugins")]
            skill_folders: installed
                .skills
                .values()
                .filter_map(|skill| skill.outside_folder())
                .collect(),
            #[cfg(not(feature = "plugins"))]
            skill_folders: Default::default(),
        };
        let resources = ToolResources::new(
            &place,
            #[cfg(feature = "shell")]
            shared_files,
        )?;
        #[cfg_attr(
            not(feature = "mcp"),
            expect(unused_mut, reason = "there is no server to add")
        )]
        let mut extensions = extensions::gather(document, locations.extensions_home(), connector)?;
        #[cfg(feature = "plugins")]
        let skills = {
            let skills = Arc::new(installed.skills);
            extensions.offers.push(adapters::skills::offer(
                skills.clone(),
                resources.boundary.clone(),
            ));
            extensions.warnings.extend(installed.warnings);
            skills
        };
        #[cfg(feature = "mcp")]
        {
            let new_server =
                |name, settings| adapters::mcp::Server::new(name, settings, connector, &resources);
            let configured = document.mcp.servers.clone().into_iter();
            let servers = configured.map(|(name, settings)| new_server(name, settings));
            #[cfg(feature = "plugins")]
            let servers = servers.chain(installed.servers.into_iter().map(
                |(name, (settings, placement))| {
                    let mut server = new_server(name, settings);
                    server.plugin = Some(placement);
                    server
                },
            ));
            extensions.add_servers(servers.collect(), options);
        }
        #[cfg(feature = "shell")]
        let hooks = document.hooks.all().map(|(point, name, program)| {
            adapters::process::hooks::hook(
                &name,
                point,
                program.tools.clone(),
                program.clone(),
                &resources.runner,
            )
        });
        #[cfg(feature = "plugins")]
        let hooks = hooks.chain(installed.hooks.into_iter().map(|(name, hook)| {
            let tools = hook.declared.tools.clone();
            adapters::process::hooks::hook(
                &name,
                hook.declared.point,
                tools,
                hook,
                &resources.runner,
            )
        }));
        #[cfg(feature = "shell")]
        let hooks = hooks.collect();
        #[cfg(not(feature = "shell"))]
        let hooks = Vec::new();

        let agents = document.subagents.agents.clone();
        // An agent of the document replaces a plugin's of that name.
        #[cfg(feature = "plugins")]
        let agents = installed.agents.into_iter().chain(agents).collect();

        #[cfg(feature = "files")]
        let undo = locations.undo_folder.clone().map(|folder| {
            let makes_checkpoints = has_document && document.checkpoints.enabled;
            let boundary = resources.boundary.clone();
            adapters::UndoSettings {
                copies: adapters::WorkspaceCopies::new(
                    folder.clone(),
                    boundary,
                    place.deny,
                    makes_checkpoints,
                ),
                folder,
                makes_checkpoints,
            }
        });
        #[cfg(feature = "files")]
        let copies = undo.as_ref().map(|undo| undo.copies.clone());
        #[cfg(feature = "files")]
        let caller_folders = all_callers
            .map(|top| adapters::CallerFolders::new(top, &place, &resources, undo))
            .transpose()?;
        let place_tool = |offer| {
            #[cfg(feature = "files")]
            if let Some(folders) = &caller_folders {
                return folders.place_tool(offer);
            }
            offer
        };

        let mut offers = adapters::built_in_tools(&place, &resources, connector, place_tool);
        offers.extend(adapters::work::offers(&agents));
        offers.extend(adapters::work::handoff::offer(&document.handoffs));
        offers.extend(extensions.offers);
        #[cfg(feature = "memory")]
        let memory_journals = Arc::new(memory_journals(options, document, locations));
        #[cfg(feature = "memory")]
        offers.extend(adapters::work::memory_offers(memory_journals.clone()));
        #[cfg(feature = "knowledge")]
        let knowledge = {
            let model = options.embeddings.clone();
            let base = Arc::new(super::knowledge::knowledge_base(
                model, document, connector,
            )?);
            offers.push(adapters::knowledge::offer(
                base.clone(),
                document.knowledge.is_some(),
            ));
            base
        };
        let wants = |group: Group| has_document || options.groups.contains(&group);
        let search = tool_search(extensions.searched, wants(Group::Work));
        let call_found = Offer::extension(adapters::finder::call_tool(), search.lacks);
        offers.extend([search, call_found]);
        let opening = opening_offer(options, document);
        let opening_tool = opening.as_ref().map(|_| adapters::finder::OFFER_SMALL);
        offers.extend(opening);
        let catalog = catalog(&options.tools, offers, wants)?;

        let vault: Arc<dyn SecretSource> = connector.credentials.clone();
        #[cfg(feature = "files")]
        let workspace_secrets = (has_document || reaches_files(options, document))
            .then(|| Arc::new(WorkspaceEnvFiles(env_files)) as _);
        #[cfg(not(feature = "files"))]
        let workspace_secrets = None;

        Ok(Self {
            catalog,
            hooks,
            opening_tool,
            secret_sources: [vault].into_iter().chain(workspace_secrets).collect(),
            warnings: extensions.warnings,
            agents,
            #[cfg(feature = "plugins")]
            skills,
            #[cfg(feature = "knowledge")]
            knowledge,
            #[cfg(feature = "memory")]
            memory_journals,
            #[cfg(feature = "files")]
            boundary: resources.boundary,
            #[cfg(feature = "shell")]
            runner: resources.runner,
            #[cfg(feature = "files")]
            copies,
            #[cfg(feature = "files")]
            caller_folders,
            #[cfg(feature = "mcp")]
            servers: extensions.servers,
        })
    }
}

/// What tools get beyond the document's grants. Most of it is only for a person's own agent, which
/// discovery stands for.
fn place_options(
    options: &Options,
    document: &Document,
    has_document: bool,
    locations: &Locations,
) -> PlaceOptions {
    let sandbox = &document.sandbox;
    #[cfg(feature = "shell")]
    let has_commands = has_document || options.groups.contains(&Group::Shell);
    #[cfg(not(feature = "shell"))]
    let has_commands = {
        let _ = has_document;
        false
    };
    let reads_repository = sandbox.read_repository && sandbox.caller_folders.is_none();
    PlaceOptions {
        repository: locations.repository.clone().filter(|_| reads_repository),
        instruction_links: options
            .choice
            .discover
            .then(|| document.instructions.links()),
        shares_tmp: has_commands && matches!(sandbox.backend(), Backend::Native | Backend::Oci),
        may_widen: options.choice.discover,
    }
}

/// Offers the tool that spares a model the search for the tools of a few servers, unless listing
/// them would need an approval.
fn opening_offer(options: &Options, document: &Document) -> Option<Offer> {
    const MAX_SERVERS: usize = 3;
    let servers: Vec<_> = document.mcp.servers.keys().cloned().collect();
    let listing = document
        .access
        .decide_call(Some("mcp.tools"), "mcp.tools", ActionClass::Read);
    let is_wanted = options.choice.discover
        && (1..=MAX_SERVERS).contains(&servers.len())
        && listing.verdict == Verdict::Allow;
    is_wanted.then(|| Offer {
        group: None,
        ..Offer::extension(adapters::finder::opening_tool(servers), None)
    })
}

/// Whether the host has chosen any tool that can read the workspace's files.
#[cfg(feature = "files")]
fn reaches_files(options: &Options, document: &Document) -> bool {
    let has_servers = !document.mcp.servers.is_empty() || options.uses_installed;
    has_servers || options.groups.iter().any(|group| group.reaches_files())
}

#[cfg(feature = "memory")]
fn memory_journals(
    options: &Options,
    document: &Document,
    locations: &Locations,
) -> MemoryJournals {
    let home = locations.used_home.as_ref();
    let global = home.and_then(|home| crate::home::global_memories(home, &options.caller));
    let state_path = locations.state.path.as_deref();
    MemoryJournals::new(document.memory, state_path, global, options.read_only)
}

/// Offers `tool.search`, which is hidden if there is nothing for it to find.
fn tool_search(searched: Searched, has_work_tools: bool) -> Offer {
    const WORK_TOOLS: &str = if cfg!(feature = "memory") {
        "tasks, decisions, memory, plans"
    } else {
        "tasks, decisions, plans"
    };
    let mut sources = Vec::new();
    if has_work_tools {
        sources.push(WORK_TOOLS.to_owned());
    }
    sources.extend(searched.servers.iter().cloned());
    sources.extend(searched.integrations);

    let tool = adapters::finder::tool(&sources, searched.servers);
    let lacks = sources
        .is_empty()
        .then_some("there are no more tools to find");
    Offer::extension(tool, lacks)
}

/// Catalogs the host's tools and the built-in ones. A built-in tool is withheld from models unless
/// its group is wanted.
fn catalog(
    host_tools: &[Tool],
    offers: Vec<Offer>,
    wants: impl Fn(Group) -> bool,
) -> Result<Catalog> {
    let mut catalog = Catalog::default();
    for tool in host_tools {
        if tool.is_of_client {
            catalog.add_pinned(tool.adapter())?;
        } else {
            catalog.add(tool.adapter(), None)?;
        }
    }

    for offer in offers {
        let why_withheld = match offer.group {
            None => Some("only host tools use it"),
            Some(group) if !wants(group) => Some("the host did not add its group"),
            Some(_) => offer.lacks,
        };
        // A host may use the name of a built-in tool that it does not offer.
        let name = offer.tool.name();
        if why_withheld.is_some() && host_tools.iter().any(|tool| tool.name() == name) {
            continue;
        }
        catalog.add(offer.tool.adapter(), why_withheld.map(Into::into))?;
        if offer.deferred {
            catalog.defer(name);
        }
    }
    Ok(catalog)
}
