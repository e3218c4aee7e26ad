//! The state file as people and programs treat it: deleted, added to Git, and searched for what was
//! erased.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, channel};

use colossus_sdk::ports::{Presence, Snapshot, Store, Transaction};
use colossus_sdk::testing::{MemoryStore, ScriptedModel};
use colossus_sdk::{ActionClass, ErrorKind, Model, Result, Tool};
use serde_json::json;

use crate::support::{Done, Nothing, World, assert_has, document};

const SECRET: &str = "zq7private7qz";

/// The files of the world that hold the secret, and the indexes' lists of terms, in which no search
/// could find it.
fn files_with_secret(world: &World) -> String {
    world.bare(&format!(
        "grep -rl {SECRET} .. || true; find .. -name '*.term'"
    ))
}

#[tokio::test]
async fn a_run_whose_state_is_deleted_fails_before_its_next_effect() {
    let world = World::new();
    let folder = world.path("state");
    let doomed = folder.clone();
    let clean = Tool::new(
        ActionClass::Mutation,
        "clean",
        "",
        async move |_: Nothing, _| Ok(std::fs::remove_dir_all(doomed)?),
    );
    let model = ScriptedModel::new().call("clean", json!({})).say("done");
    let colossus = world
        .open()
        .state_dir(folder)
        .model(model.clone())
        .tool(clean)
        .allow("clean")
        .await
        .unwrap();

    let error = colossus.run("go").await.unwrap_err();
    assert_eq!(
        error.kind(),
        ErrorKind::OutcomeUnknown,
        "the call's ending is stored nowhere"
    );
    assert_has(error, "was deleted or replaced");
    assert_eq!(model.requests().len(), 1);
    assert_eq!(
        colossus.run("again").await.unwrap_err().kind(),
        ErrorKind::Storage
    );
}

#[test]
fn a_state_whose_creation_is_killed_or_runs_out_of_space_at_any_size_opens_afterwards() {
    // A write past the limit kills the process, or fails if the signal is ignored.
    for on_limit in ["", "trap '' XFSZ;"] {
        for blocks in [0, 1, 8, 16, 24, 32, 64, 128, 256] {
            let world = World::new();
            world.write("home/config.yaml", document(json!({})));
            let line = format!(r#"{on_limit} ulimit -c 0; ulimit -f {blocks}; exec "$0" "$@""#);
            let limited = Done::of(
                world
                    .under(&["sh", "-c", &line], &["run", "first"])
                    .spawn()
                    .unwrap(),
            );
            assert!(blocks > 1 || limited.code != 0);

            assert_eq!(world.cli(&["run", "second"]).json(0)["output"], "second");
            assert_eq!(world.cli(&["audit", "verify"]).json(0)["ok"], true);
        }
    }
}

#[test]
fn git_add_takes_nothing_of_a_state_wherever_it_is_in_the_repository() {
    for path in [".colossus/state.redb", "data [1]/a* b.redb", "state.redb"] {
        let world = World::new();
        world.write("work/notes", "mine");
        world.write("work/.gitignore", "*.log");
        world.write("work/build.log", "ignored");
        world.write(
            "home/config.yaml",
            document(json!({"storage": {"location": "workspace", "path": path}})),
        );
        world.cli(&["run", SECRET]).json(0);
        world.cli(&["memories", "create", SECRET]).json(0);
        world.cli(&["memories", "search", SECRET]).json(0);

        assert_eq!(
            world.bare("git init -q; git add -A; git ls-files"),
            ".gitignore\nnotes\n"
        );
        assert!(
            world.read("work/.gitignore").lines().count() <= 4,
            "each line is added once"
        );
    }
}

#[tokio::test]
async fn an_erased_session_and_its_memory_leave_no_bytes_in_any_file() {
    for sharing in ["shared", "exclusive"] {
        let world = World::new();
        let open = world.open_with(json!({"storage": {"sharing": sharing}}));
        let colossus = open.model(Model::echo()).await.unwrap();
        let kept = colossus.sessions().create().await.unwrap().id;
        let erased = colossus.sessions().create().await.unwrap().id;
        for repeats in [1, 3, 40, 900, 2] {
            colossus.run("something else").session(kept).await.unwrap();
            colossus
                .run(format!("{SECRET} ").repeat(repeats))
                .session(erased)
                .await
                .unwrap();
        }
        colossus
            .memories()
            .create_in_session(erased, SECRET)
            .await
            .unwrap();
        assert_eq!(
            colossus
                .memories()
                .search(SECRET, Some(erased), 1)
                .await
                .unwrap()
                .len(),
            1
        );
        assert_has(files_with_secret(&world), "memory-index");

        colossus.sessions().erase(erased).await.unwrap();
        assert_eq!(files_with_secret(&world), "");
        colossus.run("more").session(kept).await.unwrap();
        assert_eq!(colossus.sessions().messages(kept).await.unwrap().len(), 12);
        assert!(colossus.audit().verify().await.unwrap().ok);
    }
}

#[test]
fn an_erasure_that_is_killed_before_its_purge_is_finished_by_the_next_writer() {
    let world = World::new();
    world.write(
        "home/config.yaml",
        document(json!({"storage": {"location": "workspace", "path": "../state.redb"}})),
    );
    let run = world
        .cli(&["run", &format!("{SECRET} ").repeat(900)])
        .json(0);
    let session = run["session_id"].as_str().unwrap();
    world
        .cli(&[
            "memories",
            "create",
            SECRET,
            "--scope",
            "session",
            "--session",
            session,
        ])
        .json(0);
    world.cli(&["memories", "index", "rebuild"]).json(0);

    // A reader's lock keeps the purge waiting.
    let reader =
        redb::backends::FileBackend::new(std::fs::File::open(world.path("state.redb")).unwrap());
    let byte = std::ops::Bound::Included((1 << 61) - 1);
    assert!(redb::StorageBackend::try_lock_shared_range(&reader, byte, byte).unwrap());
    let mut erasing = world.spawn(&["sessions", "erase", session]);
    crate::support::eventually(|| world.cli(&["sessions", "list"]).json(0) == json!([]));
    erasing.kill().and_then(|()| erasing.wait()).unwrap();
    drop(reader);
    assert_has(files_with_secret(&world), "memory-index");

    world.cli(&["run", "next"]).json(0);
    assert_eq!(files_with_secret(&world), "");
    assert_eq!(world.cli(&["audit", "verify"]).json(0)["ok"], true);
}

/// A store in memory whose presence does not end until it is told to.
struct SlowToClose {
    inner: MemoryStore,
    release: Mutex<Option<Receiver<()>>>,
}

struct Lingering(Mutex<Receiver<()>>);

impl Drop for Lingering {
    fn drop(&mut self) {
        let _ = self.0.lock().unwrap().recv();
    }
}

impl Store for SlowToClose {
    fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>> {
        self.inner.snapshot()
    }

    fn begin(&self) -> Result<Box<dyn Transaction + '_>> {
        self.inner.begin()
    }

    fn announce(&self, _: u64) -> Result<Presence> {
        Ok(Box::new(Lingering(Mutex::new(
            self.release.lock().unwrap().take().unwrap(),
        ))))
    }

    fn is_present(&self, _: u64) -> Result<bool> {
        Ok(true)
    }
}

#[tokio::test]
async fn dropping_the_last_handle_returns_while_the_store_is_still_closing() {
    let world = World::new();
    let (release, released) = channel();
    let store = SlowToClose {
        inner: MemoryStore::new(),
        release: Mutex::new(Some(released)),
    };
    let colossus = world.open().store(store).await.unwrap();
    colossus.sessions().create().await.unwrap();
    drop(colossus);
    release.send(()).unwrap();
}
