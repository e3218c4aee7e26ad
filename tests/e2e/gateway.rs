//! The gateway's decisions: access profiles, policies and secrets.

use colossus_sdk::ToolStatus::{Completed, Denied, Failed, Invalid};
use colossus_sdk::ports::{Policy, async_trait};
use colossus_sdk::{
    ApprovalMode, Cx, EffectRequest, ErrorKind, Model, PolicyDecision, Result, RunEvent, Tool,
};
use serde_json::json;

use crate::support::{Nothing, Server, Turn, World, assert_has, results_of, statuses, try_calls};

const SECRET: &str = "sk-test-0123456789abcdef";

#[tokio::test]
async fn profiles_and_lists_decide_and_no_approval_overturns_a_denial() {
    use ApprovalMode::{Deny, FullAccess};
    let pinned = json!({
        "profile": "pinned",
        "tools": {"include": ["filesystem.list", "filesystem.write"]},
        "actions": {"allow": ["provider.generate", "filesystem.list"]},
    });
    for (access, mode, expected) in [
        (json!({"profile": "minimal"}), FullAccess, [Denied, Denied]),
        (
            json!({"profile": "minimal", "actions": {"allow": ["filesystem.write"]}}),
            Deny,
            [Denied, Completed],
        ),
        (json!({"profile": "development"}), Deny, [Completed, Denied]),
        (
            json!({"profile": "development"}),
            FullAccess,
            [Completed, Completed],
        ),
        (
            json!({"actions": {"requireApproval": ["filesystem.list"]}}),
            Deny,
            [Denied, Completed],
        ),
        (
            json!({"actions": {"allow": ["filesystem.write"], "deny": ["filesystem.write"]}}),
            FullAccess,
            [Completed, Denied],
        ),
        (
            json!({"tools": {"exclude": ["filesystem.write"]}}),
            FullAccess,
            [Completed, Denied],
        ),
        (pinned, FullAccess, [Completed, Denied]),
    ] {
        let world = World::new();
        let open = world
            .open_with(json!({"access": access}))
            .approval_mode(mode)
            .in_memory();
        let results = try_calls(
            open,
            [
                ("filesystem.list", json!({})),
                ("filesystem.write", json!({"path": "a", "content": ""})),
            ],
        )
        .await;
        assert_eq!(statuses(&results), expected, "{access}");
        assert_eq!(world.path("work/a").exists(), expected[1] == Completed);
    }
}

struct Rules;

#[async_trait]
impl Policy for Rules {
    async fn decide(&self, request: &EffectRequest) -> Result<PolicyDecision> {
        assert!(!request.resources.iter().any(|path| path.ends_with("panic")));
        let refused = request
            .resources
            .iter()
            .any(|path| path.ends_with("real.lock"))
            || request.arguments["new_messages"][0]["content"] == "rude";
        Ok(if refused {
            PolicyDecision::deny("not that")
        } else {
            PolicyDecision::allow()
        })
    }

    fn reviews_output(&self) -> bool {
        true
    }

    async fn review(&self, _: &EffectRequest, output: &str) -> Result<PolicyDecision> {
        Ok(if output.contains("classified") {
            PolicyDecision::deny("too sensitive")
        } else {
            PolicyDecision::allow()
        })
    }
}

#[tokio::test]
async fn a_policy_sees_targets_fails_closed_and_can_withhold_output() {
    let world = World::new();
    ["real.lock", "plans", "fine"]
        .iter()
        .zip(["x", "classified", "ok"])
        .for_each(|(name, text)| world.write(&format!("work/{name}"), text));
    world.link("work/alias", "real.lock");
    let reads =
        ["alias", "panic", "plans", "fine"].map(|path| ("filesystem.read", json!({"path": path})));
    let results = try_calls(world.open().file_tools().policy(Rules), reads).await;
    assert_eq!(statuses(&results), [Denied, Denied, Failed, Completed]);
    assert!(!results[2].content.contains("classified"));

    let colossus = world
        .open()
        .model(Model::echo())
        .policy(Rules)
        .await
        .unwrap();
    assert_eq!(
        colossus.run("rude").await.unwrap_err().kind(),
        ErrorKind::Denied
    );
    let mut run = colossus.run("this is classified").start().await.unwrap();
    assert!(matches!(
        run.next().await,
        Some(RunEvent::TurnStarted { .. })
    ));
    assert!(matches!(run.next().await, Some(RunEvent::Usage(_))));
    let Some(RunEvent::Finished(withheld)) = run.next().await else {
        panic!("text was released")
    };
    assert_eq!(
        (withheld.text(), withheld.error.as_ref().unwrap().kind()),
        ("", ErrorKind::Denied)
    );
}

#[tokio::test]
async fn a_host_tools_file_access_is_gated() {
    let world = World::new();
    world.write("work/in", "text");
    world.write("outside", "x");
    let copy = |name, from: &'static str| {
        Tool::read(name, "", async move |_: Nothing, cx: Cx| {
            Ok(cx.write_file("out", &cx.read_file(from).await?).await?)
        })
    };
    let open = || {
        world
            .open()
            .tool(copy("copy", "in"))
            .tool(copy("steal", "../outside"))
    };
    let [unapproved] = try_calls(open(), [("copy", json!({}))]).await;
    assert!(unapproved.status == Failed && !world.path("work/out").exists());
    let results = try_calls(
        open().allow("filesystem.write"),
        ["copy", "steal", "filesystem.list"].map(|name| (name, json!({}))),
    )
    .await;
    assert_eq!(
        (statuses(&results), world.read("work/out")),
        (vec![Completed, Failed, Denied], "text".into())
    );
}

#[tokio::test]
async fn a_secret_reaches_the_provider_as_a_header_and_goes_nowhere_else() {
    let world = World::new();
    let line = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC";
    world.write("work/.env", format!("KEY={SECRET}\n"));
    world.write(
        "work/key.pem",
        format!("-----BEGIN PRIVATE KEY-----\n{line}\n{line}\n-----END PRIVATE KEY-----\n"),
    );
    let server = Server::new([
        Turn::call("filesystem_read", json!({"path": ".env"})),
        Turn::call(
            "filesystem_read",
            json!({"path": "key.pem", "offset": 3, "limit": 1}),
        ),
        Turn::call("filesystem_search", json!({"pattern": "MII|KEY="})),
        Turn::call(
            "filesystem_write",
            json!({"path": ".env", "content": "KEY=[REDACTED]\nMORE=1\n"}),
        ),
        Turn::call(
            "filesystem_write",
            json!({"path": "leak", "content": SECRET}),
        ),
        Turn::deltas([
            json!({"content": format!("It is {}", &SECRET[..9])}),
            json!({"content": format!("{}.", &SECRET[9..])}),
        ]),
        Turn::json(
            401,
            json!({"error": {"message": format!("bad key {SECRET}")}}),
        ),
    ]);
    let open = world
        .open_with(json!({}))
        .model(server.model().credential("host:key"))
        .credential("key", SECRET);
    let colossus = open.state_dir(world.path("state")).await.unwrap();
    let run = colossus.run(format!("my key is {SECRET}")).await.unwrap();
    assert_eq!(run.text(), "It is [REDACTED].");
    assert_eq!(
        statuses(&results_of(&colossus, run.session_id).await),
        [Completed, Completed, Completed, Failed, Invalid]
    );
    assert_has(world.read("work/.env"), SECRET);
    let error = colossus.run("again").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Authentication);
    assert_has(&error, "bad key [REDACTED]");
    assert_has(
        &server.requests()[0].head,
        &format!("authorization: bearer {SECRET}"),
    );
    let stored = String::from_utf8_lossy(&std::fs::read(world.path("state/state.redb")).unwrap())
        .into_owned();
    assert_has(&stored, "my key is");
    for text in server
        .requests()
        .iter()
        .map(|request| request.body.to_string())
        .chain([stored])
    {
        assert!(!text.contains(SECRET) && !text.contains(line));
    }
}
