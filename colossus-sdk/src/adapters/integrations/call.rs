//! Makes a tool of each operation of an integration, and sends its calls.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use colossus_core::contracts::{Error, ErrorKind, Result, ToolSpec};
use colossus_core::gateway::{Call, Operation};
use serde_json::{Map, Value, json};

use super::info::{Input, Integration, OperationInfo};
use super::request::Request;
use crate::adapters::destinations::Destinations;
use crate::adapters::network::{HttpResponse, Network};
use crate::adapters::{Connector, Offer};
use crate::base::Tool;
use crate::config::Sandbox;

/// An integration with more tools than this stays out of the prompt.
const MAX_IN_PROMPT: usize = 12;

/// What the tools of one integration share.
struct Api {
    base_url: String,
    /// How the credential is sent: `bearer`, `basic`, `header:NAME`, `query:NAME` or
    /// `cookie:NAME`.
    authentication: String,
    credential_reference: Option<String>,
    connector: Connector,
    network: Network,
}

/// Makes the tools of a connected integration. They may reach its own origin, and no other.
pub(crate) fn offers(
    integration: Integration,
    sandbox: &Sandbox,
    connector: &Connector,
) -> Vec<Offer> {
    let Integration { info, inputs } = integration;
    if let Some(reference) = &info.credential_reference {
        connector.credentials.notice(reference);
    }
    let own_origin = Destinations::listing(std::slice::from_ref(&info.base_url));
    let api = Arc::new(Api {
        base_url: info.base_url,
        authentication: info.authentication,
        credential_reference: info.credential_reference,
        connector: connector.clone(),
        network: Network::new(sandbox, Arc::new(own_origin), connector.tls.clone()),
    });

    let deferred = inputs.len() > MAX_IN_PROMPT;
    let offer = |(operation, inputs)| Offer {
        deferred,
        ..Offer::extension(tool(api.clone(), operation, inputs), None)
    };
    info.operations.into_iter().zip(inputs).map(offer).collect()
}

fn tool(api: Arc<Api>, operation: OperationInfo, inputs: Vec<Input>) -> Tool {
    let method = operation.method;
    let path = operation.path;
    let description = format!("{}\n{method} {path}", operation.description);
    let spec = ToolSpec::new(
        &operation.id,
        description.trim(),
        operation.class,
        operation.schema,
    );
    let prepare = async move |arguments: Map<String, Value>| {
        let request = Request::new(&api.base_url, method, &path, &inputs, &arguments)?;
        let resource = request.url.to_string();
        let preview = request.to_http().preview();
        let operation = Operation::new(request, async move |permit, call| {
            api.send(permit.into_request(), &call).await
        });
        Ok(operation
            .touching([resource])
            .with_preview(async { Ok(preview) }))
    };
    Tool::described(spec, prepare)
}

impl Api {
    async fn send(&self, mut request: Request, call: &Call) -> Result<String> {
        if let Some(reference) = &self.credential_reference {
            let secret = self.connector.credentials.resolve_text(reference).await?;
            self.add_credential(&mut request, &secret, call)?;
        }
        let mut checked = self.network.check(request.to_http())?;
        checked.body = request.body;
        let fetched = self.network.exchange(checked, call).await?;
        Ok(tool_result(fetched.response).to_string())
    }

    fn add_credential(&self, request: &mut Request, secret: &str, call: &Call) -> Result<()> {
        match self.authentication.split_once(':') {
            Some(("query", name)) => {
                if request.url.query_pairs().any(|(key, _)| key == name) {
                    let cause =
                        format!("{name} is the credential's parameter, which no argument may set");
                    return Err(Error::new(ErrorKind::InvalidToolCall, cause));
                }
                request.url.query_pairs_mut().append_pair(name, secret);
            }
            Some(("cookie", name)) => request.add_cookie(format!("{name}={secret}")),
            Some((_, name)) => request.add_header(name, secret.into()),
            None if self.authentication == "basic" => {
                let encoded = BASE64_STANDARD.encode(secret);
                call.redactor().learn(&encoded);
                request.add_header("authorization", format!("Basic {encoded}"));
            }
            None => request.add_header("authorization", format!("Bearer {secret}")),
        }
        Ok(())
    }
}

/// Keeps what matters of a response. A body that is JSON stays JSON.
fn tool_result(response: HttpResponse) -> Value {
    let body = serde_json::from_str::<Value>(&response.body).unwrap_or(response.body.into());
    let mut result = json!({"status": response.status, "body": body});
    // This header names the next page of a list.
    if let Some(link) = response.headers.get("link") {
        result["link"] = link.as_str().into();
    }
    if response.truncated {
        result["truncated"] = true.into();
    }
    result
}
