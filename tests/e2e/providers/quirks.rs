//! What hosted providers and their models really do, beyond their APIs' common core.

use colossus_sdk::{
    ActionClass, Attachment, Colossus, ErrorKind, Model, ModelSettings, RunInfo, Tool, ToolChoice,
    ToolSpec,
};
use serde_json::{Value, json};

use crate::support::{
    Format, Server, Turn, World, assert_has, merged, message_item, mirror, results_of, text_block,
};

pub fn preset(server: &Server, preset: &str, model: &str) -> Model {
    Model::preset(preset, model)
        .base_url(format!("{}/v1", server.origin))
        .api_key("made-up-key")
}

/// A server that says `done` in whichever format it is asked in.
pub fn agreeable() -> Server {
    Server::answering(|request| request.format().unwrap().reply("done", &[]))
}

pub async fn open(world: &World, model: Model) -> Colossus {
    world
        .open()
        .model(model)
        .tool(mirror("f"))
        .in_memory()
        .await
        .unwrap()
}

pub async fn run(model: Model) -> colossus_sdk::Result<RunInfo> {
    open(&World::new(), model).await.run("go").await
}

#[tokio::test]
async fn each_preset_asks_in_the_way_that_its_provider_needs() {
    let server = agreeable();
    let sent = async |model| {
        run(model).await.unwrap();
        server.requests().pop().unwrap()
    };
    let azure = sent(preset(&server, "azure", "gpt-6-astra")).await;
    assert_eq!(azure.format(), Some(Format::Responses));
    assert_eq!(
        [azure.header("api-key"), azure.header("authorization")],
        [Some("made-up-key"), None]
    );
    assert_eq!(
        azure.body["include"],
        json!(["reasoning.encrypted_content"])
    );
    let deployment = Model::preset("azure", "mine")
        .base_url(format!("{}/openai/deployments/mine", server.origin));
    assert_eq!(
        sent(deployment.api_key("made-up-key")).await.format(),
        Some(Format::Chat)
    );
    assert_eq!(
        sent(preset(&server, "openai", "gpt-4.1"))
            .await
            .body
            .get("include"),
        None
    );

    for (model, caches) in [
        ("anthropic/claude-sonnet-5.5", true),
        ("openai/gpt-6-sol", false),
    ] {
        let request = sent(preset(&server, "openrouter", model)).await;
        assert_eq!(request.body.get("cache_control").is_some(), caches);
    }
    for (model, binds) in [("claude-fable-5-1", true), ("claude-haiku-4-5", false)] {
        let request = sent(preset(&server, "anthropic", model)).await;
        let behavior = &request.body["thinking"]["block_binding"]["prefix_mismatch_behavior"];
        assert_eq!(behavior == "drop_block", binds);
        assert_eq!(request.header("anthropic-beta").is_some(), binds);
    }
}

#[tokio::test]
async fn a_model_that_cannot_be_forced_is_offered_only_the_chosen_tool() {
    let server = agreeable();
    let world = World::new();
    let open = world
        .open()
        .model(preset(&server, "anthropic", "claude-fable-5-1"));
    let colossus = open.tool(mirror("f")).tool(mirror("g")).await.unwrap();
    let settings = ModelSettings::new().tool_choice(ToolChoice::First("g".into()));
    colossus.run("go").model_settings(settings).await.unwrap();
    let body = &server.requests()[0].body;
    assert_eq!(body.get("tool_choice"), None);
    assert_eq!(body["tools"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn what_another_try_can_mend_is_tried_again_and_nothing_else() {
    let error = |status, fields| Turn::json(status, json!({"error": fields}));
    let write = (
        json!({"type": "tool_use", "id": "a", "name": "f", "input": {}}),
        Value::Null,
    );
    let spent = json!({"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}});
    let too_large =
        json!({"code": "rate_limit_exceeded", "message": "Request too large on tokens per minute"});
    for (format, turn, ending) in [
        (
            Format::Responses,
            Turn::events([json!({"type": "response.created"})]),
            None,
        ),
        (
            Format::Chat,
            error(400, json!({"code": "tool_use_failed"})),
            None,
        ),
        (
            Format::Messages,
            Turn::blocks(
                &[write],
                json!({"stop_reason": "schema_enforcement_failed"}),
            ),
            None,
        ),
        (
            Format::Messages,
            error(429, spent),
            Some(ErrorKind::NoCredit),
        ),
        (
            Format::Chat,
            error(413, too_large),
            Some(ErrorKind::RateLimited),
        ),
        (
            Format::Chat,
            Turn::error(500, "no").with_header("x-should-retry: false"),
            Some(ErrorKind::Provider),
        ),
    ] {
        let server = Server::new([turn, format.reply("done", &[])]);
        let world = World::new();
        let colossus = open(&world, server.speaking(format)).await;
        let outcome = colossus.run("go").await;
        assert_eq!(outcome.as_ref().err().map(|error| error.kind()), ending);
        assert_eq!(
            server.requests().len(),
            if ending.is_some() { 1 } else { 2 }
        );
        if let Ok(run) = outcome {
            assert_eq!(results_of(&colossus, run.session_id).await, []);
        }
    }
}

#[tokio::test]
async fn claudes_endings_name_their_cause() {
    let ending = async |delta| {
        let server = Server::new([Turn::blocks(&[text_block("So")], delta)]);
        run(server.speaking(Format::Messages)).await.unwrap_err()
    };
    let refusal =
        ending(json!({"stop_reason": "refusal", "stop_details": {"explanation": "Too risky."}}));
    assert_has(refusal.await, "Too risky.");
    let full = ending(json!({"stop_reason": "model_context_window_exceeded"}));
    assert_eq!(full.await.kind(), ErrorKind::ContextOverflow);

    let usage = json!({"input_tokens": 9, "output_tokens": 70, "output_tokens_details": {"thinking_tokens": 65}});
    let server = Server::new([Turn::json(
        200,
        json!({"content": [{"type": "text", "text": "a"}], "usage": usage}),
    )]);
    assert_eq!(
        run(server.speaking(Format::Messages))
            .await
            .unwrap()
            .usage
            .reasoning_tokens,
        65
    );
}

#[tokio::test]
async fn an_image_that_is_too_tall_is_left_out_from_then_on() {
    let too_tall = Turn::error(
        400,
        "At least one of the image dimensions exceed max allowed size",
    );
    let server = Server::new([too_tall, Format::Messages.reply("done", &[])]);
    let world = World::new();
    let colossus = open(&world, server.speaking(Format::Messages)).await;
    let image = Attachment::new("a.png", b"\x89PNG\r\n\x1a\n").unwrap();
    let error = colossus.run("look").attach(image).await.unwrap_err();
    colossus
        .run("never mind")
        .session(error.session_id().unwrap())
        .await
        .unwrap();
    assert!(!server.requests()[1].text.contains("image/png"));
}

fn in_phase(phase: &str, text: &str) -> Value {
    merged(message_item(text), json!({"phase": phase}))
}

#[tokio::test]
async fn commentary_stands_apart_and_a_turn_that_has_not_ended_goes_on() {
    let usage = json!({"input_tokens": 10, "output_tokens": 1});
    let server = Server::new([
        Turn::items(
            &[in_phase("commentary", "I count")],
            json!({"end_turn": false, "usage": usage}),
        ),
        Turn::items(
            &[
                in_phase("commentary", "Still"),
                in_phase("final_answer", "Seven"),
            ],
            json!({"usage": usage}),
        ),
    ]);
    let run = run(server.speaking(Format::Responses)).await.unwrap();
    assert_eq!(run.output, "I count\n\nStill\n\nSeven");
    assert_eq!(run.usage.input_tokens, 20);
    let resent = &server.requests()[1].body["input"][1];
    assert_eq!(
        [&resent["phase"], &resent["content"]],
        ["commentary", "I count"]
    );
}

#[tokio::test]
async fn a_strict_schema_keeps_its_order_and_lets_a_field_stay_empty() {
    #[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
    enum Mood {
        Glad,
    }
    #[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
    struct Rating {
        working: String,
        answer: u8,
        mood: Option<Mood>,
        #[serde(default)]
        tags: Vec<String>,
    }
    let json = r#"{"working": "w", "answer": 1, "mood": null, "tags": null}"#;
    let items = [
        in_phase("commentary", "Let me see."),
        in_phase("final_answer", json),
    ];
    let server = Server::new([Turn::items(&items, json!({}))]);
    let world = World::new();
    let colossus = open(&world, preset(&server, "openai", "gpt-6-sol")).await;

    let rating: Rating = colossus.run("go").output().await.unwrap();

    assert_eq!(
        rating,
        Rating {
            working: "w".into(),
            answer: 1,
            mood: None,
            tags: vec![]
        }
    );
    let request = &server.requests()[0];
    assert!(request.text.find(r#""working":{"#) < request.text.find(r#""answer":{"#));
    let properties = &request.body["text"]["format"]["schema"]["properties"];
    for optional in ["mood", "tags"] {
        assert_eq!(
            properties[optional]["anyOf"][1],
            json!({"type": "null"}),
            "{properties}"
        );
    }
}

#[tokio::test]
async fn a_schema_is_adapted_to_the_provider_and_the_tool_gets_its_own_names() {
    let properties =
        json!({"$top": {"type": "integer"}, "top": {"type": "string", "maxLength": 4000}});
    let schema = json!({"type": "object", "properties": properties, "required": ["$top"]});
    let spec = ToolSpec::new("f", "", ActionClass::Read, schema);
    let server = Server::answering(|request| {
        let offered = &request.body["tools"][0]["input_schema"]["required"][0];
        let call = ("f", json!({offered.as_str().unwrap(): 3, "top": "x"}));
        let is_first = !request.text.contains("tool_result");
        Format::Messages.reply("a", &[call][..usize::from(is_first)])
    });
    let world = World::new();
    let open = world.open().model(server.speaking(Format::Messages));
    let colossus = open
        .tool(Tool::from_spec(spec, async |arguments: Value, _| {
            Ok(arguments)
        }))
        .await
        .unwrap();

    let run = colossus.run("go").await.unwrap();

    assert_eq!(
        results_of(&colossus, run.session_id).await[0].content,
        r#"{"$top":3,"top":"x"}"#
    );
    let last = server.requests().pop().unwrap().body;
    let for_provider = format!("{}{}", last["tools"], last["messages"][1]);
    assert!(
        !for_provider.contains('$') && !for_provider.contains("maxLength"),
        "{for_provider}"
    );
}

#[tokio::test]
async fn thinking_and_calls_that_a_server_left_in_the_text_are_taken_out() {
    let call = "<think>Look.</think>\n<tool_call>\n<function=f>\n<parameter=a>b</parameter>\n</function>\n</tool_call>";
    let server = Server::new([Turn::say(call), Turn::say("<think>Add.</think>\n\n42")]);
    assert_eq!(run(server.model()).await.unwrap().output, "42");
    let messages = server.messages();
    assert_eq!(messages[1]["content"], "<think>Look.</think>");
    assert_eq!(messages[2]["content"], r#"{"a":"b"}"#);
}
