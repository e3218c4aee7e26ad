//! Plugins: their manifests, skills, archives, signatures and registries.

use colossus_sdk::ToolStatus::*;
use colossus_sdk::{ErrorKind, PluginSource};
use serde_json::{Value, json};

use crate::support::*;

const SCHEMAS: &str = "https://agent-plugins.org/schemas/1.0.0";

pub fn write_plugin(world: &World, servers: Value) {
    world.write(
        "demo/plugin.json",
        json!({
            "$schema": format!("{SCHEMAS}/plugin.schema.json"),
            "name": "demo",
            "version": "1.0",
        })
        .to_string(),
    );
    world.write(
        "demo/mcp.json",
        json!({"$schema": format!("{SCHEMAS}/mcp.schema.json"), "mcpServers": servers}).to_string(),
    );
    world.write(
        "demo/skills/greet/SKILL.md",
        "\u{feff}---\r\nname: greet\r\ndescription: Say hello.\r\n---\r\nBow first.\r\n",
    );
    world.write("demo/skills/greet/references/more.md", "Then wave.");
}

fn source(world: &World, name: &str) -> PluginSource {
    PluginSource::new(world.path(name).to_str().unwrap())
}

#[tokio::test]
async fn a_plugin_runs_nothing_and_grants_nothing_and_its_skills_load_when_asked_for() {
    let world = World::new();
    let remote = Server::new([]);
    let own = json!({
        "type": "stdio",
        "command": "./bin/server",
        "args": ["."],
        "cwd": "${PLUGIN_DATA}/notes",
        "env": {"GIVEN": "host:key ${PLUGIN_ROOT}"},
    });
    write_plugin(
        &world,
        json!({"own": own, "remote": {"type": "streamable-http", "url": remote.origin}}),
    );
    world.write("demo/bin/server", include_str!("../mcp/unruly.sh"));
    world.chmod("demo/bin/server", 0o755);
    let open = || world.open_with(json!({})).installed_extensions();
    let offers = async |open: colossus_sdk::Open| {
        open.effective()
            .await
            .unwrap()
            .tools
            .into_iter()
            .find(|tool| tool.id == "skill.load" && tool.visible)
            .map(|tool| tool.spec.description)
    };
    let colossus = open().await.unwrap();
    let digest = colossus
        .plugins()
        .install(source(&world, "demo"))
        .await
        .unwrap()
        .digest;
    assert_eq!(offers(open()).await, None);
    assert_eq!(
        colossus
            .for_caller(colossus_sdk::Caller::user("u"))
            .plugins()
            .enable("demo")
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Denied
    );
    colossus.plugins().enable("demo").await.unwrap();
    assert!(
        offers(open())
            .await
            .unwrap()
            .ends_with("- demo:greet: Say hello.")
            && offers(world.open()).await.is_none()
    );

    let skill = |file: Option<&str>| ("skill.load", json!({"name": "demo:greet", "file": file}));
    let call = |server| ("mcp.call", json!({"server": server, "tool": "ok"}));
    let results = try_calls(
        open(),
        [
            skill(None),
            skill(Some("references/more.md")),
            skill(Some("../../plugin.json")),
            call("demo:own"),
            call("demo:remote"),
        ],
    )
    .await;
    assert_eq!(
        statuses(&results),
        [Completed, Completed, Failed, Completed, Denied]
    );
    assert_has(&results[0].content, "Bow first.\n\n[its folder is ");
    assert_has(&results[0].content, "reads: references/more.md]");
    let root = format!("home/plugins/demo/{}", digest.replace(':', "-"));
    assert_eq!(
        results[3].content,
        format!("ok host:key {} ", world.path(&root).display())
    );
    assert!(
        world.read("home/plugins/demo/data/notes/calls") == "ok\n" && remote.requests().is_empty()
    );
    assert_eq!(
        try_calls(world.open().installed_extensions(), [call("demo:own")]).await[0].status,
        Denied
    );

    world.write(&format!("{root}/skills/greet/SKILL.md"), "altered");
    assert_has(
        &try_calls(open(), [call("demo:own")]).await[0].content,
        "not those that were installed",
    );
    world.write("demo/more", "an update");
    assert!(
        !colossus
            .plugins()
            .install(source(&world, "demo"))
            .await
            .unwrap()
            .enabled
            && world.path("home/plugins/demo/data/notes").exists()
    );
    colossus.plugins().uninstall("demo").await.unwrap();
    assert_eq!(world.bare("ls ../home/plugins"), "");
}

#[test]
fn a_bad_manifest_rejects_a_plugin_and_a_bad_part_only_itself() {
    let world = World::new();
    let stdio = |more| merged(json!({"type": "stdio", "command": "x"}), more);
    write_plugin(
        &world,
        json!({
            "good": stdio(json!({})),
            "old": {"type": "sse", "url": "https://a.example"},
            "plain": {"type": "streamable-http", "url": "http://a.example"},
            "climbs": stdio(json!({"command": "./../x"})),
            "line": stdio(json!({"command": "x -y"})),
            "cwd": stdio(json!({"cwd": "data"})),
            "env": stdio(json!({"env": {"PLUGIN_ROOT": ""}})),
        }),
    );
    world.write(
        "demo/skills/other/SKILL.md",
        "---\nname: greet\ndescription: x\n---\n",
    );
    world.write("home/config.yaml", document(json!({})));
    let found = world.cli(&["plugins", "validate", "../demo"]).json(1);
    assert_eq!(
        (
            &found["servers"],
            found["skills"].as_array().unwrap().len(),
            found["warnings"].as_array().unwrap().len()
        ),
        (&json!({"demo:good": "x"}), 1, 7)
    );

    let good: Value = serde_json::from_str(&world.read("demo/plugin.json")).unwrap();
    for (change, says) in [
        (json!({"name": "../x"}), "not a plugin's name"),
        (json!({"$schema": "9"}), "no supported version"),
        (json!({"author": {"age": 1}}), "unknown field"),
    ] {
        world.write("demo/plugin.json", merged(good.clone(), change).to_string());
        assert_has(
            &world.cli(&["plugins", "install", "../demo"]).json(2)["error"]["message"],
            says,
        );
    }
    assert_eq!(world.cli(&["plugins", "list"]).json(0), json!([]));
}

#[tokio::test]
async fn archives_are_bounded_and_stay_in_their_folder() {
    let world = World::new();
    write_plugin(&world, json!({}));
    let plugins = world.open_with(json!({})).await.unwrap().plugins();
    world.bare(
        "cd ..; tar czf whole.tgz demo; touch escaped; \
         tar czPf climbs.tgz -C demo plugin.json ../escaped; rm escaped; \
         head -c 99 whole.tgz >cut.tgz",
    );
    assert_eq!(
        plugins
            .validate(source(&world, "whole.tgz"))
            .await
            .unwrap()
            .digest,
        plugins
            .validate(source(&world, "demo"))
            .await
            .unwrap()
            .digest
    );
    world.bare(
        "cd ..; truncate -s 129M demo/big; tar c demo | gzip -1 >bomb.tgz; rm demo/big; \
         ln -s ../work demo/link; tar czf link.tgz demo",
    );
    for (name, says) in [
        ("climbs.tgz", "leads out"),
        ("cut.tgz", "archive"),
        ("bomb.tgz", "over the limit"),
        ("link.tgz", "is a link"),
        ("demo", "leads out"),
    ] {
        assert_has(
            plugins.install(source(&world, name)).await.unwrap_err(),
            says,
        );
    }
    assert_has(
        plugins
            .install(source(&world, "whole.tgz").digest("sha256:00"))
            .await
            .unwrap_err(),
        "and not sha256:00",
    );
    assert!(!world.path("home/plugins").exists());
}

#[test]
fn trusted_keys_admit_only_what_they_signed() {
    let world = World::new();
    write_plugin(&world, json!({}));
    world.write(
        "home/config.yaml",
        document(json!({"plugins": {"trustedKeys": [hex::encode(keys().public_key())]}})),
    );
    for (archive, key) in [
        ("trusted.tgz", "env:COLOSSUS_SIGNING_KEY"),
        ("other.tgz", "env:COLOSSUS_JOURNAL_KEY"),
    ] {
        world
            .cli(&[
                "plugins",
                "package",
                "../demo",
                archive,
                "--signing-key",
                key,
            ])
            .json(0);
    }
    world.bare("mkdir altered; tar xzf trusted.tgz -C altered; touch altered/more");
    for (source, says) in [
        ("../demo", "is not signed"),
        ("other.tgz", "requires another signature"),
        ("altered", "does not fit"),
    ] {
        assert_has(world.cli(&["plugins", "install", source]).stderr, says);
    }
    world.cli(&["plugins", "install", "trusted.tgz"]).json(0);
    assert_eq!(
        world.cli(&["plugins", "enable", "demo"]).json(0)["signed_by"],
        hex::encode(keys().public_key())
    );
    world.write(
        "home/config.yaml",
        document(json!({"plugins": {"trustedKeys": [hex::encode([5; 32])]}})),
    );
    assert!(!world.cli(&["tools", "list"]).stdout.contains("skill.load"));
}

#[test]
fn a_registry_token_goes_only_to_the_registry_and_a_swapped_layer_is_refused() {
    let world = World::new();
    let storage = Server::new([Turn::raw("not the layer")]);
    world.write("home/config.yaml", document(json!({})));
    let elsewhere = format!("location: {}/blob\r\n", storage.origin);
    let registry = Server::answering(move |request| {
        match request.head.split(' ').nth(1).unwrap() {
            "/token?scope=pull" => Turn::json(200, json!({"token": "granted"})),
            _ if !request.head.contains("bearer granted") => {
                let host = request
                    .head
                    .lines()
                    .find_map(|line| line.strip_prefix("host: "))
                    .unwrap();
                Turn {
                    headers: format!(
                        "www-authenticate: Bearer realm=\"http://{host}/token\",scope=\"pull\"\r\n"
                    ),
                    ..Turn::error(401, "")
                }
            }
            "/v2/demo/manifests/latest" => {
                Turn::json(200, json!({"layers": [{"digest": "sha256:00"}]}))
            }
            _ => Turn {
                status: 307,
                headers: elsewhere.clone(),
                ..Turn::raw("")
            },
        }
    });
    assert_has(
        world
            .cli(&[
                "plugins",
                "install",
                &format!("{}/demo", registry.origin.replace("http", "oci")),
            ])
            .stderr,
        "does not match its digest",
    );
    assert!(!storage.requests()[0].head.contains("granted"));
}

#[tokio::test]
async fn a_package_leaves_out_ignored_files_and_credentials() {
    let world = World::new();
    write_plugin(
        &world,
        json!({"built": {"type": "stdio", "command": "./dist/server"}}),
    );
    for name in [
        ".env.production",
        ".npmrc",
        "deploy/prod.env",
        ".aws/credentials",
        "notes.local",
        "dist/server",
    ] {
        world.write(&format!("demo/{name}"), "private");
    }
    world.write(
        "demo/deploy/login",
        "-----BEGIN OPENSSH PRIVATE KEY-----\nprivate\n",
    );
    world.write(
        "demo/authority.pem",
        "-----BEGIN CERTIFICATE-----\npublic\n",
    );
    world.link("demo/settings", ".npmrc");
    world.write("demo/.gitignore", "*.local\r\ndist/\r\n");
    let plugins = world.open_with(json!({})).await.unwrap().plugins();
    let package = async || {
        plugins
            .package(source(&world, "demo"), world.path("demo.tgz"), None)
            .await
            .unwrap()
    };

    assert_has(&package().await.warnings[0], "keep it with .pluginignore");
    assert!(
        plugins
            .install(source(&world, "demo"))
            .await
            .unwrap()
            .warnings
            .is_empty()
    );
    world.write("demo/.pluginignore", "!dist/\n!.npmrc\nskills/\n");
    assert!(package().await.warnings.is_empty());
    assert_eq!(
        world.bare("tar tzf ../demo.tgz"),
        ".gitignore\n.pluginignore\nauthority.pem\ndist/server\nmcp.json\nplugin.json\n"
    );
}

#[tokio::test]
async fn a_skill_offers_no_file_of_credentials() {
    let world = World::new();
    write_plugin(&world, json!({}));
    world.write("demo/skills/greet/.env.production", "TOKEN=private");
    let plugins = world.open_with(json!({})).await.unwrap().plugins();
    plugins.install(source(&world, "demo")).await.unwrap();
    plugins.enable("demo").await.unwrap();
    let calls = [None, Some(".env.production")]
        .map(|file| ("skill.load", json!({"name": "demo:greet", "file": file})));
    let results = try_calls(world.open().installed_extensions(), calls).await;
    assert_eq!(statuses(&results), [Completed, Failed]);
    assert!(!results[0].content.contains(".env"));
}

#[test]
fn an_install_can_be_repeated_after_a_write_that_failed_or_was_killed() {
    for line in [
        "ulimit -f 1024; exec \"$@\"",
        "trap '' XFSZ; ulimit -f 1024; exec \"$@\"",
    ] {
        let world = World::new();
        write_plugin(&world, json!({}));
        world.write("demo/skills/greet/large", vec![b'x'; 2 << 20]);
        world.write(
            "home/config.yaml",
            document(json!({"storage": {"adapter": "ephemeral"}})),
        );
        let install = ["plugins", "install", "../demo"];
        assert!(
            !world
                .under(&["sh", "-c", line, "sh"], &install)
                .output()
                .unwrap()
                .status
                .success()
        );
        assert_eq!(world.cli(&["plugins", "list"]).json(0), json!([]));
        world.cli(&install).json(0);
        world.cli(&["plugins", "enable", "demo"]).json(0);
        assert_has(world.cli(&["tools", "list"]).stdout, "demo:greet");
    }
}

#[tokio::test]
async fn a_tool_past_the_cut_of_a_servers_list_is_not_said_not_to_exist() {
    let world = World::new();
    world.write("work/unruly.sh", include_str!("../mcp/unruly.sh"));
    let server = colossus_sdk::McpServer::stdio("sh", ["unruly.sh", ".", "endless"]);
    let colossus = world
        .open()
        .mcp_server("s", server)
        .allow("mcp.call")
        .await
        .unwrap();
    let error = colossus
        .mcp()
        .call("s", "page9999", json!({}))
        .await
        .unwrap_err();
    assert_has(error, "though it may exist: the list of s's tools was cut");
}
