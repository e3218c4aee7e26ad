//! The `mcp`, `plugins`, `search` and `policy` blocks.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::validate::{are_public_keys, ensure, is_safe_endpoint, is_variable_name, names_one};
use super::{Document, is_credential_id, within};
use crate::Result;
use crate::adapters::Reference;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct McpSettings {
    pub servers: BTreeMap<String, ServerSettings>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ServerSettings {
    pub transport: Transport,
    pub command: Option<String>,
    pub args: Vec<String>,
    /// Each value is itself, or a credential reference.
    pub environment: BTreeMap<String, String>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub credential_headers: BTreeMap<String, String>,
    pub oauth: Option<OAuthSettings>,
    pub allowed_tools: Vec<String>,
    pub timeout_ms: u64,
}

impl Default for ServerSettings {
    fn default() -> Self {
        let (transport, command, args, environment, url, headers, credential_headers, oauth) = Default::default();
        Self {
            transport,
            command,
            args,
            environment,
            url,
            headers,
            credential_headers,
            oauth,
            allowed_tools: vec!["*".into()],
            timeout_ms: 60_000,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Transport {
    #[default]
    Stdio,
    StreamableHttp,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct OAuthSettings {
    /// A registered id, or the URL of a client metadata document. Without one, the client registers itself.
    pub client_id: Option<String>,
    pub client_secret_reference: Option<String>,
    pub callback_port: u16,
    pub scopes: Vec<String>,
}

impl ServerSettings {
    pub fn credential_references(&self) -> impl Iterator<Item = &String> {
        let variables = self.environment.values().filter(|value| Reference::parse(value).is_ok());
        variables
            .chain(self.credential_headers.values())
            .chain(self.oauth.iter().flat_map(|oauth| &oauth.client_secret_reference))
    }

    /// Its URL or its command line.
    #[cfg(feature = "mcp")]
    pub fn endpoint(&self) -> String {
        let words = self.command.iter().chain(&self.args).map(String::as_str);
        self.url.clone().unwrap_or_else(|| shlex::try_join(words).unwrap_or_default())
    }

    /// What holds wherever it was declared.
    pub fn check(&self, listed: &[String]) -> Result<()> {
        let has_http = self.url.is_some()
            || !self.headers.is_empty()
            || !self.credential_headers.is_empty()
            || self.oauth.is_some();
        let has_stdio = self.command.is_some() || !self.args.is_empty() || !self.environment.is_empty();
        let fits = match self.transport {
            Transport::Stdio => !has_http && self.command.as_ref().is_some_and(|command| !command.is_empty()),
            Transport::StreamableHttp => !has_stdio && self.url.is_some(),
        };
        ensure(
            fits,
            "the fields do not fit the transport",
            "give a command, or `transport: streamable_http` and a url",
        )?;
        ensure(
            self.url.as_ref().is_none_or(|url| is_safe_endpoint(url, listed)),
            "the url is not a plain HTTPS URL",
            SAFE,
        )?;
        let has_nul =
            self.command.iter().chain(&self.args).chain(self.environment.values()).any(|text| text.contains('\0'));
        ensure(
            !has_nul && self.environment.keys().all(|name| is_variable_name(name)),
            "a variable's name is not a plain word, or some text holds a NUL",
            "correct it",
        )?;
        ensure(
            (1..=86_400_000).contains(&self.timeout_ms),
            format!("timeoutMs is {}", self.timeout_ms),
            "use 1 to 86400000",
        )
    }
}

const SAFE: &str =
    "use HTTPS, with no user name; HTTP is for this machine, or an origin in sandbox.networkDestinations";

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct PluginSettings {
    /// If there are any, one of them must have signed each plugin.
    pub trusted_keys: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SearchSettings {
    pub profiles: BTreeMap<String, SearchProfile>,
    pub roles: SearchRoles,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SearchRoles {
    pub agent: Option<String>,
    pub research: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct SearchProfile {
    pub kind: SearchKind,
    pub endpoint: Option<String>,
    pub credential_reference: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SearchKind {
    Searxng,
    SerpApi,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PolicyBlock {
    pub kind: PolicyKind,
    pub require_post_effect: bool,
    pub base_url: Option<String>,
    pub decision_path: String,
    pub ca_pem_path: Option<PathBuf>,
    pub timeout_ms: u64,
}

impl Default for PolicyBlock {
    fn default() -> Self {
        let (kind, require_post_effect, base_url, ca_pem_path) = Default::default();
        Self {
            kind,
            require_post_effect,
            base_url,
            decision_path: "colossus/decision".into(),
            ca_pem_path,
            timeout_ms: 2000,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PolicyKind {
    #[default]
    BuiltIn,
    Opa,
}

pub(super) fn check(Document { mcp, plugins, search, policy, sandbox, .. }: &Document) -> Result<()> {
    let listed = &sandbox.network_destinations;
    for (name, server) in &mcp.servers {
        let check = || {
            ensure(is_credential_id(name), "the name is malformed", "use letters, digits, `.`, `_` and `-`")?;
            server.check(listed)?;
            server.credential_references().try_for_each(|reference| Reference::parse(reference).map(drop))?;
            let mut variables = server.environment.values().filter_map(|value| value.strip_prefix("env:"));
            let undeclared = variables.find(|variable| !sandbox.environment.iter().any(|own| own == variable));
            ensure(
                undeclared.is_none(),
                format!("{} is not in sandbox.environment", undeclared.unwrap_or_default()),
                "list it there too",
            )
        };
        check().map_err(|fault| within(&format!("in mcp.servers.{name},"), &fault))?;
    }
    ensure(
        are_public_keys(&plugins.trusted_keys),
        "an entry of plugins.trustedKeys is not a public key",
        "write its 64 hex digits",
    )?;

    for (name, SearchProfile { kind, endpoint, credential_reference }) in &search.profiles {
        let needed = if *kind == SearchKind::Searxng { endpoint } else { credential_reference };
        ensure(
            needed.is_some(),
            format!("search.profiles.{name} is incomplete"),
            "searxng needs an endpoint, and serp_api a credentialReference",
        )?;
        ensure(
            endpoint.as_ref().is_none_or(|url| is_safe_endpoint(url, listed)),
            format!("search.profiles.{name}.endpoint is not a plain HTTPS URL"),
            SAFE,
        )?;
        credential_reference.iter().try_for_each(|reference| Reference::parse(reference).map(drop))?;
    }
    search
        .roles
        .agent
        .iter()
        .chain(&search.roles.research)
        .try_for_each(|name| names_one("a role of search.roles", name, "search.profiles", &search.profiles))?;

    ensure(
        policy.base_url.is_some() == (policy.kind == PolicyKind::Opa),
        "policy.kind and policy.base_url do not agree",
        "set kind to opa and give its base_url, or neither",
    )?;
    ensure(
        policy.base_url.as_ref().is_none_or(|url| is_safe_endpoint(url, listed)),
        "policy.base_url is not a plain HTTPS URL",
        SAFE,
    )?;
    ensure(
        (1..=60_000).contains(&policy.timeout_ms),
        format!("policy.timeout_ms is {}", policy.timeout_ms),
        "use 1 to 60000",
    )
}
