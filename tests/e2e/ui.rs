//! A run as the frames of a web page's protocols. `tests/web` reads them with the official clients.

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::ui::{Frames, Input, PageError, ag_ui, ai_sdk};
use colossus_sdk::{ApprovalMode, Caller, Tool};
use serde_json::{Value, from_value, json, to_value};

use crate::support::{Nothing, World};

async fn body(frames: Result<Frames, PageError>) -> String {
    let mut frames = frames.unwrap();
    let mut body = String::new();
    while let Some(frame) = frames.next().await {
        body += &frame;
    }
    body
}

/// Reads the JSON of each frame.
async fn events(frames: Result<Frames, PageError>) -> Vec<Value> {
    let body = body(frames).await;
    let data = body.lines().filter_map(|line| line.strip_prefix("data: "));
    data.filter(|data| *data != "[DONE]")
        .map(|json| serde_json::from_str(json).unwrap())
        .collect()
}

fn of_type<'a>(events: &'a [Value], kind: &str) -> Vec<&'a Value> {
    let is_wanted = |event: &&Value| event["type"] == kind;
    events.iter().filter(is_wanted).collect()
}

fn ai_sdk_input(mut body: Value) -> Result<Input, PageError> {
    body["id"] = "chat".into();
    from_value::<ai_sdk::Request>(body).unwrap().input()
}

fn ag_ui_input(mut body: Value) -> Result<Input, PageError> {
    body["threadId"] = "thread".into();
    body["runId"] = "run".into();
    from_value::<ag_ui::Request>(body).unwrap().input()
}

fn assert_refused(input: Result<Input, PageError>, cause: &str) {
    let error = input.unwrap_err();
    assert_eq!((error.status(), error.code()), (400, "invalid_input"));
    assert!(error.message().contains(cause), "{error}");
}

#[test]
fn an_ai_sdk_request_that_cannot_be_used_is_refused() {
    let text = json!({"type": "text", "text": "Hello"});
    let said = |parts: Value| json!([{"id": "1", "role": "user", "parts": parts}]);
    let with_file =
        |url: &str| json!({"messages": said(json!([text, {"type": "file", "url": url}]))});
    for (body, cause) in [
        (json!({"messages": []}), "nothing new"),
        (
            json!({"messages": [{"role": "system", "parts": [text]}]}),
            "nothing new",
        ),
        (json!({"messages": said(json!([]))}), "no text"),
        (
            json!({"messages": said(json!([text])), "messageId": "1"}),
            "edited",
        ),
        (
            json!({"messages": said(json!([text])), "trigger": "regenerate-message"}),
            "regenerated",
        ),
        (with_file("https://files.example/receipt.png"), "is a link"),
        (with_file("data:text/plain;base64,???"), "not base64"),
        (with_file("data:image/png;base64,AAAA"), "the attachment"),
    ] {
        assert_refused(ai_sdk_input(body), cause);
    }
}

#[test]
fn an_ag_ui_request_that_cannot_be_used_is_refused() {
    let said = |content: Value| json!([{"role": "user", "content": content}]);
    let source = json!({"type": "url", "value": "https://files.example/receipt.png"});
    let holding = |kind: &str| json!({"messages": said(json!([{"type": kind, "source": source}]))});
    let id = "019b6a00-0000-7000-8000-000000000000";
    let resume =
        |payload: Value| json!([{"interruptId": id, "status": "resolved", "payload": payload}]);
    let approved = resume(json!({"approved": true}));
    for (body, cause) in [
        (json!({"messages": []}), "nothing new"),
        (json!({"messages": said(" ".into())}), "no text"),
        (holding("image"), "is a link"),
        (holding("video"), "cannot be read"),
        (
            json!({"messages": [], "resume": resume("yes".into())}),
            "responseSchema",
        ),
        (
            json!({"messages": said("Hello".into()), "resume": approved}),
            "both",
        ),
    ] {
        assert_refused(ag_ui_input(body), cause);
    }
}

#[tokio::test]
async fn only_a_runs_own_caller_and_event_ids_reach_it() {
    let world = World::new();
    let model = ScriptedModel::new().say("One.").say("Two.");
    let colossus = world.open().model(model).in_memory().await.unwrap();
    let ada = colossus.for_caller(Caller::user("ada"));
    let first = ada.run("First").await.unwrap().id;
    let second = ada.run("Second").await.unwrap().id;

    let ben = colossus.for_caller(Caller::user("ben"));
    let refusal = ai_sdk::reconnect(&ben, first, None).await.unwrap_err();
    assert_eq!(refusal.status(), 404);

    let frames = body(ai_sdk::reconnect(&ada, first, None).await).await;
    let id = frames.lines().find_map(|line| line.strip_prefix("id: "));
    assert!(ag_ui::reconnect(&ada, first, id).await.is_ok());
    let beyond_the_end = format!("{second}:0:0:0:0:0:0:9999.0");
    for id in [id, Some("nonsense"), Some(&beyond_the_end)] {
        let refusal = ag_ui::reconnect(&ada, second, id).await.unwrap_err();
        assert_eq!(refusal.status(), 400);
    }
}

#[tokio::test]
async fn a_typed_answer_that_does_not_fit_is_withdrawn() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Triage {
        urgent: bool,
    }

    let world = World::new();
    let model = ScriptedModel::new()
        .say("Quite urgent.")
        .say(r#"{"urgent": true}"#);
    let colossus = world.open().model(model).in_memory().await.unwrap();
    let run = colossus.run("Triage").expecting::<Triage>().await.unwrap();
    assert!(serde_json::from_str::<Triage>(run.text()).unwrap().urgent);

    let chunks = events(ai_sdk::reconnect(&colossus, run.id, None).await).await;
    assert_eq!(of_type(&chunks, "reset-step").len(), 1);
    let output = of_type(&chunks, "data-output").pop().unwrap();
    assert_eq!(output["data"], json!({"urgent": true}));

    let events = events(ag_ui::reconnect(&colossus, run.id, None).await).await;
    let snapshot = of_type(&events, "MESSAGES_SNAPSHOT").pop().unwrap();
    assert_eq!(snapshot["messages"].as_array().unwrap().len(), 1);
    let output = of_type(&events, "CUSTOM").pop().unwrap();
    assert_eq!(output["value"], json!({"urgent": true}));

    // Neither the misfit nor the runtime's correction is in the history.
    let messages = ag_ui::messages(&colossus, run.session_id).await.unwrap();
    let messages = to_value(messages).unwrap();
    let contents = messages.as_array().unwrap().iter().map(|it| &it["content"]);
    assert_eq!(Vec::from_iter(contents), ["Triage", r#"{"urgent": true}"#]);
}

#[tokio::test]
async fn a_page_gets_a_steering_message_but_not_why_a_tool_failed() {
    let world = World::new();
    let (began, mut beginning) = tokio::sync::mpsc::unbounded_channel();
    let may_fail = std::sync::Arc::new(tokio::sync::Notify::new());
    let released = may_fail.clone();
    let lookup = Tool::read("lookup", "", async move |_: Nothing, _| {
        began.send(())?;
        released.notified().await;
        Err::<String, _>("no route to db-7.internal".into())
    });
    let model = ScriptedModel::new().call("lookup", json!({})).say("Sorry.");
    let open = world.open().model(model).tool(lookup);
    let colossus = open.in_memory().await.unwrap();
    let run = colossus.run("Look it up").start().await.unwrap();
    beginning.recv().await;
    run.steer("Hurry").unwrap();
    may_fail.notify_one();
    let run = run.await.unwrap();

    let chunks = events(ai_sdk::reconnect(&colossus, run.id, None).await).await;
    let failure = of_type(&chunks, "tool-output-error")[0];
    assert_eq!(failure["errorText"], "The call failed.");
    let steering = of_type(&chunks, "steering-message")[0];
    assert_eq!(steering["parts"][0]["text"], "Hurry");

    let messages = ag_ui::messages(&colossus, run.session_id).await.unwrap();
    let messages = to_value(messages).unwrap();
    let roles = messages.as_array().unwrap().iter().map(|it| &it["role"]);
    let expected = ["user", "assistant", "tool", "user", "assistant"];
    assert_eq!(Vec::from_iter(roles), expected);

    let events = events(ag_ui::reconnect(&colossus, run.id, None).await).await;
    let shown = json!([chunks, events, messages]).to_string();
    assert!(!shown.contains("db-7"), "{shown}");
}

#[tokio::test]
async fn a_cancelled_interrupt_is_denied_and_cannot_be_approved_later() {
    let world = World::new();
    let model = ScriptedModel::new().call("pay", json!({})).say("Not paid.");
    let class = colossus_sdk::ActionClass::Mutation;
    let pay = Tool::new(class, "pay", "", async |_: Nothing, _| Ok("paid"));
    let open = world.open().model(model).tool(pay);
    let open = open.approval_mode(ApprovalMode::Defer);
    let colossus = open.in_memory().await.unwrap();
    let run = colossus.run("Pay").start().await.unwrap().detach();
    let asked = events(ag_ui::reconnect(&colossus, run, None).await).await;
    let id = &asked.last().unwrap()["outcome"]["interrupts"][0]["id"];

    let answer = async |status: &str| {
        let entry = json!({"interruptId": id, "status": status, "payload": {"approved": true}});
        match ag_ui_input(json!({"messages": [], "resume": [entry]})) {
            Ok(Input::Answers(answers)) => answers.record(&colossus).await,
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(answer("cancelled").await.unwrap(), run);
    assert!(answer("resolved").await.is_err());

    colossus.runs().resume(run).await.unwrap().detach();
    let events = events(ag_ui::reconnect(&colossus, run, None).await).await;
    let result = of_type(&events, "TOOL_CALL_RESULT")[0];
    assert_eq!(result["content"], "The call was not allowed.");
    assert_eq!(events.last().unwrap()["outcome"]["type"], "success");
}
