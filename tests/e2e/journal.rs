//! The journal: how often it commits, and how it meets failures and damage.

mod shrinking;
mod state_file;

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use colossus_sdk::ports::{Entry, Order, Presence, Snapshot, Store, Transaction, Write};
use colossus_sdk::testing::{MemoryStore, ScriptedModel};
use colossus_sdk::{ActionClass, Error, ErrorKind, Model, Result, RunStatus, Tool, ToolStatus};
use serde_json::json;

use crate::support::{Nothing, World, assert_has, entries, event_types, results_of, statuses};

/// Counts commits, and fails one of them, before or after storing it.
#[derive(Clone, Default)]
struct Faulty {
    inner: MemoryStore,
    commits: Arc<AtomicUsize>,
    fault: Option<(usize, bool)>,
}

struct FaultyTransaction<'a>(&'a Faulty, Box<dyn Transaction + 'a>);

impl Store for Faulty {
    fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>> {
        self.inner.snapshot()
    }

    fn begin(&self) -> Result<Box<dyn Transaction + '_>> {
        Ok(Box::new(FaultyTransaction(self, self.inner.begin()?)))
    }

    fn announce(&self, owner: u64) -> Result<Presence> {
        self.inner.announce(owner)
    }

    fn is_present(&self, owner: u64) -> Result<bool> {
        self.inner.is_present(owner)
    }
}

impl Snapshot for FaultyTransaction<'_> {
    fn scan(&self, keys: RangeInclusive<&[u8]>, order: Order, limit: usize) -> Result<Vec<Entry>> {
        self.1.scan(keys, order, limit)
    }
}

impl Transaction for FaultyTransaction<'_> {
    fn commit(self: Box<Self>, writes: Vec<Write>) -> Result<()> {
        let number = self.0.commits.fetch_add(1, SeqCst) + 1;
        let Some((_, stored)) = self.0.fault.filter(|(at, _)| *at == number) else {
            return self.1.commit(writes);
        };
        if stored {
            self.1.commit(writes)?;
        }
        Err(Error::new(ErrorKind::Storage, "the disk is full"))
    }
}

fn counter(class: ActionClass, count: &Arc<AtomicUsize>) -> Tool {
    let count = count.clone();
    Tool::new(class, "count", "", async move |_: Nothing, _| {
        Ok(count.fetch_add(1, SeqCst))
    })
}

#[tokio::test]
async fn a_turn_costs_one_commit_with_a_read_and_two_with_a_change() {
    for (class, per_turn) in [(ActionClass::Read, 1), (ActionClass::Mutation, 2)] {
        let world = World::new();
        let store = Faulty::default();
        let model = (0..10)
            .fold(ScriptedModel::new(), |model, _| {
                model.call("count", json!({}))
            })
            .say("done");
        let colossus = world
            .open()
            .model(model)
            .tool(counter(class, &Arc::default()))
            .allow("count")
            .store(store.clone())
            .await
            .unwrap();
        colossus.run("go").await.unwrap();
        assert_eq!(store.commits.load(SeqCst), 2 + 10 * per_turn);
    }
}

#[tokio::test]
async fn after_a_failure_at_any_commit_no_effect_is_unrecorded_or_repeated() {
    for (at, stored) in (1..=4).flat_map(|at| [(at, false), (at, true)]) {
        let world = World::new();
        let count = Arc::default();
        let store = Faulty {
            fault: Some((at, stored)),
            ..Faulty::default()
        };
        let open = |model: ScriptedModel| {
            world
                .open()
                .model(model)
                .tool(counter(ActionClass::Mutation, &count))
                .allow("count")
        };
        let broken = open(ScriptedModel::new().call("count", json!({})).say("done"))
            .store(store.clone())
            .await
            .unwrap();
        assert_has(broken.run("go").await.unwrap_err(), "the disk is full");
        assert_eq!(
            broken
                .call_tool("count", json!({}))
                .await
                .unwrap_err()
                .kind(),
            ErrorKind::Storage
        );
        assert_eq!(count.load(SeqCst), usize::from(at > 2));

        let colossus = open(ScriptedModel::new().say("carried on"))
            .store(store.inner.clone())
            .await
            .unwrap();
        let run = colossus.runs().list().await.unwrap().pop();
        let results = match &run {
            Some(run) => statuses(&results_of(&colossus, run.session_id).await),
            None => Vec::new(),
        };
        let expected = match at - usize::from(!stored) {
            0 => (None, vec![]),
            1 => (Some(RunStatus::Failed), vec![]),
            2 => (
                Some(RunStatus::OutcomeUnknown),
                vec![ToolStatus::OutcomeUnknown],
            ),
            3 => (Some(RunStatus::Failed), vec![ToolStatus::Completed]),
            _ => (Some(RunStatus::Completed), vec![ToolStatus::Completed]),
        };
        assert_eq!(
            (run.as_ref().map(|run| run.status), results),
            expected,
            "commit {at}, stored {stored}"
        );
        if let Some(run) = run {
            colossus.run("next").session(run.session_id).await.unwrap();
        }
        assert!(
            colossus.audit().verify().await.unwrap().ok
                && count.load(SeqCst) == usize::from(at > 2)
        );
    }
}

#[tokio::test]
async fn an_edited_or_deleted_record_is_found_and_never_reaches_a_model() {
    for deletes in [false, true] {
        let world = World::new();
        let store = MemoryStore::new();
        let model = ScriptedModel::new()
            .say("it is green")
            .say("x")
            .say("unreached");
        let colossus = world
            .open()
            .model(model.clone())
            .store(store.clone())
            .await
            .unwrap();
        let session = colossus.run("colour?").await.unwrap().session_id;
        colossus.run("another").await.unwrap();
        let reply = event_types(&colossus)
            .await
            .iter()
            .position(|kind| kind == "message.assistant")
            .unwrap() as u64
            + 1;
        let entries = store
            .snapshot()
            .unwrap()
            .scan(&b""[..]..=&b"~"[..], Order::Ascending, usize::MAX)
            .unwrap()
            .into_iter();
        let mut holders = entries.filter_map(|(key, value)| {
            Some((
                value.windows(5).position(|word| word == b"green")?,
                key,
                value,
            ))
        });
        let (at, key, mut value) = holders.next().unwrap();
        assert!(holders.next().is_none(), "a message is stored once");
        value[at..at + 5].copy_from_slice(b"black");
        store
            .begin()
            .unwrap()
            .commit(vec![(key, (!deletes).then_some(value))])
            .unwrap();

        assert_eq!(
            colossus.audit().verify().await.unwrap().first_bad_sequence,
            Some(reply - u64::from(deletes))
        );
        assert_eq!(
            colossus
                .run("go on")
                .session(session)
                .await
                .unwrap_err()
                .kind(),
            ErrorKind::Damaged
        );
        assert_eq!(model.requests().len(), 2);
        let full = world
            .open_with(json!({"storage": {"startupVerification": "full"}}))
            .store(store);
        let full = full.await.unwrap();
        assert_has(
            full.damage().unwrap(),
            &format!("damaged from record {}", reply - u64::from(deletes)),
        );
        assert_eq!(
            full.runs().list().await.unwrap().len(),
            1,
            "the other session's run"
        );
        assert_eq!(
            full.sessions().create().await.unwrap_err().kind(),
            ErrorKind::Damaged
        );
    }
}

#[tokio::test]
async fn equal_payloads_have_different_hashes() {
    let world = World::new();
    let colossus = world.open().model(Model::echo()).await.unwrap();
    tokio::try_join!(colossus.run("yes"), colossus.run("yes")).unwrap();
    let mut prompts = colossus.audit().records(1, 99).await.unwrap();
    prompts.retain(|record| record.event_type == "message.user");
    assert_ne!(prompts[0].plaintext_hash, prompts[1].plaintext_hash);
}

#[tokio::test]
async fn a_file_that_is_not_ours_or_is_newer_is_refused_and_left_alone() {
    let world = World::new();
    let table = |folder: &str, name, key: &[u8], value: &[u8]| {
        world.write(&format!("{folder}/state.redb"), "");
        let database = redb::Database::create(world.path(&format!("{folder}/state.redb"))).unwrap();
        let transaction = database.begin_write().unwrap();
        transaction
            .open_table(redb::TableDefinition::<&[u8], &[u8]>::new(name))
            .unwrap()
            .insert(key, value)
            .unwrap();
        transaction.commit().unwrap();
    };
    table("other", "accounts", b"k", b"v");
    world.write("short/state.redb", "notes");
    world.write("long/state.redb", "SQLite format 3\0".repeat(9999));
    for folder in ["other", "short", "long"] {
        let bytes = || std::fs::read(world.path(&format!("{folder}/state.redb"))).unwrap();
        let before = bytes();
        assert_has(
            world
                .open()
                .state_dir(world.path(folder))
                .await
                .unwrap_err(),
            "is not a Colossus state file",
        );
        assert!(bytes() == before && std::fs::read_dir(world.path(folder)).unwrap().count() == 1);
    }
    table("newer", "colossus", b"M", &[99]);
    assert_has(
        world
            .open()
            .state_dir(world.path("newer"))
            .await
            .unwrap_err(),
        "has format 99",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_exclusive_store_is_free_once_its_last_handle_is_dropped() {
    let world = World::new();
    let open = || {
        world
            .open_with(json!({"storage": {"sharing": "exclusive"}}))
            .model(Model::echo())
    };
    for _ in 0..5 {
        let colossus = open().await.unwrap();
        colossus.run("go").await.unwrap();
        assert_eq!(open().await.unwrap_err().kind(), ErrorKind::Busy);
    }
}

#[tokio::test]
async fn a_segment_that_was_zeroed_is_damage() {
    let world = World::new();
    let store = MemoryStore::new();
    let colossus = world
        .open()
        .model(Model::echo())
        .store(store.clone())
        .await
        .unwrap();
    colossus.run("go").await.unwrap();
    let (key, _) = entries(&store)
        .into_iter()
        .find(|(key, _)| key[0] == b'L')
        .unwrap();
    store
        .begin()
        .unwrap()
        .commit(vec![(key, Some(vec![0; 39]))])
        .unwrap();
    assert_eq!(
        colossus.audit().records(1, 9).await.unwrap_err().kind(),
        ErrorKind::Damaged
    );
}
