//! Lets a run take the place of an earlier one, in a fork of the session that ends before that.

use std::collections::BTreeMap;

use super::request::NewRun;
use super::runner::Runner;
use crate::agent::state::{Lineage, invalid_input};
use crate::contracts::{
    Attachment, Error, ErrorKind, Event, Fork, Result, RunId, RunStart, RunStatus, Scope, SessionId,
};
use crate::journal::{Kind, Located, View, misplaced};

/// What a run's new session takes over from the one in which the replaced run was.
pub(super) struct ReplacedTurn {
    pub fork: Fork,
    pub title: Option<String>,
    pub metadata: BTreeMap<String, String>,
}

impl Runner {
    /// Finds the run that `new` replaces, if any, and gives `new` its prompt if it has none.
    pub(super) async fn take_replaced_turn(
        &self,
        new: &mut NewRun,
    ) -> Result<Option<ReplacedTurn>> {
        let Some(id) = new.replaces else {
            return Ok(None);
        };
        self.caller().require(Scope::RunsRead)?;
        let reading = self.records.find(Kind::Run, id, |view, located, first| {
            let session: SessionId = first.id(Kind::Session).ok_or_else(misplaced)?;
            let fork = Lineage::fork_at(view, session, located.first - 1)?;
            let Event::RunStarted(start) = first.event else {
                return Err(misplaced());
            };
            Ok((fork, start, prompt_of(view, &located)?))
        });
        let (fork, start, (prompt, attachments)) = reading.await?;
        if new.prompt.is_empty() {
            self.check_has_terms_of(id, &start)?;
            new.role.get_or_insert(start.role);
            new.prompt = prompt;
            new.attachments.splice(..0, attachments);
        }

        // The run may be from before the given session was forked, and the labels are that one's.
        let labelled = new.session.unwrap_or(fork.session);
        let newest_first = self.records.run_ids(labelled).await?;
        let Some(place) = newest_first.iter().position(|run| *run == id) else {
            let cause = format!("run {id} is not of session {labelled}");
            return Err(invalid_input(&cause, "name its own session, or none"));
        };
        for left_out in &newest_first[..=place] {
            self.check_has_stopped(*left_out).await?;
        }
        let session = self.records.describe_session(labelled).await?;
        Ok(Some(ReplacedTurn {
            fork,
            title: session.title,
            metadata: session.metadata,
        }))
    }

    /// Fails if a run that is made again would lack a model, a guard or a limit that it had.
    fn check_has_terms_of(&self, id: RunId, start: &RunStart) -> Result<()> {
        let old = &start.origin;
        let new = &self.caller().origin;
        let mut missing = self.terms.missing(&old.terms);
        if old.terms.context.is_some() && new.terms.context.is_none() {
            missing.push("a context".into());
        }
        if old.plan.is_some() && new.plan.is_none() {
            missing.push("Plan Mode".into());
        }
        if missing.is_empty() {
            return Ok(());
        }
        let cause = format!("run {id} had {}", missing.join(" and "));
        Err(invalid_input(&cause, "give the new run the same"))
    }

    /// Fails if a run can still act, since the new session's model would not know of that.
    async fn check_has_stopped(&self, id: RunId) -> Result<()> {
        let status = self.records.describe_run(id).await?.status;
        if matches!(
            status,
            RunStatus::Queued | RunStatus::Running | RunStatus::Waiting
        ) {
            let cause = format!("run {id} is {status}, and the new session would leave it out");
            return Err(
                Error::new(ErrorKind::Conflict, cause).with_remedy("cancel it, or let it end")
            );
        }
        Ok(())
    }
}

fn prompt_of(view: &View<'_>, run: &Located) -> Result<(String, Vec<Attachment>)> {
    for version in run.first + 1..=view.position(&run.stream)?.version {
        if let Event::Prompt { text, attachments } = view.record(&run.stream, version)?.event {
            return Ok((text, attachments));
        }
    }
    Err(invalid_input(
        "that run has no prompt",
        "replace a run that a prompt started",
    ))
}
