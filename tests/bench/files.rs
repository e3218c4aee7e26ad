//! Measures how patches, diffs and denied paths scale.
//!
//! A job at ten times its usual size is compared with the usual size. A ratio of 10 or less means
//! that its cost grows no faster than its size.

use std::time::Instant;

use colossus_sdk::{Answer, Approval, Colossus, Command, ErrorKind};
use serde_json::json;

use crate::support::World;
use crate::{compare, compare_timed};

fn numbered_lines(count: usize) -> String {
    (0..count)
        .map(|number| format!("line {number}\n"))
        .collect()
}

/// Returns a patch for a file of [`numbered_lines`], with a hunk for every 25 lines.
///
/// Each hunk states a line number that is too high by `line_error`.
fn patch(name: &str, lines: usize, line_error: usize) -> String {
    let mut patch = format!("--- a/{name}\n+++ b/{name}\n");
    for kept in (0..lines).step_by(25) {
        let replaced = kept + 1;
        let stated = kept + 1 + line_error;
        patch += &format!("@@ -{stated},2 +{stated},2 @@\n");
        patch += &format!(" line {kept}\n-line {replaced}\n+new\n");
    }
    patch
}

/// Times `patch.apply`. The store is in memory, but the file is still written and synced.
pub async fn patches() {
    let world = World::new();
    let colossus = world
        .open()
        .file_tools()
        .allow("patch.apply")
        .in_memory()
        .await
        .unwrap();
    let apply = async |lines: usize, line_error: usize| {
        world.write("work/f", numbered_lines(lines));
        let arguments = json!({"patch": patch("f", lines, line_error)});
        let start = Instant::now();
        assert_eq!(
            colossus.call_tool("patch.apply", arguments).await.unwrap(),
            "changed f\n"
        );
        start.elapsed()
    };

    let title = "a patch with wrong line numbers, 50,000 lines over 5,000";
    compare_timed(
        title,
        11,
        async || apply(5000, 1).await,
        async || apply(50_000, 1).await,
    )
    .await;

    let title = "a patch of 2,000 hunks, wrong line numbers over exact ones";
    compare_timed(
        title,
        11,
        async || apply(50_000, 0).await,
        async || apply(50_000, 1).await,
    )
    .await;
}

/// Times the diff that an approval shows. Each approval is denied, so the file stays as it is.
pub async fn diffs() {
    let world = World::new();
    let deny = async |approval: Approval| {
        assert!(approval.preview.is_some_and(|diff| diff.contains("\n+row")));
        Answer::Deny
    };
    let colossus = world
        .open()
        .file_tools()
        .on_approval(deny)
        .in_memory()
        .await
        .unwrap();
    for lines in [5000, 50_000] {
        world.write(&format!("work/{lines}"), numbered_lines(lines));
        world.write(
            &format!("work/{lines}-spaced"),
            numbered_lines(lines / 2).replace('\n', "\n\n"),
        );
    }
    let ask = async |path: &str| {
        let arguments = json!({"path": path, "old": "line", "new": "row", "replace_all": true});
        let error = colossus
            .call_tool("filesystem.replace", arguments)
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Denied);
    };

    let title = "an approval's diff of every line, 50,000 lines over 5,000";
    compare(
        title,
        11,
        async || ask("5000").await,
        async || ask("50000").await,
    )
    .await;

    let title = "an approval's diff of every second line, 50,000 lines over 5,000";
    compare(
        title,
        11,
        async || ask("5000-spaced").await,
        async || ask("50000-spaced").await,
    )
    .await;
}

/// Times a command in a workspace with many files that the sandbox must hide.
pub async fn denied() {
    let (_few_workspace, few) = beside_denied_files(400).await;
    let (_many_workspace, many) = beside_denied_files(4000).await;
    let run = async |colossus: &Colossus| {
        let output = colossus
            .call_tool("shell.run", Command::shell("true"))
            .await
            .unwrap();
        assert!(output.starts_with(r#"{"exit_code":0"#), "{output}");
    };
    compare(
        "`true` beside denied files, 4,000 over 400",
        11,
        async || run(&few).await,
        async || run(&many).await,
    )
    .await;
}

/// Opens a workspace that has `count` denied files. Keep the `World`, which owns its folder.
async fn beside_denied_files(count: usize) -> (World, Colossus) {
    let world = World::new();
    for file in 0..count {
        world.write(&format!("work/{}/{file}.pem", file / 20), "private");
    }
    let colossus = world
        .open_with(json!({"access": {"paths": {"deny": ["*.pem"]}}}))
        .in_memory()
        .await
        .unwrap();
    (world, colossus)
}
