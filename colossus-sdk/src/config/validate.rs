//! Checks a whole document: its ranges, its names, and the rules that span fields.

use colossus_core::context::ContextSettings;
use colossus_core::contracts::Result;

use super::checks::{ensure, ensure_in_range};
use super::document::{AgentLimits, Document, SCHEMA_VERSION};
use super::{path_rules, provider_checks};
use crate::base::within;

/// Fails with the first fault that the document has.
pub(super) fn document(document: &Document) -> Result<()> {
    let version = document.schema_version;
    ensure(
        version == SCHEMA_VERSION,
        format!("schemaVersion {version} is not supported"),
        "write `schemaVersion: 2`",
    )?;
    let storage = &document.storage;
    let sandbox = &document.sandbox;
    let listed_origins = &sandbox.network_destinations;

    storage.check_path()?;
    sandbox.check_settings()?;
    check_agent(&document.agent)?;
    check_context(&document.context)?;
    for (name, profile) in &document.providers.profiles {
        provider_checks::check_provider(profile, listed_origins)
            .map_err(|fault| within(&format!("in providers.profiles.{name},"), &fault))?;
    }

    sandbox.check_paths()?;
    path_rules::check(&document.access.paths.deny)?;
    storage.keys.check()?;
    storage.check_postgres()?;
    super::work::check(&document.subagents, &document.memory, &document.research)?;

    if let Some(knowledge) = &document.knowledge {
        knowledge.check(&document.providers)?;
    }
    document.handoffs.check()?;
    document.hooks.check(sandbox)?;
    let has_program = |rule: &Vec<String>| {
        rule.first()
            .is_some_and(|program| !program.is_empty() && !program.contains(' '))
    };
    ensure(
        document.access.commands.allow.iter().all(has_program),
        "a rule in access.commands.allow does not start with a program's name",
        "list a command's first words one by one, like [cargo, test]",
    )?;
    document.mcp.check(sandbox)?;
    document.plugins.check()?;
    document.search.check(listed_origins)?;
    document.policy.check(listed_origins)?;
    document.audit.exporter.check()?;
    document.models.check(&document.providers)
}

fn check_agent(agent: &AgentLimits) -> Result<()> {
    ensure_in_range("agent.maxTurns", agent.max_turns, 1..=10_000)?;
    let are_budgets_positive = agent.max_tokens != Some(0)
        && agent.deadline_ms != Some(0)
        && agent.approval_timeout_ms != Some(0)
        && agent.max_cost_usd.is_none_or(|dollars| dollars > 0.0);
    ensure(
        are_budgets_positive,
        "a budget or a time limit in `agent` is not above 0",
        "raise it, or leave it out for no limit",
    )
}

fn check_context(context: &ContextSettings) -> Result<()> {
    ensure_in_range(
        "context.toolResultBytes",
        context.tool_result_bytes as u64,
        (64 << 10)..=(64 << 20),
    )?;
    let target = context.target_percent;
    let threshold = context.compact_at_percent;
    ensure(
        (1..threshold).contains(&target) && threshold <= 100,
        format!("context.targetPercent is {target} and compactAtPercent is {threshold}"),
        "use 1 to 100, with the target the lower",
    )
}
