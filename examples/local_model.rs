//! Streams an answer from a model on this machine: `local_model BASE_URL MODEL WINDOW PROMPT`.
//!
//! For Ollama:
//! `cargo run --example local_model http://127.0.0.1:11434/v1 qwen3 4096 "Why is the sky blue?"`

use std::io::Write;

use colossus_sdk::{Caller, Colossus, Model, RunEvent};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [url, name, window, prompt] = arguments.as_slice() else {
        return Err("usage: local_model BASE_URL MODEL WINDOW PROMPT".into());
    };

    // Give the window that the server was started with. It is often less than the model's own.
    let window: u32 = window.parse()?;
    let model = Model::openai_compatible(url, name)
        .context_window(window)
        .max_output_tokens(window / 4);
    let colossus = Colossus::open_workspace(".", Caller::app("com.example.local"))
        .model(model)
        .in_memory()
        .await?;

    let mut run = colossus.run(prompt).start().await?;
    while let Some(event) = run.next().await {
        match event {
            RunEvent::Text(text) => print!("{text}"),
            RunEvent::Retry { error, .. } => eprintln!("retrying: {}", error.message()),
            _ => {}
        }
        std::io::stdout().flush()?;
    }
    let usage = run.await?.usage;
    println!(
        "\n{} tokens in, {} out",
        usage.input_tokens, usage.output_tokens
    );
    Ok(())
}
