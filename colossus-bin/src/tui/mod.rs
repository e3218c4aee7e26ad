//! `colossus tui`, the interactive interface.
//!
//! It has two halves, which only send each other [`messages`]. The [`conversation`] calls the SDK,
//! and the [`view`] holds what is on the screen. The [`event_loop`] drives both.

mod conversation;
mod editor;
mod event_loop;
mod input;
mod inspect;
mod messages;
mod render;
mod screen;
mod turns;
mod view;

use std::io::{self, IsTerminal};

use colossus_sdk::{Error, ErrorKind, Result};
use ratatui::style::Stylize;
use tokio::sync::mpsc;

use self::conversation::Conversation;
use self::input::slash::Turn;
use self::messages::{Update, view_channel};
use self::render::text::Paragraph;
use self::view::View;
use crate::args::Global;
use crate::commands::common::session::SessionToContinue;
use crate::commands::setup::guide_first_setup;
use crate::output::{Exit, Format};
use crate::terminal::{can_ask, note};

#[derive(clap::Args, Default)]
pub struct Arguments {
    /// A first prompt
    prompt: Option<String>,
    /// The model role or profile to start with [default: primary]
    #[arg(long)]
    role: Option<String>,
    /// Do not ring the terminal's bell at a question, or after a long turn
    #[arg(long)]
    no_bell: bool,
    #[command(flatten)]
    session: SessionToContinue,
}

pub async fn execute(arguments: Arguments, global: &Global) -> Result<Exit> {
    require_terminal(global)?;

    let settings = global.builder().effective().await;
    if settings.is_err_and(|error| error.kind() == ErrorKind::Unconfigured) {
        guide_first_setup(global).await?;
    }

    let (view_handle, inbox) = view_channel();
    let (request_sender, requests) = mpsc::unbounded_channel();
    let mut conversation = Conversation::open(global, view_handle, requests).await?;
    let session = arguments.session.resolve(&conversation.local).await?;
    if let Some(role) = arguments.role {
        conversation.choose_model(&role).await?;
    }
    let mut skills = conversation.local.skills().list().await.unwrap_or_default();
    skills.retain(|skill| skill.is_trusted);
    let first_turn = arguments
        .prompt
        .map(|text| Turn::parse(text, &skills))
        .transpose();
    let first_turn = first_turn.map_err(|why| Error::new(ErrorKind::InvalidInput, why))?;
    greet(&conversation);

    let completion = input::completion::Completion::new(global.workspace.clone(), skills);
    let mut view = View::new(completion, request_sender, first_turn);
    view.has_bell = !arguments.no_bell;
    let ending = event_loop::run(view, conversation.serve(session), inbox)
        .await
        .map_err(|cause| {
            Error::new(ErrorKind::Interrupted, "the terminal cannot be used").with_source(cause)
        })?;
    if let Some(id) = ending.session {
        note(&format!("\nTo continue: colossus tui --session {id}"));
    }
    Ok(ending.exit)
}

fn require_terminal(global: &Global) -> Result<()> {
    let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    let cause = if global.output == Format::Json {
        "the terminal interface has no JSON output"
    } else if !can_ask() || !io::stdout().is_terminal() || is_dumb {
        "the terminal interface needs a terminal, as its input and its output"
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::InvalidInput, cause)
        .with_remedy("use `colossus run`, which works with pipes and JSON"))
}

/// Shows the version, the folder, and any warnings about the workspace.
fn greet(conversation: &Conversation<'_>) {
    let Conversation {
        global,
        view,
        local,
        runner,
        ..
    } = conversation;
    let version = env!("CARGO_PKG_VERSION");
    let folder = std::path::absolute(&global.workspace).unwrap_or_default();
    let about = format!(" {version} · {} · /help", folder.display());
    let greeting = Paragraph::new("  ".into(), ["Colossus".bold(), about.dim()]);
    view.send(Update::Lines(vec![greeting]));

    for warning in local.effective().warnings {
        view.notify(warning.yellow());
    }
    if let Some(damage) = local.damage() {
        view.notify(damage.to_string().yellow());
    }
    if local.providers().models().is_empty() {
        let warning = "no model is configured, so this only echoes; see `colossus provider setup`";
        view.notify(warning.yellow());
    }
    if runner.is_connected() && global.approval_mode.is_some() {
        let warning =
            "the worker takes these runs, under its own approval mode if that is stricter";
        view.notify(warning.yellow());
    }
}
