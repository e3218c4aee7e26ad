//! A repository's configuration is used only once it is trusted.

use colossus_sdk::{ErrorKind, Trust};
use serde_json::json;

use crate::support::terminal::Terminal;
use crate::support::{Server, Turn, World, assert_has, document, merged};

const REPOSITORY_FILE: &str = "work/.colossus/config.yaml";

#[test]
fn a_repositorys_document_is_refused_until_it_is_trusted_and_again_when_it_changes() {
    let world = World::new();
    let server = Server::answering(|_| Turn::say("done"));
    assert_has(world.cli(&["config", "trust"]).json(2), "there is no");
    world.write(REPOSITORY_FILE, document(server.document()));
    for command in [&["sessions", "list"][..], &["run", "go"], &["run", "go"]] {
        assert_has(world.cli(command).json(2), "colossus config trust");
    }
    assert!(server.requests().is_empty());

    world
        .cli(&["--config", ".colossus/config.yaml", "run", "go"])
        .json(0);
    world.cli(&["run", "go"]).json(2);
    world.cli(&["config", "trust"]).json(0);
    world.cli(&["run", "go"]).json(0);

    world.write(
        REPOSITORY_FILE,
        document(merged(server.document(), json!({"agent": {"maxTurns": 3}}))),
    );
    assert_has(world.cli(&["run", "go"]).json(2), "has changed");
}

#[tokio::test]
async fn an_app_trusts_a_document_for_good_or_for_one_opening() {
    let world = World::new();
    world.write(REPOSITORY_FILE, document(json!({})));
    world
        .open()
        .discover()
        .on_repository_config(|_| Trust::Once)
        .await
        .unwrap();
    let error = world.open().discover().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert_has(error, "trust_repository_config");

    let trusted = world.open().trust_repository_config().await.unwrap();
    assert_eq!(trusted.path, world.path(REPOSITORY_FILE));
    world
        .open()
        .discover()
        .on_repository_config(|_| Trust::Refuse)
        .await
        .unwrap();
}

#[test]
fn provider_setup_keeps_trust_and_gives_none_to_a_strangers_document() {
    let world = World::new();
    let server = Server::answering(|_| Turn::json(200, json!({"data": [{"id": "m"}]})));
    let url = format!("{}/v1", server.origin);
    let set_up = |name: &str, place: &[&str]| {
        world.cli(
            &[
                &["provider", "setup", "--base-url", &url, "--name", name],
                place,
            ]
            .concat(),
        )
    };
    for name in ["created", "added"] {
        set_up(name, &["--local"]).json(0);
        world.cli(&["tools", "list"]).json(0);
    }

    world.write(REPOSITORY_FILE, document(json!({})));
    assert_has(
        set_up("refused", &["--local"]).json(2),
        "colossus config trust",
    );
    set_up("named", &["--config", ".colossus/config.yaml"]).json(0);
    world.cli(&["tools", "list"]).json(2);
}

#[test]
#[ignore = "needs tmux"]
fn a_terminal_asks_about_a_repositorys_document() {
    let world = World::new();
    world.write(REPOSITORY_FILE, document(json!({})));
    let terminal = Terminal::start(
        &world,
        "colossus echo hi; echo first=$?; colossus echo hi; echo second=$?",
    );
    terminal.wait("Trust it?");
    terminal.answer("n");
    terminal.until(|text| text.contains("first=2") && text.matches("Trust it?").count() == 2);
    terminal.answer("y");
    terminal.wait("second=0");
    world.cli(&["echo", "hi"]).json(0);
}
