//! All that is on the screen, and what each key does to it.

use std::collections::VecDeque;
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
use super::slash::{self, Turn, Verb};
use super::status::Standing;
use super::text::{Para, Row};
use super::transcript::{Transcript, remark};
use crate::output::brief;

const MAX_QUEUED: usize = 8;
/// Keys that follow each other this closely were meant for the composer, not for a question that has just appeared.
const TYPING_PAUSE: Duration = Duration::from_secs(1);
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
    queue: VecDeque<Turn>,
    /// Messages that the run has been sent, and has not given its model yet.
    steering: VecDeque<String>,
    question: Option<Question>,
    typed_at: Option<Instant>,
}

impl View {
    /// It is busy until the conversation says that it has started.
    pub fn new(workspace: PathBuf, orders: mpsc::UnboundedSender<Order>) -> Self {
        Self {
            transcript: Transcript::default(),
            completion: Completion::new(workspace),
            composer: Composer::new(),
            standing: Standing::default(),
            orders: Some(orders),
            busy_since: Some(Instant::now()),
            queue: VecDeque::new(),
            steering: VecDeque::new(),
            question: None,
            typed_at: None,
        }
    }

    pub fn is_animated(&self) -> bool {
        self.busy_since.is_some() && self.question.is_none()
    }

    pub fn is_leaving(&self) -> bool {
        self.orders.is_none()
    }

    pub fn can_ask(&mut self) -> bool {
        self.question.take_if(|question| question.is_withdrawn());
        self.question.is_none()
    }

    pub fn ask(&mut self, mut question: Question) {
        if !question.is_withdrawn() && !self.is_leaving() {
            if !question.lines.is_empty() {
                self.transcript.say(std::mem::take(&mut question.lines));
            }
            self.transcript.mark_previewed(question.call_id.as_deref());
            self.question = Some(question);
        }
    }

    pub fn update(&mut self, update: Update) {
        if matches!(update, Update::Event(RunEvent::Steered(_)) | Update::Unsent(_)) {
            self.steering.pop_front();
        }
        match update {
            Update::Event(event) => self.transcript.show(event),
            Update::Recalled(messages) => messages.into_iter().for_each(|message| self.transcript.recall(message)),
            Update::Lines(lines) => self.transcript.say(lines),
            Update::Standing(standing) => self.standing = standing,
            Update::History(prompts) => self.composer.remember(prompts),
            Update::Unsent(text) if self.queue.len() >= MAX_QUEUED => self.give_back([text]),
            Update::Unsent(text) => self.queue.push_back(Turn { text, verb: Verb::Prompt }),
            Update::Done { went_well } => {
                self.busy_since = None;
                self.transcript.end_work();
                self.steering.clear();
                if !went_well {
                    let unsent = std::mem::take(&mut self.queue);
                    self.give_back(unsent.into_iter().map(|turn| turn.text));
                }
            }
        }
        self.advance();
    }

    fn advance(&mut self) {
        if let Some(turn) = self.queue.pop_front_if(|_| self.busy_since.is_none()) {
            self.transcript.prompt(&turn.text);
            self.busy_since = Some(Instant::now());
            self.order(Order::Turn(turn));
        }
    }

    pub fn paste(&mut self, text: &str) {
        self.composer.paste(text);
        self.edited();
    }

    pub fn press(&mut self, key: KeyEvent) {
        let is_typing = !self.composer.is_empty() && self.typed_at.is_some_and(|at| at.elapsed() < TYPING_PAUSE);
        let (is_choosing, is_offering) = (
            matches!(self.question, Some(Question { form: Form::Choice(..), .. })),
            self.completion.menu.selected().is_some(),
        );
        match (key.code, key.modifiers) {
            (KeyCode::Esc, _) if is_offering && !is_choosing => self.completion.menu.choices.clear(),
            (KeyCode::Esc, _) => self.cancel(),
            (KeyCode::Char('c'), KeyModifiers::CONTROL) if self.busy_since.is_some() => self.cancel(),
            (KeyCode::Char('c' | 'd'), KeyModifiers::CONTROL) if self.composer.is_empty() => self.leave(),
            (KeyCode::Char('c'), KeyModifiers::CONTROL) => _ = self.composer.take(),
            _ if is_choosing && !is_typing => return self.choose(key),
            (KeyCode::Enter | KeyCode::Tab, KeyModifiers::NONE) if is_choosing => {}
            (code, KeyModifiers::NONE) if is_offering && self.completion.menu.step(code) => {}
            (KeyCode::Enter | KeyCode::Tab, KeyModifiers::NONE) if is_offering => self.complete(key.code),
            (KeyCode::Enter, KeyModifiers::NONE) if self.composer.continue_line() => {}
            (KeyCode::Enter, KeyModifiers::NONE) => self.submit(true),
            (KeyCode::Tab, KeyModifiers::NONE) if self.busy_since.is_some() => self.submit(false),
            _ => self.composer.press(key),
        }
        self.edited();
    }

    pub fn leave(&mut self) {
        self.queue.clear();
        self.cancel();
        self.orders = None;
    }

    pub fn live(&self, height: usize) -> Vec<Row> {
        let width = self.transcript.width;
        let line = |lead, body| Para::new(lead, [body]).clipped(width);
        let (mut rows, rule) = (vec![Row::default()], Row::from("─".repeat(width).dim()));
        rows.extend(
            self.busy_since.filter(|_| self.is_animated()).map(|since| self.spinner(since.elapsed()).clipped(width)),
        );
        let waiting = self.steering.iter().map(|text| ("steering", text));
        let waiting = waiting.chain(self.queue.iter().map(|turn| ("queued", &turn.text)));
        rows.extend(waiting.map(|(how, text)| line("↳ ".dim(), format!("{how}: {}", brief(text, 200)).dim())));
        rows.push(rule.clone());
        rows.extend(self.question.iter().map(|question| line("  ".into(), question.title.clone().bold())));
        match &self.question {
            Some(Question { form: Form::Choice(menu, _), .. }) => {
                rows.extend(menu.rows(width).into_iter().chain([rule]))
            }
            question => {
                let hint = match self.busy_since {
                    _ if question.is_some() => "",
                    Some(_) => "Enter steers, Tab queues",
                    None => "Ask anything. / for commands, @ for files",
                };
                rows.extend(self.composer.rows(width, hint).into_iter().chain([rule]));
                rows.extend(self.completion.menu.rows(width));
            }
        }
        rows.push(self.standing.row(width));
        let mut above = self.transcript.live();
        above.drain(..above.len().saturating_sub(height.saturating_sub(rows.len() + 1)));
        above.into_iter().chain(rows).collect()
    }

    fn spinner(&self, elapsed: Duration) -> Para {
        let step = SPINNER[(elapsed.as_millis() / SPINNER_STEP.as_millis()) as usize % SPINNER.len()];
        let doing = if self.is_leaving() { "Stopping" } else { "Working" };
        Para::new(step.cyan(), [doing.into(), format!(" {} s · Esc cancels", elapsed.as_secs()).dim()])
    }

    fn edited(&mut self) {
        self.typed_at = Some(Instant::now());
        self.completion.follow(&self.composer);
    }

    fn choose(&mut self, key: KeyEvent) {
        let Some(Question { form: Form::Choice(menu, _), .. }) = &mut self.question else { return };
        menu.step(key.code);
        let chosen = match key.code {
            _ if !(key.modifiers - KeyModifiers::SHIFT).is_empty() => None,
            KeyCode::Enter => Some(menu.at),
            KeyCode::Char(c) => menu.choices.iter().position(|choice| choice.key == Some(c.to_ascii_lowercase())),
            _ => None,
        };
        if let Some(at) = chosen
            && let Some(Question { form: Form::Choice(menu, reply), .. }) = self.question.take()
        {
            self.transcript.append([Para::new("  └ ".dim(), [menu.choices[at].label.clone().dim()])]);
            let _ = reply.send(at);
        }
    }

    fn complete(&mut self, key: KeyCode) {
        let Some(word) = self.completion.menu.selected().map(|choice| choice.label.clone()) else { return };
        let is_folder = word.ends_with('/');
        self.composer.replace_word(&if is_folder { word.clone() } else { format!("{word} ") });
        if key == KeyCode::Enter && word.starts_with('/') && !slash::needs_argument(&word) {
            self.submit(false);
        }
    }

    fn submit(&mut self, steers: bool) {
        if let Some(Question { form: Form::Text(reply), .. }) = self.question.take() {
            let answer = self.composer.take();
            self.transcript.prompt(&answer);
            return drop(reply.send(answer));
        }
        let text = self.composer.text().trim_end().to_owned();
        if !text.is_empty() {
            match Turn::parse(text).and_then(|turn| self.accept(turn, steers)) {
                Ok(()) => _ = self.composer.take(),
                Err(refusal) => self.transcript.say([remark(refusal.red())]),
            }
        }
    }

    pub fn accept(&mut self, turn: Turn, steers: bool) -> Result<(), String> {
        match turn.verb {
            Verb::Quit => self.leave(),
            Verb::Help => self.transcript.say(slash::help()),
            Verb::Prompt if steers && self.busy_since.is_some() => {
                self.steering.push_back(turn.text.clone());
                self.order(Order::Steer(turn.text));
            }
            _ if self.queue.len() >= MAX_QUEUED => {
                return Err(format!("{MAX_QUEUED} turns are queued already. Wait for one to start."));
            }
            _ => self.queue.push_back(turn),
        }
        self.advance();
        Ok(())
    }

    fn cancel(&mut self) {
        if self.busy_since.is_some() {
            self.order(Order::Cancel);
            self.question = None;
        }
    }

    fn give_back(&mut self, texts: impl IntoIterator<Item = String>) {
        let draft = Some(self.composer.text()).filter(|draft| !draft.is_empty());
        let texts: Vec<_> = texts.into_iter().collect();
        if !texts.is_empty() {
            self.composer.set(&texts.into_iter().chain(draft).collect::<Vec<_>>().join("\n"));
        }
    }

    fn order(&self, order: Order) {
        self.orders.as_ref().map(|orders| orders.send(order));
    }
}
