//! The `filesystem.*` tools: what they may reach, and how they read, edit and search.

mod attributes;
mod diffs;
mod names;

use std::os::unix::fs::PermissionsExt;

use colossus_sdk::ToolStatus::{Completed, Denied, Failed};
use serde_json::{Value, json};

use crate::support::{World, assert_has, statuses, try_calls, unconfined};

fn read(path: &str) -> (&'static str, Value) {
    ("filesystem.read", json!({"path": path}))
}

fn write(path: &str) -> (&'static str, Value) {
    ("filesystem.write", json!({"path": path, "content": "new"}))
}

fn replace(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    (
        "filesystem.replace",
        json!({"path": path, "old": old, "new": new}),
    )
}

#[tokio::test]
async fn isolation_stops_every_way_out_and_full_access_does_not() {
    for (sandbox, expected) in [(json!({}), Denied), (unconfined(), Completed)] {
        let world = World::new();
        world.write("outside/file", "old");
        world.link("work/link", "../outside/file");
        world.link("work/folder", world.path("outside"));
        world.link("work/dangling", "../outside/new");
        let absolute = world.path("outside/file");
        let calls = [
            read("../outside/file"),
            read(absolute.to_str().unwrap()),
            read("link"),
            read("missing/../folder/file"),
            ("filesystem.list", json!({"path": "folder"})),
            ("filesystem.search", json!({"pattern": "old", "path": ".."})),
            write("dangling"),
            write("folder/file"),
            write(".git/hooks/pre-commit"),
            write("sub/.GIT/config"),
            write(".colossus/config.yaml"),
        ];
        assert_eq!(
            statuses(&try_calls(world.open_with(sandbox), calls).await),
            [expected; 11]
        );
        assert_eq!(world.read("outside/file") == "old", expected == Denied);
    }
}

#[tokio::test]
async fn the_home_the_state_and_denied_paths_are_out_of_reach_even_with_full_access() {
    let world = World::new();
    [
        "home/config.yaml",
        "work/.env",
        "work/a/b.pem",
        "work/secrets/x/y",
        "work/a/secrets/ok",
    ]
    .iter()
    .for_each(|name| world.write(name, "needle"));
    world.link("work/alias", ".env");
    let open = world.open_with(json!({
        "storage": {"location": "workspace"}, "sandbox": unconfined()["sandbox"],
        "access": {"paths": {"deny": [".env", "*.pem", "./secrets"]}},
    }));
    let [search, list, refused @ ..] = try_calls(
        open,
        [
            (
                "filesystem.search",
                json!({"pattern": "needle", "path": ".."}),
            ),
            ("filesystem.list", json!({"depth": 9})),
            read("../home/config.yaml"),
            read("state.redb"),
            write("state.redb.owners"),
            read("alias"),
            read("a/b.pem"),
            write("secrets/x/y"),
        ],
    )
    .await;
    assert_eq!(
        (&*search.content, &*list.content),
        (
            "a/secrets/ok:1:needle\n",
            ".gitignore\na/\na/secrets/\na/secrets/ok\nalias@\n"
        )
    );
    assert_eq!(statuses(&refused), [Denied; 6]);
}

#[tokio::test]
async fn granted_roots_have_their_modes() {
    let world = World::new();
    ["ro/f", "rw/f", "names/f", "work/f"]
        .iter()
        .for_each(|name| world.write(name, "old"));
    let grants = json!([
        {"root": "../ro", "mode": "read"},
        {"root": world.path("rw/f"), "mode": "write"},
        {"root": "../names", "mode": "metadata"},
    ]);
    let open =
        world.open_with(json!({"sandbox": {"profile": "offline-default", "filesystem": grants}}));
    let list = ("filesystem.list", json!({"path": "../names"}));
    let results = try_calls(
        open,
        [
            read("../ro/f"),
            write("../rw/f"),
            list,
            read("f"),
            write("../ro/f"),
            write("../rw/g"),
            read("../names/f"),
            write("f"),
        ],
    )
    .await;
    assert_eq!(statuses(&results), [[Completed; 4], [Denied; 4]].concat());
}

#[tokio::test]
async fn an_edit_keeps_line_ends_other_bytes_modes_and_links() {
    let world = World::new();
    world.write(
        "work/dos",
        b"\xef\xbb\xbfone\r\ntwo\r\nthree\r\nlatin \xe9\nend\r\n",
    );
    world.write("work/script", "a a");
    world.chmod("work/script", 0o755);
    world.chmod("work/dos", 0o600);
    world.link("work/link", "script");
    world.write("work/control", "");
    let results = try_calls(
        world.open_with(json!({})),
        [
            replace("dos", "one\ntwo", "1\n1.5\n2"),
            replace("dos", "three", "3\n3.5"),
            (
                "filesystem.write",
                json!({"path": "dos", "content": "more\n", "mode": "append"}),
            ),
            (
                "filesystem.replace",
                json!({"path": "link", "old": "a", "new": "b", "replace_all": true}),
            ),
            write("deep/new"),
            replace("script", "b", "c"),
            replace("script", "z", "c"),
            (
                "filesystem.write",
                json!({"path": "script", "content": "", "mode": "create"}),
            ),
        ],
    )
    .await;
    assert_eq!(
        statuses(&results),
        [&[Completed; 5][..], &[Failed; 3]].concat()
    );
    assert_eq!(
        std::fs::read(world.path("work/dos")).unwrap(),
        b"\xef\xbb\xbf1\r\n1.5\r\n2\r\n3\r\n3.5\r\nlatin \xe9\nend\r\nmore\r\n"
    );
    assert!(world.path("work/link").is_symlink() && world.read("work/script") == "b b");
    let mode = |name: &str| {
        world
            .path("work")
            .join(name)
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777
    };
    assert_eq!(
        ["script", "dos", "deep/new"].map(mode),
        [0o755, 0o600, mode("control")]
    );
}

#[tokio::test]
async fn reads_are_paged_and_bounded() {
    let world = World::new();
    world.write("work/line", format!("start{}ERROR", "語".repeat(70_000)));
    world.write(
        "work/huge-line",
        format!("start{}ERROR", "x".repeat(3_000_000)),
    );
    world.write(
        "work/lines",
        (1..=50_000).map(|n| format!("{n}\n")).collect::<String>(),
    );
    std::fs::File::create(world.path("work/sparse"))
        .unwrap()
        .set_len(10 << 30)
        .unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, world.path("work/fifo"), 0o600.into()).unwrap();
    let page = (
        "filesystem.read",
        json!({"path": "lines", "offset": 7, "limit": 2}),
    );
    let open = world.open_with(unconfined());
    let [line, huge, lines, page, refused @ ..] = try_calls(
        open,
        [
            read("line"),
            read("huge-line"),
            read("lines"),
            page,
            read("sparse"),
            read("fifo"),
            read("/dev/zero"),
            write("fifo"),
            replace("sparse", "a", "b"),
        ],
    )
    .await;
    for cut in [&line.content, &huge.content] {
        assert!(
            cut.starts_with("start")
                && cut.contains("ERROR")
                && cut.contains("bytes cut")
                && cut.len() < 64 * 1024
                && !cut.contains('\u{fffd}')
        );
    }
    assert_has(
        &lines.content,
        &format!("the next offset is {}]", lines.content.lines().count()),
    );
    assert!(page.content.starts_with("7\n8\n[lines 7 to 8"));
    assert_eq!(statuses(&refused), [Failed; 5]);
}

#[tokio::test]
async fn search_honours_gitignore_globs_and_its_limit() {
    let world = World::new();
    world.write("work/.gitignore", "target/\r\n*.log\r\n");
    [
        "target/a.rs",
        "src/x.log",
        ".git/config",
        ".ci/run",
        "src/deep/b.rs",
    ]
    .iter()
    .for_each(|name| world.write(&format!("work/{name}"), "hit\n"));
    world.write("work/src/a.rs", "miss\r\nhit\r\n");
    world.write("work/binary", "hit\0");
    let searches = [
        json!({}),
        json!({"path": "src"}),
        json!({"glob": "src/*.rs"}),
        json!({"max_matches": 1}),
        json!({"pattern": "("}),
    ];
    let calls = searches.map(|more| {
        (
            "filesystem.search",
            crate::support::merged(json!({"pattern": "^hit$"}), more),
        )
    });
    let [all, below, globbed, limited, bad] = try_calls(world.open().file_tools(), calls).await;
    assert_eq!(
        all.content,
        ".ci/run:1:hit\nsrc/a.rs:2:hit\nsrc/deep/b.rs:1:hit\n"
    );
    assert_eq!(
        (&*below.content, &*globbed.content),
        ("src/a.rs:2:hit\nsrc/deep/b.rs:1:hit\n", "src/a.rs:2:hit\n")
    );
    assert!(
        limited
            .content
            .starts_with(".ci/run:1:hit\n[there are more")
            && bad.status == Failed
    );
}

#[tokio::test]
async fn a_search_of_many_files_is_in_name_order_and_stops_at_the_first_matches() {
    let world = World::new();
    let names: Vec<_> = (0..900)
        .map(|file| format!("{}/{file:03}", file / 100))
        .collect();
    names
        .iter()
        .for_each(|name| world.write(&format!("work/{name}"), "hay\na needle\n"));
    let colossus = world.open().file_tools().await.unwrap();
    for (most, end) in [
        (900, ""),
        (
            500,
            "[there are more matches; narrow the search, or raise max_matches]",
        ),
    ] {
        let found = colossus
            .call_tool(
                "filesystem.search",
                json!({"pattern": "needle", "max_matches": most}),
            )
            .await
            .unwrap();
        assert_eq!(
            found,
            names[..most]
                .iter()
                .map(|name| format!("{name}:2:a needle\n"))
                .collect::<String>()
                + end
        );
    }
}
