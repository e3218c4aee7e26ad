use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{Caller, Colossus, SessionId};
use serde_json::json;

use crate::support::{Done, World, assert_has, document, keys_in_environment};

async fn found(colossus: &Colossus, query: &str, session: Option<SessionId>) -> Vec<String> {
    colossus.memories().search(query, session, 10).await.unwrap().into_iter().map(|memory| memory.text).collect()
}

#[tokio::test]
async fn a_new_record_is_returned_as_it_is_later_read() {
    let world = World::new();
    let memories = world.open().in_memory().await.unwrap().memories();
    for number in 0..200 {
        let created = memories.create(&format!("fact {number}")).await.unwrap();
        assert_eq!(json!(memories.get(created.id).await.unwrap()), json!(created));
    }
}

#[tokio::test]
async fn memories_are_recalled_by_scope_and_only_appended() {
    let (world, model) = (World::new(), ScriptedModel::new().say("1").say("2"));
    let colossus = world.open_with(json!({"memory": {"retrievalLimit": 2}})).model(model.clone()).await.unwrap();
    let (memories, session) = (colossus.memories(), colossus.sessions().create().await.unwrap().id);
    let old = memories.create("Deploys go to staging").await.unwrap();
    memories.create_in_session(session, "This deploy is urgent").await.unwrap();
    let global = memories.create_global("Cats like 東京都の天気").await.unwrap();
    memories.create("The deploy key and many other things rotate every month").await.unwrap();
    memories.supersede(old.id, "Deploys go to canary").await.unwrap();
    assert_eq!(
        (found(&colossus, "deploying", None).await.len(), found(&colossus, "deploying", Some(session)).await.len()),
        (2, 3)
    );
    assert!(
        found(&colossus, "staging", None).await.is_empty() && found(&colossus, "what is the (", None).await.is_empty()
    );
    assert!(found(&colossus.for_caller(Caller::user("u")), "deploy cats", None).await.is_empty());

    for prompt in ["How do we deploy?", "Deploy it"] {
        colossus.run(prompt).session(session).await.unwrap();
    }
    let [first, second] = &model.requests()[..] else { panic!() };
    let told = first.messages[0].content();
    assert!(
        told.contains("canary") && told.contains("urgent") && !told.contains("rotate") && first.instructions.is_empty()
    );
    assert!(second.messages.starts_with(&first.messages) && second.messages.len() == 4);

    std::fs::create_dir(world.path("other")).unwrap();
    let elsewhere =
        Colossus::open_workspace(world.path("other"), Caller::app("test")).home(world.path("home")).await.unwrap();
    assert_eq!(found(&elsewhere, "deploy 東京", None).await, [global.text]);
    elsewhere.memories().archive(global.id).await.unwrap();
    assert!(found(&colossus, "cat", None).await.is_empty() && memories.list().await.unwrap().len() == 5);
    assert_has(
        world.open().in_memory().await.unwrap().memories().create_global("x").await.unwrap_err(),
        "kept in the home",
    );

    colossus.sessions().erase(session).await.unwrap();
    assert_eq!(memories.index_status().await.unwrap()[0].memories, 2);
}

#[test]
fn an_index_that_is_lost_damaged_or_of_another_journal_is_made_again() {
    let world = World::new();
    world.write("home/config.yaml", document(json!({"storage": {"location": "workspace", "path": "../s/state.redb"}})));
    let count = || world.cli(&["memories", "search", "zebra"]).json(0).as_array().unwrap().len();
    let create = || world.spawn(&["memories", "create", "a zebra"]);
    Done::of(create()).json(0);
    world.cli(&["state", "backup", "../copy"]).json(0);
    std::thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(|| assert!(Done::of(create()).code == 0 && count() > 1))))
    });
    assert_eq!(count(), 5);
    for damage in [
        "rm -r $I",
        "for f in $I/segments/*.term $I/segments/*.idx; do echo x >$f; done",
        "echo x >$I/segments/meta.json",
    ] {
        world.bare(&format!("I=../s/state.redb.memory-index; {damage}"));
        assert_eq!(count(), 5);
    }
    world.bare("cp ../copy ../s/state.redb");
    Done::of(create()).json(0);
    assert_eq!((count(), &world.cli(&["memories", "index", "rebuild"]).json(0)[0]["memories"]), (2, &json!(2)));
}

#[test]
fn an_encrypted_journals_memories_are_never_on_disk_in_the_clear() {
    let world = World::new();
    world.write("home/config.yaml", document(keys_in_environment()));
    for scope in ["workspace", "global"] {
        world.cli(&["memories", "create", "a zebra", "--scope", scope]).json(0);
    }
    assert_eq!(world.cli(&["memories", "search", "zebra"]).json(0).as_array().unwrap().len(), 2);
    assert_eq!(world.bare("grep -rl zebra .. || true; find .. -name '*index*'"), "");

    world.write("home/config.yaml", document(json!({"storage": {"path": "plain.redb"}})));
    let run = world.cli(&["run", "zebra"]);
    assert_eq!(run.json(0)["output"], "zebra");
    assert_has(run.stderr, "global memories");
}
