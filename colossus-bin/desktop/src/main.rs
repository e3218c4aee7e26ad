//! Colossus Desktop. It links no runtime crate, and drives a sidecar for each Workspace.
//!
//! The [`host`] does all that the page asks for. A [`front`] shows that page, in a window or in a
//! browser, and has the dialogs that the page cannot answer.

mod browse;
mod front;
mod home;
mod host;
mod import;
mod problem;
mod program;
mod settings;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Run agents in your folders, see what they changed, and approve or undo it
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// Serve the page to your browser, and ask for secrets and confirmations in this terminal
    #[arg(long)]
    web: bool,
    /// Add this folder as a Workspace, and select it
    folder: Option<PathBuf>,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let ended = if arguments.web {
        front::serve_browser(arguments.folder)
    } else {
        front::show_window(arguments.folder)
    };
    match ended {
        Ok(()) => ExitCode::SUCCESS,
        Err(problem) => {
            eprintln!("error: {}", front::printable(&problem.message));
            ExitCode::FAILURE
        }
    }
}
