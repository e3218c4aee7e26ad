//! A run that stops and goes on loses nothing: no answer, no message, no limit and no change that
//! had begun.

use std::sync::Arc;
use std::time::Duration;

use colossus_sdk::ports::{Policy, async_trait};
use colossus_sdk::testing::{MemoryStore, ScriptedModel};
use colossus_sdk::{
    ActionClass, Answer, ApprovalMode, Attachment, Budget, Caller, Cx, EffectRequest, ErrorKind,
    Message, Model, PolicyDecision, Result, RunStatus, Tool,
};
use serde_json::json;
use tokio::sync::Notify;

use crate::support::mortal::Mortal;
use crate::support::reactive::{call, reactive, say};
use crate::support::*;

#[tokio::test]
async fn a_resumed_runs_output_is_its_whole_answer() {
    let cut = |text| {
        Turn::raw(Turn::event(json!({"content": text}), json!("length")) + "data: [DONE]\n\n")
    };
    let world = World::new();
    let server = Server::new([cut("One, "), cut("two, "), Turn::say("three.")]);
    let colossus = world.open().model(server.model()).await.unwrap();
    let id = colossus.run("Count").await.unwrap_err().run_id().unwrap();
    colossus.runs().resume(id).await.unwrap().await.unwrap_err();
    let run = colossus.runs().resume(id).await.unwrap().await.unwrap();
    assert_eq!(run.text(), "One, two, three.");
    assert_eq!(
        colossus.runs().get(id).await.unwrap().text(),
        "One, two, three."
    );

    let messages = colossus.sessions().messages(run.session_id).await.unwrap();
    let from_runtime = |message: &Message| match message {
        Message::User { from_runtime, .. } => Some(*from_runtime),
        _ => None,
    };
    assert_eq!(
        messages.iter().filter_map(from_runtime).collect::<Vec<_>>(),
        [false, true, true]
    );
}

#[tokio::test]
async fn a_cut_answer_goes_on_across_a_note_and_a_tool_call() {
    let cut = Turn::raw(
        Turn::event(json!({"content": "The total is 12"}), json!("length")) + "data: [DONE]\n\n",
    );
    let write = Turn::call("filesystem_write", json!({"path": "a", "content": "x"}));
    let server = Server::new([
        write,
        cut,
        Turn::call("echo", json!({"message": "x"})),
        Turn::say("34."),
    ]);
    let world = World::new();
    let colossus = world
        .open_with(json!({}))
        .model(server.model())
        .await
        .unwrap();
    let id = colossus
        .run("Add it up")
        .await
        .unwrap_err()
        .run_id()
        .unwrap();
    colossus.runs().undo(id).await.unwrap();
    assert_eq!(
        colossus
            .runs()
            .resume(id)
            .await
            .unwrap()
            .await
            .unwrap()
            .text(),
        "The total is 1234."
    );
    assert_has(&server.requests()[2].text, "Go on from where it stopped");
}

#[tokio::test]
async fn a_steering_message_outlasts_a_crash() {
    let world = World::new();
    let store = MemoryStore::new();
    // The run's start and the message are stored, and no later commit is.
    let dying = Mortal::new(store.clone(), 4);
    let colossus = world
        .open()
        .model(reactive(async |_| std::future::pending().await))
        .store(dying)
        .await
        .unwrap();
    let id = colossus.run("Tidy up").start().await.unwrap().detach();
    colossus.runs().steer(id, "but keep old.log").await.unwrap();
    colossus.shutdown().await;

    let model = ScriptedModel::new().say("done");
    let colossus = world
        .open()
        .model(model.clone())
        .store(store)
        .await
        .unwrap();
    // The dead handle's last task may not have let go of its lease yet.
    while colossus.runs().get(id).await.unwrap().status == RunStatus::Running {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    colossus.runs().resume(id).await.unwrap().await.unwrap();
    let sent: Vec<_> = model.requests()[0]
        .messages
        .iter()
        .map(|message| message.content().to_owned())
        .collect();
    assert_eq!(sent, ["Tidy up", "but keep old.log"]);
}

#[tokio::test]
async fn a_shutdown_lets_a_change_end_and_leaves_runs_to_be_resumed() {
    let world = World::new();
    let began = Arc::new(Notify::new());
    let told = began.clone();
    let slow = Tool::new(
        ActionClass::Mutation,
        "pay",
        "",
        async move |_: Nothing, cx: Cx| {
            told.notify_one();
            cx.cancelled().await;
            tokio::time::sleep(Duration::from_secs(3)).await;
            Ok("paid")
        },
    );
    let model = reactive(async |asked| match asked.last() {
        "pay" => call("pay", json!({})),
        "wait" => std::future::pending().await,
        result => say(result),
    });
    let open = || {
        world
            .open()
            .model(model.clone())
            .tool(slow.clone())
            .allow("pay")
    };
    let app = open().await.unwrap();
    let ann = app.for_caller(Caller::user("ann"));
    let bob = app.for_caller(Caller::user("bob"));
    let paying = ann.run("pay").start().await.unwrap().detach();
    let waiting = bob.run("wait").start().await.unwrap().detach();
    began.notified().await;

    bob.clone().shutdown().await;
    assert_eq!(
        bob.runs().get(waiting).await.unwrap().error.unwrap().kind(),
        ErrorKind::Interrupted
    );
    assert_eq!(
        ann.runs().get(paying).await.unwrap().status,
        RunStatus::Running
    );
    app.shutdown().await;
    assert_has(bob.run("more").await.unwrap_err(), "shut down");

    let ann = open().await.unwrap().for_caller(Caller::user("ann"));
    assert!(ann.effects().list().await.unwrap().is_empty());
    assert_eq!(
        ann.runs()
            .resume(paying)
            .await
            .unwrap()
            .await
            .unwrap()
            .text(),
        "paid"
    );
}

struct StuckReview(Arc<Notify>);

#[async_trait]
impl Policy for StuckReview {
    async fn decide(&self, _: &EffectRequest) -> Result<PolicyDecision> {
        Ok(PolicyDecision::allow())
    }

    fn reviews_output(&self) -> bool {
        true
    }

    async fn review(&self, request: &EffectRequest, _: &str) -> Result<PolicyDecision> {
        if request.action == "pay" {
            self.0.notify_one();
            std::future::pending::<()>().await;
        }
        Ok(PolicyDecision::allow())
    }
}

#[tokio::test]
async fn a_review_that_never_ends_does_not_keep_a_run_from_being_cancelled() {
    let world = World::new();
    let reviewing = Arc::new(Notify::new());
    let pay = Tool::new(ActionClass::Mutation, "pay", "", async |_: Nothing, _| {
        Ok("receipt 7")
    });
    let open = world
        .open()
        .model(ScriptedModel::new().call("pay", json!({})))
        .tool(pay)
        .allow("pay");
    let colossus = open.policy(StuckReview(reviewing.clone())).await.unwrap();
    let id = colossus.run("go").start().await.unwrap().detach();
    reviewing.notified().await;

    let run = colossus.runs().cancel(id).await.unwrap();
    assert_eq!(run.status, RunStatus::Cancelled);
    assert_eq!(
        colossus.runs().timeline(id).await.unwrap()[1].outcome,
        "completed"
    );
    assert_has(
        &results_of(&colossus, run.session_id).await[0].content,
        "ran, but policy withheld",
    );
}

#[tokio::test]
async fn a_parked_run_keeps_its_callers_limits_and_outlasts_a_change_of_model() {
    let world = World::new();
    let open = |model: Model| {
        world
            .open()
            .model(model)
            .file_tools()
            .approval_mode(ApprovalMode::Defer)
    };
    let writing =
        reactive(async |_| call("filesystem.write", json!({"path": "a", "content": "x"})));
    let limited = open(writing)
        .await
        .unwrap()
        .for_caller(Caller::user("ann").budget(Budget::new().tokens(100)));
    let id = limited.run("go").await.unwrap_err().run_id().unwrap();
    limited
        .approvals()
        .answer(
            limited.approvals().list().await.unwrap()[0].id,
            Answer::Approve,
        )
        .await
        .unwrap();

    let unconfigured = open(Model::echo())
        .await
        .unwrap()
        .for_caller(Caller::user("ann"));
    assert_eq!(
        unconfigured.runs().resume(id).await.unwrap_err().kind(),
        ErrorKind::Config
    );
    let app = open(ScriptedModel::new().say("done").into()).await.unwrap();
    let resume = async |caller| {
        app.for_caller(caller)
            .runs()
            .resume(id)
            .await
            .unwrap()
            .await
    };
    assert_eq!(
        resume(Caller::user("ann")).await.unwrap_err().kind(),
        ErrorKind::TokenBudget
    );
    let run = resume(Caller::user("ann").budget(Budget::new().tokens(10_000)))
        .await
        .unwrap();
    assert_eq!((run.text(), &*run.model), ("done", "scripted"));
}

#[tokio::test]
async fn one_key_with_another_request_is_a_conflict() {
    let world = World::new();
    let colossus = world.open().model(Model::echo()).in_memory().await.unwrap();
    let request = |text: &str| {
        colossus
            .run("Fix it")
            .attach(Attachment::new("a.txt", text).unwrap())
    };
    let first = request("one").queue(Some("k")).await.unwrap();
    assert_eq!(request("one").queue(Some("k")).await.unwrap().id, first.id);
    let others = [
        request("two"),
        request("one").instructions("In French."),
        request("one").plan(),
        request("one").expecting::<u32>(),
        request("one").budget(Budget::new().tokens(5)),
    ];
    for other in others {
        assert_eq!(
            other.queue(Some("k")).await.unwrap_err().kind(),
            ErrorKind::Conflict
        );
    }
}

#[tokio::test]
async fn a_prompt_that_fits_stays_whole_during_its_run() {
    let prompt: String = (0..1100)
        .map(|n| format!("Rule {n}: keep the value {}.\n", n * 7))
        .collect();
    let model = reactive(async |asked| match asked.messages.last().unwrap() {
        _ if asked.tools.is_empty() => say("The user wants rules ported."),
        Message::Tool(_) => say(asked.first().contains("Rule 500:").to_string()),
        _ => call("fill", json!({"n": 60_000})),
    });
    let world = World::new();
    let colossus = world
        .open()
        .model(model.context_window(24_000))
        .tool(filler())
        .in_memory()
        .await
        .unwrap();
    assert_eq!(colossus.run(prompt).await.unwrap().text(), "true");
}

#[tokio::test]
async fn a_typed_answer_may_come_in_a_code_block_that_is_not_closed() {
    let model = ScriptedModel::new()
        .say("```json\n{\"n\": 4}\n```")
        .say("```JSON\n{\"n\": 5}");
    let world = World::new();
    let colossus = world.open().model(model).in_memory().await.unwrap();
    for n in [4, 5] {
        assert_eq!(
            colossus.run("Rate it").output::<Number>().await.unwrap().n,
            n
        );
    }
}
