//! Measures what a worker adds to a run, and how workers scale on PostgreSQL.

use std::time::{Duration, Instant};

use colossus_sdk::{Caller, Colossus, RunStatus};
use serde_json::json;

use crate::support::database::Database;
use crate::support::reactive::{Asked, call, reactive, say};
use crate::support::served::{ALL_SCOPES, App, serve};
use crate::support::services::Running;
use crate::support::{Server, Turn, World, mirror};
use crate::{compare, peak_mib};

pub async fn turns() {
    let model = reactive(async |asked: Asked| match asked.first() {
        "hang" => std::future::pending().await,
        _ if asked.turn() < 20 => call("mirror", json!({"text": "x".repeat(1000)})),
        _ => say("done"),
    });
    let world = World::new();
    let embedded = world
        .open()
        .model(model)
        .tool(mirror("mirror"))
        .await
        .unwrap();
    let worker = embedded.worker().public_api(world.path("api"));
    let app = App::enroll(&worker, "bench", &ALL_SCOPES, &["mirror"]).await;
    let _serving = serve(&worker).await;
    let connected = app.connect(&world).await.unwrap();
    compare(
        "21 turns through a worker over embedded",
        51,
        async || drop(embedded.run("go").await.unwrap()),
        async || drop(connected.run("go").await.unwrap()),
    )
    .await;

    peak_mib();
    let mut watched = Vec::new();
    for _ in 0..1000 {
        let id = connected.run("hang").queue(None).await.unwrap().id;
        watched.push((id, connected.runs().watch(id, None).await.unwrap()));
    }
    while connected
        .runs()
        .list()
        .limit(1000)
        .await
        .unwrap()
        .iter()
        .any(|run| run.status != RunStatus::Running)
    {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    println!(
        "1,000 watched runs, with their client in the same process: {:.0} MiB at the peak",
        peak_mib()
    );
    embedded.shutdown().await;
}

pub async fn postgres() {
    const RUNS: usize = 200;
    const TURNS: usize = 10;
    let database = Database::start();
    for clients in [1, 4] {
        let report = database.sh(&format!("pgbench -iq -s 4; pgbench -N -T 3 -c {clients}"));
        println!(
            "pgbench -N, {clients} clients: {}",
            report.lines().find(|line| line.starts_with("tps")).unwrap()
        );
    }
    for workers in [1, 2, 4] {
        let server = Server::answering(|request| {
            match request.body["messages"].as_array().unwrap().len() / 2 + 1 {
                TURNS => Turn::say("done"),
                _ => Turn::call("echo", json!({"message": "x"})),
            }
        });
        let world = World::new();
        world.configure(
            &server,
            crate::support::merged(
                database.document(30_000),
                json!({"storage": {"postgres": {"schema": format!("s{workers}")}}}),
            ),
        );
        let open = Colossus::open_workspace(world.path("work"), Caller::cli())
            .home(world.path("home"))
            .discover();
        let colossus = open.postgres(database.url()).await.unwrap();
        for _ in 0..RUNS {
            colossus.run("go").queue(None).await.unwrap();
        }
        let once = || {
            world
                .command(&["worker", "--max-runs", "16", "--once"])
                .env("COLOSSUS_DATABASE_URL", database.url())
                .spawn()
                .unwrap()
        };
        std::sync::LazyLock::force(&crate::support::BINARY);
        let start = Instant::now();
        let all: Vec<_> = (0..workers).map(|_| Running(once())).collect();
        all.into_iter()
            .for_each(|mut worker| assert!(worker.0.wait().unwrap().success()));
        let rate = (RUNS * TURNS) as f64 / start.elapsed().as_secs_f64();
        assert!(
            colossus
                .runs()
                .list()
                .limit(RUNS)
                .await
                .unwrap()
                .iter()
                .all(|run| run.status == RunStatus::Completed)
        );
        println!("{workers} workers on PostgreSQL: {rate:.0} turns a second");
    }
}
