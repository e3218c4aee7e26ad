//! The HTTP APIs that have been imported into the home.

use std::path::PathBuf;

use crate::adapters::integrations::{Integration, openapi};
use crate::adapters::{Reference, blocking};
use crate::home::{Home, Links, Shelf, read_text};
use crate::{ActionClass, Colossus, Error, ErrorKind, IntegrationInfo, Result};

/// The names of built-in tools and actions begin with these, now or later.
const RESERVED: &str = "agent decision filesystem git goal integration mcp memory network patch plan plugin provider research shell skill task tool user web workflow";

pub(crate) fn shelf(home: &Home) -> Result<Shelf<Integration>> {
    Shelf::new(home, "integration")
}

/// What to import of an OpenAPI 3.0 or 3.1 document.
#[derive(Clone, Debug)]
pub struct OpenApiImport {
    pub(crate) name: String,
    pub(crate) path: PathBuf,
    pub(crate) base_url: Option<String>,
    pub(crate) only: Vec<String>,
}

impl OpenApiImport {
    /// Every operation of the JSON or YAML file at `path`, as the tools `NAME.OPERATION`.
    pub fn new(name: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        Self { name: name.into(), path: path.into(), base_url: None, only: Vec::new() }
    }

    /// The API's address, instead of the document's first server.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        Self { base_url: Some(url.into()), ..self }
    }

    /// Only the operations that match this or another filter: an `operationId`, its start and a `*`, or `tag:NAME`.
    pub fn only(mut self, filter: impl Into<String>) -> Self {
        self.only.push(filter.into());
        self
    }
}

/// The user's integrations. A change is an administration action, and reaches the workspaces that are opened after it.
#[derive(Clone, Debug)]
pub struct Integrations(pub(crate) Colossus);

impl Integrations {
    /// Lists them by name.
    pub async fn list(&self) -> Result<Vec<IntegrationInfo>> {
        let home = self.0.setup.home.clone();
        blocking(move || Ok(shelf(&home)?.all().into_iter().flatten().map(|found| found.info).collect())).await
    }

    /// Describes one.
    pub async fn get(&self, name: &str) -> Result<IntegrationInfo> {
        let (home, name) = (self.0.setup.home.clone(), name.to_owned());
        blocking(move || Ok(shelf(&home)?.get(&name)?.info)).await
    }

    /// Adds or replaces one, disconnected, as the action `integration.import`.
    pub async fn import(&self, import: OpenApiImport) -> Result<IntegrationInfo> {
        let (name, listed) = (import.name.clone(), self.0.setup.config.0.sandbox.network_destinations.clone());
        if !(1..=24).contains(&name.len())
            || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
            || RESERVED.split(' ').any(|word| word == name)
        {
            return Err(Error::new(ErrorKind::InvalidInput, format!("{name:?} cannot name an integration"))
                .with_remedy("use up to 24 letters, digits and `-`, and no built-in tool's prefix"));
        }
        self.change("integration.import", &name, move |shelf, name| {
            let absent = || Error::new(ErrorKind::InvalidInput, format!("{} does not exist", import.path.display()));
            shelf.put(
                name,
                &openapi::import(
                    &read_text(&import.path, openapi::MAX_BYTES, Links::Follow)?.ok_or_else(absent)?,
                    &import,
                    &listed,
                )?,
            )
        })
        .await?;
        self.get(&name).await
    }

    /// Offers its tools, and lets them reach its address with this credential, as the action `integration.connect`.
    pub async fn connect(&self, name: &str, credential_reference: Option<&str>) -> Result<IntegrationInfo> {
        credential_reference.map(Reference::parse).transpose()?;
        self.switch("integration.connect", name, true, credential_reference.map(Into::into)).await
    }

    /// Stops offering them and forgets the reference, as the action `integration.disconnect`.
    pub async fn disconnect(&self, name: &str) -> Result<IntegrationInfo> {
        self.switch("integration.disconnect", name, false, None).await
    }

    /// Removes one, as the action `integration.remove`.
    pub async fn remove(&self, name: &str) -> Result<()> {
        self.change("integration.remove", name, |shelf, name| shelf.remove(name)).await
    }

    async fn switch(
        &self,
        action: &'static str,
        name: &str,
        connected: bool,
        reference: Option<String>,
    ) -> Result<IntegrationInfo> {
        self.change(action, name, move |shelf, name| {
            let mut found = shelf.get(name)?;
            (found.info.connected, found.info.credential_reference) = (connected, reference);
            shelf.put(name, &found)
        })
        .await?;
        self.get(name).await
    }

    async fn change(
        &self,
        action: &'static str,
        name: &str,
        work: impl FnOnce(&Shelf<Integration>, &str) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (home, own) = (self.0.require_owner().map(|()| self.0.setup.home.clone())?, name.to_owned());
        self.0
            .operate((action, ActionClass::Administration), name.into(), blocking(move || work(&shelf(&home)?, &own)))
            .await
    }
}
