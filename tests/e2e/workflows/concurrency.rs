//! What others do while a run is driven, or after its driver has died.

use std::sync::Arc;

use colossus_sdk::workflow::WorkflowStatus;
use colossus_sdk::{Answer, ApprovalMode, RunStatus, Tool};
use serde_json::json;
use tokio::sync::Notify;

use super::{Paid, pay, register, yaml};
use crate::support::reactive::{Asked, call, reactive, say};
use crate::support::{Done, Nothing, Server, Turn, World, eventually};

#[tokio::test]
async fn an_answer_that_comes_while_another_branch_runs_is_not_missed() {
    let world = World::new();
    let paid = Paid::default();
    let release = Arc::new(Notify::new());
    let released = release.clone();
    let slow = Tool::read("slow", "", async move |_: Nothing, _| {
        released.notified().await;
        Ok("done")
    });
    let model = reactive(async |asked: Asked| {
        if asked.turn() == 0 {
            call("pay", json!({"n": 7}))
        } else {
            say("paid")
        }
    });
    let open = world.open().model(model).tool(pay(&paid)).tool(slow);
    let colossus = open.approval_mode(ApprovalMode::Defer).await.unwrap();
    let workflows = colossus.workflows();
    let definition = "capabilities: [pay, slow]\n\
        steps: [{id: both, type: parallel, branches: \
        [[{id: a, type: agent, prompt: go}], [{id: b, type: tool, tool: slow}]]}]";
    register(&workflows, "w", definition).await;

    let answer = async {
        while !colossus
            .runs()
            .list()
            .await
            .unwrap()
            .iter()
            .any(|run| run.status == RunStatus::Waiting)
        {
            tokio::task::yield_now().await;
        }
        let approval = colossus.approvals().list().await.unwrap().remove(0);
        colossus
            .approvals()
            .answer(approval.id, Answer::Approve)
            .await
            .unwrap();
        release.notify_one();
    };
    let (run, ()) = tokio::join!(workflows.run("w", "1", json!({})), answer);
    assert_eq!(run.unwrap().status, WorkflowStatus::Completed);
    assert_eq!(*paid.lock().unwrap(), [7]);
}

#[test]
fn commands_that_start_together_after_a_crash_all_work() {
    let world = World::new();
    let server = Server::answering(|_| Turn::hang_after("thinking"));
    world.configure(&server, json!({}));
    world.write(
        "work/w.yaml",
        yaml("w", "steps: [{id: a, type: agent, prompt: go}]"),
    );
    world.cli(&["workflow", "register", "w.yaml"]).json(0);
    for crashes in 0..6 {
        let mut driver = world.spawn(&["workflow", "run", "w", "1"]);
        eventually(|| server.requests().len() > crashes);
        driver.kill().unwrap();
        driver.wait().unwrap();
        for command in [(); 4].map(|()| world.spawn(&["sessions", "new"])) {
            Done::of(command).json(0);
        }
    }
}
