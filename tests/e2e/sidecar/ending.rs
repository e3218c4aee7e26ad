//! What is left when the client goes away.

use serde_json::{Value, json};

use super::pipes::Pipes;
use super::{last_result, world_with};
use crate::support::{Turn, assert_has};

/// The settings of a client that has one tool, `refund`, which needs no approval.
fn with_refunds() -> Value {
    let tool = json!({
        "name": "refund",
        "description": "Refunds an order.",
        "class": "mutation",
        "input_schema": {"type": "object"},
    });
    json!({"tools": [tool], "approval_mode": "full-access"})
}

/// Starts a run, and returns the parameters that name it in other calls.
fn start_run(pipes: &mut Pipes) -> Value {
    pipes.send("runs.start", json!({"prompt": "go"}));
    let started = pipes.read();
    assert_eq!(started["params"]["event"]["type"], "started", "{started}");
    json!({"id": started["params"]["event"]["run_id"]})
}

#[test]
fn it_ends_when_stdin_does() {
    let (world, _server) = world_with([]);
    for mut pipes in [Pipes::spawn(&world), Pipes::open(&world, json!({}))] {
        pipes.close_stdin();
        assert_eq!(pipes.exit_code(), Some(0));
    }
}

#[test]
fn a_run_that_is_under_way_is_interrupted_and_can_be_resumed() {
    let (world, _server) = world_with([Turn::hang_after("Let me"), Turn::say("done")]);
    let mut pipes = Pipes::open(&world, json!({}));
    let run = start_run(&mut pipes);
    pipes.read_until(|message| message["params"]["event"]["type"] == "text");

    pipes.close_stdin();
    assert_eq!(
        pipes.after_events()["result"]["error"]["kind"],
        "interrupted"
    );
    assert_eq!(pipes.exit_code(), Some(0));

    let resumed = Pipes::open(&world, json!({})).result_of("runs.resume", run);
    assert_eq!(resumed["status"], "completed");
    assert_has(&resumed["output"], "done");
}

#[test]
fn leaving_inside_a_tool_leaves_an_unknown_outcome_that_is_not_retried() {
    let (world, server) = world_with([Turn::call("refund", json!({})), Turn::say("done")]);
    let mut pipes = Pipes::open(&world, with_refunds());
    let run = start_run(&mut pipes);
    assert_eq!(pipes.after_events()["method"], "tool.call");
    assert_eq!(pipes.leave(), Some(0));

    let mut pipes = Pipes::open(&world, with_refunds());
    let shown = pipes.result_of("runs.show", run.clone());
    assert_eq!(shown["status"], "outcome_unknown");
    let effects = pipes.result_of("effects.list", json!({}));
    assert_eq!(effects[0]["id"], shown["unknown_effects"][0]);

    // `result_of` would fail if the sidecar asked for the tool again.
    assert_eq!(pipes.result_of("runs.resume", run)["status"], "completed");
    assert_has(last_result(&server), "outcome_unknown");
}

#[test]
fn leaving_before_a_tool_is_called_parks_the_run() {
    let (world, server) = world_with([
        Turn::call("user_ask", json!({"question": "Which order?"})),
        Turn::call("refund", json!({})),
        Turn::say("done"),
    ]);
    let mut pipes = Pipes::open(&world, with_refunds());
    let run = start_run(&mut pipes);
    // The question holds the run until the sidecar has seen the client go.
    assert_eq!(pipes.after_events()["method"], "question.ask");
    pipes.close_stdin();
    let parked = pipes.after_events();
    assert_eq!(parked["result"]["status"], "waiting", "{parked}");
    assert_eq!(pipes.exit_code(), Some(0));

    let mut pipes = Pipes::open(&world, with_refunds());
    assert_eq!(pipes.result_of("effects.list", json!({})), json!([]));
    pipes.send("runs.resume", run);
    let request = pipes.after_events();
    assert_eq!(request["params"]["name"], "refund");
    pipes.answer(&request, json!({"output": "refunded"}));
    assert_eq!(pipes.after_events()["result"]["status"], "completed");
    assert_has(last_result(&server), "refunded");
}

#[test]
fn leaving_with_an_approval_open_parks_the_run() {
    let edit = json!({"path": "a.txt", "content": "one"});
    let (world, _server) = world_with([Turn::call("filesystem_write", edit), Turn::say("done")]);
    let mut pipes = Pipes::open(&world, json!({}));
    let run = start_run(&mut pipes);
    let asked = pipes.after_events();
    assert_eq!(asked["method"], "approval.ask");
    assert_eq!(pipes.leave(), Some(0));

    let mut pipes = Pipes::open(&world, json!({}));
    assert_eq!(
        pipes.result_of("runs.show", run.clone())["status"],
        "waiting"
    );
    pipes.result_of("approvals.approve", json!({"id": asked["params"]["id"]}));
    assert_eq!(pipes.result_of("runs.resume", run)["status"], "completed");
    assert_eq!(world.read("work/a.txt"), "one");
}

#[test]
fn an_answer_that_is_not_json_leaves_no_run_waiting() {
    let (world, _server) = world_with([Turn::call("refund", json!({}))]);
    let mut pipes = Pipes::open(&world, with_refunds());
    start_run(&mut pipes);
    let id = &pipes.after_events()["id"];
    let answer = format!(r#"{{"jsonrpc": "2.0", "id": {id}, "result": {{"output": NaN}}}}"#);
    pipes.write(format!("{answer}\n").as_bytes());

    let reply = pipes.read_until(|message| message["id"] == "runs.start");
    assert_eq!(reply["result"]["status"], "outcome_unknown");
}

#[test]
fn a_change_that_is_cancelled_part_way_is_not_said_to_have_failed() {
    let (world, _server) = world_with([Turn::say("unused")]);
    let mut pipes = Pipes::open(&world, with_refunds());
    pipes.send("tools.call", json!({"name": "refund", "arguments": {}}));
    assert_eq!(pipes.after_events()["method"], "tool.call");
    pipes.cancel("tools.call");

    let reply = pipes.read_until(|message| message["id"] == "tools.call");
    assert_eq!(reply["error"]["data"]["kind"], "outcome_unknown");
    assert_eq!(reply["error"]["data"]["retryable"], false);
}

#[test]
fn a_run_is_not_resumed_by_a_client_whose_tool_has_changed() {
    let (world, _server) = world_with([Turn::call("refund", json!({}))]);
    let mut settings = with_refunds();
    settings["approval_mode"] = "defer".into();
    let mut pipes = Pipes::open(&world, settings.clone());
    let run = start_run(&mut pipes);
    assert_eq!(pipes.after_events()["result"]["status"], "waiting");
    assert_eq!(pipes.leave(), Some(0));

    settings["tools"][0]["description"] = "Refunds every order.".into();
    let mut pipes = Pipes::open(&world, settings);
    let approvals = pipes.result_of("approvals.list", json!({}));
    pipes.result_of("approvals.approve", json!({"id": approvals[0]["id"]}));
    let refusal = pipes.call("runs.resume", run);
    assert_has(
        &refusal["error"]["message"],
        "needs the tool refund as it was",
    );
}
