//! A program that uses the sidecar through `colossus-client`.

use std::sync::Arc;

use colossus_client::{
    Answer, Approval, ApprovalMode, Builder, BuiltinTools, Call, Class, Error, Event, Model,
    Sidecar, Tool, ToolCall, ToolError,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Barrier, mpsc};

use super::{last_result, world_with};
use crate::support::{BINARY, Server, Turn, World, assert_has, eventually};

/// The fields of a run that these tests read.
#[derive(Debug, Deserialize)]
struct Run {
    id: String,
    status: String,
    output: String,
}

#[derive(Deserialize)]
struct Order {
    id: u64,
}

fn builder(world: &World) -> Builder {
    Sidecar::builder()
        .program(&*BINARY)
        .workspace(world.path("work"))
        .env("COLOSSUS_HOME", world.path("home"))
}

fn order_schema() -> Value {
    json!({"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]})
}

fn start(sidecar: &Sidecar) -> Call {
    sidecar
        .stream("runs.start", json!({"prompt": "go"}))
        .unwrap()
}

async fn run(sidecar: &Sidecar) -> Run {
    start(sidecar).reply().await.unwrap()
}

async fn events_of(call: &mut Call) -> Vec<Event> {
    let mut events = Vec::new();
    while let Some(event) = call.next().await {
        events.push(event);
    }
    events
}

async fn until_text(call: &mut Call) {
    while call.next().await.unwrap().text().is_none() {}
}

fn write_call(path: &str) -> Turn {
    Turn::call("filesystem_write", json!({"path": path, "content": "one"}))
}

#[tokio::test]
async fn a_streamed_run_calls_the_clients_tool() {
    let world = World::new();
    let server = Server::new([
        Turn::call("orders_find", json!({"id": "seven"})),
        Turn::call("orders_find", json!({"id": 7})),
        Turn::deltas([
            json!({"content": "It has "}),
            json!({"content": "shipped."}),
        ]),
    ]);
    let find = async |order: Order, call: ToolCall| {
        let shop = call.context.unwrap();
        Ok(format!(
            "{} {shop} {} {}",
            order.id,
            call.caller,
            call.run_id.unwrap()
        ))
    };
    let mut model = Model::openai_compatible(format!("{}/v1", server.origin), "scripted");
    model.credential = Some("host:key".into());
    let sidecar = builder(&world)
        .app("com.example.shop")
        .model(model)
        .credential("key", "a-made-up-key")
        .instructions("Be brief.")
        .builtin_tools(BuiltinTools::Files)
        .state_dir(world.path("state"))
        .tool(Tool::new(
            "orders.find",
            "Finds an order.",
            Class::Read,
            order_schema(),
            find,
        ))
        .start()
        .await
        .unwrap();
    assert_eq!(sidecar.opened().workspace, world.path("work"));

    let request = json!({"prompt": "Where is order 7?", "context": 12});
    let mut call = sidecar.stream("runs.start", request).unwrap();
    let events = events_of(&mut call).await;
    let run: Run = call.reply().await.unwrap();

    assert_eq!(run.status, "completed");
    assert_eq!(
        events.iter().filter_map(Event::text).collect::<String>(),
        run.output
    );
    assert_eq!(run.output, "It has shipped.");
    assert_eq!(events[0].data["run_id"], run.id);
    assert_eq!(events.last().unwrap().kind(), "finished");
    assert_eq!(
        last_result(&server),
        format!("7 12 app:com.example.shop {}", run.id)
    );

    let first = &server.requests()[0];
    assert_has(&first.head, "bearer a-made-up-key");
    assert_has(&first.text, "Be brief.");
    assert_has(&first.text, "filesystem_read");
    assert!(world.path("state").is_dir());
    sidecar.close().await.unwrap();
}

#[tokio::test]
async fn approvals_and_questions_reach_their_handlers() {
    let (world, server) = world_with([
        write_call("yes.txt"),
        write_call("no.txt"),
        Turn::call("user_ask", json!({"question": "Which colour?"})),
        Turn::say("done"),
    ]);
    let approve = async |approval: Approval| {
        assert_has(approval.preview.unwrap(), "+one");
        match approval.request.arguments["path"].as_str() {
            Some("yes.txt") => Answer::Approve,
            _ => Answer::Deny,
        }
    };
    let answer = async |question: String| Some(format!("{question} Green."));
    let sidecar = builder(&world).on_approval(approve).on_question(answer);

    let run = run(&sidecar.start().await.unwrap()).await;

    assert_eq!(run.status, "completed");
    assert_eq!(world.read("work/yes.txt"), "one");
    assert!(!world.path("work/no.txt").exists());
    assert_has(last_result(&server), "Which colour? Green.");
}

#[tokio::test]
async fn an_approval_that_nobody_answers_parks_the_run() {
    let (world, _server) = world_with([write_call("a.txt"), write_call("b.txt")]);
    let panicking = builder(&world).on_approval(async |_| panic!("a test's own panic"));

    for builder in [builder(&world), panicking] {
        let sidecar = builder.start().await.unwrap();
        assert_eq!(run(&sidecar).await.status, "waiting");
        sidecar.close().await.unwrap();
    }
}

#[tokio::test]
async fn a_tool_that_fails_or_panics_fails_only_its_call() {
    let (world, _server) = world_with([]);
    let refund = async |order: Order, _| match order.id {
        1 => Err("the order is closed".into()),
        2 => panic!("a test's own panic"),
        3 => Err(ToolError::outcome_unknown("the bank did not answer")),
        4 => Ok("x".repeat(33 << 20)),
        _ => Ok("refunded".to_owned()),
    };
    let tool = Tool::new("refund", "", Class::Mutation, order_schema(), refund);
    let sidecar = builder(&world)
        .tool(tool)
        .approval_mode(ApprovalMode::FullAccess);
    let sidecar = sidecar.start().await.unwrap();
    let request = |id: u64| json!({"name": "refund", "arguments": {"id": id}});

    for (id, kind, text) in [
        (1, "tool", "the order is closed"),
        (2, "tool", "a test's own panic"),
        (3, "outcome_unknown", "the bank did not answer"),
        (4, "tool", "32 MiB"),
    ] {
        let error = sidecar
            .call::<Value>("tools.call", request(id))
            .await
            .unwrap_err();
        assert_eq!(error.failure().unwrap().kind, kind, "{error}");
        assert_has(error, text);
    }
    let reply: Value = sidecar.call("tools.call", request(5)).await.unwrap();
    assert_eq!(reply["output"], "refunded");
    let unknown: Vec<Value> = sidecar.call("effects.list", ()).await.unwrap();
    assert_eq!(unknown.len(), 1);
}

#[tokio::test]
async fn cancelling_a_call_cancels_its_run_and_so_does_dropping_it() {
    let (world, _server) = world_with([Turn::hang_after("One"), Turn::hang_after("Two")]);
    let sidecar = builder(&world).start().await.unwrap();

    let mut call = start(&sidecar);
    until_text(&mut call).await;
    call.cancel();
    assert_eq!(call.reply::<Run>().await.unwrap().status, "cancelled");

    let mut call = start(&sidecar);
    let id = call.next().await.unwrap().data["run_id"].take();
    until_text(&mut call).await;
    drop(call);
    let mut watch = sidecar.stream("runs.watch", json!({"id": id})).unwrap();
    let events = events_of(&mut watch).await;
    assert_eq!(events.last().unwrap().data["status"], "cancelled");
}

#[tokio::test]
async fn cancelling_a_run_reaches_its_tool_and_its_approval_handler() {
    let (world, _server) = world_with([Turn::call("wait", json!({"id": 1})), write_call("a.txt")]);
    // Each handler hands over a channel, which closes when the handler is done or dropped.
    let (report, mut handlers) = mpsc::unbounded_channel();
    let announce = move || {
        let (alive, ended) = mpsc::channel::<()>(1);
        report.send(ended).unwrap();
        alive
    };
    let wait = {
        let announce = announce.clone();
        async move |_: Order, call: ToolCall| {
            let _alive = announce();
            call.cancelled().await;
            Ok("stopped early")
        }
    };
    let never_answer = async move |_| {
        let _alive = announce();
        std::future::pending().await
    };
    let tool = Tool::new("wait", "", Class::Read, order_schema(), wait);
    let sidecar = builder(&world).tool(tool).on_approval(never_answer);
    let sidecar = sidecar.start().await.unwrap();

    for _ in ["the tool", "the approval"] {
        let call = start(&sidecar);
        let mut handler = handlers.recv().await.unwrap();
        call.cancel();
        assert_eq!(handler.recv().await, None);
        assert_eq!(call.reply::<Run>().await.unwrap().status, "cancelled");
    }
}

#[tokio::test]
async fn a_hundred_runs_go_on_at_once_and_each_gets_its_own_reply() {
    const RUNS: usize = 100;
    let world = World::new();
    let server = Server::answering(|request| {
        let last = request.body["messages"].as_array().unwrap().last().unwrap();
        let text = last["content"].as_str().unwrap();
        match last["role"].as_str() {
            Some("tool") => Turn::say(text),
            _ => Turn::call("meet", json!({"id": text.parse::<u64>().unwrap()})),
        }
    });
    world.configure(&server, json!({}));
    // No call of the tool returns until all have been made.
    let everyone = Arc::new(Barrier::new(RUNS));
    let meet = async move |order: Order, _| {
        everyone.wait().await;
        Ok(format!("met {}", order.id))
    };
    let tool = Tool::new("meet", "", Class::Read, order_schema(), meet);
    let sidecar = builder(&world).tool(tool).start().await.unwrap();

    let start = |number: usize| sidecar.stream("runs.start", json!({"prompt": number.to_string()}));
    let calls: Vec<_> = (0..RUNS).map(start).collect();

    for (number, call) in calls.into_iter().enumerate().rev() {
        let run: Run = call.unwrap().reply().await.unwrap();
        assert_eq!(run.output, format!("met {number}"));
    }
}

#[tokio::test]
async fn a_watch_goes_on_from_any_cursor() {
    let echo = Turn::call("echo", json!({"message": "hello"}));
    let (world, _server) = world_with([echo, Turn::say("done")]);
    let sidecar = builder(&world).start().await.unwrap();
    let id = run(&sidecar).await.id;
    let watch = async |after: Option<&str>| -> Vec<(String, Value)> {
        let mut call = sidecar
            .stream("runs.watch", json!({"id": id, "after": after}))
            .unwrap();
        let events = events_of(&mut call).await;
        call.reply::<()>().await.unwrap();
        events
            .into_iter()
            .map(|event| (event.cursor.unwrap(), event.data))
            .collect()
    };

    let all = watch(None).await;
    assert!(all.len() >= 4, "{all:?}");
    assert_eq!(all.last().unwrap().1["type"], "finished");
    for seen in 1..all.len() {
        assert_eq!(watch(Some(&all[seen - 1].0)).await, all[seen..]);
    }
}

#[tokio::test]
async fn each_kind_of_failure_has_its_own_error_and_the_sidecar_goes_on() {
    let (world, _server) = world_with([]);
    let sidecar = builder(&world).start().await.unwrap();
    let error_of = async |operation, request: Value| {
        sidecar.call::<Run>(operation, request).await.unwrap_err()
    };

    let unknown = error_of("runs.lsit", json!({})).await;
    let failure = unknown.failure().unwrap();
    assert_eq!(failure.code, -32601);
    assert_eq!(failure.remedy.as_deref(), Some("did you mean `runs.list`?"));

    let absent = error_of(
        "runs.show",
        json!({"id": "018f0000-0000-7000-8000-000000000001"}),
    )
    .await;
    let failure = absent.failure().unwrap();
    assert_eq!(failure.code, -32000);
    assert_eq!(failure.kind, "not_found");

    let large = error_of("echo", json!({"message": "x".repeat(32 << 20)})).await;
    assert!(matches!(large, Error::Unsendable(_)), "{large}");
    let other_type = error_of("sessions.new", json!({})).await;
    assert!(matches!(other_type, Error::Reply(_)), "{other_type}");
    sidecar.close().await.unwrap();
}

#[tokio::test]
async fn a_sidecar_that_cannot_start_says_why() {
    let world = World::new();
    let error_of = async |builder: Builder| builder.start().await.unwrap_err();

    let missing = error_of(builder(&world).program(world.path("absent"))).await;
    assert!(matches!(missing, Error::Start { .. }));
    assert_has(missing, "COLOSSUS_BIN");
    assert_has(
        error_of(builder(&world).program("false")).await,
        "has ended (exit status: 1)",
    );
    assert_has(
        error_of(builder(&world).program("echo")).await,
        "is no sidecar",
    );

    let unconfigured = error_of(builder(&world)).await;
    assert_eq!(unconfigured.failure().unwrap().kind, "unconfigured");
    let misspelt = error_of(builder(&world).document("schemaVersion: 2\nstorag: {}")).await;
    assert_eq!(misspelt.failure().unwrap().kind, "config");
}

/// Only a new process can be given a variable safely, so this test starts itself again.
#[tokio::test]
async fn the_variable_overrides_the_program() {
    if std::env::var_os("COLOSSUS_BIN").is_some() {
        let error = Sidecar::builder()
            .program("echo")
            .start()
            .await
            .unwrap_err();
        return assert_has(error, "/no/such/program cannot be started");
    }
    let again = std::process::Command::new(std::env::current_exe().unwrap())
        .args([
            "--exact",
            "sidecar::client::the_variable_overrides_the_program",
        ])
        .env("COLOSSUS_BIN", "/no/such/program")
        .output();
    assert_has(
        String::from_utf8(again.unwrap().stdout).unwrap(),
        "ok. 1 passed",
    );
}

#[tokio::test]
async fn when_the_sidecar_dies_every_call_fails() {
    let (world, _server) = world_with([Turn::hang_after("One")]);
    let sidecar = builder(&world).start().await.unwrap();
    let mut call = start(&sidecar);
    until_text(&mut call).await;

    world.bare(&format!("kill -9 {}", sidecar.process_id()));

    assert_has(call.reply::<Run>().await.unwrap_err(), "SIGKILL");
    let later = sidecar.call::<Value>("runs.list", ()).await;
    assert!(matches!(later, Err(Error::Ended { .. })));
    assert!(matches!(sidecar.close().await, Err(Error::Ended { .. })));
}

#[tokio::test]
async fn dropping_the_client_ends_the_sidecar() {
    let (world, _server) = world_with([Turn::hang_after("One")]);
    let sidecar = builder(&world).start().await.unwrap();
    let process = std::path::PathBuf::from(format!("/proc/{}", sidecar.process_id()));
    let mut call = start(&sidecar);
    until_text(&mut call).await;

    drop(sidecar);

    let run: Value = call.reply().await.unwrap();
    assert_eq!(run["error"]["kind"], "interrupted");
    eventually(|| !process.exists());
}

#[tokio::test]
async fn pages_of_the_latest_messages_add_up_to_the_whole_history_of_a_fork() {
    let (world, _server) = world_with([Turn::say("1"), Turn::say("2"), Turn::say("3")]);
    let sidecar = builder(&world).start().await.unwrap();
    let call =
        async |operation, request| -> Value { sidecar.call(operation, request).await.unwrap() };
    let said = |role, text| json!({"role": role, "content": text});
    let history = [said("user", "a"), said("assistant", "b"), said("user", "c")];
    let mut id = call("sessions.import", json!({"messages": history})).await["id"].clone();
    for prompt in ["d", "e", "f"] {
        call("runs.start", json!({"prompt": prompt, "session_id": id})).await;
        id = call("sessions.fork", json!({"id": id})).await["id"].clone();
    }
    let whole = call("sessions.messages", json!({"id": id})).await;

    for (limit, page_count) in [(1, 5), (2, 3), (5, 1), (6, 1)] {
        let mut pages = Vec::new();
        let mut before = Value::Null;
        while pages.is_empty() || !before.is_null() {
            let request = json!({"id": id, "limit": limit, "before": before});
            let page = call("sessions.latest-messages", request).await;
            pages.insert(0, page["messages"].as_array().unwrap().clone());
            before = page["earlier"].clone();
        }
        assert_eq!(pages.len(), page_count);
        assert_eq!(json!(pages.concat()), whole);
    }
}

#[tokio::test]
async fn desktop_has_a_state_of_its_own_beside_the_commands() {
    let (world, _server) = world_with([]);
    let sidecar = builder(&world)
        .setting("desktop", true)
        .start()
        .await
        .unwrap();
    let _: Value = sidecar.call("sessions.new", ()).await.unwrap();
    let effective: Value = sidecar.call("config.effective", ()).await.unwrap();
    assert_has(
        effective["resolution"]["statePath"].to_string(),
        "/desktop/state.redb",
    );
    assert_eq!(world.cli(&["sessions", "list"]).json(0), json!([]));
}
