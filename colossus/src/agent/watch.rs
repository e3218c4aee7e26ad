//! A run's events as the journal has them, from any cursor and in any process.

use std::collections::VecDeque;

use super::Agent;
use crate::contracts::{Error, ErrorKind, Event, Probe, Result, RunEvent, RunId, RunStatus, Scope};
use crate::journal::{Kind, Record};

const PAGE: u64 = 256;
/// The place within a record of the event that follows them all.
const END: usize = usize::MAX;

pub struct Watch {
    agent: Agent,
    id: RunId,
    stream: String,
    /// The version and the place within it of the last event that was read.
    cursor: (u64, usize),
    /// No record up to this version has an event after that.
    read: u64,
    ready: VecDeque<((u64, usize), RunEvent)>,
    is_over: bool,
}

impl Agent {
    pub async fn watch(&self, id: RunId, after: Option<&str>) -> Result<Watch> {
        self.caller.require(Scope::RunsRead)?;
        let parse = |text: &str| {
            let (version, place) = text.split_once('.')?;
            Some((version.parse::<u64>().ok()?, if place == "end" { END } else { place.parse().ok()? }))
        };
        let foreign = || {
            Error::new(ErrorKind::InvalidInput, "that is no cursor of this run")
                .with_remedy("pass one that came with its events, or none")
        };
        let given = after.map(|text| parse(text).ok_or_else(foreign)).transpose()?;
        let (last, located) =
            self.find(Kind::Run, id, |view, located, _| Ok((view.position(&located.stream)?.version, located))).await?;
        let cursor = given.unwrap_or((located.first, 0));
        if !(located.first..=last).contains(&cursor.0) {
            return Err(foreign());
        }
        Ok(Watch {
            agent: self.clone(),
            id,
            stream: located.stream,
            cursor,
            read: cursor.0 - 1,
            ready: VecDeque::new(),
            is_over: false,
        })
    }
}

impl Watch {
    /// The next event with its cursor, or `None` after `Finished`. No event is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Option<(String, RunEvent)>> {
        while self.ready.is_empty() && !self.is_over {
            let (runtime, id, from) = (&self.agent.runtime, self.id, self.read + 1);
            let changed = runtime.journal.changed(&self.stream, !runtime.activity.has(&self.stream));
            let page = self.agent.probing(move |probe| {
                let (located, _) = probe.view.find(Kind::Run, probe.actor, &id.to_string())?;
                let (has_stopped, position) = (
                    matches!(probe.view.record(&located.stream, located.last)?.event, Event::RunStopped(_)),
                    probe.view.position(&located.stream)?,
                );
                let (end, mut events) = (if has_stopped { located.last } else { position.version }, Vec::new());
                let last = end.min(from + PAGE);
                probe.view.each(&located.stream, from..=last, |record| {
                    let version = record.version;
                    events
                        .extend(shown(record).into_iter().enumerate().map(|(place, event)| ((version, place), event)));
                })?;
                let may_be_over =
                    last == end && (has_stopped || (position.lease.is_some() && !probe.is_driven(&located.stream)?));
                let run = if may_be_over { probe.run(id)? } else { None }
                    .filter(|run| !matches!(run.status, RunStatus::Running | RunStatus::Queued));
                Ok((events, last, last == end, run))
            });
            let (mut events, last, is_current, run) = page.await?;
            (self.read, self.is_over) = (last.max(self.read), run.is_some());
            events.extend(run.map(|run| ((last, END), RunEvent::Finished(Box::new(run)))));
            self.ready.extend(events.into_iter().filter(|(place, _)| *place > self.cursor));
            if self.ready.is_empty() && is_current && !self.is_over {
                changed.await;
            }
        }
        let cursor =
            |(version, place)| if place == END { format!("{version}.end") } else { format!("{version}.{place}") };
        Ok(self.ready.pop_front().map(|(place, event)| (cursor(place), event)))
    }
}

fn shown(record: Record) -> Vec<RunEvent> {
    let said = |text: String| (!text.is_empty()).then_some(RunEvent::Text(text));
    match record.event {
        Event::ReplyText { text } => said(text).into_iter().collect(),
        Event::Reply { text, calls, usage, .. } => said(text)
            .into_iter()
            .chain([RunEvent::Usage(usage)])
            .chain(calls.into_iter().map(RunEvent::ToolCall))
            .collect(),
        Event::ToolResult(result) => vec![RunEvent::ToolResult(result)],
        Event::Steered { text } => vec![RunEvent::Steered(text)],
        Event::ApprovalDeferred(approval) => vec![RunEvent::Approval(approval)],
        Event::Compacted(snapshot) => vec![RunEvent::Compacted(snapshot.info(record.timestamp))],
        _ => Vec::new(),
    }
}
