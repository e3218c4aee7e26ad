//! The tool `web.search`, on SearXNG or SerpApi.

use std::time::Duration;

use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::domain::{ActionClass, clip};
use colossus_core::gateway::{Call, Operation};
use colossus_core::ports::Permit;
use reqwest::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::service_reply::{no_answer, read_body};
use super::sources::RESEARCH_SEARCH;
use super::tls::no_client;
use crate::adapters::{Connector, Offer};
use crate::base::{Tool, invalid, to_json};
use crate::config::{SearchKind, SearchProfile, SearchSettings};

const NAME: &str = "web.search";
const DEFAULT_LIMIT: usize = 10;
const MAX_SNIPPET_BYTES: usize = 1000;
const MAX_ANSWER_BYTES: usize = 8 << 20;
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    #[schemars(length(min = 1, max = 2000))]
    query: String,
    /// Default 10.
    #[schemars(range(min = 1, max = 50))]
    limit: Option<usize>,
}

/// One result of a search. `web.search` returns a JSON list of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct SearchResult {
    /// The page's title.
    pub title: Option<String>,
    /// Its address.
    #[serde(alias = "link")]
    pub url: String,
    /// Some of its text.
    #[serde(alias = "content")]
    pub snippet: Option<String>,
}

/// The reply of either kind of search engine.
#[derive(Deserialize)]
struct Answer {
    #[serde(alias = "organic_results")]
    results: Option<Vec<SearchResult>>,
    error: Option<String>,
    unresponsive_engines: Option<Vec<Value>>,
}

/// Makes `web.search` and, if research has a profile, the tool that research searches with.
pub(crate) fn offers(settings: &SearchSettings, connector: &Connector) -> Vec<Offer> {
    let mut agent_name = settings.roles.agent.as_ref();
    if agent_name.is_none() && settings.profiles.len() == 1 {
        agent_name = settings.profiles.keys().next();
    }
    let research_name = settings.roles.research.as_ref().or(agent_name);
    let engine_named = |name: Option<&String>| {
        Some(Engine {
            profile: settings.profiles.get(name?)?.clone(),
            connector: connector.clone(),
        })
    };

    let engine = engine_named(agent_name);
    let lacks = engine
        .is_none()
        .then_some("search.roles.agent names no profile");
    let mut offers = vec![Offer::extension(tool(NAME, engine), lacks)];
    if let Some(engine) = engine_named(research_name) {
        offers.push(Offer {
            group: None,
            ..Offer::extension(tool(RESEARCH_SEARCH, Some(engine)), None)
        });
    }
    offers
}

fn tool(name: &str, engine: Option<Engine>) -> Tool {
    let prepare = async move |arguments| match engine {
        Some(engine) => prepare(engine, arguments),
        None => Err(invalid("no search profile is chosen").with_remedy("set search.roles.agent")),
    };
    Tool::staged(ActionClass::Network, name, NAME, "Search the web.", prepare)
}

fn prepare(engine: Engine, Arguments { query, limit }: Arguments) -> Result<Operation> {
    let url = engine.url_for(&query)?;
    let origin = url.origin().ascii_serialization();
    let preview = format!("search {origin} for: {query}");
    let search = async move |permit: Permit<Url>, call: Call| {
        let searching = engine.search(permit.into_request());
        let Some(results) = call.cancellation().run_until_cancelled(searching).await else {
            return Err(Error::new(ErrorKind::Tool, "the search was cancelled"));
        };
        present(results?, limit.unwrap_or(DEFAULT_LIMIT), &call)
    };
    Ok(Operation::new(url, search)
        .touching([origin])
        .reviewable(true)
        .with_preview(async { Ok(preview) }))
}

/// Returns the first results as JSON. A model gets only the start of a long snippet.
fn present(mut results: Vec<SearchResult>, limit: usize, call: &Call) -> Result<String> {
    results.retain(|result| !result.url.is_empty());
    results.truncate(limit);
    if !call.is_for_program() {
        for snippet in results.iter_mut().flat_map(|result| &mut result.snippet) {
            *snippet = clip(snippet, MAX_SNIPPET_BYTES).into_owned();
        }
    }
    to_json(&results)
}

/// One configured search engine.
#[derive(Clone)]
struct Engine {
    profile: SearchProfile,
    connector: Connector,
}

impl Engine {
    /// Returns the URL of a search, without any credential.
    fn url_for(&self, query: &str) -> Result<Url> {
        let endpoint = self.profile.endpoint.as_deref();
        let mut url = Url::parse(endpoint.unwrap_or("https://serpapi.com")).map_err(no_client)?;
        let (route, fixed_parameter) = match self.profile.kind {
            SearchKind::Searxng => ("search", ("format", "json")),
            SearchKind::SerpApi => ("search.json", ("engine", "google")),
        };
        if !url.path().ends_with("/search") && !url.path().ends_with("/search.json") {
            url.set_path(&format!("{}/{route}", url.path().trim_end_matches('/')));
        }
        let parameters = [("q", query), fixed_parameter];
        url.query_pairs_mut().extend_pairs(parameters);
        Ok(url)
    }

    async fn search(&self, url: Url) -> Result<Vec<SearchResult>> {
        let origin = url.origin().ascii_serialization();
        let request = self.request(url).await?.timeout(TIMEOUT);
        let response = request.send().await.map_err(no_answer)?;
        let status = response.status();
        let body = read_body(response, MAX_ANSWER_BYTES).await?;
        let failure = |what: &str| {
            let cause = format!("{origin} answered {status}: {}", clip(what, 300));
            Error::new(ErrorKind::Tool, cause)
        };

        if let Ok(answer) = serde_json::from_slice::<Answer>(&body) {
            if let Some(what) = answer.failure() {
                return Err(failure(&what));
            }
            if status.is_success() {
                return Ok(answer.results.unwrap_or_default());
            }
        }
        if status == StatusCode::FORBIDDEN && self.profile.kind == SearchKind::Searxng {
            let remedy = "add json to search.formats in SearXNG's settings.yml";
            return Err(failure("JSON is refused").with_remedy(remedy));
        }
        if status == StatusCode::TOO_MANY_REQUESTS && self.profile.kind == SearchKind::Searxng {
            let remedy =
                "add this machine to pass_ip in SearXNG's limiter.toml, or turn server.limiter off";
            return Err(failure("its limiter refuses programs").with_remedy(remedy));
        }
        let remedy = "check the search profile's endpoint";
        Err(failure("that is no list of results").with_remedy(remedy))
    }

    /// Starts a request, with the credential where this kind of engine takes it.
    async fn request(&self, mut url: Url) -> Result<reqwest::RequestBuilder> {
        let client = self.connector.tls.client_for(&url).await?;
        let Some(reference) = &self.profile.credential_reference else {
            return Ok(client.get(url));
        };
        let secret = self.connector.credentials.resolve(reference).await?;
        match self.profile.kind {
            SearchKind::Searxng => Ok(client.get(url).bearer_auth(secret.as_str())),
            SearchKind::SerpApi => {
                url.query_pairs_mut().append_pair("api_key", &secret);
                Ok(client.get(url))
            }
        }
    }
}

impl Answer {
    /// Says what went wrong, if the engine reports a failure.
    fn failure(&self) -> Option<String> {
        // SerpApi reports an empty result as an error, with a status of 200.
        if let Some(error) = &self.error
            && !error.contains("any results")
        {
            return Some(error.clone());
        }
        let unresponsive = self.unresponsive_engines.as_deref().unwrap_or_default();
        if unresponsive.is_empty() || !self.results.as_ref().is_none_or(Vec::is_empty) {
            return None;
        }
        let engines = Value::from(unresponsive);
        Some(format!("no results, and these engines failed: {engines}"))
    }
}
