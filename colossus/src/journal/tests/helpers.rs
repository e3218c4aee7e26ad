//! Short ways to write and read a journal in a test.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::contracts::{
    AuditRecord, Event, Result, SessionId, TaskId, TaskInfo, TaskStatus, Timestamp, Verification,
};
use crate::journal::test_store::TestStore;
use crate::journal::{Journal, Position, RecordChange, StreamWriter, Versioned};

pub const ALICE: &str = "user:alice";
pub const BOB: &str = "user:bob";

pub fn note(text: impl Into<String>) -> Event {
    Event::Noted { text: text.into() }
}

pub async fn position(journal: &Journal, stream: &str) -> Position {
    let stream = stream.to_owned();
    journal
        .read(move |view| view.position(&stream))
        .await
        .unwrap()
}

/// A writer of Alice's that goes on from `position`.
pub fn writer_at(journal: &Arc<Journal>, position: Position) -> StreamWriter {
    StreamWriter::new(journal.clone(), position, ALICE, BTreeMap::new(), 1)
}

/// A writer of Alice's that goes on from the stream's present end.
pub async fn writer(journal: &Arc<Journal>, stream: &str) -> StreamWriter {
    writer_at(journal, position(journal, stream).await)
}

/// Adds notes to a stream in one commit, and leaves it without a lease.
pub async fn append(journal: &Arc<Journal>, stream: &str, texts: &[&str]) -> Result<()> {
    let writer = writer(journal, stream).await;
    for text in texts {
        writer.record(&note(*text));
    }
    writer.finish().await
}

/// The texts of all of a stream's notes.
pub async fn notes(journal: &Journal, stream: &str) -> Result<Vec<String>> {
    let Position {
        stream, version, ..
    } = position(journal, stream).await;
    journal
        .read(move |view| {
            let mut texts = Vec::new();
            view.each(&stream, 1..=version, |record| {
                if let Event::Noted { text } = record.event {
                    texts.push(text);
                }
            })?;
            Ok(texts)
        })
        .await
}

/// Creates a session of this actor's with one note.
pub async fn create_session(journal: &Arc<Journal>, actor: &str, text: &str) -> SessionId {
    let id = SessionId::generate();
    let writer = session_writer(journal, actor, id).await;
    writer.record(&Event::SessionCreated {
        title: None,
        fork: None,
        made_for: None,
    });
    writer.record(&note(text));
    writer.finish().await.unwrap();
    id
}

pub async fn session_writer(journal: &Arc<Journal>, actor: &str, id: SessionId) -> StreamWriter {
    let position = position(journal, &format!("session:{id}")).await;
    let context = BTreeMap::from([("session_id".into(), id.to_string())]);
    StreamWriter::new(journal.clone(), position, actor, context, 1)
}

/// Stores a pending task of Alice's.
pub async fn create_task(journal: &Journal, session: SessionId, text: &str) -> Versioned<TaskInfo> {
    let info = TaskInfo {
        id: TaskId::generate(),
        session_id: session,
        text: text.into(),
        status: TaskStatus::Pending,
        created_at: Timestamp::now(),
        updated_at: Timestamp::now(),
    };
    let mut task = Versioned::new(info, (), ALICE);
    let change = journal.revise(&mut task, "created", |_| {}).unwrap();
    journal.commit(vec![change]).await.unwrap();
    task
}

/// The change that gives a task, as it was read, another status.
pub fn set_status(
    journal: &Journal,
    task: &Versioned<TaskInfo>,
    status: TaskStatus,
) -> RecordChange {
    let mut task = task.clone();
    task.info.status = status;
    journal.revise(&mut task, "updated", |_| {}).unwrap()
}

pub async fn read_task(journal: &Journal, id: TaskId) -> Result<TaskInfo> {
    journal
        .read(move |view| Ok(view.versioned::<TaskInfo>(ALICE, &id)?.info))
        .await
}

pub async fn evidence(journal: &Journal) -> Vec<AuditRecord> {
    journal
        .read(|view| view.evidence(1, usize::MAX))
        .await
        .unwrap()
}

pub async fn verify(journal: &Journal) -> Verification {
    journal.read(|view| view.verify(|_, _| {})).await.unwrap()
}

/// Checks that the records are numbered from 1, and that each names the hash of the one before.
pub fn assert_chained(records: &[AuditRecord]) {
    let mut previous_hash = "0".repeat(64);
    for (sequence, record) in (1..).zip(records) {
        assert_eq!(record.sequence, sequence);
        assert_eq!(record.previous_hash, previous_hash);
        previous_hash.clone_from(&record.record_hash);
    }
}

fn find_text(value: &[u8], text: &str) -> Option<usize> {
    value
        .windows(text.len())
        .position(|window| window == text.as_bytes())
}

pub fn holds_text(store: &TestStore, text: &str) -> bool {
    store
        .entries()
        .values()
        .any(|value| find_text(value, text).is_some())
}

/// Replaces a stored text by another of the same length, once in each value that has it.
pub fn overwrite_text(store: &TestStore, old: &str, new: &str) {
    assert!(holds_text(store, old));
    store.tamper(|entries| {
        for value in entries.values_mut() {
            if let Some(start) = find_text(value, old) {
                value[start..start + old.len()].copy_from_slice(new.as_bytes());
            }
        }
    });
}
