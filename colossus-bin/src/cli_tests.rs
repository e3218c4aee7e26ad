//! Tests of the command line's definition: its examples, its conflicts and `docs/reference.md`.

use clap::error::ErrorKind::{ArgumentConflict, MissingRequiredArgument};
use clap::{Arg, Command};

use crate::cli::definition;
use crate::help::{EXAMPLES, FIRST_STEPS};

#[test]
fn every_command_has_an_example_and_each_parses() {
    for example in EXAMPLES.iter().chain(FIRST_STEPS) {
        let line =
            format!("colossus {example}").replace("$ID", "018f0000-0000-7000-8000-000000000001");
        definition()
            .try_get_matches_from(shlex::split(&line).unwrap())
            .unwrap_or_else(|error| panic!("{line}: {error}"));
    }
    for inner in definition().get_subcommands() {
        assert!(inner.get_after_help().is_some(), "{}", inner.get_name());
    }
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
        let error = definition()
            .try_get_matches_from(["colossus"].into_iter().chain(line.split(' ')))
            .expect_err(line);

        assert!(
            matches!(error.kind(), ArgumentConflict | MissingRequiredArgument),
            "{line}: {error}"
        );
    }
}

#[test]
fn the_reference_is_current() {
    let mut command = definition();
    command.build();
    let mut page = "# Command reference\n\n`REGENERATE=1 cargo test -p colossus-bin` writes this \
                    page from the command's help.\n\n"
        .to_owned();
    describe_command(&command, "colossus", &mut page);

    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/reference.md");
    if std::env::var_os("REGENERATE").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == page,
        "run `REGENERATE=1 cargo test -p colossus-bin`"
    );
}

/// Adds a command, and those inside it, to the reference. `path` is like `colossus runs show`.
fn describe_command(command: &Command, path: &str, page: &mut String) {
    let depth = path.matches(' ').count();
    if depth == 1 {
        *page += &format!("\n## {}\n\n", command.get_name());
    }

    if depth == 0 || !command.has_subcommands() {
        let mut arguments: Vec<_> = command.get_arguments().collect();
        arguments.retain(|argument| argument.get_id() != "help");
        arguments.retain(|argument| depth == 0 || !argument.is_global_set());
        let usage: String = arguments
            .iter()
            .filter(|argument| argument.is_positional() || argument.is_required_set())
            .map(|argument| format!(" {argument}"))
            .collect();
        *page += &format!("- `{path}{usage}`: {}\n", command.get_about().unwrap());
        for argument in arguments {
            let description = describe_argument(argument);
            if !description.is_empty() {
                *page += &format!("  - `{argument}`: {description}\n");
            }
        }
    }

    for inner in command.get_subcommands() {
        if inner.get_name() != "help" {
            describe_command(inner, &format!("{path} {}", inner.get_name()), page);
        }
    }
}

/// Returns an argument's help, its possible values and its default.
fn describe_argument(argument: &Arg) -> String {
    let mut parts = Vec::new();
    if let Some(help) = argument.get_help() {
        parts.push(help.to_string());
    }
    if argument.get_action().takes_values() {
        let values = argument.get_possible_values();
        let names: Vec<_> = values.iter().map(|value| value.get_name()).collect();
        if !names.is_empty() {
            parts.push(format!("[{}]", names.join(", ")));
        }
        if let Some(default) = argument.get_default_values().first() {
            parts.push(format!("[default: {}]", default.display()));
        }
    }
    parts.join(" ")
}
