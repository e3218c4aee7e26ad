//! The body that the AI SDK's chat transport posts.

use colossus_core::contracts::RunId;
use serde::Deserialize;

use super::chunks::Encoder;
use crate::api::colossus::Colossus;
use crate::ui::common::error::PageError;
use crate::ui::common::frames::Frames;
use crate::ui::common::input::{Answers, Input, PageAnswer, Prompt, attachment_at};
use crate::ui::common::position::Seen;

/// The JSON body that `useChat` posts.
///
/// Only the user's last message, or the answers to approvals, are read from it. A model is sent the
/// session's own history, and never the browser's.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    id: String,
    messages: Vec<SentMessage>,
    trigger: Option<String>,
    /// The message that is continued or edited.
    message_id: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
struct SentMessage {
    id: Option<String>,
    role: String,
    parts: Vec<SentPart>,
}

/// The fields of any part that can hold input. A tool part's type varies with its tool.
#[derive(Clone, Debug, Deserialize)]
struct SentPart {
    #[serde(rename = "type")]
    kind: String,
    text: Option<String>,
    url: Option<String>,
    filename: Option<String>,
    state: Option<String>,
    approval: Option<SentApproval>,
}

#[derive(Clone, Debug, Deserialize)]
struct SentApproval {
    id: String,
    approved: Option<bool>,
    reason: Option<String>,
}

impl Request {
    /// Returns the id that the page gave its chat. Have the page use a session's id for that.
    pub fn chat_id(&self) -> &str {
        &self.id
    }

    /// Returns what is new in the request.
    ///
    /// It fails if nothing is, if an attachment cannot be used, or if the request edits or
    /// regenerates an earlier message.
    pub fn input(&self) -> Result<Input, PageError> {
        let message = self.message()?;
        let is_edit = message.role == "user" && self.message_id.is_some();
        if is_edit || self.trigger.as_deref() == Some("regenerate-message") {
            let cause = "a message cannot be edited or regenerated here; send a new one";
            return Err(PageError::bad_request(cause));
        }
        match message.role.as_str() {
            "user" => message.prompt().map(Input::Prompt),
            _ => message.answers().map(Input::Answers),
        }
    }

    /// Follows the run that this request has started or resumed. After answers, the frames go on
    /// from the approvals, because the page has what came before.
    ///
    /// It fails if the caller has no such run.
    pub async fn respond(&self, colossus: &Colossus, run: RunId) -> Result<Frames, PageError> {
        let answers = self.message()?.answers();
        let approvals = answers.map(|answers| answers.approvals());
        let seen = Seen::answering(approvals.unwrap_or_default());
        Frames::open(colossus, run, seen, Encoder).await
    }

    /// Finds the message that the request is about.
    fn message(&self) -> Result<&SentMessage, PageError> {
        let is_named = |message: &&SentMessage| message.id == self.message_id;
        let found = match self.message_id {
            Some(_) => self.messages.iter().rfind(is_named),
            None => self.messages.last(),
        };
        found.ok_or_else(nothing_new)
    }
}

impl SentMessage {
    fn prompt(&self) -> Result<Prompt, PageError> {
        let mut texts = Vec::new();
        let mut attachments = Vec::new();
        for part in &self.parts {
            match (part.kind.as_str(), &part.text, &part.url) {
                ("text", Some(text), _) => texts.push(text.as_str()),
                ("file", _, Some(url)) => {
                    attachments.push(attachment_at(part.filename.as_deref(), url)?);
                }
                _ => {}
            }
        }
        Prompt::new(&texts, attachments)
    }

    fn answers(&self) -> Result<Answers, PageError> {
        let mut answers = Vec::new();
        for part in &self.parts {
            if self.role == "assistant"
                && part.state.as_deref() == Some("approval-responded")
                && let Some(approval) = &part.approval
                && let Some(approved) = approval.approved
            {
                answers.push(PageAnswer {
                    id: approval.id.parse()?,
                    approved,
                    reason: approval.reason.clone(),
                    arguments: None,
                });
            }
        }
        if answers.is_empty() {
            return Err(nothing_new());
        }
        Ok(Answers::new(answers))
    }
}

fn nothing_new() -> PageError {
    PageError::bad_request("the request has nothing new; send a message, or answer an approval")
}
