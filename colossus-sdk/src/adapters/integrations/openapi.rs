//! Imports the operations of an OpenAPI document.

use std::collections::HashSet;

use colossus_core::contracts::{Result, provider_name, sha256_hex};
use colossus_core::domain::{ActionClass, clip};
use serde_json::Value;

use super::arguments::{Arguments, DeclaredOperation};
use super::document::{authentication, parse, refusal, server_url};
use super::info::{Integration, IntegrationInfo, OperationInfo};
use crate::adapters::schema::resolved;
use crate::config::is_safe_endpoint;

/// The largest document that is read.
pub(crate) const MAX_BYTES: u64 = 64 << 20;
const MAX_OPERATIONS: usize = 5000;
/// The most that an import's schemas may hold, since every start reads them. GitHub's come to
/// under 2 MiB.
const MAX_SCHEMA_BYTES: usize = 8 << 20;
const MAX_DESCRIPTION_BYTES: usize = 600;
const MAX_TOOL_NAME_BYTES: usize = 64;
const METHODS: [&str; 6] = ["get", "head", "post", "put", "patch", "delete"];

/// Imports a document as the integration `name`, which is not connected yet.
///
/// `base_url` replaces the document's own. If there are `filters`, only the operations that match
/// one are imported. `http_origins` are the origins that may be reached by plain HTTP.
pub(crate) fn import(
    text: &str,
    name: &str,
    base_url: Option<String>,
    filters: &[String],
    http_origins: &[String],
) -> Result<Integration> {
    let text = text.trim_start_matches('\u{feff}');
    let document = parse(text)?;
    let base_url = match base_url {
        Some(base_url) => base_url,
        None => server_url(&document, text)?,
    };
    let info = IntegrationInfo {
        id: name.into(),
        title: document["info"]["title"]
            .as_str()
            .unwrap_or_default()
            .into(),
        base_url: checked_base_url(&base_url, http_origins)?,
        connected: false,
        credential_reference: None,
        authentication: authentication(&document),
        operations: Vec::new(),
        warnings: Vec::new(),
    };

    let mut importer = Importer {
        integration: Integration {
            info,
            inputs: Vec::new(),
        },
        taken_names: HashSet::new(),
        schema_bytes: 0,
    };
    let mut unmatched_filters: Vec<_> = filters.iter().collect();
    for declared in operations(&document) {
        if filters.is_empty() || filters.iter().any(|filter| matches(filter, &declared)) {
            unmatched_filters.retain(|filter| !matches(filter, &declared));
            importer.add(&declared)?;
        }
    }

    if let Some(filter) = unmatched_filters.first() {
        let remedy = "give an operationId, the start of some with a *, or tag:NAME";
        return Err(refusal(format!("no operation matches {filter:?}"), remedy));
    }
    let integration = importer.integration;
    if integration.inputs.is_empty() {
        let warnings = integration.info.warnings.join(". ");
        let cause = format!("the document has no operation that can be used. {warnings}");
        return Err(refusal(cause, "check its paths"));
    }
    Ok(integration)
}

fn checked_base_url(url: &str, http_origins: &[String]) -> Result<String> {
    let url = url.trim_end_matches('/');
    if is_safe_endpoint(url, http_origins) && !url.contains('?') {
        return Ok(url.into());
    }
    let url = clip(url, 200);
    let cause = format!("the API's address, {url:?}, is not a plain HTTPS URL");
    Err(refusal(cause, "give its base URL"))
}

/// Goes through every operation of a document.
fn operations(document: &Value) -> impl Iterator<Item = DeclaredOperation<'_>> {
    let paths = document["paths"].as_object().into_iter().flatten();
    let paths = paths.filter(|(path, _)| path.starts_with('/'));
    paths.flat_map(move |(path, path_item)| {
        let path_item = resolved(path_item, document);
        METHODS.iter().filter_map(move |method| {
            Some(DeclaredOperation {
                document,
                method: method.to_uppercase(),
                path,
                path_item,
                operation: path_item.get(method)?,
            })
        })
    })
}

/// Returns an operation's `operationId` or, if it has none, its method and path.
fn operation_id(declared: &DeclaredOperation<'_>) -> String {
    match declared.operation["operationId"].as_str() {
        Some(id) => id.into(),
        None => format!("{}{}", declared.method.to_lowercase(), declared.path),
    }
}

/// Whether an operation matches a filter: an id, the start of one with a `*`, or `tag:NAME`.
fn matches(filter: &str, declared: &DeclaredOperation<'_>) -> bool {
    if let Some(wanted) = filter.strip_prefix("tag:") {
        let mut tags = declared.operation["tags"].as_array().into_iter().flatten();
        return tags.any(|tag| tag == wanted);
    }
    let id = operation_id(declared);
    match filter.strip_suffix('*') {
        Some(prefix) => id.starts_with(prefix),
        None => id == filter,
    }
}

/// An integration that is being filled with operations.
struct Importer {
    integration: Integration,
    /// The names of its tools so far, as providers see them.
    taken_names: HashSet<String>,
    schema_bytes: usize,
}

impl Importer {
    /// Adds an operation, or a warning if it cannot be a tool. It fails once there are too many.
    fn add(&mut self, declared: &DeclaredOperation<'_>) -> Result<()> {
        let info = &mut self.integration.info;
        let arguments = match Arguments::of(declared, &info.authentication) {
            Ok(arguments) => arguments,
            Err(why) => {
                let id = operation_id(declared);
                info.warnings.push(format!("{id} is left out: {why}"));
                return Ok(());
            }
        };
        let class = match &*declared.method {
            "GET" | "HEAD" => ActionClass::Read,
            _ => ActionClass::Network,
        };
        let schema = arguments.schema();
        self.schema_bytes += schema.to_string().len();
        info.operations.push(OperationInfo {
            id: tool_name(&info.id, declared, &mut self.taken_names),
            method: declared.method.clone(),
            path: declared.path.into(),
            class,
            description: description(declared.operation),
            schema,
        });
        self.integration.inputs.push(arguments.inputs);

        if info.operations.len() > MAX_OPERATIONS || self.schema_bytes > MAX_SCHEMA_BYTES {
            let cause = format!(
                "the document has over {MAX_OPERATIONS} operations, or 8 MiB of their schemas"
            );
            return Err(refusal(cause, "import only those that you need"));
        }
        Ok(())
    }
}

fn description(operation: &Value) -> String {
    let parts: Vec<_> = ["summary", "description"]
        .iter()
        .filter_map(|field| operation[field].as_str())
        .collect();
    let text = parts.join("\n");
    text[..text.floor_char_boundary(MAX_DESCRIPTION_BYTES)].into()
}

/// Names an operation's tool. A name that is empty, too long or taken gets a hash of the route.
fn tool_name(
    integration: &str,
    declared: &DeclaredOperation<'_>,
    taken_names: &mut HashSet<String>,
) -> String {
    let id = operation_id(declared);
    let words: Vec<_> = id
        .split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-')
        .filter(|word| !word.is_empty())
        .collect();
    let name = format!("{integration}.{}", words.join("_"));
    let is_usable = !words.is_empty() && name.len() <= MAX_TOOL_NAME_BYTES;
    if is_usable && taken_names.insert(provider_name(&name)) {
        return name;
    }
    let start = &name[..name.len().min(55)];
    let hash = sha256_hex(format!("{} {}", declared.method, declared.path));
    format!("{start}_{}", &hash[..8])
}
