//! Tells when a model is getting nowhere, so that it can be warned and its run stopped.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::contracts::{Error, ErrorKind, ToolCall, ToolResult, ToolStatus};

/// How many replies in a row may have only invalid calls of one tool, or invalid answers.
const MAX_INVALID_ALIKE: usize = 3;
/// How many may have only invalid calls, of whichever tools.
const MAX_INVALID: usize = 6;
/// How often the same call fails in the same way before the model is warned.
const WARNED_FAILURES: u32 = 3;
const MAX_FAILURES: u32 = 5;
/// How many replies in a row may be cut off within a call, and be followed by another.
const MAX_CUT_CALLS: u32 = 2;

/// What has gone wrong in a run since it last made progress.
#[derive(Default)]
pub(crate) struct Mistakes {
    /// One for each of the latest replies that had invalid calls and no valid one.
    invalid_replies: Vec<Invalid>,
    /// The latest turn with a valid call.
    last_valid_turn: Option<u32>,
    /// Recent successes, and the failures since the last progress, by the hash of call and result.
    calls: HashMap<u64, Repeats>,
    /// The failed call of the latest result, if that added to its count.
    last_failure: Option<Failure>,
    /// The failed call that was made too often.
    fatal_failure: Option<Failure>,
    cut_calls: u32,
}

struct Invalid {
    turn: u32,
    tool: String,
    /// What the model was told.
    fault: String,
    kind: ErrorKind,
}

/// In how many turns a call has had the same result.
struct Repeats {
    count: u32,
    last_turn: u32,
    has_failed: bool,
}

#[derive(Clone)]
struct Failure {
    tool: String,
    count: u32,
}

impl Mistakes {
    /// How many of the latest replies had only invalid calls, if any did.
    #[cfg(test)]
    pub fn invalid_in_a_row(&self) -> Option<usize> {
        Some(self.invalid_replies.len()).filter(|count| *count > 0)
    }

    /// Counts the result of a call that the reply of this turn made.
    pub fn add_result(&mut self, turn: u32, call: &ToolCall, result: &ToolResult, is_answer: bool) {
        self.last_failure = None;
        match result.status {
            ToolStatus::NotStarted => {}
            ToolStatus::Invalid if is_answer => self.add_invalid_answer(turn, &result.content),
            ToolStatus::Invalid => {
                self.add_invalid(
                    turn,
                    &call.name,
                    &result.content,
                    ErrorKind::InvalidToolCall,
                );
                self.count_repeat(turn, call, result);
            }
            _ => {
                self.invalid_replies.clear();
                self.last_valid_turn = Some(turn);
                self.count_repeat(turn, call, result);
            }
        }
    }

    pub fn add_invalid_answer(&mut self, turn: u32, fault: &str) {
        self.add_invalid(turn, "", fault, ErrorKind::InvalidOutput);
    }

    /// Counts a reply that was cut off within a call.
    pub fn add_cut_call(&mut self) {
        self.cut_calls += 1;
    }

    /// Notes a reply that reached its end, and which follows the given turn.
    pub fn add_whole_reply(&mut self, previous_turn: u32) {
        self.cut_calls = 0;
        let last_invalid = self.invalid_replies.last();
        if last_invalid.is_some_and(|invalid| invalid.turn < previous_turn) {
            self.invalid_replies.clear();
        }
    }

    /// Whether the model gets another try after a reply that was cut off within a call.
    pub fn allows_cut_call(&self) -> bool {
        self.cut_calls < MAX_CUT_CALLS
    }

    /// Returns what to tell the model after its latest result, if anything.
    pub fn warning(&self) -> Option<String> {
        let Failure { tool, count } = self.last_failure.as_ref()?;
        (*count >= WARNED_FAILURES && self.error().is_none()).then(|| {
            format!(
                "[This call of {tool} has failed in the same way {count} times. Do something else, \
                 or say what is in the way. At {MAX_FAILURES} times, the run ends.]"
            )
        })
    }

    /// Returns the error that ends the run, if the model has gone wrong too often.
    pub fn error(&self) -> Option<Error> {
        if let Some(Failure { tool, count }) = &self.fatal_failure {
            let cause = format!("the model made the same failing call of {tool} {count} times");
            let error = Error::new(ErrorKind::InvalidToolCall, cause);
            return Some(
                error.with_remedy("remove what is in its way or tell it what to do, and go on"),
            );
        }

        let last = self.invalid_replies.last()?;
        let replies = self.invalid_replies.iter().rev();
        let alike = replies
            .take_while(|invalid| invalid.tool == last.tool)
            .count();
        let times = if alike >= MAX_INVALID_ALIKE {
            "three"
        } else if self.invalid_replies.len() >= MAX_INVALID {
            "six"
        } else {
            return None;
        };
        let what = match last.kind {
            ErrorKind::InvalidOutput => "gave an invalid answer",
            _ => "made an invalid tool call",
        };
        // The advice to the model, "; correct it" or "; call it again", is of no use to a person.
        let fault = last
            .fault
            .rsplit_once("; c")
            .map_or(&*last.fault, |(fault, _advice)| fault);
        let error = Error::new(
            last.kind,
            format!("the model {what} {times} times in a row: {fault}"),
        );
        Some(error.with_remedy("describe the schema more clearly, or use a stronger model"))
    }

    fn add_invalid(&mut self, turn: u32, tool: &str, fault: &str, kind: ErrorKind) {
        if self.last_valid_turn == Some(turn) {
            return;
        }
        // Several in one reply count as one.
        self.invalid_replies.pop_if(|earlier| earlier.turn == turn);
        self.invalid_replies.push(Invalid {
            turn,
            tool: tool.into(),
            fault: fault.into(),
            kind,
        });
    }

    /// Counts a call with its result. Progress is a success that has not been seen lately, so
    /// reading the same file between two failed edits is none.
    fn count_repeat(&mut self, turn: u32, call: &ToolCall, result: &ToolResult) {
        let mut hasher = DefaultHasher::new();
        (&call.name, &call.arguments, &result.content).hash(&mut hasher);
        let key = hasher.finish();
        let has_failed = result.has_failed();
        if !has_failed && !self.calls.contains_key(&key) {
            self.forget_failures();
        }

        let first = Repeats {
            count: 0,
            last_turn: 0,
            has_failed,
        };
        let repeats = self.calls.entry(key).or_insert(first);
        if repeats.last_turn == turn {
            return;
        }
        repeats.count += 1;
        repeats.last_turn = turn;
        if has_failed {
            let failure = Failure {
                tool: call.name.clone(),
                count: repeats.count,
            };
            if failure.count >= MAX_FAILURES {
                self.fatal_failure = Some(failure.clone());
            }
            self.last_failure = Some(failure);
        }
    }

    fn forget_failures(&mut self) {
        const MAX_REMEMBERED: usize = 64;
        if self.calls.len() >= MAX_REMEMBERED {
            self.calls.clear();
        }
        self.calls.retain(|_, repeats| !repeats.has_failed);
    }
}
