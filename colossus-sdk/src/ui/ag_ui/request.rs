//! The body that an AG-UI client posts.

use colossus_core::contracts::{Attachment, RunId};
use serde::Deserialize;
use serde_json::Value;

use super::events::Encoder;
use crate::api::colossus::Colossus;
use crate::ui::common::error::PageError;
use crate::ui::common::frames::Frames;
use crate::ui::common::input::{Answers, Input, PageAnswer, Prompt, attachment, attachment_at};
use crate::ui::common::position::Seen;

/// The JSON body that an AG-UI client posts, its `RunAgentInput`.
///
/// Only the user's last message, or the answers in `resume`, are read from it. A model is sent the
/// session's own history, and never the browser's messages, tools, context or state.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    thread_id: String,
    run_id: String,
    messages: Vec<SentMessage>,
    resume: Option<Vec<ResumeEntry>>,
}

#[derive(Clone, Debug, Deserialize)]
struct SentMessage {
    role: String,
    /// Its form varies with the role.
    #[serde(default)]
    content: Value,
}

/// What a user's message holds.
#[derive(Deserialize)]
#[serde(untagged)]
enum Content {
    Text(String),
    Parts(Vec<ContentPart>),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ContentPart {
    Text {
        text: String,
    },
    #[serde(alias = "image")]
    Document {
        source: Source,
        #[serde(default)]
        metadata: Value,
    },
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Source {
    Data { value: String },
    Url { value: String },
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResumeEntry {
    interrupt_id: String,
    status: ResumeStatus,
    #[serde(default)]
    payload: Value,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ResumeStatus {
    Resolved,
    Cancelled,
}

/// The answer to an interrupt. The default denies it.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Payload {
    approved: bool,
    reason: Option<String>,
    edited_args: Option<Value>,
}

impl Request {
    /// Returns the id that the page gave its thread. Have the page use a session's id for that.
    pub fn thread_id(&self) -> &str {
        &self.thread_id
    }

    /// Returns what is new in the request. An interrupt that is cancelled counts as denied.
    ///
    /// It fails if nothing is new, if an attachment or an answer cannot be used, or if the request
    /// has both a message and answers.
    pub fn input(&self) -> Result<Input, PageError> {
        let answers = self.answers()?;
        let prompt = self.messages.last().filter(|last| last.role == "user");
        match (prompt, answers.approvals().is_empty()) {
            (Some(message), true) => message.prompt().map(Input::Prompt),
            (None, false) => Ok(Input::Answers(answers)),
            (Some(_), false) => Err(PageError::bad_request(
                "the request has both a message and answers; send the answers first",
            )),
            (None, true) => Err(PageError::bad_request(
                "the request has nothing new; send a message, or answer an interrupt",
            )),
        }
    }

    /// Follows the run that this request has started or resumed, under the request's own ids. After
    /// answers, the frames go on from the interrupts, because the page has what came before.
    ///
    /// It fails if the caller has no such run.
    pub async fn respond(&self, colossus: &Colossus, run: RunId) -> Result<Frames, PageError> {
        let seen = Seen::answering(self.answers()?.approvals());
        let mut encoder = Encoder::new(colossus, run, &seen).await?;
        encoder.thread_id.clone_from(&self.thread_id);
        encoder.run_id.clone_from(&self.run_id);
        Frames::open(colossus, run, seen, encoder).await
    }

    fn answers(&self) -> Result<Answers, PageError> {
        let answers = self.resume.iter().flatten().map(ResumeEntry::answer);
        answers.collect::<Result<_, _>>().map(Answers::new)
    }
}

impl SentMessage {
    fn prompt(&self) -> Result<Prompt, PageError> {
        let unusable = |_| {
            PageError::bad_request("the message cannot be read; send text, images or documents")
        };
        let parts = match Content::deserialize(&self.content).map_err(unusable)? {
            Content::Text(text) => vec![ContentPart::Text { text }],
            Content::Parts(parts) => parts,
        };
        let mut texts = Vec::new();
        let mut attachments = Vec::new();
        for part in &parts {
            match part {
                ContentPart::Text { text } => texts.push(text.as_str()),
                ContentPart::Document { source, metadata } => {
                    attachments.push(source.read(metadata["filename"].as_str())?);
                }
            }
        }
        Prompt::new(&texts, attachments)
    }
}

impl Source {
    fn read(&self, name: Option<&str>) -> Result<Attachment, PageError> {
        match self {
            Self::Data { value } => attachment(name, value),
            Self::Url { value } => attachment_at(name, value),
        }
    }
}

impl ResumeEntry {
    fn answer(&self) -> Result<PageAnswer, PageError> {
        let unusable =
            |_| PageError::bad_request("an answer does not fit its interrupt's responseSchema");
        let payload = match self.status {
            ResumeStatus::Resolved => Payload::deserialize(&self.payload).map_err(unusable)?,
            ResumeStatus::Cancelled => Payload::default(),
        };
        Ok(PageAnswer {
            id: self.interrupt_id.parse()?,
            approved: payload.approved,
            reason: payload.reason,
            arguments: payload.edited_args.filter(|_| payload.approved),
        })
    }
}
