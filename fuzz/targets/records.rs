//! Damages one stored value of a journal. Nothing may panic, and if the journal still verifies, it
//! must hold the same messages as before.
//!
//! The input's first byte chooses the value, and the next two an offset in it. The fourth says how
//! many bytes to remove there, and the rest of the input is put in their place.
#![no_main]

use std::sync::LazyLock;

use colossus_fuzz::{block_on, open};
use colossus_sdk::ports::{Entry, Order, Store};
use colossus_sdk::testing::{MemoryStore, ScriptedModel};
use colossus_sdk::{Model, SessionId};

static ORIGINAL: LazyLock<Recording> = LazyLock::new(|| block_on(record()));

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some(entries) = damaged_entries(input) {
        block_on(check(store_of(entries)));
    }
});

/// An undamaged journal, and what one of its sessions holds.
struct Recording {
    entries: Vec<Entry>,
    session: SessionId,
    /// The session's messages, in their debug form.
    messages: String,
}

/// Makes a journal with a tool call, a compaction and a fork.
async fn record() -> Recording {
    let store = MemoryStore::new();
    let model = ScriptedModel::new()
        .call("filesystem.list", serde_json::json!({}))
        .say("one")
        .say("summary");
    let builder = open().store(store.clone()).file_tools().model(model);
    let colossus = builder.await.unwrap();

    let sessions = colossus.sessions();
    let parent = colossus.run("go").await.unwrap().session_id;
    sessions.compact(parent).await.unwrap();
    let fork = sessions.fork(parent).await.unwrap().id;
    let messages = sessions.messages(fork).await.unwrap();

    let every_key = &[][..]..=&[0xff][..];
    let snapshot = store.snapshot().unwrap();
    let entries = snapshot.scan(every_key, Order::Ascending, usize::MAX);
    Recording {
        entries: entries.unwrap(),
        session: fork,
        messages: format!("{messages:?}"),
    }
}

/// Returns the original entries with the damage that `input` describes, unless it is too short.
fn damaged_entries(input: &[u8]) -> Option<Vec<Entry>> {
    let &[choice, offset_high, offset_low, removed, ref inserted @ ..] = input else {
        return None;
    };
    let mut entries = ORIGINAL.entries.clone();
    let index = usize::from(choice) % entries.len();
    let (_key, value) = &mut entries[index];

    let offset = u16::from_be_bytes([offset_high, offset_low]);
    let start = usize::from(offset) % (value.len() + 1);
    let end = value.len().min(start + usize::from(removed));
    value.splice(start..end, inserted.iter().copied());
    Some(entries)
}

fn store_of(entries: Vec<Entry>) -> MemoryStore {
    let store = MemoryStore::new();
    let writes = entries.into_iter().map(|(key, value)| (key, Some(value)));
    store.begin().unwrap().commit(writes.collect()).unwrap();
    store
}

async fn check(store: MemoryStore) {
    let Ok(colossus) = open().store(store).model(Model::echo()).await else {
        return;
    };
    let is_verified = colossus.audit().verify().await.unwrap().ok;
    let messages = colossus.sessions().messages(ORIGINAL.session).await;
    if is_verified && let Ok(messages) = messages {
        assert_eq!(format!("{messages:?}"), ORIGINAL.messages);
    }

    // These may fail, but must not panic.
    let _ = colossus.runs().list().await;
    let _ = colossus.sessions().list().await;
    let _ = colossus.audit().records(1, 99).await;
    let _ = colossus.spent().await;
    let _ = colossus.run("more").session(ORIGINAL.session).await;
    let _ = colossus.audit().rebuild_indexes().await;
}
