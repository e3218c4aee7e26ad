//! Finding, listing and paging records.

use super::helpers::*;
use crate::contracts::{ErrorKind, Event, SessionId, TaskInfo, TaskStatus, Usage};
use crate::journal::test_store::TestStore;
use crate::journal::{Journal, Kind, RecordIndex, StreamWriter, Versioned, layout};
use crate::ports::Order;

async fn sessions(journal: &Journal, before: Option<SessionId>, limit: usize) -> Vec<SessionId> {
    let before = before.map(|id| id.to_string());
    let page = journal.read(move |view| view.list(Kind::Session, ALICE, before.as_deref(), limit));
    let first_events = page
        .await
        .unwrap()
        .into_iter()
        .map(|entry| entry.unwrap().1);
    first_events
        .map(|record| record.id(Kind::Session).unwrap())
        .collect()
}

fn texts(tasks: Vec<Versioned<TaskInfo>>) -> Vec<String> {
    tasks.into_iter().map(|task| task.info.text).collect()
}

#[tokio::test]
async fn pages_hold_each_of_a_callers_records_once_and_newest_first() {
    let journal = TestStore::default().open_journal().await;
    let mut ids = Vec::new();
    for _ in 0..5 {
        ids.insert(0, create_session(&journal, ALICE, "hello").await);
        create_session(&journal, BOB, "hello").await;
    }
    assert_eq!(sessions(&journal, None, 2).await, ids[..2]);
    assert_eq!(sessions(&journal, Some(ids[1]), 2).await, ids[2..4]);
    assert_eq!(sessions(&journal, Some(ids[3]), 2).await, ids[4..]);
    assert!(sessions(&journal, Some(ids[4]), 2).await.is_empty());
}

#[tokio::test]
async fn another_callers_record_is_not_found_even_through_a_forged_index() {
    let store = TestStore::default();
    let journal = store.open_journal().await;
    let id = create_session(&journal, BOB, "private").await;
    let find =
        || journal.read(move |view| view.find(Kind::Session, ALICE, &id.to_string()).map(drop));
    assert_eq!(find().await.unwrap_err().kind(), ErrorKind::NotFound);

    let key_of = |owner| layout::index("session", owner, &id.to_string());
    store.tamper(|entries| {
        let entry = entries[&key_of(BOB)].clone();
        entries.insert(key_of(ALICE), entry);
    });
    assert_eq!(find().await.unwrap_err().kind(), ErrorKind::Damaged);
}

#[tokio::test]
async fn a_record_leaves_its_queue_when_it_closes_and_stays_in_its_scope() {
    let journal = TestStore::default().open_journal().await;
    let session = SessionId::generate();
    let done = create_task(&journal, session, "done").await;
    create_task(&journal, session, "open").await;
    create_task(&journal, SessionId::generate(), "elsewhere").await;
    let complete = set_status(&journal, &done, TaskStatus::Completed);
    journal.commit(vec![complete]).await.unwrap();

    let open = journal.read(move |view| view.open(&session.to_string()));
    assert_eq!(texts(open.await.unwrap()), ["open"]);
    let all = journal.read(move |view| view.within(&session.to_string()));
    assert_eq!(texts(all.await.unwrap()), ["done", "open"]);
    assert!(verify(&journal).await.ok);
}

#[tokio::test]
async fn the_bounds_of_an_index_are_exclusive_in_both_directions() {
    let journal = TestStore::default().open_journal().await;
    let mut ids = Vec::new();
    for text in ["0", "1", "2", "3"] {
        ids.push(
            create_task(&journal, SessionId::generate(), text)
                .await
                .info
                .id,
        );
    }
    let between = async |after: usize, before: usize, order, limit| {
        let after = ids[after].to_string();
        let before = ids[before].to_string();
        let tasks = journal.read(move |view| {
            view.read_index(
                RecordIndex::Of(ALICE),
                (Some(&after), Some(&before)),
                order,
                limit,
            )
        });
        texts(tasks.await.unwrap())
    };
    assert_eq!(between(0, 3, Order::Ascending, 9).await, ["1", "2"]);
    assert_eq!(between(0, 3, Order::Descending, 1).await, ["2"]);
    assert!(between(3, 0, Order::Ascending, 9).await.is_empty());
}

#[tokio::test]
async fn a_long_stream_is_read_in_order_from_either_end() {
    let journal = TestStore::default().open_journal().await;
    let expected: Vec<_> = (0..6 * layout::PAGE)
        .map(|number| number.to_string())
        .collect();
    for pair in expected.chunks(2) {
        append(&journal, "a", &[&pair[0], &pair[1]]).await.unwrap();
    }
    assert_eq!(notes(&journal, "a").await.unwrap(), expected);

    let newest_round = journal.read(|view| {
        view.rfind("a", 150, |record| {
            (record.version % 100 == 0).then_some(record.version)
        })
    });
    assert_eq!(newest_round.await.unwrap(), Some(100));
    let page = journal.read(|view| view.evidence(4, 2)).await.unwrap();
    let sequences: Vec<_> = page.iter().map(|record| record.sequence).collect();
    assert_eq!(sequences, [4, 5]);
}

#[tokio::test]
async fn what_a_caller_spends_counts_for_the_callers_above_it() {
    let journal = TestStore::default().open_journal().await;
    for (actor, input_tokens) in [("app:a/user:b", 10), ("app:a/user:c", 5)] {
        let start = position(&journal, actor).await;
        let writer = StreamWriter::new(journal.clone(), start, actor, Default::default(), 1);
        let usage = Usage {
            input_tokens,
            ..Usage::default()
        };
        writer.record(&Event::Consulted {
            model: "small".into(),
            role: "primary".into(),
            output: String::new(),
            usage,
        });
        writer.finish().await.unwrap();
    }
    for (actor, tokens) in [("app:a", 15), ("app:a/user:b", 10), ("app:other", 0)] {
        let spent = journal.read(move |view| view.spent(actor)).await.unwrap();
        assert_eq!(spent.tokens, tokens, "{actor}");
    }
}
