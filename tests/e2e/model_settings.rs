//! What a run and a profile add to each format's requests.

mod deltas;
mod tool_choice;

use colossus_sdk::{Model, ModelSettings};
use serde_json::{Value, json};

use crate::support::{Format, Server, World, assert_has, merged};

fn answering(format: Format) -> Server {
    Server::answering(move |_| format.reply("hello", &[]))
}

fn limit_in(body: &Value) -> &Value {
    let names = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
    names.iter().find_map(|name| body.get(name)).unwrap()
}

/// Returns the body of the request that a run with these settings makes.
async fn body_with(server: &Server, model: Model, settings: ModelSettings) -> Value {
    let world = World::new();
    let colossus = world.open().model(model).in_memory().await.unwrap();
    colossus.run("go").model_settings(settings).await.unwrap();
    server.requests().pop().unwrap().body
}

#[tokio::test]
async fn every_format_sends_a_runs_settings_and_only_those() {
    for format in Format::ALL {
        let server = answering(format);
        let model = || server.speaking(format).max_output_tokens(2000);
        let none = ModelSettings::new;

        let all = none().temperature(0.2).top_p(0.9).max_output_tokens(300);
        let body = body_with(&server, model(), all).await;
        assert_eq!(body["temperature"], 0.2, "{format:?}");
        assert_eq!(body["top_p"], 0.9, "{format:?}");
        assert_eq!(limit_in(&body), 300, "{format:?}");

        let body = body_with(&server, model(), none().max_output_tokens(9000)).await;
        assert_eq!(
            body.get("temperature").or(body.get("top_p")),
            None,
            "{format:?}"
        );
        assert_eq!(limit_in(&body), 2000, "{format:?}");
    }
}

#[tokio::test]
async fn a_runs_settings_beat_a_profiles_fields_unless_those_remove_them() {
    let server = answering(Format::Chat);
    let model = server
        .model()
        .body_field("temperature", 1.0)
        .body_field("top_p", Value::Null);
    let settings = ModelSettings::new().temperature(0.2).top_p(0.9);

    let body = body_with(&server, model.clone(), settings).await;
    assert_eq!(body["temperature"], 0.2);
    assert_eq!(body.get("top_p"), None);
    let body = body_with(&server, model, ModelSettings::new()).await;
    assert_eq!(body["temperature"], 1.0);
}

#[tokio::test]
async fn every_format_sends_the_configured_effort_and_credential_headers() {
    const KEY: &str = "gateway-key-0123456789";
    for (format, kind, effort_at) in [
        (Format::Chat, "open_ai_compatible", "/reasoning_effort"),
        (Format::Responses, "open_ai_responses", "/reasoning/effort"),
        (
            Format::Messages,
            "anthropic_messages",
            "/output_config/effort",
        ),
    ] {
        let world = World::new();
        let server = Server::new([format.reply(&format!("the key is {KEY}"), &[])]);
        let provider = json!({"kind": kind, "credentialHeaders": {"X-Gateway": "host:gateway"}});
        let more = json!({
            "providers": {"profiles": {"p": provider}},
            "models": {"profiles": {"m": {"reasoningEffort": "low"}}},
        });
        let open = world.open_with(merged(server.document(), more));
        let colossus = open.credential("gateway", KEY).await.unwrap();

        assert_eq!(
            colossus.run("go").await.unwrap().text(),
            "the key is [REDACTED]"
        );
        let request = server.requests().remove(0);
        assert_has(&request.head, &format!("\r\nx-gateway: {KEY}\r\n"));
        assert_eq!(
            request.body.pointer(effort_at).unwrap(),
            "low",
            "{format:?}"
        );
        let thinks = request.body["thinking"] == json!({"type": "adaptive"});
        assert_eq!(thinks, format == Format::Messages);
    }
}

#[tokio::test]
async fn stop_sequences_and_a_seed_go_to_the_formats_that_have_them() {
    let names = ["stop", "stop_sequences", "seed", "random_seed"];
    let sent = async |server: &Server, model: Model| {
        let settings = ModelSettings::new().stop("END").seed(7);
        let mut body = body_with(server, model, settings).await;
        let fields = body.as_object_mut().unwrap();
        fields.retain(|name, _| names.contains(&name.as_str()));
        body
    };
    for (format, expected) in [
        (Format::Chat, json!({"stop": ["END"], "seed": 7})),
        (Format::Responses, json!({})),
        (Format::Messages, json!({"stop_sequences": ["END"]})),
    ] {
        let server = answering(format);
        assert_eq!(sent(&server, server.speaking(format)).await, expected);
    }

    let server = answering(Format::Chat);
    let stated = server.model().body_field("stop", json!(["other"]));
    let stated = stated.body_field("seed", Value::Null);
    assert_eq!(sent(&server, stated).await, json!({"stop": ["END"]}));

    let world = World::new();
    let mistral = Model::preset("mistral", "scripted").base_url(format!("{}/v1", server.origin));
    let open = world.open().model(mistral.credential("host:key"));
    let colossus = open.credential("key", "a-key-0123").await.unwrap();
    let seeded = colossus
        .run("go")
        .model_settings(ModelSettings::new().seed(7));
    seeded.await.unwrap();
    let body = server.requests().pop().unwrap().body;
    assert_eq!((body.get("seed"), &body["random_seed"]), (None, &json!(7)));
}

#[tokio::test]
async fn summaries_are_asked_for_only_by_a_run_that_wants_them() {
    let summaries = || ModelSettings::new().reasoning_summaries();
    let server = answering(Format::Responses);
    let model = server.speaking(Format::Responses).reasoning_effort("low");
    let body = body_with(&server, model.clone(), summaries()).await;
    assert_eq!(
        body["reasoning"],
        json!({"effort": "low", "summary": "auto"})
    );
    let body = body_with(&server, model, ModelSettings::new()).await;
    assert_eq!(body["reasoning"], json!({"effort": "low"}));

    let server = answering(Format::Messages);
    let model = || server.speaking(Format::Messages);
    let manual = json!({"type": "enabled", "budget_tokens": 2000});
    let shown = |thinking| merged(thinking, json!({"display": "summarized"}));
    let off = json!({"type": "disabled"});
    for (model, thinking) in [
        (
            model().reasoning_effort("low"),
            shown(json!({"type": "adaptive"})),
        ),
        (
            model().body_field("thinking", manual.clone()),
            shown(manual),
        ),
        (model().body_field("thinking", off.clone()), off),
        (
            model()
                .reasoning_effort("low")
                .body_field("thinking", Value::Null),
            Value::Null,
        ),
        (model(), Value::Null),
    ] {
        let body = body_with(&server, model, summaries()).await;
        assert_eq!(body["thinking"], thinking);
    }
}
