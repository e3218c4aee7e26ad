//! The steps of a run that a replay must repeat, and the comparison of two runs by them.

use crate::agent::run::OWN_INSTRUCTIONS;
use crate::contracts::{
    Error, ErrorKind, Event, Instructions, Replay, ReplayDivergence, RunId, RunStart, ToolStatus,
};
use crate::domain::clip;

/// Something that must go the same way in a replay.
pub(super) struct Step {
    /// The part that is compared.
    what: String,
    /// More about it, for a person.
    detail: String,
}

impl Step {
    fn new(what: impl Into<String>) -> Self {
        Self {
            what: what.into(),
            detail: String::new(),
        }
    }

    fn with_detail(self, detail: &str) -> Self {
        Self {
            detail: format!(": {detail}"),
            ..self
        }
    }

    /// Returns the step of a run's ending with this error.
    pub fn ending(error: Option<&Error>) -> Self {
        match error {
            Some(error) => Self::new(format!("the run ends with {}", error.kind()))
                .with_detail(error.message()),
            None => Self::new("the run completes"),
        }
    }

    fn describe(&self) -> String {
        clip(&format!("{}{}", self.what, self.detail), 600).into_owned()
    }
}

/// The steps that a run's events hold.
pub(super) struct Trace {
    pub steps: Vec<Step>,
    /// For each time that the run stopped, how many steps it had taken. It is never empty.
    stops: Vec<usize>,
}

impl Trace {
    pub fn of(events: &[Event]) -> Self {
        let mut steps = Vec::new();
        let mut stops = Vec::new();
        for event in events {
            match event {
                // A call that the run's end came before says nothing about the loop.
                Event::ToolResult(result)
                    if matches!(result.status, ToolStatus::NotStarted | ToolStatus::Waiting) =>
                {
                    break;
                }
                Event::RunStopped(_) => stops.push(steps.len()),
                _ => steps.extend(step_of(event)),
            }
        }
        if stops.is_empty() {
            stops.push(steps.len());
        }
        Self { steps, stops }
    }

    /// Returns whether this recorded run was resumed at the point where `replayed` has stopped,
    /// once more than that has been so far.
    pub fn was_resumed_after(&self, replayed: &Self) -> bool {
        let stops_here = |stops: &[usize]| {
            stops
                .iter()
                .filter(|&&taken| taken == replayed.steps.len())
                .count()
        };
        let resumed = self
            .stops
            .split_last()
            .map_or(&[][..], |(_end, earlier)| earlier);
        stops_here(&replayed.stops) <= stops_here(resumed)
    }
}

fn step_of(event: &Event) -> Option<Step> {
    Some(match event {
        Event::Reply {
            cut: false, calls, ..
        } => Step::new(format!("the model replies, with {} calls", calls.len())),
        Event::ToolResult(result) => {
            Step::new(format!("{} is {}", result.name, result.status)).with_detail(&result.content)
        }
        Event::Compacted(snapshot) => Step::new(format!(
            "{} messages are compacted",
            snapshot.replaced_messages
        )),
        Event::OutputAccepted { .. } => Step::new("the answer fits its type"),
        Event::OutputRejected { text } => Step::new("the answer is sent back").with_detail(text),
        _ => return None,
    })
}

/// Returns the steps that say what a model is told besides the conversation.
pub(super) fn offer_steps(start: &RunStart, instructions: &Instructions) -> Vec<Step> {
    let sources: Vec<_> = instructions
        .sources
        .iter()
        .filter(|part| part.source != OWN_INSTRUCTIONS)
        .map(|part| format!("{} {:.12}", part.source, part.sha256))
        .collect();
    let mut steps = vec![Step::new(format!(
        "the instructions are from [{}]",
        sources.join(", ")
    ))];
    for (name, digest) in start.tools.iter().zip(&start.tool_digests) {
        steps.push(Step::new(format!(
            "{name} is offered, with the description and schema {digest:08x}"
        )));
    }
    steps.push(Step::new("no other tool is offered"));
    steps
}

/// Returns whether the loop chose this ending, and not a person, a clock, a provider or a crash.
pub(super) fn is_chosen_by_loop(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::MaxTurns
            | ErrorKind::InvalidToolCall
            | ErrorKind::InvalidOutput
            | ErrorKind::Denied
    )
}

/// Finds the first recorded step that the replay did not repeat.
pub(super) fn compare(run_id: RunId, recorded: &[Step], replayed: &[Step]) -> Replay {
    let matching_steps = recorded
        .iter()
        .zip(replayed)
        .take_while(|(then, now)| then.what == now.what)
        .count();
    let divergence = recorded.get(matching_steps).map(|step| ReplayDivergence {
        recorded: step.describe(),
        replayed: replayed
            .get(matching_steps)
            .map(Step::describe)
            .unwrap_or_default(),
    });
    Replay {
        run_id,
        matching_steps,
        divergence,
    }
}
