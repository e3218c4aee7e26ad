//! Runs today's loop and rules on a scratch journal, against what a run's model and tools once answered.

use std::sync::{Arc, Mutex};

use super::playback::{Playback, PlayedTool, Player};
use super::session::Session;
use super::{Agent, Runtime, Steering};
use crate::context::SUMMARY_ROLE;
use crate::contracts::{
    Error, ErrorKind, Event, Instructions, Prices, Replay, ReplayDivergence, Result, RunId, RunStart, Scope, SessionId,
    ToolStatus,
};
use crate::domain::{ApprovalMode, clip, lock};
use crate::gateway::{Gateway, Ledger};
use crate::journal::{Journal, Kind, Position, View, misplaced};
use crate::ports::{Route, Store};

/// The source of the instructions that were given to one run alone.
pub const OWN_INSTRUCTIONS: &str = "run";

/// Something that must go the same way, and more about it for a person.
struct Step(String, String);

impl Agent {
    pub async fn replay(&self, id: RunId, instructions: Instructions, scratch: Arc<dyn Store>) -> Result<Replay> {
        self.caller.require(Scope::RunsRead)?;
        let recording = self.find(Kind::Run, id, |view, at, first| {
            let (session, ledger) = Session::load(view, &at.stream, at.first - 1, None)?;
            Ok((
                first.id::<SessionId>(Kind::Session),
                session,
                ledger.found,
                at.first - 1,
                events(view, &at.stream, at.first, at.last)?,
            ))
        });
        let (session_id, mut session, found, before, recorded) = recording.await?;
        // The tools that found others are only played, so what they found is known from the start.
        let mut ledger = Ledger::default();
        ledger.found = found;
        recorded.iter().filter(|event| matches!(event, Event::ToolsFound(_))).for_each(|event| ledger.apply(event));
        let (Some(Event::RunStarted(start)), Some(Event::RunStopped(end))) = (recorded.first(), recorded.last()) else {
            return Err(Error::new(ErrorKind::InvalidInput, format!("run {id} has no recorded end"))
                .with_remedy("wait for it or, if its process died, resume it"));
        };
        let (player, opening) = (Player(Arc::new(Mutex::new(Playback::of(&recorded, &ledger)))), opening(&recorded));
        let (agent, route) = self.understudy(start, &player, scratch).await?;
        let now = agent.run_start(start.role.clone(), &route, start.budget, start.output_schema.clone());
        let given =
            opening.iter().find_map(|event| if let Event::Instructions(given) = event { Some(given) } else { None });
        let (mut expected, mut found) =
            (offer(start, given.unwrap_or(&session.progress.instructions)), offer(&now, &instructions));

        let (stream, terms) = (super::control::call_stream(), agent.terms(&now, &route, None)?);
        let claim = agent.runtime.activity.claim(&stream, Some(id), &start.remit).await?;
        let frame = agent.frame((Some(id), session_id), Position::new_stream(stream.clone()), 1, ledger, &claim, None);
        session.inherited += before;
        let mut driver = agent.driver(frame, route, session, terms, &claim);
        let mut opening: Vec<_> = [Event::RunStarted(Box::new(now))].into_iter().chain(opening).collect();
        let (recorded_steps, stops) = steps(&recorded);
        let (replayed_steps, error) = loop {
            driver.steering = lock(&player.0).steering.insert(Steering::open()).clone();
            let (error, stream) = (driver.drive(opening).await.error, stream.clone());
            let so_far =
                agent.runtime.journal.read(move |view| events(view, &stream, 1, view.position(&stream)?.version));
            let (steps, own_stops) = steps(&so_far.await?);
            let count = |stops: &[usize]| stops.iter().filter(|&&at| at == steps.len()).count();
            let goes_on = count(&own_stops) <= count(&stops[..stops.len().checked_sub(1).ok_or_else(misplaced)?]);
            if !goes_on || error.as_ref().is_none_or(|error| error.kind() == ErrorKind::Cancelled) {
                break (steps, error);
            }
            opening = vec![Event::RunResumed];
        };
        expected.extend(recorded_steps);
        found.extend(replayed_steps.into_iter().chain([ending(error.as_ref())]));
        expected.extend(end.error.as_ref().is_none_or(is_own_ending).then(|| ending(end.error.as_ref())));
        let matching_steps = expected.iter().zip(&found).take_while(|(then, now)| then.0 == now.0).count();
        let show = |step: Option<&Step>| step.map(|Step(what, more)| clip(&format!("{what}{more}"), 600).into_owned());
        let divergence = show(expected.get(matching_steps)).map(|recorded| ReplayDivergence {
            recorded,
            replayed: show(found.get(matching_steps)).unwrap_or_default(),
        });
        Ok(Replay { run_id: id, matching_steps, divergence })
    }

    /// This agent, with the player in place of all that could have an effect.
    async fn understudy(&self, start: &RunStart, player: &Player, scratch: Arc<dyn Store>) -> Result<(Self, Route)> {
        let (Runtime { gateway, limits, file_hash, .. }, own) =
            (&*self.runtime, self.runtime.gateway.routes.get(&start.role));
        let route = Route {
            profile: start.profile.clone(),
            model: start.model.clone(),
            provider: Arc::new(player.clone()),
            origin: String::new(),
            vendor: "replay".into(),
            takes_tools: own.is_none_or(|route| route.takes_tools),
            takes_images: true,
            input_budget: start.input_budget,
            prices: own.and_then(|route| route.prices).or(Some(Prices::per_million(0.0, 0.0))),
            max_output_tokens: u32::MAX,
            max_retries: 0,
            fallback: None,
        };
        let gateway = Gateway {
            access: gateway.access.clone(),
            policy: gateway.policy.clone(),
            require_post_effect: gateway.require_post_effect,
            traces_content: false,
            approval_mode: ApprovalMode::Ask,
            approver: Some(Arc::new(player.clone())),
            redactor: gateway.redactor.clone(),
            catalog: gateway.catalog.wrapped(|tool| Arc::new(PlayedTool(tool, player.clone())))?,
            routes: [(SUMMARY_ROLE.into(), route.clone())].into(),
        };
        let runtime =
            Runtime::new(Journal::open(scratch, None, false).await?, Arc::new(gateway), *limits, *file_hash, None);
        Ok((Self::new(Arc::new(runtime), self.caller.unmetered().within(start.remit.clone())), route))
    }
}

fn events(view: &View<'_>, stream: &str, first: u64, last: u64) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    view.each(stream, first..=last, |record| events.push(record.event)).map(|()| events)
}

/// What the run was given.
fn opening(recorded: &[Event]) -> Vec<Event> {
    recorded
        .iter()
        .skip(1)
        .take_while(|event| {
            matches!(
                event,
                Event::Instructions(_) | Event::Background { .. } | Event::Recalled { .. } | Event::Prompt { .. }
            )
        })
        .cloned()
        .collect()
}

/// What the model is told besides the conversation.
fn offer(start: &RunStart, instructions: &Instructions) -> Vec<Step> {
    let sources = instructions.sources.iter().filter(|part| part.source != OWN_INSTRUCTIONS);
    let sources: Vec<_> = sources.map(|part| format!("{} {:.12}", part.source, part.sha256)).collect();
    let tools = start.tools.iter().zip(&start.tool_digests);
    let tools = tools.map(|(name, digest)| format!("{name} is offered, with the description and schema {digest:08x}"));
    let all = [format!("the instructions are from [{}]", sources.join(", "))].into_iter().chain(tools);
    all.chain(["no other tool is offered".into()]).map(|what| Step(what, String::new())).collect()
}

/// The steps, and how many had been taken each time that the run stopped.
fn steps(events: &[Event]) -> (Vec<Step>, Vec<usize>) {
    let (mut steps, mut stops) = (Vec::new(), Vec::new());
    for event in events {
        steps.push(match event {
            Event::Reply { cut: false, calls, .. } => {
                Step(format!("the model replies, with {} calls", calls.len()), String::new())
            }
            // A call that the run's end came before says nothing about the loop.
            Event::ToolResult(result) if result.status == ToolStatus::NotStarted => break,
            Event::ToolResult(result) => {
                Step(format!("{} is {}", result.name, result.status), format!(": {}", result.content))
            }
            Event::Compacted(snapshot) => {
                Step(format!("{} messages are compacted", snapshot.replaced_messages), String::new())
            }
            Event::OutputAccepted { .. } => Step("the answer fits its type".into(), String::new()),
            Event::OutputRejected { text } => Step("the answer is sent back".into(), format!(": {text}")),
            Event::RunStopped(_) => {
                stops.push(steps.len());
                continue;
            }
            _ => continue,
        });
    }
    stops.extend(stops.is_empty().then_some(steps.len()));
    (steps, stops)
}

/// Whether the loop chose it, as against a person, a clock, a provider or a crash.
fn is_own_ending(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::MaxTurns | ErrorKind::InvalidToolCall | ErrorKind::InvalidOutput | ErrorKind::Denied
    )
}

fn ending(error: Option<&Error>) -> Step {
    match error {
        Some(error) => Step(format!("the run ends with {}", error.kind()), format!(": {}", error.message())),
        None => Step("the run completes".into(), String::new()),
    }
}
