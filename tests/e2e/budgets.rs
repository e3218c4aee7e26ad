//! The budgets and deadlines of runs and callers.

use std::time::Duration;

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{Budget, Caller, ErrorKind, Model, Prices};
use serde_json::json;

use crate::support::{Server, Turn, World, assert_has, mirror};

/// Each turn uses 1,100 tokens and costs $0.0019. Every third one answers.
fn metered() -> Model {
    let mut turns = 0;
    let server = Server::answering(move |_| {
        turns += 1;
        let call = json!({"tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]});
        let usage = json!({
            "prompt_tokens": 1000,
            "completion_tokens": 100,
            "prompt_tokens_details": {"cached_tokens": 200},
        });
        let message = if turns % 3 == 0 {
            json!({"content": "done"})
        } else {
            call
        };
        Turn::json(
            200,
            json!({"choices": [{"message": message}], "usage": usage}),
        )
    });
    server
        .model()
        .prices(Prices::per_million(1.0, 10.0).cached_input(0.5))
}

#[tokio::test]
async fn a_run_that_hits_its_budget_says_which_and_can_be_continued() {
    for (budget, kind) in [
        (Budget::new().tokens(2000), ErrorKind::TokenBudget),
        (Budget::new().cost_usd(0.003), ErrorKind::CostBudget),
    ] {
        let world = World::new();
        let colossus = world
            .open()
            .model(metered())
            .tool(mirror("f"))
            .await
            .unwrap();
        let error = colossus.run("go").budget(budget).await.unwrap_err();
        assert_eq!(error.kind(), kind);
        let run = colossus
            .runs()
            .resume(error.run_id().unwrap())
            .await
            .unwrap()
            .await
            .unwrap();
        assert_eq!(
            (
                run.text(),
                run.usage.input_tokens,
                run.usage.cached_input_tokens
            ),
            ("done", 3000, 600)
        );
        assert!((run.usage.cost_usd.unwrap() - 0.0057).abs() < 1e-9);
    }
}

#[tokio::test]
async fn a_callers_budget_outlasts_runs_and_restarts_and_binds_no_sibling() {
    let world = World::new();
    let model = metered();
    let user = async |name| {
        let colossus = world
            .open()
            .model(model.clone())
            .tool(mirror("f"))
            .await
            .unwrap();
        colossus.for_caller(Caller::user(name).budget(Budget::new().tokens(3000)))
    };
    user("a").await.run("go").await.unwrap();
    assert_eq!(
        user("a").await.run("go").await.unwrap_err().kind(),
        ErrorKind::TokenBudget
    );
    user("b").await.run("go").await.unwrap();
    assert_eq!(
        world.open().await.unwrap().spent().await.unwrap().tokens,
        6600
    );
}

#[tokio::test]
async fn a_deadline_stops_a_run_and_a_cost_budget_needs_prices() {
    let world = World::new();
    let server = Server::answering(|_| Turn::hang_after("half."));
    let colossus = world
        .open()
        .model(server.model())
        .model_for("other", ScriptedModel::new())
        .await
        .unwrap();
    let late = colossus
        .run("go")
        .budget(Budget::new().deadline(Duration::from_millis(100)));
    assert_eq!(late.await.unwrap_err().kind(), ErrorKind::Deadline);
    assert_has(
        colossus
            .run("go")
            .role("other")
            .budget(Budget::new().cost_usd(1.0))
            .await
            .unwrap_err(),
        "has no prices",
    );
}
