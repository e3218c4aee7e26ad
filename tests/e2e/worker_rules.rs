//! A worker keeps to its clients' rules, misses no answer, and outlasts a client that does not
//! read.

use std::sync::Arc;
use std::time::Duration;

use colossus_sdk::workflow::{Workflow, WorkflowStep};
use colossus_sdk::{
    Answer, ApprovalMode, Colossus, ErrorKind, Model, RunId, RunInfo, RunStatus, ToolStatus,
};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::support::reactive::{call, reactive, say};
use crate::support::served::serve;
use crate::support::*;

async fn reaches(colossus: &Colossus, id: RunId, status: RunStatus) -> RunInfo {
    let waiting = async {
        loop {
            match colossus.runs().get(id).await.unwrap() {
                run if run.status == status => return run,
                _ => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    tokio::time::timeout(Duration::from_secs(60), waiting)
        .await
        .unwrap()
}

#[tokio::test]
async fn a_worker_refuses_a_client_whose_rules_are_stricter() {
    let world = World::new();
    let workers = json!({
        "access": {"paths": {"deny": ["*.pem"]}},
        "sandbox": {"networkDestinations": ["https://example.com"]},
    });
    let worker = world
        .open_with(workers.clone())
        .model(Model::echo())
        .await
        .unwrap();
    let _serving = serve(&worker.worker()).await;
    let client = async |more: Value| {
        let client = world
            .open_with(merged(workers.clone(), more))
            .prefer_worker()
            .await
            .unwrap();
        assert!(client.is_connected());
        client
    };

    let stricter = [
        (
            json!({"access": {"paths": {"deny": ["*.pem", "payroll.csv"]}}}),
            "access.paths.deny lacks payroll.csv",
        ),
        (
            json!({"access": {"actions": {"deny": ["shell.run"]}}}),
            "access.actions.deny",
        ),
        (
            json!({"access": {"profile": "development"}}),
            "access.profile",
        ),
        (
            json!({"access": {"tools": {"include": ["echo"]}}}),
            "access.tools.include",
        ),
        (
            json!({"sandbox": {"networkDestinations": []}}),
            "also has https://example.com",
        ),
        (
            json!({"sandbox": {"profile": "offline-default"}}),
            "sandbox.profile",
        ),
        (json!({"agent": {"maxTokens": 5000}}), "agent.maxTokens"),
    ];
    for (more, difference) in stricter {
        let client = client(more).await;
        for refusal in [
            client.run("go").await.unwrap_err(),
            client.run("go").queue(None).await.unwrap_err(),
        ] {
            assert_eq!(refusal.kind(), ErrorKind::Config);
            assert_has(refusal, difference);
        }
    }
    for looser in [
        json!({}),
        json!({"access": {"paths": {"deny": []}}}),
        json!({"agent": {"maxTurns": 500}}),
    ] {
        client(looser).await.run("go").await.unwrap();
    }
}

#[tokio::test]
async fn queued_work_waits_for_a_worker_that_is_strict_enough() {
    let world = World::new();
    let open = |more: Value| world.open_with(more).model(Model::echo());
    let strict = open(json!({"access": {"paths": {"deny": ["payroll.csv"]}}}))
        .await
        .unwrap();
    let run = strict.run("go").queue(None).await.unwrap();
    let job = strict.agents().queue("go", None).await.unwrap();
    strict
        .workflows()
        .register(Workflow::new("w", "1").step(WorkflowStep::emit("out", json!(7))))
        .await
        .unwrap();
    strict.workflows().queue("w", "1", json!({})).await.unwrap();

    open(json!({}))
        .await
        .unwrap()
        .worker()
        .once()
        .await
        .unwrap();
    assert_eq!(
        strict.runs().get(run.id).await.unwrap().status,
        RunStatus::Queued
    );
    assert_eq!(strict.agents().get(job.id).await.unwrap().run_id, None);
    let drained = strict.worker().once().await.unwrap();
    assert_eq!(
        (drained.runs, drained.jobs, drained.workflow_runs),
        (1, 1, 1)
    );
}

#[tokio::test]
async fn a_clients_stricter_approval_mode_holds_in_the_worker() {
    let world = World::new();
    let open = || world.open_with(json!({"access": {"profile": "development"}}));
    let model = reactive(async |asked| match asked.turn() {
        0 => call("filesystem.write", json!({"path": "a", "content": "x"})),
        _ => say("done"),
    });
    let worker = open()
        .model(model)
        .approval_mode(ApprovalMode::FullAccess)
        .await
        .unwrap();
    let _serving = serve(&worker.worker()).await;

    let client = open()
        .approval_mode(ApprovalMode::Deny)
        .prefer_worker()
        .await
        .unwrap();
    let live = client.run("go").await.unwrap();
    let queued = reaches(
        &client,
        client.run("go").queue(None).await.unwrap().id,
        RunStatus::Completed,
    )
    .await;
    for run in [live, queued] {
        assert_eq!(
            statuses(&results_of(&client, run.session_id).await),
            [ToolStatus::Denied]
        );
    }
    open()
        .default_approval_mode(ApprovalMode::Deny)
        .prefer_worker()
        .await
        .unwrap()
        .run("go")
        .await
        .unwrap();
    assert!(world.path("work/a").exists());
}

#[tokio::test]
async fn a_childs_approval_that_is_answered_before_its_parent_parks_is_not_missed() {
    let world = World::new();
    let answered = Arc::new(Notify::new());
    let waited = answered.clone();
    let model = reactive(async move |asked| match (asked.first(), asked.turn()) {
        ("lead", 0) => call("agent.delegate", json!({"task": "write"})),
        ("lead", 1) => {
            waited.notified().await;
            say("waiting")
        }
        ("write", 0) => call("filesystem.write", json!({"path": "a", "content": "x"})),
        _ => say("done"),
    });
    let colossus = world
        .open()
        .model(model)
        .file_tools()
        .child_agents()
        .approval_mode(ApprovalMode::Defer)
        .await
        .unwrap();
    let _serving = serve(&colossus.worker()).await;
    let parent = colossus.run("lead").queue(None).await.unwrap().id;

    let approval = loop {
        match colossus.approvals().list().await.unwrap().pop() {
            Some(approval) => break approval,
            None => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    };
    reaches(
        &colossus,
        approval.request.run_id.unwrap(),
        RunStatus::Waiting,
    )
    .await;
    colossus
        .approvals()
        .answer(approval.id, Answer::Approve)
        .await
        .unwrap();
    assert_eq!(
        colossus.runs().get(parent).await.unwrap().status,
        RunStatus::Running
    );
    answered.notify_one();

    reaches(&colossus, parent, RunStatus::Completed).await;
    assert_eq!(world.read("work/a"), "x");
}

#[test]
fn a_client_that_stops_reading_loses_its_stream_and_the_run_goes_on() {
    let world = World::new();
    let print = || {
        Turn::call(
            "shell_run",
            json!({"command": "head -c 4000000 /dev/zero | tr '\\0' x"}),
        )
    };
    let wait = Turn::call(
        "shell_run",
        json!({"command": "touch started; until [ -e stopped ]; do sleep 0.05; done"}),
    );
    let server = Server::new(
        [wait]
            .into_iter()
            .chain((0..8).map(|_| print()))
            .chain([Turn::say("done")]),
    );
    world.configure(
        &server,
        json!({"models": {"profiles": {"m": {"contextWindowTokens": 1_000_000}}}}),
    );
    let mut worker = world.spawn(&["worker"]);
    eventually(|| world.cli(&["worker", "--status"]).code == 0);

    let client = world.spawn(&["run", "go"]);
    eventually(|| world.path("work/started").exists());
    world.bare(&format!("kill -STOP {}; touch stopped", client.id()));
    eventually(|| server.requests().len() == 10);
    world.bare(&format!("kill -CONT {}", client.id()));
    assert_has(Done::of(client).stdout, "the run may still go on");
    eventually(|| world.cli(&["runs", "list"]).json(0)[0]["status"] == "completed");
    worker.kill().unwrap();
    worker.wait().unwrap();
}

#[tokio::test]
async fn a_worker_does_not_send_a_prompt_to_another_provider_than_its_client_chose() {
    let world = World::new();
    let hosted = Server::new([]);
    let local = Server::new([]);
    let worker = world.open_with(hosted.document()).await.unwrap();
    let _serving = serve(&worker.worker()).await;
    let client = world
        .open_with(local.document())
        .prefer_worker()
        .await
        .unwrap();
    assert_has(client.run("private").await.unwrap_err(), &local.origin);
    assert!(hosted.requests().is_empty());
}
