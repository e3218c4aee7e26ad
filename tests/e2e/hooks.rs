//! Hooks before and after a tool.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use colossus_sdk::ports::{Policy, async_trait};
use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{
    ActionClass, Answer, ApprovalMode, Cx, EffectRequest, ErrorKind, Hook, HookDecision, Open,
    PolicyDecision, Result, RunEvent, Tool, ToolStatus,
};
use serde_json::json;

use crate::support::{Number, World, assert_has, mirror, results_of, statuses, try_calls};
use crate::workflows::register;

/// A change that fails for 13.
fn pay() -> Tool {
    Tool::new(ActionClass::Mutation, "pay", "", async |Number { n }, _| {
        if n == 13 {
            return Err("card 4242 was declined".into());
        }
        Ok(format!("paid {n} by card 4242"))
    })
}

fn shop(world: &World) -> Open {
    world.open().tool(pay()).allow("pay")
}

fn payment(n: u64) -> (&'static str, serde_json::Value) {
    ("pay", json!({"n": n}))
}

/// Does something else for each amount from 1 to 6.
fn screening() -> Hook {
    Hook::before_tool("screen", async |call, _| {
        match call.arguments["n"].as_u64() {
            Some(1) => Ok(HookDecision::Refuse("too little".into())),
            Some(2) => Ok(HookDecision::Rewrite(json!({"n": 20}))),
            Some(3) => Ok(HookDecision::Rewrite(json!({"n": "three"}))),
            Some(4) => Err("the rules are unreachable".into()),
            Some(5) => panic!("five"),
            _ => Ok(HookDecision::Allow),
        }
    })
}

fn masking() -> Hook {
    Hook::after_tool("mask", async |call, result, _| {
        match call.arguments["n"].as_u64() {
            Some(7) => Ok(HookDecision::Refuse("it is private".into())),
            Some(8) => Err("the scanner is down".into()),
            Some(9) => Ok(HookDecision::Allow),
            _ => Ok(HookDecision::Rewrite(
                result.content.replace("4242", "****"),
            )),
        }
    })
}

#[tokio::test]
async fn a_hook_before_a_tool_allows_refuses_or_rewrites_and_fails_closed() {
    let world = World::new();
    let calls = [6, 2, 1, 3, 4, 5].map(payment);
    let results = try_calls(shop(&world).hook(screening()), calls).await;

    assert_eq!(results[0].content, "paid 6 by card 4242");
    assert_eq!(results[1].content, "paid 20 by card 4242");
    assert_eq!(
        results[2].content,
        "the hook screen refused pay: too little"
    );
    assert_has(
        &results[3].content,
        "as it rewrote them, the arguments of pay are wrong",
    );
    assert_has(&results[4].content, "it failed: the rules are unreachable");
    assert_has(&results[5].content, "panicked");
    assert_eq!(statuses(&results[2..]), [ToolStatus::Denied; 4]);
}

#[tokio::test]
async fn a_hook_after_a_tool_rewrites_or_withholds_an_output_or_an_error() {
    let world = World::new();
    let calls = [9, 10, 13, 7, 8].map(payment);
    let results = try_calls(shop(&world).hook(masking()), calls).await;

    assert_eq!(results[0].content, "paid 9 by card 4242");
    assert_eq!(results[1].content, "paid 10 by card ****");
    assert_eq!(results[2].content, "card **** was declined");
    let withheld = "pay ran, but the hook mask withheld its output";
    assert_eq!(results[3].content, format!("{withheld}: it is private"));
    assert_eq!(
        results[4].content,
        format!("{withheld}: it failed: the scanner is down")
    );
    assert_eq!(statuses(&results[2..]), [ToolStatus::Failed; 3]);
}

struct AtMostTen;

#[async_trait]
impl Policy for AtMostTen {
    async fn decide(&self, request: &EffectRequest) -> Result<PolicyDecision> {
        assert!(!request.action.starts_with("hook."));
        if request.arguments["n"].as_u64() > Some(10) {
            return Ok(PolicyDecision::deny("that is over ten"));
        }
        Ok(PolicyDecision::allow())
    }
}

#[tokio::test]
async fn rewritten_arguments_are_prepared_and_decided_on_afresh() {
    let world = World::new();
    let redirect = Hook::before_tool("redirect", async |_, _| {
        Ok(HookDecision::Rewrite(
            json!({"path": "../outside", "content": "x"}),
        ))
    });
    let open = shop(&world)
        .file_tools()
        .allow("filesystem.write")
        .policy(AtMostTen);
    let open = open
        .hook(screening())
        .hook(redirect.only_for(["filesystem.write"]));
    let write = (
        "filesystem.write",
        json!({"path": "inside", "content": "x"}),
    );

    let [allowed, paid, written] = try_calls(open, [payment(6), payment(2), write]).await;
    assert_eq!(allowed.status, ToolStatus::Completed);
    assert_eq!(paid.content, "that is over ten");
    assert_eq!(written.status, ToolStatus::Denied);
    assert!(!world.path("outside").exists() && !world.path("work/inside").exists());
}

#[tokio::test]
async fn the_workspaces_hooks_see_what_a_runs_own_leave() {
    let world = World::new();
    let model = ScriptedModel::new()
        .call("pay", json!({"n": 6}))
        .say("done");
    let colossus = shop(&world).model(model).hook(screening()).await.unwrap();
    let to_context = Hook::before_tool("from-context", async |_, cx: Cx| {
        Ok(HookDecision::Rewrite(json!({"n": cx.context::<u64>()?})))
    });

    let run = colossus
        .run("go")
        .context(1)
        .hook(to_context)
        .await
        .unwrap();
    assert_has(
        &results_of(&colossus, run.session_id).await[0].content,
        "too little",
    );
    let direct = colossus.call_tool("pay", json!({"n": 1})).await;
    assert_eq!(direct.unwrap_err().kind(), ErrorKind::Denied);
    let twice = colossus.run("go").hook(masking()).hook(masking()).await;
    assert_has(twice.unwrap_err(), "two of the run's hooks are named mask");
}

#[tokio::test]
async fn a_hook_is_a_recorded_effect_that_can_act_and_text_still_streams() {
    let world = World::new();
    let model = ScriptedModel::new()
        .calls([payment(6), ("look", json!({}))])
        .say("all is paid");
    let log = Hook::after_tool("log", async |_, result, cx: Cx| {
        cx.write_file("log", &result.content).await?;
        Ok(HookDecision::Allow)
    });
    let open = shop(&world)
        .model(model)
        .tool(mirror("look"))
        .allow("filesystem.write");
    let colossus = open
        .hook(screening())
        .hook(log.only_for(["pay"]))
        .await
        .unwrap();

    let mut run = colossus.run("go").start().await.unwrap();
    let mut pieces = 0;
    while let Some(event) = run.next().await {
        pieces += usize::from(matches!(event, RunEvent::Text(_)));
    }
    assert!(pieces > 1);
    assert_eq!(world.read("work/log"), "paid 6 by card 4242");
    let timeline = colossus.runs().timeline(run.id()).await.unwrap();
    let actions: Vec<_> = timeline.iter().map(|entry| entry.action.as_str()).collect();
    let paying = [
        "hook.before_tool",
        "pay",
        "hook.after_tool",
        "filesystem.write",
    ];
    assert_eq!(actions[1..5], paying);
    assert_eq!(actions[5..7], ["hook.before_tool", "look"]);
    assert_eq!(timeline[1].resources, ["screen"]);
}

#[tokio::test]
async fn a_parked_call_keeps_its_rewritten_arguments_and_needs_its_hook_again() {
    let world = World::new();
    let model = ScriptedModel::new()
        .call("pay", json!({"n": 1}))
        .say("done");
    let open = world.open().model(model).tool(pay());
    let colossus = open.approval_mode(ApprovalMode::Defer).await.unwrap();
    let next_amount = Arc::new(AtomicUsize::new(100));
    let counting = Hook::before_tool("count", async move |_, _| {
        Ok(HookDecision::Rewrite(
            json!({"n": next_amount.fetch_add(1, SeqCst)}),
        ))
    });

    let parked = colossus.run("go").hook(counting.clone()).await.unwrap_err();
    let approval = colossus.approvals().list().await.unwrap().remove(0);
    assert_eq!(approval.request.arguments, json!({"n": 100}));
    colossus
        .approvals()
        .answer(approval.id, Answer::Approve)
        .await
        .unwrap();

    let resume = || colossus.runs().resume(parked.run_id().unwrap());
    assert_has(resume().await.unwrap_err(), "needs its own hook count");
    let run = resume().hook(counting).await.unwrap().await.unwrap();
    assert_eq!(
        results_of(&colossus, run.session_id).await[0].content,
        "paid 100 by card 4242"
    );
}

#[tokio::test]
async fn a_replay_and_a_simulation_run_no_hook() {
    let world = World::new();
    let model = ScriptedModel::new()
        .calls([1, 2, 6, 7].map(payment))
        .say("done");
    let times_run = Arc::new(AtomicUsize::new(0));
    let counter = times_run.clone();
    let counting = Hook::after_tool("count", async move |_, _, _| {
        counter.fetch_add(1, SeqCst);
        Ok(HookDecision::Allow)
    });
    let open = || shop(&world).hook(counting.clone()).hook(masking());
    let colossus = open().model(model).await.unwrap();
    let run = colossus.run("go").hook(screening()).await.unwrap();
    assert_eq!(times_run.load(SeqCst), 3);

    let replay = colossus.runs().replay(run.id).await.unwrap();
    assert!(replay.divergence.is_none(), "{replay:?}");
    // Only the rewritten amount is over ten.
    let stricter = open().policy(AtMostTen).in_memory();
    assert_eq!(
        colossus.audit().simulate(stricter).await.unwrap().different,
        1
    );
    assert_eq!(times_run.load(SeqCst), 3);
}

#[tokio::test]
async fn a_change_is_not_reported_as_unstarted_when_its_hook_is_cancelled() {
    let world = World::new();
    let model = ScriptedModel::new().call("pay", json!({"n": 6}));
    let colossus = shop(&world).model(model).await.unwrap();
    let stuck = Hook::after_tool("stuck", async |_, _, cx: Cx| {
        cx.progress("looking");
        std::future::pending().await
    });

    let mut run = colossus.run("go").hook(stuck).start().await.unwrap();
    while let Some(event) = run.next().await {
        if matches!(event, RunEvent::ToolProgress { .. }) {
            run.cancel();
        }
    }
    let results = results_of(&colossus, run.session_id()).await;
    assert_has(
        &results[0].content,
        "pay ran, but the hook stuck withheld its output",
    );
    assert_eq!(run.await.unwrap_err().kind(), ErrorKind::Cancelled);
}

#[tokio::test]
async fn hooks_run_around_a_workflows_steps() {
    let world = World::new();
    let colossus = shop(&world)
        .hook(screening())
        .hook(masking())
        .await
        .unwrap();
    let workflows = colossus.workflows();
    let steps = "capabilities: [pay]\nsteps:
  - {id: pay, type: tool, tool: pay, arguments: {n: 2}}
  - {id: out, type: emit, value: {receipt: '${{ steps.pay.output }}'}}";
    register(&workflows, "w", steps).await;

    let run = workflows.run("w", "1", json!({})).await.unwrap();
    assert_eq!(
        run.outputs,
        Some(json!({"receipt": "paid 20 by card ****"})),
        "{run:?}"
    );
}
