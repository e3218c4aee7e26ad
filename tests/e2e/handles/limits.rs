//! What a connected handle is refused, and what happens when it goes away.

use std::fmt::Debug;

use colossus_sdk::{
    Answer, ApprovalMode, Caller, Cx, ErrorKind, Hook, HookDecision, PluginSource, Result,
    RunStatus, Tool, ToolStatus,
};
use serde_json::json;

use super::{Kind, Subject, ask_for, in_time, model, next_progress};
use crate::support::served::{ALL_SCOPES, App, serve};
use crate::support::{Nothing, World, assert_has, block_on, mirror, results_of, statuses};

#[track_caller]
fn assert_fails(outcome: Result<impl Debug>, kind: ErrorKind, cause: &str) {
    let error = outcome.unwrap_err();
    assert_has(&error, cause);
    assert_eq!(error.kind(), kind);
}

#[tokio::test]
async fn what_takes_a_local_path_is_refused() {
    let subject = Subject::new(Kind::Connected).await;
    let world = &subject.world;
    let audit = subject.handle.audit();
    let plugins = subject.handle.plugins();
    let plugin = PluginSource::new("demo");
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let outcomes = [
        audit.backup(world.path("copy")).await.map(drop),
        audit.copy_to(world.open().in_memory()).await.map(drop),
        audit.simulate(world.open()).await.map(drop),
        plugins
            .package(plugin, world.path("copy"), None)
            .await
            .map(drop),
        subject.handle.workflows().webhooks().serve(listener).await,
        subject.handle.worker().serve().await,
    ];
    for outcome in outcomes {
        assert_fails(outcome, ErrorKind::Denied, "connected to a worker cannot");
    }
    assert!(!world.path("copy").exists());
}

#[tokio::test]
async fn a_clients_tool_cannot_use_the_workers_files() {
    let subject = Subject::new(Kind::Connected).await;
    let save = Tool::read("save", "", async |_: Nothing, cx: Cx| {
        Ok(cx.write_file("a", "new").await?)
    });
    let run = subject.handle.run(ask_for("save", json!({}))).tool(save);
    assert_has(run.await.unwrap().text(), "cannot use the worker's files");
    assert!(!subject.world.path("work/a").exists());
}

#[tokio::test]
async fn an_application_has_its_runs_and_nothing_of_the_owners() {
    let world = World::new();
    let host = world.open_with(json!({})).model(model()).await.unwrap();
    let worker = host.worker().public_api(world.path("api"));
    let app = App::enroll(&worker, "app:one", &ALL_SCOPES, &["echo", "own"]).await;
    let _serving = serve(&worker).await;
    let handle = app.connect(&world).await.unwrap();

    let run = handle.run(ask_for("own", json!({"n": 1})));
    let run = run.tool(mirror("own")).await.unwrap();
    assert_eq!(run.text(), r#"{"n":1}"#);

    let hook = Hook::before_tool("any", async |_, _| Ok(HookDecision::Allow));
    let narrower = handle.for_caller(Caller::user("ann"));
    let outcomes = [
        handle
            .call_tool("echo", json!({"message": "hi"}))
            .await
            .map(drop),
        handle.runs().undo(run.id).await.map(drop),
        handle.runs().replay(run.id).await.map(drop),
        handle.goals().create("tidy").await.map(drop),
        handle.audit().verify().await.map(drop),
        handle.plugins().list().await.map(drop),
        handle.run("go").hook(hook).await.map(drop),
        narrower.run("go").await.map(drop),
        narrower.sessions().list().await.map(drop),
    ];
    for outcome in outcomes {
        assert_fails(outcome, ErrorKind::Denied, "an application cannot");
    }

    let effective = handle.effective();
    let tools: Vec<_> = effective.tools.iter().map(|tool| &tool.id).collect();
    assert_eq!(tools, ["echo"]);
    let shown = format!("{effective:?}");
    for folder in ["home", "work"] {
        assert!(!shown.contains(world.path(folder).to_str().unwrap()));
    }
    assert!(!json!(effective).to_string().contains("shell.run"));
}

#[tokio::test]
async fn a_looser_worker_refuses_a_stricter_clients_work() {
    let subject = Subject::new(Kind::Connected).await;
    let write = json!({"path": "a", "content": "new"});
    let run = subject
        .handle
        .run(ask_for("filesystem.write", write.clone()));
    let run = run.await.unwrap();
    let goal = subject.handle.goals().create("tidy").await.unwrap();

    let stricter = json!({"access": {"actions": {"deny": ["filesystem.write"]}}});
    let strict = subject.world.open_with(stricter).prefer_worker();
    let strict = strict.await.unwrap();
    let outcomes = [
        strict.call_tool("filesystem.write", write).await.map(drop),
        strict.goals().pursue(goal.id).await.map(drop),
        strict.runs().undo(run.id).await.map(drop),
    ];
    for outcome in outcomes {
        assert_fails(outcome, ErrorKind::Config, "access.actions.deny");
    }
    assert_eq!(subject.world.read("work/a"), "new");
    assert_eq!(strict.goals().get(goal.id).await.unwrap().iterations, 0);
}

#[tokio::test]
async fn an_undo_needs_the_clients_consent() {
    let subject = Subject::with(Kind::Connected, |world| {
        let open = world.open().model(model()).file_tools();
        open.approval_mode(ApprovalMode::Ask)
    })
    .await;
    let write = ask_for("filesystem.write", json!({"path": "a", "content": "new"}));
    let approving = subject.world.open().on_approval(async |_| Answer::Approve);
    let approving = approving.prefer_worker().await.unwrap();
    let id = approving.run(write).await.unwrap().id;

    let unapproved = subject.handle.runs().undo(id).await.unwrap_err();
    assert_eq!(unapproved.kind(), ErrorKind::Denied);
    assert_eq!(subject.world.read("work/a"), "new");

    let consenting = subject.world.open().approval_mode(ApprovalMode::FullAccess);
    let consenting = consenting.prefer_worker().await.unwrap();
    consenting.runs().undo(id).await.unwrap();
    assert!(!subject.world.path("work/a").exists());
}

#[tokio::test]
async fn a_hook_whose_client_has_gone_refuses() {
    let subject = Subject::new(Kind::Connected).await;
    let open = subject.world.open_with(json!({})).prefer_worker();
    // The client's runtime ends while the hook runs, as it would with its process.
    let client = async move {
        let stuck = Hook::before_tool("stuck", async |_, cx: Cx| {
            cx.progress("deciding");
            std::future::pending().await
        });
        let write = ask_for("filesystem.write", json!({"path": "a", "content": "new"}));
        let builder = open.await.unwrap().run(write).hook(stuck);
        let mut run = builder.start().await.unwrap();
        next_progress(&mut run).await;
        run.detach()
    };
    let client = tokio::task::spawn_blocking(move || block_on(client));
    let id = client.await.unwrap();

    in_time(subject.until_run_is(id, RunStatus::Completed)).await;
    let session = subject.handle.runs().get(id).await.unwrap().session_id;
    let results = results_of(&subject.handle, session).await;
    assert_eq!(statuses(&results), [ToolStatus::Denied]);
    assert_has(&results[0].content, "its client has gone");
    assert!(!subject.world.path("work/a").exists());
}

#[tokio::test]
async fn work_that_is_refused_for_its_approval_mode_is_not_recorded() {
    let open = |world: &World, mode| world.open().model(model()).approval_mode(mode);
    let subject = Subject::with(Kind::Connected, |world| {
        open(world, ApprovalMode::FullAccess)
    })
    .await;
    let strict = open(&subject.world, ApprovalMode::Deny)
        .prefer_worker()
        .await
        .unwrap();

    let call = strict
        .call_operation("goals.run", json!({"objective": "tidy"}))
        .unwrap();
    assert_fails(call.await, ErrorKind::Config, "approval mode");
    assert!(strict.goals().list().await.unwrap().is_empty());
}
