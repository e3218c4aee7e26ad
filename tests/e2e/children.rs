//! Child agents: their limits, approvals, cancellation and queue.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use colossus_sdk::{
    Answer, ApprovalMode, Budget, Caller, Colossus, Error, ErrorKind, JobStatus, Model, NamedAgent,
    Open, RunEvent, RunStatus, ToolStatus,
};
use serde_json::{Value, json};
use tokio::sync::{Barrier, Notify};

use crate::support::reactive::{Asked, Said, call, reactive, say};
use crate::support::{
    Done, Server, Turn, World, assert_has, eventually, mirror, results_of, statuses,
};

/// Delegates these tasks, answers at once, and then repeats what it is told of them.
fn lead(tasks: &'static [&'static str]) -> Model {
    reactive(async move |asked: Asked| match asked.turn() {
        0 => Ok(Said::Calls(
            tasks
                .iter()
                .map(|task| ("agent.delegate", json!({"task": task})))
                .collect(),
        )),
        _ => say(asked.last()),
    })
}

fn team(world: &World, lead: Model, child: Model) -> Open {
    world
        .open()
        .child_agents()
        .model(lead)
        .model_for("subagent_default", child)
}

async fn job_statuses(colossus: &Colossus) -> Vec<JobStatus> {
    colossus
        .agents()
        .list()
        .await
        .unwrap()
        .iter()
        .rev()
        .map(|job| job.status)
        .collect()
}

#[tokio::test]
async fn children_fill_the_slots_and_one_that_fails_fails_alone() {
    let world = World::new();
    let together = Arc::new(Barrier::new(2));
    let active = Arc::new(AtomicUsize::new(0));
    world.write("work/AGENTS.md", "House rules.");
    let path = world.path("work/AGENTS.md");
    let child = reactive(async move |asked: Asked| {
        std::fs::write(path, "Changed.").unwrap();
        assert!(
            active.fetch_add(1, SeqCst) < 2
                && asked.messages.len() == 1
                && asked.instructions == "House rules."
        );
        assert!(
            !asked.tools.contains(&"agent.delegate".into())
                && asked.tools.contains(&"shell.run".into())
        );
        together.wait().await;
        active.fetch_sub(1, SeqCst);
        if asked.first() == "b" {
            Err(Error::new(ErrorKind::Refusal, "no"))
        } else {
            say(format!("did {}", asked.first()))
        }
    });
    let open = world
        .open_with(json!({"subagents": {"maxConcurrent": 2}}))
        .discover();
    let colossus = open
        .model(lead(&["a", "b", "c", "d"]))
        .model_for("subagent_default", child)
        .await
        .unwrap();
    let mut run = colossus.run("go").start().await.unwrap();
    let mut seen = BTreeMap::<_, Vec<_>>::new();
    while let Some(event) = run.next().await {
        if let RunEvent::Child(job) = event {
            seen.entry(job.task)
                .or_default()
                .push(format!("{} {}", job.status, job.output));
        }
    }
    let run = run.await.unwrap();
    ["did a", "did c", "did d", r#""status":"failed""#]
        .iter()
        .for_each(|part| assert_has(run.text(), part));
    assert_eq!(
        (&seen["d"][..], seen["b"][2].as_str()),
        (
            &["queued ", "running ", "completed did d"].map(String::from)[..],
            "failed "
        )
    );
    assert_eq!(
        colossus.sessions().latest().await.unwrap().unwrap().id,
        run.session_id
    );
    assert!(
        colossus.agents().drain().await.unwrap().is_empty()
            && colossus.audit().rebuild_indexes().await.unwrap().ok
    );

    colossus.sessions().erase(run.session_id).await.unwrap();
    assert!(
        colossus.agents().list().await.unwrap().is_empty()
            && colossus.sessions().list().await.unwrap().is_empty()
    );
    assert!(
        colossus.audit().verify().await.unwrap().ok
            && colossus.audit().rebuild_indexes().await.unwrap().ok
    );
}

#[tokio::test]
async fn a_named_agent_has_no_more_than_its_parent_and_a_share_of_its_budget() {
    let lead = reactive(async |asked: Asked| match asked.turn() {
        0 => call("agent.delegate", json!({"task": "t", "agent": "clerk"})),
        1 => call(
            "agent.result",
            json!({"id": serde_json::from_str::<Value>(asked.last()).unwrap()["id"]}),
        ),
        _ => say(asked.last()),
    });
    let child = reactive(async |asked: Asked| {
        assert_eq!(
            (asked.instructions.as_str(), &asked.tools[..]),
            ("Be kind.\n\nFile it.", &["a".to_owned()][..])
        );
        Ok(Said::Calls(vec![
            ("b", json!({})),
            ("c", json!({})),
            ("agent.delegate", json!({"task": "more"})),
        ]))
    });
    let world = World::new();
    let clerk = NamedAgent::new("Files")
        .instructions("File it.")
        .role("clerk")
        .tools(["a", "c", "agent.delegate"]);
    let open = world
        .open()
        .model(lead)
        .model_for("clerk", child)
        .instructions("Be kind.")
        .agent("clerk", clerk);
    let host = open
        .tool(mirror("a"))
        .tool(mirror("b"))
        .tool(mirror("c"))
        .budget(Budget::new().tokens(900))
        .await
        .unwrap();
    let colossus =
        host.for_caller(Caller::user("u").tools(["a", "b", "agent.delegate", "agent.result"]));
    assert_has(
        colossus.run("go").await.unwrap().text(),
        "has used 400 tokens of 400",
    );

    let job = colossus.agents().list().await.unwrap().pop().unwrap();
    assert_eq!(
        statuses(&results_of(&colossus, job.session_id.unwrap()).await),
        [ToolStatus::Denied; 12]
    );
    assert_eq!(
        host.agents().get(job.id).await.unwrap_err().kind(),
        ErrorKind::NotFound
    );
    assert_has(
        colossus
            .agents()
            .queue("t", Some("clark"))
            .await
            .unwrap_err(),
        "did you mean `clerk`",
    );
}

#[tokio::test]
async fn a_childs_approval_reaches_the_approver_or_parks_the_parent() {
    let child = || {
        reactive(async |asked: Asked| match asked.turn() {
            0 => call(
                "filesystem.write",
                json!({"path": asked.first(), "content": "x", "mode": "append"}),
            ),
            _ => say("wrote"),
        })
    };
    let world = World::new();
    let asking = team(&world, lead(&["a"]), child())
        .file_tools()
        .on_approval(async |_| Answer::Approve)
        .await
        .unwrap();
    assert_has(asking.run("go").await.unwrap().text(), "wrote");

    let open = async || {
        team(&world, lead(&["b", "c"]), child())
            .file_tools()
            .approval_mode(ApprovalMode::Defer)
            .await
            .unwrap()
    };
    let parked = open().await.run("go").await.unwrap_err();
    assert_eq!(
        (parked.kind(), &job_statuses(&asking).await[1..]),
        (ErrorKind::Waiting, &[JobStatus::Waiting; 2][..])
    );
    assert!(asking.agents().drain().await.unwrap().is_empty());
    let mut outcomes = Vec::new();
    for approval in asking.approvals().list().await.unwrap() {
        asking
            .approvals()
            .answer(approval.id, Answer::Approve)
            .await
            .unwrap();
        outcomes.push(
            open()
                .await
                .runs()
                .resume(parked.run_id().unwrap())
                .await
                .unwrap()
                .await
                .map(|run| run.text().matches("wrote").count())
                .map_err(|error| error.kind()),
        );
    }
    assert_eq!(outcomes, [Err(ErrorKind::Waiting), Ok(2)]);
    assert_eq!(
        ["work/a", "work/b", "work/c"].map(|file| world.read(file)),
        ["x"; 3]
    );

    let parked = open().await.run("go").await.unwrap_err();
    asking
        .runs()
        .cancel(parked.run_id().unwrap())
        .await
        .unwrap();
    assert!(
        job_statuses(&asking).await[3..] == [JobStatus::Cancelled; 2]
            && asking.approvals().list().await.unwrap().is_empty()
    );
}

#[tokio::test]
async fn a_cancel_from_another_process_reaches_one_child_or_all() {
    let world = World::new();
    let began = Arc::new(Notify::new());
    let told = began.clone();
    let child = reactive(async move |_| {
        told.notify_one();
        std::future::pending().await
    });
    let open = world
        .open_with(json!({"subagents": {"maxConcurrent": 1}}))
        .model(lead(&["a", "b", "c"]))
        .model_for("subagent_default", child);
    let run = open.await.unwrap().run("go").start().await.unwrap();
    let other = world.open_with(json!({})).await.unwrap();
    began.notified().await;
    let first = other.agents().list().await.unwrap().pop().unwrap().id;
    assert_eq!(
        other.agents().cancel(first).await.unwrap().status,
        JobStatus::Cancelled
    );
    began.notified().await;
    other.runs().steer(run.id(), "hurry").await.unwrap();
    assert_eq!(
        other.runs().cancel(run.id()).await.unwrap().status,
        RunStatus::Cancelled
    );
    assert_eq!(job_statuses(&other).await, [JobStatus::Cancelled; 3]);
    assert_eq!(
        other
            .sessions()
            .messages(run.session_id())
            .await
            .unwrap()
            .last()
            .unwrap()
            .content(),
        "hurry"
    );

    other.agents().requeue(first).await.unwrap();
    let lacking = world.open().model(Model::echo()).await.unwrap();
    assert!(lacking.agents().drain().await.unwrap().is_empty());
    assert_eq!(other.agents().drain().await.unwrap()[0].output, "a");
    assert_has(
        other.agents().requeue(first).await.unwrap_err(),
        "is completed",
    );
}

#[test]
fn queued_jobs_are_drained_once_and_survive_a_kill() {
    let mut hangs = true;
    let server = Server::answering(move |_| {
        if std::mem::take(&mut hangs) {
            Turn::hang_after("")
        } else {
            Turn::say("done")
        }
    });
    let world = World::new();
    world.configure(&server, json!({}));
    let id = world.cli(&["agents", "queue", "first"]).json(0)["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let mut drain = world.spawn(&["agents", "drain"]);
    eventually(|| server.requests().len() == 1);
    drain.kill().and_then(|()| drain.wait()).unwrap();
    assert_eq!(
        world.cli(&["agents", "show", &id]).json(0)["status"],
        "interrupted"
    );

    let run = world.cli(&["agents", "show", &id]).json(0)["run_id"]
        .as_str()
        .unwrap()
        .to_owned();
    world.cli(&["agents", "requeue", &id]).json(0);
    assert_has(
        world.cli(&["runs", "resume", &run]).json(2),
        "cannot be resumed",
    );

    (0..5).for_each(|_| drop(world.cli(&["agents", "queue", "more"]).json(0)));
    for drain in [(); 2].map(|()| world.spawn(&["agents", "drain"])) {
        Done::of(drain).json(0);
    }
    let jobs = world.cli(&["agents", "list"]).json(0);
    assert!(
        jobs.as_array()
            .unwrap()
            .iter()
            .all(|job| job["output"] == "done")
            && server.requests().len() == 7,
        "{jobs}"
    );
}
