//! Commands that go on after their call.

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{Caller, Colossus, CommandOutput, ErrorKind, StopReason};
use serde_json::{Value, json};

use super::{results, script, shell};
use crate::sandbox::kernel::Kernel;
use crate::support::services::Running;
use crate::support::{Server, Turn, World, assert_has, eventually, is_running, results_of};

const SERVE: &str = "exec python3 -um http.server -b 127.0.0.1";

fn background(line: &str) -> Value {
    json!({"command": line, "background": true})
}

async fn call(colossus: &Colossus, tool: &str, arguments: Value) -> CommandOutput {
    serde_json::from_str(&colossus.call_tool(tool, arguments).await.unwrap()).unwrap()
}

fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

fn fetch(port: u16) -> String {
    format!("curl -sS --retry 9 --retry-connrefused --retry-delay 1 127.0.0.1:{port}/page")
}

#[tokio::test]
async fn only_its_own_session_reaches_a_server_and_both_keep_the_proxy() {
    let world = World::new();
    world.write("work/page", "served");
    let granted = Server::answering(|_| Turn::raw("granted"));
    let origin = &granted.origin;
    let port = free_port();
    let model = ScriptedModel::new()
        .call(
            "shell.run",
            background(&format!("curl -sS {origin}; {SERVE} {port}")),
        )
        .call(
            "shell.run",
            json!({"command": format!("{}; curl -sS {origin}", fetch(port))}),
        )
        .call("shell.output", json!({"wait_ms": 20_000}))
        .say("Up.")
        .call(
            "shell.run",
            json!({"command": format!("curl -sS 127.0.0.1:{port}/page")}),
        )
        .call("shell.stop", json!({"id": 1}))
        .say("Not mine.");
    let open = world.open_with(json!({"sandbox": {"networkDestinations": [origin]}}));
    let colossus = open.model(model).await.unwrap();

    let own = results_of(&colossus, colossus.run("start").await.unwrap().session_id).await;
    assert_has(&own[0].content, "\"background_id\":1");
    assert_has(&own[1].content, "servedgranted");
    assert_has(own[0].content.clone() + &own[2].content, "granted");
    assert_has(&own[2].content, "GET /page");

    let other = results_of(&colossus, colossus.run("fetch").await.unwrap().session_id).await;
    assert_has(&other[0].content, "\"exit_code\":7");
    assert_has(&other[1].content, "no such background command");
    assert!(std::net::TcpStream::connect(("127.0.0.1", port)).is_err());
    assert_eq!(colossus.processes().list().await.unwrap().len(), 1);
}

#[test]
fn a_server_is_reached_without_namespaces_too() {
    let world = World::new();
    world.write("work/page", "served");
    let port = free_port();
    let start = Turn::call("shell_run", background(&format!("{SERVE} {port}")));
    let server = script(&world, json!({}), [start, shell(&fetch(port))]);
    Kernel::NoNamespaces.cli(&world, &["run", "go"]).json(0);
    assert_has(&results(&server)[1], "served");
}

#[tokio::test]
async fn output_is_read_once_redacted_and_bounded_and_the_ending_is_told() {
    let world = World::new();
    world.write("work/.env", "API_KEY=sk-4f9a8b7c6d5e4f3a2b1c\n");
    let colossus = world.open_with(json!({})).await.unwrap();
    let line = "until [ -e go ]; do sleep 0.05; done; seq 400000; cat .env; touch said; sleep 7001";
    assert_eq!(
        call(&colossus, "shell.run", background(line))
            .await
            .background_id,
        Some(1)
    );
    world.write("work/go", "");
    eventually(|| world.path("work/said").exists());

    let stopped = call(&colossus, "shell.stop", json!({})).await;
    assert_eq!(stopped.stopped, Some(StopReason::Cancelled));
    assert!(stopped.stdout.starts_with("[... ") && stopped.stdout.len() < 33 << 10);
    assert!(
        stopped.stdout.ends_with("400000\nAPI_KEY=[REDACTED]\n"),
        "{}",
        &stopped.stdout[32_000..]
    );
    assert_eq!(call(&colossus, "shell.output", json!({})).await.stdout, "");
    assert!(!is_running("7001"));

    call(&colossus, "shell.run", background("exit 3")).await;
    assert_eq!(
        call(&colossus, "shell.output", json!({"wait_ms": 20_000}))
            .await
            .exit_code,
        Some(3)
    );
}

#[tokio::test]
async fn it_ends_with_its_time_its_run_its_session_and_its_handle() {
    let world = World::new();
    let mut model = ScriptedModel::new();
    for seconds in 7011..=7014 {
        model = model
            .call("shell.run", background(&format!("sleep {seconds}")))
            .say("Up.");
    }
    let colossus = world.open_with(json!({})).model(model).await.unwrap();
    let short = json!({"command": "sleep 7010", "background": true, "timeout_ms": 50});
    call(&colossus, "shell.run", short).await;
    assert_eq!(
        call(&colossus, "shell.output", json!({"wait_ms": 20_000}))
            .await
            .stopped,
        Some(StopReason::Timeout)
    );

    let undone = colossus.run("one").await.unwrap();
    let erased = colossus.run("two").await.unwrap();
    let user = colossus.for_caller(Caller::user("ada"));
    user.run("three").await.unwrap();
    colossus.run("four").await.unwrap();
    eventually(|| ["7011", "7012", "7013", "7014"].into_iter().all(is_running));
    assert_eq!(user.processes().list().await.unwrap().len(), 1);
    assert_eq!(
        user.processes().stop(2).await.unwrap_err().kind(),
        ErrorKind::NotFound
    );

    assert_eq!(
        colossus
            .runs()
            .undo(undone.id)
            .await
            .unwrap()
            .stopped_commands,
        ["sleep 7011"]
    );
    colossus.sessions().erase(erased.session_id).await.unwrap();
    user.shutdown().await;
    assert_eq!(
        ["7011", "7012", "7013", "7014"].map(is_running),
        [false, false, false, true]
    );
    drop(colossus);
    tokio::task::spawn_blocking(|| eventually(|| !is_running("7014")))
        .await
        .unwrap();
}

#[test]
fn it_does_not_outlive_a_host_that_is_killed() {
    let world = World::new();
    let start = Turn::call("shell_run", background("setsid sleep 7021 & sleep 7022"));
    let _server = script(&world, json!({}), [start, Turn::hang_after("…")]);
    let host = Running(world.spawn(&["run", "go"]));
    eventually(|| is_running("7021") && is_running("7022"));
    drop(host);
    eventually(|| !is_running("7021") && !is_running("7022"));
}

#[tokio::test]
async fn a_session_has_only_so_many() {
    let world = World::new();
    let colossus = world.open_with(json!({})).await.unwrap();
    let start = |number| colossus.call_tool("shell.run", background(&format!("sleep 703{number}")));
    let outcomes = (0..9)
        .map(start)
        .collect::<tokio::task::JoinSet<_>>()
        .join_all()
        .await;
    let refusals: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    assert_eq!(refusals.len(), 1, "{refusals:?}");
    assert_has(&refusals[0], "shell.stop");
    colossus.shutdown().await;
}

#[tokio::test]
async fn it_is_stopped_once_its_sandbox_no_longer_protects_what_it_should() {
    for (change, path) in [
        ("sed -i s/a/b/ old.pem", "old.pem"),
        ("touch new.pem", "new.pem"),
        ("git init -q mine", "mine/.git"),
    ] {
        let world = World::new();
        world.write("work/old.pem", "a");
        let colossus = world
            .open_with(json!({"access": {"paths": {"deny": ["*.pem"]}}}))
            .await
            .unwrap();
        call(&colossus, "shell.run", background("sleep 7081")).await;
        // What a command creates is no reason to stop.
        call(
            &colossus,
            "shell.run",
            json!({"command": "git init -q scratch; sleep 1"}),
        )
        .await;
        assert_eq!(
            call(&colossus, "shell.output", json!({"wait_ms": 1000}))
                .await
                .background_id,
            Some(1)
        );
        world.bare(change);
        let ended = call(&colossus, "shell.output", json!({"wait_ms": 30_000})).await;
        assert_has(
            ended.notes.join("; "),
            &format!("{path} appeared or was replaced"),
        );
    }
}
