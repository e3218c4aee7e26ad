//! What a workspace's configuration comes to, and whether its parts work.

use std::collections::BTreeMap;
use std::path::PathBuf;

use colossus_core::contracts::InstructionSource;
use colossus_core::gateway::{Gateway, MODEL_ACTION};
use colossus_core::journal::FORMAT;
use serde::Serialize;

use crate::compose::Setup;
use crate::config::nearest;
use crate::{AccessProfile, ActionClass, ApprovalMode, Caller, Colossus, Config, Result, ToolSpec, Verdict};

/// The authority in force for one caller. It holds no credential.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Effective {
    /// Which files were chosen.
    pub resolution: Resolution,
    /// The document with every default filled in.
    #[serde(skip)]
    pub config: Config,
    /// The default verdict for each class of action.
    pub access_profile: AccessProfile,
    /// How approvals are obtained.
    pub approval_mode: ApprovalMode,
    /// What confines tools, such as `native`.
    pub sandbox_backend: &'static str,
    /// The verdict for each action, before any policy.
    pub actions: BTreeMap<String, Verdict>,
    /// Every tool, hidden ones too.
    pub tools: Vec<ToolAccess>,
    /// What a person should know before running this, such as that the sandbox is off.
    pub warnings: Vec<String>,
}

/// Where the configuration and the state are.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Resolution {
    /// `explicit`, `workspace` or `global`; `none` without a document.
    pub config_source: &'static str,
    /// Whom the document applies to: one `invocation`, the `workspace` or the `user`.
    pub config_scope: &'static str,
    /// The document's file.
    pub config_path: Option<PathBuf>,
    /// The home, where one is used.
    pub colossus_home: Option<PathBuf>,
    /// The workspace's folder name in the home.
    pub workspace_partition_id: Option<String>,
    /// The state file, where there is one.
    pub state_path: Option<PathBuf>,
}

/// Whether a model sees a tool, and whether it may use it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ToolAccess {
    /// The tool's name.
    pub id: String,
    /// The tool.
    #[serde(flatten)]
    pub spec: ToolSpec,
    /// Whether models are offered it.
    pub visible: bool,
    /// What the access rules say of its action.
    pub decision: Verdict,
    /// Why it is hidden, denied or in need of approval.
    pub reason: Option<String>,
}

impl Effective {
    pub(crate) fn new(setup: &Setup, gateway: &Gateway, caller: &Caller) -> Self {
        let access = &gateway.access;
        let describe = |(spec, hidden): (&ToolSpec, Option<&str>)| {
            let decision = access.decide(&spec.action, spec.class);
            let reason = hidden.map(str::to_owned).or((!decision.reason.is_empty()).then_some(decision.reason));
            ToolAccess {
                id: spec.name.clone(),
                spec: spec.clone(),
                visible: hidden.is_none(),
                decision: decision.verdict,
                reason,
            }
        };
        let tools: Vec<_> = gateway.catalog.survey(access, caller).into_iter().map(describe).collect();
        let model = (MODEL_ACTION.to_owned(), access.decide(MODEL_ACTION, ActionClass::Provider).verdict);
        Self {
            resolution: setup.resolution.clone(),
            config: setup.config.clone(),
            access_profile: access.profile,
            approval_mode: gateway.approval_mode,
            sandbox_backend: setup.config.0.sandbox.backend().name(),
            actions: tools.iter().map(|tool| (tool.spec.action.clone(), tool.decision)).chain([model]).collect(),
            tools,
            warnings: setup.warnings.clone(),
        }
    }
}

/// A misspelt name in a deny list protects nothing. It is no error, because programs that share a document differ in
/// their tools.
pub(crate) fn unmatched_names(gateway: &Gateway, caller: &Caller) -> Vec<String> {
    let (access, specs) = (&gateway.access, gateway.catalog.survey(&gateway.access, caller));
    let tools: Vec<&str> = specs.iter().map(|(spec, _)| &*spec.name).collect();
    let actions: Vec<&str> = specs
        .iter()
        .map(|(spec, _)| &*spec.action)
        .chain([MODEL_ACTION, crate::providers::DISCOVERY_ACTION])
        .chain(crate::extend::ACTIONS)
        .collect();
    let lists = [
        ("tools.include", &access.tools.include, &tools),
        ("tools.exclude", &access.tools.exclude, &tools),
        ("actions.allow", &access.actions.allow, &actions),
        ("actions.requireApproval", &access.actions.require_approval, &actions),
        ("actions.deny", &access.actions.deny, &actions),
    ];
    let mut warnings = Vec::new();
    for (list, names, known) in lists {
        for name in names.iter().filter(|name| !known.contains(&name.as_str())) {
            let hint = match specs.iter().find(|(spec, _)| spec.name == *name) {
                Some((spec, _)) => format!("that tool's action is {}", spec.action),
                None => format!("the nearest name is {}", nearest(name, known).unwrap_or_default()),
            };
            warnings.push(format!("access.{list} lists {name}, which matches nothing here; {hint}"));
        }
    }
    warnings
}

/// The findings of a doctor.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Every check passed.
    pub ready: bool,
    /// What was tried.
    pub checks: Vec<Check>,
    #[serde(skip_serializing_if = "Option::is_none")]
    instruction_sources: Option<InstructionSources>,
}

/// One thing that a doctor tried.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// What it is.
    pub name: String,
    /// Whether it works.
    pub ok: bool,
    /// What was found.
    pub detail: String,
    /// What would make it work.
    pub remedy: Option<String>,
    /// The kind of error that it met.
    pub error_kind: Option<crate::ErrorKind>,
    /// The exchange that failed, where that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_response: Option<crate::ProviderResponse>,
}

#[derive(Clone, Debug, Serialize)]
struct InstructionSources {
    load_order: [&'static str; 3],
    snapshot_refresh: &'static str,
    sources: Vec<InstructionSource>,
}

impl Check {
    pub(crate) fn new(name: impl Into<String>, found: Result<String>) -> Self {
        let error = found.as_ref().err();
        Self {
            name: name.into(),
            ok: error.is_none(),
            remedy: error.and_then(|error| error.remedy()).map(Into::into),
            error_kind: error.map(crate::Error::kind),
            provider_response: error.and_then(|error| serde_json::from_str(error.exchange()?).ok()),
            detail: found.unwrap_or_else(|error| error.message().into()),
        }
    }
}

impl Report {
    pub(crate) fn new(checks: Vec<Check>) -> Self {
        Self { ready: checks.iter().all(|check| check.ok), checks, instruction_sources: None }
    }

    pub(crate) async fn of_policy(colossus: &Colossus) -> Self {
        let (effective, invalid) = (colossus.effective(), crate::config::invalid);
        let count = |verdict| effective.actions.values().filter(|found| **found == verdict).count();
        let (allowed, asked, denied) = (count(Verdict::Allow), count(Verdict::RequireApproval), count(Verdict::Deny));
        let actions = match effective.actions.get(MODEL_ACTION) {
            Some(Verdict::Deny) => Err(invalid(format!("{MODEL_ACTION} is denied, so no run can start"))
                .with_remedy("add it to access.actions.allow")),
            _ => Ok(format!("{allowed} allowed, {asked} need approval, {denied} denied")),
        };
        let unmatched = unmatched_names(&colossus.agent.runtime.gateway, colossus.caller());
        let names = if unmatched.is_empty() {
            Ok("each names a tool or an action".into())
        } else {
            Err(invalid(unmatched.join(". ")))
        };
        let decided = colossus.agent.runtime.gateway.try_policy(colossus.caller()).await;
        let policy = decided.map(|decided| {
            Check::new("policy", decided.map(|decision| format!("its decision on an echo is {}", decision.verdict)))
        });
        Self::new(
            [Check::new("actions", actions), Check::new("access lists", names)].into_iter().chain(policy).collect(),
        )
    }

    pub(crate) async fn of_state(colossus: &Colossus) -> Result<Self> {
        let runs = colossus.agent.open_runs().await;
        let chain = colossus.audit().verify().await.and_then(crate::Verification::into_result);
        let chain =
            chain.map(|found| format!("format {FORMAT}, {} records, all matching their hashes", found.event_count));
        let unknown = colossus.effects().list().await.map(|found| format!("{} with an unknown outcome", found.len()));
        // The report may be passed on, so it names no file.
        let instructions = crate::instructions::snapshot(&colossus.setup, None).await.map_err(|cause| {
            crate::Error::new(cause.kind(), "an AGENTS.md was rejected")
                .with_remedy("make it a regular UTF-8 file of at most 64 KiB; a run says which one it is")
        });
        let sources = instructions.as_ref().map(|found| found.sources.clone()).unwrap_or_default();
        let checks = vec![
            Check::new("journal", chain),
            Check::new(
                "runs",
                runs.map(|(live, abandoned)| {
                    format!("{live} active; {abandoned} abandoned, which the next run will close")
                }),
            ),
            Check::new("effects", unknown),
            Check::new(
                "instructions",
                instructions.map(|found| format!("{} sources, {} bytes", sources.len(), found.text.len())),
            ),
        ];
        let sources = InstructionSources {
            load_order: ["home", "workspace", "invocation"],
            snapshot_refresh: "top_level_run",
            sources,
        };
        Ok(Self { instruction_sources: Some(sources), ..Self::new(checks) })
    }
}
