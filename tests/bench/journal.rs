//! Compares the command line's speed on a large journal and on a small one.

use std::time::{Duration, Instant};

use colossus_sdk::{Caller, Colossus, Model};
use serde_json::json;

use crate::support::{Done, Server, Turn, World, eventually};
use crate::{compare, compare_timed};

pub async fn run() {
    let server = Server::answering(|_| Turn::hang_after("x"));
    let small = world_with_events(1000, &server).await;
    let large = world_with_events(1_000_000, &server).await;

    compare_timed(
        "opening after a kill, 1,000,000 events over 1,000",
        21,
        async || time_opening_after_a_kill(&small, &server),
        async || time_opening_after_a_kill(&large, &server),
    )
    .await;

    let list = ["runs", "list", "--limit", "20"];
    compare(
        "listing 20 runs, 1,000,000 events over 1,000",
        21,
        async || assert_eq!(small.cli(&list).code, 0),
        async || assert_eq!(large.cli(&list).code, 0),
    )
    .await;

    println!("verifying 1,000 events: {}", cost_of_verifying(&small));
    println!("verifying 1,000,000 events: {}", cost_of_verifying(&large));
}

/// Makes a workspace whose journal has at least `events` records, and whose model is at `server`.
async fn world_with_events(events: u64, server: &Server) -> World {
    let world = World::new();
    world.configure(server, json!({}));
    let colossus = Colossus::open_workspace(world.path("work"), Caller::cli())
        .home(world.path("home"))
        .discover()
        .model(Model::echo())
        .await
        .unwrap();

    let audit = colossus.audit();
    while audit.records(events, 1).await.unwrap().is_empty() {
        let runs: Vec<_> = (0..50)
            .map(|_| tokio::spawn(colossus.run("hello").into_future()))
            .collect();
        for run in runs {
            run.await.unwrap().unwrap();
        }
    }
    world
}

/// Kills a run during its model call, and times the next command, which must recover that run.
fn time_opening_after_a_kill(world: &World, server: &Server) -> Duration {
    let earlier_requests = server.requests().len();
    let mut child = world.spawn(&["run", "go"]);
    eventually(|| server.requests().len() > earlier_requests);
    child.kill().unwrap();
    child.wait().unwrap();

    let start = Instant::now();
    assert_eq!(world.cli(&["sessions", "new"]).code, 0);
    start.elapsed()
}

/// Runs `audit verify`, and describes its time and its peak memory.
fn cost_of_verifying(world: &World) -> String {
    let timer = ["/usr/bin/time", "-f", "%e s, %M KiB at the peak"];
    let child = world.under(&timer, &["audit", "verify"]).spawn().unwrap();
    let done = Done::of(child);
    assert_eq!(done.json(0)["ok"], true);
    done.stderr.trim().into()
}
