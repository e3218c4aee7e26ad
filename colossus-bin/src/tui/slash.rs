//! What a submitted text asks for.

use ratatui::style::Stylize;

use super::text::Para;

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Prompt,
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

pub struct Command {
    pub name: &'static str,
    pub help: &'static str,
    argument: &'static str,
    verb: Verb,
}

pub const COMMANDS: [Command; 14] = {
    const fn command(name: &'static str, argument: &'static str, verb: Verb, help: &'static str) -> Command {
        Command { name, help, argument, verb }
    }
    [
        command("/help", "", Verb::Help, "Show the commands and keys"),
        command("/new", "", Verb::New, "Start a new session"),
        command("/sessions", "", Verb::Sessions, "Choose an earlier session to continue"),
        command("/resume", "[ID]", Verb::Resume, "Continue that session, or the latest"),
        command("/fork", "", Verb::Fork, "Go on in a branch of this session"),
        command("/undo", "", Verb::Undo, "Put back the files that the last editing turn changed"),
        command("/retry", "", Verb::Retry, "Continue a turn that failed or is waiting"),
        command("/output", "", Verb::Output, "Show all that a tool call returned"),
        command("/model", "[NAME]", Verb::Model, "Choose the model"),
        command("/plan", "[TASK]", Verb::Plan, "Draft a plan without changing anything, or review the last"),
        command("/goal", "[OBJECTIVE]", Verb::Goal, "Work toward an objective over several turns, or go on with it"),
        command("/compact", "", Verb::Compact, "Replace older messages with a summary"),
        command("/attach", "PATH", Verb::Attach, "Send a text or an image with the next prompt"),
        command("/quit", "", Verb::Quit, "Leave"),
    ]
};

const KEYS: [(&str, &str); 7] = [
    ("Enter", "Send; during a run, steer it"),
    ("Tab", "Complete; during a run, queue the next turn"),
    ("Ctrl+J, Alt+Enter", "New line; so is \\ then Enter"),
    ("Up, Down", "A queued turn to edit, or earlier prompts"),
    ("@", "Name a file"),
    ("Esc", "Cancel the run"),
    ("Ctrl+C", "Cancel, clear or leave"),
];

pub struct Turn {
    /// As it was typed.
    pub text: String,
    pub verb: Verb,
}

impl Turn {
    /// A first word with a second slash is a path.
    pub fn parse(text: String) -> Result<Self, String> {
        let word = text.split(char::is_whitespace).next().unwrap_or_default();
        if word.strip_prefix('/').is_none_or(|name| name.contains('/')) {
            return Ok(Self { text, verb: Verb::Prompt });
        }
        let unknown =
            || format!("There is no such command. /help lists them; a space before {word} makes it a prompt.");
        let name = match word {
            "/exit" => "/quit",
            "/clear" => "/new",
            name => name,
        };
        let command = COMMANDS.iter().find(|command| command.name == name).ok_or_else(unknown)?;
        let turn = Self { text, verb: command.verb };
        match (command.argument, turn.argument()) {
            ("", "") => Ok(turn),
            ("", _) => Err(format!("{} takes nothing after it.", command.name)),
            (needed, "") if !needed.starts_with('[') => Err(format!("{} needs a {needed}.", command.name)),
            _ => Ok(turn),
        }
    }

    pub fn argument(&self) -> &str {
        self.text.split_once(char::is_whitespace).map_or("", |(_, rest)| rest.trim())
    }
}

pub fn needs_argument(name: &str) -> bool {
    Turn::parse(name.into()).is_err()
}

pub fn help() -> impl Iterator<Item = Para> {
    let line = |name: &str, help: &'static str| Para::new(format!("  {name:19}").cyan(), [help.into()]);
    let commands = COMMANDS.iter().map(move |each| line(&format!("{} {}", each.name, each.argument), each.help));
    commands.chain([Para::blank()]).chain(KEYS.map(|(key, help)| line(key, help)))
}
