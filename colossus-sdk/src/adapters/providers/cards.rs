//! A provider's list of models. Each server declares limits under its own names, or not at all.

use colossus_core::contracts::{Error, ErrorKind, Prices, Result};
use serde_json::Value;
use url::Url;

use super::connection::Connection;
use super::format::{not_a_reply, parse};
use crate::adapters::http::{Body, Shape, reported};
use crate::base::ModelCard;
use crate::config::ProviderKind;

const MAX_MODELS: usize = 5000;
const MAX_PAGES: usize = 20;
const MAX_NAME_BYTES: usize = 256;
/// The Codex catalogue leaves out the models that are newer than its client.
const CODEX_CLIENT_VERSION: &str = "0.177.3";

/// One page of the list.
struct Page {
    cards: Vec<ModelCard>,
    /// The id after which the next page begins, if there is one.
    next: Option<String>,
}

impl Connection {
    /// Asks the provider which models it has.
    pub async fn models(&self) -> Result<Vec<ModelCard>> {
        if !self.quirks.lists_models {
            return Err(
                Error::new(ErrorKind::NotFound, "this provider has no list of models")
                    .with_remedy("name the model, as the cloud's console shows it"),
            );
        }
        let mut cards = Vec::new();
        let mut after = None;
        for _ in 0..MAX_PAGES {
            let mut body = self
                .send(self.page_url(after.as_deref()), Default::default(), None)
                .await?;
            let page = read_page(&mut body).await;
            let page = page.map_err(|error| body.explain(error))?;
            cards.extend(page.cards);
            cards.truncate(MAX_MODELS);
            if page.next.is_none() || page.next == after {
                break;
            }
            after = page.next;
        }
        self.add_windows(&mut cards).await?;
        Ok(cards)
    }

    fn page_url(&self, after: Option<&str>) -> Url {
        let mut url = self.endpoint.url("models");
        if self.kind == ProviderKind::OpenAiCodex {
            url.query_pairs_mut()
                .append_pair("client_version", CODEX_CLIENT_VERSION);
        }
        if self.kind == ProviderKind::AnthropicMessages {
            url.query_pairs_mut().append_pair("limit", "1000");
        }
        if let Some(id) = after {
            url.query_pairs_mut().append_pair("after_id", id);
        }
        url
    }
}

async fn read_page(body: &mut Body<'_>) -> Result<Page> {
    if body.shape().await? != Shape::Json {
        return Err(not_a_reply(&body.start().await));
    }
    let json = body.whole().await?;
    let page: Value = parse(&json)?;
    let Some(entries) = first(&page, &["/data", "/models", ""], Value::as_array) else {
        return Err(match page.get("error") {
            Some(error) => reported(error),
            None => not_a_reply(&json),
        });
    };
    let next = match page["last_id"].as_str() {
        Some(id) if page["has_more"] == true => Some(id.to_owned()),
        _ => None,
    };
    let cards = entries.iter().filter_map(card).take(MAX_MODELS).collect();
    Ok(Page { cards, next })
}

/// Returns the first value, at any of these JSON pointers, that `read` accepts.
fn first<'a, T>(
    json: &'a Value,
    pointers: &[&str],
    read: impl Fn(&'a Value) -> Option<T>,
) -> Option<T> {
    pointers
        .iter()
        .find_map(|pointer| read(json.pointer(pointer)?))
}

/// Reads one entry of the list. Returns `None` if it has no usable id.
fn card(entry: &Value) -> Option<ModelCard> {
    let name = |pointers: &[&str]| {
        let text = first(entry, pointers, Value::as_str)?;
        (1..=MAX_NAME_BYTES).contains(&text.len()).then_some(text)
    };
    let tokens = |pointers: &[&str]| first(entry, pointers, as_token_count);
    let flag = |pointers: &[&str]| first(entry, pointers, Value::as_bool);
    let lists = |pointer: &str, item: &str| {
        let list = entry.pointer(pointer)?.as_array()?;
        Some(list.iter().any(|listed| listed == item))
    };

    let listed_id = name(&["/id", "/slug"])?;
    // Gemini lists its models under a prefix that its requests do not need.
    let id = match listed_id.strip_prefix("models/") {
        Some(id) if id.starts_with("gemini") => id,
        _ => listed_id,
    };
    Some(ModelCard {
        id: id.into(),
        name: name(&["/display_name", "/name"]).map(Into::into),
        context_window_tokens: tokens(&[
            "/max_input_tokens",
            "/context_window",
            "/context_length",
            "/top_provider/context_length",
            "/max_context_length",
            "/max_model_len",
            "/meta/n_ctx",
        ]),
        max_output_tokens: tokens(&[
            "/max_tokens",
            "/max_completion_tokens",
            "/top_provider/max_completion_tokens",
        ]),
        tool_calls: flag(&["/capabilities/function_calling"])
            .or_else(|| lists("/supported_parameters", "tools")),
        images: flag(&[
            "/capabilities/vision",
            "/capabilities/image_input/supported",
        ])
        .or_else(|| lists("/architecture/input_modalities", "image")),
        prices: prices(&entry["pricing"]),
    })
}

/// Reads OpenRouter's prices, which are strings of dollars for one token.
fn prices(pricing: &Value) -> Option<Prices> {
    let per_million = |name: &str| {
        let per_token: f64 = pricing[name].as_str()?.parse().ok()?;
        // Rounding undoes the error of the multiplication.
        Some((per_token * 1e12).round() / 1e6)
    };
    let input = per_million("prompt")?;
    let prices = Prices::per_million(input, per_million("completion")?)
        .cached_input(per_million("input_cache_read").unwrap_or(input))
        .cache_write(per_million("input_cache_write").unwrap_or(input));
    prices.is_valid().then_some(prices)
}

fn as_token_count(value: &Value) -> Option<u32> {
    let tokens = u32::try_from(value.as_u64()?).ok()?;
    (tokens > 0).then_some(tokens)
}
