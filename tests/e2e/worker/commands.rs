//! The command `colossus worker`, and the programs that are its clients.

use serde_json::{Value, json};

use crate::support::services::{Running, Session};
use crate::support::{Done, Server, Turn, World, assert_has, document, eventually};

/// Starts a worker, and returns once it is ready.
fn start_worker(world: &World, arguments: &[&str]) -> Running {
    let mut worker = world.spawn(&[&["worker"], arguments].concat());
    let stderr = std::io::BufRead::lines(std::io::BufReader::new(worker.stderr.as_mut().unwrap()));
    assert!(
        stderr
            .map(Result::unwrap)
            .any(|line| line.contains("is ready"))
    );
    Running(worker)
}

#[test]
fn commands_go_through_the_worker_of_an_exclusive_store_under_a_long_path() {
    let server = Server::answering(|request| {
        match request.body["messages"].as_array().unwrap().last().unwrap()["content"]
            .as_str()
            .unwrap()
        {
            "write" => Turn::call(
                "filesystem_write",
                json!({"path": "a", "content": "x", "mode": "append"}),
            ),
            _ => Turn::say("done"),
        }
    });
    let world = World::new();
    let storage = json!({
        "location": "workspace",
        "path": world.path(&format!("{}/state.redb", "long".repeat(50))),
        "sharing": "exclusive",
    });
    world.configure(
        &server,
        json!({"storage": storage, "access": {"profile": "development"}}),
    );
    assert_eq!(world.cli(&["worker", "--status"]).json(1)["running"], false);
    assert_eq!(
        world.cli(&["run", "--queued", "hi"]).json(0)["status"],
        "queued"
    );
    world.cli(&["agents", "queue", "hi"]).json(0);
    assert_eq!(
        world.cli(&["worker", "--once"]).json(0),
        json!({"runs": 1, "jobs": 1, "workflow_runs": 0})
    );

    let mut worker = start_worker(&world, &[]);
    assert_eq!(
        (
            world.cli(&["worker", "--status"]).json(0)["approval_mode"].as_str(),
            world.cli(&["worker"]).code
        ),
        (Some("ask"), 1)
    );
    let parked = world
        .cli(&["run", "write", "--approval-mode", "full-access"])
        .json(3);
    let approval = world.cli(&["approvals", "list"]).json(0)[0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    world.cli(&["approvals", "approve", &approval]).json(0);
    eventually(|| {
        world
            .cli(&["runs", "show", parked["run_id"].as_str().unwrap()])
            .json(0)["status"]
            == "completed"
    });
    world.cli(&["memories", "create", "x"]).json(0);
    assert_eq!(
        (
            world.read("work/a"),
            &world.cli(&["audit", "verify"]).json(0)["ok"]
        ),
        ("x".into(), &json!(true))
    );
    assert_has(
        world.cli(&["run", "hi", "-w", ".."]).json(2),
        "the worker of this state serves",
    );
    assert_eq!(
        world.cli(&["worker", "--shutdown"]).json(0)["running"],
        false
    );
    assert!(worker.0.wait().unwrap().success());
}

#[test]
fn a_workers_run_goes_on_after_a_kill_and_after_sigterm() {
    let mut hangs = 2;
    let server = Server::answering(move |_| {
        hangs -= 1;
        if hangs >= 0 {
            Turn::hang_after("")
        } else {
            Turn::say("done")
        }
    });
    let world = World::new();
    world.configure(&server, json!({}));
    let worker = start_worker(&world, &[]);
    let client = world.spawn(&["run", "go"]);
    eventually(|| server.requests().len() == 1);
    drop(worker);
    let id = Done::of(client).json(1)["run_id"]
        .as_str()
        .unwrap()
        .to_owned();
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
    let session = Session::start(&world, "user");
    let api = world.path("api").display().to_string();
    let line = format!(
        "worker --public-api-dir {api} --enroll-application app:x --scope runs:execute \
         --scope runs:read --role primary --credential-keyring-service s \
         --credential-keyring-account a"
    );
    let enroll: Vec<_> = line.split(' ').collect();
    let enrolled = session.cli(&enroll);
    let pin = enrolled.json(0)["certificate_sha256"]
        .as_str()
        .unwrap()
        .to_owned();
    let bearer = world.bare(&format!(
        "DBUS_SESSION_BUS_ADDRESS='{}' secret-tool lookup service s",
        session.address
    ));
    assert!(
        bearer.starts_with("colossus1.") && !(enrolled.stdout + &enrolled.stderr).contains(&bearer)
    );

    let _worker = start_worker(&world, &["--public-api-dir", &api]);
    assert_eq!(
        session
            .cli(&[&enroll[..], &["--replace-credential"]].concat())
            .json(1)["error"]["kind"],
        "busy"
    );
    let endpoint =
        serde_json::from_str::<Value>(&world.read("api/endpoint.json")).unwrap()["endpoint"]
            .as_str()
            .unwrap()
            .replace("https://", "");
    let grpcurl = |bearer: &str, method: &str, body: Value| {
        world.bare(&format!(
            "NO_PROXY='*' grpcurl -cacert ../api/certificate.pem -H 'authorization: Bearer \
             {bearer}' -d '{body}' {endpoint} {method} 2>&1 || true"
        ))
    };
    let agent = |bearer, method, body| {
        grpcurl(
            bearer,
            &format!("colossus.api.v1alpha1.AgentService/{method}"),
            body,
        )
    };
    assert_has(
        grpcurl("", "grpc.health.v1.Health/Check", json!({})),
        "SERVING",
    );
    let id =
        serde_json::from_str::<Value>(&agent(&bearer, "CreateRun", json!({"prompt": "hello"})))
            .unwrap()["id"]
            .clone();
    assert_has(
        agent(&bearer, "WatchRun", json!({"id": id})),
        r#""text": "hello""#,
    );
    let run: Value = serde_json::from_str(&agent(&bearer, "GetRun", json!({"id": id}))).unwrap();
    let page = agent(
        &bearer,
        "ListMessagePage",
        json!({"id": run["sessionId"], "offset": 1}),
    );
    let page: Value = serde_json::from_str(&page).unwrap();
    assert_eq!(page["messages"].as_array().unwrap().len(), 1, "{page}");
    assert_has(
        agent("", "GetRun", json!({"id": id})),
        "Code: Unauthenticated",
    );
    assert_has(
        agent(&bearer, "CancelRun", json!({"id": id})),
        "Code: PermissionDenied",
    );
    assert_has(
        agent(&bearer, "GetSession", json!({"id": id})),
        "Code: NotFound",
    );

    let python = format!(
        "{}/python/bin/python",
        std::env::var("COLOSSUS_TEST_PARTS").unwrap()
    );
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    let generate = format!(
        "{python} -m grpc_tools.protoc -I {root}/colossus-sdk/proto --python_out=. \
         --grpc_python_out=. colossus/api/v1alpha1/colossus.proto"
    );
    assert_eq!(
        world.bare(&format!(
            "{generate}; COLOSSUS_BEARER={bearer} PYTHONPATH=. {python} \
             {root}/examples/client.py {api} {pin} grüß"
        )),
        "grüß\ncompleted\n"
    );
}
