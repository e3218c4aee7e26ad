//! Parses an OpenAPI 3 or Swagger 2 document, and reads what it says of the API as a whole.

use std::collections::BTreeMap;

use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::domain::clip;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::swagger;
use super::yaml_value::YamlValue;
use crate::adapters::schema::resolved;
use crate::config::yaml;

/// Makes the error for a document that cannot be imported.
pub(super) fn refusal(cause: impl Into<String>, remedy: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, cause).with_remedy(remedy)
}

/// Parses JSON or YAML. It fails unless the document is of a supported version.
pub(super) fn parse(text: &str) -> Result<Value> {
    let document: Value = if text.trim_start().starts_with('{') {
        serde_json::from_str(text).map_err(|cause| {
            let cause = format!("the document is not valid JSON: {cause}");
            refusal(cause, "correct it")
        })?
    } else {
        read_yaml::<YamlValue>(text)?.0
    };
    // In YAML, the version may be a number.
    let version = document
        .get("openapi")
        .unwrap_or(&document["swagger"])
        .to_string();
    match version.trim_matches('"').get(..3) {
        Some("3.0" | "3.1" | "3.2") => Ok(document),
        Some("2.0") => Ok(swagger::upgrade(document)),
        _ => Err(refusal(
            "the document is neither OpenAPI 3 nor Swagger 2",
            "check its field `openapi` or `swagger`",
        )),
    }
}

fn read_yaml<T: DeserializeOwned>(text: &str) -> Result<T> {
    let parsed = yaml::read(text, "the OpenAPI document", yaml::Size::Large);
    parsed.map_err(|error| refusal(error.message(), error.remedy().unwrap_or_default()))
}

/// A document's servers, with each variable's default as it was typed. Read as a number, version
/// 1.10 would become 1.1.
#[derive(Deserialize)]
struct TypedServers {
    servers: Vec<TypedServer>,
}

#[derive(Deserialize)]
struct TypedServer {
    #[serde(default)]
    variables: BTreeMap<String, TypedVariable>,
}

#[derive(Deserialize)]
struct TypedVariable {
    default: Option<String>,
}

/// Returns the first server's address, with the default of each variable filled in.
///
/// `text` is what `document` was parsed from. It fails if a variable has no default.
pub(super) fn server_url(document: &Value, text: &str) -> Result<String> {
    let template = document["servers"][0]["url"].as_str().unwrap_or_default();
    let mut url = template.to_owned();
    if !url.contains('{') {
        return Ok(url);
    }
    let TypedServers { servers } = read_yaml(text)?;
    for (name, variable) in servers.iter().take(1).flat_map(|server| &server.variables) {
        if let Some(default) = &variable.default {
            url = url.replace(&format!("{{{name}}}"), default);
        }
    }
    if url.contains('{') {
        let url = clip(&url, 200);
        let cause = format!("the API's address, {url:?}, has a variable without a default");
        return Err(refusal(cause, "give its base URL"));
    }
    Ok(url)
}

/// Says how the API takes its credential: `bearer`, `basic`, `header:NAME`, `query:NAME` or
/// `cookie:NAME`.
pub(super) fn authentication(document: &Value) -> String {
    let schemes = &document["components"]["securitySchemes"];
    let requirements = document["security"].as_array().into_iter().flatten();
    let accepted: Vec<_> = requirements
        .filter_map(|requirement| requirement.as_object()?.keys().next())
        .map(|name| resolved(&schemes[name], document))
        .collect();
    // An API that takes a key both ways, as Stripe's does, needs no user name for a bearer token.
    let bearer = accepted.iter().find(|scheme| scheme["scheme"] == "bearer");
    let first_declared = schemes.as_object().and_then(|all| all.values().next());
    let scheme = bearer
        .or(accepted.first())
        .copied()
        .or(first_declared)
        .unwrap_or(&Value::Null);
    let scheme = resolved(scheme, document);

    if let Some(place @ ("header" | "query" | "cookie")) = scheme["in"].as_str()
        && let Some(name) = scheme["name"].as_str()
    {
        return format!("{place}:{name}");
    }
    match scheme["scheme"].as_str() {
        Some(name) if name.eq_ignore_ascii_case("basic") => "basic".into(),
        // APIs that declare nothing take bearer tokens too.
        _ => "bearer".into(),
    }
}
