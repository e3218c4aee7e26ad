//! The MCP client against real servers and the conformance suite, and with OAuth.

use std::process::Command;

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{McpServer, RunEvent};
use serde_json::json;

use crate::support::services::{SAMPLE_POLICY, Service, Session, npm};
use crate::support::*;

#[tokio::test]
#[ignore = "needs npm's MCP servers"]
async fn the_reference_server_works_over_both_transports() {
    let world = World::new();
    let service = Service::start(
        &world,
        &format!("exec {} streamableHttp", npm("mcp-server-everything")),
    );
    for server in [
        McpServer::stdio(npm("mcp-server-everything"), ["stdio"]),
        McpServer::http(format!("http://{}/mcp", service.address)),
    ] {
        let model = ScriptedModel::new().call("tool.search", json!({"query": "long running"}));
        let model = model
            .call(
                "mcp_all_trigger-long-running-operation",
                json!({"duration": 0.3, "steps": 3}),
            )
            .say("done");
        let colossus = world
            .open()
            .mcp_server("all", server)
            .allow("mcp.call")
            .model(model)
            .await
            .unwrap();
        assert!(colossus.mcp().check("all").await.unwrap().ready);
        for (tool, arguments, says) in [
            ("get-sum", json!({"a": 2, "b": 3}), "is 5"),
            ("get-tiny-image", json!({}), "[image: image/png, "),
            ("get-resource-reference", json!({}), "[resource demo://"),
            ("get-resource-links", json!({}), "[link to demo://"),
            (
                "get-structured-content",
                json!({"location": "Chicago"}),
                "\"temperature\"",
            ),
        ] {
            assert_has(
                colossus.mcp().call("all", tool, arguments).await.unwrap(),
                says,
            );
        }
        assert_has(
            colossus
                .mcp()
                .call("all", "get-sum", json!({"a": "2"}))
                .await
                .unwrap_err(),
            "are wrong",
        );

        let mut run = colossus.run("go").start().await.unwrap();
        let mut progress = String::new();
        while let Some(event) = run.next().await {
            progress.extend(if let RunEvent::ToolProgress { text, .. } = event {
                Some(text)
            } else {
                None
            });
        }
        assert_has(progress, "2 of 3\n");
    }
}

#[tokio::test]
#[ignore = "needs npm's MCP servers"]
async fn the_reference_servers_image_and_blobs_reach_the_model() {
    let world = World::new();
    let call = |tool, arguments| {
        let arguments = json!({"server": "all", "tool": tool, "arguments": arguments});
        ("mcp_call", arguments)
    };
    let archive = json!({"data": "data:text/plain;base64,aGk=", "outputType": "resource"});
    let calls = [
        call("get-tiny-image", json!({})),
        call("get-resource-reference", json!({"resourceType": "Blob"})),
        call("gzip-file-as-resource", archive),
    ];
    let format = Format::Messages;
    let model = Server::new([format.reply("", &calls), format.reply("done", &[])]);
    let server = McpServer::stdio(npm("mcp-server-everything"), ["stdio"]);
    let open = world.open().mcp_server("all", server).allow("mcp.call");
    let colossus = open.model(model.speaking(format)).await.unwrap();
    colossus.run("go").await.unwrap();

    let results = &model.messages()[2]["content"];
    let image = &results[0]["content"][0]["source"];
    assert_eq!(image["media_type"], "image/png");
    assert_has(&image["data"], "\"iVBORw0KGgo");
    assert_has(&results[1]["content"], "This is a base64 blob");
    assert_has(&results[2]["content"], "application/gzip");
    assert_has(&results[2]["content"], "not shown: ");
}

#[tokio::test]
#[ignore = "needs npm's MCP servers"]
async fn the_filesystem_server_is_held_to_the_sandbox_whatever_it_was_told() {
    let world = World::new();
    world.write("outside", "private");
    let colossus = world
        .open()
        .mcp_server(
            "fs",
            McpServer::stdio(npm("mcp-server-filesystem"), ["/tmp"]),
        )
        .allow("mcp.call")
        .await
        .unwrap();
    colossus
        .mcp()
        .call(
            "fs",
            "write_file",
            json!({"path": world.path("work/new"), "content": "x"}),
        )
        .await
        .unwrap();
    assert_eq!(world.read("work/new"), "x");
    assert_has(
        colossus
            .mcp()
            .call(
                "fs",
                "read_text_file",
                json!({"path": world.path("outside")}),
            )
            .await
            .unwrap_err(),
        "ENOENT",
    );
}

#[test]
#[ignore = "needs npm's MCP servers, docker-registry and opa"]
fn an_agent_uses_a_plugin_from_a_registry_and_opa_denies_one_of_its_calls() {
    let world = World::new();
    world.write(
        "registry.yml",
        format!(
            "version: 0.1\nstorage: {{filesystem: {{rootdirectory: {:?}}}}}\n\
             auth: {{htpasswd: {{realm: r, path: htpasswd}}}}\n",
            world.path("registry")
        ),
    );
    // The bcrypt hash of "password".
    world.write(
        "htpasswd",
        "user:$2b$04$7HDtGzaF7sutCb6kbC6rQOXBaydWvutuFfD/UBQjPx9j55JUFv6eW\n",
    );
    let registry = Service::start(
        &world,
        "REGISTRY_HTTP_ADDR=127.0.0.1:$PORT exec docker-registry serve registry.yml",
    );
    let opa = Service::opa(&world, SAMPLE_POLICY);
    let call = |tool, arguments| {
        Turn::call(
            "mcp_call",
            json!({"server": "demo:all", "tool": tool, "arguments": arguments}),
        )
    };
    let server = Server::new([
        call("get-sum", json!({"a": 2, "b": 3})),
        call("get-env", json!({})),
        Turn::say("done"),
    ]);
    world.configure(
        &server,
        json!({"policy": {"kind": "opa", "base_url": format!("http://{}", opa.address)}}),
    );

    crate::plugins::write_plugin(
        &world,
        json!({
            "all": {"type": "stdio", "command": "node", "args": [npm("mcp-server-everything")]},
        }),
    );
    let reference = format!("oci://{}/team/demo:1.0", registry.address);
    let logged_in = |words: &[&str]| {
        Done::of(
            world
                .command(words)
                .args(["--credential", "env:LOGIN"])
                .env("LOGIN", "user:password")
                .spawn()
                .unwrap(),
        )
    };
    assert_has(
        world
            .cli(&["plugins", "push", "../demo", &reference])
            .stderr,
        "USER:PASSWORD",
    );
    let digest = logged_in(&["plugins", "push", "../demo", &reference]).json(0)["digest"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        logged_in(&["plugins", "pull", &reference, "demo.tar.gz"]).json(0)["digest"],
        digest
    );
    assert_has(
        logged_in(&["plugins", "install", &reference.replace("1.0", "2.0")]).stderr,
        "404",
    );
    logged_in(&["plugins", "install", &reference, "--digest", &digest]).json(0);
    world.cli(&["plugins", "enable", "demo"]).json(0);

    let run = world.cli(&["run", "go"]).json(0);
    assert_has(&server.messages()[2], "is 5");
    assert_has(
        &server.messages()[4],
        "no MCP server may be asked for its environment",
    );
    let timeline = world
        .cli(&["runs", "show", run["id"].as_str().unwrap()])
        .json(0)["timeline"]
        .take();
    let calls: Vec<_> = timeline
        .as_array()
        .unwrap()
        .iter()
        .filter(|step| step["action"] == "mcp.call")
        .map(|step| json!([step["resources"][0], step["outcome"]]))
        .collect();
    assert_eq!(
        calls,
        [
            json!(["mcp:demo:all/get-sum", "completed"]),
            json!(["mcp:demo:all/get-env", "denied"])
        ]
    );
    world.cli(&["audit", "verify"]).json(0);
}

/// Its issuer is not where its metadata was found, which RFC 8414 has a client refuse.
const UNSUPPORTED: [&str; 1] = ["auth/2025-03-26-oauth-metadata-backcompat"];

#[test]
#[ignore = "needs npm's MCP conformance suite, gnome-keyring and dbus"]
fn the_conformance_suite_passes_but_for_what_the_rfcs_forbid() {
    let world = World::new();
    let keyring = Session::start(&world, "user");
    let suite = |words: &[&str]| {
        let mut command = Command::new(npm("conformance"));
        command
            .args(words)
            .current_dir(world.path("work"))
            .env("COLOSSUS", &*BINARY)
            .env("DBUS_SESSION_BUS_ADDRESS", &keyring.address)
            .output()
            .unwrap()
    };
    let listed = String::from_utf8(suite(&["list", "--client"]).stdout).unwrap();
    let client = concat!(env!("CARGO_MANIFEST_DIR"), "/mcp/conformance_client.sh");
    let scenarios: Vec<_> = listed
        .lines()
        .filter_map(|line| line.strip_prefix("  - ")?.split(' ').next())
        .collect();
    let fails = |scenario: &&str| {
        let done = suite(&["client", "--command", client, "--scenario", scenario]);
        let said = String::from_utf8_lossy(&done.stderr) + String::from_utf8_lossy(&done.stdout);
        println!(
            "{scenario}: {}",
            if done.status.success() {
                "passed"
            } else if UNSUPPORTED.contains(scenario) {
                "refused"
            } else {
                &said
            }
        );
        !done.status.success()
    };
    assert_eq!(
        (
            scenarios.len(),
            scenarios.into_iter().filter(fails).collect::<Vec<_>>()
        ),
        (26, UNSUPPORTED.into())
    );
}

#[test]
#[ignore = "needs gnome-keyring, dbus and node"]
fn an_expired_token_is_refreshed_and_tokens_stay_in_the_vault() {
    let world = World::new();
    let mut issued = 0;
    let keyring = Session::start(&world, "user");
    let server = Server::answering(move |request| {
        let origin = format!(
            "http://{}",
            request
                .head
                .lines()
                .find_map(|line| line.strip_prefix("host: "))
                .unwrap()
        );
        match (
            request.head.split([' ', '?']).nth(1).unwrap(),
            request.body["method"].as_str(),
        ) {
            ("/.well-known/oauth-protected-resource/mcp", _) => Turn::json(
                200,
                json!({"resource": format!("{origin}/mcp"), "authorization_servers": [origin]}),
            ),
            ("/.well-known/oauth-authorization-server", _) => Turn::json(
                200,
                json!({
                    "issuer": origin,
                    "authorization_endpoint": format!("{origin}/authorize"),
                    "token_endpoint": format!("{origin}/token"),
                    "response_types_supported": ["code"],
                    "code_challenge_methods_supported": ["S256"],
                }),
            ),
            ("/token", _) => {
                issued += 1;
                Turn::json(
                    200,
                    json!({
                        "access_token": format!("access-token-{issued}"),
                        "refresh_token": "refresh-token-1",
                        "token_type": "Bearer",
                        "expires_in": if issued == 1 { 0 } else { 3600 },
                    }),
                )
            }
            ("/mcp", _) if !request.head.contains("bearer access-token-2") => Turn {
                headers: "www-authenticate: Bearer\r\n".into(),
                ..Turn::error(401, "")
            },
            ("/mcp", Some(method @ ("initialize" | "tools/list"))) => {
                let result = match method {
                    "initialize" => json!({
                        "protocolVersion": "2025-11-25",
                        "capabilities": {},
                        "serverInfo": {"name": "s", "version": "1"},
                    }),
                    _ => json!({
                        "tools": [
                            {"name": "t", "description": "access-token-2", "inputSchema": {}},
                        ],
                    }),
                };
                Turn::json(
                    200,
                    json!({"jsonrpc": "2.0", "id": request.body["id"], "result": result}),
                )
            }
            ("/mcp", Some(_)) => Turn {
                status: 202,
                ..Turn::raw("")
            },
            _ => Turn::error(404, ""),
        }
    });
    let settings = json!({
        "transport": "streamable_http",
        "url": format!("{}/mcp", server.origin),
        "oauth": {"clientId": "id"},
    });
    world.write(
        "home/config.yaml",
        document(json!({"mcp": {"servers": {"s": settings}}})),
    );
    world.write(
        "browser",
        "#!/bin/sh\nexec node -e 'const asked = new URL(process.argv[1]).searchParams; \
         fetch(`${asked.get(\"redirect_uri\")}?code=c&state=${asked.get(\"state\")}`)' \"$1\"\n",
    );
    world.chmod("browser", 0o755);
    assert_has(
        keyring.cli(&["mcp", "tools", "s"]).stderr,
        "needs authorisation",
    );
    let mut login = world.command(&["mcp", "auth", "login", "s"]);
    assert_eq!(
        Done::of(
            login
                .env("DBUS_SESSION_BUS_ADDRESS", &keyring.address)
                .env("BROWSER", world.path("browser"))
                .spawn()
                .unwrap()
        )
        .json(0)["signed_in"],
        true
    );

    assert_eq!(
        keyring.cli(&["mcp", "tools", "s"]).json(0)[0]["description"],
        "[REDACTED]"
    );
    assert!(
        server
            .requests()
            .iter()
            .any(|request| request.text.contains("refresh_token=refresh-token-1"))
    );
    assert_eq!(
        world.bare("grep -rlE '(access|refresh)-token-' .. || true"),
        ""
    );
    assert_eq!(
        keyring.cli(&["mcp", "auth", "logout", "s"]).json(0)["signed_in"],
        false
    );
}
