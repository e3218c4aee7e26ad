//! Reads a package by the Agent Plugins specification, or as a Claude Code plugin.
//!
//! A bad `plugin.json` rejects the whole package. A bad skill or server is skipped with a warning.

use std::collections::BTreeMap;

use colossus_core::contracts::Result;
use serde::Deserialize;
use serde_json::Value;

use super::claude;
use super::failure::invalid_input;
use super::info::{Contents, Installation, PluginInfo};
use super::limits::is_valid_name;
use super::package::Package;
use super::server_file::read_servers;
use super::skill_file::{Naming, read_skills};

const SCHEMAS: &str = "https://agent-plugins.org/schemas/";
/// The supported versions of the specification. 1.1.0 adds only components that a host may ignore.
const SPEC_VERSIONS: [&str; 2] = ["1.0.0", "1.1.0"];

/// The content of `plugin.json`.
#[derive(Deserialize)]
#[expect(dead_code, reason = "some fields are only checked for their types")]
struct Manifest {
    #[serde(rename = "$schema")]
    schema: String,
    name: String,
    version: Option<String>,
    description: Option<String>,
    author: Option<Author>,
    homepage: Option<String>,
    repository: Option<String>,
    license: Option<String>,
    keywords: Option<Vec<String>>,
    extensions: Option<Value>,
    #[serde(flatten)]
    unknown: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the fields are only checked for their types")]
struct Author {
    name: Option<String>,
    email: Option<String>,
    url: Option<String>,
}

/// Describes a package as a disabled installation. It fails if the manifest or signature is bad.
pub(crate) fn read(package: &Package) -> Result<Installation> {
    let contents = if claude::is_plugin(package) {
        claude::read(package)?
    } else {
        read_agent_plugin(package)?
    };
    let plugin = contents.name;
    check_name(&plugin)?;
    let declared: BTreeMap<_, _> = contents
        .servers
        .into_iter()
        .map(|(name, server)| (format!("{plugin}:{name}"), server))
        .collect();
    let agents: BTreeMap<_, _> = contents
        .agents
        .into_iter()
        .map(|(name, agent)| (format!("{plugin}.{name}"), agent))
        .collect();
    let servers = declared
        .iter()
        .map(|(name, server)| (name.clone(), server.settings.endpoint()))
        .collect();
    let info = PluginInfo {
        id: plugin,
        version: contents.version,
        description: contents.description,
        digest: package.digest(),
        signed_by: package.signer()?,
        enabled: false,
        skills: contents.skills,
        commands: contents.commands,
        agents: agents.keys().cloned().collect(),
        servers,
        hooks: contents
            .hooks
            .iter()
            .map(|hook| format!("{}: {}", hook.point, hook.line))
            .collect(),
        warnings: contents.warnings,
    };
    Ok(Installation {
        info,
        declared,
        agents,
        hooks: contents.hooks,
    })
}

fn read_agent_plugin(package: &Package) -> Result<Contents> {
    let manifest = Manifest::of(package)?;
    let servers_schema = format!("{SCHEMAS}{}/mcp.schema.json", manifest.spec_version()?);
    let mut warnings = manifest.warnings();
    Ok(Contents {
        skills: read_skills(package, Naming::Strict, &mut warnings),
        servers: read_servers(package, &servers_schema, &mut warnings),
        name: manifest.name,
        version: manifest.version,
        description: manifest.description,
        warnings,
        ..Contents::default()
    })
}

fn check_name(name: &str) -> Result<()> {
    if is_valid_name(name, &['-', '.']) {
        return Ok(());
    }
    let cause = format!("{name:?} is not a plugin's name");
    let remedy = "use up to 64 lower-case letters and digits, with single `-` or `.` between";
    Err(invalid_input(cause).with_remedy(remedy))
}

impl Manifest {
    fn of(package: &Package) -> Result<Self> {
        let Some(text) = package.text("plugin.json") else {
            let error = invalid_input(
                "the folder has no plugin.json, no .claude-plugin/plugin.json, and no skills, commands or agents",
            );
            return Err(error.with_remedy(
                "name the plugin's own folder; a bare skill goes in ~/.agents/skills",
            ));
        };
        serde_json::from_str(&text?)
            .map_err(|cause| invalid_input(format!("plugin.json is invalid: {cause}")))
    }

    /// Returns the version of the specification that `$schema` names, if that is supported.
    fn spec_version(&self) -> Result<&'static str> {
        let schema = &self.schema;
        let is_named = |version: &&str| *schema == format!("{SCHEMAS}{version}/plugin.schema.json");
        SPEC_VERSIONS.into_iter().find(is_named).ok_or_else(|| {
            let cause = format!("plugin.json's $schema, {schema:?}, is of no supported version");
            invalid_input(cause).with_remedy(format!("use {SCHEMAS}1.0.0/plugin.schema.json"))
        })
    }

    /// Warns of each field that is ignored.
    fn warnings(&self) -> Vec<String> {
        let mut ignored: Vec<_> = self.unknown.keys().map(String::as_str).collect();
        if let Some(extensions) = &self.extensions
            && !extensions.is_object()
        {
            ignored.push("extensions");
        }
        let warning = |field| format!("plugin.json's field {field:?} is ignored");
        ignored.into_iter().map(warning).collect()
    }
}
