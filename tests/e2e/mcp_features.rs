//! MCP beyond tools: resources, prompts, elicitation, legacy SSE, `mcp add` and `mcp serve`.

use std::process::Command;

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{ErrorKind, McpServer};
use serde_json::{Value, json};

use crate::support::services::{Service, npm};
use crate::support::*;

fn reference_server() -> McpServer {
    McpServer::stdio(npm("mcp-server-everything"), ["stdio"])
}

#[tokio::test]
#[ignore = "needs npm's MCP servers"]
async fn the_reference_servers_resources_prompts_and_instructions_are_used() {
    let world = World::new();
    let uri = "demo://resource/dynamic/text/1";
    let narrow = reference_server().allowed_resources(["demo://resource/static/*"]);
    let open = world
        .open_with(json!({}))
        .mcp_server("all", reference_server())
        .mcp_server("narrow", narrow);
    let model = ScriptedModel::new()
        .call("mcp.tools", json!({"server": "all"}))
        .say("done");
    let colossus = open.model(model).await.unwrap();
    let mcp = colossus.mcp();

    assert_has(
        json!(mcp.resources("all").await.unwrap()),
        "dynamic/text/{resourceId}",
    );
    assert_has(mcp.read("all", uri).await.unwrap(), "Resource 1");
    assert_eq!(
        mcp.read("narrow", uri).await.unwrap_err().kind(),
        ErrorKind::Denied
    );
    assert_has(
        colossus
            .skills()
            .prompt("all:args-prompt", "Santa New Mexico")
            .await
            .unwrap(),
        "Santa, New Mexico",
    );
    assert_eq!(
        mcp.complete("all", "completable-prompt", "department", "En")
            .await
            .unwrap(),
        ["Engineering"]
    );
    let run = colossus.run("go").await.unwrap();
    assert_has(
        &results_of(&colossus, run.session_id).await[0].content,
        "Server Instructions",
    );
}

#[tokio::test]
#[ignore = "needs npm's MCP servers"]
async fn a_servers_question_goes_to_the_user_and_without_one_nothing_is_accepted() {
    let world = World::new();
    let open = || {
        world
            .open_with(json!({}))
            .mcp_server("all", reference_server())
    };
    let elicit = || {
        [(
            "mcp.call",
            json!({"server": "all", "tool": "trigger-elicitation-request"}),
        )]
    };
    let answering = open().on_question(async |question: String| {
        Some(match question {
            _ if question.contains("Do you want to go on?") => "yes".into(),
            _ if question.contains("full, legal name") => "Ada".into(),
            _ => String::new(),
        })
    });
    assert_has(
        &try_calls(answering, elicit()).await[0].content,
        "Name: Ada",
    );
    assert_has(&try_calls(open(), elicit()).await[0].content, "cancelled");
}

#[test]
#[ignore = "needs npm's MCP servers"]
fn an_imported_server_is_reached_over_legacy_sse() {
    let world = World::new();
    let service = Service::start(
        &world,
        &format!("exec {} sse", npm("mcp-server-everything")),
    );
    world.write("home/config.yaml", document(json!({})));
    let server = json!({"type": "sse", "url": format!("http://{}/sse", service.address)});
    world.write(
        "work/.mcp.json",
        json!({"mcpServers": {"old": server}}).to_string(),
    );
    world.cli(&["mcp", "add", "--from", ".mcp.json"]).json(0);
    assert_has(
        world
            .cli(&["mcp", "call", "old", "get-sum", r#"{"a": 2, "b": 3}"#])
            .json(0),
        "is 5",
    );
}

#[test]
fn a_server_is_added_with_its_variable_and_removed_again() {
    let world = World::new();
    world.write("home/config.yaml", document(json!({})));
    world.write("work/server", include_str!("../mcp/unruly.sh"));
    world.chmod("work/server", 0o755);
    world
        .cli(&[
            "mcp",
            "add",
            "own",
            "--env",
            "GIVEN=key ${OWN_KEY}",
            "--",
            "./server",
            ".",
        ])
        .json(0);
    let local = world.cli(&["mcp", "add", "--local", "other", "--", "x"]);
    assert_has(local.stderr, "would replace your models and access rules");
    let stored = std::fs::read_to_string(world.path("home/config.yaml")).unwrap();
    assert_has(stored, world.path("work/server").to_str().unwrap());
    let call = ["mcp", "call", "own", "ok"];
    assert_has(world.cli(&call).stderr, "needs the variable OWN_KEY");
    let with_key = world
        .command(&call)
        .env("OWN_KEY", "a-long-secret-value")
        .spawn()
        .unwrap();
    assert_has(Done::of(with_key).json(0), "ok key [REDACTED]");

    let file = json!({
        "bad": {"command": 1},
        "sly": {"command": "x", "env": {"A": "vault:key"}},
        "docs": {"command": "x", "env": {"PORT": 3000}},
    });
    world.write("work/.mcp.json", utf16(&format!("\u{feff}{file}")));
    assert_has(
        world.cli(&["mcp", "add", "--from", ".mcp.json"]).stderr,
        "\"bad\" is skipped",
    );
    world.cli(&["mcp", "remove", "own"]).json(0);
    let servers = world.cli(&["mcp", "servers"]).json(0);
    assert_eq!(
        (servers.as_array().unwrap().len(), &servers[0]["id"]),
        (1, &json!("docs"))
    );
}

#[test]
#[ignore = "needs the official MCP SDK, and npm's MCP servers"]
fn the_official_sdk_uses_the_served_tools_and_agent_under_the_rules() {
    let world = World::new();
    let model = Server::new([Turn::say("The agent's answer.")]);
    let servers = json!({"all": {"command": npm("mcp-server-everything"), "args": ["stdio"]}});
    world.configure(&model, json!({"access": {"actions": {"requireApproval": ["filesystem.write"], "deny": ["shell.run"]}}, "mcp": {"servers": servers}}));
    let write = |path| json!({"path": path, "content": "x"});
    let calls = json!([
        ["filesystem_write", write("refused"), false],
        ["filesystem_write", write("approved"), true],
        ["filesystem_read", {"path": "../home/config.yaml"}, true],
        ["agent", {"prompt": "go"}, false],
        ["mcp_call", {"server": "all", "tool": "get-tiny-image", "arguments": {}}, false],
    ]);
    let output = Command::new(format!(
        "{}/bin/python",
        std::env::var("COLOSSUS_TEST_ORACLES").unwrap()
    ))
    .arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/oracles/mcp_client.py"
    ))
    .arg(&*BINARY)
    .arg(calls.to_string())
    .current_dir(world.path("work"))
    .env("COLOSSUS_HOME", world.path("home"))
    .output()
    .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );

    let seen: Value = serde_json::from_slice(&output.stdout).unwrap();
    let failed: Vec<_> = seen["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(|result| &result[0])
        .collect();
    assert_eq!(failed, [true, false, true, false, false], "{seen}");
    assert_eq!(seen["results"][4][2], json!(["text", "image"]));
    assert_eq!(seen["results"][3][1], "The agent's answer.");
    assert_has(&seen["questions"][0], "refused");
    assert!(!seen["tools"].to_string().contains("shell_run"));
    assert_eq!(world.bare("ls"), "approved\n");
    world.cli(&["audit", "verify"]).json(0);
}
