//! A model as a client that speaks JSON describes it.

use colossus_core::contracts::{Error, ErrorKind, HostedTool, Prices, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::model::Model;
use crate::config::ProviderKind;

/// A model and the way to reach it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ModelChoice {
    /// The provider's name for the model.
    model: String,
    /// The preset to start from, such as `openai` or `ollama`.
    preset: Option<String>,
    /// The API, instead of the preset's or Chat Completions.
    kind: Option<ProviderKind>,
    /// The address, with its `/v1`, instead of the preset's.
    base_url: Option<String>,
    /// A cloud's region.
    region: Option<String>,
    /// The Google Cloud project.
    project: Option<String>,
    /// The provider's own tools that the model may use.
    #[serde(default)]
    hosted_tools: Vec<HostedTool>,
    /// Where the key is: `env:VARIABLE` or `host:ID`.
    credential: Option<String>,
    /// The key itself, instead of `credential`. It is not stored.
    api_key: Option<String>,
    /// What the model costs.
    prices: Option<Prices>,
    /// The model's window, in tokens.
    context_window: Option<u32>,
    /// The most tokens in one reply.
    max_output_tokens: Option<u32>,
}

impl ModelChoice {
    /// Returns the model for one run. A worker's client must bring its own key, or it could have
    /// any of the worker's keys sent to any address.
    pub fn into_model_for(self, is_served: bool) -> Result<Model> {
        let has_own_key = self.api_key.is_some();
        let model = self.into_model();
        if is_served && !has_own_key && model.provider.credential_reference.is_some() {
            let cause = "a run's own model cannot use one of the worker's credentials";
            return Err(Error::new(ErrorKind::Denied, cause)
                .with_remedy("give it an api_key, or choose one of the worker's roles"));
        }
        Ok(model)
    }

    pub fn into_model(self) -> Model {
        let mut model = match &self.preset {
            Some(preset) => Model::preset(preset, self.model),
            None => Model::of(ProviderKind::OpenAiCompatible, None, self.model),
        };
        if let Some(url) = self.base_url {
            model = model.base_url(url);
        }
        if let Some(kind) = self.kind {
            model.provider.kind = kind;
        }
        model.provider.region = self.region;
        model.provider.project = self.project;
        for tool in self.hosted_tools {
            model = model.hosted_tool(tool);
        }
        if let Some(reference) = self.credential {
            model = model.credential(reference);
        }
        if let Some(key) = self.api_key {
            model = model.api_key(key);
        }
        if let Some(prices) = self.prices {
            model = model.prices(prices);
        }
        if let Some(tokens) = self.context_window {
            model = model.context_window(tokens);
        }
        if let Some(tokens) = self.max_output_tokens {
            model = model.max_output_tokens(tokens);
        }
        model
    }
}
