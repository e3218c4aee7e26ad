use std::time::Duration;

use colossus_sdk::workflow::{Workflow, WorkflowStep};
use serde_json::json;

use crate::compare;
use crate::support::{World, document};

pub async fn foreach() {
    let world = World::new();
    let workflows = world.open().await.unwrap().workflows();
    let each =
        WorkflowStep::foreach("each", "inputs.all", vec![WorkflowStep::emit("one", "${{ inputs.all[index] + item }}")]);
    workflows.register(Workflow::new("w", "1").step(each.max_items(10_000))).await.unwrap();
    let run =
        async |count| assert!(workflows.run("w", "1", json!({"all": vec![1; count]})).await.unwrap().outputs.is_some());
    compare("a foreach of 10,000 over 1,000", 11, async || run(1000).await, async || run(10_000).await).await;
}

async fn waiting(count: usize) -> World {
    let world = World::new();
    world.write("home/config.yaml", document(json!({})));
    let open = colossus_sdk::Colossus::open_workspace(world.path("work"), colossus_sdk::Caller::cli())
        .home(world.path("home"));
    let colossus = open.discover().await.unwrap();
    let wait = WorkflowStep::approval("a", "?").timeout(Duration::from_secs(7 * 86_400));
    colossus.workflows().register(Workflow::new("w", "1").step(wait)).await.unwrap();
    for _ in 0..count / 10 {
        for run in [(); 10]
            .map(|()| colossus.workflows())
            .map(|workflows| tokio::spawn(async move { workflows.run("w", "1", json!({})).await }))
        {
            assert_eq!(run.await.unwrap().unwrap().waiting.len(), 1);
        }
    }
    world
}

pub async fn idle() {
    let (few, many) = (waiting(10).await, waiting(10_000).await);
    let tick = |world: &World| assert_eq!(world.cli(&["workflow", "schedule", "tick"]).code, 0);
    compare("opening, a tick and a drain, 10,000 waiting runs over 10", 21, async || tick(&few), async || tick(&many))
        .await;
}
