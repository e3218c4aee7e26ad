//! The Codex sign-in: its renewal, and the account commands.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;

use crate::support::pdf::pdf;
use crate::support::{Done, Format, Server, Turn, World, assert_has};

fn token(expiry: u64) -> String {
    format!(
        "header.{}.signature",
        BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": expiry}).to_string())
    )
}

#[test]
fn processes_that_find_the_sign_in_expired_renew_it_once() {
    let world = World::new();
    let fresh = token(1 << 40);
    let model = Server::answering(|_| Format::Responses.reply("done", &[]));
    let issuer = Server::new([Turn::json(
        200,
        json!({"access_token": fresh, "refresh_token": "second-refresh"}),
    )]);
    world.configure(
        &model,
        json!({"providers": {"profiles": {"p": {"kind": "open_ai_codex"}}}}),
    );
    let start = || {
        let mut command = world.command(&["run", "go"]);
        command
            .env("CODEX_HOME", world.path("codex"))
            .env("CODEX_REFRESH_TOKEN_URL_OVERRIDE", &issuer.origin)
            .spawn()
            .unwrap()
    };
    assert_has(Done::of(start()).stderr, "holds no ChatGPT sign-in");

    let tokens = json!({
        "access_token": token(1),
        "refresh_token": "first-refresh",
        "account_id": "account",
    });
    world.write(
        "codex/auth.json",
        json!({"auth_mode": "chatgpt", "tokens": tokens}).to_string(),
    );
    for child in [(); 4].map(|()| start()) {
        Done::of(child).json(0);
    }
    assert_eq!(
        issuer
            .requests()
            .iter()
            .map(|request| &request.body["refresh_token"])
            .collect::<Vec<_>>(),
        ["first-refresh"]
    );
    let sent = model.requests().remove(0);
    assert!(
        sent.head.contains(&fresh.to_lowercase())
            && sent.head.contains("chatgpt-account-id: account")
    );
    assert!(sent.body["max_output_tokens"].is_null() && sent.body["instructions"].is_string());
    assert_eq!(
        sent.body["prompt_cache_key"],
        sent.header("session-id").unwrap()
    );
    ["second-refresh", "chatgpt"]
        .iter()
        .for_each(|kept| assert_has(world.read("codex/auth.json"), kept));
}

#[test]
fn account_commands_go_to_the_codex_program() {
    let world = World::new();
    world.write("bin/codex", "#!/bin/sh\necho \"$@\"; [ $3 = logout ]\n");
    world.chmod("bin/codex", 0o755);
    let codex = |verb, path| {
        Done::of(
            world
                .command(&["codex", verb])
                .env("PATH", world.path(path))
                .spawn()
                .unwrap(),
        )
    };
    let status = codex("status", "bin");
    assert!(status.json(1)["ok"] == false && status.stderr.ends_with("login status\n"));
    assert_eq!(codex("logout", "bin").json(0)["ok"], true);
    assert_has(
        &codex("login", "work").json(2)["error"]["message"],
        "install it",
    );
}

#[test]
fn codex_is_sent_a_pdf_and_only_the_settings_that_it_takes() {
    let world = World::new();
    let model = Server::answering(|_| Format::Responses.reply("done", &[]));
    let codex = json!({"providers": {"profiles": {"p": {"kind": "open_ai_codex"}}}});
    world.configure(&model, codex);
    let tokens = json!({"access_token": token(1 << 40), "refresh_token": "refresh"});
    world.write("codex/auth.json", json!({"tokens": tokens}).to_string());
    let request = json!({
        "prompt": "go",
        "attachments": [{"name": "invoice.pdf", "base64": BASE64_STANDARD.encode(pdf(1))}],
        "model_settings": {
            "tool_choice": {"first": "echo"},
            "reasoning_summaries": true,
            "temperature": 0.5,
            "stop": ["END"],
            "seed": 7,
        },
    });
    let mut command = world.command(&["api", "call", "runs.start", &request.to_string()]);
    command.env("CODEX_HOME", world.path("codex"));
    Done::of(command.spawn().unwrap()).json(0);

    let body = model.requests().remove(0).body;
    assert_eq!(body["input"][0]["content"][0]["type"], "input_file");
    assert_eq!(
        body["tool_choice"],
        json!({"type": "function", "name": "echo"})
    );
    assert_eq!(body["reasoning"], json!({"summary": "auto"}));
    for refused in ["temperature", "stop", "seed"] {
        assert_eq!(body.get(refused), None);
    }
}
