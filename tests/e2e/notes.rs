//! A session's tasks and decisions, and how the model is told of them.

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::testing::SeenRequest;
use colossus_sdk::{Caller, ErrorKind, Message, Model, TaskStatus};
use serde_json::{Value, json};

use crate::support::{World, assert_has, filler, try_calls};

fn background(request: &SeenRequest) -> Vec<&str> {
    request
        .messages
        .iter()
        .map(Message::content)
        .filter(|text| text.starts_with("[Background"))
        .collect()
}

#[tokio::test]
async fn open_tasks_and_active_decisions_are_told_once_and_survive_compaction() {
    let model = ScriptedModel::new().say("1").say("2");
    let model = (0..6)
        .fold(model, |model, _| model.call("fill", json!({"n": 3000})))
        .say("3")
        .say("4");
    let world = World::new();
    let small = Model::from(model.clone())
        .context_window(4096)
        .max_output_tokens(256);
    let colossus = world
        .open()
        .model(small)
        .model_for("context_summarizer", Model::echo())
        .tool(filler())
        .await
        .unwrap();
    let session = colossus.sessions().create().await.unwrap().id;
    let tasks = colossus.tasks();
    let decisions = colossus.decisions();
    let task = tasks
        .create(session, "\u{feff}paint\r\nthe fence")
        .await
        .unwrap();
    let old = decisions.create(session, "use red").await.unwrap();
    let new = decisions.supersede(old.id, "use green").await.unwrap();
    assert_has(
        decisions.archive(old.id).await.unwrap_err(),
        &format!("is superseded; use its successor, {}", new.id),
    );

    for _ in 0..3 {
        colossus.run("go").session(session).await.unwrap();
    }
    assert!(colossus.sessions().snapshots(session).await.unwrap().len() > 1);
    for request in model.requests() {
        let [told] = background(&request)[..] else {
            panic!("{request:?}")
        };
        assert!(
            told.contains(r#""paint\nthe fence""#)
                && told.contains("use green")
                && !told.contains("use red")
        );
    }
    assert!(
        colossus
            .sessions()
            .messages(session)
            .await
            .unwrap()
            .iter()
            .all(|message| !message.content().contains("Background"))
    );

    tasks
        .update(task.id, Some(TaskStatus::Completed), None)
        .await
        .unwrap();
    decisions.archive(new.id).await.unwrap();
    colossus.run("go").session(session).await.unwrap();
    assert_has(
        background(&model.requests().pop().unwrap()).pop().unwrap(),
        "no open task",
    );
}

#[tokio::test]
async fn records_are_paged_owned_and_reached_by_the_model_only_in_its_session() {
    let world = World::new();
    let secret = "a-secret-of-some-length";
    let colossus = world
        .open()
        .credential("key", secret)
        .model(Model::echo().credential("host:key"))
        .await
        .unwrap();
    let session = colossus.sessions().create().await.unwrap().id;
    let tasks = colossus.tasks();
    for n in 0..5 {
        tasks.create(session, &n.to_string()).await.unwrap();
    }
    let page = tasks.in_session(session).limit(2).await.unwrap();
    let rest = tasks.list().before(page[1].id).await.unwrap();
    assert_eq!(
        page.iter()
            .chain(&rest)
            .map(|task| &*task.text)
            .collect::<String>(),
        "43210"
    );
    assert!(
        !tasks
            .create(session, secret)
            .await
            .unwrap()
            .text
            .contains(secret)
    );
    assert_has(
        tasks.create(session, " \n").await.unwrap_err(),
        "the task is blank",
    );
    assert_has(
        tasks.create(session, &"x".repeat(5000)).await.unwrap_err(),
        "limit of 4 KiB",
    );

    let other = colossus.for_caller(Caller::user("u")).tasks();
    let errors = [
        other.get(page[0].id).await.err(),
        other.create(session, "x").await.err(),
        other.in_session(session).await.err(),
    ];
    assert!(
        errors.map(|error| error.unwrap().kind()) == [ErrorKind::NotFound; 3]
            && other.list().await.unwrap().is_empty()
    );

    let calls = [
        (
            "task.update",
            json!({"id": page[0].id, "status": "completed"}),
        ),
        ("task.create", json!({"text": "own"})),
        ("task.list", json!({})),
        ("tool.search", json!({"query": "decision"})),
    ];
    let [foreign, _, listed, found] = try_calls(world.open().work_tools(), calls).await;
    assert_has(foreign.content, "of another session");
    assert_eq!(
        serde_json::from_str::<Vec<Value>>(&listed.content)
            .unwrap()
            .iter()
            .map(|task| &task["text"])
            .collect::<Vec<_>>(),
        ["own"]
    );
    assert_has(found.content, "decision_create");
}
