//! The tools `network.http` and `web.fetch`.

use std::sync::Arc;

use colossus_core::contracts::Result;
use colossus_core::domain::ActionClass;
use colossus_core::gateway::{Call, Operation};
use colossus_core::ports::Permit;

use super::exchange::{CheckedRequest, Network};
use super::message::HttpRequest;
use super::page::readable_text;
use super::response::Fetched;
use crate::adapters::destinations::Destinations;
use crate::adapters::{Connector, Offer, Place};
use crate::base::{Group, Tool, blocking, to_json};

/// The action of both tools, and the name of the first.
const ACTION: &str = "network.http";

/// Makes both tools, which are hidden if no destination is granted.
pub(crate) fn tools(
    place: &Place<'_>,
    connector: &Connector,
    destinations: Arc<Destinations>,
) -> Vec<Offer> {
    let lacks = destinations
        .is_closed()
        .then_some("sandbox.networkDestinations is empty");
    let tls = connector.tls.clone();
    let network = Arc::new(Network::new(place.sandbox, destinations, tls));
    let http = tool(network.clone(), ACTION, "Make an HTTP request.", as_json);
    let description = "Fetch a web page as readable text.";
    let fetch = tool(network, "web.fetch", description, readable_text);

    let offer = |tool| Offer {
        lacks,
        ..Offer::in_group(Group::Network, tool)
    };
    vec![offer(http), offer(fetch)]
}

/// Makes a tool that sends a request, and has `present` turn the response into its result.
fn tool(
    network: Arc<Network>,
    name: &str,
    description: &str,
    present: fn(Fetched, &Call) -> Result<String>,
) -> Tool {
    let prepare = async move |request: HttpRequest| {
        let preview = request.preview();
        let request = network.check(request)?;
        let resource = request.url.to_string();
        let is_reviewable = request.is_bodyless_get();
        let send = async move |permit: Permit<CheckedRequest>, call| {
            let fetched = network.exchange(permit.into_request(), &call).await?;
            blocking(move || present(fetched, &call)).await
        };
        Ok(Operation::new(request, send)
            .touching([resource])
            .reviewable(is_reviewable)
            .with_preview(async { Ok(preview) }))
    };
    Tool::staged(ActionClass::Network, name, ACTION, description, prepare)
}

fn as_json(fetched: Fetched, _: &Call) -> Result<String> {
    to_json(&fetched.response)
}
