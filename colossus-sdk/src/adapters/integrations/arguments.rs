//! Turns the parameters and the body of an OpenAPI operation into a tool's arguments.

use std::collections::HashSet;

use colossus_core::contracts::provider_name;
use serde_json::{Map, Value, json};

use super::info::{Input, Location, PathStyle};
use super::upload;
use crate::adapters::schema::{portable, resolved};

const JSON: &str = "application/json";
const MAX_PARAMETERS: usize = 200;
const MAX_DESCRIPTION_BYTES: usize = 300;
/// Headers that are no arguments. OpenAPI has the first three ignored, and the connection sets the
/// rest.
const RESERVED_HEADERS: [&str; 8] = [
    "accept",
    "content-type",
    "authorization",
    "cookie",
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
];
/// The kinds of body that can be sent, best first after plain JSON, each with a part of its
/// media type.
const BODY_KINDS: [(&str, Location); 7] = [
    ("merge-patch+json", Location::JsonBody),
    ("json", Location::JsonBody),
    ("x-www-form-urlencoded", Location::FormBody),
    ("multipart/form-data", Location::MultipartBody),
    ("*/*", Location::JsonBody),
    ("text/", Location::TextBody),
    ("", Location::BinaryBody),
];

/// One operation as a document declares it.
pub(super) struct DeclaredOperation<'a> {
    pub document: &'a Value,
    /// The HTTP method, in upper case.
    pub method: String,
    pub path: &'a str,
    /// What the document declares for all of the path's operations.
    pub path_item: &'a Value,
    pub operation: &'a Value,
}

/// The arguments of one operation's tool.
#[derive(Default)]
pub(super) struct Arguments {
    properties: Map<String, Value>,
    required: Vec<String>,
    pub inputs: Vec<Input>,
}

impl Arguments {
    /// Works out an operation's arguments, or says why it cannot be a tool.
    ///
    /// The parameter that `authentication` names is left out, since it takes the credential.
    pub fn of(declared: &DeclaredOperation<'_>, authentication: &str) -> Result<Self, String> {
        let api_url = &declared.document["servers"][0]["url"];
        for holder in [declared.path_item, declared.operation] {
            let own_url = holder["servers"][0].get("url");
            if own_url.is_some_and(|url| url != api_url) {
                return Err("it is on another server".into());
            }
        }
        let mut arguments = Self::default();
        arguments.add_parameters(declared, authentication)?;
        arguments.add_body(declared)?;
        Ok(arguments)
    }

    /// Returns the JSON Schema of the arguments.
    pub fn schema(&self) -> Value {
        json!({
            "type": "object",
            "properties": self.properties,
            "required": self.required,
            "additionalProperties": false,
        })
    }

    fn add_parameters(
        &mut self,
        declared: &DeclaredOperation<'_>,
        authentication: &str,
    ) -> Result<(), String> {
        let mut seen = HashSet::new();
        for parameter in parameters(declared) {
            let (Some(name), Some(part)) = (parameter["name"].as_str(), parameter["in"].as_str())
            else {
                return Err("a parameter is malformed, or in another file".into());
            };
            let takes_credential = authentication.eq_ignore_ascii_case(&format!("{part}:{name}"));
            let is_reserved = part == "header" && RESERVED_HEADERS.contains(&&*name.to_lowercase());
            if takes_credential || is_reserved || !seen.insert((name, part)) {
                continue;
            }
            match location_of(parameter, part) {
                Some(location) => {
                    let schema = parameter_schema(parameter, location, declared.document);
                    self.add(name, name, location, schema, parameter);
                }
                None if parameter["required"] == true => {
                    return Err(format!(
                        "its {part} parameter {name} is of a kind that is not supported"
                    ));
                }
                None => {}
            }
        }

        let after_braces = declared.path.split('{').skip(1);
        let mut names_in_path = after_braces.filter_map(|rest| rest.split('}').next());
        match names_in_path.find(|name| !seen.contains(&(name, "path"))) {
            Some(name) => Err(format!("it does not declare its parameter {name}")),
            None => Ok(()),
        }
    }

    fn add_body(&mut self, declared: &DeclaredOperation<'_>) -> Result<(), String> {
        let body = resolved(&declared.operation["requestBody"], declared.document);
        let content = match body["content"].as_object() {
            // Stripe declares an empty form for each GET.
            Some(content)
                if declared.method != "GET"
                    || !content.keys().any(|kind| kind.contains("urlencoded")) =>
            {
                content
            }
            _ => return Ok(()),
        };
        // JSON cannot carry a file.
        let with_files = content
            .get_key_value("multipart/form-data")
            .filter(|(_, media)| upload::has_files(&media["schema"], declared.document))
            .map(|media| (media, Location::MultipartBody));
        let plain_json = content
            .get_key_value(JSON)
            .map(|media| (media, Location::JsonBody));
        let best = with_files.or(plain_json).or_else(|| {
            BODY_KINDS.iter().find_map(|(part_of_type, location)| {
                let media = content
                    .iter()
                    .find(|(kind, _)| kind.contains(part_of_type))?;
                Some((media, *location))
            })
        });
        let Some(((media_type, media), mut location)) = best else {
            return Ok(());
        };
        let is_binary = resolved(&media["schema"], declared.document)["format"] == "binary";
        let mut encodings = media["encoding"].as_object().into_iter().flatten();
        match location {
            Location::JsonBody if is_binary => location = Location::BinaryBody,
            Location::FormBody if encodings.any(|(_, field)| field["style"] == "deepObject") => {
                location = Location::DeepFormBody
            }
            Location::BinaryBody if media_type.starts_with("multipart/") => {
                return Err(format!("its body, {media_type}, is not supported"));
            }
            _ => {}
        }
        let schema = match location {
            Location::TextBody => json!({"type": "string"}),
            Location::BinaryBody => upload::file_schema(),
            Location::MultipartBody => {
                upload::multipart_schema(&media["schema"], declared.document)
            }
            _ => portable(&media["schema"], declared.document),
        };
        // A range such as `image/*` is no type to send.
        let sent_type = match location {
            _ if !media_type.contains('*') => media_type,
            Location::JsonBody => JSON,
            Location::TextBody => "text/plain",
            _ => "application/octet-stream",
        };
        self.add("body", sent_type, location, schema, body);
        Ok(())
    }

    /// Adds an argument, under the free name that is nearest to `wanted_name`.
    fn add(
        &mut self,
        wanted_name: &str,
        name_in_request: &str,
        location: Location,
        mut schema: Value,
        declaration: &Value,
    ) {
        if let Some(description) = declaration["description"].as_str() {
            let end = description.floor_char_boundary(MAX_DESCRIPTION_BYTES);
            schema["description"] = description[..end].into();
        }
        let mut argument = provider_name(wanted_name);
        while self.properties.contains_key(&argument) {
            argument += "_";
        }
        if location.in_path().is_some() || declaration["required"] == true {
            self.required.push(argument.clone());
        }
        self.properties.insert(argument.clone(), schema);
        self.inputs.push(Input {
            argument,
            name: name_in_request.into(),
            place: location,
        });
    }
}

/// Lists an operation's parameters, in the order in which they get to choose their names.
///
/// Those in the path come first. The operation's own come before its path's, which they replace.
fn parameters<'a>(declared: &DeclaredOperation<'a>) -> Vec<&'a Value> {
    let mut parameters: Vec<_> = [declared.operation, declared.path_item]
        .into_iter()
        .filter_map(|holder| holder["parameters"].as_array())
        .flatten()
        .take(MAX_PARAMETERS)
        .map(|parameter| resolved(parameter, declared.document))
        .collect();
    parameters.sort_by_key(|parameter| parameter["in"] != "path");
    parameters
}

/// Says how a parameter in this `part` of a request is written, unless its style is unsupported.
fn location_of(parameter: &Value, part: &str) -> Option<Location> {
    let style = parameter["style"].as_str();
    let explode = parameter["explode"].as_bool();
    let styled_path = |style| Location::StyledPath {
        style,
        explode: explode == Some(true),
    };
    Some(match (part, style, explode) {
        ("path", None | Some("simple"), None | Some(false)) => Location::Path,
        ("path", None | Some("simple"), _) => styled_path(PathStyle::Simple),
        ("path", Some("label"), _) => styled_path(PathStyle::Label),
        ("path", Some("matrix"), _) => styled_path(PathStyle::Matrix),
        ("header", _, Some(true)) => Location::ExplodedHeader,
        ("header", ..) => Location::Header,
        ("cookie", ..) => Location::Cookie {
            explode: explode != Some(false),
        },
        ("query", Some("tabDelimited"), _) => Location::JoinedQuery('\t'),
        ("query", ..) if parameter.get("content").is_some() => Location::JsonQuery,
        ("query", Some("deepObject"), _) => Location::DeepQuery,
        ("query", Some("spaceDelimited"), None | Some(false)) => Location::JoinedQuery(' '),
        ("query", Some("pipeDelimited"), None | Some(false)) => Location::JoinedQuery('|'),
        ("query", _, Some(false)) => Location::JoinedQuery(','),
        ("query", ..) => Location::Query,
        _ => return None,
    })
}

fn parameter_schema(parameter: &Value, location: Location, document: &Value) -> Value {
    let content = parameter["content"].as_object();
    let media = content.and_then(|content| content.values().next());
    let mut schema = portable(&media.unwrap_or(parameter)["schema"], document);
    // Each field becomes a parameter of its own, so only the declared ones may be given.
    if matches!(
        location,
        Location::Query | Location::Cookie { explode: true }
    ) && schema.get("properties").is_some()
    {
        schema["additionalProperties"] = false.into();
    }
    schema
}
