//! The `models` block.

use std::collections::BTreeMap;

use colossus_core::agent::PRIMARY_ROLE;
use colossus_core::contracts::{HostedTool, Prices, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::catalogue::{self, KnownModel};
use super::checks::{check_body, ensure, ensure_defined};
use super::presets::Preset;
use super::provider_checks::check_hosted_tools;
use super::providers::{ProviderKind, ProviderProfile, Providers};
use super::quirks::Quirks;
use crate::base::within;

/// The window of a model of which nothing is known.
pub(super) const DEFAULT_WINDOW: u32 = 32_768;
const DEFAULT_OUTPUT: u32 = 4096;
/// The highest limit on a reply that is not stated. A higher one would only take room from requests.
pub(super) const MAX_USUAL_OUTPUT: u32 = 32_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Models {
    pub profiles: BTreeMap<String, ModelProfile>,
    pub roles: BTreeMap<String, String>,
    /// By role, the profiles to try in turn when its own fails.
    pub fallbacks: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ModelProfile {
    pub provider_profile: String,
    pub model: String,
    /// Unset, it is the catalogue's, or else what the provider's models usually have.
    pub context_window_tokens: Option<u32>,
    /// Unset, it is the catalogue's up to 32,000, or else what the provider's models usually take.
    pub max_output_tokens: Option<u32>,
    pub capabilities: Capabilities,
    pub reasoning_effort: Option<String>,
    /// Unset, they are the catalogue's, at a provider that charges those.
    pub prices: Option<Prices>,
    /// The provider's own tools that the model may use, without any approval.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosted_tools: Vec<HostedTool>,
    pub body: Map<String, Value>,
}

/// How much a model takes and gives, in tokens.
#[derive(Clone, Copy)]
pub(crate) struct ModelLimits {
    pub window: u32,
    pub max_output: u32,
}

impl ModelLimits {
    /// Works out the most tokens in a request: the window, less the output limit and a margin.
    pub fn input_budget(self) -> u64 {
        let margin = (self.window / 10).max(512);
        self.window
            .saturating_sub(self.max_output)
            .saturating_sub(margin)
            .into()
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Capabilities {
    pub tool_calls: bool,
    pub streaming: bool,
    pub images: bool,
    /// Whether it reads PDFs. Unset, it is what the provider is known to do.
    pub documents: Option<bool>,
    /// Unset, it is what the provider is known to do.
    pub structured_output: Option<bool>,
}

impl Default for Capabilities {
    fn default() -> Self {
        Self {
            tool_calls: true,
            streaming: true,
            images: true,
            documents: None,
            structured_output: None,
        }
    }
}

impl Models {
    /// Writes down the limits that each profile leaves unset.
    pub(super) fn fill_defaults(&mut self, providers: &Providers) {
        for profile in self.profiles.values_mut() {
            if let Some(provider) = providers.profiles.get(&profile.provider_profile) {
                let limits = profile.limits(provider);
                profile.context_window_tokens = Some(limits.window);
                profile.max_output_tokens = Some(limits.max_output);
            }
        }
    }

    /// Checks each profile, and that every name in the block refers to something that is defined.
    pub(super) fn check(&self, providers: &Providers) -> Result<()> {
        for (name, profile) in &self.profiles {
            ensure_defined(
                &format!("models.profiles.{name}.providerProfile"),
                &profile.provider_profile,
                "providers.profiles",
                &providers.profiles,
            )?;
            profile
                .check(&providers.profiles[&profile.provider_profile])
                .map_err(|fault| within(&format!("in models.profiles.{name},"), &fault))?;
        }
        for (role, name) in &self.roles {
            ensure_defined(
                &format!("models.roles.{role}"),
                name,
                "models.profiles",
                &self.profiles,
            )?;
        }
        for (role, names) in &self.fallbacks {
            ensure_defined(
                "a role in models.fallbacks",
                role,
                "models.roles",
                &self.roles,
            )?;
            ensure(
                names.len() <= 8,
                format!("models.fallbacks.{role} is too long"),
                "list at most 8",
            )?;
            let field = format!("an entry of models.fallbacks.{role}");
            for name in names {
                ensure_defined(&field, name, "models.profiles", &self.profiles)?;
            }
        }
        ensure(
            self.profiles.is_empty() || self.roles.contains_key(PRIMARY_ROLE),
            "models.roles.primary is missing",
            "set it to one of models.profiles",
        )
    }
}

impl ModelProfile {
    /// Returns the catalogue's entry. A server of the user's own has the limits that it is run with.
    pub fn known(&self, provider: &ProviderProfile) -> Option<KnownModel> {
        let is_own_server = Preset::of(provider).is_some_and(|preset| !preset.is_hosted());
        if is_own_server || provider.kind == ProviderKind::Echo {
            return None;
        }
        catalogue::look_up(&self.model)
    }

    /// Returns the limits that are stated, or else the catalogue's, or else the provider's usual ones.
    pub fn limits(&self, provider: &ProviderProfile) -> ModelLimits {
        let known = self.known(provider);
        let preset = Preset::of(provider).filter(|preset| preset.least_window.is_some());
        let window = self
            .context_window_tokens
            .or(known.map(|known| known.window))
            .or(preset.and_then(|preset| preset.least_window))
            .unwrap_or(DEFAULT_WINDOW);
        let usual_output = known
            .map(|known| known.max_output)
            .or(preset.map(|preset| preset.usual_output));
        let usual_output = usual_output.map_or(DEFAULT_OUTPUT, |tokens| {
            tokens.min(MAX_USUAL_OUTPUT).min(window / 4)
        });
        ModelLimits {
            window,
            max_output: self.max_output_tokens.unwrap_or(usual_output),
        }
    }

    /// Returns the prices that are stated, or else the catalogue's if the provider charges those.
    pub fn prices(&self, provider: &ProviderProfile) -> Option<Prices> {
        let has_list_prices = Preset::of(provider).is_some_and(|preset| preset.has_list_prices);
        let listed = self.known(provider).filter(|_| has_list_prices);
        self.prices.or(listed.map(|known| known.prices))
    }

    /// Whether the model is sent PDFs. Unless the profile says, one that sees images is, if its
    /// provider is not known to refuse them.
    pub fn takes_documents(&self, provider: &ProviderProfile) -> bool {
        let is_likely = self.capabilities.images && Quirks::of(provider, &self.model).documents;
        self.capabilities.documents.unwrap_or(is_likely)
    }

    /// Fails unless the model has a name, room for input and output, and valid prices.
    pub fn check(&self, provider: &ProviderProfile) -> Result<()> {
        let limits = self.limits(provider);
        ensure(
            !self.model.trim().is_empty(),
            "the model has no name",
            "set `model` to the provider's name for it",
        )?;
        ensure(
            limits.max_output > 0 && limits.input_budget() > 0,
            format!(
                "maxOutputTokens is {} and contextWindowTokens is {}",
                limits.max_output, limits.window
            ),
            "allow some output, and leave room for input and a margin of a tenth of the window, at \
             least 512",
        )?;
        ensure(
            self.prices.is_none_or(|prices| prices.is_valid()),
            "a price is negative or no number",
            "give US dollars for a million tokens",
        )?;
        check_hosted_tools(&self.hosted_tools, provider)?;
        check_body(&self.body)
    }
}
