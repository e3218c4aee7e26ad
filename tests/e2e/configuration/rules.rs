//! The names and paths in access rules, and the mistakes that are refused.

use colossus_sdk::ToolStatus::{Completed, Denied};
use colossus_sdk::{Config, ErrorKind, OpenApiImport, Verdict};
use serde_json::json;

use crate::support::{World, assert_has, document, statuses, try_calls};

#[tokio::test]
async fn a_tools_own_name_in_an_action_list_applies_to_that_tool() {
    let world = World::new();
    let calls = [
        (
            "filesystem.replace",
            json!({"path": "a", "old": "1", "new": "2"}),
        ),
        ("filesystem.write", json!({"path": "b", "content": "x"})),
    ];
    for (access, expected) in [
        (
            json!({"actions": {"deny": ["filesystem.replace"]}}),
            [Denied, Completed],
        ),
        (
            json!({"actions": {"requireApproval": ["filesystem.replace"]}}),
            [Denied, Completed],
        ),
        (
            json!({"profile": "development", "actions": {"allow": ["filesystem.replace"]}}),
            [Completed, Denied],
        ),
        (
            json!({"actions": {"allow": ["filesystem.replace"], "deny": ["filesystem.write"]}}),
            [Denied, Denied],
        ),
    ] {
        world.write("work/a", "1");
        let open = || world.open_with(json!({"access": access}));
        assert_eq!(
            statuses(&try_calls(open(), calls.clone()).await),
            expected,
            "{access}"
        );
        let tools = open().effective().await.unwrap().tools;
        let replace = tools
            .iter()
            .find(|tool| tool.id == "filesystem.replace")
            .unwrap();
        assert_eq!(replace.decision == Verdict::Allow, expected[0] == Completed);
    }
}

#[tokio::test]
async fn a_name_that_matches_nothing_is_refused() {
    let world = World::new();
    for (access, expected) in [
        (
            json!({"actions": {"deny": ["shell.rn"]}}),
            "did you mean `shell.run`?",
        ),
        (
            json!({"actions": {"requireApproval": ["filesystem.*"]}}),
            "access.actions.requireApproval lists `filesystem.*`",
        ),
        (
            json!({"actions": {"allow": ["orders.refund"]}}),
            "access.otherTools",
        ),
        (
            json!({"tools": {"exclude": ["filesystem_write"]}}),
            "did you mean `filesystem.write`?",
        ),
        (
            json!({"tools": {"include": ["provider.generate"]}}),
            "the exact name of no tool",
        ),
    ] {
        let error = world
            .open_with(json!({"access": access}))
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert_has(error, expected);
    }
    assert_has(
        world.open().deny("shell").await.unwrap_err(),
        "access.actions.deny lists `shell`",
    );
}

#[tokio::test]
async fn a_rule_may_name_a_tool_that_is_not_on_offer_here() {
    let world = World::new();
    world.write(
        "api.yaml",
        "openapi: 3.0.3\nservers: [{url: 'https://127.0.0.1'}]\n\
         paths: {/a: {put: {operationId: pay}}}",
    );
    let integrations = world.open_with(json!({})).await.unwrap().integrations();
    integrations
        .import(OpenApiImport::new("shop", world.path("api.yaml")))
        .await
        .unwrap();
    let denied = [
        "orders.refund",
        "shop.pay",
        "user.ask",
        "web.search",
        "plugin.install",
    ];
    let access = json!({"access": {"actions": {"deny": denied}, "otherTools": ["orders.refund"]}});
    world
        .open_with(access)
        .installed_extensions()
        .await
        .unwrap();
}

#[test]
fn a_mistyped_path_rule_is_refused() {
    for (rule, expected) in [
        ("secrets\\**", "backslash"),
        ("secrets ", "a space"),
        ("secrets/ key", "a space"),
        ("*.{pem, key}", "a space"),
        ("secrets, *.pem", "several rules"),
        (".env\n*.pem", "several rules"),
        ("../secrets/**", "`..`"),
        ("secrets//key", "empty"),
        ("", "empty"),
        ("null", "no value"),
        ("!public", "no exceptions"),
        ("$HOME/.ssh", "not expanded"),
    ] {
        let error = Config::from_yaml(&document(json!({"access": {"paths": {"deny": [rule]}}})))
            .unwrap_err();
        assert_has(&error, "access.paths.deny");
        assert_has(&error, expected);
    }
}

#[tokio::test]
async fn a_path_rule_can_still_name_an_unusual_file() {
    let world = World::new();
    let names = ["a,b", "my notes/x", "a.key", "end ", "~lock"];
    names
        .iter()
        .for_each(|name| world.write(&format!("work/{name}"), "private"));
    let rules = ["a[,]b", "./my notes/", "*.{pem,key}", "end[ ]", "~*"];
    let open = world.open_with(json!({"access": {"paths": {"deny": rules}}}));
    let results = try_calls(
        open,
        names.map(|path| ("filesystem.read", json!({"path": path}))),
    )
    .await;
    assert_eq!(statuses(&results), [Denied; 5]);
}
