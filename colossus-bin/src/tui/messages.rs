//! What the conversation and the view send each other.

use std::time::Duration;

use colossus_sdk::{ActionClass, Answer, Approval, EffectRequest, Message, RunEvent};
use ratatui::style::Stylize;
use ratatui::text::Span;
use tokio::sync::{mpsc, oneshot, watch};

use super::input::slash::Turn;
use super::render::highlight::diff_line;
use super::render::menu::{Choice, Menu};
use super::render::status::Status;
use super::render::text::Paragraph;
use super::render::transcript::AskingCall;
use crate::prompts::exact_request;
use crate::prompts::proposed_rules;

/// How long the asker of a dismissed question waits before it hears so. A cancellation or a
/// steering message came in the answer's place, and should reach the run first.
const DISMISSAL_DELAY: Duration = Duration::from_millis(100);

/// What the view asks of the conversation.
pub enum Request {
    Turn(Turn),
    /// A message for the current run. The view keeps it until the run says that it has taken it.
    Steer(String),
    Cancel,
}

/// What the conversation has for the view to show.
pub enum Update {
    Event(RunEvent),
    /// The messages of a session that is being continued.
    StoredMessages(Vec<Message>),
    Markdown(String),
    Lines(Vec<Paragraph>),
    Status(Status),
    /// Earlier prompts, newest first, for the composer's history.
    History(Vec<String>),
    /// The turn is over. The next starts by itself only after a success.
    TurnEnded {
        has_succeeded: bool,
    },
}

/// A question for the person at the screen.
pub struct Question {
    /// What it is about. This goes to the transcript, where all can be read however long it is.
    pub lines: Vec<Paragraph>,
    pub call: Option<AskingCall>,
    pub title: String,
    pub form: AnswerForm,
}

/// How a question is answered, and where the answer goes. Dropping it dismisses the question.
pub enum AnswerForm {
    /// The answer is the index of one of the menu's choices.
    Choice(Menu, oneshot::Sender<usize>),
    Text(oneshot::Sender<String>),
}

impl AnswerForm {
    /// Returns true if the asker no longer waits for an answer.
    pub fn is_withdrawn(&self) -> bool {
        match self {
            Self::Choice(_, reply) => reply.is_closed(),
            Self::Text(reply) => reply.is_closed(),
        }
    }
}

/// How the conversation, and the callbacks of its runs, reach the person at the screen.
#[derive(Clone)]
pub struct ViewHandle {
    updates: mpsc::UnboundedSender<Update>,
    questions: mpsc::UnboundedSender<Question>,
    /// The line of the `!COMMAND` that is being run. Typing it was its approval.
    pub typed_line: watch::Sender<Option<String>>,
}

/// Receives what a [`ViewHandle`] sends.
pub struct ViewInbox {
    pub updates: mpsc::UnboundedReceiver<Update>,
    /// Questions come apart from updates, so that the events that led to one can be shown first.
    pub questions: mpsc::UnboundedReceiver<Question>,
}

/// Makes a handle to the view, and the inbox that it sends to.
pub fn view_channel() -> (ViewHandle, ViewInbox) {
    let (update_sender, updates) = mpsc::unbounded_channel();
    let (question_sender, questions) = mpsc::unbounded_channel();
    let handle = ViewHandle {
        updates: update_sender,
        questions: question_sender,
        typed_line: watch::Sender::new(None),
    };
    (handle, ViewInbox { updates, questions })
}

impl ViewHandle {
    /// Sends an update, which is lost if the view has gone.
    pub fn send(&self, update: Update) {
        let _ = self.updates.send(update);
    }

    /// Shows a line of the interface's own words.
    pub fn notify(&self, text: Span<'static>) {
        self.send(Update::Lines(vec![Paragraph::notice(text)]));
    }

    /// Shows a menu, and returns the index of the choice, or `None` if the person makes none.
    pub async fn choose(&self, title: &str, menu: Menu) -> Option<usize> {
        let (reply, answer) = oneshot::channel();
        let question = Question {
            lines: Vec::new(),
            call: None,
            title: title.into(),
            form: AnswerForm::Choice(menu, reply),
        };
        self.ask(question, answer).await
    }

    /// Shows all of a request, and asks whether to allow it. No answer is a denial.
    pub async fn ask_approval(self, approval: Approval) -> Answer {
        let request = &approval.request;
        if self.is_typed_line(request) {
            return Answer::Approve;
        }
        let name = match &request.tool {
            Some(tool) => tool,
            None if request.arguments.get("undo").is_some() => "this undo",
            None => &request.action,
        };
        let call = request.run_id.zip(request.call_id.clone());
        let mut answers = vec![
            (Answer::Approve, Choice::with_key('y', "Yes")),
            (
                Answer::ApproveForSession,
                Choice::with_key(
                    's',
                    "Yes, and this exact request for the rest of the session",
                ),
            ),
        ];
        if let Some(rules) = proposed_rules(&approval) {
            answers.push((
                Answer::ApproveAlways,
                Choice::with_key('a', &format!("Yes, and always {rules}")),
            ));
        }
        answers.push((Answer::Deny, Choice::with_key('n', "No")));
        let (answers, choices): (Vec<_>, Vec<_>) = answers.into_iter().unzip();
        let menu = Menu::new(choices);
        let (reply, answer) = oneshot::channel();
        let question = Question {
            lines: approval_lines(name, &approval),
            call: call.map(|(run_id, call_id)| AskingCall { run_id, call_id }),
            title: format!("Allow {name}?"),
            form: AnswerForm::Choice(menu, reply),
        };
        self.ask(question, answer)
            .await
            .map_or(Answer::Deny, |index| answers[index])
    }

    fn is_typed_line(&self, request: &EffectRequest) -> bool {
        let is_direct =
            request.action == "shell.run" && request.run_id.is_none() && request.call_id.is_none();
        let typed = self.typed_line.borrow();
        is_direct
            && typed
                .as_ref()
                .is_some_and(|line| request.arguments == serde_json::json!({"command": line}))
    }

    /// Puts the model's question to the person. A blank answer is no answer.
    pub async fn ask_for_model(self, text: String) -> Option<String> {
        let mut lines = vec![Paragraph::new(
            "? ".yellow().bold(),
            ["The model asks:".bold()],
        )];
        for line in text.lines() {
            lines.push(Paragraph::quoted(line.to_owned().into()));
        }
        let (reply, answer) = oneshot::channel();
        let question = Question {
            lines,
            call: None,
            title: "Your answer".into(),
            form: AnswerForm::Text(reply),
        };
        let answer = self.ask(question, answer).await;
        answer.filter(|answer| !answer.trim().is_empty())
    }

    async fn ask<T>(&self, question: Question, answer: oneshot::Receiver<T>) -> Option<T> {
        self.questions.send(question).ok()?;
        let answer = answer.await.ok();
        if answer.is_none() {
            tokio::time::sleep(DISMISSAL_DELAY).await;
        }
        answer
    }
}

/// Shows why a request needs approval, and its exact command, diff or arguments.
fn approval_lines(name: &str, approval: &Approval) -> Vec<Paragraph> {
    let heading = [
        format!("Approve {name}").bold(),
        format!("  {}", approval.reason).dim(),
    ];
    let mut lines = vec![Paragraph::new("? ".yellow().bold(), heading)];

    let is_diff = approval.request.class == ActionClass::Mutation;
    for line in exact_request(approval).lines() {
        let span = if is_diff {
            diff_line(line)
        } else {
            line.to_owned().into()
        };
        lines.push(Paragraph::quoted(span));
    }
    // The menu cuts a long label short.
    if let Some(rules) = proposed_rules(approval) {
        lines.push(Paragraph::outcome(
            format!("a rule could allow all that starts with {rules}").dim(),
        ));
    }
    lines
}
