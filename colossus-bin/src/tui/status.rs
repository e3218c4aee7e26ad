//! The line at the foot of the screen.

use colossus_sdk::ApprovalMode;
use ratatui::style::Stylize;
use unicode_width::UnicodeWidthStr;

use super::text::{Para, Row};
use crate::output::brief;

const UNCONFINED: &str = "danger_full_access";

#[derive(Clone, Default)]
pub struct Standing {
    pub model: String,
    pub context_tokens: u64,
    pub budget_tokens: Option<u64>,
    /// Of the session's runs.
    pub cost_usd: Option<f64>,
    pub sandbox: String,
    /// Unless nothing needs an approval.
    pub approval_mode: Option<ApprovalMode>,
    pub is_connected: bool,
}

impl Standing {
    pub fn row(&self, width: usize) -> Row {
        let context = match self.budget_tokens {
            Some(budget) => format!("context {}%", (self.context_tokens.saturating_mul(100) / budget.max(1)).min(100)),
            None => format!("{} tokens", self.context_tokens),
        };
        let sandbox = if self.sandbox == UNCONFINED {
            "no sandbox".red().bold()
        } else {
            format!("{} sandbox", self.sandbox).dim()
        };
        let rest = [
            Some(context.dim()),
            self.cost_usd.map(|dollars| format!("${dollars:.*}", if dollars < 1.0 { 4 } else { 2 }).dim()),
            Some(sandbox),
            self.approval_mode.map(|mode| mode.to_string().dim()),
            self.is_connected.then(|| "worker".dim()),
        ];
        let rest: Vec<_> = rest.into_iter().flatten().flat_map(|part| [" · ".dim(), part]).collect();
        // A long name must not push the sandbox off the line.
        let room = width.saturating_sub(4 + rest.iter().map(|part| part.content.width()).sum::<usize>()).max(8);
        Para::new("  ".into(), [brief(&self.model, room).dim()].into_iter().chain(rest)).clipped(width)
    }
}
