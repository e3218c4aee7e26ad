//! Reads a Claude Code plugin. Each part that Colossus cannot use is named in a warning.

use std::collections::{BTreeMap, BTreeSet};

use colossus_core::contracts::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::claude_hooks::read_hooks;
use super::failure::invalid_input;
use super::info::{Contents, DeclaredServer, SkillInfo};
use super::package::{CLAUDE_MANIFEST, Package};
use super::skill_file::{Naming, read_skills};
use crate::adapters::prompt_file::PromptFile;
use crate::base::is_credential_id;
use crate::config::{NamedAgent, mcp_json};

const MARKETPLACE: &str = ".claude-plugin/marketplace.json";

/// The fields of a manifest that ask nothing of a host.
const DESCRIPTIVE_FIELDS: [&str; 7] = [
    "$schema",
    "author",
    "displayName",
    "homepage",
    "keywords",
    "license",
    "repository",
];

/// The parts that Colossus has no use for, by the start of their paths.
const UNUSED_PARTS: [(&str, &str); 4] = [
    (".lsp.json", "language servers"),
    ("output-styles/", "output styles"),
    ("monitors/", "monitors"),
    ("workflows/", "workflows"),
];

/// The fields of front matter that Colossus does not follow, and what holds instead.
const UNUSED_FIELDS: [(&str, &str); 3] = [
    ("allowed-tools", "the access rules decide"),
    ("model", "the model roles decide"),
    ("hooks", "only those in hooks/hooks.json are run"),
];

/// Claude Code's tools, each with those that do its job.
pub(super) const CLAUDE_TOOLS: [(&str, &[&str]); 13] = [
    ("Read", &["filesystem.read"]),
    ("NotebookRead", &["filesystem.read"]),
    ("Glob", &["filesystem.list"]),
    ("LS", &["filesystem.list"]),
    ("Grep", &["filesystem.search"]),
    ("Write", &["filesystem.write"]),
    ("Edit", &["filesystem.replace", "patch.apply"]),
    ("MultiEdit", &["filesystem.replace", "patch.apply"]),
    ("Bash", &["shell.run"]),
    ("WebFetch", &["web.fetch"]),
    ("WebSearch", &["web.search"]),
    ("TodoWrite", &["task.create", "task.list", "task.update"]),
    ("Skill", &["skill.load"]),
];

#[derive(Deserialize)]
struct Manifest {
    name: String,
    version: Option<String>,
    description: Option<String>,
    /// The servers, or the path of a file that has them.
    #[serde(rename = "mcpServers")]
    servers: Option<Value>,
    #[serde(flatten)]
    other_fields: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
struct Marketplace {
    plugins: Vec<Listing>,
}

#[derive(Deserialize)]
struct Listing {
    /// A path, or an object that names another repository.
    source: Value,
}

/// Whether a package is in this format. One that has both manifests is read as an Agent Plugin.
pub(super) fn is_plugin(package: &Package) -> bool {
    !package.has("plugin.json") && (package.has(CLAUDE_MANIFEST) || package.has(MARKETPLACE))
}

pub(super) fn read(package: &Package) -> Result<Contents> {
    if !package.has(CLAUDE_MANIFEST) {
        let marketplace: Marketplace = read_json(package, MARKETPLACE)?;
        let mut folders = marketplace
            .plugins
            .iter()
            .filter_map(|listing| listing.source.as_str());
        let has_manifest = |folder: &&str| {
            package.has(&format!(
                "{}/{CLAUDE_MANIFEST}",
                folder.trim_start_matches("./")
            ))
        };
        let example = folders
            .find(has_manifest)
            .map(|folder| format!(", such as {folder}"));
        let error = invalid_input("this is a marketplace, which lists plugins, and not a plugin");
        return Err(error.with_remedy(format!(
            "name the folder of one plugin{}",
            example.unwrap_or_default()
        )));
    }
    let manifest: Manifest = read_json(package, CLAUDE_MANIFEST)?;
    let mut warnings = unused_parts(package, &manifest);
    Ok(Contents {
        skills: read_skills(package, Naming::ByFolder, &mut warnings),
        commands: read_commands(package, &mut warnings),
        agents: read_agents(package, &mut warnings),
        servers: read_servers(package, manifest.servers, &mut warnings),
        hooks: read_hooks(package, &mut warnings),
        name: manifest.name,
        version: manifest.version,
        description: manifest.description,
        warnings,
    })
}

pub(super) fn read_json<T: DeserializeOwned>(package: &Package, path: &str) -> Result<T> {
    let text = package
        .text(path)
        .ok_or_else(|| invalid_input(format!("there is no {path}")))??;
    serde_json::from_str(&text)
        .map_err(|cause| invalid_input(format!("{path} is invalid: {cause}")))
}

fn unused_parts(package: &Package, manifest: &Manifest) -> Vec<String> {
    let mut warnings = Vec::new();
    for field in manifest.other_fields.keys() {
        if !DESCRIPTIVE_FIELDS.contains(&field.as_str()) {
            warnings.push(format!("plugin.json's field {field:?} is ignored"));
        }
    }
    for (start, part) in UNUSED_PARTS {
        if package.names().any(|path| path.starts_with(start)) {
            warnings.push(format!("its {part}, in {start}, are not used"));
        }
    }
    let is_prompt = |path: &&str| {
        path.ends_with("/SKILL.md") || path.starts_with("commands/") || path.starts_with("agents/")
    };
    let prompts: Vec<_> = package
        .names()
        .filter(is_prompt)
        .filter_map(|path| Some((path, package.text(path)?.ok()?)))
        .collect();
    for (field, instead) in UNUSED_FIELDS {
        let with_field = prompts
            .iter()
            .filter(|(_, text)| PromptFile::parse(text).has(field));
        let paths: Vec<_> = with_field.map(|(path, _)| *path).collect();
        if !paths.is_empty() {
            warnings.push(format!(
                "`{field}` is ignored, since {instead}: {}",
                paths.join(", ")
            ));
        }
    }
    warnings
}

/// Returns the name and the text of each Markdown file below a folder.
fn markdown_files<'a>(
    package: &'a Package,
    folder: &str,
    warnings: &mut Vec<String>,
) -> Vec<(&'a str, String)> {
    let mut files = Vec::new();
    for path in package.names() {
        let Some(name) = path
            .strip_prefix(folder)
            .and_then(|name| name.strip_suffix(".md"))
        else {
            continue;
        };
        match package.text(path) {
            Some(Ok(text)) => files.push((name, text)),
            _ => warnings.push(format!("{path} is skipped: it is not UTF-8 text")),
        }
    }
    files
}

fn read_commands(package: &Package, warnings: &mut Vec<String>) -> Vec<SkillInfo> {
    let describe = |(name, text): (&str, String)| SkillInfo {
        name: name.into(),
        description: PromptFile::parse(&text).summary(),
        is_manual: true,
    };
    markdown_files(package, "commands/", warnings)
        .into_iter()
        .map(describe)
        .collect()
}

fn read_agents(package: &Package, warnings: &mut Vec<String>) -> BTreeMap<String, NamedAgent> {
    let mut agents = BTreeMap::new();
    for (path, text) in markdown_files(package, "agents/", warnings) {
        let name = path.replace('/', ".");
        let mut warn = |what: String| warnings.push(format!("the agent {name} {what}"));
        match read_agent(&name, &PromptFile::parse(&text), &mut warn) {
            Ok(agent) => {
                agents.insert(name, agent);
            }
            Err(why) => warn(format!("is skipped: {why}")),
        }
    }
    agents
}

fn read_agent(
    name: &str,
    file: &PromptFile<'_>,
    warn: &mut impl FnMut(String),
) -> Result<NamedAgent, String> {
    if !is_credential_id(name) {
        return Err("its name may have only letters, digits, `.`, `_` and `-`".into());
    }
    // To ignore a limit would give the agent more than its author meant.
    if file.has("disallowedTools") {
        return Err("it has disallowedTools, and only a list of `tools` is supported".into());
    }
    let agent = NamedAgent::new(file.description()?).instructions(file.body);
    let Some(wanted) = file.list("tools") else {
        return Ok(agent);
    };
    let unknown: Vec<_> = wanted
        .iter()
        .filter(|tool| own_tools(tool).is_empty())
        .collect();
    if !unknown.is_empty() {
        warn(format!("does not get the tools {unknown:?}"));
    }
    let tools: BTreeSet<_> = wanted
        .iter()
        .flat_map(|tool| own_tools(tool))
        .copied()
        .collect();
    Ok(agent.tools(tools))
}

/// Returns the tools that do the job of one of Claude Code's.
pub(super) fn own_tools(claude_tool: &str) -> &'static [&'static str] {
    CLAUDE_TOOLS
        .iter()
        .find(|(name, _)| *name == claude_tool)
        .map_or(&[], |(_, own)| own)
}

fn read_servers(
    package: &Package,
    in_manifest: Option<Value>,
    warnings: &mut Vec<String>,
) -> BTreeMap<String, DeclaredServer> {
    let file = match in_manifest {
        Some(Value::String(path)) => read_json(package, path.trim_start_matches("./")),
        Some(servers @ Value::Object(_)) => Ok(servers),
        Some(_) => Err(invalid_input(
            "mcpServers must be an object, or the path of one file",
        )),
        None if package.has(".mcp.json") => read_json(package, ".mcp.json"),
        None => return BTreeMap::new(),
    };
    let file = file.unwrap_or_else(|error| {
        warnings.push(format!("its servers are skipped: {error}"));
        Value::Null
    });
    let in_workspace = |settings| DeclaredServer {
        settings,
        cwd: Some("${CLAUDE_PROJECT_DIR}".into()),
    };
    let servers = mcp_json::read_servers(&file, &[], warnings).into_iter();
    servers
        .map(|(name, settings)| (name, in_workspace(settings)))
        .collect()
}
