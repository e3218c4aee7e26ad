//! The hash chain, and what verification finds in a journal that was tampered with.

use std::sync::Arc;

use super::helpers::*;
use crate::contracts::{ErrorKind, sha256_hex};
use crate::journal::test_store::TestStore;
use crate::journal::{Journal, layout};

/// Records 1 and 2 in stream `a`, record 3 in `b`, and record 4 in `a`, in three segments.
async fn store_with_four_records() -> TestStore {
    let store = TestStore::default();
    let journal = store.open_journal().await;
    append(&journal, "a", &["first", "second"]).await.unwrap();
    append(&journal, "b", &["third"]).await.unwrap();
    append(&journal, "a", &["fourth"]).await.unwrap();
    store
}

async fn first_bad_sequence(store: &TestStore) -> Option<u64> {
    verify(&*store.open_journal().await)
        .await
        .first_bad_sequence
}

#[tokio::test]
async fn an_empty_journal_is_whole_and_opening_it_writes_nothing() {
    let store = TestStore::default();
    let verification = verify(&*store.open_journal().await).await;
    assert!(verification.ok);
    assert_eq!(verification.event_count, 0);
    assert!(store.entries().is_empty());
}

#[tokio::test]
async fn all_streams_share_one_chain_and_each_has_its_own_versions() {
    let journal = store_with_four_records().await.open_journal().await;
    let records = evidence(&journal).await;
    assert_chained(&records);
    let places: Vec<_> = records
        .iter()
        .map(|record| (&*record.stream_id, record.stream_version))
        .collect();
    assert_eq!(places, [("a", 1), ("a", 2), ("b", 1), ("a", 3)]);
    assert_eq!(
        notes(&journal, "a").await.unwrap(),
        ["first", "second", "fourth"]
    );

    let verification = verify(&journal).await;
    assert!(verification.ok);
    assert_eq!(verification.head_hash, records[3].record_hash);
}

#[tokio::test]
async fn a_record_hash_can_be_checked_from_the_evidence_alone() {
    let journal = store_with_four_records().await.open_journal().await;
    for mut record in evidence(&journal).await {
        let hash = std::mem::take(&mut record.record_hash);
        let json = serde_json::to_string(&record).unwrap();
        assert_eq!(sha256_hex(format!("colossus.record.v1\n{json}")), hash);
    }
}

#[tokio::test]
async fn a_changed_payload_is_found_and_makes_the_journal_read_only() {
    let store = store_with_four_records().await;
    overwrite_text(&store, "second", "SECOND");
    assert_eq!(first_bad_sequence(&store).await, Some(2));

    let journal = store.open_journal().await;
    assert_eq!(
        notes(&journal, "a").await.unwrap_err().kind(),
        ErrorKind::Damaged
    );
    assert_eq!(notes(&journal, "b").await.unwrap(), ["third"]);
    let refusal = append(&journal, "b", &["more"]).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Damaged);
}

#[tokio::test]
async fn a_changed_actor_is_found() {
    let store = store_with_four_records().await;
    overwrite_text(&store, "alice", "carol");
    assert_eq!(first_bad_sequence(&store).await, Some(1));
}

#[tokio::test]
async fn a_removed_segment_is_found_in_the_middle_and_at_the_end() {
    for sequence in [3, 4] {
        let store = store_with_four_records().await;
        store.tamper(|entries| drop(entries.remove(&layout::log(sequence))));
        assert_eq!(first_bad_sequence(&store).await, Some(sequence));
    }
}

#[tokio::test]
async fn a_quick_opening_checks_only_the_newest_records() {
    let store = store_with_four_records().await;
    let journal = store.open_journal().await;
    for number in 0..20 {
        append(&journal, "c", &[&format!("later {number}")])
            .await
            .unwrap();
    }
    let open_quickly = || Journal::open(Arc::new(store.clone()), None, false);

    overwrite_text(&store, "second", "SECOND");
    assert!(open_quickly().await.unwrap().damage().is_none());

    // Damage near the end is then traced to its start.
    overwrite_text(&store, "later 19", "LATER 19");
    let damage = open_quickly().await.unwrap().damage().unwrap();
    assert!(damage.message().contains("from record 2:"), "{damage}");
}

#[tokio::test]
async fn lost_indexes_are_found_and_rebuilt_from_the_log() {
    let store = store_with_four_records().await;
    let journal = store.open_journal().await;
    let session = create_session(&journal, ALICE, "hello").await;
    create_task(&journal, session, "sweep").await;
    let whole = store.entries();

    store.tamper(|entries| entries.retain(|key, _| !layout::DERIVED.contains(&key[0])));
    let journal = store.open_journal().await;
    assert!(journal.damage().is_some());

    assert!(journal.rebuild_indexes().await.unwrap().ok);
    assert!(journal.damage().is_none());
    assert_eq!(store.entries(), whole);
}

#[tokio::test]
async fn a_journal_that_is_rolled_back_while_open_is_not_extended() {
    let store = store_with_four_records().await;
    let old_copy = store.entries();
    let journal = store.open_journal().await;
    append(&journal, "a", &["fifth"]).await.unwrap();

    store.tamper(|entries| *entries = old_copy);
    let refusal = append(&journal, "b", &["more"]).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Damaged);
    assert!(journal.check_store().await.is_err());
}
