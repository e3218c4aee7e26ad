//! What undo's checkpoints cost a run that changes nothing, against one `git status`.

use std::process::Command;
use std::time::{Duration, Instant};

use colossus_sdk::Colossus;
use serde_json::json;

use crate::compare_timed;
use crate::support::World;
use crate::support::reactive::{call, reactive, say};

const COMMANDS_PER_RUN: usize = 5;
const FILES_PER_FOLDER: usize = 20;
const ROUNDS: usize = 15;

pub async fn run() {
    for file_count in [5_000, 50_000] {
        let world = repository_of(file_count);
        let first_run = time_run(&open(&world, true).await).await;

        // A new handle each time, as at the command line, so the last checkpoint is read from disk.
        let checkpoints = async || {
            let without = time_run(&open(&world, false).await).await;
            let with = time_run(&open(&world, true).await).await;
            with.saturating_sub(without)
        };
        let title = format!("a run's checkpoints over `git status`, {file_count} files");
        compare_timed(
            &title,
            ROUNDS,
            async || time_git_status(&world),
            checkpoints,
        )
        .await;

        let millis = first_run.as_millis();
        println!("  the first run, which copies them all, took {millis} ms");
    }
}

/// Makes a repository of small files, two folders deep.
fn repository_of(file_count: usize) -> World {
    let world = World::new();
    world.write("work/.gitignore", "target/\n*.log\n");
    for number in 0..file_count {
        let folder = number / FILES_PER_FOLDER;
        let path = format!("work/{}/{}/{number}.rs", folder / 20, folder % 20);
        world.write(&path, format!("fn f{number}() {{}}\n"));
    }
    // Both Git and a checkpoint distrust the times of a file that was written just now.
    std::thread::sleep(Duration::from_secs(2));
    world.init_git();
    world
}

async fn open(world: &World, makes_checkpoints: bool) -> Colossus {
    let model = reactive(async |asked| {
        if asked.turn() < COMMANDS_PER_RUN {
            call("shell.run", json!({"command": "true"}))
        } else {
            say("done")
        }
    });
    world
        .open_with(json!({"checkpoints": {"enabled": makes_checkpoints}}))
        .model(model)
        .await
        .unwrap()
}

async fn time_run(colossus: &Colossus) -> Duration {
    let start = Instant::now();
    colossus.run("go").await.unwrap();
    start.elapsed()
}

fn time_git_status(world: &World) -> Duration {
    let start = Instant::now();
    let output = Command::new("git")
        .args(["status", "--short"])
        .current_dir(world.path("work"))
        .output()
        .unwrap();
    assert!(output.status.success());
    start.elapsed()
}
