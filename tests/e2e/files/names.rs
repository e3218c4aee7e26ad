//! Files whose names are unusual, and must be quoted.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use colossus_sdk::ToolStatus::{Completed, Denied, Failed};
use serde_json::json;

use super::{read, write};
use crate::support::{World, assert_has, statuses, try_calls};

#[tokio::test]
async fn an_unusual_name_is_one_entry_that_can_be_read() {
    let world = World::new();
    let names: [&[u8]; 4] = [
        b"\"quoted\"",
        b"a\nmain.py",
        b"caf\xe9.txt",
        "plain é\\".as_bytes(),
    ];
    for name in names {
        std::fs::write(world.path("work").join(OsStr::from_bytes(name)), "menu").unwrap();
    }
    let listed = [
        r#""\"quoted\"""#,
        r#""a\nmain.py""#,
        r#""caf\351.txt""#,
        r"plain é\",
    ];
    let colossus = world.open().file_tools().await.unwrap();
    let list = colossus
        .call_tool("filesystem.list", json!({}))
        .await
        .unwrap();
    assert_eq!(list.lines().collect::<Vec<_>>(), listed);
    let found = colossus
        .call_tool("filesystem.search", json!({"pattern": "menu"}))
        .await
        .unwrap();
    assert_eq!(
        found.lines().collect::<Vec<_>>(),
        listed.map(|name| format!("{name}:1:menu"))
    );
    for path in listed.into_iter().chain(["\"quoted\"", "a\nmain.py"]) {
        assert_eq!(
            colossus
                .call_tool("filesystem.read", json!({"path": path}))
                .await
                .unwrap(),
            "menu"
        );
    }
}

#[tokio::test]
async fn a_quoted_name_meets_the_same_rules_as_any_other() {
    let world = World::new();
    world.write("work/a\nb.pem", "private");
    world.write("work/a\nb", "one\n");
    let patch = "--- \"a/a\\nb\"\n+++ \"b/a\\nb\"\n@@\n-one\n+two\n";
    let calls = [
        read(r#""a\nb.pem""#),
        read(r#""../a\nb""#),
        write(r#"".git/a\nb""#),
        write(r#""caf\351""#),
        ("patch.apply", json!({"patch": patch})),
    ];
    let results = try_calls(
        world.open_with(json!({"access": {"paths": {"deny": ["*.pem"]}}})),
        calls,
    )
    .await;
    assert_eq!(
        statuses(&results),
        [Denied, Denied, Denied, Failed, Completed]
    );
    assert_has(&results[3].content, "is not UTF-8");
    assert_eq!(results[4].content, "changed \"a\\nb\"\n");
    assert_eq!(world.read("work/a\nb"), "two\n");
}
