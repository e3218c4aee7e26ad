//! What an enrolled application can and cannot do through the generic gRPC methods.

use colossus_sdk::{ApprovalMode, Colossus, Scope, Underway};
use serde_json::{Value, json};

use super::grpc_client::{Client, Exchange, Refusal};
use super::{SCHEMA, assert_fits, operations};
use crate::support::served::{ALL_SCOPES, App, serve};
use crate::support::{Server, Turn, World, assert_has};

const INVALID_ARGUMENT: u32 = 3;
const PERMISSION_DENIED: u32 = 7;
const UNAUTHENTICATED: u32 = 16;

/// A worker, and an application that is granted the tools `find` and `refund`.
struct Served {
    client: Client,
    owner: Colossus,
    server: Server,
    _serving: Underway<()>,
    world: World,
}

impl Served {
    async fn start(scopes: &[Scope], turns: impl IntoIterator<Item = Turn>) -> Self {
        let world = World::new();
        let server = Server::new(turns);
        let open = world.open().model(server.model());
        let owner = open.approval_mode(ApprovalMode::Ask).await.unwrap();
        let worker = owner.worker().public_api(world.path("api"));
        let app = App::enroll(&worker, "shop", scopes, &["find", "refund"]).await;
        let serving = serve(&worker).await;
        let client = Client::connect(&world.path("api"), &app.bearer).await;
        Self {
            client,
            owner,
            server,
            _serving: serving,
            world,
        }
    }

    /// Starts a run with three tools of the application's, of which `steal` was not granted.
    async fn start_run(&self) -> Exchange {
        let schema = json!({"type": "object", "required": ["id"]}).to_string();
        let tool = |name, class| json!({"name": name, "class": class, "input_schema": schema});
        let call = json!({
            "operation": "runs.start",
            "request": json!({"prompt": "go"}).to_string(),
            "attendance": {"approvals": true},
            "tools": [tool("find", "read"), tool("refund", "mutation"), tool("steal", "read")],
        });
        self.client.start("Stream", json!({"call": call})).await
    }
}

/// Reads the JSON that a message holds as text.
fn parse(text: &Value) -> Value {
    serde_json::from_str(text.as_str().unwrap()).unwrap()
}

/// Checks and skips events, and returns the next other message.
async fn after_events(run: &mut Exchange) -> Value {
    loop {
        let message = run.next().await.unwrap();
        let Some(event) = message.get("event") else {
            return message;
        };
        let schema = &SCHEMA["operations"]["runs.start"]["event"];
        assert_fits(schema, &parse(&event["event"]), "an event");
    }
}

/// Expects a request of this method, answers it, and returns its parameters.
async fn answer(run: &mut Exchange, method: &str, result: Value) -> Value {
    let message = after_events(run).await;
    let request = &message["request"];
    assert_eq!(request["method"], method, "{message}");
    run.send(json!({"answer": {"id": request["id"], "result": result.to_string()}}));
    parse(&request["params"])
}

#[track_caller]
fn assert_refused(outcome: Result<Value, Refusal>, status: u32, text: &str) {
    let refusal = outcome.expect_err(text);
    assert_eq!(refusal.status, status, "{refusal:?}");
    assert_has(&refusal.error["message"], text);
}

#[tokio::test]
async fn an_application_is_refused_all_that_is_the_owners() {
    let served = Served::start(&ALL_SCOPES, []).await;
    let mut refusals = vec![
        (
            json!({"operation": "sessions.new", "consent": true}),
            "cannot consent".to_owned(),
        ),
        (
            json!({"operation": "sessions.new", "callers": ["{}"]}),
            "narrower caller".to_owned(),
        ),
    ];
    for (name, operation) in operations() {
        if operation["access"] == "owner" {
            refusals.push((json!({"operation": name}), format!("cannot call {name}")));
        }
    }
    assert!(refusals.len() > 100);

    for (call, text) in refusals {
        assert_refused(
            served.client.call(call.clone()).await,
            PERMISSION_DENIED,
            &text,
        );
        let mut stream = served.client.start("Stream", json!({"call": call})).await;
        assert_refused(stream.next().await, PERMISSION_DENIED, &text);
    }
    let sessions = served
        .client
        .call(json!({"operation": "sessions.list"}))
        .await;
    assert_eq!(sessions.unwrap(), json!([]));
}

/// A new operation is the owner's unless someone decides otherwise, here as well as in its row.
#[test]
fn applications_get_only_runs_sessions_and_approvals() {
    let families = [
        "approvals.",
        "context.",
        "runs.",
        "sessions.",
        "worker.greet",
    ];
    for (name, operation) in operations() {
        if operation["access"] == "application" {
            assert!(
                families.iter().any(|family| name.starts_with(family)),
                "{name}"
            );
            assert_ne!(operation["effect"], "administer", "{name}");
        }
    }
}

#[tokio::test]
async fn a_call_needs_a_bearer_its_scope_and_a_request_that_fits() {
    let served = Served::start(&[Scope::RunsRead], []).await;
    served.owner.sessions().create().await.unwrap();
    let call = async |operation: &str, request: &str| {
        served
            .client
            .call(json!({"operation": operation, "request": request}))
            .await
    };

    assert_eq!(call("sessions.list", "").await.unwrap(), json!([]));
    let run = call("runs.start", r#"{"prompt": "go"}"#).await;
    assert_refused(run, PERMISSION_DENIED, "runs:execute");
    assert_refused(
        call("runs.lsit", "").await,
        INVALID_ARGUMENT,
        "no operation",
    );
    assert_refused(
        call("runs.list", "{").await,
        INVALID_ARGUMENT,
        "the request is wrong",
    );
    assert_refused(
        call("runs.list", r#"{"limit": "x"}"#).await,
        INVALID_ARGUMENT,
        "limit",
    );
    assert_refused(
        call("runs.list", r#"{"limit": 1001}"#).await,
        INVALID_ARGUMENT,
        "at most",
    );

    let mut stream = served
        .client
        .start("Stream", json!({"steer": "hello"}))
        .await;
    assert_refused(stream.next().await, INVALID_ARGUMENT, "must be `call`");
    let stranger = Client::connect(&served.world.path("api"), "a-made-up-bearer").await;
    let listed = stranger.call(json!({"operation": "runs.list"})).await;
    assert_refused(listed, UNAUTHENTICATED, "bearer");
}

#[tokio::test]
async fn an_applications_tools_go_through_its_grant_and_the_gateway() {
    let turns = [
        Turn::call("steal", json!({"id": 1})),
        Turn::call("find", json!({})),
        Turn::call("find", json!({"id": 2})),
        Turn::call("refund", json!({"id": 3})),
        Turn::call("refund", json!({"id": 4})),
        Turn::say("done"),
    ];
    let served = Served::start(&ALL_SCOPES, turns).await;
    let mut run = served.start_run().await;
    let id = run.next().await.unwrap()["began"]["run_id"].take();

    // Neither the tool outside the grant nor the call with wrong arguments reaches the client.
    let found = answer(&mut run, "tool.call", json!({"output": "shipped"})).await;
    assert_eq!(found["arguments"]["id"], 2);
    assert_eq!(found["caller"], "app:test/app:shop");
    answer(&mut run, "approval.ask", json!({"answer": "deny"})).await;
    answer(&mut run, "approval.ask", json!({"answer": "approve"})).await;
    let refunded = answer(&mut run, "tool.call", json!({"output": "refunded"})).await;
    assert_eq!(refunded["arguments"]["id"], 4);
    assert_eq!(
        parse(&after_events(&mut run).await["reply"])["status"],
        "completed"
    );

    let offered = served.server.requests()[0].body["tools"].to_string();
    assert!(
        offered.contains("refund") && !offered.contains("steal"),
        "{offered}"
    );
    assert_has(json!(served.server.messages()), "shipped");
    let request = json!({"operation": "runs.timeline", "request": json!({"id": id}).to_string()});
    let timeline = served.client.call(request).await.unwrap();
    let entries = timeline.as_array().unwrap().iter();
    let refunds = entries.filter(|entry| entry["action"] == "refund");
    let outcomes: Vec<_> = refunds.map(|entry| &entry["outcome"]).collect();
    assert_eq!(outcomes, ["denied", "completed"]);
}

#[tokio::test]
async fn an_application_that_leaves_inside_its_tool_leaves_an_unknown_outcome() {
    let served = Served::start(&ALL_SCOPES, [Turn::call("refund", json!({"id": 1}))]).await;
    let mut run = served.start_run().await;
    let id = run.next().await.unwrap()["began"]["run_id"].take();
    answer(&mut run, "approval.ask", json!({"answer": "approve"})).await;
    assert_eq!(
        after_events(&mut run).await["request"]["method"],
        "tool.call"
    );

    drop(run);

    let request = json!({"id": id}).to_string();
    let call = |operation| {
        served
            .client
            .call(json!({"operation": operation, "request": request}))
    };
    call("runs.watch").await.unwrap();
    assert_eq!(call("runs.get").await.unwrap()["status"], "outcome_unknown");
}

#[tokio::test]
async fn a_stream_can_cancel_its_run() {
    let served = Served::start(&ALL_SCOPES, [Turn::hang_after("One")]).await;
    let mut run = served.start_run().await;
    assert!(run.next().await.unwrap()["began"].is_object());

    run.send(json!({"cancel": {}}));

    assert_eq!(
        parse(&after_events(&mut run).await["reply"])["status"],
        "cancelled"
    );
}
