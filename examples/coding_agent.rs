//! A coding agent that asks before each edit and each command, and runs commands in the sandbox.
//!
//! `OPENAI_API_KEY=... cargo run --example coding_agent -- FOLDER "Fix the failing test"`
//!
//! `OPENAI_BASE_URL` and `OPENAI_MODEL` choose another server and another model.

use std::env;
use std::io::Write;

use colossus_sdk::{Answer, Approval, Caller, Colossus, Model, RunEvent};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [folder, task] = arguments.as_slice() else {
        return Err("usage: coding_agent FOLDER TASK".into());
    };
    let colossus = Colossus::open_workspace(folder, Caller::app("com.example.coder"))
        .model(model_from_environment())
        .file_tools()
        .shell_tools()
        .on_approval(ask)
        .await?;

    let mut run = colossus.run(task).start().await?;
    while let Some(event) = run.next().await {
        match event {
            RunEvent::Text(text) | RunEvent::ToolProgress { text, .. } => show(&text),
            RunEvent::ToolResult(result) => show(&format!("[{} {}]\n", result.name, result.status)),
            _ => {}
        }
    }
    println!("\n{}", run.await?.status);
    Ok(())
}

/// Returns the model that the `OPENAI_*` variables describe. Only OpenAI itself needs a key.
fn model_from_environment() -> Model {
    let name = env::var("OPENAI_MODEL").unwrap_or_else(|_| "gpt-4.1-mini".into());
    let own_url = env::var("OPENAI_BASE_URL").ok();
    let uses_key = own_url.is_none() || env::var_os("OPENAI_API_KEY").is_some();

    let url = own_url.unwrap_or_else(|| "https://api.openai.com/v1".into());
    let model = Model::openai_compatible(url, name);
    if uses_key {
        model.credential("env:OPENAI_API_KEY")
    } else {
        model
    }
}

/// Shows the exact command or diff, and asks at the terminal. Any answer but `y` denies it.
async fn ask(approval: Approval) -> Answer {
    let action = approval.request.action;
    let preview = approval.preview.unwrap_or_default();
    show(&format!("\n{action}\n{preview}Allow it? [y/N] "));

    let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await;
    match line {
        Ok(Some(Ok(line))) if line.trim() == "y" => Answer::Approve,
        _ => Answer::Deny,
    }
}

/// Prints text from a model or a command, without the characters that could steer the terminal.
fn show(text: &str) {
    let is_unsafe = |character: char| character.is_control() && !matches!(character, '\n' | '\t');
    print!("{}", text.replace(is_unsafe, "\u{fffd}"));
    let _ = std::io::stdout().flush();
}
