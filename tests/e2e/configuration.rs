//! How the configuration, the home and `AGENTS.md` are found and checked.

mod isolation;
mod rules;
mod trust;
mod yaml;

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{Caller, Colossus, Config, ErrorKind, Model};
use serde_json::json;

use crate::support::{World, assert_has, document, utf16};

#[test]
fn mistakes_are_named_with_their_remedy() {
    let typo = Config::from_yaml("schemaVersion: 2\nstorage:\n  path: a\nagent:\n  maxturn: 3\n")
        .unwrap_err();
    assert_has(
        typo,
        "line 5: unknown field `maxturn`; did you mean `maxTurns`?",
    );
    let provider = |profile| json!({"providers": {"profiles": {"p": profile}}});
    for (more, expected) in [
        (json!({"schemaVersion": 1}), "schemaVersion: 2"),
        (
            json!({"access": {"profile": "develop"}}),
            "did you mean `development`?",
        ),
        (
            json!({"storage": {"path": "../x"}}),
            "leaves the workspace's folder",
        ),
        (
            json!({"storage": {"path": "/x"}}),
            "leaves the workspace's folder",
        ),
        (json!({"agent": {"maxTurns": 10_001}}), "use 1 to 10000"),
        (
            json!({"models": {"roles": {"primary": "m"}}}),
            "not in models.profiles",
        ),
        (
            provider(json!({"kind": "open_ai_compatible", "baseUrl": "http://models.example/v1"})),
            "plain HTTP",
        ),
        (
            provider(json!({"credentialReference": "sk-pasted-by-mistake"})),
            "is not env:VARIABLE",
        ),
    ] {
        let error = Config::from_yaml(&document(more)).unwrap_err();
        assert!(error.kind() == ErrorKind::Config && !error.to_string().contains("sk-pasted"));
        assert_has(error, expected);
    }
}

#[test]
fn the_manuals_document_is_valid_however_it_is_saved() {
    let text = include_str!("../../docs/configuration.md")
        .split("```")
        .nth(1)
        .unwrap()
        .trim_start_matches("yaml\n");
    let shown = Config::from_yaml(text).unwrap().to_yaml().unwrap();
    for saved in [
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
        format!("\n\n---\n{text}\n# 設定\n"),
        shown.clone(),
    ] {
        assert_eq!(Config::from_yaml(&saved).unwrap().to_yaml().unwrap(), shown);
    }
}

#[tokio::test]
async fn one_document_is_selected_and_only_on_request() {
    let world = World::new();
    let source = async |open: colossus_sdk::Open| {
        open.effective().await.map(|found| {
            (
                found.resolution.config_source,
                found.access_profile.as_str(),
            )
        })
    };
    assert_has(
        source(world.open().discover()).await.unwrap_err(),
        "there is no configuration",
    );
    world.write(
        "home/config.yaml",
        document(json!({"access": {"profile": "minimal"}})),
    );
    assert_eq!(
        source(world.open().discover()).await.unwrap(),
        ("global".into(), "minimal")
    );
    world.write("work/.colossus/config.yaml", document(json!({})));
    world.open().trust_repository_config().await.unwrap();
    assert_eq!(
        source(world.open().discover()).await.unwrap(),
        ("workspace".into(), "allow_all")
    );
    assert_eq!(
        source(world.open()).await.unwrap(),
        ("none".into(), "development")
    );
    assert_eq!(
        source(world.open().discover().config_file("../home/config.yaml"))
            .await
            .unwrap(),
        ("explicit".into(), "minimal")
    );
    assert!(
        source(world.open().discover().config_file("absent.yaml"))
            .await
            .is_err()
    );
    world.write("work/.colossus/config.yaml", "{");
    assert_has(
        source(world.open().discover()).await.unwrap_err(),
        ".colossus/config.yaml",
    );
    std::fs::remove_file(world.path("work/.colossus/config.yaml")).unwrap();
    world.link("work/.colossus/config.yaml", world.path("home/config.yaml"));
    assert_has(
        source(world.open().discover()).await.unwrap_err(),
        "symbolic link",
    );
}

#[tokio::test]
async fn an_unsafe_home_is_refused_and_a_state_folder_needs_none() {
    let world = World::new();
    world.write("shared/x", "");
    world.chmod("shared", 0o777);
    world.link("link", "home");
    for (home, fault) in [
        ("shared", "open to other users"),
        ("shared/home", "writable by other users"),
        ("link/", "symbolic link"),
        ("link/deeper", "symbolic link"),
    ] {
        assert_has(
            world.open().home(world.path(home)).await.unwrap_err(),
            fault,
        );
    }
    assert_has(
        world.open().home("relative").await.unwrap_err(),
        "not an absolute path",
    );
    assert!(
        Colossus::open_workspace(world.path("work"), Caller::app("../cli"))
            .home(world.path("home"))
            .await
            .is_err()
    );
    let open = world
        .open()
        .home(world.path("shared"))
        .state_dir(world.path("state"));
    open.model(Model::echo())
        .await
        .unwrap()
        .run("go")
        .await
        .unwrap();
    assert_eq!(std::fs::read_dir(world.path("shared")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_replaced_workspace_gets_a_new_partition() {
    let world = World::new();
    world
        .open()
        .model(Model::echo())
        .await
        .unwrap()
        .run("go")
        .await
        .unwrap();
    let sessions = async || {
        world
            .open()
            .await
            .unwrap()
            .sessions()
            .list()
            .await
            .unwrap()
            .len()
    };
    assert_eq!(sessions().await, 1);
    std::fs::remove_dir(world.path("work")).unwrap();
    std::fs::create_dir(world.path("work")).unwrap();
    assert_eq!(sessions().await, 0);
}

#[tokio::test]
async fn agents_md_is_a_bounded_snapshot_for_each_run() {
    let world = World::new();
    world.write("home/config.yaml", document(json!({})));
    world.write("home/AGENTS.md", utf16("\u{feff}user\r\nrules\r\n"));
    world.write("work/AGENTS.md", "old");
    let model = ScriptedModel::new()
        .call(
            "filesystem.write",
            json!({"path": "AGENTS.md", "content": "new"}),
        )
        .say("1")
        .say("2")
        .say("3");
    let colossus = world
        .open()
        .discover()
        .model(model.clone())
        .instructions("host")
        .await
        .unwrap();
    let session = colossus.run("go").await.unwrap().session_id;
    colossus.run("go").session(session).await.unwrap();
    world
        .open()
        .model(model.clone())
        .await
        .unwrap()
        .run("go")
        .await
        .unwrap();
    let sent: Vec<_> = model
        .requests()
        .into_iter()
        .map(|request| request.instructions)
        .collect();
    assert_eq!(
        sent,
        [
            "user\nrules\n\nold\n\nhost",
            "user\nrules\n\nold\n\nhost",
            "user\nrules\n\nnew\n\nhost",
            ""
        ]
    );

    let before = colossus.audit().verify().await.unwrap().event_count;
    let appended = [b"# Rules\r\n".to_vec(), utf16("Use tabs.\r\n")].concat();
    for (contents, fault) in [
        (vec![b'x'; 64 * 1024 + 1], "limit of 64 KiB"),
        (vec![0xff], "not UTF-8"),
        (appended, "not UTF-8"),
    ] {
        world.write("work/AGENTS.md", contents);
        assert_has(colossus.run("go").await.unwrap_err(), fault);
    }
    std::fs::remove_file(world.path("work/AGENTS.md")).unwrap();
    world.link("work/AGENTS.md", "../home/AGENTS.md");
    assert_has(colossus.run("go").await.unwrap_err(), "symbolic link");
    let report = json!(colossus.check_state().await.unwrap()).to_string();
    assert!(
        report.contains("AGENTS.md was rejected") && !report.contains("work/"),
        "{report}"
    );
    assert_eq!(colossus.audit().verify().await.unwrap().event_count, before);
}

#[test]
fn the_published_schema_is_current_and_completions_are_a_script() {
    let world = World::new();
    let published: serde_json::Value =
        serde_json::from_str(include_str!("../../docs/config.schema.json")).unwrap();
    assert!(
        world.cli(&["config", "schema"]).json(0) == published,
        "run `colossus config schema >docs/config.schema.json`"
    );
    world.write(
        "work/completions",
        world.cli(&["completions", "bash"]).stdout,
    );
    let line = "bash -c '. ./completions; COMP_WORDS=(colossus sess); COMP_CWORD=1; \
         _colossus colossus sess colossus; echo $COMPREPLY'";
    assert_eq!(world.bare(line), "sessions\n");
}
