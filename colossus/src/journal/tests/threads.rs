//! Many threads on two journals of one store, as in two processes.

use std::sync::{Arc, Barrier};

use super::helpers::*;
use crate::contracts::{ErrorKind, Result, SessionId, TaskStatus};
use crate::journal::Journal;
use crate::journal::test_store::TestStore;

const THREADS: usize = 8;
const ROUNDS: usize = 20;

fn block_on<T>(future: impl Future<Output = T>) -> T {
    let executor = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build();
    executor.unwrap().block_on(future)
}

fn two_journals() -> [Arc<Journal>; 2] {
    let store = TestStore::default();
    [(); 2].map(|()| block_on(store.open_journal()))
}

/// Starts `work` on many threads at the same moment, each with its number and one of the journals.
fn race<T: Send>(
    journals: &[Arc<Journal>; 2],
    work: impl AsyncFn(usize, &Arc<Journal>) -> T + Sync,
) -> Vec<T> {
    let start = Barrier::new(THREADS);
    let run = |number: usize| {
        start.wait();
        block_on(work(number, &journals[number % 2]))
    };
    std::thread::scope(|scope| {
        let run = &run;
        let threads: Vec<_> = (0..THREADS)
            .map(|number| scope.spawn(move || run(number)))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
}

/// The number of the one thread that succeeded. All others must have failed with `refusal`.
fn only_winner(outcomes: &[Result<()>], refusal: ErrorKind) -> usize {
    let is_refused =
        |outcome: &&Result<()>| matches!(outcome, Err(error) if error.kind() == refusal);
    assert_eq!(
        outcomes.iter().filter(is_refused).count(),
        THREADS - 1,
        "{outcomes:?}"
    );
    outcomes.iter().position(Result::is_ok).unwrap()
}

#[test]
fn many_writers_keep_one_unbroken_chain_that_readers_always_see_whole() {
    let journals = two_journals();
    let expected: Vec<_> = (0..ROUNDS).map(|round| round.to_string()).collect();
    race(&journals, async |number, journal| {
        let writer = writer(journal, &format!("stream {number}")).await;
        for (round, text) in expected.iter().enumerate() {
            writer.record(&note(text));
            writer.barrier().await.unwrap();
            if round == number {
                assert!(verify(journal).await.ok);
            }
        }
        writer.finish().await.unwrap();
    });

    let journal = &journals[0];
    let records = block_on(evidence(journal));
    assert_eq!(records.len(), THREADS * ROUNDS);
    assert_chained(&records);
    assert!(block_on(verify(journal)).ok);
    for number in 0..THREADS {
        assert_eq!(
            block_on(notes(journal, &format!("stream {number}"))).unwrap(),
            expected
        );
    }
}

#[test]
fn threads_that_share_a_writer_lose_no_event() {
    let journals = two_journals();
    let shared = block_on(writer(&journals[0], "a"));
    let versions = race(&journals, async |number, _| {
        let version = shared.record(&note(number.to_string()));
        shared.barrier().await.unwrap();
        version
    });

    let stored = block_on(notes(&journals[1], "a")).unwrap();
    assert_eq!(stored.len(), THREADS);
    for (number, version) in versions.into_iter().enumerate() {
        assert_eq!(stored[version as usize - 1], number.to_string());
    }
}

#[test]
fn exactly_one_of_the_racing_claims_on_a_stream_wins() {
    let journals = two_journals();
    for round in 0..ROUNDS {
        let stream = format!("stream {round}");
        let free = block_on(position(&journals[0], &stream));
        let outcomes = race(&journals, async |number, journal| {
            let writer = writer_at(journal, free.clone());
            writer.record(&note(number.to_string()));
            writer.barrier().await
        });
        let winner = only_winner(&outcomes, ErrorKind::Busy);
        assert_eq!(
            block_on(notes(&journals[0], &stream)).unwrap(),
            [winner.to_string()]
        );
    }
}

#[test]
fn exactly_one_of_the_racing_changes_to_a_record_wins() {
    let journals = two_journals();
    for _ in 0..ROUNDS {
        let mut task = block_on(create_task(
            &journals[0],
            SessionId::generate(),
            "unclaimed",
        ));
        task.info.status = TaskStatus::InProgress;
        let outcomes = race(&journals, async |number, journal| {
            let mut task = task.clone();
            task.info.text = number.to_string();
            let change = journal.revise(&mut task, "updated", |_| {})?;
            journal.commit(vec![change]).await
        });
        let winner = only_winner(&outcomes, ErrorKind::Conflict);
        let stored = block_on(read_task(&journals[1], task.info.id)).unwrap();
        assert_eq!(stored.text, winner.to_string());
    }
    assert!(block_on(verify(&journals[0])).ok);
}
