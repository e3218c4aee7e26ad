//! Version checks, leases, group commits, and commits that fail.

use super::helpers::*;
use crate::contracts::{ErrorKind, SessionId, TaskStatus};
use crate::journal::Journal;
use crate::journal::test_store::{CommitFault, TestStore};

async fn abandoned_streams(journal: &Journal) -> Vec<String> {
    let positions = journal
        .read(|view| view.streams_of_dead_owners())
        .await
        .unwrap();
    positions
        .into_iter()
        .map(|position| position.stream)
        .collect()
}

/// Runs `commits`, whose batches all arrive while an earlier commit keeps the writer busy.
async fn while_busy<T>(
    store: &TestStore,
    journal: &std::sync::Arc<Journal>,
    commits: impl Future<Output = T>,
) -> T {
    let earlier = writer(journal, "earlier").await;
    earlier.record(&note("earlier"));
    store.pause();
    earlier.flush();
    store.wait_for_paused_commit();
    let (outcome, ()) = tokio::join!(biased; commits, async { store.resume() });
    outcome
}

#[tokio::test]
async fn a_writer_that_starts_from_an_old_version_is_refused() {
    let journal = TestStore::default().open_journal().await;
    let late = writer(&journal, "a").await;
    append(&journal, "a", &["first"]).await.unwrap();

    late.record(&note("late"));
    assert_eq!(late.barrier().await.unwrap_err().kind(), ErrorKind::Busy);
    assert_eq!(late.finish().await.unwrap_err().kind(), ErrorKind::Busy);
    assert_eq!(notes(&journal, "a").await.unwrap(), ["first"]);
}

#[tokio::test]
async fn the_first_barrier_takes_the_lease_and_the_last_gives_it_up() {
    let journal = TestStore::default().open_journal().await;
    let writer = writer(&journal, "a").await;
    writer.record(&note("first"));
    assert_eq!(position(&journal, "a").await.version, 0);

    writer.barrier().await.unwrap();
    assert!(position(&journal, "a").await.lease.is_some());
    writer.finish().await.unwrap();
    assert!(position(&journal, "a").await.lease.is_none());
}

#[tokio::test]
async fn a_writer_whose_lease_was_taken_over_can_add_nothing() {
    let store = TestStore::default();
    let first = store.open_journal().await;
    let second = store.open_journal().await;
    let old_writer = writer(&first, "a").await;
    old_writer.record(&note("first"));
    old_writer.barrier().await.unwrap();
    assert!(abandoned_streams(&second).await.is_empty());

    store.forget_owners();
    assert_eq!(abandoned_streams(&second).await, ["a"]);
    // No event is added, so only the lease tells the two writers apart.
    writer(&second, "a").await.barrier().await.unwrap();

    old_writer.record(&note("too late"));
    assert_eq!(
        old_writer.barrier().await.unwrap_err().kind(),
        ErrorKind::Busy
    );
    assert_eq!(notes(&second, "a").await.unwrap(), ["first"]);
    assert!(first.check_store().await.is_err());
}

#[tokio::test]
async fn one_stale_record_fails_all_the_changes_of_its_commit() {
    let journal = TestStore::default().open_journal().await;
    let fresh = create_task(&journal, SessionId::generate(), "fresh").await;
    let stale = create_task(&journal, SessionId::generate(), "stale").await;
    let cancel = set_status(&journal, &stale, TaskStatus::Cancelled);
    journal.commit(vec![cancel]).await.unwrap();

    let changes = [&fresh, &stale].map(|task| set_status(&journal, task, TaskStatus::Completed));
    let conflict = journal.commit(changes.into()).await.unwrap_err();
    assert_eq!(conflict.kind(), ErrorKind::Conflict);
    for (task, status) in [(fresh, TaskStatus::Pending), (stale, TaskStatus::Cancelled)] {
        assert_eq!(
            read_task(&journal, task.info.id).await.unwrap().status,
            status
        );
    }
}

#[tokio::test]
async fn a_stream_goes_on_without_the_event_whose_change_had_a_conflict() {
    let journal = TestStore::default().open_journal().await;
    let task = create_task(&journal, SessionId::generate(), "sweep").await;
    let complete = || vec![set_status(&journal, &task, TaskStatus::Completed)];
    let writer = writer(&journal, "a").await;
    writer
        .barrier_with(&note("changed"), complete())
        .await
        .unwrap();

    writer.record(&note("before"));
    let conflict = writer
        .barrier_with(&note("changed again"), complete())
        .await
        .unwrap_err();
    assert_eq!(conflict.kind(), ErrorKind::Conflict);
    writer.record(&note("after"));
    writer.finish().await.unwrap();
    assert_eq!(
        notes(&journal, "a").await.unwrap(),
        ["changed", "before", "after"]
    );
}

#[tokio::test]
async fn waiting_barriers_share_one_commit_and_a_refused_one_fails_alone() {
    let store = TestStore::default();
    let journal = store.open_journal().await;
    let mut writers = Vec::new();
    for (stream, text) in [("a", "wins"), ("a", "loses"), ("b", "other")] {
        let writer = writer(&journal, stream).await;
        writer.record(&note(text));
        writers.push(writer);
    }

    let barriers = futures_util::future::join_all(writers.iter().map(|writer| writer.barrier()));
    let outcomes = while_busy(&store, &journal, barriers).await;
    let successes: Vec<_> = outcomes.iter().map(Result::is_ok).collect();
    assert_eq!(successes, [true, false, true]);
    assert_eq!(store.commit_count(), 2);
    assert_eq!(notes(&journal, "a").await.unwrap(), ["wins"]);
    assert!(verify(&journal).await.ok);
}

#[tokio::test]
async fn a_failed_commit_fails_every_barrier_in_it() {
    let store = TestStore::default();
    let journal = store.open_journal().await;
    let first = writer(&journal, "a").await;
    let second = writer(&journal, "b").await;
    first.record(&note("one"));
    second.record(&note("two"));

    store.fail_next_commit(CommitFault::NotStored);
    let outcomes = tokio::join!(first.barrier(), second.barrier());
    assert!(outcomes.0.is_err() && outcomes.1.is_err());
    assert!(store.entries().is_empty());
}

#[tokio::test]
async fn after_a_failed_commit_only_a_new_journal_goes_on() {
    for fault in [
        CommitFault::NotStored,
        CommitFault::ReplyLost,
        CommitFault::Panic,
    ] {
        let store = TestStore::default();
        let journal = store.open_journal().await;
        let writer = writer(&journal, "a").await;
        writer.record(&note("first"));
        writer.barrier().await.unwrap();

        store.fail_next_commit(fault);
        writer.record(&note("in doubt"));
        assert_eq!(
            writer.barrier().await.unwrap_err().kind(),
            ErrorKind::Storage
        );
        assert!(journal.failure().is_some());
        assert!(append(&journal, "b", &["refused"]).await.is_err());

        let reopened = store.open_journal().await;
        assert_eq!(abandoned_streams(&reopened).await, ["a"]);
        let stored_count = if fault == CommitFault::ReplyLost {
            2
        } else {
            1
        };
        assert_eq!(notes(&reopened, "a").await.unwrap().len(), stored_count);
        append(&reopened, "b", &["accepted"]).await.unwrap();
        assert!(verify(&reopened).await.ok);
    }
}

#[tokio::test]
async fn journals_reserve_different_runs_and_the_chain_is_left_as_it_is() {
    let store = TestStore::default();
    let first = store.open_journal().await;
    let second = store.open_journal().await;
    let candidates = || ["a", "b", "c"].map(String::from).to_vec();
    let began = std::time::Instant::now();

    let (firsts, seconds) = tokio::join!(
        first.reserve(candidates(), 2),
        second.reserve(candidates(), 2)
    );
    let mut all = [firsts.unwrap(), seconds.unwrap()].concat();
    all.sort();
    let has_lapsed = began.elapsed().as_secs() >= 2;
    assert!(all == candidates() || has_lapsed, "{all:?}");
    assert_eq!(verify(&first).await.event_count, 0);
}

#[tokio::test]
async fn the_end_of_a_large_barrier_is_read_without_its_start() {
    let store = TestStore::default();
    let journal = store.open_journal().await;
    let texts: Vec<_> = (1..=100).map(|number| format!("note {number}.")).collect();
    let texts: Vec<_> = texts.iter().map(String::as_str).collect();
    append(&journal, "a", &texts).await.unwrap();
    assert_eq!(notes(&journal, "a").await.unwrap(), texts);
    assert_chained(&evidence(&journal).await);
    assert!(verify(&journal).await.ok);

    overwrite_text(&store, "note 1.", "note X.");
    let version_at = |version| journal.read(move |view| Ok(view.record("a", version)?.version));
    assert_eq!(version_at(100).await.unwrap(), 100);
    assert!(version_at(2).await.is_err());
}
