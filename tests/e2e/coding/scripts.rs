//! `colossus run` in a script.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use super::{asking, read, script, sent, write};
use crate::support::{Done, Server, Turn, World, assert_has, utf16};

#[test]
fn events_are_lines_that_end_with_the_run_and_its_denials() {
    let world = World::new();
    let _server = script(&world, asking(), [write("a", "x")]);
    let done = world.cli(&["run", "--events", "go"]);
    let events: Vec<Value> = done
        .stdout
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    let types: Vec<_> = events
        .iter()
        .map(|event| event["type"].as_str().unwrap())
        .collect();
    assert!(
        matches!(types[..], ["started", .., "finished"]) && types.contains(&"tool_result"),
        "{types:?}"
    );
    assert_eq!(events.last().unwrap()["denied_calls"], 1);
    assert_eq!(done.code, 0);
    let early = world.cli(&["run", "--events", "--output-schema", "absent", "go"]);
    assert_eq!(
        (early.stdout.lines().count(), &early.json(2)["type"]),
        (1, &json!("error"))
    );
}

#[test]
fn a_limit_on_turns_fails_the_run() {
    let world = World::new();
    let server = script(&world, json!({}), [read("a"), read("b"), read("c")]);
    assert_eq!(
        world.cli(&["run", "--max-turns", "2", "go"]).json(1)["error"]["kind"],
        "max_turns"
    );
    assert_eq!(server.requests().len(), 2);
    assert_has(
        world.cli(&["run", "--max-turns", "0", "go"]).json(2),
        "from 1 to",
    );
}

#[test]
fn an_answer_is_held_to_a_schema_as_people_save_it() {
    let world = World::new();
    let schema = json!({"type": "object", "properties": {"urgent": {"type": "boolean"}}, "required": ["urgent"]});
    for saved in [
        format!("\u{feff}{schema:#}\n")
            .replace('\n', "\r\n")
            .into_bytes(),
        utf16(&format!("\u{feff}{schema}")),
    ] {
        world.write("work/schema.json", saved);
        let server = Server::new([Turn::say("{}"), Turn::say(r#"{"urgent": true}"#)]);
        world.configure(&server, json!({}));
        let run = world
            .cli(&["run", "--output-schema", "schema.json", "go"])
            .json(0);
        assert_eq!(
            run["output"].as_str().unwrap().parse::<Value>().unwrap(),
            json!({"urgent": true})
        );
    }
    world.write("work/schema.json", "type: object");
    assert_has(
        world
            .cli(&["run", "--output-schema", "schema.json", "go"])
            .json(2),
        "cannot read the schema",
    );
}

#[test]
fn piped_text_goes_with_the_prompt_and_a_silent_pipe_is_not_waited_for() {
    let world = World::new();
    let server = script(&world, json!({}), []);
    let mut child = world
        .command(&["run", "Explain"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(b"caf\xe9: disk 7 is full\n")
        .unwrap();
    Done::of(child).json(0);
    assert_has(sent(&server), "disk 7 is full");

    let _server = script(&world, json!({}), []);
    let mut child = world
        .command(&["run", "Explain"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let _open_pipe = child.stdin.take();
    assert_has(Done::of(child).stderr, "nothing came on stdin");
}

#[test]
fn no_command_without_a_terminal_is_a_mistake() {
    let world = World::new();
    for arguments in [&[][..], &["-w", "."]] {
        assert_eq!(world.cli(arguments).code, 2);
    }
}
