//! Exporting the journal, verifying an export, and rebuilding the indexes.

use colossus_sdk::ports::Store;
use colossus_sdk::testing::MemoryStore;
use colossus_sdk::{Model, check_export};
use serde_json::json;

use crate::support::*;

#[test]
fn a_folder_gets_each_record_once_and_is_checked_with_the_public_key_alone() {
    let world = World::new();
    let key = hex::encode(keys().public_key());
    world.write(
        "home/config.yaml",
        document(merged(
            keys_in_environment(),
            json!({"audit": {"exporter": {"kind": "directory", "path": "../out"}}}),
        )),
    );
    world.cli(&["run", "one"]).json(0);
    world.cli(&["sessions", "new"]).json(0);
    assert_ne!(
        world.cli(&["audit", "exporter-status"]).json(0)["pending"],
        0
    );
    let drained = world.cli(&["audit", "exporter-drain"]).json(0);
    assert_eq!(
        (&drained["pending"], &drained),
        (&json!(0), &world.cli(&["audit", "exporter-drain"]).json(0))
    );

    let whole = world.cli(&["audit", "export"]).stdout;
    let names = world.bare("ls ../out/*");
    assert_eq!(
        (world.bare("cat ../out/*"), names.lines().count()),
        (whole.clone(), 2)
    );
    std::fs::remove_dir_all(world.path("home")).unwrap();
    let arguments: Vec<_> = ["audit", "check", "--public-key", &key]
        .into_iter()
        .chain(names.lines())
        .collect();
    assert_eq!(
        world.cli(&arguments).json(0)["event_count"],
        drained["exported"]
    );

    let bad = |text: &str, key| {
        check_export(text.as_bytes(), &[key])
            .unwrap()
            .first_bad_sequence
    };
    let lines: Vec<_> = whole.lines().collect();
    let key = keys().public_key();
    assert_eq!(
        bad(&format!("\u{feff}{}", lines.join("\r\n\r\n")), key),
        None
    );
    assert_eq!(bad(&whole, [3; 32]), Some(1));
    assert_eq!(bad("", key), Some(1));
    assert_eq!(
        bad(
            &whole.replacen(r#""stream_version":2"#, r#""stream_version":3"#, 1),
            key
        ),
        Some(2)
    );
    assert_eq!(
        bad(&[&lines[..2], &lines[3..]].concat().join("\n"), key),
        Some(3)
    );
    assert!(bad(&lines[..lines.len() - 1].join("\n"), key).is_some());
}

#[tokio::test]
async fn a_write_once_server_is_sent_the_same_batch_until_it_has_it() {
    let world = World::new();
    let server = Server::new([503, 412, 201].map(|status| Turn::error(status, "")));
    let exporter = json!({
        "kind": "worm_http",
        "endpoint": format!("{}/bucket/", server.origin),
        "credentialReference": "host:worm",
    });
    let open = || {
        world
            .open_with(json!({"audit": {"exporter": exporter}}))
            .credential("worm", "the-token")
            .model(Model::echo())
    };
    let colossus = open().await.unwrap();
    colossus.run("one").await.unwrap();
    assert_has(colossus.audit().drain().await.unwrap_err(), "503");
    assert_eq!(
        colossus.audit().exporter_status().await.unwrap().exported,
        0
    );
    colossus.run("two").await.unwrap();

    let drained = open().await.unwrap().audit().drain().await.unwrap();
    let [first, again, rest] = &server.requests()[..] else {
        panic!()
    };
    assert!(
        first.head == again.head
            && first.text == again.text
            && first.head.starts_with("put /bucket/")
    );
    assert!(rest.head.contains("if-none-match: *") && rest.head.contains("bearer the-token"));
    assert_eq!(
        (
            (again.text.clone() + &rest.text).lines().count() as u64,
            drained.pending
        ),
        (drained.exported, 0)
    );
}

#[tokio::test]
async fn lost_indexes_are_noticed_and_rebuilt_as_they_were() {
    let world = World::new();
    let store = MemoryStore::new();
    let open = || world.open().model(Model::echo()).store(store.clone());
    let colossus = open().await.unwrap();
    let session = colossus.run("one").await.unwrap().session_id;
    colossus.run("two").session(session).await.unwrap();
    colossus
        .sessions()
        .erase(colossus.run("three").await.unwrap().session_id)
        .await
        .unwrap();
    let whole = entries(&store);
    for prefix in *b"IS" {
        store
            .begin()
            .unwrap()
            .commit(
                whole
                    .iter()
                    .filter(|(key, _)| key[0] == prefix)
                    .map(|(key, _)| (key.clone(), None))
                    .collect(),
            )
            .unwrap();
        let colossus = open().await.unwrap();
        assert!(
            colossus.damage().is_some() && colossus.audit().rebuild_indexes().await.unwrap().ok
        );
        assert!(entries(&store) == whole && colossus.damage().is_none());
    }
}
