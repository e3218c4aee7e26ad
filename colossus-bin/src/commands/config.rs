//! `colossus config`: creates, trusts and inspects the configuration.

use std::path::PathBuf;

use clap::ValueEnum;
use colossus_sdk::{
    AccessProfile, Config, ConfigInit, Effective, Error, ErrorKind, Result, SandboxProfile,
    StorageKeys,
};
use serde_json::json;

use crate::args::{Global, one_of};
use crate::output::{Exit, Output, fields, or_blank, print_result, table};
use crate::workspace::warn;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a first configuration file; an existing one is never overwritten
    Init(Init),
    /// Trust the workspace's .colossus/config.yaml until it changes
    Trust,
    /// Print the configuration as YAML, with every default filled in
    Show,
    /// Show which files were chosen, and what a model may see and do
    Effective,
    /// Print the JSON Schema of the configuration, for editors
    Schema,
}

#[derive(clap::Args)]
pub struct Init {
    /// Write .colossus/config.yaml in the workspace instead of the user's file
    #[arg(long)]
    local: bool,
    /// Use a fresh state file, apart from any other configuration's
    #[arg(long)]
    development: bool,
    /// Copy this configuration, except for its storage
    #[arg(long, value_name = "PATH", requires = "development")]
    from: Option<PathBuf>,
    /// What is allowed without a listing [default: allow_all]
    #[arg(long, value_name = "PROFILE")]
    #[arg(value_parser = one_of::<AccessProfile>(AccessProfile::NAMES))]
    access_profile: Option<AccessProfile>,
    /// What tools can reach [default: workspace-development]
    #[arg(long, value_name = "PROFILE", value_enum)]
    sandbox_profile: Option<Isolation>,
    /// Encrypt and sign the state with keys from here
    #[arg(long, value_name = "SOURCE", value_enum)]
    storage_keys: Option<KeySource>,
}

#[derive(Clone, Copy, ValueEnum)]
enum KeySource {
    /// No keys
    None,
    /// The keyring, where they are made on first use
    Platform,
    /// COLOSSUS_JOURNAL_KEY and COLOSSUS_SIGNING_KEY, each 32 random bytes in hex
    Environment,
}

#[derive(Clone, Copy, ValueEnum)]
enum Isolation {
    /// The workspace is writable
    WorkspaceDevelopment,
    /// The workspace is read-only
    OfflineDefault,
    /// No sandbox: tools can reach all that you can
    DangerFullAccess,
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    match command {
        Command::Init(arguments) => {
            let path = init(arguments, global)?;
            let path = path.to_string_lossy();
            output.show(&json!({"path": path}), |_| format!("wrote {path}"))
        }
        Command::Trust => {
            let trusted = global.builder().trust_repository_config().await?;
            let path = trusted.path.to_string_lossy();
            let reply = json!({"path": path, "sha256": trusted.sha256});
            output.show(&reply, |_| {
                format!("trusted {path} (sha256 {})", trusted.sha256)
            })
        }
        Command::Show => {
            let effective = global.builder().effective().await?;
            Ok(print_result(&effective.config.to_yaml()?))
        }
        Command::Effective => {
            let effective = global.builder().effective().await?;
            warn(&effective.warnings);
            output.show(&effective, describe_effective)
        }
        Command::Schema => output.show(&Config::json_schema(), |schema| format!("{schema:#}")),
    }
}

/// Writes a first configuration file, and returns its path.
fn init(arguments: Init, global: &Global) -> Result<PathBuf> {
    if arguments.local && global.config.is_some() {
        let message = "--local and --config each choose the file";
        return Err(Error::new(ErrorKind::InvalidInput, message).with_remedy("use one of them"));
    }

    let mut init = ConfigInit::default();
    init.path = global.config.clone();
    init.local = arguments.local;
    init.development = arguments.development;
    init.from = arguments.from;
    init.access_profile = arguments.access_profile;
    init.danger_full_access =
        matches!(arguments.sandbox_profile, Some(Isolation::DangerFullAccess));
    init.sandbox_profile = match arguments.sandbox_profile {
        Some(Isolation::WorkspaceDevelopment) => Some(SandboxProfile::WorkspaceDevelopment),
        Some(Isolation::OfflineDefault) => Some(SandboxProfile::OfflineDefault),
        Some(Isolation::DangerFullAccess) | None => None,
    };
    init.storage_keys = arguments.storage_keys.map(|source| match source {
        KeySource::None => StorageKeys::None,
        KeySource::Platform => StorageKeys::Platform,
        KeySource::Environment => StorageKeys::Environment,
    });
    init.write(&global.workspace)
}

fn describe_effective(effective: &Effective) -> String {
    let resolution = &effective.resolution;
    let display = |path: &Option<PathBuf>| or_blank(path.as_ref().map(|path| path.display()));
    let config_path = display(&resolution.config_path);
    let summary = fields([
        (
            "configuration",
            format!("{config_path} ({})", resolution.config_source),
        ),
        ("home", display(&resolution.colossus_home)),
        ("state", display(&resolution.state_path)),
        ("access", effective.access_profile.to_string()),
        ("approvals", effective.approval_mode.to_string()),
        ("sandbox", effective.sandbox_backend.clone()),
    ]);

    let tools = effective.tools.iter().map(|tool| {
        let decision = if tool.visible {
            tool.decision.as_str()
        } else {
            "hidden"
        };
        [
            tool.id.clone(),
            decision.into(),
            or_blank(tool.reason.as_ref()),
        ]
    });
    summary + "\n" + &table(["tool", "decision", "why"], tools)
}
