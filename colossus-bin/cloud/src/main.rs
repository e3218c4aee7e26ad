//! The cloud control plane. It runs no model and no tool, and can do no more on a machine than that
//! machine's owner has granted.
//!
//! Browsers use the [`api`], through [`http`]. [`connectors`] dial in. Both change records by the
//! rules in [`work`], and any number of replicas share those in the [`db`].

mod api;
mod connectors;
mod db;
mod http;
mod keys;
mod metrics;
mod problem;
mod replica;
mod serve;
mod settings;
mod work;

use std::process::ExitCode;

use clap::Parser;

/// Start, follow and approve work on your own machines from a browser
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Serve browsers and connectors, until SIGTERM or Ctrl-C
    Serve(Box<settings::Settings>),
    /// Print the OpenAPI document of the HTTP API
    Openapi,
}

#[tokio::main]
async fn main() -> ExitCode {
    let ended = match Command::parse() {
        Command::Serve(settings) => serve::serve(*settings).await,
        Command::Openapi => {
            println!("{:#}", api::routes().document());
            Ok(())
        }
    };
    let Err(problem) = ended else {
        return ExitCode::SUCCESS;
    };
    match problem.detail {
        Some(detail) => eprintln!("error: {}: {detail}", problem.message),
        None => eprintln!("error: {}", problem.message),
    }
    ExitCode::FAILURE
}
