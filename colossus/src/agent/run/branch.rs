//! Lets a session go on while one of its runs waits for an approval.
//!
//! A new prompt moves the parked run to a *branch*: a fork of the session that holds the waiting
//! calls and their approvals. There it is answered and resumed as any run is, whatever the session
//! does meanwhile. The session's model is told that the calls wait, and later what came of them.
//!
//! The host goes on knowing the run by its first id, which leads to the branch.

use std::collections::BTreeMap;

use super::runner::Runner;
use super::streams::OpenStream;
use crate::agent::records::Reader;
use crate::agent::state::{Lineage, OpenRun, Session, result_for, session_stream};
use crate::contracts::{
    BRANCH_OWNER, Branch, Event, Probe, Result, RunEnd, RunId, RunStart, RunStatus, SessionId,
    ToolStatus, Usage,
};
use crate::domain::clip;
use crate::gateway::Ledger;
use crate::journal::{Kind, Position, View, misplaced};

const WAITING_RESULT: &str = "This call waits for a person's approval, and has not been made. \
    You will be told what comes of it. Do not make it again.";
/// The most of one tool's result that the session is told.
const REPORTED_RESULT_BYTES: usize = 4 << 10;

/// Whether a session's parked run can go on in a branch.
pub(super) fn can_branch(session: &Session, ledger: &Ledger) -> bool {
    let progress = &session.progress;
    let Some(run) = &progress.run else {
        return false;
    };
    let origin = &run.start.origin;
    let is_conversation =
        !origin.is_part_of_work() && origin.plan.is_none() && origin.branch_of.is_none();
    let has_children = ledger.children.values().any(|is_reported| !is_reported);
    progress.parked
        && !progress.queued
        && !progress.pending.is_empty()
        && ledger.awaits_approval()
        && is_conversation
        && !has_children
}

impl Runner {
    /// Moves a session's parked run to a branch, in one commit. `stream` and `session` must hold all
    /// of that run.
    pub(super) async fn move_to_branch(
        &self,
        id: SessionId,
        stream: &OpenStream,
        session: &Session,
    ) -> Result<()> {
        let progress = &session.progress;
        let run = progress.run.as_ref().ok_or_else(misplaced)?;
        let ledger = &stream.ledger;
        let end = stream.position.clone();
        let reply_from = progress.reply_from;
        let reading = self.runtime.journal.read(move |view| {
            let fork = Lineage::fork_at(view, id, reply_from - 1)?;
            Ok((fork, events_from(view, &end, reply_from)?))
        });
        let (fork, last_turn) = reading.await?;
        let parking = last_turn.iter().rev().find_map(|event| match event {
            Event::RunStopped(end) => Some(end.clone()),
            _ => None,
        });
        let parking = parking.ok_or_else(misplaced)?;

        let mut copies = vec![
            Event::RunStarted(Box::new(start_of_branch(run, id))),
            Event::Instructions(progress.instructions.clone()),
        ];
        if !ledger.found.is_empty() {
            copies.push(Event::ToolsFound(ledger.found.to_vec()));
        }
        copies.extend(
            last_turn
                .into_iter()
                .filter_map(|event| copy_of(event, ledger)),
        );
        copies.push(Event::RunStopped(RunEnd {
            usage: Usage::default(),
            citations: Vec::new(),
            output_from: None,
            unknown_effects: Vec::new(),
            ..parking.clone()
        }));
        let branch = Branch {
            run: RunId::generate(),
            copied_until: copies.len() as u64 + 1,
        };

        let branch_session = SessionId::generate();
        let created = Event::SessionCreated {
            title: None,
            fork: Some(fork),
            made_for: Some(format!("{BRANCH_OWNER}{}", run.id)),
        };
        let in_session = self.records.evidence_context(None, Some(branch_session));
        let in_run = self
            .records
            .evidence_context(Some(branch.run), Some(branch_session));
        let branch_events = [(created, in_session)]
            .into_iter()
            .chain(with_ids(copies, &in_run));

        let mut closing: Vec<_> = ledger
            .deferred()
            .iter()
            .map(|approval| Event::ApprovalMoved { id: approval.id })
            .collect();
        let waiting = |call| result_for(call, ToolStatus::Waiting, WAITING_RESULT);
        closing.extend(progress.pending.iter().map(waiting));
        closing.push(Event::RunStopped(RunEnd {
            branch: Some(branch),
            ..parking
        }));
        let in_parked_run = self.records.evidence_context(Some(run.id), Some(id));

        // The session comes first, so that each approval's entry ends up leading to the branch.
        let journal = &self.runtime.journal;
        let actor = self.caller().id();
        let branch_start = Position::new_stream(session_stream(branch_session));
        let changes = vec![
            journal.addition(
                stream.position.clone(),
                actor,
                with_ids(closing, &in_parked_run),
            )?,
            journal.addition(branch_start, actor, branch_events)?,
        ];
        journal.commit(changes).await
    }

    /// Returns the events that tell a session what came of those of its branches that have ended.
    pub(super) async fn branch_reports(&self, ledger: &Ledger) -> Result<Vec<Event>> {
        if ledger.branches.is_empty() {
            return Ok(Vec::new());
        }
        let branches = ledger.branches.clone();
        let reading = self.records.read(move |reader| {
            let reports = branches
                .into_iter()
                .map(|(id, told_until)| report_of(reader, id, told_until));
            reports.filter_map(Result::transpose).collect()
        });
        reading.await
    }

    /// Tells a session what came of its branches, if no run has it. Otherwise, and if this fails,
    /// the start of its next run does.
    pub(super) async fn report_branches(&self, id: SessionId) {
        let report = async {
            let (stream, session) = self.take_session(id, None, None).await?;
            let reports = self.branch_reports(&stream.ledger).await?;
            // A run that can still go on must stay the last thing in its session.
            if reports.is_empty() || session.progress.run.is_some() {
                return Ok(());
            }
            let mut events = session.progress.unstarted();
            events.extend(reports);
            self.records
                .append(stream.position, Some(id), events, Vec::new())
                .await
        };
        let _ = report.await;
    }
}

/// Returns the start of the rest of a run.
fn start_of_branch(run: &OpenRun, session: SessionId) -> RunStart {
    let mut start = run.start.clone();
    start.origin.branch_of = Some((run.id, session));
    start.origin.terms.model_settings.tool_choice = None;
    start
}

fn with_ids(
    events: Vec<Event>,
    ids: &BTreeMap<String, String>,
) -> impl Iterator<Item = (Event, BTreeMap<String, String>)> {
    events.into_iter().map(|event| (event, ids.clone()))
}

fn events_from(view: &View<'_>, end: &Position, first: u64) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    view.each(&end.stream, first..=end.version, |record| {
        events.push(record.event)
    })?;
    Ok(events)
}

/// Returns what a branch needs of an event of the parked turn, if it needs any.
fn copy_of(mut event: Event, ledger: &Ledger) -> Option<Event> {
    let is_needed = match &mut event {
        // It has been charged.
        Event::Reply { usage, .. } => {
            *usage = Usage::default();
            true
        }
        Event::ReplyText { .. } | Event::ToolResult(_) | Event::HookIntervened { .. } => true,
        Event::Steered { .. } | Event::Noted { .. } | Event::HandedOff { .. } => true,
        Event::ApprovalDeferred(approval) => ledger.is_in_play(approval.id),
        Event::ApprovalAnswered(answered) => ledger.is_in_play(answered.id),
        _ => false,
    };
    is_needed.then_some(event)
}

/// Returns the event that tells a session what came of a branch after the version `told_until`,
/// unless that is still going on or there is nothing to tell.
fn report_of(reader: Reader<'_>, id: RunId, told_until: u64) -> Result<Option<Event>> {
    let report = |note, answer, goes_on_after| Event::BranchReported {
        branch: id,
        note,
        answer,
        goes_on_after,
    };
    let Some(run) = reader.run(id)? else {
        let note = "[The call that waited for an approval has been erased.]";
        return Ok(Some(report(note.into(), String::new(), None)));
    };
    let is_open = matches!(
        run.status,
        RunStatus::Queued | RunStatus::Running | RunStatus::Waiting
    );
    if is_open || run.is_interrupted() {
        return Ok(None);
    }

    let (located, _) = reader.view.find(Kind::Run, reader.actor, &id.to_string())?;
    let mut note =
        "[The calls that waited for an approval have ended. What came of them:".to_owned();
    // What comes before the first stop was copied from the session.
    let mut is_new = told_until > 0;
    let mut has_result = false;
    reader.view.each(
        &located.stream,
        located.first.max(told_until + 1)..=located.last,
        |record| match record.event {
            Event::RunStopped(_) => is_new = true,
            Event::ToolResult(result) if is_new => {
                // As a JSON string, a result cannot pass for the end of the note.
                let content = serde_json::Value::from(clip(&result.content, REPORTED_RESULT_BYTES));
                note += &format!("\n{} is {}: {content}", result.name, result.status);
                has_result = true;
            }
            Event::Noted { text } if is_new => note += &format!("\n{text}"),
            _ => {}
        },
    )?;
    let is_final = matches!(run.status, RunStatus::Completed | RunStatus::Cancelled);
    if !has_result && !is_final {
        return Ok(None);
    }
    if !has_result {
        note += " nothing more.";
    }
    note.push(']');
    let answer = match run.status {
        RunStatus::Completed => run.output,
        _ => String::new(),
    };
    Ok(Some(report(
        note,
        answer,
        (!is_final).then_some(located.last),
    )))
}
