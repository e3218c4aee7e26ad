//! All that is on the screen, and what each key does to it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use colossus_sdk::RunEvent;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::style::Stylize;
use tokio::sync::mpsc;

use super::completion::Completion;
use super::composer::Composer;
use super::conversation::Order;
use super::desk::{Form, Question, Update};
use super::queue::Queue;
use super::slash::{self, Turn, Verb};
use super::status::Standing;
use super::text::{Para, Row};
use super::transcript::{Transcript, remark};

/// An Enter that comes sooner than this was not meant for a question that has just appeared.
const READING_TIME: Duration = Duration::from_millis(400);
pub const SPINNER_STEP: Duration = Duration::from_millis(120);
const SPINNER: [&str; 8] = ["⠋ ", "⠙ ", "⠹ ", "⠼ ", "⠴ ", "⠦ ", "⠧ ", "⠏ "];

pub struct View {
    pub transcript: Transcript,
    pub completion: Completion,
    composer: Composer,
    standing: Standing,
    /// `None` once the person is leaving.
    orders: Option<mpsc::UnboundedSender<Order>>,
    busy_since: Option<Instant>,
    queue: Queue,
    asking: Option<Asking>,
}

/// Letters always go to the composer, so that no sentence in progress can answer a question. Only Enter does.
struct Asking {
    title: String,
    form: Form,
    since: Instant,
    /// An arrow key was the last, so Enter is for the menu and not for the draft.
    is_pointing: bool,
}

impl View {
    /// It is busy until the conversation says that it has started.
    pub fn new(workspace: PathBuf, orders: mpsc::UnboundedSender<Order>, first: Option<Turn>) -> Self {
        let mut view = Self {
            transcript: Transcript::default(),
            completion: Completion::new(workspace),
            composer: Composer::new(),
            standing: Standing::default(),
            orders: Some(orders),
            busy_since: Some(Instant::now()),
            queue: Queue::default(),
            asking: None,
        };
        if let Some(turn) = first {
            let _ = view.queue.push(turn);
        }
        view
    }

    pub fn is_animated(&self) -> bool {
        self.busy_since.is_some() && self.asking.is_none()
    }

    pub fn is_leaving(&self) -> bool {
        self.orders.is_none()
    }

    pub fn can_ask(&mut self) -> bool {
        self.asking.take_if(|asking| asking.form.is_withdrawn());
        self.asking.is_none()
    }

    pub fn ask(&mut self, Question { lines, asker, title, form }: Question) {
        if !form.is_withdrawn() && !self.is_leaving() {
            self.transcript.ask(lines, asker);
            self.asking = Some(Asking { title, form, since: Instant::now(), is_pointing: false });
        }
    }

    pub fn update(&mut self, update: Update) {
        match update {
            Update::Event(event) => {
                if matches!(event, RunEvent::Steered(_)) {
                    self.queue.was_steered();
                }
                self.transcript.show(event);
            }
            Update::Recalled(messages) => messages.into_iter().for_each(|message| self.transcript.recall(message)),
            Update::Markdown(text) => self.transcript.markdown(text),
            Update::Lines(lines) => self.transcript.say(lines),
            Update::Standing(standing) => self.standing = standing,
            Update::History(prompts) => self.composer.remember(prompts),
            Update::Done { went_well } => {
                self.busy_since = None;
                self.transcript.end_work();
                self.queue.end_turn(went_well);
                self.advance();
            }
        }
    }

    pub fn paste(&mut self, text: &str) {
        self.composer.paste(text);
        self.edited();
    }

    pub fn press(&mut self, key: KeyEvent) {
        if let Some(Asking { form: Form::Choice(menu, _), is_pointing, .. }) = &mut self.asking
            && menu.step(key.code)
        {
            *is_pointing = true;
            return;
        }
        let (is_offering, is_busy) = (self.completion.menu.selected().is_some(), self.busy_since.is_some());
        match (key.code, key.modifiers) {
            (KeyCode::Esc, _) if is_offering => self.completion.menu.choices.clear(),
            (KeyCode::Esc, _) | (KeyCode::Char('c'), KeyModifiers::CONTROL) if is_busy => self.cancel(),
            (KeyCode::Esc, _) => self.queue = Queue::default(),
            (KeyCode::Char('c' | 'd'), KeyModifiers::CONTROL) if self.composer.is_empty() => self.leave(),
            (KeyCode::Char('c'), KeyModifiers::CONTROL) => _ = self.composer.take(),
            (code, KeyModifiers::NONE) if is_offering && self.completion.menu.step(code) => {}
            (KeyCode::Enter | KeyCode::Tab, KeyModifiers::NONE) if is_offering => self.complete(key.code),
            (KeyCode::Enter, KeyModifiers::NONE) if self.composer.continue_line() => {}
            (KeyCode::Enter, KeyModifiers::NONE) if self.asking.is_some() => self.answer(),
            (KeyCode::Enter, KeyModifiers::NONE) => self.submit(true),
            (KeyCode::Tab, KeyModifiers::NONE) if is_busy => self.submit(false),
            (KeyCode::Up, KeyModifiers::NONE) if self.composer.is_empty() => match self.queue.take_back() {
                Some(turn) => self.composer.set(&turn.text),
                None => self.composer.press(key),
            },
            _ => self.composer.press(key),
        }
        self.edited();
    }

    pub fn leave(&mut self) {
        self.queue = Queue::default();
        self.cancel();
        self.orders = None;
    }

    pub fn live(&self, height: usize) -> Vec<Row> {
        let width = self.transcript.width;
        let (mut rows, rule) = (vec![Row::default()], Row::from("─".repeat(width).dim()));
        let spinner = self.busy_since.filter(|_| self.is_animated()).map(|since| self.spinner(since.elapsed()));
        rows.extend(spinner.map(|line| line.clipped(width)));
        rows.extend(self.queue.rows(width));
        if let Some(asking) = &self.asking {
            rows.push(Para::new("  ".into(), [asking.title.clone().bold()]).clipped(width));
            if let Form::Choice(menu, _) = &asking.form {
                rows.extend(menu.rows(self.choice(), width));
            }
        }
        rows.push(rule.clone());
        rows.extend(self.composer.rows(width, height.saturating_sub(4), self.hint()));
        rows.push(rule);
        rows.extend(self.completion.menu.rows(Some(self.completion.menu.at), width));
        rows.push(self.standing.row(width));
        let mut above = self.transcript.live(self.asking.is_some());
        above.drain(..above.len().saturating_sub(height.saturating_sub(rows.len() + 1)));
        above.into_iter().chain(rows).collect()
    }

    fn hint(&self) -> &'static str {
        match &self.asking {
            Some(Asking { form: Form::Choice(..), .. }) => "Enter confirms, Esc cancels. Or say what to do instead",
            Some(_) => "",
            None if self.busy_since.is_some() => "Enter steers, Tab queues",
            None if self.queue.is_held => "Enter sends what is held, Up edits it, Esc drops it",
            None => "Ask anything. / for commands, @ for files",
        }
    }

    fn spinner(&self, elapsed: Duration) -> Para {
        let step = SPINNER[(elapsed.as_millis() / SPINNER_STEP.as_millis()) as usize % SPINNER.len()];
        let doing = if self.is_leaving() { "Stopping" } else { "Working" };
        Para::new(step.cyan(), [doing.into(), format!(" {} s · Esc cancels", elapsed.as_secs()).dim()])
    }

    fn edited(&mut self) {
        self.asking.iter_mut().for_each(|asking| asking.is_pointing = false);
        self.completion.follow(&self.composer);
    }

    /// What Enter would choose. With none, it declines the question and sends the draft.
    fn choice(&self) -> Option<usize> {
        match &self.asking {
            Some(Asking { form: Form::Choice(menu, _), is_pointing, .. })
                if *is_pointing || self.composer.is_empty() =>
            {
                Some(menu.at)
            }
            Some(Asking { form: Form::Choice(menu, _), .. }) => menu.named(&self.composer.text()),
            _ => None,
        }
    }

    fn answer(&mut self) {
        let choice = self.choice();
        let Some(asking) = self.asking.take_if(|asking| asking.since.elapsed() >= READING_TIME) else { return };
        match (asking.form, choice) {
            (Form::Choice(menu, reply), Some(at)) => {
                if menu.named(&self.composer.text()).is_some() {
                    self.composer.set("");
                }
                self.transcript.append([Para::new("  └ ".dim(), [menu.choices[at].label.clone().dim()])]);
                let _ = reply.send(at);
            }
            (Form::Choice(..), None) => self.submit(true),
            (Form::Text(reply), _) => {
                let answer = self.composer.take();
                self.transcript.prompt(&answer);
                let _ = reply.send(answer);
            }
        }
    }

    fn complete(&mut self, key: KeyCode) {
        let Some(word) = self.completion.menu.selected().map(|choice| choice.label.clone()) else { return };
        let is_folder = word.ends_with('/');
        self.composer.replace_word(&if is_folder { word.clone() } else { format!("{word} ") });
        if word.starts_with('/') && slash::needs_argument(&word) {
            // The only argument that is ever needed is a path.
            self.composer.paste("@");
        } else if key == KeyCode::Enter && word.starts_with('/') {
            self.submit(false);
        }
    }

    fn submit(&mut self, steers: bool) {
        let text = self.composer.text().trim_end().to_owned();
        if text.is_empty() {
            self.queue.is_held = false;
            return self.advance();
        }
        match Turn::parse(text).and_then(|turn| self.accept(turn, steers)) {
            Ok(()) => _ = self.composer.take(),
            Err(refusal) => self.transcript.say([remark(refusal.red())]),
        }
    }

    fn accept(&mut self, turn: Turn, steers: bool) -> Result<(), String> {
        match turn.verb {
            _ if self.busy_since.is_none() => self.begin(turn),
            Verb::Quit => self.leave(),
            Verb::Help => self.transcript.say(slash::help()),
            Verb::Prompt if steers => {
                self.queue.steer(turn.text.clone())?;
                self.order(Order::Steer(turn.text));
            }
            _ => self.queue.push(turn)?,
        }
        Ok(())
    }

    fn advance(&mut self) {
        while self.busy_since.is_none()
            && let Some(turn) = self.queue.next()
        {
            self.begin(turn);
        }
    }

    fn begin(&mut self, turn: Turn) {
        match turn.verb {
            Verb::Quit => self.leave(),
            Verb::Help => self.transcript.say(slash::help()),
            _ => {
                self.transcript.prompt(&turn.text);
                self.busy_since = Some(Instant::now());
                self.order(Order::Turn(turn));
            }
        }
    }

    fn cancel(&mut self) {
        self.order(Order::Cancel);
        self.asking = None;
    }

    fn order(&self, order: Order) {
        if let Some(orders) = &self.orders {
            let _ = orders.send(order);
        }
    }
}
