//! Describes a workspace's providers, models, roles and MCP servers.

use colossus_core::contracts::Prices;
use colossus_core::gateway::Gateway;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::setup::Setup;
use crate::config::ProviderKind;

/// A provider profile of the configuration.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ProviderInfo {
    /// Its name.
    pub id: String,
    /// The API that it speaks.
    pub kind: ProviderKind,
    /// Where it is.
    pub base_url: Option<String>,
    /// Where its credential is.
    pub credential_reference: Option<String>,
}

/// A model profile of the configuration.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ModelInfo {
    /// Its name.
    pub id: String,
    /// The name of its provider profile.
    pub provider_profile: String,
    /// The provider's name for the model.
    pub model: String,
    /// Its window.
    pub context_window_tokens: u32,
    /// The most tokens in a reply.
    pub max_output_tokens: u32,
    /// The most tokens in a request.
    pub input_budget_tokens: u64,
    /// What it costs.
    pub prices: Option<Prices>,
}

/// Where a model role leads.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RouteInfo {
    /// The role.
    pub id: String,
    /// The model profile.
    pub profile: String,
    /// The provider's name for the model.
    pub model: String,
    /// The profiles that are tried in turn when it fails.
    pub fallbacks: Vec<String>,
}

/// The configuration's provider profiles.
fn providers(setup: &Setup) -> Vec<ProviderInfo> {
    let profiles = setup.config.0.providers.profiles.iter();
    profiles
        .map(|(id, profile)| ProviderInfo {
            id: id.clone(),
            kind: profile.kind,
            base_url: profile.base_url.clone(),
            credential_reference: profile.credential_reference.clone(),
        })
        .collect()
}

/// The configuration's model profiles.
fn models(setup: &Setup) -> Vec<ModelInfo> {
    let profiles = setup.config.0.models.profiles.iter();
    profiles
        .map(|(id, profile)| {
            let provider = &setup.config.0.providers.profiles[&profile.provider_profile];
            let limits = profile.limits(provider);
            ModelInfo {
                id: id.clone(),
                provider_profile: profile.provider_profile.clone(),
                model: profile.model.clone(),
                context_window_tokens: limits.window,
                max_output_tokens: limits.max_output,
                input_budget_tokens: limits.input_budget(),
                prices: profile.prices(provider),
            }
        })
        .collect()
}

/// Every role, also those whose models the host gave.
fn routes(gateway: &Gateway) -> Vec<RouteInfo> {
    let routes = gateway.routes.iter();
    routes
        .map(|(role, route)| RouteInfo {
            id: role.clone(),
            profile: route.profile.clone(),
            model: route.model.clone(),
            fallbacks: route
                .chain()
                .skip(1)
                .map(|fallback| fallback.profile.clone())
                .collect(),
        })
        .collect()
}

/// The lists that do not change while a workspace is open.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Profiles {
    pub providers: Vec<ProviderInfo>,
    pub models: Vec<ModelInfo>,
    pub routes: Vec<RouteInfo>,
    #[cfg(feature = "mcp")]
    #[serde(default)]
    pub mcp_servers: Vec<McpServerInfo>,
}

impl Profiles {
    pub fn new(setup: &Setup, gateway: &Gateway) -> Self {
        Self {
            providers: providers(setup),
            models: models(setup),
            routes: routes(gateway),
            #[cfg(feature = "mcp")]
            mcp_servers: mcp_servers(setup),
        }
    }
}

/// A configured MCP server.
#[cfg(feature = "mcp")]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct McpServerInfo {
    /// Its name. A plugin's is `PLUGIN:SERVER`.
    pub id: String,
    /// Its URL or its command line.
    pub endpoint: String,
    /// The tools that may be used.
    pub allowed_tools: Vec<String>,
}

/// The workspace's MCP servers.
#[cfg(feature = "mcp")]
fn mcp_servers(setup: &Setup) -> Vec<McpServerInfo> {
    let servers = setup.servers.0.iter();
    servers
        .map(|(id, server)| McpServerInfo {
            id: id.clone(),
            endpoint: server.settings.endpoint(),
            allowed_tools: server.settings.allowed_tools.clone(),
        })
        .collect()
}
