//! Reads, checks and writes the configuration, which is one strict YAML document.
//!
//! The doc comments of the document's structs and fields are the descriptions in its JSON Schema.

pub(crate) mod catalogue;
mod checked;
mod checks;
mod cloud_address;
mod document;
mod edit;
mod evidence;
mod extensions;
mod hooks;
mod init;
mod knowledge;
mod mcp;
#[cfg(feature = "mcp")]
pub(crate) mod mcp_json;
#[cfg(feature = "mcp")]
mod mcp_setup;
mod models;
mod named_agent;
mod path_rules;
pub(crate) mod presets;
mod provider_checks;
mod providers;
pub(crate) mod quirks;
mod rewrite;
mod sandbox;
mod saved_rules;
mod select;
mod setup;
mod storage;
mod trust;
mod urls;
mod validate;
#[cfg(feature = "mcp")]
pub(crate) mod variables;
mod work;
pub(crate) mod yaml;

pub use checked::Config;
pub use evidence::StorageKeys;
pub use init::ConfigInit;
#[cfg(feature = "mcp")]
pub use mcp_setup::{McpChange, McpSetup};
pub use named_agent::NamedAgent;
pub use presets::Preset;
pub use providers::ProviderKind;
pub use sandbox::SandboxProfile;
pub use setup::ProviderSetup;
pub use trust::{RepositoryConfig, Trust};

pub(crate) use checks::ensure_defined;
pub(crate) use document::Document;
#[cfg(feature = "keyring")]
pub(crate) use evidence::KEYRING_SERVICE;

pub(crate) use models::{ModelProfile, Models};
pub(crate) use named_agent::HandoffSettings;
pub(crate) use named_agent::new_job;
pub(crate) use provider_checks::check_provider;
pub(crate) use saved_rules::SavedRules;
pub(crate) use select::{DocumentChoice, GivenDocument, denied_in, select, trust_repository};
#[allow(unused_imports, reason = "which are used depends on the features")]
pub(crate) use {
    cloud_address::aws_region,
    evidence::{ExporterKind, ExporterSettings, KeySettings},
    extensions::{
        PluginSettings, PolicyBlock, PolicyKind, SearchKind, SearchProfile, SearchSettings,
    },
    hooks::HookProgram,
    knowledge::EmbeddingProfile,
    mcp::{IdentityProvider, MachineGrant, OAuthSettings, ServerSettings, Transport},
    models::ModelLimits,
    providers::{OutputTokenParameter, ProviderProfile},
    sandbox::{Backend, Mode, Oci, Sandbox},
    storage::{
        Location, PostgresSettings, PostgresTls, PostgresTlsKind, Sharing, StartupVerification,
        StorageAdapter,
    },
    urls::{is_loopback, is_safe_endpoint, web_url},
    work::{MemorySettings, ResearchTool},
};
