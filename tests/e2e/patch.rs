//! A patch applies to all of its files or to none, even when its hunks are misplaced.

use colossus_sdk::ToolStatus::{Completed, Denied, Failed};
use serde_json::json;

use crate::support::{World, assert_has, statuses, try_calls};

const PATCH: &str = concat!(
    "--- a/a\n+++ b/a\n@@ -40,1 +40,9 @@\n one\n-two\n+2\n\n three\n",
    "--- /dev/null\n+++ b/new/b\n@@\n+made\n",
    "--- a/c\n+++ /dev/null\n@@ -1 +0,0 @@\n-gone\n",
);

#[tokio::test]
async fn a_patch_with_wrong_counts_changes_several_files_and_reverses() {
    for patch in [
        PATCH.to_owned(),
        format!("\u{feff}{}", PATCH.replace('\n', "\r\n")),
    ] {
        let world = World::new();
        let original = "\u{feff}one\r\ntwo\r\n\r\nthree\r\n";
        world.write("work/a", original);
        world.write("work/c", "gone\n");
        let call = async |tool| {
            try_calls(
                world.open_with(json!({})),
                [(tool, json!({"patch": patch}))],
            )
            .await[0]
                .content
                .clone()
        };
        assert_has(call("patch.preview").await, "+made");
        assert_eq!(
            call("patch.apply").await,
            "changed a\ncreated new/b\ndeleted c\n"
        );
        assert_eq!(
            [world.read("work/a"), world.read("work/new/b")],
            [original.replace("two", "2"), "made\n".into()]
        );
        call("patch.reverse").await;
        assert_eq!(
            (
                world.read("work/a"),
                world.read("work/c"),
                world.path("work/new/b").exists()
            ),
            (original.into(), "gone\n".into(), false)
        );
    }
}

#[tokio::test]
async fn a_patch_applies_to_all_its_files_or_none() {
    let world = World::new();
    world.write("work/a", "one\ntwo\n\nthree\n");
    world.write("work/c", "changed since\n");
    let apply = |patch: String| ("patch.apply", json!({"patch": patch}));
    let calls = [
        apply(PATCH.into()),
        apply(PATCH.replace("new/b", "../b")),
        apply("hello".into()),
        ("filesystem.read", json!({"path": "a"})),
    ];
    let results = try_calls(world.open_with(json!({})), calls).await;
    assert_eq!(
        (statuses(&results), &*results[3].content),
        (
            vec![Failed, Denied, Failed, Completed],
            "one\ntwo\n\nthree\n"
        )
    );
    assert!(!world.path("work/new").exists());
}

#[tokio::test]
async fn modes_are_kept_and_what_cannot_be_done_whole_is_refused() {
    let world = World::new();
    world.bare(
        "echo a >run; chmod 700 run; echo t >target; ln -s target link; \
         printf 'x\\n```\\ny\\n' >doc",
    );
    let create = |name: &str| format!("--- /dev/null\n+++ b/{name}\n@@\n+made\n");
    let calls = [
        "--- a/run\n+++ b/moved\n@@\n-a\n+b\n".into(),
        format!(
            "diff --git a/new b/new\nnew file mode 100755\n{}",
            create("new")
        ),
        format!("diff --git a/l b/l\nnew file mode 120000\n{}", create("l")),
        "--- a/link\n+++ /dev/null\n@@\n-t\n".into(),
        "--- a/doc\n+++ b/doc\n@@\n-x\n+1\n```\n-y\n+2\n".into(),
        create("z") + &create("z/y"),
    ];
    let results = try_calls(
        world.open_with(json!({})),
        calls.map(|patch| ("patch.apply", json!({"patch": patch}))),
    )
    .await;
    assert_eq!(
        statuses(&results),
        [Completed, Completed, Failed, Failed, Failed, Failed]
    );
    assert_eq!(
        world.bare("stat -c %a moved new; ls; head -1 doc"),
        "700\n755\ndoc\nlink\nmoved\nnew\ntarget\nx\n"
    );
}

/// The file `f` after a patch of these hunks, or the error.
async fn patched(contents: &str, hunks: &str) -> colossus_sdk::Result<String> {
    let world = World::new();
    world.write("work/f", contents);
    let colossus = world.open_with(json!({})).await?;
    colossus
        .call_tool(
            "patch.apply",
            json!({"patch": format!("--- a/f\n+++ b/f\n{hunks}")}),
        )
        .await?;
    Ok(world.read("work/f"))
}

#[tokio::test]
async fn a_misplaced_hunk_goes_to_the_nearest_match_after_the_one_before() {
    let contents = "x\na\nb\nc\nx\nd\ne\nx\n";
    for (hunks, expected) in [
        ("@@ -4 +4 @@\n-x\n+1\n", "x\na\nb\nc\n1\nd\ne\nx\n"),
        ("@@ -3 +3 @@\n-x\n+1\n", "1\na\nb\nc\nx\nd\ne\nx\n"),
        ("@@ -900 +900 @@\n-x\n+1\n", "x\na\nb\nc\nx\nd\ne\n1\n"),
        (
            "@@\n-d\n+1\n@@ -2 +2 @@\n-x\n+2\n",
            "x\na\nb\nc\nx\n1\ne\n2\n",
        ),
        ("@@\n-e\n+1\n@@\n x\n-a\n+2\n", "x\n2\nb\nc\nx\nd\n1\nx\n"),
    ] {
        assert_eq!(patched(contents, hunks).await.unwrap(), expected, "{hunks}");
    }
    assert_has(
        patched(contents, "@@\n-x\n+1\n").await.unwrap_err(),
        "several places",
    );
    assert_has(
        patched(contents, "@@ -1 +1 @@\n x\n-b\n")
            .await
            .unwrap_err(),
        "does not match",
    );
}

/// A scan of the file for each hunk would pass the limit on comparisons.
#[tokio::test]
async fn thousands_of_misplaced_hunks_apply_and_an_endless_search_is_refused() {
    let contents: String = (0..50_000)
        .map(|number| format!("{{\n{number}\n"))
        .collect();
    let hunks: String = (0..50_000)
        .step_by(10)
        .map(|number| format!("@@ -1,2 +1,2 @@\n {{\n-{number}\n+new\n"))
        .collect();
    assert_eq!(
        patched(&contents, &hunks)
            .await
            .unwrap()
            .matches("new")
            .count(),
        5000
    );

    let alternating = "a\nb\n".repeat(10_000);
    let almost = format!("@@\n{}-b\n", " a\n b\n".repeat(5000));
    assert_has(
        patched(&alternating, &almost).await.unwrap_err(),
        "needs its right line number",
    );
}
