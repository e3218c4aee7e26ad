//! Opens the workspace that the global options name, in the way that each kind of command needs.

use colossus_sdk::{ApprovalMode, Caller, Colossus, Open, Result};

use crate::args::Global;
use crate::prompts::{ask_approval, ask_for_model, ask_trust};
use crate::terminal::{can_ask, note};

/// The standard variable that puts prompts and replies into spans.
const CAPTURE_VARIABLE: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";

impl Global {
    /// Prepares to open the workspace. Approvals are denied, unless the user chose another mode.
    pub fn builder(&self) -> Open {
        self.builder_with_mode(ApprovalMode::Deny)
    }

    /// Prepares to open the workspace with this approval mode, unless the user chose another.
    pub fn builder_with_mode(&self, default_mode: ApprovalMode) -> Open {
        let mut open = match &self.app {
            // The user's documents say nothing about an app's state.
            Some(app) => Colossus::open_workspace(&self.workspace, Caller::app(app)),
            None => Colossus::open_workspace(&self.workspace, Caller::cli())
                .discover()
                .on_repository_config(ask_trust),
        };
        // Always offered, so that a run that was parked at a terminal can be resumed away from one.
        open = open.on_question(ask_for_model);
        open = open.default_approval_mode(default_mode);

        if std::env::var(CAPTURE_VARIABLE).is_ok_and(|value| value.eq_ignore_ascii_case("true")) {
            open = open.trace_content();
        }
        if let Some(path) = &self.config {
            open = open.config_file(path);
        }
        if let Some(mode) = self.approval_mode {
            open = open.approval_mode(mode);
        }
        open
    }

    /// Opens only to read, and warns if the state is damaged.
    pub async fn open_read_only(&self) -> Result<Colossus> {
        let colossus = self.builder().read_only().await?;
        let effective = colossus.effective();
        if effective.resolution.renamed_from.is_some() {
            warn(&effective.warnings);
        }
        if let Some(damage) = colossus.damage() {
            note(&format!("warning: {damage}"));
        }
        Ok(colossus)
    }

    /// Opens to read records or to change them.
    pub async fn open(&self, is_read_only: bool) -> Result<Colossus> {
        if is_read_only {
            self.open_read_only().await
        } else {
            self.builder().await
        }
    }

    /// Opens without the stored state, for what the configuration alone can answer.
    pub async fn open_settings(&self) -> Result<Colossus> {
        self.builder().in_memory().read_only().await
    }

    /// Opens to run tools in this process, and shows the configuration's warnings.
    pub async fn open_for_tools(&self, default_mode: ApprovalMode) -> Result<Colossus> {
        let colossus = self
            .open_with_approver(self.builder_with_mode(default_mode))
            .await?;
        warn(&colossus.effective().warnings);
        Ok(colossus)
    }

    /// Opens for a run, which the workspace's worker takes if it is up, and shows the warnings.
    pub async fn open_for_run(&self, default_mode: ApprovalMode) -> Result<Colossus> {
        let open = self.builder_with_mode(default_mode).prefer_worker();
        let colossus = self.open_with_approver(open).await?;
        let is_mode_lenient = matches!(
            self.approval_mode,
            Some(ApprovalMode::RiskAuto | ApprovalMode::FullAccess)
        );
        if colossus.is_connected() && is_mode_lenient {
            note(
                "note: the worker takes this run, under its own approval mode if that is stricter",
            );
        }
        warn(&colossus.effective().warnings);
        Ok(colossus)
    }

    /// Opens for a change that the user has typed out, which is their approval of it.
    pub async fn open_for_admin(&self) -> Result<Colossus> {
        self.open_with_approver(self.builder_with_mode(ApprovalMode::FullAccess))
            .await
    }

    /// Opens with the person at the terminal, if there is one, as the approver.
    pub async fn open_with_approver(&self, mut open: Open) -> Result<Colossus> {
        if can_ask() {
            open = open.on_approval(ask_approval);
        }
        open.await
    }
}

/// Writes each warning to stderr.
pub fn warn(warnings: &[String]) {
    for warning in warnings {
        note(&format!("warning: {warning}"));
    }
}
