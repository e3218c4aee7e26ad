//! A workflow that is built in Rust and uses a host tool. It waits for a person's approval, and
//! the workspace is closed and opened again meanwhile.
//!
//! `cargo run --example refund_workflow --features workflows`

use std::path::Path;

use colossus_sdk::workflow::{Workflow, WorkflowStep};
use colossus_sdk::{ActionClass, Caller, Colossus, Cx, Open, Tool};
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

    let workflows = open(state.path()).await?.workflows();
    workflows.register(definition()).await?;
    let inputs = json!({"cents": 12_000});
    let run = workflows.run("refund", "1", inputs).await?;
    println!("{}: {}", run.status, run.waiting[0].prompt);
    // Dropping the last handle closes the workspace. The run now exists only in the state.
    drop(workflows);

    let runs = open(state.path()).await?.workflows().runs();
    runs.input(run.id, None, json!(true)).await?;
    let run = runs.resume(run.id).await?;
    println!("{}: {}", run.status, run.outputs.unwrap_or_default());
    Ok(())
}

/// Returns a workflow that pays a refund, and asks a person first if it is large.
fn definition() -> Workflow {
    let review = WorkflowStep::approval("review", "Refund ${{ inputs.cents }} cents?");
    let review_if_large =
        WorkflowStep::condition("large", "inputs.cents > 5000", vec![review], vec![]);
    let arguments = json!({"cents": "${{ inputs.cents }}"});

    Workflow::new("refund", "1")
        .capability("orders.refund")
        .step(review_if_large)
        .step(WorkflowStep::tool("pay", "orders.refund", arguments))
        .step(WorkflowStep::emit("receipt", "${{ steps.pay.output }}"))
}

/// Opens the workspace with the refund tool, and keeps its state in the folder `state`.
fn open(state: &Path) -> Open {
    let pay = async |refund: Refund, cx: Cx| {
        Ok(json!({"refunded": refund.cents, "reference": cx.idempotency_key()}))
    };
    let class = ActionClass::Mutation;
    Colossus::open_workspace(".", Caller::app("com.example.refunds"))
        .tool(Tool::new(class, "orders.refund", "Refund an order", pay))
        .allow("orders.refund")
        .state_dir(state)
}
