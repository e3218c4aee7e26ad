//! The MCP client against a server that misbehaves. `mcp_real.rs` has real ones.

use std::time::Duration;

use colossus_sdk::ToolStatus::*;
use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{Answer, ApprovalMode, Caller, ErrorKind, McpServer, Model, Open};
use serde_json::{Value, json};

use crate::support::*;

fn unruly(world: &World, listing: &str) -> McpServer {
    world.write("work/unruly.sh", include_str!("../mcp/unruly.sh"));
    McpServer::stdio(
        "sh",
        ["unruly.sh", world.path("work").to_str().unwrap(), listing],
    )
}

fn open(world: &World) -> Open {
    world
        .open()
        .mcp_server("s", unruly(world, ""))
        .allow("mcp.call")
}

fn call(tool: &str) -> (&'static str, Value) {
    ("mcp.call", json!({"server": "s", "tool": tool}))
}

#[tokio::test]
async fn a_server_starts_at_first_use_is_kept_confined_and_ends_with_its_host() {
    let world = World::new();
    world.write("outside", "private");
    let server = unruly(&world, "")
        .env("GIVEN", "host:key")
        .env("SECRET_FILE", world.path("outside").to_str().unwrap())
        .allowed_tools(["ok", "a*"]);
    let colossus = open(&world)
        .mcp_server("s", server)
        .credential("key", "a-long-secret-value")
        .model(Model::echo())
        .await
        .unwrap();
    colossus.run("no server is needed").await.unwrap();
    assert_eq!(
        colossus
            .mcp()
            .call("s", "die", json!({}))
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Denied
    );
    let unapproved = world
        .open()
        .mcp_server("s", unruly(&world, ""))
        .await
        .unwrap()
        .mcp()
        .call("s", "ok", json!({}))
        .await;
    assert!(
        unapproved.unwrap_err().kind() == ErrorKind::Denied && !world.path("work/starts").exists()
    );

    for _ in 0..3 {
        assert_eq!(
            colossus.mcp().call("s", "ok", json!({})).await.unwrap(),
            "ok [REDACTED] "
        );
    }
    assert_eq!(colossus.mcp().tools("s").await.unwrap().tools.len(), 3);
    assert_eq!(world.read("work/starts"), "started\n");
    drop(colossus);
    eventually(|| !is_running(world.path("work").to_str().unwrap()));
}

#[test]
fn a_server_gets_only_the_variables_that_it_and_the_sandbox_both_name() {
    let world = World::new();
    unruly(&world, "");
    let server =
        json!({"command": "sh", "args": ["unruly.sh", "."], "environment": {"GIVEN": "env:ONE"}});
    let call = |declared: Value| {
        world.write(
            "home/config.yaml",
            document(
                json!({"mcp": {"servers": {"s": server}}, "sandbox": {"environment": declared}}),
            ),
        );
        Done::of(
            world
                .command(&["mcp", "call", "s", "ok", "{}"])
                .envs([("ONE", "1"), ("UNGIVEN", "2")])
                .spawn()
                .unwrap(),
        )
    };
    assert_eq!(call(json!(["ONE", "UNGIVEN"])).json(0)["output"], "ok 1 ");
    assert_has(call(json!([])).stderr, "ONE is not in sandbox.environment");
    call(json!(["ONE"]));
    assert_eq!(
        world.cli(&["mcp", "servers"]).json(0)[0]["endpoint"],
        "sh unruly.sh ."
    );
    assert_has(
        &world.cli(&["mcp", "doctor", "s"]).json(0)["checks"][0]["detail"],
        "ONE is not set",
    );
}

#[tokio::test]
async fn a_server_that_dies_hangs_or_floods_costs_one_error_and_the_run_goes_on() {
    let world = World::new();
    let hasty = unruly(&world, "").timeout(Duration::from_millis(1500));
    let absent = McpServer::stdio("no-such-program", [""; 0]);
    let other = |server, tool| ("mcp.call", json!({"server": server, "tool": tool}));
    let calls = [
        call("die"),
        call("flood"),
        other("hasty", "slow"),
        other("hasty", "hang"),
        other("absent", "x"),
        other("hasty", "ok"),
        call("ok"),
    ];
    let results = try_calls(
        open(&world)
            .mcp_server("hasty", hasty)
            .mcp_server("absent", absent),
        calls,
    )
    .await;
    assert_eq!(
        statuses(&results),
        [
            OutcomeUnknown,
            OutcomeUnknown,
            OutcomeUnknown,
            OutcomeUnknown,
            Failed,
            Completed,
            Completed
        ]
    );
    for (result, says) in results.iter().zip([
        "exited with 3; its stderr ends: out of cheese",
        "over the limit",
        "1500 ms",
        "1500 ms",
        "not found",
    ]) {
        assert_has(&result.content, says);
        assert!(result.content.starts_with("the MCP server") && result.content.len() < 3000);
    }
    assert_eq!(
        world.read("work/calls"),
        "die\nflood\nslow\ncancelled\nhang\nok\nok\n"
    );
    assert_eq!(
        world.read("work/starts").lines().count(),
        5,
        "one that is only slow is kept"
    );
    assert_eq!(
        world
            .open()
            .await
            .unwrap()
            .effects()
            .list()
            .await
            .unwrap()
            .len(),
        4
    );
}

#[tokio::test]
async fn cancelling_a_run_tells_the_server() {
    let world = World::new();
    let colossus = open(&world)
        .model(ScriptedModel::new().calls([call("slow")]))
        .await
        .unwrap();
    let run = colossus.run("go").start().await.unwrap();
    let has = async |calls| {
        while std::fs::read_to_string(world.path("work/calls")).unwrap_or_default() != calls {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    has("slow\n").await;
    run.cancel();
    assert_eq!(run.await.unwrap_err().kind(), ErrorKind::Cancelled);
    has("slow\ncancelled\n").await;
}

#[tokio::test]
async fn found_tools_get_distinct_names_and_portable_schemas_and_policy_sees_the_real_ones() {
    let world = World::new();
    let listed = open(&world).await.unwrap().mcp().tools("s").await.unwrap();
    let name = |id: &str| {
        listed
            .tools
            .iter()
            .find(|tool| tool.id == id)
            .unwrap()
            .call_name
            .clone()
    };
    assert!(
        listed.warnings.len() == 2
            && name("a_b") == "mcp_s_a_b"
            && name("a.b").starts_with("mcp_s_a_b_")
    );

    for format in Format::ALL {
        let server = Server::new([
            format.reply("", &[("mcp_tools", json!({"server": "s"}))]),
            format.reply("", &[(&name("a.b"), json!({}))]),
            format.reply("done", &[]),
        ]);
        let asked = async |approval: colossus_sdk::Approval| {
            if approval.request.resources == ["mcp:s/a.b"] {
                Answer::Approve
            } else {
                Answer::Deny
            }
        };
        let open = || {
            world
                .open()
                .mcp_server("s", unruly(&world, ""))
                .model(server.speaking(format))
                .on_approval(asked)
        };
        let colossus = open().await.unwrap();
        let run = colossus.run("go").await.unwrap();
        assert_eq!(
            results_of(&colossus, run.session_id).await[1].content,
            "a.b  "
        );
        let [before, after, _] = &server.requests()[..] else {
            panic!()
        };
        assert!(
            !before.text.contains("mcp_s_")
                && after.text.contains("mcp_s_odd")
                && !after.text.contains("$ref")
        );
        assert!(
            after.text.contains(r#""list":{"items":{},"type":"array"}"#)
                && !after.text.contains(r#"{"anyOf""#)
        );
        assert!(
            open()
                .await
                .unwrap()
                .runs()
                .replay(run.id)
                .await
                .unwrap()
                .divergence
                .is_none()
        );
    }
}

#[tokio::test]
async fn an_endless_list_is_cut_and_a_large_catalogue_is_searched() {
    let world = World::new();
    let model = ScriptedModel::new()
        .call("mcp.tools", json!({"server": "s"}))
        .call("tool.search", json!({"query": "page300", "limit": 1}));
    let model = model
        .call("mcp_s_page300", json!({}))
        .say("done")
        .call("tool.search", json!({"query": "page"}))
        .say("done");
    let colossus = open(&world)
        .mcp_server("s", unruly(&world, "endless"))
        .model(model.clone())
        .await
        .unwrap();
    let results = results_of(&colossus, colossus.run("go").await.unwrap().session_id).await;
    assert_has(&results[0].content, "was cut, because it does not end");
    assert_eq!(
        (
            results[2].status,
            model.requests()[1].tools.len(),
            model.requests()[2].tools.len()
        ),
        (Completed, 5, 6)
    );

    let narrow = colossus.for_caller(Caller::user("u").tools(["tool.search"]));
    assert_eq!(
        results_of(&narrow, narrow.run("go").await.unwrap().session_id).await[0].content,
        "[no tools were found]\n"
    );
}

#[tokio::test]
async fn an_approval_does_not_cover_a_tool_whose_schema_has_changed() {
    let world = World::new();
    let open = |model| {
        world
            .open()
            .mcp_server("s", unruly(&world, ""))
            .approval_mode(ApprovalMode::Defer)
            .model(model)
    };
    let colossus = open(
        ScriptedModel::new()
            .call("mcp.tools", json!({"server": "s"}))
            .call("mcp_s_ok", json!({})),
    )
    .await
    .unwrap();
    let run = colossus.run("go").await.unwrap_err().run_id().unwrap();
    let approve_and_resume = async || {
        let other = open(ScriptedModel::new().say("done")).await.unwrap();
        other
            .approvals()
            .answer(
                other.approvals().list().await.unwrap()[0].id,
                Answer::Approve,
            )
            .await
            .unwrap();
        other.runs().resume(run).await.unwrap().await
    };
    world.write(
        "work/schema",
        r#"{"type":"object","properties":{"also":{}}}"#,
    );
    assert_eq!(
        approve_and_resume().await.unwrap_err().kind(),
        ErrorKind::Waiting
    );
    assert!(!world.path("work/calls").exists());
    approve_and_resume().await.unwrap();
    assert_eq!(world.read("work/calls"), "ok\n");
}

#[tokio::test]
async fn risk_auto_reviews_the_exact_call_with_valid_arguments() {
    let world = World::new();
    let evaluator = ScriptedModel::new().say(r#"{"risk": "low", "recommendation": "allow"}"#);
    world.write("work/schema", r#"{"type":"object","required":["n"]}"#);
    let open = world
        .open()
        .mcp_server("s", unruly(&world, ""))
        .approval_mode(ApprovalMode::RiskAuto)
        .model_for("risk_evaluator", evaluator.clone());
    let valid = (
        "mcp.call",
        json!({"server": "s", "tool": "ok", "arguments": {"n": 1}}),
    );
    assert_eq!(
        statuses(&try_calls(open, [call("ok"), valid]).await),
        [Invalid, Completed]
    );
    let [asked] = &evaluator.requests()[..] else {
        panic!()
    };
    ["sh unruly.sh", "mcp:s/ok", "schema sha256:", r#"{"n":1}"#]
        .iter()
        .for_each(|part| assert_has(asked.messages[0].content(), part));
}

#[tokio::test]
async fn a_policy_that_reviews_output_sees_all_that_a_server_says() {
    let world = World::new();
    let opa = Server::answering(|request| {
        Turn::json(
            200,
            json!({
                "result": !request.text.contains("cheese") && !request.text.contains("Does odd"),
            }),
        )
    });
    let open = world.open_with(
        json!({"policy": {"kind": "opa", "base_url": opa.origin, "require_post_effect": true}}),
    );
    let calls = [
        call("die"),
        ("mcp.tools", json!({"server": "s"})),
        ("tool.search", json!({"query": "odd"})),
        call("ok"),
        ("mcp_s_odd", json!({})),
    ];
    let results = try_calls(open.mcp_server("s", unruly(&world, "")), calls).await;
    assert_eq!(
        statuses(&results),
        [OutcomeUnknown, Failed, Completed, Completed, Invalid]
    );
    assert!(!results[0].content.contains("cheese"));
}
