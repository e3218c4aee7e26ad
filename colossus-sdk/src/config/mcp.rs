//! The `mcp` block.

use std::collections::BTreeMap;

use colossus_core::contracts::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::checks::{check_references, ensure, ensure_in_range};
use super::sandbox::Sandbox;
use super::urls::{UNSAFE_URL_REMEDY, is_safe_endpoint};
use crate::base::{Reference, is_credential_id, is_variable_name, within};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct McpSettings {
    pub servers: BTreeMap<String, ServerSettings>,
}

impl McpSettings {
    pub(super) fn check(&self, sandbox: &Sandbox) -> Result<()> {
        for (name, server) in &self.servers {
            check_server(name, server, sandbox)
                .map_err(|fault| within(&format!("in mcp.servers.{name},"), &fault))?;
        }
        Ok(())
    }
}

/// Checks a server that the document declares. It may be given only the variables that the sandbox
/// lets through.
fn check_server(name: &str, server: &ServerSettings, sandbox: &Sandbox) -> Result<()> {
    ensure(
        is_credential_id(name),
        "the name is malformed",
        "use letters, digits, `.`, `_` and `-`",
    )?;
    server.check(&sandbox.network_destinations)?;
    check_references(server.credential_references())?;

    let values = server.environment.values();
    for variable in values.filter_map(|value| value.strip_prefix("env:")) {
        ensure(
            sandbox.environment.iter().any(|listed| listed == variable),
            format!("{variable} is not in sandbox.environment"),
            "list it there too",
        )?;
    }
    Ok(())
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
    /// The URIs that may be read. Unset, it is all of them if every tool is allowed, and else none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_resources: Option<Vec<String>>,
    /// The host's variables that fill in `${NAME}` and `${NAME:-DEFAULT}`, in `command`, `args`,
    /// `environment` and `headers`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<String>,
    pub timeout_ms: u64,
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self {
            transport: Transport::default(),
            command: None,
            args: Vec::new(),
            environment: BTreeMap::new(),
            url: None,
            headers: BTreeMap::new(),
            credential_headers: BTreeMap::new(),
            oauth: None,
            allowed_tools: vec!["*".into()],
            allowed_resources: None,
            variables: Vec::new(),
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
    /// HTTP with server-sent events, which MCP has deprecated.
    Sse,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct OAuthSettings {
    /// A registered id, or the URL of a client metadata document. Without one, the client
    /// registers itself.
    pub client_id: Option<String>,
    pub client_secret_reference: Option<String>,
    pub callback_port: u16,
    pub scopes: Vec<String>,
    /// How a token is obtained. Unset, a person signs in with a browser.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<MachineGrant>,
    /// A P-256 or RSA key in PKCS #8, by which the client proves itself instead of by a secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_key_reference: Option<String>,
    /// For `cross_app`, the company's identity provider.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity_provider: Option<IdentityProvider>,
}

/// A way to a token that needs no person.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MachineGrant {
    /// The client acts as itself.
    ClientCredentials,
    /// The client acts for the user whom the company's identity provider has signed in.
    CrossApp,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct IdentityProvider {
    pub token_url: String,
    /// The client's id at the identity provider.
    pub client_id: String,
    pub client_secret_reference: Option<String>,
    /// The user's ID token.
    pub id_token_reference: String,
}

impl OAuthSettings {
    fn credential_references(&self) -> impl Iterator<Item = &String> {
        let of_provider = self.identity_provider.iter().flat_map(|provider| {
            provider
                .client_secret_reference
                .iter()
                .chain([&provider.id_token_reference])
        });
        self.client_secret_reference
            .iter()
            .chain(&self.private_key_reference)
            .chain(of_provider)
    }

    fn check(&self, listed: &[String]) -> Result<()> {
        let has_secret = self.client_secret_reference.is_some();
        let has_key = self.private_key_reference.is_some();
        let fits = match self.grant {
            Some(_) => self.client_id.is_some() && has_secret != has_key,
            None => !has_key,
        };
        ensure(
            fits,
            "the fields of oauth do not fit its grant",
            "a grant needs clientId, and either clientSecretReference or privateKeyReference",
        )?;
        let provider = self.identity_provider.as_ref();
        ensure(
            provider.is_some() == (self.grant == Some(MachineGrant::CrossApp)),
            "the grant cross_app and identityProvider go only together",
            "give both, or neither",
        )?;
        ensure(
            provider.is_none_or(|provider| is_safe_endpoint(&provider.token_url, listed)),
            "identityProvider.tokenUrl is not a plain HTTPS URL",
            UNSAFE_URL_REMEDY,
        )
    }
}

impl ServerSettings {
    pub fn credential_references(&self) -> impl Iterator<Item = &String> {
        let variables = self
            .environment
            .values()
            .filter(|value| Reference::parse(value).is_ok());
        let of_oauth = self
            .oauth
            .iter()
            .flat_map(OAuthSettings::credential_references);
        variables
            .chain(self.credential_headers.values())
            .chain(of_oauth)
    }

    /// Gives the server's URL or its command line.
    #[cfg(feature = "mcp")]
    pub fn endpoint(&self) -> String {
        let words = self.command.iter().chain(&self.args).map(String::as_str);
        self.url
            .clone()
            .unwrap_or_else(|| shlex::try_join(words).unwrap_or_default())
    }

    /// Checks what must hold for any server, whether the document or a plugin declares it. The
    /// `listed` origins may be reached over plain HTTP.
    pub fn check(&self, listed: &[String]) -> Result<()> {
        let has_http = self.url.is_some()
            || !self.headers.is_empty()
            || !self.credential_headers.is_empty()
            || self.oauth.is_some();
        let has_stdio =
            self.command.is_some() || !self.args.is_empty() || !self.environment.is_empty();
        let has_command = self.command.as_ref().is_some_and(|text| !text.is_empty());
        let fits = match self.transport {
            Transport::Stdio => !has_http && has_command,
            Transport::StreamableHttp | Transport::Sse => !has_stdio && self.url.is_some(),
        };
        ensure(
            fits,
            "the fields do not fit the transport",
            "give a command, or `transport: streamable_http` and a url",
        )?;
        ensure(
            self.url
                .as_ref()
                .is_none_or(|url| is_safe_endpoint(url, listed)),
            "the url is not a plain HTTPS URL",
            UNSAFE_URL_REMEDY,
        )?;
        let has_nul = self
            .command
            .iter()
            .chain(&self.args)
            .chain(self.environment.values())
            .any(|text| text.contains('\0'));
        ensure(
            !has_nul && self.environment.keys().all(|name| is_variable_name(name)),
            "a variable's name is not a plain word, or some text holds a NUL",
            "correct it",
        )?;
        if let Some(oauth) = &self.oauth {
            oauth.check(listed)?;
        }
        ensure_in_range("timeoutMs", self.timeout_ms, 1..=86_400_000)
    }
}
