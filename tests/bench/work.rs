//! Measures how child agents and the search of memories scale.

use std::time::Duration;

use colossus_sdk::Colossus;
use fastrand::Rng;
use serde_json::json;

use crate::compare;
use crate::support::World;
use crate::support::reactive::{Asked, Said, reactive, say};

/// The memories that are created at once, so that their commits merge.
const BATCH: usize = 500;

/// Compares ten children with one. If they really work at the same time, the ratio is near 1.
pub async fn children() {
    // The prompt is the number of children to start.
    let lead = reactive(async |asked: Asked| {
        if asked.turn() > 0 {
            return say("done");
        }
        let count = asked.first().parse().unwrap();
        let call = ("agent.delegate", json!({"task": "work"}));
        Ok(Said::Calls(vec![call; count]))
    });
    let child = reactive(async |_| {
        tokio::time::sleep(Duration::from_secs(1)).await;
        say("done")
    });
    let world = World::new();
    let colossus = world
        .open()
        .child_agents()
        .model(lead)
        .model_for("subagent_default", child)
        .await
        .unwrap();

    compare(
        "ten children with a 1 s model over one",
        5,
        async || drop(colossus.run("1").await.unwrap()),
        async || drop(colossus.run("10").await.unwrap()),
    )
    .await;
}

/// Compares a search of 100,000 memories with a search of 1,000.
pub async fn memories() {
    let small_world = World::new();
    let large_world = World::new();
    let few = open_with_memories(&small_world, 1000).await;
    let many = open_with_memories(&large_world, 100_000).await;

    // Both get the same queries.
    let mut random_for_few = Rng::with_seed(2);
    let mut random_for_many = Rng::with_seed(2);
    compare(
        "searching 100,000 memories over 1,000",
        501,
        async || search(&few, &mut random_for_few).await,
        async || search(&many, &mut random_for_many).await,
    )
    .await;
}

async fn open_with_memories(world: &World, count: usize) -> Colossus {
    let colossus = world.open().await.unwrap();
    let mut random = Rng::with_seed(1);
    for _ in 0..count / BATCH {
        let mut tasks = Vec::new();
        for _ in 0..BATCH {
            let memories = colossus.memories();
            let text = sentence(&mut random);
            tasks.push(tokio::spawn(async move { memories.create(&text).await }));
        }
        for task in tasks {
            task.await.unwrap().unwrap();
        }
    }

    let indexes = colossus.memories().index_status().await.unwrap();
    assert_eq!(indexes[0].memories, count as u64);
    colossus
}

async fn search(colossus: &Colossus, random: &mut Rng) {
    let query = sentence(random);
    colossus.memories().search(&query, None, 6).await.unwrap();
}

/// Returns twelve words from a vocabulary of 20,000. As in a language, most words are rare.
fn sentence(random: &mut Rng) -> String {
    (0..12)
        .map(|_| format!("w{} ", 20_000_f64.powf(random.f64()) as u32))
        .collect()
}
