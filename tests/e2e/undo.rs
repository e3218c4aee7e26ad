//! Undo takes back what a run did to files, and loses nothing else.

use std::path::{Path, PathBuf};
use std::time::Duration;

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{Colossus, ErrorKind, RunInfo, Tool, Undone};
use serde_json::{Value, json};

use crate::support::*;

const CREDENTIAL: &str = "a-long-secret-value";
/// Every name, kind, mode, link target and content in the workspace.
const INVENTORY: &str = concat!(
    "find . -path ./.git -prune -o -path ./.colossus -prune -o -printf '%p %y %m %l\\n' ",
    "| sort | cat -v; ",
    "find . -path ./.git -prune -o -type f -exec sha256sum {} + | sort | cat -v",
);

fn write(path: &str, content: &str) -> (&'static str, Value) {
    (
        "filesystem.write",
        json!({"path": path, "content": content}),
    )
}

fn sh(line: &str) -> (&'static str, Value) {
    ("shell.run", json!({"command": line}))
}

async fn run<const N: usize>(
    world: &World,
    more: Value,
    calls: [(&str, Value); N],
) -> (Colossus, RunInfo) {
    let model = ScriptedModel::new().calls(calls).say("done");
    let colossus = world
        .open_with(more)
        .credential("key", CREDENTIAL)
        .model(model)
        .await
        .unwrap();
    let run = colossus.run("go").await.unwrap();
    (colossus, run)
}

async fn run_and_undo<const N: usize>(
    world: &World,
    more: Value,
    calls: [(&str, Value); N],
) -> Undone {
    let (colossus, run) = run(world, more, calls).await;
    colossus.runs().undo(run.id).await.unwrap()
}

fn left(undone: &Undone) -> Vec<&str> {
    undone.not_undone.iter().map(|left| &*left.what).collect()
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| {
            if path.is_dir() {
                files_below(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

/// Whether the undo store has a copy of this content.
fn has_copy(world: &World, content: &str) -> bool {
    let name = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(content));
    files_below(&world.path("home"))
        .iter()
        .any(|path| path.ends_with(&name))
}

#[tokio::test]
async fn it_restores_every_file_or_none() {
    let world = World::new();
    world.write("work/edited", b"\xff\x00binary");
    world.write("work/gone", "bye\n");
    world.chmod("work/gone", 0o750);
    world.write(
        "work/settings.ini",
        format!("key = {CREDENTIAL}\nhost = db1\n"),
    );
    let calls = [
        write("edited", "one"),
        write("new/made", "x"),
        sh("touch ran; echo more >> edited"),
        ("filesystem.read", json!({"path": "edited"})),
        write("edited", "two"),
        (
            "patch.apply",
            json!({"patch": "--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-bye\n"}),
        ),
        write("settings.ini", "host = db2\n"),
    ];
    let (colossus, run) = run(&world, json!({}), calls).await;

    world.write("work/new/made", "mine");
    let refused = colossus.runs().undo(run.id).await.unwrap_err();
    assert_eq!(
        (refused.kind(), world.read("work/edited")),
        (ErrorKind::Conflict, "two".into())
    );
    assert_has(refused, "new/made");
    world.write("work/new/made", "x");
    let denied = world
        .open_with(json!({}))
        .deny("filesystem.write")
        .await
        .unwrap()
        .runs()
        .undo(run.id)
        .await;
    assert_eq!(denied.unwrap_err().kind(), ErrorKind::Denied);

    let undone = colossus.runs().undo(run.id).await.unwrap();
    assert_eq!(
        undone.restored,
        ["edited", "gone", "new/made", "ran", "settings.ini"]
    );
    assert!(undone.not_undone.is_empty(), "{undone:?}");
    assert_eq!(
        world.bare("stat -c %a gone; cat gone; ls new"),
        "750\nbye\n"
    );
    assert_eq!(
        std::fs::read(world.path("work/edited")).unwrap(),
        b"\xff\x00binary"
    );
    assert_has(world.read("work/settings.ini"), CREDENTIAL);
    assert_eq!(
        std::fs::read_to_string(undone.replaced_files.unwrap().join("edited")).unwrap(),
        "two"
    );
    assert!(
        colossus
            .runs()
            .undo(run.id)
            .await
            .unwrap()
            .restored
            .is_empty()
    );
}

#[tokio::test]
async fn it_takes_back_whatever_a_command_does_to_files() {
    let world = World::new();
    world.bare(
        "mkdir -p src/deep empty swapped moved; echo a >src/deep/a; echo b >moved/b; \
         echo c >swapped/c; echo draft >draft.md
        echo s >script; chmod 755 script; echo p >plain; echo f >file; ln -s draft.md link; \
         ln -s /etc/passwd outside
        echo odd >\"$(printf 'caf\\351\\nx')\"; echo same >size",
    );
    let before = world.bare(INVENTORY);
    let line =
        "rm -r src empty swapped draft.md outside caf*; mv moved elsewhere; chmod 644 script; \
         echo SAME >size
        echo now-a-file >swapped; rm file; mkdir file; echo x >file/x; ln -sf plain link; \
         rm plain; ln -s script plain
        mkdir -p made/inner; echo y >made/inner/y";
    let (colossus, run) = run(&world, json!({}), [sh(line), sh("echo z >>made/inner/y")]).await;
    assert_ne!(world.bare(INVENTORY), before);

    let undone = colossus.runs().undo(run.id).await.unwrap();
    assert_eq!((world.bare(INVENTORY), left(&undone)), (before, vec![]));
    let saves = event_types(&colossus)
        .await
        .iter()
        .filter(|kind| *kind == "workspace.saved")
        .count();
    assert_eq!(
        saves, 2,
        "commands that follow each other share their checkpoints"
    );
}

#[tokio::test]
async fn ignored_files_and_env_files_are_not_copied() {
    let world = World::new();
    world.write("work/.gitignore", "build/\n*.log\n");
    world.write("work/api/.gitignore", "!keep.log\n");
    for name in [
        "build/out",
        "debug.log",
        "api/keep.log",
        "api/.env",
        "source",
    ] {
        world.write(&format!("work/{name}"), name);
    }
    let undone = run_and_undo(
        &world,
        json!({}),
        [sh(
            "echo new >build/out; echo new >api/.env; rm api/keep.log .gitignore",
        )],
    )
    .await;

    assert_eq!(
        ["source", "api/keep.log"].map(|content| has_copy(&world, content)),
        [true; 2]
    );
    assert_eq!(
        ["api/.env", "build/out"].map(|content| has_copy(&world, content)),
        [false; 2]
    );
    assert_eq!(
        (&undone.restored[..], left(&undone)),
        (
            &[".gitignore".to_owned(), "api/keep.log".into()][..],
            vec!["api/.env"]
        )
    );
    assert_eq!(
        world.read("work/debug.log"),
        "debug.log",
        "a file that is no longer ignored is not new"
    );
}

#[tokio::test]
async fn it_never_deletes_an_only_copy() {
    let off = json!({"checkpoints": {"enabled": false}});
    let cases = [
        (json!({}), "old.log", "cp old.log new.md; rm old.log"),
        (json!({}), ".env", "mv .env new.md"),
        (json!({}), "data/old", "mv data/old new.md"),
        (off, "old.md", "rm old.md"),
    ];
    for (more, old, line) in cases {
        let world = World::new();
        world.write("work/.gitignore", "*.log\ndata/\n");
        world.write(&format!("work/{old}"), "a week of work");
        std::thread::sleep(Duration::from_millis(50));
        let copy = if line.contains("new.md") {
            sh("true")
        } else {
            write("new.md", "a week of work")
        };
        let undone = run_and_undo(&world, more, [copy, sh(line)]).await;
        assert_eq!(world.read("work/new.md"), "a week of work", "{line}");
        assert!(left(&undone).contains(&"new.md"), "{undone:?}");
    }
}

#[tokio::test]
async fn new_files_go_where_nothing_of_value_was_lost() {
    let world = World::new();
    world.bare(
        "echo __pycache__/ >.gitignore; mkdir __pycache__ data; touch __pycache__/a.pyc; \
         echo a >data/a; echo b >data/b; echo c >c; sleep 0.05",
    );
    let undone = run_and_undo(
        &world,
        json!({}),
        [write("new.py", "x"), sh("rm -r __pycache__")],
    )
    .await;
    assert_eq!(
        (&undone.restored[..], left(&undone)),
        (&["new.py".to_owned()][..], vec!["__pycache__"])
    );

    let before = world.bare(INVENTORY);
    let undone = run_and_undo(
        &world,
        json!({}),
        [sh(
            "mv c d; echo more >>d; echo data/ >>.gitignore; rm data/a; echo new >data/b",
        )],
    )
    .await;
    assert_eq!((world.bare(INVENTORY), left(&undone)), (before, vec![]));
}

#[tokio::test]
async fn what_a_person_edits_between_commands_stays() {
    let world = World::new();
    world.write("work/theirs", "old");
    world.write("work/old/a", "a");
    let work = world.path("work");
    let person = Tool::read("think", "", async move |_: Nothing, _| {
        tokio::time::sleep(Duration::from_millis(60)).await;
        std::fs::write(work.join("theirs"), "new")?;
        std::fs::write(work.join("notes"), "mine")?;
        std::fs::rename(work.join("old"), work.join("renamed"))?;
        tokio::time::sleep(Duration::from_millis(60)).await;
        Ok("done")
    });
    let model = ScriptedModel::new()
        .calls([sh("touch one"), ("think", json!({})), sh("touch two")])
        .say("done");
    let colossus = world
        .open_with(json!({}))
        .tool(person)
        .model(model)
        .await
        .unwrap();
    let undone = colossus
        .runs()
        .undo(colossus.run("go").await.unwrap().id)
        .await
        .unwrap();
    assert_eq!(left(&undone), ["theirs", "renamed/a", "notes"]);
    assert_eq!(
        world.bare("ls; cat theirs notes renamed/a"),
        "notes\nold\nrenamed\ntheirs\nnewminea"
    );
}

#[tokio::test]
async fn a_secret_of_which_no_copy_can_be_kept_is_not_overwritten() {
    let world = World::new();
    world.write("work/.env", "TOKEN=tok-7f3a91c2e5d8\n");
    let append = (
        "filesystem.write",
        json!({"path": ".env", "content": "DEBUG=true\n", "mode": "append"}),
    );
    let [overwritten, _] = try_calls(
        world.open_with(json!({})),
        [write(".env", "DEBUG=true\n"), append],
    )
    .await;
    assert_has(overwritten.content, "no copy of that can be kept");
    assert_eq!(
        world.read("work/.env"),
        "TOKEN=tok-7f3a91c2e5d8\nDEBUG=true\n"
    );
}

#[tokio::test]
async fn copies_are_encrypted_with_the_state_and_erased_with_their_session() {
    let world = World::new();
    world.write("work/draft", "first draft");
    world.write("work/kept", "kept");
    let model = ScriptedModel::new()
        .calls([sh("rm draft")])
        .say("done")
        .calls([sh("rm kept")])
        .say("done");
    let colossus = world
        .open_with(json!({}))
        .keys(keys())
        .model(model)
        .await
        .unwrap();
    let first = colossus.run("go").await.unwrap();
    let second = colossus.run("go").await.unwrap();
    let mut stored = files_below(&world.path("home"));
    stored.retain(|path| path.ends_with("latest") || path.parent().unwrap().ends_with("objects"));
    assert!(
        stored.len() > 2
            && stored
                .iter()
                .all(|path| std::fs::read(path).unwrap().starts_with(b"k1\n"))
    );

    assert!(has_copy(&world, "first draft"));
    colossus.sessions().erase(first.session_id).await.unwrap();
    assert!(!has_copy(&world, "first draft"));
    assert_eq!(
        colossus.runs().undo(second.id).await.unwrap().restored,
        ["kept"]
    );
}

#[test]
fn what_a_command_removed_before_its_host_died_comes_back() {
    let world = World::new();
    world.write("work/draft.md", "a week of work");
    world.write("work/notes", "from before");
    let server = Server::new([Turn::call(
        "shell_run",
        sh("rm draft.md; touch started; sleep 60").1,
    )]);
    world.configure(&server, json!({}));
    let mut victim = world.spawn(&["run", "go"]);
    eventually(|| world.path("work/started").exists());
    victim.kill().unwrap();
    victim.wait().unwrap();
    world.write("work/notes", "written since");

    let runs = world.cli(&["runs", "list"]).json(0);
    let undone = world
        .cli(&["runs", "undo", runs[0]["id"].as_str().unwrap()])
        .json(0);
    assert_eq!(undone["restored"], json!(["draft.md"]));
    assert_eq!(world.read("work/notes"), "written since");
    let earlier = Path::new(undone["earlier_files"].as_str().unwrap()).join("notes");
    assert_eq!(std::fs::read_to_string(earlier).unwrap(), "from before");
    assert_eq!(world.read("work/draft.md"), "a week of work");
}
