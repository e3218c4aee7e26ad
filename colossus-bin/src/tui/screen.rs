//! The terminal. Finished rows go to its own scrollback, and only the few live rows beneath them
//! are ever redrawn.
//!
//! Between frames the hidden cursor rests on the first live row. A terminal keeps its cursor with
//! its line however it reflows, so the live rows can be found again after any resize.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::cursor::{Hide, MoveUp, Show};
use crossterm::event::{
    DisableBracketedPaste, EnableBracketedPaste, KeyboardEnhancementFlags,
    PopKeyboardEnhancementFlags, PushKeyboardEnhancementFlags,
};
use crossterm::style::{ContentStyle, Print, PrintStyledContent};
use crossterm::terminal::{
    self, BeginSynchronizedUpdate, Clear, ClearType, DisableLineWrap, EnableLineWrap,
    EndSynchronizedUpdate,
};
use crossterm::{execute, queue};
use ratatui::backend::IntoCrossterm;

use super::render::text::Row;

/// True while the terminal is in raw mode. This is global because a panic's hook must know it.
static IS_RAW: AtomicBool = AtomicBool::new(false);

/// The terminal, in raw mode until this is dropped.
pub struct Screen {
    has_colour: bool,
}

/// The columns and rows that there are to draw in.
pub struct Size {
    pub width: usize,
    pub height: usize,
}

impl Screen {
    /// Puts the terminal in raw mode, and sees that a panic restores it before its message.
    pub fn acquire() -> io::Result<Self> {
        let report_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            leave_raw_mode();
            report_panic(panic);
        }));
        // This comes first so that dropping it restores a terminal that was only half set up.
        let screen = Self {
            has_colour: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        };
        enter_raw_mode()?;
        Ok(screen)
    }

    /// Measures the terminal. Its last column is left out, because terminals differ on filling it.
    pub fn size() -> Size {
        let (columns, rows) = match terminal::size() {
            Ok((columns, rows)) if columns > 0 && rows > 0 => (columns, rows),
            _ => (80, 24),
        };
        Size {
            width: usize::from(columns.max(3) - 1),
            height: rows.into(),
        }
    }

    /// Adds `finished` to the scrollback, and shows `live` beneath it, or as much of its end as
    /// there is room for.
    pub fn draw(&self, finished: &[Row], live: &[Row]) -> io::Result<()> {
        enter_raw_mode()?;
        let live = &live[live.len().saturating_sub(Self::size().height)..];
        let mut frame = Vec::new();
        queue!(frame, BeginSynchronizedUpdate, Print('\r'))?;
        for row in finished {
            self.write_row(&mut frame, row)?;
            queue!(frame, Print("\r\n"))?;
        }

        // A terminal that finds a character wider than we do must not add a row.
        queue!(frame, DisableLineWrap)?;
        for (index, row) in live.iter().enumerate() {
            if index > 0 {
                queue!(frame, Print("\r\n"))?;
            }
            self.write_row(&mut frame, row)?;
        }
        queue!(
            frame,
            Clear(ClearType::FromCursorDown),
            EnableLineWrap,
            Print('\r')
        )?;
        if live.len() > 1 {
            queue!(frame, MoveUp(live.len() as u16 - 1))?;
        }
        queue!(frame, EndSynchronizedUpdate)?;

        let mut stdout = io::stdout();
        stdout.write_all(&frame)?;
        stdout.flush()
    }

    fn write_row(&self, frame: &mut Vec<u8>, row: &Row) -> io::Result<()> {
        queue!(frame, Clear(ClearType::CurrentLine))?;
        for span in row.iter() {
            let mut style = span.style;
            if !self.has_colour {
                style.fg = None;
                style.bg = None;
            }
            let style: ContentStyle = style.into_crossterm();
            queue!(frame, PrintStyledContent(style.apply(&span.content)))?;
        }
        Ok(())
    }

    /// Stops the process, as Ctrl-Z does in a shell. The next frame enters raw mode again.
    pub fn suspend(&self) {
        leave_raw_mode();
        #[cfg(unix)]
        let _ = rustix::process::kill_current_process_group(rustix::process::Signal::TSTP);
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        leave_raw_mode();
    }
}

fn enter_raw_mode() -> io::Result<()> {
    if IS_RAW.swap(true, Ordering::SeqCst) {
        return Ok(());
    }
    terminal::enable_raw_mode()?;
    // For Shift+Enter, where the terminal can report it.
    let _ = execute!(
        io::stdout(),
        PushKeyboardEnhancementFlags(KeyboardEnhancementFlags::DISAMBIGUATE_ESCAPE_CODES)
    );
    execute!(io::stdout(), Hide, EnableBracketedPaste)
}

fn leave_raw_mode() {
    if IS_RAW.swap(false, Ordering::SeqCst) {
        let _ = execute!(
            io::stdout(),
            Print('\r'),
            Clear(ClearType::FromCursorDown),
            DisableBracketedPaste,
            Show
        );
        let _ = execute!(io::stdout(), PopKeyboardEnhancementFlags);
        let _ = terminal::disable_raw_mode();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs util-linux's script, for a terminal"]
    fn a_panic_gives_the_terminal_back_before_its_message() {
        if std::env::var_os("COLOSSUS_TEST_PANICS").is_some() {
            std::mem::forget(Screen::acquire().unwrap());
            panic!("on purpose");
        }
        let this_test = format!(
            "'{}' --ignored --nocapture a_panic_gives; stty -a",
            std::env::current_exe().unwrap().display()
        );
        let mut script = std::process::Command::new("script");
        let output = script
            .args(["-qc", &this_test, "/dev/null"])
            .env("COLOSSUS_TEST_PANICS", "1")
            .output()
            .unwrap();
        let shown = String::from_utf8(output.stdout).unwrap();
        let places = ["\x1b[?25l", "\x1b[?25h", "on purpose", " icanon"]
            .map(|part| shown.find(part).expect(&shown));
        assert!(places.is_sorted(), "{shown:?}");
    }
}
