//! Adds a provider and a model to a configuration document.

use std::path::{Path, PathBuf};

use colossus_core::contracts::Result;
use serde_json::{Value, json};

use super::catalogue;
use super::checked::Config;
use super::edit::Edit;
use super::init::ConfigInit;
use super::models::{DEFAULT_WINDOW, MAX_USUAL_OUTPUT};
use super::presets::Preset;
use super::providers::{ProviderKind, ProviderProfile};
use crate::base::ModelCard;

/// Adds a provider and a model to a configuration document, and makes that model the primary one.
/// Its methods block the thread.
///
/// A document that does not exist yet is created, with `workspace-development` isolation. A
/// workspace's own document must be trusted already, and stays so.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProviderSetup {
    /// The [`Preset`] to start from. Without one, a base URL is needed.
    pub preset: Option<String>,
    /// The API, instead of the preset's or Chat Completions.
    pub kind: Option<ProviderKind>,
    /// The address, instead of the preset's.
    pub base_url: Option<String>,
    /// A cloud's region, instead of the one in its usual variable.
    pub region: Option<String>,
    /// The Google Cloud project, instead of the one in `GOOGLE_CLOUD_PROJECT`.
    pub project: Option<String>,
    /// Where the API key is, such as `env:VARIABLE`, instead of the preset's usual place.
    pub credential_reference: Option<String>,
    /// The name of both profiles, instead of the preset's. Profiles of that name keep what is not
    /// stated again, unless they were for another address or model.
    pub name: Option<String>,
    /// The access profile of a document that has to be created.
    pub access_profile: Option<colossus_core::domain::AccessProfile>,
    /// Change the workspace's document instead of the user's.
    pub local: bool,
    /// Change this file instead of either.
    pub path: Option<PathBuf>,
    /// The home, instead of `COLOSSUS_HOME` or `~/.colossus`.
    pub home: Option<PathBuf>,
}

const BLOCKS: &[&str] = &["providers", "models"];

impl ProviderSetup {
    /// Returns the name that the provider's and the model's profiles get.
    pub fn profile(&self) -> &str {
        self.name
            .as_deref()
            .or(self.preset.as_deref())
            .unwrap_or("custom")
    }

    /// Returns the document with only the provider added, so that the provider can be asked about
    /// its models. Nothing is written.
    pub fn draft(&self, workspace: impl AsRef<Path>) -> Result<Config> {
        let (_, config) = self.edit(workspace.as_ref(), None)?.checked(BLOCKS)?;
        Ok(config)
    }

    /// Saves the document with the provider and `model` added, and returns its path. Only comments
    /// within `providers` and `models` are lost.
    ///
    /// It fails if the document is invalid before or after the change, or is the workspace's own
    /// and is not trusted.
    pub fn write(&self, workspace: impl AsRef<Path>, model: &ModelCard) -> Result<PathBuf> {
        self.edit(workspace.as_ref(), Some(model))?.save(BLOCKS)
    }

    /// Reads the document, or makes a first one, and adds the provider and any `model` to its text.
    fn edit(&self, workspace: &Path, model: Option<&ModelCard>) -> Result<Edit> {
        let init = ConfigInit {
            local: self.local,
            path: self.path.clone(),
            home: self.home.clone(),
            access_profile: self.access_profile,
            ..ConfigInit::default()
        };
        let mut edit = Edit::begin(&init, workspace)?;

        let model_id = model.map_or("", |card| &card.id);
        let preset = self
            .preset
            .as_deref()
            .map(|id| Preset::for_model(id, model_id))
            .transpose()?;
        let name = self.profile();
        let document = &mut edit.document;
        let provider = &mut document["providers"]["profiles"][name];
        // A credential is never carried over to another address.
        let is_same_provider = self.is_same_provider(provider, preset);
        let kept = if is_same_provider {
            provider.take()
        } else {
            Value::Null
        };
        *provider = self.provider_profile(kept, preset);

        if let Some(card) = model {
            let profile = &mut document["models"]["profiles"][name];
            let is_same_model = is_same_provider && profile["model"] == card.id;
            let kept = if is_same_model {
                profile.take()
            } else {
                Value::Null
            };
            *profile = self.model_profile(kept, card, preset);
            document["models"]["roles"]["primary"] = name.into();
        }
        Ok(edit)
    }

    /// Whether the profile that the document has already is for this preset and address.
    fn is_same_provider(&self, old_profile: &Value, preset: Option<&Preset>) -> bool {
        let base_url = self.base_url.as_ref();
        old_profile["preset"] == json!(preset.map(|preset| preset.id))
            && base_url.is_none_or(|url| old_profile["baseUrl"] == *url)
    }

    /// Makes the provider's profile from the preset, the `kept` fields and what the user stated.
    fn provider_profile(&self, kept: Value, preset: Option<&Preset>) -> Value {
        let usual = match preset {
            Some(preset) => preset.profile(),
            None => ProviderProfile {
                kind: ProviderKind::OpenAiCompatible,
                ..Default::default()
            },
        };
        let kind = match (preset, &self.base_url) {
            (Some(preset), Some(url)) => preset.kind_at(url),
            _ => usual.kind,
        };
        let defaults = json!({
            "kind": kind,
            "preset": usual.preset,
            "baseUrl": usual.base_url,
            "credentialReference": usual.credential_reference,
        });
        let stated = json!({
            "kind": self.kind,
            "baseUrl": self.base_url,
            "region": self.region,
            "project": self.project,
            "credentialReference": self.credential_reference,
        });
        layered([defaults, kept, stated])
    }

    /// Makes the model's profile from what the provider says of the model, and the `kept` fields.
    fn model_profile(&self, kept: Value, card: &ModelCard, preset: Option<&Preset>) -> Value {
        let kept_window = serde_json::from_value(kept["contextWindowTokens"].clone()).ok();
        let is_own_server = preset.is_some_and(|preset| !preset.is_hosted());
        let known = catalogue::look_up(&card.id).filter(|_| !is_own_server);
        let window = card
            .context_window_tokens
            .or(kept_window)
            .or(known.map(|known| known.window))
            .or(preset.and_then(|preset| preset.least_window))
            .unwrap_or(DEFAULT_WINDOW);
        // A small window needs most of its room for the request.
        let room = if window < 128_000 {
            window / 8
        } else {
            window / 4
        };
        let output_limit = card
            .max_output_tokens
            .or(known.map(|known| known.max_output))
            .unwrap_or(preset.map_or(8192, |preset| preset.usual_output))
            .min(room)
            .min(MAX_USUAL_OUTPUT);
        let capabilities = layered([json!({"toolCalls": card.tool_calls, "images": card.images})]);
        let has_capabilities = capabilities != json!({});
        let defaults = json!({
            "providerProfile": self.profile(),
            "model": card.id,
            "maxOutputTokens": output_limit,
            "prices": card.prices,
            "capabilities": has_capabilities.then_some(capabilities),
        });

        // An output limit that was chosen for another window may not fit this one.
        let is_resized = kept["contextWindowTokens"] != window;
        let required = json!({
            "providerProfile": self.profile(),
            "contextWindowTokens": window,
            "maxOutputTokens": is_resized.then_some(output_limit),
        });
        layered([defaults, kept, required])
    }
}

/// Merges objects, so that a later one's fields replace an earlier one's. Nulls are left out.
fn layered(objects: impl IntoIterator<Item = Value>) -> Value {
    let fields = objects
        .into_iter()
        .flat_map(|object| object.as_object().cloned().unwrap_or_default());
    Value::Object(fields.filter(|(_, value)| !value.is_null()).collect())
}
