//! Asks for a Rust value instead of text: `cargo run --example typed_output [PRESET MODEL]`.
//!
//! Without arguments, the model is scripted.

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{Caller, Colossus, Model};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize, JsonSchema)]
struct Triage {
    team: Team,
    /// From 1, which can wait, to 5.
    #[schemars(range(min = 1, max = 5))]
    urgency: u8,
}

#[derive(Debug, Deserialize, JsonSchema)]
enum Team {
    Billing,
    Shipping,
}

#[tokio::main]
async fn main() -> colossus_sdk::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let model = match arguments.as_slice() {
        [preset, name] => Model::preset(preset, name),
        // The first answer is out of range, so the model is asked to correct it.
        _ => ScriptedModel::new()
            .call("final_answer", json!({"team": "Billing", "urgency": 9}))
            .call("final_answer", json!({"team": "Billing", "urgency": 4}))
            .into(),
    };
    let colossus = Colossus::open_workspace(".", Caller::app("com.example.triage"))
        .model(model)
        .in_memory()
        .await?;

    let Triage { team, urgency } = colossus
        .run("Triage this ticket: I was charged twice.")
        .output()
        .await?;
    println!("for {team:?}, with urgency {urgency}");
    Ok(())
}
