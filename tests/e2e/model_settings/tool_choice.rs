//! A run's tool choice and a profile's, in each format.

use colossus_sdk::{Colossus, Model, ModelSettings, ToolChoice};
use serde_json::{Value, json};

use crate::support::{Format, Server, World, mirror};

/// Starts a model that calls a tool exactly when a request makes it.
fn obedient(format: Format) -> Server {
    Server::answering(move |request| {
        let choice = request.body["tool_choice"].to_string();
        let is_free = ["null", "auto", "none"]
            .iter()
            .any(|word| choice.contains(word));
        if is_free {
            format.reply("done", &[])
        } else {
            format.reply("", &[("help_search", json!({}))])
        }
    })
}

async fn open(world: &World, model: Model) -> Colossus {
    let open = world.open().model(model).tool(mirror("help.search"));
    open.tool(mirror("other")).in_memory().await.unwrap()
}

async fn run_with(model: Model, choice: ToolChoice) {
    let world = World::new();
    let settings = ModelSettings::new().tool_choice(choice);
    let run = open(&world, model).await.run("go").model_settings(settings);
    assert_eq!(run.await.unwrap().text(), "done");
}

/// Returns a field of each request so far. One that a request has twice would hide the first.
fn sent(server: &Server, field: &str) -> Value {
    let mut values = Vec::new();
    for request in server.requests() {
        assert!(request.text.matches("\"tool_choice\":").count() <= 1);
        values.push(request.body[field].clone());
    }
    values.into()
}

/// Returns a format's JSON for any tool, for `help.search`, and for none.
fn choices(format: Format) -> [Value; 3] {
    let name = "help_search";
    match format {
        Format::Chat => [
            json!("required"),
            json!({"type": "function", "function": {"name": name}}),
            json!("none"),
        ],
        Format::Responses => [
            json!("required"),
            json!({"type": "function", "name": name}),
            json!("none"),
        ],
        Format::Messages => [
            json!({"type": "any"}),
            json!({"type": "tool", "name": name}),
            json!({"type": "none"}),
        ],
    }
}

#[tokio::test]
async fn a_runs_demand_is_sent_in_its_first_turn_only() {
    for format in Format::ALL {
        let server = obedient(format);
        let first = ToolChoice::First("help.search".into());
        for choice in [ToolChoice::Any, first, ToolChoice::None] {
            run_with(server.speaking(format), choice).await;
        }
        let [any, named, none] = choices(format);
        assert_eq!(
            sent(&server, "tool_choice"),
            json!([any, null, named, null, none])
        );
    }
}

#[tokio::test]
async fn a_profiles_demand_is_sent_after_each_prompt_and_never_after_a_result() {
    for format in Format::ALL {
        let [any, named, _] = choices(format);
        for demand in [any, named] {
            let world = World::new();
            let server = obedient(format);
            let model = server
                .speaking(format)
                .body_field("tool_choice", demand.clone());
            let colossus = open(&world, model).await;
            let session = colossus.run("go").await.unwrap().session_id;
            colossus.run("again").session(session).await.unwrap();
            assert_eq!(
                sent(&server, "tool_choice"),
                json!([demand, null, demand, null])
            );
        }
    }
}

#[tokio::test]
async fn a_runs_choice_beats_a_profiles_unless_that_removes_it() {
    let server = obedient(Format::Chat);
    let stating = |choice: Value| server.model().body_field("tool_choice", choice);
    run_with(stating(json!("required")), ToolChoice::None).await;
    run_with(stating(json!("auto")), ToolChoice::Any).await;
    run_with(stating(Value::Null), ToolChoice::Any).await;
    // Without tools, there is nothing to choose from.
    let world = World::new();
    let open = world.open().model(stating(json!("required")));
    open.await.unwrap().run("go").await.unwrap();

    let expected = json!(["none", "required", "auto", null, null]);
    assert_eq!(sent(&server, "tool_choice"), expected);
}

#[tokio::test]
async fn claude_does_not_think_in_a_turn_in_which_it_must_call() {
    let server = obedient(Format::Messages);
    let model = server.speaking(Format::Messages).reasoning_effort("low");
    run_with(model.clone(), ToolChoice::Any).await;
    run_with(model, ToolChoice::None).await;
    let adaptive = json!({"type": "adaptive"});
    assert_eq!(sent(&server, "thinking"), json!([null, adaptive, adaptive]));
}

#[tokio::test]
async fn a_server_that_ignores_a_tools_name_is_offered_only_that_tool_for_the_turn() {
    let server = obedient(Format::Chat);
    let model = Model::preset("llamacpp", "scripted").base_url(format!("{}/v1", server.origin));
    run_with(model, ToolChoice::First("help.search".into())).await;

    assert_eq!(sent(&server, "tool_choice"), json!(["required", null]));
    let tools = sent(&server, "tools");
    assert_eq!(tools[0], json!([tools[1][0]]));
    assert_eq!(tools[1][1]["function"]["name"], "other");
}
