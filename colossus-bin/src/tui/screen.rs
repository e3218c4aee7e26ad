//! The terminal. Finished rows go to its own scrollback, and only the few live rows beneath them are ever redrawn.
//!
//! Between frames the hidden cursor rests on the first live row. A terminal keeps its cursor with its line however it
//! reflows, so the live rows can be found again after any resize.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::cursor::{Hide, MoveUp, Show};
use crossterm::event::{
    DisableBracketedPaste, EnableBracketedPaste, KeyboardEnhancementFlags, PopKeyboardEnhancementFlags,
    PushKeyboardEnhancementFlags,
};
use crossterm::style::{ContentStyle, Print, PrintStyledContent};
use crossterm::terminal::{
    self, BeginSynchronizedUpdate, Clear, ClearType, DisableLineWrap, EnableLineWrap, EndSynchronizedUpdate,
};
use crossterm::{execute, queue};
use ratatui::backend::IntoCrossterm;
use ratatui::style::Style;

use super::text::Row;

/// Global, because a panic's hook must know it.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

pub struct Screen {
    has_colour: bool,
}

impl Screen {
    pub fn take() -> io::Result<Self> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            release();
            report(panic);
        }));
        let screen = Self { has_colour: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) };
        take().map(|()| screen)
    }

    /// The columns and rows to draw in. The last column stays empty, because terminals differ on filling it.
    pub fn size() -> (usize, usize) {
        let (columns, rows) = terminal::size().ok().filter(|size| size.0 > 0 && size.1 > 0).unwrap_or((80, 24));
        (usize::from(columns.max(3) - 1), rows.into())
    }

    /// Adds `finished` to the transcript, and shows `live` beneath it, or as much of its end as there is room for.
    pub fn draw(&self, finished: &[Row], live: &[Row]) -> io::Result<()> {
        take()?;
        let (mut frame, live) = (Vec::new(), &live[live.len().saturating_sub(Self::size().1)..]);
        queue!(frame, BeginSynchronizedUpdate, Print('\r'))?;
        for row in finished {
            self.write(&mut frame, row)?;
            queue!(frame, Print("\r\n"))?;
        }
        // A terminal that finds a character wider than we do must not add a row.
        queue!(frame, DisableLineWrap)?;
        for (index, row) in live.iter().enumerate() {
            queue!(frame, Print(if index == 0 { "" } else { "\r\n" }))?;
            self.write(&mut frame, row)?;
        }
        queue!(frame, Clear(ClearType::FromCursorDown), EnableLineWrap, Print('\r'))?;
        if live.len() > 1 {
            queue!(frame, MoveUp(live.len() as u16 - 1))?;
        }
        queue!(frame, EndSynchronizedUpdate)?;
        io::stdout().write_all(&frame).and_then(|()| io::stdout().flush())
    }

    fn write(&self, frame: &mut Vec<u8>, row: &Row) -> io::Result<()> {
        queue!(frame, Clear(ClearType::CurrentLine))?;
        row.iter().try_for_each(|span| {
            let style = if self.has_colour { span.style } else { Style { fg: None, bg: None, ..span.style } };
            let style: ContentStyle = style.into_crossterm();
            queue!(frame, PrintStyledContent(style.apply(&span.content)))
        })
    }

    /// Does as Ctrl-Z does in a shell. The next frame takes the terminal again.
    pub fn suspend(&self) {
        release();
        #[cfg(unix)]
        let _ = rustix::process::kill_current_process_group(rustix::process::Signal::TSTP);
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        release();
    }
}

fn take() -> io::Result<()> {
    if IS_TAKEN.swap(true, Ordering::SeqCst) {
        return Ok(());
    }
    terminal::enable_raw_mode()?;
    // For Shift+Enter, where the terminal can report it.
    let _ = execute!(io::stdout(), PushKeyboardEnhancementFlags(KeyboardEnhancementFlags::DISAMBIGUATE_ESCAPE_CODES));
    execute!(io::stdout(), Hide, EnableBracketedPaste)
}

fn release() {
    if IS_TAKEN.swap(false, Ordering::SeqCst) {
        let _ = execute!(io::stdout(), Print('\r'), Clear(ClearType::FromCursorDown), DisableBracketedPaste, Show);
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
            std::mem::forget(Screen::take().unwrap());
            panic!("on purpose");
        }
        let again =
            format!("'{}' --ignored --nocapture a_panic_gives; stty -a", std::env::current_exe().unwrap().display());
        let mut script = std::process::Command::new("script");
        let output = script.args(["-qc", &again, "/dev/null"]).env("COLOSSUS_TEST_PANICS", "1").output().unwrap();
        let shown = String::from_utf8(output.stdout).unwrap();
        let places = ["\x1b[?25l", "\x1b[?25h", "on purpose", " icanon"].map(|part| shown.find(part).expect(&shown));
        assert!(places.is_sorted(), "{shown:?}");
    }
}
