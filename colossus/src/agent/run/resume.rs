//! Continues a run that is parked, queued or interrupted, or that ended without an answer.

use super::launch::PreparedRun;
use super::runner::Runner;
use super::started::Started;
use crate::agent::state::{OpenRun, invalid_input};
use crate::contracts::{
    Approval, Error, ErrorKind, Event, Result, RunId, RunOrigin, RunStart, Scope, SessionId,
};
use crate::gateway::Watcher;
use crate::ports::{ECHO_MODEL, Route};

/// The state that a run must be in to be resumed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Resumable {
    /// Any state from which it can go on.
    Always,
    /// It is a `Conflict` if another process has taken the run out of the queue.
    IfQueued,
}

impl Runner {
    /// Continues a session's latest run: one that is parked and has its answers, or one that
    /// ended without an answer.
    pub async fn resume(&self, id: RunId, watcher: Option<Watcher>) -> Result<Started> {
        self.resume_if(id, Resumable::Always, watcher).await
    }

    /// Continues a run as the caller that started it, with no more than this caller may do.
    pub(super) async fn resume_if(
        &self,
        id: RunId,
        condition: Resumable,
        watcher: Option<Watcher>,
    ) -> Result<Started> {
        self.caller().require(Scope::RunsExecute)?;
        let recorded = self.records.current_start_within(id).await?;
        let id = recorded.id;
        if condition == Resumable::IfQueued {
            // Taking the session in vain would make it busy for the program that has those terms.
            self.check_own_terms(&recorded.start, id, recorded.session)?;
        }
        let owner = match &recorded.start.grant {
            Some(grant) => self.acting_for(grant),
            None if recorded.actor == self.caller().id() => self.clone(),
            None => {
                let cause = format!("release 0.1.0 stored run {id} without its caller's grant");
                return Err(Error::new(ErrorKind::Denied, cause)
                    .with_remedy("resume it with that caller's own handle"));
            }
        };
        let owner = owner.with_origin(RunOrigin {
            rules: self.caller().origin.rules.clone(),
            ..recorded.start.origin
        });
        owner
            .relaunch(id, recorded.session, recorded.version, condition, watcher)
            .await
    }

    async fn relaunch(
        &self,
        id: RunId,
        session_id: SessionId,
        since: u64,
        condition: Resumable,
        watcher: Option<Watcher>,
    ) -> Result<Started> {
        let (stream, session) = self
            .take_found_session(session_id, Some(id), Some(since))
            .await?;
        self.runtime.leases.check_takes_work(self.caller())?;
        if condition == Resumable::IfQueued && !session.progress.queued {
            return Err(Error::new(
                ErrorKind::Conflict,
                format!("run {id} has left the queue"),
            ));
        }
        let Some(run) = session.progress.run.as_ref().filter(|run| run.id == id) else {
            return Err(not_resumable(id, session_id));
        };
        let open = stream.ledger.deferred();
        if let Some(approval) = open.iter().find(|approval| !approval.has_expired()) {
            let (id, session) = run.start.origin.branch_of.unwrap_or((id, session_id));
            return Err(approval.waiting().in_run(id, session));
        }
        let expiries: Vec<_> = open.iter().map(Approval::expired).collect();

        // Whoever resumes a run may ask for rules of their own. A worker that takes it up has
        // those that are stored with it.
        let stored_rules = &run.start.origin.rules;
        let asked_rules = &self.caller().origin.rules;
        let runner = self.with_rules(asked_rules.clone().or(stored_rules.clone()));
        runner.check_rules()?;
        let route = self.route_to_resume(run, session_id)?;
        let terms = self.answer_terms(&run.start, &route, None)?;
        self.runtime.gateway.refresh_secrets().await;

        let mut opening = vec![Event::RunResumed];
        if run.rerouted.is_some() || route.model != run.start.model {
            opening.push(Event::Rerouted {
                profile: route.profile.clone(),
                model: route.model.clone(),
            });
        }
        if run.start.origin.is_served && asked_rules != stored_rules {
            opening.extend(asked_rules.clone().map(Event::RulesAsked));
        }

        let (claim, context) = runner.resumed_run_context(stream, id, session_id, since, watcher);
        for expiry in expiries {
            context.effects.record_answer(expiry);
        }
        let mut driver = runner.driver(context, route, session, terms, &claim);
        driver.lacks_background = true;
        let prepared = PreparedRun {
            id,
            session: session_id,
            driver,
            claim,
        };
        prepared.spawn(opening).await
    }

    /// Returns the route of the run's role. Fails if this process lacks its model, or any of its
    /// tools or hooks as they were when it started.
    fn route_to_resume(&self, run: &OpenRun, session: SessionId) -> Result<Route> {
        let start = &run.start;
        let lacks = |what: String| cannot_resume_without(&what, run.id, session);
        self.check_own_terms(start, run.id, session)?;

        // The role may lead to another model by now. The echo that stands in for no model would
        // give a wrong answer.
        let is_usable = |route: &Route| route.model == start.model || route.model != ECHO_MODEL;
        let routes = &self.runtime.gateway.routes;
        if self.terms.route.is_none() && !routes.get(&start.role).is_some_and(is_usable) {
            return Err(lacks(format!("a model for the role {}", start.role)));
        }
        let route = self.route(&start.role)?;

        match self.missing_tools(start, &route) {
            Some(missing) => Err(lacks(missing)),
            None => Ok(route),
        }
    }

    /// Fails if this runner lacks any of the tools, hooks or other terms that were the run's own.
    fn check_own_terms(&self, start: &RunStart, id: RunId, session: SessionId) -> Result<()> {
        let missing = self.terms.missing(&start.origin.terms);
        if missing.is_empty() {
            return Ok(());
        }
        Err(cannot_resume_without(&missing.join(" and "), id, session))
    }

    /// Names the tools of a run that this runner lacks, or has in another form.
    fn missing_tools(&self, start: &RunStart, route: &Route) -> Option<String> {
        let offered = self.offered_tools(route);
        let mut lacked = start.tools.clone();
        lacked.retain(|tool| !offered.contains(tool));
        if !lacked.is_empty() {
            return Some(format!("the tools {}", lacked.join(", ")));
        }

        let mut digests = start.tools.iter().zip(&start.tool_digests);
        let (changed, _) =
            digests.find(|(tool, digest)| self.tools().has_changed(tool, **digest))?;
        Some(format!("the tool {changed} as it was when the run started"))
    }
}

fn cannot_resume_without(what: &str, id: RunId, session: SessionId) -> Error {
    let cause = format!("run {id} needs {what}, which this process does not have");
    Error::new(ErrorKind::Config, cause).with_remedy(format!(
        "resume it from the program that started it, or continue its session, {session}, with a \
         new prompt"
    ))
}

fn not_resumable(id: RunId, session: SessionId) -> Error {
    let cause = format!(
        "run {id} cannot be resumed: it completed, was cancelled, or is not its session's latest"
    );
    invalid_input(
        &cause,
        &format!("continue its session, {session}, with a new prompt"),
    )
}
