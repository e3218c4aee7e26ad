//! The MCP servers that a workspace may use.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::gateway::Call;
use url::Url;

use super::connection::Connection;
use super::elicitation::User;
use super::failure::server_error;
use crate::adapters::ask::Answerer;
use crate::adapters::destinations::Destinations;
use crate::adapters::process::Runner;
use crate::adapters::{Connector, ToolResources};
use crate::base::nearest;
use crate::config::variables::{Variable, expand};
use crate::config::{ServerSettings, web_url};

/// A workspace's servers, by name.
#[derive(Default)]
pub(crate) struct Servers(pub BTreeMap<String, Arc<Server>>);

impl Servers {
    /// Finds a server. If there is none, the error suggests the most similar name.
    pub fn get(&self, name: &str) -> Result<Arc<Server>> {
        if let Some(server) = self.0.get(name) {
            return Ok(server.clone());
        }
        let known: Vec<_> = self.0.keys().map(String::as_str).collect();
        let remedy = match nearest(name, &known) {
            Some(similar) => format!("did you mean {similar}?"),
            None => "add it to mcp.servers".into(),
        };
        let cause = format!("there is no MCP server {name:?}");
        Err(Error::new(ErrorKind::NotFound, cause).with_remedy(remedy))
    }
}

/// One configured server, with its connection once it has been used.
pub(crate) struct Server {
    pub name: String,
    pub settings: ServerSettings,
    /// The plugin that declared the server, unless the user or the host did.
    #[cfg(feature = "plugins")]
    pub plugin: Option<crate::adapters::plugins::Placement>,
    /// Asks the user, where a run has no client to do that.
    pub answerer: Option<Answerer>,
    pub(super) connector: Connector,
    pub(super) runner: Arc<Runner>,
    pub(super) destinations: Arc<Destinations>,
    pub(super) connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
}

impl Server {
    /// Describes a server. Nothing is started or dialled yet.
    pub fn new(
        name: String,
        settings: ServerSettings,
        connector: &Connector,
        resources: &ToolResources,
    ) -> Self {
        Self {
            name,
            settings,
            #[cfg(feature = "plugins")]
            plugin: None,
            answerer: None,
            connector: connector.clone(),
            runner: resources.runner.clone(),
            destinations: resources.destinations.clone(),
            connection: tokio::sync::Mutex::default(),
        }
    }

    /// Whether the server's `allowedTools` admits a tool.
    pub(super) fn allows(&self, tool: &str) -> bool {
        admits(&self.settings.allowed_tools, tool)
    }

    /// Whether the server's `allowedResources` admits a URI.
    pub(super) fn allows_resource(&self, uri: &str) -> bool {
        match &self.settings.allowed_resources {
            // A path that climbs could leave what a pattern admits.
            Some(patterns) => {
                admits(patterns, uri) && !uri.to_lowercase().replace("%2e", ".").contains("..")
            }
            None => self
                .settings
                .allowed_tools
                .iter()
                .any(|pattern| pattern == "*"),
        }
    }

    /// Fills the host's variables that the server may have into one of its settings.
    pub(super) fn expand(&self, text: &str) -> Result<String> {
        expand(text, |Variable { name, default }| {
            if !self.settings.variables.iter().any(|listed| listed == name) {
                return Ok(None);
            }
            let refusal = self.refusal_of_variable(name);
            let value = std::env::var(name)
                .ok()
                .filter(|value| !value.is_empty() && refusal.is_none());
            if let Some(value) = &value
                && !std::path::Path::new(value).exists()
            {
                self.connector.credentials.redactor.learn(value);
            }
            match value.or(default.map(Into::into)) {
                Some(value) => Ok(Some(value)),
                None => Err(self
                    .error(ErrorKind::Credential, format!("needs the variable {name}"))
                    .with_remedy(refusal.unwrap_or("set it".into()))),
            }
        })
    }

    /// Says how to grant a variable, if the server is a plugin's that has not been granted it.
    #[cfg_attr(
        not(feature = "plugins"),
        expect(unused_variables, reason = "there is no plugin")
    )]
    fn refusal_of_variable(&self, name: &str) -> Option<String> {
        #[cfg(feature = "plugins")]
        if let Some(plugin) = &self.plugin
            && !plugin.variables.iter().any(|granted| granted == name)
        {
            let (plugin, _) = self.name.split_once(':').unwrap_or_default();
            return Some(format!("set it, and list it in plugins.variables.{plugin}"));
        }
        None
    }

    /// Whether a plugin declared the server, and not the user or the host.
    pub(super) fn is_from_plugin(&self) -> bool {
        #[cfg(feature = "plugins")]
        return self.plugin.is_some();
        #[cfg(not(feature = "plugins"))]
        false
    }

    /// Returns the server's address, unless it runs as a command.
    pub(super) fn url(&self) -> Option<Url> {
        web_url(self.settings.url.as_deref()?)
    }

    /// Returns whom the server's questions during a call go to.
    pub(super) fn user_of<'a>(&'a self, call: &'a Call) -> User<'a> {
        User {
            server: &self.name,
            call,
            answerer: self.answerer.as_ref(),
        }
    }

    /// Returns how long one request may take.
    pub(super) fn timeout(&self) -> Duration {
        Duration::from_millis(self.settings.timeout_ms)
    }

    /// Makes the error "the MCP server NAME `what`".
    pub(super) fn error(&self, kind: ErrorKind, what: impl Display) -> Error {
        server_error(&self.name, kind, what)
    }
}

/// Whether a name is one of the patterns, or begins as one that ends in `*`.
fn admits(patterns: &[String], name: &str) -> bool {
    patterns
        .iter()
        .any(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => pattern == name,
        })
}
