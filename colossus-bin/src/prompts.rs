//! The questions that a command puts to the person at the terminal.

use colossus_sdk::{Answer, Approval, RepositoryConfig, Trust};

use crate::terminal::{ask, ask_during_run, can_ask, escape_invisible, note};

/// Asks whether to trust a repository's configuration. Without a terminal, it is refused.
pub fn ask_trust(config: &RepositoryConfig) -> Trust {
    if !can_ask() {
        return Trust::Refuse;
    }
    let state = if config.changed {
        "has changed"
    } else {
        "is new"
    };
    note(&format!(
        "The repository's configuration {} {state} (sha256 {}). It chooses endpoints, credentials \
         and what tools may do.",
        config.path.display(),
        config.sha256
    ));
    match &*ask("Trust it? [y/N] ").to_lowercase() {
        "y" | "yes" => Trust::Always,
        _ => Trust::Refuse,
    }
}

/// Shows a request, and asks whether to allow it.
pub async fn ask_approval(approval: Approval) -> Answer {
    let always = proposed_rules(&approval)
        .map(|rules| format!("[a] always {rules}, "))
        .unwrap_or_default();
    let question = format!(
        "{}Allow it? [y] once, [s] this exact request for the session, {always}[N] no: ",
        describe_approval(&approval)
    );
    match &*ask_during_run(question).await.to_lowercase() {
        "y" | "yes" => Answer::Approve,
        "s" => Answer::ApproveForSession,
        "a" if !always.is_empty() => Answer::ApproveAlways,
        _ => Answer::Deny,
    }
}

/// Puts the model's question to the person. An empty line, or no terminal, is no answer.
pub async fn ask_for_model(question: String) -> Option<String> {
    if !can_ask() {
        return None;
    }
    let prompt = format!("The model asks:\n{}Your answer: ", quote(&question));
    let answer = ask_during_run(prompt).await;
    if answer.is_empty() {
        None
    } else {
        Some(answer)
    }
}

/// Describes why a request needs approval, and all that it would do.
pub fn describe_approval(approval: &Approval) -> String {
    let request = &approval.request;
    let name = request.tool.as_ref().unwrap_or(&request.action);
    let details = quote(&exact_request(approval));
    format!("{name} needs approval: {}\n{details}", approval.reason)
}

/// Returns a request's exact command, diff or arguments, with every invisible character shown.
pub fn exact_request(approval: &Approval) -> String {
    match &approval.preview {
        Some(preview) => escape_invisible(preview),
        None => escape_invisible(&format!("{:#}", approval.request.arguments)),
    }
}

/// Names the standing rules that a request proposes, if it does.
pub fn proposed_rules(approval: &Approval) -> Option<String> {
    Some(escape_invisible(&approval.describe_rules()?))
}

/// Writes a standing rule as the start of a command line.
pub fn describe_rule(words: &[String]) -> String {
    let line = shlex::try_join(words.iter().map(String::as_str));
    escape_invisible(&line.unwrap_or_else(|_| words.join(" ")))
}

/// Puts a bar before each line, so that none can pass for the command's own words.
fn quote(text: &str) -> String {
    text.lines().map(|line| format!("  | {line}\n")).collect()
}
