//! How a host's tool reads files, runs commands and makes requests under its run's rules.

use colossus_core::contracts::Result;
#[cfg(any(feature = "shell", feature = "network"))]
use colossus_core::contracts::{Error, ErrorKind};
use serde::Serialize;
#[cfg(any(feature = "shell", feature = "network"))]
use serde::de::DeserializeOwned;

#[cfg(feature = "network")]
use crate::adapters::network::{HttpRequest, HttpResponse};
#[cfg(feature = "shell")]
use crate::adapters::process::{Command, CommandOutput};
use crate::base::{Cx, to_json};

/// These need the workspace to be open in this process. In a tool or a hook that a connected handle
/// has given its run, they fail with `Denied`.
impl Cx {
    /// Reads a whole text file of up to 4 MiB as the action `filesystem.read`. Secrets in it are
    /// redacted, except in a workflow's step, which computes with real data.
    #[cfg(feature = "files")]
    pub async fn read_file(&self, path: &str) -> Result<String> {
        let arguments = serde_json::json!({"path": path});
        self.nested(crate::adapters::READ_WHOLE, &arguments).await
    }

    /// Writes a file atomically as the action `filesystem.write`.
    #[cfg(feature = "files")]
    pub async fn write_file(&self, path: &str, content: &str) -> Result<()> {
        let arguments = serde_json::json!({"path": path, "content": content});
        self.nested("filesystem.write", &arguments).await.map(drop)
    }

    /// Runs a command in the sandbox as the action `shell.run`. A status other than 0 is no error.
    #[cfg(feature = "shell")]
    pub async fn run(&self, command: Command) -> Result<CommandOutput> {
        self.nested_for_json("shell.run", &command).await
    }

    /// Makes a request to a granted destination as the action `network.http`. An HTTP error status
    /// is no error.
    #[cfg(feature = "network")]
    pub async fn http(&self, request: HttpRequest) -> Result<HttpResponse> {
        self.nested_for_json("network.http", &request).await
    }

    /// Uses a built-in tool as an effect of its own, and returns its text.
    async fn nested(&self, tool: &str, arguments: &impl Serialize) -> Result<String> {
        let arguments = to_json(arguments)?;
        self.0.gateway_call()?.nested(tool, &arguments).await
    }

    /// Uses a built-in tool whose result is the JSON of a `T`.
    #[cfg(any(feature = "shell", feature = "network"))]
    async fn nested_for_json<T: DeserializeOwned>(
        &self,
        tool: &str,
        arguments: &impl Serialize,
    ) -> Result<T> {
        let output = self.nested(tool, arguments).await?;
        serde_json::from_str(&output).map_err(|cause| {
            let message = format!("{tool} ran, but its result cannot be read");
            Error::new(ErrorKind::Tool, message).with_source(cause)
        })
    }
}
