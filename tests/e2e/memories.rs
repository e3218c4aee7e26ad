//! Memories: their scopes, their search and its index.

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{Caller, Colossus, SessionId};
use serde_json::json;

use crate::support::{Done, World, assert_has, document, keys_in_environment};

async fn found(colossus: &Colossus, query: &str, session: Option<SessionId>) -> Vec<String> {
    colossus
        .memories()
        .search(query, session, 10)
        .await
        .unwrap()
        .into_iter()
        .map(|memory| memory.text)
        .collect()
}

#[tokio::test]
async fn a_new_record_is_returned_as_it_is_later_read() {
    let world = World::new();
    let memories = world.open().in_memory().await.unwrap().memories();
    for number in 0..200 {
        let created = memories.create(&format!("fact {number}")).await.unwrap();
        assert_eq!(
            json!(memories.get(created.id).await.unwrap()),
            json!(created)
        );
    }
}

#[tokio::test]
async fn memories_are_recalled_by_scope_and_only_appended() {
    let world = World::new();
    let model = ScriptedModel::new().say("1").say("2");
    let colossus = world
        .open_with(json!({"memory": {"retrievalLimit": 2}}))
        .model(model.clone())
        .await
        .unwrap();
    let memories = colossus.memories();
    let session = colossus.sessions().create().await.unwrap().id;
    let old = memories.create("Deploys go to staging").await.unwrap();
    memories
        .create_in_session(session, "This deploy is urgent")
        .await
        .unwrap();
    let global = memories
        .create_global("Cats like 東京都の天気")
        .await
        .unwrap();
    memories
        .create("The deploy key and many other things rotate every month")
        .await
        .unwrap();
    memories
        .supersede(old.id, "Deploys go to canary")
        .await
        .unwrap();
    assert_eq!(
        (
            found(&colossus, "deploying", None).await.len(),
            found(&colossus, "deploying", Some(session)).await.len()
        ),
        (2, 3)
    );
    assert!(
        found(&colossus, "staging", None).await.is_empty()
            && found(&colossus, "what is the (", None).await.is_empty()
    );
    assert!(
        found(&colossus.for_caller(Caller::user("u")), "deploy cats", None)
            .await
            .is_empty()
    );

    for prompt in ["How do we deploy?", "Deploy it"] {
        colossus.run(prompt).session(session).await.unwrap();
    }
    let [first, second] = &model.requests()[..] else {
        panic!()
    };
    let told = first.messages[0].content();
    assert!(
        told.contains("canary")
            && told.contains("urgent")
            && !told.contains("rotate")
            && first.instructions.is_empty()
    );
    assert!(second.messages.starts_with(&first.messages) && second.messages.len() == 4);

    std::fs::create_dir(world.path("other")).unwrap();
    let elsewhere = Colossus::open_workspace(world.path("other"), Caller::app("test"))
        .home(world.path("home"))
        .await
        .unwrap();
    assert_eq!(found(&elsewhere, "deploy 東京", None).await, [global.text]);
    elsewhere.memories().archive(global.id).await.unwrap();
    assert!(
        found(&colossus, "cat", None).await.is_empty() && memories.list().await.unwrap().len() == 5
    );
    assert_has(
        world
            .open()
            .in_memory()
            .await
            .unwrap()
            .memories()
            .create_global("x")
            .await
            .unwrap_err(),
        "kept in the home",
    );

    colossus.sessions().erase(session).await.unwrap();
    assert_eq!(memories.index_status().await.unwrap()[0].memories, 2);
}

#[test]
fn an_index_that_is_lost_damaged_or_of_another_journal_is_made_again() {
    let world = World::new();
    world.write(
        "home/config.yaml",
        document(json!({"storage": {"location": "workspace", "path": "../s/state.redb"}})),
    );
    let count = || {
        world
            .cli(&["memories", "search", "zebra"])
            .json(0)
            .as_array()
            .unwrap()
            .len()
    };
    let create = || world.spawn(&["memories", "create", "a zebra"]);
    Done::of(create()).json(0);
    world.cli(&["state", "backup", "../copy"]).json(0);
    std::thread::scope(|scope| {
        (0..4).for_each(|_| {
            drop(scope.spawn(|| assert!(Done::of(create()).code == 0 && count() > 1)))
        })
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
    assert_eq!(
        (
            count(),
            &world.cli(&["memories", "index", "rebuild"]).json(0)[0]["memories"]
        ),
        (2, &json!(2))
    );
}

#[test]
fn an_encrypted_journals_memories_are_never_on_disk_in_the_clear() {
    let world = World::new();
    world.write("home/config.yaml", document(keys_in_environment()));
    for scope in ["workspace", "global"] {
        world
            .cli(&["memories", "create", "a zebra", "--scope", scope])
            .json(0);
    }
    assert_eq!(
        world
            .cli(&["memories", "search", "zebra"])
            .json(0)
            .as_array()
            .unwrap()
            .len(),
        2
    );
    assert_eq!(
        world.bare("grep -rl zebra .. || true; find .. -name '*index*'"),
        ""
    );
}

#[test]
fn workspaces_with_and_without_keys_each_have_their_own_global_memories() {
    let world = World::new();
    world.write("work/keyed.yaml", document(keys_in_environment()));
    world.write(
        "work/plain.yaml",
        document(json!({"storage": {"path": "plain.redb"}})),
    );
    world.write(
        "work/other.yaml",
        document(json!({"storage": {"path": "other.redb"}})),
    );
    let memories = |config, arguments: &[&str]| {
        world
            .cli(&[&["--config", config, "memories"], arguments].concat())
            .json(0)
    };
    let zebras = |config| {
        let found = memories(config, &["search", "zebra"]);
        let mut texts: Vec<_> = found
            .as_array()
            .unwrap()
            .iter()
            .map(|memory| memory["text"].to_string())
            .collect();
        texts.sort();
        texts.join(" ")
    };
    memories(
        "keyed.yaml",
        &["create", "secret zebra", "--scope", "global"],
    );
    memories("plain.yaml", &["create", "local zebra"]);
    assert_eq!(
        memories("plain.yaml", &["list"]).as_array().unwrap().len(),
        1
    );

    memories(
        "plain.yaml",
        &["create", "global zebra", "--scope", "global"],
    );
    assert_eq!(zebras("plain.yaml"), r#""global zebra" "local zebra""#);
    assert_eq!(zebras("other.yaml"), r#""global zebra""#);
    assert_eq!(zebras("keyed.yaml"), r#""secret zebra""#);
}

#[tokio::test]
async fn memories_are_found_in_every_script_however_the_query_is_spelt() {
    let world = World::new();
    let colossus = world.open().in_memory().await.unwrap();
    let long_sentence = format!("{}发票寄到上海", "其他文字".repeat(120));
    let cases: [(&str, &[&str]); 10] = [
        (
            "송장은 매달 Slack으로 보낸다",
            &[
                "송장",
                "송장을",
                "slack",
                "\u{1109}\u{1169}\u{11bc}\u{110c}\u{1161}\u{11bc}",
            ],
        ),
        ("집에서 일합니다", &["집", "집은 어디입니까"]),
        ("我的猫喜欢吃鱼", &["猫", "它喜欢什么"]),
        (&long_sentence, &["发票", "上海"]),
        (
            "請求書はサーバーに保存します",
            &["請求書を", "ｻｰﾊﾞｰ", "サーハ\u{3099}ー"],
        ),
        ("犬が好きです", &["犬は"]),
        (
            "Le café ferme",
            &["cafe", "CAFÉ", "cafe\u{301}", "ｃａｆｅ"],
        ),
        (
            "Die Straße in Zu\u{308}rich",
            &["Zürich", "zurich", "strasse"],
        ),
        ("Hóa đơn ở İstanbul", &["đơn", "don", "istanbul"]),
        ("ส่งใบแจ้งหนี้ทุกเดือน", &["ใบแจ้งหนี้"]),
    ];
    for (text, _) in cases {
        colossus.memories().create(text).await.unwrap();
    }
    for (text, queries) in cases {
        for query in queries {
            assert_eq!(found(&colossus, query, None).await, [text], "{query}");
        }
    }
    for unrelated in ["학교에서 공부합니다", "海外", "電話します"] {
        assert!(
            found(&colossus, unrelated, None).await.is_empty(),
            "{unrelated}"
        );
    }
}

#[test]
fn an_index_of_an_earlier_layout_is_made_again() {
    let world = World::new();
    world.write(
        "home/config.yaml",
        document(json!({"storage": {"location": "workspace", "path": "../state.redb"}})),
    );
    world.cli(&["memories", "create", "송장은"]).json(0);
    world.cli(&["memories", "index", "rebuild"]).json(0);

    // It is up to date by its cursor, and lacks the terms of today's layout.
    let path = "state.redb.memory-index/segments/meta.json";
    let mut meta: serde_json::Value = serde_json::from_str(&world.read(path)).unwrap();
    let mut mark: Vec<_> = meta["payload"].as_str().unwrap().split(' ').collect();
    mark[1] = "1";
    meta["payload"] = mark.join(" ").into();
    meta["segments"] = json!([]);
    world.write(path, meta.to_string());
    assert_eq!(
        world.cli(&["memories", "search", "송장"]).json(0)[0]["text"],
        "송장은"
    );
}
