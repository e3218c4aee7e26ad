//! The folds of a session's events, and the closing of a run that stops.

use serde_json::json;

use super::support::{World, finish, new_run, run, transcript};
use crate::agent::state::{CONTINUE_NOTE, OpenRun, OutputState, Progress, close, interrupted};
use crate::contracts::{
    Error, ErrorKind, Event, RunId, Timestamp, ToolCall, ToolResult, ToolStatus, Usage,
};
use crate::gateway::{Ledger, cancelled};

/// The fold of one run that has started, with the text of each message that it has completed.
#[derive(Default)]
struct Fold {
    progress: Progress,
    version: u64,
    messages: Vec<String>,
}

impl Fold {
    fn started() -> Self {
        let start =
            json!({"role": "", "profile": "", "model": "", "tools": [], "tool_digests": []});
        let mut fold = Self::default();
        fold.apply([Event::RunStarted(serde_json::from_value(start).unwrap())]);
        fold
    }

    fn apply(&mut self, events: impl IntoIterator<Item = Event>) {
        for event in events {
            self.version += 1;
            let run = Some(RunId::generate());
            for (_, message) in self
                .progress
                .apply(self.version, run, Timestamp::now(), event)
            {
                self.messages.push(message.content().into());
            }
        }
    }

    fn run(&self) -> &OpenRun {
        self.progress.run.as_ref().unwrap()
    }

    fn stop(&mut self, error: Option<Error>) {
        let end = self.run().end(error, &Ledger::default());
        self.apply([Event::RunStopped(end)]);
    }

    /// Closes the run, and returns the events that this records.
    fn close(&mut self, cause: Error) -> Vec<Event> {
        let mut recorded = Vec::new();
        close(
            &mut self.progress,
            &mut Ledger::default(),
            Some(cause),
            |event| {
                recorded.push(event.clone());
                self.version + recorded.len() as u64
            },
        );
        recorded
    }
}

fn call(id: &str) -> ToolCall {
    ToolCall {
        id: id.into(),
        name: "tool".into(),
        arguments: "{}".into(),
        redacted: false,
    }
}

fn reply_with(text: &str, call_ids: &[&str], cut: bool) -> Event {
    Event::Reply {
        reasoning: String::new(),
        model: String::new(),
        text: text.into(),
        calls: call_ids.iter().map(|id| call(id)).collect(),
        opaque: None,
        usage: Usage::default(),
        provenance: Default::default(),
        sent: 0,
        cut,
    }
}

fn reply(text: &str, call_ids: &[&str]) -> Event {
    reply_with(text, call_ids, false)
}

fn result(id: &str, status: ToolStatus) -> Event {
    Event::ToolResult(ToolResult::new(&call(id), status, format!("result {id}")))
}

#[test]
fn a_message_waits_for_the_results_of_all_pending_calls() {
    let mut fold = Fold::started();
    fold.apply([
        reply("calling", &["a", "b"]),
        result("a", ToolStatus::Completed),
        Event::Steered {
            text: "stop".into(),
        },
        result("b", ToolStatus::Completed),
    ]);
    assert_eq!(fold.messages, ["calling", "result a", "result b", "stop"]);
    assert!(fold.progress.pending.is_empty());
}

#[test]
fn a_reply_that_was_cut_off_and_its_continuation_are_one_output() {
    let mut fold = Fold::started();
    fold.apply([
        Event::ReplyText {
            reasoning: String::new(),
            text: "one ".into(),
        },
        reply_with("two ", &[], true),
    ]);
    assert!(fold.run().output_state == OutputState::CutOff);
    assert!(!fold.run().answered);

    fold.apply([
        Event::Noted {
            text: CONTINUE_NOTE.into(),
        },
        reply("three", &[]),
    ]);
    assert_eq!(fold.run().output, "one two three");
    assert_eq!(fold.run().turns, 1);
    assert!(fold.run().answered);
}

#[test]
fn a_blank_reply_answers_the_run_and_is_no_message() {
    let mut fold = Fold::started();
    fold.apply([reply(" ", &[])]);
    assert!(fold.run().answered);
    assert!(fold.messages.is_empty());
}

#[test]
fn mistakes_count_once_in_a_turn_and_a_turn_without_one_ends_the_row() {
    let count = |fold: &Fold| fold.run().mistakes.invalid_in_a_row();
    let mut fold = Fold::started();
    fold.apply([
        reply("", &["a", "b"]),
        result("a", ToolStatus::Invalid),
        result("b", ToolStatus::Invalid),
    ]);
    assert_eq!(count(&fold), Some(1));

    fold.apply([reply("", &["c"]), result("c", ToolStatus::Invalid)]);
    assert_eq!(count(&fold), Some(2));

    fold.apply([
        reply("", &["d"]),
        result("d", ToolStatus::Completed),
        reply("", &["e"]),
        result("e", ToolStatus::Invalid),
    ]);
    assert_eq!(count(&fold), Some(1));
}

#[test]
fn only_a_run_that_completed_or_was_cancelled_cannot_go_on() {
    let stopped_with = |error| {
        let mut fold = Fold::started();
        fold.stop(error);
        fold.progress
    };
    assert!(stopped_with(None).run.is_none());
    assert!(stopped_with(Some(cancelled())).run.is_none());

    let ended = stopped_with(Some(interrupted()));
    assert!(ended.run.is_some() && ended.ended && !ended.parked);
    let parked = stopped_with(Some(Error::new(ErrorKind::Waiting, "for an approval")));
    assert!(parked.run.is_some() && parked.parked && !parked.ended);
}

#[test]
fn a_cancellation_answers_the_calls_that_an_interruption_leaves_for_later() {
    let with_calls = || {
        let mut fold = Fold::started();
        fold.apply([reply("", &["a", "b"])]);
        fold
    };
    let is_not_started = |event: &Event| match event {
        Event::ToolResult(result) => result.status == ToolStatus::NotStarted,
        _ => false,
    };

    let recorded = with_calls().close(cancelled());
    assert_eq!(
        recorded.iter().map(is_not_started).collect::<Vec<_>>(),
        [true, true]
    );

    let mut fold = with_calls();
    assert!(fold.close(interrupted()).is_empty());
    assert!(fold.progress.unstarted().is_empty());
    fold.stop(Some(interrupted()));
    assert_eq!(fold.progress.unstarted().len(), 2);
}

#[test]
fn closing_keeps_the_text_of_a_reply_that_was_still_arriving() {
    let mut fold = Fold::started();
    fold.apply([Event::ReplyText {
        reasoning: String::new(),
        text: "half".into(),
    }]);
    let recorded = fold.close(interrupted());
    assert!(matches!(recorded[..], [Event::Reply { cut: true, .. }]));
    assert_eq!(fold.run().output, "half");
}

#[tokio::test]
async fn a_fork_has_its_parents_history_up_to_the_fork_and_may_leave_out_the_tools() {
    let agent = World::default().open().await;
    let first = run(&agent, "call change").await;
    let later = new_run("later", Some(first.session_id));
    finish(agent.runner().start(later, None).await.unwrap()).await;

    let control = agent.control();
    let whole = control
        .fork(first.session_id, Some(first.id), false)
        .await
        .unwrap();
    assert_eq!(
        transcript(&agent, whole.id).await,
        ["call change", "", "changed", "echo: changed"]
    );
    let visible = control.fork(whole.id, None, true).await.unwrap();
    assert_eq!(
        transcript(&agent, visible.id).await,
        ["call change", "echo: changed"]
    );
}
