//! `colossus tui`. The conversation calls the SDK, the view holds what is on the screen, and this joins the two.

mod cards;
mod completion;
mod composer;
mod conversation;
mod desk;
mod highlight;
mod markdown;
mod menu;
mod queue;
mod reply;
mod screen;
mod slash;
mod status;
mod text;
mod transcript;
mod verbs;
mod view;

use std::io::{self, IsTerminal};
use std::pin::pin;
use std::time::Duration;

use colossus_sdk::{Error, ErrorKind, Result, SessionId};
use crossterm::event::{Event, EventStream, KeyCode, KeyEventKind, KeyModifiers};
use futures_util::StreamExt;
use ratatui::style::Stylize;
use tokio::sync::mpsc;
use tokio::time::Instant;

use self::conversation::Conversation;
use self::desk::{Desk, Question, Update};
use self::screen::Screen;
use self::slash::Turn;
use self::text::Para;
use self::view::{SPINNER_STEP, View};
use crate::args::{Format, Global};
use crate::commands::{sessions, setup};
use crate::interrupts::Interrupts;
use crate::output::Exit;
use crate::terminal::{can_ask, note};

/// The least time between frames.
const FRAME: Duration = Duration::from_millis(16);

#[derive(clap::Args)]
pub struct Arguments {
    /// A first prompt
    prompt: Option<String>,
    /// The model role or profile to start with [default: primary]
    #[arg(long)]
    role: Option<String>,
    #[command(flatten)]
    session: sessions::Continuing,
}

pub async fn execute(arguments: Arguments, global: &Global) -> Result<Exit> {
    require_terminal(global)?;
    let first =
        arguments.prompt.map(Turn::parse).transpose().map_err(|why| Error::new(ErrorKind::InvalidInput, why))?;
    if global.builder().effective().await.is_err_and(|error| error.kind() == ErrorKind::Unconfigured) {
        setup::first(global).await?;
    }
    let (desk, updates, questions) = Desk::new();
    let (orders, ordered) = mpsc::unbounded_channel();
    let mut conversation = Conversation::open(global, desk, ordered).await?;
    let session = arguments.session.in_workspace(&conversation.local).await?;
    if let Some(role) = arguments.role {
        conversation.choose_model(&role).await?;
    }
    greet(&conversation);
    let view = View::new(global.workspace.clone(), orders, first);
    let (exit, session) = interact(view, conversation.serve(session), updates, questions)
        .await
        .map_err(|cause| Error::new(ErrorKind::Interrupted, "the terminal cannot be used").with_source(cause))?;
    if let Some(id) = session {
        note(&format!("\nTo continue: colossus tui --session {id}"));
    }
    Ok(exit)
}

fn require_terminal(global: &Global) -> Result<()> {
    let refuse = |cause| {
        Err(Error::new(ErrorKind::InvalidInput, cause)
            .with_remedy("use `colossus run`, which works with pipes and JSON"))
    };
    if global.output == Format::Json {
        refuse("the terminal interface has no JSON output")
    } else if !can_ask() || !io::stdout().is_terminal() || std::env::var_os("TERM").is_some_and(|term| term == "dumb") {
        refuse("the terminal interface needs a terminal, as its input and its output")
    } else {
        Ok(())
    }
}

fn greet(Conversation { global, desk, local, runner, .. }: &Conversation<'_>) {
    let folder = global.workspace.canonicalize().unwrap_or_default();
    let about = format!(" {} · {} · /help", env!("CARGO_PKG_VERSION"), folder.display());
    desk.send(Update::Lines(vec![Para::new("  ".into(), ["Colossus".bold(), about.dim()])]));
    let mut warnings = local.effective().warnings;
    warnings.extend(local.damage().map(|damage| damage.to_string()));
    if local.providers().models().is_empty() {
        warnings.push("no model is configured, so this only echoes; see `colossus provider setup`".into());
    }
    if runner.is_connected() && global.approval_mode.is_some() {
        warnings.push("the worker takes these runs, under its own approval mode".into());
    }
    warnings.into_iter().for_each(|warning| desk.tell(warning.yellow()));
}

/// No timer runs unless a frame is due or the spinner turns.
async fn interact(
    mut view: View,
    conversation: impl Future<Output = Option<SessionId>>,
    mut updates: mpsc::UnboundedReceiver<Update>,
    mut questions: mpsc::UnboundedReceiver<Question>,
) -> io::Result<(Exit, Option<SessionId>)> {
    let mut interrupts = Interrupts::listen();
    let (screen, mut input) = (Screen::take()?, EventStream::new());
    let mut conversation = pin!(conversation);
    let (mut drawn_at, mut due) = (Instant::now(), Some(Instant::now()));
    let (mut exit, mut failure) = (Exit::Done, Ok(()));
    let mut height;
    (view.transcript.width, height) = Screen::size();
    let session = loop {
        let can_ask = view.can_ask();
        // A terminal that has gone must not keep the run from being cancelled and recorded.
        if failure.is_err() {
            view.leave();
        }
        tokio::select! {
            biased;
            () = tokio::time::sleep_until(due.unwrap_or(drawn_at)), if due.is_some() && failure.is_ok() => {
                failure = screen.draw(&view.transcript.take_finished(), &view.live(height));
                drawn_at = Instant::now();
                due = view.is_animated().then(|| drawn_at + SPINNER_STEP);
                continue;
            }
            () = interrupts.next() => {
                if std::mem::replace(&mut exit, Exit::Cancelled) == Exit::Cancelled {
                    break None;
                }
                view.leave();
            }
            Some(event) = input.next(), if failure.is_ok() => match event {
                Ok(Event::Key(key)) if key.kind != KeyEventKind::Release => match (key.code, key.modifiers) {
                    (KeyCode::Char('z'), KeyModifiers::CONTROL) => {
                        screen.suspend();
                        (view.transcript.width, height) = Screen::size();
                    }
                    (KeyCode::Char('c'), KeyModifiers::CONTROL) if view.is_leaving() => break None,
                    _ => view.press(key),
                },
                Ok(Event::Paste(text)) => view.paste(&text),
                Ok(Event::Resize(..)) => (view.transcript.width, height) = Screen::size(),
                other => failure = other.map(drop),
            },
            Some(update) = updates.recv() => view.update(update),
            session = &mut conversation => break session,
            Some(question) = questions.recv(), if can_ask => {
                std::iter::from_fn(|| updates.try_recv().ok()).for_each(|update| view.update(update));
                view.ask(question);
            }
            () = view.completion.listed() => {}
        }
        due = Some(drawn_at + FRAME);
    };
    std::iter::from_fn(|| updates.try_recv().ok()).for_each(|update| view.update(update));
    let drawn = failure.and_then(|()| screen.draw(&view.transcript.take_finished(), &[]));
    if exit == Exit::Cancelled { Ok((exit, session)) } else { drawn.map(|()| (exit, session)) }
}
