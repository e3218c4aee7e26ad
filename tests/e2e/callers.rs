//! Each caller reaches only its own records, and only what it was granted.

use colossus_sdk::ToolStatus::{Completed, Denied};
use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{Answer, ApprovalMode, Caller, Cx, ErrorKind, Model, RunStatus, Scope, Tool};
use serde_json::json;

use crate::support::{Nothing, World, results_of, statuses};

#[tokio::test]
async fn one_caller_cannot_list_read_continue_or_cancel_anothers_records() {
    let world = World::new();
    let model = ScriptedModel::new().call("filesystem.write", json!({"path": "a", "content": ""}));
    let app = world
        .open()
        .model(model)
        .file_tools()
        .approval_mode(ApprovalMode::Defer)
        .await
        .unwrap();
    let alice = app.for_caller(Caller::user("alice"));
    let bob = app.for_caller(Caller::user("bob"));
    let parked = alice.run("go").await.unwrap_err();
    let run = parked.run_id().unwrap();
    let session = parked.session_id().unwrap();
    let approval = alice.approvals().list().await.unwrap()[0].id;
    let impostor = bob.for_caller(Caller::user("alice"));
    for other in [&bob, &impostor] {
        assert!(
            other.sessions().list().await.unwrap().is_empty()
                && other.sessions().latest().await.unwrap().is_none()
        );
        assert!(
            other.runs().list().await.unwrap().is_empty()
                && other.approvals().list().await.unwrap().is_empty()
        );
        let errors = [
            other.sessions().get(session).await.unwrap_err(),
            other.sessions().messages(session).await.unwrap_err(),
            other.run("mine now").session(session).await.unwrap_err(),
            other.runs().get(run).await.unwrap_err(),
            other.runs().cancel(run).await.unwrap_err(),
            other.runs().resume(run).await.unwrap_err(),
            other
                .approvals()
                .answer(approval, Answer::Approve)
                .await
                .unwrap_err(),
        ];
        assert_eq!(errors.map(|error| error.kind()), [ErrorKind::NotFound; 7]);
    }
    assert!(app.runs().list().await.unwrap().is_empty());
    assert_eq!(
        app.sessions().messages(session).await.unwrap_err().kind(),
        ErrorKind::NotFound
    );
    assert_eq!(
        bob.audit().records(1, 1).await.unwrap_err().kind(),
        ErrorKind::Denied
    );
    assert!(
        app.audit()
            .records(1, 99)
            .await
            .unwrap()
            .iter()
            .all(|record| record.actor == "app:test/user:alice")
    );
    assert_eq!(
        app.for_caller(Caller::user("alice"))
            .runs()
            .get(run)
            .await
            .unwrap()
            .status,
        RunStatus::Waiting
    );
}

#[tokio::test]
async fn a_grant_only_narrows() {
    let world = World::new();
    let model = ScriptedModel::new()
        .calls([("a", json!({})), ("b", json!({}))])
        .say("done");
    let who = |name| {
        Tool::read(name, "", async |_: Nothing, cx: Cx| {
            Ok(cx.caller().id().to_owned())
        })
    };
    let app = world
        .open()
        .model(model.clone())
        .model_for("big", Model::echo())
        .tool(who("a"))
        .tool(who("b"))
        .await
        .unwrap();
    let tenant = app.for_caller(Caller::user("t").tools(["a"]).roles(["primary"]));
    let wider = tenant.for_caller(
        Caller::user("t")
            .tools(["a", "b"])
            .roles(["primary", "big"]),
    );
    let results = results_of(&wider, wider.run("go").await.unwrap().session_id).await;
    assert_eq!(
        (statuses(&results), &*results[0].content),
        (vec![Completed, Denied], "app:test/user:t/user:t")
    );
    assert_eq!(model.requests()[0].tools, ["a"]);
    assert_eq!(
        wider.run("go").role("big").await.unwrap_err().kind(),
        ErrorKind::Denied
    );
    assert_eq!(app.run("go").role("big").await.unwrap().text(), "go");
    let reader = tenant.for_caller(Caller::user("t").scopes([Scope::RunsRead]));
    assert_eq!(
        (
            reader.runs().list().await.unwrap().len(),
            reader.run("go").await.unwrap_err().kind()
        ),
        (1, ErrorKind::Denied)
    );
}

#[tokio::test]
async fn listings_are_newest_first_and_paged() {
    let world = World::new();
    let colossus = world.open().model(Model::echo()).in_memory().await.unwrap();
    let mut runs = Vec::new();
    for prompt in ["1", "2", "3"] {
        runs.push(colossus.run(prompt).await.unwrap());
    }
    let page = async |list: colossus_sdk::List<colossus_sdk::RunInfo, _>| {
        list.await
            .unwrap()
            .into_iter()
            .map(|run| run.output)
            .collect::<Vec<_>>()
    };
    assert_eq!(page(colossus.runs().list().limit(2)).await, ["3", "2"]);
    assert_eq!(page(colossus.runs().list().before(runs[1].id)).await, ["1"]);
    colossus.run("4").session(runs[0].session_id).await.unwrap();
    assert_eq!(
        colossus.sessions().latest().await.unwrap().unwrap().id,
        runs[0].session_id
    );
    let empty = colossus.sessions().create().await.unwrap();
    assert_eq!(
        colossus.sessions().latest().await.unwrap().unwrap().id,
        empty.id
    );
}
