//! From the global options to an open workspace.

use colossus_sdk::{Answer, Approval, ApprovalMode, Caller, Colossus, Open, RepositoryConfig, Result, Trust};

use crate::args::Global;
use crate::commands::approvals::describe;
use crate::terminal::{ask, ask_during_run, can_ask, note};

impl Global {
    pub fn builder(&self) -> Open {
        self.builder_in(ApprovalMode::Deny)
    }

    /// With `mode`, unless the user chose one.
    pub fn builder_in(&self, mode: ApprovalMode) -> Open {
        let open = match &self.app {
            // The user's documents say nothing about an app's state.
            Some(app) => Colossus::open_workspace(&self.workspace, Caller::app(app)),
            None => Colossus::open_workspace(&self.workspace, Caller::cli()).discover().on_repository_config(confirm),
        };
        let captures = std::env::var("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
            .is_ok_and(|value| value.eq_ignore_ascii_case("true"));
        let open = if captures { open.trace_content() } else { open };
        // Always offered, so that a run that was parked at a terminal can be resumed away from one.
        self.config
            .iter()
            .fold(open.on_question(answer), Open::config_file)
            .approval_mode(self.approval_mode.unwrap_or(mode))
    }

    pub async fn inspect(&self) -> Result<Colossus> {
        let colossus = self.builder().read_only().await?;
        colossus.damage().inspect(|damage| note(&format!("warning: {damage}")));
        Ok(colossus)
    }

    pub async fn open(&self, only_reads: bool) -> Result<Colossus> {
        if only_reads { self.inspect().await } else { self.builder().await }
    }

    /// For what the configuration alone can answer.
    pub async fn inspect_settings(&self) -> Result<Colossus> {
        self.builder().in_memory().read_only().await
    }

    /// Opens to run tools, with `mode` unless the user chose one.
    pub async fn act(&self, mode: ApprovalMode) -> Result<Colossus> {
        let colossus = self.attended(self.builder_in(mode)).await?;
        warn(&colossus.effective().warnings);
        Ok(colossus)
    }

    /// The same for a run, which the workspace's worker takes if it is up.
    pub async fn converse(&self, mode: ApprovalMode) -> Result<Colossus> {
        let colossus = self.attended(self.builder_in(mode).prefer_worker()).await?;
        if colossus.is_connected() && self.approval_mode.is_some() {
            note("note: the worker takes this run, under its own approval mode");
        }
        warn(&colossus.effective().warnings);
        Ok(colossus)
    }

    /// For a change that the user has typed out, which is their approval of it.
    pub async fn administer(&self) -> Result<Colossus> {
        self.attended(self.builder_in(ApprovalMode::FullAccess)).await
    }

    /// Opens with the person at the terminal, if there is one, as the approver.
    pub async fn attended(&self, open: Open) -> Result<Colossus> {
        if can_ask() { open.on_approval(approve) } else { open }.await
    }
}

pub fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| note(&format!("warning: {warning}")));
}

fn confirm(config: &RepositoryConfig) -> Trust {
    if can_ask() || !config.seen {
        let age = if config.changed { "changed" } else { "new" };
        note(&format!(
            "note: the repository's configuration {} is {age} (sha256 {}); it chooses endpoints, credentials and what tools may do",
            config.path.display(),
            config.sha256
        ));
    }
    match can_ask().then(|| ask("Use it? [y/N] ").to_lowercase()).as_deref() {
        None => Trust::Once,
        Some("y" | "yes") => Trust::Always,
        Some(_) => Trust::Refuse,
    }
}

async fn approve(approval: Approval) -> Answer {
    let question =
        format!("{}Allow it? [y] once, [s] this exact request for the session, [N] no: ", describe(&approval));
    match &*ask_during_run(question).await.to_lowercase() {
        "y" | "yes" => Answer::Approve,
        "s" => Answer::ApproveForSession,
        _ => Answer::Deny,
    }
}

async fn answer(question: String) -> Option<String> {
    can_ask().then_some(())?;
    let barred: String = question.lines().map(|line| format!("  | {line}\n")).collect();
    Some(ask_during_run(format!("The model asks:\n{barred}Your answer: ")).await).filter(|answer| !answer.is_empty())
}
