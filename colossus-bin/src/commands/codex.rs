//! `colossus codex`: signs in with ChatGPT by running the Codex CLI.

use std::process::Stdio;

use colossus_sdk::{Error, ErrorKind, Result};

use crate::output::{Exit, Output};
use crate::platform::SCRIPT_ENDING;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Sign in
    Login {
        /// Use a code on another device instead of a browser here
        #[arg(long)]
        device_auth: bool,
    },
    /// Say whether you are signed in; exits 1 if not
    Status,
    /// Sign out
    Logout,
}

pub fn execute(command: Command, output: Output) -> Result<Exit> {
    let arguments: &[&str] = match command {
        Command::Login { device_auth: false } => &["login"],
        Command::Login { device_auth: true } => &["login", "--device-auth"],
        Command::Status => &["login", "status"],
        Command::Logout => &["logout"],
    };
    let mut codex = std::process::Command::new(format!("codex{SCRIPT_ENDING}"));
    // Colossus can read the sign-in only from the file.
    codex
        .args(["-c", "cli_auth_credentials_store=\"file\""])
        .args(arguments)
        .stdout(Stdio::from(std::io::stderr()));
    let status = codex.status().map_err(|cause| {
        Error::new(ErrorKind::Config, "cannot start the Codex CLI")
            .with_source(cause)
            .with_remedy("install it with `npm install -g @openai/codex`")
    })?;
    let reply = serde_json::json!({"ok": status.success()});
    Ok(output
        .show(&reply, |_| String::new())?
        .or_failed_unless(status.success()))
}
