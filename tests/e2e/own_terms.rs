//! A run's local context, its own model and its tool choice.

use std::sync::atomic::{AtomicU32, Ordering};

use colossus_sdk::ports::{Policy, async_trait};
use colossus_sdk::testing::{MemoryStore, ScriptedModel};
use colossus_sdk::{
    ActionClass, Answer, ApprovalMode, Cx, EffectRequest, ErrorKind, Model, ModelSettings,
    PolicyDecision, Result, Tool, ToolChoice,
};
use serde_json::json;

use crate::support::{
    Nothing, Server, Turn, World, assert_has, entries, event_types, holds, mirror,
};

/// A value that cannot be serialized.
struct Pool(AtomicU32);

struct NeedsPool;

#[async_trait]
impl Policy for NeedsPool {
    async fn decide(&self, request: &EffectRequest) -> Result<PolicyDecision> {
        request.local_context::<Pool>()?;
        Ok(PolicyDecision::allow())
    }
}

#[tokio::test]
async fn a_local_context_reaches_tools_and_policy_and_is_needed_to_resume() {
    let world = World::new();
    let pay = Tool::new(
        ActionClass::Network,
        "pay",
        "",
        async |_: Nothing, cx: Cx| {
            assert!(cx.local_context::<String>().is_err());
            Ok(cx.local_context::<Pool>()?.0.load(Ordering::SeqCst))
        },
    );
    let model = ScriptedModel::new().call("pay", json!({})).say("done");
    let open = world
        .open()
        .model(model.clone())
        .tool(pay)
        .policy(NeedsPool);
    let colossus = open.approval_mode(ApprovalMode::Defer).await.unwrap();

    assert_eq!(
        colossus.run("go").await.unwrap_err().kind(),
        ErrorKind::Denied
    );
    let parked = colossus
        .run("go")
        .local_context(Pool(1.into()))
        .await
        .unwrap_err();
    assert_eq!(parked.kind(), ErrorKind::Waiting);
    let approval = colossus.approvals().list().await.unwrap().remove(0);
    colossus
        .approvals()
        .answer(approval.id, Answer::Approve)
        .await
        .unwrap();

    let id = approval.request.run_id.unwrap();
    let stored = event_types(&colossus).await;
    let missing = colossus.runs().resume(id).await.unwrap_err();
    assert_eq!(missing.kind(), ErrorKind::Config);
    assert_has(missing, "its local context");
    assert_eq!(event_types(&colossus).await, stored);

    let resumed = colossus.runs().resume(id).local_context(Pool(2.into()));
    resumed.await.unwrap().await.unwrap();
    assert_eq!(model.requests()[1].messages[2].content(), "2");
}

#[tokio::test]
async fn a_runs_own_model_gets_its_children_and_its_key_is_never_stored() {
    const KEY: &str = "made-up-tenant-key-0123456789";
    let world = World::new();
    let store = MemoryStore::new();
    let server = Server::new([Turn::say("Hello")]);
    let platform = ScriptedModel::new();
    let open = world.open().model(platform.clone()).store(store.clone());
    let colossus = open.child_agents().await.unwrap();

    let own = server.model().api_key(KEY);
    let run = colossus
        .run(format!("My key is {KEY}"))
        .model(own)
        .await
        .unwrap();
    assert_eq!(run.output, "Hello");
    assert_has(format!("{:?}", server.requests()[0].head), KEY);
    assert!(!entries(&store).iter().any(|(_, value)| holds(value, KEY)));

    let own = ScriptedModel::new().answer(async |request: colossus_sdk::testing::SeenRequest| {
        let reply = colossus_sdk::testing::ScriptedReply::new();
        Ok(match &request.messages[..] {
            [only] if only.content() == "go" => {
                reply.call("agent.delegate", json!({"task": "look"}))
            }
            _ => reply.say("done"),
        })
    });
    colossus.run("go").model(own.clone()).await.unwrap();
    assert!(
        own.requests()
            .iter()
            .any(|seen| seen.messages[0].content() == "look")
    );
    assert!(platform.requests().is_empty());
}

#[tokio::test]
async fn a_run_with_its_own_model_is_never_resumed_on_the_workspaces() {
    let world = World::new();
    let platform = ScriptedModel::new().say("wrong");
    let colossus = world.open().model(platform.clone()).await.unwrap();
    let failed = colossus
        .run("go")
        .model(ScriptedModel::new())
        .await
        .unwrap_err();
    let id = failed.run_id().unwrap();

    assert_has(
        colossus.runs().resume(id).await.unwrap_err(),
        "its own model",
    );
    let resumed = colossus
        .runs()
        .resume(id)
        .model(ScriptedModel::new().say("right"));
    assert_eq!(resumed.await.unwrap().await.unwrap().output, "right");
    assert!(platform.requests().is_empty());

    let unusable = Model::openai_compatible("http://example.com/v1", "any");
    let refusal = colossus.run("go").model(unusable).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Config);
}

#[tokio::test]
async fn a_demand_for_a_tool_ends_with_the_first_call() {
    let world = World::new();
    let model = ScriptedModel::new()
        .call("help.search", json!({}))
        .say("done");
    let open = world
        .open()
        .model(model.clone())
        .tool(mirror("help.search"));
    let colossus = open.await.unwrap();
    let first = |tool: &str| ModelSettings::new().tool_choice(ToolChoice::First(tool.into()));

    colossus
        .run("go")
        .model_settings(first("help.search"))
        .await
        .unwrap();
    let choices: Vec<_> = model
        .requests()
        .into_iter()
        .map(|seen| seen.settings.tool_choice)
        .collect();
    assert_eq!(choices, [first("help.search").tool_choice, None]);

    let refusal = colossus
        .run("go")
        .model_settings(first("nope"))
        .await
        .unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::InvalidInput);
    assert_eq!(colossus.runs().list().await.unwrap().len(), 1);
}
