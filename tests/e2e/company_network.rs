//! A company's proxy and certificate authority, as tools and commands meet them.

use serde_json::json;

use crate::support::*;

#[test]
fn tools_and_commands_go_through_the_proxy_to_granted_destinations_only() {
    let world = World::new();
    let proxy = Server::answering(|_| Turn::raw("PROXIED"));
    let model = Server::new([
        Turn::call("web_fetch", json!({"url": "http://granted.invalid/page"})),
        Turn::call(
            "shell_run",
            json!({"command": "curl -s -m 30 http://granted.invalid/file http://other.invalid/; env"}),
        ),
        Turn::say("done"),
    ]);
    world.configure(
        &model,
        json!({"sandbox": {"networkDestinations": ["http://granted.invalid"]}}),
    );
    let mut run = world.command(&["run", "go"]);
    run.env_clear()
        .env("COLOSSUS_HOME", world.path("home"))
        .env("PATH", "/usr/bin:/bin");
    run.env(
        "http_proxy",
        proxy.origin.replace("//", "//user:proxy-password@"),
    );
    Done::of(run.spawn().unwrap()).json(0);

    let messages = model.messages();
    assert_has(&messages[2], "PROXIED");
    assert_has(&messages[4], "PROXIED");
    assert!(!messages[4].to_string().contains("proxy-password"));
    let requests = proxy.requests();
    assert_eq!(
        requests.iter().map(Request::path).collect::<Vec<_>>(),
        ["http://granted.invalid/page", "http://granted.invalid/file"]
    );
    assert!(
        requests
            .iter()
            .all(|request| request.header("proxy-authorization").is_some())
    );
}

#[tokio::test]
async fn a_command_is_given_the_workspaces_authorities_but_no_key_from_their_file() {
    let world = World::new();
    let pem = |label, body| format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n");
    world.write(
        "ca.pem",
        pem("CERTIFICATE", "T1dO") + &pem("PRIVATE KEY", "S0VZ"),
    );
    let settings = json!({
        "network": {"caBundlePath": world.path("ca.pem")},
        "sandbox": {"networkDestinations": ["https://granted.invalid"]},
    });
    let output = world
        .sh(
            settings,
            "grep -cx T1dO $SSL_CERT_FILE; grep -cx S0VZ $NODE_EXTRA_CA_CERTS",
        )
        .await;
    assert_eq!(output.stdout, "1\n0\n");
}
