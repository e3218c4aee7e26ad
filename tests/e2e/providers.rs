//! Setting up a provider, and diagnosing one.

mod clouds;
mod hosted_tools;
mod known_models;
mod oracles;
mod quirks;
mod storage;
mod truncation;

use serde_json::{Value, json};

use crate::support::{Done, Server, Turn, World, assert_has};

fn listing(models: Value) -> Server {
    Server::answering(move |request| match request.format() {
        Some(format) => format.reply("hello", &[]),
        None => Turn::json(200, json!({"data": models})),
    })
}

#[test]
fn from_nothing_to_an_answer_is_setup_and_run() {
    for kind in [
        "open_ai_compatible",
        "open_ai_responses",
        "anthropic_messages",
    ] {
        let world = World::new();
        let server = listing(json!([{"id": "only", "meta": {"n_ctx": 8192}}]));
        world
            .cli(&[
                "provider",
                "setup",
                "--kind",
                kind,
                "--base-url",
                &format!("{}/v1", server.origin),
            ])
            .json(0);
        assert_eq!(world.cli(&["run", "hi"]).json(0)["output"], "hello");
        assert_eq!(
            world.cli(&["models", "profiles"]).json(0)[0]["context_window_tokens"],
            8192
        );
        assert_eq!(world.cli(&["provider", "doctor"]).json(0)["ready"], true);
        assert_has(world.cli(&["audit", "show"]).stdout, "provider.models");
    }
}

#[test]
fn setup_keeps_the_rest_of_a_document_and_never_guesses_a_model() {
    let world = World::new();
    let server = listing(json!([{"id": "a"}, {"id": "b", "supported_parameters": []}]));
    let url = format!("{}/v1", server.origin);
    let own = "\u{feff}# mine\r\nschemaVersion: 2\r\nstorage: {path: s.redb} # here\r\n";
    world.write("home/config.yaml", own);
    let setup = |more: &[&str]| {
        world.cli(
            &[
                &[
                    "provider",
                    "setup",
                    "--preset",
                    "ollama",
                    "--base-url",
                    &url,
                ],
                more,
            ]
            .concat(),
        )
    };
    assert_has(
        &setup(&[]).json(2)["error"]["message"],
        "--model, such as a, b",
    );
    assert_eq!(world.read("home/config.yaml"), own);
    setup(&["--model", "b"]).json(0);
    assert!(world.read("home/config.yaml").starts_with(own));
    let cards = world.cli(&["provider", "discover"]).json(0);
    assert_eq!(
        [&cards[0]["tool_calls"], &cards[1]["tool_calls"]],
        [&Value::Null, &json!(false)]
    );
    assert_eq!(world.cli(&["models", "routes"]).json(0)[1]["model"], "b");
    assert_has(
        &world
            .cli(&["provider", "setup", "--preset", "olama"])
            .json(2)["error"]["message"],
        "`ollama`?",
    );
}

#[test]
fn a_doctor_shows_the_exchange_only_when_asked_and_never_the_key() {
    let key = "sk-0123456789abcdef";
    let world = World::new();
    let server =
        Server::answering(move |_| Turn::error(401, &format!("bad {key} {}", "x ".repeat(20_000))));
    world.configure(
        &server,
        json!({"providers": {"profiles": {"p": {"credentialReference": "env:KEY"}}}}),
    );
    let doctor = |more: &[&str]| {
        Done::of(
            world
                .command(&[&["models", "doctor"], more].concat())
                .env("KEY", key)
                .spawn()
                .unwrap(),
        )
    };
    let plain = doctor(&[]).json(0);
    assert_eq!(
        (&plain["ready"], plain["checks"][0].get("provider_response")),
        (&json!(false), None)
    );
    let full = doctor(&["--include-provider-response"]);
    let exchange = &full.json(0)["checks"][0]["provider_response"];
    assert_eq!(
        [
            &exchange["status"],
            &exchange["truncated"],
            &exchange["request_body"]["model"]
        ],
        [&json!(401), &json!(true), &json!("scripted")]
    );
    assert!(!full.stdout.contains(key) && exchange["body"].as_str().unwrap().len() <= 16 * 1024);
}

#[test]
fn setup_again_keeps_settings_but_never_takes_a_credential_elsewhere() {
    let world = World::new();
    let server = listing(json!([{"id": "a"}]));
    let other = listing(json!([{"id": "a"}]));
    world.configure(&server, json!({
        "providers": {
            "profiles": {"p": {"maxRetries": 7, "credentialReference": "env:COLOSSUS_JOURNAL_KEY"}},
        },
        "models": {
            "profiles": {
                "p": {
                    "providerProfile": "p",
                    "model": "a",
                    "contextWindowTokens": 50_000,
                    "maxOutputTokens": 123,
                },
            },
        },
    }));
    let setup = |server: &Server| {
        world
            .cli(&[
                "provider",
                "setup",
                "--name",
                "p",
                "--base-url",
                &format!("{}/v1", server.origin),
            ])
            .json(0);
        let shown = world.cli(&["config", "show"]).stdout;
        [
            "maxRetries: 7",
            "env:COLOSSUS_JOURNAL_KEY",
            "50000",
            "maxOutputTokens: 123",
        ]
        .map(|setting| shown.contains(setting))
    };
    assert_eq!((setup(&server), setup(&other)), ([true; 4], [false; 4]));
}
