//! `colossus acp`, driven by the protocol's official client, which checks every message.

use std::process::Command;

use serde_json::{Value, json};

use super::{asking, read, shell, write};
use crate::support::{BINARY, Server, Turn, World, assert_has, eventually, is_running};

/// Plays steps as `oracles/acp_client.py` describes them, and returns what came of each.
fn drive(world: &World, steps: Value) -> Vec<Value> {
    let python = format!(
        "{}/bin/python",
        std::env::var("COLOSSUS_TEST_ORACLES").unwrap()
    );
    let output = Command::new(python)
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/oracles/acp_client.py"
        ))
        .arg(&*BINARY)
        .arg(world.path("work"))
        .arg(steps.to_string())
        .env("COLOSSUS_HOME", world.path("home"))
        .output()
        .unwrap();
    let complaints = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && complaints.is_empty(),
        "{complaints}"
    );
    serde_json::from_slice(&output.stdout).unwrap()
}

fn text(words: &str) -> Value {
    json!([{"type": "text", "text": words}])
}

/// The kinds of all that the client got in a step, with no repeats in a row.
fn kinds(step: &Value) -> Vec<&str> {
    let seen = step["seen"].as_array().unwrap().iter();
    let mut kinds: Vec<_> = seen
        .map(|item| item["sessionUpdate"].as_str().unwrap_or("permission"))
        .collect();
    kinds.retain(|kind| *kind != "available_commands_update");
    kinds.dedup();
    kinds
}

#[test]
#[ignore = "needs the official ACP client"]
fn an_edit_is_shown_asked_about_and_made_and_the_session_is_loaded_later() {
    let world = World::new();
    world.write("work/a.txt", "old\n");
    let server = Server::new([
        write("a.txt", "new\n"),
        Turn::say("Edited."),
        shell("touch b"),
        shell("git --version && touch c"),
        shell("touch b"),
        Turn::say("Ran."),
        Turn::say("Again."),
    ]);
    world.configure(&server, asking());
    let with_file = json!([{"type": "text", "text": "Fix"}, {"type": "resource", "resource": {"uri": "file:///x/my%20notes.md", "text": "NOTES"}}]);
    let steps = drive(
        &world,
        json!([{"prompt": with_file, "answers": ["allow_once"]}, {"prompt": text("Run"), "answers": ["allow_always", "reject_once"]}]),
    );

    assert_eq!(
        kinds(&steps[0]),
        [
            "tool_call",
            "permission",
            "tool_call_update",
            "agent_message_chunk"
        ]
    );
    let diff = json!({"type": "diff", "path": world.path("work/a.txt"), "oldText": "old\n", "newText": "new\n"});
    let seen = steps[0]["seen"].as_array().unwrap().iter();
    assert_eq!(
        seen.filter(|item| item["content"][0] == diff).count(),
        2,
        "{}",
        steps[0]
    );
    assert_eq!(steps[1]["ending"], "end_turn");
    assert_eq!(world.bare("ls; cat a.txt"), "a.txt\nb\nnew\n");
    assert_has(&server.messages()[0], "Fix @/x/my notes.md");
    assert_has(&server.messages()[0], "NOTES");
    assert_eq!(
        world.cli(&["approvals", "rules"]).json(0),
        json!([["touch", "b"]])
    );

    let later = drive(&world, json!([{"load": true}, {"prompt": text("More")}]));
    assert_eq!(
        kinds(&later[0])[..4],
        [
            "user_message_chunk",
            "tool_call",
            "tool_call_update",
            "agent_message_chunk"
        ]
    );
    assert_has(&later[1], "Again.");
    assert_has(json!(server.messages()), "Edited.");
}

#[test]
#[ignore = "needs the official ACP client"]
fn a_prompt_is_cancelled_fails_or_runs_out_and_the_session_goes_on() {
    let world = World::new();
    let serve = Turn::call(
        "shell_run",
        json!({"command": "sleep 7071", "background": true}),
    );
    let server = Server::new([
        shell("touch a"),
        Turn::hang_after("Thinking"),
        Turn::error(400, "no such luck"),
        read("x"),
        serve,
    ]);
    world.configure(
        &server,
        json!({"access": {"profile": "development"}, "agent": {"maxTurns": 2}}),
    );
    let steps = drive(
        &world,
        json!([
            {"prompt": text("1"), "answers": ["cancel"]},
            {"prompt": text("2"), "cancel_at": "agent_message_chunk"},
            {"prompt": text("3")},
            {"prompt": text("4"), "answers": ["allow_once"]},
        ]),
    );
    let endings: Vec<_> = steps
        .iter()
        .map(|step| step["ending"].as_str().unwrap())
        .collect();
    assert_eq!(
        [endings[0], endings[1], endings[3]],
        ["cancelled", "cancelled", "max_turn_requests"]
    );
    assert!(
        endings[2].starts_with("-32603") && endings[2].contains("no such luck"),
        "{}",
        endings[2]
    );
    assert!(!world.path("work/a").exists());
    eventually(|| !is_running("7071"));
}
