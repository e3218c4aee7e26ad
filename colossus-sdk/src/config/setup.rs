use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::select::{MAX_BYTES, remember};
use super::{Config, ConfigInit, ModelProfile, ProviderKind, ProviderProfile, SandboxProfile, Trust, invalid};
use crate::compose::canonical_workspace;
use crate::home::{Home, Links, create_private_dir, private_file, read_text};
use crate::{ModelCard, Preset, Result};

const MAX_OUTPUT_TOKENS: u32 = 32_000;

/// Adds a provider and a model to a configuration document, and makes that model the primary one. It blocks.
///
/// A document that does not exist yet is created, with `workspace-development` isolation.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProviderSetup {
    /// The [`Preset`] to start from. Without one, a base URL is needed.
    pub preset: Option<String>,
    /// The API, instead of the preset's or Chat Completions.
    pub kind: Option<ProviderKind>,
    /// The address, instead of the preset's.
    pub base_url: Option<String>,
    /// Such as `env:VARIABLE`, instead of the preset's.
    pub credential_reference: Option<String>,
    /// The name of both profiles, instead of the preset's. Profiles of that name keep what is not stated again, unless
    /// they were for another address or model.
    pub name: Option<String>,
    /// The access profile of a document that has to be created.
    pub access_profile: Option<crate::AccessProfile>,
    /// Change the workspace's document instead of the user's.
    pub local: bool,
    /// Change this file instead of either.
    pub path: Option<PathBuf>,
    /// The home, instead of `COLOSSUS_HOME` or `~/.colossus`.
    pub home: Option<PathBuf>,
}

impl ProviderSetup {
    /// The name that the profiles get.
    pub fn profile(&self) -> &str {
        self.name.as_deref().or(self.preset.as_deref()).unwrap_or("custom")
    }

    /// The document with only the provider added, for asking it about its models. Nothing is written.
    pub fn draft(&self, workspace: impl AsRef<Path>) -> Result<Config> {
        let (path, _, text) = self.edit(workspace.as_ref(), None)?;
        Config::parse(&text, &path.display().to_string())
    }

    /// Saves the document, and returns its path. Only comments within `providers` and `models` are lost.
    pub fn write(&self, workspace: impl AsRef<Path>, model: &ModelCard) -> Result<PathBuf> {
        let (path, existed, text) = self.edit(workspace.as_ref(), Some(model))?;
        Config::parse(&text, &path.display().to_string())?;
        let (path, real) = (path.clone(), path.canonicalize().unwrap_or(path));
        let new = real.with_added_extension("new");
        let written = create_private_dir(real.parent().unwrap_or(&real))
            .and_then(|()| private_file().create(true).truncate(true).open(&new))
            .and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.sync_all()))
            .and_then(|()| real.metadata().map_or(Ok(()), |old| std::fs::set_permissions(&new, old.permissions())))
            .and_then(|()| std::fs::rename(&new, &real));
        written.map_err(|cause| invalid(format!("cannot write {}", path.display())).with_source(cause))?;
        if self.local && !existed {
            remember(&Home::locate(self.home.clone()).checked()?, &path, &text, Trust::Always)?;
        }
        Ok(path)
    }

    /// The file, whether it exists, and its new text.
    fn edit(&self, workspace: &Path, model: Option<&ModelCard>) -> Result<(PathBuf, bool, String)> {
        let (local, path, home) = (self.local, self.path.clone(), self.home.clone());
        let first = ConfigInit {
            local,
            path,
            home,
            access_profile: self.access_profile,
            sandbox_profile: Some(SandboxProfile::WorkspaceDevelopment),
            ..ConfigInit::default()
        };
        let workspace = canonical_workspace(workspace)?;
        let path = first.file(&workspace)?;
        let existing = read_text(&path, MAX_BYTES, if self.path.is_some() { Links::Follow } else { Links::Refuse })?;
        let old = existing.clone().map_or_else(|| first.text(&workspace), Ok)?;
        Config::parse(&old, &path.display().to_string())?;

        let preset = self.preset.as_deref().map(Preset::named).transpose()?;
        let usual = preset.map_or_else(
            || ProviderProfile { kind: ProviderKind::OpenAiCompatible, ..Default::default() },
            Preset::profile,
        );
        let (mut document, name) = (parse(&old).unwrap_or_default(), self.profile());
        let provider = &mut document["providers"]["profiles"][name];
        // A credential is never carried over to another address.
        let is_same = provider["preset"] == json!(usual.preset)
            && self.base_url.as_ref().is_none_or(|url| provider["baseUrl"] == *url);
        let defaults = json!({"kind": usual.kind, "preset": usual.preset, "baseUrl": usual.base_url, "credentialReference": usual.credential_reference});
        let given =
            json!({"kind": self.kind, "baseUrl": self.base_url, "credentialReference": self.credential_reference});
        *provider = layered([defaults, if is_same { provider.take() } else { Value::Null }, given]);
        if let Some(card) = model {
            let profile = &mut document["models"]["profiles"][name];
            let kept = if is_same && profile["model"] == card.id { profile.take() } else { Value::Null };
            let window =
                card.context_window_tokens.or(serde_json::from_value(kept["contextWindowTokens"].clone()).ok());
            let window = window
                .or(preset.and_then(|preset| preset.least_window))
                .unwrap_or(ModelProfile::default().context_window_tokens);
            let capabilities = layered([json!({"toolCalls": card.tool_calls, "images": card.images})]);
            let output = card.max_output_tokens.unwrap_or(8192).min(window / 8).min(MAX_OUTPUT_TOKENS);
            let defaults = json!({"providerProfile": name, "model": card.id, "maxOutputTokens": output, "capabilities": Some(capabilities).filter(|stated| *stated != json!({}))});
            let resized = (kept["contextWindowTokens"] != window).then_some(output);
            *profile = layered([
                defaults,
                kept,
                json!({"providerProfile": name, "contextWindowTokens": window, "maxOutputTokens": resized}),
            ]);
            document["models"]["roles"]["primary"] = name.into();
        }
        Ok((path, existing.is_some(), rewrite(&old, &document)?))
    }
}

/// Later objects' fields replace earlier ones'. A null says nothing.
fn layered(objects: impl IntoIterator<Item = Value>) -> Value {
    let fields = objects.into_iter().flat_map(|object| object.as_object().cloned().unwrap_or_default());
    Value::Object(fields.filter(|(_, value)| !value.is_null()).collect())
}

fn parse(text: &str) -> Option<Value> {
    serde_saphyr::from_str(text).ok()
}

/// Replaces only the two blocks, unless the text is written so that this would not give `document`, as JSON is.
fn rewrite(old: &str, document: &Value) -> Result<String> {
    const BLOCKS: [&str; 2] = ["providers", "models"];
    let yaml = |value: &Value| {
        serde_saphyr::to_string(value)
            .map_err(|cause| invalid("the configuration cannot be written").with_source(cause))
    };
    let (mut text, mut is_replaced) = (String::new(), false);
    for line in old.lines() {
        if line.starts_with(char::is_alphabetic) {
            is_replaced = line.split_once(':').is_some_and(|(name, _)| BLOCKS.contains(&name));
        }
        text.extend((!is_replaced || line.starts_with('#')).then(|| format!("{line}\n")));
    }
    for (name, block) in BLOCKS.iter().filter_map(|&name| Some((name, document.get(name)?))) {
        text += &yaml(&Map::from_iter([(name.into(), block.clone())]).into())?;
    }
    let text = if parse(&text).as_ref() == Some(document) { text } else { yaml(document)? };
    Ok(if old.contains("\r\n") { text.replace('\n', "\r\n") } else { text })
}
