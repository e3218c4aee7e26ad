use std::time::Duration;

use colossus_sdk::Colossus;
use serde_json::json;

use crate::compare;
use crate::support::World;
use crate::support::reactive::{Asked, Said, reactive, say};

pub async fn children() {
    let lead = reactive(async |asked: Asked| match asked.turn() {
        0 => Ok(Said::Calls(vec![("agent.delegate", json!({"task": "work"})); asked.first().parse().unwrap()])),
        _ => say("done"),
    });
    let child = reactive(async |_| {
        tokio::time::sleep(Duration::from_secs(1)).await;
        say("done")
    });
    let world = World::new();
    let colossus = world.open().child_agents().model(lead).model_for("subagent_default", child).await.unwrap();
    let run = async |count: &str| drop(colossus.run(count).await.unwrap());
    compare("ten children with a 1 s model over one", 5, async || run("1").await, async || run("10").await).await;
}

/// Twelve words of 20,000, drawn so that a word's frequency falls as in a language.
fn sentence(random: &mut fastrand::Rng) -> String {
    (0..12).map(|_| format!("w{} ", 20_000_f64.powf(random.f64()) as u32)).collect()
}

async fn remembering(world: &World, count: usize) -> Colossus {
    let (colossus, mut random) = (world.open().await.unwrap(), fastrand::Rng::with_seed(1));
    for _ in 0..count / 500 {
        let creating: Vec<_> = (0..500)
            .map(|_| (colossus.memories(), sentence(&mut random)))
            .map(|(all, text)| tokio::spawn(async move { all.create(&text).await }))
            .collect();
        for created in creating {
            created.await.unwrap().unwrap();
        }
    }
    assert_eq!(colossus.memories().index_status().await.unwrap()[0].memories, count as u64);
    colossus
}

pub async fn memories() {
    let worlds = [World::new(), World::new()];
    let (few, many) = (remembering(&worlds[0], 1000).await, remembering(&worlds[1], 100_000).await);
    let search = async |colossus: &Colossus, random: &mut _| {
        drop(colossus.memories().search(&sentence(random), None, 6).await.unwrap())
    };
    let [mut one, mut same] = [2, 2].map(fastrand::Rng::with_seed);
    compare(
        "searching 100,000 memories over 1,000",
        501,
        async || search(&few, &mut one).await,
        async || search(&many, &mut same).await,
    )
    .await;
}
