//! All that is on the screen, and what each key does to it.

use std::time::{Duration, Instant};

use colossus_sdk::RunEvent;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::style::Stylize;
use tokio::sync::mpsc;

use super::input::completion::Completion;
use super::input::composer::Composer;
use super::input::queue::Queue;
use super::input::slash::{self, COMMANDS, Turn, TurnKind};
use super::messages::{AnswerForm, Question, Request, Update};
use super::render::status::Status;
use super::render::text::{Paragraph, Row};
use super::render::transcript::Transcript;

/// An Enter that comes sooner than this was not meant for a question that has just appeared.
const READING_TIME: Duration = Duration::from_millis(400);
/// After a turn that took this long, the person may be looking elsewhere.
const LONG_TURN: Duration = Duration::from_secs(10);
pub const SPINNER_STEP: Duration = Duration::from_millis(120);
const SPINNER: [&str; 8] = ["⠋ ", "⠙ ", "⠹ ", "⠼ ", "⠴ ", "⠦ ", "⠧ ", "⠏ "];

/// The half of the interface that the person sees. It sends their requests to the conversation.
pub struct View {
    pub transcript: Transcript,
    pub completion: Completion,
    pub composer: Composer,
    pub has_bell: bool,
    /// True if the person's attention is needed, until the next frame has rung for it.
    needs_attention: bool,
    status: Status,
    /// This is `None` once the person is leaving, which ends the conversation.
    requests: Option<mpsc::UnboundedSender<Request>>,
    /// When the current turn began, while there is one.
    busy_since: Option<Instant>,
    queue: Queue,
    question: Option<OpenQuestion>,
    /// What was being written when the model asked a question. It comes back once that is over.
    saved_draft: Option<String>,
}

/// The question that is on the screen. Letters always go to the composer, so that no sentence in
/// progress can answer it. Only Enter does.
struct OpenQuestion {
    title: String,
    form: AnswerForm,
    shown_at: Instant,
    /// True if the last key was an arrow, so that Enter is for the menu and not for the draft.
    is_menu_focused: bool,
}

/// What becomes of a prompt that is submitted while a turn goes on.
#[derive(Clone, Copy, PartialEq)]
enum WhileBusy {
    Steer,
    Queue,
}

impl View {
    /// Makes a view that is busy until the conversation says that it has started.
    pub fn new(
        completion: Completion,
        requests: mpsc::UnboundedSender<Request>,
        first_turn: Option<Turn>,
    ) -> Self {
        let mut queue = Queue::default();
        if let Some(turn) = first_turn {
            // An empty queue has room.
            let _ = queue.push_turn(turn);
        }
        Self {
            transcript: Transcript::default(),
            completion,
            composer: Composer::new(),
            has_bell: true,
            needs_attention: false,
            status: Status::default(),
            requests: Some(requests),
            busy_since: Some(Instant::now()),
            queue,
            question: None,
            saved_draft: None,
        }
    }

    pub fn is_spinner_shown(&self) -> bool {
        self.is_busy() && self.question.is_none()
    }

    pub fn is_leaving(&self) -> bool {
        self.requests.is_none()
    }

    pub fn has_question(&self) -> bool {
        self.question.is_some()
    }

    /// Returns true once for each time that the bell is to ring.
    pub fn take_bell(&mut self) -> bool {
        std::mem::take(&mut self.needs_attention) && self.has_bell
    }

    /// Returns true unless frames follow each other by themselves, with nothing being typed.
    pub fn wants_cursor(&self) -> bool {
        !self.is_spinner_shown() || !self.composer.is_empty()
    }

    fn is_busy(&self) -> bool {
        self.busy_since.is_some()
    }

    /// Shows a question, unless nobody waits for its answer any more.
    pub fn open_question(&mut self, question: Question) {
        if question.form.is_withdrawn() || self.is_leaving() {
            return;
        }
        // A question without lines is a menu that the person has just asked for.
        self.needs_attention |= !question.lines.is_empty();
        self.transcript.show_question(question.lines, question.call);
        if matches!(question.form, AnswerForm::Text(_)) && !self.composer.is_empty() {
            self.saved_draft = Some(self.composer.text());
            self.composer.set_text("");
        }
        self.question = Some(OpenQuestion {
            title: question.title,
            form: question.form,
            shown_at: Instant::now(),
            is_menu_focused: false,
        });
    }

    /// Removes a question that has been withdrawn. Once none is open, it puts the saved draft back,
    /// before whatever has been typed and not sent since.
    pub fn clear_finished_question(&mut self) {
        self.question
            .take_if(|question| question.form.is_withdrawn());
        if self.question.is_none()
            && let Some(draft) = self.saved_draft.take()
        {
            let typed_since = self.composer.text();
            self.composer.set_text(&(draft + &typed_since));
        }
    }

    pub fn update(&mut self, update: Update) {
        match update {
            Update::Event(event) => {
                if matches!(event, RunEvent::Steered(_)) {
                    self.queue.pop_steering();
                }
                self.transcript.show_event(event);
            }
            Update::StoredMessages(messages) => {
                for message in messages {
                    self.transcript.show_stored(message);
                }
            }
            Update::Markdown(text) => self.transcript.show_markdown(text),
            Update::Lines(lines) => self.transcript.show_lines(lines),
            Update::Status(status) => self.status = status,
            Update::History(prompts) => self.composer.extend_history(prompts),
            Update::TurnEnded { has_succeeded } => {
                let took = self.busy_since.take().map(|since| since.elapsed());
                self.needs_attention |= took >= Some(LONG_TURN);
                self.transcript.end_work();
                self.queue.end_turn(has_succeeded);
                self.start_queued_turn();
            }
        }
    }

    pub fn paste(&mut self, text: &str) {
        self.composer.paste(text);
        self.after_edit();
    }

    pub fn press(&mut self, key: KeyEvent) {
        if let Some(question) = &mut self.question
            && let AnswerForm::Choice(menu, _) = &mut question.form
            && menu.move_cursor(key.code)
        {
            question.is_menu_focused = true;
            return;
        }

        let is_completing = self.completion.menu.selected().is_some();
        let is_busy = self.is_busy();
        match (key.code, key.modifiers) {
            (KeyCode::Esc, _) if is_completing => self.completion.menu.choices.clear(),
            (KeyCode::Esc, _) | (KeyCode::Char('c'), KeyModifiers::CONTROL) if is_busy => {
                self.cancel();
            }
            (KeyCode::Esc, _) => self.queue = Queue::default(),
            (KeyCode::Char('c' | 'd'), KeyModifiers::CONTROL) if self.composer.is_empty() => {
                self.leave();
            }
            (KeyCode::Char('c'), KeyModifiers::CONTROL) => {
                self.composer.take_text();
            }
            (KeyCode::Up | KeyCode::Down, KeyModifiers::NONE) if is_completing => {
                self.completion.menu.move_cursor(key.code);
            }
            (KeyCode::Enter | KeyCode::Tab, KeyModifiers::NONE) if is_completing => {
                self.complete(key.code);
            }
            (KeyCode::Enter, KeyModifiers::NONE) => self.press_enter(),
            (KeyCode::Tab, KeyModifiers::NONE) if is_busy => self.submit(WhileBusy::Queue),
            (KeyCode::Up, KeyModifiers::NONE) if self.composer.is_empty() => {
                match self.queue.pop_newest() {
                    Some(turn) => self.composer.set_text(&turn.text),
                    None => self.composer.press(key),
                }
            }
            _ => self.composer.press(key),
        }
        self.after_edit();
    }

    /// Cancels the turn, drops those that are queued, and lets the conversation end.
    pub fn leave(&mut self) {
        self.queue = Queue::default();
        self.cancel();
        self.requests = None;
    }

    /// Draws all that is redrawn in each frame: the work in progress, and the controls under it.
    pub fn live_rows(&self, height: usize) -> Vec<Row> {
        let controls = self.control_rows(height);
        let mut rows = self.transcript.live_rows(self.has_question());
        let room = height.saturating_sub(controls.len() + 1);
        rows.drain(..rows.len().saturating_sub(room));
        rows.extend(controls);
        rows
    }

    fn control_rows(&self, height: usize) -> Vec<Row> {
        let width = self.transcript.width;
        let mut rows = vec![Row::default()];
        if let Some(since) = self.busy_since
            && self.is_spinner_shown()
        {
            rows.push(self.spinner(since.elapsed()).clipped(width));
        }
        rows.extend(self.queue.rows(width));
        if let Some(question) = &self.question {
            let title = question.title.clone().bold();
            rows.push(Paragraph::new("  ".into(), [title]).clipped(width));
            if let AnswerForm::Choice(menu, _) = &question.form {
                rows.extend(menu.rows(self.pending_choice(), width));
            }
        }

        let rule = Row::from("─".repeat(width).dim());
        rows.push(rule.clone());
        rows.extend(
            self.composer
                .rows(width, height.saturating_sub(4), self.hint()),
        );
        rows.push(rule);

        let completions = &self.completion.menu;
        rows.extend(completions.rows(Some(completions.cursor), width));
        rows.push(self.status.row(width));
        rows
    }

    /// Returns what the composer shows while it is empty.
    fn hint(&self) -> &'static str {
        match self.question.as_ref().map(|question| &question.form) {
            Some(AnswerForm::Choice(..)) => {
                "Enter confirms, Esc cancels. Or say what to do instead"
            }
            Some(_) if self.saved_draft.is_some() => "Your draft comes back after you answer",
            Some(_) => "",
            None if self.is_busy() => "Enter steers, Tab queues",
            None if self.queue.is_paused => "Enter sends what is held, Up edits it, Esc drops it",
            None => "Ask anything. / for commands, @ for files",
        }
    }

    fn spinner(&self, elapsed: Duration) -> Paragraph {
        let steps = (elapsed.as_millis() / SPINNER_STEP.as_millis()) as usize;
        let symbol = SPINNER[steps % SPINNER.len()];
        let activity = if self.is_leaving() {
            "Stopping"
        } else {
            "Working"
        };
        let time = format!(" {} s · Esc cancels", elapsed.as_secs());
        Paragraph::new(symbol.cyan(), [activity.into(), time.dim()])
    }

    fn after_edit(&mut self) {
        if let Some(question) = &mut self.question {
            question.is_menu_focused = false;
        }
        self.completion.update(&self.composer);
    }

    fn press_enter(&mut self) {
        if self.composer.continue_line() {
            return;
        }
        if self.has_question() {
            self.answer_question();
        } else {
            self.submit(WhileBusy::Steer);
        }
    }

    /// Returns the choice that Enter would make in the open question's menu. If there is none,
    /// Enter dismisses the question and sends the draft.
    fn pending_choice(&self) -> Option<usize> {
        let question = self.question.as_ref()?;
        let AnswerForm::Choice(menu, _) = &question.form else {
            return None;
        };
        if question.is_menu_focused || self.composer.is_empty() {
            return Some(menu.cursor);
        }
        menu.find_typed(&self.composer.text())
    }

    fn answer_question(&mut self) {
        // An Enter that was meant for the draft must not pass for an empty answer.
        if self.saved_draft.is_some() && self.composer.is_empty() {
            return;
        }
        let choice = self.pending_choice();
        let was_read = |question: &mut OpenQuestion| question.shown_at.elapsed() >= READING_TIME;
        let Some(question) = self.question.take_if(was_read) else {
            return;
        };

        match (question.form, choice) {
            (AnswerForm::Choice(menu, reply), Some(index)) => {
                if menu.find_typed(&self.composer.text()).is_some() {
                    self.composer.set_text("");
                }
                let label = menu.choices[index].label.clone();
                self.transcript.append([Paragraph::outcome(label.dim())]);
                let _ = reply.send(index);
            }
            (AnswerForm::Choice(..), None) => self.submit(WhileBusy::Steer),
            (AnswerForm::Text(reply), _) => {
                let answer = self.composer.take_text();
                self.transcript.show_prompt(&answer);
                let _ = reply.send(answer);
            }
        }
    }

    /// Writes the selected completion. Enter also submits a command that is then complete.
    fn complete(&mut self, key: KeyCode) {
        let Some(choice) = self.completion.menu.selected() else {
            return;
        };
        let word = &choice.label;
        let is_folder = word.ends_with('/');
        let separator = if is_folder { "" } else { " " };
        self.composer.replace_word(&format!("{word}{separator}"));

        match COMMANDS.iter().find(|command| command.name == word) {
            // The only argument that is ever needed is a path.
            Some(command) if command.needs_argument() => self.composer.paste("@"),
            Some(_) if key == KeyCode::Enter => self.submit(WhileBusy::Queue),
            _ => {}
        }
    }

    /// Sends the composer's text. If it has none, the paused turns go ahead.
    fn submit(&mut self, while_busy: WhileBusy) {
        let text = self.composer.text().trim_end().to_owned();
        if text.is_empty() {
            self.queue.is_paused = false;
            return self.start_queued_turn();
        }
        match Turn::parse(text, &self.completion.skills)
            .and_then(|turn| self.accept_turn(turn, while_busy))
        {
            Ok(()) => {
                self.composer.take_text();
            }
            Err(refusal) => self.transcript.show_notice(refusal.red()),
        }
    }

    /// Starts a turn, queues it or steers with it. Fails if the queue is full.
    fn accept_turn(&mut self, turn: Turn, while_busy: WhileBusy) -> Result<(), String> {
        if !self.is_busy() || matches!(turn.kind, TurnKind::Quit | TurnKind::Help) {
            self.start_turn(turn);
        } else if turn.kind == TurnKind::Prompt && while_busy == WhileBusy::Steer {
            self.queue.push_steering(turn.text.clone())?;
            self.send(Request::Steer(turn.text));
        } else {
            self.queue.push_turn(turn)?;
        }
        Ok(())
    }

    fn start_queued_turn(&mut self) {
        // A turn such as /help is over at once, so the one after it starts too.
        while !self.is_busy()
            && let Some(turn) = self.queue.pop_next()
        {
            self.start_turn(turn);
        }
    }

    fn start_turn(&mut self, turn: Turn) {
        match turn.kind {
            TurnKind::Quit => self.leave(),
            TurnKind::Help => self.transcript.show_lines(slash::help()),
            _ => {
                self.transcript.show_prompt(&turn.text);
                self.busy_since = Some(Instant::now());
                self.send(Request::Turn(turn));
            }
        }
    }

    fn cancel(&mut self) {
        self.send(Request::Cancel);
        self.question = None;
    }

    fn send(&self, request: Request) {
        if let Some(requests) = &self.requests {
            let _ = requests.send(request);
        }
    }
}
