//! Shows the report of a `doctor` command.

use colossus_sdk::{Report, Result};

use crate::output::{Exit, Output, json, table};

/// Prints a report. One that says "not ready" is still a report, so the command exits with 0.
pub fn show_report(report: &Report, output: Output) -> Result<Exit> {
    output.show(report, describe_report)
}

fn describe_report(report: &Report) -> String {
    let rows = report.checks.iter().map(|check| {
        let state = if check.ok { "ok" } else { "failed" };
        let detail = match &check.remedy {
            Some(remedy) => format!("{}; {remedy}", check.detail),
            None => check.detail.clone(),
        };
        [check.name.clone(), state.into(), detail]
    });
    let mut text = table(["check", "state", "detail"], rows);
    for check in &report.checks {
        if let Some(exchange) = &check.provider_response {
            text += &json(serde_json::to_string_pretty(exchange));
            text.push('\n');
        }
    }
    text + if report.ready { "ready" } else { "not ready" }
}
