//! Reads `.mcp.json`, in which Claude Code and other clients declare MCP servers.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::mcp::{OAuthSettings, ServerSettings, Transport};
use super::variables::expand_known;

/// The variables that Colossus gives a plugin's servers itself.
const PLUGIN_VARIABLES: [&str; 3] = [
    "CLAUDE_PLUGIN_ROOT",
    "CLAUDE_PLUGIN_DATA",
    "CLAUDE_PROJECT_DIR",
];

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, Scalar>,
    url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    oauth: Option<OAuthClient>,
    #[serde(flatten)]
    unknown: BTreeMap<String, Value>,
}

/// A variable's value, which people write without quotes too.
#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "each value in env must be a text, a number or a boolean"
)]
enum Scalar {
    Text(String),
    Number(serde_json::Number),
    Boolean(bool),
}

impl Scalar {
    fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Number(number) => number.to_string(),
            Self::Boolean(value) => value.to_string(),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OAuthClient {
    client_id: Option<String>,
    #[serde(default)]
    callback_port: u16,
}

/// Returns a file's usable servers by name, and adds a warning for all that is left out. They may be
/// wrapped in `mcpServers` or `servers`. The `listed` origins may be reached over plain HTTP.
pub(crate) fn read_servers(
    file: &Value,
    listed: &[String],
    warnings: &mut Vec<String>,
) -> BTreeMap<String, ServerSettings> {
    let entries = file
        .get("mcpServers")
        .or(file.get("servers"))
        .unwrap_or(file);
    let mut servers = BTreeMap::new();
    for (name, entry) in entries.as_object().into_iter().flatten() {
        let mut warn = |what: String| warnings.push(format!("the server {name:?} {what}"));
        match read_server(entry, listed, &mut warn) {
            Ok(settings) => {
                servers.insert(name.clone(), settings);
            }
            Err(why) => warn(format!("is skipped: {why}")),
        }
    }
    servers
}

fn read_server(
    entry: &Value,
    listed: &[String],
    warn: &mut impl FnMut(String),
) -> Result<ServerSettings, String> {
    let entry = Entry::deserialize(entry).map_err(|cause| cause.to_string())?;
    let transport = match entry.kind.as_deref() {
        None if entry.url.is_none() => Transport::Stdio,
        Some("stdio") => Transport::Stdio,
        None | Some("http" | "streamable-http" | "streamableHttp") => Transport::StreamableHttp,
        Some("sse") => Transport::Sse,
        Some(other) => return Err(format!("its type {other:?} is not supported")),
    };
    if entry.unknown.get("disabled") == Some(&true.into()) {
        return Err("it is disabled".into());
    }
    for field in entry.unknown.keys().filter(|field| *field != "disabled") {
        warn(format!("has the field {field:?}, which is ignored"));
    }
    // An address is checked and granted before any variable is read.
    let url = entry
        .url
        .map(|url| expand_known(&url, |variable| variable.default.map(Into::into)));
    if url.as_ref().is_some_and(|url| url.contains("${")) {
        return Err("its url has a variable without a default".into());
    }

    let environment: BTreeMap<_, _> = entry
        .env
        .into_iter()
        .map(|(name, value)| (name, value.into_text()))
        .collect();
    let mut variables = BTreeSet::new();
    for text in entry
        .command
        .iter()
        .chain(&entry.args)
        .chain(environment.values())
        .chain(entry.headers.values())
    {
        expand_known(text, |variable| {
            variables.insert(variable.name.to_owned());
            None
        });
    }
    variables.retain(|name| !PLUGIN_VARIABLES.contains(&name.as_str()));
    let settings = ServerSettings {
        transport,
        command: entry.command,
        args: entry.args,
        environment,
        url,
        headers: entry.headers,
        oauth: entry.oauth.map(|client| OAuthSettings {
            client_id: client.client_id,
            callback_port: client.callback_port,
            ..Default::default()
        }),
        variables: variables.into_iter().collect(),
        ..Default::default()
    };
    settings
        .check(listed)
        .map_err(|error| error.message().to_owned())?;
    Ok(settings)
}
