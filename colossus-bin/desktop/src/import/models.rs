//! The models of a document, as Desktop would list them.

use serde::Serialize;

use super::document::{Models, Provider, Providers};
use crate::home::random_id;
use crate::problem::{Problem, Result};
use crate::settings::{CODEX_KIND, Endpoint, Model, Preset};

const MAX_PROVIDERS: usize = 16;
const MAX_MODELS: usize = 64;

#[derive(Clone, Serialize)]
pub struct OfferedModel {
    pub name: String,
    /// The name of its provider's profile.
    pub provider: String,
    pub endpoint: Endpoint,
    pub context_window: Option<u32>,
    pub is_primary: bool,
    /// Where the document expects its key. It is only shown: a document cannot choose a secret.
    pub credential_reference: Option<String>,
}

impl OfferedModel {
    /// Returns the models that Desktop can use, and adds the fields that it cannot to `left_out`.
    pub(super) fn all_of(
        providers: &Providers,
        models: &Models,
        presets: &[Preset],
        left_out: &mut Vec<String>,
    ) -> Result<Vec<Self>> {
        if providers.profiles.len() > MAX_PROVIDERS || models.profiles.len() > MAX_MODELS {
            let cause = format!("there are over {MAX_PROVIDERS} providers or {MAX_MODELS} models");
            return Err(Problem::invalid(cause, "add what you need in Settings"));
        }
        left_out.extend(models.others.names("models."));
        left_out.extend(models.roles.others.names("models.roles."));

        if let Some(primary) = &models.roles.primary
            && !models.profiles.contains_key(primary)
        {
            left_out.push("models.roles.primary, which names no model".into());
        }
        for name in providers.profiles.keys() {
            if !models
                .profiles
                .values()
                .any(|model| model.provider_profile == *name)
            {
                left_out.push(format!("providers.profiles.{name}, which has no model"));
            }
        }

        let mut offered = Vec::new();
        for (name, profile) in &models.profiles {
            let field = format!("models.profiles.{name}");
            let provider_name = &profile.provider_profile;
            let Some(provider) = providers.profiles.get(provider_name) else {
                let cause = format!("{field} names no provider that the file has");
                return Err(Problem::invalid(cause, "correct its providerProfile"));
            };
            let Some(endpoint) = endpoint_of(provider, presets) else {
                left_out.push(format!("{field}, whose provider Desktop does not offer"));
                continue;
            };
            let provider_prefix = format!("providers.profiles.{provider_name}.");
            left_out.extend(provider.others.names(&provider_prefix));
            left_out.extend(profile.others.names(&format!("{field}.")));
            offered.push(Self {
                name: profile.model.clone(),
                provider: provider_name.clone(),
                endpoint,
                context_window: profile.context_window_tokens,
                is_primary: models.roles.primary.as_ref() == Some(name),
                credential_reference: provider.credential_reference.clone(),
            });
        }
        Ok(offered)
    }

    /// Whether a model has its name and its address.
    pub fn is(&self, model: &Model) -> bool {
        model.name == self.name && model.endpoint.base_url == self.endpoint.base_url
    }

    /// Returns it as a model of the person's, with a new id.
    pub fn to_model(&self) -> Result<Model> {
        Ok(Model {
            id: random_id()?,
            endpoint: self.endpoint.clone(),
            name: self.name.clone(),
            context_window: self.context_window,
        })
    }
}

/// Returns `None` for a cloud, and for a provider that has no plain address.
fn endpoint_of(provider: &Provider, presets: &[Preset]) -> Option<Endpoint> {
    let written_url = provider.base_url.as_deref();
    let preset = match (&provider.preset, written_url) {
        (Some(id), _) => Some(presets.iter().find(|preset| preset.id == *id)?),
        (None, Some(url)) => presets
            .iter()
            .find(|preset| preset.is_at(url.trim_end_matches('/'))),
        (None, None) => presets.iter().find(|preset| {
            preset.kind == CODEX_KIND && provider.kind.as_deref() == Some(CODEX_KIND)
        }),
    };
    let base_url = written_url.or(preset.and_then(|preset| preset.base_url.as_deref()))?;
    let kind = provider
        .kind
        .as_ref()
        .or(preset.map(|preset| &preset.kind))?;
    let is_offered = presets.iter().any(|preset| preset.kind == *kind);
    let endpoint = Endpoint::new(preset, kind, base_url).ok();
    endpoint.filter(|_| is_offered)
}
