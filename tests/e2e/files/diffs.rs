//! The diff that an approval shows for a change to a file.

use std::sync::{Arc, Mutex};

use colossus_sdk::{Answer, Approval};
use serde_json::{Value, json};

use super::{replace, write};
use crate::support::World;

/// What a person who is asked to approve this call is shown.
async fn preview(world: &World, (tool, arguments): (&str, Value)) -> String {
    let shown = Arc::new(Mutex::new(None));
    let noted = shown.clone();
    let open = world
        .open()
        .file_tools()
        .on_approval(async move |approval: Approval| {
            *noted.lock().unwrap() = approval.preview;
            Answer::Deny
        });
    open.await
        .unwrap()
        .call_tool(tool, arguments)
        .await
        .unwrap_err();
    shown.lock().unwrap().take().unwrap()
}

fn numbered(prefix: &str, suffix: &str) -> String {
    (0..25_000)
        .map(|number| format!("{prefix}{number}{suffix}\n"))
        .collect()
}

#[tokio::test]
async fn an_approval_shows_one_changed_line_of_a_long_file() {
    let world = World::new();
    world.write("work/lock", numbered("line ", ""));
    assert_eq!(
        preview(&world, replace("lock", "line 12000\n", "added\n")).await,
        "--- a/lock\n+++ b/lock\n@@ -11998,7 +11998,7 @@\n line 11997\n line 11998\n line 11999\n\
         -line 12000\n+added\n line 12001\n line 12002\n line 12003\n"
    );
}

#[tokio::test]
async fn an_approval_shows_every_changed_line_of_a_long_file() {
    let world = World::new();
    world.write("work/rows", numbered("", ",old"));
    let call = (
        "filesystem.replace",
        json!({"path": "rows", "old": "old", "new": "new", "replace_all": true}),
    );
    let shown = preview(&world, call).await;
    assert!(shown.ends_with(&(numbered("-", ",old") + &numbered("+", ",new"))));
}

#[tokio::test]
async fn an_approval_shows_changes_that_plain_text_would_hide() {
    let world = World::new();
    world.write("work/latin", b"caf\xe9\n");
    let overwrite = (
        "filesystem.write",
        json!({"path": "latin", "content": "café\n"}),
    );
    assert!(
        preview(&world, overwrite)
            .await
            .ends_with("-caf\u{fffd}\n+café\n")
    );

    let patch =
        "diff --git a/run b/run\nnew file mode 100755\n--- /dev/null\n+++ b/run\n@@\n+true\n";
    assert!(
        preview(&world, ("patch.apply", json!({"patch": patch})))
            .await
            .starts_with("new file mode 100755\n")
    );

    assert_eq!(
        preview(&world, write("a\n+b")).await,
        "--- /dev/null\n+++ \"b/a\\n+b\"\n@@ -0,0 +1 @@\n+new\n\\ No newline at end of file\n"
    );
}
