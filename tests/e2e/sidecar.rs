//! The sidecar, `colossus worker --stdio`: through `colossus-client`, and on its bare pipes.

mod bad_input;
mod client;
mod ending;
pub mod pipes;

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{BINARY, Done, Server, Turn, World, assert_has};

/// A workspace whose model takes these turns, and in which a change needs an approval.
pub fn world_with(turns: impl IntoIterator<Item = Turn>) -> (World, Server) {
    let world = World::new();
    let server = Server::new(turns);
    world.configure(&server, json!({"access": {"profile": "development"}}));
    (world, server)
}

/// The settings of a client that has one tool, `find`, which only reads.
pub fn with_read_tool() -> Value {
    let schema = json!({"type": "object"});
    json!({"tools": [{"name": "find", "description": "", "class": "read", "input_schema": schema}]})
}

/// The latest tool result that the model was sent.
fn last_result(server: &Server) -> Value {
    let mut messages = server.messages().into_iter();
    messages.rfind(|message| message["role"] == "tool").unwrap()["content"].take()
}

#[test]
fn the_client_links_no_runtime_crate() {
    let lock = std::fs::read_to_string("../Cargo.lock").unwrap();
    let mut packages = lock.split("[[package]]\n");
    let client = packages.find(|entry| entry.starts_with("name = \"colossus-client\""));
    let dependencies: Vec<_> = client
        .unwrap()
        .lines()
        .filter_map(|line| line.strip_prefix(" \"")?.split([' ', '"']).next())
        .collect();
    assert_eq!(dependencies, ["serde", "serde_json", "thiserror", "tokio"]);
}

#[test]
#[ignore = "needs Python"]
fn the_python_example_calls_its_tool_approves_an_edit_and_undoes_it() {
    let edit = json!({"path": "ORDER.md", "content": "shipped"});
    let (world, server) = world_with([
        Turn::call("orders_last", json!({})),
        Turn::call("filesystem_write", edit),
        Turn::say("Written."),
    ]);
    world.write("work/ORDER.md", "unknown");
    let folder = BINARY.parent().unwrap().display();
    let script = Command::new("python3")
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../examples/sidecar.py"
        ))
        .current_dir(world.path("work"))
        .env("COLOSSUS_HOME", world.path("home"))
        .env(
            "PATH",
            format!("{folder}:{}", std::env::var("PATH").unwrap()),
        )
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();

    let done = Done::of(script.unwrap());
    assert_eq!(done.code, 0, "{}", done.stderr);
    assert_eq!(
        done.stdout,
        "Written.\nUndone: ['ORDER.md']\nThe journal is whole: True\n"
    );
    assert_has(json!(server.messages()), "Order 7 has shipped.");
    assert_eq!(world.read("work/ORDER.md"), "unknown");

    // The edit and the undo were each approved.
    let records = world.cli(&["audit", "show"]).stdout;
    assert_eq!(records.matches("approval.granted").count(), 2);
}

#[test]
fn a_clients_hook_rewrites_a_prompt() {
    let (world, server) = world_with([Turn::say("Noted.")]);
    let hooks = json!({"hooks": [{"name": "mask", "point": "before_prompt"}]});
    let mut sidecar = pipes::Pipes::open(&world, hooks);
    sidecar.send("runs.start", json!({"prompt": "pin 1234"}));

    let request = sidecar.after_events();
    assert_eq!(request["method"], "hook.call");
    assert_eq!(request["params"]["text"], "pin 1234");
    sidecar.answer(
        &request,
        json!({"decision": "rewrite", "value": "pin ####"}),
    );
    assert_eq!(sidecar.after_events()["result"]["output"], "Noted.");
    assert_eq!(server.messages().last().unwrap()["content"], "pin ####");
}
