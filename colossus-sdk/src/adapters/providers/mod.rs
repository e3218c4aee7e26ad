//! The providers that are reached over HTTP: one transport, and a format for each API.

#[cfg(feature = "anthropic")]
mod anthropic;
mod cards;
#[cfg(feature = "openai")]
mod chat;
#[cfg(feature = "openai")]
mod codex;
mod connection;
#[cfg(feature = "aws")]
mod converse;
mod encoding;
mod format;
mod media;
#[cfg(feature = "openai")]
mod responses;
mod strict;
mod tool_choice;
mod tool_schemas;
mod transport;
mod truncation;
mod window;

use std::sync::Arc;

use colossus_core::ports::Provider;

pub(crate) use self::connection::Connection;
use self::format::Profile;
use self::transport::HttpProvider;
use crate::config::quirks::Quirks;
use crate::config::{ModelProfile, ProviderKind, ProviderProfile};

/// Returns the provider that speaks the API which a profile names.
pub(crate) fn provider(
    connection: Connection,
    provider: &ProviderProfile,
    model: &ModelProfile,
) -> Arc<dyn Provider> {
    let profile = Profile {
        quirks: Quirks::of(provider, &model.model),
        takes_documents: model.takes_documents(provider),
        known: model.known(provider),
        limits: model.limits(provider),
        learned_window: Default::default(),
        provider: provider.clone(),
        model: model.clone(),
    };
    match provider.kind {
        #[cfg(feature = "openai")]
        ProviderKind::OpenAiCompatible => {
            Arc::new(HttpProvider::<chat::Chat>::new(connection, profile))
        }
        #[cfg(feature = "openai")]
        ProviderKind::OpenAiResponses | ProviderKind::OpenAiCodex => {
            Arc::new(HttpProvider::<responses::Responses>::new(
                connection, profile,
            ))
        }
        #[cfg(feature = "anthropic")]
        ProviderKind::AnthropicMessages => Arc::new(HttpProvider::<anthropic::Messages>::new(
            connection, profile,
        )),
        #[cfg(feature = "aws")]
        ProviderKind::BedrockConverse => {
            Arc::new(HttpProvider::<converse::Converse>::new(connection, profile))
        }
        _ => Arc::new(super::Echo),
    }
}
