//! Nothing that should fire a trigger is lost.

use colossus_sdk::testing::MemoryStore;
use colossus_sdk::workflow::{Schedule, Subscription, WorkflowRunInfo, WorkflowStatus};
use serde_json::{Value, json};

use super::LOGGING;
use crate::support::mortal::Mortal;
use crate::support::{World, assert_has};
use crate::workflows::register;

fn inputs(runs: &[WorkflowRunInfo]) -> Vec<Value> {
    runs.iter().map(|run| run.inputs.clone()).collect()
}

#[tokio::test]
async fn a_subscription_keeps_the_events_from_before_each_pause() {
    let world = World::new();
    let colossus = world.open_with(json!({})).await.unwrap();
    register(&colossus.workflows(), "w", LOGGING).await;
    let subscriptions = colossus.workflows().subscriptions();
    let record_id = Some(json!("${{ event.context.record_id }}"));
    let id = subscriptions
        .create("w", "1", Subscription::to("memory.created"), record_id)
        .await
        .unwrap()
        .id;
    let mut expected = Vec::new();
    for _ in 0..3 {
        expected.push(json!(
            colossus
                .memories()
                .create("while enabled")
                .await
                .unwrap()
                .id
        ));
        subscriptions.disable(id).await.unwrap();
        colossus.memories().create("while disabled").await.unwrap();
        assert!(subscriptions.tick().await.unwrap().is_empty());
        subscriptions.enable(id).await.unwrap();
    }
    assert_eq!(inputs(&subscriptions.tick().await.unwrap()), expected);
    assert!(subscriptions.tick().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_schedule_keeps_a_time_from_before_its_pause() {
    let world = World::new();
    let workflows = world.open_with(json!({})).await.unwrap().workflows();
    register(&workflows, "w", LOGGING).await;
    let schedules = workflows.schedules();
    let rule =
        Schedule::cron("0 0 29 2 *", "UTC").starting_at("2020-01-01T00:00:00Z".parse().unwrap());
    let id = schedules.create("w", "1", rule, None).await.unwrap().id;
    for expected in [1, 0] {
        schedules.disable(id).await.unwrap();
        assert!(schedules.tick().await.unwrap().is_empty());
        schedules.enable(id).await.unwrap();
        assert_eq!(schedules.tick().await.unwrap().len(), expected);
    }
}

#[tokio::test]
async fn an_event_whose_inputs_do_not_fit_leaves_a_failed_run() {
    let world = World::new();
    let colossus = world.open_with(json!({})).await.unwrap();
    let workflows = colossus.workflows();
    register(
        &workflows,
        "w",
        &format!("inputs: {{const: memory.created}}\n{LOGGING}"),
    )
    .await;
    let event_type = Some(json!("${{ event.event_type }}"));
    workflows
        .subscriptions()
        .create("w", "1", Subscription::to("memory.*"), event_type)
        .await
        .unwrap();
    let memories = colossus.memories();
    memories
        .archive(memories.create("first").await.unwrap().id)
        .await
        .unwrap();
    memories.create("second").await.unwrap();

    workflows.subscriptions().tick().await.unwrap();
    assert_eq!(workflows.drain().await.unwrap().len(), 2);
    let mut runs = workflows.runs().list().await.unwrap();
    runs.retain(|run| run.status == WorkflowStatus::Failed);
    let [unfit] = &runs[..] else {
        panic!("{runs:?}")
    };
    assert_eq!(unfit.inputs["event_type"], "memory.archived");
    assert_has(unfit.error.as_ref().unwrap(), "does not fit its schema");
}

#[tokio::test]
async fn idle_subscriptions_store_their_cursors_together_and_seldom() {
    let world = World::new();
    let store = Mortal::new(MemoryStore::new(), usize::MAX);
    let workflows = world.open().store(store.clone()).await.unwrap().workflows();
    register(
        &workflows,
        "w",
        "steps: [{id: a, type: foreach, items: inputs, steps: [{id: b, type: emit, value: 1}]}]",
    )
    .await;
    let subscriptions = workflows.subscriptions();
    for _ in 0..20 {
        subscriptions
            .create("w", "1", Subscription::to("run.failed"), None)
            .await
            .unwrap();
    }
    for (events, commits) in [(600, 0), (600, 1), (0, 0)] {
        workflows
            .run("w", "1", json!(vec![0; events]))
            .await
            .unwrap();
        let before = store.commits();
        assert!(subscriptions.tick().await.unwrap().is_empty());
        assert_eq!(store.commits() - before, commits);
    }
}

#[tokio::test]
async fn a_driver_follows_subscriptions_that_are_added_and_paused_while_it_runs() {
    let world = World::new();
    let colossus = world.open_with(json!({})).await.unwrap();
    let workflows = colossus.workflows();
    register(&workflows, "w", "steps: [{id: a, type: emit, value: 1}]").await;
    let subscriptions = workflows.subscriptions();
    subscriptions
        .create("w", "1", Subscription::to("run.failed"), None)
        .await
        .unwrap();
    let _driving = workflows.drive();
    let record_id = Some(json!("${{ event.context.record_id }}"));
    let id = subscriptions
        .create("w", "1", Subscription::to("memory.created"), record_id)
        .await
        .unwrap()
        .id;
    let mut expected = Vec::new();
    for _ in 0..3 {
        expected.insert(
            0,
            json!(
                colossus
                    .memories()
                    .create("while enabled")
                    .await
                    .unwrap()
                    .id
            ),
        );
        while workflows.runs().list().await.unwrap().len() < expected.len() {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        subscriptions.disable(id).await.unwrap();
        colossus.memories().create("while disabled").await.unwrap();
        subscriptions.enable(id).await.unwrap();
    }
    subscriptions.tick().await.unwrap();
    assert_eq!(inputs(&workflows.runs().list().await.unwrap()), expected);
}
