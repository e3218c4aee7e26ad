//! A shell in a tmux of the test's own.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use super::{BINARY, World};

/// A terminal of 80 columns and 24 rows, which closes when this is dropped.
pub struct Terminal {
    socket: PathBuf,
}

impl Terminal {
    /// Opens a shell in the workspace, with `colossus` on its `PATH`, and enters `line`.
    pub fn start(world: &World, line: &str) -> Self {
        let terminal = Self {
            socket: world.path("tmux"),
        };
        world.write(
            "tmux.conf",
            "set -g history-limit 100000\nset -g status off\nset -s escape-time 0\n",
        );
        let path = format!(
            "{}:{}",
            BINARY.parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        let mut tmux = terminal.command();
        tmux.arg("-f").arg(world.path("tmux.conf")).args([
            "new-session",
            "-d",
            "-x",
            "80",
            "-y",
            "24",
            "env",
            "PS1=$ ",
        ]);
        tmux.args(["HISTFILE=", "bash", "--norc"])
            .current_dir(world.path("work"))
            .env_remove("NO_COLOR");
        assert!(
            tmux.env("PATH", path)
                .env("COLOSSUS_HOME", world.path("home"))
                .status()
                .unwrap()
                .success()
        );
        terminal.wait("$");
        terminal.enter(line);
        terminal
    }

    fn command(&self) -> Command {
        let mut command = Command::new("tmux");
        command
            .args(["-u", "-S"])
            .arg(&self.socket)
            .env("LANG", "C.UTF-8");
        command
    }

    /// Runs a tmux command on this terminal, and returns its output.
    pub fn tmux(&self, arguments: &[&str]) -> String {
        let output = self.command().args(arguments).output().unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// Presses a key, given by its name in tmux.
    pub fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    /// Types text, without pressing Enter.
    pub fn write(&self, text: &str) {
        self.tmux(&["send-keys", "-l", "--", text]);
    }

    /// Types a line, and presses Enter.
    pub fn enter(&self, line: &str) {
        self.write(line);
        self.press("Enter");
    }

    /// Enters a line, after the time that a person needs to read a question.
    pub fn answer(&self, text: &str) {
        std::thread::sleep(Duration::from_millis(450));
        self.enter(text);
    }

    /// Pastes text, as a bracketed paste.
    pub fn paste(&self, text: &str) {
        self.tmux(&["set-buffer", "--", text]);
        self.tmux(&["paste-buffer", "-p"]);
    }

    /// Returns the text of the scrollback and the screen.
    pub fn text(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-S", "-"])
    }

    /// Returns the scrollback and the screen, with the escape sequences of their styles.
    pub fn styled(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-e", "-S", "-"])
    }

    /// Returns the value of a tmux format, such as `#{pane_pid}`.
    pub fn is(&self, format: &str) -> String {
        self.tmux(&["display-message", "-p", format]).trim().into()
    }

    /// Returns the id of the process that the shell is running.
    pub fn pid(&self) -> String {
        std::fs::read_to_string(format!(
            "/proc/{0}/task/{0}/children",
            self.is("#{pane_pid}")
        ))
        .unwrap()
        .trim()
        .into()
    }

    /// Waits until the terminal's text meets a condition, and returns it. Panics after 30 seconds.
    #[track_caller]
    pub fn until(&self, holds: impl Fn(&str) -> bool) -> String {
        let start = Instant::now();
        loop {
            let text = self.text();
            if holds(&text) {
                return text;
            }
            assert!(
                start.elapsed() < Duration::from_secs(30),
                "it never appeared in:\n{text}"
            );
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Waits for `part` to appear, and returns the terminal's text.
    #[track_caller]
    pub fn wait(&self, part: &str) -> String {
        self.until(|text| text.contains(part))
    }

    /// Waits for `part`, and for the turn to end.
    #[track_caller]
    pub fn settle(&self, part: &str) -> String {
        self.until(|text| text.contains(part) && text.contains("Ask anything"))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.command().arg("kill-server").output();
    }
}
