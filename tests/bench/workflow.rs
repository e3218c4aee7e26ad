//! Measures how workflows scale: long loops, many waiting runs, and many subscriptions.

use std::time::Duration;

use colossus_sdk::workflow::{Subscription, Workflow, WorkflowStep};
use colossus_sdk::{Caller, Colossus};
use serde_json::json;

use crate::compare;
use crate::support::{World, document};

const WEEK: Duration = Duration::from_secs(7 * 86_400);
/// The runs that are started at once, so that their commits merge.
const BATCH: usize = 10;

/// Compares a `foreach` of 10,000 items with one of 1,000.
pub async fn foreach() {
    let world = World::new();
    let workflows = world.open().await.unwrap().workflows();
    let body = WorkflowStep::emit("one", "${{ inputs.all[index] + item }}");
    let step = WorkflowStep::foreach("each", "inputs.all", vec![body]).max_items(10_000);
    let definition = Workflow::new("w", "1").step(step);
    workflows.register(definition).await.unwrap();

    let run = async |items| {
        let inputs = json!({"all": vec![1; items]});
        let finished = workflows.run("w", "1", inputs).await.unwrap();
        assert!(finished.outputs.is_some());
    };
    compare(
        "a foreach of 10,000 over 1,000",
        11,
        async || run(1000).await,
        async || run(10_000).await,
    )
    .await;
}

/// Measures whether runs that only wait make a tick slower.
pub async fn idle() {
    let few = world_with_waiting_runs(10).await;
    let many = world_with_waiting_runs(10_000).await;
    compare(
        "opening, a tick and a drain, 10,000 waiting runs over 10",
        21,
        async || tick(&few, "schedule"),
        async || tick(&many, "schedule"),
    )
    .await;
}

/// Measures a tick that finds no new event, with more subscriptions and with more old events.
pub async fn idle_subscriptions() {
    let usual = world_with_subscriptions(60, 150).await;
    let more_subscriptions = world_with_subscriptions(600, 150).await;
    let more_events = world_with_subscriptions(60, 1500).await;

    compare(
        "opening and a tick with nothing new, 600 subscriptions over 60",
        11,
        async || tick(&usual, "subscription"),
        async || tick(&more_subscriptions, "subscription"),
    )
    .await;
    compare(
        "the same with 60 subscriptions, after 1,500 tool calls over 150",
        11,
        async || tick(&usual, "subscription"),
        async || tick(&more_events, "subscription"),
    )
    .await;
}

/// Ticks one kind of trigger in a new process, which remembers nothing of the tick before.
fn tick(world: &World, trigger: &str) {
    assert_eq!(world.cli(&["workflow", trigger, "tick"]).code, 0);
}

async fn world_with_waiting_runs(count: usize) -> World {
    let world = World::new();
    let workflows = open_as_the_command(&world).await.workflows();
    let approval = WorkflowStep::approval("a", "?").timeout(WEEK);
    let definition = Workflow::new("w", "1").step(approval);
    workflows.register(definition).await.unwrap();

    for _ in 0..count / BATCH {
        let mut tasks = Vec::new();
        for _ in 0..BATCH {
            let workflows = workflows.clone();
            let run = async move { workflows.run("w", "1", json!({})).await };
            tasks.push(tokio::spawn(run));
        }
        for task in tasks {
            let run = task.await.unwrap().unwrap();
            assert_eq!(run.waiting.len(), 1);
        }
    }
    world
}

/// Makes subscriptions that have already examined the events of `calls` tool calls. None matched.
async fn world_with_subscriptions(count: usize, calls: usize) -> World {
    let world = World::new();
    let colossus = open_as_the_command(&world).await;
    let definition = Workflow::new("w", "1").step(WorkflowStep::emit("one", "1"));
    colossus.workflows().register(definition).await.unwrap();

    let subscriptions = colossus.workflows().subscriptions();
    for _ in 0..count {
        let failures = Subscription::to("run.failed");
        subscriptions
            .create("w", "1", failures, None)
            .await
            .unwrap();
    }
    for _ in 0..calls {
        let arguments = json!({"message": "x"});
        colossus.call_tool("echo", arguments).await.unwrap();
    }
    assert!(subscriptions.tick().await.unwrap().is_empty());
    world
}

/// Writes a configuration, and opens the same state that the command line will use.
async fn open_as_the_command(world: &World) -> Colossus {
    world.write("home/config.yaml", document(json!({})));
    Colossus::open_workspace(world.path("work"), Caller::cli())
        .home(world.path("home"))
        .discover()
        .await
        .unwrap()
}
