//! The handle for a workspace's providers and models.

use colossus_core::contracts::Result;

use crate::base::{ModelCard, Report};
use crate::call::Target;
use crate::compose::{ModelInfo, ProviderInfo, RouteInfo};
use crate::ops;

/// Lists and checks the providers and models of an open workspace.
#[derive(Clone, Debug)]
pub struct Providers {
    pub(crate) target: Target,
    pub(crate) includes_responses: bool,
}

impl Providers {
    /// Lists the configuration's provider profiles.
    pub fn profiles(&self) -> Vec<ProviderInfo> {
        self.target.profiles().providers
    }

    /// Lists the configuration's model profiles.
    pub fn models(&self) -> Vec<ModelInfo> {
        self.target.profiles().models
    }

    /// Lists each role with its model. That includes the models that the host gave.
    pub fn routes(&self) -> Vec<RouteInfo> {
        self.target.profiles().routes
    }

    /// Asks the provider of a profile for its models, as the action `provider.models`. It fails if
    /// there is no such profile, or the provider does not answer.
    pub async fn discover(&self, profile: &str) -> Result<Vec<ModelCard>> {
        ops::providers::discover(&self.target, profile.into(), self.includes_responses).await
    }

    /// Makes each check that fails include the provider's
    /// [`ProviderResponse`](crate::ProviderResponse).
    pub fn include_responses(self) -> Self {
        Self {
            includes_responses: true,
            ..self
        }
    }

    /// Checks the provider of one profile, or with `None` of all. It asks the provider for its
    /// models, and asks one of its configured models for a word, which may cost a little.
    pub async fn check_provider(&self, profile: Option<&str>) -> Result<Report> {
        ops::providers::check_provider(
            &self.target,
            profile.map(Into::into),
            self.includes_responses,
        )
        .await
    }

    /// Checks the model of one profile, or with `None` of all, by asking it for a word.
    pub async fn check_model(&self, profile: Option<&str>) -> Result<Report> {
        ops::providers::check_model(
            &self.target,
            profile.map(Into::into),
            self.includes_responses,
        )
        .await
    }
}
