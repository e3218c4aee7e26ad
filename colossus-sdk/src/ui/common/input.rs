//! What is new in a page's request: a prompt, or answers to approvals.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use colossus_core::contracts::{Answer, ApprovalId, Attachment, Error, ErrorKind, Result, RunId};
use serde_json::Value;

use super::error::PageError;
use crate::api::colossus::Colossus;
use crate::api::run::RunBuilder;

/// What a page's request asks for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Input {
    /// The user has said something.
    Prompt(Prompt),
    /// The user has answered approvals. Record them only if this user may approve.
    Answers(Answers),
}

/// A user's new message, with its attachments.
#[derive(Clone, Debug)]
pub struct Prompt {
    text: String,
    attachments: Vec<Attachment>,
}

impl Prompt {
    /// Joins the texts of a message. Fails if they are blank, or the attachments are too many.
    pub(crate) fn new(texts: &[&str], attachments: Vec<Attachment>) -> Result<Self, PageError> {
        let text = texts.join("\n\n");
        if text.trim().is_empty() {
            let cause = "the message has no text; write some";
            return Err(PageError::bad_request(cause));
        }
        Attachment::check_limits(&attachments).map_err(fault_of_request)?;
        Ok(Self { text, attachments })
    }

    /// Returns what the user wrote.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns the files that the user sent.
    pub fn attachments(&self) -> &[Attachment] {
        &self.attachments
    }

    /// Prepares a run of this text with these attachments. Give it its session, and start it.
    pub fn run(self, colossus: &Colossus) -> RunBuilder {
        let run = colossus.run(self.text);
        self.attachments.into_iter().fold(run, RunBuilder::attach)
    }
}

/// A user's answers to the approvals that a run waits for.
#[derive(Clone, Debug)]
pub struct Answers {
    answers: Vec<PageAnswer>,
    queues_run: bool,
}

/// A user's answer to one approval.
#[derive(Clone, Debug)]
pub(crate) struct PageAnswer {
    pub id: ApprovalId,
    pub approved: bool,
    pub reason: Option<String>,
    /// Replaces the arguments of the call.
    pub arguments: Option<Value>,
}

impl Answers {
    pub(crate) fn new(answers: Vec<PageAnswer>) -> Self {
        Self {
            answers,
            queues_run: false,
        }
    }

    /// Has the run queued with the answers, as [`Answering::queue`](crate::Answering::queue) does.
    #[must_use]
    pub fn queue(mut self) -> Self {
        self.queues_run = true;
        self
    }

    /// Records the answers as given by the handle's caller, and returns the run that asked. Resume
    /// that run next, unless it is queued.
    ///
    /// It fails as [`Approvals::answer`](crate::Approvals::answer) does.
    pub async fn record(self, colossus: &Colossus) -> Result<RunId> {
        let mut run = None;
        let mut answers = self.answers.into_iter().peekable();
        while let Some(given) = answers.next() {
            let answer = if given.approved {
                Answer::Approve
            } else {
                Answer::Deny
            };
            let mut answering = colossus.approvals().answer(given.id, answer);
            if let Some(reason) = given.reason {
                answering = answering.reason(reason);
            }
            if let Some(arguments) = given.arguments {
                answering = answering.arguments(arguments);
            }
            if self.queues_run && answers.peek().is_none() {
                answering = answering.queue();
            }
            run = answering.await?.request.run_id;
        }
        run.ok_or_else(|| Error::new(ErrorKind::InvalidInput, "no run asked for that approval"))
    }

    /// Returns the approvals that are answered, so that you can check who may answer them.
    pub fn approvals(&self) -> Vec<ApprovalId> {
        self.answers.iter().map(|answer| answer.id).collect()
    }
}

/// Reads a file that a page sent as base64.
pub(crate) fn attachment(name: Option<&str>, base64: &str) -> Result<Attachment, PageError> {
    let not_base64 = |_| PageError::bad_request("an attachment is not base64; encode it so");
    let bytes = BASE64_STANDARD.decode(base64).map_err(not_base64)?;
    Attachment::new(name.unwrap_or("attachment"), bytes).map_err(fault_of_request)
}

/// Reads a file that a page sent as a `data:` URL. Any other URL is refused, so that a browser
/// cannot make the server fetch something.
pub(crate) fn attachment_at(name: Option<&str>, url: &str) -> Result<Attachment, PageError> {
    let content = url.strip_prefix("data:");
    match content.and_then(|content| content.split_once(";base64,")) {
        Some((_, base64)) => attachment(name, base64),
        None => Err(PageError::bad_request(
            "an attachment is a link; send its content as a base64 data URL",
        )),
    }
}

/// Keeps the text of an error that describes only what the browser sent.
fn fault_of_request(error: Error) -> PageError {
    PageError::bad_request(error.to_string())
}
