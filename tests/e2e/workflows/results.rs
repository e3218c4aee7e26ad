//! A step goes on only with a result that is whole and exact.

use colossus_sdk::ports::{Policy, async_trait};
use colossus_sdk::testing::MemoryStore;
use colossus_sdk::workflow::{Workflow, WorkflowStatus, WorkflowStep};
use colossus_sdk::{EffectRequest, McpServer, PolicyDecision, Result, Tool};
use serde_json::{Value, json};

use super::{Paid, pay, register, run, yaml};
use crate::support::mortal::Mortal;
use crate::support::{Nothing, Server, Turn, World, assert_has, document};

/// A workflow that writes `content` to the file `out`, after a step `a` that calls a tool.
pub fn saving(tool: &str, arguments: Value, content: &str) -> String {
    let steps = json!([
        {"id": "a", "type": "tool", "tool": tool, "arguments": arguments},
        {"id": "save", "type": "tool", "tool": "filesystem.write",
            "arguments": {"path": "out", "content": content}},
    ]);
    format!("capabilities: [{tool}, filesystem.write]\nsteps: {steps}")
}

pub const OUTPUT: &str = "${{ steps.a.output }}";

#[tokio::test]
async fn a_file_is_read_whole_or_the_step_fails() {
    let world = World::new();
    let workflows = world.open_with(json!({})).await.unwrap().workflows();
    let copy = async |arguments| {
        run(
            &workflows,
            &saving("filesystem.read", arguments, OUTPUT),
            json!({}),
        )
        .await
    };
    let rows: String = (0..20_000).map(|n| format!("{n},row\r\n")).collect();
    let text = rows + &"long line ".repeat(40_000);
    world.write("work/in", &text);
    assert_eq!(
        copy(json!({"path": "in"})).await.status,
        WorkflowStatus::Completed
    );
    assert!(world.read("work/out") == text);
    copy(json!({"path": "in", "offset": 2, "limit": 2})).await;
    assert_eq!(world.read("work/out"), "1,row\r\n2,row\r\n");

    for (bytes, cause) in [
        (b"caf\xe9".to_vec(), "line 1 is not UTF-8"),
        (vec![b'x'; 9 << 20], "limit of 8 MiB"),
    ] {
        world.write("work/in", bytes);
        assert_has(copy(json!({"path": "in"})).await.error.unwrap(), cause);
    }
}

struct CutsEchoes;

#[async_trait]
impl Policy for CutsEchoes {
    async fn decide(&self, request: &EffectRequest) -> Result<PolicyDecision> {
        let allow = PolicyDecision::allow();
        Ok(if request.tool.as_deref() == Some("echo") {
            allow.max_output_bytes(100).redact("Ann")
        } else {
            allow
        })
    }
}

/// Gives an image for any call.
const CAMERA: &str = r#"while read -r line; do
    id=${line#*\"id\":}
    case $line in
    *'"initialize"'*)
        result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},'
        result=$result'"serverInfo":{"name":"c","version":"1"}}' ;;
    *'"tools/list"'*) result='{"tools":[{"name":"shoot","inputSchema":{"type":"object"}}]}' ;;
    *'"tools/call"'*)
        result='{"content":[{"type":"image","mimeType":"image/png","data":"AAAA"}]}' ;;
    *) continue ;;
    esac
    printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "${id%%[,\}]*}" "$result"
done"#;

#[tokio::test]
async fn a_result_that_was_cut_fails_the_step_that_uses_it() {
    let world = World::new();
    let server = Server::answering(|_| Turn::raw("x".repeat(5000)));
    for n in 0..700 {
        world.write(&format!("work/many/{n:0100}"), "needle\n");
    }
    world.write("work/wide", "pin ".repeat(200));
    let settings =
        json!({"sandbox": {"maxOutputBytes": 4096, "networkDestinations": [server.origin]}});
    let huge = Tool::read("huge", "", async |_: Nothing, _| Ok("x".repeat(9 << 20)));
    let open = world.open_with(settings).policy(CutsEchoes).tool(huge);
    let workflows = open
        .mcp_server("camera", McpServer::stdio("sh", ["-c", CAMERA]))
        .await
        .unwrap()
        .workflows();
    let stdout = "${{ steps.a.output.stdout }}";
    for (tool, arguments, content, cause) in [
        (
            "shell.run",
            json!({"command": "seq 9999"}),
            stdout,
            "over sandbox.maxOutputBytes",
        ),
        (
            "shell.run",
            json!({"command": "printf 'caf\\351'"}),
            stdout,
            "not UTF-8",
        ),
        (
            "network.http",
            json!({"url": server.origin}),
            "${{ steps.a.output.body }}",
            "over sandbox.maxOutputBytes",
        ),
        (
            "web.fetch",
            json!({"url": server.origin}),
            OUTPUT,
            "over sandbox.maxOutputBytes",
        ),
        (
            "filesystem.list",
            json!({"path": "many"}),
            OUTPUT,
            "is not whole",
        ),
        (
            "filesystem.search",
            json!({"pattern": "needle"}),
            OUTPUT,
            "is not whole",
        ),
        (
            "filesystem.search",
            json!({"pattern": "pin"}),
            OUTPUT,
            "is not whole",
        ),
        (
            "mcp.call",
            json!({"server": "camera", "tool": "shoot"}),
            OUTPUT,
            "is not text",
        ),
        (
            "echo",
            json!({"message": "x".repeat(200)}),
            OUTPUT,
            "policy cut or redacted it",
        ),
        (
            "echo",
            json!({"message": "for Ann"}),
            OUTPUT,
            "policy cut or redacted it",
        ),
        ("huge", json!({}), OUTPUT, "limit of 8 MiB"),
    ] {
        let error = run(&workflows, &saving(tool, arguments, content), json!({}))
            .await
            .error
            .unwrap();
        assert_has(&error, "step save: ");
        assert_has(&error, cause);
    }
    assert!(!world.path("work/out").exists());

    let noisy = saving(
        "shell.run",
        json!({"command": "seq 9999"}),
        "exit ${{ steps.a.output.exit_code }}",
    );
    run(&workflows, &noisy, json!({})).await;
    assert_eq!(world.read("work/out"), "exit 0");
}

#[tokio::test]
async fn an_error_page_fails_its_step_and_can_be_looked_at() {
    let world = World::new();
    let server = Server::answering(|_| Turn {
        status: 503,
        ..Turn::raw("Down for repairs")
    });
    let settings = json!({"sandbox": {"networkDestinations": [server.origin]}});
    let workflows = world.open_with(settings).await.unwrap().workflows();
    for tool in ["web.fetch", "network.http"] {
        let failed = run(
            &workflows,
            &saving(tool, json!({"url": server.origin}), "saved"),
            json!({}),
        )
        .await;
        assert_has(failed.error.unwrap(), "step a: the server answered 503");
    }
    assert!(!world.path("work/out").exists());

    let handled = saving(
        "network.http",
        json!({"url": server.origin}),
        "HTTP ${{ steps.a.output.status }}",
    );
    run(
        &workflows,
        &handled.replace(r#""id":"a""#, r#""id":"a","continue_on_error":true"#),
        json!({}),
    )
    .await;
    assert_eq!(world.read("work/out"), "HTTP 503");
}

#[tokio::test]
async fn an_output_that_a_crash_lost_is_never_passed_on() {
    let mut lost = 0;
    for at in 0..16 {
        let world = World::new();
        let paid = Paid::default();
        let store = Mortal::new(MemoryStore::new(), at + 4);
        let open = || world.open_with(json!({})).tool(pay(&paid));
        let first = open().store(store.clone()).await.unwrap().workflows();
        register(
            &first,
            "w",
            &saving("pay", json!({"n": 7}), "receipt ${{ steps.a.output }}"),
        )
        .await;
        let id = first.queue("w", "1", json!({})).await.unwrap().id;
        if first.runs().resume(id).await.is_ok() {
            break;
        }

        let again = open().store(store.store.clone()).await.unwrap();
        for effect in again.effects().list().await.unwrap() {
            let happened = !paid.lock().unwrap().is_empty();
            again
                .effects()
                .settle(effect.id, happened, "")
                .await
                .unwrap();
        }
        again.workflows().drain().await.unwrap();
        match again.workflows().runs().get(id).await.unwrap().error {
            Some(error) => {
                assert_has(error, "its output was lost");
                assert!(!world.path("work/out").exists());
                lost += 1;
            }
            None => assert_eq!(world.read("work/out"), r#"receipt {"paid":7}"#),
        }
    }
    assert!(lost > 0);
}

#[tokio::test]
async fn large_integers_stay_exact_or_are_refused() {
    let world = World::new();
    world.write(
        "work/order",
        r#"{"id": 18446744073709551615, "wei": 100000000000000000001, "price": 19.5}"#,
    );
    let workflows = world.open_with(json!({})).await.unwrap().workflows();
    let save = async |content| {
        run(
            &workflows,
            &saving("filesystem.read", json!({"path": "order"}), content),
            json!({"n": 1_u64 << 63}),
        )
        .await
    };
    save(
        "${{ json(steps.a.output).id }} ${{ inputs.n + 1 }} ${{ json(steps.a.output).price * 2 }}",
    )
    .await;
    assert_eq!(
        world.read("work/out"),
        "18446744073709551615 9223372036854775809 39.0"
    );
    assert_has(
        save("${{ json(steps.a.output).wei }}.")
            .await
            .error
            .unwrap(),
        "more than 64 bits",
    );
    let rounded = serde_json::from_str(r#"{"n": 18446744073709551617}"#).unwrap();
    assert_has(
        workflows.queue("w0", "1", rounded).await.unwrap_err(),
        "more than 64 bits",
    );

    world.write("home/config.yaml", document(json!({})));
    world.write(
        "work/w.yaml",
        yaml("w", "steps: [{id: a, type: emit, value: '${{ inputs }}'}]"),
    );
    world.cli(&["workflow", "register", "w.yaml"]).json(0);
    let refused = world.cli(&[
        "workflow",
        "run",
        "w",
        "1",
        "--inputs",
        "100000000000000000001",
    ]);
    assert_eq!(refused.code, 2);
    assert_has(refused.stdout + &refused.stderr, "more than 64 bits");
}

#[tokio::test]
async fn a_run_cannot_fill_memory_with_one_value_or_with_many() {
    let world = World::new();
    let workflows = world.open().in_memory().await.unwrap().workflows();
    let grows =
        r#"steps: [{id: a, type: emit, value: "${{ size(inputs.replace('a', inputs)) }}"}]"#;
    assert_has(
        run(&workflows, grows, json!("a".repeat(100_000)))
            .await
            .error
            .unwrap(),
        "over the limit on the work",
    );

    // The output of each loop is a copy of the output of the step inside it.
    let nested = (0..20).fold(
        WorkflowStep::emit("leaf", "${{ inputs }}"),
        |inner, level| WorkflowStep::foreach(&format!("each{level}"), json!([0]), vec![inner]),
    );
    let twice = WorkflowStep::foreach("twice", json!([0, 1]), vec![nested]);
    workflows
        .register(Workflow::new("copies", "1").step(twice))
        .await
        .unwrap();
    let copies = workflows
        .run("copies", "1", json!("x".repeat(7 << 20)))
        .await
        .unwrap();
    assert_has(copies.error.unwrap(), "over the limit of 256 MiB");
}
