//! What one command asks for beyond the sandbox.

use colossus_sdk::{ApprovalMode, ErrorKind};
use serde_json::{Value, json};

use super::{play, results, script, shell};
use crate::support::{Server, Turn, World, assert_has};

fn granted(line: &str, grant: Value) -> Turn {
    Turn::call("shell_run", json!({"command": line, "grant": grant}))
}

/// Approves the one approval that a run is parked for, and returns its preview.
fn approve_and_resume(world: &World, parked: &Value) -> String {
    let approval = &world.cli(&["approvals", "list"]).json(0)[0];
    world
        .cli(&["approvals", "approve", approval["id"].as_str().unwrap()])
        .json(0);
    world
        .cli(&["runs", "resume", parked["id"].as_str().unwrap()])
        .json(0);
    approval["preview"].as_str().unwrap().into()
}

#[test]
fn a_person_grants_an_origin_a_folder_and_a_commit_for_one_command() {
    let world = World::new();
    world.init_git();
    world.write("data/in", "shared ");
    world.write("out/.keep", "");
    let service = Server::answering(|_| Turn::raw("fetched"));
    let origin = &service.origin;
    let line = format!(
        "cat ../data/in; curl -sS {origin}; touch ../out/made; git commit -q --allow-empty -m second"
    );
    let grant = json!({"origins": [origin], "read": ["../data"], "write": ["../out", ".git"]});
    let server = script(
        &world,
        json!({}),
        [
            shell(&line),
            granted(&line, grant),
            shell(&format!("{line} ")),
        ],
    );

    let parked = world
        .cli(&["--approval-mode", "defer", "run", "go"])
        .json(3);
    let preview = approve_and_resume(&world, &parked);
    assert_has(
        preview,
        &format!(
            "reach {origin} and read {:?} and write {:?} and write Git's history",
            world.path("data"),
            world.path("out")
        ),
    );
    let said = results(&server);
    assert_has(&said[0], "again with grant");
    assert_has(&said[1], "shared fetched");
    assert!(
        !said[2].contains("shared") && !said[2].contains("fetched"),
        "{}",
        said[2]
    );
    assert!(world.path("out/made").exists());
    assert_eq!(world.bare("git rev-list --count HEAD"), "2\n");
}

#[test]
fn no_mode_grants_by_itself_and_nothing_opens_the_state() {
    let world = World::new();
    world.write("data/in", "shared");
    let calls = [
        granted("cat ../data/in", json!({"read": ["../data"]})),
        granted("cat ../home/config.yaml", json!({"read": ["../home"]})),
    ];
    let server = script(&world, json!({}), calls);
    assert_eq!(
        world
            .cli(&["--approval-mode", "full-access", "run", "go"])
            .json(0)["denied_calls"],
        2
    );
    assert_has(&results(&server)[1], "cannot be granted");

    let [said] = play(
        &world,
        json!({}),
        [granted("true", json!({"origins": ["*"]}))],
    );
    assert_has(said, "is not an origin");
}

#[test]
fn a_folder_that_holds_the_state_is_granted_without_it() {
    let world = World::new();
    world.write("data/in", "shared");
    let server = script(
        &world,
        json!({}),
        [granted(
            "cat ../data/in ../home/config.yaml",
            json!({"read": [".."]}),
        )],
    );
    approve_and_resume(
        &world,
        &world
            .cli(&["--approval-mode", "defer", "run", "go"])
            .json(3),
    );
    let said = &results(&server)[0];
    assert!(
        said.contains("shared") && !said.contains("schemaVersion"),
        "{said}"
    );
}

#[tokio::test]
async fn an_app_does_not_offer_it() {
    let world = World::new();
    let colossus = world
        .open()
        .shell_tools()
        .approval_mode(ApprovalMode::FullAccess)
        .await
        .unwrap();
    let call = colossus.call_tool(
        "shell.run",
        json!({"command": "true", "grant": {"read": ["/srv"]}}),
    );
    assert_eq!(call.await.unwrap_err().kind(), ErrorKind::InvalidToolCall);
}
