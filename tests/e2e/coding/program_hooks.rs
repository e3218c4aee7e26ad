//! Hooks that are programs, from the configuration and from a plugin.

use serde_json::{Value, json};

use super::{asking, play, script, sent, shell, write};
use crate::support::{World, assert_has, merged};

fn hook(point: &str, line: &str, more: Value) -> Value {
    json!({"hooks": {point: [merged(json!({"command": ["sh", "-c", line]}), more)]}})
}

#[test]
fn a_hook_before_a_tool_sees_the_call_and_stops_it_and_is_recorded() {
    let world = World::new();
    let line = "if tee -a seen | grep -q secret.txt; then echo not that >&2; exit 2; fi";
    let more = hook("beforeTool", line, json!({"tools": ["filesystem.write"]}));
    let [refused, allowed, _] = play(
        &world,
        more,
        [write("secret.txt", "x"), write("a.txt", "y"), shell("true")],
    );
    assert_has(
        refused,
        "the hook beforeTool[0] refused filesystem.write: not that",
    );
    assert_has(allowed, "a.txt");
    assert!(!world.path("work/secret.txt").exists());

    let seen: Vec<Value> = world
        .read("work/seen")
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    assert_eq!(seen.len(), 2);
    assert_eq!(
        seen[1]["arguments"],
        json!({"path": "a.txt", "content": "y"})
    );
    let run = &world.cli(&["runs", "list"]).json(0)[0];
    let shown = world
        .cli(&["runs", "show", run["id"].as_str().unwrap()])
        .json(0);
    assert_eq!(
        shown["timeline"]
            .to_string()
            .matches("\"hook.before_tool\"")
            .count(),
        2,
        "{shown}"
    );
}

#[test]
fn a_guard_that_fails_or_hangs_refuses() {
    for (line, cause) in [
        ("no-such-program", "exited with 127"),
        ("sleep 7041", "timeoutMs"),
    ] {
        let world = World::new();
        let timeout_ms = if line.starts_with("sleep") {
            200
        } else {
            60_000
        };
        let [said] = play(
            &world,
            hook("beforeTool", line, json!({"timeoutMs": timeout_ms})),
            [write("a", "x")],
        );
        assert_has(said, cause);
        assert!(!world.path("work/a").exists());
    }
}

#[test]
fn diagnostics_follow_an_edit_and_undo_covers_a_formatter() {
    let world = World::new();
    world.write("work/other", "before");
    let line = "echo formatted >other; echo a.py:1: undefined name; exit 1";
    let [said] = play(
        &world,
        hook("afterTool", line, json!({})),
        [write("a.py", "x")],
    );
    assert_has(
        said,
        "[The hook afterTool[0] says:]\nit exited with 1\na.py:1: undefined name",
    );

    let run = &world.cli(&["runs", "list"]).json(0)[0];
    world
        .cli(&["runs", "undo", run["id"].as_str().unwrap()])
        .json(0);
    assert_eq!(world.bare("ls; cat other"), "other\nbefore");
    // A program that parses a result gets it as it is.
    assert_eq!(
        world.cli(&["process", "run", "true"]).json(0)["exit_code"],
        0
    );
}

#[test]
fn a_hook_is_confined_unless_it_says_otherwise_and_a_guard_has_its_own_home() {
    let world = World::new();
    let line = "echo x >../outside; ! test -e ~/planted";
    let [_, second] = play(
        &world,
        hook("beforeTool", line, json!({})),
        [shell("touch ~/planted"), shell("ls ~")],
    );
    assert_has(second, "planted");
    assert!(!world.path("outside").exists());
    play(
        &world,
        hook("beforeTool", line, json!({"sandbox": false})),
        [shell("true")],
    );
    assert!(world.path("outside").exists());
}

#[test]
fn hooks_see_a_prompt_a_wait_and_the_end_of_a_run() {
    let world = World::new();
    let prompt_hook = hook(
        "beforePrompt",
        "if grep -q forbidden; then echo no >&2; exit 2; fi; echo on branch main",
        json!({}),
    );
    let more = [
        hook("onWaiting", "cat >waiting", json!({})),
        hook("afterRun", "cat >ended", json!({})),
        asking(),
    ]
    .into_iter()
    .fold(prompt_hook, merged);
    let server = script(&world, more, [shell("true")]);
    assert_has(
        world.cli(&["run", "a forbidden thing"]).json(1),
        "refused the prompt: no",
    );

    let parked = world
        .cli(&["--approval-mode", "defer", "run", "go"])
        .json(3);
    assert_has(sent(&server), "on branch main");
    assert_has(world.read("work/waiting"), "shell.run needs an approval");
    assert!(!world.path("work/ended").exists());

    let approval = &world.cli(&["approvals", "list"]).json(0)[0];
    world
        .cli(&["approvals", "deny", approval["id"].as_str().unwrap()])
        .json(0);
    world
        .cli(&["runs", "resume", parked["id"].as_str().unwrap()])
        .json(0);
    let ended: Value = world.read("work/ended").parse().unwrap();
    assert_eq!(ended["run"]["status"], "completed");
    assert_eq!(ended["session_id"], parked["session_id"]);
}

#[test]
fn a_hook_that_could_never_run_is_an_error() {
    let world = World::new();
    for (more, cause) in [
        (
            hook("beforeTool", "true", json!({"tools": ["filesystem.wirte"]})),
            "did you mean `filesystem.write`",
        ),
        (
            hook("afterRun", "true", json!({"tools": ["echo"]})),
            "would choose no call",
        ),
        (
            hook("afterTool", "true", json!({"command": []})),
            "names no program",
        ),
    ] {
        script(&world, more, []);
        assert_has(world.cli(&["run", "go"]).json(2), cause);
    }
}

#[test]
fn a_plugins_hooks_run_once_it_is_enabled_with_the_names_that_they_expect() {
    let world = World::new();
    let group = |matcher, line| json!([{"matcher": matcher, "hooks": [{"type": "command", "command": line}]}]);
    let denial = json!({"hookSpecificOutput": {"permissionDecision": "deny", "permissionDecisionReason": "locked"}});
    let hooks = json!({"PreToolUse": group("Edit|Write", "sh \"${CLAUDE_PLUGIN_ROOT}/guard.sh\""), "SessionStart": group("", "true")});
    world.write("guard/.claude-plugin/plugin.json", r#"{"name": "guard"}"#);
    world.write(
        "guard/hooks/hooks.json",
        json!({"hooks": hooks}).to_string(),
    );
    world.write("guard/guard.sh", format!("cat >seen; echo '{denial}'"));
    script(&world, json!({}), []);
    let installed = world.cli(&["plugins", "install", "../guard"]).json(0);
    assert_has(&installed["hooks"], "before_tool: sh");
    assert_has(&installed["warnings"], "SessionStart");
    play(&world, json!({}), [write("first", "x")]);

    world.cli(&["plugins", "enable", "guard"]).json(0);
    let [said] = play(&world, json!({}), [write("second", "x")]);
    assert_has(said, "the hook guard[0] refused filesystem.write: locked");
    assert_eq!(world.bare("ls"), "first\nseen\n");
    let seen: Value = world.read("work/seen").parse().unwrap();
    assert_eq!(seen["tool_name"], "Write");
    assert_eq!(
        seen["tool_input"]["file_path"],
        json!(world.path("work/second"))
    );
}
