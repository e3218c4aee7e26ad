//! A workflow built in Rust, with a host tool. It waits for a person while the workspace is closed.

use colossus_sdk::workflow::{Workflow, WorkflowStep};
use colossus_sdk::{ActionClass, Caller, Colossus, Cx, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize, JsonSchema)]
struct Refund {
    cents: u32,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let state = tempfile::tempdir()?;
    let refund =
        Tool::new(ActionClass::Mutation, "orders.refund", "Refund an order", async |refund: Refund, cx: Cx| {
            Ok(json!({"refunded": refund.cents, "reference": cx.idempotency_key()}))
        });
    let open = || {
        Colossus::open_workspace(".", Caller::app("com.example.refunds"))
            .tool(refund.clone())
            .allow("orders.refund")
            .state_dir(state.path())
    };

    let review = WorkflowStep::approval("review", "Refund ${{ inputs.cents }} cents?");
    let definition = Workflow::new("refund", "1")
        .capability("orders.refund")
        .step(WorkflowStep::condition("large", "inputs.cents > 5000", vec![review], vec![]))
        .step(WorkflowStep::tool("pay", "orders.refund", json!({"cents": "${{ inputs.cents }}"})))
        .step(WorkflowStep::emit("receipt", "${{ steps.pay.output }}"));

    let workflows = open().await?.workflows();
    workflows.register(definition).await?;
    let run = workflows.run("refund", "1", json!({"cents": 12_000})).await?;
    println!("{}: {}", run.status, run.waiting[0].prompt);
    drop(workflows);

    let runs = open().await?.workflows().runs();
    runs.input(run.id, None, json!(true)).await?;
    let run = runs.resume(run.id).await?;
    println!("{}: {}", run.status, run.outputs.unwrap_or_default());
    Ok(())
}
