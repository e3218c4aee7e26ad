//! How the conversation, and the callbacks of its runs, reach the person at the screen.

use colossus_sdk::{ActionClass, Answer, Approval, Message, RunEvent, RunId};
use ratatui::style::Stylize;
use ratatui::text::Span;
use tokio::sync::{mpsc, oneshot};

use super::highlight::diff_line;
use super::menu::{Choice, Menu};
use super::status::Standing;
use super::text::Para;
use super::transcript::remark;

pub enum Update {
    Event(RunEvent),
    Recalled(Vec<Message>),
    Markdown(String),
    Lines(Vec<Para>),
    Standing(Standing),
    History(Vec<String>),
    /// The turn is over, and the next may follow if it went well.
    Done {
        went_well: bool,
    },
}

pub struct Question {
    /// They go to the transcript, where all of them can be read however many they are.
    pub lines: Vec<Para>,
    /// The run and the tool call that ask.
    pub asker: Option<(RunId, String)>,
    pub title: String,
    pub form: Form,
}

pub enum Form {
    Choice(Menu, oneshot::Sender<usize>),
    Text(oneshot::Sender<String>),
}

impl Form {
    pub fn is_withdrawn(&self) -> bool {
        match self {
            Form::Choice(_, reply) => reply.is_closed(),
            Form::Text(reply) => reply.is_closed(),
        }
    }
}

#[derive(Clone)]
pub struct Desk {
    updates: mpsc::UnboundedSender<Update>,
    /// Apart, so that the events that led to a question can be shown before it.
    questions: mpsc::UnboundedSender<Question>,
}

impl Desk {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Update>, mpsc::UnboundedReceiver<Question>) {
        let ((updates, updated), (questions, asked)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        (Self { updates, questions }, updated, asked)
    }

    pub fn send(&self, update: Update) {
        let _ = self.updates.send(update);
    }

    pub fn tell(&self, text: Span<'static>) {
        self.send(Update::Lines(vec![remark(text)]));
    }

    /// `None` if the person declines to choose.
    pub async fn choose(&self, title: &str, menu: Menu) -> Option<usize> {
        self.put(Vec::new(), None, title.into(), |reply| Form::Choice(menu, reply)).await
    }

    pub async fn approve(self, Approval { request, reason, preview, .. }: Approval) -> Answer {
        let is_undo = request.tool.is_none() && request.arguments.get("undo").is_some();
        let name = if is_undo { "this undo".into() } else { request.tool.unwrap_or(request.action) };
        let is_diff = request.class == ActionClass::Mutation;
        let detail = preview.unwrap_or_else(|| format!("{:#}", request.arguments));
        let detail =
            detail.lines().map(|line| Para::quoted(if is_diff { diff_line(line) } else { line.to_owned().into() }));
        let head = Para::new("? ".yellow().bold(), [format!("Approve {name}").bold(), format!("  {reason}").dim()]);
        let answers = [
            (Choice::keyed('y', "Yes"), Answer::Approve),
            (Choice::keyed('s', "Yes, and this exact request for the rest of the session"), Answer::ApproveForSession),
            (Choice::keyed('n', "No"), Answer::Deny),
        ];
        let (choices, answers): (_, Vec<_>) = answers.into_iter().unzip();
        let (lines, form) =
            ([head].into_iter().chain(detail).collect(), |reply| Form::Choice(Menu::new(choices), reply));
        self.put(lines, request.run_id.zip(request.call_id), format!("Allow {name}?"), form)
            .await
            .map_or(Answer::Deny, |at| answers[at])
    }

    pub async fn ask(self, question: String) -> Option<String> {
        let head = Para::new("? ".yellow().bold(), ["The model asks:".bold()]);
        let lines = [head].into_iter().chain(question.lines().map(|line| Para::quoted(line.to_owned().into())));
        self.put(lines.collect(), None, "Your answer".into(), Form::Text)
            .await
            .filter(|answer| !answer.trim().is_empty())
    }

    async fn put<T>(
        &self,
        lines: Vec<Para>,
        asker: Option<(RunId, String)>,
        title: String,
        form: impl FnOnce(oneshot::Sender<T>) -> Form,
    ) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.questions.send(Question { lines, asker, title, form: form(reply) }).ok()?;
        let answer = answer.await.ok();
        if answer.is_none() {
            // A cancellation or a message came in its place, and is best heard of first.
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
        answer
    }
}
