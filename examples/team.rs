//! A lead agent delegates to two named agents. Each has its own model, instructions and tools.

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{Caller, Colossus, NamedAgent, RunEvent};
use serde_json::json;

const NO_TOOLS: [&str; 0] = [];

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let workspace = tempfile::tempdir()?;
    let notes = workspace.path().join("notes.md");
    std::fs::write(notes, "The launch is on 3 March.\n")?;

    let reader = NamedAgent::new("Finds facts in files")
        .role("reading")
        .tools(["filesystem.read"]);
    let writer = NamedAgent::new("Writes copy")
        .role("writing")
        .instructions("Be brief.")
        .tools(NO_TOOLS);

    // Any `Model` can take a script's place.
    let colossus = Colossus::open_workspace(workspace.path(), Caller::app("com.example.team"))
        .model(lead_script())
        .model_for("reading", reader_script())
        .model_for("writing", ScriptedModel::new().say("Built to last."))
        .file_tools()
        .agent("reader", reader)
        .agent("writer", writer)
        .in_memory()
        .await?;

    let mut run = colossus.run("Announce the launch").start().await?;
    while let Some(event) = run.next().await {
        if let RunEvent::Child(job) = event {
            let agent = job.agent.unwrap_or_default();
            println!("{agent:8} {:10} {}", job.status, job.output);
        }
    }
    println!("{}", run.await?.text());
    Ok(())
}

/// Returns a model that starts both children in one reply, and answers once it has their results.
fn lead_script() -> ScriptedModel {
    let read = json!({"agent": "reader", "task": "When does notes.md say that the launch is?"});
    let write = json!({"agent": "writer", "task": "Write a slogan for the launch"});
    ScriptedModel::new()
        .calls([("agent.delegate", read), ("agent.delegate", write)])
        .say("Both are at work.")
        .say("Coming on 3 March: built to last.")
}

fn reader_script() -> ScriptedModel {
    ScriptedModel::new()
        .call("filesystem.read", json!({"path": "notes.md"}))
        .say("On 3 March.")
}
