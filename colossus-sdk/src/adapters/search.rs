//! `web.search`, on SearXNG or SerpApi.

use std::time::Duration;

use colossus_core::domain::clip;
use colossus_core::gateway::Operation;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::tls::{no_answer, no_client, read_body};
use super::{Connector, Offer, to_json};
use crate::config::{SearchKind, SearchProfile, SearchSettings};
use crate::{ActionClass, Error, ErrorKind, Result, Tool};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    #[schemars(length(min = 1, max = 2000))]
    query: String,
    /// Default 10.
    #[schemars(range(min = 1, max = 50))]
    limit: Option<usize>,
}

/// One result. `web.search` returns a JSON list of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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

#[derive(Deserialize)]
struct Answer {
    #[serde(alias = "organic_results")]
    results: Option<Vec<SearchResult>>,
    error: Option<String>,
    unresponsive_engines: Option<Vec<serde_json::Value>>,
}

pub(crate) fn offers(settings: &SearchSettings, connector: &Connector) -> Vec<Offer> {
    let only = settings.profiles.keys().next().filter(|_| settings.profiles.len() == 1);
    let agent = settings.roles.agent.as_ref().or(only);
    let [agent, research] =
        [agent, settings.roles.research.as_ref().or(agent)].map(|name| settings.profiles.get(name?).cloned());
    let lacks = agent.is_none().then_some("search.roles.agent names no profile");
    let research = research.map(|profile| Offer {
        group: None,
        ..Offer::extension(tool(super::sources::RESEARCH_SEARCH, Some(profile), connector.clone()), None)
    });
    [Offer::extension(tool("web.search", agent, connector.clone()), lacks)].into_iter().chain(research).collect()
}

fn tool(name: &str, profile: Option<SearchProfile>, connector: Connector) -> Tool {
    let prepare = async move |Arguments { query, limit }| {
        let profile = profile.ok_or_else(|| {
            crate::config::invalid("no search profile is chosen").with_remedy("set search.roles.agent")
        })?;
        let url = address(&profile, &query)?;
        let resource = url.origin().ascii_serialization();
        let preview = format!("search {resource} for: {query}");
        let search = async move |permit: crate::ports::Permit<Url>, call: colossus_core::gateway::Call| {
            let searching =
                call.cancellation().run_until_cancelled(search(permit.into_request(), &profile, &connector));
            let mut results =
                searching.await.unwrap_or_else(|| Err(Error::new(ErrorKind::Tool, "the search was cancelled")))?;
            results.retain(|result| !result.url.is_empty());
            results.truncate(limit.unwrap_or(10));
            results
                .iter_mut()
                .flat_map(|result| &mut result.snippet)
                .for_each(|text| *text = clip(text, 1000).into_owned());
            to_json(&results)
        };
        Ok(Operation::new(url, search).touching([resource]).reviewable(true).with_preview(async { Ok(preview) }))
    };
    Tool::staged(ActionClass::Network, name, "web.search", "Search the web.", prepare)
}

fn address(profile: &SearchProfile, query: &str) -> Result<Url> {
    let mut url: Url = profile.endpoint.as_deref().unwrap_or("https://serpapi.com").parse().map_err(no_client)?;
    let (route, fixed) = if profile.kind == SearchKind::Searxng {
        ("search", ("format", "json"))
    } else {
        ("search.json", ("engine", "google"))
    };
    if !url.path().ends_with("/search") && !url.path().ends_with("/search.json") {
        url.set_path(&format!("{}/{route}", url.path().trim_end_matches('/')));
    }
    url.query_pairs_mut().extend_pairs([("q", query), fixed]);
    Ok(url)
}

async fn search(mut url: Url, profile: &SearchProfile, connector: &Connector) -> Result<Vec<SearchResult>> {
    let (client, mut bearer) = (connector.tls.client_for(&url).await?, None);
    if let Some(reference) = &profile.credential_reference {
        let secret = connector.credentials.resolve(reference).await?;
        match profile.kind {
            SearchKind::SerpApi => drop(url.query_pairs_mut().append_pair("api_key", &secret)),
            SearchKind::Searxng => bearer = Some(secret),
        }
    }
    let origin = url.origin().ascii_serialization();
    let request = bearer.iter().fold(client.get(url), |request, secret| request.bearer_auth(secret.as_str()));
    let response = request.timeout(Duration::from_secs(60)).send().await.map_err(no_answer)?;
    let status = response.status();
    let failed = |said: &str| Error::new(ErrorKind::Tool, format!("{origin} answered {status}: {}", clip(said, 300)));
    match serde_json::from_slice::<Answer>(&read_body(response, 8 << 20).await?) {
        // SerpApi reports an empty result as an error, with a status of 200.
        Ok(Answer { error: Some(said), .. }) if !said.contains("any results") => Err(failed(&said)),
        Ok(Answer { results, unresponsive_engines: Some(down), .. })
            if !down.is_empty() && results.as_ref().is_none_or(Vec::is_empty) =>
        {
            Err(failed(&format!("no results, and these engines failed: {}", serde_json::Value::from(down))))
        }
        Ok(answer) if status.is_success() => Ok(answer.results.unwrap_or_default()),
        _ if status == 403 && profile.kind == SearchKind::Searxng => {
            Err(failed("JSON is refused").with_remedy("add json to search.formats in SearXNG's settings.yml"))
        }
        _ => Err(failed("that is no list of results").with_remedy("check the search profile's endpoint")),
    }
}
