//! The table of operations: its schema, `api call`, and the generic gRPC methods.

mod grpc;
mod grpc_client;
mod schema;
mod tour;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use serde_json::{Map, Value, json};

use crate::sidecar::pipes::Pipes;
use crate::sidecar::world_with;
use crate::support::{Turn, World, assert_has};

/// What `colossus api schema` prints.
static SCHEMA: LazyLock<Value> = LazyLock::new(|| World::new().cli(&["api", "schema"]).json(0));

/// The commands that have no operation of their name, by the reason for that.
const LOCAL_ROUTES: &[(&str, &[&str])] = &[
    (
        "it is an interface itself",
        &[
            "acp",
            "tui",
            "worker",
            "api.call",
            "mcp.serve",
            "workflow.webhook.serve",
        ],
    ),
    (
        "it needs no workspace",
        &[
            "api.schema",
            "completions",
            "config.schema",
            "provider.presets",
            "workflow.schema",
        ],
    ),
    (
        "it reads or writes the configuration, before a workspace is open",
        &[
            "config.init",
            "state.adopt",
            "config.show",
            "config.trust",
            "mcp.add",
            "mcp.remove",
            "provider.setup",
        ],
    ),
    (
        "it runs the `codex` program",
        &["codex.login", "codex.logout", "codex.status"],
    ),
    (
        "the vault is the user's, and no workspace's",
        &["credentials.list", "credentials.remove", "credentials.set"],
    ),
    (
        "it takes a local path",
        &[
            "audit.check",
            "plugins.package",
            "plugins.pull",
            "policy.simulate",
            "state.backup",
            "state.copy",
        ],
    ),
    ("it changes the program itself", &["uninstall", "update"]),
    ("it is `runs.start`", &["run"]),
    ("it is `audit.show`, page after page", &["audit.export"]),
    (
        "it is `tools.call` with the integration's tool",
        &["integrations.call"],
    ),
];

fn operations() -> &'static Map<String, Value> {
    SCHEMA["operations"].as_object().unwrap()
}

/// Fails unless `value` fits `schema`. `what` names it in the failure.
#[track_caller]
fn assert_fits(schema: &Value, value: &Value, what: &str) {
    assert!(schema.is_object(), "{what} has no schema");
    let validator = jsonschema::options()
        .should_validate_formats(true)
        .build(schema);
    if let Err(fault) = validator.unwrap().validate(value) {
        panic!("{what} does not fit its schema: {fault}\n{value}");
    }
}

/// Every command in the reference, written as an operation's name would be.
fn routes() -> BTreeSet<String> {
    let reference = std::fs::read_to_string("../docs/reference.md").unwrap();
    let usages = reference
        .lines()
        .filter_map(|line| line.strip_prefix("- `colossus "));
    let route_of = |usage: &str| {
        let words = usage.split('`').next().unwrap().split(' ');
        let names = words.take_while(|word| word.starts_with(char::is_lowercase));
        names.collect::<Vec<_>>().join(".")
    };
    usages.map(route_of).collect()
}

#[test]
fn every_command_has_an_operation_of_its_name_or_a_reason() {
    let mut without_operation = routes();
    without_operation.retain(|route| !operations().contains_key(route));

    let excused = LOCAL_ROUTES.iter().flat_map(|(_reason, routes)| *routes);
    assert_eq!(
        without_operation,
        excused.map(ToString::to_string).collect()
    );
}

#[test]
fn an_operation_with_no_required_field_takes_an_empty_request() {
    // Each of these needs what its schema cannot ask for, such as one of two fields.
    let needs_a_choice = [
        "callers.erase",
        "cloud.connect",
        "goals.create",
        "goals.run",
        "knowledge.reembed",
        "runs.queue",
        "runs.start",
        "workflow.register",
        "workflow.validate",
    ];
    let world = World::new();
    let more = json!({"audit": {"exporter": {"kind": "directory", "path": world.path("out")}}});
    world.configure(&crate::golden::scripted::server(), more);

    for (name, operation) in operations() {
        let never_ends = ["runs.take-up", "workflow.drive"].contains(&&**name);
        if operation["request"]["required"].is_array() || never_ends {
            continue;
        }
        let done = world.cli(&["api", "call", name]);
        if needs_a_choice.contains(&&**name) {
            assert!(done.json(2)["error"]["message"].is_string());
        } else {
            assert_eq!(done.code, 0, "{name}: {}", done.stdout);
            assert_fits(&operation["reply"], &done.json(0), name);
        }
    }
}

#[test]
fn an_operation_that_never_ends_can_be_cancelled() {
    let (world, _server) = world_with([]);
    let mut pipes = Pipes::open(&world, json!({}));
    pipes.send("workflow.drive", json!({}));

    pipes.cancel("workflow.drive");

    assert_eq!(pipes.after_events()["id"], "workflow.drive");
}

#[test]
fn a_wrong_call_prints_its_error_and_exits_as_a_command_would() {
    let (world, _server) = world_with([]);
    let absent = r#"{"id": "018f0000-0000-7000-8000-000000000001"}"#;
    for (name, request, code, text) in [
        ("runs.lsit", "{}", 2, "did you mean `runs.list`?"),
        ("sessions.create", "{}", 2, "did you mean `sessions."),
        (
            "runs.start",
            r#"{"prompt": "go", "budget": {"max_tokens": 1}}"#,
            2,
            "unknown field `max_tokens`",
        ),
        ("runs.list", r#"{"limit": -1}"#, 2, "limit"),
        ("runs.list", "{", 2, "JSON"),
        ("runs.list", "[]", 2, "expected a map"),
        ("runs.show", absent, 1, "there is no run"),
    ] {
        let printed = world.cli(&["api", "call", name, request]).json(code);
        assert_has(&printed["error"]["message"], text);
    }
}

#[test]
fn what_a_sidecar_asks_and_takes_fits_the_schema() {
    let (world, _server) = world_with([
        Turn::call("find", json!({})),
        Turn::call(
            "filesystem_write",
            json!({"path": "a.txt", "content": "one"}),
        ),
        Turn::call("user_ask", json!({"question": "Which?"})),
        Turn::say("done"),
    ]);
    let mut pipes = Pipes::spawn(&world);
    let settings = crate::sidecar::with_read_tool();
    assert_fits(&SCHEMA["initialize"]["request"], &settings, "initialize");
    let opened = pipes.result_of("initialize", settings);
    assert_fits(&SCHEMA["initialize"]["reply"], &opened, "initialize");

    pipes.send("goals.run", json!({"objective": "Finish", "check": "host"}));
    for (method, answer) in [
        ("tool.call", json!({"output": [1]})),
        ("approval.ask", json!({"answer": "approve"})),
        ("question.ask", json!({"answer": null})),
        ("goal.check", json!({"complete": true})),
    ] {
        let request = pipes.after_events();
        assert_eq!(request["method"], method, "{request}");
        let schemas = &SCHEMA["client_requests"][method];
        assert_fits(&schemas["request"], &request["params"], method);
        assert_fits(&schemas["reply"], &answer, method);
        pipes.answer(&request, answer);
    }
    assert_eq!(pipes.after_events()["result"]["status"], "complete");
}
