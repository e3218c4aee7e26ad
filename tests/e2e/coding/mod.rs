//! A day's coding with the command line: what the model is told, and what it can do.

mod background;
mod editors;
mod grants;
mod instructions;
mod program_hooks;
mod repositories;
mod rules;
mod scripts;
mod slips;
mod terminal;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Done, Server, Turn, World, merged};

fn shell(line: &str) -> Turn {
    Turn::call("shell_run", json!({"command": line}))
}

fn read(path: &str) -> Turn {
    Turn::call("filesystem_read", json!({"path": path}))
}

fn write(path: &str, content: &str) -> Turn {
    Turn::call(
        "filesystem_write",
        json!({"path": path, "content": content}),
    )
}

fn asking() -> Value {
    json!({"access": {"profile": "development"}})
}

/// Configures a model that makes these calls and then ends its run.
fn script(world: &World, more: Value, calls: impl IntoIterator<Item = Turn>) -> Server {
    let server = Server::new(calls.into_iter().chain([Turn::say("Done.")]));
    world.configure(
        &server,
        merged(json!({"instructions": {"builtIn": true}}), more),
    );
    server
}

/// Runs a prompt whose model makes these calls, and returns what it was told of each.
fn play<const N: usize>(world: &World, more: Value, calls: [Turn; N]) -> [String; N] {
    let server = script(world, more, calls);
    world.cli(&["run", "go"]).json(0);
    results(&server).try_into().unwrap()
}

/// Does what [`play`] does, with a command that `change` has set up.
fn play_with<const N: usize>(
    world: &World,
    more: Value,
    calls: [Turn; N],
    change: impl FnOnce(&mut Command) -> &mut Command,
) -> [String; N] {
    let server = script(world, more, calls);
    Done::of(change(&mut world.command(&["run", "go"])).spawn().unwrap()).json(0);
    results(&server).try_into().unwrap()
}

/// The tool results in the model's latest request.
fn results(server: &Server) -> Vec<String> {
    let messages = server
        .messages()
        .into_iter()
        .filter(|message| message["role"] == "tool");
    messages
        .map(|message| message["content"].as_str().unwrap().into())
        .collect()
}

/// All of the model's latest request.
fn sent(server: &Server) -> String {
    json!(server.messages()).to_string()
}
