//! A worker whose store, files or descriptors fail it.

use std::ops::RangeInclusive;
use std::process::Stdio;

use colossus_sdk::ports::{Entry, Order, Presence, Snapshot, Store, Transaction, Write};
use colossus_sdk::testing::MemoryStore;
use colossus_sdk::{Model, Result};
use serde_json::json;

use crate::support::served::serve;
use crate::support::services::Running;
use crate::support::{Server, Turn, World, assert_has, document, eventually, merged, unconfined};

/// Starts a worker, after a line of shell, and returns once it is ready.
fn start(world: &World, line: &str) -> Running {
    let line = format!(r#"{line}; exec "$0" "$@" 2>../worker.log"#);
    world.write("worker.log", "");
    let worker = Running(
        world
            .under(&["sh", "-ec", &line], &["worker"])
            .stdout(Stdio::null())
            .spawn()
            .unwrap(),
    );
    eventually(|| world.read("worker.log").contains("is ready"));
    worker
}

fn state_outside_the_home(sharing: &str) -> serde_json::Value {
    json!({"storage": {"location": "workspace", "path": "../state.redb", "sharing": sharing}})
}

fn statuses(world: &World) -> Vec<String> {
    let runs = world.cli(&["runs", "list"]).json(0);
    runs.as_array()
        .unwrap()
        .iter()
        .map(|run| run["status"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_worker_reopens_a_state_that_was_deleted_emptied_or_restored() {
    for sharing in ["shared", "exclusive"] {
        let world = World::new();
        world.write(
            "home/config.yaml",
            document(state_outside_the_home(sharing)),
        );
        world.cli(&["run", "first"]).json(0);
        world.cli(&["state", "backup", "../backup"]).json(0);
        let _worker = start(&world, "true");
        for (earlier, loss) in ["cp backup state.redb", ": >state.redb", "rm state.redb"]
            .into_iter()
            .enumerate()
        {
            world.cli(&["run", "lost"]).json(0);
            world.bare(&format!("cd ..; {loss}"));
            eventually(|| world.read("worker.log").matches("is ready").count() == earlier + 2);

            world.cli(&["run", "--queued", "next"]).json(0);
            eventually(|| statuses(&world)[0] == "completed");
            assert_eq!(
                world.cli(&["audit", "verify"]).json(0)["ok"],
                true,
                "{sharing}: {loss}"
            );
        }
    }
}

#[test]
fn a_live_run_is_known_by_the_state_file_alone() {
    let world = World::new();
    let command = json!({"command": "touch started; until [ -e go ]; do sleep 0.05; done"});
    let server = Server::new([Turn::call("shell_run", command), Turn::say("done")]);
    world.configure(
        &server,
        merged(state_outside_the_home("shared"), unconfined()),
    );
    let _worker = start(&world, "true");
    world.cli(&["run", "--queued", "go"]).json(0);
    eventually(|| world.path("work/started").exists());

    std::fs::remove_file(world.path("state.redb.owners")).unwrap();
    world
        .cli(&["echo", "a writer closes the runs of the dead"])
        .json(0);
    assert_eq!(statuses(&world), ["running"]);
    world.write("work/go", "");
    eventually(|| statuses(&world) == ["completed"]);
}

#[test]
fn queued_runs_wait_for_descriptors_that_cannot_be_raised() {
    let world = World::new();
    let server =
        Server::answering(
            |request| match request.body["messages"].as_array().unwrap().len() {
                1 => Turn::call("shell_run", json!({"command": "echo ran >>log; sleep 0.1"})),
                _ => Turn::say("done"),
            },
        );
    world.configure(&server, json!({}));
    for _ in 0..40 {
        world.cli(&["run", "--queued", "go"]).json(0);
    }
    let _worker = start(&world, "ulimit -n 64");
    eventually(|| {
        statuses(&world)
            .iter()
            .all(|status| status != "queued" && status != "running")
    });
    assert_eq!(statuses(&world), ["completed"; 40]);
    assert_eq!(world.read("work/log").lines().count(), 40);
}

#[test]
fn a_worker_raises_its_soft_limit_of_descriptors() {
    let world = World::new();
    world.write("home/config.yaml", document(json!({})));
    let worker = start(&world, "ulimit -n 512; ulimit -Sn 48");
    let limits = std::fs::read_to_string(format!("/proc/{}/limits", worker.0.id())).unwrap();
    let open_files = limits
        .lines()
        .find(|line| line.starts_with("Max open files"))
        .unwrap();
    assert_eq!(open_files.matches("512").count(), 2);
}

/// A store in memory whose commits panic.
struct Panicking(MemoryStore);

impl Store for Panicking {
    fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>> {
        self.0.snapshot()
    }

    fn begin(&self) -> Result<Box<dyn Transaction + '_>> {
        Ok(Box::new(Self(self.0.clone())))
    }

    fn announce(&self, owner: u64) -> Result<Presence> {
        self.0.announce(owner)
    }

    fn is_present(&self, owner: u64) -> Result<bool> {
        self.0.is_present(owner)
    }
}

impl Snapshot for Panicking {
    fn scan(&self, keys: RangeInclusive<&[u8]>, order: Order, limit: usize) -> Result<Vec<Entry>> {
        self.0.snapshot()?.scan(keys, order, limit)
    }
}

impl Transaction for Panicking {
    fn commit(self: Box<Self>, _: Vec<Write>) -> Result<()> {
        panic!("a bug in the store")
    }
}

#[tokio::test]
async fn a_worker_stops_once_a_commit_has_panicked() {
    let world = World::new();
    let colossus = world
        .open()
        .model(Model::echo())
        .store(Panicking(MemoryStore::new()))
        .await
        .unwrap();
    let serving = serve(&colossus.worker()).await;
    assert_has(colossus.run("go").await.unwrap_err(), "a commit panicked");
    assert_has(serving.await.unwrap_err(), "a commit panicked");
}
