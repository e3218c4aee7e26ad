//! The sandbox of commands. Each test of a protection also shows that the same command succeeds
//! unconfined.

pub mod kernel;
mod no_namespaces;
mod repositories;
mod sockets;

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{Caller, Command};
use kernel::Kernel;
use serde_json::{Value, json};

use crate::support::{Server, Turn, World, assert_has, merged, results_of, unconfined};

/// Asserts that a line fails in the sandbox and succeeds outside it. Returns all that it said.
async fn refused(world: &World, settings: Value, line: &str) -> String {
    let confined = world.sh(settings.clone(), line).await;
    assert!(
        confined.exit_code.is_some_and(|code| code != 0),
        "{line} was not refused: {confined:?}"
    );
    let control = world.sh(merged(settings, unconfined()), line).await;
    assert_eq!(
        control.exit_code,
        Some(0),
        "{line} fails even unconfined: {control:?}"
    );
    format!("{confined:?}")
}

fn may_commit() -> Value {
    json!({"sandbox": {"gitWrite": true}})
}

/// Asserts that a line succeeds in the sandbox, and returns what it printed.
async fn works(world: &World, settings: Value, line: &str) -> String {
    let output = world.sh(settings, line).await;
    assert_eq!(output.exit_code, Some(0), "{line}: {output:?}");
    output.stdout
}

#[tokio::test]
async fn files_outside_the_workspace_are_out_of_reach() {
    let world = World::new();
    world.write("outside/key", "private");
    world.link("work/link", world.path("outside/key"));
    assert_has(
        refused(&world, json!({}), "cat ../outside/key").await,
        "sandbox.filesystem can grant it",
    );
    for line in [
        "cat link",
        "echo x >>../outside/key",
        "echo x >../new",
        "chmod 600 ../outside/key",
        "ln ../outside/key hard",
        "ls ../home",
    ] {
        refused(&world, json!({}), line).await;
    }
    refused(
        &world,
        json!({}),
        &format!("cat /proc/{}/environ", std::process::id()),
    )
    .await;
    let granted = |mode| json!({"sandbox": {"filesystem": [{"root": "../outside", "mode": mode}]}});
    assert_has(
        works(&world, granted("read"), "cat ../outside/key").await,
        "private",
    );
    refused(&world, granted("read"), "echo x >>../outside/key").await;
    works(&world, granted("write"), "echo x >>../outside/key").await;
}

#[tokio::test]
async fn offline_default_has_a_read_only_workspace() {
    let world = World::new();
    let offline = json!({"sandbox": {"profile": "offline-default"}});
    assert_has(
        refused(&world, offline.clone(), "echo x >new.txt").await,
        "workspace-development",
    );
    works(&world, offline, "cat new.txt && mktemp && touch ~/own").await;
}

#[tokio::test]
async fn denied_paths_and_the_state_are_masked() {
    let world = World::new();
    ["work/deep/.env", "work/secrets/key"]
        .iter()
        .for_each(|name| world.write(name, "private"));
    let settings = json!({
        "access": {"paths": {"deny": [".env", "secrets/**"]}},
        "storage": {"location": "workspace"},
    });
    assert_has(
        refused(&world, settings.clone(), "cat deep/.env").await,
        "access.paths.deny",
    );
    for line in [
        "cat secrets/key",
        "head -c4 state.redb",
        "cp deep/.env copy",
        "mv secrets moved && mv moved secrets",
    ] {
        refused(&world, settings.clone(), line).await;
    }
}

#[tokio::test]
async fn colossus_and_git_are_read_only() {
    let world = World::new();
    refused(
        &world,
        json!({}),
        "mkdir -p .colossus && echo x >.colossus/file",
    )
    .await;
    assert_has(
        format!("{:?}", world.sh(json!({}), "git init -q").await.notes),
        "created .git",
    );
    world.init_git();
    works(&world, json!({}), "git status && git log").await;
    assert_has(
        refused(&world, json!({}), "git commit --allow-empty -m x").await,
        "gitWrite",
    );
    let writable = json!({"sandbox": {"gitWrite": true}});
    works(
        &world,
        writable.clone(),
        "echo two >file && git commit -am second",
    )
    .await;
    for line in [
        "echo x >.git/hooks/other",
        "git config core.pager evil",
        "mv .git g && mv g .git",
        "mv .git/hooks .git/h && mv .git/h .git/hooks",
    ] {
        refused(&world, writable.clone(), line).await;
    }
}

#[tokio::test]
async fn a_linked_worktree_can_commit_with_git_write() {
    let world = World::new();
    let writable = json!({"sandbox": {"gitWrite": true}});
    world.init_git();
    world.bare("cd ..; mv work main; git -C main worktree add -q ../work");
    works(
        &world,
        writable.clone(),
        "echo two >file && git commit -am second",
    )
    .await;
    assert_has(world.bare("git log --oneline"), "second");
    refused(&world, writable.clone(), "git config core.pager evil").await;
    refused(&world, writable, "cat ../main/file").await;
}

#[tokio::test]
async fn the_host_is_not_reachable_by_socket_or_signal() {
    let world = World::new();
    let server = Server::new([Turn::raw("hello")]);
    assert_has(
        refused(&world, json!({}), &format!("curl -sS {}", server.origin)).await,
        "networkDestinations",
    );
    let name = world.path("socket").display().to_string();
    let _listeners = (
        UnixListener::bind(&name).unwrap(),
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap(),
    );
    for address in [name.clone(), format!("\\0{name}")] {
        refused(
            &world,
            json!({}),
            &format!(
                r#"python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect("{address}")'"#
            ),
        )
        .await;
    }
    refused(
        &world,
        json!({}),
        &format!("kill -0 {}", std::process::id()),
    )
    .await;
}

#[tokio::test]
async fn only_granted_destinations_are_reached() {
    let world = World::new();
    let granted = Server::new(vec![Turn::raw("hello"); 3]);
    let other = Server::new([Turn::raw("no")]);
    let settings = json!({"sandbox": {"networkDestinations": [granted.origin]}});
    for way in ["", "--noproxy ''", "--noproxy '' --proxytunnel"] {
        assert_eq!(
            works(
                &world,
                settings.clone(),
                &format!("curl -fsS {way} {}", granted.origin)
            )
            .await,
            "hello"
        );
        let output = world
            .sh(
                settings.clone(),
                &format!("curl -fsS {way} {}", other.origin),
            )
            .await;
        assert_has(format!("{:?}", output.notes), "networkDestinations");
    }
    let star = json!({"sandbox": {"networkDestinations": ["*"]}});
    assert_has(
        format!(
            "{:?}",
            world
                .sh(star, &format!("curl -fsS --noproxy '' {}", other.origin))
                .await
        ),
        "not a public address",
    );
    assert!(other.requests().is_empty());
}

#[tokio::test]
async fn ordinary_developer_commands_work() {
    let world = World::new();
    for line in [
        "echo x >/dev/null && head -c1 /dev/urandom >$(mktemp) && echo x >/dev/stderr",
        "mkdir a b && touch a/f && python3 -c 'import os; os.rename(\"a/f\", \"b/f\")'",
        "python3 -c 'import asyncio, multiprocessing, pty; asyncio.run(asyncio.sleep(0)); \
         multiprocessing.Lock(); pty.openpty()'",
        "python3 -c 'import socket; s = socket.create_server((\"127.0.0.1\", 0)); \
         socket.create_connection(s.getsockname())'",
        "touch ~/.cache-of-ours",
        "test -e ~/.cache-of-ours && test $$ != 1",
    ] {
        works(&world, json!({}), line).await;
    }
    assert_eq!(
        world.sh(json!({}), "kill -ABRT $$").await.exit_code,
        Some(134)
    );
}

#[tokio::test]
async fn an_agent_makes_a_failing_cargo_test_pass() {
    let world = World::new();
    world.write(
        "work/Cargo.toml",
        "[package]\nname = \"sums\"\nedition = \"2024\"\n",
    );
    world.write(
        "work/src/lib.rs",
        "pub fn add(a: u8, b: u8) -> u8 {\n    a - b\n}\n\
         #[test]\nfn adds() { assert_eq!(add(3, 2), 5) }\n",
    );
    let test = json!({"command": "cargo test"});
    let patch = "--- a/src/lib.rs\n+++ b/src/lib.rs\n@@ -2,9 +2,9 @@\n-    a - b\n+    a + b\n";
    let model = ScriptedModel::new()
        .call("shell.run", test.clone())
        .call("patch.apply", json!({"patch": patch}))
        .call("shell.run", test)
        .say("fixed");
    let colossus = world.open_with(json!({})).model(model).await.unwrap();
    let results = results_of(&colossus, colossus.run("fix it").await.unwrap().session_id).await;
    assert_has(&results[0].content, "1 failed");
    assert_has(&results[2].content, r#"{"exit_code":0,"stdout""#);
}

/// The names of the checks that failed in a doctor's report.
fn missing(report: &Value) -> Vec<&str> {
    report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|check| check["ok"] == false)
        .map(|check| check["name"].as_str().unwrap())
        .collect()
}

#[test]
fn the_doctor_finds_out_by_trying() {
    let world = World::new();
    let server = Server::new([]);
    world.configure(&server, json!({}));
    assert_eq!(missing(&world.cli(&["sandbox", "doctor"]).json(0)), [""; 0]);
    world.configure(&server, json!({"sandbox": {"backend": "external"}}));
    assert_eq!(missing(&world.cli(&["sandbox", "doctor"]).json(0)).len(), 9);
}

#[test]
fn the_doctor_is_not_ready_where_the_workspace_refuses_commands() {
    let world = World::new();
    world.write("home/config.yaml", crate::support::document(json!({})));
    // No `.colossus` can be created here, but a command could make the folder writable again.
    world.chmod("work", 0o555);
    let report = Kernel::Unprivileged
        .cli(&world, &["sandbox", "doctor"])
        .json(0);
    let command = Kernel::Unprivileged.sh(&world, json!({}), "true");
    world.chmod("work", 0o755);
    assert_has(command.stdout + &command.stderr, "could not be started");
    assert_eq!(missing(&report), ["commands"]);
    assert_eq!(report["ready"], false);
}

#[test]
fn the_doctor_takes_no_missing_program_for_a_protection() {
    let world = World::new();
    world.write("home/config.yaml", crate::support::document(json!({})));
    let mut doctor = world.command(&["sandbox", "doctor"]);
    doctor.env("PATH", world.path("empty"));
    let report = crate::support::Done::of(doctor.spawn().unwrap()).json(0);
    assert!(missing(&report).contains(&"read_confinement"), "{report}");
    assert_eq!(report["ready"], false);
}

#[test]
fn the_doctor_finds_an_exposed_host_that_is_the_first_process() {
    let world = World::new();
    let external = json!({"sandbox": {"backend": "external"}});
    world.write("home/config.yaml", crate::support::document(external));
    let as_in_a_container = ["unshare", "-Urpf", "--mount-proc"];
    let mut doctor = world.under(&as_in_a_container, &["sandbox", "doctor"]);
    let report = crate::support::Done::of(doctor.spawn().unwrap()).json(0);
    assert!(missing(&report).contains(&"signal_isolation"), "{report}");
}

#[tokio::test]
async fn each_caller_has_its_own_home_and_temporary_folder() {
    let world = World::new();
    let colossus = world.open_with(json!({})).await.unwrap();
    let run = async |user: &str, line: &str| {
        let output = colossus
            .for_caller(Caller::user(user))
            .call_tool("shell.run", Command::shell(line))
            .await
            .unwrap();
        serde_json::from_str::<Value>(&output).unwrap()["stdout"].clone()
    };
    run("alice", "echo a >~/note; echo a >/tmp/note").await;
    assert_eq!(
        run("bob", "cat ~/note /tmp/note; echo b >~/note; cat ~/note").await,
        "b\n"
    );
    assert_eq!(run("alice", "cat ~/note /tmp/note").await, "a\na\n");
}

#[tokio::test]
#[ignore = "needs podman, and the image that .ci/run imports"]
async fn the_oci_back_end_confines_and_ends_commands() {
    let world = World::new();
    let oci = json!({"sandbox": {"backend": "oci", "oci": {"image": "localhost/colossus-test"}}});
    world.write("outside", "private");
    world.init_git();
    assert_eq!(
        works(&world, oci.clone(), "echo x >new && cat new file").await,
        "x\none\n"
    );
    world.bare("git init -q deep/api");
    for line in [
        "cat ../outside",
        "echo >>.git/config",
        "echo >>deep/api/.git/config",
    ] {
        refused(&world, oci.clone(), line).await;
    }
    let late = world
        .sh(
            merged(oci, json!({"sandbox": {"timeoutMs": 3000}})),
            "sleep 7771",
        )
        .await;
    assert_eq!(late.stopped, Some(colossus_sdk::StopReason::Timeout));
    crate::support::eventually(|| !crate::support::is_running("7771"));
}

#[test]
fn a_program_planted_on_the_path_never_runs_outside_the_sandbox() {
    let world = World::new();
    world.write(
        "home/config.yaml",
        crate::support::document(json!({"sandbox": {"gitWrite": true}})),
    );
    world.write(
        "work/bin/git",
        format!("#!/bin/sh\necho >{}\n", world.path("escaped").display()),
    );
    world.chmod("work/bin/git", 0o755);
    let mut command = world.command(&["process", "run", "true"]);
    command.env(
        "PATH",
        format!("{}:/usr/bin:/bin", world.path("work/bin").display()),
    );
    crate::support::Done::of(command.spawn().unwrap()).json(0);
    assert!(!world.path("escaped").exists());
}

#[test]
fn more_masks_and_repositories_than_descriptors_work() {
    let world = World::new();
    world.write(
        "home/config.yaml",
        crate::support::document(json!({"access": {"paths": {"deny": ["*.pem"]}}})),
    );
    for number in 0..300 {
        world.write(&format!("work/{number}.pem"), "hidden");
        world.write(&format!("work/{number}/.git/config"), "");
    }
    let limited = ["sh", "-c", "ulimit -n 128; exec \"$@\"", "sh"];
    let done = crate::support::Done::of(
        world
            .under(&limited, &["process", "run", "cat", "--", "299.pem"])
            .spawn()
            .unwrap(),
    );
    assert_has(&done.json(1)["stderr"], "Permission denied");
}
