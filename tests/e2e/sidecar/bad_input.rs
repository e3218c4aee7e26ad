//! What a careless or stalled client gets, and that the sidecar goes on.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use super::pipes::Pipes;
use super::{last_result, with_read_tool, world_with};
use crate::support::{Turn, assert_has, eventually};

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const OPERATION_FAILED: i32 = -32000;

/// Checks that a response is an error with this code, and has this text and a remedy.
#[track_caller]
fn assert_error(response: &Value, code: i32, text: &str) {
    assert_eq!(response["error"]["code"], code, "{response}");
    assert_has(response["error"]["message"].as_str().unwrap(), text);
    assert!(
        response["error"]["data"]["remedy"].is_string(),
        "{response}"
    );
}

#[test]
fn a_line_that_is_no_request_gets_its_error_and_the_next_is_served() {
    let (world, _server) = world_with([]);
    let mut pipes = Pipes::open(&world, json!({}));
    let too_deep = "[".repeat(100_000);
    let lines: [(&[u8], i32, &str); 8] = [
        (
            br#"{"jsonrpc": "2.0", "id": 1, "meth"#,
            PARSE_ERROR,
            "not JSON",
        ),
        (b"{\"method\": \"\xff\xfe\"}", PARSE_ERROR, "UTF-8"),
        (too_deep.as_bytes(), PARSE_ERROR, "not JSON"),
        (
            br#"[{"jsonrpc": "2.0", "id": 1, "method": "echo"}]"#,
            INVALID_REQUEST,
            "batch",
        ),
        (b"7", INVALID_REQUEST, "not an object"),
        (br#"{"method": "echo"}"#, INVALID_REQUEST, "`jsonrpc`"),
        (br#"{"jsonrpc": "2.0"}"#, INVALID_REQUEST, "`method`"),
        (
            br#"{"jsonrpc": "2.0", "id": [], "method": "echo"}"#,
            INVALID_REQUEST,
            "`id`",
        ),
    ];

    for (line, code, text) in lines {
        pipes.write(line);
        pipes.write(b"\n");
        let response = pipes.read();
        assert_error(&response, code, text);
        assert_eq!(response.get("id"), Some(&Value::Null));
        assert_eq!(pipes.result_of("sessions.list", json!({})), json!([]));
    }
}

#[test]
fn a_wrong_call_gets_an_error_that_names_the_mistake() {
    let (world, _server) = world_with([]);
    let mut pipes = Pipes::open(&world, json!({}));
    let budget = json!({"prompt": "go", "budget": {"tokens": "many"}});
    let calls = [
        (
            "sessions.lsit",
            json!({}),
            METHOD_NOT_FOUND,
            "`sessions.list`",
        ),
        (
            "sessions.list",
            json!({"limit": "ten"}),
            INVALID_PARAMS,
            "limit",
        ),
        (
            "sessions.list",
            json!({"limt": 1}),
            INVALID_PARAMS,
            "`limt`",
        ),
        ("sessions.list", json!([1]), INVALID_PARAMS, "not an object"),
        ("sessions.show", json!({}), INVALID_PARAMS, "`id`"),
        ("runs.start", budget, INVALID_PARAMS, "budget.tokens"),
        ("$/cancel", json!({}), INVALID_PARAMS, "`id`"),
        ("initialize", json!({}), INVALID_REQUEST, "open already"),
    ];

    for (method, params, code, text) in calls {
        assert_error(&pipes.call(method, params), code, text);
    }
    assert_eq!(pipes.result_of("runs.list", json!({})), json!([]));
}

#[test]
fn nothing_is_served_until_initialize_has_succeeded() {
    let (world, _server) = world_with([]);
    let mut pipes = Pipes::spawn(&world);

    let early = pipes.call("sessions.list", json!({}));
    assert_error(&early, INVALID_REQUEST, "`initialize`");
    let no_class = pipes.call(
        "initialize",
        json!({"tools": [{"name": "a", "description": ""}]}),
    );
    assert_error(&no_class, INVALID_PARAMS, "`class`");
    let mut settings = with_read_tool();
    settings["tools"][0]["input_schema"]["properties"] = 7.into();
    assert_error(
        &pipes.call("initialize", settings),
        OPERATION_FAILED,
        "the schema of find",
    );
    let document = json!({"schemaVersion": 2, "storage": {"path": "s.redb"}, "acess": {}});
    let misspelt = pipes.call("initialize", json!({"document": document}));
    assert_error(&misspelt, OPERATION_FAILED, "acess");

    assert_eq!(
        pipes.result_of("initialize", json!({}))["caller"],
        "cli:local"
    );
    assert_eq!(pipes.result_of("sessions.list", json!({})), json!([]));
}

#[test]
fn a_byte_order_mark_and_blank_lines_and_windows_line_ends_are_no_fault() {
    let (world, _server) = world_with([]);
    let mut pipes = Pipes::spawn(&world);
    let lines = [
        "\u{feff}{\"jsonrpc\": \"2.0\", \"id\": 1, \"method\": \"initialize\"}\r\n",
        "\n\r\n  \t\n",
        // An answer that nothing waits for, and a notification, get no response.
        "{\"jsonrpc\": \"2.0\", \"id\": \"colossus-9\", \"result\": {}}\n",
        "{\"jsonrpc\": \"2.0\", \"method\": \"$/cancel\", \"params\": {\"id\": 5}}\n",
        // The last line needs no line break.
        "{\"jsonrpc\": \"2.0\", \"id\": 2, \"method\": \"sessions.list\"}",
    ];
    pipes.write(lines.concat().as_bytes());
    pipes.close_stdin();

    assert_eq!(pipes.read()["result"]["caller"], "cli:local");
    assert_eq!(
        pipes.read(),
        json!({"jsonrpc": "2.0", "id": 2, "result": []})
    );
    assert_eq!(pipes.exit_code(), Some(0));
}

#[test]
fn an_oversized_message_is_skipped_without_being_held() {
    let (world, _server) = world_with([]);
    let mut pipes = Pipes::open(&world, json!({}));
    let before = pipes.peak_mib();

    let mebibyte = vec![b'x'; 1 << 20];
    pipes.write(br#"{"jsonrpc": "2.0", "id": 1, "method": "echo", "params": {"message": ""#);
    for _ in 0..400 {
        pipes.write(&mebibyte);
    }
    pipes.write(b"\"}}\n");

    assert_error(&pipes.read(), INVALID_REQUEST, "32 MiB");
    assert_eq!(pipes.result_of("sessions.list", json!({})), json!([]));
    let growth = pipes.peak_mib() - before;
    assert!(growth < 200, "{growth} MiB");
}

#[test]
fn a_tool_that_answers_in_the_wrong_form_fails_and_the_run_goes_on() {
    let (world, server) = world_with([Turn::call("find", json!({})), Turn::say("done")]);
    let mut pipes = Pipes::open(&world, with_read_tool());

    pipes.send("runs.start", json!({"prompt": "go"}));
    let request = pipes.after_events();
    pipes.answer(&request, json!("shipped"));

    assert_eq!(pipes.after_events()["result"]["status"], "completed");
    assert_has(last_result(&server), "its answer is wrong");
}

#[test]
fn a_client_that_only_writes_is_held_up_and_loses_no_response() {
    const CALLS: usize = 3000;
    let (world, _server) = world_with([]);
    let mut pipes = Pipes::open(&world, json!({}));
    let written = Arc::new(AtomicUsize::new(0));
    let writer = std::thread::spawn({
        let mut stdin = pipes.stdin.take().unwrap();
        let written = written.clone();
        move || {
            for id in 0..CALLS {
                let request = json!({"jsonrpc": "2.0", "id": id, "method": "models.routes"});
                // The padding keeps the pipe itself from holding many.
                let line = format!("{:4000}\n", request.to_string());
                stdin.write_all(line.as_bytes()).unwrap();
                written.fetch_add(1, Ordering::Relaxed);
            }
            stdin
        }
    });

    // A slow machine can only end this wait early, which cannot fail the test.
    eventually(|| {
        let earlier = written.load(Ordering::Relaxed);
        std::thread::sleep(Duration::from_millis(1500));
        written.load(Ordering::Relaxed) == earlier
    });
    let taken = written.load(Ordering::Relaxed);
    assert!(taken < 2000, "the sidecar took {taken} calls");

    let mut ids: Vec<_> = (0..CALLS)
        .map(|_| pipes.read()["id"].as_u64().unwrap())
        .collect();
    ids.sort_unstable();
    assert!(ids.into_iter().eq(0..CALLS as u64));
    writer.join().unwrap();
}

#[test]
fn a_client_that_does_not_read_loses_its_stream_and_the_run_goes_on() {
    let piece = json!({"content": "x".repeat(64 << 10)});
    let (world, _server) = world_with([Turn::deltas(vec![piece; 90])]);
    let mut pipes = Pipes::open(&world, json!({}));

    // These large replies fill the pipe, so that none of the run's events gets out.
    for id in 0..50 {
        pipes.send_message(json!({"id": id, "method": "config.effective"}));
    }
    pipes.send("runs.start", json!({"prompt": "go"}));
    eventually(|| world.cli(&["runs", "list"]).json(0)[0]["status"] == "completed");
    // The sidecar gives a client one second to catch up. This one stays away for longer.
    std::thread::sleep(Duration::from_secs(4));

    let response = pipes.read_until(|message| message["id"] == "runs.start");
    assert_error(&response, OPERATION_FAILED, "behind");
    assert_eq!(response["error"]["data"]["kind"], "rate_limited");
    pipes.send("sessions.list", json!({}));
    let sessions = pipes.read_until(|message| message["id"] == "sessions.list");
    assert_eq!(sessions["result"].as_array().unwrap().len(), 1);
}

#[test]
fn a_tool_that_ignores_its_cancellation_is_told_once_and_may_answer_late() {
    let (world, _server) = world_with([Turn::call("find", json!({}))]);
    let mut pipes = Pipes::open(&world, with_read_tool());
    pipes.send("runs.start", json!({"prompt": "go"}));
    let request = pipes.after_events();

    pipes.cancel("runs.start");

    // The tool's requests and the call's messages are written independently.
    let mut messages = [pipes.after_events(), pipes.after_events()];
    messages.sort_by_key(|message| message["method"].is_null());
    assert_eq!(messages[0]["method"], "$/cancel");
    assert_eq!(messages[0]["params"]["id"], request["id"]);
    assert_eq!(messages[1]["result"]["status"], "cancelled");
    pipes.answer(&request, json!({"output": "late"}));
    assert_eq!(pipes.result_of("effects.list", json!({})), json!([]));
}
