//! Reads `mcp.json`, in which a plugin declares its MCP servers.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;
use serde_json::Value;

use super::info::DeclaredServer;
use super::package::Package;
use crate::config::{ServerSettings, Transport};

/// The headers that the transport sets itself, and which a plugin therefore cannot.
const TRANSPORT_HEADERS: [&str; 8] = [
    "host",
    "accept",
    "content-type",
    "content-length",
    "transfer-encoding",
    "mcp-session-id",
    "mcp-protocol-version",
    "last-event-id",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ServerFile {
    #[serde(rename = "$schema")]
    schema: String,
    /// Each is read by itself, so that one bad entry does not cost the rest.
    #[serde(rename = "mcpServers")]
    servers: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", deny_unknown_fields)]
enum Entry {
    Stdio {
        command: String,
        #[serde(default)]
        args: Vec<String>,
        #[serde(default)]
        env: BTreeMap<String, String>,
        cwd: Option<String>,
    },
    StreamableHttp {
        url: String,
        #[serde(default)]
        headers: BTreeMap<String, String>,
    },
}

/// Returns a package's valid servers by name, and adds a warning for each of the others.
///
/// The whole file is ignored unless its `$schema` is `schema`.
pub(super) fn read_servers(
    package: &Package,
    schema: &str,
    warnings: &mut Vec<String>,
) -> BTreeMap<String, DeclaredServer> {
    let entries = read_entries(package, schema).unwrap_or_else(|why| {
        warnings.push(format!("mcp.json is ignored: {why}"));
        BTreeMap::new()
    });
    let mut servers = BTreeMap::new();
    for (name, entry) in entries {
        match read_server(package, entry) {
            Ok(server) => {
                servers.insert(name, server);
            }
            Err(why) => warnings.push(format!("the server {name:?} is skipped: {why}")),
        }
    }
    servers
}

fn read_entries(package: &Package, schema: &str) -> Result<BTreeMap<String, Value>, String> {
    let Some(text) = package.text("mcp.json") else {
        return Ok(BTreeMap::new());
    };
    let text = text.map_err(|error| error.to_string())?;
    let file: ServerFile = serde_json::from_str(&text).map_err(|cause| cause.to_string())?;
    if file.schema != schema {
        return Err(format!("its $schema must be {schema}"));
    }
    Ok(file.servers)
}

fn read_server(package: &Package, entry: Value) -> Result<DeclaredServer, String> {
    let server = match serde_json::from_value(entry).map_err(|cause| cause.to_string())? {
        Entry::Stdio {
            command,
            args,
            env,
            cwd,
        } => {
            check_command(package, &command)?;
            if env.contains_key("PLUGIN_ROOT") || env.contains_key("PLUGIN_DATA") {
                return Err("its env sets a reserved name".into());
            }
            if cwd.as_deref().is_some_and(|cwd| !is_valid_cwd(cwd)) {
                return Err("its cwd must be in ./, ${PLUGIN_ROOT} or ${PLUGIN_DATA}".into());
            }
            let settings = ServerSettings {
                command: Some(command),
                args,
                environment: env,
                ..Default::default()
            };
            DeclaredServer { settings, cwd }
        }
        Entry::StreamableHttp { url, mut headers } => {
            let distinct: HashSet<_> = headers.keys().map(|name| name.to_lowercase()).collect();
            if distinct.len() < headers.len() {
                return Err("it has a header twice".into());
            }
            headers.retain(|name, _| !TRANSPORT_HEADERS.contains(&&*name.to_lowercase()));
            let settings = ServerSettings {
                transport: Transport::StreamableHttp,
                url: Some(url),
                headers,
                ..Default::default()
            };
            DeclaredServer {
                settings,
                cwd: None,
            }
        }
    };
    match server.settings.check(&[]) {
        Ok(()) => Ok(server),
        Err(error) => Err(error.message().to_owned()),
    }
}

fn check_command(package: &Package, command: &str) -> Result<(), &'static str> {
    let is_well_formed = match command.strip_prefix("./") {
        Some(path) => stays_inside(path),
        None => !command.contains(['/', ' ']),
    };
    if !is_well_formed {
        return Err(
            "its command must be one bare name, or a path in the plugin that starts with ./",
        );
    }
    if command.starts_with("./") && !package.has(command.trim_start_matches("./")) {
        return Err("its command is not among the plugin's files; \
                    if Git ignores it, keep it with .pluginignore");
    }
    Ok(())
}

fn is_valid_cwd(cwd: &str) -> bool {
    let start = cwd.split('/').next();
    let starts_in_plugin = matches!(start, Some("." | "${PLUGIN_ROOT}" | "${PLUGIN_DATA}"));
    starts_in_plugin && cwd != "." && stays_inside(cwd)
}

fn stays_inside(path: &str) -> bool {
    path.split('/').all(|part| part != "..")
}
