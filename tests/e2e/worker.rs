//! A worker gives its clients the same API as an embedded runtime, and refuses others.

mod commands;
mod enrollment;
mod failures;

use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use colossus_sdk::worker::WorkerPin;
use colossus_sdk::{
    ActionClass, Answer, ApprovalMode, Attachment, Budget, Caller, Colossus, Cx, ErrorKind, Open,
    RunId, RunStatus, Scope, Tool, ToolStatus,
};
use serde_json::json;

use crate::support::reactive::{Asked, call, reactive, say};
use crate::support::served::{ALL_SCOPES, App, serve};
use crate::support::{Number, World, assert_has, results_of, statuses};

/// A prompt names the tool to call. The answer is the last thing that the model is told.
fn host(world: &World) -> Open {
    let model = reactive(async |asked: Asked| match asked.last() {
        "pay" => call("pay", json!({"n": 1})),
        "ask" => call("user.ask", json!({"question": "Which?"})),
        "hang" => std::future::pending().await,
        "slow" => {
            tokio::time::sleep(Duration::from_millis(500)).await;
            say("at last")
        }
        last => say(last),
    });
    let pay = Tool::new(
        ActionClass::Mutation,
        "pay",
        "",
        async |_: Number, cx: Cx| {
            Ok(format!(
                "paid by {}",
                cx.caller().id().rsplit('/').next().unwrap()
            ))
        },
    );
    world
        .open()
        .model(model)
        .tool(pay)
        .on_question(async |_| Some("blue".into()))
        .approval_mode(ApprovalMode::Ask)
}

async fn watched(colossus: &Colossus, id: RunId, after: Option<&str>) -> Vec<(String, String)> {
    let mut watch = colossus.runs().watch(id, after).await.unwrap();
    let mut all = Vec::new();
    while let Some(event) = watch.next().await {
        let (cursor, event) = event.unwrap();
        all.push((cursor, serde_json::to_string(&event).unwrap()));
    }
    all
}

/// What an app does, the same however it has opened Colossus. A worker is draining the queue.
async fn suite(colossus: Colossus) {
    let runs = colossus.runs();
    let sessions = colossus.sessions();
    let mut run = colossus.run("pay").start().await.unwrap();
    let mut kinds = Vec::new();
    while let Some(event) = run.next().await {
        let kind = json!(event)["type"].as_str().unwrap().to_owned();
        (kinds.last() != Some(&kind)).then(|| kinds.push(kind));
    }
    let paid = run.await.unwrap();
    assert_eq!(
        (paid.text(), kinds.join(" ")),
        (
            "paid by app:one",
            "turn_started tool_call_delta usage tool_call approval answered tool_result \
 turn_started text usage finished"
                .into()
        )
    );
    assert_eq!(
        colossus
            .run("ask")
            .session(paid.session_id)
            .attach(Attachment::new("a.txt", "x").unwrap())
            .await
            .unwrap()
            .text(),
        "blue"
    );
    assert_eq!(
        colossus
            .run(r#"{"n": 4}"#)
            .output::<Number>()
            .await
            .unwrap()
            .n,
        4
    );
    assert_eq!(
        statuses(&results_of(&colossus, paid.session_id).await),
        [ToolStatus::Completed; 2]
    );
    assert_eq!(
        colossus.run(" ").await.unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    let spent = colossus
        .run("pay")
        .budget(Budget::new().tokens(1))
        .await
        .unwrap_err();
    assert_eq!(
        (
            spent.kind(),
            runs.resume(spent.run_id().unwrap())
                .await
                .unwrap()
                .await
                .unwrap()
                .text()
        ),
        (ErrorKind::TokenBudget, "paid by app:one")
    );

    let fork = sessions
        .fork(paid.session_id)
        .at(paid.id)
        .visible_only()
        .await
        .unwrap();
    assert_eq!(
        (
            sessions.latest().await.unwrap().unwrap().id,
            sessions.messages(fork.id).await.unwrap().len()
        ),
        (fork.id, 2)
    );
    assert!(
        sessions
            .compact(paid.session_id)
            .await
            .unwrap()
            .replaced_messages
            > 0
    );
    sessions.erase(fork.id).await.unwrap();
    assert_eq!(
        (
            sessions.get(fork.id).await.unwrap_err().kind(),
            sessions.list().await.unwrap().len()
        ),
        (ErrorKind::NotFound, 3)
    );

    let slow = colossus.run("slow").start().await.unwrap();
    slow.steer("rather this").unwrap();
    assert_eq!(slow.await.unwrap().text(), "rather this");
    let hanging = colossus.run("hang").start().await.unwrap();
    assert_eq!(
        colossus
            .run("x")
            .session(hanging.session_id())
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Busy
    );
    let id = hanging.id();
    drop(hanging);
    assert_has(
        &watched(&colossus, id, None).await.pop().unwrap().1,
        r#""status":"cancelled""#,
    );

    let queued = colossus.run("pay").queue(Some("key")).await.unwrap().id;
    assert_eq!(
        (
            colossus.run("pay").queue(Some("key")).await.unwrap().id,
            colossus
                .run("ask")
                .queue(Some("key"))
                .await
                .unwrap_err()
                .kind()
        ),
        (queued, ErrorKind::Conflict)
    );
    let parked = watched(&colossus, queued, None).await;
    assert_has(&parked.last().unwrap().1, r#""status":"waiting""#);
    let [approval] = &colossus.approvals().list().await.unwrap()[..] else {
        panic!()
    };
    assert_eq!(
        colossus
            .approvals()
            .answer(approval.id, Answer::Approve)
            .await
            .unwrap()
            .request
            .arguments,
        json!({"n": 1})
    );
    let rest = watched(&colossus, queued, Some(&parked.last().unwrap().0)).await;
    let whole = watched(&colossus, queued, None).await;
    assert_eq!([&parked[..parked.len() - 1], &rest].concat(), whole);
    for (place, (cursor, _)) in whole.iter().enumerate() {
        assert_eq!(
            watched(&colossus, queued, Some(cursor)).await,
            whole[place + 1..]
        );
    }
    assert_eq!(
        (
            runs.get(queued).await.unwrap().text(),
            runs.list().limit(2).before(queued).await.unwrap()[0].id
        ),
        ("paid by app:one", id)
    );
}

#[tokio::test]
async fn the_suite_passes_embedded() {
    let world = World::new();
    let _serving = serve(&host(&world).await.unwrap().worker()).await;
    suite(
        host(&world)
            .on_approval(async |_| Answer::Approve)
            .await
            .unwrap()
            .for_caller(Caller::app("one")),
    )
    .await;
}

#[tokio::test]
async fn the_suite_passes_through_a_worker() {
    let world = World::new();
    let worker = host(&world)
        .await
        .unwrap()
        .worker()
        .public_api(world.path("api"));
    let app = App::enroll(&worker, "app:one", &ALL_SCOPES, &["pay", "user.ask"]).await;
    let _serving = serve(&worker).await;
    suite(
        app.connect(&world)
            .on_approval(async |_| Answer::Approve)
            .on_question(async |_| Some("blue".into()))
            .await
            .unwrap(),
    )
    .await;
}

#[tokio::test]
async fn each_wrong_caller_is_refused_and_learns_nothing() {
    let world = World::new();
    let elsewhere = World::new();
    let root = host(&world).await.unwrap();
    let worker = root.worker().public_api(world.path("api")).max_streams(1);
    let [one, two, revoked] = [
        App::enroll(&worker, "one", &ALL_SCOPES, &[]).await,
        App::enroll(&worker, "two", &[Scope::RunsRead], &[]).await,
        App::enroll(&worker, "one", &ALL_SCOPES, &[]).await,
    ];
    let foreign = App::enroll(
        &root.worker().public_api(elsewhere.path("api")),
        "one",
        &ALL_SCOPES,
        &[],
    )
    .await;
    let gone = App::enroll(&worker, "gone", &ALL_SCOPES, &[]).await;
    let [ours, theirs] = ["one", "gone"].map(|name| root.for_caller(Caller::app(name)));
    let queued = [
        ours.run("x").queue(None).await.unwrap().id,
        theirs.run("x").queue(None).await.unwrap().id,
    ];
    for app in [&revoked, &revoked, &gone] {
        worker.revoke(&app.enrolled.credential_id).await.unwrap();
    }
    assert_eq!(
        [
            ours.runs().get(queued[0]).await.unwrap().status,
            theirs.runs().get(queued[1]).await.unwrap().status
        ],
        [RunStatus::Queued, RunStatus::Cancelled]
    );
    assert_has(
        worker.revoke("unknown").await.unwrap_err(),
        "directory of its enrollment",
    );
    let serving = serve(&worker).await;
    // While the queued run is being driven, the refusal would name that.
    watched(&ours, queued[0], None).await;
    assert_has(
        worker
            .revoke(&one.enrolled.credential_id)
            .await
            .unwrap_err(),
        "worker is running",
    );
    let mode = |name| world.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(
        ["api", "api/endpoint.json", "api/certificate.pem"].map(mode),
        [0o700, 0o600, 0o600]
    );

    let mut refusals = HashSet::new();
    for bearer in [
        "",
        "x",
        &revoked.bearer,
        &foreign.bearer,
        &format!("{}0", one.bearer),
    ] {
        refusals.insert(format!(
            "{:?}",
            App {
                bearer: bearer.into(),
                enrolled: one.enrolled.clone()
            }
            .connect(&world)
            .await
            .unwrap_err()
        ));
    }
    assert!(
        refusals.len() == 1
            && refusals
                .iter()
                .all(|text| text.ends_with("(authentication)")),
        "{refusals:?}"
    );
    for pin in [
        WorkerPin::new(
            &one.enrolled.instance_id,
            &foreign.enrolled.certificate_sha256,
        ),
        WorkerPin::new(
            &foreign.enrolled.instance_id,
            &one.enrolled.certificate_sha256,
        ),
    ] {
        assert_has(
            Colossus::connect(world.path("api"), pin, &one.bearer)
                .await
                .unwrap_err(),
            "not the pinned one",
        );
    }

    let first = one.connect(&world).await.unwrap();
    let second = two.connect(&world).await.unwrap();
    let run = first.run("pay").await.unwrap();
    assert_has(run.text(), "not granted");
    let errors = [
        second.runs().get(run.id).await.err(),
        second.runs().watch(run.id, None).await.err(),
        second.run("x").await.err(),
        first.run("x").role("risk_evaluator").await.err(),
        first.plans().list().await.err(),
    ];
    assert_eq!(
        errors.map(|error| error.unwrap().kind()),
        [
            ErrorKind::NotFound,
            ErrorKind::NotFound,
            ErrorKind::Denied,
            ErrorKind::Denied,
            ErrorKind::Denied
        ]
    );
    assert_eq!(
        first.run("x".repeat(33 << 20)).await.unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    let hanging = first.run("hang").start().await.unwrap();
    assert_eq!(
        first.runs().watch(run.id, None).await.unwrap_err().kind(),
        ErrorKind::RateLimited
    );
    first.runs().cancel(hanging.id()).await.unwrap();

    serving.stop();
    serving.await.unwrap();
    assert!(!world.path("api/endpoint.json").exists());
    let _again = serve(&worker).await;
    assert_eq!(first.run("still here").await.unwrap().text(), "still here");
    assert_eq!(
        world.bare(&format!(
            "grep -rl {} .. || true",
            one.bearer.rsplit('.').next().unwrap()
        )),
        ""
    );
}
