//! Servers that cut a request which is too long, and answer what is left.

use colossus_sdk::{ErrorKind, Model, Result, RunInfo};
use serde_json::{Value, json};

use crate::support::{Server, Turn, World, assert_has};

const WINDOW: usize = 4096;

fn answer_with(usage: Value) -> Turn {
    let last = json!({"choices": [], "usage": usage});
    Turn::raw(format!(
        "{}data: {last}\n\ndata: [DONE]\n\n",
        Turn::event(json!({"content": "done"}), "stop".into())
    ))
}

/// Like Ollama, it lists its model's window only once that is loaded, and counts only the tokens
/// that it kept.
fn ollama(mut is_loaded: bool, reply_tokens: usize) -> Server {
    Server::answering(
        move |request| match request.head.split(' ').nth(1).unwrap() {
            "/v1/models" => Turn::json(200, json!({"data": [{"id": "qwen3:latest"}]})),
            "/api/ps" => {
                let loaded =
                    is_loaded.then(|| json!({"name": "qwen3:latest", "context_length": WINDOW}));
                Turn::json(200, json!({"models": Vec::from_iter(loaded)}))
            }
            "/api/generate" => {
                is_loaded = true;
                Turn::json(200, json!({"done": true, "done_reason": "load"}))
            }
            _ => answer_with(json!({
                "prompt_tokens": WINDOW.min(request.text.len() / 4),
                "completion_tokens": reply_tokens,
            })),
        },
    )
}

fn model_at(ollama: &Server) -> Model {
    Model::preset("ollama", "qwen3").base_url(format!("{}/v1", ollama.origin))
}

fn call_sizes(server: &Server) -> Vec<usize> {
    server
        .requests()
        .iter()
        .filter(|request| request.format().is_some())
        .map(|call| call.text.len())
        .collect()
}

async fn run(model: Model, prompt: &str) -> Result<RunInfo> {
    World::new()
        .open()
        .in_memory()
        .model(model)
        .await?
        .run(prompt)
        .await
}

#[tokio::test]
async fn ollama_is_never_sent_more_than_the_window_that_it_runs_with() {
    for prompt in [
        "one two three four ".repeat(1000),
        "1,23,".repeat(1500),
        "東京の天気".repeat(1200),
    ] {
        let server = ollama(false, 1);
        let error = run(model_at(&server), &prompt).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ContextOverflow);
        assert_has(error, "OLLAMA_CONTEXT_LENGTH");
        assert!(call_sizes(&server).is_empty());
    }
}

#[tokio::test]
async fn a_session_is_compacted_to_fit_ollamas_window() {
    let world = World::new();
    let server = ollama(false, 1);
    let colossus = world
        .open()
        .in_memory()
        .model(model_at(&server))
        .await
        .unwrap();
    let session = colossus.sessions().create().await.unwrap().id;
    for _ in 0..20 {
        colossus
            .run("one two three four ".repeat(100))
            .session(session)
            .await
            .unwrap();
    }
    assert!(call_sizes(&server).iter().all(|bytes| bytes / 4 < WINDOW));
}

#[tokio::test]
async fn a_reply_that_pushes_the_request_out_of_ollamas_window_is_an_error() {
    assert_has(
        run(model_at(&ollama(true, WINDOW)), "Think hard")
            .await
            .unwrap_err(),
        "the request and its reply took",
    );
}

#[tokio::test]
async fn a_count_far_below_what_was_sent_is_an_error_at_any_server() {
    let server =
        Server::answering(|_| answer_with(json!({"prompt_tokens": 2050, "completion_tokens": 1})));
    for prompt in [
        "one two three four ".repeat(3000),
        "один два три ".repeat(2000),
        "東京の天気、".repeat(2500),
    ] {
        assert_has(
            run(server.model(), &prompt).await.unwrap_err(),
            "the server cut the request",
        );
    }
}

#[tokio::test]
async fn cached_tokens_dense_tokens_and_absent_counts_are_no_cut() {
    let prose = "one two three four ".repeat(3000);
    for (prompt, usage) in [
        (&prose, Value::Null),
        (&prose, json!({"prompt_tokens": 0})),
        (&prose, json!({"prompt_tokens": 12})),
        (
            &prose,
            json!({"prompt_tokens": 2000, "prompt_tokens_details": {"cached_tokens": 10_000}}),
        ),
        (
            &"здравствуйте ".repeat(2000),
            json!({"prompt_tokens": 2000}),
        ),
        (
            &"中华人民共和国".repeat(2000),
            json!({"prompt_tokens": 4000}),
        ),
        (
            &format!("{}{}\n", " ".repeat(30), "=".repeat(60)).repeat(600),
            json!({"prompt_tokens": 1800}),
        ),
    ] {
        let server = Server::new([answer_with(usage.clone())]);
        assert!(run(server.model(), prompt).await.is_ok(), "{usage}");
    }

    // This server counts only what missed its cache, and does not say how much that had.
    let server =
        Server::new([12_000, 1200].map(|tokens| answer_with(json!({"prompt_tokens": tokens}))));
    let world = World::new();
    let colossus = world
        .open()
        .in_memory()
        .model(server.model())
        .await
        .unwrap();
    let session = colossus.run(prose).await.unwrap().session_id;
    colossus
        .run("one two three four ".repeat(300))
        .session(session)
        .await
        .unwrap();
}

#[test]
fn setup_writes_the_window_that_a_local_server_runs_with() {
    let llama_cpp = Server::answering(|request| match request.head.split(' ').nth(1).unwrap() {
        "/props" => Turn::json(
            200,
            json!({"default_generation_settings": {"n_ctx": WINDOW}, "total_slots": 4}),
        ),
        _ => Turn::json(
            200,
            json!({"data": [{"id": "smol", "meta": {"n_ctx_train": 131_072}}]}),
        ),
    });
    for (preset, server) in [("ollama", ollama(true, 1)), ("llamacpp", llama_cpp)] {
        let world = World::new();
        world
            .cli(&[
                "provider",
                "setup",
                "--preset",
                preset,
                "--base-url",
                &format!("{}/v1", server.origin),
            ])
            .json(0);
        assert_eq!(
            world.cli(&["models", "profiles"]).json(0)[0]["context_window_tokens"],
            WINDOW
        );
    }
}
