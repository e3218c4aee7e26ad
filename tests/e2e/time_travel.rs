//! Forking, erasing and replaying sessions.

use colossus_sdk::testing::{MemoryStore, ScriptedModel};
use colossus_sdk::{Attachment, Caller, ErrorKind, Model, Tool};
use serde_json::{Value, json};

use crate::support::*;

fn write(path: &str, content: &str) -> (&'static str, Value) {
    (
        "filesystem.write",
        json!({"path": path, "content": content}),
    )
}

#[tokio::test]
async fn a_fork_shares_history_without_copying_it() {
    let world = World::new();
    let store = MemoryStore::new();
    let model = ScriptedModel::new()
        .call("mirror", json!({}))
        .say("pelican")
        .say("second")
        .say("x")
        .say("y")
        .say("z");
    let colossus = world
        .open()
        .model(model.clone())
        .tool(mirror("mirror"))
        .store(store.clone())
        .await
        .unwrap();
    let first = colossus.run("one").await.unwrap();
    let sessions = colossus.sessions();
    let parent = first.session_id;
    colossus.run("two").session(parent).await.unwrap();
    let sent = async |session| {
        colossus.run("next").session(session).await.unwrap();
        model
            .requests()
            .pop()
            .unwrap()
            .messages
            .iter()
            .map(|message| message.content().to_owned())
            .collect::<Vec<_>>()
    };

    let fork = sessions.fork(parent).at(first.id).await.unwrap();
    assert_eq!(
        (fork.forked_from, sent(fork.id).await),
        (
            Some(parent),
            ["one", "", "{}", "pelican", "next"]
                .map(String::from)
                .into()
        )
    );
    assert_eq!(
        sent(sessions.fork(fork.id).visible_only().await.unwrap().id).await,
        ["one", "pelican", "next", "x", "next"]
    );
    assert_eq!(sessions.messages(parent).await.unwrap().len(), 6);
    assert_eq!(
        entries(&store)
            .iter()
            .filter(|(_, value)| holds(value, "pelican"))
            .count(),
        1
    );
    assert_eq!(
        colossus
            .for_caller(Caller::app("other"))
            .sessions()
            .fork(parent)
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::NotFound
    );

    let refusal = sessions.erase(parent).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Conflict);
    assert_has(refusal, &fork.id.to_string());
    assert_eq!(
        sent(fork.id).await,
        ["one", "", "{}", "pelican", "next", "x", "next"]
    );
    for session in sessions.list().await.unwrap() {
        sessions.erase(session.id).await.unwrap();
    }
}

#[tokio::test]
async fn erasing_removes_all_content_and_keeps_the_evidence() {
    let world = World::new();
    let store = MemoryStore::new();
    world.write("work/file", "narwhal");
    let model = ScriptedModel::new()
        .calls([write("file", "beluga")])
        .say("orca")
        .say("kept");
    let colossus = world
        .open_with(json!({}))
        .model(model)
        .store(store.clone())
        .await
        .unwrap();
    let run = colossus
        .run("dugong")
        .attach(Attachment::new("a.txt", "manatee").unwrap())
        .await
        .unwrap();
    let other = colossus.run("other").await.unwrap();
    let stored = || {
        ["narwhal", "beluga", "orca", "dugong", "manatee"]
            .map(|word| entries(&store).iter().any(|(_, value)| holds(value, word)))
    };
    let hashes = async || {
        colossus
            .audit()
            .records(1, 999)
            .await
            .unwrap()
            .into_iter()
            .map(|record| record.record_hash)
            .collect::<Vec<_>>()
    };
    let before = hashes().await;
    assert_eq!(stored(), [true; 5]);

    colossus.sessions().erase(run.session_id).await.unwrap();
    assert_eq!(stored(), [false; 5]);
    assert!(hashes().await.starts_with(&before) && colossus.audit().verify().await.unwrap().ok);
    assert_eq!(
        colossus
            .runs()
            .list()
            .await
            .unwrap()
            .iter()
            .map(|run| run.id)
            .collect::<Vec<_>>(),
        [other.id]
    );
    assert_eq!(
        colossus
            .run("more")
            .session(run.session_id)
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::NotFound
    );
}

#[tokio::test]
async fn a_replay_has_no_effect_and_names_the_first_divergence() {
    let world = World::new();
    let open = |tool: Tool| {
        world
            .open_with(json!({}))
            .instructions("Be brief.")
            .tool(tool)
    };
    let model = ScriptedModel::new()
        .calls([write("file", "x"), ("mirror", json!({"n": "seven"}))])
        .call("absent", json!({}))
        .say("done");
    let run = open(mirror("mirror"))
        .model(model)
        .await
        .unwrap()
        .run("go")
        .instructions("Own.")
        .await
        .unwrap();
    std::fs::remove_file(world.path("work/file")).unwrap();
    let replay = async |open: colossus_sdk::Open| {
        open.model(Model::echo())
            .read_only()
            .await
            .unwrap()
            .runs()
            .replay(run.id)
            .await
            .unwrap()
    };

    let same = replay(open(mirror("mirror"))).await;
    assert!(
        same.divergence.is_none() && same.matching_steps >= 5 && !world.path("work/file").exists(),
        "{same:?}"
    );
    assert_has(
        replay(open(mirror("mirror")).deny("filesystem.write"))
            .await
            .divergence
            .unwrap()
            .replayed,
        "filesystem.write",
    );
    assert_has(
        replay(open(Tool::read("mirror", "", async |Number { n }, _| {
            Ok(n)
        })))
        .await
        .divergence
        .unwrap()
        .replayed,
        "mirror",
    );
    assert_eq!(
        replay(open(mirror("mirror")).instructions("Ramble."))
            .await
            .matching_steps,
        0
    );
}

#[test]
fn the_command_line_travels_in_time() {
    let world = World::new();
    let server = Server::new([
        Turn::call("filesystem_write", write("notes.md", "x").1),
        Turn::call("shell_run", json!({"command": "true"})),
        Turn::say("done"),
    ]);
    world.configure(&server, json!({}));
    let run = world.cli(&["run", "go"]).json(0);
    let id = run["id"].as_str().unwrap();
    let session = run["session_id"].as_str().unwrap();
    assert_eq!(
        world.cli(&["runs", "replay", id]).json(0)["divergence"],
        Value::Null
    );

    world.write(
        "strict.yaml",
        document(json!({
            "access": {"paths": {"deny": ["*.md"]}, "actions": {"requireApproval": ["shell.run"]}},
        })),
    );
    let simulated = world
        .cli(&["policy", "simulate", "--against", "../strict.yaml"])
        .json(0);
    let verdicts: Vec<_> = simulated["differences"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| json!([one["action"], one["simulated"]]))
        .collect();
    assert_eq!(
        verdicts,
        [
            json!(["filesystem.write", "deny"]),
            json!(["shell.run", "require_approval"])
        ]
    );
    assert_eq!(
        world
            .cli(&["policy", "simulate", "--against", "../home/config.yaml"])
            .json(0)["different"],
        0
    );
    assert_eq!(world.cli(&["policy", "doctor"]).json(0)["ready"], true);

    assert_eq!(
        world.cli(&["runs", "undo", id]).json(0)["restored"],
        json!(["notes.md"])
    );
    let fork = world
        .cli(&["sessions", "fork", session, "--at", id, "--visible-only"])
        .json(0);
    assert_eq!(fork["forked_from"], session);
    world
        .cli(&["sessions", "erase", fork["id"].as_str().unwrap()])
        .json(0);
    world.cli(&["sessions", "erase", session]).json(0);
    assert_eq!(
        world.cli(&["state", "backup", "copy"]).json(0)["event_count"],
        world.cli(&["state", "rebuild-indexes"]).json(0)["event_count"]
    );
    assert_eq!(server.requests().len(), 3);
}
