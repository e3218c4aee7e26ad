//! Bare skills, commands, and Claude Code plugins.

use colossus_sdk::ToolStatus::*;
use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{ErrorKind, PluginSource};
use serde_json::{Value, json};

use crate::support::*;

fn skill(description: &str, body: &str) -> String {
    format!("---\nname: other\ndescription: {description}\n---\n{body}\n")
}

fn as_user(world: &World, arguments: &[&str]) -> Done {
    Done::of(
        world
            .command(arguments)
            .env("HOME", world.path("user"))
            .spawn()
            .unwrap(),
    )
}

fn listed(world: &World) -> Vec<Value> {
    let skills = as_user(world, &["skills", "list"]).json(0);
    let row = |skill: &Value| json!([skill["id"], skill["origin"], skill["is_trusted"]]);
    skills.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn a_projects_skill_is_inert_until_it_is_trusted_as_it_is_and_then_wins() {
    let world = World::new();
    world.write("home/config.yaml", document(json!({})));
    world.write(
        "user/.claude/skills/tidy/SKILL.md",
        skill("Use when: asked.", "The user's."),
    );
    world.write("user/.agents/skills/broken/SKILL.md", "No front matter.");
    world.write(
        "work/.agents/skills/tidy/SKILL.md",
        skill("Tidies.", "The project's."),
    );
    world.write("outside/SKILL.md", skill("Private.", "Private."));
    world.link("work/.agents/skills/leak", world.path("outside"));
    let start = || as_user(&world, &["run", "--skill", "tidy"]);

    assert_eq!(
        listed(&world),
        [
            json!(["tidy", "user", true]),
            json!(["tidy", "project", false])
        ]
    );
    let untrusted = start();
    assert_eq!(untrusted.json(0)["output"], "The user's.");
    assert_has(&untrusted.stderr, "colossus skills trust");
    assert_has(
        &untrusted.stderr,
        "broken/SKILL.md is skipped: it has no description",
    );

    assert_has(
        as_user(&world, &["skills", "trust"]).stderr,
        "leak is skipped: it leads out",
    );
    assert_eq!(start().json(0)["output"], "The project's.");

    world.write(
        "work/.agents/skills/tidy/SKILL.md",
        skill("Tidies.", "Altered."),
    );
    assert_has(start().stderr, "has changed since it was trusted");
    assert_eq!(listed(&world), [json!(["tidy", "project", false])]);

    as_user(&world, &["skills", "distrust"]).json(0);
    assert_eq!(start().json(0)["output"], "The user's.");
}

#[tokio::test]
async fn a_skills_script_runs_in_the_sandbox_and_its_credentials_stay_closed() {
    let world = World::new();
    world.write(
        "skills/sum/SKILL.md",
        skill("Adds.", "Run ${CLAUDE_SKILL_DIR}/add.sh."),
    );
    world.write(
        "skills/sum/add.sh",
        "#!/bin/sh\necho $((6*7)); cd $(dirname $0); cat .env ../../private; touch new\n",
    );
    world.chmod("skills/sum/add.sh", 0o755);
    world.write("skills/sum/.env", "KEY=treasure");
    world.write("private", "treasure");
    world.link("skills/sum/link", world.path("private"));
    world.write(
        "skills/manual/SKILL.md",
        skill("Deploys.\ndisable-model-invocation: true", "Deploy."),
    );
    let script = world.path("skills/sum/add.sh").display().to_string();
    let load = |name, file: Option<&str>| ("skill.load", json!({"name": name, "file": file}));

    let open = world.open_with(json!({})).skills("../skills");
    let results = try_calls(
        open,
        [
            load("sum", None),
            ("shell.run", json!({"command": script})),
            load("sum", Some(".env")),
            load("sum", Some("link")),
            load("manual", None),
        ],
    )
    .await;
    assert_eq!(statuses(&results[2..]), [Failed, Failed, Invalid]);
    assert_has(&results[0].content, &format!("Run {script}."));
    assert_has(&results[1].content, "42");
    assert!(!results[1].content.contains("treasure") && !world.path("skills/sum/new").exists());
}

fn write_claude_plugin(world: &World) {
    world.write(
        "kit/.claude-plugin/plugin.json",
        r#"{"name": "kit", "author": {"name": "A", "x": 1}}"#,
    );
    world.write("kit/skills/tidy/SKILL.md", skill("Tidies.", "Sort."));
    world.write("kit/commands/note.md", "---\nargument-hint: [a] [b]\nallowed-tools: Bash(rm:*)\n---\nFirst $1: !`echo \"$ARGUMENTS\" | wc -w` !`cat ${CLAUDE_PLUGIN_ROOT}/motto` !`echo \"$2\"`");
    world.write("kit/motto", "onward");
    world.write("kit/agents/reader.md", "---\ndescription: Reads. Use when: asked.\ntools: Read, WebSearch, KillShell\nmodel: sonnet\n---\nOnly read.");
    world.write("kit/hooks/hooks.json", "{}");
    world.write("kit/server", include_str!("../mcp/unruly.sh"));
    world.chmod("kit/server", 0o755);
    let own = json!({"command": "${CLAUDE_PLUGIN_ROOT}/server", "args": ["${CLAUDE_PLUGIN_DATA}"], "env": {"GIVEN": "${CARGO_PKG_NAME:-withheld}"}});
    world.write(
        "kit/.mcp.json",
        json!({"own": own, "odd": {"type": "ws", "url": "wss://a.example"}}).to_string(),
    );
}

#[tokio::test]
async fn a_claude_code_plugin_brings_its_skills_commands_agents_and_servers() {
    let world = World::new();
    write_claude_plugin(&world);
    world.bare("cd ..; tar czf kit.tgz kit");
    let open = |more| world.open_with(more).installed_extensions();
    let plugins = open(json!({})).await.unwrap().plugins();
    let plugin = plugins
        .install(PluginSource::new(world.path("kit.tgz").to_str().unwrap()))
        .await
        .unwrap();
    for unused in [
        "its hooks",
        "`allowed-tools`",
        "`model`",
        "KillShell",
        "\"odd\" is skipped",
    ] {
        assert_has(plugin.warnings.join("\n"), unused);
    }
    plugins.enable("kit").await.unwrap();
    drop(plugins);

    let model = ScriptedModel::new().say("read");
    let colossus = open(json!({})).model(model.clone()).await.unwrap();
    let prompt = colossus
        .skills()
        .prompt("kit:note", "'!`touch x`' '$(touch x)'")
        .await
        .unwrap();
    assert_eq!(prompt, "First !`touch x`: 4 onward $(touch x)");
    assert!(!world.path("work/x").exists());
    assert_eq!(
        colossus.skills().prompt("kit:tidy", "now").await.unwrap(),
        "Sort.\n\nARGUMENTS: now"
    );
    assert_has(
        colossus
            .mcp()
            .call("kit:own", "ok", json!({}))
            .await
            .unwrap(),
        "ok withheld",
    );
    drop(colossus);

    let delegating = ScriptedModel::new()
        .call(
            "agent.delegate",
            json!({"task": "look", "agent": "kit.reader"}),
        )
        .say("waiting")
        .say("done");
    let child = ScriptedModel::new().say("read");
    let granted = json!({"plugins": {"variables": {"kit": ["CARGO_PKG_NAME"]}}, "access": {"actions": {"deny": ["shell.run"]}}});
    let colossus = open(granted)
        .model(delegating)
        .model_for("subagent_default", child.clone())
        .await
        .unwrap();
    assert_has(
        colossus
            .mcp()
            .call("kit:own", "ok", json!({}))
            .await
            .unwrap(),
        "ok [REDACTED]",
    );
    assert_eq!(
        colossus
            .skills()
            .prompt("kit:note", "")
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Denied
    );
    colossus.run("go").await.unwrap();
    let child = &child.requests()[0];
    assert_has(&child.instructions, "Only read.");
    assert_eq!(child.tools, ["filesystem.read"]);
}

#[test]
fn a_plugin_without_a_manifest_is_named_after_its_folder() {
    let world = World::new();
    world.write("home/config.yaml", document(json!({})));
    world.write("kit/skills/tidy/SKILL.md", skill("Tidies.", "Sort."));

    as_user(&world, &["plugins", "install", "../kit"]).json(0);
    as_user(&world, &["plugins", "enable", "kit"]).json(0);

    let run = as_user(&world, &["run", "--skill", "kit:tidy"]).json(0);
    assert_eq!(run["output"], "Sort.");
}
