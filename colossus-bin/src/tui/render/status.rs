//! The line at the foot of the screen.

use colossus_sdk::ApprovalMode;
use ratatui::style::Stylize;
use ratatui::text::Span;

use super::text::{Paragraph, Row, total_width};
use crate::output::shorten;

/// The name of the sandbox back end that confines nothing.
const NO_SANDBOX: &str = "danger_full_access";

/// What the status line says about the conversation.
#[derive(Clone, Default)]
pub struct Status {
    pub model: String,
    pub context_tokens: u64,
    pub budget_tokens: Option<u64>,
    /// What the session's runs have cost together.
    pub cost_usd: Option<f64>,
    pub sandbox: String,
    /// How approvals are obtained, or `None` if nothing needs one.
    pub approval_mode: Option<ApprovalMode>,
    /// True if a worker executes the runs.
    pub is_connected: bool,
}

impl Status {
    pub fn row(&self, width: usize) -> Row {
        let details = self.details().into_iter();
        let mut spans: Vec<_> = details.flat_map(|detail| [" · ".dim(), detail]).collect();
        // A long name must not push the sandbox off the line.
        let room = width.saturating_sub(4 + total_width(&spans)).max(8);
        spans.insert(0, shorten(&self.model, room).dim());
        Paragraph::new("  ".into(), spans).clipped(width)
    }

    /// Lists all that follows the model's name.
    fn details(&self) -> Vec<Span<'static>> {
        let context = match self.budget_tokens {
            Some(budget) => {
                let percent = self.context_tokens.saturating_mul(100) / budget.max(1);
                format!("context {}%", percent.min(100))
            }
            None => format!("{} tokens", self.context_tokens),
        };
        let mut details = vec![context.dim()];
        if let Some(dollars) = self.cost_usd {
            let decimals = if dollars < 1.0 { 4 } else { 2 };
            details.push(format!("${dollars:.decimals$}").dim());
        }
        details.push(if self.sandbox == NO_SANDBOX {
            "no sandbox".red().bold()
        } else {
            format!("{} sandbox", self.sandbox).dim()
        });
        if let Some(mode) = self.approval_mode {
            details.push(mode.to_string().dim());
        }
        if self.is_connected {
            details.push("worker".dim());
        }
        details
    }
}
