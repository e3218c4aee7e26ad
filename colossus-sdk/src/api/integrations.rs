//! The handle for the HTTP APIs that have been imported into the home.

use std::path::PathBuf;

use colossus_core::contracts::{Error, ErrorKind, Result};

use crate::adapters::integrations::{IntegrationInfo, openapi};
use crate::base::blocking;
use crate::call::Target;
use crate::home::{Links, read_text};
use crate::ops;

/// What to import of an OpenAPI 3.0 or 3.1 document.
#[derive(Clone, Debug)]
pub struct OpenApiImport {
    pub(crate) name: String,
    pub(crate) path: PathBuf,
    pub(crate) base_url: Option<String>,
    pub(crate) only: Vec<String>,
}

impl OpenApiImport {
    /// Imports every operation of the JSON or YAML file at `path`, as tools named `NAME.OPERATION`.
    pub fn new(name: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        Self {
            name: name.into(),
            path: path.into(),
            base_url: None,
            only: Vec::new(),
        }
    }

    /// Sets the API's address, in place of the document's first server.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        Self {
            base_url: Some(url.into()),
            ..self
        }
    }

    /// Imports only the operations that match this filter or another. A filter is an `operationId`,
    /// the start of one followed by `*`, or `tag:NAME`.
    pub fn only(mut self, filter: impl Into<String>) -> Self {
        self.only.push(filter.into());
        self
    }
}

/// Manages the HTTP APIs that the user has imported as tools.
///
/// Each change is an administration action, and reaches the workspaces that are opened after it. A
/// method that takes a name fails with `NotFound` if no integration has it.
#[derive(Clone, Debug)]
pub struct Integrations(pub(crate) Target);

impl Integrations {
    /// Lists the integrations, sorted by name.
    pub async fn list(&self) -> Result<Vec<IntegrationInfo>> {
        ops::integrations::list(&self.0).await
    }

    /// Describes the integration with this name.
    pub async fn get(&self, name: &str) -> Result<IntegrationInfo> {
        ops::integrations::show(&self.0, name.into()).await
    }

    /// Adds an integration or replaces it, as the action `integration.import`. It starts
    /// disconnected.
    ///
    /// It fails if the file cannot be read as an OpenAPI document.
    pub async fn import(&self, import: OpenApiImport) -> Result<IntegrationInfo> {
        let path = import.path;
        let document = blocking(move || {
            let absent = || {
                Error::new(
                    ErrorKind::InvalidInput,
                    format!("{} does not exist", path.display()),
                )
            };
            read_text(&path, openapi::MAX_BYTES, Links::Follow)?.ok_or_else(absent)
        })
        .await?;
        ops::integrations::import(&self.0, import.name, document, import.base_url, import.only)
            .await
    }

    /// Offers an integration's tools, and lets them reach its address with this credential, as the
    /// action `integration.connect`.
    pub async fn connect(
        &self,
        name: &str,
        credential_reference: Option<&str>,
    ) -> Result<IntegrationInfo> {
        let reference = credential_reference.map(Into::into);
        ops::integrations::connect(&self.0, name.into(), reference).await
    }

    /// Stops offering an integration's tools and forgets its credential reference, as the action
    /// `integration.disconnect`.
    pub async fn disconnect(&self, name: &str) -> Result<IntegrationInfo> {
        ops::integrations::disconnect(&self.0, name.into()).await
    }

    /// Removes an integration from the home, as the action `integration.remove`.
    pub async fn remove(&self, name: &str) -> Result<()> {
        ops::integrations::remove(&self.0, name.into())
            .await
            .map(drop)
    }
}
