//! A lead agent has two named agents work beside it, each with its own model, instructions and tools.

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{Caller, Colossus, NamedAgent, RunEvent};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("notes.md"), "The launch is on 3 March.\n")?;

    // Any `Model` can take a script's place.
    let lead = ScriptedModel::new()
        .calls([
            ("agent.delegate", json!({"agent": "reader", "task": "When does notes.md say that the launch is?"})),
            ("agent.delegate", json!({"agent": "writer", "task": "Write a slogan for the launch"})),
        ])
        .say("Both are at work.")
        .say("Coming on 3 March: built to last.");
    let reader = ScriptedModel::new().call("filesystem.read", json!({"path": "notes.md"})).say("On 3 March.");
    let writer = ScriptedModel::new().say("Built to last.");

    let colossus = Colossus::open_workspace(folder.path(), Caller::app("com.example.team"))
        .model(lead)
        .model_for("reading", reader)
        .model_for("writing", writer)
        .file_tools()
        .agent("reader", NamedAgent::new("Finds facts in files").role("reading").tools(["filesystem.read"]))
        .agent("writer", NamedAgent::new("Writes copy").role("writing").instructions("Be brief.").tools([""; 0]))
        .in_memory()
        .await?;

    let mut run = colossus.run("Announce the launch").start().await?;
    while let Some(event) = run.next().await {
        if let RunEvent::Child(job) = event {
            println!("{:8} {:10} {}", job.agent.unwrap_or_default(), job.status, job.output);
        }
    }
    println!("{}", run.await?.text());
    Ok(())
}
