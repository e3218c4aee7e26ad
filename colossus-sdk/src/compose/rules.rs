//! A document's rules, in the form in which a worker compares its own with a client's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use colossus_core::contracts::Rules;
use colossus_core::domain::{AccessProfile, ApprovalMode};
use colossus_core::gateway::Access;
use colossus_core::ports::Route;

use crate::config::{Backend, Document, Mode, Sandbox, SandboxProfile};

type Routes = BTreeMap<String, Route>;

/// All the rules that a process with this document enforces.
pub(super) fn enforced(document: &Document, routes: &Routes, has_own_policy: bool) -> Rules {
    let mut rules = Rules::default();
    add_endpoints(&mut rules, document, routes);
    add_embedding_endpoint(&mut rules, document);
    add_denials(&mut rules, document, has_own_policy);
    add_access_profile(&mut rules, &document.access);
    add_sandbox(&mut rules, &document.sandbox);

    let agent = &document.agent;
    let limits = [
        ("agent.maxTurns", Some(f64::from(agent.max_turns))),
        (
            "agent.maxTokens",
            agent.max_tokens.map(|tokens| tokens as f64),
        ),
        ("agent.maxCostUsd", agent.max_cost_usd),
        (
            "agent.deadlineMs",
            agent.deadline_ms.map(|millis| millis as f64),
        ),
    ];
    for (name, limit) in limits {
        if let Some(limit) = limit {
            rules.limits.insert(name.into(), limit);
        }
    }
    rules
}

/// What a process asks of a worker. Without a document, that is only what its host chose on the
/// builder.
pub(super) fn asked(
    document: &Document,
    routes: &Routes,
    has_document: bool,
    has_own_policy: bool,
    approval_mode: Option<ApprovalMode>,
) -> Option<Arc<Rules>> {
    let mut rules = Rules::default();
    if has_document {
        rules = enforced(document, routes, has_own_policy);
    } else {
        add_denials(&mut rules, document, has_own_policy);
    }
    rules.approval_mode = approval_mode;
    (rules != Rules::default()).then(|| Arc::new(rules))
}

/// Where each of the document's roles sends prompts. Another model at the same address keeps to the
/// rule.
fn add_endpoints(rules: &mut Rules, document: &Document, routes: &Routes) {
    let endpoint = |route: &Route| {
        let without_model = route.origin.strip_suffix(&route.model);
        without_model.unwrap_or(&route.origin).trim().to_owned()
    };
    for (role, route) in routes {
        if !document.models.roles.contains_key(role) {
            continue;
        }
        restrict(
            rules,
            "models.roles",
            [format!("{role} at {}", endpoint(route))],
        );
        permit(
            rules,
            &format!("models.fallbacks.{role}"),
            route.chain().map(endpoint),
        );
    }
}

/// Where the document sends what is to be embedded, if anywhere.
fn add_embedding_endpoint(rules: &mut Rules, document: &Document) {
    let knowledge = document.knowledge.as_ref();
    let embeddings = knowledge.and_then(|knowledge| knowledge.embeddings.as_ref());
    let provider =
        embeddings.and_then(|model| document.providers.profiles.get(&model.provider_profile));
    let address = provider.and_then(|provider| provider.base_url.as_ref());
    restrict(rules, "knowledge.embeddings", address);
}

/// Adds what the access rules and the policy forbid.
fn add_denials(rules: &mut Rules, document: &Document, has_own_policy: bool) {
    let Access {
        tools,
        actions,
        paths,
        ..
    } = &document.access;
    restrict(rules, "access.tools.exclude", &tools.exclude);
    restrict(rules, "access.actions.deny", &actions.deny);
    restrict(
        rules,
        "access.actions.requireApproval",
        actions.require_approval.union(&actions.deny),
    );
    restrict(rules, "access.paths.deny", &paths.deny);
    if document.sandbox.caller_folders.is_some() {
        restrict(rules, "sandbox.callerFolders", ["a folder for each caller"]);
    }

    // A policy cannot be looked into, so two configured ones must be the same.
    let settings = serde_json::json!(document.policy);
    let is_configured = settings != serde_json::json!(crate::config::PolicyBlock::default());
    let hash = colossus_core::contracts::sha256_hex(settings.to_string());
    if is_configured {
        let entry = format!("the settings with the hash {hash:.12}");
        restrict(rules, "policy", [entry]);
    }
    for (point, _, program) in document.hooks.all() {
        let hash = colossus_core::contracts::sha256_hex(serde_json::json!(program).to_string());
        restrict(
            rules,
            "hooks",
            [format!("the {point} hook with the hash {hash:.12}")],
        );
    }
    if has_own_policy {
        restrict(rules, "policy", ["a policy of the host's"]);
    }
}

/// Adds the limits of the access profile and of every looser one, so that a stricter profile
/// satisfies a looser one.
fn add_access_profile(rules: &mut Rules, access: &Access) {
    const FROM_LOOSEST: [AccessProfile; 4] = [
        AccessProfile::AllowAll,
        AccessProfile::Development,
        AccessProfile::Minimal,
        AccessProfile::Pinned,
    ];
    let strictness = FROM_LOOSEST
        .iter()
        .position(|profile| *profile == access.profile)
        .unwrap_or(0);
    let profiles = FROM_LOOSEST[..=strictness]
        .iter()
        .skip(1)
        .map(|profile| format!("the limits of {profile}"));
    restrict(rules, "access.profile", profiles);

    if access.profile != AccessProfile::AllowAll {
        permit(rules, "access.actions.allow", &access.actions.allow);
        permit(
            rules,
            "access.commands.allow",
            access
                .commands
                .allow
                .iter()
                .map(|words| format!("{words:?}")),
        );
    }
    if !access.tools.include.is_empty() || access.profile == AccessProfile::Pinned {
        permit(rules, "access.tools.include", &access.tools.include);
    }
}

/// Adds the sandbox's limits, and all that it grants.
fn add_sandbox(rules: &mut Rules, sandbox: &Sandbox) {
    permit(rules, "sandbox.environment", &sandbox.environment);
    let limits = [
        ("sandbox.timeoutMs", sandbox.timeout_ms as f64),
        (
            "sandbox.backgroundTimeoutMs",
            sandbox.background_timeout_ms as f64,
        ),
        ("sandbox.maxProcesses", f64::from(sandbox.max_processes)),
        ("sandbox.maxMemoryBytes", sandbox.max_memory_bytes as f64),
    ];
    rules
        .limits
        .extend(limits.map(|(name, limit)| (name.into(), limit)));
    if sandbox.backend() == Backend::DangerFullAccess {
        return;
    }

    restrict(rules, "sandbox.backend", ["isolation"]);
    if sandbox.backend() != Backend::External {
        restrict(rules, "sandbox.backend", ["isolation of commands"]);
    }
    let is_writable = sandbox.profile == SandboxProfile::WorkspaceDevelopment;
    permit(
        rules,
        "sandbox.profile",
        is_writable.then_some("a writable workspace"),
    );
    permit(
        rules,
        "sandbox.gitWrite",
        sandbox.git_write.then_some("a writable .git"),
    );
    permit(
        rules,
        "sandbox.readRepository",
        sandbox
            .read_repository
            .then_some("the repository around the workspace"),
    );
    permit(
        rules,
        "sandbox.networkDestinations",
        &sandbox.network_destinations,
    );
    permit(
        rules,
        "sandbox.executables",
        sandbox.executables.iter().map(|path| path.display()),
    );

    let modes = [
        (Mode::Metadata, "list"),
        (Mode::Read, "read"),
        (Mode::Execute, "execute"),
        (Mode::Write, "write"),
    ];
    let grants = sandbox.filesystem.iter().flat_map(|grant| {
        let included = modes.iter().filter(|(mode, _)| *mode <= grant.mode);
        included.map(|(_, verb)| format!("the right to {verb} {}", grant.root.display()))
    });
    permit(rules, "sandbox.filesystem", grants);
}

/// Adds entries that a worker must enforce too.
fn restrict(rules: &mut Rules, name: &str, entries: impl IntoIterator<Item = impl ToString>) {
    let entries = texts(entries);
    if !entries.is_empty() {
        rules
            .restrictions
            .entry(name.into())
            .or_default()
            .extend(entries);
    }
}

/// Sets the entries that a worker may grant at most.
fn permit(rules: &mut Rules, name: &str, entries: impl IntoIterator<Item = impl ToString>) {
    rules.permissions.insert(name.into(), texts(entries));
}

fn texts(entries: impl IntoIterator<Item = impl ToString>) -> BTreeSet<String> {
    entries.into_iter().map(|entry| entry.to_string()).collect()
}
