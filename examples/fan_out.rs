//! Runs many conversations at once on one handle: `cargo run --example fan_out COUNT`.
//!
//! It works in the current folder, and finds its configuration as the command line does.

use colossus_sdk::{Caller, Colossus};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let argument = std::env::args().nth(1).unwrap_or_default();
    let Ok(count) = argument.parse::<usize>() else {
        return Err("usage: fan_out COUNT".into());
    };
    let colossus = Colossus::open_workspace(".", Caller::app("com.example.fan-out"))
        .discover()
        .await?;

    let tasks: Vec<_> = (0..count)
        .map(|_| tokio::spawn(colossus.run("go").into_future()))
        .collect();
    for task in tasks {
        let finished = task.await??;
        println!("{}", finished.text());
    }
    Ok(())
}
