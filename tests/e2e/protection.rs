//! A signed and encrypted journal: tampering, restored backups and key rotation.

use colossus_sdk::ports::{Entry, Store};
use colossus_sdk::testing::{MemoryStore, ScriptedModel};
use colossus_sdk::{AnchorState, Colossus, ErrorKind, Keys, Model, Result};
use serde_json::json;

use crate::support::*;

fn store_of(entries: &[Entry]) -> MemoryStore {
    let store = MemoryStore::new();
    store
        .begin()
        .unwrap()
        .commit(
            entries
                .iter()
                .cloned()
                .map(|(key, value)| (key, Some(value)))
                .collect(),
        )
        .unwrap();
    store
}

async fn open(world: &World, store: &MemoryStore, keys: Keys) -> Result<Colossus> {
    world
        .open()
        .model(Model::echo())
        .store(store.clone())
        .keys(keys.anchor(world.path("anchor")))
        .await
}

#[tokio::test]
async fn each_kind_of_tampering_is_found_and_leaves_the_state_read_only() {
    let world = World::new();
    let store = MemoryStore::new();
    let colossus = open(&world, &store, keys()).await.unwrap();
    colossus.run("one").await.unwrap();
    let earlier = entries(&store);
    let earlier_count = colossus.audit().verify().await.unwrap().event_count;
    colossus.run("two").await.unwrap();
    let whole = entries(&store);
    let log: Vec<_> = (0..whole.len())
        .filter(|&at| whole[at].0[0] == b'L')
        .collect();
    let last_sequence = |at: usize| u64::from_be_bytes(*whole[at].0.last_chunk().unwrap());
    let found = async |entries: &[Entry]| {
        let colossus = open(&world, &store_of(entries), keys()).await.unwrap();
        assert_eq!(
            colossus.run("more").await.unwrap_err().kind(),
            ErrorKind::Damaged
        );
        assert!(colossus.damage().is_some());
        colossus
            .audit()
            .verify()
            .await
            .unwrap()
            .first_bad_sequence
            .unwrap()
    };

    for (index, &at) in log.iter().enumerate() {
        let own = index
            .checked_sub(1)
            .map_or(0, |before| last_sequence(log[before]))
            + 1..=last_sequence(at);
        for byte in (0..whole[at].1.len()).step_by(23) {
            let mut edited = whole.clone();
            edited[at].1[byte] ^= 1;
            assert!(
                own.contains(&found(&edited).await),
                "byte {byte} of segment {index}"
            );
        }
        let mut deleted = whole.clone();
        deleted.remove(at);
        assert_eq!(found(&deleted).await, *own.start());
        let mut reordered = whole.clone();
        let other = *log.last().unwrap();
        reordered[at].1 = whole[other].1.clone();
        reordered[other].1 = whole[at].1.clone();
        assert!(at == other || found(&reordered).await == *own.start());
    }
    let is_early =
        |(key, _): &&Entry| key[0] != b'L' || earlier.iter().any(|(early, _)| early == key);
    let mut truncated: Vec<_> = whole.iter().filter(is_early).cloned().collect();
    assert_eq!(found(&truncated).await, earlier_count + 1);
    truncated
        .iter_mut()
        .find(|(key, _)| key == b"M")
        .unwrap()
        .1
        .clone_from(&earlier.iter().find(|(key, _)| key == b"M").unwrap().1);
    assert_eq!(found(&truncated).await, earlier_count + 1);
    assert_eq!(found(&earlier).await, earlier_count + 1);
    assert_eq!(found(&[]).await, 1);
}

#[tokio::test]
async fn a_restored_backup_is_noticed_until_a_person_accepts_it() {
    let world = World::new();
    let open = || {
        world
            .open()
            .model(Model::echo())
            .keys(keys())
            .state_dir(world.path("state"))
    };
    let colossus = open().await.unwrap();
    colossus.run("one").await.unwrap();
    let audit = colossus.audit();
    let (copied, _) = tokio::try_join!(
        audit.backup(world.path("copy")),
        colossus.run("meanwhile").into_future()
    )
    .unwrap();
    assert_has(
        audit.backup(world.path("copy")).await.unwrap_err(),
        "exists",
    );
    colossus.run("two").await.unwrap();
    drop((colossus, audit));

    std::fs::rename(world.path("copy"), world.path("state/state.redb")).unwrap();
    let colossus = open().await.unwrap();
    let status = colossus.audit().anchor_status().await.unwrap();
    assert_eq!(
        (status.status, status.event_count),
        (AnchorState::RolledBack, copied)
    );
    assert_eq!(
        open()
            .read_only()
            .await
            .unwrap()
            .audit()
            .accept_anchor()
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Denied
    );
    assert_eq!(
        colossus.audit().accept_anchor().await.unwrap().status,
        AnchorState::Ok
    );
    colossus.run("three").await.unwrap();
    assert!(colossus.audit().verify().await.unwrap().ok);

    for (text, status) in [("{}", AnchorState::Invalid), ("", AnchorState::Missing)] {
        world.write("state/state.redb.anchor", text);
        assert_eq!(
            colossus.audit().anchor_status().await.unwrap().status,
            status
        );
        assert!(open().await.unwrap().damage().is_some());
    }
}

#[tokio::test]
async fn a_wrong_key_says_so_and_keys_can_be_rotated() {
    let world = World::new();
    let store = MemoryStore::new();
    let session = open(&world, &store, keys())
        .await
        .unwrap()
        .run("one")
        .await
        .unwrap()
        .session_id;
    let signing = |byte| Keys::signing(&[byte; 32]);
    for (wrong, says) in [
        (signing(1).encrypting("k1", &[9; 32]), "k1 is the wrong key"),
        (
            signing(9).encrypting("k1", &[2; 32]),
            "signing key is the wrong key",
        ),
        (
            signing(1).encrypting("k2", &[3; 32]),
            "needs the journal key k1",
        ),
    ] {
        let error = open(&world, &store, wrong).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::WrongKey);
        assert_has(error, says);
    }
    assert_eq!(
        world.open().store(store.clone()).await.unwrap_err().kind(),
        ErrorKind::WrongKey
    );

    let rotated = signing(7)
        .retired_public_key(keys().public_key())
        .encrypting("k1", &[2; 32])
        .encrypting("k2", &[3; 32]);
    let colossus = open(&world, &store, rotated).await.unwrap();
    colossus.run("two").session(session).await.unwrap();
    let mut ids: Vec<_> = colossus
        .audit()
        .records(1, 99)
        .await
        .unwrap()
        .into_iter()
        .filter_map(|record| record.key_id)
        .collect();
    ids.dedup();
    assert!(ids == ["k1", "k2"] && colossus.audit().verify().await.unwrap().ok);
    assert_eq!(
        colossus.sessions().messages(session).await.unwrap().len(),
        4
    );
    let forgetful = signing(7)
        .encrypting("k1", &[2; 32])
        .encrypting("k2", &[3; 32]);
    assert_has(
        open(&world, &store, forgetful).await.unwrap_err(),
        &hex::encode(keys().public_key()),
    );
}

#[tokio::test]
async fn with_keys_no_file_holds_plaintext() {
    for is_keyed in [false, true] {
        let world = World::new();
        world.write("work/walrus.txt", "earlier narwhal");
        let model = ScriptedModel::new()
            .call(
                "filesystem.write",
                json!({"path": "walrus.txt", "content": "later beluga"}),
            )
            .say("orca");
        let open = world
            .open()
            .model(model)
            .file_tools()
            .allow("filesystem.write")
            .instructions("manatee")
            .state_dir(world.path("state"));
        if is_keyed { open.keys(keys()) } else { open }
            .await
            .unwrap()
            .run("dugong")
            .await
            .unwrap();
        let bytes: Vec<_> = std::fs::read_dir(world.path("state"))
            .unwrap()
            .flat_map(|file| std::fs::read(file.unwrap().path()).unwrap())
            .collect();
        for word in ["walrus", "narwhal", "beluga", "orca", "manatee", "dugong"] {
            assert_eq!(holds(&bytes, word), !is_keyed, "{word}");
        }
    }
}

#[test]
fn the_command_line_sets_up_keys_from_the_environment() {
    let world = World::new();
    world
        .cli(&["config", "init", "--storage-keys", "environment"])
        .json(0);
    world.cli(&["run", "hello"]).json(0);
    let status = world.cli(&["audit", "anchor-status"]).json(0);
    assert_eq!(
        (&status["status"], &status["public_key"]),
        (&json!("ok"), &json!(hex::encode(keys().public_key())))
    );
    let with = |key: &str| {
        Done::of(
            world
                .command(&["runs", "list"])
                .env("COLOSSUS_JOURNAL_KEY", key)
                .spawn()
                .unwrap(),
        )
    };
    with("AgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgI=\r\n").json(0);
    assert_eq!(
        with(&hex::encode([9; 32])).json(2)["error"]["kind"],
        "wrong_key"
    );
    assert_has(with("abcd").stderr, "COLOSSUS_JOURNAL_KEY is not 32 bytes");

    world
        .cli(&[
            "config",
            "init",
            "--config",
            "dev.yaml",
            "--development",
            "--from",
            "../home/config.yaml",
        ])
        .json(0);
    let other = world
        .cli(&["--config", "dev.yaml", "audit", "anchor-status"])
        .json(0);
    assert!(
        other["status"] == "ok" && other["event_count"] == 0 && other["place"] != status["place"]
    );
}
