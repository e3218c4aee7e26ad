//! A deploy: one process drains, and the next takes its runs up.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use colossus_sdk::testing::{ScriptedModel, ScriptedReply, SeenRequest};
use colossus_sdk::{
    ActionClass, Caller, Colossus, Cx, ErrorKind, Hook, HookDecision, Resume, RunEvent, RunId,
    RunInfo, RunStatus, Tool,
};
use serde_json::json;
use tokio::sync::Notify;

use crate::support::{Nothing, World, assert_has, results_of};

const FOR_EVER: Duration = Duration::from_secs(3600);

/// Watches a run up to its end.
async fn end_of(colossus: &Colossus, id: RunId) -> RunInfo {
    let mut watch = colossus.runs().watch(id, None).await.unwrap();
    loop {
        if let (_, RunEvent::Finished(run)) = watch.next().await.unwrap().unwrap() {
            return *run;
        }
    }
}

#[tokio::test]
async fn a_drain_refuses_new_runs_and_lets_those_in_progress_end() {
    let world = World::new();
    let may_end = Arc::new(Notify::new());
    let released = may_end.clone();
    let wait = Tool::read("wait", "", async move |_: Nothing, _| {
        released.notified().await;
        Ok("waited")
    });
    // The child starts only once the drain has begun.
    let model = ScriptedModel::new().answer(async |request: SeenRequest| {
        let reply = ScriptedReply::new();
        Ok(match request.messages.last().unwrap().content() {
            "go" => reply.call("wait", json!({})),
            "waited" => reply.call("agent.delegate", json!({"task": "look"})),
            _ => reply.say("done"),
        })
    });
    let colossus = world
        .open()
        .model(model)
        .tool(wait)
        .child_agents()
        .await
        .unwrap();
    let run = colossus.run("go").start().await.unwrap();

    let while_draining = async {
        let user = colossus.for_caller(Caller::user("ann"));
        assert_eq!(
            user.run("more").await.unwrap_err().kind(),
            ErrorKind::Interrupted
        );
        may_end.notify_one();
    };
    tokio::join!(biased; colossus.drain(FOR_EVER), while_draining);
    assert_eq!(run.await.unwrap().output, "done");
    assert_eq!(colossus.agents().list().await.unwrap()[0].output, "done");
}

#[tokio::test]
async fn the_next_process_takes_up_a_reply_and_a_change_that_was_let_end() {
    let world = World::new();
    let payments = Arc::new(AtomicUsize::new(0));
    let began = Arc::new(Notify::new());
    let counted = payments.clone();
    let beginning = began.clone();
    let pay = Tool::new(
        ActionClass::Network,
        "pay",
        "",
        async move |_: Nothing, cx: Cx| {
            beginning.notify_one();
            cx.cancelled().await;
            Ok(counted.fetch_add(1, Ordering::SeqCst))
        },
    );
    let review = Hook::after_tool("review", async |_, _, _| {
        Ok(HookDecision::Rewrite("reviewed".into()))
    });
    let open = |model| {
        world
            .open()
            .model(model)
            .tool(pay.clone())
            .hook(review.clone())
            .allow("pay")
    };

    let stuck = ScriptedModel::new()
        .call("pay", json!({}))
        .answer(async |_| std::future::pending().await);
    let old = open(stuck).await.unwrap();
    let user = old.for_caller(Caller::user("ann"));
    let paying = user.run("pay").start().await.unwrap().detach();
    began.notified().await;
    let replying = user.run("talk").start().await.unwrap().detach();
    let mut watch = user.runs().watch(replying, None).await.unwrap();

    // The new process is up before the old one stops.
    let new = open(ScriptedModel::new().say("done").say("done"))
        .await
        .unwrap();
    old.drain(Duration::from_millis(20)).await;
    let queued = new
        .runs()
        .list()
        .within()
        .status(RunStatus::Queued)
        .await
        .unwrap();
    assert_eq!(queued.len(), 2);
    assert!(new.effects().list().within().await.unwrap().is_empty());
    let ending = loop {
        if let Err(error) = watch.next().await.unwrap() {
            break error;
        }
    };
    assert_eq!(ending.kind(), ErrorKind::Interrupted);

    let taking_up = new.runs().take_up().await.unwrap();
    for id in [paying, replying] {
        let run = end_of(&new, id).await;
        assert_eq!((&*run.output, &*run.caller), ("done", "app:test/user:ann"));
    }
    assert_eq!(payments.load(Ordering::SeqCst), 1);
    let ann = new.for_caller(Caller::user("ann"));
    let session = ann.runs().get(paying).await.unwrap().session_id;
    assert_eq!(results_of(&ann, session).await[0].content, "reviewed");
    new.drain(FOR_EVER).await;
    taking_up.await.unwrap();
}

#[tokio::test]
async fn a_run_that_was_taken_up_goes_back_to_the_queue_with_its_limits() {
    let world = World::new();
    let model = ScriptedModel::new().answer(async |_| std::future::pending().await);
    let open = || {
        world
            .open()
            .model(model.clone())
            .tool(crate::support::mirror("secret"))
    };
    let old = open().await.unwrap();
    let user = old.for_caller(Caller::user("ann").tools([""; 0]));
    let id = user.run("go").start().await.unwrap().detach();
    old.drain(Duration::ZERO).await;

    let asked_before = model.requests().len();
    let new = open().await.unwrap();
    let taking_up = new.runs().take_up().await.unwrap();
    while model.requests().len() == asked_before {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    taking_up.stop();
    taking_up.await.unwrap();
    assert!(model.requests()[asked_before].tools.is_empty());
    assert_eq!(new.runs().get(id).await.unwrap().status, RunStatus::Queued);
}

#[tokio::test]
async fn a_run_that_is_taken_up_gets_its_tenants_model_again() {
    let world = World::new();
    let stuck = ScriptedModel::new().answer(async |_| std::future::pending().await);
    let old = world.open().await.unwrap();
    let tenant = old.for_caller(Caller::user("acme"));
    let id = tenant
        .run("go")
        .model(stuck)
        .start()
        .await
        .unwrap()
        .detach();
    old.drain(Duration::ZERO).await;

    let new = world.open().await.unwrap();
    let mut without_terms = new.runs().take_up().await.unwrap();
    assert_has(format!("{:?}", without_terms.next().await), "does not have");
    drop(without_terms);

    let taking_up = new
        .runs()
        .take_up()
        .with_terms(async |run: RunInfo, resume: Resume| {
            Ok(resume.model(ScriptedModel::new().say(run.caller)))
        });
    let _taking_up = taking_up.await.unwrap();
    assert_eq!(end_of(&new, id).await.output, "app:test/user:acme");
}
