//! The slash commands, and how a submitted text is read as one of them or as a prompt.

use colossus_sdk::SkillEntry;
use ratatui::style::Stylize;

use crate::tui::render::text::Paragraph;

/// What a turn asks for: a prompt to the model, or one of the slash commands.
#[derive(Clone, Copy, PartialEq)]
pub enum TurnKind {
    Prompt,
    /// A skill, a command, or an MCP server's prompt.
    Skill,
    /// A line for the shell, after a `!`.
    Shell,
    Diff,
    Status,
    Rules,
    Stop,
    Help,
    New,
    Sessions,
    Resume,
    Fork,
    Undo,
    Retry,
    Output,
    Model,
    Plan,
    Goal,
    Compact,
    Attach,
    Quit,
}

/// One slash command, as `/help` lists it.
pub struct SlashCommand {
    pub name: &'static str,
    /// The name of its argument. This is in brackets if it is optional, and empty if there is none.
    argument: &'static str,
    pub help: &'static str,
    kind: TurnKind,
}

pub const COMMANDS: &[SlashCommand] = &[
    SlashCommand {
        name: "/help",
        argument: "",
        help: "Show the commands and keys",
        kind: TurnKind::Help,
    },
    SlashCommand {
        name: "/new",
        argument: "",
        help: "Start a new session",
        kind: TurnKind::New,
    },
    SlashCommand {
        name: "/sessions",
        argument: "",
        help: "Choose an earlier session to continue",
        kind: TurnKind::Sessions,
    },
    SlashCommand {
        name: "/resume",
        argument: "[ID]",
        help: "Continue that session, or the latest",
        kind: TurnKind::Resume,
    },
    SlashCommand {
        name: "/fork",
        argument: "",
        help: "Go on in a branch of this session",
        kind: TurnKind::Fork,
    },
    SlashCommand {
        name: "/undo",
        argument: "",
        help: "Put back the files that the last editing turn changed",
        kind: TurnKind::Undo,
    },
    SlashCommand {
        name: "/diff",
        argument: "",
        help: "Show the changes since the last commit",
        kind: TurnKind::Diff,
    },
    SlashCommand {
        name: "/status",
        argument: "",
        help: "Show the session, the model, the sandbox and what is running",
        kind: TurnKind::Status,
    },
    SlashCommand {
        name: "/rules",
        argument: "",
        help: "Show the commands that need no approval, and remove one",
        kind: TurnKind::Rules,
    },
    SlashCommand {
        name: "/stop",
        argument: "",
        help: "Stop a background command",
        kind: TurnKind::Stop,
    },
    SlashCommand {
        name: "/retry",
        argument: "",
        help: "Continue a turn that failed or is waiting",
        kind: TurnKind::Retry,
    },
    SlashCommand {
        name: "/output",
        argument: "",
        help: "Show all that a tool call returned",
        kind: TurnKind::Output,
    },
    SlashCommand {
        name: "/model",
        argument: "[NAME]",
        help: "Choose the model",
        kind: TurnKind::Model,
    },
    SlashCommand {
        name: "/plan",
        argument: "[TASK]",
        help: "Draft a plan without changing anything, or review the last",
        kind: TurnKind::Plan,
    },
    SlashCommand {
        name: "/goal",
        argument: "[OBJECTIVE]",
        help: "Work toward an objective over several turns, or go on with it",
        kind: TurnKind::Goal,
    },
    SlashCommand {
        name: "/compact",
        argument: "",
        help: "Replace older messages with a summary",
        kind: TurnKind::Compact,
    },
    SlashCommand {
        name: "/attach",
        argument: "PATH",
        help: "Send a text or an image with the next prompt",
        kind: TurnKind::Attach,
    },
    SlashCommand {
        name: "/quit",
        argument: "",
        help: "Leave",
        kind: TurnKind::Quit,
    },
];

/// Each key that `/help` lists, with what it does.
const KEYS: [(&str, &str); 9] = [
    ("Enter", "Send; during a run, steer it"),
    ("Tab", "Complete; during a run, queue the next turn"),
    ("Ctrl+J, Alt+Enter", "New line; so is \\ then Enter"),
    ("Up, Down", "A queued turn to edit, or earlier prompts"),
    ("@", "Name a file"),
    ("!COMMAND", "Run it in the sandbox, and tell the model"),
    ("Ctrl+G", "Write the prompt in $VISUAL or $EDITOR"),
    ("Esc", "Cancel the run"),
    ("Ctrl+C", "Cancel, clear or leave"),
];

/// One thing that the person has submitted.
pub struct Turn {
    /// The text as it was typed.
    pub text: String,
    pub kind: TurnKind,
}

impl Turn {
    /// Reads a submitted text. Fails with a message for the person if it is a mistaken command.
    pub fn parse(text: String, skills: &[SkillEntry]) -> Result<Self, String> {
        let word = text.split(char::is_whitespace).next().unwrap_or_default();
        // A first word with a second slash is a path.
        let is_command = word
            .strip_prefix('/')
            .is_some_and(|name| !name.contains('/'));
        if !is_command {
            let kind = if text.starts_with('!') {
                TurnKind::Shell
            } else {
                TurnKind::Prompt
            };
            return Ok(Self { text, kind });
        }

        let name = match word {
            "/exit" => "/quit",
            "/clear" => "/new",
            name => name,
        };
        let Some(command) = COMMANDS.iter().find(|command| command.name == name) else {
            // A server is not started only to learn its prompts.
            if word.contains(':') || skills.iter().any(|skill| skill.id == word[1..]) {
                return Ok(Self {
                    text,
                    kind: TurnKind::Skill,
                });
            }
            return Err(format!(
                "There is no such command. /help lists them; a space before {word} makes it a \
                 prompt."
            ));
        };
        let turn = Self {
            text,
            kind: command.kind,
        };
        let has_argument = !turn.argument().is_empty();
        if has_argument && command.argument.is_empty() {
            return Err(format!("{} takes nothing after it.", command.name));
        }
        if !has_argument && command.needs_argument() {
            return Err(format!("{} needs a {}.", command.name, command.argument));
        }
        Ok(turn)
    }

    /// Returns the first word without its slash.
    pub fn name(&self) -> &str {
        let word = self
            .text
            .split(char::is_whitespace)
            .next()
            .unwrap_or_default();
        word.trim_start_matches('/')
    }

    /// Returns all that follows the first word.
    pub fn argument(&self) -> &str {
        self.text
            .split_once(char::is_whitespace)
            .map_or("", |(_, rest)| rest.trim())
    }
}

impl SlashCommand {
    pub fn needs_argument(&self) -> bool {
        !self.argument.is_empty() && !self.argument.starts_with('[')
    }
}

/// Returns the lines that `/help` shows.
pub fn help() -> Vec<Paragraph> {
    let line = |usage: &str, help: &'static str| {
        Paragraph::new(format!("  {usage:19}").cyan(), [help.into()])
    };
    let mut lines = Vec::new();
    for command in COMMANDS {
        let usage = format!("{} {}", command.name, command.argument);
        lines.push(line(&usage, command.help));
    }
    lines.push(line(
        "/SKILL [ARGUMENTS]",
        "Start a skill, or a server's SERVER:PROMPT",
    ));
    lines.push(Paragraph::blank());
    lines.extend(KEYS.map(|(key, help)| line(key, help)));
    lines
}
