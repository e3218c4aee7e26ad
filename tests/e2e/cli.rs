//! The `colossus` command: a first run, shared state, interrupts and keys.

use std::collections::BTreeMap;
use std::io::Read;

use colossus_sdk::Model;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Done, Server, Turn, World, assert_has, eventually};

#[test]
fn from_nothing_to_an_export_that_checks_out() {
    let world = World::new();
    assert_eq!(
        world.cli(&["run", "hi"]).json(2)["error"]["kind"],
        "unconfigured"
    );
    world.cli(&["config", "init"]).json(0);
    assert_has(
        &world.cli(&["config", "init"]).json(2)["error"],
        "exists already",
    );
    assert_eq!(world.cli(&["runs", "list"]).json(0), json!([]));
    assert!(!world.path("home/workspaces").exists());

    let first = world.cli(&["run", "hi \u{1b}[2J\u{9b}\u{202e}"]);
    assert_has(&first.stdout, "hi \\u001b[2J\\u009b\\u202e");
    assert!(!first.stderr.contains("the sandbox is off"));
    let session = first.json(0)["session_id"].as_str().unwrap().to_owned();
    assert_eq!(
        world.cli(&["run", "--resume", "again"]).json(0)["session_id"],
        session
    );
    assert_eq!(
        world.cli(&["echo", "ping", "--output", "human"]).stdout,
        "ping\n"
    );
    assert_has(
        world
            .cli(&["--output", "human", "sessions", "messages", &session])
            .stdout,
        "hi \\u{1b}[2J",
    );
    let verified = world.cli(&["audit", "verify"]).json(0);
    assert_eq!(world.cli(&["state", "doctor"]).json(0)["ready"], true);
    assert_eq!(
        world.cli(&["config", "effective"]).json(0)["resolution"]["configSource"],
        "global"
    );
    assert_eq!(
        world
            .cli(&["audit", "show", "--from", "3", "--limit", "2"])
            .json(0)[1]["sequence"],
        4
    );
    assert_eq!(
        world
            .cli(&["--output", "json", "runs", "show", "nonsense"])
            .json(2)["error"]["kind"],
        "invalid_input"
    );

    let mut previous = "0".repeat(64);
    for line in world.cli(&["audit", "export"]).stdout.lines() {
        let mut record: BTreeMap<String, Value> = serde_json::from_str(line).unwrap();
        let claimed = record.remove("record_hash").unwrap();
        assert_eq!(
            (record.len(), &record["previous_hash"]),
            (13, &json!(previous))
        );
        previous = hex::encode(Sha256::digest(format!(
            "colossus.record.v1\n{}",
            serde_json::to_string(&record).unwrap()
        )));
        assert_eq!(claimed, previous);
    }
    assert_eq!(verified["head_hash"], previous);
}

#[test]
fn six_processes_share_one_new_state_file() {
    let world = World::new();
    let server = Server::new(
        [
            vec![Turn::call("filesystem_list", json!({})); 30],
            vec![Turn::say("done"); 6],
        ]
        .concat(),
    );
    world.configure(&server, json!({}));
    for child in [(); 6].map(|()| world.spawn(&["run", "go"])) {
        assert_eq!(Done::of(child).json(0)["output"], "done");
    }
    assert_eq!(
        world
            .cli(&["runs", "list"])
            .json(0)
            .as_array()
            .unwrap()
            .len(),
        6
    );
    assert_eq!(world.cli(&["audit", "verify"]).json(0)["ok"], true);
}

#[test]
fn an_interrupt_cancels_and_keeps_the_text() {
    let world = World::new();
    let server = Server::new([Turn::hang_after("so far.")]);
    world.configure(&server, json!({}));
    let mut child = world.spawn(&["run", "--stream", "go"]);
    child
        .stderr
        .as_mut()
        .unwrap()
        .read_exact(&mut [0; 7])
        .unwrap();
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let run = Done::of(child).json(130);
    assert_eq!([&run["status"], &run["output"]], ["cancelled", "so far."]);
}

#[test]
fn a_live_run_is_left_alone_and_a_killed_one_is_closed_by_the_next() {
    let world = World::new();
    let server = Server::new([Turn::hang_after(""), Turn::say("carried on")]);
    world.configure(&server, json!({}));
    let mut child = world.spawn(&["run", "go"]);
    eventually(|| server.requests().len() == 1);
    assert_eq!(
        world.cli(&["run", "--resume", "mine"]).json(1)["error"]["kind"],
        "busy"
    );
    assert_eq!(world.cli(&["runs", "list"]).json(0)[0]["status"], "running");
    child.kill().and_then(|()| child.wait()).unwrap();
    let before = world.cli(&["audit", "verify"]).json(0);
    assert_eq!(
        world.cli(&["runs", "list"]).json(0)[0]["error"]["kind"],
        "interrupted"
    );
    assert_eq!(world.cli(&["audit", "verify"]).json(0), before);
    assert_eq!(
        world.cli(&["run", "--resume", "again"]).json(0)["output"],
        "carried on"
    );
    assert_has(world.cli(&["audit", "export"]).stdout, "effect.interrupted");
}

#[test]
fn a_missing_key_changes_nothing_and_a_present_one_is_redacted() {
    let world = World::new();
    let server = Server::new([Turn::say("it is key-0123456789")]);
    world.configure(
        &server,
        json!({"providers": {"profiles": {"p": {"credentialReference": "env:TEST_MODEL_KEY"}}}}),
    );
    assert_has(
        &world.cli(&["run", "go"]).json(2)["error"],
        "TEST_MODEL_KEY is not set",
    );
    assert!(server.requests().is_empty() && !world.path("home/workspaces").exists());
    let run = world
        .command(&["run", "go"])
        .env("TEST_MODEL_KEY", "key-0123456789\n")
        .spawn()
        .unwrap();
    assert_eq!(Done::of(run).json(0)["output"], "it is [REDACTED]");
}

#[test]
fn a_development_document_copies_another_but_for_its_state() {
    let world = World::new();
    world.write(
        "work/.colossus/config.yaml",
        crate::support::document(json!({"agent": {"maxTurns": 3}})),
    );
    world
        .cli(&[
            "--config",
            "dev.yaml",
            "config",
            "init",
            "--development",
            "--from",
            ".colossus/config.yaml",
        ])
        .json(0);
    let shown = world
        .cli(&["--config", "dev.yaml", "config", "show"])
        .stdout;
    assert!(
        shown.contains("maxTurns: 3") && shown.contains("path: development-"),
        "{shown}"
    );
}

#[tokio::test]
async fn an_apps_state_can_be_inspected_while_it_runs() {
    let world = World::new();
    let app = world.open().model(Model::echo()).await.unwrap();
    app.run("from the app").await.unwrap();
    assert_eq!(
        world.cli(&["--app", "test", "runs", "list"]).json(0)[0]["output"],
        "from the app"
    );
    assert_eq!(
        world.cli(&["--app", "other", "runs", "list"]).json(0),
        json!([])
    );
}
