//! The examples in the command's help.

use clap::Command;

/// Command lines, each of which is shown in the help of every command that it names.
pub const EXAMPLES: &[&str] = &[
    "tui",
    "tui --resume",
    "--approval-mode risk-auto tui \"Fix the failing test\"",
    "run \"Summarise this repository\"",
    "run --resume \"Now in one sentence\"",
    "run --attach screenshot.png --output json \"What is wrong here?\"",
    "run --events --max-turns 20 \"Fix the failing test\"",
    "run --plan \"Add a --verbose flag\"",
    "echo hello",
    "config init --access-profile development --sandbox-profile workspace-development",
    "config trust",
    "config effective",
    "provider setup",
    "provider setup --preset llamacpp --base-url http://127.0.0.1:8080/v1",
    "provider doctor --include-provider-response",
    "models routes",
    "codex login",
    "context status",
    "context compact",
    "sessions list --limit 10",
    "sessions fork $ID --visible-only",
    "runs show $ID",
    "runs undo $ID",
    "approvals list",
    "approvals approve $ID",
    "approvals rules",
    "approvals remove-rule cargo test",
    "agents queue \"List the unused dependencies\"",
    "agents drain",
    "plans approve $ID --revision 1",
    "goals run \"Make the tests pass\" --check \"cargo test\"",
    "tasks create \"Update the changelog\"",
    "decisions create \"We support only PostgreSQL\"",
    "memories create \"Releases are cut on Tuesdays\"",
    "memories search release",
    "knowledge add handbook.md refunds.md",
    "knowledge search \"refund window\"",
    "research run \"How are errors reported?\" --depth quick --source repo",
    "workflow register release-notes.yaml",
    "workflow run release-notes 1.0.0 --inputs '{\"tag\": \"v1\"}'",
    "workflow input $ID true",
    "worker",
    "worker --status",
    "worker --stdio",
    "cloud connect",
    "cloud connect --scope runs:execute --tool filesystem.read",
    "cloud status",
    "cloud disconnect --revoke",
    "acp",
    "api schema",
    "api call sessions.list '{\"limit\": 5}'",
    "tools list",
    "process run cargo -- test",
    "network get https://example.com",
    "search query \"redb durability\" --limit 3",
    "mcp tools github",
    "mcp call files read_file '{\"path\": \"README.md\"}'",
    "plugins install ./my-plugin",
    "skills list",
    "integrations import-openapi pets petstore.yaml",
    "sandbox doctor",
    "audit verify",
    "audit export --from 1 --limit 500",
    "state backup backup.redb",
    "state adopt",
    "state prune --older-than 90 --dry-run",
    "state compact",
    "effects list",
    "policy simulate --against stricter.yaml",
    "credentials set openai",
    "update --check",
    "update --from ./release --public-key minisign.pub",
    "uninstall",
    "completions bash",
];

/// The examples in the help of `colossus` itself.
pub const FIRST_STEPS: &[&str] = &[
    "tui",
    "provider setup",
    "run \"Summarise this repository\"",
    "audit verify",
];

/// Adds examples to the help of the whole command, and of each command inside it.
pub fn add_examples(command: Command) -> Command {
    add_examples_at(command, &[]).after_help(format_examples(FIRST_STEPS))
}

/// Does that for the command at `path`, such as `["runs", "show"]`, and for those inside it.
fn add_examples_at(command: Command, path: &[&str]) -> Command {
    let mut examples = EXAMPLES.to_vec();
    examples.retain(|example| names_command(example, path));
    if examples.is_empty() {
        return command;
    }
    command
        .after_help(format_examples(&examples))
        .mut_subcommands(|inner| {
            let name = inner.get_name().to_owned();
            add_examples_at(inner, &[path, &[&name]].concat())
        })
}

fn names_command(example: &str, path: &[&str]) -> bool {
    let words: Vec<_> = example.split(' ').collect();
    // An example may start with one global option and its value.
    let option_words = if example.starts_with("--") { 2 } else { 0 };
    words[option_words..].starts_with(path)
}

fn format_examples(examples: &[&str]) -> String {
    let mut text = "Examples:".to_owned();
    for example in examples {
        text += &format!("\n  colossus {example}");
    }
    text
}
