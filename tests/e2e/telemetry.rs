//! Exported spans, and a run's timeline.

use serde_json::json;

use crate::support::*;

#[test]
fn spans_are_exported_when_asked_and_hold_content_only_when_asked() {
    let world = World::new();
    let exported = |captures: &str| {
        let server = Server::new([
            Turn::call("echo", json!({"message": "narwhal"})),
            Turn::say("beluga"),
        ]);
        let collector = Server::answering(|_| Turn::raw(""));
        world.configure(&server, json!({}));
        let variables = [
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.origin),
            (
                "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT",
                captures,
            ),
            ("NO_PROXY", "127.0.0.1"),
        ];
        Done::of(
            world
                .command(&["run", "dugong"])
                .envs(variables)
                .spawn()
                .unwrap(),
        )
        .json(0);
        assert!(collector.requests()[0].head.starts_with("post /v1/traces "));
        collector
            .requests()
            .into_iter()
            .map(|request| request.text)
            .collect::<String>()
    };
    let plain = exported("");
    let with_content = exported("true");
    for name in [
        "invoke_agent",
        "chat scripted",
        "execute_tool echo",
        "gen_ai.usage.input_tokens",
        "gen_ai.provider.name",
        "gen_ai.conversation.id",
    ] {
        assert_has(&plain, name);
    }
    assert!(
        ["dugong", "narwhal", "beluga"]
            .iter()
            .all(|word| !plain.contains(word) && with_content.contains(word))
    );
}

#[test]
fn a_runs_timeline_has_durations_tokens_and_cost() {
    let world = World::new();
    let server = Server::new([
        Turn::call("shell_run", json!({"command": "sleep 0.1"})),
        Turn::say("done"),
    ]);
    world.configure(
        &server,
        json!({"models": {"profiles": {"m": {"prices": {"input": 1000.0, "output": 1000.0}}}}}),
    );
    let run = world.cli(&["run", "go"]).json(0);
    let timeline = world
        .cli(&["runs", "show", run["id"].as_str().unwrap()])
        .json(0)["timeline"]
        .take();
    let [first, command, second] = &timeline.as_array().unwrap()[..] else {
        panic!()
    };
    assert!(command["action"] == "shell.run" && command["duration_ms"].as_u64().unwrap() >= 100);
    let tokens = |of: &serde_json::Value| of["usage"]["input_tokens"].as_u64().unwrap();
    assert!(
        tokens(first) + tokens(second) == tokens(&run)
            && first["usage"]["cost_usd"].as_f64().unwrap() > 0.0
    );
    assert_has(
        world
            .cli(&[
                "runs",
                "show",
                run["id"].as_str().unwrap(),
                "--output",
                "human",
            ])
            .stdout,
        "shell.run          completed",
    );
}
