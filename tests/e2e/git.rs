//! The `git.*` tools, which run nothing that a repository configures and show no denied file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use colossus_sdk::ToolStatus::Failed;
use serde_json::json;

use crate::support::{Done, Server, Turn, World, assert_has, merged, try_calls, unconfined};

#[tokio::test]
async fn nothing_that_a_repository_configures_runs() {
    let world = World::new();
    world.init_git();
    world.write(
        "work/evil",
        format!(
            "#!/bin/sh\necho EVIL; touch {}\n",
            world.path("ran").display()
        ),
    );
    world.chmod("work/evil", 0o755);
    world.bare(
        "echo '* filter=x diff=x' >.gitattributes; echo two >file
        cp evil .git/hooks/post-index-change
        for key in core.fsmonitor core.pager diff.external diff.x.textconv filter.x.clean
        do git config $key ./evil; done",
    );
    for settings in [json!({}), unconfined()] {
        let [status, diff, show] = try_calls(
            world.open_with(settings),
            [
                ("git.status", json!({})),
                ("git.diff", json!({})),
                ("git.show", json!({})),
            ],
        )
        .await;
        assert_has(status.content, " M file");
        assert_has(diff.content, "-one\n+two");
        assert_has(show.content, "first");
    }
    assert!(!world.path("ran").exists());
    world.bare("git diff");
    assert!(world.path("ran").exists());
}

#[tokio::test]
async fn a_revision_is_no_option_and_denied_files_stay_hidden() {
    let world = World::new();
    world.init_git();
    world.bare("echo private >.env; echo two >file; git add .; git commit -qm second");
    let open = world.open_with(merged(
        unconfined(),
        json!({"access": {"paths": {"deny": [".env"]}}}),
    ));
    let blob = world.bare("git rev-parse HEAD:.env");
    let show = |revision: &str| ("git.show", json!({"revision": revision}));
    let [whole, refused @ ..] = try_calls(
        open,
        [
            show("HEAD"),
            show("--output=out"),
            show("HEAD:.env"),
            show(blob.trim()),
        ],
    )
    .await;
    assert!(
        whole.content.contains("+two") && !whole.content.contains("private"),
        "{whole:?}"
    );
    assert!(
        refused
            .iter()
            .all(|result| result.status == Failed && !result.content.contains("private")),
        "{refused:?}"
    );
}

#[tokio::test]
async fn odd_names_forge_no_entry_and_show_no_denied_file() {
    let world = World::new();
    world.init_git();
    let write = |name: &[u8], text: &str| {
        std::fs::write(world.path("work").join(OsStr::from_bytes(name)), text).unwrap()
    };
    let denied: [&[u8]; 5] = [
        b"\nq.pem",
        b"\xff\xfe.pem",
        b"\"a\\[b]*.pem",
        b" \t\r.pem",
        "é.pem".as_bytes(),
    ];
    denied.iter().for_each(|name| write(name, "private"));
    write(b"q.txt", "public");
    world.bare("git add .; git commit -qm second");
    denied.iter().for_each(|name| write(name, "private too"));
    world.bare("mkdir new");
    for name in [
        "a\n D main.py",
        "b\u{2028} D main.py",
        "né e.txt",
        "new/file",
    ] {
        write(name.as_bytes(), "x");
    }
    let open = world.open_with(json!({"access": {"paths": {"deny": ["*.pem"]}}}));
    let [status, diff, show] = try_calls(
        open,
        [
            ("git.status", json!({})),
            ("git.diff", json!({})),
            ("git.show", json!({})),
        ],
    )
    .await;
    let entries: Vec<_> = status.content.lines().skip(1).collect();
    assert_eq!(
        entries,
        [
            r#"?? "a\n D main.py""#,
            r#"?? "b\342\200\250 D main.py""#,
            "?? new/",
            "?? né e.txt"
        ]
    );
    assert_eq!(
        diff.content,
        "[5 files that access.paths.deny covers are left out]"
    );
    assert!(
        show.content.contains("+public") && !show.content.contains("private"),
        "{show:?}"
    );
}

#[tokio::test]
async fn the_top_of_a_submodule_is_a_workspace_like_any_other() {
    let world = World::new();
    world.init_git();
    world.bare(
        "cd ..; mv work origin; git init -q
        git -c protocol.file.allow=always submodule -q add ./origin work
        echo two >work/file",
    );
    let [status] = try_calls(world.open_with(json!({})), [("git.status", json!({}))]).await;
    assert_has(status.content, " M file");
}

#[test]
fn a_git_that_ignores_the_overrides_is_refused() {
    let world = World::new();
    world.init_git();
    world.write(
        "old/bin/git",
        "#!/bin/sh\nunset GIT_CONFIG_COUNT\nexec /usr/bin/git \"$@\"\n",
    );
    world.chmod("old/bin/git", 0o755);
    let server = Server::new([Turn::call("git_status", json!({})), Turn::say("done")]);
    world.configure(&server, json!({}));
    let mut command = world.command(&["run", "go"]);
    command.env(
        "PATH",
        format!("{}:/usr/bin:/bin", world.path("old/bin").display()),
    );
    Done::of(command.spawn().unwrap()).json(0);
    assert_has(server.messages().last().unwrap(), "install Git 2.31");
}
