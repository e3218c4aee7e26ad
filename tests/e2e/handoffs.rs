//! Sessions that move from one named agent to another.

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{Caller, ErrorKind, Model, NamedAgent, Open, RunEvent, ToolStatus};
use serde_json::{Value, json};

use crate::support::{World, assert_has, mirror, results_of, statuses};

fn desk(world: &World, billing: NamedAgent) -> Open {
    let front = NamedAgent::new("Greets")
        .instructions("Be brief.")
        .tools(["faq"]);
    let billing = billing.instructions("Mind the cents.").tools(["refund"]);
    let open = world
        .open()
        .instructions("Acme.")
        .tool(mirror("faq"))
        .tool(mirror("refund"));
    open.handoff("front", front)
        .handoff("billing", billing)
        .first_agent("front")
}

fn to(agent: &str) -> Value {
    json!({"agent": agent})
}

#[tokio::test]
async fn an_agent_takes_the_session_with_its_history_and_keeps_it() {
    let world = World::new();
    let front = ScriptedModel::new()
        .call("refund", json!({}))
        .call("agent.handoff", to("billing"));
    let billing = ScriptedModel::new()
        .call("refund", json!({}))
        .say("Refunded.");
    let open = |billing: &ScriptedModel| {
        let open = desk(&world, NamedAgent::new("Invoices").role("careful"));
        open.model(front.clone())
            .model_for("careful", Model::custom("large", billing.clone()))
    };
    let colossus = open(&billing).await.unwrap();

    let mut run = colossus.run("My money").start().await.unwrap();
    let mut agents = Vec::new();
    while let Some(event) = run.next().await {
        if let RunEvent::HandedOff { agent, .. } = event {
            agents.push(agent);
        }
    }
    let run = run.await.unwrap();
    assert_eq!(agents, ["billing"]);
    assert_eq!(
        (run.agent.as_deref(), &*run.model),
        (Some("billing"), "large")
    );
    let results = results_of(&colossus, run.session_id).await;
    assert_eq!(
        statuses(&results),
        [
            ToolStatus::Denied,
            ToolStatus::Completed,
            ToolStatus::Completed
        ]
    );
    assert_eq!(front.requests()[0].tools, ["faq", "agent.handoff"]);
    let first = &billing.requests()[0];
    assert_eq!(first.tools, ["refund", "agent.handoff"]);
    assert_eq!(
        first.instructions,
        "Acme.\n\nYou are the agent billing. Mind the cents."
    );
    assert_eq!(first.messages[0].content(), "My money");
    let replay = colossus.runs().replay(run.id).await.unwrap();
    assert!(replay.divergence.is_none(), "{replay:?}");
    colossus.shutdown().await;

    // It outlasts a restart, a compaction and a fork.
    let billing = ScriptedModel::new()
        .answer(async |_| Ok(colossus_sdk::testing::ScriptedReply::new().say("Yes.")));
    let colossus = open(&billing).await.unwrap();
    for _ in 0..5 {
        colossus
            .run("More? ".repeat(200))
            .session(run.session_id)
            .await
            .unwrap();
    }
    colossus.sessions().compact(run.session_id).await.unwrap();
    let fork = colossus.sessions().fork(run.session_id).await.unwrap();
    for session in [run.session_id, fork.id] {
        let later = colossus.run("Still you?").session(session).await.unwrap();
        assert_eq!(
            (later.agent.as_deref(), &*later.output),
            (Some("billing"), "Yes.")
        );
    }
}

#[tokio::test]
async fn a_handoff_stays_within_the_callers_grant() {
    let world = World::new();
    let model = ScriptedModel::new()
        .calls([
            ("agent.handoff", to("billing")),
            ("agent.handoff", to("nobody")),
        ])
        .say("Sorry.");
    let open = desk(&world, NamedAgent::new("Invoices").role("careful")).model(model);
    let colossus = open
        .model_for("careful", ScriptedModel::new())
        .await
        .unwrap();
    let user = colossus.for_caller(Caller::user("ann").roles(["primary"]));

    let run = user.run("go").await.unwrap();
    assert_eq!(run.agent.as_deref(), Some("front"));
    assert_eq!(
        statuses(&results_of(&user, run.session_id).await),
        [ToolStatus::Denied, ToolStatus::Invalid]
    );
}

#[tokio::test]
async fn a_child_has_no_more_tools_than_the_agent_that_started_it() {
    let world = World::new();
    let model = ScriptedModel::new()
        .call("agent.delegate", json!({"task": "look"}))
        .answer(async |_| Ok(colossus_sdk::testing::ScriptedReply::new().say("done")));
    let front = NamedAgent::new("Greets").tools(["faq", "agent.delegate"]);
    let open = desk(&world, NamedAgent::new("Invoices")).handoff("front", front);
    open.model(model.clone())
        .child_agents()
        .await
        .unwrap()
        .run("go")
        .await
        .unwrap();
    let child = model
        .requests()
        .into_iter()
        .find(|seen| seen.messages[0].content() == "look");
    assert_eq!(child.unwrap().tools, ["faq"]);
}

#[tokio::test]
async fn an_agent_that_cannot_work_is_refused_when_the_workspace_opens() {
    let world = World::new();
    let faults = [
        (desk(&world, NamedAgent::new("").role("absent")), "absent"),
        (
            desk(&world, NamedAgent::new("")).first_agent("fron"),
            "fron",
        ),
    ];
    for (open, named) in faults {
        let refusal = open.model(Model::echo()).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Config);
        assert_has(refusal, named);
    }
}
