//! What a provider says of a model.

use colossus_core::contracts::Prices;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A model as its provider describes it. `None` is what the provider does not declare.
///
/// None of it is trusted.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ModelCard {
    /// What a request calls it.
    pub id: String,
    /// What people call it.
    pub name: Option<String>,
    /// Its window.
    pub context_window_tokens: Option<u32>,
    /// The most tokens in a reply.
    pub max_output_tokens: Option<u32>,
    /// Whether it calls tools.
    pub tool_calls: Option<bool>,
    /// Whether it sees images.
    pub images: Option<bool>,
    /// What it costs.
    #[serde(default)]
    pub prices: Option<Prices>,
}
