//! The command's one definition, with examples. Help, completions and `docs/reference.md` all come from it.

use clap::{Command, CommandFactory};

use crate::args::Cli;

/// Each goes into the help of every command that it names.
const EXAMPLES: &[&str] = &[
    "tui",
    "tui --resume",
    "--approval-mode risk-auto tui \"Fix the failing test\"",
    "run \"Summarise this repository\"",
    "run --resume \"Now in one sentence\"",
    "run --attach screenshot.png --output json \"What is wrong here?\"",
    "run --plan \"Add a --verbose flag\"",
    "echo hello",
    "config init --access-profile development --sandbox-profile workspace-development",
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
    "agents queue \"List the unused dependencies\"",
    "agents drain",
    "plans approve $ID --revision 1",
    "goals run \"Make the tests pass\" --check \"cargo test\"",
    "tasks create \"Update the changelog\"",
    "decisions create \"We support only PostgreSQL\"",
    "memories create \"Releases are cut on Tuesdays\"",
    "memories search release",
    "research run \"How are errors reported?\" --depth quick --source repo",
    "workflow register release-notes.yaml",
    "workflow run release-notes 1.0.0 --inputs '{\"tag\": \"v1\"}'",
    "workflow input $ID true",
    "worker",
    "worker --status",
    "tools list",
    "process run cargo -- test",
    "network get https://example.com",
    "search query \"redb durability\" --limit 3",
    "mcp tools github",
    "mcp call files read_file '{\"path\": \"README.md\"}'",
    "plugins install ./my-plugin",
    "integrations import-openapi pets petstore.yaml",
    "sandbox doctor",
    "audit verify",
    "audit export --from 1 --limit 500",
    "state backup backup.redb",
    "effects list",
    "policy simulate --against stricter.yaml",
    "credentials set openai",
    "completions bash",
];

const FIRST_STEPS: &[&str] = &["tui", "provider setup", "run \"Summarise this repository\"", "audit verify"];

pub fn command() -> Command {
    with_examples(Cli::command(), &[]).after_help(listed(FIRST_STEPS.iter()))
}

fn with_examples(command: Command, path: &[&str]) -> Command {
    let names_it = |example: &&&str| {
        let words: Vec<_> = example.split(' ').collect();
        words[if words[0].starts_with("--") { 2 } else { 0 }..].starts_with(path)
    };
    if !EXAMPLES.iter().any(|example| names_it(&example)) {
        return command;
    }
    command.after_help(listed(EXAMPLES.iter().filter(names_it))).mut_subcommands(|inner| {
        let name = inner.get_name().to_owned();
        with_examples(inner, &[path, &[&name]].concat())
    })
}

fn listed<'a>(examples: impl Iterator<Item = &'a &'a str>) -> String {
    examples.fold("Examples:".into(), |all, example| format!("{all}\n  colossus {example}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example_and_each_parses() {
        for example in EXAMPLES.iter().chain(FIRST_STEPS) {
            let line = format!("colossus {example}").replace("$ID", "018f0000-0000-7000-8000-000000000001");
            command()
                .try_get_matches_from(shlex::split(&line).unwrap())
                .unwrap_or_else(|fault| panic!("{line}: {fault}"));
        }
        command().get_subcommands().for_each(|inner| assert!(inner.get_after_help().is_some(), "{}", inner.get_name()));
    }

    #[test]
    fn a_flag_that_would_do_nothing_is_refused() {
        for line in [
            "run --goal text",
            "run --goal --plan",
            "run --idempotency-key k --stream text",
            "worker --scope runs:read",
            "worker --once --tool echo",
            "worker --public-api-dir /api --revoke-credential id --replace-credential",
        ] {
            let fault =
                command().try_get_matches_from(["colossus"].into_iter().chain(line.split(' '))).expect_err(line);
            use clap::error::ErrorKind::{ArgumentConflict, MissingRequiredArgument};
            assert!(matches!(fault.kind(), ArgumentConflict | MissingRequiredArgument), "{line}: {fault}");
        }
    }

    fn describe(command: &Command, path: &str, page: &mut String) {
        let is_top = !path.contains(' ');
        let arguments: Vec<_> = command
            .get_arguments()
            .filter(|each| each.get_id() != "help" && (is_top || !each.is_global_set()))
            .collect();
        if path.matches(' ').count() == 1 {
            *page += &format!("\n## {}\n\n", command.get_name());
        }
        if is_top || !command.has_subcommands() {
            let needed = arguments.iter().filter(|each| each.is_positional() || each.is_required_set());
            let usage: String = needed.map(|each| format!(" {each}")).collect();
            *page += &format!("- `{path}{usage}`: {}\n", command.get_about().unwrap());
            for argument in arguments {
                let values: Vec<_> =
                    argument.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
                let (default, has_value) =
                    (argument.get_default_values().first(), argument.get_action().takes_values());
                let notes = [
                    argument.get_help().map(ToString::to_string),
                    (has_value && !values.is_empty()).then(|| format!("[{}]", values.join(", "))),
                    default.filter(|_| has_value).map(|value| format!("[default: {}]", value.display())),
                ];
                let notes = notes.into_iter().flatten().collect::<Vec<_>>().join(" ");
                page.extend((!notes.is_empty()).then(|| format!("  - `{argument}`: {notes}\n")));
            }
        }
        for inner in command.get_subcommands().filter(|inner| inner.get_name() != "help") {
            describe(inner, &format!("{path} {}", inner.get_name()), page);
        }
    }

    #[test]
    fn the_reference_is_current() {
        let (mut command, path) = (command(), concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/reference.md"));
        command.build();
        let mut page =
            "# Command reference\n\n`REGENERATE=1 cargo test -p colossus-bin` writes this page from the command's help.\n\n".to_owned();
        describe(&command, "colossus", &mut page);
        if std::env::var_os("REGENERATE").is_some() {
            std::fs::write(path, &page).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == page, "run `REGENERATE=1 cargo test -p colossus-bin`");
    }
}
