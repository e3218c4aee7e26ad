use std::path::PathBuf;

use clap::ValueEnum;
use colossus_sdk::{AccessProfile, ConfigInit, Effective, Error, ErrorKind, Result, SandboxProfile, StorageKeys};

use crate::args::{Global, one_of};
use crate::output::{Exit, Output, fields, or_blank, print, table};
use crate::workspace::warn;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a first configuration file; an existing one is never overwritten
    Init(Init),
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
    #[arg(long, value_name = "PROFILE", value_parser = one_of::<AccessProfile>(AccessProfile::NAMES))]
    access_profile: Option<AccessProfile>,
    /// Isolate tools; without this they can reach all that you can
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
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    match command {
        Command::Init(arguments) => {
            let path = init(arguments, global)?;
            output.show(&serde_json::json!({"path": path.to_string_lossy()}), |_| format!("wrote {}", path.display()))
        }
        Command::Show => Ok(print(&global.builder().effective().await?.config.to_yaml()?).err().unwrap_or(Exit::Done)),
        Command::Schema => output.show(&colossus_sdk::Config::json_schema(), |schema| format!("{schema:#}")),
        Command::Effective => {
            let effective = global.builder().effective().await?;
            warn(&effective.warnings);
            output.show(&effective, render)
        }
    }
}

fn init(arguments: Init, global: &Global) -> Result<PathBuf> {
    if arguments.local && global.config.is_some() {
        return Err(Error::new(ErrorKind::InvalidInput, "--local and --config each choose the file")
            .with_remedy("use one of them"));
    }
    let mut init = ConfigInit::default();
    (init.local, init.development, init.from) = (arguments.local, arguments.development, arguments.from);
    (init.path, init.access_profile) = (global.config.clone(), arguments.access_profile);
    init.sandbox_profile = arguments.sandbox_profile.map(|profile| match profile {
        Isolation::WorkspaceDevelopment => SandboxProfile::WorkspaceDevelopment,
        Isolation::OfflineDefault => SandboxProfile::OfflineDefault,
    });
    init.storage_keys = arguments.storage_keys.map(|source| match source {
        KeySource::None => StorageKeys::None,
        KeySource::Platform => StorageKeys::Platform,
        KeySource::Environment => StorageKeys::Environment,
    });
    init.write(&global.workspace)
}

fn render(effective: &Effective) -> String {
    let (found, path) =
        (&effective.resolution, |path: &Option<PathBuf>| or_blank(path.as_ref().map(|path| path.display())));
    let tools = effective.tools.iter().map(|tool| {
        [
            tool.id.clone(),
            if tool.visible { tool.decision.as_str() } else { "hidden" }.into(),
            or_blank(tool.reason.as_ref()),
        ]
    });
    fields([
        ("configuration", format!("{} ({})", path(&found.config_path), found.config_source)),
        ("home", path(&found.colossus_home)),
        ("state", path(&found.state_path)),
        ("access", effective.access_profile.to_string()),
        ("approvals", effective.approval_mode.to_string()),
        ("sandbox", effective.sandbox_backend.into()),
    ]) + "\n"
        + &table(["tool", "decision", "why"], tools)
}
