use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use colossus_sdk::worker::{BearerStore, Enrollment, WorkerPin};
use colossus_sdk::{
    ActionClass, Answer, ApprovalMode, Attachment, Budget, Caller, Colossus, Cx, ErrorKind, Open, RunId, RunStatus,
    Scope, Tool, ToolStatus,
};
use serde_json::{Value, json};

use crate::support::disk::{Disk, Fault};
use crate::support::reactive::{Asked, call, reactive, say};
use crate::support::served::{ALL_SCOPES, App, Slot, serve};
use crate::support::services::{Running, Session};
use crate::support::{
    Done, Number, Server, Turn, World, assert_has, document, event_types, eventually, results_of, statuses,
};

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
    let pay = Tool::new(ActionClass::Mutation, "pay", "", async |_: Number, cx: Cx| {
        Ok(format!("paid by {}", cx.caller().id().rsplit('/').next().unwrap()))
    });
    world.open().model(model).tool(pay).on_question(async |_| Some("blue".into())).approval_mode(ApprovalMode::Ask)
}

async fn watched(colossus: &Colossus, id: RunId, after: Option<&str>) -> Vec<(String, String)> {
    let (mut watch, mut all) = (colossus.runs().watch(id, after).await.unwrap(), Vec::new());
    while let Some(event) = watch.next().await {
        let (cursor, event) = event.unwrap();
        all.push((cursor, serde_json::to_string(&event).unwrap()));
    }
    all
}

/// What an app does, the same however it has opened Colossus. A worker is draining the queue.
async fn suite(colossus: Colossus) {
    let (runs, sessions) = (colossus.runs(), colossus.sessions());
    let (mut run, mut kinds) = (colossus.run("pay").start().await.unwrap(), Vec::new());
    while let Some(event) = run.next().await {
        let kind = json!(event).as_object().unwrap().keys().next().unwrap().clone();
        (kinds.last() != Some(&kind)).then(|| kinds.push(kind));
    }
    let paid = run.await.unwrap();
    assert_eq!(
        (paid.text(), kinds.join(" ")),
        ("paid by app:one", "usage tool_call approval tool_result text usage finished".into())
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
    assert_eq!(colossus.run(r#"{"n": 4}"#).output::<Number>().await.unwrap().n, 4);
    assert_eq!(statuses(&results_of(&colossus, paid.session_id).await), [ToolStatus::Completed; 2]);
    assert_eq!(colossus.run(" ").await.unwrap_err().kind(), ErrorKind::InvalidInput);
    let spent = colossus.run("pay").budget(Budget::new().tokens(1)).await.unwrap_err();
    assert_eq!(
        (spent.kind(), runs.resume(spent.run_id().unwrap()).await.unwrap().await.unwrap().text()),
        (ErrorKind::TokenBudget, "paid by app:one")
    );

    let fork = sessions.fork(paid.session_id).at(paid.id).visible_only().await.unwrap();
    assert_eq!(
        (sessions.latest().await.unwrap().unwrap().id, sessions.messages(fork.id).await.unwrap().len()),
        (fork.id, 2)
    );
    assert!(sessions.compact(paid.session_id).await.unwrap().replaced_messages > 0);
    sessions.erase(fork.id).await.unwrap();
    assert_eq!(
        (sessions.get(fork.id).await.unwrap_err().kind(), sessions.list().await.unwrap().len()),
        (ErrorKind::NotFound, 3)
    );

    let slow = colossus.run("slow").start().await.unwrap();
    slow.steer("rather this").unwrap();
    assert_eq!(slow.await.unwrap().text(), "rather this");
    let hanging = colossus.run("hang").start().await.unwrap();
    assert_eq!(colossus.run("x").session(hanging.session_id()).await.unwrap_err().kind(), ErrorKind::Busy);
    let id = hanging.id();
    drop(hanging);
    assert_has(&watched(&colossus, id, None).await.pop().unwrap().1, r#""status":"cancelled""#);

    let queued = colossus.run("pay").queue(Some("key")).await.unwrap().id;
    assert_eq!(
        (
            colossus.run("pay").queue(Some("key")).await.unwrap().id,
            colossus.run("ask").queue(Some("key")).await.unwrap_err().kind()
        ),
        (queued, ErrorKind::Conflict)
    );
    let parked = watched(&colossus, queued, None).await;
    assert_has(&parked.last().unwrap().1, r#""status":"waiting""#);
    let [approval] = &colossus.approvals().list().await.unwrap()[..] else { panic!() };
    assert_eq!(
        colossus.approvals().answer(approval.id, Answer::Approve).await.unwrap().request.arguments,
        json!({"n": 1})
    );
    let (rest, whole) =
        (watched(&colossus, queued, Some(&parked.last().unwrap().0)).await, watched(&colossus, queued, None).await);
    assert_eq!([&parked[..parked.len() - 1], &rest].concat(), whole);
    for (place, (cursor, _)) in whole.iter().enumerate() {
        assert_eq!(watched(&colossus, queued, Some(cursor)).await, whole[place + 1..]);
    }
    assert_eq!(
        (runs.get(queued).await.unwrap().text(), runs.list().limit(2).before(queued).await.unwrap()[0].id),
        ("paid by app:one", id)
    );
}

#[tokio::test]
async fn the_suite_passes_embedded() {
    let world = World::new();
    let _serving = serve(&host(&world).await.unwrap().worker()).await;
    suite(host(&world).on_approval(async |_| Answer::Approve).await.unwrap().for_caller(Caller::app("one"))).await;
}

#[tokio::test]
async fn the_suite_passes_through_a_worker() {
    let world = World::new();
    let worker = host(&world).await.unwrap().worker().public_api(world.path("api"));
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
    let (world, elsewhere) = (World::new(), World::new());
    let root = host(&world).await.unwrap();
    let worker = root.worker().public_api(world.path("api")).max_streams(1);
    let [one, two, revoked] = [
        App::enroll(&worker, "one", &ALL_SCOPES, &[]).await,
        App::enroll(&worker, "two", &[Scope::RunsRead], &[]).await,
        App::enroll(&worker, "one", &ALL_SCOPES, &[]).await,
    ];
    let foreign = App::enroll(&root.worker().public_api(elsewhere.path("api")), "one", &ALL_SCOPES, &[]).await;
    let (gone, [ours, theirs]) = (
        App::enroll(&worker, "gone", &ALL_SCOPES, &[]).await,
        ["one", "gone"].map(|name| root.for_caller(Caller::app(name))),
    );
    let queued = [ours.run("x").queue(None).await.unwrap().id, theirs.run("x").queue(None).await.unwrap().id];
    for app in [&revoked, &revoked, &gone] {
        worker.revoke(&app.enrolled.credential_id).await.unwrap();
    }
    assert_eq!(
        [ours.runs().get(queued[0]).await.unwrap().status, theirs.runs().get(queued[1]).await.unwrap().status],
        [RunStatus::Queued, RunStatus::Cancelled]
    );
    assert_has(worker.revoke("unknown").await.unwrap_err(), "directory of its enrollment");
    let serving = serve(&worker).await;
    assert_has(worker.revoke(&one.enrolled.credential_id).await.unwrap_err(), "worker is running");
    let mode = |name| world.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(["api", "api/endpoint.json", "api/certificate.pem"].map(mode), [0o700, 0o600, 0o600]);

    let mut refusals = HashSet::new();
    for bearer in ["", "x", &revoked.bearer, &foreign.bearer, &format!("{}0", one.bearer)] {
        refusals.insert(format!(
            "{:?}",
            App { bearer: bearer.into(), enrolled: one.enrolled.clone() }.connect(&world).await.unwrap_err()
        ));
    }
    assert!(refusals.len() == 1 && refusals.iter().all(|text| text.ends_with("(authentication)")), "{refusals:?}");
    for pin in [
        WorkerPin::new(&one.enrolled.instance_id, &foreign.enrolled.certificate_sha256),
        WorkerPin::new(&foreign.enrolled.instance_id, &one.enrolled.certificate_sha256),
    ] {
        assert_has(Colossus::connect(world.path("api"), pin, &one.bearer).await.unwrap_err(), "not the pinned one");
    }

    let (first, second) = (one.connect(&world).await.unwrap(), two.connect(&world).await.unwrap());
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
        [ErrorKind::NotFound, ErrorKind::NotFound, ErrorKind::Denied, ErrorKind::Denied, ErrorKind::Denied]
    );
    assert_eq!(first.run("x".repeat(33 << 20)).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    let hanging = first.run("hang").start().await.unwrap();
    assert_eq!(first.runs().watch(run.id, None).await.unwrap_err().kind(), ErrorKind::RateLimited);
    first.runs().cancel(hanging.id()).await.unwrap();

    serving.stop();
    serving.await.unwrap();
    assert!(!world.path("api/endpoint.json").exists());
    let _again = serve(&worker).await;
    assert_eq!(first.run("still here").await.unwrap().text(), "still here");
    assert_eq!(world.bare(&format!("grep -rl {} .. || true", one.bearer.rsplit('.').next().unwrap())), "");
}

#[tokio::test]
async fn a_replacement_that_cannot_be_stored_is_revoked_and_the_old_bearer_restored() {
    let (world, slot) = (World::new(), Slot::default());
    let root = host(&world).await.unwrap();
    let (worker, app) = (root.worker().public_api(world.path("api")), |name| {
        Enrollment::new(name).scopes([Scope::RunsRead]).roles(["primary"])
    });
    let first = worker.enroll(app("one"), slot.clone()).await.unwrap();
    let refused = [
        (app("one"), "holds a credential already"),
        (app("two").replacing(), "no active credential"),
        (app("one").tools(["agent.delegate"]), "cannot be granted"),
        (Enrollment::new("one"), "needs a scope"),
    ];
    for (enrollment, fault) in refused {
        assert_has(worker.enroll(enrollment, slot.clone()).await.unwrap_err(), fault);
    }
    *slot.broken.lock().unwrap() = true;
    assert!(!worker.enroll(app("one").replacing(), slot.clone()).await.unwrap_err().to_string().contains("colossus1."));
    assert_eq!(slot.read().unwrap(), slot.history.lock().unwrap()[0].clone());
    assert_eq!(
        worker.enroll(app("one").replacing(), slot.clone()).await.unwrap().replaced_credential_id,
        Some(first.credential_id.clone())
    );
    assert_eq!(
        event_types(&root).await.join(" ").replace("credential.", ""),
        "created activated created revoked created activated revoked"
    );

    let (_serving, mut accepted, bearers) = (serve(&worker).await, Vec::new(), slot.history.lock().unwrap().clone());
    for bearer in bearers {
        accepted.push(App { bearer: bearer.unwrap(), enrolled: first.clone() }.connect(&world).await.is_ok());
    }
    assert_eq!(accepted, [false, false, false, true]);
}

#[tokio::test]
async fn an_enrollment_that_stops_before_activation_leaves_a_bearer_that_is_refused() {
    struct Told(tokio::sync::mpsc::UnboundedSender<String>);
    impl BearerStore for Told {
        fn read(&self) -> colossus_sdk::Result<Option<String>> {
            Ok(None)
        }

        fn write(&self, bearer: Option<&str>) -> colossus_sdk::Result<()> {
            self.0.send(bearer.unwrap().into()).unwrap();
            eventually(|| self.0.is_closed());
            Ok(())
        }
    }
    let (world, (told, mut hears)) = (World::new(), tokio::sync::mpsc::unbounded_channel());
    let root = host(&world).await.unwrap();
    let worker = root.worker().public_api(world.path("api"));
    let bearer = tokio::select! {
        biased;
        bearer = hears.recv() => bearer.unwrap(),
        ended = worker.enroll(Enrollment::new("one").scopes(ALL_SCOPES).roles(["primary"]), Told(told)) => panic!("{ended:?}"),
    };
    drop(hears);
    assert_eq!(event_types(&root).await, ["credential.created"]);
    let enrolled = App::enroll(&worker, "one", &ALL_SCOPES, &[]).await.enrolled;
    let _serving = serve(&worker).await;
    assert_eq!(App { bearer, enrolled }.connect(&world).await.unwrap_err().kind(), ErrorKind::Authentication);
}

#[tokio::test]
async fn a_replacement_says_when_the_prior_credential_could_not_be_revoked() {
    let mut said = 0;
    for at in 1.. {
        let (world, disk, slot) = (World::new(), Disk::default(), Slot::default());
        world.cli(&["config", "init"]).json(0);
        let worker = host(&world).discover().store(disk.store()).await.unwrap().worker().public_api(world.path("api"));
        let app = Enrollment::new("one").scopes(ALL_SCOPES).roles(["primary"]);
        let prior = worker.enroll(app.clone(), slot.clone()).await.unwrap().credential_id;
        let before = slot.read().unwrap();
        disk.arm(at, Fault::PowerCut);
        let Err(error) = worker.enroll(app.replacing(), slot.clone()).await else { break };
        let is_replaced = error.to_string().contains(&format!("then revoke {prior}"));
        assert_eq!(slot.read().unwrap() != before, is_replaced, "{error}");
        said += usize::from(is_replaced);
    }
    assert!(said > 0);
}

fn start_worker(world: &World, arguments: &[&str]) -> Running {
    let mut worker = world.spawn(&[&["worker"], arguments].concat());
    let stderr = std::io::BufRead::lines(std::io::BufReader::new(worker.stderr.as_mut().unwrap()));
    assert!(stderr.map(Result::unwrap).any(|line| line.contains("is ready")));
    Running(worker)
}

#[test]
fn commands_go_through_the_worker_of_an_exclusive_store_under_a_long_path() {
    let server = Server::answering(|request| {
        match request.body["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap() {
            "write" => Turn::call("filesystem_write", json!({"path": "a", "content": "x", "mode": "append"})),
            _ => Turn::say("done"),
        }
    });
    let world = World::new();
    let storage = json!({"location": "workspace", "path": world.path(&format!("{}/state.redb", "long".repeat(50))), "sharing": "exclusive"});
    world.configure(&server, json!({"storage": storage, "access": {"profile": "development"}}));
    assert_eq!(world.cli(&["worker", "--status"]).json(1)["running"], false);
    assert_eq!(world.cli(&["run", "--queued", "hi"]).json(0)["status"], "queued");
    world.cli(&["agents", "queue", "hi"]).json(0);
    assert_eq!(world.cli(&["worker", "--once"]).json(0), json!({"runs": 1, "jobs": 1, "workflow_runs": 0}));

    let mut worker = start_worker(&world, &[]);
    assert_eq!(
        (world.cli(&["worker", "--status"]).json(0)["approval_mode"].as_str(), world.cli(&["worker"]).code),
        (Some("ask"), 1)
    );
    let parked = world.cli(&["run", "write", "--approval-mode", "full-access"]).json(3);
    let approval = world.cli(&["approvals", "list"]).json(0)[0]["id"].as_str().unwrap().to_owned();
    world.cli(&["approvals", "approve", &approval]).json(0);
    eventually(|| world.cli(&["runs", "show", parked["run_id"].as_str().unwrap()]).json(0)["status"] == "completed");
    world.cli(&["memories", "create", "x"]).json(0);
    assert_eq!((world.read("work/a"), &world.cli(&["audit", "verify"]).json(0)["ok"]), ("x".into(), &json!(true)));
    assert_has(world.cli(&["run", "hi", "-w", ".."]).json(2), "the worker of this state serves");
    assert_eq!(world.cli(&["worker", "--shutdown"]).json(0)["running"], false);
    assert!(worker.0.wait().unwrap().success());
}

#[test]
fn a_workers_run_goes_on_after_a_kill_and_after_sigterm() {
    let mut hangs = 2;
    let server = Server::answering(move |_| {
        if {
            hangs -= 1;
            hangs
        } >= 0
        {
            Turn::hang_after("")
        } else {
            Turn::say("done")
        }
    });
    let world = World::new();
    world.configure(&server, json!({}));
    let (worker, client) = (start_worker(&world, &[]), world.spawn(&["run", "go"]));
    eventually(|| server.requests().len() == 1);
    drop(worker);
    let id = Done::of(client).json(1)["run_id"].as_str().unwrap().to_owned();
    let status = || world.cli(&["runs", "show", &id]).json(0)["status"].clone();
    assert_eq!(status(), "queued");

    let mut worker = start_worker(&world, &[]);
    eventually(|| server.requests().len() == 2);
    world.bare(&format!("kill {}", worker.0.id()));
    assert!(worker.0.wait().unwrap().success() && status() == "queued");
    world.cli(&["worker", "--once"]).json(0);
    assert_eq!(status(), "completed");
}

#[test]
#[ignore = "needs gnome-keyring, secret-tool, grpcurl and Python's grpcio-tools"]
fn grpcurl_and_the_python_client_each_create_and_watch_a_run() {
    let world = World::new();
    world.write("home/config.yaml", document(json!({})));
    let (session, api) = (Session::start(&world, "user"), world.path("api").display().to_string());
    let line = format!(
        "worker --public-api-dir {api} --enroll-application app:x --scope runs:execute --scope runs:read --role primary --credential-keyring-service s --credential-keyring-account a"
    );
    let enroll: Vec<_> = line.split(' ').collect();
    let enrolled = session.cli(&enroll);
    let pin = enrolled.json(0)["certificate_sha256"].as_str().unwrap().to_owned();
    let bearer = world.bare(&format!("DBUS_SESSION_BUS_ADDRESS='{}' secret-tool lookup service s", session.address));
    assert!(bearer.starts_with("colossus1.") && !(enrolled.stdout + &enrolled.stderr).contains(&bearer));

    let _worker = start_worker(&world, &["--public-api-dir", &api]);
    assert_eq!(session.cli(&[&enroll[..], &["--replace-credential"]].concat()).json(1)["error"]["kind"], "busy");
    let endpoint = serde_json::from_str::<Value>(&world.read("api/endpoint.json")).unwrap()["endpoint"]
        .as_str()
        .unwrap()
        .replace("https://", "");
    let grpcurl = |bearer: &str, method: &str, body: Value| {
        world.bare(&format!("NO_PROXY='*' grpcurl -cacert ../api/certificate.pem -H 'authorization: Bearer {bearer}' -d '{body}' {endpoint} {method} 2>&1 || true"))
    };
    let agent = |bearer, method, body| grpcurl(bearer, &format!("colossus.api.v1alpha1.AgentService/{method}"), body);
    assert_has(grpcurl("", "grpc.health.v1.Health/Check", json!({})), "SERVING");
    let id =
        serde_json::from_str::<Value>(&agent(&bearer, "CreateRun", json!({"prompt": "hello"}))).unwrap()["id"].clone();
    assert_has(agent(&bearer, "WatchRun", json!({"id": id})), r#""text": "hello""#);
    assert_has(agent("", "GetRun", json!({"id": id})), "Code: Unauthenticated");
    assert_has(agent(&bearer, "CancelRun", json!({"id": id})), "Code: PermissionDenied");
    assert_has(agent(&bearer, "GetSession", json!({"id": id})), "Code: NotFound");

    let (python, root) = (
        format!("{}/python/bin/python", std::env::var("COLOSSUS_TEST_PARTS").unwrap()),
        concat!(env!("CARGO_MANIFEST_DIR"), "/.."),
    );
    let generate = format!(
        "{python} -m grpc_tools.protoc -I {root}/colossus-sdk/proto --python_out=. --grpc_python_out=. colossus/api/v1alpha1/colossus.proto"
    );
    assert_eq!(
        world.bare(&format!(
            "{generate}; COLOSSUS_BEARER={bearer} PYTHONPATH=. {python} {root}/examples/client.py {api} {pin} grüß"
        )),
        "grüß\ncompleted\n"
    );
}
