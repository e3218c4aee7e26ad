//! Approvals that are answered at once, deferred or withdrawn.

use std::sync::{Arc, Mutex};

use colossus_sdk::ToolStatus::{Completed, Denied, NotStarted};
use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{Answer, Approval, ApprovalMode, ErrorKind, RunStatus};
use serde_json::{Value, json};

use crate::support::{World, assert_has, results_of, statuses, try_calls};

fn append(text: &str) -> (&'static str, Value) {
    (
        "filesystem.write",
        json!({"path": "log", "content": text, "mode": "append"}),
    )
}

#[tokio::test]
async fn the_callback_sees_the_diff_and_each_answer_covers_what_it_names() {
    let world = World::new();
    let asked = Arc::new(Mutex::new(Vec::new()));
    let seen = asked.clone();
    let answers = [
        Answer::Approve,
        Answer::Deny,
        Answer::ApproveForSession,
        Answer::Deny,
    ];
    let open = world.open_with(
        json!({"access": {"profile": "development", "actions": {"requireApproval": ["echo"]}}}),
    );
    let open = open.on_approval(async move |approval: Approval| {
        let mut seen = seen.lock().unwrap();
        seen.push(approval);
        answers[seen.len() - 1]
    });
    let echo = |message| ("echo", json!({"message": message}));
    let results = try_calls(
        open,
        [
            append("one\n"),
            append("one\n"),
            echo("a"),
            echo("a"),
            echo("b"),
        ],
    )
    .await;
    assert_eq!(
        (statuses(&results), world.read("work/log")),
        (
            vec![Completed, Denied, Completed, Completed, Denied],
            "one\n".into()
        )
    );
    assert_has(
        asked.lock().unwrap()[0].preview.as_ref().unwrap(),
        "+++ b/log\n@@ -0,0 +1 @@\n+one\n",
    );
}

#[tokio::test]
async fn a_deferred_approval_is_used_once_and_not_for_a_file_that_changed() {
    let world = World::new();
    let model = ScriptedModel::new()
        .calls([append("a"), append("a")])
        .say("done");
    let open = || {
        world
            .open()
            .model(model.clone())
            .file_tools()
            .approval_mode(ApprovalMode::Defer)
    };
    let parked = open().await.unwrap().run("go").await.unwrap_err();
    let run = parked.run_id().unwrap();
    let session = parked.session_id().unwrap();
    let answer = async |answer| {
        let approvals = world.open().await.unwrap().approvals();
        let id = approvals.list().await.unwrap()[0].id;
        approvals.answer(id, answer).await.unwrap();
        assert_eq!(
            approvals.answer(id, answer).await.unwrap_err().kind(),
            ErrorKind::NotFound
        );
    };
    let resume = async || open().await.unwrap().runs().resume(run).await?.await;
    assert_eq!(resume().await.unwrap_err().kind(), ErrorKind::Waiting);

    answer(Answer::Approve).await;
    assert_has(
        world
            .open()
            .model(model.clone())
            .await
            .unwrap()
            .runs()
            .resume(run)
            .await
            .unwrap_err(),
        "needs the tools filesystem.read",
    );
    world.write("work/log", "changed ");
    assert_eq!(
        (resume().await.unwrap_err().kind(), world.read("work/log")),
        (ErrorKind::Waiting, "changed ".into())
    );
    answer(Answer::Approve).await;
    assert_eq!(
        (resume().await.unwrap_err().kind(), world.read("work/log")),
        (ErrorKind::Waiting, "changed a".into())
    );
    answer(Answer::Deny).await;
    assert_eq!(
        (resume().await.unwrap().text(), world.read("work/log")),
        ("done", "changed a".into())
    );
    assert_eq!(
        statuses(&results_of(&open().await.unwrap(), session).await),
        [Completed, Denied]
    );
    assert_has(resume().await.unwrap_err(), "cannot be resumed");
}

#[tokio::test]
async fn cancelling_a_parked_run_withdraws_its_approval() {
    let world = World::new();
    let model = ScriptedModel::new().calls([append("a")]).say("next");
    let colossus = world
        .open()
        .model(model)
        .file_tools()
        .approval_mode(ApprovalMode::Defer)
        .await
        .unwrap();
    let run = colossus
        .runs()
        .cancel(colossus.run("go").await.unwrap_err().run_id().unwrap())
        .await
        .unwrap();
    assert!(
        run.status == RunStatus::Cancelled && colossus.approvals().list().await.unwrap().is_empty()
    );
    assert_eq!(
        statuses(&results_of(&colossus, run.session_id).await),
        [NotStarted]
    );
    assert_eq!(
        colossus
            .run("again")
            .session(run.session_id)
            .await
            .unwrap()
            .text(),
        "next"
    );
}
