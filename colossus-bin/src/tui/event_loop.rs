//! The loop that joins the keyboard, the conversation and the view, and draws the frames.

use std::io;
use std::pin::pin;
use std::time::Duration;

use colossus_sdk::SessionId;
use crossterm::event::{Event, EventStream, KeyCode, KeyEventKind, KeyModifiers};
use futures_util::StreamExt;
use ratatui::style::Stylize;
use tokio::time::{Instant, sleep_until};

use super::editor;
use super::messages::ViewInbox;
use super::screen::{Frame, Screen};
use super::view::{SPINNER_STEP, View};
use crate::interrupts::Interrupts;
use crate::output::Exit;

/// The least time between two frames.
const FRAME_INTERVAL: Duration = Duration::from_millis(16);

/// How the interface ended.
pub struct Ending {
    pub exit: Exit,
    /// The session that the person could continue.
    pub session: Option<SessionId>,
}

/// Runs the interface until the conversation ends, or the person will not wait for that. Fails if
/// the terminal cannot be used. No timer runs unless a frame is due or the spinner turns.
pub async fn run(
    mut view: View,
    conversation: impl Future<Output = Option<SessionId>>,
    mut inbox: ViewInbox,
) -> io::Result<Ending> {
    let mut interrupts = Interrupts::listen();
    let mut screen = Screen::acquire()?;
    let mut input = EventStream::new();
    let mut conversation = pin!(conversation);
    let mut height = fit_to_screen(&mut view);
    let mut drawn_at = Instant::now();
    let mut next_frame = Some(drawn_at);
    let mut is_interrupted = false;
    let mut terminal_error = None;

    let session = loop {
        view.clear_finished_question();
        let has_terminal = terminal_error.is_none();
        // A terminal that has gone must not keep the run from being cancelled and recorded.
        if !has_terminal {
            view.leave();
        }
        let wants_frame = has_terminal && next_frame.is_some();

        tokio::select! {
            biased;
            () = sleep_until(next_frame.unwrap_or(drawn_at)), if wants_frame => {
                let finished = view.transcript.take_finished();
                let frame = Frame {
                    finished: &finished,
                    live: &view.live_rows(height),
                    has_cursor: view.wants_cursor(),
                    rings_bell: view.take_bell(),
                };
                terminal_error = screen.draw(&frame).err();
                drawn_at = Instant::now();
                next_frame = view.is_spinner_shown().then(|| drawn_at + SPINNER_STEP);
                continue;
            }
            () = interrupts.next() => {
                if is_interrupted {
                    break None;
                }
                is_interrupted = true;
                view.leave();
            }
            Some(event) = input.next(), if has_terminal => match event {
                Ok(Event::Key(key)) if key.kind != KeyEventKind::Release => {
                    match (key.code, key.modifiers) {
                        (KeyCode::Char('z'), KeyModifiers::CONTROL) => {
                            screen.suspend();
                            height = fit_to_screen(&mut view);
                        }
                        (KeyCode::Char('g'), KeyModifiers::CONTROL) => {
                            // The stream would take the editor's keys.
                            drop(input);
                            edit_draft(&mut view, &mut screen).await;
                            input = EventStream::new();
                            height = fit_to_screen(&mut view);
                        }
                        (KeyCode::Char('c'), KeyModifiers::CONTROL) if view.is_leaving() => {
                            break None;
                        }
                        _ => view.press(key),
                    }
                }
                Ok(Event::Paste(text)) => view.paste(&text),
                Ok(Event::Resize(..)) => height = fit_to_screen(&mut view),
                Ok(_) => {}
                Err(error) => terminal_error = Some(error),
            },
            Some(update) = inbox.updates.recv() => view.update(update),
            session = &mut conversation => break session,
            Some(question) = inbox.questions.recv(), if !view.has_question() => {
                apply_waiting_updates(&mut inbox, &mut view);
                view.open_question(question);
            }
            () = view.completion.receive_paths() => {}
        }
        next_frame = Some(drawn_at + FRAME_INTERVAL);
    };

    apply_waiting_updates(&mut inbox, &mut view);
    let last_frame = match terminal_error {
        Some(error) => Err(error),
        None => screen.draw(&Frame {
            finished: &view.transcript.take_finished(),
            ..Frame::default()
        }),
    };
    // After a hang-up the terminal has gone, which is then no further failure.
    let exit = if is_interrupted {
        Exit::Cancelled
    } else {
        last_frame?;
        Exit::Done
    };
    Ok(Ending { exit, session })
}

/// Hands the terminal to the person's editor, and makes what they save the draft.
async fn edit_draft(view: &mut View, screen: &mut Screen) {
    screen.release();
    let draft = view.composer.text();
    let edited = tokio::task::spawn_blocking(move || editor::edit(&draft)).await;
    match edited.map_err(io::Error::other).flatten() {
        Ok(text) => view.composer.set_text(&text),
        Err(error) => view
            .transcript
            .show_notice(format!("The editor cannot be used: {error}").red()),
    }
}

/// Gives the view the screen's width, and returns its height.
fn fit_to_screen(view: &mut View) -> usize {
    let size = Screen::size();
    view.transcript.width = size.width;
    size.height
}

fn apply_waiting_updates(inbox: &mut ViewInbox, view: &mut View) {
    while let Ok(update) = inbox.updates.try_recv() {
        view.update(update);
    }
}
