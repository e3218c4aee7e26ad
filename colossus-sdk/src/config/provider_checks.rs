//! Completes and checks a provider's profile.

use colossus_core::contracts::{HostedTool, Result};

use super::checks::{MAX_TIMEOUT_MS, check_body, check_references, ensure, ensure_in_range};
use super::presets::Preset;
use super::providers::{ProviderKind, ProviderProfile};
use super::urls::{is_safe_origin, web_url};
use crate::base::{Cloud, invalid};

/// Fills in the defaults that depend on the profile's kind or preset.
pub(super) fn fill_defaults(profile: &mut ProviderProfile) {
    let is_codex = profile.kind == ProviderKind::OpenAiCodex;
    let named = if is_codex {
        Some("codex")
    } else {
        profile.preset.as_deref()
    };
    let Some(usual) = named
        .and_then(|id| Preset::named(id).ok())
        .map(Preset::profile)
    else {
        return;
    };
    // A preset that is named alone brings its API, its address and its credential.
    if profile.kind == ProviderKind::Echo && profile.base_url.is_none() {
        profile.kind = usual.kind;
    } else if !is_codex {
        return;
    }
    profile.base_url = profile.base_url.take().or(usual.base_url);
    let stated_reference = profile.credential_reference.take();
    profile.credential_reference = stated_reference.or(usual.credential_reference);
}

/// Fails with a profile's first fault. `listed_origins` may be reached over plain HTTP.
///
/// No message quotes a URL or a reference, because a secret may have been pasted into either.
pub(crate) fn check_provider(profile: &ProviderProfile, listed_origins: &[String]) -> Result<()> {
    if let Some(preset) = &profile.preset {
        Preset::named(preset)?;
    }
    check_references(profile.credential_references())?;
    if let Some(cloud) = profile.credential_reference.as_deref().and_then(Cloud::of) {
        cloud.check_is_built()?;
    }
    let uses_codex_sign_in = profile.credential_reference.as_deref() == Some("codex:default");
    ensure(
        uses_codex_sign_in == (profile.kind == ProviderKind::OpenAiCodex),
        "codex:default and the kind open_ai_codex go only together",
        "for an API key, use another kind",
    )?;

    ensure_in_range("timeoutMs", profile.timeout_ms, 1..=MAX_TIMEOUT_MS)?;
    ensure_in_range("idleTimeoutMs", profile.idle_timeout_ms, 1..=MAX_TIMEOUT_MS)?;
    ensure_in_range(
        "maxResponseBytes",
        profile.max_response_bytes,
        1..=(1 << 30),
    )?;
    ensure_in_range("maxRetries", profile.max_retries, 0..=10)?;

    let proxy = profile.proxy.as_deref();
    ensure(
        proxy.is_none_or(|proxy| web_url(proxy).is_some()),
        "the proxy is not an HTTP(S) URL without a user name",
        "for a proxy that needs a password, set HTTPS_PROXY instead",
    )?;
    if let Some(name) = profile.headers.keys().find(|name| is_key_header(name)) {
        return Err(invalid(format!("the header {name} would hold a secret"))
            .with_remedy("give it by reference, in credentialHeaders"));
    }
    check_body(&profile.body)?;
    check_endpoint(profile, listed_origins)
}

/// Fails if a model is granted a hosted tool that its provider's API does not have.
pub(super) fn check_hosted_tools(tools: &[HostedTool], profile: &ProviderProfile) -> Result<()> {
    for tool in tools {
        let exists = match profile.kind {
            ProviderKind::OpenAiResponses | ProviderKind::AnthropicMessages => true,
            ProviderKind::OpenAiCompatible | ProviderKind::OpenAiCodex => {
                *tool == HostedTool::WebSearch
            }
            ProviderKind::Echo | ProviderKind::BedrockConverse => false,
        };
        ensure(
            exists,
            format!("the kind {} has no {}", profile.kind, tool.name()),
            "remove it from hostedTools",
        )?;
    }
    Ok(())
}

fn is_key_header(name: &str) -> bool {
    let name = name.to_lowercase();
    name.ends_with("authorization") || name.ends_with("api-key")
}

/// Fails unless this build speaks the profile's API, and its address is safe.
fn check_endpoint(profile: &ProviderProfile, listed_origins: &[String]) -> Result<()> {
    let (feature, is_built) = match profile.kind {
        ProviderKind::Echo => {
            return ensure(
                profile.base_url.is_none(),
                "a baseUrl is given but the kind is echo",
                "set `kind`, for example to open_ai_compatible",
            );
        }
        ProviderKind::AnthropicMessages => ("anthropic", cfg!(feature = "anthropic")),
        ProviderKind::BedrockConverse => ("aws", cfg!(feature = "aws")),
        _ => ("openai", cfg!(feature = "openai")),
    };
    ensure(
        is_built,
        format!("this build lacks the kind {}", profile.kind),
        &format!("enable the `{feature}` feature"),
    )?;

    let url = profile.url()?;
    let origin = url.origin().ascii_serialization();
    ensure(
        is_safe_origin(&url, listed_origins),
        format!("{origin} would be reached over plain HTTP"),
        "use HTTPS, or list that exact origin in sandbox.networkDestinations",
    )
}
