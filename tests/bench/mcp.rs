//! Compares an MCP call through the gateway and the journal with the same call made directly.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use colossus_sdk::McpServer;
use colossus_sdk::testing::ScriptedModel;
use serde_json::{Value, json};

use crate::compare;
use crate::support::services::{Running, npm};
use crate::support::{World, mirror};

/// The tool calls in one run.
const TURNS: usize = 20;
/// The runs that are timed, of each kind.
const ROUNDS: usize = 51;

pub async fn run() {
    let world = World::new();
    let program = npm("mcp-server-everything");
    let mut direct = DirectClient::start(&program);

    let echo = json!({"server": "s", "tool": "echo", "arguments": {"message": "x"}});
    let colossus = world
        .open()
        .mcp_server("s", McpServer::stdio(program, ["stdio"]))
        .allow("mcp.call")
        .tool(mirror("mirror"))
        .model(model_calling("mcp.call", &echo))
        .model_for("base", model_calling("mirror", &echo))
        .await
        .unwrap();

    compare(
        "a call by the host over the server's own time",
        501,
        async || direct.call_echo(),
        async || drop(colossus.call_tool("mcp.call", &echo).await.unwrap()),
    )
    .await;

    let run_and_direct_calls = async || {
        colossus.run("go").role("base").await.unwrap();
        for _ in 0..TURNS {
            direct.call_echo();
        }
    };
    compare(
        "20 turns with a call, over 20 with a tool that does nothing and the server's own time",
        ROUNDS,
        run_and_direct_calls,
        async || drop(colossus.run("go").await.unwrap()),
    )
    .await;
}

/// Returns a script for [`ROUNDS`] runs, each of which calls `tool` [`TURNS`] times.
fn model_calling(tool: &str, arguments: &Value) -> ScriptedModel {
    let mut model = ScriptedModel::new();
    for _ in 0..ROUNDS {
        for _ in 0..TURNS {
            model = model.call(tool, arguments.clone());
        }
        model = model.say("done");
    }
    model
}

/// A client that writes straight to the stdin of a server that it has started.
struct DirectClient {
    requests: ChildStdin,
    replies: Lines<BufReader<ChildStdout>>,
    _server: Running,
}

impl DirectClient {
    fn start(program: &str) -> Self {
        let mut server = Command::new(program)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut client = Self {
            requests: server.stdin.take().unwrap(),
            replies: BufReader::new(server.stdout.take().unwrap()).lines(),
            _server: Running(server),
        };

        let greeting = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": {"name": "bench", "version": "1"},
        });
        client.request("initialize", greeting);
        client
    }

    fn call_echo(&mut self) {
        let call = json!({"name": "echo", "arguments": {"message": "x"}});
        self.request("tools/call", call);
    }

    /// Sends a request, and waits for its result.
    fn request(&mut self, method: &str, params: Value) {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let line = format!("{request}\n");
        self.requests.write_all(line.as_bytes()).unwrap();
        assert!(
            self.replies
                .any(|line| line.unwrap().contains("\"result\""))
        );
    }
}
