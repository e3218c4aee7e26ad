//! Tools are isolated unless the configuration asks for full access.

use colossus_sdk::Config;
use colossus_sdk::ToolStatus::{Completed, Denied};
use serde_json::json;

use crate::support::{World, assert_has, statuses, try_calls};

fn with_sandbox(sandbox: &str) -> colossus_sdk::Result<Config> {
    Config::from_yaml(&format!(
        "schemaVersion: 2\nstorage: {{adapter: ephemeral}}\nsandbox: {sandbox}\n"
    ))
}

fn write_inside_and_read_outside() -> [(&'static str, serde_json::Value); 2] {
    [
        ("filesystem.write", json!({"path": "a", "content": "x"})),
        ("filesystem.read", json!({"path": "../notes"})),
    ]
}

#[tokio::test]
async fn tools_are_isolated_unless_full_access_is_written_out() {
    let world = World::new();
    world.write("notes", "private");
    for (sandbox, expected) in [
        ("{}", [Completed, Denied]),
        ("{profile: offline-default}", [Denied, Denied]),
        ("{backend: native}", [Denied, Denied]),
        (
            "{backend: danger_full_access, acknowledgeDangerFullAccess: true}",
            [Completed, Completed],
        ),
    ] {
        let written = with_sandbox(sandbox).unwrap();
        let shown = Config::from_yaml(&written.to_yaml().unwrap()).unwrap();
        for config in [written, shown] {
            let results =
                try_calls(world.open().config(config), write_inside_and_read_outside()).await;
            assert_eq!(statuses(&results), expected, "{sandbox}");
        }
    }
}

#[test]
fn half_of_full_access_is_refused_with_what_to_write() {
    for sandbox in [
        "{backend: danger_full_access}",
        "{acknowledgeDangerFullAccess: true}",
    ] {
        let error = with_sandbox(sandbox).unwrap_err();
        assert_has(
            error,
            "write both `backend: danger_full_access` and `acknowledgeDangerFullAccess: true`",
        );
    }
}

#[tokio::test]
async fn config_init_isolates_unless_it_is_told_otherwise() {
    let full_access = ["--sandbox-profile", "danger-full-access"];
    for (flags, outside) in [(&[][..], Denied), (&full_access[..], Completed)] {
        let world = World::new();
        world.write("notes", "private");
        world.cli(&[&["config", "init"], flags].concat()).json(0);
        let results = try_calls(world.open().discover(), write_inside_and_read_outside()).await;
        assert_eq!(statuses(&results), [Completed, outside]);
        assert_eq!(
            world
                .cli(&["run", "hi"])
                .stderr
                .contains("the sandbox is off"),
            outside == Completed
        );
    }
}

#[test]
fn config_init_can_be_repeated_after_a_write_that_failed_or_was_killed() {
    // A limit on the size of files kills the writer or, where the signal is ignored, fails the
    // write.
    for line in [
        "ulimit -f 0; exec \"$@\"",
        "trap '' XFSZ; ulimit -f 0; exec \"$@\"",
    ] {
        for init in [&["config", "init"][..], &["config", "init", "--local"]] {
            let world = World::new();
            assert!(
                !world
                    .under(&["sh", "-c", line, "sh"], init)
                    .output()
                    .unwrap()
                    .status
                    .success()
            );
            world.cli(init).json(0);
            world.cli(&["run", "hi"]).json(0);
        }
    }
}
