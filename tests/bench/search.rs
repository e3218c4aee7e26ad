//! Compares `filesystem.search` with ripgrep, which must be on the `PATH` as `rg`.

use serde_json::json;

use crate::compare;
use crate::support::World;

const FILES: usize = 50_000;
const FILES_PER_MATCH: usize = 1000;
const MATCHES: usize = FILES / FILES_PER_MATCH;

pub async fn run() {
    let world = repository();
    let colossus = world.open().file_tools().await.unwrap();

    let ripgrep = async || {
        let output = world.bare(r"rg -n 'needle_\d' .");
        assert_eq!(output.lines().count(), MATCHES);
    };
    let tool = async || {
        let search = colossus.call_tool("filesystem.search", json!({"pattern": r"needle_\d"}));
        let output = search.await.unwrap();
        assert_eq!(output.lines().count(), MATCHES);
    };
    compare("searching 50,000 files over ripgrep", 21, ripgrep, tool).await;
}

/// Makes a Git repository of files of 4 KiB, with 25 in each folder.
fn repository() -> World {
    let world = World::new();
    let ordinary = "let value = compute(first, second); // an ordinary line of code\n".repeat(64);
    for file in 0..FILES {
        let mut text = ordinary.clone();
        if file % FILES_PER_MATCH == 0 {
            text += "fn needle_7() {}\n";
        }
        let path = format!("work/{}/{}/{file}.rs", file / 1000, file / 25);
        world.write(&path, text);
    }
    world.write("work/.gitignore", "target\n*.log\n");
    world.bare("git init -q");
    world
}
