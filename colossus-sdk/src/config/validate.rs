//! The rules that span fields.

use std::collections::BTreeMap;
use std::path::Component;

use url::{Host, Url};

use super::{Backend, Document, Location, SCHEMA_VERSION, StorageAdapter, invalid, nearest};
use crate::Result;

pub(super) fn document(document: &Document) -> Result<()> {
    let Document { schema_version, storage, sandbox, providers, models, agent, context, .. } = document;
    ensure(
        *schema_version == SCHEMA_VERSION,
        format!("schemaVersion {schema_version} is not supported"),
        "write `schemaVersion: 2`",
    )?;
    let path = storage.path.as_ref().filter(|path| path.file_name().is_some());
    ensure(
        path.is_some() || storage.adapter != StorageAdapter::Redb,
        "storage.path names no file",
        "set it, for example to state.redb",
    )?;
    let confined =
        path.is_none_or(|path| path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)));
    ensure(
        confined || storage.location == Location::Workspace,
        "storage.path leaves the workspace's folder in the home",
        "use a relative path without `..`, or `location: workspace`",
    )?;
    ensure(
        sandbox.backend() != Backend::DangerFullAccess || sandbox.acknowledge_danger_full_access != Some(false),
        "the sandbox is off (danger_full_access), and that is not acknowledged",
        "set sandbox.backend to native, or sandbox.acknowledgeDangerFullAccess to true",
    )?;
    for destination in sandbox.network_destinations.iter().filter(|destination| *destination != "*") {
        let is_origin = web_url(destination)
            .is_some_and(|url| url.path() == "/" && url.query().is_none() && !destination.contains('*'));
        ensure(
            is_origin,
            "an entry of sandbox.networkDestinations is not an origin",
            "write it like https://example.com:8443, or as \"*\"",
        )?;
    }
    for (field, value, least, most) in [
        ("timeoutMs", sandbox.timeout_ms, 1, 7 * 86_400_000),
        ("maxOutputBytes", sandbox.max_output_bytes, 1024, 4 << 20),
        ("maxProcesses", sandbox.max_processes.into(), 1, 1 << 20),
        ("maxMemoryBytes", sandbox.max_memory_bytes, 1 << 20, 1 << 50),
        ("maxConcurrency", sandbox.max_concurrency.into(), 1, 256),
    ] {
        ensure(
            (least..=most).contains(&value),
            format!("sandbox.{field} is {value}"),
            &format!("use {least} to {most}"),
        )?;
    }
    ensure(
        sandbox.environment.iter().all(|name| is_variable_name(name)),
        "an entry of sandbox.environment is not a variable's name",
        "list names such as CI, never values",
    )?;
    ensure(
        sandbox.backend() != Backend::Oci || sandbox.oci.image.starts_with(|c: char| c.is_ascii_alphanumeric()),
        "the oci back end has no image",
        "set sandbox.oci.image to one that has been pulled and has /bin/sh",
    )?;
    ensure(
        (1..=10_000).contains(&agent.max_turns),
        format!("agent.maxTurns is {}", agent.max_turns),
        "use 1 to 10000",
    )?;
    ensure(
        agent.max_tokens != Some(0)
            && agent.deadline_ms != Some(0)
            && agent.max_cost_usd.is_none_or(|dollars| dollars > 0.0),
        "a budget in `agent` is not above 0",
        "raise it, or leave it out for no limit",
    )?;
    ensure(
        (1..context.compact_at_percent).contains(&context.target_percent) && context.compact_at_percent <= 100,
        format!(
            "context.targetPercent is {} and compactAtPercent is {}",
            context.target_percent, context.compact_at_percent
        ),
        "use 1 to 100, with the target the lower",
    )?;
    for (name, profile) in &providers.profiles {
        profile
            .check(&sandbox.network_destinations)
            .map_err(|fault| super::within(&format!("in providers.profiles.{name},"), &fault))?;
    }
    storage.keys.check()?;
    if let Some(postgres) = &storage.postgres {
        ensure(
            storage.adapter == StorageAdapter::Postgres,
            "storage.postgres is set, and is not used",
            "set storage.adapter to postgres",
        )?;
        ensure(
            is_variable_name(&postgres.connection_variable),
            "storage.postgres.connectionVariable is not a variable's name",
            "give its name, never the URL",
        )?;
        ensure(
            is_variable_name(&postgres.schema) && postgres.schema.len() < 64,
            "storage.postgres.schema is not a plain name",
            "use up to 63 letters, digits and `_`",
        )?;
        ensure(
            (1000..=600_000).contains(&postgres.lease_ms),
            format!("storage.postgres.leaseMs is {}", postgres.lease_ms),
            "use 1000 to 600000",
        )?;
        ensure(
            (1..=256).contains(&postgres.max_connections),
            format!("storage.postgres.maxConnections is {}", postgres.max_connections),
            "use 1 to 256",
        )?;
    }
    super::work::check(document)?;
    super::extensions::check(document)?;
    document.audit.exporter.check()?;
    models.check(providers)
}

pub(crate) fn web_url(text: &str) -> Option<Url> {
    Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none())
}

/// HTTPS, or else loopback or an origin that is listed exactly.
pub(super) fn is_safe_origin(url: &Url, listed: &[String]) -> bool {
    let is_listed = || listed.iter().filter_map(|entry| web_url(entry)).any(|entry| entry.origin() == url.origin());
    url.scheme() == "https" || is_loopback(url) || is_listed()
}

pub(crate) fn is_safe_endpoint(text: &str, listed: &[String]) -> bool {
    web_url(text).is_some_and(|url| url.fragment().is_none() && is_safe_origin(&url, listed))
}

pub(super) fn are_public_keys(texts: &[String]) -> bool {
    texts.iter().all(|text| hex::decode(text).is_ok_and(|key| key.len() == 32))
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

pub(crate) fn names_one<T>(field: &str, name: &str, block: &str, defined: &BTreeMap<String, T>) -> Result<()> {
    let names: Vec<_> = defined.keys().map(String::as_str).collect();
    let remedy =
        nearest(name, &names).map_or_else(|| format!("add it to {block}"), |best| format!("did you mean `{best}`?"));
    ensure(defined.contains_key(name), format!("{field} is `{name}`, which is not in {block}"), &remedy)
}

pub(super) fn ensure(holds: bool, cause: impl Into<String>, remedy: &str) -> Result<()> {
    holds.then_some(()).ok_or_else(|| invalid(cause).with_remedy(remedy))
}

pub(crate) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
