//! Colossus Desktop. It links no runtime crate, and drives a sidecar for each Workspace.
//!
//! The [`host`] does all that the page asks for. A [`front`] shows that page, in a window or in a
//! browser, and has the dialogs that the page cannot answer.

// On Windows, this keeps a console from opening beside the window.
#![cfg_attr(feature = "window", windows_subsystem = "windows")]

mod browse;
mod cleanup;
mod front;
mod home;
mod host;
mod import;
mod platform;
mod problem;
mod program;
mod settings;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use crate::platform::{Console, use_console};

/// Run agents in your folders, see what they changed, and approve or undo it
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// Serve the page to your browser, and ask for secrets and confirmations in this terminal
    #[arg(long)]
    web: bool,
    /// For Windows's uninstaller: delete the default home, if only Desktop has used it
    #[arg(long, hide = true, exclusive = true)]
    remove_default_home: bool,
    /// Add this folder as a Workspace, and select it
    folder: Option<PathBuf>,
}

fn main() -> ExitCode {
    let arguments = Arguments::try_parse().unwrap_or_else(|help_or_mistake| {
        use_console(Console::Parent);
        help_or_mistake.exit()
    });
    let ended = if arguments.remove_default_home {
        use_console(Console::Parent);
        cleanup::remove_default_home()
    } else if arguments.web {
        use_console(Console::Own);
        front::serve_browser(arguments.folder)
    } else {
        use_console(Console::Hidden);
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
