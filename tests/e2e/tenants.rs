//! What each caller has spent, budgets for a period, and erasing a caller.

use std::time::{Duration, SystemTime};

use colossus_sdk::testing::{ScriptedModel, ScriptedReply};
use colossus_sdk::{
    ActionClass, ApprovalMode, Budget, Caller, Colossus, Document, ErrorKind, Model, Prices,
    Timestamp, Tool, ToolError, UsageRow,
};
use serde_json::{Value, json};

use crate::support::{World, holds, mirror};

/// A model whose every reply costs 100 tokens, at a dollar for a million.
fn metered(name: &str) -> Model {
    let model =
        ScriptedModel::new().answer(async |_| Ok(ScriptedReply::new().say("ok").usage(90, 10)));
    Model::custom(name, model).prices(Prices::per_million(1.0, 1.0))
}

fn user(parent: &Colossus, name: &str) -> Colossus {
    parent.for_caller(Caller::user(name))
}

fn in_two_days() -> Timestamp {
    (SystemTime::now() + Duration::from_secs(2 * 86_400)).into()
}

fn tokens_by(rows: Vec<UsageRow>) -> Vec<(String, u64)> {
    let name = |row: &UsageRow| {
        [&row.caller, &row.model]
            .into_iter()
            .flatten()
            .cloned()
            .collect::<Vec<_>>()
    };
    rows.iter()
        .map(|row| (name(row).join(" "), row.tokens))
        .collect()
}

#[tokio::test]
async fn usage_is_reported_by_caller_model_and_day_also_after_a_rebuild() {
    let world = World::new();
    let today = Timestamp::now().start_of_day();
    let root = world
        .open()
        .model(metered("small"))
        .model_for("large", metered("large"))
        .await
        .unwrap();
    let acme = user(&root, "acme");
    acme.run("go").await.unwrap();
    user(&acme, "ann").run("go").role("large").await.unwrap();
    user(&user(&acme, "ann"), "kid").run("go").await.unwrap();
    user(&root, "other").run("go").await.unwrap();

    for _ in 0..2 {
        let total = acme.usage().since(today.start_of_month()).await.unwrap();
        assert_eq!(
            (total.len(), total[0].tokens, total[0].cost_usd),
            (1, 300, 0.0003)
        );
        assert_eq!(
            tokens_by(acme.usage().by_caller().by_model().await.unwrap()),
            [
                ("app:test/user:acme small".into(), 100),
                ("app:test/user:acme/user:ann large".into(), 100),
                ("app:test/user:acme/user:ann small".into(), 100),
            ]
        );
        assert_eq!(
            tokens_by(root.usage().by_caller().await.unwrap()),
            [
                ("app:test/user:acme".into(), 300),
                ("app:test/user:other".into(), 100)
            ]
        );
        assert!(root.usage().by_day().await.unwrap()[0].day >= Some(today));
        assert!(root.usage().until(today).await.unwrap().is_empty());
        assert!(root.usage().since(in_two_days()).await.unwrap().is_empty());
        root.audit().rebuild_indexes().await.unwrap();
    }
}

#[test]
fn days_and_months_begin_in_utc() {
    let time: Timestamp = "2028-02-29T23:30:00-02:00".parse().unwrap();
    assert_eq!(time.start_of_day().to_string(), "2028-03-01T00:00:00.000Z");
    assert_eq!(time.start_of_month(), time.start_of_day());
    let time: Timestamp = "2028-02-29T23:59:59Z".parse().unwrap();
    assert_eq!(
        time.start_of_month().to_string(),
        "2028-02-01T00:00:00.000Z"
    );
}

#[tokio::test]
async fn a_budget_counts_only_its_period() {
    let world = World::new();
    let root = world.open().model(metered("small")).await.unwrap();
    let run_with = async |budget: Budget| {
        let tenant = root.for_caller(Caller::user("acme").budget(budget.tokens(100)));
        user(&tenant, "ann")
            .run("go")
            .await
            .map(drop)
            .map_err(|error| error.kind())
    };
    let began = Timestamp::now();
    assert_eq!(run_with(Budget::new().daily()).await, Ok(()));
    assert_eq!(
        run_with(Budget::new().since(began)).await,
        Err(ErrorKind::TokenBudget)
    );
    assert_eq!(run_with(Budget::new().since(in_two_days())).await, Ok(()));

    let outcomes = [
        run_with(Budget::new().daily()).await,
        run_with(Budget::new().monthly()).await,
    ];
    if Timestamp::now().start_of_day() == began.start_of_day() {
        assert_eq!(outcomes, [Err(ErrorKind::TokenBudget); 2]);
    }
}

/// Returns the files under a folder that hold a text.
fn files_with(folder: &std::path::Path, text: &str) -> Vec<std::path::PathBuf> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_with(&path, text));
        } else if std::fs::read(&path).is_ok_and(|bytes| holds(&bytes, text)) {
            files.push(path);
        }
    }
    files
}

#[tokio::test]
async fn one_call_erases_all_of_a_callers_content_and_nobody_elses() {
    let world = World::new();
    let change = Tool::new(ActionClass::Network, "change", "", async |_: Value, _| {
        Ok("done")
    });
    let open = world
        .open()
        .model(Model::echo())
        .tool(mirror("look"))
        .tool(change);
    let root = open.approval_mode(ApprovalMode::Defer).await.unwrap();
    let acme = user(&root, "acme");
    let ann = user(&acme, "ann");
    let neighbour = user(&root, "acme2");

    for (handle, word) in [
        (&acme, "zebrafish"),
        (&ann, "zebrafish"),
        (&neighbour, "okapi"),
    ] {
        let session = handle
            .sessions()
            .create()
            .title(word)
            .metadata("pet", word)
            .await
            .unwrap();
        handle.run(word).session(session.id).await.unwrap();
        handle.sessions().fork(session.id).await.unwrap();
        handle
            .call_tool("look", json!({"for": word}))
            .await
            .unwrap();
        handle.memories().create(word).await.unwrap();
        handle
            .knowledge()
            .add(Document::new(word, word))
            .await
            .unwrap();
        handle.run(word).queue(Some("key")).await.unwrap();
        let parking = ScriptedModel::new().call("change", json!({"to": word}));
        handle.run("go").model(parking).await.unwrap_err();
        assert_eq!(
            handle.memories().search(word, None, 5).await.unwrap().len(),
            1
        );
        assert!(
            !handle
                .sessions()
                .list()
                .search(word)
                .await
                .unwrap()
                .is_empty()
        );
    }
    let endless = ScriptedModel::new().answer(async |_| std::future::pending().await);
    ann.run("zebrafish")
        .model(endless)
        .start()
        .await
        .unwrap()
        .detach();
    let spent = root.spent().await.unwrap();

    assert_eq!(
        root.erase().await.unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    acme.erase().await.unwrap();
    acme.erase().await.unwrap();
    assert_eq!(
        files_with(&world.path("home"), "zebrafish"),
        [] as [std::path::PathBuf; 0]
    );
    assert!(!files_with(&world.path("home"), "okapi").is_empty());
    assert!(root.audit().verify().await.unwrap().ok);
    assert_eq!(root.spent().await.unwrap(), spent);
    assert_eq!(root.approvals().list().within().await.unwrap().len(), 1);
    assert_eq!(
        neighbour
            .sessions()
            .list()
            .matching("pet", "okapi")
            .await
            .unwrap()
            .len(),
        1
    );

    for handle in [&acme, &ann] {
        assert!(handle.sessions().list().await.unwrap().is_empty());
        assert!(handle.runs().list().within().await.unwrap().is_empty());
        assert!(handle.memories().list().await.unwrap().is_empty());
        assert!(
            handle
                .knowledge()
                .search("zebrafish")
                .await
                .unwrap()
                .is_empty()
        );
    }
    assert_eq!(ann.run("I am back").await.unwrap().output, "I am back");
    assert!(root.audit().rebuild_indexes().await.unwrap().ok);
}

#[tokio::test]
async fn a_parent_settles_an_unknown_outcome_before_it_can_erase_the_caller() {
    let world = World::new();
    let pay = Tool::new(ActionClass::Network, "pay", "", async |_: Value, _| {
        Err::<(), _>(ToolError::from(colossus_sdk::Error::new(
            ErrorKind::OutcomeUnknown,
            "the line dropped",
        )))
    });
    let root = world.open().tool(pay).allow("pay").await.unwrap();
    let ann = user(&root, "ann");
    ann.call_tool("pay", json!({})).await.unwrap_err();

    assert_eq!(ann.erase().await.unwrap_err().kind(), ErrorKind::Conflict);
    assert!(root.effects().list().await.unwrap().is_empty());
    assert!(
        user(&root, "bob")
            .effects()
            .list()
            .within()
            .await
            .unwrap()
            .is_empty()
    );
    let effect = root.effects().list().within().await.unwrap().remove(0);
    assert_eq!(effect.caller, ann.caller().id());
    root.effects().settle(effect.id, true, "").await.unwrap();
    ann.erase().await.unwrap();
}

#[tokio::test]
async fn one_memory_is_erased() {
    let world = World::new();
    let colossus = world.open().await.unwrap();
    let memories = colossus.memories();
    for is_global in [false, true] {
        let text = "keeps a zebrafish";
        let created = if is_global {
            memories.create_global(text).await
        } else {
            memories.create(text).await
        };
        let id = created.unwrap().id;
        assert_eq!(
            memories.search("zebrafish", None, 5).await.unwrap().len(),
            1
        );
        memories.erase(id).await.unwrap();
        assert!(memories.list().await.unwrap().is_empty());
        assert_eq!(
            files_with(&world.path("home"), "zebrafish"),
            [] as [std::path::PathBuf; 0]
        );
    }
}

#[tokio::test]
async fn one_callers_env_file_strikes_nothing_from_anothers_text() {
    let world = World::new();
    let root = world.open().model(Model::echo()).await.unwrap();
    let code = "SKU-9f3a7c21e5b8";
    let file = colossus_sdk::Attachment::new(".env", format!("API_KEY={code}")).unwrap();
    let own = user(&root, "eve").run(code).attach(file).await.unwrap();
    assert!(!own.output.contains(code));
    assert!(
        user(&root, "ann")
            .run(code)
            .await
            .unwrap()
            .output
            .contains(code)
    );
}
