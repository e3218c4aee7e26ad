//! Keys and credentials that are kept in the platform's keyring.

use serde_json::json;

use crate::support::services::Session;
use crate::support::*;

#[test]
#[ignore = "needs gnome-keyring and dbus"]
fn platform_keys_are_made_once_and_the_keyring_anchors_the_journal() {
    let world = World::new();
    let session = Session::start(&world, "user");
    session
        .cli(&["config", "init", "--local", "--storage-keys", "platform"])
        .json(0);
    for child in [(); 3].map(|()| session.spawn(&["run", "dugong"], "")) {
        Done::of(child).json(0);
    }
    session.cli(&["state", "backup", "copy"]).json(0);
    let document = world.read("work/.colossus/config.yaml");
    world.write(
        "work/.colossus/config.yaml",
        document.replace("journal_key_id: ", "journal_key_id: rotated-"),
    );
    session.cli(&["config", "trust"]).json(0);
    session.cli(&["run", "two"]).json(0);
    assert_eq!(
        session
            .cli(&["runs", "list"])
            .json(0)
            .as_array()
            .unwrap()
            .len(),
        4
    );
    assert!(!holds(
        &std::fs::read(world.path("work/.colossus/state.redb")).unwrap(),
        "dugong"
    ));
    assert_eq!(
        Session::start(&world, "stranger")
            .cli(&["runs", "list"])
            .json(2)["error"]["kind"],
        "wrong_key"
    );

    world.bare("mv copy .colossus/state.redb");
    assert_eq!(
        session.cli(&["audit", "anchor-status"]).json(1)["status"],
        "rolled_back"
    );
    assert_eq!(
        session.cli(&["audit", "anchor-accept"]).json(0)["status"],
        "ok"
    );
}

#[test]
#[ignore = "needs gnome-keyring and dbus"]
fn a_vault_credential_reaches_the_provider_and_nothing_else() {
    const SECRET: &str = "sk-from-the-vault";
    let world = World::new();
    let server = Server::new([Turn::say(&format!("it is {SECRET}"))]);
    let session = Session::start(&world, "user");
    world.configure(
        &server,
        json!({"providers": {"profiles": {"p": {"credentialReference": "vault:main"}}}}),
    );
    assert_has(
        session.cli(&["run", "go"]).stderr,
        "no credential named main",
    );
    Done::of(session.spawn(
        &["credentials", "set", "main"],
        &format!("\u{feff}{SECRET}\r\n"),
    ))
    .json(0);
    assert_eq!(
        session.cli(&["credentials", "list"]).json(0),
        json!([{"id": "main", "reference": "vault:main"}])
    );

    assert!(
        !session
            .cli(&["run", SECRET])
            .json(0)
            .to_string()
            .contains(SECRET)
    );
    assert_has(&server.requests()[0].head, &format!("bearer {SECRET}\r\n"));
    assert_eq!(world.bare(&format!("grep -rl {SECRET} .. || true")), "");
    assert_has(
        Session::start(&world, "stranger")
            .cli(&["run", "go"])
            .stderr,
        "is missing",
    );
    session.cli(&["credentials", "remove", "main"]).json(0);
    assert_eq!(session.cli(&["credentials", "list"]).json(0), json!([]));
}

#[test]
fn without_a_keyring_the_vault_says_so_and_creates_nothing() {
    let world = World::new();
    let cli = |line: &str| {
        let mut command = world.under(
            &[
                "sh",
                "-c",
                &format!(r#"{line} | "$0" credentials set main"#),
            ],
            &[],
        );
        Done::of(
            command
                .env(
                    "DBUS_SESSION_BUS_ADDRESS",
                    format!("unix:path={}", world.path("absent").display()),
                )
                .spawn()
                .unwrap(),
        )
        .stderr
    };
    assert_has(cli("echo a-secret"), "keyring cannot be used");
    assert_has(cli("echo"), "the secret is empty");
    assert_has(cli("yes"), "too long");
    let stray = world.cli(&["credentials", "set", "main", "sk-in-an-argument"]);
    assert!(stray.code == 2 && !(stray.stdout + &stray.stderr).contains("sk-in"));
    assert_eq!(
        (
            world.cli(&["credentials", "list"]).json(0),
            world.bare("ls ../home")
        ),
        (json!([]), String::new())
    );
}
