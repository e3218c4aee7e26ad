//! The turns that ask no model: `!COMMAND`, `/diff`, `/status`, `/rules` and `/stop`.

use colossus_sdk::{Result, RunId};
use ratatui::style::Stylize;
use serde_json::json;

use super::conversation::{Conversation, cancelled, wait_for_cancel};
use super::messages::Update;
use super::render::cards::describe_ending;
use super::render::highlight::diff_line;
use super::render::menu::{Choice, Menu};
use super::render::text::Paragraph;
use crate::output::shorten;
use crate::prompts::describe_rule;

/// The most lines of a diff or of a command's output that are shown.
const MAX_LINES: usize = 5000;

impl Conversation<'_> {
    /// Runs a line that the person has typed, and shows all of its output.
    pub(super) async fn run_line(&mut self, line: &str) -> Result<()> {
        let session = match self.session {
            Some(session) => session,
            None => {
                self.runner
                    .sessions()
                    .create()
                    .title(shorten(&format!("!{line}"), 60))
                    .await?
                    .id
            }
        };
        self.session = Some(session);
        let processes = self.runner.processes();
        self.view.typed_line.send_replace(Some(line.trim().into()));
        let output = tokio::select! {
            output = processes.run_in(session, line.trim()) => output,
            () = wait_for_cancel(&mut self.requests) => Err(cancelled()),
        };
        self.view.typed_line.send_replace(None);
        let output = output?;
        let printed = output.stdout.lines().chain(output.stderr.lines());
        self.show_quoted(
            printed
                .map(|line| Paragraph::quoted(line.to_owned().into()))
                .collect(),
        );
        let ending = describe_ending(&output);
        if !ending.is_empty() {
            self.view
                .send(Update::Lines(vec![Paragraph::outcome(ending.red())]));
        }
        Ok(())
    }

    pub(super) async fn show_diff(&self) -> Result<()> {
        let status = self.local.call_tool("git.status", json!({})).await?;
        let diff = self
            .local
            .call_tool("git.diff", json!({"revision": "HEAD"}))
            .await?;
        self.show_quoted(
            diff.lines()
                .map(|line| Paragraph::quoted(diff_line(line)))
                .collect(),
        );
        let untracked: Vec<_> = status
            .lines()
            .filter_map(|line| line.strip_prefix("?? "))
            .collect();
        if !untracked.is_empty() {
            self.inform(&format!(
                "Not in Git yet: {}",
                shorten(&untracked.join(", "), 2000)
            ));
        }
        Ok(())
    }

    pub(super) async fn show_status(&self) -> Result<()> {
        let effective = self.local.effective();
        let status = &self.status;
        let folder = self.local.folder().await?;
        let budget = status.budget_tokens.map(|tokens| format!(" of {tokens}"));
        let mut fields = vec![
            (
                "session",
                self.session.map_or("none yet".into(), |id| id.to_string()),
            ),
            ("folder", folder.display().to_string()),
            ("model", format!("{} ({})", status.model, self.role)),
            (
                "context",
                format!(
                    "{}{} tokens",
                    status.context_tokens,
                    budget.unwrap_or_default()
                ),
            ),
            ("sandbox", status.sandbox.clone()),
            ("access", effective.access_profile.to_string()),
        ];
        fields.extend(
            status
                .cost_usd
                .map(|dollars| ("cost", format!("${dollars:.4}"))),
        );
        fields.extend(
            status
                .approval_mode
                .map(|mode| ("approvals", mode.to_string())),
        );
        fields.extend(
            effective
                .resolution
                .config_path
                .map(|path| ("config", path.display().to_string())),
        );
        for rule in self.runner.approvals().rules().await? {
            fields.push(("rule", describe_rule(&rule)));
        }
        for running in self.runner.processes().list().await? {
            fields.push(("running", shorten(&running.command, 200)));
        }
        let lines = fields
            .into_iter()
            .map(|(name, value)| Paragraph::new(format!("  {name:11}").cyan(), [value.into()]));
        self.view.send(Update::Lines(lines.collect()));
        Ok(())
    }

    pub(super) async fn review_rules(&self) -> Result<()> {
        let mut rules = self.runner.approvals().rules().await?;
        if rules.is_empty() {
            self.inform("There is no standing rule. An approval of a command offers one.");
            return Ok(());
        }
        let removals = rules
            .iter()
            .map(|rule| Choice::new(format!("Remove {}", describe_rule(rule)), ""));
        let menu = Menu::new(
            [Choice::new("Keep them all", "")]
                .into_iter()
                .chain(removals),
        );
        if let Some(index) = self
            .choose("These commands need no approval.", menu)
            .await?
            .checked_sub(1)
        {
            self.runner
                .approvals()
                .remove_rule(rules.remove(index))
                .await?;
        }
        Ok(())
    }

    pub(super) async fn stop_command(&self) -> Result<()> {
        let running = self.runner.processes().list().await?;
        if running.is_empty() {
            self.inform("No command runs in the background.");
            return Ok(());
        }
        let menu = Menu::new(
            running
                .iter()
                .map(|running| Choice::new(shorten(&running.command, 80), "")),
        );
        let chosen = &running[self.choose("Stop which command?", menu).await?];
        self.runner.processes().stop(chosen.id).await.map(drop)
    }

    pub(super) async fn stop_commands_of(&self, run: RunId) -> Result<()> {
        for running in self.runner.processes().list().await? {
            if running.run_id == Some(run) {
                self.runner.processes().stop(running.id).await?;
                self.inform(&format!("stopped {}", shorten(&running.command, 200)));
            }
        }
        Ok(())
    }

    fn show_quoted(&self, mut lines: Vec<Paragraph>) {
        let hidden = lines.len().saturating_sub(MAX_LINES);
        lines.truncate(MAX_LINES);
        if hidden > 0 {
            lines.push(Paragraph::outcome(format!("{hidden} more lines").dim()));
        }
        self.view.send(Update::Lines(lines));
    }
}
