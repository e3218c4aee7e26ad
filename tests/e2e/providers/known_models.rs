//! Where a model's window, output limit and prices come from.

use colossus_sdk::{ErrorKind, Prices};
use serde_json::json;

use super::quirks::{agreeable, open, preset, run};
use crate::support::{Format, Server, Turn, World};

#[tokio::test]
async fn the_catalogue_gives_limits_and_prices_unless_the_user_does() {
    let server = agreeable();
    for (model, limit) in [
        (preset(&server, "openai", "gpt-4o-2024-08-06"), 16_384),
        (preset(&server, "openai", "gpt-6-astra"), 32_000),
        (
            preset(&server, "openai", "newer-than-the-catalogue"),
            32_000,
        ),
        (
            preset(&server, "openai", "gpt-6-astra").max_output_tokens(700),
            700,
        ),
    ] {
        run(model).await.unwrap();
        assert_eq!(
            server.requests().pop().unwrap().body["max_output_tokens"],
            limit
        );
    }

    let usage = json!({"prompt_tokens": 1_000_000});
    let reply = json!({"choices": [{"message": {"content": "a"}, "finish_reason": "stop"}], "usage": usage});
    let server = Server::answering(move |_| Turn::json(200, reply.clone()));
    let routed = || preset(&server, "openrouter", "anthropic/claude-haiku-4.5");
    for (model, cost) in [
        (routed(), Some(1.0)),
        (routed().prices(Prices::per_million(3.0, 0.0)), Some(3.0)),
        (preset(&server, "vllm", "claude-haiku-4-5"), None),
    ] {
        assert_eq!(run(model).await.unwrap().usage.cost_usd, cost);
    }
}

#[test]
fn a_providers_own_list_overrides_the_catalogue() {
    let pricing = json!({"prompt": "0.0000007", "completion": "0.000002"});
    let listed = json!([{"id": "openai/gpt-4o", "context_length": 200_000, "pricing": pricing}, {"id": "openai/gpt-4.1"}]);
    let server = super::listing(listed);
    let world = World::new();
    let url = format!("{}/v1", server.origin);
    for (model, window, input_price) in [
        ("openai/gpt-4o", 200_000, 0.7),
        ("openai/gpt-4.1", 1_047_576, 2.0),
    ] {
        let setup = [
            "provider",
            "setup",
            "--preset",
            "openrouter",
            "--base-url",
            &url,
            "--model",
            model,
        ];
        world
            .cli(&[&setup[..], &["--credential-env", "COLOSSUS_JOURNAL_KEY"]].concat())
            .json(0);
        let profile = &world.cli(&["models", "profiles"]).json(0)[0];
        assert_eq!(profile["context_window_tokens"], window);
        assert_eq!(profile["prices"]["input"], input_price);
    }
}

#[tokio::test]
async fn an_overflow_teaches_the_window_for_every_later_request() {
    const REFUSAL: &str = "This model's maximum context length is 4096 tokens.";
    let server = Server::answering(|request| {
        let tokens = request.text.len() as u64 / 4 + request.body["max_tokens"].as_u64().unwrap();
        if tokens > 4096 {
            Turn::error(400, REFUSAL)
        } else {
            Format::Chat.reply("done", &[])
        }
    });
    let world = World::new();
    let colossus = open(&world, server.model()).await;

    let session = colossus.run("go").await.unwrap().session_id;
    for _ in 0..8 {
        colossus
            .run("word ".repeat(500))
            .session(session)
            .await
            .unwrap();
    }
    let too_long = colossus.run("word ".repeat(5000)).await.unwrap_err();

    assert_eq!(too_long.kind(), ErrorKind::ContextOverflow);
    let requests = server.requests();
    assert!(
        requests[1..]
            .iter()
            .all(|request| request.body["max_tokens"] == 1024 && request.text.len() < 3072 * 4)
    );
}
