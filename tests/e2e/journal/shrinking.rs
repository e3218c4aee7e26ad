//! Pruning by age, and compacting.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use colossus_sdk::{Caller, Colossus, ErrorKind, Model, SessionId, Timestamp};
use serde_json::json;

use crate::support::World;
use crate::support::database::Database;
use crate::support::reactive::{Asked, call, reactive, say};

fn model() -> Model {
    reactive(async |asked: Asked| match (asked.first(), asked.turn()) {
        ("delegate", 0) => call("agent.delegate", json!({"task": "help"})),
        _ => say("done"),
    })
}

/// Returns a time that is later than every record so far, and no later than any to come.
async fn cutoff() -> Timestamp {
    tokio::time::sleep(Duration::from_millis(2)).await;
    Timestamp::now()
}

async fn conversation(colossus: &Colossus, prompt: &str) -> SessionId {
    colossus.run(prompt).await.unwrap().session_id
}

async fn exists(colossus: &Colossus, id: SessionId) -> bool {
    match colossus.sessions().messages(id).await {
        Err(gone) if gone.kind() == ErrorKind::NotFound => false,
        found => !found.unwrap().is_empty(),
    }
}

/// Stores about 4 MiB in conversations, and prunes them.
async fn fill_and_prune(colossus: &Colossus) {
    for number in 0..128 {
        conversation(colossus, &format!("{number} {}", "word ".repeat(6400))).await;
    }
    assert_eq!(
        colossus.audit().prune(cutoff().await).await.unwrap().erased,
        128
    );
}

#[tokio::test]
async fn old_conversations_are_pruned_unless_something_still_needs_them() {
    let world = World::new();
    let root = world.open_with(json!({})).model(model()).await.unwrap();
    let user = root.for_caller(Caller::user("ada"));

    let old = conversation(&root, "old").await;
    let with_child = conversation(&root, "delegate").await;
    let of_user = conversation(&user, "old").await;
    let with_old_fork = conversation(&user, "old").await;
    let old_fork = user.sessions().fork(with_old_fork).await.unwrap().id;
    let with_new_fork = conversation(&root, "old").await;
    let continued = conversation(&root, "old").await;
    let renamed = conversation(&user, "old").await;
    let queued = user.run("later").queue(None).await.unwrap().session_id;
    let before = cutoff().await;
    let new_fork = root.sessions().fork(with_new_fork).await.unwrap().id;
    root.run("more").session(continued).await.unwrap();
    user.sessions().rename(renamed, "wanted").await.unwrap();
    assert_eq!(root.sessions().list().await.unwrap().len(), 6);

    assert_eq!(
        user.audit().prune(before).await.unwrap_err().kind(),
        ErrorKind::Denied
    );
    let preview = root.audit().preview_prune(before).await.unwrap();
    assert!(exists(&root, old).await);
    let pruned = root.audit().prune(before).await.unwrap();
    assert_eq!(
        (preview.erased, preview.kept, pruned.erased, pruned.kept),
        (5, 3, 5, 3)
    );

    for (owner, id) in [
        (&root, old),
        (&root, with_child),
        (&user, of_user),
        (&user, with_old_fork),
        (&user, old_fork),
    ] {
        assert!(!exists(owner, id).await);
    }
    for id in [with_new_fork, new_fork, continued] {
        assert!(exists(&root, id).await);
    }
    assert!(exists(&user, renamed).await);
    user.sessions().get(queued).await.unwrap();
    assert_eq!(root.sessions().list().await.unwrap().len(), 3);
    assert!(root.audit().verify().await.unwrap().ok);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_state_file_shrinks_while_another_process_runs_in_it() {
    let world = World::new();
    world.write("home/config.yaml", crate::support::document(json!({})));
    let colossus = world.open().model(model()).await.unwrap();
    fill_and_prune(&colossus).await;
    let kept = conversation(&colossus, "kept").await;

    let is_done = Arc::new(AtomicBool::new(false));
    let working = tokio::spawn({
        let colossus = colossus.clone();
        let is_done = is_done.clone();
        async move {
            while !is_done.load(SeqCst) {
                conversation(&colossus, "meanwhile").await;
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
    });
    let reclaimed = world.cli(&["--app", "test", "state", "compact"]).json(0);
    is_done.store(true, SeqCst);
    working.await.unwrap();

    let size = |name: &str| reclaimed[name].as_u64().unwrap();
    assert!(
        size("bytes_after") < size("bytes_before") / 2,
        "{reclaimed}"
    );
    colossus.run("more").session(kept).await.unwrap();
    assert!(colossus.audit().verify().await.unwrap().ok);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kill_at_any_point_of_a_compaction_loses_nothing() {
    let world = World::new();
    world.write("home/config.yaml", crate::support::document(json!({})));
    let colossus = world.open().model(model()).await.unwrap();
    fill_and_prune(&colossus).await;

    let mut delay = Duration::from_millis(10);
    loop {
        let kept = conversation(&colossus, "kept").await;
        let mut compacting = world.spawn(&["--app", "test", "state", "compact"]);
        tokio::time::sleep(delay).await;
        compacting.kill().unwrap();
        let status = compacting.wait().unwrap();
        assert!(exists(&colossus, kept).await && colossus.audit().verify().await.unwrap().ok);
        if let Some(code) = status.code() {
            assert_eq!(code, 0);
            break;
        }
        delay += delay / 3;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_database_is_pruned_and_vacuumed() {
    let database = Database::start();
    let world = World::new();
    let colossus = world
        .open_with(database.document(60_000))
        .postgres(database.url())
        .model(model())
        .await
        .unwrap();
    fill_and_prune(&colossus).await;
    assert!(colossus.audit().compact().await.unwrap().bytes_after > 0);
    let vacuums = database
        .sh("psql -Atc \"SELECT vacuum_count FROM pg_stat_user_tables WHERE relname = 'entries'\"");
    assert_eq!(vacuums.trim(), "1");
    assert!(colossus.audit().verify().await.unwrap().ok);
}
