//! Turns a run's events and a session's messages into what an editor shows.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use colossus_core::contracts::{Approval, Message, RunEvent, ToolCall, ToolResult, ToolStatus};
use colossus_core::domain::{clip, tail_within};
use serde::Serialize;
use serde_json::{Value, json};

use crate::adapters::hunk_texts;
use crate::adapters::process::CommandOutput;

const MAX_TITLE_BYTES: usize = 200;
/// How much of a running command's output is shown. Each update repeats all of it.
const MAX_PROGRESS_BYTES: usize = 4 << 10;
/// The arguments that say most about a call, in order.
const SUBJECTS: [&str; 6] = ["command", "pattern", "path", "url", "query", "task"];

#[derive(Serialize)]
#[serde(
    tag = "sessionUpdate",
    rename_all = "snake_case",
    rename_all_fields = "camelCase"
)]
#[expect(clippy::enum_variant_names, reason = "these are the protocol's names")]
pub(super) enum Update {
    UserMessageChunk {
        content: Text,
    },
    AgentMessageChunk {
        content: Text,
    },
    AgentThoughtChunk {
        content: Text,
    },
    ToolCall(Card),
    ToolCallUpdate(Card),
    AvailableCommandsUpdate {
        available_commands: Vec<AvailableCommand>,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "text")]
pub(super) struct Text {
    text: String,
}

#[derive(Serialize)]
pub(super) struct AvailableCommand {
    pub name: String,
    pub description: String,
}

/// What an editor shows of a tool call. In an update, what is absent stays as it was.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Card {
    tool_call_id: String,
    #[serde(flatten)]
    heading: Option<Heading>,
    status: Status,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    content: Vec<Content>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Heading {
    title: String,
    kind: Kind,
    locations: Vec<Location>,
    raw_input: Value,
}

#[derive(Serialize)]
struct Location {
    path: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Read,
    Edit,
    Search,
    Execute,
    Fetch,
    Other,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    #[default]
    Pending,
    InProgress,
    Completed,
    Failed,
}

#[derive(Serialize)]
#[serde(
    tag = "type",
    rename_all = "snake_case",
    rename_all_fields = "camelCase"
)]
enum Content {
    #[serde(rename = "content")]
    Block { content: Text },
    Diff {
        path: String,
        old_text: Option<String>,
        new_text: String,
    },
}

/// Makes the updates of one run, or of one session's history.
pub(super) struct Translator {
    workspace: PathBuf,
    /// The calls that have not ended, each with its kind and what it has shown so far.
    open_calls: HashMap<String, (Kind, String)>,
}

impl Update {
    /// Shows the runtime's own words, apart from the model's.
    pub fn notice(text: &str) -> Self {
        Self::AgentMessageChunk {
            content: Text {
                text: format!("\n\n{}\n\n", fenced(text)),
            },
        }
    }
}

impl Translator {
    pub fn new(workspace: &Path) -> Self {
        Self {
            workspace: workspace.into(),
            open_calls: HashMap::new(),
        }
    }

    pub fn event(&mut self, event: RunEvent) -> Option<Update> {
        Some(match event {
            RunEvent::Text(text) => Update::AgentMessageChunk {
                content: Text { text },
            },
            RunEvent::Reasoning(text) => Update::AgentThoughtChunk {
                content: Text { text },
            },
            RunEvent::ToolCall(call) => self.begin_call(call),
            RunEvent::ToolProgress { call_id, text, .. } => self.show_progress(call_id, &text)?,
            RunEvent::ToolResult(result) => self.end_call(result)?,
            RunEvent::Notice(text) => Update::notice(&text),
            RunEvent::Discarded => Update::notice("That reply was cut short, and is withdrawn."),
            RunEvent::Retry { error, model, .. } => {
                Update::notice(&format!("{}; trying {model}", error.message()))
            }
            _ => return None,
        })
    }

    pub fn message(&mut self, message: Message) -> Vec<Update> {
        match message {
            Message::User {
                content,
                from_runtime: false,
                ..
            } => vec![Update::UserMessageChunk {
                content: Text { text: content },
            }],
            Message::Assistant {
                content,
                tool_calls,
                ..
            } => {
                let said = (!content.is_empty()).then_some(RunEvent::Text(content));
                let events = said
                    .into_iter()
                    .chain(tool_calls.into_iter().map(RunEvent::ToolCall));
                events.filter_map(|event| self.event(event)).collect()
            }
            Message::Tool(result) => self.end_call(result).into_iter().collect(),
            _ => Vec::new(),
        }
    }

    /// Describes a request that needs approval, with its exact command or diff.
    pub fn approval(&self, approval: &Approval) -> Card {
        let request = &approval.request;
        let name = request.tool.as_ref().unwrap_or(&request.action);
        let heading = self.heading(name, request.arguments.clone());
        let exact = approval
            .preview
            .clone()
            .unwrap_or_else(|| format!("{:#}", request.arguments));
        let mut content = if heading.kind == Kind::Edit {
            self.diffs(&exact)
        } else {
            Vec::new()
        };
        if content.is_empty() {
            content.push(block(&exact));
        }
        content.push(block(&approval.reason));
        Card {
            tool_call_id: request
                .call_id
                .clone()
                .unwrap_or_else(|| approval.id.to_string()),
            heading: Some(heading),
            status: Status::Pending,
            content,
        }
    }

    fn begin_call(&mut self, call: ToolCall) -> Update {
        let heading = self.heading(&call.name, call.arguments.parse().unwrap_or_default());
        self.open_calls
            .insert(call.id.clone(), (heading.kind, String::new()));
        Update::ToolCall(Card {
            tool_call_id: call.id,
            heading: Some(heading),
            ..Card::default()
        })
    }

    /// An edit's progress is its diff, which is shown once the edit has ended.
    fn show_progress(&mut self, call_id: String, text: &str) -> Option<Update> {
        let (kind, shown) = self.open_calls.get_mut(&call_id)?;
        *shown += text;
        if *kind == Kind::Edit {
            return None;
        }
        *shown = tail_within(shown, MAX_PROGRESS_BYTES, char::len_utf8).into();
        Some(Update::ToolCallUpdate(Card {
            tool_call_id: call_id,
            heading: None,
            status: Status::InProgress,
            content: vec![block(shown)],
        }))
    }

    fn end_call(&mut self, result: ToolResult) -> Option<Update> {
        let (kind, shown) = self.open_calls.remove(&result.call_id)?;
        let mut has_succeeded = result.status == ToolStatus::Completed;
        let mut content = if kind == Kind::Edit {
            self.diffs(&shown)
        } else {
            Vec::new()
        };
        match CommandOutput::from_result(&result.content).filter(|_| kind == Kind::Execute) {
            Some((output, added)) => {
                has_succeeded &= output.exit_code == Some(0)
                    || output.background_id.is_some()
                    || result.name == "shell.stop";
                let parts = [
                    &output.stdout,
                    &output.stderr,
                    &output.notes.join("\n"),
                    added,
                ];
                content.push(block(parts.map(str::trim_end).join("\n").trim()));
            }
            None => content.push(block(&result.content)),
        }
        let status = if has_succeeded {
            Status::Completed
        } else {
            Status::Failed
        };
        Some(Update::ToolCallUpdate(Card {
            tool_call_id: result.call_id,
            heading: None,
            status,
            content,
        }))
    }

    fn heading(&self, tool: &str, arguments: Value) -> Heading {
        let subject = SUBJECTS.iter().find_map(|name| arguments[name].as_str());
        let title =
            format!("{tool} {}", subject.unwrap_or_default()).replace(char::is_control, " ");
        let location = arguments["path"].as_str().map(|path| Location {
            path: self.absolute(path),
        });
        Heading {
            title: clip(title.trim(), MAX_TITLE_BYTES).into(),
            kind: Kind::of(tool),
            locations: location.into_iter().collect(),
            raw_input: if arguments.is_object() {
                arguments
            } else {
                json!({})
            },
        }
    }

    fn diffs(&self, unified: &str) -> Vec<Content> {
        let to_content = |(path, old_text, new_text): (String, _, _)| Content::Diff {
            path: self.absolute(&path),
            old_text,
            new_text,
        };
        hunk_texts(unified).into_iter().map(to_content).collect()
    }

    fn absolute(&self, path: &str) -> String {
        self.workspace.join(path).to_string_lossy().into()
    }
}

impl Kind {
    fn of(tool: &str) -> Self {
        match tool {
            "filesystem.read" | "filesystem.list" | "git.status" | "git.diff" | "git.show" => {
                Self::Read
            }
            "filesystem.write" | "filesystem.replace" | "patch.apply" | "patch.reverse" => {
                Self::Edit
            }
            "filesystem.search" | "knowledge.search" | "tool.search" | "web.search" => Self::Search,
            "shell.run" | "shell.output" | "shell.stop" => Self::Execute,
            "network.http" | "web.fetch" => Self::Fetch,
            _ => Self::Other,
        }
    }
}

fn block(text: &str) -> Content {
    Content::Block {
        content: Text { text: fenced(text) },
    }
}

/// Editors render text as Markdown, so any other text goes in a fence that it cannot close.
fn fenced(text: &str) -> String {
    let longest_run = text
        .split(|letter| letter != '`')
        .map(str::len)
        .max()
        .unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end_matches('\n'))
}
