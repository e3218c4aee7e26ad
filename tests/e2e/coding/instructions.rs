//! What a model is told of where it is, and what keeps a provider's cache.

use serde_json::json;

use super::{read, script, sent, shell};
use crate::support::{Done, Server, Turn, World, assert_has};

#[test]
fn instructions_come_from_the_top_down_and_from_a_subfolder_once() {
    let world = World::new();
    world.init_git();
    for (folder, word) in [
        ("", "TOP"),
        ("apps/", "MIDDLE"),
        ("apps/web/", "OWN"),
        ("apps/web/ui/", "BELOW"),
        ("apps/web/db/", "DATA"),
        ("apps/api/", "SIBLING"),
    ] {
        world.write(
            &format!("work/{folder}AGENTS.md"),
            format!("\u{feff}{word}-RULE\r\n"),
        );
    }
    world.write("work/apps/web/ui/a", "a");
    let in_db = Turn::call("shell_run", json!({"command": "true", "cwd": "db"}));
    let server = script(&world, json!({}), [read("ui/a"), read("ui/a"), in_db]);
    world.cli(&["-w", "apps/web", "run", "go"]).json(0);

    let system = server.messages()[0]["content"].as_str().unwrap().to_owned();
    assert!(
        system.ends_with("(UTC)\n\nTOP-RULE\n\nMIDDLE-RULE\n\nOWN-RULE"),
        "{system}"
    );
    assert_has(
        &system,
        &format!("Workspace: {:?}", world.path("work/apps/web")),
    );
    assert_has(
        &system,
        &format!("Date: {}", world.bare("date -u +%Y")[..3].to_owned()),
    );
    let all = sent(&server);
    assert_eq!(
        ["BELOW-RULE", "DATA-RULE", "SIBLING-RULE"].map(|word| all.matches(word).count()),
        [1, 1, 0]
    );
}

#[test]
fn settings_follow_a_link_and_drop_the_built_in_text() {
    let world = World::new();
    world.write("work/CLAUDE.md", "Three spaces.");
    world.link("work/AGENTS.md", "CLAUDE.md");
    script(&world, json!({}), []);
    assert_has(
        world.cli(&["run", "go"]).json(2),
        "instructions.followLinks",
    );

    let server = script(
        &world,
        json!({"instructions": {"followLinks": true, "builtIn": false}}),
        [],
    );
    world.cli(&["run", "go"]).json(0);
    assert_eq!(server.messages()[0]["content"], "Three spaces.");
}

#[test]
fn a_first_request_is_small() {
    let world = World::new();
    let server = script(&world, json!({}), []);
    world.cli(&["run", "go"]).json(0);
    let bytes = server.requests()[0].body.to_string().len();
    assert!(bytes < 12 << 10, "{bytes}");
}

#[test]
fn each_request_extends_the_last_through_found_tools_and_from_a_plan_to_its_execution() {
    let world = World::new();
    world.write("work/long", "a line of text\n".repeat(3000));
    let server = Server::new([
        read("long"),
        Turn::call("task_create", json!({"title": "Tidy"})),
        Turn::say("1. Tidy."),
        Turn::call("tool_search", json!({"query": "memory"})),
        Turn::call(
            "tool_call",
            json!({"name": "memory_create", "arguments": {"text": "Tabs are used"}}),
        ),
        shell("true"),
        Turn::say("Done."),
    ]);
    world.configure(&server, json!({}));
    let planned = world.cli(&["run", "--plan", "go"]).json(0);
    let plan = planned["plan_id"].as_str().unwrap();
    world.cli(&["plans", "approve", plan]).json(0);
    world.cli(&["run", "--execute-plan", plan]).json(0);
    assert_has(world.cli(&["memories", "list"]).json(0), "Tabs are used");

    for pair in server.requests().windows(2) {
        assert_eq!(pair[0].body["tools"], pair[1].body["tools"]);
        let earlier = pair[0].body["messages"].as_array().unwrap();
        assert!(
            pair[1].body["messages"]
                .as_array()
                .unwrap()
                .starts_with(earlier)
        );
    }
}

#[test]
fn a_renamed_folder_is_told_of_its_state_and_adopts_it_without_losing_any() {
    let world = World::new();
    world.write("home/config.yaml", crate::support::document(json!({})));
    let first = world.cli(&["run", "first"]).json(0);
    std::fs::rename(world.path("work"), world.path("renamed")).unwrap();
    let cli = |arguments: &[&str]| {
        Done::of(
            world
                .command(arguments)
                .current_dir(world.path("renamed"))
                .spawn()
                .unwrap(),
        )
    };
    let latest = || cli(&["sessions", "list"]).json(0)[0]["id"].clone();
    assert_has(cli(&["sessions", "list"]).stderr, "state adopt");

    let second = cli(&["run", "second"]);
    assert_has(&second.stderr, "state adopt");
    assert_has(cli(&["state", "adopt"]).json(1), "--replace");
    assert_eq!(
        cli(&["state", "adopt", "--replace"]).json(0)["adopted_from"],
        json!(world.path("work"))
    );
    assert_eq!(latest(), first["session_id"]);
    assert_eq!(cli(&["audit", "verify"]).json(0)["ok"], true);

    cli(&["state", "adopt", "--replace", "--from", "."]).json(0);
    assert_eq!(latest(), second.json(0)["session_id"]);
    std::fs::remove_dir_all(world.path("home/folders")).unwrap();
    cli(&["state", "adopt", "--replace", "--from", "../work/"]).json(0);
    assert_eq!(latest(), first["session_id"]);
    assert_has(
        cli(&["state", "adopt", "--from", "/elsewhere"]).json(1),
        "no state is known",
    );
}
