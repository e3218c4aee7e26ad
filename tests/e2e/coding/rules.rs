//! Standing rules.

use serde_json::json;

use super::{asking, play, script, shell};
use crate::support::{Turn, World, assert_has, merged};

#[test]
fn a_rule_covers_its_words_and_nothing_that_rides_along() {
    let world = World::new();
    let more = merged(
        asking(),
        json!({"access": {"commands": {"allow": [["touch"], ["echo", "ok"]]}}}),
    );
    let with_variable = Turn::call(
        "shell_run",
        json!({"command": "touch no6", "env": {"PATH": "."}}),
    );
    let in_shell = |line| Turn::call("shell_run", json!({"argv": ["bash", "-c", line]}));
    let calls = [
        shell("touch yes1 && echo ok 2>&1"),
        in_shell("touch yes2"),
        shell("touch no1; mkdir no2"),
        shell("touch $(mkdir no3)"),
        shell("echo ok >no4"),
        in_shell("touch no5 & mkdir no5b"),
        with_variable,
        Turn::call(
            "shell_run",
            json!({"command": "touch no7", "background": true}),
        ),
    ];
    let _server = script(&world, more, calls);
    assert_eq!(world.cli(&["run", "go"]).json(0)["denied_calls"], 6);
    assert_eq!(world.bare("ls"), "yes1\nyes2\n");
}

#[test]
fn a_rule_does_not_lift_a_denial() {
    let world = World::new();
    let more =
        json!({"access": {"commands": {"allow": [["touch"]]}, "actions": {"deny": ["shell.run"]}}});
    let [said] = play(&world, more, [shell("touch a")]);
    assert_has(said, "access.actions.deny");
}

#[test]
fn an_answer_saves_a_rule_in_a_trusted_document_and_keeps_its_comments() {
    let world = World::new();
    let server = script(
        &world,
        json!({}),
        [
            shell("git status -s"),
            shell("git status"),
            shell("git log"),
        ],
    );
    let models = server.document();
    let text = format!(
        "schemaVersion: 2\r\nstorage: {{location: home_workspace, path: state.redb}}\r\naccess:\r\n    # Why we ask\r\n    profile: development # not allow_all\r\nproviders: {}\r\nmodels: {}\r\n",
        models["providers"], models["models"]
    );
    let document = "work/.colossus/config.yaml";
    world.write(document, &text);
    world.cli(&["config", "trust"]).json(0);

    let parked = world
        .cli(&["--approval-mode", "defer", "run", "go"])
        .json(3);
    let approval = &world.cli(&["approvals", "list"]).json(0)[0];
    assert_eq!(approval["proposed_rules"], json!([["git", "status"]]));
    world
        .cli(&[
            "approvals",
            "approve",
            "--always",
            approval["id"].as_str().unwrap(),
        ])
        .json(0);
    world
        .cli(&["runs", "resume", parked["id"].as_str().unwrap()])
        .json(3);
    assert_has(
        &world.cli(&["approvals", "list"]).json(0)[0]["preview"],
        "git log",
    );

    let with_rules = |rules| {
        text.replace(
            "access:\r\n",
            &format!("access:\r\n    commands: {{\"allow\":{rules}}}\r\n"),
        )
    };
    assert_eq!(world.read(document), with_rules(r#"[["git","status"]]"#));
    assert_eq!(
        world.cli(&["approvals", "rules"]).json(0),
        json!([["git", "status"]])
    );
    assert_eq!(world.cli(&["approvals", "remove-rule", "git"]).code, 1);
    world
        .cli(&["approvals", "remove-rule", "git", "status"])
        .json(0);
    assert_eq!(world.cli(&["approvals", "rules"]).json(0), json!([]));
    assert_eq!(world.read(document), with_rules("[]"));
}

#[test]
fn a_rule_that_is_one_text_is_refused() {
    let world = World::new();
    script(
        &world,
        json!({"access": {"commands": {"allow": [["cargo test"]]}}}),
        [],
    );
    assert_has(world.cli(&["run", "go"]).json(2), "one by one");
}

#[test]
fn rules_that_are_removed_at_once_all_go() {
    let world = World::new();
    let names = ["a", "b", "c", "d", "e", "f"];
    script(
        &world,
        json!({"access": {"commands": {"allow": names.map(|name| [name])}}}),
        [],
    );
    for removal in names.map(|name| world.spawn(&["approvals", "remove-rule", name])) {
        crate::support::Done::of(removal).json(0);
    }
    assert_eq!(world.cli(&["approvals", "rules"]).json(0), json!([]));
}
