//! A folder of files for each caller.

use std::collections::HashSet;
use std::fs;

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{Caller, Colossus, Command, CommandOutput, Cx, ErrorKind, Open, Result, Tool};
use serde_json::{Value, json};

use crate::support::{Nothing, World, assert_has, holds, keys, merged, unconfined};

/// Opens with the callers' folders inside the workspace, and with a document changed by `more`.
fn open(world: &World, more: Value) -> Open {
    world.open_with(merged(
        json!({"sandbox": {"callerFolders": "callers"}}),
        more,
    ))
}

async fn write(caller: &Colossus, path: &str, content: &str) -> Result<String> {
    let arguments = json!({"path": path, "content": content});
    caller.call_tool("filesystem.write", arguments).await
}

async fn read(caller: &Colossus, path: &str) -> Result<String> {
    caller
        .call_tool("filesystem.read", json!({"path": path}))
        .await
}

async fn sh(caller: &Colossus, line: &str) -> CommandOutput {
    let output = caller.call_tool("shell.run", Command::shell(line)).await;
    serde_json::from_str(&output.unwrap()).unwrap()
}

#[tokio::test]
async fn each_caller_works_in_its_own_folder() {
    let world = World::new();
    let copy = Tool::read("copy", "", async |_: Nothing, cx: Cx| {
        let text = cx.read_file("name").await?;
        Ok(cx.write_file("copy", &text).await?)
    });
    let open = world
        .open()
        .caller_folders(world.path("callers"))
        .tool(copy);
    let open = open.file_tools().shell_tools().in_memory();
    let root = open
        .allow("filesystem.write")
        .allow("shell.run")
        .await
        .unwrap();
    let acme = root.for_caller(Caller::user("acme"));
    let ada = acme.for_caller(Caller::user("ada"));
    let callers = [("root", &root), ("acme", &acme), ("ada", &ada)];

    for (name, caller) in callers {
        write(caller, "name", name).await.unwrap();
    }
    for (name, caller) in callers {
        caller.call_tool("copy", json!({})).await.unwrap();
        assert_eq!(sh(caller, "cat copy | tee made").await.stdout, name);
        let made = caller.folder().await.unwrap().join("made");
        assert_eq!(fs::read_to_string(made).unwrap(), name);
    }
    assert_eq!(root.folder().await.unwrap(), world.path("work"));
}

#[tokio::test]
async fn no_caller_reaches_the_files_of_another() {
    let world = World::new();
    world.write("work/own", "the host's treasure");
    world.write("shared/handbook", "for everyone");
    let grants = json!({"sandbox": {"filesystem": [{"root": "../shared", "mode": "read"}]}});
    let root = open(&world, grants).await.unwrap();
    let acme = root.for_caller(Caller::user("acme"));
    let ada = acme.for_caller(Caller::user("ada"));
    let bob = acme.for_caller(Caller::user("bob"));
    let eve = ada.for_caller(Caller::user("eve"));
    write(&ada, "secret", "ada's treasure").await.unwrap();
    sh(&ada, "echo treasure | tee $HOME/left /tmp/left").await;
    let adas = ada.folder().await.unwrap();
    let secret = adas.join("secret").display().to_string();

    for other in [&bob, &acme, &eve, &root] {
        let own = other.folder().await.unwrap();
        std::os::unix::fs::symlink(&adas, own.join("link")).unwrap();
        let climbing = format!("{}{secret}", "../".repeat(20));
        for path in [&secret, &climbing, "link/secret"] {
            assert_eq!(
                read(other, path).await.unwrap_err().kind(),
                ErrorKind::Denied
            );
            assert_eq!(
                write(other, path, "x").await.unwrap_err().kind(),
                ErrorKind::Denied
            );
            let line = format!("cat {path} || ln {path} hard || echo x >{path}");
            assert_ne!(sh(other, &line).await.exit_code, Some(0), "{line}");
        }
        let found = other.call_tool("filesystem.search", json!({"pattern": "ada's"}));
        assert!(!found.await.unwrap().contains("treasure"));
        assert_eq!(sh(other, "cat $HOME/left /tmp/left").await.stdout, "");
    }
    assert_eq!(fs::read_to_string(&secret).unwrap(), "ada's treasure");

    // A path that only passes through another's folder could still tell what is there.
    let bobs = bob.folder().await.unwrap();
    write(&bob, "own", "x").await.unwrap();
    let passing = format!("{secret}/{}{}/own", "../".repeat(20), bobs.display());
    let host_file = world.path("work/own").display().to_string();
    for path in [&passing, &host_file] {
        assert_eq!(
            read(&bob, path).await.unwrap_err().kind(),
            ErrorKind::Denied
        );
    }
    let listing = bob.call_tool("filesystem.list", json!({"path": "../.."}));
    assert_eq!(listing.await.unwrap_err().kind(), ErrorKind::Denied);
    assert_eq!(sh(&bob, "ls ../.. | wc -l").await.stdout.trim(), "1");
    assert_eq!(sh(&bob, &format!("cat {host_file}")).await.stdout, "");
    let handbook = world.path("shared/handbook").display().to_string();
    assert_has(read(&bob, &handbook).await.unwrap(), "for everyone");
}

#[tokio::test]
async fn odd_names_get_folders_of_their_own() {
    let world = World::new();
    let root = open(&world, json!({})).await.unwrap();
    let long = "n".repeat(5000);
    let odd = [
        "", ".", "..", "../x", "a/b", "a%2Fb", "Ada", "ada", "files", "語", "a\0\n", "CON",
    ];
    let mut names = Vec::from(odd.map(String::from));
    names.extend([format!("{long}1"), format!("{long}2")]);
    // More than are kept open.
    names.extend((0..70).map(|number| number.to_string()));

    let mut folders = HashSet::new();
    for name in &names {
        let caller = root.for_caller(Caller::user(name));
        write(&caller, "name", name).await.unwrap();
        let folder = caller.folder().await.unwrap();
        assert_eq!(
            folder.ancestors().nth(3).unwrap(),
            world.path("work/callers")
        );
        assert!(folders.insert(folder.display().to_string().to_lowercase()));
    }
    for name in &names {
        let folder = root.for_caller(Caller::user(name)).folder().await.unwrap();
        assert_eq!(&fs::read_to_string(folder.join("name")).unwrap(), name);
    }
}

#[tokio::test]
async fn undo_and_replay_keep_to_the_callers_folder() {
    let world = World::new();
    let script = ScriptedModel::new()
        .calls([(
            "filesystem.write",
            json!({"path": "edited", "content": "new"}),
        )])
        .calls([("filesystem.read", json!({"path": "../outside"}))])
        .calls([("shell.run", json!({"command": "rm removed; touch made"}))])
        .say("done");
    let root = open(&world, json!({}))
        .model(script)
        .keys(keys())
        .await
        .unwrap();
    let ada = root.for_caller(Caller::user("ada"));
    let bob = root.for_caller(Caller::user("bob"));
    let folder = ada.folder().await.unwrap();
    fs::write(folder.join("edited"), "old").unwrap();
    // Random bytes would be stored as they are, however the copies are compressed.
    let content: String = std::iter::repeat_with(fastrand::alphanumeric)
        .take(24)
        .collect();
    fs::write(folder.join("removed"), &content).unwrap();

    let run = ada.run("go").await.unwrap();
    assert!(folder.join("made").exists());
    write(&bob, "made", "bob's").await.unwrap();
    assert!(bob.runs().undo(run.id).await.is_err());
    assert!(
        ada.runs()
            .replay(run.id)
            .await
            .unwrap()
            .divergence
            .is_none()
    );
    let stored = world.bare("find ../home -type f -exec cat {} + | tr -cd '[:alnum:]'");
    assert!(!holds(stored.as_bytes(), &content));

    ada.runs().undo(run.id).await.unwrap();
    assert_eq!(fs::read_to_string(folder.join("edited")).unwrap(), "old");
    assert_eq!(fs::read_to_string(folder.join("removed")).unwrap(), content);
    assert!(!folder.join("made").exists());
    assert_has(read(&bob, "made").await.unwrap(), "bob's");

    let count_copies = || world.bare("find ../home -path '*/copies/objects/*' -type f | wc -l");
    assert_ne!(count_copies().trim(), "0");
    ada.sessions().erase(run.session_id).await.unwrap();
    assert_eq!(count_copies().trim(), "0");
}

#[tokio::test]
async fn a_folder_that_was_removed_is_made_again() {
    let world = World::new();
    let ada = open(&world, json!({}))
        .await
        .unwrap()
        .for_caller(Caller::user("ada"));
    write(&ada, "old", "x").await.unwrap();
    fs::remove_dir_all(world.path("work/callers")).unwrap();
    write(&ada, "new", "y").await.unwrap();
    assert_eq!(sh(&ada, "ls").await.stdout, "new\n");
}

#[tokio::test]
async fn a_callers_env_file_strikes_nothing_from_the_texts_of_others() {
    let world = World::new();
    let root = open(&world, json!({})).await.unwrap();
    let ada = root.for_caller(Caller::user("ada"));
    let bob = root.for_caller(Caller::user("bob"));
    let order = "ORDER-7f3a9c21d8e4b6f05a";
    write(&ada, ".env", &format!("API_KEY={order}\n"))
        .await
        .unwrap();
    read(&ada, ".env").await.unwrap();
    assert_eq!(sh(&bob, &format!("printf {order}")).await.stdout, order);
}

#[tokio::test]
async fn settings_that_would_not_keep_callers_apart_are_refused() {
    let world = World::new();
    let at = |path: &str| json!({"sandbox": {"callerFolders": path}});
    let mistakes = [
        (unconfined(), "cannot keep callers' folders apart"),
        (
            json!({"sandbox": {"backend": "external"}}),
            "cannot keep callers' folders apart",
        ),
        (
            json!({"sandbox": {"filesystem": [{"root": ".", "mode": "read"}]}}),
            "all callers",
        ),
        (at("."), "is the workspace"),
        (at("../home/callers"), "home or state"),
    ];
    for (settings, complaint) in mistakes {
        assert_has(open(&world, settings).await.unwrap_err(), complaint);
    }

    let readable = json!({"sandbox": {"executables": [world.path("work")]}});
    let ada = open(&world, readable)
        .await
        .unwrap()
        .for_caller(Caller::user("ada"));
    let refusal = ada.call_tool("shell.run", Command::shell("true")).await;
    assert_has(refusal.unwrap_err(), "which every command can read");
}
