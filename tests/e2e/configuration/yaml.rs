//! How YAML values are read, and how a wrong one is explained.

use colossus_sdk::workflow::WorkflowSource;
use colossus_sdk::{Config, OpenApiImport, PluginSource};
use serde_json::json;

use crate::plugins::write_plugin;
use crate::support::{Server, Turn, World, assert_has, utf16};

const START: &str = "schemaVersion: 2\nstorage: {adapter: ephemeral}\n";

#[tokio::test]
async fn what_only_yaml_1_1_converts_reaches_a_provider_as_text() {
    let world = World::new();
    let server = Server::new([Turn::say("done")]);
    let text = format!(
        "\u{feff}{START}providers:\n  profiles:\n    p:\n      kind: open_ai_compatible\n      \
         baseUrl: {}/v1\n      \
         body: {{reasoning: off, language: no, batch: 2024_01, cached: true}}\n\
         models: {{profiles: {{m: {{providerProfile: p, model: m}}}}, roles: {{primary: m}}}}\n",
        server.origin
    );
    world.write("home/config.yaml", utf16(&text));
    world
        .open()
        .discover()
        .await
        .unwrap()
        .run("go")
        .await
        .unwrap();
    let sent: serde_json::Value = serde_json::from_str(&server.requests()[0].text).unwrap();
    let fields = ["reasoning", "language", "batch", "cached"].map(|name| sent[name].clone());
    assert_eq!(
        fields,
        [json!("off"), json!("no"), json!("2024_01"), json!(true)]
    );
}

#[test]
fn a_value_of_the_wrong_kind_is_explained_by_its_field() {
    for (more, expected) in [
        (
            "sandbox: {timeoutMs: 30s}",
            "line 3: sandbox.timeoutMs must be a whole number that is not negative",
        ),
        (
            "sandbox: {timeoutMs: 30_000}",
            "sandbox.timeoutMs has `_` in a number",
        ),
        (
            "sandbox: {gitWrite: yes}",
            "sandbox.gitWrite must be true or false",
        ),
        (
            "sandbox: {backend: [native]}",
            "sandbox.backend must be a single word",
        ),
        (
            "sandbox: {filesystem: [/opt]}",
            "sandbox.filesystem[0] must be a group of fields",
        ),
        (
            "sandbox: {filesystem: [{root: /opt}]}",
            "sandbox.filesystem[0] is missing the field `mode`",
        ),
        (
            "access:\n  paths:\n    deny: .env",
            "line 5: access.paths.deny must be a list",
        ),
        (
            "agent: {}\nagent: {}",
            "line 4: the document has `agent` twice",
        ),
        (
            "agent: {maxTurns: 1, maxTurns: 2}",
            "line 3: agent has `maxTurns` twice",
        ),
        ("access: {paths: {deny: [*.pem]}}", "quote text that"),
        (
            "agent: {maxCostUsd: $5}",
            "agent.maxCostUsd must be a number",
        ),
        (
            "mcp: {servers: {s: {command: [npx, -y]}}}",
            "mcp.servers.s.command must be text",
        ),
    ] {
        assert_has(
            Config::from_yaml(&format!("{START}{more}\n")).unwrap_err(),
            expected,
        );
    }
}

#[test]
fn a_group_or_a_list_whose_entries_are_commented_out_is_empty() {
    let shown = |more: &str| {
        Config::from_yaml(&format!("{START}{more}"))
            .unwrap()
            .to_yaml()
            .unwrap()
    };
    assert_eq!(
        shown("mcp:\n  # servers: {}\naccess:\n  paths:\n    deny:\n      # - .env\n"),
        shown("")
    );
}

#[tokio::test]
async fn a_workflows_error_names_its_field() {
    let workflows = World::new().open().in_memory().await.unwrap().workflows();
    let text = "apiVersion: colossus.dev/v1alpha1\nkind: Workflow\n\
         metadata: {name: w, version: 1}\n\
         steps:\n- {id: a, type: foreach, max_items: many}\n";
    let error = workflows
        .register(WorkflowSource::yaml(text))
        .await
        .unwrap_err();
    assert_has(error, "line 5: steps[0].max_items must be a whole number");
}

#[tokio::test]
async fn a_server_variable_is_used_as_it_was_typed() {
    let world = World::new();
    let integrations = world.open_with(json!({})).await.unwrap().integrations();
    let import = async |variables: &str| {
        let start = "openapi: 3.0.3\npaths: {/a: {get: {}}}\nservers:\n\
             - url: https://127.0.0.1:{port}/v{version}";
        world.write("api.yaml", format!("{start}\n  variables: {variables}\n"));
        integrations
            .import(OpenApiImport::new("shop", world.path("api.yaml")))
            .await
    };
    let imported = import("{port: {default: 8443}, version: {default: 1.10}}")
        .await
        .unwrap();
    assert_eq!(imported.base_url, "https://127.0.0.1:8443/v1.10");
    assert_has(
        import("{port: {default: 8443}}").await.unwrap_err(),
        "a variable without a default",
    );
}

#[tokio::test]
async fn a_skill_that_cannot_be_used_is_named_with_the_reason() {
    let world = World::new();
    write_plugin(&world, json!({}));
    world.write(
        "demo/skills/no/SKILL.md",
        utf16("\u{feff}--- \nname: no\ndescription: off\n--- \nRefuse."),
    );
    world.write(
        "demo/skills/list/SKILL.md",
        "---\nname: list\ndescription:\n---\n",
    );
    world.write(
        "demo/skills/tidy/skill.md",
        "---\nname: tidy\ndescription: Tidies.\n---\n",
    );
    let plugins = world.open_with(json!({})).await.unwrap().plugins();
    let found = plugins
        .validate(PluginSource::new(world.path("demo").to_str().unwrap()))
        .await
        .unwrap();
    let skills: Vec<_> = found
        .skills
        .iter()
        .map(|skill| [&*skill.name, &*skill.description])
        .collect();
    assert_eq!(skills, [["greet", "Say hello."], ["no", "off"]]);
    let [list, tidy] = &found.warnings[..] else {
        panic!("{:?}", found.warnings)
    };
    assert_has(list, "it has no description");
    assert_has(
        tidy,
        "skills/tidy/skill.md is skipped: a skill's file must be skills/NAME/SKILL.md",
    );
}

#[test]
fn a_grant_whose_path_was_left_blank_is_refused() {
    for sandbox in [
        "sandbox:\n  filesystem:\n    - root:\n      mode: write\n",
        "sandbox:\n  executables:\n    -\n",
    ] {
        let error = Config::from_yaml(&format!("{START}{sandbox}")).unwrap_err();
        assert_has(&error, "is blank");
    }
}
