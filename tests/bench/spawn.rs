//! Measures what a sandboxed command costs, in time and in the host's memory.
//!
//! The whole tool call is timed, with the gateway. The store is in memory, to leave out disk syncs.

use colossus_sdk::{Caller, Colossus, Command};

use crate::{compare, peak_mib};

pub async fn run() {
    let folder = tempfile::tempdir().unwrap();
    let colossus = Colossus::open_workspace(folder.path(), Caller::app("bench"))
        .shell_tools()
        .allow("shell.run")
        .in_memory()
        .await
        .unwrap();

    let small = peak_mib_for_output(&colossus, "100MB").await;
    let large = peak_mib_for_output(&colossus, "10GB").await;
    println!("peak memory, 10 GB of output over 100 MB: {large:.0} MiB against {small:.0} MiB");

    // Starting a command must not get slower as the host's memory grows.
    for gib in [0, 1] {
        let resident_memory = std::hint::black_box(vec![1_u8; gib << 30]);
        compare(
            &format!("isolated over bare `sh -c true`, {gib} GiB resident"),
            301,
            async || run_bare("true"),
            async || run_isolated(&colossus, "true").await,
        )
        .await;
        drop(resident_memory);
    }
}

/// Returns this process's peak memory while a command prints `size` of output.
async fn peak_mib_for_output(colossus: &Colossus, size: &str) -> f64 {
    peak_mib();
    run_isolated(colossus, &format!("yes | head -c {size}")).await;
    peak_mib()
}

async fn run_isolated(colossus: &Colossus, line: &str) {
    let call = colossus.call_tool("shell.run", Command::shell(line));
    let result = call.await.unwrap();
    assert!(result.starts_with(r#"{"exit_code":0"#));
}

fn run_bare(line: &str) {
    let output = std::process::Command::new("/bin/sh")
        .args(["-c", line])
        // Cargo's library path would slow only the bare command.
        .env_clear()
        .output()
        .unwrap();
    assert!(output.status.success());
}
