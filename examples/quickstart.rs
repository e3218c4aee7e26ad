//! An agent with one host tool and a scratch folder. One of its actions is allowed and one is
//! denied, and then the journal is checked.
//!
//! Set `OPENAI_API_KEY` or `OPENAI_BASE_URL`, and optionally `OPENAI_MODEL`, to use a real model.

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{Caller, Colossus, Model, RunEvent, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize, JsonSchema)]
struct FindOrder {
    /// The order's number.
    id: u32,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let workspace = tempfile::tempdir()?;
    let state = tempfile::tempdir()?;
    let find = async |order: FindOrder, _cx| match order.id {
        7 => Ok(json!({"id": 7, "status": "shipped", "city": "Lyon"})),
        other => Err(format!("there is no order {other}").into()),
    };

    // Reading is allowed. Writing needs an approval, and this app gives none.
    let caller = Caller::app("com.example.quickstart");
    let colossus = Colossus::open_workspace(workspace.path(), caller)
        .model(choose_model())
        .tool(Tool::read("orders.find", "Find an order", find))
        .file_tools()
        .state_dir(state.path())
        .await?;

    let mut run = colossus
        .run("Find order 7, try once to save its status in order.txt, and report.")
        .start()
        .await?;
    while let Some(event) = run.next().await {
        match event {
            RunEvent::ToolCall(call) => println!("call    {} {}", call.name, call.arguments),
            RunEvent::ToolResult(result) => {
                println!("result  {}: {}", result.status, result.content)
            }
            _ => {}
        }
    }
    println!("answer  {}", run.await?.text());
    let was_written = workspace.path().join("order.txt").exists();
    println!("file    order.txt exists: {was_written}");

    let journal = colossus.audit().verify().await?;
    println!(
        "journal verified: {}, {} records, head {}",
        journal.ok, journal.event_count, journal.head_hash
    );
    Ok(())
}

/// Returns the model that the `OPENAI_*` variables describe, or else a scripted one.
fn choose_model() -> Model {
    let has_key = variable("OPENAI_API_KEY").is_some();
    let url = variable("OPENAI_BASE_URL");
    if !has_key && url.is_none() {
        println!("Using a scripted model. Set OPENAI_API_KEY or OPENAI_BASE_URL for a real one.\n");
        return script().into();
    }

    let url = url.unwrap_or_else(|| "https://api.openai.com/v1".into());
    let name = variable("OPENAI_MODEL").unwrap_or_else(|| "gpt-4.1-mini".into());
    let model = Model::openai_compatible(url, name);
    if has_key {
        model.credential("env:OPENAI_API_KEY")
    } else {
        model
    }
}

fn script() -> ScriptedModel {
    let file = json!({"path": "order.txt", "content": "shipped"});
    ScriptedModel::new()
        .call("orders.find", json!({"id": 7}))
        .call("filesystem.write", file)
        .say("Order 7 has shipped to Lyon. I was not allowed to save that.")
}

/// Returns the value of an environment variable, unless it is unset or empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
