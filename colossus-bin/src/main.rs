//! The `colossus` command: parse, call the SDK, render.

mod args;
mod commands;
mod help;
mod interrupts;
mod output;
#[cfg(feature = "otlp")]
mod telemetry;
mod terminal;
mod tui;
mod workspace;

use std::process::ExitCode;

use args::Cli;
use clap::FromArgMatches;
use colossus_sdk::{Error, ErrorKind};
use output::{Exit, Output};

fn main() -> ExitCode {
    #[cfg(feature = "otlp")]
    let _telemetry = telemetry::Telemetry::start();
    execute()
}

#[tokio::main(flavor = "current_thread")]
async fn execute() -> ExitCode {
    let exit = match help::command().try_get_matches().and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => {
            let output = Output::new(cli.global.output);
            commands::dispatch(cli.command, &cli.global, output).await.unwrap_or_else(|error| output.failure(&error))
        }
        Err(usage) if usage.use_stderr() && Output::new(args::format_in_raw_arguments()).is_json() => {
            Output::new(args::Format::Json)
                .failure(&Error::new(ErrorKind::InvalidInput, usage.to_string().trim_start_matches("error: ").trim()))
        }
        Err(usage) => usage.exit(),
    };
    ExitCode::from(exit as u8)
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        match error.kind() {
            ErrorKind::Config
            | ErrorKind::Unconfigured
            | ErrorKind::Credential
            | ErrorKind::InvalidInput
            | ErrorKind::WrongKey => Self::Usage,
            ErrorKind::Waiting => Self::Waiting,
            ErrorKind::OutcomeUnknown => Self::OutcomeUnknown,
            ErrorKind::Cancelled => Self::Cancelled,
            _ => Self::Failed,
        }
    }
}
