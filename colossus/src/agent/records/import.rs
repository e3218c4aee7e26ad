//! Turns a history from elsewhere into a session's events, and refuses one that no model would take.

use std::collections::{HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::agent::state::{check_prompt, invalid_input, new_id};
use crate::contracts::{
    Attachment, ChatContent, ChatMessage, ChatPart, ChatRole, Error, Event, Result, ToolCall,
    ToolResult, ToolStatus, Usage,
};
use crate::gateway::Redactor;

const MAX_MESSAGES: usize = 100_000;
const MAX_CALLS_IN_MESSAGE: usize = 256;

/// Returns the events of a history, with its secrets redacted. An error names the message.
pub(super) fn events_of(history: Vec<ChatMessage>, redactor: &Redactor) -> Result<Vec<Event>> {
    if history.len() > MAX_MESSAGES {
        let cause = format!("the history has more than {MAX_MESSAGES} messages");
        return Err(invalid_input(&cause, "import its latest part"));
    }
    let mut import = Import {
        redactor,
        events: Vec::new(),
        attached_secrets: Redactor::default(),
        open_calls: Vec::new(),
        results: HashMap::new(),
        used_ids: HashSet::new(),
    };
    for (index, message) in history.into_iter().enumerate() {
        import.add(message).map_err(|fault| {
            let cause = format!(
                "at message {} of the history, {}",
                index + 1,
                fault.message()
            );
            invalid_input(&cause, fault.remedy().unwrap_or("correct it"))
        })?;
    }
    import.close_calls()?;
    Ok(import.events)
}

struct Import<'a> {
    redactor: &'a Redactor,
    /// Knows the values of the `.env` files that the history has had so far.
    attached_secrets: Redactor,
    events: Vec<Event>,
    /// The calls of the last reply, each with the id that the history gives it.
    open_calls: Vec<(String, ToolCall)>,
    /// Their results so far, by that id. They may come in any order.
    results: HashMap<String, Content>,
    used_ids: HashSet<String>,
}

#[derive(Default)]
struct Content {
    text: String,
    attachments: Vec<Attachment>,
}

impl Import<'_> {
    fn add(&mut self, message: ChatMessage) -> Result<()> {
        let said = message.content.or(message.refusal.map(ChatContent::Text));
        let content = self.read_content(said)?;
        if message.role == ChatRole::Tool {
            return self.add_result(message.tool_call_id.unwrap_or_default(), content);
        }
        self.close_calls()?;

        let Content {
            mut text,
            attachments,
        } = content;
        if message.role != ChatRole::User && !attachments.is_empty() {
            let cause = "only a user's or a tool's message can have images and files";
            return Err(invalid_input(cause, "remove them"));
        }
        let is_blank = text.trim().is_empty();
        match message.role {
            ChatRole::Assistant => {
                for call in message.tool_calls.unwrap_or_default() {
                    self.open_call(call.id, call.function.name, call.function.arguments)?;
                }
                self.add_reply(text);
            }
            _ if is_blank && attachments.is_empty() => {}
            ChatRole::User => {
                if is_blank {
                    text = "[No text]".into();
                }
                check_prompt(&text)?;
                self.events.push(Event::Prompt { text, attachments });
            }
            // A session's instructions are its runs', so these are only something that was said.
            _ => self.events.push(Event::Noted { text }),
        }
        Ok(())
    }

    fn open_call(&mut self, given_id: String, name: String, arguments: String) -> Result<()> {
        if name.trim().is_empty() {
            return Err(invalid_input(
                "a call names no tool",
                "give its function's name",
            ));
        }
        if self.open_calls.len() == MAX_CALLS_IN_MESSAGE {
            let cause = format!("there are more than {MAX_CALLS_IN_MESSAGE} calls");
            return Err(invalid_input(&cause, "split the message"));
        }
        if self.open_calls.iter().any(|(other, _)| *other == given_id) {
            let cause = format!("two calls have the id {given_id:?}");
            return Err(invalid_input(&cause, "give each call of a message its own"));
        }
        // Some servers number the calls of each reply afresh, and providers refuse a repeated id.
        let mut id = self.redactor.redact_owned(given_id.clone());
        if id.trim().is_empty() || !self.used_ids.insert(id.clone()) {
            id = format!("call_{}", new_id().replace('-', ""));
        }
        let arguments = match arguments.trim() {
            "" => "{}".into(),
            _ => self.redactor.redact_owned(arguments),
        };
        let call = ToolCall {
            id,
            name: self.redactor.redact_owned(name),
            arguments,
            redacted: false,
        };
        self.open_calls.push((given_id, call));
        Ok(())
    }

    fn add_reply(&mut self, text: String) {
        self.events.push(Event::Reply {
            text,
            reasoning: String::new(),
            model: String::new(),
            calls: self
                .open_calls
                .iter()
                .map(|(_, call)| call.clone())
                .collect(),
            opaque: None,
            usage: Usage::default(),
            provenance: Default::default(),
            sent: 0,
            cut: false,
        });
    }

    fn add_result(&mut self, id: String, content: Content) -> Result<()> {
        let is_open = self.open_calls.iter().any(|(open, _)| *open == id);
        if !is_open || self.results.contains_key(&id) {
            let cause = format!("the result for {id:?} follows no call that still needs one");
            return Err(invalid_input(&cause, "put it after its call, or remove it"));
        }
        self.results.insert(id, content);
        Ok(())
    }

    /// Adds the results of the last reply's calls, in the order of the calls.
    fn close_calls(&mut self) -> Result<()> {
        for (given_id, call) in self.open_calls.drain(..) {
            let Some(content) = self.results.remove(&given_id) else {
                let cause = format!("the call {given_id:?} of {} has no result", call.name);
                return Err(invalid_input(
                    &cause,
                    "add a tool message after it, or remove the call",
                ));
            };
            self.events.push(Event::ToolResult(ToolResult {
                attachments: content.attachments,
                ..ToolResult::new(&call, ToolStatus::Completed, content.text)
            }));
        }
        Ok(())
    }

    fn read_content(&self, said: Option<ChatContent>) -> Result<Content> {
        let parts = match said {
            None => Vec::new(),
            Some(ChatContent::Text(text)) => vec![ChatPart::Text { text }],
            Some(ChatContent::Parts(parts)) => parts,
        };
        let mut texts = Vec::new();
        let mut attachments = Vec::new();
        for part in parts {
            match part {
                ChatPart::Text { text } | ChatPart::Refusal { refusal: text } => texts.push(text),
                ChatPart::ImageUrl { image_url } => {
                    attachments.push(attachment(None, &image_url.url)?)
                }
                ChatPart::File { file } => {
                    attachments.push(attachment(
                        file.filename,
                        &file.file_data.unwrap_or_default(),
                    )?);
                }
            }
        }
        Attachment::check_limits(&attachments)?;
        self.attached_secrets.learn_attached(&attachments);
        let redact = |text| {
            self.attached_secrets
                .redact_owned(self.redactor.redact_owned(text))
        };
        Ok(Content {
            text: redact(texts.join("\n")),
            attachments: attachments
                .into_iter()
                .map(|file| file.rewritten(redact))
                .collect(),
        })
    }
}

/// Reads an image or a file from a `data:` URL. Without a name, it is named after its type.
fn attachment(name: Option<String>, url: &str) -> Result<Attachment> {
    let not_inline = || -> Error {
        invalid_input(
            "an image or a file is not in the history itself",
            "put it there as a base64 data: URL, or remove it",
        )
    };
    let inline = url
        .strip_prefix("data:")
        .and_then(|rest| rest.split_once(";base64,"));
    let (media_type, encoded) = inline.ok_or_else(not_inline)?;
    let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| not_inline())?;
    let name = name.unwrap_or_else(|| media_type.replace('/', "."));
    Attachment::new(&name, bytes)
}
