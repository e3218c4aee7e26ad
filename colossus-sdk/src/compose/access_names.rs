//! Refuses an access rule that names no tool and no action. A misspelt name would protect nothing.

use std::collections::BTreeSet;

use colossus_core::contracts::{Caller, HostedTool, Result};
use colossus_core::gateway::{EMBEDDING_ACTION, Gateway, MODEL_ACTION};

use crate::base::{invalid, nearest};
use crate::config::Document;
use crate::home::Home;

/// Built-in tools that only some builds or some hosts have. Any document may name them.
const OPTIONAL_TOOLS: [&str; 30] = [
    HostedTool::CodeExecution.name(),
    HostedTool::WebSearch.name(),
    "filesystem.list",
    "filesystem.read",
    "filesystem.replace",
    "filesystem.search",
    "filesystem.write",
    "git.diff",
    "git.show",
    "git.status",
    "knowledge.search",
    "mcp.call",
    "mcp.read",
    "mcp.resources",
    "mcp.servers",
    "mcp.tools",
    "memory.create",
    "memory.search",
    "memory.supersede",
    "network.http",
    "patch.apply",
    "patch.preview",
    "patch.reverse",
    "shell.output",
    "shell.run",
    "shell.stop",
    "skill.load",
    "user.ask",
    "web.fetch",
    "web.search",
];

/// Fails if an access rule names no tool and no action.
///
/// With `home`, the tools of its integrations count too, so that a rule can be in place before an
/// integration is connected.
pub(super) fn check(
    gateway: &Gateway,
    document: &Document,
    caller: &Caller,
    home: Option<&Home>,
) -> Result<()> {
    let access = &gateway.access;
    let specs = gateway.catalog.survey(access, caller);
    let mut tools: Vec<&str> = specs.iter().map(|(spec, _)| &*spec.name).collect();
    tools.extend(OPTIONAL_TOOLS);
    tools.extend(access.other_tools.iter().map(String::as_str));
    let mut actions = tools.clone();
    actions.extend(specs.iter().map(|(spec, _)| &*spec.action));
    actions.extend([
        MODEL_ACTION,
        EMBEDDING_ACTION,
        super::extensions::DISCOVERY_ACTION,
    ]);
    actions.extend(super::extensions::ACTIONS);

    let check_list = |list: &str, names: &BTreeSet<String>, kind: &str, known: &[&str]| {
        let is_known =
            |name: &str| known.contains(&name) || home.is_some_and(|home| is_imported(home, name));
        let Some(name) = names.iter().find(|name| !is_known(name)) else {
            return Ok(());
        };
        let best = nearest(name, known).unwrap_or_default();
        let cause = format!("{list} lists `{name}`, which is the exact name of no {kind}");
        let remedy = format!(
            "did you mean `{best}`? If it is another program's tool, list it in \
             access.otherTools too"
        );
        Err(invalid(cause).with_remedy(remedy))
    };
    for (_, name, program) in document.hooks.all() {
        let names = program.tools.iter().flatten().cloned().collect();
        check_list(&format!("hooks.{name}.tools"), &names, "tool", &tools)?;
    }
    let check_tools = |list, names| check_list(list, names, "tool", &tools);
    let check_actions = |list, names| check_list(list, names, "action or tool", &actions);

    check_tools("access.tools.include", &access.tools.include)?;
    check_tools("access.tools.exclude", &access.tools.exclude)?;
    check_actions("access.actions.allow", &access.actions.allow)?;
    check_actions(
        "access.actions.requireApproval",
        &access.actions.require_approval,
    )?;
    check_actions("access.actions.deny", &access.actions.deny)
}

/// Whether an integration in the home has this tool, connected or not.
#[cfg(feature = "integrations")]
fn is_imported(home: &Home, tool: &str) -> bool {
    let Some((name, _)) = tool.split_once('.') else {
        return false;
    };
    let integration =
        super::extensions::installed_integrations(home).and_then(|installed| installed.get(name));
    let Ok(integration) = integration else {
        return false;
    };
    let operations = &integration.info.operations;
    operations.iter().any(|operation| operation.id == tool)
}

#[cfg(not(feature = "integrations"))]
fn is_imported(_: &Home, _: &str) -> bool {
    false
}
