//! Asks a local server for the window that it runs a model with, which is often far below the
//! model's own.

use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use colossus_core::contracts::{ErrorKind, Result};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use super::connection::Connection;
use crate::base::ModelCard;
use crate::config::presets::LocalServer;

/// Ollama's `/api/ps`.
#[derive(Deserialize)]
struct LoadedModels {
    models: Vec<LoadedModel>,
}

#[derive(Deserialize)]
struct LoadedModel {
    name: String,
    context_length: u32,
}

/// llama.cpp's `/props`.
#[derive(Deserialize)]
struct Properties {
    default_generation_settings: SlotSettings,
}

#[derive(Deserialize)]
struct SlotSettings {
    n_ctx: u32,
}

impl LoadedModels {
    fn window_of(&self, model: &str) -> Option<u32> {
        let plain = |name: &str| {
            name.trim_start_matches("library/")
                .trim_end_matches(":latest")
                .to_lowercase()
        };
        let loaded = self
            .models
            .iter()
            .find(|loaded| plain(&loaded.name) == plain(model))?;
        Some(loaded.context_length).filter(|tokens| *tokens > 0)
    }
}

/// The window of one model at an Ollama server. It is asked for each time, because a restart may
/// change it.
#[derive(Default)]
pub(super) struct OllamaWindow {
    /// True once the server has not told, as for a model that it passes on to its cloud.
    is_untold: AtomicBool,
}

impl OllamaWindow {
    /// Returns the window in tokens, unless the server does not tell.
    pub async fn ask(&self, connection: &Connection, model: &str) -> Result<Option<u32>> {
        if self.is_untold.load(Ordering::Relaxed) {
            return Ok(None);
        }
        let Some(loaded) = connection.loaded_models().await? else {
            return Ok(None);
        };
        if let Some(window) = loaded.window_of(model) {
            return Ok(Some(window));
        }

        // A request without a prompt loads the model, as the call itself would.
        let load = Bytes::from(json!({"model": model, "stream": false}).to_string());
        let answer: Option<IgnoredAny> = connection.ask_server("api/generate", Some(load)).await?;
        if answer.is_none() {
            return Ok(None);
        }
        let loaded = connection.loaded_models().await?;
        let window = loaded.and_then(|loaded| loaded.window_of(model));
        self.is_untold.store(window.is_none(), Ordering::Relaxed);
        Ok(window)
    }
}

impl Connection {
    /// Gives the cards the windows of llama.cpp's one model, or of the models that Ollama has
    /// loaded.
    pub(super) async fn add_windows(&self, cards: &mut [ModelCard]) -> Result<()> {
        match (self.server, cards) {
            (Some(LocalServer::Ollama), cards) => {
                let Some(loaded) = self.loaded_models().await? else {
                    return Ok(());
                };
                for card in cards {
                    card.context_window_tokens =
                        loaded.window_of(&card.id).or(card.context_window_tokens);
                }
            }
            (Some(LocalServer::LlamaCpp), [card]) if card.context_window_tokens.is_none() => {
                let properties = self.ask_server::<Properties>("props", None).await?;
                let window =
                    properties.map(|properties| properties.default_generation_settings.n_ctx);
                card.context_window_tokens = window.filter(|tokens| *tokens > 0);
            }
            _ => {}
        }
        Ok(())
    }

    async fn loaded_models(&self) -> Result<Option<LoadedModels>> {
        self.ask_server("api/ps", None).await
    }

    /// Calls the server's own API, beside `/v1`. Returns `None` if something answers that does not
    /// have that API, such as a proxy.
    async fn ask_server<T: DeserializeOwned>(
        &self,
        path: &str,
        json: Option<Bytes>,
    ) -> Result<Option<T>> {
        let url = self.endpoint.url_beside_version(path);
        let answer = async {
            self.send(url, Default::default(), json)
                .await?
                .whole()
                .await
        };
        match answer.await {
            Ok(bytes) => Ok(serde_json::from_slice(&bytes).ok()),
            Err(error) if matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::Timeout) => {
                Err(error)
            }
            Err(_) => Ok(None),
        }
    }
}
